"""Angles in degrees, and shares in percent."""

import math
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions import restriction
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.numerics import Variate


class Rescaled(Distribution):
    """A continuous family of pure numbers, over values in a unit that is `factor` of them: degrees, or percent."""

    def __init__(self, distribution: Distribution, factor: float) -> None:
        self.factor = self.form = factor
        self.periodic, self.open_limits = distribution.periodic, distribution.open_limits
        self.limits = (distribution.limits[0] / factor, distribution.limits[1] / factor)
        self._bind({"distribution": distribution}, {})

    def natural_support(self) -> tuple[Any, Any]:
        lower, upper = self.arguments["distribution"].support()
        return lower / self.factor, upper / self.factor

    def contains(self, x: Variate) -> Any:
        return True  # the inner distribution checks it

    def _log_density(self, x: Variate) -> Any:
        return self.arguments["distribution"].log_density_at(Variate(x.value * self.factor)) + math.log(self.factor)

    def _log_cdf(self, x: Any) -> Any:
        return self.arguments["distribution"].log_cdf(x * self.factor)

    def _log_sf(self, x: Any) -> Any:
        return self.arguments["distribution"].log_sf(x * self.factor)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return restriction.draw(self.arguments["distribution"], rng, shape) / self.factor
