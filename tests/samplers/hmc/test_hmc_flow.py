"""The flow: its identities, in NumPy and in machine code, what it learns, and the posteriors that it serves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mcmc_infer as mi
from mcmc_infer.samplers.hmc import trajectory
from mcmc_infer.samplers.hmc.flow_fit import fit_flow
from mcmc_infer.samplers.hmc.metric import Metric
from mcmc_infer.target.acceleration import Accelerator
from mcmc_infer.target.flow import Flow, through
from mcmc_infer.target.target import Target
from tests.agreement import assert_agrees, assert_mean
from tests.samplers.hmc.targets import Funnel, Normal, least_ess, run, z_scores


def random_flow(rng, dimension=5):
    axes = np.sort(rng.choice(dimension, rng.integers(1, 4), replace=False))
    slopes = rng.normal(0, 0.3, (len(axes), dimension))
    slopes[:, axes] = 0
    return Flow(axes, rng.uniform(0.4, 4, (3, len(axes))), *rng.normal(size=(2, dimension)), slopes)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_the_inverse_jacobian_and_gradient_agree_with_differences(seed):
    rng = np.random.default_rng(seed)
    flow, steps = random_flow(rng), 1e-6 * np.eye(5)
    point, target = flow.centre + rng.normal(size=(1, 5)), through(Normal(np.ones(5), 3 * np.eye(5)).target(), flow)
    image = flow.forward(point)
    np.testing.assert_allclose(flow.inverse(image.points), point, atol=1e-9)
    jacobian = (flow.forward(point + steps).points - flow.forward(point - steps).points) / 2e-6
    np.testing.assert_allclose(image.log_jacobian, np.linalg.slogdet(jacobian)[1], atol=1e-5)
    rises = (target.gradient(point + steps)[0] - target.gradient(point - steps)[0]).sum(axis=1)
    gradient = target.gradient(point)[1][0]
    np.testing.assert_allclose(gradient, rises / 2e-6, atol=1e-5 * (1 + np.abs(gradient).max()))


def test_machine_code_follows_the_flow_as_numpy_does(monkeypatch):
    rng, model = np.random.default_rng(0), mi.Model({"x": mi.StudentT(4, 0, 2, shape=5)})
    target = Accelerator(model).equip(Target.of(model.space), rng.normal(size=(4, 5)), 1e6, gradient_for="HMC")
    for _ in range(5):
        flow = random_flow(rng)
        inner, points = through(target, flow), flow.centre + 0.3 * rng.normal(size=(11, 5))
        start, metric = trajectory.Position(points, *inner.gradient(points)), Metric.from_cov_factor(np.ones(5))
        arguments = inner, start, rng.normal(size=(11, 5)), metric, np.full(11, 0.02), rng.integers(1, 9, 11)
        with monkeypatch.context() as patch:
            patch.setattr(trajectory, "_step_by_step", None)
            compiled = trajectory.integrate(*arguments)
        with monkeypatch.context() as patch:
            patch.setattr(Target, "leapfrog", lambda *_: None)
            stepped = trajectory.integrate(*arguments)
        for ours, theirs in zip((*compiled.end, compiled.energies), (*stepped.end, stepped.energies), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def test_exact_draws_teach_the_flow_a_funnel_and_nothing_of_a_normal():
    rng, funnel = np.random.default_rng(0), Funnel(10, 3.0)
    points = funnel.draw(600, rng)
    flow = fit_flow(points, funnel.log_density_and_gradient(points)[1], np.arange(10))
    assert flow.axes.tolist() == [0]
    np.testing.assert_allclose(flow.slopes[0, 1:] / flow.shapes[0, 0], 0.5, atol=0.05)
    normal = Normal(np.zeros(10), rng.normal(size=(10, 10)))
    points = normal.draw(600, rng)
    assert fit_flow(points, normal.log_density_and_gradient(points)[1], np.arange(10)) is None


def test_neals_funnel_in_one_log_density_is_straightened():
    density = Funnel(10, 3.0)
    result = run(density.target(), [density.mode()], 300)
    whitened = density.whiten(result.draws)
    assert np.abs(z_scores(whitened, 0)).max() < 5
    assert np.abs(z_scores(whitened**2, 1)).max() < 5
    assert not result.statistics["diverging"].any()
    assert result.calls / least_ess(result.draws) < 15


def test_draws_through_a_flow_carry_the_users_own_densities():
    def log_density(x):
        return -(x[0] ** 2) / 8 - 2.5 * x[0] - 0.5 * np.exp(-x[0]) * np.sum(x[1:] ** 2)

    model = mi.Model.from_log_density(log_density, np.ones(6))
    fit = mi.sample(model, "hmc", seed=1, ess=20_000, search="local")
    assert "flow_axes" in fit.sampler_state
    draws, stated = fit.draws["theta"], fit.statistics["log_prior"] + fit.statistics["log_likelihood"]
    np.testing.assert_allclose(stated[0, :50], list(map(log_density, draws[0, :50])), rtol=1e-9, atol=1e-9)
    assert_agrees(fit, "theta[0]", stats.norm(0, 2).interval(0.9), "equal_tail")
    assert_mean(draws[..., 3] ** 2 / np.exp(draws[..., 0]), 1)


@pytest.mark.slow
def test_a_hierarchy_non_centred_by_hand_against_strong_data_agrees_with_quadrature():
    y, tau = np.random.default_rng(0).normal(0, 2, 12), np.linspace(0.3, 15, 3000)
    priors = {"tau": mi.HalfNormal(3), "z": mi.Normal(0, 1, shape=12)}
    fit = mi.sample(mi.Model(priors, lambda tau, z: mi.Normal(tau * z, 0.05), data=y), "hmc", seed=1)
    weights = stats.norm.pdf(tau, 0, 3) * stats.norm.pdf(y, 0, np.hypot(tau, 0.05)[:, None]).prod(axis=1)
    assert_agrees(fit, "tau", np.average(tau, weights=weights))
