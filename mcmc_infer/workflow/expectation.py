"""The mean of a distribution: the curve that its draws scatter about."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from mcmc_infer import distributions as families
from mcmc_infer.arrays import Array
from mcmc_infer.distributions import tabulated
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.custom import Custom
from mcmc_infer.distributions.from_scipy import SciPyFamily
from mcmc_infer.distributions.rescaled import Rescaled
from mcmc_infer.distributions.restriction import quantile

NODES = 40
FARTHEST = 1e7  # in widths from the median
MOST_STEPS = 200


def _inverse_gamma(of: Any) -> Any:
    alpha = of.arguments["alpha"]
    return of.scale / np.where(alpha > 1, alpha - 1, special.gammaincinv(alpha, 0.5))


def _inverse_wishart(of: Any) -> Any:
    """Without a mean, the multiple of the scale that is the median on the diagonal."""
    alpha = np.expand_dims(of.arguments["nu"] - of.event_shape()[0] + 1, (-2, -1)) / 2
    return of.arguments["scale"] / 2 / np.where(alpha > 1, alpha - 1, special.gammaincinv(alpha, 0.5))


def _series(of: Any) -> Any:
    recursion = of.recursion(length := of.value_shape()[-1])
    shape = np.broadcast_shapes(*map(np.shape, (recursion.mean, recursion.offset)), recursion.weights.shape[:-1])
    return recursion._replace(scale=0.0).series(np.zeros((*shape[:-1], length)))


def _pareto(of: Any) -> Any:
    alpha = of.arguments["alpha"]
    return of.scale * np.where(alpha > 1, np.divide(alpha, alpha - 1), np.exp2(1 / alpha))


def _skew_normal(of: Any) -> Any:
    return of.mu + of.sigma * np.sqrt(2 / np.pi) * of.arguments["alpha"] / np.hypot(1, of.arguments["alpha"])


def _ordinal(of: Any) -> Any:
    return sum(np.exp(of.log_sf(category)) for category in range(int(of.support()[1])))


def _scipy(of: Any) -> Any:
    mean = of.generator.mean(**of.arguments)
    return mean if np.isfinite(mean).all() else np.where(np.isfinite(mean), mean, of.generator.median(**of.arguments))


_MEANS: dict[type, Callable[[Any], Any]] = {
    families.Normal: lambda of: of.mu,
    families.StudentT: lambda of: of.mu,
    families.Cauchy: lambda of: of.mu,
    families.Laplace: lambda of: of.mu,
    families.Logistic: lambda of: of.mu,
    families.Gumbel: lambda of: of.mu + np.euler_gamma * of.sigma,
    families.SkewNormal: _skew_normal,
    families.LogNormal: lambda of: np.exp(of.mu + of.sigma**2 / 2),
    families.HalfNormal: lambda of: of.scale * np.sqrt(2 / np.pi),
    families.HalfCauchy: lambda of: of.scale,
    families.Exponential: lambda of: of.scale,
    families.Gamma: lambda of: of.arguments["alpha"] * of.scale,
    families.InverseGamma: _inverse_gamma,
    families.Weibull: lambda of: of.scale * special.gamma(1 + 1 / of.arguments["alpha"]),
    families.Pareto: _pareto,
    families.Uniform: lambda of: sum(of.support()) / 2,
    families.DiscreteUniform: lambda of: sum(of.support()) / 2,
    families.LogUniform: lambda of: np.subtract(*of.support()) / np.log(np.divide(*of.support())),
    families.Beta: lambda of: of.arguments["alpha"] / (of.arguments["alpha"] + of.arguments["beta"]),
    families.VonMises: lambda of: of.support()[0] + np.mod(of.arguments["mu"] - of.support()[0], 2 * np.pi),
    families.Bernoulli: lambda of: of.p,
    families.Binomial: lambda of: of.n * of.p,
    families.BetaBinomial: lambda of: of.arguments["n"] / (1 + of.arguments["beta"] / of.arguments["alpha"]),
    families.Geometric: lambda of: np.exp(-of.log_density(1)),
    families.OrderedLogistic: _ordinal,
    families.OrderedProbit: _ordinal,
    families.Poisson: lambda of: of.rate,
    families.NegativeBinomial: lambda of: (
        of.arguments["mu"] if "mu" in of.arguments else np.exp(of.arguments["log_mu"])
    ),
    families.Categorical: lambda of: np.exp(of.log_p) @ np.arange(of.log_p.shape[-1]),
    families.MultivariateNormal: lambda of: of.arguments["mu"],
    families.MultivariateStudentT: lambda of: of.arguments["mu"],
    families.LKJ: lambda of: np.eye(of.size),
    families.Wishart: lambda of: np.expand_dims(of.arguments["nu"], (-2, -1)) * of.arguments["scale"],
    families.InverseWishart: _inverse_wishart,
    families.ZeroSumNormal: lambda of: 0.0,
    families.ICAR: lambda of: 0.0,
    families.GaussianRandomWalk: _series,
    families.AR: _series,
    families.Dirichlet: lambda of: of.arguments["alpha"] / np.sum(of.arguments["alpha"], axis=-1, keepdims=True),
    families.Multinomial: lambda of: np.expand_dims(of.arguments["n"], -1) * of.arguments["p"],
    SciPyFamily: _scipy,
}


def has_closed_form(distribution: Distribution) -> bool:
    inner = [part for part in distribution.arguments.values() if isinstance(part, Distribution)]
    known = type(distribution) in _MEANS or bool(inner)
    return known and not distribution.truncated and all(map(has_closed_form, inner))


def expectation(distribution: Distribution, shape: tuple[int, ...]) -> Array:
    """The mean of each of `shape` values, before any censoring. Where the tails allow no mean, the median."""
    with np.errstate(all="ignore"):
        if isinstance(distribution, Rescaled):
            return expectation(distribution.arguments["distribution"], shape) / distribution.factor
        if isinstance(distribution, families.Censored):
            return expectation(distribution.arguments["distribution"], shape)
        if isinstance(distribution, families.ZeroInflated) and not distribution.truncated:
            return np.exp(distribution.log_weight) * expectation(distribution.inner, shape)
        if isinstance(distribution, families.Mixture) and not distribution.truncated:
            weights = np.moveaxis(distribution.arguments["weights"], -1, 0)
            pairs = zip(weights, distribution.components, strict=True)
            extra = (1,) * distribution.event_axes
            means = [np.reshape(weight, np.shape(weight) + extra) * expectation(part, shape) for weight, part in pairs]
            return np.sum(means, axis=0)
        if has_closed_form(distribution):
            return np.broadcast_to(_MEANS[type(distribution)](distribution), shape)
        if isinstance(distribution, Custom) and not (distribution.truncated or distribution.has_tails):
            return np.broadcast_to(tabulated.mean(distribution.replace(distribution.arguments, None)), shape)
        shape_of_arguments = np.shape(distribution.log_cdf(0.0))
        integrate = _sum_tail if distribution.discrete else _integrate_tails
        return np.broadcast_to(integrate(distribution, np.ones(shape_of_arguments)), shape)


def _integrate_tails(distribution: Distribution, ones: Array) -> Array:
    """The median, plus the area under the upper tail probability, less that under the lower one."""
    median = quantile(distribution, ones / 2)
    width = 0.5 * np.exp(-distribution.log_density(median))
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    mean, exists = median, True
    tails = zip((-1, 1), distribution.support(), (distribution.log_cdf, distribution.log_sf), strict=True)
    for side, bound, log_tail in tails:
        # Steps grow geometrically, so that one rule serves light tails and heavy ones.
        half = np.log1p(np.minimum(np.abs(bound - median) / width, FARTHEST)) / 2
        for node, weight in zip(nodes, weights, strict=True):
            stretch = half * (1 + node)
            area = np.exp(stretch + log_tail(median + side * width * np.expm1(stretch)))
            mean = mean + side * width * half * weight * np.nan_to_num(area)
        exists = exists & ~(log_tail(median + side * width * FARTHEST) > np.log(0.01 / FARTHEST))
    return np.where(exists, mean, median)


def _sum_tail(distribution: Distribution, ones: Array) -> Array:
    """The least value plus the sum of the upper tail probabilities, in strides where there are very many."""
    first, last = quantile(distribution, 1e-9 * ones), quantile(distribution, (1 - 1e-9) * ones)
    stride = 2 * np.floor((last - first) / (2 * MOST_STEPS)) + 1
    mean = first
    for step in range(int(np.nanmax((last - first) / stride)) + 1):
        mean = mean + stride * np.nan_to_num(np.exp(distribution.log_sf(first + step * stride + stride // 2)))
    return mean
