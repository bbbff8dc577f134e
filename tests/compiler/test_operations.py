"""Each spelling gives NumPy's own values when replayed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from mcmc_infer.compiler.recording import record
from mcmc_infer.compiler.replay import Replay
from tests.compiler.spellings import SPELLINGS, run, spellings
from tests.compiler.toy import points


@pytest.mark.parametrize("spelling", [spelling for kind in SPELLINGS for spelling in spellings(kind)])
def test_replay_equals_numpy(spelling):
    at = points(130, 6)
    program = record(lambda x, _: [run(spelling, x)], at[0], {})
    assert program.results[0].shape == np.shape(run(spelling, at[0]))
    expected = [np.ravel(run(spelling, point)) for point in at[::13]]
    np.testing.assert_allclose(Replay(program)(at, {})[::13], expected, rtol=1e-10, atol=1e-12)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(basic_indices((2, 3, 4), allow_newaxis=True), basic_indices((2, 3, 4)), st.floats(-2, 2))
def test_writes_reach_aliases_and_views(read, write, shift):
    def edit(x, _=None):
        block = x.reshape(2, 3, 4) * 1.0
        view, alias = block[read], block
        alias[write] += shift * x[0]
        view *= 2.0
        return [block, view]

    at = points(3, 24)
    expected = [np.concatenate([np.ravel(part) for part in edit(point)]) for point in at]
    np.testing.assert_allclose(Replay(record(edit, at[0], {}))(at, {}), expected)


KEYS = [0, -1, np.s_[1:], np.s_[::-1], np.s_[..., 0], np.s_[..., ::2], [0, 0, -1], None, np.s_[:0]]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from(KEYS), st.integers(0, 5)), max_size=12))
def test_writes_reach_the_same_views_as_in_numpy(steps):
    def shuffle(x, _=None):
        arrays = [x.reshape(3, 4) * 2]
        for number, (which, key, action) in enumerate(steps):
            array = arrays[which % len(arrays)]
            if not array.ndim or not array.size:
                continue
            if action < 3:
                arrays.append([array[key], array.T, array.reshape(-1)][action])
            elif action == 3:
                array[key] = x[number]
            else:
                array[key] += x[number] if action == 4 else np.sum(array)
        return [np.concatenate([np.ravel(array) for array in arrays])]

    at = points(2, 12)
    np.testing.assert_allclose(Replay(record(shuffle, at[0], {}))(at, {})[1], shuffle(at[1])[0])
