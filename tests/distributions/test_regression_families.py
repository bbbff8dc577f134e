"""Ordinal, zero-inflated and hurdle families, and the far ends of the skewed ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import mcmc_infer as mi
from mcmc_infer.workflow.expectation import expectation
from tests.distributions.families import PAIRS
from tests.distributions.test_scalar_families import assert_follows


@pytest.mark.parametrize("family", [mi.OrderedLogistic, mi.OrderedProbit])
@settings(max_examples=20)
@given(eta=st.floats(-500, 500), gaps=st.lists(st.floats(1e-6, 50), min_size=1, max_size=5))
def test_ordinal_probabilities_are_finite_and_sum_to_one(family, eta, gaps):
    terms = family(eta, np.cumsum(gaps)).log_density(np.arange(len(gaps) + 1))
    assert np.isfinite(terms).all()
    assert np.exp(terms).sum() == pytest.approx(1)


def test_each_observation_may_have_its_own_cutpoints():
    cutpoints, y = np.array([[0.0, 1], [-2, 3]]), [1, 2]
    expected = [mi.OrderedLogistic(0.5, own).log_density(one) for own, one in zip(cutpoints, y, strict=True)]
    assert_allclose(mi.OrderedLogistic(0.5, cutpoints).log_density(y), expected)


def test_ratings_that_start_at_one_are_named():
    model = mi.Model({"c": mi.Normal(0, 2, shape=2, ordered=True)}, lambda c: mi.OrderedLogistic(0, c), [1, 2, 3])
    with pytest.raises(mi.ModelError, match="numbers its categories from 0"):
        mi.sample(model, seed=1)


@pytest.mark.parametrize("family", [mi.ZeroInflated, mi.Hurdle])
def test_a_continuous_family_gains_a_mass_at_zero(family):
    ours, gamma = family(mi.Gamma(0.5, scale=2), psi=0.7), stats.gamma(0.5, scale=2)
    assert_allclose(ours.log_density([0, 3, -1]), [np.log(0.3), np.log(0.7) + gamma.logpdf(3), -np.inf])
    assert_allclose(np.exp(ours.log_cdf([-1, 0, 3])), [0, 0.3, 0.3 + 0.7 * gamma.cdf(3)])
    assert_follows(ours.draw(np.random.default_rng(1), 20_000), lambda x: 0.3 + 0.7 * gamma.cdf(x))
    assert expectation(ours, ()) == pytest.approx(0.7)


def test_a_hurdle_is_drawn_from_where_zero_is_all_but_certain_or_lies_between_other_values():
    rng, rates = np.random.default_rng(2), np.array([1e-9, 0.05])
    draws = mi.Hurdle(mi.Poisson(rates), psi=1).draw(rng, 4000)
    assert (draws[:, 0] == 1).all()
    assert_follows(draws[:, 1], lambda x: 1 - stats.poisson(0.05).sf(x) / stats.poisson(0.05).sf(0))
    both_signs = mi.Hurdle(mi.DiscreteUniform(-2, 1), psi=0.6)
    assert_allclose(np.exp(both_signs.log_cdf([-2, -1, 0, 1])), [0.2, 0.4, 0.8, 1])
    assert_follows(both_signs.draw(rng, 4000), lambda x: np.exp(both_signs.log_cdf(x)))


def test_a_hurdle_model_has_the_posterior_of_its_two_parts():
    y = np.array([0, 0, 0, 1.2, 0.4, 3.1, 0.9])
    priors = {"psi": mi.Beta(1, 1), "rate": mi.Gamma(2, rate=1)}
    fit = mi.sample(mi.Model(priors, lambda psi, rate: mi.Hurdle(mi.Exponential(rate=rate), psi=psi), y), seed=1)
    for name, exact in (("psi", stats.beta(5, 4)), ("rate", stats.gamma(6, scale=1 / (1 + y.sum())))):
        assert abs(fit.mean(name) - exact.mean()) < 4 * exact.std() / 2000**0.5
    assert abs(np.mean(mi.predict(fit, seed=1).draws["y"][..., 0] == 0) - 4 / 9) < 4 * 0.5 / 2000**0.5


@pytest.mark.parametrize(
    ("likelihood", "data", "information"),
    [
        (lambda p: mi.Hurdle(mi.LogNormal(0, 1), psi=p), [0, 1.5], lambda p: 1 / (p * (1 - p))),
        (lambda p: mi.Geometric(p), [1, 4], lambda p: 1 / (p * p * (1 - p))),
        (lambda p: mi.Gumbel(0, p), [1, 4], lambda p: 1 / (p * p)),
        (lambda p: mi.OrderedLogistic(0, [p]), [0, 1], lambda p: 1 / np.cosh(p / 2) ** 2),
    ],
)
def test_jeffreys_priors_follow_from_the_density(likelihood, data, information):
    jeffreys, flat = (mi.Model({"p": prior(0, 1)}, likelihood, data) for prior in (mi.Jeffreys, mi.Flat))
    gaps = [jeffreys.log_density(p=p) - flat.log_density(p=p) - np.log(information(p)) / 2 for p in (0.1, 0.5, 0.95)]
    assert np.ptp(gaps) < 1e-4


@pytest.mark.parametrize("name", PAIRS)
def test_the_expected_value_is_the_mean(name):
    ours, theirs = (make(0.4) for make in PAIRS[name])
    mean = theirs.mean() if np.isfinite(theirs.mean()) else theirs.median()
    assert expectation(ours, ()) == pytest.approx(mean, abs=1e-9)


@pytest.mark.parametrize(("alpha", "z"), [(3, -0.99), (3, -1.01), (50, -0.1), (4, -6), (0.1, -35)])
def test_the_short_tail_of_a_skew_normal_keeps_its_digits(alpha, z):
    ours = mi.SkewNormal(0, 1, alpha)
    ratio = integrate.quad(lambda x: np.exp(ours.log_density(x) - ours.log_density(z)), z - 3, z, epsrel=1e-10)[0]
    assert ours.log_cdf(z) == pytest.approx(ours.log_density(z) + np.log(ratio), abs=1e-6)


def test_limits_are_reached():
    assert mi.BetaBinomial(9, 3e13, 7e13).log_density(2) == pytest.approx(stats.binom(9, 0.3).logpmf(2), abs=1e-9)
    assert mi.Gumbel(0, 1).log_sf(900) == mi.Logistic(0, 1).log_density(900) == -900
    assert mi.Geometric(1).log_density(1) == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mi.Pareto(2, 1), "needs a keyword"),
        (lambda: mi.ZeroInflated(mi.Poisson(2), 0.3), "needs a keyword"),
        (lambda: mi.Hurdle(mi.Poisson(2), psi=1.5), "psi must be between 0 and 1"),
        (lambda: mi.Hurdle(mi.Normal(0, 1), psi=0.5), "describes data only"),
        (lambda: mi.Hurdle(mi.Dirichlet([1, 2]), psi=0.5), "scalar family"),
        (lambda: mi.OrderedLogistic(0, [1, 0]), "ordered=True"),
        (lambda: mi.OrderedProbit(0, 1), "increasing vector"),
        (lambda: mi.Mixture([0.5, 0.5], [mi.Hurdle(mi.Normal(0, 1), psi=0.5), mi.Normal(0, 1)]), "Mixture inside"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(mi.ModelError, match=message):
        mi.Model({"x": make()})
