"""NumPy's quantiles, covariances and least squares, and SciPy's least squares."""

from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.compiler.libraries.numerical import reals
from mcmc_infer.compiler.linear_algebra import substitute
from mcmc_infer.compiler.traced import find_traced, implements

WORST_SCALED, WORST = (
    1e4,
    1e10,
)  # conditions of a matrix with and without its columns scaled. Beyond, a plain call decides


@implements(np.quantile)
def quantile(a: Any, q: Any, axis: int | None = None) -> Any:
    if find_traced(q) is not None or not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
        raise NotImplementedError
    ordered = np.moveaxis(np.sort(reals(a)[0], axis), axis or 0, 0)
    ordered.fall_back_if(~np.isfinite(ordered))  # type: ignore[attr-defined]
    place = np.asarray(q, float) * (len(ordered) - 1)
    low, high = ordered[np.floor(place).astype(int)], ordered[np.ceil(place).astype(int)]
    return low + (high - low) * (place % 1).reshape(place.shape + (1,) * (ordered.ndim - 1))


implements(np.percentile)(lambda a, q, axis=None: quantile(a, np.divide(q, 100), axis))


@implements(np.cov, aliasing=True)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    parts = reals(m, *[y] * (y is not None))
    if not rowvar and any(x.ndim == 2 and len(x) == 1 for x in parts):  # NumPy's versions differ
        raise NotImplementedError
    rows = np.vstack([x if rowvar else x.T for x in parts])
    centred = rows - rows.mean(axis=1, keepdims=True)
    return np.squeeze(centred @ centred.T / max(rows.shape[1] - (1 - bias if ddof is None else ddof), 0))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = np.atleast_2d(cov(x, y, rowvar))
    scales = np.sqrt(np.diagonal(covariance))
    return np.squeeze(np.clip(covariance / scales[:, None] / scales, -1, 1))


def _singular_values(a: Any) -> Any:
    """As the eigenvalues of [[0, A], [A', 0]] (Golub and Kahan 1965), which leave the trace if they are not read."""
    rows, columns = a.shape
    both = np.pad(a, [(columns, 0), (0, rows)])  # only the lower triangle is read
    return abs(a.apply("linalg", ("eigvalsh", None), both)[: -min(a.shape) - 1 : -1])


@implements(np.linalg.svdvals, "scipy.linalg.svdvals")
def svdvals(a: Any) -> Any:
    (a,) = reals(a)
    if a.ndim != 2:
        raise NotImplementedError
    a.fall_back_if(~np.isfinite(a))
    return _singular_values(a)


@implements(np.linalg.svd, "scipy.linalg.svd")
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if compute_uv:  # each algorithm gives the vectors its own signs
        raise NotImplementedError
    return svdvals(a)


def _least_squares(a: Any, b: Any) -> tuple[Any, Any]:
    """The solution, and a square matrix with the singular values of `a`, whose columns are independent.

    By a QR factorisation from two Cholesky factorisations (Fukaya et al. 2014, "CholeskyQR2").
    """
    if a.ndim != 2 or len(a) < a.shape[1]:
        raise NotImplementedError
    lengths = np.sqrt(np.sum(a * a, axis=0))
    rows, lower = (a / lengths).T, np.eye(a.shape[1])
    for _ in range(2):
        factor = np.linalg.cholesky(rows @ rows.T)
        rows, lower = substitute(factor, rows), lower @ factor
    inverse = substitute(lower, a.lift(np.eye(len(lower))))
    condition = np.sqrt(np.sum(inverse * inverse))
    a.fall_back_if(~((condition < WORST_SCALED) & (condition * np.max(lengths) < WORST * np.min(lengths))))
    return (inverse / lengths).T @ (rows if b is None else rows @ b), lower.T * lengths


def _lstsq(is_numpys: bool, a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = reals(a, b)
    if rcond is not None and not rcond * WORST < 1:
        raise NotImplementedError
    b.fall_back_if(~np.isfinite(np.sum(b)))
    x, square = _least_squares(a, b)
    squares = np.sum((b - a @ x) ** 2, axis=0)
    residuals = np.empty(0) if len(a) == len(x) else np.atleast_1d(squares) if is_numpys else squares
    return x, residuals, len(x), _singular_values(square)


implements(np.linalg.lstsq)(partial(_lstsq, True))
implements("scipy.linalg.lstsq")(lambda a, b, cond=None: _lstsq(False, a, b, cond))


@implements(np.linalg.pinv, "scipy.linalg.pinv")
def pinv(a: Any) -> Any:
    (a,) = reals(a)
    return _least_squares(a.T, None)[0].T if a.ndim == 2 and len(a) < a.shape[1] else _least_squares(a, None)[0]


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: int, *, w: Any = 1.0) -> Any:
    x, y, w = reals(x, y, w)
    y.fall_back_if(~np.isfinite(np.sum(y)))
    powers = np.stack([w * x**k if k else w + 0 * x for k in range(deg, -1, -1)], axis=1)
    return _least_squares(powers / (lengths := np.sqrt(np.sum(powers**2, axis=0))), (w * y.T).T)[0] / lengths.reshape(
        -1, *[1] * (y.ndim - 1)
    )
