"""Hold a fast evaluator, or a gradient, against plain calls of the user's functions."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.space import Parametrisation, Space, Values, describe_values

ABSOLUTE, RELATIVE = 1e-6, 1e-9  # agreement asked of a log density
SOLVER_ERROR, SOLVER_SHARE = 0.1, 0.02  # agreement asked of another ODE solver: at draws, and at starts
OTHER_SOLVER = "with a closer ODE solver in place of SciPy's"  # in the record of such a run
# Agreement asked away from the draws: in log units, and as a share of how far a point lies below them.
FAR_ERROR, FAR_SHARE, FAR_SOLVER_SHARE = 0.01, 0.01, 0.5
HOPELESS = -1e30  # densities below this are all zero, whichever overflowed first


class TraceError(ModelError):
    """A trace or a gradient cannot be used. `calls` counts the likelihood calls spent on finding that out."""

    calls = 0


class Verifier:
    """The checks. `calls` counts the plain calls that they make."""

    far_error, far_share = FAR_ERROR, FAR_SHARE

    def __init__(self, space: Space, parametrisation: Parametrisation, at_draws: bool = True) -> None:
        self.space = space
        self.at_draws = at_draws
        self.parametrisation = parametrisation
        self.calls = 0
        self.rng = np.random.default_rng(0)  # its own, so that a check never shifts the sampler's stream

    def plain(self, points: Array) -> Array:
        evaluation = self.space.evaluate(points, self.parametrisation)
        self.calls += evaluation.calls
        return evaluation.terms

    def describe(self, point: Array) -> str:
        values = self.space.constrain(point[None], self.parametrisation)
        return describe_values({name: value[0] for name, value in values.items()})

    def check_values(self, points: Array, values: Values) -> None:
        """The density need not show a wrong value: non-centred, it does not depend on a parameter's location."""
        for name, expected in self.space.constrain(points, self.parametrisation).items():
            with np.errstate(all="ignore"):
                spread = np.nan_to_num(np.ptp(expected, axis=0), posinf=0.0) if expected.dtype.kind == "f" else 0.0
                agree = np.isclose(values[name], expected, RELATIVE, ABSOLUTE * spread + 1e-300, equal_nan=True)
            if not agree.all():
                row = np.argwhere(~agree)[0, 0]
                raise TraceError(
                    f"the trace gives {describe_values({name: values[name][row]})} at {self.describe(points[row])}."
                )

    def check_far_terms(self, points: Array, terms: Array, expected: Array, height: float) -> None:
        """Away from draws of log density `height`, rounding differs more, and matters less the lower a point lies."""
        found, wanted = _comparable(terms), _comparable(expected)
        depth = height - np.maximum(found.sum(axis=1), wanted.sum(axis=1))
        # Deep in a tail, one of the two may overflow or underflow before the other.
        rows = (depth < 20 + points.shape[1]) | ((found > HOPELESS) & (wanted > HOPELESS)).all(axis=1)
        tolerance = self.far_error + self.far_share * np.maximum(depth[rows, None], 0)
        self._compare(points[rows], found[rows], wanted[rows], tolerance)

    def check_terms(self, points: Array, terms: Array, expected: Array) -> None:
        self._compare(points, _comparable(terms), _comparable(expected), ABSOLUTE)

    def _compare(self, points: Array, terms: Array, expected: Array, tolerance: Array | float) -> None:
        """Terms must agree to `tolerance`, or to the rounding noise that the plain function itself shows there."""
        excess = np.abs(terms - expected) - tolerance - RELATIVE * np.abs(expected)
        for row in np.flatnonzero((excess > 0).any(axis=1)):
            ulps = self.rng.integers(-8, 9, (6, points.shape[1]))
            nearby = _comparable(self.plain(points[row] + ulps * np.spacing(np.maximum(np.abs(points[row]), 1e-300))))
            if (excess[row] > 20 * np.abs(nearby - expected[row]).max(axis=0)).any():
                found, wanted = (float(x[row].sum()) if x[row, 0] > HOPELESS else -np.inf for x in (terms, expected))
                raise TraceError(
                    f"the trace gives a log density of {found!r}, and a plain call {wanted!r}, at "
                    f"{self.describe(points[row])}. The function may read data that has changed since, keep state "
                    "between calls, catch an exception, or change a plain array in place under another name."
                )


class SolverVerifier(Verifier):
    """For a trace that solves an ODE more closely than plain calls do, and by another method."""

    far_error, far_share = 10 * SOLVER_ERROR, FAR_SOLVER_SHARE

    def check_terms(self, points: Array, terms: Array, expected: Array) -> None:
        """At wild starts a solver may be far off, so there only the median counts."""
        found, wanted = (_comparable(x).sum(axis=1) for x in (terms, expected))
        gaps = np.abs(found - wanted)
        if not len(gaps):
            return
        typical = np.sqrt(np.mean(gaps**2)) if self.at_draws else np.median(gaps - SOLVER_SHARE * np.abs(wanted))
        if typical > SOLVER_ERROR:
            row = int(gaps.argmax())
            raise TraceError(
                f"the trace gives a log density of {found[row]:.6g}, and a plain call {wanted[row]:.6g}, at "
                f"{self.describe(points[row])}. The ODE solver may be too rough: lower its rtol and atol."
            )


def _comparable(terms: Array) -> Array:
    """Rows that samplers would reject, all alike."""
    usable = (np.isfinite(terms) & (terms > HOPELESS)).all(axis=1, keepdims=True)
    return np.where(usable, terms, HOPELESS)
