"""walnutpie with its defaults, on NumPyro's log density, called through Python. It has only a diagonal metric."""

import time

import numpy as np
import walnutpie

from benchmarks.peers import CHAINS, Result, quantiles
from benchmarks.peers.jax_density import Density


def run(model, setting, length, seed):
    density = Density(model, seed)
    starts = np.array([density.near_start(CHAINS * seed + chain) for chain in range(CHAINS)])
    options = {"min_sampling_iter": length, "max_sampling_iter": length, "save_warmup": True}
    began = time.perf_counter()
    chains = walnutpie.walnuts_pyfunc(density, inits=starts, num_chains=CHAINS, seed=seed, **options)
    # It chooses the length of its warm-up, and does not time it. The seconds are shared out by iterations.
    warm_up = max(len(chain.warmup.warmup_draws) for chain in chains)
    an_iteration = (time.perf_counter() - began) / (warm_up + length)
    draws = density.draws(np.stack(chains))
    return Result(draws, quantiles(draws), warm_up * an_iteration, length * an_iteration)
