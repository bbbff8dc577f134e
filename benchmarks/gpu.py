"""Large logistic regressions with defaults, with a GPU and with JAX held to the CPU, each in a fresh process."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import mcmc_infer as mi
from benchmarks import records

SIZES = [(1_000_000, 10), (100_000, 200), (300_000, 100)]
HEADER = ["observations", "parameters", "evaluation", "seconds", "of which compiling", "mean of b[0]", "its error"]


def measure(observations: int, parameters: int, platforms: str) -> list[str]:
    os.environ["JAX_PLATFORMS"] = platforms
    rng = np.random.default_rng(0)
    x = rng.normal(size=(observations, parameters))
    y = rng.logistic(size=observations) < x @ rng.normal(size=parameters) / parameters**0.5
    model = mi.Model({"b": mi.Normal(0, 1, shape=parameters)}, likelihood=lambda b: mi.Bernoulli(logit=x @ b), data=y)
    began = time.perf_counter()
    fit = mi.sample(model, seed=1)
    times = map(records.figure, [time.perf_counter() - began, fit.compile_seconds])
    way = fit.record.evaluation.rpartition("compiled by ")[2]
    return [f"{observations:,}", str(parameters), way, *times, f"{fit.mean('b[0]'):.5f}", f"{fit.mcse('b[0]'):.5f}"]


def main() -> None:
    runs = [(*size, platforms) for size in SIZES for platforms in ("", "cpu")]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        records.print_table("Logistic regression", [HEADER, *pool.map(measure, *zip(*runs, strict=True))])


if __name__ == "__main__":
    main()
