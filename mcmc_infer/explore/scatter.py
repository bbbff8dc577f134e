"""Points scattered over the prior and around the known modes, and the starts for climbs that they suggest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.boundaries import BoundaryFinder, hidden_axes
from mcmc_infer.explore.peaks import KnownPeaks, PeakFinder
from mcmc_infer.optimize.mode import Mode

MOST_AXES = 50  # that are searched for boundaries
PARTS = 4  # of a scatter: one from the prior, one along axes, and the rest in shells
AMPLE = 2048  # points in one part, beyond which the shells get a larger share
CHOICES = 8  # of prior draws, for each that is climbed from
DECADE = 10.0
RAY = np.array([0.3, 0.6, 0.85, 1.0])  # where a ray from a peak is tested for a valley
VALUES_AT_ONCE = 2**20


class Scatter:
    """A stand-in for a tempered population, whose draws are independent and cost one call each.

    Between the prior and a mode, the tempered posterior is about that mode's normal approximation, widened. A point
    there that is higher than its distance explains may lie in another basin.
    """

    def __init__(self, finder: PeakFinder, boundaries: BoundaryFinder, rng: np.random.Generator) -> None:
        self.finder, self.target, self.peak, self.rng = finder, finder.target, finder.peaks[0], rng
        self.axes, self.points = hidden_axes(self.target), 0
        self.logits = [all(coordinate.bounded) for coordinate in self.target.space.coordinates]
        few = len(self.axes) <= MOST_AXES
        self.room = boundaries.room(self.target, self.peak, self.axes) if few else np.full((2, len(self.axes)), np.inf)
        self.limited = np.array([coordinate.proper for coordinate in self.target.space.coordinates])
        self.limited[self.axes] = np.isfinite(self.room).all(axis=0)
        self.reach: Array | None = None  # half the prior's interquartile range, where it has one

    def starts(self, count: int, climbs: int) -> list[Mode]:
        """Starts from `count` points: `climbs` from the prior, as many beyond valleys, and half as many unexplained."""
        part = min(count // PARTS, max(count // PARTS // 2, AMPLE))
        finder, prior = self.finder, self._from_prior(part)
        low, centre, high = np.quantile(prior[:AMPLE], [1 / 4, 1 / 2, 3 / 4], axis=0)
        self.reach = np.where(self.limited & (high > low), (high - low) / 2, np.inf)
        # A mirror image is uphill of one of a pair of modes.
        paired = 2 * min(CHOICES * climbs // 2, len(prior) // 2)
        prior[1:paired:2] = 2 * centre - prior[:paired:2]
        cloud = np.concatenate([prior, self._around(finder.modes, count - len(prior), prior, centre, high - low)])
        if count > AMPLE and (share := self._plain_share(cloud)) * count > AMPLE / PARTS**2:
            return self.starts(min(count // 2, max(int(AMPLE / PARTS**2 / share), AMPLE // PARTS)), climbs)
        values = self._evaluate(cloud)
        # The lowest draws take the longest to climb from. But the one that is highest for its distance goes first.
        heights = values[:paired].reshape(-1, 2).min(axis=1)
        heights[np.nan_to_num(self._explain(cloud[:paired], values[:paired])[2], nan=np.inf).argmin() // 2] = np.inf
        pairs = np.argsort(-heights, kind="stable")
        ranked = np.concatenate([np.column_stack([2 * pairs, 2 * pairs + 1]).ravel(), np.arange(paired, len(prior))])
        blind = ranked[values[ranked] > -np.inf][:climbs]
        starts = [finder.objective.unscaled(cloud[index], values[index]) for index in blind]
        return starts + self._unexplained(cloud[values > -np.inf], values[values > -np.inf], climbs)

    def _from_prior(self, count: int) -> Array:
        """Where it is flat, draws lie between the boundaries that the user's code hides, or within a decade or so."""
        points, rng = self.target.draw_starts(count, self.rng), self.rng
        shape = count - count // PARTS, len(self.axes)  # the rest keep the model's spread over many decades
        centre, (below, above) = self.peak.point[self.axes], self.room
        size = np.maximum(np.abs(centre), DECADE * self.peak.widths[self.axes])
        free = centre + size * DECADE ** rng.uniform(-0.5, 1, (shape[0], 1)) * rng.standard_normal(shape)
        # Beside a boundary, a parameter is usually a scale, which might be any multiple of the one found.
        side, gap = np.where(below <= above, 1.0, -1.0), np.minimum(below, above)
        scaled = centre + side * ((gap + size / DECADE) * DECADE ** rng.uniform(-2, 2, shape) - gap)
        uniform = centre - below + (below + above) * rng.random(shape)
        chosen = np.where(np.isfinite(gap) & (rng.random((shape[0], 1)) < 0.5), scaled, free)
        outside = (chosen < centre - below) | (chosen > centre + above)
        boxed = np.isfinite(below + above) & (outside | (rng.random((shape[0], 1)) < 0.5))
        points[: shape[0], self.axes] = np.where(boxed, uniform, np.where(outside, scaled, chosen))
        return points

    def _around(self, modes: Sequence[Mode], count: int, prior: Array, centre: Array, spread: Array) -> Array:
        """Points in shells of every radius out to the prior's, and points that differ from a mode along one axis."""
        dimension, along, rng = self.target.dimension, len(prior), self.rng
        narrowing = np.maximum(spread / modes[0].widths, 1.0)
        reach = np.clip(np.exp(np.log(narrowing).mean()) / 2, DECADE, DECADE**2) * (1 + np.sqrt(dimension))
        shells = _in_shells(count - along, dimension, np.sqrt(dimension) + 2, reach, rng)  # a sampler sees any nearer
        # A period or a threshold may act in a sliver of its prior, towards which no gradient leads. Half of the moves
        # follow the prior, and half spread evenly out to its tails, on the axes that the data leave widest.
        shares = np.cumsum(1 / narrowing + (1 / narrowing).mean())
        rows, axes = np.arange(along), np.searchsorted(shares, shares[-1] * np.arange(along) / along)
        even = centre[axes] + spread[axes] * PARTS * (2 * _low_discrepancy(along, 1, rng)[0] - 1)
        moved = np.array([mode.point for mode in modes])[rows % len(modes)]
        moved[rows, axes] = np.where(rng.random(along) < 0.5, even, prior[rows, axes])
        return np.concatenate([moved, *(mode.spread(shells[at :: len(modes)]) for at, mode in enumerate(modes))])

    def _unexplained(self, cloud: Array, values: Array, climbs: int) -> list[Mode]:
        """The highest points beyond a valley from their nearest peak, then those highest for their distance from it."""
        if len(cloud) < 2 * climbs:
            return []
        peaks, valley = self.finder.peaks, self.finder.valley
        nearest, expected, scores = self._explain(cloud, values)
        shells = np.array_split(np.argsort(expected), 2 * climbs)
        chosen = np.concatenate(
            [shell[np.argsort(scores[shell])[: max(PARTS, len(cloud) // AMPLE)]] for shell in shells]
        )
        centres = np.array([peaks[index].point for index in nearest[chosen]])[:, None]
        rays = centres + RAY[:, None] * (cloud[chosen, None] - centres)
        inner = self._evaluate(rays[:, :-1].reshape(-1, cloud.shape[1])).reshape(len(chosen), -1)
        heights = np.column_stack([[peaks[index].log_density for index in nearest[chosen]], inner, values[chosen]])
        beyond = np.where(heights > np.minimum.accumulate(heights, axis=1) + valley, heights, -np.inf)[:, 1:]
        separated = beyond.max(axis=1) > -np.inf
        stops = np.where(separated, beyond.argmax(axis=1), len(RAY) - 1)
        # A smooth fall is near a power of the distance. Another basin bends the far end of a ray upwards.
        log_falls = np.log(np.maximum(heights[:, :1] - heights[:, 1:], 0) + valley)
        bends = np.diff(np.diff(log_falls, axis=1) / np.diff(np.log(RAY)), axis=1).min(axis=1)
        picks = [*np.argsort(-beyond.max(axis=1))[: min(climbs, separated.sum())]]
        picks += [
            *np.argsort(np.where(separated, np.inf, bends))[: min(climbs // 2, len(cloud) >> 8, (~separated).sum())]
        ]
        return [Mode(rays[i, stops[i]], heights[i, 1 + stops[i]], peaks[nearest[chosen[i]]].cov_factor) for i in picks]

    def _explain(self, cloud: Array, values: Array) -> tuple[Array, Array, Array]:
        """Each point's nearest peak, the fall that its normal approximation expects, and the actual fall over that."""
        known = KnownPeaks([self._between_bounds(peak) for peak in self.finder.peaks], self.finder.valley)
        pieces = np.array_split(self._shares(cloud), 1 + cloud.size * len(known.peaks) // VALUES_AT_ONCE)
        nearest, expected = np.concatenate(
            [(falls.argmin(axis=0), falls.min(axis=0)) for falls in map(known.falls, pieces)], axis=1
        )
        nearest = nearest.astype(int)
        return nearest, expected, (known.heights[nearest] - values + known.tolerance) / (expected + known.tolerance)

    def _shares(self, points: Array) -> Array:
        """The points, with each logit as a share of its range. A far logit is no farther for the likelihood."""
        return np.where(self.logits, 1 / (1 + np.exp(-points)), points) if any(self.logits) else points

    def _between_bounds(self, peak: Mode) -> Mode:
        """The peak in the coordinates of `_shares`."""
        point = self._shares(peak.point)
        slopes = np.where(point == peak.point, 1.0, point * self._shares(-peak.point))
        return Mode(point, peak.log_density, (slopes * peak.cov_factor.T).T)

    def _plain_share(self, cloud: Array) -> float:
        """The share of a sample of the points that a trace would leave to plain calls, which are not cheap."""
        trace: Any = self.finder.target.trace
        sample = cloud[:: len(cloud) * PARTS // AMPLE]
        return 0.0 if trace is None else trace.plain_share(sample, self.finder.target.parametrisation)

    def _evaluate(self, points: Array) -> Array:
        self.points += len(points)
        return self.finder.objective(points)


def _in_shells(count: int, dimension: int, inner: float, outer: float, rng: np.random.Generator) -> Array:
    """`(count, d)` points in all directions, whose distances from zero are log-uniform."""
    if dimension > PARTS:
        points = rng.random((dimension, count), np.float32) - 0.5
        points *= np.abs(points)  # nearer to normal
        order: Array | slice = slice(None)
    else:  # few dimensions can be filled, and then random draws would leave holes
        uniform = _low_discrepancy(count, dimension, rng)
        points = np.log(uniform / (1 - uniform))
        order = np.einsum("dn,dn->n", points, points).argsort()
    points = points[:, order]
    return (points * (np.geomspace(inner, outer, count) / np.sqrt(np.einsum("dn,dn->n", points, points)))).T


def _low_discrepancy(count: int, dimension: int, rng: np.random.Generator) -> Array:
    """`(d, count)` points of the unit cube, by an additive recurrence with a random start (Roberts 2018)."""
    steps = 2 ** (-np.arange(1, dimension + 1) / (dimension + 0.5))
    points = rng.random((dimension, 1)) + steps[:, None] * np.arange(count)
    return points - np.floor(points)
