"""Warm-up by sequential Monte Carlo (SMC) tempering, for posteriors that importance sampling cannot learn."""

from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.base import State
from mcmc_infer.samplers.learning.coverage import GAP_WEIGHT, KEPT_GAP_WEIGHT, find_gaps
from mcmc_infer.samplers.learning.fitting import WeightedSample, refit
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.learning.surrogate import ScreenedProposal
from mcmc_infer.samplers.learning.walkers import FIRST_STEP_SIZE, Walkers, metropolis_hastings, pcn_steps
from mcmc_infer.samplers.weights import kish_ess, normalise, resample, tempering_power
from mcmc_infer.target.target import Target

MAX_STAGES = 100
MAX_EQUILIBRATIONS = 60


class WarmupResult(NamedTuple):
    proposal: Proposal
    walkers: Walkers  # close to independent draws from the posterior
    independent_cost: float  # calls per effective draw, by independence moves alone
    step_size: float  # of a pCN move that is accepted about a third of the time
    finished: bool = True  # false if the population was still spreading when warm-up had to end
    screened: ScreenedProposal | None = None  # if a surrogate saves calls

    def to_state(self) -> State:
        return self.walkers._asdict() | {"unsettled": np.array(not self.finished)}


def population_size(dimension: int, walkers: int) -> int:
    return -(-int(np.clip(40 * dimension, 512, 4096)) // walkers) * walkers


def run_smc(target: Target, base: Proposal, size: int, rng: np.random.Generator) -> tuple[Walkers, Proposal, float]:
    """The population, proposal and pCN step size after SMC from `base` (Del Moral, Doucet and Jasra 2006).

    Each stage targets base^(1 - beta) posterior^beta. It raises beta until the effective sample size is a third of the
    population, refits the proposal, resamples, and mutates by pCN moves.
    """
    points = base.draw(size, rng)
    population = Walkers(points, target.evaluate(points))
    proposal, beta, step_size = base, 0.0, FIRST_STEP_SIZE

    def tempered(state: Walkers) -> Array:
        return beta * state.log_density + (1 - beta) * base.log_density(state.points)

    for _ in range(MAX_STAGES):
        log_ratios = population.log_density - base.log_density(population.points)
        increment = tempering_power(log_ratios, size / 3, 1 - beta)
        beta = 1.0 if increment == 1 - beta else beta + increment
        weights = normalise(increment * log_ratios)
        sample = WeightedSample(population.points, tempered(population), weights, kish_ess(weights) / 2)
        proposal = refit(proposal, sample, rng)
        population = population.take(resample(weights, size, rng))
        population, step_size = pcn_steps(target, population, proposal, step_size, rng, tempered)
        if beta == 1:
            break
    return population, proposal, step_size


def equilibrate(
    target: Target, population: Walkers, proposal: Proposal, step_size: float, walkers: int, rng: np.random.Generator
) -> WarmupResult:
    """The first `walkers` after refitting, searching for gaps and moving, until the population stops spreading."""
    size, history = len(population.points), [population]
    for _ in range(MAX_EQUILIBRATIONS):
        recent = Walkers.concatenate(history[-3:])
        count = len(recent.points)
        sample = WeightedSample(recent.points, recent.log_density, np.full(count, 1 / count), count / 2)
        proposal = refit(proposal, sample, rng)
        gaps = find_gaps(target, proposal, population, np.full(size, 1 / size), rng)
        extended = proposal.with_components_at(gaps.points, GAP_WEIGHT)
        population, _ = independence_steps(target, population, extended, 3, rng)
        population, step_size = pcn_steps(target, population, proposal, step_size, rng)
        history.append(population)
        if finished := len(history) > 4 and not _has_spread(history[len(history) // 3], population):
            break
    population, acceptance = independence_steps(target, population, proposal, 1, rng)
    proposal = proposal.with_components_at(gaps.points, KEPT_GAP_WEIGHT)
    return WarmupResult(proposal, population.take(np.arange(walkers)), 3 / max(acceptance, 1e-3), step_size, finished)


def independence_steps(
    target: Target, walkers: Walkers, proposal: Proposal, steps: int, rng: np.random.Generator
) -> tuple[Walkers, float]:
    """The walkers after `steps` independence moves, and the acceptance rate of the last."""
    for _ in range(steps):
        walkers, moved = metropolis_hastings(target, walkers, *proposal.independence_move(walkers.points, rng), rng)
    return walkers, float(moved.mean())


def _has_spread(before: Walkers, after: Walkers) -> bool:
    """Whether too many walkers now lie in what were the 2% tails of a coordinate, or of the density."""
    old, new = (np.column_stack([state.points, state.log_density]) for state in (before, after))
    low, high = np.quantile(old, [0.02, 0.98], axis=0)
    beyond = max((new < low).mean(axis=0).max(), (new > high).mean(axis=0).max())
    return bool(beyond > 0.02 + np.sqrt(2 * np.log(8 * new.shape[1]) * 0.05 / len(new)))
