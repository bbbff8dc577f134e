"""Finite differences: the stencils, and the one search for their step sizes.

Each user of `StepSearch` says only whether a step is too long or too short for its purpose, so no result depends on
units. Functions that return a generator yield `(m, d)` points and are sent their values, as in `optimize/lockstep.py`.
"""

from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array

EPSILON = np.finfo(float).eps
MAX_ATTEMPTS = 24
LONGEST_STEP = 1e100
RELATIVE_STEP = 3e-5  # the first that `differentiate` tries, as a fraction of the value
# Its two steps differ by an irrational factor, so that no period or symmetry of the function can hide from both.
SKEW = (np.sqrt(5) - 1) / 2
MAX_RELATIVE_ERROR = 0.1  # above this, a difference shows only rounding


class StepSearch:
    """A bracketing search on the log scale for several step sizes at once.

    Iterating gives the indices of the unfinished steps and their sizes. The caller evaluates its stencil there and
    calls `resize`. Once a step has been both too short and too long, the bracket is bisected down to a factor `slack`;
    with `bisect=False`, proposals inside the bracket are taken instead.
    """

    def __init__(
        self, first: Array, shortest: Any = -np.inf, longest: Any = np.inf, slack: float = 3.0, bisect: bool = True
    ) -> None:
        self._slack, self._bisect = slack, bisect
        self._rows, self._sizes = np.arange(len(first)), first
        self._shortest, self._longest = shortest, longest
        self._low: Any = 0.0
        self._high: Any = np.inf

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        for _ in range(MAX_ATTEMPTS):
            if not len(self._rows):
                return
            yield self._rows, self._sizes

    def resize(self, proposal: Array, too_long: Array, too_short: Array | bool = False) -> None:
        """Move on towards the `proposal` for each step that is too long or too short, and finish the others."""
        if not (too_long | too_short).any():
            self._rows = self._rows[:0]
            return
        sizes, shortest, longest = self._sizes, self._shortest, self._longest
        low, high = np.where(too_short, sizes, self._low), np.where(too_long, sizes, self._high)
        proposal = np.minimum(np.maximum(proposal, shortest), longest)
        halve = (low > 0) & (high < np.inf) & (self._bisect | ~((proposal > low) & (proposal < high)))
        proposal = np.where(halve, np.sqrt(low) * np.sqrt(np.where(halve, high, 0)), proposal)
        # A jump in the function leaves no step of the right size: settle for the longest one short of it.
        closed = high < self._slack * low
        again = (too_long & ~(sizes <= shortest)) | (too_short & ~closed & (sizes < longest))
        self._rows, self._sizes = self._rows[again], np.where(closed, low, proposal)[again]
        self._low, self._high = low[again], high[again]
        self._shortest, self._longest = (end[again] if np.ndim(end) else end for end in (shortest, longest))


class CentralDifferences(NamedTuple):
    scale: Array  # (k,) the factor by which each step was resized
    up: Array  # (k,) the change in value a step forward
    down: Array  # (k,) and a step back


def central_points(point: Array, steps: Array) -> Array:
    """The `(2k, d)` points of the central stencil: each of the `(k, d)` steps forward, then each one back."""
    return np.concatenate([point + steps, point - steps])


def fit_steps(
    point: Array, value: float, steps: Array, size: float, slack: float
) -> Generator[Array, Array, CentralDifferences]:
    """Central differences of a log density, with each of the `(k, d)` steps resized to `size` standard deviations.

    The standard deviation is that of the local curvature, and a step may miss it by a factor `slack`. Beside a boundary
    the finite side sets the scale. Along a direction with no scale the step stops at `LONGEST_STEP`.
    """
    scale, up, down = np.ones(len(steps)), np.zeros(len(steps)), np.zeros(len(steps))
    search = StepSearch(scale.copy(), longest=LONGEST_STEP / np.abs(steps).max(axis=1), slack=slack)
    for attempt, (rows, trial) in enumerate(search, start=1):
        forward, back = ((yield central_points(point, steps[rows] * trial[:, None])) - value).reshape(2, -1)
        scale[rows], up[rows], down[rows] = trial, forward, back
        one_sided = np.minimum(forward, back) == -np.inf
        spanned = np.sqrt(np.abs(np.where(one_sided, 2 * np.maximum(forward, back), forward + back))) / size
        steep = ~one_sided & (np.abs(forward - back) > 2 * size / slack)
        limit = 100.0**attempt
        proposal = trial / np.minimum(np.maximum(spanned, 1 / limit), limit)
        search.resize(proposal, ~(spanned < slack), (spanned < 1 / slack) & ~steep)
    return CentralDifferences(scale, up, down)


