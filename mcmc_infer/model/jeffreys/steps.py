"""Derivatives by three-point differences, with a step suited to each point.

The step depends on nothing but the point, so the prior is one fixed function, whatever batch it is evaluated in.
"""

from collections.abc import Callable

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.numerics import EPSILON

FIRST_STEP = 3e-5  # of the value
# The two steps differ by an irrational factor, so that no period or symmetry of the function can hide from both.
SKEW = (np.sqrt(5) - 1) / 2
ATTEMPTS = 14
USELESS = 0.1  # a relative error above which a difference shows only rounding


def differentiate(
    shifted: Callable[[Array, Array], Array],
    value: Array,
    room: tuple[Array, Array],
    base: Array,
    scales: Array,
    tolerance: Array,
) -> tuple[Array, Array]:
    """The `(n, m)` derivative of a function with respect to one scalar, and its estimated relative error.

    `shifted(rows, steps)` evaluates the function at those points, moved by those steps; `base` is its value unmoved.
    `room` is how far `value` may move down and up. Errors are measured after multiplying by `scales`.
    """
    derivative, error = np.zeros_like(base), np.full(len(value), np.inf)
    largest, smallest = np.maximum(*room) / 4, 8 * np.spacing(np.abs(value))
    step = np.where(value == 0, FIRST_STEP, FIRST_STEP * np.abs(value))
    too_small, too_large = np.zeros(len(value)), np.full(len(value), np.inf)
    rows = np.flatnonzero(scales.any(axis=1))
    for _ in range(ATTEMPTS):
        if not len(rows):
            break
        size = np.minimum(np.maximum(step[rows], smallest[rows]), largest[rows])
        near, far = _steps(value[rows], size, room[0][rows], room[1][rows])
        both = shifted(np.tile(rows, 2), np.concatenate([near, far])).reshape(2, len(rows), -1)
        slope, bend, noise = _differences(base[rows], both, near[:, None], far[:, None], scales[rows])
        estimate = bend + noise
        better = estimate < error[rows]
        stalled = error[rows] < np.minimum(2 * estimate, 1e-3)
        derivative[rows[better]], error[rows[better]] = slope[better], estimate[better]

        grow = noise > bend
        too_small[rows[grow]], too_large[rows[~grow]] = size[grow], size[~grow]
        proposal = _next_step(size, bend, noise, tolerance[rows])
        low, high = too_small[rows], too_large[rows]
        step[rows] = np.where((proposal > low) & (proposal < high), proposal, np.sqrt(low) * np.sqrt(high))
        pinned = np.where(grow, size >= largest[rows], size <= smallest[rows]) | (high < 3 * low)
        rows = rows[(error[rows] > tolerance[rows]) & ~stalled & ~pinned & np.isfinite(step[rows])]
    derivative[error > USELESS] = 0.0
    return derivative, error


def _steps(value: Array, size: Array, down: Array, up: Array) -> tuple[Array, Array]:
    """One step each way, or two away from a bound that is too close. Both are exact in floats."""
    far = np.where(up >= down, size, -size)
    near = far * np.where(np.minimum(down, up) > 2 * size, -SKEW, SKEW)
    return (value + near) - value, (value + far) - value


def _differences(base: Array, both: Array, near: Array, far: Array, scales: Array) -> tuple[Array, Array, Array]:
    """The slope, and the relative errors in its norm that curvature and rounding may cause."""
    near_change, far_change = (both[0] - base) * (far / near), both[1] - base
    curve = (far_change - near_change) * (far / (far - near))
    change = far_change - curve
    signal, rounding, curve = np.abs(change), EPSILON * np.abs(base), np.abs(curve, out=curve)
    signal *= scales
    unit = signal.max(axis=1, keepdims=True)
    signal /= unit
    for part in (rounding, curve):
        part *= scales
        part /= unit
    curve = np.maximum(curve - 8 * rounding, 0, out=curve)
    power = np.vecdot(signal, signal)
    bend, noise = np.vecdot(curve, curve) / power, np.vecdot(signal, rounding) / power + EPSILON
    unmoved = unit[:, 0] == 0
    bend = np.where(unmoved, 0, np.where(np.isfinite(bend), bend, np.inf))
    return change / far, bend, np.where(unmoved, np.inf, np.nan_to_num(noise))


def _next_step(size: Array, bend: Array, noise: Array, tolerance: Array) -> Array:
    """Curvature's error grows as the square of the step, and rounding's as its inverse."""
    balance = np.cbrt(noise / (2 * bend))
    factor = np.where(
        noise > bend, np.minimum(balance, 100 * noise / tolerance), np.maximum(balance, np.sqrt(tolerance / bend) / 8)
    )
    factor = np.where(np.isinf(bend), 1e-4, factor)
    return np.where(np.isinf(noise), np.maximum(1e8 * size, FIRST_STEP), size * factor)
