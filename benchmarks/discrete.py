"""Script time on models with discrete latents, beside PyMC's compound step and NumPyro's enumeration.

Script: seconds from the first import of a fresh process to a printed summary with 2,000 effective draws. Ours has its
defaults, draws the latents, and counts only if its means lie within 4.5 Monte Carlo errors of the exact ones.

A peer takes 1,000 draws in each of two chains, and is credited with the length that it needs, at its own cost for each
iteration. Only its continuous parameters need reach the ESS, NumPyro draws no latents, and PyTensor's cache is warm.
> marks a process that was stopped at the cap. Cells are medians.

The selection is on the diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004). The other data are simulated.
"""

import argparse
import contextlib
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = ["occupancy-30", "occupancy-2000", "mixture-30", "selection"]
ESS, DRAWS, CHAINS, VISITS, NOISE = 2000, 1000, 2, 4, 0.7


def ours(kind, x, y, seed, _):
    import mcmc_infer as mi

    if kind == "occupancy":
        priors = {"a": mi.Normal(0, 1.5), "b": mi.Normal(0, 1), "p": mi.Beta(1, 1)}
        priors["z"] = lambda a, b: mi.Bernoulli(logit=a + b * x)
        model = mi.Model(priors, lambda z, p: mi.Binomial(VISITS, z * p), y)
    elif kind == "mixture":
        priors = {"p": mi.Beta(1, 1), "m": mi.Normal(3, 2), "z": lambda p: mi.Bernoulli(p, shape=len(y))}
        model = mi.Model(priors, lambda z, m: mi.Normal(z * m, 1), y)
    else:
        priors = {"z": mi.Bernoulli(0.5, shape=x.shape[1]), "b": mi.Normal(0, 1, shape=x.shape[1])}
        model = mi.Model(priors, lambda z, b: mi.Normal(x @ (z * b), NOISE), y)
    fit = mi.sample(model, seed=seed)
    print(fit.summary())
    names = [f"b[{at}]" for at in range(x.shape[1])] if kind == "selection" else list(priors)[:-1]
    return {"means": [[fit.mean(name), fit.sd(name), fit.mcse(name)] for name in names]}


def pymc(kind, x, y, seed, draws):
    import pymc as pm

    with pm.Model():
        if kind == "occupancy":
            z = pm.Bernoulli("z", logit_p=pm.Normal("a", 0, 1.5) + pm.Normal("b") * x, initval=0 * y + 1)
            pm.Binomial("y", VISITS, z * pm.Beta("p", 1, 1), observed=y)
        elif kind == "mixture":
            z = pm.Bernoulli("z", pm.Beta("p", 1, 1), shape=len(y))
            pm.Normal("y", z * pm.Normal("m", 3, 2), 1, observed=y)
        else:
            z = pm.Bernoulli("z", 0.5, shape=x.shape[1])
            pm.Normal("y", x @ (z * pm.Normal("b", shape=x.shape[1])), NOISE, observed=y)
        quiet = {"progressbar": False, "compute_convergence_checks": False}
        trace = pm.sample(draws, tune=draws, chains=CHAINS, cores=CHAINS, random_seed=seed, **quiet)
    found = {name: value.values for name, value in trace.posterior.items() if name != "z"}
    return summarised(found, trace.posterior.attrs["sampling_time"] / (2 * draws))