def cross_terms(point: Array, value: float, steps: Array) -> Generator[Array, Array, Array]:
    """The change in value a step forward along each two of `steps`, as a matrix whose diagonal is NaN."""
    rows, columns = np.triu_indices(len(steps), 1)
    matrix = np.full((len(steps), len(steps)), np.nan)
    if len(rows):
        matrix[rows, columns] = matrix[columns, rows] = (yield point + steps[rows] + steps[columns]) - value
    return matrix


def differentiate(
    shifted: Callable[[Array, Array], Array],
    value: Array,
    room: tuple[Array, Array],
    base: Array,
    scales: Array,
    tolerance: Array,
) -> tuple[Array, Array]:
    """The `(n, m)` derivative of a function with respect to one scalar at n points, and its estimated relative error.

    Three-point differences, with a step that balances truncation against rounding. It depends on nothing but the
    point, so any batch gives the same bits. `shifted(rows, steps)` evaluates the function at those points, moved by
    those steps; `base` is its value unmoved. `room` is how far `value` may move down and up. Errors are measured after
    multiplying by `scales`.
    """
    derivative, error = np.zeros_like(base), np.full(len(value), np.inf)
    needed = np.flatnonzero(scales.any(axis=1))
    shortest, longest = 8 * np.spacing(np.abs(value[needed])), np.maximum(*room)[needed] / 4
    first = RELATIVE_STEP * np.where(value == 0, 1, np.abs(value))[needed]
    search = StepSearch(np.minimum(np.maximum(first, shortest), longest), shortest, longest, bisect=False)
    for unfinished, size in search:
        rows = needed[unfinished]
        near, far = _skewed_steps(value[rows], size, room[0][rows], room[1][rows])
        both = shifted(np.tile(rows, 2), np.concatenate([near, far])).reshape(2, len(rows), -1)
        found, truncation, rounding = _three_point(base[rows], both, near[:, None], far[:, None], scales[rows])
        estimate = truncation + rounding
        better, stalled = estimate < error[rows], error[rows] < np.minimum(2 * estimate, 1e-3)
        derivative[rows[better]], error[rows[better]] = found[better], estimate[better]
        proposal = _balanced_step(size, truncation, rounding, tolerance[rows])
        improvable = (error[rows] > tolerance[rows]) & ~stalled
        search.resize(proposal, improvable & (rounding <= truncation), improvable & (proposal > size))
    derivative[error > MAX_RELATIVE_ERROR] = 0.0
    return derivative, error


def _skewed_steps(value: Array, size: Array, down: Array, up: Array) -> tuple[Array, Array]:
    """One step each way, or two away from a bound that is too close. Both are exact in floats."""
    far = np.where(up >= down, size, -size)
    near = far * np.where(np.minimum(down, up) > 2 * size, -SKEW, SKEW)
    return (value + near) - value, (value + far) - value


def _three_point(base: Array, both: Array, near: Array, far: Array, scales: Array) -> tuple[Array, Array, Array]:
    """The derivative, and the relative errors in its norm that truncation and rounding may cause."""
    near_change, far_change = (both[0] - base) * (far / near), both[1] - base
    curve = (far_change - near_change) * (far / (far - near))
    change = far_change - curve
    signal, noise, curve = np.abs(change), EPSILON * np.abs(base), np.abs(curve, out=curve)
    signal *= scales
    unit = signal.max(axis=1, keepdims=True)
    signal /= unit
    for part in (noise, curve):
        part *= scales
        part /= unit
    curve = np.maximum(curve - 8 * noise, 0, out=curve)
    power = np.vecdot(signal, signal)
    truncation, rounding = np.vecdot(curve, curve) / power, np.vecdot(signal, noise) / power + EPSILON
    unmoved = unit[:, 0] == 0
    truncation = np.where(unmoved, 0, np.where(np.isfinite(truncation), truncation, np.inf))
    return change / far, truncation, np.where(unmoved, np.inf, np.nan_to_num(rounding))


def _balanced_step(size: Array, truncation: Array, rounding: Array, tolerance: Array) -> Array:
    """The next step to try. Truncation error grows as the square of the step, and rounding error as its inverse."""
    balance = np.cbrt(rounding / (2 * truncation))
    longer = np.minimum(balance, 100 * rounding / tolerance)
    shorter = np.where(np.isinf(truncation), 1e-4, np.maximum(balance, np.sqrt(tolerance / truncation) / 8))
    factor = np.where(rounding > truncation, longer, shorter)
    return np.where(np.isinf(rounding), np.maximum(1e8 * size, RELATIVE_STEP), size * factor)
