"""Huge counts and shapes keep their precision. The reference is decimal arithmetic with 60 digits."""

import decimal
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mcmc_infer as mi
from mcmc_infer.distributions.from_scipy import as_distribution


def log_gamma(x):
    if x < 1000:
        return Decimal(math.lgamma(x))
    return (x - Decimal("0.5")) * x.ln() - x + Decimal(math.log(2 * math.pi)) / 2 + 1 / (12 * x) - 1 / (360 * x**3)


def poisson(x, mean):
    return x * mean.ln() - mean - log_gamma(x + 1)


def binomial(x, n, p):
    return log_gamma(n + 1) - log_gamma(x + 1) - log_gamma(n - x + 1) + x * p.ln() + (n - x) * (1 - p).ln()


def negative_binomial(x, mu, alpha):
    return binomial(x, x + alpha, mu / (mu + alpha)) + (alpha / (x + alpha)).ln()


def beta(x, a, b):
    return log_gamma(a + b) - log_gamma(a) - log_gamma(b) + (a - 1) * x.ln() + (b - 1) * (1 - x).ln()


def cases(n, z):
    """Each distribution, a value about `z` standard deviations off, and the reference with its arguments."""
    near = n + z * math.sqrt(n)
    share = 0.25 + round(z / math.sqrt(n) * 2**50) / 2**52  # so that 1 - share is exact
    third = float(n // 4)
    yield mi.Poisson(near), n, poisson, (n, near)
    yield mi.Poisson(log_rate=math.log(near)), n, lambda x, log: poisson(x, log.exp()), (n, math.log(near))
    yield mi.Binomial(n, share), third, binomial, (third, n, share)
    yield mi.Binomial(n, 3 / n), 2, binomial, (2, n, 3 / n)
    yield mi.Binomial(n, 3 / n), 0, binomial, (0, n, 3 / n)
    logit = math.log(share / (1 - share))
    yield mi.Binomial(n, logit=logit), third, lambda x, n, t: binomial(x, n, 1 / (1 + (-t).exp())), (third, n, logit)
    yield mi.Multinomial(n, [share, 0, 1 - share]), [third, 0, n - third], binomial, (third, n, share)
    for alpha in (2.5, 1e10, n):
        yield mi.NegativeBinomial(mu=near, alpha=alpha), n, negative_binomial, (n, near, alpha)
    yield as_distribution(stats.nbinom(near, 0.5)), n, negative_binomial, (n, near, near)
    yield mi.Gamma(n, rate=4), near / 4, lambda x, a: poisson(a - 1, x) + Decimal(4).ln(), (near, n)
    yield mi.InverseGamma(n, scale=near), 1.0, lambda s, a: poisson(a - 1, s) + s.ln(), (near, n)
    yield mi.Beta(third, n - third), share, beta, (share, third, n - third)
    yield mi.Beta(2, n), 3 / n, beta, (3 / n, 2, n)
    yield mi.Dirichlet([third, n - third]), [share, 1 - share], beta, (share, third, n - third)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.floats(6, 15.9), st.floats(-4, 4))
def test_densities_match_exact_arithmetic(decades, z):
    with decimal.localcontext(prec=60):
        for distribution, value, reference, arguments in cases(float(round(10**decades)), z):
            expected = float(reference(*map(Decimal, arguments)))
            assert distribution.log_density(value) == pytest.approx(expected, abs=3e-6, rel=1e-13), distribution


def test_bounds_and_small_counts_beside_huge_ones():
    assert mi.Poisson([0, 2, 0]).log_density([0, 3, 1e15]) == pytest.approx([0, stats.poisson.logpmf(3, 2), -np.inf])
    assert mi.Poisson(log_rate=800).log_density(1e15) == -np.inf
    assert mi.Binomial(1e15, [0, 1, 1]).log_density([0, 1e15, 3]).tolist() == [0, 0, -np.inf]
    assert mi.Beta(1, 1e15).log_density(0) == pytest.approx(math.log(1e15))


def test_huge_poisson_draws_have_the_right_spread():
    scores = (mi.Poisson(5e15).draw(np.random.default_rng(0), 100_000) - 5e15) / math.sqrt(5e15)
    assert stats.kstest(scores, "norm").pvalue > 1e-3


@pytest.mark.parametrize("n", [123_456_789, 1_234_567_890_123, 76_543_210_987_654])
def test_conjugate_evidence(n):
    """Under a uniform prior, every outcome of n trials is as likely as any other."""
    binomial = mi.Model({"p": mi.Beta(1, 1)}, lambda p: mi.Binomial(n, p), data=[n // 3])
    assert mi.exact_posterior(binomial).log_evidence == pytest.approx(-math.log(n + 1), abs=1e-5)
    three = mi.Model({"p": mi.Dirichlet([1, 1, 1])}, lambda p: mi.Multinomial(n, p), data=[n // 3, 7, n - n // 3 - 7])
    assert mi.exact_posterior(three).log_evidence == pytest.approx(-math.log((n + 1) * (n + 2) / 2), abs=1e-5)


N = 4e15
MODELS = {  # with the posterior's mean and standard deviation
    "rate": (mi.Flat(lower=0), lambda t: mi.Poisson(t), [N, N], N, math.sqrt(N / 2)),
    "log_rate": (mi.Flat(), lambda t: mi.Poisson(log_rate=t), [N] * 40, math.log(N), (40 * N) ** -0.5),
    "p": (mi.Beta(1, 1), lambda t: mi.Binomial(N, t), [N / 4], 0.25, math.sqrt(3 / 16 / N)),
    "logit": (mi.Normal(0, 3), lambda t: mi.Binomial(N, logit=t), [N / 4], -math.log(3), math.sqrt(16 / 3 / N)),
    "prior": (mi.Gamma(N, rate=2), lambda t: mi.Poisson(t), [N / 2], N / 2, math.sqrt(1.5 * N) / 3),
}


@pytest.mark.parametrize("sampler", ["auto", "hmc"])
@pytest.mark.parametrize("name", MODELS)
def test_posteriors(name, sampler):
    prior, likelihood, data, mean, sd = MODELS[name]
    fit = mi.sample(mi.Model({"t": prior}, likelihood, data=data), sampler, seed=1, ess=500)
    scores = (fit.draws["t"] - mean) / sd
    assert abs(scores.mean()) < 4 / math.sqrt(500)
    assert abs(scores.std() - 1) < 4 / math.sqrt(500)


@pytest.mark.parametrize("name", MODELS)
def test_exact_posteriors(name):
    prior, likelihood, data, mean, sd = MODELS[name]
    model = mi.Model({"t": prior}, likelihood, data=data)
    exact = mi.exact_posterior(model)
    assert (np.array(exact.equal_tail("t")) - mean) / sd == pytest.approx([-1.645, 1.645], abs=0.002)
    assert (np.array(exact.hpd("t")[0]) - mean) / sd == pytest.approx([-1.645, 1.645], abs=0.002)
    assert exact.pdf("t", mean) * sd == pytest.approx(1 / math.sqrt(2 * math.pi), rel=1e-3)
    if prior.normalised:
        laplace = model.log_density(t=mean) + math.log(sd * math.sqrt(2 * math.pi))
        assert exact.log_evidence == pytest.approx(laplace, abs=1e-3)
    assert mi.check(mi.sample(model, seed=1, ess=500)).passed
