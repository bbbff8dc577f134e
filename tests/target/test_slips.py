"""What a whole run makes of slips, and what watching leaves as it was."""

import enum
import functools
import math

import emcee
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import stats

import mcmc_infer as mi
from mcmc_infer.model.watch.proxies import MOST_OPERATIONS, Watcher
from tests.agreement import assert_agrees

x = np.linspace(-1, 1, 20)
y = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.3, 20)
column = y.reshape(-1, 1)
LINE = {"a": mi.Normal(0, 10), "b": mi.Normal(0, 10)}
SQUARE = {"a": mi.Uniform(0, 1), "b": mi.Uniform(0, 1)}
SCALE = {"s": mi.HalfNormal(10)}
outlier = np.r_[np.tile([-1.0, 1.0], 800), 120]
sample = functools.partial(mi.sample, seed=1, ess=400)


def score(mean, data):
    return -0.5 * np.sum((data - mean) ** 2)


WITH_A_COLUMN = {
    "log_likelihood": lambda: mi.Model(LINE, log_likelihood=lambda b, y: score(b * x, y), inputs={"y": column}),
    "data": lambda: mi.Model(LINE, log_likelihood=lambda b, data: score(b * x, data), data=column),
    "log_prior": lambda: mi.Model(LINE, log_prior=lambda b: score(b * x, column)),
    "args": lambda: mi.Model.from_log_density(lambda t, y: score(t[0] * x, y), [1.0], ["b"], args=(column,)),
    "kwargs": lambda: mi.Model.from_log_density(lambda t, y: score(t[0] * x, y), [1.0], kwargs={"y": column}),
    "likelihood": lambda: mi.Model(LINE, lambda b: mi.Normal(score(b * x, column), 1), data=[0.0]),
    "likelihoods": lambda: mi.Model(LINE, {"z": lambda b: mi.Normal(score(b * x, column), 1)}, data={"z": [0.0]}),
    "prior": lambda: mi.Model({"b": mi.Normal(0, 1), "c": lambda b: mi.Normal(score(b * x, column), 1)}),
    "vectorised": lambda: mi.Model(
        LINE, log_likelihood=lambda b: -np.sum((column - x - b[:, None, None]) ** 2, axis=(1, 2)), vectorized=True
    ),
    "vectorised loop": lambda: mi.Model(
        LINE, log_likelihood=lambda b: np.array([score(one * x, column) for one in b]), vectorized=True
    ),
}


@pytest.mark.parametrize("name", WITH_A_COLUMN)
def test_every_function_of_a_model_is_watched(name):
    with pytest.raises(mi.ModelError, match=r"column of shape \(20, 1\).*`return -0.5|column - x.*ravel"):
        sample(WITH_A_COLUMN[name]())


def poisson_line(counts):
    n, at = pd.Series(counts), pd.Series(x)
    return mi.Model(LINE, log_likelihood=lambda a, b: (n * np.log(a + b * at) - (a + b * at)).sum())


def test_terms_skipped_at_the_draws_are_named():
    with pytest.raises(mi.ModelError, match=r"at the draw a=.*NaN.*skips \d+ of 20 terms"):
        sample(mi.Model({"a": mi.Normal(1.4, 0.2)}, log_likelihood=lambda a: np.nansum(0.01 * np.sqrt(a + x))))


def test_terms_skipped_only_far_from_the_mass_are_harmless():
    assert_agrees(sample(poisson_line(np.full(20, 30.0))), "b", 0)


def by_math(s):
    return 1600 * (-0.5 / s**2 - math.log(s)) + math.log(math.exp(-0.5 * (120 / s) ** 2) / s)


def guarded(s):
    density = stats.norm.pdf(120, 0, s)
    return 1600 * (-0.5 / s**2 - np.log(s)) + np.log(density) if density > 0 else -np.inf


UNDERFLOWS = {
    "exp": lambda s: np.log(np.exp(-0.5 * (outlier / s) ** 2) / s),
    "pdf": lambda s: np.log(stats.norm.pdf(outlier, 0, s)).sum(),
    "mixture": lambda s: np.log(0.9 * np.exp(-0.5 * (outlier / s) ** 2) / s + 0.1 * np.exp(-50 * outlier**2)),
    "product": lambda s: np.log(np.prod(np.exp(-0.5 * (outlier[:1486] / s) ** 2) / s)),
    "product that is always 0": lambda s: np.log(np.prod(np.exp(-0.5 * (outlier / s) ** 2) / s)),
    "float32": lambda s: np.log(np.exp(-0.5 * (outlier.clip(max=17) / s) ** 2).astype(np.float32) / np.float32(s)),
    "math": by_math,
    "guarded": guarded,
}


