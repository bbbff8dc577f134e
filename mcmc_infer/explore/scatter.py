"""Starts for the search along axes that have no proper prior to draw from."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.boundaries import BoundaryFinder, hidden_axes
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.target import Target

MOST_AXES = 50  # that are searched for boundaries
UNINFORMED_SHARE = 0.25  # of starts that keep the model's own spread over many orders of magnitude


class Scatter:
    """Draws from the prior; and where that is flat, from between the boundaries that the user's code hides.

    Without boundaries, starts lie within an order of magnitude or so of the peak's own value, on either side of zero.
    """

    def __init__(self, target: Target, peak: Mode, boundaries: BoundaryFinder) -> None:
        self.target, self.peak, self.axes = target, peak, hidden_axes(target)
        few = len(self.axes) <= MOST_AXES
        self.room = boundaries.room(target, peak, self.axes) if few else np.full((2, len(self.axes)), np.inf)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """`(count, d)` starts."""
        points = self.target.draw_starts(count, rng)
        shape = int((1 - UNINFORMED_SHARE) * count), len(self.axes)
        centre, (below, above) = self.peak.point[self.axes], self.room
        size = np.maximum(np.abs(centre), 10 * self.peak.widths[self.axes])
        free = centre + size * 10.0 ** rng.uniform(-0.3, 1, (shape[0], 1)) * rng.standard_normal(shape)
        # Beside a boundary, a parameter is usually a scale, which might be any multiple of the one found.
        side = np.where(below <= above, 1.0, -1.0)
        gap = np.minimum(below, above)
        scaled = centre + side * ((gap + 0.1 * size) * 10.0 ** rng.uniform(-1.5, 1.5, shape) - gap)
        uniform = centre - below + (below + above) * rng.random(shape)
        chosen = np.where(np.isfinite(gap) & (rng.random((shape[0], 1)) < 0.5), scaled, free)
        outside = (chosen < centre - below) | (chosen > centre + above)
        boxed = np.isfinite(below + above) & (outside | (rng.random((shape[0], 1)) < 0.5))
        points[: shape[0], self.axes] = np.where(boxed, uniform, np.where(outside, scaled, chosen))
        return points
