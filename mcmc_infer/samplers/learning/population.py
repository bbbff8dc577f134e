"""Warm-up by a population of walkers, for posteriors that importance weighting cannot learn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.base import State
from mcmc_infer.samplers.learning.fitting import Sample, refit
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.learning.walkers import Walkers, accept, draw_reach
from mcmc_infer.samplers.weights import effective_count, normalise, resample, tempering_power
from mcmc_infer.target.target import Target

MOST_STAGES = 100
MOST_SETTLINGS = 60
SCOUTS = 32
SCOUT_STEPS = 8
MOST_SCOUTING_LEGS = 6
OUTPOSTS = 8
OUTPOST_SHARE = 0.3


class Learned(NamedTuple):
    proposal: Proposal
    walkers: Walkers  # close to independent draws from the posterior
    independent_cost: float  # calls per effective draw, by independent proposals alone
    reach: float  # of a local move that is accepted about a third of the time
    settled: bool = True  # false if the population was still spreading when warm-up had to end

    def to_state(self) -> State:
        return self.walkers._asdict() | {"unsettled": np.array(not self.settled)}


def describe_unsettled(state: State) -> str:
    """The misgiving of a sampler whose warm-up never found the posterior's extent."""
    if not state["unsettled"]:
        return ""
    return (
        "the walkers were still spreading when warm-up had to end, so part of the posterior may be missing. Look for a "
        "long narrow ridge in a pair plot, and reparametrise along it or tighten a prior"
    )


