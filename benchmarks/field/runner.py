"""One run in a fresh process, under limits of CPU time and memory."""

import json
import math
import os
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks.field.processes import run_limited

ROOT = Path(__file__).resolve().parents[2]
# For imports, for the moments, and for compiled code that cannot be interrupted. Then the process is ended.
SPARE_SECONDS = 30
# `benchmarks` comes from this tree, and mcmc_infer from PYTHONPATH first. -P keeps the working directory off the path.
START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import benchmarks; sys.path.pop(0); "
    "from benchmarks.field.worker import main; main(*sys.argv[2:])"
)
# Idle threads spin, which would count as CPU time, and their number changes the bits.
ONE_CPU = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}


def run(name: str, seed: int, seconds: float, gigabytes: float) -> dict:
    """The raw record, whose `outcome` is returned, refused, crashed or timed out."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    environment = os.environ | ONE_CPU | {"PYTHONPATH": path}
    with tempfile.TemporaryDirectory() as folder:
        output, log = Path(folder, "record.json"), Path(folder, "log")
        command = [sys.executable, "-P", "-c", START, ROOT, name, seed, seconds, gigabytes, output]
        ended = run_limited(command, log, math.ceil(seconds) + SPARE_SECONDS, env=environment)
        if output.exists():
            record = json.loads(output.read_text())
        else:
            text = log.read_text(errors="replace").strip()
            message = f"Exit status {ended.code}. {text.splitlines()[-1] if text else ''}"
            outcome = "timed out" if ended.code == -signal.SIGXCPU else "crashed"
            record = {"outcome": outcome, "message": message, "traceback": text[-4000:]}
            record |= {"seconds": ended.seconds, "calls": None}
    return {"model": name, "seed": seed, "limit_seconds": seconds, "megabytes": round(ended.megabytes), **record}
