import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcmc_infer.explore.profile import Profile, Slice, maximise
from mcmc_infer.optimize.lockstep import run
from mcmc_infer.optimize.newton import Effort

FREE = np.array([False, True])


class UnitSteps(Profile):
    def predict(self):
        return self.last.point[None] + [1.0, 0.0]

    def judge(self, guess, found):
        self.finished = found.log_density == -np.inf
        return not self.finished


@given(st.floats(-2, 2), st.floats(-1, 1))
def test_the_slices_of_a_curved_funnel_give_its_marginal_density_up_to_a_boundary(bend, widening):
    def log_density(points):
        x, y = points.T
        return np.where(x < 3.5, -x - 0.5 * ((y - bend * x**2) * np.exp(-widening * x)) ** 2, -np.inf)

    profile = UnitSteps(Slice(np.zeros(2), 0.0, np.eye(1), FREE), Effort(1e-8))
    run(profile.follow(), log_density)
    x = np.arange(1.0, 4)
    assert np.array([one.point for one in profile.slices]) == pytest.approx(np.c_[x, bend * x**2], abs=0.01)
    assert [one.mode.log_mass for one in profile.slices] == pytest.approx(
        (widening - 1) * x + 0.5 * np.log(2 * np.pi), abs=1e-3
    )


def test_a_tether_holds_a_slice_with_no_maximum_and_is_left_out_of_its_density():
    found = run(maximise(Slice(np.zeros(2), 0.0, np.eye(1), FREE), Effort(1e-8), tether=3.0), lambda p: p[:, 1])
    assert [found.point[1], found.log_density, found.mode.widths[0]] == pytest.approx([9, 9, 3], abs=1e-3)
