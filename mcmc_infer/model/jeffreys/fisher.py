"""The Fisher information of one observation about its distribution's arguments.

It is held as a square root R, with I = RᵀR, which neither overflows nor loses digits far in the tails.
"""

import math
from collections.abc import Callable, Collection
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer import special
from mcmc_infer.arrays import Array
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.batch import Path, leaves
from mcmc_infer.model.jeffreys.expectation import expected_root

ROOT_TWO = math.sqrt(2)
Rows = list[dict[str, Any]]  # of R: each maps an argument's name to its coefficient


class Information(NamedTuple):
    # The square root of the information about each argument alone, shaped like that argument.
    scales: dict[Path, Array]
    # From changes of the arguments to R times those changes, as a list of arrays that have the data's axes.
    whiten: Callable[[dict[Path, Array]], list[Array]]


def information(batch: Distribution, moving: Collection[Path]) -> Information:
    """The information of a batch of distributions about the arguments at the `moving` paths."""
    if not batch.truncated and batch.family in _VECTOR_FAMILIES:
        return _VECTOR_FAMILIES[batch.family](batch)
    rows: list[dict[Path, Any]]
    if has_closed_form(batch, moving):
        rows = [{(name,): entry for name, entry in row.items()} for row in _SCALAR_FAMILIES[batch.family](batch)]
        rows = [{path: entry for path, entry in row.items() if path in moving} for row in rows]
    else:
        rows = expected_root(batch, moving)
    rows = [row for row in rows if row]

    def apply(path: Path, terms: Array) -> Array:
        return terms.sum(axis=-1) if dict(leaves(batch))[path].argument_axes(path[-1]) else terms

    def whiten(changes: dict[Path, Array]) -> list[Array]:
        return [reduce(np.add, (apply(path, entry * changes[path]) for path, entry in row.items())) for row in rows]

    entries = {path: [np.abs(row[path]) for row in rows if path in row] or [np.zeros(())] for path in moving}
    return Information({path: reduce(np.hypot, column) for path, column in entries.items()}, whiten)


def has_closed_form(batch: Distribution, moving: Collection[Path]) -> bool:
    dispersion = batch.family == "NegativeBinomial" and ("alpha",) in moving
    return batch.family in _SCALAR_FAMILIES | _VECTOR_FAMILIES and not batch.truncated and not dispersion


def _inverse_root(value: Any) -> Array:
    """A probability or a rate that has rounded to its bound no longer moves, and so carries no information."""
    return np.where(value == 0, 0.0, 1 / np.sqrt(value))


def _trials(batch: Any) -> Rows:
    if "p" in batch.arguments:
        return [{"p": np.sqrt(batch.n) * _inverse_root(batch.p * (1 - batch.p))}]
    return [{"logit": np.sqrt(batch.n) / (2 * np.cosh(batch.arguments["logit"] / 2))}]


def _poisson(batch: Any) -> Rows:
    if "rate" in batch.arguments:
        return [{"rate": _inverse_root(batch.rate)}]
    return [{"log_rate": np.exp(batch.arguments["log_rate"] / 2)}]


def _negative_binomial(batch: Any) -> Rows:
    arguments = batch.arguments
    if "mu" in arguments:
        return [{"mu": _inverse_root(arguments["mu"]) / np.sqrt(1 + arguments["mu"] / arguments["alpha"])}]
    return [{"log_mu": 1 / np.sqrt(np.exp(-arguments["log_mu"]) + 1 / arguments["alpha"])}]


def _normal(batch: Any) -> Rows:
    inverse = 1 / batch.sigma
    return [{"mu": inverse}, {"sigma": ROOT_TWO * inverse, "variance": inverse * inverse / ROOT_TWO}]


def _student(batch: Any) -> Rows:
    nu, sigma = batch.arguments["nu"], batch.sigma
    direct = (_trigamma(nu / 2) - _trigamma((nu + 1) / 2)) / 4 - (nu + 3) / (2 * nu * (nu + 1) * (nu + 1))
    series = np.sqrt(np.polyval([-30, 11, -6, 7, -6, 3], 1 / nu) / 2) / nu / nu  # where the direct form cancels
    scale = np.sqrt(2 * nu / (nu + 3))
    return [
        {"mu": np.sqrt((nu + 1) / (nu + 3)) / sigma},
        {"sigma": scale / sigma, "nu": -2 / ((nu + 1) * (nu + 3) * scale)},
        {"nu": np.where(nu > 60, series, np.sqrt(direct))},
    ]


def _gamma(batch: Any) -> Rows:
    alpha, name = batch.arguments["alpha"], "rate" if "rate" in batch.arguments else "scale"
    sign = 1 if name == "scale" and batch.family == "Gamma" else -1
    return [
        {name: np.sqrt(alpha) / batch.arguments[name], "alpha": sign / np.sqrt(alpha)},
        {"alpha": np.sqrt(_trigamma_excess(alpha)) / alpha},
    ]


def _weibull(batch: Any) -> Rows:
    alpha = batch.arguments["alpha"]
    return [{"scale": alpha / batch.scale, "alpha": (np.euler_gamma - 1) / alpha}, {"alpha": math.pi / 6**0.5 / alpha}]


def _gumbel(batch: Any) -> Rows:
    inverse = 1 / batch.sigma
    return [{"mu": inverse, "beta": (np.euler_gamma - 1) * inverse}, {"beta": math.pi / 6**0.5 * inverse}]


def _geometric(batch: Any) -> Rows:
    if "p" in batch.arguments:
        return [{"p": _inverse_root(1 - batch.arguments["p"]) / batch.arguments["p"]}]
    return [{"logit": np.sqrt(special.expit(-batch.arguments["logit"]))}]


