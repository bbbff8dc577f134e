"""A smooth estimate of the density as a function of rank.

Ranks are stretched logarithmically towards the two extremes and each valley. On that scale the width per draw of every
usual tail, from a power law at a bound to a Cauchy's, is nearly an exponential, which a kernel with a multiplicative
bias correction (Jones, Linton and Nielsen 1995) reproduces at a wide bandwidth, and so with little noise.
"""

import math

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.summary.valleys import Quantiles

_BANDWIDTH = 0.55  # on the stretched scale, at an ESS of 2,000
_MISFIT_SDS = 1.6  # of the noise in raw counts: the residuals of a good fit scatter about half as much
_CELLS_PER_BANDWIDTH = 4
_KERNEL = np.exp(-0.5 * (np.arange(-12, 13) / _CELLS_PER_BANDWIDTH) ** 2)
_KERNEL /= _KERNEL.sum()
_RADIUS = len(_KERNEL) // 2
_CORRECTED_KERNEL = 2 * np.pad(_KERNEL, _RADIUS) - np.convolve(_KERNEL, _KERNEL)


def _convolve(values: Array, kernel: Array = _KERNEL) -> Array:
    radius = len(kernel) // 2
    return np.convolve(values, kernel)[radius:-radius]


def _flat_span(sample: Quantiles, position: float, tolerance: float) -> float:
    """Over how many draws around a position the log density changes by no more than the tolerance, or its noise."""
    counts = 2 * sample.tau * 2.0 ** np.arange(max(int(math.log2(sample.size / sample.tau)), 3))
    low, high = np.maximum(position - counts, 0.5), np.minimum(position + counts, sample.size - 0.5)
    widths = np.log((sample.quantile(high) - sample.quantile(low) + sample.resolution) / (high - low))
    noise = np.sqrt(sample.tau / (high - low)[:-2])
    changed = np.abs(widths[2:] - widths[:-2]) > np.maximum(2 * noise, tolerance + noise)
    return counts[changed.argmax()] if changed.any() else 4 * sample.size


class Density:
    """`log_density`, in draws per unit, at the `centres` of cells that lie between the positions `edges`."""

    def __init__(self, sample: Quantiles, narrowing: float = 1) -> None:
        size = sample.size
        anchors = np.array([0, *sample.valleys, size])
        first, last = (min(_flat_span(sample, position, 0.1) / 2, size / 4) for position in (0, size))
        offsets = np.array([first, *(_flat_span(sample, valley, 0.6) for valley in sample.valleys), last])
        around = anchors[:, None] + offsets[:, None] * np.sinh(np.linspace(-20, 20, 801))
        positions = np.sort(np.append(around[(around > 0.5) & (around < size - 0.5)], [0.5, size - 0.5]))
        stretched = np.arcsinh((positions[:, None] - anchors) / offsets).sum(axis=1)
        # Narrower than the error alone would ask, so that the bias stays below it however long the run.
        bandwidth = _BANDWIDTH / narrowing * (size / sample.tau / 2000) ** (-1 / 8)
        cells = max(math.ceil((stretched[-1] - stretched[0]) / bandwidth * _CELLS_PER_BANDWIDTH), 4)
        self.edges = np.interp(np.linspace(stretched[0], stretched[-1], cells + 1), stretched, positions)
        self.centres = (self.edges[1:] + self.edges[:-1]) / 2
        self.nodes = np.concatenate([[0], self.centres, [self.edges[-1] + 0.5]])  # the centres and both ends
        self.counts = np.diff(self.edges)
        widths = np.diff(sample.quantile(self.edges)) + sample.resolution
        # The empty stretch between distant modes, or before an outlier, must not leak into the cells around it.
        capped = np.minimum(widths, 30 * _typical_nearby(widths) + sample.resolution)
        self._coverage = _convolve(np.ones(cells))
        pilot = _convolve(capped) / self._coverage
        smooth = pilot * _convolve(capped / pilot) / self._coverage
        self.log_density = np.log(self.counts) - np.log(np.where(capped < widths, widths, smooth))
        self._residuals, self._variances = capped / smooth - 1, sample.tau / self.counts

    def misfits(self, positions: Array) -> bool:
        """Whether the draws near any of these positions show a feature sharper than the kernel can follow."""
        near = np.abs(np.arange(len(self.counts)) - self.edges.searchsorted(positions)[:, None]) <= _RADIUS / 2
        narrow = _KERNEL[::2]
        excess, variance = _convolve(self._residuals, narrow), _convolve(self._variances, narrow**2)
        return bool((excess**2 > _MISFIT_SDS**2 * variance)[near.any(axis=0)].any())

    def width_per_draw(self, positions: Array) -> Array:
        """The inverse of the density."""
        return np.exp(np.minimum(-np.interp(positions, self.centres, self.log_density), 700))

    def derivatives(self, positions: Array) -> Array:
        """Change in log density per draw, measured over a bandwidth to either side."""
        cells = np.arange(len(self.counts))
        at = np.interp(positions, self.centres, cells)
        low, high = np.maximum(at - _CELLS_PER_BANDWIDTH, 0), np.minimum(at + _CELLS_PER_BANDWIDTH, cells[-1])
        rise = np.interp(high, cells, self.log_density) - np.interp(low, cells, self.log_density)
        return rise / (high - low) / np.interp(at, cells, self.counts)

    def influences(self, positions: Array) -> Array:
        """For each position, how much one more draw in each cell raises the log density estimated there."""
        cells = np.arange(len(self.counts))
        offsets = cells - np.interp(positions, self.centres, cells)[:, None]
        weights = np.interp(offsets, np.arange(-2 * _RADIUS, 2 * _RADIUS + 1), _CORRECTED_KERNEL, left=0, right=0)
        return weights / weights.sum(axis=1, keepdims=True) / self.counts


def _typical_nearby(widths: Array) -> Array:
    """The larger of the widths four cells to either side."""
    padded = np.concatenate([np.zeros(4), widths, np.zeros(4)])
    return np.maximum(padded[:-8], padded[8:]) if len(widths) >= 8 else widths
