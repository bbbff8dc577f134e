"""The seam between models and samplers."""

import dataclasses

import numpy as np
import pytest

import mcmc_infer as mi
from mcmc_infer.explore.survey import survey
from mcmc_infer.target.acceleration import Accelerator
from mcmc_infer.target.target import Target

POINTS = np.random.default_rng(0).uniform(-1, 1, (6, 4))


def hierarchy():
    priors = {"tau": mi.HalfNormal(3), "theta": lambda tau: mi.Normal(0, tau, shape=3)}
    return mi.Model(priors, lambda theta: mi.Normal(theta, 0.2), data=[-2.0, 1.0, 3.0])


def test_a_target_cannot_be_assigned_to():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Target.of(hierarchy().space).parametrisation = {}


def test_equipping_and_searching_give_new_targets_that_share_the_ledger():
    model = hierarchy()
    first = Target.of(model.space)
    before = first.evaluate(POINTS)
    equipped = Accelerator(model).equip(first, POINTS, 1000, gradient_for="a test")
    found = survey(equipped, POINTS[:0], np.random.default_rng(1)).target
    assert first.trace is None and first.differentiate is None and found.differentiate is not None
    np.testing.assert_array_equal(first.evaluate(POINTS), before)
    assert not np.allclose(found.evaluate(POINTS), before)
    assert found.ledger is first.ledger


def test_the_gradient_follows_the_map_of_hidden_boundaries():
    model, bounds = hierarchy(), np.array([[-np.inf, np.inf], [-2, 3], [0.5, np.inf], [-np.inf, 1]])
    target = Accelerator(model).equip(Target.of(model.space), POINTS, 1000, "a test").with_boundaries(bounds)
    terms, gradient = target.gradient(POINTS)
    rises = [target.log_density(POINTS + step) - target.log_density(POINTS - step) for step in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(gradient, np.transpose(rises) / 2e-6, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(terms, target.evaluate(POINTS))
