"""What a fit remembers about the run that made it."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from mcmc_infer.compiler.solver_settings import SolverSettings
from mcmc_infer.samplers.base import Sampler
from mcmc_infer.target.verification import OTHER_SOLVER, SOLVER_ERROR

LOCAL_SEARCH = 'With search="local", other modes were not looked for, and propriety was not checked.'


@dataclass(frozen=True)
class Record:
    """Plain text and numbers only, so that it can be stored as JSON."""

    seed: int
    sampler: dict[str, Any]  # its name and settings
    settings: dict[str, Any]
    evaluation: str  # how the density was evaluated, and why not faster
    search: str  # how far the search for modes went
    parameters: list[str]  # the other draws are derived quantities
    calls: int
    failures: int
    shortfall: str  # why the run does not count as converged; empty if it does
    model: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)  # as `describe_model` gives it
    initial: str = ""  # the user's start, if there was one
    versions: dict[str, str] = dataclasses.field(default_factory=dict)
    coords: dict[str, Any] = dataclasses.field(default_factory=dict)  # as `Coords.pack` gives them
    labels: dict[str, str] = dataclasses.field(default_factory=dict)  # for display
    blobs: list[str] = dataclasses.field(default_factory=list)  # the names of those among the draws

    @property
    def warning(self) -> str | None:
        """The line that leads every table made from a run that did not converge, or did not look around."""
        lines = [f"NOT CONVERGED: {self.shortfall}."] * bool(self.shortfall)
        lines += [LOCAL_SEARCH] * (self.settings.get("search") == "local")
        return " ".join(lines) or None

    @property
    def solver(self) -> SolverSettings:
        """The settings under which the model's ODEs had to be solved."""
        return SolverSettings(*self.settings.get("solver", ()))

    @property
    def solver_error(self) -> float:
        """How far a stored log likelihood may lie from a plain call's."""
        return 3 * SOLVER_ERROR if OTHER_SOLVER in self.evaluation else 0.0


def describe_sampler(sampler: Sampler) -> dict[str, Any]:
    settings = {field.name: getattr(sampler, field.name) for field in dataclasses.fields(sampler)}  # type: ignore
    return {"name": sampler.name} | {name: _plain(value) for name, value in settings.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return value.item() if hasattr(value, "item") else getattr(value, "__qualname__", type(value).__name__)
