"""Gaussian random-walk Metropolis, its scale tuned to the optimal acceptance (Roberts, Gelman and Gilks 1997)."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.base import State
from mcmc_infer.samplers.learning.smc import WarmupResult
from mcmc_infer.samplers.learning.walkers import Walkers, metropolis_hastings
from mcmc_infer.target.target import Target

ADAPTING_PROPOSALS = 1500


def adapt(target: Target, warmup: WarmupResult, rng: np.random.Generator) -> State:
    """The kernel's state: the learned proposal's covariance factor, scaled by Robbins-Monro step-size adaptation."""
    proposal, walkers, dimension = warmup.proposal, warmup.walkers, target.dimension
    factor = proposal.defensive.factors[proposal.defensive.weights.argmax()] * 1.7 / np.sqrt(dimension)
    target_accept = 0.234 + 0.2 / dimension
    for iteration in range(max(20, ADAPTING_PROPOSALS // len(walkers.points))):
        walkers, moved = step(target, walkers, factor, rng)
        factor = factor * np.exp(2 * (moved.mean() - target_accept) / np.sqrt(1 + iteration))
    return walkers._asdict() | {"factor": factor, "thin": np.array(1 + dimension // 2)}


def step(target: Target, walkers: Walkers, factor: Array, rng: np.random.Generator) -> tuple[Walkers, Array]:
    points = walkers.points + rng.standard_normal(walkers.points.shape) @ factor.T
    return metropolis_hastings(target, walkers, points, 0.0, rng)  # symmetric, so the Hastings ratio is 1
