"""Marginals and the integral of any density of one or two scalars."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ImproperPosteriorError, ModelError
from mcmc_infer.exact.axis import Axis
from mcmc_infer.exact.integrate import DivergenceError, Lines, sum_lines
from mcmc_infer.exact.marginal import Discrete, Marginal
from mcmc_infer.exact.maximum import find_maximum
from mcmc_infer.exact.panels import GAUSS_NODES, log_sum_by_line
from mcmc_infer.exact.surface import Surface
from mcmc_infer.exact.tabulated import Tabulated
from mcmc_infer.summary.circular import wrap
from mcmc_infer.support import Support

TOLERANCES = {1: 1e-10, 2: 1e-7}
NEAR, FAR = 5.0, 20.0  # the first panel edges, in standard deviations from each peak
WIDEST_LOG_SCAN = 20.0
DISAGREEMENT = 1e-4
LINES_AT_ONCE = 512


class Peak(NamedTuple):
    """Where to start: a point, and d more that lie one standard deviation from it along independent directions."""

    point: Array
    neighbours: Array


class Quadrature:
    """Integrates `log_density`, a function from `(n, d)` values to `(n,)`, given its peaks with the largest first."""

    def __init__(
        self, log_density: Callable[[Array], Array], supports: Mapping[str, Support], peaks: Sequence[Peak]
    ) -> None:
        self._names, self._peaks = list(supports), peaks
        self._tolerance = TOLERANCES[len(supports)]
        centres = list(peaks[0].point)
        for _ in range(2):
            axes = [Axis(support, centre) for support, centre in zip(supports.values(), centres, strict=True)]
            self._integrate(Surface(log_density, self._names, axes))
            if not any(axis.period for axis in axes):
                break
            # A circle's median and intervals depend on its cut, which belongs opposite the mean.
            for index, (axis, marginal) in enumerate(zip(axes, self.marginals.values(), strict=True)):
                if axis.period:
                    centres[index] = wrap(marginal.moments[0], axis.support.lower, axis.period)

    def maximum(self) -> tuple[Array, str]:
        """The values at the joint maximum, and its status."""
        return find_maximum(self.surface, self._covariances[0])

    def _integrate(self, surface: Surface) -> None:
        self.surface = surface
        self._centres = np.array([surface.positions(peak.point[None])[0] for peak in self._peaks])
        self._covariances = np.array([surface.covariance(*peak) for peak in self._peaks])
        self._ridges: list[list[Array]] = [[], []]  # for each outer axis, rows of (outer, inner centre, inner width)
        results = [self._marginal(index) for index in range(len(self._names))]
        surface.refuse_failures(self._centres[0], self._covariances[0])
        self.marginals = {name: marginal for name, (marginal, _) in zip(self._names, results, strict=True)}
        integrals = np.array([integral for _, integral in results])
        self.log_integral = float(integrals.mean())
        if np.ptp(integrals) > DISAGREEMENT + 1e-13 * abs(self.log_integral):
            raise ModelError(
                f"Quadrature is not reliable for this posterior: integrating {self._names[0]} first, or last, changes "
                f"the log of its mass by {np.ptp(integrals):.2g}. Use sample(), or parameters that are less entangled."
            )

    def _marginal(self, outer: int) -> tuple[Marginal, float]:
        axis = self.surface.axes[outer]
        density = partial(self._log_marginal, outer)
        centres, widths = self._centres[:, outer], np.sqrt(self._covariances[:, outer, outer])
        breaks = np.unique(centres[:, None] + widths[:, None] * np.array([-FAR, -NEAR, 0, NEAR, FAR]))
        if axis.support.integer:
            integers, logs = sum_lines(lambda _, position: density(position), axis, breaks, 1)
            return Discrete(integers, logs[0]), float(np.logaddexp.reduce(logs[0]))
        # A wider scan finds peaks that the search missed. It is kept short where each node costs an integral.
        scan = FAR * widths[0] * 4.0 ** np.arange(1, 7 if len(self._names) == 1 else 2)
        scan = scan if axis.linear else scan[scan < WIDEST_LOG_SCAN]
        breaks = np.unique(np.concatenate([breaks, centres[0] - scan, centres[0] + scan]))
        try:
            marginal = Tabulated(density, axis, breaks, self._tolerance)
        except DivergenceError as error:
            end = axis.upper if error.args[0] > 0 else axis.lower
            raise ImproperPosteriorError(
                f"The posterior is improper: its mass grows without limit as {self._names[outer]} approaches {end:g}. "
                f"Give {self._names[outer]} a proper prior that falls off there."
            ) from None
        return marginal, marginal.log_integral

    def _log_marginal(self, outer: int, positions: Array) -> Array:
        """The log density along one axis, with any other integrated out."""
        if len(self._names) == 1:
            return self.surface.log_density(positions[:, None])
        unique, index = np.unique(positions, return_inverse=True)
        chunks = np.split(unique, range(LINES_AT_ONCE, len(unique), LINES_AT_ONCE))
        return np.concatenate([self._integrate_lines(outer, chunk) for chunk in chunks])[index]

    def _integrate_lines(self, outer: int, positions: Array) -> Array:
        axis, count = self.surface.axes[1 - outer], len(positions)

        def density(line: Array, inner: Array) -> Array:
            return self.surface.log_density(np.column_stack([positions[line], inner][:: 1 - 2 * outer]))

        breaks = self._inner_breaks(outer, positions)
        if axis.support.integer:
            widths = FAR * np.sqrt(self._covariances[:, 1 - outer, 1 - outer])
            span = self._centres[:, 1 - outer] + np.array([-widths, widths])
            return np.logaddexp.reduce(sum_lines(density, axis, span, count)[1], axis=1)
        lines = Lines(density, axis, breaks, self._tolerance, moments=False)
        line, nodes = lines.panels.line, lines.panels.positions(GAUSS_NODES)
        with np.errstate(all="ignore"):
            logs = lines.panels.log_weights() - lines.log_integrals[line, None]
            centre = np.bincount(line, (np.exp(logs) * nodes).sum(axis=1), count)
            spread = np.exp(log_sum_by_line(line, logs + np.log(np.abs(nodes - centre[line, None])), count))
        ridges = np.column_stack([positions, centre, spread])
        self._ridges[outer].append(ridges[np.isfinite(ridges).all(axis=1) & (lines.log_integrals > -1e12)])
        return lines.log_integrals

    def _inner_breaks(self, outer: int, positions: Array) -> Array:
        """Panel edges round the ridge of each peak, or of the nearest line already done, and the whole spread."""
        inner, covariances = 1 - outer, self._covariances
        slopes = covariances[:, 0, 1] / covariances[:, outer, outer]
        spreads = np.sqrt(covariances[:, inner, inner])
        widths = np.sqrt(np.maximum(spreads**2 - slopes * covariances[:, 0, 1], 1e-16 * spreads**2))
        centres = self._centres[:, inner] + slopes * (positions[:, None] - self._centres[:, outer])
        widths = np.broadcast_to(widths, centres.shape).copy()
        ridges = np.concatenate([np.empty((0, 3)), *self._ridges[outer]])
        if len(ridges):
            ridges = ridges[np.argsort(ridges[:, 0])]
            centre, width = (np.interp(positions, ridges[:, 0], ridges[:, column]) for column in (1, 2))
            keep = len(self._peaks) > 1
            centres = np.column_stack([centre, centres]) if keep else centre[:, None]
            widths = np.column_stack([width, widths]) if keep else width[:, None]
        low = np.minimum((centres - FAR * widths).min(axis=1), (self._centres[:, inner] - FAR * spreads).min())
        high = np.maximum((centres + FAR * widths).max(axis=1), (self._centres[:, inner] + FAR * spreads).max())
        return np.column_stack([low, centres - NEAR * widths, centres, centres + NEAR * widths, high])
