"""Gaussian time series, along the last axis."""

import math
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import POSITIVE, VECTOR, ArgumentError, as_vector
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.from_scipy import as_distribution
from mcmc_infer.distributions.location_scale import Normal
from mcmc_infer.distributions.numerics import LOG_ROOT_TWO_PI, Variate, keep, shape_of
from mcmc_infer.errors import ModelError

SCALES = POSITIVE._replace(axes=1)


class Recursion(NamedTuple):
    """With y = x - `mean`, y[t] is normal about `offset[t]` + Σ `weights[t, k]` y[t - 1 - k], with sd `scale[t]`."""

    mean: Any
    offset: Any  # 0 after the first values
    weights: Any  # 0 for lags that reach before the start
    scale: Any

    def innovations(self, deviations: Any) -> Any:
        length, order = self.weights.shape[-2:]
        lagged = deviations[..., np.maximum(np.arange(length)[:, None] - 1 - np.arange(order), 0)]
        return deviations - self.offset - np.sum(self.weights * lagged, axis=-1)

    def log_density(self, innovations: Any) -> Any:
        z = innovations / self.scale
        return np.sum(-LOG_ROOT_TWO_PI - np.log(self.scale) - 0.5 * z * z, axis=-1)

    def series(self, noise: Array) -> Array:
        """The series with these standard innovations."""
        order, steps = self.weights.shape[-1], self.offset + self.scale * noise
        y = np.concatenate([np.zeros((*steps.shape[:-1], order)), steps], axis=-1)
        for t in range(steps.shape[-1]):
            y[..., t + order] += np.sum(self.weights[..., t, ::-1] * y[..., t : t + order], axis=-1)
        return self.mean + y[..., order:]


class Series(Distribution):
    event_axes = 1
    any_length = True

    def _bind_series(self, arguments: dict[str, Any], init_dist: Any, options: dict[str, Any]) -> None:
        if init_dist is not None:
            start = as_distribution(init_dist)
            if type(start) is not Normal or start.truncated or start.ordered or start.unit is not None:
                raise ModelError(f"{self.family}: init_dist must be a plain Normal(mu, sigma), not {init_dist!r}.")
            arguments |= {"init_mu": start.mu, "init_sigma": start.sigma}
        self._bind({name: as_vector(value) for name, value in arguments.items()}, options)

    def event_shape(self) -> tuple[int, ...]:
        lengths = {name: shape_of(self.arguments[name])[-1] for name in ("mu", "sigma")}
        if min(lengths.values()) not in (1, max(lengths.values())):
            raise ModelError(f"{self.family}: mu and sigma must each be one number or one for each time: {lengths}.")
        return (max(lengths.values()),)

    def check_arguments(self) -> None:
        super().check_arguments()
        if any(shape_of(self.arguments.get(name))[-1:] not in ((), (1,)) for name in ("init_mu", "init_sigma")):
            raise ModelError(f"{self.family}: init_dist takes one number for each series, as a column: mu[:, None].")

    def recursion(self, length: int) -> Recursion:
        raise NotImplementedError

    def _log_density(self, x: Variate) -> Any:
        recursion = self.recursion(x.value.shape[-1])
        return recursion.log_density(recursion.innovations(x.value - recursion.mean))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.recursion(shape[-1]).series(rng.standard_normal(shape))


class GaussianRandomWalk(Series):
    """A series whose first value follows `init_dist`, a `Normal`, and whose steps are `Normal(mu, sigma)`.

    `shape=` or `dims=` gives its length. `mu` and `sigma` may have an element for each time; the first is not used.
    """

    domains = {"mu": VECTOR, "sigma": SCALES, "init_mu": VECTOR, "init_sigma": SCALES}

    def __init__(self, mu: Any = 0.0, sigma: Any = None, *, init_dist: Any = None, **options: Any) -> None:
        if sigma is None or init_dist is None:
            raise ModelError(
                "GaussianRandomWalk needs the sigma of its steps and the distribution of its first value, as in "
                "GaussianRandomWalk(sigma=s, init_dist=Normal(0, 10)). For a walk from 0, use init_dist=Normal(0, s)."
            )
        self._bind_series({"mu": mu, "sigma": sigma}, init_dist, options)

    def recursion(self, length: int) -> Recursion:
        first, given = np.arange(length) == 0, self.arguments
        mean = given["init_mu"] + np.cumsum(np.where(first, 0.0, given["mu"]), axis=-1)
        return Recursion(mean, np.zeros(1), 1.0 - first[:, None], np.where(first, given["init_sigma"], given["sigma"]))


class AR(Series):
    """An autoregression about `mu`: x[t] - mu is normal about Σ `rho[k]` (x[t - 1 - k] - mu), with sd `sigma`.

    It starts from its stationary distribution, unless `init_dist`, a `Normal`, gives that of the first len(rho) values.
    `shape=` or `dims=` gives its length. `mu` and `sigma` may have an element for each time.
    """

    domains = {"rho": VECTOR, **GaussianRandomWalk.domains}

    def __init__(self, rho: Any, sigma: Any, *, mu: Any = 0.0, init_dist: Any = None, **options: Any) -> None:
        self._bind_series({"rho": rho, "mu": mu, "sigma": sigma}, init_dist, options)

    def check_arguments(self) -> None:
        super().check_arguments()
        with np.errstate(all="ignore"):
            if "init_mu" not in self.arguments and np.isnan(self._predictors()[1]).any():
                raise ArgumentError(
                    f"AR: rho = {self.arguments['rho']} is not stationary. Give init_dist=, such as Normal(0, 10), or "
                    "keep rho stationary by its prior: for one lag, between -1 and 1."
                )

    def _predictors(self) -> tuple[Any, Any]:
        """The best weights on 0, 1, ... earlier values, and their errors' variances over sigma² (Durbin 1960)."""
        rho = self.arguments["rho"]
        lags = np.arange(rho.shape[-1])
        weights, variances = [rho], [np.ones((*rho.shape[:-1], 1))]
        for order in lags[::-1].tolist():
            partial = weights[0][..., order : order + 1]
            left = keep(np.abs(partial) < 1, (1 - partial) * (1 + partial), math.nan)
            fewer = (weights[0] + partial * weights[0][..., np.maximum(order - 1 - lags, 0)]) / left
            weights, variances = [np.where(lags < order, fewer, 0.0), *weights], [variances[0] / left, *variances]
        return np.stack(weights, axis=-2), np.concatenate(variances, axis=-1)

    def recursion(self, length: int) -> Recursion:
        given = self.arguments
        known = np.minimum(np.arange(length), order := given["rho"].shape[-1])
        if "init_mu" not in given:
            weights, variances = self._predictors()
            scale = given["sigma"] * np.sqrt(variances)[..., known]
            return Recursion(given["mu"], np.zeros(1), weights[..., known, :], scale)
        first = known < order
        return Recursion(
            given["mu"],
            np.where(first, given["init_mu"] - given["mu"], 0.0),
            np.where(first[:, None], 0.0, given["rho"][..., None, :]),
            np.where(first, given["init_sigma"], given["sigma"]),
        )
