"""A program whose like operations are made as one has the values and the gradient that it had."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmc_infer.compiler.native import batching
from mcmc_infer.compiler.native.compiler import NativeCompilation
from mcmc_infer.compiler.recording import record
from tests.compiler.expressions import compare
from tests.compiler.toy import points

DATA = points(9, 9, 1)
STEPS = [
    lambda a, b: a * b[::-1] + 1,
    lambda a, b: np.sqrt(1 + a * a) / np.sum(np.exp(b / 9)),
    lambda a, b: np.where(a > 0, np.sqrt(a), b[0]),
    lambda a, b: np.where(a[0] < 9, a, -np.inf) * (b > 0),
    lambda a, b: a + (np.log(b) > 0) + np.floor(np.sqrt(abs(b) * (b > 0))),
    lambda a, b: np.append(a[1:], b[0] > 0) * DATA[0, : len(a)],
    lambda a, b: np.sum(a[:, None] * b, axis=0) - np.max(a),
    lambda a, b: DATA[: len(a), : len(a)] @ a + np.tanh(b[-1]),
]


def always_batch(monkeypatch):
    monkeypatch.setattr(batching, "FEWEST_OPERATIONS", 0)
    monkeypatch.setattr(batching, "GAIN", 0)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(STEPS), min_size=1, max_size=3), min_size=1, max_size=2))
def test_groups_of_unequal_sizes_and_steps_keep_their_gradient(recipes):
    def terms(x, _):
        totals = []
        for group, part in enumerate(np.split(x[1:], [1, 4, 7])):
            values = [part * x[0], part]
            for step in recipes[group % len(recipes)]:
                values.append(step(values[-1], values[-2]))
            totals.append(np.sum(values[-1]))
        return sum(totals), totals[0]

    at = points(8, 13)
    with np.errstate(all="ignore"):
        program = record(terms, at[0], {})
    expected = NativeCompilation(program).gradient(at, {}, 0.5)
    with pytest.MonkeyPatch.context() as monkeypatch:
        always_batch(monkeypatch)
        found = NativeCompilation(program).gradient(at, {}, 0.5)
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.slow
def test_random_expressions_agree_with_numpy(monkeypatch):
    always_batch(monkeypatch)
    for seed in range(1, 5):
        assert not compare(seed, back_ends=["LLVM"])[1]


def test_the_length_of_a_program_does_not_grow_with_its_groups():
    def length(groups):
        def terms(x, _):
            paths = [[start] for start in x]
            for path in paths:
                for step in range(1, 9):
                    path.append(np.tanh(np.sum(np.stack(path) * DATA[0, :step])))
            return [np.sum(np.stack([path[-1] for path in paths]))]

        return len(batching.batch_operations(record(terms, np.ones(groups), {})).steps)

    assert length(40) == length(80) < 200
