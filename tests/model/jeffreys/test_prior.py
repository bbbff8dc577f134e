"""Jeffreys priors derived from likelihoods, against determinants worked out by hand."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import mcmc_infer as mi
from mcmc_infer.model.jeffreys.prior import JeffreysPrior

X = np.array([0.3, 1.0, 2.2, 3.1, 4.5, 6.0])
Y = np.array([2.1, 1.4, 0.9, 0.8, 0.2, 0.3])
BITS = [0, 1, 0, 1, 1, 1]


def model_of(likelihood, data=Y, **priors):
    return mi.Model(priors, likelihood=likelihood, data=data)


def log_prior(model, **values):
    return JeffreysPrior(model).log_density({name: np.array(value, float) for name, value in values.items()})[0]


def half_log_determinant(*columns):
    return np.log(np.abs(np.diag(np.linalg.qr(np.column_stack(columns), mode="r")))).sum()


def test_a_direct_parameter_takes_its_bounds_and_costs_no_calls():
    model = model_of(lambda mu, sigma: mi.Normal(mu, sigma), mu=mi.Jeffreys(), sigma=mi.Jeffreys())
    prior = JeffreysPrior(model)
    assert prior.bounds == {"mu": (-math.inf, math.inf), "sigma": (0, math.inf)}
    sigma = np.array([1e-200, 0.5, 1e200])
    found, calls = prior.log_density({"mu": np.zeros(3), "sigma": sigma})
    assert found == pytest.approx(np.log(6 * np.sqrt(2)) - 2 * np.log(sigma))
    assert calls == 0


def test_explicit_bounds_narrow_the_argument_s_and_others_are_unbounded():
    assert JeffreysPrior(model_of(lambda p: mi.Bernoulli(p), BITS, p=mi.Jeffreys(upper=0.5))).bounds["p"] == (0, 0.5)
    assert JeffreysPrior(model_of(lambda r: mi.Poisson(5 * r), BITS, r=mi.Jeffreys())).bounds["r"][0] == -math.inf


def test_every_call_is_counted():
    seen = []

    def likelihood(a, k):
        seen.append(k)
        return mi.Normal(a * np.exp(-k * X), 0.1)

    prior = JeffreysPrior(model_of(likelihood, a=mi.Jeffreys(), k=mi.Jeffreys(lower=0)))
    seen.clear()
    _, calls = prior.log_density({"a": np.linspace(1, 3, 20), "k": np.geomspace(1e-300, 3, 20)})
    assert calls == len(seen)
    assert min(seen) > 0


@pytest.mark.parametrize(
    ("likelihood", "prior", "points", "expected"),
    [
        (lambda t: mi.Bernoulli(t), {}, [1e-300, 0.3, 1 - 1e-15], lambda t: -np.log(t * (1 - t)) / 2),
        (lambda t: mi.Bernoulli(t / 2), {"lower": 0}, [1e-300, 0.3], lambda t: -np.log(t * (2 - t)) / 2),
        (lambda t: mi.Bernoulli(logit=t), {}, [-1200, 0, 900], lambda t: -np.log(2 * np.cosh(t / 2))),
        (lambda t: mi.Bernoulli(special.expit(t)), {}, [-600, 0, 1e-200, 12], lambda t: -np.log(2 * np.cosh(t / 2))),
        (
            lambda t: mi.Bernoulli(math.sin(t) ** 2),
            {"lower": 0, "upper": 1.5},
            [1e-9, 1.4],
            lambda t: np.log(2) + 0 * t,
        ),
        (lambda t: mi.Poisson(t + 3), {"lower": 0}, [1e-300, 1e-9, 1e12], lambda t: -np.log(t + 3) / 2),
        (lambda t: mi.Normal(0, math.exp(t)), {}, [-300, 0, 300], lambda t: np.log(2) / 2 + 0 * t),
    ],
)
def test_any_parametrisation_far_into_the_tails(likelihood, prior, points, expected):
    found = log_prior(model_of(likelihood, BITS, t=mi.Jeffreys(**prior)), t=points)
    assert found == pytest.approx(np.log(6) / 2 + expected(np.array(points, float)), abs=1e-6)


@given(st.integers(-21, 21), st.floats(-5, 5), st.floats(0.01, 4))
def test_a_nonlinear_regression_in_any_units(exponent, amplitude, decay):
    unit, amplitude = 10.0**exponent, amplitude if abs(amplitude) > 1e-6 else 1.0
    model = model_of(
        lambda a, k, s: mi.Normal(a * np.exp(-k * X / unit), s),
        a=mi.Jeffreys(),
        k=mi.Jeffreys(lower=0, upper=100 * unit),
        s=mi.Jeffreys(),
    )
    curve = np.exp(-decay * X)
    expected = half_log_determinant(curve, amplitude * X * curve / unit) + np.log(12) / 2 - 3 * np.log(0.2)
    assert log_prior(model, a=[amplitude], k=[decay * unit], s=[0.2]) == pytest.approx([expected], abs=1e-6)


@pytest.mark.parametrize("period", [0.05, 1, 3])
def test_an_epoch_with_a_large_offset(period):
    epoch, angular = 2460000.25, 2 * np.pi / period
    times = epoch + X * period / 7
    model = model_of(lambda t: mi.Normal(np.cos(angular * (times - t)), 1), t=mi.Jeffreys())
    points = epoch + np.linspace(-0.015, 0.015, 301)
    expected = [half_log_determinant(angular * np.sin(angular * (times - point))) for point in points]
    assert log_prior(model, t=points) == pytest.approx(expected, abs=1e-6)


def test_nearly_parallel_columns():
    model = model_of(lambda a, b: mi.Normal(a + b * (X + 2460000), 1), a=mi.Jeffreys(), b=mi.Jeffreys())
    found = log_prior(model, a=[1, -2460000, 0], b=[0, 1, 1e-9])
    assert found == pytest.approx([half_log_determinant(np.ones(6), X)] * 3, abs=1e-5)


def test_saturated_logistic_regression_keeps_its_lightest_rows():
    model = model_of(lambda b: mi.Bernoulli(logit=b[0] + b[1] * X), BITS, b=mi.Jeffreys(shape=2))
    logits = -400 + 180 * X
    logs = special.log_expit(logits) + special.log_expit(-logits)
    pairs = [logs[i] + logs[j] + 2 * np.log(X[i] - X[j]) for i in range(6) for j in range(i)]
    assert log_prior(model, b=[[-400, 180]]) == pytest.approx([special.logsumexp(pairs) / 2], abs=1e-6)


def test_a_linear_predictor_costs_one_call_a_point():
    model = model_of(lambda a, b: mi.Poisson(log_rate=a + b * X), BITS, a=mi.Jeffreys(), b=mi.Jeffreys())
    a, b = np.array([1.0, -2, 30]), np.array([0.3, 0.5, -1])
    found, calls = JeffreysPrior(model).log_density({"a": a, "b": b})
    assert found == pytest.approx([half_log_determinant(r, r * X) for r in np.exp((a[:, None] + np.outer(b, X)) / 2)])
    assert calls == 3
    assert found.tolist() == [log_prior(model, a=a[[i]], b=b[[i]])[0] for i in range(3)]


def test_functions_that_only_look_linear_where_they_were_probed():
    tiny = model_of(lambda t: mi.Normal(np.hypot(t, 1e-21) * X, 1), t=mi.Jeffreys(lower=0))
    assert np.diff(log_prior(tiny, t=[1e-21, 1])) == pytest.approx([np.log(2) / 2])
    kinked = model_of(lambda t: mi.Normal(max(t, 3 * t - 2e5) * X, 1), t=mi.Jeffreys())
    assert np.diff(log_prior(kinked, t=[1, 2e5])) == pytest.approx([np.log(3)])


def test_data_sets_add_and_masked_observations_do_not():
    model = model_of(
        lambda b: {"line": mi.Normal(b * X, 2), "counts": mi.Poisson(b)},
        {"line": np.ma.masked_array(Y, X > 3), "counts": np.ma.masked_array([3, 1, 4], [0, 1, 0])},
        b=mi.Jeffreys(),
    )
    assert log_prior(model, b=[0.7]) == pytest.approx([np.log((X[:3] ** 2).sum() / 4 + 2 / 0.7) / 2])


def test_group_rates_picked_by_index():
    groups = np.array([0, 0, 0, 1, 1, 2])
    prior = JeffreysPrior(model_of(lambda r: mi.Poisson(r[groups]), BITS, r=mi.Jeffreys(shape=3)))
    found, calls = prior.log_density({"r": np.array([[2.0, 2.0, 5.0]])})
    assert (found[0], calls) == (pytest.approx(np.log(6 / 20) / 2), 0)


def test_a_function_that_only_looks_direct_near_one():
    model = model_of(lambda m: mi.Normal(m if m < 50 else 2 * m - 50, 1), m=mi.Jeffreys())
    assert np.diff(log_prior(model, m=[1, 60])) == pytest.approx([np.log(2)])


@pytest.mark.parametrize(
    ("likelihood", "data"), [(lambda p: mi.Multinomial(9, p), [2, 3, 4]), (lambda p: mi.Categorical(p), [0, 2, 2, 1])]
)
def test_shares_lie_on_a_simplex(likelihood, data):
    model = model_of(likelihood, data, p=mi.Jeffreys(shape=3))
    shares = np.array([[0.2, 0.3, 0.5], [1e-200, 0.4, 0.6], [0.5, 0.5, 1e-200]])
    assert np.ptp(log_prior(model, p=shares) + np.log(shares).sum(axis=1) / 2) < 1e-9
    assert mi.exact_posterior(model).distribution("p").alpha == pytest.approx(
        np.add(data if len(data) == 3 else np.bincount(data), 0.5)
    )


def test_a_correlated_normal():
    model = model_of(
        lambda r: mi.MultivariateNormal([0, 0], cov=[[1, r], [r, 1]]), Y.reshape(3, 2), r=mi.Jeffreys(lower=-1, upper=1)
    )
    r = np.array([-0.9, 0, 0.999])
    assert log_prior(model, r=r) == pytest.approx(np.log(3 * (1 + r**2)) / 2 - np.log(1 - r**2), abs=1e-6)


def test_censored_lifetimes():
    limits = X + 2.1
    model = model_of(lambda r: mi.Censored(mi.Exponential(rate=r), upper=limits), r=mi.Jeffreys())
    rates = np.array([1e-3, 0.4, 50])
    expected = np.log(-np.expm1(-np.outer(rates, limits)).sum(axis=1)) / 2 - np.log(rates)
    assert log_prior(model, r=rates) == pytest.approx(expected, abs=1e-5)


def test_a_point_gives_the_same_bits_in_any_batch():
    model = model_of(lambda a, k: mi.Normal(a * np.exp(-k * X), 0.1), a=mi.Jeffreys(), k=mi.Jeffreys(lower=0))
    a, k = np.array([1.0, -2, 1e-8]), np.array([1e-12, 0.5, 9])
    assert log_prior(model, a=a, k=k).tolist() == [log_prior(model, a=a[[i]], k=k[[i]])[0] for i in range(3)]


def test_unmarked_parameters_keep_their_priors():
    def difference(prior, sigma):
        model = model_of(lambda mu, sigma: mi.Normal(mu * X, sigma), mu=prior, sigma=mi.HalfNormal(1))
        return model.log_density(mu=0.3, sigma=sigma)

    offsets = [difference(mi.Jeffreys(), sigma) - difference(mi.Flat(), sigma) for sigma in (0.2, 1, 7)]
    assert np.ptp(offsets) < 1e-9


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mi.Model({"a": mi.Jeffreys()}, log_likelihood=lambda a: -(a**2)), "likelihood="),
        (lambda: mi.Model({"a": mi.Jeffreys()}), "likelihood="),
        (lambda: model_of(lambda a: mi.Normal(a, 1), a=mi.Flat(), b=mi.Jeffreys()), "information about b is zero"),
        (lambda: model_of(lambda a, b: mi.Normal(a + b, 1), a=mi.Jeffreys(), b=mi.Jeffreys()), "is zero"),
        (lambda: model_of(lambda a, b: mi.Normal(np.sin(a * b * X), 1), a=mi.Jeffreys(), b=mi.Jeffreys()), "is zero"),
        (
            lambda: model_of(lambda s, b: mi.Poisson(s + b), BITS, s=mi.Jeffreys(lower=0), b=mi.Gamma(3, rate=1)),
            "depends on b",
        ),
        (lambda: model_of(lambda p: mi.Multinomial(9, p), [2, 3, 4], p=mi.Jeffreys()), "shape="),
        (lambda: model_of(lambda top: mi.Uniform(0, top), top=mi.Jeffreys(lower=2.1)), "which data are possible"),
        (lambda: model_of(lambda r: mi.Censored(mi.Exponential(rate=r), right=Y > 1), r=mi.Jeffreys()), "upper="),
    ],
)
def test_refusals_name_the_fix(build, message):
    with pytest.raises(mi.ModelError, match=message):
        mi.sample(build(), seed=1)
