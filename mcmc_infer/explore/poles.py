"""Sampling in the logarithm of the distance to a wall that the user's code hides, where the density has a pole.

The mass there is spread over many orders of magnitude, which no proposal on a linear axis can reach.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.peaks import PeakFinder
from mcmc_infer.explore.propriety.chart import Chart, chart_walls
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.boundaries import Boundaries
from mcmc_infer.target.target import Target

GAPS = np.array([1e-6, 1e-12])  # from a wall, between which the density must rise
LEAST_RISE = 1.0
NEAR = 100  # widths of a peak
MOST_MODES = 6


@np.errstate(all="ignore")
def find_poles(target: Target, modes: Sequence[Mode]) -> tuple[Array, Sequence[Mode]] | None:
    """The `(d, 2)` hidden bounds at which the density has poles, and the modes once those are moved to infinity."""
    chart = _chart_poles(target, modes)
    if not len(chart.walled):
        return None
    finder = PeakFinder(replace(chart.target, differentiate=None))
    points = chart.boundaries.inverse(np.array([mode.point for mode in modes]))
    points[:, chart.walled] = points[:, chart.walled].clip(-30, 30)
    finder.climb_from(points, [finder.objective.unscaled(point, 0.0) for point in points])
    return (chart.walls, finder.modes) if finder.peaks else None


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


def boundaries_hold(target: Target, bounds: Array, points: Array) -> bool:
    """Whether each wall stands wherever the other parameters are: the draws' mirror images in it must be impossible."""
    inside = Boundaries(bounds).forward(points)[0]
    for axis, end in np.argwhere(np.isfinite(bounds)):
        mirrored, wall = inside.copy(), bounds[axis, end]
        mirrored[:, axis] = wall - (1 - 2 * end) * np.maximum(np.abs(inside[:, axis] - wall), GAPS[1] * abs(wall))
        if (target.log_density(mirrored) > -np.inf).any():
            return False
    return True
