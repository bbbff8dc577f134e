"""Each call gives its library's own values, at ordinary and at hostile points, and a gradient that matches them."""

from dataclasses import replace

import numpy as np
import pytest

from mcmc_infer.compiler.graph import UntraceableError
from mcmc_infer.compiler.jax_compiler import JaxCompilation
from mcmc_infer.compiler.native.compiler import NativeCompilation
from mcmc_infer.compiler.replay import Replay
from mcmc_infer.compiler.traced import Traced
from mcmc_infer.target.inspection import explain
from tests.compiler.expressions import POINTS, plain
from tests.compiler.library_calls import CALLS, calls, define, trace
from tests.compiler.toy import points

ORDINARY = np.clip(points(4, 6) * 0.7, -1.4, 1.4)
EVERY = [text for kind in CALLS for text in calls(kind)]
pytestmark = pytest.mark.filterwarnings("ignore")


def assert_follows(function, program, evaluate):
    at = np.concatenate([ORDINARY, POINTS])
    found = evaluate(at, {})
    assert not np.isnan(found[: len(ORDINARY), 0]).any()
    for point, row in zip(at, found, strict=True):
        if not np.isnan(row[0]):
            wanted = plain(function, point)
            assert wanted is not None and np.shape(wanted) == program.results[1].shape, point
            np.testing.assert_allclose(row[1:], np.ravel(wanted), rtol=1e-9, atol=1e-11, err_msg=str(point))


def assert_gradient(function, program, compilation):
    def score(result):
        return np.sum(np.arcsinh(result) * np.cos(np.arange(np.size(result))).reshape(np.shape(result)))

    total = score(Traced(program.tape, program.results[1])).node
    gradient = compilation(replace(program, results=[total])).gradient(ORDINARY[1:2], {}, 1.0)[0, 1:]
    up, down = (np.array([score(function(x)) for x in ORDINARY[1] + h * np.eye(6)]) for h in (1e-6, -1e-6))
    np.testing.assert_allclose(gradient, (up - down) / 2e-6, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("text", EVERY)
def test_a_call_is_replayed_and_differentiated(text):
    program = trace(function := define(text), ORDINARY[0])
    assert_follows(function, program, Replay(program))
    assert_gradient(function, program, NativeCompilation)


@pytest.mark.slow
@pytest.mark.parametrize("text", EVERY)
def test_a_call_is_compiled_by_both_compilers(text):
    program = trace(function := define(text), ORDINARY[0])
    assert_follows(function, program, NativeCompilation(program).values)
    if any(node.operation == "step" for node in program.steps):  # JAX is given no such trace
        return
    assert_follows(function, program, JaxCompilation(None, program).values)
    assert_gradient(function, program, lambda program: JaxCompilation(None, program))


@pytest.mark.parametrize(
    ("text", "fix"),
    [("quad(math.exp, 0, x[0], weight='cos', wvar=2)[0]", "no options"), ("op.ridder(np.sin, -1, p[0])", "brentq")],
)
def test_other_integrals_and_roots_are_refused_with_advice(text, fix):
    with pytest.raises(UntraceableError) as caught:
        trace(define(text), ORDINARY[0])
    assert fix in explain(caught.value).fix


@pytest.mark.parametrize("text", ["w[1] = 0, v", "v.real[0] = 0, w", "v.imag[0] = 0, w"])
def test_a_write_that_would_show_through_a_view_as_floats_is_refused(text):
    with pytest.raises(UntraceableError, match="share its memory"):
        trace(define(f"v = Z * x, w = v.view(float), {text}"), ORDINARY[0])
