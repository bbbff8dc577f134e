import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcmc_infer.differences import StepSearch, differentiate, fit_steps
from mcmc_infer.optimize.lockstep import run


@given(st.lists(st.floats(-15, 15), min_size=1, max_size=5), st.booleans())
def test_a_search_settles_just_short_of_a_jump(exponents, bisect):
    jumps, found = 10.0 ** np.array(exponents), np.zeros(len(exponents))
    search = StepSearch(np.ones(len(jumps)), slack=2, bisect=bisect)
    for rows, sizes in search:
        found[rows], past = sizes, sizes > jumps[rows]
        search.resize(sizes * np.where(past, 1e-4, 1e4), past, ~past)
    assert ((jumps / 2 < found) & (found <= jumps)).all()


@pytest.mark.parametrize(("factor", "last"), [(0.1, 0.003), (10, 700)])
def test_a_search_ends_at_its_limits(factor, last):
    search, tried = StepSearch(np.ones(1), 0.003, 700), []
    for _, sizes in search:
        tried.append(sizes[0])
        search.resize(sizes * factor, np.array([factor < 1]), factor > 1)
    assert (len(tried), tried[-1]) == (4, last)


@given(st.lists(st.floats(-30, 30), min_size=1, max_size=5))
def test_steps_are_fitted_to_the_standard_deviations(exponents):
    sd, origin = 10.0 ** np.array(exponents), np.zeros(len(exponents))
    task = fit_steps(origin, 0.0, np.eye(len(sd)), 0.1, slack=2)
    ratio = run(task, lambda points: -0.5 * np.square(points / sd).sum(axis=1)).scale / (0.1 * sd)
    assert ((ratio >= 0.5) & (ratio <= 2)).all()


@given(st.floats(-20, 20), st.floats(-1, 1))
def test_a_derivative_in_any_units(exponent, phase):
    unit = 10.0**exponent
    value, room, ones = np.array([phase * unit]), np.array([np.inf]), np.ones((1, 1))

    def shifted(rows, steps):
        return np.exp((value[rows] + steps) / unit)[:, None]

    with np.errstate(all="ignore"):
        found, _ = differentiate(shifted, value, (room, room), shifted([0], 0), ones, np.array([1e-8]))
    assert found * unit == pytest.approx(np.exp(phase), rel=1e-6)
