"""A call that cannot be traced is kept whole where a gradient is needed, and is made only where plain calls make it."""

import numpy as np
import pytest
from scipy import integrate, ndimage

import mcmc_infer as mi
from mcmc_infer.compiler.hooks import KEEP_OPAQUE
from mcmc_infer.target.inspection import inspect_trace
from mcmc_infer.target.traced import compile_space
from tests.compiler.toy import points
from tests.target.toy import ToySpace

GRID = np.linspace(0, 1, 7)
# An installed package, as far as the trace can tell. Its functions need real memory, as compiled code does.
LIBRARY = {"__name__": "transits", "np": np, "SEEN": (SEEN := [])}
SOURCE = """
def curve(t, depth, width=1.0):
    SEEN.append(float(depth))
    return np.sqrt(float(depth)) * np.exp(-np.array(t) / np.array(width))

def overwrite(t, depth):
    t *= float(depth)
    return t
"""
exec(compile(SOURCE, "site-packages/transits.py", "exec"), LIBRARY)
curve, overwrite = LIBRARY["curve"], LIBRARY["overwrite"]


def integrand(t, a):
    return np.exp(a * t * t)


def guarded(x):
    if x[0] < 0:
        return -np.inf if x[1] < 0 else x[1] ** 2
    return np.sum(curve(GRID, x[0], width=np.exp(x[1] * GRID)) * x[1])


@pytest.fixture
def keeping():
    token = KEEP_OPAQUE.set(True)
    yield
    KEEP_OPAQUE.reset(token)


@pytest.mark.parametrize(
    "function",
    [
        guarded,
        lambda x: integrate.quad(integrand, 0, x[1], args=(x[0],), weight="cos", wvar=2.0)[0] * x[0],
        lambda x: ndimage.shift(GRID * x[0], x[1], mode="mirror") @ GRID,
    ],
)
def test_values_and_gradients_are_those_of_plain_calls(function, keeping):
    space, at = ToySpace(function, 2), np.vstack([[0.5, 0.3], points(12, 2)])
    compiled, wanted = compile_space(space, at[:4], {}), space.evaluate(at, {}).terms
    SEEN.clear()
    found, gradients = compiled.gradient(at, {})
    assert min(SEEN, default=1) > 0
    np.testing.assert_allclose(found.terms, wanted)
    for point, gradient in zip(*(x[np.isfinite(wanted).all(axis=1)] for x in (at, gradients)), strict=True):
        up, down = (space.evaluate(point + h * np.eye(2), {}).terms.sum(axis=1) for h in (1e-5, -1e-5))
        np.testing.assert_allclose(gradient, (up - down) / 2e-5, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: overwrite(GRID.copy(), x[0]).sum(),
        lambda x: curve(np.ones(65) * x[1], 1.0).sum(),
        lambda x: integrate.quad(lambda t: t * x[0], 0, x[1], weight="cos", wvar=2.0)[0],
    ],
)
def test_other_calls_are_refused(function, keeping):
    obstacle = inspect_trace(ToySpace(function, 2), np.full(2, 1.5), {}).obstacle
    assert "by differences" in obstacle.reason and obstacle.file == __file__


def test_only_a_run_that_needs_a_gradient_keeps_the_call():
    y = 1.2 * np.exp(-GRID)
    model = mi.Model({"d": mi.Uniform(0, 9)}, likelihood=lambda d: mi.Normal(curve(GRID, d), 0.1), data=y)
    fit = mi.sample(model, "hmc", seed=1, ess=400)
    assert "transits.curve cannot" in fit.record.evaluation and "gradient compiled by LLVM" in fit.record.evaluation
    assert abs(fit.mean("d") - mi.exact_posterior(model).mean("d")) < 4 * fit.mcse("d")
    assert "gradient" not in mi.sample(model, seed=1, ess=400).record.evaluation
