"""The marginal of a monotone function of one parameter."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.exact.marginal import Curve, invert
from mcmc_infer.exact.tabulated import Tabulated

TAIL = 1e-13  # of the mass, left out at each end, where a function may saturate or overflow
STEP = 0.02  # of the distance between knots


class Transformed(Curve):
    """The marginal of `function(x)`, where x has the marginal `base`. Valid only if `is_monotone`."""

    def __init__(self, base: Tabulated, function: Callable[[Array], Array]) -> None:
        self._base, self._function = base, function
        cdf = base.cdf_at(base.knots)
        shown = (base.knots > base.axis.limits[0]) & (base.knots < base.axis.limits[1])
        knots = base.knots[(cdf > TAIL) & (cdf < cdf[-1] - TAIL) & shown]
        values = self._at_base(knots)
        self._sign = 1 if values[-1] > values[0] else -1
        self.knots = self._sign * knots[:: self._sign]
        values = values[:: self._sign]
        with np.errstate(invalid="ignore"):
            rise = np.diff(values)
            # Where the function saturates in floats it has no derivative to measure.
            steep = rise > 1e5 * np.spacing(np.abs(values[1:]))
        level_mass = np.diff(self.cdf_at(self.knots))[~steep].sum()
        self.is_monotone = bool(np.isfinite(values).all() and (rise >= 0).all() and level_mass < 1e-3)
        self.knots = self.knots[1:][steep]
        self._spacings = np.gradient(self.knots) if self.is_monotone else self.knots
        self.ends = (float(values[0]), float(values[-1]))

    def value_at(self, position: Array) -> Array:
        return self._at_base(self._sign * position)

    def log_pdf_at(self, position: Array) -> Array:
        step = STEP * np.interp(position, self.knots, self._spacings)
        near, far = (self.value_at(position + offset) - self.value_at(position - offset) for offset in (step, 2 * step))
        with np.errstate(all="ignore"):
            log_derivative = np.log(np.abs((8 * near - far) / (12 * step)))
        position = self._sign * position
        return self._base.log_pdf_at(position) + self._base.axis.log_jacobian(position) - log_derivative

    def cdf_at(self, position: Array) -> Array:
        below = self._base.cdf_at(self._sign * position)
        return below if self._sign > 0 else 1 - below

    def quantile(self, probability: Array) -> Array:
        return self._function(self._base.quantile(probability if self._sign > 0 else 1 - probability))

    def pdf(self, value: Array) -> Array:
        density = np.exp(self.log_pdf_at(invert(self.value_at, self.knots, value)))
        return np.where((value >= self.ends[0]) & (value <= self.ends[1]), density, 0.0)

    @cached_property
    def moments(self) -> tuple[float, float]:
        return self._base.moments_of(self._at_base)

    def _at_base(self, position: Array) -> Array:
        return self._function(self._base.value_at(position))
