"""Sampling in the logarithm of the distance to a wall that the user's code hides, where the density has a pole.

The mass there is spread over many orders of magnitude, which no proposal on a linear axis can reach.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import JACOBIAN, Values
from mcmc_infer.model.target import Target
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.peaks import PeakFinder
from mcmc_infer.optimize.propriety.chart import Chart, chart_walls
from mcmc_infer.samplers.base import Block, Plan, Sampler, State
from mcmc_infer.threads import one_blas_thread

GAPS = np.array([1e-6, 1e-12])  # from a wall, between which the density must rise
LEAST_RISE = 1.0
NEAR = 100  # widths of a peak
MOST_MODES = 6


def start(sampler: Sampler, target: Target, modes: Sequence[Mode], plan: Plan, rng: np.random.Generator) -> State:
    """The sampler's first state. Where there are poles, it holds their "walls", and its points are on their chart."""
    chart = _chart_poles(target, modes)
    if len(chart.walled) and (peaks := _peaks_on(chart, modes)):
        state = sampler.start(cast(Target, _Charted(chart)), peaks, plan, rng)
        if state and _walls_hold(chart, state["points"]):
            return state | {"walls": chart.walls}
    return sampler.start(target, modes, plan, rng)


@one_blas_thread()  # anew for each block, which lets a fit in another thread have a turn
def advance(sampler: Sampler, target: Target, state: State, steps: int, plan: Plan, rng: np.random.Generator) -> Block:
    """The sampler's next block, with its draws in the target's own coordinates."""
    if "walls" not in state:
        return sampler.advance(target, state, steps, plan, rng)
    chart = Chart(target, state["walls"])
    block = sampler.advance(cast(Target, _Charted(chart)), state, steps, plan, rng)
    points, terms = block.points.reshape(-1, target.dimension), block.terms.copy()
    terms[..., JACOBIAN] -= chart.log_stretch(points).reshape(terms.shape[:2])
    return block._replace(points=chart.outward(points).reshape(block.points.shape), terms=terms)


class _Charted:
    """A target on a chart's axes."""

    differentiate = None

    def __init__(self, chart: Chart) -> None:
        self.chart, self.evaluate, self.log_density = chart, chart.terms, chart

    def __getattr__(self, name: str) -> Any:
        return getattr(self.chart.target, name)

    def constrain(self, points: Array) -> Values:
        return self.chart.target.constrain(self.chart.outward(points))

    def unconstrain(self, values: Values) -> Array:
        return np.array([self.chart.inward(point) for point in self.chart.target.unconstrain(values)])

    def describe(self, point: Array) -> str:
        return self.chart.target.describe(self.chart.outward(point[None])[0])


@np.errstate(all="ignore")
def _peaks_on(chart: Chart, modes: Sequence[Mode]) -> Sequence[Mode]:
    finder = PeakFinder(cast(Target, _Charted(chart)))
    points = np.array([chart.inward(mode.point) for mode in modes])
    points[:, chart.walled] = points[:, chart.walled].clip(-30, 30)
    finder.climb_from(points, [finder.objective.unscaled(point, 0.0) for point in points])
    return finder.modes if finder.peaks else []


@np.errstate(all="ignore")
def _chart_poles(target: Target, modes: Sequence[Mode]) -> Chart:
    plain = Chart(target)
    walls = plain.walls
    for mode in modes[:MOST_MODES]:
        if len(axes := _rising_axes(plain, mode)):
            found = chart_walls(target, mode, axes).walls
            walls = np.where(np.isfinite(found), found, walls)
    return Chart(target, walls)


def _rising_axes(chart: Chart, mode: Mode) -> Array:
    """The unbounded axes on which the density still rises very close to 0, to 1, or to a round number at the peak."""
    point = mode.point
    candidates = np.array([(0.0, 1.0, float(f"{value:.3g}")) for value in point])
    near = np.abs(candidates - point[:, None]) < NEAR * mode.widths[:, None] + 1e-12
    near[:, 2] = np.abs(candidates[:, 2] - point) < 1e-4 * np.abs(point)
    axes, which = np.nonzero(near & ~(chart.logarithmic | chart.proper | chart.target.integer)[:, None])
    if not len(axes):
        return axes
    walls, points = candidates[axes, which], np.tile(point, (len(GAPS), len(axes), 1))
    inwards = np.where(point[axes] < walls, -1, 1) * np.maximum(np.abs(walls), 1)
    points[:, np.arange(len(axes)), axes] = walls + GAPS[:, None] * inwards
    far, close = chart(points.reshape(-1, len(point))).reshape(len(GAPS), -1)
    return np.flatnonzero(np.bincount(axes[far + LEAST_RISE < close]))


def _walls_hold(chart: Chart, points: Array) -> bool:
    """Whether each wall stands wherever the other parameters are: the draws' mirror images in it must be impossible."""
    inside = chart.outward(points)
    for axis, end in np.argwhere(np.isfinite(chart.walls)):
        mirrored, wall = inside.copy(), chart.walls[axis, end]
        mirrored[:, axis] = wall - (1 - 2 * end) * np.maximum(np.abs(inside[:, axis] - wall), GAPS[1] * abs(wall))
        if (chart.target.log_density(mirrored) > -np.inf).any():
            return False
    return True