@pytest.mark.parametrize("name", UNDERFLOWS)
def test_a_false_boundary_is_named(name):
    with pytest.raises(mi.ModelError, match=r"underflows.*test_slips.py, line.*Work in logs"):
        sample(mi.Model(SCALE, log_likelihood=UNDERFLOWS[name]))


def gaussian(z):
    return np.exp(-0.5 * z**2)


HARMLESS = {
    "far from the mass": (lambda m: np.log(gaussian(m - 1)), 1),
    "negligible component": (lambda m: np.log(gaussian(m - 1) + gaussian(m - 500)), 1),
    "tiny, but clear of the boundary": (lambda m: np.log(1e-300 * gaussian(m - 1)), 1),
    "a floor": (lambda m: np.log(gaussian(m - 1)) + np.log(gaussian(m - 500) + 1e-300), 1),
    "a true boundary": (lambda m: np.log(1e-290 * (gaussian(m) + gaussian(m - 500)) * (m > 0)), (2 / np.pi) ** 0.5),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_underflow_runs(name):
    function, mean = HARMLESS[name]
    assert_agrees(sample(mi.Model({"m": mi.Uniform(-100, 100)}, log_likelihood=function)), "m", mean)


BOOLEANS = {
    "NumPy's": {"log_prior": lambda a, b: a + b < 1},
    "Python's": {"log_prior": lambda a, b: float(a) < float(b)},
    "and": {"log_likelihood": lambda a, b: a < b and -a},
    "terms": {"log_likelihood": lambda a, b: a * x < b},
    "list": {"log_prior": lambda a, b: [a < b, b < 0.9]},
    "series": {"log_likelihood": lambda a, b: a * pd.Series(x) < b},
    "vectorised": {"log_prior": lambda a, b: a < b, "vectorized": True},
}


@pytest.mark.parametrize("name", BOOLEANS)
def test_a_boolean_is_no_log_density(name):
    with pytest.raises(mi.ModelError, match=r"boolean.*np.where"):
        sample(mi.Model(SQUARE, **BOOLEANS[name]))


def positive(theta):
    return theta[..., 0] > 0


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_boolean_prior_is_no_term_of_a_log_density(vectorized):
    model = mi.Model.from_log_density(lambda t: positive(t) - t[..., 0] ** 2, [0.5], vectorized=vectorized)
    with pytest.raises(mi.ModelError, match=r"boolean.*positive.*np.where"):
        sample(model)


def test_a_boolean_is_no_log_pdf():
    with pytest.raises(mi.ModelError, match=r"boolean.*np.where"):
        sample(mi.Model({"a": mi.Density(lambda a: a > 0)}, log_likelihood=lambda a: -(a**2)))


def test_a_renumbered_series_is_named():
    at, short = pd.Series(x), pd.Series(y).drop([3, 11]).reset_index(drop=True)
    with pytest.raises(mi.ModelError, match=r"index only numbers its rows 0 to 17.*x\[y.index\]"):
        sample(mi.Model(LINE, log_likelihood=lambda a, b: -((short - a - b * at) ** 2).sum()))


@pytest.mark.parametrize("constraint", [lambda a, b: np.log(a + b < 1), lambda a, b: 0 if a + b < 1 else -np.inf])
def test_a_constraint_in_logs_runs(constraint):
    assert_agrees(sample(mi.Model(SQUARE, log_prior=constraint)), "a", 1 / 3)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: -np.sum((np.exp(1j * y) - a) ** 2),
        lambda a: -((np.exp(1j * y) - a) ** 2),
        lambda a: -(float(a - 0.5) ** 0.5),
    ],
)
def test_a_complex_log_likelihood_is_named(function):
    with pytest.raises(mi.ModelError, match="complex number"):
        sample(mi.Model({"a": mi.Uniform(0, 1)}, log_likelihood=function))


@pytest.mark.parametrize(
    "function", [lambda a: -50 * (a - 3) ** 2 + 1e-9 * float(a) ** 0.5, lambda a: -50 * (a - 3) ** 2 + 0j]
)
def test_a_value_that_is_real_at_the_mass_runs(function):
    assert_agrees(sample(mi.Model({"a": mi.Uniform(-9, 9)}, log_likelihood=function)), "a", 3)


