import numpy as np
import pytest

import mcmc_infer as mi
from mcmc_infer.explore.search import find_modes
from mcmc_infer.target.target import Target
from tests.agreement import assert_agrees, assert_mean


def two_bumps(x):
    return np.logaddexp(np.log(0.8) - 0.5 * (x + 20) ** 2, np.log(0.2) - 0.5 * (x - 20) ** 2)


@pytest.mark.parametrize("sampler", ["metropolis", "emcee"])
def test_a_start_on_the_lighter_mode_still_weighs_both(sampler):
    model = mi.Model({"x": mi.Uniform(-50, 50)}, log_likelihood=two_bumps)
    fit = mi.sample(model, sampler, seed=1, initial={"x": 20})
    assert_agrees(fit, "x", -12)
    assert_mean(fit.draws["x"] > 0, 0.2)
    assert "2 with weight" in fit.report()


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_modes_are_found_without_a_prior_to_search_from(unit):
    def log_prob(theta):
        return two_bumps(theta[0] / unit) if abs(theta[0]) < 50 * unit else -np.inf

    assert_mean(mi.sample(mi.Model.from_log_density(log_prob, [20 * unit]), seed=1).draws["theta"][..., 0] > 0, 0.2)


@pytest.mark.parametrize("seed", range(3))
def test_a_mirror_image_is_found_between_boundaries_hidden_in_the_users_code(seed):
    times = np.linspace(0, 5, 40)
    data = 3 * np.exp(-2 * times) + 1.5 * np.exp(-0.2 * times) + 0.02 * np.sin(50 * times)

    def log_prob(p):
        curve = p[:, :1] * np.exp(-p[:, 1:2] * times) + p[:, 2:3] * np.exp(-p[:, 3:] * times)
        return np.where(((p > 0) & (p < 10)).all(axis=1), -0.5 * np.square((data - curve) / 0.02).sum(axis=1), -np.inf)

    model = mi.Model.from_log_density(log_prob, [1, 1, 1, 0.1], ["a", "fast", "b", "slow"], vectorized=True)
    draws = mi.sample(model, seed=seed, ess=500).draws
    assert_mean(draws["fast"] > draws["slow"], 0.5)


@pytest.mark.parametrize("seed", range(16))
def test_a_threshold_that_acts_in_a_sliver_of_its_prior_is_found(seed):
    dose, priors = np.linspace(0, 10, 20), {"b": mi.Normal(0, 10), "cap": mi.Uniform(0, 1000 * 1.2**seed)}
    model = mi.Model(priors, lambda b, cap: mi.Normal(b * np.minimum(dose, cap), 0.5), data=2 * np.minimum(dose, 5))
    target = Target.of(model.space)
    mode = find_modes(target, np.empty((0, 2)), np.random.default_rng(seed)).modes[0]
    assert target.constrain(mode.point[None])["cap"] == pytest.approx(5, abs=0.5)


def test_a_start_on_a_negligible_island_does_no_harm():
    def islands(x):
        return -0.5 * (x - 5) ** 2 if x > 0 else -40 - 0.5 * (x + 30) ** 2 if -35 < x < -25 else -np.inf

    assert_agrees(
        mi.sample(mi.Model({"x": mi.Flat(-50, 50)}, log_likelihood=islands), seed=1, initial={"x": -30}), "x", 5
    )


def test_narrow_repeating_peaks_far_from_zero():
    epoch = 2460000.25
    model = mi.Model({"t": mi.Normal(epoch, 1)}, log_likelihood=lambda t: 1e4 * np.cos(2 * np.pi * (t - epoch) / 3))
    fit = mi.sample(model, seed=1)
    central = np.abs(fit.draws["t"] - epoch) < 1
    assert_mean(central, 1 / (1 + 2 * np.exp(-4.5)))
    assert fit.draws["t"][central].std() == pytest.approx(0.004775, rel=4 / np.sqrt(2 * 2000))
    assert "2460000.25" in str(fit.summary())


def test_one_true_frequency_among_hundreds_of_false_ones():
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 100, 60))
    data = np.sin(2 * np.pi * 1.37 * times) + 0.5 * rng.standard_normal(60)
    model = mi.Model(
        {"f": mi.Uniform(0.01, 3), "a": mi.Normal(0, 2), "b": mi.Normal(0, 2)},
        likelihood=lambda f, a, b: mi.Normal(
            a * np.sin(2 * np.pi * f * times) + b * np.cos(2 * np.pi * f * times), 0.5
        ),
        data=data,
    )
    assert mi.sample(model, seed=1, ess=400).median("f") == pytest.approx(1.37, abs=0.003)


@pytest.mark.parametrize("folds", [2, 3])
def test_modes_round_a_circle_keep_their_weights(folds):
    model = mi.Model(
        {"phi": mi.Uniform(-np.pi, np.pi, periodic=True)}, log_likelihood=lambda phi: 30 * np.cos(folds * phi)
    )
    assert_mean(np.abs(mi.sample(model, seed=1).draws["phi"]) < np.pi / folds, 1 / folds)


def test_more_modes_than_the_search_can_hold_are_not_called_converged():
    model = mi.Model({"x": mi.Uniform(0.5, 300.5)}, log_likelihood=lambda x: 50 * np.cos(2 * np.pi * x))
    with pytest.raises(mi.ConvergenceError, match="modes are missing"):
        mi.sample(model, seed=1, ess=100)


def test_a_density_that_is_nowhere_finite_is_refused():
    with pytest.raises(mi.ModelError, match="initial="):
        mi.sample(mi.Model({"x": mi.Normal(0, 1)}, log_likelihood=lambda x: -np.inf), seed=1)


def test_overflow_along_a_log_scale_does_not_draw_the_search_far_out():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 4))
    y = x.sum(axis=1) + rng.logistic(size=200)

    def log_density(theta):
        z = (y - x @ theta[1:]) * np.exp(-theta[0])
        return np.sum(-z - 2 * np.logaddexp(0, -z) - theta[0])

    model = mi.Model.from_log_density(log_density, initial=np.zeros(5))
    targets = [Target.of(model.space) for _ in range(9)]
    for seed, target in enumerate(targets):
        assert len(find_modes(target, np.zeros((1, 5)), np.random.default_rng(seed)).peaks) == 1
    assert np.median([target.ledger.calls for target in targets]) < 3000
