"""The search for gaps: regions of posterior mass that a proposal does not cover."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.learning.walkers import FIRST_STEP_SIZE, Walkers, accept, pcn_steps
from mcmc_infer.samplers.weights import log_sum_exp, normalise, resample
from mcmc_infer.target.target import Target

SEARCHERS = 32
STEPS_PER_ROUND = 8
MAX_ROUNDS = 6
SHOULDER = 10.0  # standard deviations. Farther out is the search's work, and a formula may be lost to rounding
GAPS = 8  # points returned
GAP_WEIGHT = 0.3  # of the mixture components placed on them
KEPT_GAP_WEIGHT = GAP_WEIGHT / 4  # in the proposal that is finally used


def find_gaps(
    target: Target, proposal: Proposal, draws: Walkers, weights: Array, rng: np.random.Generator, effort: float = 1.0
) -> Walkers:
    """A few points, reached from a weighted sample, where the ratio of posterior to proposal is largest.

    Importance weights cannot show mass that a proposal never reaches, such as the far end of a curved ridge. So a few
    chains sample posterior² / proposal by pCN moves, which draws them out of the fit and along such a ridge.
    """

    def log_weight(state: Walkers) -> Array:
        return state.log_density - proposal.log_density(state.points)

    typical = np.flatnonzero(weights > 0.02 / len(weights))
    points, ratios = draws.points[typical], log_weight(draws)[typical]
    half = int(effort * SEARCHERS / 2)
    extremes = np.concatenate([points.argmin(axis=0), points.argmax(axis=0)])
    extremes = np.resize(extremes[np.argsort(-ratios[extremes])], half)
    searchers = draws.take(typical[np.concatenate([extremes, np.resize(np.argsort(-ratios), half)])])
    step_size, highest = FIRST_STEP_SIZE, ratios.max()
    centre = np.median(points, axis=0)

    def log_density(state: Walkers) -> Array:
        return state.log_density + log_weight(state)

    for _ in range(MAX_ROUNDS):
        pushed, log_jacobian = _push_outwards(searchers.points, centre, points.std(axis=0), rng)
        proposed = Walkers(pushed, target.evaluate(pushed))
        searchers, _ = accept(searchers, proposed, log_density(proposed) - log_density(searchers) + log_jacobian, rng)
        searchers, step_size = pcn_steps(target, searchers, proposal, step_size, rng, log_density, STEPS_PER_ROUND)
        ratios, before = log_weight(searchers), highest
        highest = ratios.max()
        if not highest > before + 0.5:
            break
    # The largest weight first, then each time a point of large weight far from those already chosen.
    scaled = searchers.points / (points.std(axis=0) + 1e-300)
    merit, chosen = ratios - np.quantile(ratios, 0.25), [int(ratios.argmax())]
    while len(chosen) < GAPS:
        distance = np.linalg.norm(scaled[:, None] - scaled[chosen], axis=2).min(axis=1)
        chosen.append(int(np.argmax(np.minimum(distance, 2) * np.clip(merit, 0.1, 4))))
    return searchers.take(np.array(chosen))


def sample_gaps(
    target: Target, proposal: Proposal, log_threshold: float, count: int, rng: np.random.Generator
) -> tuple[float, Array]:
    """The log mass where posterior / proposal is above a threshold, and points from there, by defensive draws."""
    points = proposal.defensive.draw(count, rng)
    points = points[np.square(proposal.defensive.standardise(points)).mean(axis=1).min(axis=0) < SHOULDER**2]
    heights = target.log_density(points)
    log_weights = heights - proposal.defensive.log_density(points)
    log_weights = np.where(heights - proposal.log_density(points) > log_threshold, log_weights, -np.inf)
    return float(log_sum_exp(log_weights) - np.log(count)), points[resample(normalise(log_weights), GAPS, rng)]


def _push_outwards(points: Array, centre: Array, widths: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points with their most outlying coordinate scaled up, which no flow can restrict, and the log Jacobians."""
    count, offsets = len(points), points - centre
    log_factors, pushed = rng.uniform(0.2, 2.5, count), points.copy()
    outlying = np.arange(count), np.nan_to_num(np.abs(offsets) / widths).argmax(axis=1)
    pushed[outlying] += offsets[outlying] * np.expm1(log_factors)
    return pushed, log_factors
