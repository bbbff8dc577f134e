"""Hierarchies that are large, or whose joint peak lies far from their mass."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import mcmc_infer as mi
from mcmc_infer.target.acceleration import Accelerator
from mcmc_infer.target.reparametrisation import refit_to_draws, reparametrise
from mcmc_infer.target.target import Target
from tests.agreement import assert_mean


def test_the_sites_of_many_elements_are_exact_after_a_few_gradients():
    rng = np.random.default_rng(0)
    y, errors = rng.normal(size=400), rng.uniform(0.1, 3, 400)
    priors = {"tau": mi.HalfNormal(1), "theta": lambda tau: mi.Normal(0, tau, shape=400)}
    model = mi.Model(priors, likelihood=lambda theta: mi.Normal(theta, errors), data=y)
    target, points = Target.of(model.space), rng.uniform(-1, 1, (4, 401))
    target = Accelerator(model).equip(target, points, 1000, gradient_for="HMC")
    before = target.ledger.calls
    target, _ = reparametrise(target, points)
    assert target.ledger.calls - before < 30
    np.testing.assert_allclose(target.parametrisation["theta"], [1 / errors, y], atol=1e-6)


@pytest.mark.parametrize(
    ("effect", "least", "most"), [(lambda x: x, 1, 1), (np.cumsum, 0, 0.5)], ids=["groups", "walk"]
)
def test_exact_draws_weaken_the_sites_only_of_elements_that_act_together(effect, least, most):
    rng, taus = np.random.default_rng(0), np.linspace(0.01, 3, 300)
    design = np.array([effect(row) for row in np.eye(30)]).T
    y = design @ rng.normal(0, 0.3, 30) + rng.normal(size=30)
    heights = [stats.multivariate_normal.logpdf(y, cov=np.eye(30) + tau**2 * design @ design.T) for tau in taus]
    tau = rng.choice(taus, 400, p=np.exp(heights) / np.exp(heights).sum())
    covs = np.linalg.inv(design.T @ design + np.eye(30) / tau[:, None, None] ** 2)
    x = covs @ (design.T @ y) + (np.linalg.cholesky(covs) @ rng.normal(size=(400, 30, 1)))[..., 0]
    priors = {"tau": mi.Uniform(0, 4), "x": lambda tau: mi.Normal(0, tau, shape=30)}
    target = Target.of(mi.Model(priors, lambda x: mi.Normal(effect(x), 1), data=y).space)
    roots = refit_to_draws(target, target.unconstrain({"tau": tau, "x": x}))[0].parametrisation["x"][0]
    weights = roots / np.linalg.norm(design, axis=0)
    assert np.all((least - 1e-6 < weights) & (weights < most + 1e-6))


@pytest.mark.parametrize("family", ["beta", pytest.param("gamma", marks=pytest.mark.slow)])
def test_a_hierarchy_that_may_pool_completely_agrees_with_quadrature(family):
    """Its joint density peaks where the concentration is greatest."""
    rng, k = np.random.default_rng(0), np.geomspace(1, 1e5, 2000)[:, None]
    if family == "beta":
        y = rng.binomial(20, rng.beta(6, 18, 55))
        prior, likelihood = lambda k: mi.Beta(k / 4, 3 * k / 4, shape=55), lambda x: mi.Binomial(20, x)
        marginal = stats.betabinom.logpmf(y, 20, k / 4, 3 * k / 4)
    else:
        y = rng.poisson(5 * rng.gamma(12, 1 / 12, 55))
        prior, likelihood = lambda k: mi.Gamma(k, rate=k, shape=55), lambda x: mi.Poisson(5 * x)
        marginal = stats.nbinom.logpmf(y, k, k / (k + 5))
    fit = mi.sample(mi.Model({"k": mi.LogUniform(1, 1e5), "x": prior}, likelihood, data=y), seed=1, ess=500)
    assert_mean(np.log(fit.draws["k"]), np.average(np.log(k[:, 0]), weights=np.exp(marginal.sum(axis=1))))


def item_responses(people, items):
    rng = np.random.default_rng(0)
    logits = rng.lognormal(0, 0.4, (items, 1)) * (rng.normal(size=people) - rng.normal(0, 1.5, (items, 1)))
    priors = {
        **{name: mi.HalfCauchy(2) for name in ("sigma_theta", "sigma_a", "sigma_b")},
        "theta": lambda sigma_theta: mi.Normal(0, sigma_theta, shape=people),
        "a": lambda sigma_a: mi.LogNormal(0, sigma_a, shape=items),
        "b": lambda sigma_b: mi.Normal(0, sigma_b, shape=items),
    }
    answers = rng.random(logits.shape) < expit(logits)
    return mi.Model(
        priors, likelihood=lambda a, theta, b: mi.Bernoulli(logit=a[:, None] * (theta - b[:, None])), data=answers
    )


@pytest.mark.slow
@pytest.mark.parametrize(("people", "items"), [(40, 10), (100, 15)])
def test_an_item_response_model_converges_with_defaults(people, items):
    fit = mi.sample(item_responses(people, items), seed=1, ess=500, max_calls=1_000_000)
    low, high = fit.equal_tail("sigma_theta", 0.99)
    assert low < 1 < high


def test_a_beta_hierarchy_is_exact_where_its_concentration_is_huge():
    """Most of this prior's mass lies where the beta density's own formula is lost to rounding."""
    priors = {"size": mi.LogUniform(1e3, 1e40), "p": lambda size: mi.Beta(size, 3 * size, shape=3)}
    fit = mi.sample(mi.Model(priors), "hmc", seed=1, ess=500)
    assert_mean(np.log10(fit.draws["size"]), 21.5)
