"""A trajectory in machine code is the one that single calls of the gradient give."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmc_infer as mi
from mcmc_infer.compiler.native import kernel, leapfrog
from mcmc_infer.samplers.hmc.metric import LabelledMetric, Metric
from mcmc_infer.samplers.hmc.trajectory import Position, integrate
from mcmc_infer.target.ledger import CallLimitError
from mcmc_infer.target.target import Target
from mcmc_infer.target.traced import compile_space

SIZE = 11


def rough(x):
    """A wall, a region of NaN, and one in which the trace leaves the point to a plain call."""
    try:
        factor = np.linalg.cholesky(np.eye(2) * (x[2] + 1))[0, 0]
    except np.linalg.LinAlgError:
        factor = 0.0
    return np.where(x[0] > 1.2, -np.inf, 0.1 * np.sqrt(x[1] + 1.5)) - 0.1 * np.sum(x**4) + 0.1 * factor


@cache
def compiled():
    priors = {"scale": mi.LogNormal(0, 0.3), "x": lambda scale: mi.Normal(0, scale, shape=SIZE - 1)}
    target = Target.of(mi.Model(priors, log_likelihood=rough).space)
    return target.space, compile_space(target.space, np.full((2, SIZE), 0.1), target.parametrisation)


def targets():
    """One that integrates in machine code, and one that cannot."""
    space, trace = compiled()
    return [
        replace(Target.of(space), trace=trace, differentiate=g) for g in (trace.gradient, lambda *x: trace.gradient(*x))
    ]


def random_metric(rank, rng):
    basis = np.linalg.qr(rng.standard_normal((SIZE, SIZE)))[0][:, :rank]
    return Metric(rng.uniform(0.5, 1, SIZE), basis, rng.uniform(0.5, 1.5, rank))


def run(target, seed, walkers, ranks):
    rng = np.random.default_rng(seed)
    points, metrics = rng.uniform(-0.4, 0.4, (walkers, SIZE)), [random_metric(rank, rng) for rank in ranks]
    metric = LabelledMetric(metrics, rng.integers(len(ranks), size=walkers)) if ranks[1:] else metrics[0]
    steps, angles = rng.integers(1, 12, walkers), rng.uniform(0.05, 1.2, walkers)
    keep = np.flatnonzero(rng.random(steps.max()) < 0.5) + 1
    start = Position(points, *target.gradient(points))
    return integrate(target, start, rng.standard_normal(points.shape), metric, angles, steps, keep)


def arrays(trajectory):
    return [*trajectory.end, *trajectory[1:]]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 20), st.lists(st.sampled_from([0, 1, 9, SIZE]), min_size=1, max_size=2))
def test_machine_code_gives_the_trajectory_of_single_steps(seed, walkers, ranks):
    whole, single = (run(target, seed, walkers, ranks) for target in targets())
    for found, expected in zip(arrays(whole), arrays(single), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_walls_failures_and_calls_are_counted():
    whole, single = targets()
    batches = []
    whole.ledger.on_batch = batches.append
    found, _ = run(whole, 1, 200, [3]), run(single, 1, 200, [3])
    assert found.hit_boundary.any() and found.unstable.any() and (found.end.points[:, 3] < -1).any()
    assert single.ledger.calls <= whole.ledger.calls < 1.5 * single.ledger.calls  # some walkers are integrated twice
    assert whole.ledger.failures >= single.ledger.failures > 0
    assert batches[1] - batches[0] > 400  # several steps in one call
    whole.ledger.max_calls = whole.ledger.calls + 250
    with pytest.raises(CallLimitError):
        run(whole, 1, 200, [3])
    assert whole.ledger.calls <= whole.ledger.max_calls


def test_bits_depend_neither_on_threads_nor_on_pauses(monkeypatch):
    expected = run(targets()[0], 2, 40, [4])
    monkeypatch.setattr(kernel, "SHARED_WORK", 1)
    monkeypatch.setattr(kernel.Kernel, "_threads", property(lambda _: 3))
    monkeypatch.setattr(leapfrog, "BOUT_WORK", 2_000)
    for found, wanted in zip(arrays(run(targets()[0], 2, 40, [4])), arrays(expected), strict=True):
        np.testing.assert_array_equal(found, wanted)
