"""`scipy.linalg`, in terms of `numpy.linalg`."""

import math
import sys
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.compiler.libraries.numerical import reals
from mcmc_infer.compiler.linear_algebra import substitute
from mcmc_infer.compiler.rearranging import select_elements
from mcmc_infer.compiler.traced import implements, lifted

MOST_SQUARINGS, TAYLOR_TERMS = 14, 12  # of the matrix exponential, whose series gets a norm of at most 1/4
MOST_UNKNOWNS = 256  # of a banded system or a matrix equation, which is solved as one dense system


def _read(*values: Any, check_finite: bool = True, **overwrite: bool) -> list[Any]:
    """The operands. SciPy raises unless they are finite, and may or may not overwrite one if that is allowed."""
    if not all(name.startswith("overwrite_") for name in overwrite):
        raise NotImplementedError
    arrays = reals(*values)
    for x in arrays if check_finite else ():
        x.fall_back_if(~np.isfinite(np.sum(x)))
    if arrays[0].ndim != 2:
        raise NotImplementedError
    return arrays


@implements("scipy.linalg.cholesky")
def cholesky(a: Any, lower: bool = False, **options: Any) -> Any:
    return np.linalg.cholesky(*_read(a, **options), upper=not lower)  # type: ignore[call-overload]


# SciPy leaves the other triangle undefined.
implements("scipy.linalg.cho_factor")(lambda a, lower=False, **options: (cholesky(a, lower, **options), lower))


@implements("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, **options: Any) -> Any:
    factor, b = _read(c_and_lower[0], b, **options)
    lower = factor if c_and_lower[1] else factor.T
    return substitute(lower, substitute(lower, b), transposed=True)


@implements("scipy.linalg.solve_triangular")
def solve_triangular(a: Any, b: Any, trans: Any = 0, lower: bool = False, **options: Any) -> Any:
    a, b = _read(a, b, **options)
    a.fall_back_if(np.diagonal(a) == 0)
    return substitute(a if lower else a.T, b, transposed=(trans in (0, "N")) != bool(lower))


@implements("scipy.linalg.solve")
def solve(a: Any, b: Any, lower: bool = False, *, assume_a: str | None = None, **options: Any) -> Any:
    if assume_a in ("pos", "positive definite"):
        return cho_solve((cholesky(a, lower, **options), lower), b)
    a, b = _read(a, b, **options)
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        a = np.where(np.tri(len(a), dtype=bool) == bool(lower), a, a.T)
    elif assume_a not in (None, "gen", "general"):
        raise NotImplementedError
    return np.linalg.solve(a, b)


@implements("scipy.linalg.eigh")
def eigh(a: Any, *, lower: bool = True, eigvals_only: bool = False, **options: Any) -> Any:
    """The signs of the eigenvectors may differ from SciPy's, as they do between its own drivers."""
    (a,) = _read(a, **options)
    return np.linalg.eigvalsh(a if lower else a.T) if eigvals_only else tuple(np.linalg.eigh(a if lower else a.T))


@implements("scipy.linalg.solve_banded")
def solve_banded(l_and_u: Any, ab: Any, b: Any, **options: Any) -> Any:
    (below, above), (ab, b) = l_and_u, _read(ab, b, **options)
    if len(b) > MOST_UNKNOWNS or ab.shape != (below + above + 1, len(b)):
        raise NotImplementedError
    rows, columns = np.indices((len(b), len(b)))
    band = above + rows - columns
    return np.linalg.solve(np.where((band >= 0) & (band < len(ab)), ab[band % len(ab), columns], 0.0), b)


implements("scipy.linalg.eigvalsh")(partial(eigh, eigvals_only=True))
implements("scipy.linalg.inv")(lambda a, **options: np.linalg.inv(*_read(a, **options)))
implements("scipy.linalg.det")(lambda a, **options: np.linalg.det(*_read(a, **options)))


@implements("scipy.linalg.norm")
def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    (a,) = lifted(a)
    a.fall_back_if(~np.isfinite(a))
    return np.linalg.norm(a.unlabelled(), ord, axis, keepdims)


@implements("scipy.linalg.expm")
def expm(A: Any) -> Any:
    """By scaling, a Taylor series and squaring (Moler and Van Loan 2003). The identity is left out, to keep digits."""
    (A,) = _read(A)
    squarings = np.maximum(np.ceil(np.log(np.max(np.sum(abs(A), axis=0))) / math.log(2)) + 2, 0.0)
    A.fall_back_if(squarings > MOST_SQUARINGS)
    small, change = A / 2.0**squarings, 0.0 * A
    for order in range(TAYLOR_TERMS, 0, -1):
        change = (small + small @ change) / order
    for count in range(MOST_SQUARINGS):
        change = np.where(count < squarings, 2 * change + change @ change, change)
    return change + np.eye(len(A))


def _shape_of_unknown(a: Any, b: Any, q: Any) -> tuple[int, int]:
    if q.size > MOST_UNKNOWNS or q.ndim != 2 or (a.shape, b.shape) != tuple((n, n) for n in q.shape):
        raise NotImplementedError
    return q.shape


@implements("scipy.linalg.solve_sylvester")
def solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    """AX + XB = Q. With X flattened by rows, AXB is kron(A, B.T) times X."""
    a, b, q = _read(a, b, q)
    rows, columns = _shape_of_unknown(a, b, q)
    return np.linalg.solve(np.kron(a, np.eye(columns)) + np.kron(np.eye(rows), b.T), q.ravel()).reshape(q.shape)


@implements("scipy.linalg.solve_continuous_lyapunov")
def solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    a, q = _read(a, q)
    return solve_sylvester(a, a.T, q)


@implements("scipy.linalg.solve_discrete_lyapunov")
def solve_discrete_lyapunov(a: Any, q: Any, method: str | None = None) -> Any:
    """X - AXA' = Q. SciPy's methods agree to rounding."""
    a, q = _read(a, q)
    shape = _shape_of_unknown(a, a, q)
    return np.linalg.solve(np.eye(q.size) - np.kron(a, a), q.ravel()).reshape(shape)


def _arranged(name: str, *parts: Any) -> Any:
    return select_elements(parts, lambda positions: getattr(sys.modules["scipy.linalg"], name)(*positions))


for _name in ("block_diag", "toeplitz", "circulant", "hankel"):
    implements(f"scipy.linalg.{_name}")(partial(_arranged, _name))
