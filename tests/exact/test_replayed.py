import numpy as np
import pytest

import mcmc_infer as mi
from mcmc_infer.exact import replayed

Y = np.array([0.3, 1.9, -0.4, 2.2, 1.1])
PRIORS = {"mu": mi.Normal(0, 3), "sigma": mi.HalfNormal(2)}


def model(convert=lambda mu: mu):
    return mi.Model(PRIORS, lambda mu, sigma: mi.StudentT(4, convert(mu), sigma), Y)


def figures(exact):
    return [exact.log_evidence, exact.mean("mu"), *exact.hpd("sigma")[0], exact.map.values["sigma"]]


@pytest.fixture(scope="module")
def by_plain_calls():
    return figures(mi.exact_posterior(model(float)))


def test_a_trace_gives_the_same_figures_with_few_plain_calls(by_plain_calls, monkeypatch):
    traced, rows = model(), []
    log_terms = traced.log_terms
    monkeypatch.setattr(traced, "log_terms", lambda values: rows.append(len(values["mu"])) or log_terms(values))
    assert figures(mi.exact_posterior(traced)) == pytest.approx(by_plain_calls, abs=1e-6)
    assert sum(rows) < 1000


def test_a_faulty_trace_gives_way_to_plain_calls(by_plain_calls, monkeypatch):
    call = replayed.Replay.__call__
    monkeypatch.setattr(replayed.Replay, "__call__", lambda *arguments: 1.001 * call(*arguments))
    assert figures(mi.exact_posterior(model())) == pytest.approx(by_plain_calls, abs=1e-6)


def test_a_likelihood_that_keeps_count_is_called_at_every_point():
    seen = []
    mi.exact_posterior(mi.Model({"mu": mi.Cauchy(0, 1)}, log_likelihood=lambda mu: seen.append(mu) or -(mu**4)))
    assert len(seen) > 300 and all(isinstance(mu, float) for mu in seen)


def test_many_observations_match_their_sufficient_statistics():
    y = np.random.default_rng(0).normal(3, 2, 20_000)
    count, mean, variance = len(y), y.mean(), y.var()

    def summed(mu, sigma):
        return -count * (np.log(2 * np.pi * sigma**2) + (variance + (mu - mean) ** 2) / sigma**2) / 2

    whole = mi.exact_posterior(mi.Model(PRIORS, lambda mu, sigma: mi.Normal(mu, sigma), y))
    assert figures(whole) == pytest.approx(
        figures(mi.exact_posterior(mi.Model(PRIORS, log_likelihood=summed))), abs=1e-6
    )
