"""The tolerances and evaluation limit of ODE solvers, in a trace and in plain calls alike."""

from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

LOOSEST_RTOL = 1e-6  # at which one method stands in for another
TIGHTEST_RTOL = 1e-13  # SciPy refuses much less
ODEINT_TOLERANCE = 1.49012e-8


class SolverSettings(NamedTuple):
    tightening: float = 1.0  # multiplies the user's rtol and atol
    max_evaluations: int = 100_000  # of the right-hand side, in one solve

    def describe(self) -> str:
        return "" if self.tightening == 1 else f"; ODEs solved at {self.tightening:g} times the model's rtol and atol"

    def tolerances(self, rtol: Any, atol: Any, y0: Any, substitute: bool = False) -> tuple[Any, Any]:
        """The user's `rtol` and `atol`, tightened as set, and further for a `substitute` method. `y0` may be traced."""
        factor = self.tightening * (min(1.0, LOOSEST_RTOL / max(np.max(rtol), LOOSEST_RTOL)) if substitute else 1.0)
        if factor == 1:
            return rtol, atol
        rtol, atol = np.maximum(factor * np.asarray(rtol), TIGHTEST_RTOL), factor * np.asarray(atol)
        if self.tightening == 1:
            return rtol, atol
        # A state far under atol has no error control, however often that is tightened.
        return rtol, np.minimum(atol, rtol * np.min(np.where(y0 == 0, np.inf, abs(y0))))


DEFAULT_SETTINGS = SolverSettings()
SOLVER_SETTINGS = ContextVar("SOLVER_SETTINGS", default=DEFAULT_SETTINGS)
