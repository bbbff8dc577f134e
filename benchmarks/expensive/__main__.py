"""Likelihood calls on ten opaque simulators, beside emcee and PyVBMC.

Each part that is named is run, and then the tables are printed from all the records. Ours run afresh each time. The
peers and references run only where they have no record. `pyvbmc` needs that package, and nothing of ours.

Effective draws are the least bulk or tail ESS by arviz-stats. All of our calls count. emcee starts at the truth, and is
charged neither for burn-in nor for proposals outside the priors' bounds. A run of ours counts only if its means and sds
lie within 4.5 combined Monte Carlo errors of the reference, an importance sample fitted to the `DEMove` run.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import records
from benchmarks.expensive import contenders
from benchmarks.expensive.models import PROBLEMS
from benchmarks.records import figure, print_table, select

SMALL = [name for name, problem in PROBLEMS.items() if len(problem.truth) <= 5]
WITH_VBMC = ["supernovae", "enzyme", "outbreak"]
PARTS = ["emcee", "pyvbmc", "default", "short"]


def measure(path: Path, name: str, parts: list[str]) -> None:
    problem = PROBLEMS[name]

    def keep(contender, seed, fields):
        records.append(path, {"model": name, "contender": contender, "seed": seed} | fields)

    def once(contender, run):
        if not select(records.load(path), model=name, contender=contender):
            keep(contender, 1, run())
        return select(records.load(path), model=name, contender=contender)[0]

    if "emcee" in parts:
        once("stretch", lambda: contenders.ensemble(problem, 1, differential=False))
        pilot = once("DEMove", lambda: contenders.ensemble(problem, 1, differential=True))
        once("reference", lambda: contenders.reference(problem, pilot))
    if "pyvbmc" in parts and name in WITH_VBMC:
        once("pyvbmc", lambda: contenders.vbmc(problem, 1))
    for seed in range(1, 6) if "default" in parts else ():
        keep("default", seed, contenders.ours(problem, seed))
    for seed in range(1, 21) if "short" in parts and name in SMALL else ():
        keep("short", seed, contenders.ours(problem, seed, ess=400))


def deviation(run: dict, reference: dict) -> float:
    """The largest difference of a mean or sd, in combined Monte Carlo errors."""
    if "failure" in run:
        return np.inf
    return max(
        np.max(np.abs(np.subtract(run[key], reference[key])) / np.hypot(run[f"{key}_error"], reference[f"{key}_error"]))
        for key in ("mean", "sd")
    )


def print_efficiency(found: list[dict]) -> None:
    rows = [["Model", "Parameters", "Form", "Ours", "emcee, default", "emcee, `DEMove`", "Runs that count"]]
    stages = [["Model", "Calls", "Search", "Warm-up", "Sampling", "Effective draws", "Largest deviation"]]
    gains: dict[str, list[float]] = {"stretch": [], "DEMove": []}
    for name, problem in PROBLEMS.items():
        runs, reference = (select(found, model=name, contender=key) for key in ("default", "reference"))
        if not (runs and reference):
            continue
        deviations = [deviation(run, reference[0]) for run in runs]
        # A run that does not count has an infinite cost.
        costs = [run["calls"] / run["ess"] if z <= 4.5 else np.inf for run, z in zip(runs, deviations, strict=True)]
        peers = []
        for key, ratios in gains.items():
            (peer,) = select(found, model=name, contender=key)
            ratios.append(peer["calls"] / peer["ess"] / np.median(costs))
            peers.append(figure(peer["calls"] / peer["ess"]) + ("*" if peer["ess"] < 50 * peer["walkers"] else ""))
        form, counted = "emcee's" if problem.guess else "priors", f"{np.isfinite(costs).sum()} of {len(runs)}"
        rows.append([name, str(len(problem.truth)), form, figure(np.median(costs)), *peers, counted])
        if counts := [[run["calls"], *run["stages"], run["ess"]] for run in runs if "failure" not in run]:
            stages.append([name, *map(figure, np.median(counts, axis=0)), f"{max(deviations):.1f}"])
    if len(rows) > 1:
        print_table(
            "Calls per effective draw: our median, and one seed of emcee (*: under 50 autocorrelation times)", rows
        )
        for key, ratios in gains.items():
            print(f"Gain over {key}: {records.geometric_mean(ratios)}, median {np.median(ratios):.2f}")
        print_table("Our calls by stage, as medians. Search includes the checks and the MAP", stages)


def print_short_runs(found: list[dict]) -> None:
    rows = [["Model", "Our calls", "Our error", "Within two errors", "Runs that count", "PyVBMC's calls", "Its error"]]
    every = []
    for name in SMALL:
        runs, references, peer = (select(found, model=name, contender=key) for key in ("short", "reference", "pyvbmc"))
        finished = [run for run in runs if "failure" not in run]
        if not (finished and references):
            continue
        reference = references[0]

        def error(runs, reference=reference):
            misses = np.subtract([run["mean"] for run in runs], reference["mean"]) / reference["sd"]
            return f"{np.sqrt(np.mean(misses**2)):.3f}"

        within = [
            np.abs(np.subtract(r["mean"], reference["mean"])) <= 2 * np.array(r["stated_error"]) for r in finished
        ]
        every.extend(np.ravel(within))
        counted = f"{sum(deviation(run, reference) <= 4.5 for run in runs)} of {len(runs)}"
        theirs = [figure(peer[0]["calls"]), error(peer) + ("" if peer[0]["converged"] else "*")] if peer else ["-", "-"]
        calls = figure(np.median([run["calls"] for run in runs]))
        rows.append([name, calls, error(finished), f"{np.mean(within):.0%}", counted, *theirs])
    if every:
        print_table(
            "To `ess=400`: median calls, and the RMS error of the means in posterior sds (*: unconverged)", rows
        )
        print(f"Of {len(every)} means, {np.mean(every):.1%} lie within two stated errors.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=["emcee", "default", "short"])
    parser.add_argument("--models", nargs="+", choices=list(PROBLEMS), default=list(PROBLEMS))
    parser.add_argument("--records", type=Path, default=records.FOLDER / "expensive.jsonl")
    options = parser.parse_args()
    for name in options.models:
        measure(options.records, name, options.parts)
    found = records.load(options.records)
    print(__doc__)
    print_efficiency(found)
    print_short_runs(found)


if __name__ == "__main__":
    main()
