"""Reference moments. `python -m benchmarks.field.references [FOLDER]` prints their quality.

Given a FOLDER, it first records the moments of every run that `benchmarks.field.long_runs` has left there.
"""

import argparse
import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import posteriordb
from benchmarks.field.quantities import Moments, invariants, moments
from benchmarks.field.sources import NAMES, SOURCES
from benchmarks.field.translation import from_stan
from benchmarks.records import print_table

FOLDER = Path(__file__).parent / "recorded"
PUBLISHED = ["drive"]  # posteriordb has their moments
WORST_R_HAT = 1.05
LEAST_ESS = 200  # below it, Monte Carlo errors are themselves too uncertain to judge by
LONG_RUN = 1000  # warm-up iterations and draws in each chain: Stan's defaults


class Reference(NamedTuple):
    moments: dict[str, Moments]  # empty unless the run converged
    stan_fails: bool = False  # its parameters' R-hat is above 1.05 after a long run
    run: dict | None = None  # the settings and diagnostics of a run of ours


def load(name: str) -> Reference:
    if name in PUBLISHED:
        return Reference(_published(name))
    path = FOLDER / f"{name}.json"
    return interpret(json.loads(path.read_text())) if path.exists() else Reference({})


def interpret(record: dict) -> Reference:
    """What a recorded run shows: the moments, that Stan fails, both where only labels switch, or nothing."""
    run = record["run"]
    if not record["moments"]:
        return Reference({}, run=run)
    converged = run["r_hat"] <= WORST_R_HAT and run["ess"] >= LEAST_ESS
    fails = run["r_hat_as_written"] > WORST_R_HAT and min(run["warmup"], run["draws"]) >= LONG_RUN
    return Reference({label: Moments(*row) for label, row in record["moments"].items() if converged}, fails, run)


def _published(name: str) -> dict[str, Moments]:
    """posteriordb gives no kurtosis and no error for the sd. Those of a normal sample stand in."""
    folder = posteriordb.database() / "reference_posteriors/summary_statistics"
    means, squares = (
        json.loads((folder / statistic / statistic / f"{'-'.join(SOURCES[name])}.json").read_text())
        for statistic in ("mean_value", "mean_squared_value")
    )
    rows = zip(means["names"], means["mean_value"], means["mcse_mean"], squares["mean_squared_value"], strict=True)
    return {
        label: Moments(mean, error, math.sqrt(square - mean**2), error / math.sqrt(2), 3.0)
        for label, mean, error, square in rows
    }


def summarise(name: str, path: Path) -> dict:
    """The record of a long run. Its diagnostics cover every parameter, compared or not."""
    from arviz_stats.base import array_stats

    def varying(draws):
        return [x for x in posteriordb.scalars(draws).values() if np.ptp(x) > 1e-7]  # not a factor's zeros and ones

    with np.load(path) as file:
        draws = dict(file)
    run = json.loads(draws.pop("run__").item())
    if run["draws"] < 4:
        return {"run": run, "moments": {}}
    ours, _ = from_stan(name, draws)
    quantities = varying(invariants(name, ours))
    as_written = varying({key: x for key, x in draws.items() if not key.endswith("__")})
    run |= {
        "r_hat": round(float(max(map(array_stats.rhat, quantities))), 3),
        "r_hat_as_written": round(float(max(map(array_stats.rhat, as_written))), 3),
        "ess": int(min(array_stats.ess(x, method="bulk") for x in quantities)),
        "divergences": int(draws["divergent__"].sum()),
        "leapfrog_steps": round(float(draws["n_leapfrog__"].mean())),
    }
    rounded = {label: [float(f"{x:.6g}") for x in row] for label, row in moments(name, ours).items()}
    return {"run": run, "moments": rounded}


def save(name: str, record: dict) -> None:
    """As JSON with one line for each quantity."""
    rows = ",\n".join(f"{json.dumps(label)}: {json.dumps(row)}" for label, row in record["moments"].items())
    head = f'"run": {json.dumps(record["run"])},\n"columns": {json.dumps(Moments._fields)}'
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.json").write_text(f'{{{head},\n"moments": {{\n{rows}\n}}}}\n')


def quality(name: str) -> list[str]:
    reference = load(name)
    if reference.run is None:
        return [name, "posteriordb" if reference.moments else "not run", *[""] * 7]
    if reference.moments:
        status = "moments; labels switch" if reference.stan_fails else "moments"
    else:
        status = "Stan cannot sample it" if reference.stan_fails else "too short to tell"
    keys = ["chains", "draws", "r_hat", "ess", "divergences", "cpu_seconds"]
    figures = [f"{reference.run[key]:,}" if key in reference.run else "" for key in keys]
    return [name, status, str(len(reference.moments)), *figures]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("models", nargs="*", metavar="MODEL")
    options = parser.parse_args()
    for name in options.models or NAMES:
        if options.folder and (path := options.folder / name / "draws.npz").exists():
            save(name, summarise(name, path))
    header = ["Model", "Reference", "Compared", "Chains", "Draws each", "R-hat", "Bulk ESS", "Divergences", "CPU s"]
    print_table("References", [header, *map(quality, options.models or NAMES)])
