"""Stan's long runs: `python -m benchmarks.field.long_runs FOLDER [MODEL ...]`.

Each leaves its draws in FOLDER, from which `benchmarks.field.references` records their moments.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.field.stan import unchanged
from benchmarks.peers import INITIAL

CHAINS = 4
SEED = 1
FIVE_MEANS = INITIAL["mixture5"]["mu"]  # each chain gets them in another order, as it would from a random start


class Settings(NamedTuple):
    """Of one chain, which ends after `draws` or after `seconds` of CPU time."""

    seconds: int
    draws: int
    warmup: int = 1000
    adapt_delta: float = 0.8
    metric: str = "diag_e"
    initial: list[dict] | None = None  # for each chain, where random starts could end in a minor mode


SETTINGS = {
    "surgical": Settings(10, 25_000, adapt_delta=0.99),
    "bones": Settings(10, 2500),
    "survey": Settings(10, 5000),
    "glmm": Settings(15, 2500, 500),
    "dogs": Settings(20, 3000, adapt_delta=0.9),
    "mtbh": Settings(20, 4000, adapt_delta=0.9),
    "sir": Settings(50, 2500, 300, initial=[INITIAL["sir"]] * CHAINS),
    "hmm": Settings(35, 1000, 300, initial=[INITIAL["hmm"]] * CHAINS),
    "pilots": Settings(25, 10_000, adapt_delta=0.99, metric="dense_e"),
    "collapse": Settings(40, 10_000),
    "mth": Settings(30, 4000, 500),
    "butterfly": Settings(35, 8000, 500),
    "soil": Settings(120, 1000, 400, adapt_delta=0.9),
    "prophet": Settings(50, 1500, metric="dense_e"),
    "splines": Settings(50, 3000, 500, adapt_delta=0.95),
    "radon_all": Settings(50, 2500, 400),
    "mixture5": Settings(
        150, 1000, 400, metric="dense_e", initial=[{"mu": (FIVE_MEANS * 2)[k : k + 5]} for k in range(CHAINS)]
    ),
    "sat": Settings(60, 1000, 400),
    "votes": Settings(150, 500, 300),
    "science": Settings(120, 700, 300),
    "covid": Settings(240, 400, 200, adapt_delta=0.9),
    "kronecker": Settings(240, 400, 200),
    "prostate": Settings(300, 400, 150),
}


def run(name: str, work: Path, settings: Settings) -> None:
    """Save `(chain, draw, *shape)` draws, cut to the shortest chain, with the settings and the cost."""
    program = unchanged(name, work)
    arguments = (
        f"sample num_warmup={settings.warmup} num_samples={settings.draws} adapt delta={settings.adapt_delta} "
        f"algorithm=hmc metric={settings.metric} random seed={SEED}"
    )
    chains, seconds = [], 0.0
    for chain in range(1, CHAINS + 1):
        (program.folder / "initial.json").write_text(
            json.dumps(settings.initial[chain - 1] if settings.initial else {})
        )
        draws, spent = program.run(f"{arguments} id={chain} init=initial.json", "chain", settings.seconds)
        (program.folder / "chain.csv").unlink()
        length, seconds = len(draws.get("lp__", [])), seconds + spent
        print(f"{name}, chain {chain}: {length} draws in {spent:.0f} CPU seconds", flush=True)
        if length:
            chains.append(draws)
        elif chain - len(chains) > 1:
            chains = []  # one chain that never leaves warm-up is left out, and a second ends the run
            break
    length = min((len(draws["lp__"]) for draws in chains), default=0)
    arrays = {key: np.stack([draws[key][:length] for draws in chains]) for key in chains[0]} if length else {}
    facts = {"stan": program.version, "chains": len(chains), "seed": SEED, **settings._asdict(), "draws": length}
    np.savez(program.folder / "draws.npz", run__=json.dumps(facts | {"cpu_seconds": round(seconds)}), **arrays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=int, help="of CPU time for one chain, in place of each model's own limit")
    options = parser.parse_args()
    changes = {"seconds": options.seconds} if options.seconds else {}
    chosen = {name: SETTINGS[name]._replace(**changes) for name in options.models or SETTINGS}
    with ThreadPoolExecutor(options.jobs) as pool:
        for job in [pool.submit(run, name, options.folder, settings) for name, settings in chosen.items()]:
            job.result()
