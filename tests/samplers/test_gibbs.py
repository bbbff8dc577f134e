import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import mcmc_infer as mi
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.base import Plan
from mcmc_infer.samplers.gibbs.jumps import Approximations, JumpSweep
from mcmc_infer.samplers.gibbs.sweep import Sweep
from mcmc_infer.target.target import Target
from mcmc_infer.target.traced import compile_space
from tests.agreement import assert_agrees

X = np.random.default_rng(0).normal(size=(12, 5))
Y = X @ [1, 0.5, 0, 0, -0.3] + np.random.default_rng(1).normal(size=12)


def selection():
    priors = {"g": mi.Bernoulli(0.5, shape=5), "b": mi.Normal(0, 1, shape=5)}
    return mi.Model(priors, lambda g, b: mi.Normal(X @ (g * b), 1), Y)


def test_variable_selection_matches_enumeration():
    subsets = np.array(list(itertools.product([0, 1], repeat=5)))
    covariances = np.eye(12) + (X * subsets[:, None]) @ X.T
    weights = softmax([mi.MultivariateNormal(np.zeros(12), cov=cov).log_density(Y) for cov in covariances])
    fit = mi.sample(selection(), seed=1, ess=1000)
    assert fit.record.sampler["name"] == "gibbs" and "Tierney" in str(fit.report())
    assert_agrees(fit, "g", weights @ subsets)
    assert_agrees(fit, "b", weights @ (np.linalg.solve(covariances, Y) @ X * subsets))


def test_jumps_trade_collinear_predictors_whose_coefficients_are_precise():
    x = X[:, :1] + 0.02 * X
    y = x[:, 1] + 0.02 * Y
    subsets = np.array(list(itertools.product([0, 1], repeat=5)))
    covariances = 0.05**2 * np.eye(12) + (x * subsets[:, None]) @ x.T
    weights = softmax([mi.MultivariateNormal(np.zeros(12), cov=cov).log_density(y) for cov in covariances])
    model = mi.Model(selection().priors, lambda g, b: mi.Normal(x @ (g * b), 0.05), y)
    fit = mi.sample(model, seed=1, ess=1000, max_calls=400_000)
    assert_agrees(fit, "g", weights @ subsets)


@pytest.mark.parametrize("move", ["along_directions", "exchange", "trajectory", "jump"])
def test_each_move_keeps_exact_draws_exact(move):
    priors = {"n": mi.Poisson([3, 6]), "k": mi.Categorical([0.2, 0.7, 0.1]), "x": lambda k: mi.Gamma(2 + k, rate=1)}
    model, rng, count = mi.Model(priors), np.random.default_rng(1), 4000
    target = Target.of(model.space)
    points = target.unconstrain(model.draw_prior(count, rng))
    compiled = compile_space(model.space, points[:4], target.parametrisation)
    target = replace(target, trace=compiled, differentiate=compiled.gradient)
    state = mi.Gibbs().start(target, [Mode(points[0], 0.0, np.ones(4))], Plan(100), rng).state
    state |= {"points": points.copy(), "terms": target.evaluate(points), "log_steps": np.zeros(5)}
    state["directions"] = np.vstack([np.eye(4), [0.7, 1.2, 0.4, 0.3]])
    with np.errstate(all="ignore"):
        for _ in range(5):
            jumps = JumpSweep(Approximations(target, state), state, rng)
            (jumps.run if move == "jump" else getattr(Sweep(target, state, rng), move))()
    assert (state["points"] != points).any(axis=1).mean() > 0.1
    n, k, x = target.constrain(state["points"]).values()
    for sample, truth in [(n[:, 0], 3), ((n[:, 1] - 6) ** 2, 6), (k == 1, 0.7), (x - k, 2), ((x - k - 2) ** 2, 2.9)]:
        assert abs(sample.mean() - truth) < 4 * sample.std() / np.sqrt(count)


def test_starts_are_found_where_data_rule_out_most_of_the_prior():
    counts = np.array([9, 12, 8, 10, 11, 14])
    fit = mi.sample(mi.Model({"n": mi.Poisson(4, shape=6)}, lambda n: mi.Binomial(n, 0.5), counts), seed=1, ess=400)
    assert_agrees(fit, "n", counts + 2)  # the unseen are Poisson too


def test_resumed_run_is_the_same_run(tmp_path):
    with pytest.raises(mi.ConvergenceError):
        mi.sample(selection(), seed=1, draws=40, max_calls=30_000, checkpoint=tmp_path / "run")
    resumed = mi.sample(selection(), seed=1, draws=40, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(resumed.draws["b"], mi.sample(selection(), seed=1, draws=40).draws["b"])


def test_one_start_that_cannot_be_left_is_no_posterior():
    def log_likelihood(z):
        return np.where(z.sum() % 30 == 0, np.where(z[0] == 0, 0.0, -1.0), -np.inf)

    model = mi.Model({"z": mi.Bernoulli(0.5, shape=30)}, log_likelihood=log_likelihood)
    with pytest.raises(mi.ConvergenceError):
        mi.sample(model, seed=1, ess=100)


@pytest.mark.parametrize(
    ("priors", "message"),
    [({"m": mi.Flat()}, "needs a proper one for m"), ({"m": mi.Poisson(1, shape=501)}, "Gibbs takes 500")],
)
def test_limits_are_stated(priors, message):
    with pytest.raises(mi.ModelError, match=message):
        mi.sample(mi.Model(priors, log_likelihood=lambda m: -(m**2)), "gibbs", seed=1)


@pytest.mark.slow
def test_gibbs_is_calibrated():
    assert mi.calibrate(selection(), simulations=60, seed=1).passed
