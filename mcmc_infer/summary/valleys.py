"""Significant valleys (antimodes) of a density: the only places where an HPD region may be split.

Windows of sorted draws, of every size, bound the density from both sides. A valley is a window whose upper bound lies
below the lower bounds of some window to its left and some window to its right (after Dümbgen and Walther 2008).
Windows hold fixed numbers of draws, so nothing depends on the scale, on the tails or on how far apart the modes are.
"""

import functools
import itertools
import math

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.summary.autocorrelation import MIN_DRAWS, ess_and_variance, split_chains
from mcmc_infer.summary.ranks import Ranking

_CELL_DRAWS = 4
_MAX_CELLS = 256
_ATOM_SHARE = 0.05
_VOID_DRAWS, _VOID_RATIO = 6, 12  # By chance, one spacing in 25**6 is so wide.
_EXTRA_SDS = 1.0  # Set by simulation: uniform draws, the worst case, then show a valley less than once in 200.


def ess_for_shape(ranking: Ranking, shape: tuple[int, ...]) -> float:
    """The effective sample size for estimating the density's shape.

    That is the ESS of the ranks, except where modes were stacked one after another or the draws were sorted. Both
    ruin the ESS and leave the shape plain to see, so the correlation within short stretches gives a floor.
    """
    size = len(ranking.values)
    ranks = ranking.in_chain_order(np.arange(size, dtype=np.float32) / size, shape)
    if shape[1] < MIN_DRAWS:
        return size
    ess = min(ess_and_variance(split_chains(ranks))[0], size)
    if ess > size / 2 or size < 60:
        return ess
    visits = np.diff(ranking.order[ranking.edges[:-1]]) > 0
    if ess < 10 * shape[0] and (visits.all() or not visits.any()):
        return size
    length = max(size // 64, 20)
    stretches = ranks.ravel()[: size - size % length].reshape(-1, length)
    stretches = stretches - stretches.mean(axis=1, keepdims=True)
    lagged = np.vecdot(stretches[:, 1:], stretches[:, :-1]) / (np.vecdot(stretches, stretches) + 1e-30)
    correlation = float(np.median(lagged))
    correlation = max(correlation + (1 + 4 * correlation) / length, 0)
    # The floor applies only if the correlation within a stretch is weak.
    return max(ess, size * (1 - correlation) / (1 + correlation) / 1.5) if correlation < 0.5 else ess


class Quantiles:
    """The sorted draws as a continuous quantile function of position, which runs from 0 to `size`."""

    def __init__(self, ranking: Ranking, ess: float, step: float = 0.0) -> None:
        """`step` is the spacing of a lattice, over which the draws of each value are spread evenly."""
        self.values, edges = ranking.values, ranking.edges
        self.size = size = len(self.values)
        self.step = step
        counts = edges[1:] - edges[:-1]
        distinct = self.values.take(edges[:-1])
        repeats = counts.astype(float)
        if step:
            self._positions = np.column_stack([edges[:-1] + 0.25, edges[1:] - 0.25]).ravel()
            half_width = step * (0.5 - 0.25 / counts)
            distinct = distinct - distinct[0]
            self._points = np.column_stack([distinct - half_width, distinct + half_width]).ravel()
            repeats[:] = 1
        else:
            self._positions = (edges[:-1] + edges[1:]) / 2
            self._points = distinct - distinct[len(distinct) // 2]
            # A heavy value to which the draws return is an atom of the posterior, not a chain that was stuck.
            for atom in (counts > max(_ATOM_SHARE * size, 10 * size / len(counts))).nonzero()[0][::-1]:
                if np.ptp(ranking.order[edges[atom] : edges[atom + 1]]) < counts[atom] < size / 4:
                    continue
                self._positions[atom] = edges[atom + 1] - 0.5
                self._positions = np.insert(self._positions, atom, edges[atom] + 0.5)
                self._points = np.insert(self._points, atom, self._points[atom])
                repeats[atom] = 1
        self._edges = edges.astype(float)
        self._repeats = np.zeros(len(edges))
        (repeats * counts).cumsum(out=self._repeats[1:])
        self.tau = max(size / ess, self._repeats[-1] / size)
        """The autocorrelation time: the number of draws per effective draw."""
        self.resolution = max(float(self._points[-1] - self._points[0]) * 1e-100, 1e-300)

    def quantile(self, positions: Array) -> Array:
        """Values at these positions, less a constant."""
        return np.interp(positions, self._positions, self._points)

    def _bounds(self, start: float, stop: float) -> tuple[Array, Array, Array, Array, Array]:
        """Cell edges, each window's first and last edge, and bounds on the cube root of its width per draw."""
        cells = int(min(max((stop - start) / (_CELL_DRAWS * self.tau), 1), _MAX_CELLS))
        edges = start + 0.5 + np.arange(cells + 1) * ((stop - start - 1) / cells)
        first, last, deviates = _windows(cells)
        points, repeats = self.quantile(edges), np.interp(edges, self._edges, self._repeats)
        counts = edges[last] - edges[first]
        effective = counts / np.maximum(self.tau, (repeats[last] - repeats[first]) / counts)
        # A width is a gamma variate, whose cube root is nearly normal (Wilson and Hilferty 1931).
        root = np.cbrt((points[last] - points[first] + self.resolution) / counts)
        centre, margin = 1 - 1 / (9 * effective + 1), deviates / (3 * np.sqrt(effective))
        return edges, first, last, root / (centre + margin), root / np.maximum(centre - margin, 1e-100)

    def _sparsest_point(self, start: float, stop: float) -> float:
        """Where a window's draws lie furthest apart if that stands out, else the window's middle."""
        first = max(int(start) - 1, 0)
        spacings = np.diff(self.values[first : int(stop) + 2])
        if spacings.max() > spacings.sum() / 4:
            return float(first + spacings.argmax() + 1)
        return (start + stop) / 2

    def sparsest(self) -> float:
        """The position at which the density is most surely low."""
        edges, first, last, least, _ = self._overall_bounds
        window = least.argmax()
        return self._sparsest_point(edges[first[window]], edges[last[window]])

    def is_flat(self) -> bool:
        """Whether there are draws enough to show a slope, and no stretch is significantly denser than another."""
        *_, least, most = self._overall_bounds
        return bool(self.size > 400 * self.tau and least.max() < most.min() and not self.valleys)

    @functools.cached_property
    def _overall_bounds(self) -> tuple[Array, Array, Array, Array, Array]:
        return self._bounds(0, self.size)

    def _voids(self) -> list[float]:
        """The positions of spacings far wider than their neighbours. These separate modes too small to fill a cell."""
        points = self.values.take(self._edges[:-1].astype(int))
        few = max(math.ceil(_VOID_DRAWS * self.tau * len(points) / self.size), _VOID_DRAWS)
        if len(points) < 2 * few + 2:
            return []
        widths = points[few:] - points[:-few]
        spacings = np.diff(points)[few:-few]
        voids = (spacings > _VOID_RATIO * np.maximum(widths[: -few - 1], widths[few + 1 :])).nonzero()[0]
        return self._edges[voids + few + 1].tolist()

    @functools.cached_property
    def valleys(self) -> list[float]:
        """The positions of the significant valleys, in order."""
        found = self._voids()
        pending = list(itertools.pairwise([0.0, *found, float(self.size)]))
        while pending:
            start, stop = pending.pop()
            if stop - start < 3 * _CELL_DRAWS * self.tau:
                continue
            edges, first, last, least, most = self._bounds(start, stop) if found else self._overall_bounds
            before, after = np.full((2, len(edges)), np.inf)
            np.minimum.at(before, last, most)
            np.minimum.at(after, first, most)
            before, after = np.minimum.accumulate(before), np.minimum.accumulate(after[::-1])[::-1]
            significant = least > np.maximum(before[first], after[last])
            if significant.any():
                window = (least * significant).argmax()
                cut = self._sparsest_point(edges[first[window]], edges[last[window]])
                if start + 1 < cut < stop - 1:
                    found.append(cut)
                    pending += [(start, cut), (cut, stop)]
        return sorted(found)


@functools.lru_cache(maxsize=32)
def _windows(cells: int) -> tuple[Array, Array, Array]:
    """First and last edges of windows of 1, 2, 4... cells, and a margin in sds that grows with how many there are."""
    lengths = [1 << power for power in range(max(cells // 2, 1).bit_length())]
    starts = [np.unique(np.r_[0 : cells - length : max(length // 4, 1), cells - length]) for length in lengths]
    spans = np.repeat(lengths, [len(row) for row in starts])
    first = np.concatenate(starts)
    return first, first + spans, np.sqrt(2 * np.log(cells / spans)) + _EXTRA_SDS
