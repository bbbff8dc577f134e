"""Checking a gradient against finite differences of plain calls."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.differences import StepSearch, central_points
from mcmc_infer.target.verification import TraceError, Verifier

TOLERANCE = 1e-3
CHECKED_POINTS = 4
LONGEST_STEP, SHORTEST_STEP = 0.1, 1e-11


def check_gradient(verifier: Verifier, points: Array, terms: Array, gradients: Array, subject: str) -> None:
    """Raise `TraceError` unless derivatives agree along random directions that weigh all coordinates about equally."""
    rows = np.flatnonzero(np.isfinite(terms).all(axis=1))
    if not np.isfinite(gradients[rows]).all():
        row, axis = np.argwhere(~np.isfinite(gradients[rows]))[0]
        if np.abs(terms[rows[row]]).max() < 1e12 or not np.isfinite(gradients[rows]).all(axis=1).any():
            raise TraceError(
                f"{subject} is not finite for {verifier.space.coordinates[int(axis)].label} at "
                f"{verifier.describe(points[rows[row]])}, where the density is."
            )
        rows = rows[np.isfinite(gradients[rows]).all(axis=1)]
    for row in rows[np.argsort(-terms[rows].sum(axis=1), kind="stable")][:CHECKED_POINTS]:
        point, gradient = points[row], gradients[row]
        typical = np.maximum(np.abs(gradient), np.median(np.abs(gradients[rows]), axis=0))
        scales = 1 / np.maximum(typical, 1 / np.maximum(np.abs(point), 1.0))
        direction = scales * verifier.rng.uniform(0.5, 1, len(point)) * verifier.rng.choice([-1, 1], len(point))
        if not _derivative_agrees(verifier, point, gradient, direction):
            label = verifier.space.coordinates[_culprit(verifier, point, gradient, direction)].label
            raise TraceError(
                f"{subject} disagrees with differences of the log density, for {label}, at {verifier.describe(point)}."
            )


def _derivative_agrees(verifier: Verifier, point: Array, gradient: Array, direction: Array) -> bool:
    """False only if no step size agrees and two successive ones show the same error, which rounding would not."""
    tolerance = TOLERANCE * max(1.0, float(np.linalg.norm(gradient * direction)))
    errors = []
    search = StepSearch(np.array([LONGEST_STEP]), SHORTEST_STEP)
    for _, step in search:
        ends = central_points(point, np.outer(step, direction))
        with np.errstate(invalid="ignore"):
            rise = np.subtract(*verifier.plain(ends)).sum()
        if np.isfinite(rise) and (ends[0] != ends[1]).any():
            errors.append((rise - gradient @ (ends[0] - ends[1])) / (2 * step[0]))
            if abs(errors[-1]) <= tolerance:
                return True
        search.resize(step / 10, too_long=np.array([True]))
    return not (np.abs(np.diff(errors)) < 0.1 * np.abs(errors[:-1])).any()


def _culprit(verifier: Verifier, point: Array, gradient: Array, direction: Array) -> int:
    """The index of a coordinate whose derivative is wrong, by bisection."""
    low, high = 0, len(point)
    while high - low > 1:
        middle = (low + high) // 2
        half = np.where((np.arange(len(point)) >= low) & (np.arange(len(point)) < middle), direction, 0.0)
        low, high = (middle, high) if _derivative_agrees(verifier, point, gradient, half) else (low, middle)
    return low
