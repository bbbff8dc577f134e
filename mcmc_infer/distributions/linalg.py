"""Cholesky factors and triangular solves on stacks of matrices, where a failure gives NaN for that matrix alone."""

from typing import Any

import numpy as np

from mcmc_infer.distributions.numerics import is_traced, keep

LARGEST_BY_SUBSTITUTION = 32


def cholesky(matrices: Any) -> Any:
    """Lower factors, NaN for each matrix that is not positive definite."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if matrices.ndim == 2:
            return np.full(matrices.shape, np.nan)
        return np.array([cholesky(matrix) for matrix in matrices])


def symmetric_cholesky(matrices: Any) -> Any:
    """As `cholesky`, and NaN too for a matrix that is not symmetric, since LAPACK reads only one triangle."""
    spread = np.sqrt(diagonal(matrices))
    alike = np.abs(matrices - transpose(matrices)) <= 1e-6 * spread[..., :, None] * spread[..., None, :]
    return keep(np.all(alike, axis=(-2, -1), keepdims=True), cholesky(matrices), np.nan)


def transpose(matrices: Any) -> Any:
    return np.swapaxes(matrices, -1, -2)


def diagonal(matrices: Any) -> Any:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def log_determinant(factors: Any) -> Any:
    return np.sum(np.log(diagonal(factors)), axis=-1)


def multiply(matrices: Any, vectors: Any) -> Any:
    return np.matmul(matrices, vectors[..., None])[..., 0]


def solve_lower(factors: Any, vectors: Any) -> Any:
    """L⁻¹ b."""
    if is_traced(factors):
        return np.linalg.solve(factors, vectors[..., None])[..., 0]
    if is_traced(vectors):
        return multiply(np.linalg.inv(factors), vectors)
    size = factors.shape[-1]
    solution = np.array(np.broadcast_to(vectors, np.broadcast_shapes(factors.shape[:-1], vectors.shape)))
    if size <= LARGEST_BY_SUBSTITUTION:
        for row in range(size):
            solution[..., row] /= factors[..., row, row]
            solution[..., row + 1 :] -= factors[..., row + 1 :, row] * solution[..., row, None]
        return solution
    from scipy.linalg.blas import dtrsv

    factors = np.broadcast_to(factors, (*solution.shape, size))
    for index in np.ndindex(solution.shape[:-1]):
        solution[index] = dtrsv(factors[index].T, solution[index], trans=1)
    return solution


def solve_transposed(factors: Any, vectors: Any) -> Any:
    """L⁻ᵀ b. Reversing both axes of an upper triangle makes it a lower one."""
    return solve_lower(transpose(factors)[..., ::-1, ::-1], vectors[..., ::-1])[..., ::-1]
