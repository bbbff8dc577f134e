"""Following a narrow curved ridge to its ends, which sampling alone would reach only by creeping."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.optimize.lockstep import Task, run, together
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.newton import Effort, ascend
from mcmc_infer.samplers.learning.mixture import StudentMixture, conditioned
from mcmc_infer.samplers.weights import normalise
from mcmc_infer.target.target import Target

MOST_STEPS = 150
FADED = 7.0  # log units of mass below the ridge's heaviest stretch
STRAY = 6.0  # the most log density that a straight step may lose by leaving the ridge
FLARE_STEP = 0.2  # standard deviations
LEAST_FLARE = 1.5  # the change in log volume over one standard deviation
ROUGHLY = Effort(tolerance=0.05, iterations=12)


class _Node(NamedTuple):
    top: Mode  # of the slice across the ridge, with a (d, d - 1) frame
    log_marginal: float  # Laplace's estimate, along the axis


def funnel_axis(target: Target, peak: Mode) -> int | None:
    """The axis along which the room in the other axes grows or shrinks most, if that is fast enough for a funnel."""
    dimension, widths = target.dimension, peak.widths
    steps = 0.05 * np.diag(widths / np.linalg.norm(peak.standardise(peak.point + np.diag(widths)), axis=1))
    centres = peak.point + FLARE_STEP * np.concatenate([np.diag(widths), -np.diag(widths)])
    stencil = np.concatenate([np.zeros((1, dimension)), steps, -steps])
    values = target.log_density((centres[:, None] + stencil).reshape(-1, dimension)).reshape(2, dimension, -1)
    curvatures = 2 * values[..., :1] - values[..., 1 : 1 + dimension] - values[..., 1 + dimension :]
    changes = np.nan_to_num(np.log(curvatures[0] / curvatures[1]), nan=0, posinf=0, neginf=0)
    np.fill_diagonal(changes, 0)
    flares = np.abs(changes.sum(axis=1)) / (4 * FLARE_STEP)
    return int(flares.argmax()) if flares.max() > LEAST_FLARE else None


def trace_ridges(target: Target, peaks: Sequence[Mode], axis: int) -> list[StudentMixture | None]:
    """From each peak, a chain of components along the profile of one axis, each shaped like the ridge there."""
    return run(together(_trace(peak, axis) for peak in peaks), target.log_density)


def _trace(peak: Mode, axis: int) -> Task[StudentMixture | None]:
    along = peak.cov_factor[axis] / np.linalg.norm(peak.cov_factor[axis])
    across = peak.cov_factor @ np.linalg.svd(along[None])[2][1:].T
    across[axis] = 0.0
    start = yield from _slice(peak._replace(cov_factor=across), axis)
    down, up = yield from together(_follow(start, axis, sign * 0.5 * peak.cov_factor @ along) for sign in (-1, 1))
    nodes = [*down[::-1], start, *up]
    if len(nodes) < 3:
        return None
    means = np.array([node.top.point for node in nodes])
    strides = np.gradient(means, axis=0)
    factors = np.array(
        [np.column_stack([node.top.cov_factor, 0.7 * stride]) for node, stride in zip(nodes, strides, strict=True)]
    )
    masses = np.array([node.log_marginal for node in nodes]) + np.log(np.abs(strides[:, axis]))
    return StudentMixture(
        normalise(0.7 * masses) + 1e-12, means, conditioned(factors), np.full(len(nodes), 6.0 + len(along))
    )


def _slice(start: Mode, axis: int) -> Task[_Node]:
    top = yield from ascend(start, ROUGHLY)
    return _Node(
        top, top._replace(point=np.delete(top.point, axis), cov_factor=np.delete(top.cov_factor, axis, axis=0)).log_mass
    )


def _follow(start: _Node, axis: int, stride: Array) -> Task[list[_Node]]:
    """Predict along the last stride, correct across it, and lengthen the stride while that is easy."""
    nodes, heaviest, shortest = [start], -np.inf, 1e-4 * abs(stride[axis])
    for attempt in range(MOST_STEPS):
        if attempt > 2 * len(nodes) + 6:  # mostly failures: this is no ridge
            break
        last = nodes[-1]
        guess = last.top.point + stride
        (value,) = yield guess[None]
        node = (yield from _slice(Mode(guess, value, last.top.cov_factor), axis)) if value > -np.inf else None
        if node is None or node.top.log_density - value > STRAY or not abs(node.log_marginal - last.log_marginal) < 3:
            stride = stride / 2
            if abs(stride[axis]) < max(shortest, 1e-3 * abs(last.top.point[axis] - start.top.point[axis])):
                break
            continue
        nodes.append(node)
        stride = node.top.point - last.top.point
        heaviest = max(heaviest, node.log_marginal + np.log(abs(stride[axis])))
        if node.log_marginal + np.log(abs(node.top.point[axis] - start.top.point[axis])) < heaviest - FADED:
            break
        if node.top.log_density - value < STRAY / 4 and abs(node.log_marginal - last.log_marginal) < 1:
            stride = 1.5 * stride
    return nodes[1:]
