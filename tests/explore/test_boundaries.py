import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmc_infer as mi
from mcmc_infer.explore.boundaries import BoundaryFinder
from mcmc_infer.explore.survey import survey
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.target import Target

AXES = np.array([0])


def target_of(log_density):
    """No trace reads a buffer, so the guards stay hidden."""
    return Target.of(
        mi.Model.from_log_density(lambda theta: log_density(np.frombuffer(theta.tobytes())[0]), [0.5]).space
    )


def peak_at(target, position, width):
    point = np.array([position])
    return Mode(point, target.log_density(point[None])[0], np.array([[width]]))


@given(st.integers(-99, 99), st.integers(1, 9), st.integers(-6, 6), st.sampled_from([-np.inf, np.nan, -1e10]))
def test_round_bounds_near_the_peak_are_found_exactly(start, length, decade, impossible):
    lower, upper = float(f"{start}e{decade}"), float(f"{start + length}e{decade}")
    target = target_of(lambda x: 0.0 if lower < x < upper else impossible)
    (found,) = BoundaryFinder().near(target, peak_at(target, lower + 0.37 * (upper - lower), upper - lower))
    assert found.tolist() == [lower, upper]


@given(st.floats(0.5, 1e5))
def test_the_room_reaches_nearly_to_a_boundary_however_far(distance):
    target = target_of(lambda x: -0.5 * x * x if x < distance else -np.inf)
    below, above = BoundaryFinder().room(target, peak_at(target, 0.0, 1.0), AXES)[:, 0]
    assert below == np.inf
    assert 0.75 * distance < above <= distance * (1 + 1e-15)
    assert distance < 6 or target.ledger.calls <= 20


def test_a_zero_of_the_density_does_not_end_the_room():
    target = target_of(lambda x: np.log(x * x) - 0.5 * x * x if abs(x) < 50 else -np.inf)
    finder, peak = BoundaryFinder(), peak_at(target, 1.4, 0.7)
    assert finder.near(target, peak)[0, 0] == 0
    assert finder.room(target, peak, AXES)[:, 0] == pytest.approx([51.4, 48.6], rel=0.2)


def test_each_mode_has_its_own_boundaries():
    target = target_of(lambda x: 0.0 if 2 < x < 3 or 7 < x < 9 else -np.inf)
    finder = BoundaryFinder()
    assert finder.near(target, peak_at(target, 2.4, 0.3)).tolist() == [[2, 3]]
    assert finder.near(target, peak_at(target, 8.1, 0.3)).tolist() == [[7, 9]]


def test_the_search_hands_on_its_boundaries_at_no_further_cost():
    target = target_of(lambda x: 3 * np.log(x - 0.25) - x if x > 0.25 else -np.inf)
    search = survey(target, np.array([[1.0]]), np.random.default_rng(1))
    calls = target.ledger.calls
    assert search.boundaries.near(search.target, search.modes[0]).tolist() == [[0.25, np.inf]]
    assert target.ledger.calls == calls
