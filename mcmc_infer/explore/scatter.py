"""Starts for the search along axes that have no proper prior to draw from."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.target import Target

REACHES = 8.0 ** np.arange(8)  # in standard deviations
BISECTIONS = 5
OVERFLOWING = 1e100  # log units below the peak
UNINFORMED_SHARE = 0.25  # of starts that keep the model's own spread over many orders of magnitude


class Scatter:
    """Draws from the prior; and where that is flat, from between the walls that the user's code hides.

    Without walls, starts lie within an order of magnitude or so of the peak's own value, on either side of zero.
    """

    def __init__(self, target: Target, peak: Mode) -> None:
        self.target, self.peak = target, peak
        flat = [not axis.proper and not np.isfinite(axis.resolved).any() for axis in target.space.coordinates]
        self.axes = np.flatnonzero(flat)
        self.room = self._find_walls() if 0 < len(self.axes) <= 50 else np.full((2, len(self.axes)), np.inf)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        points = self.target.draw_starts(count, rng)
        shape = int((1 - UNINFORMED_SHARE) * count), len(self.axes)
        centre, (below, above) = self.peak.point[self.axes], self.room
        size = np.maximum(np.abs(centre), 10 * self.peak.widths[self.axes])
        free = centre + size * 10.0 ** rng.uniform(-0.3, 1, (shape[0], 1)) * rng.standard_normal(shape)
        # Beside a wall, a parameter is usually a scale, which might be any multiple of the one found.
        side = np.where(below <= above, 1.0, -1.0)
        gap = np.minimum(below, above)
        scaled = centre + side * ((gap + 0.1 * size) * 10.0 ** rng.uniform(-1.5, 1.5, shape) - gap)
        uniform = centre - below + (below + above) * rng.random(shape)
        chosen = np.where(np.isfinite(gap) & (rng.random((shape[0], 1)) < 0.5), scaled, free)
        outside = (chosen < centre - below) | (chosen > centre + above)
        boxed = np.isfinite(below + above) & (outside | (rng.random((shape[0], 1)) < 0.5))
        points[: shape[0], self.axes] = np.where(boxed, uniform, np.where(outside, scaled, chosen))
        return points

    def _find_walls(self) -> Array:
        """`(2, axes)`: how far the peak may move down and up each axis before the density is zero."""
        widths = self.peak.widths[self.axes]
        lines = (np.eye(self.target.dimension)[self.axes] * widths[:, None]) * np.array([-1, 1])[:, None, None]
        lines = lines.reshape(-1, self.target.dimension)

        def is_open(rows: Array, reaches: Array) -> Array:
            return self.target.log_density(self.peak.point + lines[rows] * reaches[:, None]) > -np.inf

        room = np.full(len(lines), np.inf)
        walled = np.flatnonzero(~is_open(np.arange(len(lines)), np.full(len(lines), REACHES[-1])))
        if len(walled):
            passed = is_open(walled.repeat(len(REACHES)), np.tile(REACHES, len(walled))).reshape(len(walled), -1)
            high = REACHES[passed.argmin(axis=1)]
            low = np.where(high > 1, high / 8, 0.0)
            for _ in range(BISECTIONS):
                middle = (low + high) / 2
                passed = is_open(walled, middle)
                low, high = np.where(passed, middle, low), np.where(passed, high, middle)
            # Where the density has merely overflowed, as along the log of a scale, the user built no wall.
            inside = self.target.log_density(self.peak.point + lines[walled] * low[:, None])
            room[walled] = np.where(inside < self.peak.log_density - OVERFLOWING, np.inf, low)
        return room.reshape(2, -1) * widths
