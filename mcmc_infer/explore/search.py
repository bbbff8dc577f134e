"""The search for every mode that holds mass: multi-start optimisation, in rounds that grow until nothing is new."""

from collections.abc import Callable
from typing import Literal, NamedTuple, NoReturn

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.boundaries import BoundaryFinder
from mcmc_infer.explore.peaks import MOST_MODES, NEGLIGIBLE, KnownPeaks, PeakFinder
from mcmc_infer.explore.scatter import Scatter
from mcmc_infer.optimize.climb import measure_noise
from mcmc_infer.optimize.gradient import MAX_DENSE_DIMENSION
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.variational import misleads, passed_the_mass
from mcmc_infer.target.reparametrisation import reparametrise
from mcmc_infer.target.target import Target

Extent = Literal["auto", "thorough", "local"]

FIRST_POINTS = (32, 512, 8192)  # from the prior, until one has a finite density
FEWEST_POINTS, DENSE_POINTS, MOST_POINTS = 128, 2048, 100_000  # of a scatter
FREE_SECONDS, COORDINATE_SECONDS = 0.025, 2e-8  # that nobody notices, and that we spend on each number of a point
CLIMBS, MOST_CLIMBS = 4, 128  # from the prior, in a round
LIMIT_SHARE = 1 / 16  # of max_calls, that a scatter of cheap points may take
MOST_CALLS = 600_000
MISSING_SHARE = 0.02  # of the mass, that the last round may still have added
REACHABLE = 100.0  # the ratio of posterior to proposal up to which a sampler finds a peak by itself
FEW_DIMENSIONS = 10
LONG_CLIMB = 300  # calls a dimension, beside which a look for mass nearby costs little


class Scope(NamedTuple):
    """How far to search."""

    extent: Extent = "auto"
    call_cost: float = np.inf  # seconds, estimated from a trace's operations. A plain call may cost anything
    effort: float = 1.0  # the share of the usual points and climbs that expensive calls are spent on


class Search(NamedTuple):
    target: Target  # reparametrised to suit the modes, which are in its coordinates
    modes: list[Mode]  # heaviest first, down to NEGLIGIBLE
    peaks: list[Mode]  # every distinct peak, however light
    boundaries: BoundaryFinder  # with the hidden boundaries found so far
    scattered: int  # points
    description: str
    exhausted: bool  # whether new modes of any weight had stopped appearing
    remainder: Mode | None  # if not, a broad normal from which a proposal can reach the rest
    noise: float  # the standard deviation of any jitter in the log density
    by_mass: bool  # whether the density's own peak misled, as it does in a funnel


@np.errstate(all="ignore")
def find_modes(
    target: Target,
    starts: Array,
    rng: np.random.Generator,
    check: Callable[[Mode, Array], None] = lambda *_: None,
    boundaries: BoundaryFinder | None = None,
    scope: Scope = Scope(),  # noqa: B008
) -> Search:
    """The modes found by climbs from the user's `starts`, from the prior and from around each mode found.

    `check` is shown the first peak and the first start, before the target is reparametrised, and may raise.
    A caller that looks for hidden boundaries too shares its `boundaries`.
    """
    # A generator of its own, so that the draws do not depend on how many points were scattered in vain.
    searcher = _Searcher(target, np.random.default_rng(rng.bit_generator.random_raw(2)), scope)
    boundaries, origins = boundaries or BoundaryFinder(), searcher.choose_origins(starts)
    before = target.ledger.calls
    searcher.climb_first(origins)
    calls = target.ledger.calls - before
    check(searcher.peaks[0], origins[0].point)
    checked = target.ledger.calls - before - calls
    searcher.settle(origins, calls)
    missing, reachable, points = False, False, 0
    description = "it stayed in the basin of the start, so other modes and improper tails were not looked for"
    if scope.extent != "local":
        scatter, first = Scatter(searcher, boundaries, searcher.rng), KnownPeaks(searcher.peaks[:1], searcher.valley)
        latest = searcher.explore(scatter, target.ledger.calls - before - checked)
        missing, reachable, points = bool(latest), searcher.can_reach(latest), scatter.points
        # The parametrisation was fitted to the first peak, which may have proved a minor one.
        if len(searcher.modes) > 1 or not first.contains(*searcher.peaks[0][:2]):
            searcher.reparametrise()
            searcher.add_periodic_copies()
        description = searcher.describe(points, missing)
    found = searcher.target, searcher.modes, searcher.peaks, boundaries, points, description
    return Search(*found, not missing, searcher.cover() if reachable else None, searcher.noise, searcher.by_mass)


