"""Hierarchies that are large, or whose joint peak lies far from their mass."""

import numpy as np
import pytest
from scipy.special import expit

import mcmc_infer as mi
from mcmc_infer.target.acceleration import Accelerator
from mcmc_infer.target.reparametrisation import reparametrise
from mcmc_infer.target.target import Target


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
def test_an_item_response_model_converges_with_defaults():
    fit = mi.sample(item_responses(100, 15), seed=1, ess=500, max_calls=1_000_000)
    low, high = fit.equal_tail("sigma_theta", 0.99)
    assert low < 1 < high
