"""A program with its repeated elements merged is the plain function, at less cost."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmc_infer.compiler.native.compiler import NativeCompilation
from mcmc_infer.compiler.recording import record
from mcmc_infer.compiler.replay import Replay
from mcmc_infer.compiler.simplify import simplify
from tests.compiler.toy import points

RNG, ROWS, SIZE = np.random.default_rng(0), 400, 40
GROUP, OTHER, FLAG = (RNG.integers(count, size=ROWS) for count in (30, 3, 2))
DESIGN, DATA, ZEROS = np.eye(3)[OTHER] + FLAG[:, None], RNG.normal(size=ROWS), np.where(FLAG, 0.0, -0.0)


def table(a, b):
    return np.column_stack([np.zeros(ROWS), a, b * FLAG])


STEPS = [
    lambda a, b: a + b * FLAG,
    lambda a, b: np.exp(a / 3) * b,
    lambda a, b: a * DATA,
    lambda a, b: np.copysign(a, ZEROS) + (b > 0),
    lambda a, b: np.where(a > -1, np.sqrt(a + 1), b),
    lambda a, b: np.where(FLAG, a, b[::-1]),
    lambda a, b: np.log(np.exp(table(a, b) - table(a, b).max(axis=1, keepdims=True)).sum(axis=1)),
    lambda a, b: np.cumsum(table(a, b).T, axis=0)[1] + np.sort(table(a, b))[:, 0],
    lambda a, b: np.sin(a[:4, None] * OTHER).sum(axis=1)[OTHER] / 99 + b,
    lambda a, b: np.tanh(table(a, b)[:, None] * [[1], [2]]).max(axis=(1, 2)),
    lambda a, b: np.tanh(DESIGN @ a[:3]) - b,
]
TOTALS = [
    np.sum,
    lambda a: np.sum(DATA * a / 3),
    lambda a: np.sum(np.where(a > -2, FLAG * a - DATA, np.nan)),
    lambda a: -0.5 * np.sum(((1e6 + DATA - (a + 1e6)) / a[0]) ** 2),
    lambda a: np.sum((1 + OTHER) * (a - DATA) ** 2),
    lambda a: np.sum(FLAG * (a - DATA) ** 2),
    lambda a: np.arctan(np.sum(DATA * a)),
    lambda a: np.arctan(np.sum((DATA - a) ** 2)),
]
RECIPES = st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9), st.integers(0, 9)), max_size=4)


def function_of(steps, total):
    def terms(x, _=None):
        values = [x[30:][OTHER], x[GROUP]]
        for step, first, second in steps:
            values.append(step(values[~(first % len(values))], values[second % len(values)]))
        return [total(values[-1])]

    return terms


@settings(max_examples=120, deadline=None, derandomize=True)
@given(RECIPES, st.sampled_from(TOTALS))
def test_values_are_those_of_the_plain_function(steps, total):
    terms, at = function_of(steps, total), points(8, SIZE)
    at[5:, 7] = np.inf, -np.inf, np.nan
    with np.errstate(all="ignore"):
        found, expected = Replay(simplify(record(terms, at[0], {})))(at, {}), np.array([terms(x) for x in at])
    np.testing.assert_allclose(found[:5], expected[:5], rtol=1e-9, atol=1e-9)
    answered = np.isfinite(found)  # NaN is left to a plain call
    np.testing.assert_allclose(found[answered], expected[answered], rtol=1e-9, atol=1e-9)
    assert not (np.isinf(found) & np.isfinite(expected)).any()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(RECIPES, st.sampled_from(TOTALS))
def test_gradients_are_those_of_the_program_as_recorded(steps, total):
    at = points(8, SIZE) / 2
    with np.errstate(all="ignore"):
        program = record(function_of(steps, total), at[0], {})
    found, expected = (NativeCompilation(x).gradient(at, {}, 1.0) for x in (simplify(program), program))
    rows = np.isfinite(expected[:, 0])
    np.testing.assert_allclose(found[rows], expected[rows], rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(
    "total",
    [
        lambda x, group, flag, y: np.sum(((y - (x[group] + x[300:][group] * flag)) / x[-1]) ** 2),
        lambda x, group, flag, y: np.sum(y * x[group] - np.exp(x[group] + x[-1] * flag)),
        lambda x, group, flag, y: np.sum(np.logaddexp(0, np.sign(y) * (np.eye(4)[group % 4] @ x[:4]))),
    ],
)
def test_the_cost_follows_the_distinct_rows(total):
    def cost(copies):
        rows = np.arange(1200 * copies)
        data = rows % 300, rows // 300 % 2, points(1, len(rows))[0]
        return simplify(record(lambda x, _: [total(x, *data)], np.ones(601), {})).elements

    assert cost(20) == cost(4)


@pytest.mark.parametrize("rows", [np.s_[5:30], np.array([[7, 3], [3, 50]])])
def test_only_the_rows_of_a_product_that_are_read_are_computed(rows):
    def terms(x, _=None):
        return [np.sum(np.sin((x[0] * np.convolve(x, DATA[:100]) / x[1])[rows]))]

    at = points(3, SIZE)
    program = simplify(record(terms, at[0], {}))
    np.testing.assert_allclose(Replay(program)(at, {}), [terms(x) for x in at])
    assert [node.size for node in program.steps if node.operation == "project"] == [DATA[rows].size]
