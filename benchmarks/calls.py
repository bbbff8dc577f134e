"""Likelihood calls per effective draw, with the likelihood an opaque function, beside emcee and zeus.

Ours runs with its defaults, and every call counts. The peers work on unconstrained, non-centred coordinates, start
from the Laplace approximation for free, and are not charged for burn-in. Their walkers count as independent chains.
They run for 50 autocorrelation times; * marks a run cut shorter by --max-steps, which overstates its effective draws.
Cells give the median and (the number of seeds).
"""

import itertools
import random
import statistics
from collections.abc import Iterator

import numpy as np

from benchmarks import densities, records, timing
from benchmarks.peers.with_emcee import seeded_state, walker_count
from benchmarks.posteriordb import AGREEMENT, NAMES, effective_draws, moments, worst_discrepancy

MODELS = NAMES[: NAMES.index("diamonds") + 1]
PEERS = ["emcee-default", "emcee-DEMove", "zeus"]
BURN_IN = 300
KEPT = 1000
AUTOCORRELATION_TIMES = 50


def run_ours(model: str, seed: int) -> dict:
    import mcmc_infer as mi
    from benchmarks.posteriors import definition
    from benchmarks.stages import sample_in_stages

    density, calls = densities.build(model, sufficient=True), 0

    def log_likelihood(**values):
        nonlocal calls
        calls += 1
        # The count stops any tracing.
        return float(density.log_likelihood(**{name: np.asarray(x, dtype=float) for name, x in values.items()}))

    opaque = mi.Model(priors=definition(model)["priors"], log_likelihood=log_likelihood)
    try:
        fit, stages = sample_in_stages(opaque, lambda: calls, seed=seed)
    except (mi.ConvergenceError, mi.ModelError) as error:
        return {"cost": float("inf"), "error": str(error)}
    ess = effective_draws(fit.draws)
    return {"cost": calls / ess, "ess": ess, "stages": stages, "moments": moments(fit.draws)}


def steps(peer: str, log_density, start: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """The walkers' positions after each step, without end."""
    if peer == "zeus":
        import zeus

        # zeus draws from the global generators.
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        sampler = zeus.EnsembleSampler(*start.shape, log_density, vectorize=True, verbose=False)
        while True:
            for positions, *_ in sampler.sample(start, iterations=KEPT, progress=False):
                yield positions.copy()
            start = positions.copy()
            sampler.reset()
    import emcee

    moves = emcee.moves.DEMove() if peer == "emcee-DEMove" else None
    sampler = emcee.EnsembleSampler(*start.shape, log_density, moves=moves, vectorize=True)
    for state in sampler.sample(seeded_state(start, seed), iterations=None, store=False):
        yield state.coords.copy()


def run_peer(model: str, peer: str, seed: int, max_steps: int) -> dict:
    density, calls = densities.build(model, sufficient=True), 0

    def log_density(points):
        nonlocal calls
        calls += len(points)
        return density(points)

    walkers = walker_count(len(density.guess))
    positions = steps(peer, log_density, density.laplace_draws(walkers, np.random.default_rng(seed)), seed)
    next(itertools.islice(positions, BURN_IN, None))
    calls, thin = 0, 1
    chain = list(itertools.islice(positions, KEPT))
    while True:
        # The first fifth is further free burn-in.
        draws = density.draws(np.array(chain[len(chain) // 5 :]))
        ess = effective_draws(draws)
        shortened = ess < AUTOCORRELATION_TIMES * walkers
        if not shortened or 2 * thin * KEPT > max_steps:
            return {"cost": 0.8 * calls / ess, "ess": ess, "shortened": shortened, "moments": moments(draws)}
        # Doubling the length and the thinning keeps over eight draws in each autocorrelation time.
        thin *= 2
        chain = chain[1::2] + list(itertools.islice(positions, thin - 1, thin * KEPT // 2, thin))


def print_table(recorded: list[dict], models: list[str]) -> None:
    rows = [["model", "ours", *PEERS, "our worst error"]]
    gains: dict[str, list[float]] = {peer: [] for peer in PEERS}
    for model in models:
        runs = records.select(recorded, model=model)
        costs, cells, errors = {}, [], []
        for name in ["ours", *PEERS]:
            own = records.select(runs, contender=name)
            values = [run["cost"] for run in own]
            if name == "ours":
                errors = [worst_discrepancy(model, run["moments"]) if "moments" in run else 0 for run in own]
                values = [np.inf if error > AGREEMENT else v for v, error in zip(values, errors, strict=True)]
            if own:
                costs[name] = statistics.median(values)
            mark = "*" * any(run.get("shortened", False) for run in own)
            cells.append(f"{records.figure(costs[name])}{mark} ({len(own)})" if own else "")
        for peer in PEERS:
            if {"ours", peer} <= costs.keys():
                gains[peer].append(costs[peer] / costs["ours"])
        rows.append([model, *cells, f"{max(errors):.1f}" if any(errors) else "unchecked"])
    records.print_table(f"Calls per effective draw (ours is inf if it fails, or errs by {AGREEMENT} MC errors)", rows)
    for peer in PEERS:
        print(f"Times fewer calls than {peer}:", records.geometric_mean(gains[peer]))


def print_stages(recorded: list[dict], models: list[str]) -> None:
    rows = [["model", "search", "warm-up", "sampling"]]
    for model in models:
        if counts := [run["stages"] for run in records.select(recorded, model=model) if "stages" in run]:
            rows.append([model, *map(records.figure, np.median(counts, axis=0))])
    records.print_table("Our calls by stage, as medians. The search includes the checks and the MAP", rows)


def main() -> None:
    parser = timing.parser(__doc__, MODELS, "calls.jsonl")
    parser.add_argument("--contenders", nargs="+", choices=["ours", *PEERS], default=["ours", *PEERS])
    parser.add_argument("--max-steps", type=int, default=64_000, help="for emcee; zeus gets a quarter of them")
    options = parser.parse_args()
    print(__doc__)
    for seed, model, name in itertools.product(options.seeds, options.models, options.contenders):
        if timing.is_due(model, name, seed, options):
            limit = options.max_steps // (4 if name == "zeus" else 1)
            result = run_ours(model, seed) if name == "ours" else run_peer(model, name, seed, limit)
            records.append(options.results, {"model": model, "contender": name, "seed": seed} | result)
            print(model, name, seed, result.get("error") or records.figure(result["cost"]), flush=True)
    recorded = records.load(options.results)
    print_table(recorded, options.models)
    print_stages(recorded, options.models)


if __name__ == "__main__":
    main()
