"""A density of the user's own values, carried onto axes."""

from collections.abc import Callable, Sequence

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.exact.axis import Axis
from mcmc_infer.model.space import describe_values

MAX_EVALUATIONS = 20_000_000
BULK_DEPTH = 12.0  # log units below the peak


class Surface:
    """Evaluates `log_density` at positions, and remembers its highest point and its failures."""

    def __init__(self, log_density: Callable[[Array], Array], names: Sequence[str], axes: Sequence[Axis]) -> None:
        self._log_density, self.names, self.axes = log_density, names, axes
        self.limits = np.array([axis.limits for axis in axes]).T
        self.evaluations = 0
        self.highest, self.summit = -np.inf, np.zeros(len(axes))
        self._failures = [np.empty((0, len(axes)))]

    def values(self, positions: Array) -> Array:
        columns = zip(self.axes, positions.T, strict=True)
        return np.column_stack([axis.wrap(axis.value(column), axis.support.lower) for axis, column in columns])

    def positions(self, values: Array) -> Array:
        columns = zip(self.axes, values.T, strict=True)
        positions = np.column_stack([axis.position(axis.wrap(column, axis.lower)) for axis, column in columns])
        return np.clip(positions, *self.limits)

    def covariance(self, point: Array, neighbours: Array) -> Array:
        """The covariance of positions that a peak's neighbours imply."""
        centre = self.positions(point[None])
        cov_factor = self.positions(neighbours) - centre
        pairs = zip(self.axes, centre[0], strict=True)
        least = [1.0 if axis.support.integer else 64 * axis.resolution(at) for axis, at in pairs]
        return cov_factor.T @ cov_factor + np.diag(np.maximum(np.array(least), 1e-150)) ** 2

    def height(self, positions: Array) -> Array:
        """The log density per unit of the user's values, which is what MAP maximises."""
        self.evaluations += len(positions)
        if self.evaluations > MAX_EVALUATIONS:
            raise ModelError(f"Quadrature has not settled after {MAX_EVALUATIONS:,} evaluations. Use sample().")
        with np.errstate(all="ignore"):
            heights = self._log_density(self.values(positions))
        self._failures.append(positions[np.isnan(heights)])
        heights = np.where(np.isfinite(heights), heights, -np.inf)
        if heights.max(initial=-np.inf) > self.highest:
            self.highest, self.summit = heights.max(), positions[heights.argmax()]
        return heights

    def log_density(self, positions: Array) -> Array:
        """Per unit of position. Closer to a bound than floats can show, the density goes on as a power law."""
        shown = np.clip(positions, *self.limits)
        heights = self.height(shown)
        result = heights.copy()
        for index, axis in enumerate(self.axes):
            result += axis.log_stretch(positions[:, index])
            excess = positions[:, index] - shown[:, index]
            beyond = np.flatnonzero((excess != 0) & np.isfinite(heights))
            if len(beyond):
                inner = shown[beyond]
                inner[:, index] = axis.position(axis.value(inner[:, index] - np.sign(excess[beyond])))
                slope = (heights[beyond] - self.height(inner)) / (shown[beyond, index] - inner[:, index])
                result[beyond] += np.where(np.isfinite(slope), slope * excess[beyond], -np.inf)
        return result

    def refuse_failures(self, centre: Array, covariance: Array) -> None:
        """NaN counts as zero density, unless it borders on the bulk of the posterior."""
        failures, widths = np.concatenate(self._failures), np.sqrt(np.diag(covariance))
        failures = failures[np.argsort(np.abs((failures - centre) / widths).sum(axis=1))[:32]]
        if not len(failures):
            return
        steps = np.diag(np.where([axis.support.integer for axis in self.axes], 1, 1e-6 * widths))
        beside = (failures[:, None] + np.vstack([steps, -steps])).reshape(-1, len(widths))
        heights = self.log_density(np.vstack([beside, centre]))
        if heights[:-1].max() > heights[-1] - BULK_DEPTH:
            point = self.values(failures[[heights[:-1].argmax() // (2 * len(widths))]])[0]
            raise ModelError(
                f"The density is NaN at {describe_values(dict(zip(self.names, point, strict=True)))}, beside the bulk "
                "of the posterior. Mend the function, bound the prior, or return -inf where a value is impossible."
            )
