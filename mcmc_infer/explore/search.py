"""The search for every mode that holds mass: multi-start optimisation, in rounds that grow until nothing is new."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.boundaries import BoundaryFinder
from mcmc_infer.explore.peaks import MOST_MODES, NEGLIGIBLE, PeakFinder
from mcmc_infer.explore.scatter import Scatter
from mcmc_infer.model.space import LIKELIHOOD, total
from mcmc_infer.optimize.climb import climb, widen
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.newton import Effort
from mcmc_infer.target.reparametrisation import reparametrise
from mcmc_infer.target.target import Target

RAY_STOPS = np.array([0.3, 0.6, 0.85])
# By dimension. Each climb halves the chance of missing a mirror-image mode, and costs as the dimension squared.
FIRST_CLIMBS = ((6, 8), (10, 6), (20, 4), (50, 2), (np.inf, 1))
RUGGED_BUDGET = 12_000  # calls for which peaks of no weight prolong the search, if every climb finds a new one
SEARCH_BUDGET = 400_000
UNEXPLORED_SHARE = 0.02  # of the mass, that the last round may still have added
OTHER_ORIGINS = 8
LEAST_GROUPS = 16  # with fewer, too little volume is at stake to separate a peak from its mass
SWEEP, MOST_SWEEPS = 32, 8  # points along an axis, and axes
PLATEAU = 0.04  # a peak's width over its prior's whole range, which is about 11 sd
MANY = 50  # dimensions, above which light peaks are too many, and climbs too expensive, to follow up


class Search(NamedTuple):
    target: Target  # reparametrised to suit the modes, which are in its coordinates
    modes: list[Mode]  # heaviest first, down to NEGLIGIBLE
    peaks: list[Mode]  # every distinct peak, however light
    boundaries: BoundaryFinder  # with the hidden boundaries found so far
    points: int  # scattered over the prior and around the modes
    climbs: int
    exhausted: bool  # whether new modes of any weight had stopped appearing
    stopped_short: bool = False  # the modes and peaks are only starts

    def describe(self) -> str:
        if self.stopped_short:
            return f"the joint peak lies far from the mass, so {len(self.modes)} short climb(s) gave the starts instead"
        ending = "" if self.exhausted else "; new ones were still appearing when it stopped"
        return (
            f"{self.points:,} scattered points and {self.climbs:,} climbs found {len(self.peaks)} peak(s), "
            f"{len(self.modes)} with weight{ending}"
        )


def find_modes(
    target: Target,
    starts: Array,
    rng: np.random.Generator,
    check: Callable[[Mode, Array], None] = lambda *_: None,
    boundaries: BoundaryFinder | None = None,
) -> Search:
    """The modes found by climbs from the user's `starts`, from the prior and from around each mode found.

    `check` is shown the first peak and the first start, before the target is reparametrised, and may raise.
    A caller that looks for hidden boundaries too shares its `boundaries`.
    """
    searcher, boundaries = _Searcher(target, rng), boundaries or BoundaryFinder()
    with np.errstate(all="ignore"):
        origin = searcher.first_climbs(starts)
        check(searcher.neck or searcher.peaks[0], origin)
        # Twice: the first is fitted where a non-centred model peaks, which overstates the group scales.
        searcher.reparametrise()
        searcher.reparametrise()
        if short := searcher.peak_misleads():
            searcher.stop_short()
            exhausted = True
        else:
            exhausted = searcher.explore(boundaries)
            if len(searcher.modes) > 1:
                searcher.reparametrise()
            searcher.add_periodic_copies()
    peaks, modes = searcher.peaks, searcher.peaks if short else searcher.modes
    return Search(searcher.target, modes, peaks, boundaries, searcher.points, searcher.climbs, exhausted, short)


def refuse_start(target: Target, start: Array) -> NoReturn:
    finding = f"The density cannot be used at the start, {target.describe(start)}."
    target.refuse(start, finding, "Give a start where it is finite, or none.")


class _Searcher(PeakFinder):
    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        super().__init__(target)
        self.rng = rng
        self.origins = np.empty((0, target.dimension))  # in the default parametrisation
        self.points = 0

    def first_climbs(self, starts: Array) -> Array:
        """Climb from the user's starts, and from the best prior draw if it is higher. Returns the first start."""
        values = self.objective(starts) if len(starts) else np.empty(0)
        for start in starts[values == -np.inf]:
            refuse_start(self.target, start)
        for count in (32, 512, 8192):
            near_zero = self.rng.uniform(-2, 2, (8, self.target.dimension)) * np.linspace(0, 1, 8)[:, None]
            cloud = np.concatenate([self.target.draw_starts(count, self.rng), near_zero])
            cloud_values = self._scatter(cloud)
            best = int(np.argmax(cloud_values))
            if cloud_values[best] > values.max(initial=-np.inf):
                starts, values = np.vstack([starts, cloud[best]]), np.append(values, cloud_values[best])
            if len(starts):
                break
        else:
            point = self.target.ledger.failed_points[-1] if self.target.ledger.failed_points else cloud[0]
            self.target.refuse(
                point,
                f"The density is zero or fails at all {self.points:,} points tried, as at "
                f"{self.target.describe(point)}.",
                "Fix that, or pass `initial=` where the density is finite.",
            )
        self.origins = np.vstack([starts, cloud[np.argsort(-cloud_values)[1:OTHER_ORIGINS]]])
        self.climb([self.objective.unscaled(*start) for start in zip(starts, values, strict=True)])
        return starts[0]

    def reparametrise(self) -> None:
        """Fit the parametrisation to the modes, and climb to them again in it."""
        if not self.target.parametrisation:
            return
        peaks, self.peaks = self.modes, []
        self.target, points = reparametrise(self.target, np.array([peak.point for peak in peaks]))
        self.climb_from(points, peaks)

    def peak_misleads(self) -> bool:
        """Whether a hierarchy peaks in a funnel's neck: draws from the normal approximation fall far over d / 2."""
        target = self.target
        if (
            sum(c.parameter in target.parametrisation and not c.support.periodic for c in target.space.coordinates)
            < LEAST_GROUPS
        ):
            return False
        if not self.peaks:
            return True
        draws = self.peaks[0].spread(self.rng.standard_normal((16, target.dimension)))
        falls = self.peaks[0].log_density - self._scatter(draws)
        return bool(np.sort(falls)[len(falls) // 2] > 5 * target.dimension)

    def stop_short(self) -> None:
        """Start again, for a hierarchy whose peak says nothing of where the mass lies.

        The mass lies about half the dimension below any peak, so climbs stop once a step gains less than that.
        """
        self.target = self.target.reparametrised(self.target.space.default_parametrisation())
        slack = self.target.dimension / 2
        starts = map(self.objective.unscaled, self.origins, self.objective(self.origins))
        maxima = climb(self.objective, [start for start in starts if start[1] > -np.inf], Effort(tolerance=slack))
        self.climbs += len(maxima)
        maxima.sort(key=lambda top: -top.log_density)
        # These are starts, not peaks with shapes and masses of their own, so they share one covariance factor.
        (first,) = widen(self.objective, [self.objective.unscaled(maxima[0].point, maxima[0].log_density)])
        self.peaks = [first._replace(point=top.point) for top in maxima if top.log_density > first.log_density - slack]

    def add_periodic_copies(self) -> None:
        """Add the copies of modes near the cut of a periodic parameter, as both sides of it hold mass."""
        for axis, coordinate in enumerate(self.target.space.coordinates):
            if coordinate.support.periodic and len(self.modes) > 1:
                shift = np.eye(self.target.dimension)[axis] * (coordinate.support.upper - coordinate.support.lower)
                modes = self.modes
                points = np.array([mode.point + sign * shift for sign in (1, -1) for mode in modes])
                self.climb_from(points, 2 * modes, floor=modes[0].log_density - NEGLIGIBLE, copies=True)

    def explore(self, boundaries: BoundaryFinder) -> bool:
        """Rounds of scattering and climbing, each larger than the last. Returns whether nothing new was left."""
        first_call, dimension = self.target.ledger.calls, self.target.dimension
        count = 96 if dimension <= MANY else 24
        climbs = next(climbs for most, climbs in FIRST_CLIMBS if dimension <= most)
        empty_rounds, scatter = 0, Scatter(self.target, self.peaks[0], boundaries)
        self.climb([self.objective.unscaled(*start) for start in self._sweep_plateaus()])
        while True:
            peaks_before, modes_before = len(self.peaks), {id(mode) for mode in self.modes}
            self.climb(self._promising_starts(scatter, count, climbs))
            several = len(self.modes) > 1
            spent = self.target.ledger.calls - first_call
            new = [mode for mode in self.modes if id(mode) not in modes_before]
            if new or (spent < RUGGED_BUDGET * (len(self.peaks) - peaks_before) / climbs and dimension <= MANY):
                empty_rounds = 0
            else:
                empty_rounds += 1
            if empty_rounds >= (2 if several else 1):
                return True
            if spent > SEARCH_BUDGET / (1 if self.neck is None else 8) or len(self.modes) == MOST_MODES:
                return self.share_of(new + self.peaks[MOST_MODES:]) < UNEXPLORED_SHARE
            count = min(count * (4 if dimension <= 5 else 2), 4096)
            climbs = min(2 * climbs, 64)

    def _sweep_plateaus(self) -> list[tuple[Array, float]]:
        """Starts along the axes that the data leave as wide as their prior, where a tail of it may fit them better.

        A threshold or a time scale may act only in a small part of its prior, towards which no gradient leads.
        """
        target, peak = self.target, self.peaks[0]
        low, high = target.ledger.prior_box.edges()
        shares = peak.widths / (high - low)
        starts: list[tuple[Array, float]] = []
        for axis in [axis for axis in np.argsort(-shares)[:MOST_SWEEPS] if shares[axis] > PLATEAU]:
            points = np.tile(peak.point, (1 + SWEEP, 1))
            points[1:, axis] = np.linspace(low[axis], high[axis], SWEEP)
            terms = target.evaluate(points)
            self.points += SWEEP
            values, changes = total(terms), np.abs(terms[1:, LIKELIHOOD] - terms[0, LIKELIHOOD])
            # Where a plateau ends abruptly, the better fit may lie between two points of the sweep.
            level = np.pad(changes < 0.05, 1)
            chosen = np.append(False, (level[:-2] | level[2:]) & (changes > 1) & (changes < np.inf))
            chosen[values.argmax()] |= values.max() > values[0] + 0.5
            starts += zip(points[chosen], values[chosen].tolist(), strict=True)
        return starts

    def _promising_starts(self, scatter: Scatter, count: int, climbs: int) -> list[Mode]:
        """Starts chosen from `count` scattered points, first those that a valley separates from the nearest peak."""
        peaks, dimension = self.peaks[:MOST_MODES], self.target.dimension
        near = count // 4
        directions = self.rng.standard_normal((near, dimension))
        directions *= np.exp(self.rng.uniform(np.log(4), np.log(200), (near, 1))) / np.sqrt(dimension)
        modes = self.modes
        shells = [mode.spread(directions[index :: len(modes)]) for index, mode in enumerate(modes)]
        cloud = np.concatenate([scatter.draw(count - near, self.rng), *shells])
        values = self._scatter(cloud)
        cloud, values = cloud[values > -np.inf], values[values > -np.inf]
        if not len(cloud):
            return []
        distances = np.nan_to_num([np.square(peak.standardise(cloud)).sum(axis=1) for peak in peaks], nan=np.inf)
        nearest = distances.argmin(axis=0)
        centres = np.array([peak.point for peak in peaks])[nearest]
        rays = centres[:, None] + RAY_STOPS[:, None] * (cloud - centres)[:, None]
        rays = np.concatenate([rays, cloud[:, None]], axis=1)
        on_rays = np.column_stack([self._scatter(rays[:, :-1].reshape(-1, dimension)).reshape(len(cloud), -1), values])
        lowest = np.minimum.accumulate(on_rays, axis=1)
        beyond_valley = on_rays > lowest + 0.5
        beyond_valley |= on_rays > np.array([peak.log_density for peak in peaks])[nearest, None] + 0.5
        stop = np.where(beyond_valley, on_rays, -np.inf).argmax(axis=1)
        separated = beyond_valley.any(axis=1)
        # The highest points beyond a valley are most promising, but they crowd round what is known, so half of the
        # climbs start from plain draws of the prior. Where no ray crosses a valley, a few of those are enough.
        highest = on_rays[np.arange(len(cloud)), stop]
        ranked = sorted(np.flatnonzero(separated), key=lambda index: -highest[index])
        ranked[climbs // 4 :] = [ranked[rank] for rank in self.rng.permutation(len(ranked)) if rank >= climbs // 4]
        starts = [Mode(rays[i, stop[i]], highest[i], peaks[nearest[i]].cov_factor) for i in ranked[: climbs // 2]]
        if separated.any():
            plain = np.arange(climbs - len(starts))[: len(cloud)]
        else:  # half as many, led by those that the nearest peak's own fall-off explains worst
            falls = np.array([peak.log_density for peak in peaks])[nearest, None] - on_rays
            # Climbs from the lower half are expensive.
            ratios = np.where(values >= np.median(values), falls[:, -1] / falls[:, 0], np.inf)
            worst = np.argsort(ratios)[: climbs // 4]
            plain = np.union1d(worst, np.setdiff1d(np.arange(len(cloud)), worst)[: -(-climbs // 4)])
        return starts + [self.objective.unscaled(cloud[index], values[index]) for index in plain]

    def _scatter(self, points: Array) -> Array:
        self.points += len(points)
        return self.objective(points)
