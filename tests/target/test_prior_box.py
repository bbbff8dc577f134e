"""The user's code is called only where proper priors have mass, unless the data lead further."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mcmc_infer as mi
from mcmc_infer.target.target import Target
from tests.agreement import assert_agrees

PRIORS = [
    (mi.Normal(5800, 100), stats.norm(5800, 100)),
    (mi.LogNormal(-1.5, 0.7), stats.lognorm(0.7, scale=np.exp(-1.5))),
    (mi.Gamma(20, rate=2), stats.gamma(20, scale=0.5)),
    (mi.Poisson(40), stats.poisson(40)),
]


def recording(log_likelihood, seen):
    def function(a, b):
        seen.append(a)
        return log_likelihood(a, b)

    return function


@pytest.mark.parametrize("run", [lambda model: mi.sample(model, seed=3, ess=400), mi.find_map], ids=["sample", "map"])
@pytest.mark.parametrize(("prior", "twin"), PRIORS)
def test_no_call_is_made_far_out_in_a_prior(prior, twin, run):
    seen, middle, width = [], twin.median(), twin.std()
    curve = recording(lambda a, b: -0.5 * ((a - middle) / width) ** 2 - 0.5 * (b - a / middle) ** 2, seen)
    run(mi.Model({"a": prior, "b": mi.Flat()}, log_likelihood=curve))
    assert min(twin.cdf(min(seen)), twin.sf(max(seen))) > stats.norm.sf(10)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_data_that_agree_with_the_prior_keep_every_call_within_four_and_a_half_sd(size):
    seen, priors = [], {"a": mi.Normal(0, 1, shape=size), "b": mi.Normal(0, 1)}
    curve = recording(lambda a, b: -50 * (a @ a + b * b), seen)
    mi.sample(mi.Model(priors, log_likelihood=curve), seed=size, ess=400)
    assert np.abs(seen).max() < 4.5


def test_the_members_of_a_hierarchy_stay_near_it():
    seen, y = [], np.array([-1.0, 0.5, 2.0])
    priors = {"b": mi.Normal(0, 1), "a": lambda b: mi.Normal(b, 1, shape=3)}
    mi.sample(mi.Model(priors, log_likelihood=recording(lambda a, b: -0.5 * (a - y) ** 2, seen)), seed=1, ess=400)
    assert np.abs(seen).max() < 20


def test_a_smooth_gaussian_process_costs_no_more_calls_for_being_confined(monkeypatch):
    x = np.linspace(-10, 10, 9)
    kernel, y = np.exp(-0.5 * ((x[:, None] - x) / 6) ** 2) + 1e-10 * np.eye(9), np.sin(x / 5)
    priors = {"b": mi.HalfNormal(2), "a": lambda b: mi.MultivariateNormal(np.zeros(9), cov=b * b * kernel)}
    model = mi.Model(priors, log_likelihood=recording(lambda a, b: -50 * (a - y) ** 2, []))
    confined = mi.sample(model, seed=1, ess=400, max_calls=100_000).calls
    monkeypatch.setattr(Target, "within_priors", lambda target, starts: target)
    assert confined < 1.5 * mi.sample(model, seed=1, ess=400).calls


@pytest.mark.parametrize("distance", [8, 300, 1e6])
def test_data_lead_along_a_ridge_far_beyond_the_prior(distance):
    precision = np.linalg.inv(1e-4 * np.array([[1, 0.999], [0.999, 1]]))
    centre = distance * np.array([1, -0.5])
    curve = recording(lambda a, b: -0.5 * ([a, b] - centre) @ precision @ ([a, b] - centre), [])
    fit = mi.sample(mi.Model({"a": mi.Normal(0, 1), "b": mi.Normal(0, 1)}, log_likelihood=curve), seed=2, ess=500)
    for name, mean in zip("ab", np.linalg.solve(precision + np.eye(2), precision @ centre), strict=True):
        assert_agrees(fit, name, mean)


def test_a_rare_component_of_a_prior_is_within_reach():
    prior = mi.Mixture([1 - 1e-6, 1e-6], [mi.Normal(0, 1), mi.Normal(100, 1)])
    target = Target.of(mi.Model({"a": prior}, log_likelihood=lambda a: 0.1 * a).space)
    target = target.within_priors(np.empty((0, 1)))
    assert np.isfinite(target.log_density(np.array([[0.0], [100.0], [-50.0]]))).tolist() == [True, True, False]


@settings(max_examples=25)
@given(st.floats(-50, 50), st.floats(-2, 1), st.integers(0, 1000))
def test_a_point_is_evaluated_exactly_or_is_negligible(centre, decade, seed):
    space = mi.Model({"a": mi.Normal(0, 1)}, log_likelihood=lambda a: -0.5 * ((a - centre) / 10**decade) ** 2).space
    points = np.random.default_rng(seed).normal(0, 40, (60, 1))
    target, truth = Target.of(space), Target.of(space).log_density(points)
    target = target.within_priors(np.empty((0, 1)))
    found = target.log_density(points)
    assert ((found == truth) | ((found == -np.inf) & (truth < truth.max() - 15))).all()
