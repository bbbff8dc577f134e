"""emcee with DEMove and a vectorised density, started from the Laplace approximation."""

import time

import emcee
import numpy as np

from benchmarks import densities
from benchmarks.peers import Result, quantiles

BURN_IN = 200


def walker_count(dimension: int) -> int:
    return max(32, 4 * dimension) if dimension < 50 else 2 * dimension + 2


def seeded_state(start: np.ndarray, seed: int) -> emcee.State:
    return emcee.State(start, random_state=np.random.RandomState(seed).get_state())


def run(model, setting, length, seed):
    density = densities.build(model)
    start = density.laplace_draws(walker_count(len(density.guess)), np.random.default_rng(0))
    sampler = emcee.EnsembleSampler(*start.shape, density, moves=emcee.moves.DEMove(), vectorize=True)
    began = time.perf_counter()
    sampler.run_mcmc(seeded_state(start, seed), BURN_IN + length)
    a_step = (time.perf_counter() - began) / (BURN_IN + length)
    # Its autocorrelation time is several times the dimension, so this thinning loses next to nothing.
    draws = density.draws(sampler.get_chain(discard=BURN_IN, thin=sampler.ndim // 2))
    return Result(draws, quantiles(draws), BURN_IN * a_step, length * a_step)
