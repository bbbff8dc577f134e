"""Thin curved ridges, whose far ends no diagnostic of the draws would miss."""

import numpy as np
import pytest

import mcmc_infer as mi
from mcmc_infer.summary.estimates import Estimates

# A log density of x and y, and the mean and sd of x, which is normal.
RIDGES = {
    "rosenbrock": (lambda x, y: -5 * (y - x**2) ** 2 - (1 - x) ** 2 / 20, 1, np.sqrt(10)),
    "banana": (lambda x, y: -(x**2) / 200 - (y + 0.1 * x**2 - 10) ** 2 / 2, 0, 10),
    "wave": (lambda x, y: -(x**2) / 2 - 200 * (y - np.sin(3 * x)) ** 2, 0, 1),
}


@pytest.mark.parametrize("seeds", [3, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("traced", [True, False])
@pytest.mark.parametrize("kind", RIDGES)
def test_no_run_loses_an_end(kind, traced, seeds):
    log_density, mean, sd = RIDGES[kind]
    model = mi.Model.from_log_density(lambda p: log_density(*(p if traced else map(float, p))), [0.1, 0.1])
    errors = []
    for seed in range(seeds):
        fit = mi.sample(model, seed=seed)
        scores = (fit.draws["theta"][..., 0] - mean) / sd
        moments = Estimates({"first": scores, "second": scores**2 - 1})
        errors += [moments.mean(name) / moments.mcse(name) for name in ("first", "second")]
    assert fit.record.evaluation.startswith("a trace") == traced
    assert np.abs(errors).max() < 4.5
