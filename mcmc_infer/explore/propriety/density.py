"""The density that the probe examines: a target's own, with each hidden boundary moved out to infinity."""

from dataclasses import replace

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.boundaries import no_bounds
from mcmc_infer.optimize.climb import Objective
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.target import Target

MARGIN = 6.0  # units short of the last float on a logarithmic axis, where rounding is still under 1%


class ProbeDensity(Objective):
    """The log density on axes that are logarithmic near every bound, whether declared or found."""

    def __init__(self, target: Target, hidden_bounds: Array | None = None) -> None:
        self.hidden_bounds = no_bounds(target) if hidden_bounds is None else hidden_bounds
        super().__init__(target.with_boundaries(self.hidden_bounds))
        assert self.target.boundaries is not None
        self.boundaries, coordinates = self.target.boundaries, target.space.coordinates
        self.hidden = self.boundaries.axes
        self.proper = np.array([coordinate.proper for coordinate in coordinates])
        # Whether that holds of its whole prior: a joint term could cancel it.
        self.known = self.proper & (target.space.model.log_prior is None)
        names = [coordinate.parameter for coordinate in coordinates]
        _, blocks, sizes = np.unique(names, return_inverse=True, return_counts=True)
        self.sizes = sizes[blocks]  # of the parameter that each axis belongs to
        # For each axis, the range of its parameter, and the range of the axis that floats resolve.
        self.bounds = np.array([coordinate.support[:2] for coordinate in coordinates], dtype=float)
        self.limits = np.array([coordinate.resolved for coordinate in coordinates], dtype=float)
        self.periodic = np.array([coordinate.support.periodic for coordinate in coordinates])
        self.bounds[self.hidden], self.limits[self.hidden] = self.hidden_bounds[self.hidden], self.boundaries.resolved
        self.logarithmic = np.isfinite(self.limits).any(axis=1) & ~target.integer & ~self.periodic

    def unconfined(self) -> "ProbeDensity":
        """The same, however low the prior is."""
        return ProbeDensity(replace(self.target, confined=False), self.hidden_bounds)

    def is_open(self, axis: int, side: int) -> bool:
        """Whether the axis is infinite in that direction."""
        return not (self.periodic[axis] or (self.target.integer[axis] and self.is_bounded(axis, side)))

    def is_bounded(self, axis: int, side: int) -> bool:
        """Whether its parameter meets a bound in that direction, or its neighbour in an ordered vector."""
        return bool(np.isfinite(self.bounds[axis, int(side > 0)]) or (self.logarithmic[axis] and side < 0))

    def room(self, point: Array, axis: int, side: int) -> float:
        """How far a logarithmic axis can be followed from a point before floats run out."""
        return side * (self.limits[axis, int(side > 0)] - point[axis]) - MARGIN

    def rounding(self, point: Array, axis: int, side: int) -> float:
        """The relative rounding error of the distance from a point to that end's bound, or 0 if there is none."""
        return np.exp(-MARGIN - self.room(point, axis, side))

    def transform(self, point: Array) -> Array:
        """A point of the target, on these axes."""
        return self.boundaries.inverse(point[None])[0]

    def transform_mode(self, peak: Mode) -> Mode:
        """A peak of the target, on these axes."""
        point = self.transform(peak.point)
        factors, (log_jacobian,) = np.ones(len(point)), self.boundaries.forward(point[None])[1]
        factors[self.hidden] = np.exp(-log_jacobian)
        return Mode(point, peak.log_density + log_jacobian.sum(), (peak.cov_factor.T * factors).T)

    def fails_at(self, points: Array) -> bool:
        """Whether the density is NaN or +inf at any of the points, as opposed to zero."""
        before = self.target.ledger.failures
        self(points)
        return self.target.ledger.failures > before
