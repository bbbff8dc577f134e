"""NumPyro's NUTS in float64, one chain a core, without a progress bar."""

import time

import jax
import numpy as np
import numpyro
from numpyro.infer import MCMC, NUTS, init_to_median, init_to_uniform, init_to_value

from benchmarks.peers import CHAINS, INITIAL, WARM_UP, Result
from benchmarks.peers.numpyro_models import definition

numpyro.set_host_device_count(CHAINS)
numpyro.enable_x64()
numpyro.enable_validation(False)


class TimedNUTS(NUTS):
    """Notes when each chain reaches each of some iterations, which leaves compilation out of the time."""

    def __init__(self, model, iterations, **options):
        super().__init__(model, **options)
        self.reached = {iteration: [] for iteration in iterations}

    def note(self, iteration):
        self.reached[int(iteration)].append(time.perf_counter())

    def sample(self, state, model_args, model_kwargs):
        state = super().sample(state, model_args, model_kwargs)
        is_marked = (state.i == np.array(list(self.reached))).any()
        jax.lax.cond(is_marked, lambda: jax.debug.callback(self.note, state.i), lambda: None)
        return state


def start(model):
    if model == "pharmacokinetics":  # from a uniform start, its ODE overflows
        return init_to_median
    if model in INITIAL:
        return init_to_value(values={name: np.array(x, dtype=float) for name, x in INITIAL[model].items()})
    return init_to_uniform


def kept(draws):
    return {name: np.asarray(x) for name, x in draws.items() if not name.startswith("_")}


def fit(model, setting, length, seed):
    marks = [1, WARM_UP, WARM_UP + length]
    kernel = TimedNUTS(definition(model), marks, dense_mass=setting == "dense", init_strategy=start(model))
    mcmc = MCMC(kernel, num_warmup=WARM_UP, num_samples=length, num_chains=CHAINS, progress_bar=False)
    mcmc.run(jax.random.key(seed))
    return mcmc


def run(model, setting, length, seed):
    mcmc = fit(model, setting, length, seed)
    draws = kept(mcmc.get_samples(group_by_chain=True))
    jax.effects_barrier()
    began, warmed, ended = (max(times) for times in mcmc.sampler.reached.values())
    return Result(draws, numpyro.diagnostics.summary(draws), warmed - began, ended - warmed)