def population_size(dimension: int, walkers: int) -> int:
    return -(-int(np.clip(40 * dimension, 512, 4096)) // walkers) * walkers


def scout(target: Target, proposal: Proposal, walkers: Walkers, weights: Array, rng: np.random.Generator) -> Walkers:
    """The places, found from a weighted sample, where the proposal is thinnest for the posterior's mass.

    Importance weights cannot show mass that a proposal never reaches, such as the far end of a curved ridge. Scouts
    sample posterior² / proposal by local moves, which draws them over the fit's edge and on along such a ridge.
    """

    def log_ratio(state: Walkers) -> Array:
        return state.log_density - proposal.log_density(state.points)

    typical = np.flatnonzero(weights > 0.02 / len(weights))
    points, ratios = walkers.points[typical], log_ratio(walkers)[typical]
    extremes = np.concatenate([points.argmin(axis=0), points.argmax(axis=0)])
    extremes = np.resize(extremes[np.argsort(-ratios[extremes])], SCOUTS // 2)
    scouts = walkers.take(typical[np.concatenate([extremes, np.resize(np.argsort(-ratios), SCOUTS // 2)])])
    reach, highest = 0.4, ratios.max()
    centre = np.median(points, axis=0)

    def attraction(state: Walkers) -> Array:
        return state.log_density + log_ratio(state)

    for _ in range(MOST_SCOUTING_LEGS):
        scouts = _stretch(target, scouts, centre, points.std(axis=0), attraction, rng)
        scouts, reach = mutate(target, scouts, proposal, reach, rng, attraction, SCOUT_STEPS)
        ratios, before = log_ratio(scouts), highest
        highest = ratios.max()
        if not highest > before + 0.5:
            break
    # The thinnest place first, then each time the one that is thin and far from those already chosen.
    scaled = scouts.points / (points.std(axis=0) + 1e-300)
    merit, chosen = ratios - np.quantile(ratios, 0.25), [int(ratios.argmax())]
    while len(chosen) < OUTPOSTS:
        distance = np.linalg.norm(scaled[:, None] - scaled[chosen], axis=2).min(axis=1)
        chosen.append(int(np.argmax(np.minimum(distance, 2) * np.clip(merit, 0.1, 4))))
    return scouts.take(np.array(chosen))


def _stretch(
    target: Target,
    walkers: Walkers,
    centre: Array,
    widths: Array,
    log_density: Callable[[Walkers], Array],
    rng: np.random.Generator,
) -> Walkers:
    """Push each walker's most outlying coordinate farther out. No flow that has cut a tail short can hold this back."""
    count, offsets = len(walkers.points), walkers.points - centre
    log_factors = rng.uniform(0.2, 2.5, count)
    points = walkers.points.copy()
    outlying = np.arange(count), np.nan_to_num(np.abs(offsets) / widths).argmax(axis=1)
    points[outlying] += offsets[outlying] * np.expm1(log_factors)
    proposed = Walkers(points, target.evaluate(points))
    return accept(walkers, proposed, log_density(proposed) - log_density(walkers) + log_factors, rng)[0]


def temper(target: Target, base: Proposal, size: int, rng: np.random.Generator) -> tuple[Walkers, Proposal, float]:
    """Sequential Monte Carlo from `base` to the posterior, through base^(1 - power) posterior^power."""
    points = base.draw(size, rng)
    population = Walkers(points, target.evaluate(points))
    proposal, power, reach = base, 0.0, 0.5

    def tempered(state: Walkers) -> Array:
        return power * state.log_density + (1 - power) * base.log_density(state.points)

    for _ in range(MOST_STAGES):
        log_ratios = population.log_density - base.log_density(population.points)
        rise = tempering_power(log_ratios, size / 3, 1 - power)
        power = 1.0 if rise == 1 - power else power + rise
        weights = normalise(rise * log_ratios)
        proposal = refit(
            proposal, Sample(population.points, tempered(population), weights, effective_count(weights) / 2), rng
        )
        population, reach = mutate(
            target, population.take(resample(weights, size, rng)), proposal, reach, rng, tempered
        )
        if power == 1:
            break
    return population, proposal, reach


def settle(target: Target, population: Walkers, proposal: Proposal, reach: float, rng: np.random.Generator) -> Learned:
    """Fit, scout and move by turns, until the population has stopped spreading."""
    size, history = len(population.points), [population]
    for _ in range(MOST_SETTLINGS):
        recent = Walkers(*map(np.concatenate, zip(*history[-3:], strict=True)))
        count = len(recent.points)
        proposal = refit(proposal, Sample(recent.points, recent.log_density, np.full(count, 1 / count), count / 2), rng)
        outposts = scout(target, proposal, population, np.full(size, 1 / size), rng)
        population, _ = _jump(target, population, proposal.reaching(outposts.points, OUTPOST_SHARE), 3, rng)
        population, reach = mutate(target, population, proposal, reach, rng)
        history.append(population)
        if settled := len(history) > 4 and not _has_spread(history[len(history) // 3], population):
            break
    population, acceptance = _jump(target, population, proposal, 1, rng)
    proposal = proposal.reaching(outposts.points, OUTPOST_SHARE / 4)
    return Learned(proposal, population, 3 / max(acceptance, 1e-3), reach, settled)


def mutate(
    target: Target,
    walkers: Walkers,
    proposal: Proposal,
    reach: float,
    rng: np.random.Generator,
    log_density: Callable[[Walkers], Array] = lambda state: state.log_density,
    steps: int | None = None,
) -> tuple[Walkers, float]:
    """Local moves that adapt their reach: `steps` of them, or until the walkers have half forgotten their past."""
    current, travelled = log_density(walkers), 0.0
    for step in range(steps or 10 + target.dimension):
        points, hastings = proposal.nudge(walkers.points, draw_reach(reach, len(current), rng), rng)
        proposed = Walkers(points, target.evaluate(points))
        candidate = log_density(proposed)
        walkers, moved = accept(walkers, proposed, candidate - current + hastings, rng)
        current = np.where(moved, candidate, current)
        travelled += moved.mean() * reach**2
        reach = min(reach * np.exp(2 * (moved.mean() - 0.33)), 1.0)
        if steps is None and travelled > 0.7 and step >= 1:
            break
    return walkers, reach


def _jump(
    target: Target, walkers: Walkers, proposal: Proposal, steps: int, rng: np.random.Generator
) -> tuple[Walkers, float]:
    for _ in range(steps):
        points = proposal.draw(len(walkers.points), rng)
        proposed = Walkers(points, target.evaluate(points))
        hastings = proposal.log_density(walkers.points) - proposal.log_density(points)
        walkers, moved = accept(walkers, proposed, proposed.log_density - walkers.log_density + hastings, rng)
    return walkers, float(moved.mean())


def _has_spread(before: Walkers, after: Walkers) -> bool:
    """Whether too many walkers now lie in what were the 2% tails of a coordinate, or of the density."""
    old, new = (np.column_stack([state.points, state.log_density]) for state in (before, after))
    low, high = np.quantile(old, [0.02, 0.98], axis=0)
    beyond = max((new < low).mean(axis=0).max(), (new > high).mean(axis=0).max())
    return bool(beyond > 0.02 + np.sqrt(2 * np.log(8 * new.shape[1]) * 0.05 / len(new)))
