import numpy as np
import pytest
from scipy.integrate import solve_ivp

import mcmc_infer as mi
from mcmc_infer.exact import replayed
from mcmc_infer.exact.scalars import Scalars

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
    plain = traced.space.evaluate_values
    monkeypatch.setattr(traced.space, "evaluate_values", lambda values: rows.append(len(values["mu"])) or plain(values))
    assert figures(mi.exact_posterior(traced)) == pytest.approx(by_plain_calls, abs=1e-6)
    assert sum(rows) < 1000


def test_a_faulty_trace_gives_way_to_plain_calls(by_plain_calls, monkeypatch):
    call = replayed.Replay.__call__
    monkeypatch.setattr(replayed.Replay, "__call__", lambda *arguments: 1.001 * call(*arguments))
    assert figures(mi.exact_posterior(model())) == pytest.approx(by_plain_calls, abs=1e-6)


def test_a_fault_that_shows_only_in_a_later_large_batch_is_caught(monkeypatch):
    scalars, at = Scalars(model()), np.random.default_rng(0).uniform(0.5, 2, (40, 2))
    density, call = replayed.ReplayedDensity(scalars, at[0]), replayed.Replay.__call__
    np.testing.assert_allclose(density(at), scalars.log_density(at), rtol=1e-12)
    assert not density.discredited
    monkeypatch.setattr(replayed.Replay, "__call__", lambda self, x, _: call(self, x, _) + 1e-7 * (len(x) >= 16))
    np.testing.assert_array_equal(density(at), scalars.log_density(at))
    assert density.discredited


@pytest.mark.parametrize(("method", "traced"), [("RK45", True), ("LSODA", False)])
def test_an_ode_is_traced_only_where_the_solver_is_the_users_own(method, traced):
    def level(mu):
        return solve_ivp(lambda t, y: -mu * y, (0, 4), [2.0], method, np.arange(5.0)).y[0]

    scalars, at = Scalars(model(level)), np.random.default_rng(0).uniform(0.5, 2, (16, 2))
    density = replayed.ReplayedDensity(scalars, at[0])
    np.testing.assert_allclose(density(at), scalars.log_density(at), rtol=1e-11)
    assert (density._trace is not None) == traced and not density.discredited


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
