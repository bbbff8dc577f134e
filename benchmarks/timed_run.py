"""One contender on one model, in the process that `benchmarks.timing` starts for it.

Once the summary is printed, it leaves its times in FOLDER/times.json, and then its draws in FOLDER/draws.npz.
"""

import importlib
import json
import resource
import sys
import time
from pathlib import Path

SCRIPT_ESS = 2_000
THROUGHPUT_ESS = 20_000


def peak_megabytes(process: int | str = "self") -> int:
    """Of a live process. `ru_maxrss` would include the peak of the one that started it."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024 if "VmHWM:" in status else 0


def build(model: str):
    import mcmc_infer as mi
    from benchmarks import posteriors
    from benchmarks.field import models, sources

    if model in posteriors.NAMES:
        return posteriors.build(model)
    if model in sources.NAMES:
        return models.build(model)
    from benchmarks import further, pharmacokinetics

    return mi.Model(**(further.DEFINITIONS | {"pharmacokinetics": pharmacokinetics.definition})[model]())


def run_ours(model: str, sampler: str, ess: int, seed: int):
    import mcmc_infer as mi
    from benchmarks.peers import Result

    if ess == THROUGHPUT_ESS:  # a first fit loads modules, and Throughput leaves that out for everyone
        mi.sample(build(model), sampler, seed=seed)
    built = build(model)
    began = time.perf_counter()
    fit = mi.sample(built, sampler, seed=seed, ess=ess)
    seconds = time.perf_counter() - began - fit.compile_seconds
    return Result(fit.draws, fit.summary(), 0.0, seconds)


def main(model: str, library: str, setting: str, length: str, seed: str, folder: str) -> None:
    began = time.perf_counter()
    run = run_ours if library == "ours" else importlib.import_module(f"benchmarks.peers.with_{library}").run
    result = run(model, setting, int(length), int(seed))
    print(result.summary, flush=True)
    times = {"wall": time.perf_counter() - began, "warming": result.warming, "drawing": result.drawing}
    megabytes = max(peak_megabytes(), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
    Path(folder, "times.json").write_text(json.dumps(times | {"megabytes": megabytes}))

    import numpy as np

    np.savez(Path(folder, "draws.npz"), **result.draws)


if __name__ == "__main__":
    main(*sys.argv[1:])
