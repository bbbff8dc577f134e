"""Adaptive Gauss-Legendre quadrature of Chebyshev interpolants, along many lines at once to evaluate in batches."""

from collections.abc import Callable

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.exact.axis import LARGEST, Axis
from mcmc_infer.exact.panels import DEGREE, GAUSS_RANGE, NODES, TO_HALVES, Panels, join, log_sum_by_line, spread

# (line, position) -> the log density per unit of position
LineDensity = Callable[[Array, Array], Array]

MAX_PANELS = 2000  # on one line
EASY_PANELS = 150
LOOSEST = 1e-6
MAX_TERMS = 1_000_000
MAX_NOISE = 1e-3
TAIL_GROWTH = 3.0
EDGE_BISECTIONS = 44
NEGLIGIBLE = 40.0  # log units below the peak
EPSILON = np.finfo(float).eps


class Lines:
    """Integrals of a density along lines, to a relative `tolerance`.

    `breaks` has a row of starting panel edges for each line. With `moments`, the tails are followed far enough for
    a mean and a variance too.
    """

    def __init__(self, density: LineDensity, axis: Axis, breaks: Array, tolerance: float, moments: bool) -> None:
        self._density, self._axis, self._tolerance, self._moments = density, axis, tolerance, moments
        self._count = len(breaks)
        breaks = np.sort(breaks, axis=1)
        line, column = np.nonzero(np.diff(breaks, axis=1) > 0)
        self.panels = self._evaluate(line, breaks[line, column], breaks[line, column + 1])
        self._settled: list[Panels] = []
        self.noise = np.zeros(self._count)  # in each line's log density, where splitting panels stopped helping
        with np.errstate(all="ignore"):
            while self._refine():
                pass
        self.panels = join(self.panels, *self._settled)
        self.log_integrals = log_sum_by_line(self.panels.line, self.panels.log_weights(), self._count)

    def _evaluate(self, line: Array, left: Array, right: Array) -> Panels:
        positions = spread(left, right)
        values = self._density(np.repeat(line, DEGREE + 1), positions.ravel()) if len(line) else positions
        return Panels(line, left, right, values.reshape(positions.shape))

    def _refine(self) -> bool:
        panels = self.panels
        line, left, right, values = panels
        total = log_sum_by_line(line, panels.log_weights(), self._count)[line]
        top, width = values.max(axis=1), right - left
        share = top + np.log(width) - total  # a bound on the log of each panel's share of its line
        weighted = share + self._moment_weights(share)
        # Where a far tail is all rounding noise, panels multiply in vain, so the tolerance is relaxed as they do.
        eased = self._tolerance * 10 ** (np.maximum(np.bincount(line)[line] - EASY_PANELS, 0) / 50)
        least = np.log(np.minimum(eased, LOOSEST))

        resolution = np.maximum(self._axis.resolution(left), self._axis.resolution(right))
        resolution = np.maximum(resolution, EPSILON * np.maximum(np.abs(left), np.abs(right)))
        variation = top - values.min(axis=1)
        noise = 8 * EPSILON * np.abs(top) + 2 * resolution * (1 + np.minimum(variation, GAUSS_RANGE) / width)
        noise = np.minimum(noise, np.maximum(MAX_NOISE, 8 * EPSILON * np.abs(top)))
        roughness = panels.roughness()
        resolved = roughness <= np.maximum(noise, self._tolerance) + self.noise[line]
        matters = (weighted > least) | (self._hidden_peaks() + np.log(width) - total > least)
        inaccurate = ~resolved & ((roughness > 1) | (weighted + np.log(roughness) > least))
        split = matters & (inaccurate | (variation > np.maximum(GAUSS_RANGE, 8 * noise))) & (width > 16 * resolution)
        split &= np.isfinite(top)

        tails = self._extend(total, weighted - share)
        on_edge = split & np.isinf(variation)
        free = split & resolved
        halves = split & ~on_edge & ~free
        middle = left + width / 2
        fresh = [
            *tails,
            *self._split_at_edges(panels.take(on_edge)),
            (line[halves], left[halves], middle[halves]),
            (line[halves], middle[halves], right[halves]),
        ]
        added = self._evaluate(*map(np.concatenate, zip(*fresh, strict=True)))
        if halves.any():
            # A kink spoils only one half, and a smooth curve neither. Noise spoils both.
            smoother = added.roughness()[-2 * halves.sum() :].reshape(2, -1).min(axis=0)
            stalled = (smoother > roughness[halves] / 2) & (smoother < MAX_NOISE) & (share[halves] > -5)
            np.maximum.at(self.noise, line[halves][stalled], 4 * smoother[stalled])
        inferred = (values[free] - top[free, None]) @ TO_HALVES + top[free, None]
        changed = np.zeros(self._count, dtype=bool)
        changed[line[split]] = changed[added.line] = True
        self._settled.append(panels.take(~changed[line]))
        self.panels = join(
            panels.take(changed[line] & ~split),
            added,
            Panels(line[free], left[free], middle[free], inferred[:, : DEGREE + 1]),
            Panels(line[free], middle[free], right[free], inferred[:, DEGREE + 1 :]),
        )
        if changed.any() and np.bincount(self.panels.line).max() > MAX_PANELS:
            raise ModelError(
                "The density is too rough for quadrature: it has hundreds of peaks or steps, or numerical noise above "
                f"{MAX_NOISE}. Tighten the tolerance of any solver inside the likelihood, or use sample()."
            )
        return bool(changed.any())

    def _moment_weights(self, share: Array) -> Array:
        """The log of 1 + z², where z is a panel's distance from the bulk in units of the bulk's width."""
        if not self._moments:
            return np.zeros_like(share)
        ends = self._axis.value(np.clip([self.panels.left, self.panels.right], *self._axis.limits))
        low, high = ends[:, np.argmax(np.nan_to_num(share, nan=-np.inf))]
        distance = np.abs(ends - (low + high) / 2).max(axis=0) / max(high - low, 1 / LARGEST)
        return 2 * np.log(np.hypot(1, distance))

    def _hidden_peaks(self) -> Array:
        """How high the density could rise beside a node that stands above its neighbours, in each panel."""
        line, _, _, values = self.panels
        positions = self.panels.positions()
        same = line[1:] == line[:-1]

        def neighbours(array: Array) -> tuple[Array, Array]:
            before, after = np.roll(array, 1, axis=1), np.roll(array, -1, axis=1)
            before[:, 0] = np.concatenate([[np.nan], np.where(same, array[:-1, -2], np.nan)])
            after[:, -1] = np.concatenate([np.where(same, array[1:, 1], np.nan), [np.nan]])
            return before, after

        (before, after), (behind, ahead) = neighbours(values), neighbours(positions)
        ratio = (ahead - positions) / (positions - behind)
        # A concave peak stays under the lines through its best node and either neighbour.
        gain = np.maximum((values - before) * ratio, (values - after) / ratio)
        peak = (values >= before) & (values >= after) & np.isfinite(values)
        return np.where(peak, values + 2 * gain, -np.inf).max(axis=1)

    def _extend(self, total: Array, moment_weights: Array) -> list[tuple[Array, Array, Array]]:
        """New panels beyond each end of a line that is still rising, or still holds mass."""
        line, left, right, values = self.panels
        first = np.flatnonzero(np.diff(line, prepend=-1))
        last = np.append(first[1:], len(line)) - 1
        step = TAIL_GROWTH * (right - left)
        least = np.log(self._tolerance) - 5
        added = []
        for end, edge, outward in ((first, left, -1), (last, right, 1)):
            height, inner = values[end][:, ::outward][:, -1], values[end][:, ::outward][:, -2]
            slope = (inner - height) / (NODES[-1] - NODES[-2]) * 2 / (right - left)[end]
            beyond = height - np.log(slope) - total[end]
            # Moments that diverge are followed until only a power law is left, which is summed in closed form.
            open_ = (beyond > least) | ((beyond + moment_weights[end] > least) & (beyond > -NEGLIGIBLE))
            rising = (slope <= 0) & np.isfinite(height)
            reached = np.abs(edge[end]) > (LARGEST if self._axis.linear else 1e12)
            if (reached & (height + np.log(step[end]) - total[end] > -5)).any() and self._moments:
                raise DivergenceError(outward)
            end = end[(open_ | rising) & ~reached]
            ends = edge[end], edge[end] + outward * step[end]
            added.append((line[end], np.minimum(*ends), np.maximum(*ends)))
        return added

    def _split_at_edges(self, panels: Panels) -> list[tuple[Array, Array, Array]]:
        """Cut each panel where its density first starts or stops being zero."""
        if not len(panels.line):
            return []
        finite = np.isfinite(panels.values)
        rows, node = np.arange(len(finite)), (finite[:, 1:] != finite[:, :-1]).argmax(axis=1)
        positions = panels.positions()
        low, high = positions[rows, node], positions[rows, node + 1]
        for _ in range(EDGE_BISECTIONS):
            middle = (low + high) / 2
            like_low = np.isfinite(self._density(panels.line, middle)) == finite[:, 0]
            low, high = np.where(like_low, middle, low), np.where(like_low, high, middle)
        before, after = low > panels.left, high < panels.right
        return [
            (panels.line[before], panels.left[before], low[before]),
            (panels.line[after], high[after], panels.right[after]),
        ]


