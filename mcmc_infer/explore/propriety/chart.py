"""The coordinates of the probe: a target's own, with each wall in the user's code moved out to infinity."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.optimize.climb import Objective
from mcmc_infer.optimize.lockstep import Task, run, together
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.boundaries import TINY, least_gap
from mcmc_infer.target.target import Target

MARGIN = 6.0  # units short of the last float on a logarithmic axis, where rounding is still under 1%
NEAR_WALL = 6.0  # standard deviations
PATIENT_BISECTIONS = 10  # after which only a density that still rises towards the wall is followed


class Chart(Objective):
    """The log density on axes that are logarithmic near every bound, whether declared or found."""

    def __init__(self, target: Target, walls: Array | None = None) -> None:
        self.walls = np.tile([-np.inf, np.inf], (target.dimension, 1)) if walls is None else walls
        super().__init__(target.with_boundaries(self.walls))
        assert self.target.boundaries is not None
        self.boundaries, coordinates = self.target.boundaries, target.space.coordinates
        self.walled = self.boundaries.axes
        self.proper = np.array([coordinate.proper for coordinate in coordinates])
        self.bounds = np.array([coordinate.support[:2] for coordinate in coordinates], dtype=float)
        self.limits = np.array([coordinate.resolved for coordinate in coordinates], dtype=float)
        self.periodic = np.array([coordinate.support.periodic for coordinate in coordinates])
        self.bounds[self.walled], self.limits[self.walled] = self.walls[self.walled], self.boundaries.resolved
        self.logarithmic = (np.abs(self.limits) < 1e4).any(axis=1) & ~target.integer & ~self.periodic

    def inward(self, point: Array) -> Array:
        return self.boundaries.inverse(point[None])[0]

    def redraw(self, peak: Mode) -> Mode:
        """A peak of the target, on these axes."""
        point = self.inward(peak.point)
        factors = np.ones(len(point))
        factors[self.walled] = np.exp(-self.boundaries.forward(point[None])[1][0])
        return Mode(point, float(self(point[None])[0]), (peak.cov_factor.T * factors).T)

    def fails_at(self, point: Array) -> bool:
        """Whether the density is NaN or +inf at a point, as opposed to zero."""
        before = self.target.ledger.failures
        self(point[None])
        return self.target.ledger.failures > before


def chart_walls(target: Target, peak: Mode, axes: Array) -> Chart:
    """Look along `axes` for walls: anywhere near the peak, and at 0 and 1 however far from it."""
    plain = Chart(target)
    hidden = ~np.isfinite(plain.bounds).any(axis=1) & ~target.integer & ~plain.logarithmic
    ends = [(axis, side) for axis in axes if hidden[axis] and not plain.proper[axis] for side in (-1, 1)]
    walls = plain.walls.copy()
    for (axis, side), wall in zip(ends, run(together(_find_wall(peak, *end) for end in ends), plain), strict=True):
        walls[axis, int(side > 0)] = wall
    return Chart(target, walls)


def _find_wall(peak: Mode, axis: int, side: int) -> Task[float]:
    def heights(*positions: float) -> Task[Array]:
        points = np.tile(peak.point, (len(positions), 1))
        points[:, axis] = positions
        return (yield points)

    centre = float(peak.point[axis])
    reach = np.clip(np.nan_to_num(NEAR_WALL * peak.widths[axis]), 1e-9 * abs(centre) + TINY, 1e100)
    usual = [wall for wall in (0.0, 1.0) if side * (wall - centre) >= 0 and (wall == 0 or centre > 0)]
    # A climb ends all but on a pole, though the density is finite to both sides of it.
    if (pole := float(f"{centre:.6g}")) not in usual and 0 <= side * (pole - centre) < 1e-9 * abs(pole):
        usual.append(pole)
    usual.sort(key=lambda wall: side * wall)
    found = yield from heights(
        centre + side * reach, *(wall + side * least_gap(wall) * (wall != pole) for wall in usual)
    )
    for wall, height in zip(usual, found[1:], strict=True):
        if (
            height == -np.inf
            and (yield from heights(wall - side * (0.05 * abs(centre - wall) + 9 * least_gap(wall))))[0] > -np.inf
        ):
            return wall
    if found[0] > -np.inf:
        return side * np.inf
    inside, outside, height, rise = centre, centre + side * reach, peak.log_density, 0.0
    for bisection in range(64):
        wall, middle = _roundest(inside, outside), (inside + outside) / 2
        before, beyond, found = yield from heights(wall - side * least_gap(wall), wall + side * least_gap(wall), middle)
        if before > -np.inf and beyond == -np.inf:
            return wall
        if found > -np.inf:
            inside, height, rise = middle, found, found - height
        else:
            outside = middle
        if bisection >= PATIENT_BISECTIONS and rise < 0.05 and inside != centre:
            break
    return side * np.inf


def _roundest(one: float, other: float) -> float:
    """The number with the fewest digits between two others."""
    low, high = sorted((one, other))
    if low <= 0 <= high:
        return 0.0
    candidates = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 18))
    return next((number for number in candidates if low <= number <= high), low)
