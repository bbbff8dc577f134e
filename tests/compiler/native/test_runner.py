"""Fused kernels give what a replay gives, however operations, points and threads are arranged."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from mcmc_infer.compiler.native import kernel, runner
from mcmc_infer.compiler.native.compiler import NativeCompilation
from mcmc_infer.compiler.recording import record
from mcmc_infer.compiler.replay import Replay
from tests.compiler.test_branches import trace
from tests.compiler.toy import points

DATA, ORDER = points(6, 8, 1), np.random.default_rng(1).integers(48, size=(6, 8))
STEPS = [
    lambda a, b: a * b,
    lambda a, b: a + DATA * b,
    lambda a, b: a - b.sum(axis=0),
    lambda a, b: a * np.tanh(b.mean(axis=1, keepdims=True)),
    lambda a, b: a / (1 + np.sum(b * b)),
    lambda a, b: a.ravel()[ORDER] + b[::-1],
    lambda a, b: np.where(a > b[0, 0], np.sqrt(a - b[0, 0]), b),
    lambda a, b: np.logaddexp(a, b.max(axis=0)),
    lambda a, b: np.concatenate([a[:2], b[2:]]),
    lambda a, b: special.ndtr(a) + np.cumsum(b, axis=1),
    lambda a, b: np.cumsum(a).reshape(6, 8) / 9 + np.cumsum(b.ravel() > 0)[5] + np.cumsum(b[0, :1]),
    lambda a, b: np.cumprod(np.tanh(a) + 1, axis=0) + np.cumsum(b.T > 0, axis=0).T + np.cumprod(b[:, :1], axis=1),
    lambda a, b: a @ (b.T @ DATA) / 50,
    lambda a, b: (DATA.T @ a[:, 0]) + b,
    lambda a, b: np.sum(np.log1p(np.exp(-abs(a)))) / 48 + b,
    lambda a, b: np.sum(np.log(1 + a * a)) / 48 * b,
]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 20), st.integers(0, 20)), min_size=1, max_size=8))
def test_any_program_has_the_values_of_its_replay_and_their_gradient(steps):
    def terms(x, _):
        values = [x.reshape(6, 8), x[:8] * DATA]
        for step, first, second in steps:
            values.append(step(values[first % len(values)], values[second % len(values)]))
        return np.sum(np.arctan(values[-1])), np.sum(values[len(values) // 2] * DATA), x[3]

    at = points(11, 48)
    program = record(terms, at[0], {})
    replay, native = Replay(program), NativeCompilation(program)
    np.testing.assert_allclose(native.values(at, {}), replay(at, {}), rtol=1e-10, atol=1e-10)
    found, step = native.gradient(at, {}, 0.5), 1e-7 * points(11, 48, 2)
    np.testing.assert_allclose(found[:, :3], replay(at, {}), rtol=1e-10, atol=1e-10)
    rise = (replay(at + step, {}) - replay(at - step, {})) @ [1, 1, 0.5] / 2
    np.testing.assert_allclose(np.vecdot(found[:, 3:], step), rise, rtol=1e-4, atol=1e-11)


@pytest.mark.parametrize("length", [40, 1000, 1001, 5000])
def test_a_long_sum_of_softplus_terms_neither_overflows_nor_loses_digits(length):
    data, at = points(1, length)[0], np.array([[0.0], [1e-9], [1.0], [800.0], [np.inf], [np.nan]])
    program = record(lambda x, _: [np.sum(np.log1p(np.exp(-abs(x * data))))], at[2], {})
    np.testing.assert_allclose(
        NativeCompilation(program).values(at, {}), Replay(program)(at, {}), rtol=1e-12, atol=1e-12
    )
    program = record(lambda x, _: [np.log(np.sum(np.log1p(np.exp(-abs(x + data)))))], at[2], {})
    np.testing.assert_allclose(NativeCompilation(program).values(60 * at, {}), Replay(program)(60 * at, {}), rtol=1e-12)


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 100])
def test_bits_depend_neither_on_the_batch_nor_on_threads(count, monkeypatch):
    program = record(lambda x, _: [np.sum(np.exp(DATA * x)), special.erf(x[0]) * x], np.ones(8), {})
    at, native = points(100, 8), NativeCompilation(program)
    alone = np.concatenate([native.values(point[None], {}) for point in at])
    monkeypatch.setattr(kernel, "SHARED_WORK", 1)
    monkeypatch.setattr(kernel, "allowed_threads", lambda: 3)
    np.testing.assert_array_equal(native.values(np.asfortranarray(at[:count]), {}), alone[:count])


def test_threads_may_share_a_compiled_function():
    data = points(1, 3000)[0]
    program = record(lambda x, _: [np.sum(np.exp(x * data) * np.exp(x * data)[::-1] * data**2)], np.ones(1), {})
    native, batches = NativeCompilation(program), list(points(40, 64)[..., None])
    expected = [native.values(batch, {}) for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(lambda batch: native.values(batch, {}), batches)), expected)


@pytest.mark.parametrize(("width", "scales"), [(3, 8), (8, 3)])
def test_operands_of_another_size_never_reach_machine_code(width, scales):
    program = record(lambda x, arguments: [x * arguments["scale"]], np.ones(8), {"scale": np.ones(8)})
    with pytest.raises(ValueError, match="reshape"):
        NativeCompilation(program).values(points(5, width), {"scale": np.ones(scales)})


def test_a_loop_of_small_matrix_products_is_one_kernel():
    def terms(x, _):
        matrix = x.reshape(3, 3)
        for _ in range(5):
            matrix = DATA[:3, :3] @ matrix @ DATA[3:, :3].T
        return np.sum(matrix), x[0], x[1]

    at = points(2, 9)
    native = NativeCompilation(record(terms, at[0], {}))
    np.testing.assert_allclose(native.gradient(at, {}, 1.0)[1, :3], terms(at[1], {}))
    assert len(native._runner(True).stages) == 1


def eigenvalues(x):
    values, vectors = np.linalg.eigh(np.exp(x.reshape(30, 30) / 9))
    return np.sum(np.sin(values) * vectors[0] ** 2)


def recursion(x):
    level = total = x[0]
    for y in np.linspace(0, 1, 20_000):
        level = np.tanh(level * x[1] + y)
        total = total + level
    return total


@pytest.mark.parametrize("terms", [eigenvalues, recursion])
def test_serial_work_between_kernels_is_shared_among_threads_with_the_same_bits(terms, monkeypatch):
    for module in (kernel, runner):
        monkeypatch.setattr(module, "allowed_threads", lambda: 3)
    at, shared = points(20, 900), []
    native = NativeCompilation(trace(terms, at[0]))
    alone = np.concatenate([native.gradient(point[None], {}, 1.0) for point in at])
    monkeypatch.setattr(kernel, "share", lambda *args, share=kernel.share: (shared.append(args[2]), share(*args)))
    np.testing.assert_array_equal(native.gradient(at, {}, 1.0), alone)
    assert max(shared) > 1 and len(native._runner(True).stages) > 1
