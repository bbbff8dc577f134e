"""Products, factors and solves inside a kernel are NumPy's, for any order, stack and layout."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmc_infer.compiler.native.compiler import NativeCompilation
from mcmc_infer.compiler.recording import record
from tests.compiler.toy import points

LAYOUTS = [lambda a: a, lambda a: a.mT, lambda a: a[..., ::-1, :], lambda a: np.roll(a, 1, axis=-1)]


def covariance(a):
    return a @ a.mT + np.eye(a.shape[-1])


OPERATIONS = [
    lambda a, b, data: a @ b,
    lambda a, b, data: b.mT @ a,
    lambda a, b, data: a @ b[:, 0] + b[:, 0] @ a,
    lambda a, b, data: data @ b,
    lambda a, b, data: data @ b[:, 0],
    lambda a, b, data: np.stack([data, 2 * data])[:, None] @ a,
    lambda a, b, data: np.linalg.cholesky(covariance(a)),
    lambda a, b, data: np.linalg.solve(np.linalg.cholesky(covariance(a)), b),
    lambda a, b, data: np.linalg.solve(np.linalg.cholesky(covariance(a)).mT, b),
]


@pytest.mark.parametrize("operation", OPERATIONS)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(7, 19), st.integers(1, 20), st.sampled_from([(), (3,)]), st.sampled_from(LAYOUTS))
def test_an_operation_and_its_gradient_are_one_kernel_that_agrees_with_numpy(operation, order, columns, stack, layout):
    data, split = points(columns + 1, order, 1), order * columns

    def terms(x, _=None):
        result = operation(layout(x[split:].reshape(*stack, order, order)), x[:split].reshape(order, columns), data)
        return [np.sum(np.sin(result) * points(1, result.size, 2).reshape(result.shape))]

    at = points(9, split + order**2 * (stack or [1])[0])
    native, step = NativeCompilation(record(terms, at[0], {})), 1e-6 * points(*at.shape, 3)
    found = native.gradient(at, {}, 1.0)
    assert len(native._runner(True).stages) == 1
    np.testing.assert_allclose(found[:, :1], [terms(x) for x in at], rtol=1e-10, atol=1e-10)
    rise = [(terms(x + h)[0] - terms(x - h)[0]) / 2 for x, h in zip(at, step, strict=True)]
    np.testing.assert_allclose(np.vecdot(found[:, 1:], step), rise, rtol=1e-5, atol=1e-11)


def test_only_the_points_that_have_no_factor_give_nan():
    program = record(lambda x, _: [np.linalg.cholesky(np.ones((9, 9)) + x * np.eye(9))[0, 0]], np.ones(1), {})
    found = NativeCompilation(program).values(np.array([[3.0], [0.0], [-0.5], [np.nan], [8.0]]), {})
    np.testing.assert_allclose(found[:, 0], [2, np.nan, np.nan, np.nan, 3])
