"""Finding the boundaries that the user's code hides, by returning -inf beyond them, along the axes through a peak."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.differences import LONGEST_STEP
from mcmc_infer.optimize.lockstep import Task, run, together
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.boundaries import TINY, least_gap
from mcmc_infer.target.target import Target

NEAR = 6.0  # standard deviations
FAR = 2.0**21  # standard deviations: not round, lest the fall there be read as a penalty
BISECTIONS = 10  # after which only a density that still rises towards the boundary is followed
FAR_RATIO = 1.2  # to within which the distance to a far boundary is bracketed
INSET = 0.05  # of the way to the peak, at which to look whether a boundary is more than a thin gap
TOUCHING = 1e-9  # a relative distance
OVERFLOWING = 1e30  # log units below the peak, which single precision still holds

End = tuple[int, int]  # an axis, and -1 or 1


class _Boundary(NamedTuple):
    position: float  # infinite if there is none
    exact: bool = False  # to the last float. Otherwise the position is a little inside it


class BoundaryFinder:
    """The hidden boundaries of one posterior. Each end of an axis through a peak is searched once, on demand.

    No reparametrisation moves an axis that can hide a boundary, so the results hold in any of them.
    """

    def __init__(self) -> None:
        self._searched: list[tuple[Mode, dict[End, _Boundary]]] = []

    def near(self, target: Target, peak: Mode, axes: Array | None = None) -> Array:
        """The `(d, 2)` exact bounds on `axes`, or on all: those near the peak, and those at 0 or 1 however far off."""
        found, bounds = self._found_at(target, peak), no_bounds(target)
        axes = hidden_axes(target) if axes is None else np.intersect1d(axes, hidden_axes(target))
        ends = [(axis, side) for axis in axes.tolist() for side in (-1, 1)]
        if new := [end for end in ends if end not in found]:
            tasks = [_search_near(peak, *end) for end in new]
            with restoring(target.ledger.infinite_points):  # poles that are stepped on deliberately are no fault
                found.update(zip(new, _run(tasks, target), strict=True))
        for axis, side in ends:
            if found[axis, side].exact:
                bounds[axis, int(side > 0)] = found[axis, side].position
        return bounds

    def room(self, target: Target, peak: Mode, axes: Array) -> Array:
        """`(2, len(axes))`: about how far down and up each axis from the peak the density becomes zero for good."""
        self.near(target, peak, axes)
        found = self._found_at(target, peak)
        ends = [(axis, side) for side in (-1, 1) for axis in axes.tolist()]
        boundaries = _run([_search_far(peak, *end, found[end]) for end in ends], target)
        return np.abs(np.reshape([boundary.position for boundary in boundaries], (2, -1)) - peak.point[axes])

    def _found_at(self, target: Target, peak: Mode) -> dict[End, _Boundary]:
        """The record of this peak, or of an earlier climb to it. Another mode has its own, as a boundary may bend."""
        fixed = [coordinate.parameter not in target.parametrisation for coordinate in target.space.coordinates]
        point, widths = peak.point, peak.widths
        for earlier, found in self._searched:
            change = np.abs(point - earlier.point) + np.abs(widths - earlier.widths)
            if (change <= np.minimum(widths, earlier.widths))[fixed].all():
                return found
        self._searched.append((peak, {}))
        return self._searched[-1][1]


def hidden_axes(target: Target) -> Array:
    """The axes that could hide a boundary: those with an improper prior and no declared bound."""
    return np.flatnonzero(
        [
            not (axis.proper or axis.support.integer or np.isfinite([*axis.support[:2], *axis.resolved]).any())
            for axis in target.space.coordinates
        ]
    )


def no_bounds(target: Target) -> Array:
    return np.tile([-np.inf, np.inf], (target.dimension, 1))


@contextmanager
def restoring(points: deque[Array]) -> Iterator[None]:
    """Leave one of the ledger's lists of failed points as it was on entry."""
    before = list(points)
    try:
        yield
    finally:
        points.clear()
        points.extend(before)


def _run(tasks: list[Task[_Boundary]], target: Target) -> list[_Boundary]:
    """Run the searches on a target that reads penalties such as -1e10 as -inf."""
    return run(together(tasks), target.with_boundaries(no_bounds(target)).log_density)


