"""One model and one seed under default settings, in the process that `benchmarks.field.runner` starts for it."""

import hashlib
import json
import resource
import signal
import time
import traceback
from pathlib import Path

import numpy as np

import mcmc_infer as mi
from benchmarks.field.models import definition
from benchmarks.field.quantities import moments
from benchmarks.field.sources import load_data
from benchmarks.posteriordb import Draws


def digest(draws: Draws) -> str:
    """A hash of the names, shapes and bits."""
    hashed = hashlib.sha256()
    for name, values in sorted(draws.items()):
        hashed.update(f"{name}{values.shape}".encode())
        hashed.update(np.ascontiguousarray(values))
    return hashed.hexdigest()[:16]


def attempt(name: str, seed: int, seconds: float) -> dict:
    """Build and sample the model. After `seconds` of CPU time it is interrupted, as by Ctrl-C, to learn its calls."""
    build, data = definition(name), load_data(name)
    record, expired = {"outcome": "returned"}, []

    def interrupt(*_):
        expired.append(True)
        raise KeyboardInterrupt

    signal.signal(signal.SIGPROF, interrupt)
    cpu, wall = time.process_time(), time.perf_counter()
    try:
        try:
            signal.setitimer(signal.ITIMER_PROF, seconds)
            fit = mi.sample(build(data), seed=seed)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except (Exception, KeyboardInterrupt) as error:
        fit = getattr(error, "fit", None)
        refused = isinstance(error, mi.ModelError | mi.ConvergenceError)
        record = {"outcome": "refused" if refused else "crashed", "message": f"{type(error).__name__}: {error}"}
        if not refused:
            record["traceback"] = traceback.format_exc(limit=-12)
    record |= {"seconds": time.process_time() - cpu, "wall_seconds": time.perf_counter() - wall}
    record["calls"] = None if fit is None else int(fit.calls)
    if expired:
        return record | {"outcome": "timed out", "message": ""}
    if fit is not None:
        record["hash"] = digest(fit.draws)
    if record["outcome"] == "returned":
        record["moments"] = moments(name, fit.draws)
    return record


def main(name: str, seed: str, seconds: str, gigabytes: str, output: str) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (int(float(gigabytes) * 2**30),) * 2)
    record = attempt(name, int(seed), float(seconds))
    Path(output).write_text(json.dumps(record | {"library": str(Path(mi.__file__).parent)}))
