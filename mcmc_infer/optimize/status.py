"""What kind of maximum the optimiser has reached: interior, on a bound, one of many, or none at all."""

from typing import Any, Literal, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.differences import central_points
from mcmc_infer.optimize.climb import Objective, climb
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.newton import ROUNDING, Effort

Status = Literal["interior", "boundary", "unbounded", "flat"]

FINE = Effort(tolerance=1e-11, step=1e-3, iterations=10)
TIE = 1e-7  # log densities closer than this count as equal
EDGE_STOPS = np.array([0.5, 0.7, 0.9])  # of the way to where floats run out
FARTHEST_EDGE = 150.0
FIRST_EDGES, EDGES_AT_ONCE = 16, 256
RESHAPED = 4.0  # the ratio of widths at which a maximum is no longer shaped like the posterior's peak
RESTART = 0.3  # standard deviations along a ridge


class Edges(NamedTuple):
    """The density towards each end of each transformed axis, with the other coordinates held at the maximum."""

    axes: Array
    ends: Array  # the farthest position tried on each
    heights: Array  # there
    rising: Array  # at a rate that does not die away
    centre: float  # the height of the maximum itself

    @classmethod
    def around(cls, objective: Objective, peak: Mode, top: Mode, chosen: Array | slice = slice(None)) -> "Edges":
        """The `chosen` edges around the maximum `top`. Distances are measured from `peak`, the posterior's mode."""
        limits = np.array([coordinate.resolved for coordinate in objective.target.space.coordinates])
        axes, sides = np.argwhere(np.isfinite(limits) & ~objective.target.integer[:, None])[chosen].T
        # Where one edge rises, the rest need no calls. Group scales come early, before what depends on them.
        if len(axes) > EDGES_AT_ONCE and (few := cls.around(objective, peak, top, slice(FIRST_EDGES))).rising.any():
            return few
        distances = np.clip(limits[axes, sides] - peak.point[axes], -FARTHEST_EDGE, FARTHEST_EDGE)
        stops = peak.point[axes] + EDGE_STOPS[:, None] * distances
        found = _along_axes(objective, top.point, np.r_[0, np.tile(axes, len(stops))], np.append(top.point[0], stops))
        heights = found[1:].reshape(stops.shape)
        first, second = np.diff(heights, axis=0)
        rising = np.isfinite(first) & (first > 1e-3 + rounding(heights[0])) & (second > 0.5 * first)
        return cls(axes, stops[-1], heights[-1], rising, float(found[0]))

    def point(self, top: Mode, edge: Any) -> Array:
        point = top.point.copy()
        point[self.axes[edge]] = self.ends[edge]
        return point


def rounding(value: Any) -> Any:
    """A generous bound on the rounding error of a log density."""
    return FINE.tolerance + ROUNDING * np.abs(value)


def classify(objective: Objective, peak: Mode, top: Mode) -> tuple[Array, Status]:
    """The status of `top`, and its point with any coordinate that belongs on a bound moved there."""
    edges = Edges.around(objective, peak, top)
    if not edges.rising.any() and edges.heights.max(initial=-np.inf) > top.log_density + TIE:
        best = edges.heights.argmax()
        (top,) = climb(objective, [Mode(edges.point(top, best), edges.heights[best], peak.cov_factor)], FINE)
        edges = Edges.around(objective, peak, top)
    if edges.rising.any():
        return edges.point(top, edges.rising.argmax()), "unbounded"
    # Down a funnel that no single axis follows, the density keeps growing as the optimiser moves on.
    if top.log_density - peak.log_density > 30 + len(top.point):
        return top.point, "unbounded"
    reached = _edges_reached(objective, peak, top, edges)
    point, free = edges.point(top, reached), ~objective.target.integer
    free[edges.axes[reached]] = False
    if peak.cov_factor.ndim == 2 and free.any():  # otherwise there are too many parameters to look along each
        steps = np.diag(np.abs(peak.cov_factor).max(axis=1))[free]
        near, far = objective(np.vstack([central_points(point, size * steps) for size in (FINE.step, 0.05)])).reshape(
            2, -1
        )
        if (np.abs(far - top.log_density) <= rounding(top.log_density)).any() or (
            free.all() and _on_flat_ridge(objective, peak, top)
        ):
            return top.point, "flat"
        if (near == -np.inf).any():
            return point, "boundary"
    return point, "boundary" if len(reached) else "interior"


def _edges_reached(objective: Objective, peak: Mode, top: Mode, edges: Edges) -> Array:
    """The indices of the edges that are as high as `top`, with no dip on the way and a lower density behind."""
    level = np.flatnonzero(edges.heights >= top.log_density - TIE)
    axes, outwards = edges.axes[level], edges.ends[level] - peak.point[edges.axes[level]]
    behind = _along_axes(objective, top.point, axes, peak.point[axes] - np.sign(outwards) * peak.widths[axes])
    between = _along_axes(objective, top.point, axes, peak.point[axes] + outwards / 2)
    return level[(behind < top.log_density - TIE) & (between > top.log_density - 0.05)]


def _on_flat_ridge(objective: Objective, peak: Mode, top: Mode) -> bool:
    """Whether the optimiser, restarted along the direction of least curvature, ends elsewhere at the same height."""
    factor = peak.standardise(peak.point + top.cov_factor.T).T
    if len(factor) < 2 or not np.isfinite(factor).all():
        return False
    directions, widths, _ = np.linalg.svd(factor)
    point = top.point + RESTART * peak.cov_factor @ directions[:, 0]
    if widths[0] < RESHAPED or (height := objective(point[None])[0]) == -np.inf:
        return False
    (other,) = climb(objective, [Mode(point, height, peak.cov_factor)], FINE)
    distance = np.linalg.norm(peak.standardise(other.point) - peak.standardise(top.point))
    return bool(distance > RESTART / 2 and abs(other.log_density - top.log_density) < TIE)


def _along_axes(objective: Objective, point: Array, axes: Array, positions: Array) -> Array:
    """The values with each of `axes` in turn moved to its position."""
    heights = np.empty(len(axes))
    for start in range(0, len(axes), EDGES_AT_ONCE):
        part = slice(start, start + EDGES_AT_ONCE)
        points = np.tile(point, (len(axes[part]), 1))
        points[np.arange(len(points)), axes[part]] = positions[part]
        heights[part] = objective(points)
    return heights