def refuse_start(target: Target, start: Array) -> NoReturn:
    finding = f"The density cannot be used at the start, {target.describe(start)}."
    target.refuse(start, finding, "Give a start where it is finite, or none.")


class _Searcher(PeakFinder):
    def __init__(self, target: Target, rng: np.random.Generator, scope: Scope) -> None:
        super().__init__(target)
        self.rng, self.scope = rng, scope

    def choose_origins(self, starts: Array) -> list[Mode]:
        """The user's starts, and the best draw from the prior if it is higher."""
        target, values = self.target, self.objective(starts) if len(starts) else np.empty(0)
        for start in starts[values == -np.inf]:
            refuse_start(target, start)
        origins = list(map(self.objective.unscaled, starts, values))
        for count in () if origins and self.scope.extent == "local" else FIRST_POINTS:
            near_zero = self.rng.uniform(-2, 2, (CLIMBS, target.dimension)) * np.linspace(0, 1, CLIMBS)[:, None]
            cloud = np.concatenate([target.draw_starts(count, self.rng), near_zero])
            heights = self.objective(cloud)
            if heights.max() > values.max(initial=-np.inf):
                origins.append(self.objective.unscaled(cloud[heights.argmax()], heights.max()))
            if origins:
                break
        if not origins:
            point = target.ledger.failed_points[-1] if target.ledger.failed_points else cloud[0]
            finding = f"The density is zero or fails at all {sum(FIRST_POINTS):,} points tried"
            fix = "Fix that, or pass `initial=` where the density is finite."
            target.refuse(point, f"{finding}, as at {target.describe(point)}.", fix)
        return origins

    def climb_first(self, origins: list[Mode]) -> None:
        """Climb, and again with longer differences for as long as the jitter of a numerical likelihood calls for it."""
        self.climb(origins)
        for _ in range(CLIMBS):
            peak, noise = self.peaks[0], self.noise
            self.noise = measure_noise(self.objective, peak)
            if self.noise and not noise and not measure_noise(self.objective, peak._replace(point=origins[0].point)):
                self.noise = 0.0  # it is only rounding, down a neck
            if noise / 2 <= self.noise <= 2 * noise:
                break
            starts, self.peaks = [self.objective.unscaled(*peak[:2]) for peak in self.peaks], []
            self.climb(starts)

    def settle(self, origins: list[Mode], calls: int) -> None:
        """Fit the parametrisation to the first peak, which took `calls`. If the mass is not there, climb to that."""
        default, dimension = self.target, self.target.dimension
        cheap = dimension > FEW_DIMENSIONS and (default.trace or default.differentiate) is not None
        cheap |= calls > LONG_CLIMB * dimension * len(origins)
        real = not default.integer.any()
        doubtful = cheap or self.noise or max(origin.log_density for origin in origins) > self.peaks[0].log_mass
        if not (real and doubtful and passed_the_mass(self.objective, self.peaks[0], origins, NEGLIGIBLE)):
            # Twice: the first is fitted where a non-centred model peaks, which overstates the group scales.
            self.reparametrise()
            self.reparametrise()
            if self.peaks and not (real and not self.noise and misleads(self.objective, self.peaks[0], cheap)):
                return
        self.target, self.peaks, self.by_mass, self.noise = default, [], True, 0.0
        self.climb(origins)
        self.peaks = self.peaks or origins[:1]

    def reparametrise(self) -> None:
        """Fit the parametrisation to the modes, and climb to them again in it."""
        if self.target.parametrisation and self.peaks and not self.by_mass:
            peaks, self.peaks = self.modes, []
            self.target, points = reparametrise(self.target, np.array([peak.point for peak in peaks]))
            self.climb_from(points, peaks)

    def add_periodic_copies(self) -> None:
        """Add the copies of modes near the cut of a periodic parameter, as both sides of it hold mass."""
        for axis, coordinate in enumerate(self.target.space.coordinates):
            if coordinate.support.periodic:
                shift = np.eye(self.target.dimension)[axis] * (coordinate.support.upper - coordinate.support.lower)
                modes = self.modes
                points = np.array([mode.point + sign * shift for sign in (1, -1) for mode in modes])
                self.climb_from(points, 2 * modes, floor=modes[0].log_density - NEGLIGIBLE, copies=True)

    def explore(self, scatter: Scatter, climb_calls: int) -> list[Mode]:
        """Rounds of scattering and climbing, each twice the last. Returns the latest modes, if more may be missing."""
        first_call, (count, climbs), quiet = self.target.ledger.calls, self._first_round(climb_calls), 0
        while True:
            before = {id(peak) for peak in self.peaks}
            self.climb(scatter.starts(count, climbs), reach=scatter.reach)
            # Climbs of the ELBO are costly, and blur small modes. If they find many, ordinary ones take over.
            if self.by_mass and (len(self.modes) < CLIMBS or self.target.dimension > 2 * FEW_DIMENSIONS):
                return []
            self.by_mass = False
            fresh = [peak for peak in self.peaks if id(peak) not in before]
            new = [peak for peak in fresh if peak.log_mass > self.peaks[0].log_mass - NEGLIGIBLE]
            new += [peak for peak in self.peaks[MOST_MODES:] if id(peak) in before]
            new = new if self._share(new) > MISSING_SHARE else []
            # Where most climbs end on a peak of their own, however light, the heaviest may be one of hundreds.
            rugged = len(self.peaks) > self.climbs / 2 + 1 and self.target.dimension <= 2 * FEW_DIMENSIONS
            quiet = 0 if new or (rugged and scatter.points < MOST_POINTS / 2) else quiet + 1
            spent = max(self.target.ledger.calls - first_call, scatter.points) > MOST_CALLS
            enough = scatter.points > MOST_POINTS or self.noise  # jitter makes peaks without end
            if quiet > (len(self.modes) > 1) or spent or (enough and self.can_reach(new)):
                return new
            count = min(2 ** (1 + rugged) * count, MOST_POINTS // 2)
            climbs = climbs if quiet else min(2 * climbs, MOST_CLIMBS)

    def cover(self) -> Mode:
        """A normal over all the modes, as heavy as they are."""
        modes = self.modes
        shares, points = self._masses(modes) / self._masses(modes).sum(), np.array([one.point for one in modes])
        centre = shares @ points
        spans = [np.c_[one.cov_factor, one.point - centre] * root for one, root in zip(modes, shares**0.5, strict=True)]
        broad = Mode(centre, 0.0, np.transpose(np.linalg.qr(np.hstack(spans).T, mode="r")))
        return broad._replace(log_density=modes[0].log_mass - np.log(shares[0]) - broad.log_mass)

    def can_reach(self, missing: list[Mode]) -> bool:
        """Whether some modes are `missing`, and proposals from `cover` would find peaks like them."""
        if not missing or self.peaks[0].cov_factor.ndim == 1:
            return False
        broad = self.cover()
        radii = np.square(broad.standardise(np.array([one.point for one in missing]))).sum(axis=1)
        # A peak's draws lie half the dimension below it.
        reach = broad.log_density + (len(broad.point) - radii) / 2 + np.log(REACHABLE)
        unreachable = [one for one, height in zip(missing, reach, strict=True) if one.log_density > height]
        return self._share(unreachable) < MISSING_SHARE

    def describe(self, points: int, missing: bool) -> str:
        work = f"{points:,} scattered points and {self.climbs:,} climbs{' of the ELBO' * self.by_mass}"
        limit = f"It could have missed a mode whose basin is under about {3 / points:.0e} of the region searched"
        limit = "New ones were still appearing when it stopped" if missing else limit
        return f"{work} found {len(self.peaks)} peak(s), {len(self.modes)} with weight. {limit}"

    def _first_round(self, climb_calls: int) -> tuple[int, int]:
        """The numbers of points and of climbs: more, the cheaper a call. Only in few dimensions can points be dense."""
        dimension, limit = self.target.dimension, self.target.ledger.max_calls or np.inf
        least = max(FEWEST_POINTS, DENSE_POINTS // max(dimension, 2 / self.scope.effort))
        free = FREE_SECONDS / (self.scope.call_cost + COORDINATE_SECONDS * dimension)
        count = int(max(least, min(free, MOST_POINTS, 2 * DENSE_POINTS * dimension**2, limit * LIMIT_SHARE)))
        costly = dimension > MAX_DENSE_DIMENSION or (self.by_mass and not self.objective.differentiable)
        costly |= self.scope.effort <= 1 / 2 and free < least
        most = CLIMBS * (2 + self.objective.differentiable)
        climbs = CLIMBS // 2 if costly else 2 * int(np.clip(free / max(climb_calls, 1), CLIMBS // 2, most // 2))
        thorough = self.scope.extent == "thorough"
        return (max(2 * count, MOST_POINTS // 2), CLIMBS * climbs) if thorough else (count, climbs)

    def _share(self, peaks: list[Mode]) -> float:
        """Their share of the mass under all the peaks, by Laplace's estimates."""
        return float(self._masses(peaks).sum() / self._masses(self.peaks).sum())

    def _masses(self, peaks: list[Mode]) -> Array:
        return np.exp(np.array([peak.log_mass for peak in peaks]) - self.peaks[0].log_mass)
