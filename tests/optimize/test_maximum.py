import numpy as np
import pytest

import mcmc_infer as mi
from mcmc_infer.explore.search import find_modes
from mcmc_infer.optimize.maximum import locate_maximum
from mcmc_infer.target.target import Target
from tests.agreement import prior_only

Y8 = [4.1, 5.3, 6.2, 4.8, 5.9, 3.7, 5.5, 4.5]


def box(x):
    return 0 if 2 < x[0] < 6 else -np.inf


def test_no_jacobian_enters():
    found = mi.find_map(prior_only(x=mi.Gamma(3, rate=2)))
    assert (found.status, found.values["x"]) == ("interior", pytest.approx(1, abs=1e-5))


def test_the_maximum_is_joint_not_marginal():
    model = mi.Model({"mu": mi.Flat(), "v": mi.LogFlat()}, likelihood=lambda mu, v: mi.Normal(mu, variance=v), data=Y8)
    assert mi.find_map(model).values == pytest.approx({"mu": 5, "v": 0.538}, abs=1e-5)


@pytest.mark.parametrize(
    ("prior", "bound"),
    [(mi.Exponential(rate=1), 0), (mi.Beta(5, 1), 1), (mi.HalfNormal(1e-9), 0), (mi.Normal(0, 1, lower=2), 2)],
)
def test_a_maximum_on_a_bound_is_put_on_it(prior, bound):
    found = mi.find_map(prior_only(x=prior, other=mi.Normal(3, 1)))
    assert (found.status, found.values["x"]) == ("boundary", bound)
    assert found.values["other"] == pytest.approx(3, abs=1e-4)


def test_a_maximum_against_a_wall_in_the_users_code_is_a_boundary():
    def log_prob(x):
        return -np.sum((x - 2) ** 2) if x[0] + x[1] < 1 else -np.inf

    found = mi.find_map(mi.Model.from_log_density(log_prob, initial=[0, 0]))
    assert found.status == "boundary"
    assert found.values["theta"] == pytest.approx([0.5, 0.5], abs=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        mi.Model.from_log_density(box, initial=[3]),
        prior_only(x=mi.Uniform(0, 1), y=mi.Normal(0, 1)),
        mi.Model({"m": mi.Flat()}, likelihood=lambda m: mi.Laplace(m, 1), data=[1, 2, 3, 4]),
        mi.Model({"a": mi.Uniform(0, 5), "b": mi.Uniform(0, 5)}, likelihood=lambda a, b: mi.Normal(a + b, 0.1), data=3),
    ],
)
def test_a_level_top_is_flat(model):
    assert mi.find_map(model).status == "flat"


@pytest.mark.parametrize("size", [1, 3, 10])
@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_maximum_takes_few_calls(size, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((60, size)) + rng.standard_normal((60, 1))
    y = x @ rng.uniform(1, 3, size) + rng.standard_normal(60)
    priors = {"b": mi.Flat(lower=0, shape=size), "sigma": mi.Flat(lower=0)}
    model = mi.Model(priors, likelihood=lambda b, sigma: mi.Normal(x @ b, sigma), data=y)
    search = find_modes(Target.of(model.space), np.zeros((1, size + 1)), rng)
    before = search.target.ledger.calls
    found = locate_maximum(model, search.target, search.peaks[:1])
    assert search.target.ledger.calls - before < (size + 1) ** 2 + 15 * (size + 1)
    b, (squares,), *_ = np.linalg.lstsq(x, y)
    sigma = np.sqrt(squares / 60)
    assert found.status == "interior"
    assert np.linalg.norm(x @ (found.values["b"] - b)) / sigma < 1e-3
    assert found.values["sigma"] == pytest.approx(sigma, rel=1e-3 / np.sqrt(120))


def test_a_kink_is_found_exactly():
    found = mi.find_map(mi.Model({"m": mi.Flat()}, likelihood=lambda m: mi.Laplace(m, 1), data=[1, 2, 3.3, 4, 9]))
    assert (found.status, found.values["m"]) == ("interior", pytest.approx(3.3, abs=1e-4))


@pytest.mark.parametrize("prior", [mi.Beta(0.5, 0.5), mi.Gamma(0.9, rate=1), mi.Beta(3, 0.8)])
def test_a_density_without_a_maximum_is_unbounded(prior):
    assert mi.find_map(prior_only(x=prior)).status == "unbounded"


def test_a_hierarchy_is_unbounded_yet_can_be_sampled():
    priors = {"tau": mi.HalfNormal(1), "theta": lambda tau: mi.Normal(0, tau, shape=3)}
    fit = mi.sample(mi.Model(priors, likelihood=lambda theta: mi.Normal(theta, 1), data=[-0.5, 0.2, 0.6]), seed=1)
    assert fit.converged
    assert fit.map.status == "unbounded"
    assert all(row.map is None for row in fit.summary())


def test_the_densest_mode_wins_over_the_heaviest():
    model = prior_only(x=mi.Mixture([0.9, 0.1], [mi.Normal(-3, 2), mi.Normal(8, 0.1)]))
    assert mi.find_map(model).values["x"] == pytest.approx(8, abs=1e-3)


def test_an_integer_is_maximised_along_its_ridge():
    counts = np.array([16, 18, 22, 25, 27, 19, 21, 20])
    model = mi.Model(
        {"n": mi.DiscreteUniform(1, 200), "p": mi.Beta(2, 2)}, likelihood=lambda n, p: mi.Binomial(n, p), data=counts
    )
    profile = [model.log_density(n=n, p=(counts.sum() + 1) / (8 * n + 2)) for n in range(27, 201)]
    assert mi.find_map(model).values["n"] == 27 + np.argmax(profile)


def test_a_density_that_grows_until_it_overflows_is_unbounded():
    model = mi.Model.from_log_density(lambda x: np.square(x).sum(axis=1), initial=[1.0, 0.5], vectorized=True)
    assert mi.find_map(model).status == "unbounded"


def test_a_log_density_too_low_to_resolve_still_has_a_maximum():
    model = mi.Model({"x": mi.Normal(0, 1)}, log_likelihood=lambda x: -1e20)
    assert mi.find_map(model).log_density == -1e20
