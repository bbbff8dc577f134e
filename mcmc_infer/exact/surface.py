"""A density of the user's own values, as a function of unconstrained positions on axes."""

from collections.abc import Callable, Sequence

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.exact.axis import Axis
from mcmc_infer.model.space import describe_values
from mcmc_infer.summary.circular import wrap

MAX_EVALUATIONS = 20_000_000
BULK_DROP = 12.0  # log units below the peak


class Surface:
    """Evaluates `log_density` at positions, and remembers its highest point and its failures."""

    def __init__(self, log_density: Callable[[Array], Array], names: Sequence[str], axes: Sequence[Axis]) -> None:
        self._log_density, self.names, self.axes = log_density, names, axes
        self.limits = np.array([axis.limits for axis in axes]).T
        self.evaluations = 0
        self.highest_log_pdf, self.maximum = -np.inf, np.zeros(len(axes))
        self._failures = [np.empty((0, len(axes)))]

    def values(self, positions: Array) -> Array:
        columns = zip(self.axes, positions.T, strict=True)
        return np.column_stack([wrap(axis.value(at), axis.support.lower, axis.period) for axis, at in columns])

    def positions(self, values: Array) -> Array:
        columns = zip(self.axes, values.T, strict=True)
        positions = np.column_stack([axis.position(wrap(x, axis.lower, axis.period)) for axis, x in columns])
        return np.clip(positions, *self.limits)

    def covariance(self, point: Array, neighbours: Array) -> Array:
        """The covariance of positions that a peak's neighbours imply."""
        centre = self.positions(point[None])
        cov_factor = self.positions(neighbours) - centre
        pairs = zip(self.axes, centre[0], strict=True)
        least = [1.0 if axis.support.integer else 64 * axis.resolution(at) for axis, at in pairs]
        return cov_factor.T @ cov_factor + np.diag(np.maximum(np.array(least), 1e-150)) ** 2

    def log_pdf(self, positions: Array) -> Array:
        """The log density per unit of the user's values, which is what MAP maximises."""
        self.evaluations += len(positions)
        if self.evaluations > MAX_EVALUATIONS:
            raise ModelError(f"Quadrature has not settled after {MAX_EVALUATIONS:,} evaluations. Use sample().")
        with np.errstate(all="ignore"):
            logp = self._log_density(self.values(positions))
        self._failures.append(positions[np.isnan(logp)])
        logp = np.where(np.isfinite(logp), logp, -np.inf)
        if logp.max(initial=-np.inf) > self.highest_log_pdf:
            self.highest_log_pdf, self.maximum = logp.max(), positions[logp.argmax()]
        return logp

    def log_density(self, positions: Array) -> Array:
        """Per unit of position. Closer to a bound than floats can show, the density goes on as a power law."""
        shown = np.clip(positions, *self.limits)
        logp = self.log_pdf(shown)
        result = logp.copy()
        for index, axis in enumerate(self.axes):
            result += axis.log_jacobian(positions[:, index])
            excess = positions[:, index] - shown[:, index]
            beyond = np.flatnonzero((excess != 0) & np.isfinite(logp))
            if len(beyond):
                inner = shown[beyond]
                inner[:, index] = axis.position(axis.value(inner[:, index] - np.sign(excess[beyond])))
                slope = (logp[beyond] - self.log_pdf(inner)) / (shown[beyond, index] - inner[:, index])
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
        logp = self.log_density(np.vstack([beside, centre]))
        if logp[:-1].max() > logp[-1] - BULK_DROP:
            point = self.values(failures[[logp[:-1].argmax() // (2 * len(widths))]])[0]
            raise ModelError(
                f"The density is NaN at {describe_values(dict(zip(self.names, point, strict=True)))}, beside the bulk "
                "of the posterior. Fix the function, bound the prior, or return -inf where a value is impossible."
            )
