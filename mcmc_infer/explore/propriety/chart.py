"""The coordinates of the probe: a target's own, with each wall in the user's code moved out to infinity."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.boundaries import no_bounds
from mcmc_infer.optimize.climb import Objective
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.target import Target

MARGIN = 6.0  # units short of the last float on a logarithmic axis, where rounding is still under 1%


class Chart(Objective):
    """The log density on axes that are logarithmic near every bound, whether declared or found."""

    def __init__(self, target: Target, walls: Array | None = None) -> None:
        self.walls = no_bounds(target) if walls is None else walls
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
