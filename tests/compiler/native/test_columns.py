"""A table that is split into columns has the values and the gradient of the whole."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmc_infer.compiler.graph import ancestry
from mcmc_infer.compiler.native import columns
from mcmc_infer.compiler.native.compiler import NativeCompilation
from mcmc_infer.compiler.recording import record
from mcmc_infer.compiler.replay import Replay
from tests.compiler.toy import points

ROWS = 400
DATA, CHOSEN = points(ROWS, 3, 1), np.random.default_rng(1).integers(3, size=ROWS)
STEPS = [
    lambda a, b: a * b[:, ::-1],
    lambda a, b: a - b.max(axis=1, keepdims=True),
    lambda a, b: np.exp(a) / np.exp(b).sum(axis=1, keepdims=True),
    lambda a, b: np.cumsum(a, axis=1) + np.cumsum(b.T, axis=0).T,
    lambda a, b: np.where((a > 0).any(axis=1)[:, None] | (b > 1).all(), a, np.prod(b, axis=1)[:, None]),
    lambda a, b: np.where(a > 0.3, np.log(a - 0.3), b[0]),
    lambda a, b: np.column_stack([np.zeros(ROWS), a[:, 1] > 0, b.min(axis=1)]),
    lambda a, b: np.tanh(np.stack([a, b], axis=1)).sum(axis=1) + b.sum(axis=0) / ROWS,
]
TOTALS = [
    np.sum,
    lambda a: np.sum(a[np.arange(ROWS), CHOSEN]),
    lambda a: np.sum(a[CHOSEN, 1]),
    lambda a: np.sum(a[:, 1:]) + (a[:, 0] > 0.5).any(),
]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9)), max_size=3), st.sampled_from(TOTALS))
def test_any_program_has_the_values_of_its_replay_and_their_gradient(steps, total):
    def terms(x, _):
        values = [x[3:, None] + x[:3], DATA * x[:3]]
        for step, other in steps:
            values.append(step(values[-1], values[other % len(values)]))
        return total(np.arctan(values[-1])), np.sum(values[0].sum(axis=1) ** 2) / ROWS

    at, step = points(3, ROWS + 3), 1e-8 * points(3, ROWS + 3, 2)
    program = record(terms, at[0], {})
    replay, found = Replay(program), NativeCompilation(program).gradient(at, {}, 1.0)
    np.testing.assert_allclose(found[:, :2], replay(at, {}), rtol=1e-10, atol=1e-10)
    rise = (replay(at + step, {}) - replay(at - step, {})).sum(axis=1) / 2
    np.testing.assert_allclose(np.vecdot(found[:, 2:], step), rise, rtol=1e-3, atol=1e-11)


def test_a_softmax_likelihood_keeps_no_table():
    def terms(x, _):
        logits = DATA * x
        return [np.sum((logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))[np.arange(ROWS), CHOSEN])]

    split = columns.split_columns(record(terms, np.ones(3), {}))
    assert max(node.size for node in ancestry(split.results)) == ROWS
