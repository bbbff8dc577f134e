"""Checking a gradient against finite differences of plain calls."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.target.verification import TraceError, Verifier

SLOPE_TOLERANCE = 1e-3
CHECKED_SLOPES = 4  # points at which a gradient is checked
STEPS = 10.0 ** -np.array([3, 5, 2, 7, 4, 6, 1, 9, 11])  # of differences, the likeliest to suit first


def check_gradient(verifier: Verifier, points: Array, terms: Array, gradients: Array, subject: str) -> None:
    """Compare slopes along random directions in which every coordinate counts about equally."""
    rows = np.flatnonzero(np.isfinite(terms).all(axis=1))
    if not np.isfinite(gradients[rows]).all():
        row, axis = np.argwhere(~np.isfinite(gradients[rows]))[0]
        if np.abs(terms[rows[row]]).max() < 1e12 or not np.isfinite(gradients[rows]).all(axis=1).any():
            raise TraceError(
                f"{subject} is not finite for {verifier.space.coordinates[int(axis)].label} at "
                f"{verifier.describe(points[rows[row]])}, where the density is."
            )
        rows = rows[np.isfinite(gradients[rows]).all(axis=1)]
    for row in rows[np.argsort(-terms[rows].sum(axis=1), kind="stable")][:CHECKED_SLOPES]:
        point, gradient = points[row], gradients[row]
        typical = np.maximum(np.abs(gradient), np.median(np.abs(gradients[rows]), axis=0))
        scales = 1 / np.maximum(typical, 1 / np.maximum(np.abs(point), 1.0))
        direction = scales * verifier.rng.uniform(0.5, 1, len(point)) * verifier.rng.choice([-1, 1], len(point))
        if not _slope_agrees(verifier, point, gradient, direction):
            label = verifier.space.coordinates[_culprit(verifier, point, gradient, direction)].label
            raise TraceError(
                f"{subject} disagrees with differences of the log density, for {label}, at {verifier.describe(point)}."
            )


def _slope_agrees(verifier: Verifier, point: Array, gradient: Array, direction: Array) -> bool:
    """A wrong slope stands out at every step, above that step's rounding. Rounding alone convicts nothing."""
    tolerance = SLOPE_TOLERANCE * max(1.0, float(np.linalg.norm(gradient * direction)))
    slopes = {}
    for step in STEPS:
        ends = point + np.outer([step, -step], direction)
        with np.errstate(invalid="ignore"):
            rise = np.subtract(*verifier.plain(ends)).sum()
        if np.isfinite(rise) and (ends[0] != ends[1]).any():
            slopes[step] = (rise - gradient @ (ends[0] - ends[1])) / (2 * step)
            if abs(slopes[step]) <= tolerance:
                return True
    errors = np.array([slopes[step] for step in sorted(slopes)])
    return not (np.abs(np.diff(errors)) < 0.1 * np.abs(errors[1:])).any()


def _culprit(verifier: Verifier, point: Array, gradient: Array, direction: Array) -> int:
    low, high = 0, len(point)
    while high - low > 1:
        middle = (low + high) // 2
        half = np.where((np.arange(len(point)) >= low) & (np.arange(len(point)) < middle), direction, 0.0)
        low, high = (middle, high) if _slope_agrees(verifier, point, gradient, half) else (low, middle)
    return low
