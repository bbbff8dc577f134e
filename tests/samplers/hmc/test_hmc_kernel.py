"""Exact identities, and invariance: exact draws must still be exact after any number of moves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mcmc_infer.samplers.hmc import kernel
from mcmc_infer.samplers.hmc.metric import Metric, adapt_metric
from mcmc_infer.samplers.hmc.regions import Regions, jump_between_modes
from mcmc_infer.samplers.hmc.trajectory import Position, Trajectory, integrate
from tests.samplers.hmc.targets import Density, Funnel, Mixture, Normal, Spiked, Walled

WALKERS = 10_000
SURPRISING = 1e-4  # a p-value
MIXTURE = Mixture([0.7, 0.3], [[-1.5, 0], [1.5, 1]], [[1, 1], [0.4, 0.6]])


def at(target, points):
    return Position(points, *target.gradient(points))


def unit_regions(dimension):
    return Regions(np.zeros((1, dimension)), [Metric.from_cov_factor(np.ones(dimension))], np.zeros(1))


def poor_regions():
    """Wrong centres, widths and weights, none of which may show in the draws."""
    metrics = [Metric.from_cov_factor(np.array([[1.3, 0], [0.3, 0.8]])), Metric.from_cov_factor(np.array([0.3, 0.5]))]
    return Regions(np.array([[-1.0, 0.2], [1.3, 1.0]]), metrics, np.log([0.4, 0.6]))


def p_value(density, move, moves=6):
    """The least p-value, corrected for their number, of the moved coordinates against fresh exact draws."""
    rng, target = np.random.default_rng(0), density.target()
    start = density.draw(WALKERS, rng)
    position = at(target, start)
    with np.errstate(all="ignore"):
        for _ in range(moves):
            position = move(target, position, rng)
    assert (position.points != start).any(axis=1).mean() > 0.3
    return density.dimension * stats.ks_2samp(position.points, density.draw(5 * WALKERS, rng)).pvalue.min()


def hamiltonian(regions, step_size, steps):
    """Two transitions of every walker. Retries share batches with the second, and are cut into legs."""

    def move(target, position, rng):
        walkers, done = kernel.Walkers(target, position, regions, 0), np.zeros(len(position.points), dtype=int)
        while len(rows := np.flatnonzero(done < 2)):
            done[walkers.advance(rows, step_size, steps, rng).finished] += 1
        return walkers.position

    return move


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0.01, 0.1), st.integers(1, 10))
def test_a_trajectory_is_retraced_by_its_reverse(seed, angle, steps):
    rng, density = np.random.default_rng(seed), Funnel(3, 0.5)
    target, metric = density.target(), Metric.from_cov_factor(np.eye(3) + 0.2 * rng.standard_normal((3, 3)))
    start, momentum, angles = at(target, density.draw(4, rng)), rng.standard_normal((4, 3)), np.full(4, angle)
    out = integrate(target, start, momentum, metric, angles, steps)
    back = integrate(target, out.end, -out.momentum, metric, angles, steps)
    np.testing.assert_allclose(back.end.points, start.points, atol=1e-9)
    np.testing.assert_allclose(back.log_ratio, -out.log_ratio, atol=1e-9)


def test_walkers_with_their_own_lengths_move_as_they_would_alone():
    rng, density = np.random.default_rng(0), Funnel(3, 2.0)
    target, metric = density.target(), Metric.from_cov_factor(np.ones(3))
    start, momentum = at(target, density.draw(12, rng)), rng.standard_normal((12, 3))
    angles, steps, calls = rng.uniform(0.1, 1.5, 12), rng.integers(1, 9, 12), target.ledger.calls
    together = integrate(target, start, momentum, metric, angles, steps, np.arange(1, steps.max() + 1))
    assert 0 < together.unstable.sum() < 12 and target.ledger.calls - calls <= steps.sum()
    for walker in range(12):
        for step, row in enumerate([[walker]] * steps.max()):
            alone = integrate(target, start.take(row), momentum[row], metric, angles[row], min(step + 1, steps[walker]))
            np.testing.assert_allclose(together.energies[step + 1, row], alone.energies[-1])
            np.testing.assert_allclose(together.path[step, row], alone.end.points)
        np.testing.assert_allclose(together.momentum[row], alone.momentum)
        np.testing.assert_allclose(together.last_stable[row], alone.last_stable)


def test_energy_is_kept_exactly_on_the_normal_that_the_metric_describes():
    rng = np.random.default_rng(0)
    density = Normal(rng.standard_normal(5), rng.standard_normal((5, 5)))
    target, metric = density.target(), Metric.from_cov_factor(density.cov_factor)
    path = integrate(target, at(target, density.draw(8, rng)), rng.standard_normal((8, 5)), metric, np.full(8, 1.3), 7)
    np.testing.assert_allclose(path.log_ratio, 0, atol=1e-9)


@pytest.mark.parametrize("dimension", [20, 300])
def test_the_learned_metric_whitens_a_normal(dimension):
    rng = np.random.default_rng(0)
    density, metric = Spiked(dimension, rng), Metric.from_cov_factor(np.ones(dimension))
    for _ in range(4):
        points = density.draw(600, rng)
        metric = adapt_metric(metric, points, density.log_density_and_gradient(points)[1], 30.0)
    lengths = np.linalg.svd(density.whiten(metric.unwhiten(np.eye(dimension))), compute_uv=False)
    assert lengths.max() / lengths.min() < 4  # from 600 and more


CASES = {
    "plain": (Funnel(3, 1.0), hamiltonian(unit_regions(3), 0.8, 2)),
    "walls": (Walled(2), hamiltonian(unit_regions(2), 0.5, 2)),
    "delayed rejection": (Funnel(2, 3.0), hamiltonian(unit_regions(2), 1.0, 3)),
    "two metrics": (MIXTURE, hamiltonian(poor_regions(), 0.7, 3)),
    "jumps": (MIXTURE, lambda target, position, rng: jump_between_modes(target, position, poor_regions(), rng)),
}


@pytest.mark.parametrize("case", CASES)
def test_exact_draws_stay_exact(case, monkeypatch):
    monkeypatch.setattr(kernel, "LONGEST_LEG", 17)
    assert p_value(*CASES[case], moves=4) > SURPRISING


class Cliff(Density):
    def log_density_and_gradient(self, x):
        return 100.0 * (x[:, 0] > 1) - 0.5 * x[:, 0] ** 2, -x


class SteepWall(Density):
    def log_density_and_gradient(self, x):
        depth = np.maximum(x - 1, 0)
        return -0.5 * (x**2 + 1e4 * depth**2)[:, 0], -x - 1e4 * depth


@pytest.mark.parametrize(("density", "excused"), [(SteepWall(1), 3), (Cliff(1), 0)], ids=["smooth", "jump"])
def test_only_a_few_divergences_are_excused_and_none_at_a_jump(density, excused):
    target, rng, rows = density.target(), np.random.default_rng(0), np.arange(200)
    walkers = kernel.Walkers(target, at(target, np.full((200, 1), 0.5)), unit_regions(1), 0)
    walkers.excuses = 3
    while len(rows):
        rows = np.setdiff1d(rows, walkers.advance(rows, 0.8, 3, rng).finished)
    assert walkers.statistics["diverging"].sum() - excused == len(walkers.diverged_at) > 0


def always_reversible(reverse, level):
    yield from ()
    return True


@pytest.mark.parametrize(
    ("case", "owner", "name", "fault"),
    [
        ("plain", Trajectory, "log_ratio", property(lambda path: np.where(path.unstable, -np.inf, 0.0))),
        ("delayed rejection", kernel, "_reversible", always_reversible),
        ("two metrics", Regions, "log_responsibility", lambda self, points, labels: np.zeros(len(points))),
        ("jumps", Regions, "log_responsibility", lambda *_: 0.0),
        ("jumps", Metric, "log_volume", 0.0),
    ],
    ids=["no test", "no way back", "no responsibilities", "no responsibilities in jumps", "no volume"],
)
def test_a_broken_kernel_is_caught(case, owner, name, fault, monkeypatch):
    monkeypatch.setattr(owner, name, fault)
    assert p_value(*CASES[case], moves=4) < SURPRISING
