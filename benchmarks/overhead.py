"""Our own cost on a cheap likelihood, and the time of the coin example from a fresh process. Medians of five."""

import statistics
import subprocess
import sys
import time

import emcee
import numpy as np

import mcmc_infer as mi
from benchmarks import records, timing
from benchmarks.peers.with_emcee import BURN_IN, seeded_state
from benchmarks.posteriordb import effective_draws

SEEDS = range(1, 6)
ESS = 20_000
PRIORS = {name: mi.Normal(0, 10) for name in "abc"}
HEAVY = ["arviz", "matplotlib", "xarray", "emcee", "jax"]


def cheap(a, b, c):
    return -0.5 * ((a - 1) ** 2 + (b - a) ** 2 + (c / 2) ** 2)


def seconds(job) -> tuple[float, object]:
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, result


def scalar_overhead(seed: int) -> float:
    """Microseconds a call, less the likelihood's own."""
    calls = 0

    def opaque(a, b, c):
        nonlocal calls
        calls += 1  # which also stops any tracing
        return cheap(a, b, c)

    model = mi.Model(priors=PRIORS, log_likelihood=opaque)
    total, fit = seconds(lambda: mi.sample(model, seed=seed, ess=ESS))
    assert calls >= fit.calls, "the likelihood was compiled"
    own, _ = seconds(lambda: [opaque(0.1, 0.2, 0.3) for _ in range(fit.calls)])
    return 1e6 * (total - own - fit.compile_seconds) / fit.calls


def our_vectorized(seed: int) -> float:
    """Microseconds an effective draw."""
    model = mi.Model(priors=PRIORS, log_likelihood=cheap, vectorized=True)
    total, fit = seconds(lambda: mi.sample(model, seed=seed, ess=ESS))
    return 1e6 * total / effective_draws(fit.draws)


def emcee_vectorized(seed: int, walkers: int, move: emcee.moves.Move) -> float:
    """Microseconds an effective draw, burn-in not charged."""

    def log_density(points):
        return cheap(*points.T) - 0.005 * (points**2).sum(axis=1)

    sampler = emcee.EnsembleSampler(walkers, 3, log_density, moves=move, vectorize=True)
    start = seeded_state(np.random.default_rng(seed).normal(size=(walkers, 3)), seed)
    state = sampler.run_mcmc(start, BURN_IN, store=False)
    total, _ = seconds(lambda: sampler.run_mcmc(state, 2_000))
    return 1e6 * total / effective_draws({"x": sampler.get_chain().swapaxes(0, 1)})


def python(*arguments: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=timing.ROOT, check=True, capture_output=True, text=True).stdout.strip()


def main() -> None:
    timing.compile_bytecode()
    # The first runs pay for the imports.
    scalar_overhead(0)
    our_vectorized(0)
    jobs = {
        "scalar likelihood: our overhead, µs a call": scalar_overhead,
        "vectorised: ours, µs an effective draw": our_vectorized,
        "emcee, default move, 32 walkers": lambda seed: emcee_vectorized(seed, 32, emcee.moves.StretchMove()),
        "emcee, DEMove, 32 walkers": lambda seed: emcee_vectorized(seed, 32, emcee.moves.DEMove()),
        "emcee, DEMove, 256 walkers": lambda seed: emcee_vectorized(seed, 256, emcee.moves.DEMove()),
        "examples/coin.py, seconds": lambda _: seconds(lambda: python("-m", "examples.coin"))[0],
    }
    rows = [[title, records.figure(statistics.median(map(job, SEEDS)))] for title, job in jobs.items()]
    records.print_table(f"Three parameters, ess={ESS}", [["measure", "median"], *rows])
    loaded = python("-c", f"import sys, mcmc_infer; print([name for name in {HEAVY} if name in sys.modules])")
    print(f"Of {HEAVY}, `import mcmc_infer` loads {loaded}")


if __name__ == "__main__":
    main()
