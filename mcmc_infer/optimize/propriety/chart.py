"""The coordinates of the probe: a target's own, with each wall in the user's code moved out to infinity."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.numerics import HUGE, log_sigmoid
from mcmc_infer.model.space import LIKELIHOOD
from mcmc_infer.model.target import Target, total
from mcmc_infer.optimize.climb import Objective
from mcmc_infer.optimize.lockstep import Task, run, together
from mcmc_infer.optimize.mode import Mode

TINY = 1e-300
MARGIN = 6.0  # units short of the last float on a logarithmic axis, where rounding is still under 1%
NEAR_WALL = 6.0  # standard deviations
PATIENT_BISECTIONS = 10  # after which only a density that still rises towards the wall is followed
# Users return these for "impossible". Taken literally they would be a plateau without end.
PENALTIES = {-HUGE, *(-float(10**digits) for digits in range(4, 309)), *(1.0 - 10**digits for digits in range(4, 16))}


class Chart(Objective):
    """The log density on axes that are logarithmic near every bound, whether declared or found."""

    def __init__(self, target: Target, walls: Array | None = None) -> None:
        super().__init__(target)
        coordinates = target.space.coordinates
        self.walls = np.tile([-np.inf, np.inf], (target.dimension, 1)) if walls is None else walls
        self.walled = np.flatnonzero(np.isfinite(self.walls).any(axis=1))
        self.proper = np.array([coordinate.proper for coordinate in coordinates])
        self.bounds = np.array([coordinate.support[:2] for coordinate in coordinates], dtype=float)
        self.limits = np.array([coordinate.resolved for coordinate in coordinates], dtype=float)
        self.periodic = np.array([coordinate.support.periodic for coordinate in coordinates])
        for axis in self.walled:
            lower, upper = self.bounds[axis] = self.walls[axis]
            span = upper - lower if np.isfinite(upper - lower) else 1.0
            self.limits[axis] = [
                -side * np.log(_least_gap(wall) / span) if np.isfinite(wall) else -side * np.log(TINY)
                for side, wall in ((-1, lower), (1, upper))
            ]
        self.logarithmic = (np.abs(self.limits) < 1e4).any(axis=1) & ~target.integer & ~self.periodic

    def __call__(self, points: Array) -> Array:
        return total(self.terms(points))

    def terms(self, points: Array) -> Array:
        outer, stretch, _ = self._map(points)
        terms = np.array(self.target.evaluate(outer))
        terms[:, -1] += stretch.sum(axis=1)
        terms[[value in PENALTIES for value in terms[:, LIKELIHOOD].tolist()]] = -np.inf
        return terms

    def with_gradient(self, points: Array) -> Array:
        outer, stretch, slope = self._map(points)
        terms, gradient = self.target.gradient(outer)
        gradient = np.array(gradient)
        gradient[:, self.walled] = gradient[:, self.walled] * np.exp(stretch) + slope
        return np.column_stack([total(terms) + stretch.sum(axis=1), gradient])

    def outward(self, points: Array) -> Array:
        """The target's coordinates of `(n, d)` points."""
        return self._map(points)[0]

    def log_stretch(self, points: Array) -> Array:
        return self._map(points)[1].sum(axis=1)

    def inward(self, point: Array) -> Array:
        inner = point.copy()
        for axis in self.walled:
            below, above = (
                np.log(max(gap, TINY)) if gap < np.inf else 0.0 for gap in [-1, 1] * (self.walls[axis] - point[axis])
            )
            inner[axis] = np.clip(below - above, *(self.limits[axis] + [2, -2]))
        return inner

    def redraw(self, peak: Mode) -> Mode:
        """A peak of the target, on these axes."""
        point = self.inward(peak.point)
        factors = np.ones(len(point))
        factors[self.walled] = np.exp(-self._map(point[None])[1][0])
        return Mode(point, float(self(point[None])[0]), (peak.frame.T * factors).T)

    def fails_at(self, point: Array) -> bool:
        """Whether the density is NaN or +inf at a point, as opposed to zero."""
        before = self.target.failures
        self(point[None])
        return self.target.failures > before

    def _map(self, points: Array) -> tuple[Array, Array, Array]:
        """The target's points, and for each walled axis the log of the map's derivative, and the slope of that."""
        outer = points.copy() if len(self.walled) else points
        stretch, slope = np.empty((2, len(points), len(self.walled)))
        for column, axis in enumerate(self.walled):
            (lower, upper), u = self.walls[axis], points[:, axis]
            if np.isfinite(upper - lower):
                gap = (upper - lower) * np.exp(log_sigmoid(-np.abs(u)))
                outer[:, axis] = np.where(u < 0, lower + gap, upper - gap)
                stretch[:, column] = np.log(upper - lower) + log_sigmoid(u) + log_sigmoid(-u)
                slope[:, column] = -np.tanh(u / 2)
            else:
                wall, side = (lower, 1.0) if np.isfinite(lower) else (upper, -1.0)
                outer[:, axis] = wall + side * np.exp(np.minimum(side * u, 709.0))
                stretch[:, column], slope[:, column] = side * u, side
        return outer, stretch, slope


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
        centre + side * reach, *(wall + side * _least_gap(wall) * (wall != pole) for wall in usual)
    )
    for wall, height in zip(usual, found[1:], strict=True):
        if (
            height == -np.inf
            and (yield from heights(wall - side * (0.05 * abs(centre - wall) + 9 * _least_gap(wall))))[0] > -np.inf
        ):
            return wall
    if found[0] > -np.inf:
        return side * np.inf
    inside, outside, height, rise = centre, centre + side * reach, peak.log_density, 0.0
    for bisection in range(64):
        wall, middle = _roundest(inside, outside), (inside + outside) / 2
        before, beyond, found = yield from heights(
            wall - side * _least_gap(wall), wall + side * _least_gap(wall), middle
        )
        if before > -np.inf and beyond == -np.inf:
            return wall
        if found > -np.inf:
            inside, height, rise = middle, found, found - height
        else:
            outside = middle
        if bisection >= PATIENT_BISECTIONS and rise < 0.05 and inside != centre:
            break
    return side * np.inf


def _least_gap(wall: float) -> float:
    return max(4e-16 * abs(wall), TINY)


def _roundest(one: float, other: float) -> float:
    """The number with the fewest digits between two others."""
    low, high = sorted((one, other))
    if low <= 0 <= high:
        return 0.0
    candidates = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 18))
    return next((number for number in candidates if low <= number <= high), low)