def _beta(batch: Any) -> Rows:
    a, b = batch.arguments["alpha"], batch.arguments["beta"]
    total = a + b
    extra_a, extra_b, extra_total = (_trigamma_excess(x) / x / x for x in (a, b, total))
    first = b / (a * total) + extra_a - extra_total
    determinant = (extra_a * a / b + extra_b * b / a) / total + extra_a * extra_b
    determinant = determinant - extra_total * (_trigamma(a) + _trigamma(b))
    return [
        {"alpha": np.sqrt(first), "beta": -_trigamma(total) / np.sqrt(first)},
        {"beta": np.sqrt(np.maximum(determinant, 0) / first)},
    ]


def _von_mises(batch: Any) -> Rows:
    kappa = np.maximum(batch.arguments["kappa"], 1e-300)
    length = special.i1e(kappa) / special.i0e(kappa)
    series = np.sqrt(np.polyval([25 / 32, 3 / 8, 1 / 4, 1 / 2], 1 / kappa)) / kappa
    return [
        {"mu": np.sqrt(kappa * length)},
        {"kappa": np.where(kappa > 500, series, np.sqrt(1 - length / kappa - length**2))},
    ]


def _trigamma(x: Any) -> Array:
    return special.zeta(2, x)


def _trigamma_excess(x: Any) -> Array:
    """x² (ψ₁(x) - 1/x), which runs from 1 down to 1/2."""
    return np.where(x > 1e3, np.polyval([-1 / 30, 0, 1 / 6, 1 / 2], 1 / x), 1 + x * x * _trigamma(x + 1) - x)


def _categories(batch: Any) -> Information:
    if "p" in batch.arguments:
        scale = np.sqrt(np.expand_dims(batch.arguments.get("n", 1.0), -1)) * _inverse_root(batch.arguments["p"])
        return Information({("p",): scale}, lambda changes: [scale * changes["p",]])
    root = np.exp(batch.log_p / 2)

    def whiten(changes: dict[Path, Array]) -> list[Array]:
        # Measured from the likeliest category, whose own probability may round to 1.
        change = changes["logit",]
        change = change - np.take_along_axis(change, np.broadcast_to(root, change.shape).argmax(-1, keepdims=True), -1)
        return [root * (change - (root**2 * change).sum(axis=-1, keepdims=True))]

    return Information({("logit",): root}, whiten)


def _dirichlet(batch: Any) -> Information:
    alpha = batch.arguments["alpha"]
    scale = np.sqrt(_trigamma(alpha))
    norm = (scale**-2).sum(axis=-1, keepdims=True)
    shrink = (1 - np.sqrt(np.maximum(1 - _trigamma(alpha.sum(axis=-1, keepdims=True)) * norm, 0))) / norm

    def whiten(changes: dict[Path, Array]) -> list[Array]:
        return [scale * changes["alpha",] - shrink * changes["alpha",].sum(axis=-1, keepdims=True) / scale]

    return Information({("alpha",): scale}, whiten)


def _multivariate_normal(batch: Any) -> Information:
    failed = np.isnan(batch.factor).any(axis=(-1, -2), keepdims=True)
    inverse = np.where(failed, np.nan, np.linalg.inv(np.where(failed, np.eye(batch.factor.shape[-1]), batch.factor)))
    scale = np.linalg.norm(inverse, axis=-2)

    def whiten(changes: dict[Path, Array]) -> list[Array]:
        rows = [inverse @ changes["mu",][..., None]] if ("mu",) in changes else []
        if (change := changes.get((batch.keyword,))) is None:
            return rows
        whitened = inverse @ change if batch.keyword == "chol" else left @ change @ left.mT / 2
        return [*rows, (whitened + whitened.mT) / ROOT_TWO]

    left = batch.factor.mT if batch.keyword == "precision" else inverse
    columns = np.linalg.norm(left, axis=-2)
    own = columns[..., None] * (np.ones(columns.shape) if batch.keyword == "chol" else columns)[..., None, :]
    return Information({("mu",): scale, (batch.keyword,): own / ROOT_TWO}, whiten)


_SCALAR_FAMILIES: dict[str, Callable[[Any], Rows]] = {
    "Bernoulli": _trials,
    "Binomial": _trials,
    "Poisson": _poisson,
    "NegativeBinomial": _negative_binomial,
    "Normal": _normal,
    "LogNormal": _normal,
    "StudentT": _student,
    "Cauchy": lambda batch: [{"mu": 1 / (ROOT_TWO * batch.sigma)}, {"sigma": 1 / (ROOT_TWO * batch.sigma)}],
    "Laplace": lambda batch: [{"mu": 1 / batch.sigma}, {"sigma": 1 / batch.sigma}],
    "Logistic": lambda batch: [{"mu": 3**-0.5 / batch.sigma}, {"sigma": math.sqrt(3 + math.pi**2) / 3 / batch.sigma}],
    "Gumbel": _gumbel,
    "Geometric": _geometric,
    "Pareto": lambda batch: [{"alpha": 1 / batch.arguments["alpha"]}],
    "HalfNormal": lambda batch: [{"sigma": ROOT_TWO / batch.scale}],
    "HalfCauchy": lambda batch: [{"sigma": 1 / (ROOT_TWO * batch.scale)}],
    "Exponential": lambda batch: [{"rate": batch.scale, "scale": batch.rate}],
    "Gamma": _gamma,
    "InverseGamma": _gamma,
    "Weibull": _weibull,
    "Beta": _beta,
    "VonMises": _von_mises,
}
_VECTOR_FAMILIES: dict[str, Callable[[Any], Information]] = {
    "Categorical": _categories,
    "Multinomial": _categories,
    "Dirichlet": _dirichlet,
    "MultivariateNormal": _multivariate_normal,
}
