"""Regressions and covariance matrices, against the textbook's updates (Gelman et al. 2013, chapters 3, 5 and 14)."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import mcmc_infer as mi

RNG = np.random.default_rng(1)
X = np.column_stack([np.ones(14), RNG.normal(3, 1, (14, 2))])
Y = X @ [1, -2, 0.5] + RNG.normal(size=14)
ROWS = RNG.multivariate_normal([1, -1, 4], [[1, 0.8, 0], [0.8, 2, -0.3], [0, -0.3, 0.5]], 12)


def regression(b, sigma, x=X, y=Y):
    return mi.Model({"b": b, "sigma": sigma}, lambda b, sigma: mi.Normal(x @ b, sigma), y)


@settings(max_examples=6)
@given(seed=st.integers(0, 2**32), size=st.integers(2, 7), decades=st.floats(-6, 6))
def test_flat_priors_give_the_least_squares_t_in_any_units(seed, size, decades):
    rng = np.random.default_rng(seed)
    x = rng.normal(20, 1, (size + 6, size)) * 10 ** rng.uniform(-3, 3, size)
    y = 10**decades * (x @ (rng.normal(size=size) / x[0]) + rng.normal(size=size + 6))
    exact = mi.exact_posterior(regression(mi.Flat(shape=size), mi.LogFlat(), x, y))
    inverse = np.linalg.pinv(x)
    best, errors = inverse @ y, np.linalg.norm(inverse, axis=1) * np.linalg.norm(y - x @ inverse @ y) / 6**0.5
    assert exact.method == "conjugate"
    assert_allclose((exact.upper_limit("b", 0.95) - best) / errors, stats.t(6).ppf(0.95), atol=1e-5)


@pytest.mark.parametrize(
    ("b", "sigma", "nu", "power"),
    [
        (mi.Flat(shape=3), mi.LogFlat(), 11, 15),
        (mi.Flat(shape=3), mi.Flat(0), 10, 14),
        (mi.Jeffreys(shape=3), mi.Jeffreys(), 14, 18),
    ],
)
def test_improper_priors_set_the_degrees_of_freedom(b, sigma, nu, power):
    exact, (best, (squares,), *_) = mi.exact_posterior(regression(b, sigma)), np.linalg.lstsq(X, Y)
    joint = exact.distribution("b")
    assert joint.df == pytest.approx(nu)
    assert_allclose(joint.shape, squares / nu * np.linalg.inv(X.T @ X), rtol=1e-6)
    assert exact.median("sigma") ** 2 == pytest.approx(stats.invgamma(nu / 2, scale=squares / 2).median())
    assert_allclose([*exact.map.values["b"], exact.map.values["sigma"]], [*best, (squares / power) ** 0.5], rtol=1e-6)


def test_the_conjugate_prior_has_a_multivariate_t_as_its_evidence():
    priors = {"v": mi.InverseGamma(3, scale=2), "b": lambda v: mi.Normal(1, variance=4 * v, shape=3)}
    exact = mi.exact_posterior(mi.Model(priors, lambda b, v: mi.Normal(X @ b, variance=v), Y))
    marginal = stats.multivariate_t(X.sum(axis=1), 2 / 3 * (np.eye(14) + 4 * X @ X.T), 6)
    assert exact.log_evidence == pytest.approx(marginal.logpdf(Y), abs=1e-6)
    assert_allclose(exact.mean("b"), np.linalg.solve(X.T @ X + np.eye(3) / 4, X.T @ Y + 1 / 4))


def test_known_errors_give_a_normal():
    exact = mi.exact_posterior(mi.Model({"b": mi.Normal(0, 2, shape=3)}, lambda b: mi.Normal(X @ b, 1), Y))
    assert_allclose(exact.distribution("b").cov, np.linalg.inv(X.T @ X + np.eye(3) / 4), rtol=1e-7)
    assert exact.log_evidence == pytest.approx(stats.multivariate_normal(cov=np.eye(14) + 4 * X @ X.T).logpdf(Y))


@pytest.mark.parametrize("prior", [stats.halfcauchy(0, 2), stats.uniform(0, 1)])
def test_any_prior_on_the_scale_is_integrated(prior):
    def moments(sigma):
        cov = sigma**2 * np.eye(14) + 4 * X @ X.T
        mean, variance = 4 * X[:, 1] @ np.linalg.solve(cov, Y), 4 - 16 * X[:, 1] @ np.linalg.solve(cov, X[:, 1])
        weight = prior.pdf(sigma) * np.exp(-(np.linalg.slogdet(2 * np.pi * cov)[1] + Y @ np.linalg.solve(cov, Y)) / 2)
        return weight * np.array([1, mean, variance + mean**2, stats.norm.cdf(end, mean, variance**0.5)])

    exact = mi.exact_posterior(regression(mi.Normal(0, 2, shape=3), prior))
    end = exact.upper_limit("b[1]", 0.95)
    total, *sums = integrate.quad_vec(moments, 0.1, min(prior.support()[1], 20), epsrel=1e-8)[0]
    assert exact.method == "quadrature"
    assert exact.log_evidence == pytest.approx(np.log(total), abs=1e-6)
    mean, square, below = np.divide(sums, total)
    assert_allclose([exact.mean("b[1]"), exact.sd("b[1]"), 0.95], [mean, (square - mean**2) ** 0.5, below], rtol=1e-5)


def schools(tau):
    priors = {"mu": mi.Flat(), "tau": tau, "theta": lambda mu, tau: mi.Normal(mu, tau, shape=8)}
    errors = np.array([15, 10, 16, 11, 9, 11, 10, 18])
    return mi.Model(priors, lambda theta: mi.Normal(theta, errors), [28, 8, -3, 7, -1, 1, 18, 12])


@pytest.mark.parametrize(
    "model",
    [
        regression(mi.Normal(0, 5, shape=3), mi.HalfNormal(2)),
        schools(mi.HalfCauchy(5)),
        mi.Model(
            {"mu": mi.Flat(shape=2), "S": mi.InverseWishart(4, np.eye(2))},
            lambda mu, S: mi.MultivariateNormal(mu, cov=S),
            ROWS[:, :2],
        ),
    ],
    ids=["regression", "hierarchy", "covariance"],
)
def test_a_fit_is_checked(model):
    result = mi.check(mi.sample(model, seed=1))
    assert result.passed, result
    assert {row.name for row in result.rows} == set(result.exact.element_names)


@pytest.mark.parametrize("form", ["cov", "precision"])
def test_a_mean_and_a_matrix(form):
    family, prior = (mi.InverseWishart, np.eye(3) + 0.5) if form == "cov" else (mi.Wishart, np.eye(3) - 0.2)
    priors = {
        "S": family(5, prior),
        "mu": lambda S: mi.MultivariateNormal(1, **{form: S / 2 if form == "cov" else 2 * S}),
    }
    model = mi.Model(priors, lambda mu, S: mi.MultivariateNormal(mu, **{form: S}), ROWS)
    exact, shift = mi.exact_posterior(model), ROWS.mean(axis=0) - 1
    squares = np.eye(3) + 0.5 + 11 * np.cov(ROWS.T) + 24 / 14 * np.outer(shift, shift)
    known = stats.invwishart(17, squares) if form == "cov" else stats.wishart(17, np.linalg.inv(squares))
    assert_allclose(exact.mean("mu"), 1 + 12 / 14 * shift)
    assert_allclose(exact.sd("mu") ** 2, np.diag(squares) / 14 / 13)
    assert_allclose([exact.mean("S"), exact.sd("S") ** 2], [known.mean(), known.var()], rtol=1e-6)
    assert_allclose(exact.distribution("S").scale, known.scale, rtol=1e-7)
    below = np.mean(known.rvs(20_000, random_state=2)[:, 0, 1] < exact.upper_limit("S[0, 1]", 0.9))
    assert abs(below - 0.9) < 4 * (0.09 / 20_000) ** 0.5
    mu, matrix = exact.mean("mu"), known.mean()  # Bayes's theorem holds at any point
    cov = matrix if form == "cov" else np.linalg.inv(matrix)
    posterior = known.logpdf(matrix) + stats.multivariate_normal(mu, cov / 14).logpdf(mu)
    assert exact.log_evidence == pytest.approx(model.log_density(mu=mu, S=matrix) - posterior, abs=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        regression(mi.StudentT(300, 0, 50, shape=3), mi.LogFlat()),
        regression(mi.Flat(shape=3), mi.LogFlat(), X[:, [0, 1, 1]]),
        regression(mi.Flat(shape=3), mi.LogFlat(), X[:3], Y[:3]),
        mi.Model({"b": mi.Flat(shape=3)}, lambda b: mi.Normal(X @ b, 1 + 1e-3 * np.tanh(b[0])), Y),
        schools(mi.LogFlat()),
        mi.Model(
            {"mu": mi.Normal(0, 30, shape=3), "S": mi.InverseWishart(5, np.eye(3))},
            lambda mu, S: mi.MultivariateNormal(mu, cov=S),
            ROWS,
        ),
    ],
    ids=["nearly normal", "collinear", "too few rows", "nearly linear", "improper hierarchy", "nearly conjugate"],
)
def test_what_only_resembles_these_forms_is_refused(model):
    with pytest.raises(mi.ModelError, match=r"no exact posterior|improper"):
        mi.exact_posterior(model)


@pytest.mark.parametrize(
    ("mean", "matrix", "degrees"),
    [
        (mi.Flat, mi.Jeffreys(shape=(2, 2)), 19),
        (mi.Jeffreys, mi.Jeffreys(shape=(2, 2)), 20),
        (mi.Flat, mi.FlatCovariance(2), 16),
    ],
)
def test_a_mean_and_covariance_under_improper_priors(mean, matrix, degrees):
    """The covariance is inverse Wishart, as in Bayesian Data Analysis, section 3.6."""
    y = np.random.default_rng(0).multivariate_normal([1, 20], [[1, 3], [3, 25]], 20)
    model = mi.Model({"mu": mean(shape=2), "S": matrix}, lambda mu, S: mi.MultivariateNormal(mu, cov=S), y)
    result = mi.check(mi.sample(model, seed=1, ess=1000))
    assert result.passed, result
    np.testing.assert_allclose(result.exact.mean("S"), 19 * np.cov(y.T) / (degrees - 3), rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e5, [1e3, 1, 1e-2]])
def test_a_jeffreys_precision_is_the_inverse_of_a_jeffreys_covariance(scale):
    y = np.random.default_rng(0).normal(size=(9, 3)) * scale
    model = mi.Model({"P": mi.Jeffreys(shape=(3, 3))}, lambda P: mi.MultivariateNormal(0, precision=P), y)
    np.testing.assert_allclose(mi.exact_posterior(model).mean("P"), 9 * np.linalg.inv(y.T @ y), rtol=1e-5)


def test_too_few_rows_for_a_flat_covariance_are_refused():
    y = np.random.default_rng(0).normal(size=(3, 2))
    model = mi.Model({"S": mi.FlatCovariance(2)}, lambda S: mi.MultivariateNormal(0, cov=S), y)
    for solve in (mi.exact_posterior, lambda model: mi.sample(model, seed=1)):
        with pytest.raises(mi.ImproperPosteriorError):
            solve(model)


def test_a_lone_matrix_of_two_rows_is_conjugate():
    y = np.random.default_rng(0).normal(size=(6, 2))
    model = mi.Model({"S": mi.InverseWishart(4, np.eye(2))}, lambda S: mi.MultivariateNormal(0, cov=S), y)
    np.testing.assert_allclose(mi.exact_posterior(model).mean("S"), (np.eye(2) + y.T @ y) / 7, rtol=1e-5)
