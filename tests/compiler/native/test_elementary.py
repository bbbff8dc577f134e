"""The vector instructions give NumPy's results, at ordinary numbers and at every edge."""

import numpy as np
import pytest
from scipy import special

from mcmc_infer.compiler.native import elementary, ufuncs
from mcmc_infer.compiler.native.compiler import NativeCompilation
from mcmc_infer.compiler.recording import record

EDGES = np.array([0, 5e-324, 1e-310, 2.3e-308, 1e-17, 0.5, 1, 1 + 2e-16, 2.5, 708.5, 709.7, 709.9, 745, 746, 1.7e308])
EDGES = np.concatenate([EDGES, -EDGES, [np.inf, -np.inf, np.nan]])
RNG = np.random.default_rng(0)
ORDINARY = np.concatenate([RNG.normal(size=20_000) * 10.0 ** RNG.uniform(-20, 3, 20_000), RNG.uniform(0.5, 2, 5_000)])
DATA = np.arange(-20, 20) / 4
COMPOSED = [np.hypot, np.reciprocal, special.expit, special.log_expit, special.xlogy, special.xlog1py]
TABLES = [*elementary.ARITHMETIC, *elementary.TESTS, *elementary.LONG]
CALLED = [np.power, np.arctan2, np.sin, np.tanh, np.expm1, special.gammaln, special.betaln, special.log_ndtr]


def compiled(function, points):
    program = record(lambda x, _: [function(*x)], np.ones(points.shape[1]), {})
    return NativeCompilation(program).values(points, {})[:, 0]


@pytest.mark.parametrize("function", TABLES + COMPOSED + CALLED, ids=lambda function: function.__name__)
def test_a_function_equals_numpys(function):
    edges = np.stack(np.meshgrid(*[EDGES] * function.nin), axis=-1).reshape(-1, function.nin)
    points = np.concatenate([edges, np.column_stack([ORDINARY, ORDINARY[::-1]])[:, : function.nin]])
    if function is np.hypot:  # C makes it infinite even beside NaN
        points = points[~np.isnan(points).any(axis=1)]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(function, points), function(*points.T), rtol=1e-15, atol=1e-307)


@pytest.mark.parametrize(("capsule", "stages"), [(ufuncs.CAPSULE, 1), (b"another layout", 3)])
def test_a_ufunc_is_called_from_the_kernel_only_if_numpy_hands_out_its_loop(capsule, stages, monkeypatch):
    monkeypatch.setattr(ufuncs, "CAPSULE", capsule)
    monkeypatch.setattr(elementary, "find_loop", ufuncs.find_loop.__wrapped__)
    native = NativeCompilation(record(lambda x, _: [special.erf(2 * x) + 1], np.ones(1), {}))
    np.testing.assert_array_equal(native.values(EDGES[:5, None], {})[:, 0], special.erf(2 * EDGES[:5]) + 1)
    assert len(native._runner(False).stages) == stages


@pytest.mark.parametrize(
    "power", [lambda x: x**DATA, lambda x: abs(DATA) ** x, lambda x: DATA**x], ids=["to data", "of data", "of any sign"]
)
def test_many_powers_lose_at_most_three_digits(power):
    points = np.concatenate([EDGES, ORDINARY[::50]])[:, None]
    with np.errstate(all="ignore"):
        found = NativeCompilation(record(lambda x, _: [power(x)], np.ones(1), {})).values(points, {})
        np.testing.assert_allclose(found, power(points), rtol=2e-13, atol=1e-307)


def test_powers_of_whole_numbers_are_exact():
    bases = np.arange(1.0, 50)
    program = record(lambda x, _: [bases ** np.floor(x)], np.ones(1), {})
    np.testing.assert_array_equal(NativeCompilation(program).values(np.array([[3.5]]), {})[0], bases**3)


def test_exp_keeps_subnormal_results():
    points = np.linspace(-745, -708, 50)[:, None]
    np.testing.assert_allclose(compiled(np.exp, points), np.exp(points[:, 0]), rtol=1e-15, atol=5e-324)
