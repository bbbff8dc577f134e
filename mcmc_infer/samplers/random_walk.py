"""The classic random walk, with the covariance and scale of Haario, Saksman and Tamminen's adaptive Metropolis."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.base import Block, State
from mcmc_infer.samplers.learning.population import Learned
from mcmc_infer.samplers.learning.walkers import Walkers, accept, walk
from mcmc_infer.target.target import Target

ADAPTING_PROPOSALS = 1500


def adapt(target: Target, learned: Learned, rng: np.random.Generator) -> State:
    """Take the covariance from the learned proposal, and tune the scale to the best rate of acceptance."""
    proposal, walkers, dimension = learned.proposal, learned.walkers, target.dimension
    factor = proposal.guard.factors[proposal.guard.weights.argmax()] * 1.7 / np.sqrt(dimension)
    goal = 0.234 + 0.2 / dimension
    for iteration in range(max(20, ADAPTING_PROPOSALS // len(walkers.points))):
        walkers, moved = step(target, walkers, factor, rng)
        factor = factor * np.exp(2 * (moved.mean() - goal) / np.sqrt(1 + iteration))
    return walkers._asdict() | {"factor": factor, "thin": np.array(1 + dimension // 2)}


def advance(target: Target, state: State, steps: int, rng: np.random.Generator) -> Block:
    return walk(state, steps, lambda walkers: step(target, walkers, state["factor"], rng))


def step(target: Target, walkers: Walkers, factor: Array, rng: np.random.Generator) -> tuple[Walkers, Array]:
    points = walkers.points + rng.standard_normal(walkers.points.shape) @ factor.T
    proposed = Walkers(points, target.evaluate(points))
    return accept(walkers, proposed, proposed.log_density - walkers.log_density, rng)
