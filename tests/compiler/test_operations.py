"""Each spelling gives NumPy's own values when replayed and when compiled, and a gradient that matches them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from scipy import special as sp

from mcmc_infer.compiler.autodiff import RULES
from mcmc_infer.compiler.costs import choose_compiler
from mcmc_infer.compiler.recording import record
from mcmc_infer.compiler.replay import Replay
from mcmc_infer.target.inspection import inspect_trace
from mcmc_infer.target.traced import compile_space
from tests.compiler.toy import ToySpace, points

X, Y, GROUP = points(300, 6, 1), points(300, 1, 2)[:, 0], np.arange(300) % 4
GRID = np.linspace(-2, 2, 6)
NAMES = {"np": np, "sp": sp, "X": X, "Y": Y, "GROUP": GROUP, "GRID": GRID, "SERIES": pd.Series(Y)}

SPELLINGS = {
    "arithmetic": """
        -x + 2 * x / (3 - x) - abs(x); x**2 + x**3 + p**-1 + p**0.5 + p**x + 2**x; x % 0.7 + x // 0.7; np.float64(2) * x
        np.exp(x) + np.log(p) + np.log1p(p) + np.log10(p) + np.tanh(x) + np.arctan2(x, p) + np.hypot(x, p)
        np.logaddexp(x, p) + np.logaddexp(0, x); np.clip(x, -0.5, 0.5) + x.clip(min=0); (x > 0) * x; np.sinc(x)
        np.where((x > 0) & ~(p > 2), x, -p); np.select([x < 0, x < 1], [x, p], 2.0); np.nan_to_num(x)
        np.polyval(x[:3], GRID); np.polyval([1, 2, 3], x); np.subtract.outer(x, GRID); np.linspace(x[0], x[1], 4)
        np.interp(x, GRID, GRID**2); np.interp(GRID, GRID * 0.9, x); np.interp(GRID, np.cumsum(p) - 3, x)
        Y.astype(">f8") * x[0]; np.array([200, 250], np.uint8) * x[0]; SERIES - x[0] * SERIES; np.exp(x[0] + SERIES)
    """,
    "special": """
        sp.gammaln(p) + sp.erf(x) + sp.erfc(x) + sp.expit(x) + sp.log_expit(x) + sp.ndtr(x) + sp.log_ndtr(9 * x)
        sp.xlogy(p, p) + sp.digamma(p) + sp.i0e(x); sp.betaln(p, p[::-1] * [1, 9, 99, 999, 9999, 99999])
        sp.j0(x) + sp.kv(1.5, p); sp.betainc(p, 2, sp.expit(x)); sp.gammaincc(p, 2)
    """,
    "reductions": """
        m.sum(0); m.mean(axis=1, keepdims=True); x.std(ddof=1); m.var(1); m.max(1); np.min(x); x.prod(); sum(x)
        np.average(m, 1, [1, 2, 3]); np.median(x); np.logaddexp.reduce(m, axis=1); np.add.reduce(m); np.nansum(x)
        m.cumsum(1); np.cumprod(x); np.maximum.accumulate(x); np.logaddexp.accumulate(x); np.sort(m); x[np.argmax(x)]
        np.diff(m, axis=0); np.diff(x, prepend=0); np.trapezoid(x, GRID); np.convolve(x, [1, 2, 3, 4], "same")
        np.bincount(GROUP, weights=X @ x); np.sum(x, where=GRID > 0); m[:, np.argmin(m[0])]
    """,
    "rearranging": """
        x[GROUP]; x[GRID > 0]; m.T; m[:, None, ::-1]; m[[0, 1], [2, 0]]; m.ravel(); np.roll(x, 2); np.tile(x, 2)
        np.concatenate([x, [1.0], p]); np.stack([m, m * m], -1); np.append(x, 2); np.column_stack([x, GRID])
        np.diag(x); np.tril(k); np.pad(x, 1); np.split(x, 2)[1]; np.insert(x, 1, 5.0); np.ones_like(x) * x; [*m][1]
        np.broadcast_to(x, (2, 6)); np.repeat(x, 2); x * [x[0], 1, 2, 3, 4, x[1]]; np.take(m, [2, 0], axis=1)
    """,
    "linear algebra": """
        X @ x; x @ X.T; x @ x
        np.dot(X, x); x.dot(p); m @ m.T; k @ x[:3]; x[:2] @ m; X[:, :2] @ m; m @ X[:3]; np.outer(x, p)
        np.einsum("ij,j", X, x); np.einsum("ij,jk,ik->i", m, k, m); np.einsum("ii", k); np.einsum("...j,...j", m, m)
        np.tensordot(m, k, 1); np.kron(m, k); np.trace(k); np.linalg.norm(m, axis=1); np.linalg.matrix_power(k, 3)
        np.linalg.cholesky(k); np.linalg.solve(k, x[:3]); np.linalg.solve(np.linalg.cholesky(k), m.T); np.linalg.inv(k)
        np.linalg.slogdet(k)[1]; np.linalg.det(k); np.linalg.eigh(k).eigenvalues; np.linalg.solve(X[:6], x)
        np.outer(x, p) @ np.outer(p, x); np.stack([k, 2 * k]) @ k
    """,
}


def spellings(kind):
    return [part.strip() for line in SPELLINGS[kind].strip().splitlines() for part in line.split(";")]


def run(spelling, x):
    m = x.reshape(2, 3)
    return eval(spelling, NAMES | {"x": x, "p": np.exp(x), "m": m, "k": m.T @ m + np.eye(3)})


@pytest.mark.parametrize("spelling", [spelling for kind in SPELLINGS for spelling in spellings(kind)])
def test_replay_equals_numpy(spelling):
    at = points(130, 6)
    program = record(lambda x, _: [run(spelling, x)], at[0], {})
    assert program.results[0].shape == np.shape(run(spelling, at[0]))
    expected = [np.ravel(run(spelling, point)) for point in at[::13]]
    np.testing.assert_allclose(Replay(program)(at, {})[::13], expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("kind", SPELLINGS)
def test_jax_gives_numpys_values_and_their_gradient(kind):
    assert_compiles(spellings(kind), "JAX")


@pytest.mark.parametrize("spelling", [spelling for kind in SPELLINGS for spelling in spellings(kind)])
def test_llvm_gives_numpys_values_and_their_gradient(spelling):
    assert_compiles([spelling], "LLVM")


@pytest.mark.parametrize("name", [name for name in RULES if name != "where"])
def test_every_slope_matches_differences(name):
    function = f"{'np' if hasattr(np, name) else 'sp'}.{name}"
    assert_compiles([f"{function}(*[p / (1 + p), p[::-1]][: {function}.nin])"], "LLVM")


def assert_compiles(written, compiler):
    def log_likelihood(x):
        parts = [run(spelling, x) for spelling in written]
        flat = [np.ravel(part.to_numpy() if isinstance(part, pd.Series) else part) for part in parts]
        return sum(np.sum(np.arcsinh(part) * np.cos(np.arange(part.size))) for part in flat)

    space, at = ToySpace(log_likelihood, 6), points(4, 6) * 0.7
    differentiable = compiler == "JAX" or choose_compiler(inspect_trace(space, at[0], {}).program, True) == "LLVM"
    compiled = compile_space(space, at, {}, gradient=differentiable, compiler=compiler)
    terms = compiled.gradient(at, {})[0].terms if differentiable else compiled.evaluate(at, {}).terms
    np.testing.assert_allclose(terms, space.evaluate(at, {}).terms, rtol=1e-9, atol=1e-9)
    if not differentiable:
        return
    gradient = compiled.gradient(at, {})[1]
    up, down = (space.evaluate(at[0] + step * np.eye(6), {}).terms.sum(1) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(gradient[0], (up - down) / 2e-6, rtol=1e-5, atol=1e-5)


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
