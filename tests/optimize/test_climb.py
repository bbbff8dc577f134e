import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcmc_infer.optimize.gradient import ascend_by_gradient
from mcmc_infer.optimize.lockstep import run, together
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.newton import Effort, ascend


def top_of(function, start, effort=Effort(tolerance=1e-8)):  # noqa: B008
    start = np.asarray(start, dtype=float)
    return run(ascend(Mode(start, function(start[None])[0], np.eye(len(start))), effort), function)


def random_gaussian(seed, dimension, decades):
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.uniform(-decades, decades, dimension)
    root = units[:, None] * (np.eye(dimension) + 0.8 * np.tril(rng.standard_normal((dimension, dimension)), -1))
    centre, inverse = 30 * units * rng.standard_normal(dimension), np.linalg.inv(root / units[:, None]) / units
    return centre, inverse


@given(st.integers(0, 1000), st.integers(1, 9))
def test_finds_a_gaussian_and_its_covariance_in_any_units(seed, dimension):
    centre, inverse = random_gaussian(seed, dimension, decades=12)
    top = top_of(lambda points: -0.5 * np.square((points - centre) @ inverse.T).sum(axis=1), np.zeros(dimension))
    assert np.abs(inverse @ (top.point - centre)).max() < 1e-3
    assert np.linalg.svd(inverse @ top.cov_factor)[1] == pytest.approx(1, abs=0.01)


@given(st.integers(0, 1000), st.integers(1, 9))
def test_a_gradient_gives_the_same_peak(seed, dimension):
    centre, inverse = random_gaussian(seed, dimension, decades=6)

    def function(points):
        offsets = (points - centre) @ inverse.T
        return np.column_stack([-0.5 * np.square(offsets).sum(axis=1), -offsets @ inverse])

    start = Mode(np.zeros(dimension), function(np.zeros((1, dimension)))[0, 0], np.ones(dimension))
    top = run(ascend_by_gradient(start, Effort(tolerance=1e-8)), function, (1 + dimension,))
    assert np.abs(inverse @ (top.point - centre)).max() < 1e-3
    assert np.linalg.svd(inverse @ top.cov_factor)[1] == pytest.approx(1, abs=0.01)


def test_follows_a_curved_valley():
    top = top_of(lambda p: -100 * (p[:, 1] - p[:, 0] ** 2) ** 2 - (1 - p[:, 0]) ** 2, [-1.2, 1], Effort(1e-10, 1e-3))
    assert top.point == pytest.approx([1, 1], abs=1e-3)


def test_slides_along_a_wall():
    def walled(points):
        x, y = points.T
        return np.where(x > 0, -0.5 * ((x + 3) ** 2 + (y - 2 * x - 5) ** 2), -np.inf)

    assert top_of(walled, [4, -20]).point == pytest.approx([0, 5], abs=0.01)


def test_climbs_in_lockstep_share_their_batches():
    batches = []

    def function(points):
        batches.append(len(points))
        return -np.cosh(points - 3).sum(axis=1)

    starts = [Mode(point, function(point[None])[0], np.eye(2)) for point in np.linspace([-2, 0], [5, 6], 20)]
    batches.clear()
    tops = run(together(ascend(start, Effort(1e-8)) for start in starts), function)
    assert np.array([top.point for top in tops]) == pytest.approx(3, abs=1e-3)
    assert len(batches) < 40


@pytest.mark.parametrize("reach", [[0.5, 0.5], [0.5, np.inf], [np.inf, np.inf]])
def test_a_trust_region_does_not_stop_a_climb_short(reach):
    def function(points):
        return -((points[:, 0] - 9) ** 2) - points.sum(axis=1) ** 2

    assert top_of(function, [0, 0], Effort(1e-8, reach=np.array(reach))).point == pytest.approx([9, -9], abs=1e-3)


def test_a_nearly_flat_direction_does_not_spoil_the_step_in_a_trust_region():
    def function(points):
        return -(points[:, 0] ** 2) + points[:, 1] / 100 - (points[:, 1] / 30) ** 10

    free, held = (top_of(function, [3, 0], Effort(iterations=1, reach=reach)) for reach in (None, np.full(2, 5.0)))
    assert abs(held.point[0]) < 0.5 and abs(free.point[0]) > 2
