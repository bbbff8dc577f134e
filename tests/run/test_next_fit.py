import math

import numpy as np
import pytest
from scipy import stats

import mcmc_infer as mi
from mcmc_infer.run.next_fit import as_priors
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.support import Support

X = np.linspace(1, 3, 24)
Y = 1 + 2 * X + 0.4 * np.random.default_rng(0).standard_normal(24)
PRIORS = {"b": mi.Normal(0, 5, shape=2), "noise sd": mi.HalfNormal(1)}


def line(priors, rows, shift=0.0):
    return mi.Model(priors, lambda b, **rest: mi.Normal(b[0] + b[1] * X[rows], rest["noise sd"]), data=Y[rows] + shift)


@pytest.fixture(scope="module")
def first():
    return mi.sample(line(PRIORS, slice(0, None, 2)), seed=1)


def test_two_fits_in_turn_match_one_of_all_the_data(first):
    second = mi.sample(line(first.as_prior(), slice(1, None, 2)), seed=1, initial=first)
    whole = mi.sample(line(PRIORS, slice(None)), seed=1)
    for name in ("b[0]", "b[1]", "noise sd"):
        error = math.hypot(first.mcse(name), second.mcse(name), whole.mcse(name))
        assert abs(second.mean(name) - whole.mean(name)) < 4 * error
        assert second.sd(name) == pytest.approx(whole.sd(name), rel=0.1)
    found = [mi.evidence(fit).log_value for fit in (first, second, whole)]
    assert found[0] + found[1] == pytest.approx(found[2], abs=0.1)
    assert "an earlier fit's posterior" in second.report()


def test_data_in_tension_with_the_earlier_fit_are_refused(first):
    model = mi.Model(first.as_prior("b"), lambda b: mi.Normal(b[0], 0.05), data=6.0)
    with pytest.raises(mi.ModelError, match="in tension"):
        mi.sample(model, seed=1, draws=100)


def test_the_prior_keeps_bounds_modes_and_curved_dependence_and_integrates_to_one():
    rng = np.random.default_rng(1)
    p = np.where(rng.random((4, 1000)) < 0.3, rng.beta(3, 30, (4, 1000)), rng.beta(20, 5, (4, 1000)))
    draws = {"p": p, "x": -rng.gamma(4, p**2 + 0.1)}
    model = mi.Model(as_priors(Estimates(draws, {"p": [Support(0, 1)], "x": [Support(upper=0)]}), ["p", "x"]))
    assert [model.supports[name][0][:2] for name in draws] == [(0, 1), (-np.inf, 0)]
    again = model.draw_prior(2000, rng)
    for read in (lambda v: v["p"], lambda v: v["x"], lambda v: v["x"] / (v["p"] ** 2 + 0.1)):
        assert stats.ks_2samp(read(again), read(draws).ravel()).pvalue > 0.001
    grid = np.meshgrid((np.arange(60) + 0.5) / 60, -np.exp(logs := np.linspace(-6, 4, 60)))
    density = np.exp(model.log_prior_of(dict(zip(draws, map(np.ravel, grid), strict=True)))) * -grid[1].ravel()
    assert density.sum() / 60 * (logs[1] - logs[0]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("prior", "words"), [(mi.Dirichlet([2, 2, 2]), "tied together"), (mi.Poisson(9), "integer")])
def test_what_a_normal_mixture_cannot_describe_is_refused(prior, words):
    draws = {"x": prior.draw(np.random.default_rng(0), 400)[None]}
    with pytest.raises(mi.ModelError, match=words):
        as_priors(Estimates(draws), ["x"])


def test_a_start_from_a_fit_lies_within_the_new_bounds(first):
    lower = float(np.median(first.draws["noise sd"]))
    model = line(PRIORS | {"noise sd": mi.Uniform(lower, 9), "new": mi.Normal(0, 1)}, slice(None))
    assert "'noise sd':" in mi.sample(model, seed=1, draws=10, initial=first).record.initial
    with pytest.raises(mi.ModelError, match="no draws of any of z"):
        mi.sample(mi.Model({"z": mi.Normal(0, 1)}), initial=first)
