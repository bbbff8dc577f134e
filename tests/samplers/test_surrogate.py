"""Opaque likelihoods: what the surrogate saves, and that the errors still cover."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mcmc_infer as mi
from mcmc_infer.samplers import independence
from mcmc_infer.samplers.learning import warmup
from mcmc_infer.samplers.learning.surrogate import _find_walls
from mcmc_infer.target.target import Target


def opaque(values):
    return np.frombuffer(np.asarray(values, dtype=float).tobytes())


def regression(seed, size=4, rows=15):
    """A linear regression, and the exact posteriors of its coefficients and its variance."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, size)) + rng.normal(size=(rows, 1))
    y = x @ rng.normal(size=size) + rng.normal(size=rows)

    def log_likelihood(b, variance):
        return -0.5 * (np.square(y - x @ opaque(b)).sum() / variance + rows * np.log(variance))

    best, (squares,), *_ = np.linalg.lstsq(x, y)
    scales = np.sqrt(squares / (rows - size) * np.diag(np.linalg.inv(x.T @ x)))
    exact = {f"b[{index}]": stats.t(rows - size, best[index], scales[index]) for index in range(size)}
    exact["variance"] = stats.invgamma((rows - size) / 2, scale=squares / 2)
    return mi.Model({"b": mi.Flat(shape=size), "variance": mi.LogFlat()}, log_likelihood=log_likelihood), exact


def errors_of_means(fit, exact):
    return [(fit.mean(name) - truth.mean()) / fit.mcse(name) for name, truth in exact.items()]


def test_screening_leaves_few_proposals_to_reject(monkeypatch):
    model, exact = regression(1)
    screened = mi.sample(model, seed=1)
    monkeypatch.setattr(warmup, "LONGEST_SCREENED", 0)
    plain = mi.sample(model, seed=1)
    rejected = [1 - fit.statistics["acceptance_rate"].mean() for fit in (screened, plain)]
    assert rejected[0] < 0.75 * rejected[1]
    assert screened.calls < plain.calls
    assert np.abs(errors_of_means(screened, exact)).max() < 4


@pytest.mark.parametrize("seeds", [8, pytest.param(200, marks=pytest.mark.slow)])
def test_a_small_target_takes_few_calls_and_its_errors_cover(seeds):
    calls, errors = [], []
    for seed in range(seeds):
        model, exact = regression(seed, size=2, rows=40)
        fit = mi.sample(model, seed=seed, ess=400)
        calls.append(fit.calls)
        errors.append(errors_of_means(fit, exact))
    print(f"median calls {np.median(calls)}, covered {np.mean(np.abs(errors) < 2):.3f}")
    assert np.median(calls) <= 2000
    # One seed's errors are correlated, so they count as one.
    assert np.mean(np.square(errors)) < 1 + 3 * np.sqrt(2 / seeds)


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_walls_keep_every_good_point_and_exclude_nearly_every_bad_one(seed):
    points = np.random.default_rng(seed).normal(size=(600, 4))
    good = (points[:, 0] > -0.5) & (points[:, 1] < points[:, 2]) & (points[:, 2] + points[:, 3] < 1.5)
    walls = _find_walls(points[good], points[~good])
    beyond = (points @ walls[:, :-1].T >= walls[:, -1] - 1e-12).any(axis=1)
    assert not beyond[good].any()
    assert beyond[~good].mean() > 0.95


def test_the_proposals_that_a_run_paid_for_give_the_evidence():
    model = mi.Model({"x": mi.Normal(0, 1, shape=3)}, log_likelihood=lambda x: -np.square(opaque(x) - 1).sum() / 2)
    state, rng = mi.sample(model, seed=1).sampler_state, np.random.default_rng(1)
    more = independence.draw_log_weights(Target.of(model.space), state, 1000, rng)
    constant, error = independence.log_normaliser(state, rng)
    for weights in np.exp(state["log_weights"]), np.exp(more):
        miss = np.log(weights.mean()) + constant + 1.5 * (np.log(2) + 0.5)
        assert abs(miss) < 4 * np.hypot(error, stats.sem(weights) / weights.mean()) < 0.04
