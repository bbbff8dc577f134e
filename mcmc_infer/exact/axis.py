"""A transform of a scalar's support to the real line.

The samplers' own transforms are not used here, so that a fault in their Jacobians cannot hide from `check`.
"""

import math

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.support import Support

LARGEST = 1e100


class Axis:
    """Positions that are logarithmic near each bound, and zero at `centre`, where no precision is lost."""

    def __init__(self, support: Support, centre: float) -> None:
        self.support = support
        self.period = support.period
        self.lower, self.upper = float(support.lower), float(support.upper)
        if self.period:
            self.lower, self.upper = centre - self.period / 2, centre + self.period / 2
        self.linear = support.integer or (math.isinf(self.lower) and math.isinf(self.upper))
        if self.linear:
            self.centre = 0.0 if support.integer else centre
            self.limits = np.array([-np.inf, np.inf])
            return
        inner = np.array([_inside(self.lower, centre, 1.0), _inside(self.upper, centre, -1.0)])
        self.centre = float(np.clip(centre, *inner))
        self._below, self._above = self.centre - self.lower, self.upper - self.centre
        self.limits = self.position(inner)  # beyond them floats no longer resolve the distance to a bound

    def value(self, position: Array) -> Array:
        if self.linear:
            return self.centre + position
        with np.errstate(all="ignore"):
            growth = np.exp(position)
            near = self.centre + np.expm1(position) / (1 / self._below + growth / self._above)
            ratio, width = self._below / self._above, self.upper - self.lower
            if ratio == 0:
                far = self.lower + self._below * growth
            elif ratio == math.inf:
                far = self.upper - self._above * np.exp(-position)
            else:
                above_lower, below_upper = width / (1 + np.exp(-position) / ratio), width / (1 + growth * ratio)
                far = np.where(above_lower < below_upper, self.lower + above_lower, self.upper - below_upper)
            return np.where(np.abs(position) < 0.5, near, far)

    def position(self, value: Array) -> Array:
        if self.linear:
            return value - self.centre
        with np.errstate(all="ignore"):
            offset = value - self.centre
            return _log_ratio(offset, value - self.lower, self._below) - _log_ratio(
                -offset, self.upper - value, self._above
            )

    def log_jacobian(self, position: Array) -> Array:
        """The log of d value / d position."""
        if self.linear:
            return np.zeros_like(position)
        below, above = math.log(self._below), math.log(self._above)
        weight = np.logaddexp(-below, -above)
        return weight + position - 2 * np.logaddexp(-below, position - above)

    def resolution(self, position: Array) -> Array:
        """The change of position that moves the value by one float."""
        position = np.clip(position, *self.limits)
        return np.spacing(np.abs(self.value(position))) * np.exp(-self.log_jacobian(position))


def _inside(bound: float, centre: float, direction: float) -> float:
    if math.isinf(bound):
        return -direction * LARGEST
    # Stop where rounding is still slight, unless the posterior itself lies that close.
    ulp = math.ulp(bound)
    return bound + direction * max(min(1e-9 * abs(centre - bound), 2**22 * ulp), 2**10 * ulp, 1 / LARGEST)


def _log_ratio(offset: Array, distance: Array, reference: float) -> Array:
    if math.isinf(reference):
        return np.zeros_like(offset)
    return np.where(np.abs(offset) < reference / 2, np.log1p(offset / reference), np.log(distance / reference))
