"""Ascent and curvature from an exact gradient, at a cost that grows with the dimension and not with its square.

These tasks are sent `(m, 1 + d)`: each value, then its gradient.
"""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.differences import central_points
from mcmc_infer.optimize.lockstep import Task
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.newton import CURVATURE_FLOOR, Effort, whitener

MAX_DENSE_DIMENSION = 200
FIRST_LEG = 20  # iterations before the first rescaling
SHORT_LEG = 4  # for a climb that is meant to stop well below the top
MOST_RESCALINGS = 5
MEMORY = 20
MOST_TRIALS = 25
PROBES = 4
PROBE_STEP = 1e-3


def ascend_by_gradient(start: Mode, effort: Effort) -> Task[Mode]:
    """L-BFGS, restarted under fresh scales until it gains no more, each leg twice as long as the last."""
    point, value, cov_factor = start
    scales = cov_factor if cov_factor.ndim == 1 else np.abs(cov_factor).max(axis=1)
    first_leg = FIRST_LEG if effort.tolerance < 1 else SHORT_LEG
    for restart in range(MOST_RESCALINGS):
        scales = yield from _equilibrate(point, scales)
        point, reached = yield from _lbfgs(Mode(point, value, scales), effort, iterations=first_leg * 2**restart)
        gain, value = reached - value, reached
        if gain <= effort.tolerance or effort.arrived(point, value):
            break
    if len(point) > MAX_DENSE_DIMENSION or effort.arrived(point, value):
        return Mode(point, value, scales if len(point) > MAX_DENSE_DIMENSION else np.diag(scales))
    found = yield np.concatenate([point[None], central_points(point, PROBE_STEP * np.diag(scales))])
    gradients = np.nan_to_num(found[:, 1:], posinf=0, neginf=0)
    curvature = (gradients[1 + len(point) :] - gradients[1 : 1 + len(point)]) * scales / (2 * PROBE_STEP)
    cov_factor = scales[:, None] * whitener((curvature + curvature.T) / 2, CURVATURE_FLOOR**2)
    polished = point + cov_factor @ (gradients[0] @ cov_factor)
    reached = float((yield polished[None])[0, 0])
    return Mode(polished, reached, cov_factor) if reached > value else Mode(point, value, cov_factor)


def _equilibrate(point: Array, scales: Array) -> Task[Array]:
    """Scales under which each row of the Hessian has unit length (Ruiz's iteration, on random sign probes)."""
    signs = np.random.default_rng(0)  # the probes need no chance, only to be unrelated to the model
    for _ in range(12):
        steps = PROBE_STEP * scales * signs.choice([-1.0, 1.0], (PROBES, len(point)))
        found = yield central_points(point, steps)
        gradients = found[:, 1:]
        if not np.isfinite(found).all():
            scales = scales / 30
            continue
        rows = np.sqrt(np.mean(((gradients[:PROBES] - gradients[PROBES:]) * scales) ** 2, axis=0)) / (2 * PROBE_STEP)
        # Where there is slope but no curvature, the slope sets the scale.
        rows = np.maximum(rows, np.minimum(np.abs(gradients[0]) * scales, 1.0))
        scales = scales / np.sqrt(np.clip(rows, 1e-6, 1e12))
        if ((rows > 1 / 16) & (rows < 16)).all():
            break
    return scales


def _lbfgs(start: Mode, effort: Effort, iterations: int) -> Task[tuple[Array, float]]:
    """Ours, so that climbs share batches, and because SciPy's takes longer to import than most runs take."""
    point, value, scales = start
    slope = (yield point[None])[0, 1:] * scales
    moves = turns = np.empty((0, len(point)))
    for _ in range(iterations):
        if not 0.1 * np.sqrt(min(effort.tolerance, 1.0)) < np.abs(slope).max() < np.inf:
            break
        direction = _inverse_curvature(moves, turns, slope) if len(moves) else slope / np.linalg.norm(slope)
        length, found = yield from _wolfe_step(point, value, direction * scales, direction @ slope)
        if not length:
            break
        move, turn = length * direction, slope - found[1:] * scales
        point, value, slope = point + move * scales, float(found[0]), found[1:] * scales
        if move @ turn > 1e-10 * (turn @ turn):
            moves, turns = (np.concatenate([old[1 - MEMORY :], [new]]) for old, new in ((moves, move), (turns, turn)))
    return point, value


def _inverse_curvature(moves: Array, turns: Array, slope: Array) -> Array:
    """The quasi-Newton step, in the compact form of Byrd, Nocedal and Schnabel (1994)."""
    products = moves @ turns.T
    inverse, scale = np.linalg.inv(np.triu(products)), products[-1, -1] / (turns[-1] @ turns[-1])
    weights = inverse @ (moves @ slope)
    rest = scale * (slope - weights @ turns)
    return rest + ((products.diagonal() * weights - turns @ rest) @ inverse) @ moves


def _wolfe_step(point: Array, value: float, direction: Array, rise: float) -> Task[tuple[float, Array]]:
    """A length that gains enough and flattens the slope, or the best one tried, and the value and gradient there."""
    short, long, length, best = 0.0, np.inf, 1.0, np.empty(0)
    for _ in range(MOST_TRIALS):
        (found,) = yield (point + length * direction)[None]
        gain = found[0] - value if np.isfinite(found).all() else -np.inf
        if gain > 1e-4 * length * rise:
            short, best = length, found
            if found[1:] @ direction < 0.9 * rise or long < np.inf:
                break
            length *= 4
        elif short or length * rise < 1e-14 * abs(value):  # rounding hides any gain from here on
            break
        else:  # to the top of the parabola, within bounds
            long, length = length, length * np.clip(0.5 * length * rise / (length * rise - gain), 0.1, 0.5)
    return short, best