def numpyro(kind, x, y, seed, draws):
    import jax
    import numpy as np
    import numpyro
    from numpyro import distributions as dist
    from numpyro import plate, sample

    numpyro.set_host_device_count(CHAINS)
    numpyro.enable_x64()
    compiling, summed = [], {"infer": {"enumerate": "parallel"}}
    jax.monitoring.register_event_duration_secs_listener(lambda _, seconds, **__: compiling.append(seconds))

    def occupancy():
        a, b, p = sample("a", dist.Normal(0, 1.5)), sample("b", dist.Normal()), sample("p", dist.Beta(1, 1))
        with plate("sites", len(y)):
            z = sample("z", dist.Bernoulli(logits=a + b * x), **summed)
            sample("y", dist.Binomial(VISITS, jax.numpy.where(z, p, 1e-30)), obs=y)  # at 0 its gradient is NaN

    def mixture():
        p, m = sample("p", dist.Beta(1, 1)), sample("m", dist.Normal(3, 2))
        with plate("points", len(y)):
            sample("y", dist.Normal(sample("z", dist.Bernoulli(p), **summed) * m, 1), obs=y)

    def selection():
        subsets = jax.numpy.array(list(itertools.product([0.0, 1.0], repeat=x.shape[1])))
        b = sample("b", dist.Normal().expand([x.shape[1]]).to_event(1))
        z = subsets[sample("z", dist.Categorical(logits=np.zeros(len(subsets))), **summed)]
        sample("y", dist.Normal((z * b) @ x.T, NOISE).to_event(1), obs=y)

    kernel = numpyro.infer.NUTS({"occupancy": occupancy, "mixture": mixture, "selection": selection}[kind])
    run = numpyro.infer.MCMC(kernel, num_warmup=draws // 2, num_samples=draws, num_chains=CHAINS, progress_bar=False)
    began = time.perf_counter()
    run.run(jax.random.key(seed))
    found = {name: np.asarray(value) for name, value in run.get_samples(group_by_chain=True).items()}
    return summarised(found, max(time.perf_counter() - began - sum(compiling), 0) / (1.5 * draws))


def summarised(draws, iteration):
    """Print a peer's estimates. Returns the seconds that it would need beyond its run, which may be negative."""
    from benchmarks.posteriordb import effective_draws

    ess = effective_draws(draws)
    print({name: (value.mean((0, 1)), value.std((0, 1))) for name, value in draws.items()}, ess)
    return {"more": iteration * DRAWS * (ESS / ess - 1), "ess": ess}


def simulate(case):
    import numpy as np

    kind, _, size = case.partition("-")
    if kind == "selection":
        from sklearn.datasets import load_diabetes

        return [(part - part.mean(axis=0)) / part.std(axis=0) for part in load_diabetes(return_X_y=True)]
    rng = np.random.default_rng(15)
    x = rng.normal(size=int(size))
    if kind == "mixture":
        return x, x + 3 * rng.binomial(1, 0.35, len(x))
    return x, rng.binomial(VISITS, 0.35 * (rng.logistic(size=len(x)) < 0.3 + x))


def exact_means(kind, x, y, means):
    """By enumeration, or by Gauss-Legendre quadrature within 6 sds of our `means`."""
    import numpy as np
    from scipy.special import expit, softmax

    if kind == "selection":
        kept = np.array(list(itertools.product([0, 1], repeat=x.shape[1])))
        precisions = np.eye(x.shape[1]) + x.T @ x * kept[:, None] * kept[..., None] / NOISE**2
        pulls = kept * (y @ x) / NOISE**2
        given = np.linalg.solve(precisions, pulls[..., None])[..., 0]
        return softmax((np.vecdot(pulls, given) - np.linalg.slogdet(precisions)[1]) / 2) @ given
    ends = np.array([[mean - 6 * sd, mean + 6 * sd] for mean, sd, _ in means])
    share = 2 if kind == "occupancy" else 0
    ends[share] = ends[share].clip(0, 1)
    nodes, weights = np.polynomial.legendre.leggauss(24)
    axes = np.ix_(*(ends.mean(axis=1, keepdims=True) + np.diff(ends) / 2 * nodes))
    if kind == "occupancy":
        a, b, p = axes
        height = -(a**2) / 4.5 - b**2 / 2
        for place, seen in zip(x, y, strict=True):
            psi = expit(a + b * place)
            height = height + np.log(psi * p**seen * (1 - p) ** (VISITS - seen) + (1 - psi) * (seen == 0))
    else:
        p, m = axes
        height = -((m - 3) ** 2) / 8 + sum(np.log(p * np.exp(m * value - m**2 / 2) + 1 - p) for value in y)
    mass = softmax(height + sum(np.ix_(*[np.log(weights)] * len(axes))))
    return [np.sum(mass * axis) for axis in axes]


def in_this_process(case, contender, file, seed, draws):
    began = time.perf_counter()
    import numpy as np

    record = globals()[contender](case.partition("-")[0], *np.load(file).values(), int(seed), int(draws))
    print(json.dumps(record | {"seconds": time.perf_counter() - began + record.get("more", 0)}))


def in_fresh_process(cap, *arguments):
    """Its record, or None if it was stopped."""
    command = [sys.executable, "-m", "benchmarks.discrete", "--child", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], text=True, start_new_session=True, **pipes) as child:
        try:
            output, errors = child.communicate(timeout=cap)
        except subprocess.TimeoutExpired:
            return None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # PyMC's chains are processes of their own
    if child.returncode:
        raise RuntimeError(errors[-2000:])
    return json.loads(output.splitlines()[-1])


def measure(case, contender, data, file, options):
    """The median seconds, which are infinite if it was stopped or we were wrong."""
    if contender == "pymc":
        in_fresh_process(10 * options.cap, case, contender, file, 0, 5)  # fills the cache
    times = []
    for seed in options.seeds if contender == "ours" else options.seeds[: options.peer_seeds]:
        record = in_fresh_process(options.cap, case, contender, file, seed, DRAWS)
        if record and contender == "ours":
            pairs = zip(record["means"], exact_means(case.partition("-")[0], *data, record["means"]), strict=True)
            record["errors"] = float(max(abs(mean - exact) / error for (mean, _, error), exact in pairs))
        print(case, contender, seed, record and {k: v for k, v in record.items() if k != "means"}, flush=True)
        times.append(record["seconds"] if record and record.get("errors", 0) < 4.5 else float("inf"))
        if not record and contender != "ours":
            break
    return statistics.median(times)


def main():
    import numpy as np

    from benchmarks import records, timing

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--peers", nargs="*", choices=["pymc", "numpyro"], default=["pymc", "numpyro"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--peer-seeds", type=int, default=5, help="how many of the seeds a peer runs")
    parser.add_argument("--cap", type=float, default=20, help="seconds after which a process is stopped")
    options = parser.parse_args()
    timing.compile_bytecode()
    rows = [["model", "ours", *options.peers, "gain"]]
    with tempfile.TemporaryDirectory() as folder:
        for case in options.cases:
            np.savez(file := Path(folder) / "data.npz", *(data := simulate(case)))
            own, *others = (measure(case, name, data, file, options) for name in ["ours", *options.peers])
            best, stopped = min((options.cap, True) if x == np.inf else (x, False) for x in others or [np.inf])
            cells = [f"> {options.cap:g}" if x == np.inf else records.figure(x) for x in others]
            rows.append([case, records.figure(own), *cells, "> " * stopped + records.figure(best / own)])
    records.print_table("Script, seconds", rows)


if __name__ == "__main__":
    in_this_process(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main()
