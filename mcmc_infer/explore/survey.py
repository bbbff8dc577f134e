"""Everything that is learned about a target before it is sampled."""

from collections.abc import Callable

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ImproperPosteriorError
from mcmc_infer.explore.boundaries import BoundaryFinder, restoring
from mcmc_infer.explore.propriety.probe import probe
from mcmc_infer.explore.search import Search, find_modes
from mcmc_infer.optimize.climb import Objective, climb, widen
from mcmc_infer.optimize.maximum import OVERFLOWING
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.target import Target


def survey(
    target: Target, starts: Array, rng: np.random.Generator, check: Callable[[Array], None] = lambda points: None
) -> Search:
    """The search for modes, with the propriety probe. `check` gets the first peak, as a batch, and may raise."""
    boundaries = BoundaryFinder()

    def check_first(peak: Mode, origin: Array) -> None:
        check(peak.point[None])
        probe(target, peak, origin, rng, boundaries)
        if peak.log_density > OVERFLOWING:
            raise ImproperPosteriorError(
                f"The posterior is improper: its log density grows without limit, to {peak.log_density:.3g} at "
                f"{target.describe(peak.point)}. Check its sign: a chi-square enters as -chi2 / 2."
            )

    search = find_modes(target, starts, rng, check_first, boundaries)
    if len(search.peaks) > 1:  # the first climb may have ended on a minor peak
        _probe_from(search.target, np.array([mode.point for mode in search.modes[:2]]), rng, boundaries)
    return search


def probe_draws(target: Target, draws: Array, rng: np.random.Generator) -> None:
    """For a run that did not converge, probe again from the most outlying of its `(n, d)` points."""
    low, centre, high = np.quantile(draws, [0.25, 0.5, 0.75], axis=0)
    with np.errstate(all="ignore"):
        distances = np.nan_to_num((draws - centre) / (high - low))
    _probe_from(
        target,
        draws[np.unique([distances.max(axis=1).argmax(), distances.min(axis=1).argmin()])],
        rng,
        BoundaryFinder(),
    )


def _probe_from(target: Target, points: Array, rng: np.random.Generator, boundaries: BoundaryFinder) -> None:
    """Probe in the default parametrisation, where a group scale reaches zero along a straight line."""
    if target.space.bounded_likelihood and all(coordinate.proper for coordinate in target.space.coordinates):
        return
    values = target.constrain(points)
    target = target.reparametrised(target.space.default_parametrisation())
    with restoring(target.ledger.failed_points):
        objective, points = Objective(target), target.unconstrain(values)
        starts = [objective.unscaled(*start) for start in zip(points, objective(points), strict=True)]
        starts = [start for start in starts if start.log_density > -np.inf]
        for start, peak in zip(starts, widen(objective, climb(objective, starts)), strict=True):
            probe(target, peak, start.point, rng, boundaries)
