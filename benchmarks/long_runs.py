"""Workers, checkpoints and memory.

    python -m benchmarks.long_runs [cores] [cheap] [cluster] [checkpoint] [memory]

`cores`, `cheap` and `checkpoint` need a quiet machine. In `cluster` the likelihood sleeps, so two cores are enough.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np

import mcmc_infer as mi
from benchmarks import records, timing
from benchmarks.posteriordb import effective_draws
from mcmc_infer.run.loop import Loop
from mcmc_infer.run.parallel import local
from mcmc_infer.storage.checkpoint import Checkpoint
from mcmc_infer.storage.log import Log

CLUSTER = 64
SLEEP = 0.05
TIMED_STEPS = 20

PEAK_MEMORY = """
import re, sys, numpy as np, scipy.special, mcmc_infer as mi
peak = lambda: 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
size = int(sys.argv[1])
priors = {"x": mi.Normal(0, 1, shape=size)}
model = mi.Model(priors, log_likelihood=lambda x: -np.asarray(x * x).sum(-1), vectorized=True)
mi.sample(model, "metropolis", draws=10, seed=1)
imports = peak()
fit = mi.sample(model, "metropolis", draws=10**7 // size // 4, seed=1, checkpoint=sys.argv[2])
used, draws = peak() - imports, fit.draws["x"].nbytes
print(f"{used / draws:.2f} {used / (draws + sum(array.nbytes for array in fit.statistics.values())):.2f}")
"""


def regression(parameters: int, before=lambda: None):
    """A model, and its log density as emcee takes it: a straight-line fit with more slopes, and a noise scale."""
    rng = np.random.default_rng(0)
    design = 1 + rng.normal(size=(50, parameters - 1))
    y = design.sum(axis=1) + rng.normal(size=50)

    def log_likelihood(b, sigma):
        b = np.frombuffer(b.tobytes())  # stops any tracing
        before()
        return -0.5 * np.sum(np.square(y - design @ b)) / sigma**2 - len(y) * np.log(sigma)

    def log_density(point):
        return log_likelihood(point[1:], np.exp(point[0])) - 0.5 * point[0] ** 2 - 0.005 * point[1:] @ point[1:]

    priors = {"b": mi.Normal(0, 10, shape=parameters - 1), "sigma": mi.LogNormal(0, 1)}
    return mi.Model(priors, log_likelihood=log_likelihood), log_density


def spin(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(200))


def timed(job, clock=time.perf_counter):
    began = clock()
    result = job()
    return clock() - began, result


def cores() -> None:
    model, _ = regression(3, lambda: spin(0.01))
    one, two = (timed(lambda n=n: mi.sample(model, seed=1, workers=n))[0] for n in (1, 2))
    print(f"10 ms of CPU a call: 1 worker {one:.1f} s, 2 workers {two:.1f} s, {one / two:.2f} times as fast")


def cheap() -> None:
    model, _ = regression(3)

    def median(sampler, **options):
        return statistics.median(timed(lambda s=s: mi.sample(model, sampler, seed=s, **options))[0] for s in range(3))

    def first_batch():
        try:
            mi.sample(model, seed=1, workers=2, max_calls=12)
        except mi.ConvergenceError:
            return

    rows = [[name, f"{median(name):.2f}", f"{median(name, workers=2):.2f}"] for name in ("metropolis", "emcee")]
    records.print_table("A cheap likelihood, seconds", [["sampler", "no workers", "2 workers"], *rows])
    print(f"Starting and stopping 2 workers: {statistics.median(timed(first_batch)[0] for _ in range(3)):.2f} s")


def our_cluster_run(parameters: int, pool) -> tuple[float, float, float]:
    """Wall time, the part of it before warm-up, and the workers' busy share from then on."""
    calls, warm_up, start = [], [], mi.Metropolis.start
    model, _ = regression(parameters, lambda: calls.append(timed(lambda: time.sleep(SLEEP))[0]))

    def note_start(*arguments):
        warm_up.extend([time.perf_counter(), len(calls)])
        return start(*arguments)

    with mock.patch.object(mi.Metropolis, "start", note_start):
        seconds, _ = timed(lambda: mi.sample(model, mi.Metropolis(batch_size=CLUSTER), seed=1, workers=pool))
    after = time.perf_counter() - warm_up[0]
    return seconds, seconds - after, sum(calls[warm_up[1] :]) / CLUSTER / after


def emcee_cluster_run(parameters: int, pool, move) -> float:
    """Steps to 2,000 effective draws are counted without the sleep, and a stretch of them is timed on the pool.

    Half of the walkers move at once, so twice as many as workers keep all busy. They start in a small ball at the
    maximum, found for free, and the burn-in is the shortest that leaves their spread nine tenths grown.
    """
    import emcee
    from scipy.optimize import minimize

    from benchmarks.peers.with_emcee import seeded_state

    _, quick = regression(parameters)
    best = minimize(lambda point: -quick(point), np.ones(parameters)).x
    start = seeded_state(best + 1e-4 * np.random.default_rng(1).normal(size=(2 * CLUSTER, parameters)), 1)
    sampler = emcee.EnsembleSampler(2 * CLUSTER, parameters, quick, moves=move)
    sampler.run_mcmc(start, 3000)
    chain = sampler.get_chain()
    burn_in = int(np.argmax((chain.std(axis=1) > 0.9 * chain[1000:].std(axis=(0, 1))).all(axis=1)))
    steps = burn_in + 2000 * 2000 / effective_draws({"x": chain[1000:].swapaxes(0, 1)})
    _, slow = regression(parameters, lambda: time.sleep(SLEEP))
    on_pool = emcee.EnsembleSampler(2 * CLUSTER, parameters, slow, moves=move, pool=pool)
    return steps * timed(lambda: on_pool.run_mcmc(sampler.get_last_sample(), TIMED_STEPS))[0] / TIMED_STEPS


def cluster() -> None:
    from emcee.moves import DEMove, StretchMove

    rows = [["parameters", "ours, s", "of which search", "busy after", "emcee, s", "ratio", "DEMove, s", "ratio"]]
    with ThreadPoolExecutor(CLUSTER) as pool:
        for parameters in (3, 8):
            ours, search, busy = our_cluster_run(parameters, pool)
            rows.append([str(parameters), f"{ours:.1f}", f"{search:.1f}", f"{busy:.0%}"])
            for move in (StretchMove(), DEMove()):
                theirs = emcee_cluster_run(parameters, pool, move)
                rows[-1] += [f"{theirs:.1f}", f"{theirs / ours:.1f}"]
    records.print_table(f"{CLUSTER} threads, {SLEEP} s of sleep a call, to 2,000 effective draws", rows)


def checkpoint() -> None:
    """What the code that keeps a checkpoint costs. The difference of two runs would be mostly noise.

    The likelihood is cheap, so there is as much to write as there can be.
    """
    model, _ = regression(8)
    pace = timed(lambda: mi.sample(model, seed=1, draws=100_000), time.process_time)[0] / 100_000
    working, waiting = [], []

    def clocked(owner, name, spent, clock):
        function = getattr(owner, name)

        def wrapper(*arguments):
            seconds, result = timed(lambda: function(*arguments), clock)
            spent.append(seconds)
            return result

        return mock.patch.object(owner, name, wrapper)

    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=".")), "run")
        for part in ((Loop, "_mark"), (Checkpoint, "_start_writing"), (Log, "append"), (local, "fingerprint")):
            stack.enter_context(clocked(*part, working, time.thread_time))
        stack.enter_context(clocked(Checkpoint, "_wait", waiting, time.perf_counter))
        total, _ = timed(lambda: mi.sample(model, seed=1, draws=int(60 / pace), checkpoint=path), time.process_time)
        size = path.stat().st_size / 1e6
    shares = (f"{sum(spent) / (total - sum(working)):.2%}" for spent in (working, waiting))
    print(f"{total:.0f} s of CPU, {size:.0f} MB: checkpoints add {' in CPU time and '.join(shares)} in waiting")


def memory() -> None:
    rows = [["parameters", "peak above the imports / size of the draws", "/ size with their statistics"]]
    for size in (3, 10, 50):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", PEAK_MEMORY, str(size), f"{folder}/run"]
            rows.append([str(size), *subprocess.check_output(command, cwd=timing.ROOT, text=True).split()])
    records.print_table("10 million stored values, with a checkpoint (Linux only)", rows)


def main() -> None:
    parts = {part.__name__: part for part in (cores, cheap, cluster, checkpoint, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="part", help="default: all")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    timing.compile_bytecode()
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
