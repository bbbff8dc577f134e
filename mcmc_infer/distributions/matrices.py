"""Families whose values are positive definite matrices, along the last two axes."""

import math
import operator
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_infer import special
from mcmc_infer.arrays import Array
from mcmc_infer.distributions import linalg
from mcmc_infer.distributions.arguments import MATRIX, POSITIVE, ArgumentError
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.numerics import Variate, shape_of
from mcmc_infer.errors import ModelError

LOG_TWO = math.log(2)


class PositiveDefinite(Distribution):
    event_axes = 2
    constraint = "symmetric and positive definite"
    size: int

    def _set_size(self, size: int, least: int) -> None:
        if not hasattr(size, "__index__") or size < least:
            raise ModelError(
                f"{self.family}: size, the number of rows, must be a whole number from {least} up, not {size!r}."
            )
        self.size = self.form = operator.index(size)

    def __repr__(self) -> str:
        return super().__repr__().replace("(", f"({self.size}, ", "scale" not in self.arguments).replace(", )", ")")

    def event_shape(self) -> tuple[int, ...]:
        return self.size, self.size

    def natural_support(self) -> tuple[Any, Any]:
        return np.where(np.eye(self.size), 0.0, -np.inf), math.inf

    def contains(self, x: Variate) -> Any:
        return np.all(linalg.diagonal(_factor(x)) > 0, axis=-1)


class FlatCovariance(PositiveDefinite):
    """A constant density on the covariance or precision matrices with `size` rows. It is improper."""

    normalised = exact_at_edges = False

    def __init__(self, size: int, **options: Any) -> None:
        self._set_size(size, 1)
        self._bind({}, options)

    def _log_density(self, x: Variate) -> Any:
        return np.zeros(shape_of(x.value)[:-2])


class LKJ(PositiveDefinite):
    """A correlation matrix with `size` rows and density ∝ det^(`eta` - 1) (Lewandowski, Kurowicka and Joe 2009).

    At `eta=1` every correlation matrix is as likely as any other. More favours weak correlations.
    """

    domains = {"eta": POSITIVE}
    limits = (-1.0, 1.0)
    constraint = "a correlation matrix"

    def __init__(self, size: int, eta: Any = 1.0, **options: Any) -> None:
        self._set_size(size, 2)
        self._bind({"eta": eta}, options)

    def natural_support(self) -> tuple[Any, Any]:
        return 2 * np.eye(self.size) - 1, 1.0

    def has_room(self) -> Any:
        return True

    def contains(self, x: Variate) -> Any:
        return super().contains(x) & np.all(np.abs(linalg.diagonal(x.value) - 1) < 1e-6, axis=-1)

    def _shapes(self) -> Any:
        """For each column but the last, both shapes of the beta distribution of its partial correlations."""
        return np.expand_dims(self.arguments["eta"], -1) + np.arange(self.size - 2, -1, -1) / 2

    def _log_density(self, x: Variate) -> Any:
        shapes = self._shapes()
        constant = np.sum(np.arange(self.size - 1, 0, -1) * special.betaln(shapes, 0.5), axis=-1)
        return 2 * (self.arguments["eta"] - 1) * linalg.log_determinant(_factor(x)) - constant

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        shapes = self._shapes()[..., np.tril_indices(self.size, -1)[1]]
        one, other = (np.log(rng.standard_gamma(shapes, (*shape[:-2], shapes.shape[-1]))) for _ in range(2))
        return linalg.square(linalg.correlation_factor((one - other) / 2, self.size)[0], unit_diagonal=True)


class Scatter(PositiveDefinite):
    """What `Wishart` and `InverseWishart` share."""

    domains = {"nu": POSITIVE, "scale": MATRIX}

    def __init__(self, nu: Any, scale: Any, **options: Any) -> None:
        self._bind({"nu": nu, "scale": scale}, options)
        matrix = shape_of(self.arguments["scale"])
        if len(matrix) < 2 or matrix[-1] != matrix[-2]:
            raise ModelError(f"{self.family}: scale must be a square matrix, such as np.eye(3), not of shape {matrix}.")
        self.size, least = matrix[-1], matrix[-1] - 1
        enough = POSITIVE._replace(low=math.nextafter(least, math.inf), description=f"finite and above {least}")
        self.domains = {"nu": enough, "scale": MATRIX}

    @cached_property
    def factor(self) -> Any:
        return linalg.symmetric_cholesky(self.arguments["scale"])

    def check_arguments(self) -> None:
        super().check_arguments()
        if not np.isfinite(self.factor).all():
            raise ArgumentError(f"{self.family}: scale must be symmetric and positive definite.")

    def _log_wishart(self, above: Any, below: Any, x: Variate) -> Any:
        """The density of either family, whose exponent is the squared norm of `below`⁻¹ `above`."""
        nu, size = self.arguments["nu"], self.size
        ratio = linalg.solve_lower(below[..., None, :, :], linalg.transpose(above))
        log_gamma = np.sum(special.gammaln((np.expand_dims(nu, -1) - np.arange(size)) / 2), axis=-1)
        constant = log_gamma + size * (size - 1) / 4 * math.log(math.pi) + nu * size / 2 * LOG_TWO
        log_ratio = linalg.log_determinant(above) - linalg.log_determinant(below)
        terms = nu * log_ratio - (size + 1) * linalg.log_determinant(_factor(x)) - constant
        return terms - 0.5 * np.sum(ratio * ratio, axis=(-2, -1))

    def _bartlett(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """The Cholesky factor of a Wishart draw whose scale is the identity (Bartlett 1933)."""
        diagonal = rng.chisquare(np.expand_dims(self.arguments["nu"], -1) - np.arange(shape[-1]), shape[:-1])
        return np.tril(rng.standard_normal(shape), -1) + np.sqrt(diagonal)[..., None] * np.eye(shape[-1])


class Wishart(Scatter):
    """A positive definite matrix with `nu` degrees of freedom and mean `nu` × `scale`: conjugate for a precision."""

    def _log_density(self, x: Variate) -> Any:
        return self._log_wishart(_factor(x), self.factor, x)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return linalg.square(self.factor @ self._bartlett(rng, shape))


class InverseWishart(Scatter):
    """The inverse of a `Wishart(nu, inv(scale))` matrix: conjugate for a covariance."""

    def _log_density(self, x: Variate) -> Any:
        return self._log_wishart(self.factor, _factor(x), x)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return linalg.square(linalg.solve_lower(self._bartlett(rng, shape)[..., None, :, :], self.factor))


def _factor(x: Variate) -> Any:
    if x.factor is None:
        x.factor = linalg.symmetric_cholesky(x.value)
    return x.factor
