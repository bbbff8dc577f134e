"""Fresh, timed processes, and the record of each. Linux only."""

import argparse
import compileall
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import records

ROOT = Path(__file__).parent.parent
UNSET = ("OPENBLAS_", "OMP_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")
START_UP = 0.05  # seconds of the interpreter's, before a process starts its clock


def parser(description: str, models: list[str], results: str) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("--models", nargs="+", choices=models, default=models, metavar="MODEL", help=", ".join(models))
    result.add_argument("--seeds", nargs="*", type=int, default=[1, 2, 3, 4, 5], help="none: only print the tables")
    result.add_argument("--results", type=Path, default=records.FOLDER / results, help="runs found here are kept")
    result.add_argument("--again", action="store_true", help="repeat our own recorded runs")
    return result


def compile_bytecode() -> None:
    for package in ("mcmc_infer", "benchmarks"):
        compileall.compile_dir(ROOT / package, quiet=1)


def is_due(model: str, contender: str, seed: int, options: argparse.Namespace) -> bool:
    recorded = records.select(records.load(options.results), model=model, contender=contender, seed=seed)
    return not recorded or (options.again and contender.startswith("ours"))


def run(model: str, library: str, setting: str, length: int, seed: int, limit: float) -> dict:
    """The record of one process, whose `outcome` is finished, failed, or stopped: no summary within `limit` seconds.

    `length` is a peer's draws in each chain, or the effective draws that we ask for.
    """
    from benchmarks.quality import assess

    record = {"setting": setting, "length": length, "limit": round(limit, 2)}
    if limit <= 0:
        return record | {"outcome": "stopped"}
    with tempfile.TemporaryDirectory() as folder:
        times = Path(folder, "times.json")
        arguments = map(str, [model, library, setting, length, seed, folder])
        ended = watch([sys.executable, "-m", "benchmarks.timed_run", *arguments], times, limit + START_UP)
        if ended:
            return record | ended
        with np.load(Path(folder, "draws.npz")) as draws:
            found = assess(model, dict(draws), is_ours=library == "ours")
        rounded = {key: round(value, 5) for key, value in json.loads(times.read_text()).items()}
        return record | {"outcome": "finished"} | rounded | found


def watch(command: list[str], sign: Path, limit: float) -> dict | None:
    """Run a command, and stop it unless it has written `sign` within `limit` seconds. Returns what went wrong."""
    from benchmarks.timed_run import peak_megabytes

    environment = {key: value for key, value in os.environ.items() if not key.startswith(UNSET)}
    process = subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
    )
    try:
        try:
            _, errors = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            if not sign.exists():
                return {"outcome": "stopped", "megabytes": peak_megabytes(process.pid)}
            _, errors = process.communicate()
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # the whole group, since Stan's chains are processes of their own
            process.communicate()
    if not process.returncode:
        return None
    raised = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", errors.decode(errors="replace"), re.MULTILINE)
    message = raised[-1] if raised else f"Exit status {process.returncode}"
    return {"outcome": "failed", "message": re.sub(r"(?<!\w)/\S+/", "", message)[:200]}  # without this machine's paths
