"""nutpie, with its own warm-up. Its dense setting is the low-rank metric.

The eleven are PyMC models compiled by Numba, and PyTensor's disk cache stays on. The field set's are NumPyro's log
densities, called through Python.
"""

import time

import numpy as np
import nutpie

from benchmarks import posteriordb
from benchmarks.peers import CHAINS, INITIAL, Result, quantiles


def through_pymc(model):
    import pymc as pm

    from benchmarks.peers import pymc_models

    with pm.Model() as definition:
        getattr(pymc_models, model)(*posteriordb.arguments(model))
    names = {variable.name for variable in definition.free_RVs + definition.deterministics} - {"z", "share"}
    compiled = nutpie.compile_pymc_model(definition, **({"jitter_rvs": set()} if model in INITIAL else {}))
    return compiled, lambda posterior: {name: posterior[name].values for name in names}


def through_jax(model, seed):
    from nutpie.compiled_pyfunc import from_pyfunc

    from benchmarks.peers.jax_density import Density

    density = Density(model, seed)
    compiled = from_pyfunc(
        len(density.point),
        lambda: density,
        lambda *_: lambda x: {"x": np.array(x)},
        [np.dtype(float)],
        [density.point.shape],
        ["x"],
        make_initial_point_fn=density.near_start,
    )
    return compiled, lambda posterior: density.draws(posterior["x"].values)


def run(model, setting, length, seed):
    compiled, read = through_pymc(model) if model in posteriordb.NAMES else through_jax(model, seed)
    options = {"adaptation": {"diagonal": "diag", "dense": "low_rank"}[setting], "progress_bar": False}
    began = time.perf_counter()
    sampler = nutpie.sample(compiled, draws=length, chains=CHAINS, seed=seed, blocking=False, **options)
    sampler._sampler.wait(None)  # the public `wait` would add the time of converting the trace
    seconds = time.perf_counter() - began
    trace = sampler.wait()
    # It does not time its warm-up, so the seconds are shared out by gradients.
    warming, drawing = (
        float(stats["n_steps"].sum()) for stats in (trace["warmup_sample_stats"], trace["sample_stats"])
    )
    draws = read(trace.posterior)
    return Result(draws, quantiles(draws), *(seconds * steps / (warming + drawing) for steps in (warming, drawing)))
