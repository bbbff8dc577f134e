"""The errors that users catch."""

from typing import Any

__all__ = ["ConvergenceError", "ImproperPosteriorError", "ModelError", "WorkerError"]


class ModelError(ValueError):
    """The model, its data or the request is at fault. The message names the cause and the fix.

    When the fault shows only after sampling has begun, `fit` holds the draws made until then.
    """

    fit: Any = None


class ImproperPosteriorError(ModelError):
    """Prior times likelihood has no finite integral, so there is no posterior to sample."""


class ConvergenceError(RuntimeError):
    """The run stopped short of the precision asked for. `fit` holds its draws."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class WorkerError(RuntimeError):
    """A worker died, or its pool failed. The work is kept, and once sampling has begun `fit` holds the draws."""

    fit: Any = None