def _along(peak: Mode, axis: int, *positions: float) -> Task[Array]:
    """The log density at these positions on the axis through the peak."""
    points = np.tile(peak.point, (len(positions), 1))
    points[:, axis] = positions
    return (yield points)


def _search_near(peak: Mode, axis: int, side: int) -> Task[_Boundary]:
    """Try the usual positions, then bisect if the density is zero close by."""
    centre = float(peak.point[axis])
    outside = centre + side * np.fmin(np.fmax(NEAR * peak.widths[axis], TOUCHING * abs(centre) + TINY), LONGEST_STEP)
    usual = {bound for bound in {0.0, *[1.0] * (centre > 0)} if side * (bound - centre) >= 0}
    # A climb ends all but on a pole, though the density is finite to both sides of it.
    if 0 <= side * ((pole := float(f"{centre:.6g}")) - centre) < TOUCHING * abs(pole):
        usual.add(pole)
    candidates = sorted(usual, key=lambda bound: side * bound)
    nearby, *beyond = yield from _along(
        peak, axis, outside, *(bound + side * least_gap(bound) * (bound != pole) for bound in candidates)
    )
    for bound, value in zip(candidates, beyond, strict=True):
        inside = bound - side * (INSET * abs(centre - bound) + 9 * least_gap(bound))
        if value == -np.inf and (yield from _along(peak, axis, inside))[0] > -np.inf:
            return _Boundary(bound, exact=True)
    if nearby > -np.inf:
        return _Boundary(side * np.inf)
    return (yield from _bisect(peak, axis, outside))


def _search_far(peak: Mode, axis: int, side: int, near: _Boundary) -> Task[_Boundary]:
    """If the density is zero very far out, where it ends: at the `near` boundary, unless that is only a thin gap."""
    centre, width, gap = peak.point[axis], peak.widths[axis], abs(near.position - peak.point[axis])
    inside, outside = gap + INSET * (gap + width) if gap < np.inf else NEAR * width, FAR * width
    distances = np.array([outside, inside] if gap < np.inf else [outside])
    farthest, *beyond = yield from _along(peak, axis, *centre + side * distances)
    if farthest > -np.inf:
        return _Boundary(side * np.inf)
    if beyond == [-np.inf]:
        return near
    while FAR_RATIO * inside < outside < np.inf:
        stops = inside * (outside / inside) ** np.linspace(0, 1, 4)
        values = yield from _along(peak, axis, *centre + side * stops[1:3])
        count = int(np.cumprod(values > -np.inf).sum())
        # Where the density has merely overflowed, as along the log of a scale, the user set no boundary.
        if (values[:count] < peak.log_density - OVERFLOWING).any():
            return _Boundary(side * np.inf)
        inside, outside = stops[count : count + 2]
    bound = _roundest(centre + side * inside, centre + side * outside)
    (value,) = yield from _along(peak, axis, bound - side * least_gap(bound))
    return _Boundary(bound if value > -np.inf else centre + side * inside)


def _bisect(peak: Mode, axis: int, outside: float) -> Task[_Boundary]:
    """The boundary between the peak and a position. People write round numbers, so each step tries the roundest too."""
    inside, value, rise = float(peak.point[axis]), peak.log_density, 0.0
    side = np.sign(outside - inside)
    for step in range(64):
        bound, middle = _roundest(inside, outside), (inside + outside) / 2
        gap = side * least_gap(bound)
        before, beyond, found = yield from _along(peak, axis, bound - gap, bound + gap, middle)
        if before > -np.inf and beyond == -np.inf:
            return _Boundary(bound, exact=True)
        if found > -np.inf:
            inside, value, rise = middle, found, found - value
        else:
            outside = middle
        level = step >= BISECTIONS and rise < 0.05 and inside != peak.point[axis]
        if level or value < peak.log_density - OVERFLOWING:
            break
    return _Boundary(inside)


def _roundest(one: float, other: float) -> float:
    """The number with the fewest digits between two others."""
    low, high = sorted((one, other))
    if low <= 0 <= high:
        return 0.0
    candidates = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 18))
    return next((number for number in candidates if low <= number <= high), low)
