"""Wherever a trace could silently differ from plain calls, it is either right or refused."""

import ctypes
import math

import numpy as np
import pytest
from scipy import interpolate, optimize, sparse, special, stats

from mcmc_infer.target.inspection import inspect_trace
from mcmc_infer.target.traced import compile_space, replay_space
from mcmc_infer.target.verification import TraceError
from tests.compiler.toy import points
from tests.target.toy import ToySpace, each_compiler, each_evaluator

AT = points(8, 2)
DATA = np.arange(5.0)


def assert_same(build, log_likelihood, at=AT):
    space = ToySpace(log_likelihood, 2)
    found = build(space, AT, {}).evaluate(at, {}).terms[:, 1]
    np.testing.assert_allclose(found, space.evaluate(at, {}).terms[:, 1])
    return found


def accumulate(x, total=DATA.copy()):  # noqa: B008
    total += x[0]
    return x[1]


@pytest.mark.parametrize(
    ("function", "source", "fix"),
    [
        (lambda x: np.diff(x[x > -9]).sum(), "x[x > -9]", "np.where"),
        (lambda x: np.linalg.svd(x[None])[1].sum(), "np.linalg.svd", "ufuncs"),
        (lambda x: np.sum(x * np.ma.array([1, 2], mask=[0, 1])), "np.ma", "masked entries"),
    ],
)
def test_an_obstacle_names_its_line_and_a_fix(function, source, fix):
    space = ToySpace(function, 2)
    obstacle = inspect_trace(space, AT[0], {}).obstacle
    assert obstacle.file == __file__ and source in obstacle.source and fix in obstacle.fix
    with pytest.raises(TraceError, match=f"line {obstacle.line}"):
        compile_space(space, AT, {})


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: optimize.ridder(lambda t: t - x[0], -9, 9), "scipy.optimize.ridder cannot"),
        (lambda x: math.erf(x[0]) + math.frexp(x[1])[0], "math.frexp cannot"),
        (lambda x: np.frombuffer(x)[0], "TypeError"),
        (lambda x: stats.norm.moment(2, x[0]), "scipy.stats.norm.moment cannot"),
        (lambda x: ctypes.c_double(x[0]).value, "ctypes.c_double cannot"),
        (lambda x: interpolate.make_interp_spline(DATA + x[0], DATA, k=1)(1.0), "knots"),
        (lambda x: special.logsumexp(DATA.astype("f4"), b=x[0] ** 2), "float32"),
        (lambda x: np.sort(x * 1j).real[0], "complex number"),
        (lambda x: (x[0] * sparse.eye(2)).sum(), "sparse matrix's entries"),
        (lambda x: np.float32(x[0]), "numpy.float32 cannot"),
        (lambda x: np.array(x, order="F")[0], "numpy.array with these arguments cannot"),
        (accumulate, "outlives the call"),
    ],
)
def test_an_obstacle_names_its_own_cause(function, cause):
    assert cause in inspect_trace(ToySpace(function, 2), AT[0], {}).obstacle.reason


def test_a_swallowed_exception_stops_the_trace():
    def careful(x):
        try:
            return math.frexp(x[0])[0]
        except Exception:
            return 0.0

    assert "math.frexp" in inspect_trace(ToySpace(careful, 2), AT[0], {}).obstacle.source


def test_type_tests_take_the_plain_branch():
    def typed(x):
        return x[0] * (np.isscalar(x[0]) + 2 * isinstance(x[0], float) + 4 * isinstance(x, np.ndarray) + np.isscalar(x))

    np.testing.assert_allclose(assert_same(replay_space, typed), 7 * AT[:, 0])


@each_evaluator
def test_data_changed_after_tracing_fails_the_next_check(build):
    data = DATA.copy()
    evaluator = build(ToySpace(lambda x: -np.sum((data - x[0]) ** 2), 2), AT, {})
    data[3] += 0.001
    with pytest.raises(TraceError, match="changed since") as caught:
        evaluator.verify(AT, {})
    assert caught.value.calls >= len(AT)


@each_evaluator
def test_an_index_out_of_range_raises_as_in_numpy(build):
    evaluator = build(ToySpace(lambda x: (x[0] * DATA)[(x[1] * 0.9).astype(int)] + x[1], 2), AT, {})
    with pytest.raises(IndexError):
        evaluator.evaluate(np.array([[1.0, 9.0]]), {})
    assert "IndexError" in inspect_trace(ToySpace(lambda x: x[np.array([0, 2])].sum(), 2), AT[0], {}).obstacle.reason


@each_evaluator
def test_a_failed_cholesky_is_left_to_the_plain_call(build):
    def fragile(x):
        return np.nansum(np.linalg.cholesky(np.eye(2) * (x[0] + 5)))

    def catching(x):
        try:
            return fragile(x)
        except np.linalg.LinAlgError:
            return -7.0

    at = np.array([[0.0, 0.0], [-6.0, 0.0], [1.0, 0.0]])
    assert np.isnan(assert_same(build, fragile, at)).tolist() == [False, True, False]
    assert assert_same(build, catching, at)[1] == -7.0


@each_compiler
def test_the_branch_that_where_drops_leaves_the_gradient_finite(build):
    space = ToySpace(lambda x: np.where(x[0] > 0, x[1] * np.sqrt(x[0]), x[1]), 2)
    _, gradient = build(space, AT, {}).gradient(np.array([[-4.0, 3.0], [4.0, 3.0]]), {}, 0.0)
    np.testing.assert_allclose(gradient, [[4.0, -2.0], [-3.25, -1.0]])


@each_compiler
def test_softplus_has_the_right_derivative_at_zero(build):
    compiled = build(ToySpace(lambda x: np.logaddexp(0, x[0]) + np.logaddexp(x[0], x[1]), 2), AT, {})
    np.testing.assert_allclose(compiled.gradient(np.zeros((1, 2)), {}, 0.0)[1], [[1.0, 0.5]])


@pytest.mark.parametrize("step", [np.floor, lambda x: np.where(x < DATA, 1.0, 0.0).sum()])
def test_a_staircase_gives_values_but_no_gradient(step):
    space = ToySpace(lambda x: x[0] - step(x[1]), 2)
    assert_same(replay_space, space.log_likelihood)
    with pytest.raises(TraceError, match=r"x\[1\] only through steps"):
        compile_space(space, AT, {})


def test_a_wrong_traced_gradient_is_refused():
    from jax import lax

    space = ToySpace(lambda x: x[0] + lax.stop_gradient(x[1]), 2)
    with pytest.raises(TraceError, match=r"disagrees .* x\[1\]"):
        compile_space(space, AT, {})


def test_a_boundary_is_not_a_staircase():
    bounded = ToySpace(lambda x: np.where(x[1] < 5, x[0], -np.inf), 2)
    assert inspect_trace(bounded, AT[0], {}).gradient_obstacle is None