VECTORISED_RESULTS = {
    "numbers": lambda lp, blob: lp,
    "one column": lambda lp, blob: lp[:, None],
    "columns": lambda lp, blob: np.column_stack([lp, blob, blob]),
    "list": lambda lp, blob: list(lp),
    "tuple of numbers": lambda lp, blob: tuple(lp),
    "list of tuples": lambda lp, blob: list(zip(lp, blob, strict=True)),
    "tuple of tuples": lambda lp, blob: tuple(zip(lp, blob, strict=True)),
    "list of lists": lambda lp, blob: [[one, other] for one, other in zip(lp, blob, strict=True)],
    "list of arrays": lambda lp, blob: list(np.c_[lp, blob]),
    "ragged blobs": lambda lp, blob: [[one, "text", blob] for one in lp],
    "objects": lambda lp, blob: np.array([(one, None) for one in lp], dtype=object),
}


@pytest.mark.parametrize("name", VECTORISED_RESULTS)
@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_vectorised_results_are_read_as_emcee_reads_them(name, count):
    def log_prob(theta):
        return VECTORISED_RESULTS[name](-np.sum(theta**2, axis=1), theta[:, 0])

    points = np.random.default_rng(count).normal(size=(count, 2))
    expected, _ = emcee.EnsembleSampler(4, 2, log_prob, vectorize=True).compute_log_prob(points)
    model = mi.Model.from_log_density(log_prob, [0, 0], vectorized=True)
    assert_array_equal(model.likelihood.total({"theta": points}), expected)


def test_vectorised_blobs_do_not_move_the_posterior():
    model = mi.Model.from_log_density(lambda t: np.stack([-(t[:, 0] ** 2), t[:, 0]], 1), [0], ["m"], vectorized=True)
    assert_agrees(sample(model), "m", 0)


CALLS, LAST = 0, None


def test_watched_calls_are_counted_and_keep_their_side_effects():
    global CALLS
    CALLS, seen, calls, last = 0, [], 0, None

    def log_likelihood(b):
        global CALLS, LAST
        nonlocal calls, last
        CALLS, calls, last, LAST = CALLS + 1, calls + 1, b * x, b * y
        seen.append(last)
        return score(last, y)

    assert sample(mi.Model(LINE, log_likelihood=log_likelihood)).calls == CALLS == calls == len(seen)
    assert {type(one) for one in (*seen, last, LAST)} == {np.ndarray}


def test_a_function_that_watching_breaks_runs():
    def log_likelihood(m):
        return -((m - memoryview(y)[0]) ** 2)

    with pytest.raises(TypeError):
        Watcher(lambda operation: None).run(log_likelihood, 1.0)
    assert_agrees(sample(mi.Model({"m": mi.Flat()}, log_likelihood=log_likelihood)), "m", y[0])


def test_a_long_loop_is_watched_only_so_far():
    seen = []
    watcher = Watcher(seen.append)
    assert watcher.run(lambda: sum([y[0] for _ in range(2 * MOST_OPERATIONS)])) == pytest.approx(2 * len(seen) * y[0])
    assert not watcher.complete


class Mode(enum.Enum):
    FAST = 1


def test_identity_types_and_exceptions_are_as_ever():
    mode = Mode.FAST

    def function(theta):
        try:
            np.linalg.cholesky(-np.eye(2))
        except np.linalg.LinAlgError:
            with np.errstate(all="ignore"):
                kinds = type(theta) is np.ndarray, isinstance(theta, np.ndarray), not isinstance(theta, list | float)
                return [mode is Mode.FAST, *kinds, not hasattr(np.sum, "__len__"), f"{theta}" == "[0. 0.]"]

    assert Watcher(lambda operation: None).run(function, np.zeros(2)) == [True] * 6


STEPS = [
    lambda v, c: c * v + y,
    lambda v, c: c - v[::-1] / 3,
    lambda v, c: np.where(v > c, v, np.tanh(v)),
    lambda v, c: np.cumsum(v) % 2 if v.mean() > c else abs(v) ** 0.5,
    lambda v, c: np.array([math.sin(one) for one in v], dtype=np.float32),
    lambda v, c: np.minimum(v, c, out=np.empty_like(v)),
    lambda v, c: (pd.Series(v) * c).to_numpy(),
    lambda v, c: stats.norm(c).cdf(v),
]


@given(st.lists(st.sampled_from(STEPS), max_size=8), st.floats(-2, 2))
def test_a_watched_call_gives_the_bits_of_a_plain_one(steps, number):
    def function(value, number):
        for step in steps:
            value = step(value, number)
        return value

    watched = Watcher(lambda operation: None).run(function, x, np.float64(number))
    assert type(watched) is np.ndarray
    assert_array_equal(watched, function(x, np.float64(number)), strict=True)
