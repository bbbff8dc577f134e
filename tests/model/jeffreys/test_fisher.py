"""Fisher information, against the variance of the score and against known limits."""

import numpy as np
import pytest
from scipy import stats

import mcmc_infer as mi
from mcmc_infer.distributions.batch import align, leaves, with_argument
from mcmc_infer.distributions.from_scipy import as_distribution
from mcmc_infer.model.jeffreys.expectation import expected_root
from mcmc_infer.model.jeffreys.fisher import information

FIXED = ("n", "lower", "upper")


def prepare(distribution):
    batch = align(distribution, distribution.value_shape())
    values = {path: holder.arguments[path[-1]] for path, holder in leaves(batch) if path[-1] not in FIXED}
    for path, value in values.items():
        batch = with_argument(batch, path, np.asarray(value, float))
    return batch, {path: np.asarray(value, float) for path, value in values.items()}


def along(batch, direction):
    with np.errstate(all="ignore"):
        return sum(np.sum(rows**2) for rows in information(batch, direction).whiten(direction))


@pytest.mark.parametrize(
    "distribution",
    [
        mi.Normal(1, 2),
        mi.Normal(1, variance=3),
        mi.LogNormal(0.3, 0.8),
        mi.StudentT(4, 1, 2),
        mi.StudentT(70, 1, 2),
        mi.Cauchy(1, 2),
        mi.Laplace(1, 2),
        mi.Logistic(1, 2),
        mi.Gumbel(1, 2),
        mi.Geometric(0.3),
        mi.Geometric(logit=1),
        mi.HalfNormal(2),
        mi.HalfCauchy(2),
        mi.Exponential(rate=2),
        mi.Exponential(scale=2),
        mi.Gamma(3, rate=2),
        mi.Gamma(2000, scale=2),
        mi.InverseGamma(3, scale=2),
        mi.Weibull(1.7, scale=2),
        mi.Beta(2, 5),
        mi.VonMises(0, 3),
        mi.VonMises(0, 600),
        mi.Bernoulli(0.3),
        mi.Binomial(9, logit=-2),
        mi.Poisson(3.5),
        mi.Poisson(log_rate=12),
    ],
    ids=repr,
)
def test_closed_forms_equal_the_numerical_expectation(distribution):
    batch, values = prepare(distribution)
    with np.errstate(all="ignore"):
        root = np.array([[row[path] for path in values] for row in expected_root(batch, values)])
    for direction in np.random.default_rng(1).normal(size=(4, len(values))) @ np.linalg.inv(root).T:
        closed = along(batch, dict(zip(values, direction, strict=True)))
        assert closed == pytest.approx(np.sum((root @ direction) ** 2), rel=2e-4)


def test_pareto_index_has_the_information_of_an_exponential_rate():
    batch, _ = prepare(mi.Pareto(3, scale=2))
    assert along(batch, {("alpha",): np.ones(())}) == pytest.approx(1 / 9)


@pytest.mark.parametrize(
    "distribution",
    [
        mi.Categorical([0.2, 0.3, 0.5]),
        mi.Categorical(logit=[0.2, -1, 2]),
        mi.Multinomial(7, [0.2, 0.3, 0.5]),
        mi.Dirichlet([1.5, 3, 0.8]),
        mi.MultivariateNormal([0, 1], cov=[[2, 0.7], [0.7, 1]]),
        mi.NegativeBinomial(mu=4, alpha=1.5),
        mi.Poisson(0.8, lower=1),
        mi.Normal(1, 2, lower=2, upper=9),
        mi.Censored(mi.Normal(1, 2), lower=0.5, upper=3),
        mi.Censored(mi.Poisson(3), upper=4),
        mi.Mixture([0.3, 0.7], [mi.Normal(0, 0.1), mi.Normal(1, 2)]),
        as_distribution(stats.gumbel_l(1, 2)),
    ],
    ids=repr,
)
def test_information_is_the_variance_of_the_score(distribution):
    rng = np.random.default_rng(2)
    batch, values = prepare(distribution)
    direction = {path: rng.normal(size=value.shape) for path, value in values.items()}
    for path, change in direction.items():
        if change.ndim and path[-1] in ("p", "weights"):
            change -= change.mean()
        direction[path] = change + change.T
    draws, sides = distribution.draw(rng, 100_000), []
    for step in (1e-6, -1e-6):
        moved = batch
        for path, value in values.items():
            moved = with_argument(moved, path, value + step * direction[path])
        sides.append(moved.log_density(draws))
    squares = ((sides[0] - sides[1]) / 2e-6) ** 2
    assert along(batch, direction) == pytest.approx(squares.mean(), abs=4 * stats.sem(squares))


def test_censored_lifetimes_inform_in_proportion_to_the_events_seen():
    batch, _ = prepare(mi.Censored(mi.Exponential(rate=2), upper=0.4))
    assert along(batch, {("distribution", "rate"): 1.0}) == pytest.approx(-np.expm1(-0.8) / 4, rel=1e-6)


def test_a_negative_binomial_mean_alone_has_a_closed_form():
    batch, _ = prepare(mi.NegativeBinomial(log_mu=np.log(4), alpha=2))
    assert along(batch, {("log_mu",): 1.0}) == pytest.approx(16 / 12)
