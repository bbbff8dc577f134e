"""Every example and every page of the manual, on many seeds: its results, CPU seconds and likelihood calls.

A run is wrong if it raises, passes the time limit, misses a stated result, or has a mean or an interval that disagrees
with the other seeds'. It is slow if it takes over 5 times the median of CPU seconds. Either gives an exit status of 1.
Seed 1 is the program as written. Figures are built but not drawn, and the usual imports are not timed.
"""

import argparse
import contextlib
import functools
import io
import multiprocessing
import os
import runpy
import signal
import statistics
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import psutil

import mcmc_infer as mi
from benchmarks import records
from benchmarks.programs import PROGRAMS, source, wrong_answers

SEEDS = range(1, 31)
SECONDS = 300
SLOW = 5  # times the median
# In Monte Carlo errors. Chance passes each in under 1 of 100 studies, of 1,200 stated results and 20,000 estimates.
STATED_LIMIT, AGREEMENT = 4.5, 5.5
IMPORTED_ONCE = [
    "mcmc_infer.plot",
    "matplotlib.pyplot",
    "emcee",
    "llvmlite.binding",
    "pandas",
    "scipy.integrate",
    "scipy.stats",
]


class Run(NamedTuple):
    seconds: float  # of CPU, workers included
    calls: int
    faults: list[str]
    estimates: dict[str, tuple[np.ndarray, np.ndarray]]  # values and Monte Carlo errors


def study(name: str, seeds=SEEDS, seconds: float = SECONDS) -> dict[int, Run]:
    """One run of a program for each seed, with its disagreements from the rest among its faults."""
    runs = {seed: run(name, seed, seconds) for seed in seeds}
    note_disagreements(runs)
    return runs


def note_disagreements(runs: dict[int, Run]) -> None:
    for own in runs.values():
        for label, (value, error) in own.estimates.items():
            if others := [one.estimates[label] for one in runs.values() if one is not own and label in one.estimates]:
                centre, typical = np.median(others, axis=0)
                # The error of a median is about 1.25 times a mean's. One run's own estimate of its error is noisy.
                distance = np.abs(value - centre) / np.hypot(
                    np.fmax(error, typical), 1.25 * typical / len(others) ** 0.5
                )
                if np.any(distance > AGREEMENT):
                    own.faults.append(f"{label} is {np.nanmax(distance):.1f} errors from the other seeds'")


def run(name: str, seed: int, seconds: float) -> Run:
    """Run a program in an empty directory, in a process that is stopped with its workers after `seconds`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(IMPORTED_ONCE)
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder, receiver:
        process = context.Process(target=_run_here, args=(name, seed, folder, sender))
        process.start()
        sender.close()
        try:
            receiver.recv()  # the imports are done
            if receiver.poll(seconds):
                return receiver.recv()
            return Run(_cpu_seconds(psutil.Process(process.pid)), 0, [f"stopped after {seconds:g} s"], {})
        except EOFError:
            return Run(0.0, 0, ["its process died"], {})
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.join()


def _run_here(name: str, seed: int, folder: str, sender) -> None:
    os.setsid()
    os.chdir(folder)
    script, fits, output = Path(folder, "program.py"), [], io.StringIO()
    script.write_text(source(PROGRAMS[name]), encoding="utf-8")
    mi.sample, mi.calibrate = _reseeded(mi.sample, seed, fits), _reseeded(mi.calibrate, seed, [])
    plt.switch_backend("Agg")
    plt.savefig = plt.Figure.savefig = mi.plot.save_report = lambda *arguments, **options: None
    sender.send(None)
    began = _cpu_seconds(psutil.Process())
    try:
        with contextlib.redirect_stdout(output):
            runpy.run_path(str(script), run_name="__main__")
        faults = wrong_answers(name, output.getvalue(), STATED_LIMIT)
    except Exception:
        faults = [traceback.format_exc(limit=-2)]
    seconds = _cpu_seconds(psutil.Process()) - began
    estimates = {
        f"{statistic} of {parameter} in fit {number}": (
            np.array(getattr(fit, statistic)(parameter)),
            np.array(fit.mcse(parameter, statistic)),
        )
        for number, fit in enumerate(fits, 1)
        if fit.converged
        for parameter in fit.record.parameters
        for statistic in (["mean", "equal_tail"] if fit.draws[parameter].dtype.kind == "f" else ["mean"])
    }
    sender.send(Run(seconds, sum(fit.calls for fit in fits), faults, estimates))


def _reseeded(function, study_seed: int, results: list):
    @functools.wraps(function)
    def call(*arguments, seed=1, **options):
        try:
            results.append(function(*arguments, seed=seed + study_seed - 1, **options))
        except mi.ConvergenceError as error:  # which a page may expect
            results.append(error.fit)
            raise
        return results[-1]

    return call


def _cpu_seconds(process: psutil.Process) -> float:
    total = 0.0
    for member in process, *process.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(member.cpu_times()[:4])  # its own and its finished children's
    return total


def _spread(values: list[float]) -> list[str]:
    median, worst = statistics.median(values), max(values)
    return [records.figure(median), records.figure(worst), f"{worst / median:.1f}" if median else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", nargs="+", choices=list(PROGRAMS), default=list(PROGRAMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--timeout", type=float, default=SECONDS, help="seconds after which a run is stopped")
    options = parser.parse_args()
    rows = [["program", "CPU s, median", "worst", "ratio", "calls, median", "worst", "ratio", "wrong", "slow"]]
    for name in options.programs:
        runs = study(name, options.seeds, options.timeout)
        seconds, calls = [one.seconds for one in runs.values()], [one.calls for one in runs.values()]
        wrong = [seed for seed, one in runs.items() if one.faults]
        slow = [seed for seed, one in runs.items() if one.seconds > SLOW * statistics.median(seconds)]
        for seed, one in runs.items():
            print(f"{name}, seed {seed}: {one.seconds:.2f} s, {one.calls:,} calls", *one.faults, sep="; ", flush=True)
        rows.append([name, *_spread(seconds), *_spread(calls), *(" ".join(map(str, seeds)) for seeds in (wrong, slow))])
    records.print_table(f"{len(options.seeds)} seeds. The last two columns list the seeds that failed", rows)
    sys.exit(any(row[-2] or row[-1] for row in rows[1:]))


if __name__ == "__main__":
    main()
