"""`check` passes right runs and fails broken ones."""

import dataclasses
import math

import numpy as np
import pytest

import mcmc_infer as mi
from mcmc_infer.model.space import JACOBIAN
from mcmc_infer.target.target import Target

X = np.array([-2.0, -1, 1, 2])


def counts(prior=None):
    return mi.Model({"rate": prior or mi.Gamma(3, rate=2)}, likelihood=lambda rate: mi.Poisson(rate), data=[2, 4, 3])


def two_modes(x):
    return np.logaddexp(np.log(0.7) - (x + 10) ** 2 / 2, np.log(0.3) - (x - 10) ** 2 / 2)


MODELS = {
    "counts": counts,
    "coin": lambda: mi.Model({"p": mi.Beta(2, 2)}, likelihood=lambda p: mi.Bernoulli(p), data=[1, 0, 1, 1, 0, 1]),
    "no events": lambda: mi.Model({"r": mi.Flat(lower=0)}, likelihood=lambda r: mi.Poisson(r), data=[0]),
    "mean and variance": lambda: mi.Model(
        {"mu": mi.Flat(), "v": mi.LogFlat()},
        likelihood=lambda mu, v: mi.Normal(mu, variance=v),
        data=[4.1, 5.3, 6.2, 4.8, 5.9, 3.7, 5.5, 4.5],
        derived={"sigma": lambda v: np.sqrt(v)},
    ),
    "shares": lambda: mi.Model(
        {"p": mi.Dirichlet([1] * 4)}, likelihood=lambda p: mi.Multinomial(9, p), data=[1, 0, 5, 3]
    ),
    "logistic": lambda: mi.Model(
        {"b": mi.Normal(0, 2.5)}, likelihood=lambda b: mi.Bernoulli(logit=b * X), data=[0, 0, 1, 1]
    ),
    "two modes": lambda: mi.Model({"x": mi.Uniform(-30, 30)}, log_likelihood=two_modes),
    "edge of a derived": lambda: mi.Model({"r": mi.Exponential(rate=1)}, derived={"q": lambda r: np.exp(-2 * r)}),
    "Cauchy": lambda: mi.Model({"x": mi.Cauchy(0, 1)}),
    "long count": lambda: mi.Model(
        {"n": mi.DiscreteUniform(1, 20_000)}, likelihood=lambda n: mi.DiscreteUniform(1, n), data=[60, 14, 33]
    ),
    "uniform": lambda: mi.Model({"x": mi.Uniform(2, 6)}),
    "U shape": lambda: mi.Model({"x": mi.Beta(0.5, 0.5)}),
    "angle": lambda: mi.Model({"x": mi.VonMises(np.pi, 5)}),
    "integer": lambda: mi.Model({"k": mi.Poisson(6.5)}),
}


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
def test_right_runs_pass(build):
    result = mi.check(mi.sample(build(), seed=1))
    assert result.passed, result
    assert sum(not row.flag for row in result.rows) >= 4


@pytest.mark.slow
def test_right_runs_rarely_fail():
    verdicts = [mi.check(mi.sample(build(), seed=seed)).passed for build in MODELS.values() for seed in range(200)]
    assert np.mean(verdicts) > 0.995


def test_a_dropped_jacobian_is_caught(monkeypatch):
    evaluate = Target.evaluate
    monkeypatch.setattr(Target, "evaluate", lambda *both: np.where(np.arange(3) == JACOBIAN, 0, evaluate(*both)))
    result = mi.check(mi.sample(counts(), seed=1))
    assert not result.passed
    assert "mean" in [row.statistic for row in result.failures]
    assert str(result).startswith("Check FAILED")


@pytest.mark.parametrize("corrected", [True, False])
def test_a_missing_hastings_term_is_caught(corrected):
    def stretch(values, rng):
        log_factor = 0.7 * rng.standard_normal()
        return {"rate": values["rate"] * math.exp(log_factor)}, log_factor if corrected else 0.0

    assert mi.check(mi.sample(counts(), mi.Metropolis(proposal=stretch), seed=1)).passed == corrected


def test_draws_that_read_a_rate_as_a_scale_are_caught():
    fit = mi.sample(counts(mi.Gamma(3, scale=2)), seed=1)
    fit.model = counts(mi.Gamma(3, rate=2))
    assert {"mean", "median"} <= {row.statistic for row in mi.check(fit).failures}
    assert "did not make the draws" in str(mi.check(fit))


def test_a_density_that_reads_a_rate_as_a_scale_is_caught(monkeypatch):
    density = mi.Gamma._log_density
    monkeypatch.setattr(mi.Gamma, "_log_density", lambda self, x: density(mi.Gamma(3, scale=self.rate), x))
    result = mi.check(mi.sample(counts(), seed=1))
    assert not result.passed
    assert "not that of Gamma(3, rate=2)" in str(result)


def test_a_map_that_is_slightly_off_is_caught():
    fit = mi.sample(counts(), seed=1)
    shifted = dataclasses.replace(fit.map, values={"rate": 2.2 + 0.002 * math.sqrt(12) / 5})
    fit.map = shifted
    assert [row.statistic for row in mi.check(fit).failures] == ["MAP"]


def test_figures_without_an_error_are_left_out_and_names_stay_text():
    result = mi.check(mi.sample(mi.Model({"<b>": mi.Cauchy(0, 1)}), seed=1))
    assert "mean of <b>, sd of <b>" in " ".join(str(result).split())
    assert "<b>" not in result._repr_html_()
