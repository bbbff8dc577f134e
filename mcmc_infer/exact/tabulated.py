"""A marginal read from the panels of an adaptive integration."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from mcmc_infer.arrays import Array
from mcmc_infer.exact.axis import Axis
from mcmc_infer.exact.integrate import Lines
from mcmc_infer.exact.marginal import Curve
from mcmc_infer.exact.panels import GAUSS_NODES, GAUSS_WEIGHTS, NODES, TO_COEFFICIENTS
from mcmc_infer.summary.circular import wrap

# From the masses at a panel's Gauss nodes to the Chebyshev series of the mass up to a point of it.
_TO_CUMULATIVE = chebyshev.chebint(np.linalg.inv(chebyshev.chebvander(GAUSS_NODES, 31)) / GAUSS_WEIGHTS, lbnd=-1).T
DIVERGENCE_MARGIN = 1e-3


class Tabulated(Curve):
    """The marginal whose log density per unit of position on `axis` is `density`, up to a constant."""

    def __init__(self, density: Callable[[Array], Array], axis: Axis, breaks: Array, tolerance: float) -> None:
        lines = Lines(lambda _, position: density(position), axis, breaks[None], tolerance, moments=True)
        self.axis, self.period, self._density = axis, axis.period, density
        self.log_integral = float(lines.log_integrals[0])
        self._panels = panels = lines.panels
        self._roughness = panels.roughness()
        with np.errstate(invalid="ignore"):
            self._heights = panels.values - self.log_integral
            self._series = self._heights @ TO_COEFFICIENTS
            self._masses = np.exp(panels.log_weights() - self.log_integral)
        self._cumulative = self._masses @ _TO_CUMULATIVE
        self._before = np.concatenate([[0.0], np.cumsum(self._masses.sum(axis=1))])
        self.knots = np.unique(panels.positions())
        self.ends = (axis.lower, axis.upper)

    def value_at(self, position: Array) -> Array:
        return self.axis.value(position)

    def log_pdf_at(self, position: Array) -> Array:
        panel, local = self._locate(position)
        height = _sum_series(self._series[panel], local)
        rough = self._roughness[panel] > 1
        if rough.any():
            height[rough] = self._heights[panel[rough], np.searchsorted((NODES[1:] + NODES[:-1]) / 2, local[rough])]
        return height - self.axis.log_jacobian(position)

    def cdf_at(self, position: Array) -> Array:
        panel, local = self._locate(position)
        return self._before[panel] + _sum_series(self._cumulative[panel], local)

    def pdf(self, value: Array) -> Array:
        axis = self.axis
        value = wrap(value, axis.lower, axis.period)
        inside = (value >= axis.lower) & (value <= axis.upper) & np.isfinite(value)
        position = axis.position(value[inside])
        bound = np.isinf(position)
        position = np.where(bound, np.clip(position, *axis.limits), position)
        height = self._accurate_log_pdf(position)
        with np.errstate(invalid="ignore"):
            trend = height[bound] - self._accurate_log_pdf(position[bound] - np.sign(position[bound]))
            height[bound] = np.where(np.abs(trend) > 1e-4, trend * np.inf, height[bound])
        density = np.where(np.isnan(value), np.nan, 0.0)
        density[inside] = np.exp(height)
        return density

    @cached_property
    def moments(self) -> tuple[float, float]:
        if not self.period:
            return self.moments_of(self.value_at)
        turn = 2 * math.pi / self.period
        values = self.value_at(self._panels.positions(GAUSS_NODES))
        resultant = (self._masses * np.exp(1j * turn * (values - self.axis.centre))).sum()
        return self.axis.centre + float(np.angle(resultant)) / turn, self.moments_of(self.value_at)[1]

    def moments_of(self, function: Callable[[Array], Array]) -> tuple[float, float]:
        """The mean and sd of a function of position. Each tail past the last panel is summed as a power law."""
        held = self._masses > 0
        masses = self._masses[held]
        values = function(np.clip(self._panels.positions(GAUSS_NODES)[held], *self.axis.limits))
        origin = values[masses.argmax()]
        sums = np.array([masses @ (values - origin), masses @ (values - origin) ** 2])
        with np.errstate(invalid="ignore"):
            sums += self._tail_moments(function, origin, 1) + self._tail_moments(function, origin, -1)
        return float(origin + sums[0]), math.sqrt(sums[1] - sums[0] ** 2) if np.isfinite(sums).all() else math.inf

    def _tail_moments(self, function: Callable[[Array], Array], origin: float, side: int) -> Array:
        knots = self.knots[::side]
        position = knots[(knots >= self.axis.limits[0]) & (knots <= self.axis.limits[1])][:2]
        heights = self._accurate_log_pdf(position) + self.axis.log_jacobian(position)
        with np.errstate(all="ignore"):
            # A power law is an exponential in a logarithmic position.
            logs = np.log(np.abs(position)) if self.axis.linear else position
            heights += logs if self.axis.linear else 0
            offsets, step, powers = function(position) - origin, abs(logs[0] - logs[1]), np.array([1, 2])
            growth, decay = np.log(offsets[0] / offsets[1]) / step, (heights[1] - heights[0]) / step
            if not (np.isfinite(decay) and growth > 1e-6):
                return np.zeros(2)
            beyond = np.exp(heights[0]) / (decay - powers * growth) if position[0] == knots[0] else 0.0
            return offsets[0] ** powers * np.where(decay > (powers + DIVERGENCE_MARGIN) * growth, beyond, np.inf)

    def _accurate_log_pdf(self, position: Array) -> Array:
        """Panels that hold no mass are left rough, so there the density is evaluated afresh."""
        height = self.log_pdf_at(position)
        fresh = (self._roughness[self._locate(position)[0]] > 1e-7) | (position < self.knots[0])
        fresh |= position > self.knots[-1]
        if fresh.any():
            height[fresh] = self._density(position[fresh]) - self.log_integral - self.axis.log_jacobian(position[fresh])
        return height

    def _locate(self, position: Array) -> tuple[Array, Array]:
        left, right = self._panels.left, self._panels.right
        panel = np.searchsorted(left[1:], position, side="right")
        return panel, np.clip(2 * (position - left[panel]) / (right - left)[panel] - 1, -1, 1)


def _sum_series(coefficients: Array, local: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return (coefficients * np.cos(np.arccos(local)[..., None] * np.arange(coefficients.shape[-1]))).sum(axis=-1)
