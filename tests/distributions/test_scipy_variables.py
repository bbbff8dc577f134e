import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mcmc_infer as mi

pytestmark = pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")

VARIABLES = {
    "normal": lambda: stats.Normal(mu=[1, 2], sigma=3),
    "standard": lambda: stats.Normal(),
    "uniform": lambda: stats.Uniform(a=1, b=4),
    "binomial": lambda: stats.Binomial(n=9, p=0.3),
    "made": lambda: stats.make_distribution(stats.gamma)(a=[2.0, 3.0]),
    "made discrete": lambda: stats.make_distribution(stats.poisson)(mu=3.0),
    "scaled": lambda: 2 * stats.Normal() + 1,
    "truncated": lambda: stats.truncate(stats.Normal(), 0, 2),
    "transformed": lambda: stats.exp(stats.Normal(mu=0, sigma=0.5)),
    "mixture": lambda: stats.Mixture([stats.Normal(mu=-2, sigma=1), stats.Normal(mu=2, sigma=1)], weights=[0.3, 0.7]),
}


@pytest.mark.parametrize("name", VARIABLES)
def test_a_variable_is_a_prior_with_its_own_density_bounds_and_draws(name):
    variable = VARIABLES[name]()
    model = mi.Model({"x": variable})
    draws = model.draw_prior(200, np.random.default_rng(0))["x"]
    density = variable.logpmf if model.supports["x"][0].integer else variable.logpdf
    assert model.log_density(x=draws[0]) == pytest.approx(np.sum(density(draws[0])))
    assert_allclose(model.supports["x"][0][:2], [np.ravel(end)[0] for end in variable.support()])
    assert np.all(np.abs(draws.mean(axis=0) - variable.mean()) < 4 * draws.std(axis=0) / 200**0.5)


def test_a_variable_is_sampled():
    variable = VARIABLES["truncated"]()
    fit = mi.sample(mi.Model({"x": variable}), seed=1, ess=500)
    assert abs(fit.mean("x") - variable.mean()) < 4 * fit.mcse("x")
    assert "scipy.stats: truncate" in fit.report()


def test_a_variable_may_depend_on_parameters():
    priors = {"m": mi.Normal(0, 1), "x": lambda m: 2 * stats.Normal() + m}
    model = mi.Model(priors, lambda x: stats.Normal() + x, data=[1.0, 2.0])
    m, x = np.array([0.1, 0.5, 2.0]), np.array([1.0, -1.0, 0.3])
    expected = [stats.norm.logpdf(m) + stats.norm(m, 2).logpdf(x), stats.norm(x[:, None]).logpdf([1, 2]).sum(axis=1)]
    assert_allclose(model.log_terms({"m": m, "x": x}).T, expected)