def sum_lines(density: LineDensity, axis: Axis, breaks: Array, count: int) -> tuple[Array, Array]:
    """A run of integers that holds all the mass of `count` lines, and the `(count, integers)` log terms."""

    def terms(low: float, high: float) -> Array:
        if high - low > MAX_TERMS / count:
            raise ModelError(
                f"An exact sum over this integer parameter needs more than {MAX_TERMS:,} terms. "
                "Bound it more tightly, or use sample()."
            )
        integers = np.arange(low, high + 1)
        if not len(integers):
            return np.empty((count, 0))
        return density(np.repeat(np.arange(count), len(integers)), np.tile(integers, count)).reshape(count, -1)

    low, high = axis.lower, axis.upper
    if high - low > 2000:
        low, high = max(low, np.floor(breaks.min())), min(high, np.ceil(breaks.max()))
    logs = terms(low, high)
    while True:
        span = high - low + 1
        open_ = (logs[:, [0, -1]] + np.log(span) > logs.max(axis=1, keepdims=True) - 0.75 * NEGLIGIBLE).any(axis=0)
        lower, upper = max(axis.lower, low - span * open_[0]), min(axis.upper, high + span * open_[1])
        if (lower, upper) == (low, high):
            return np.arange(low, high + 1), logs
        logs = np.hstack([terms(lower, low - 1), logs, terms(high + 1, upper)])
        low, high = lower, upper


class DivergenceError(Exception):
    """The integral grows without limit towards the end given: -1 or 1."""
