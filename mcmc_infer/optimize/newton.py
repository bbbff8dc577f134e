"""Newton's method by finite differences, in coordinates whitened by the local curvature.

Saddle points are left by taking absolute eigenvalues (Dauphin et al. 2014), and BFGS updates stand in between Hessians.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.differences import cross_terms, fit_steps
from mcmc_infer.optimize.lockstep import Task, together
from mcmc_infer.optimize.mode import Mode

STEP_LENGTHS = np.array([0.1, 0.4, 1.0, 2.5])
CURVATURE_FLOOR = 1e-4  # so the covariance factor grows at most a hundredfold an iteration
ROUNDING = 2.5e-13  # relative, of a log density that is a long sum


class Effort(NamedTuple):
    """The optimiser's stopping rules and step size."""

    tolerance: float = 1e-2  # stop when a Newton step promises less gain than this
    step: float = 0.03  # of the differences, in local standard deviations
    iterations: int = 150
    arrived: Callable[[Array, float], bool] = lambda point, value: False  # stop early, near a known mode
    noise: float = 0.0  # the standard deviation of any jitter in the log density
    slack: float = 10.0  # the factor by which a difference may miss `step` before it is taken again
    reach: Array | None = None  # along each axis, of a trust region for Newton's steps


def ascend(start: Mode, effort: Effort) -> Task[Mode]:
    """The local mode within the span of the `(d, k)` covariance factor of `start`, with its own such factor."""
    point, value, cov_factor = start
    rank = cov_factor.shape[1]
    moving = np.flatnonzero(np.abs(cov_factor).sum(axis=1))
    # A full Hessian costs as much as rank / 4 gradients. Between two of them, BFGS updates the curvature.
    hessian_every = max(1, rank // 4)
    secant: tuple[Array, Array] | None = None
    since_hessian = hessian_every - 1
    effort, slack = (
        effort._replace(tolerance=max(effort.tolerance, effort.noise)),
        2.0 if effort.noise else effort.slack,
    )
    for iteration in range(effort.iterations):
        step = max(effort.step, clear_of(effort.noise + ROUNDING * abs(value)))
        # A small Hessian shares the gradient's batch, in the hope that the steps will do as they are.
        hoped = step * cov_factor.T[: rank if hessian_every == 1 and iteration else 0]
        tasks: list[Any] = [fit_steps(point, value, step * cov_factor.T, step, slack), cross_terms(point, value, hoped)]
        (scale, up, down), corners = yield from together(tasks)
        if len(moving) == rank and _blocked_obliquely(cov_factor, np.minimum(up, down) == -np.inf):
            cov_factor, secant, since_hessian = _along_axes(cov_factor * scale, moving), None, hessian_every
            scale, up, down = yield from fit_steps(point, value, step * cov_factor.T, step, slack)
        cov_factor = cov_factor * scale
        free = np.minimum(up, down) > -np.inf
        gradient = np.where(free, (up - down) / 2, np.sign(up - down) * np.maximum(np.maximum(up, down), 0)) / step
        gradient[np.isnan(gradient)] = 0.0
        curvature = np.diag(np.where(free, -(up + down) / step**2, 1.0))
        since_hessian += 1
        nearly_there = np.sum(gradient**2 / np.maximum(np.abs(np.diag(curvature)), 1e-2)) < 2 * effort.tolerance
        exact = since_hessian >= hessian_every or nearly_there
        block = np.ix_(free, free)
        if exact:
            if not np.array_equal(steps := step * cov_factor.T[free], hoped):
                corners = yield from cross_terms(point, value, steps)
            mixed = corners - up[free] - up[free, None]
            curvature[block] -= np.where(np.isfinite(mixed), mixed, 0.0) / step**2
            since_hessian = 0
        elif secant is not None and free.all():
            curvature = _bfgs(np.abs(curvature), secant[0] / scale, secant[1] * scale - gradient)
        if not np.isfinite(curvature).all():
            break
        rotation = np.eye(rank)
        rotation[block] = whitener(curvature[block], CURVATURE_FLOOR)
        cov_factor, gradient = cov_factor @ rotation, gradient @ rotation
        if exact and free.all() and gradient @ gradient < 2 * effort.tolerance:
            break
        if not np.isfinite(cov_factor @ gradient).all():  # at a pole
            break
        move = gradient if effort.reach is None else _within_reach(gradient, cov_factor / effort.reach[:, None])
        length, reached = yield from _line_search(point, value, cov_factor @ move)
        gain = reached - value
        point, value, secant = point + length * (cov_factor @ move), reached, (length * move, gradient)
        if effort.arrived(point, value) or (exact and gain <= 0.01 * effort.tolerance):
            break
        if gain <= effort.tolerance:
            since_hessian = hessian_every
    return Mode(point, value, cov_factor)


def clear_of(noise: float) -> float:
    """The step, in standard deviations, whose second difference stands clear of that much noise."""
    return 6 * np.sqrt(noise)


def whitener(curvature: Array, floor: float) -> Array:
    """`T` with `T.T @ |curvature| @ T = I`. With absolute eigenvalues, a Newton step leaves a saddle point."""
    eigenvalues, eigenvectors = np.linalg.eigh(np.clip(curvature, -1e12, 1e12))
    return eigenvectors / np.sqrt(np.maximum(np.abs(eigenvalues), floor))


def _within_reach(move: Array, scaled_factor: Array) -> Array:
    """The whitened `move`, cut to length 1 along each principal direction. Flat ones would spoil the others' gain."""
    lengths = np.hypot.reduce(scaled_factor, axis=0)
    shrink = np.fmin(1, 1 / (CURVATURE_FLOOR * lengths))  # or one without any scale would swamp the decomposition
    if np.square(scaled_factor @ (shrink * move)).sum() <= 1:
        return shrink * move
    _, widths, directions = np.linalg.svd(np.nan_to_num(scaled_factor * shrink), full_matrices=False)
    principal = directions @ move
    return shrink * (principal / np.maximum(np.abs(principal * widths), 1) @ directions)


def _blocked_obliquely(cov_factor: Array, blocked: Array) -> bool:
    """Whether an oblique step is blocked. Boundaries mostly lie along axes, and only steps along axes follow them."""
    return bool((np.count_nonzero(cov_factor[:, blocked], axis=0) > 1).any())


def _along_axes(cov_factor: Array, moving: Array) -> Array:
    axes = np.zeros_like(cov_factor)
    axes[moving, np.arange(len(moving))] = np.abs(cov_factor[moving]).max(axis=1)
    return axes


def _bfgs(curvature: Array, move: Array, gradient_change: Array) -> Array:
    product = curvature @ move
    if not (move @ gradient_change > 0 and move @ product > 0):
        return curvature
    return (
        curvature
        - np.outer(product, product) / (move @ product)
        + np.outer(gradient_change, gradient_change) / (move @ gradient_change)
    )


def _line_search(point: Array, value: float, direction: Array) -> Task[tuple[float, float]]:
    """The best multiple of `direction` among a few batches of them, and the value there."""
    lengths, values, trial = np.zeros(1), np.array([value]), STEP_LENGTHS
    refinements = 0
    for _ in range(8):
        found = yield point + trial[:, None] * direction
        lengths, values = np.concatenate([lengths, trial]), np.concatenate([values, found])
        order = np.argsort(lengths)
        lengths, values = lengths[order], values[order]
        best = int(np.argmax(values))
        if best == len(lengths) - 1:
            trial = lengths[-1] * 3.0 ** np.arange(1, 5)
        elif best == 0 and lengths[1] > 1e-12:
            trial = lengths[1] / 6.0 ** np.arange(1, 5)
        elif best > 0 and values[best + 1] == -np.inf and refinements < 3:
            trial = np.linspace(lengths[best], lengths[best + 1], 7)[1:-1]
            refinements += 1
        else:
            break
    return float(lengths[best]), float(values[best])
