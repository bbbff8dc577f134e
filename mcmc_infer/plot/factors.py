"""The prior and the likelihood of one scalar, as far as the model lets them be told apart."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.exact.posterior import ExactPosterior
from mcmc_infer.exact.solve import solve
from mcmc_infer.plot.smoothing import Scalar
from mcmc_infer.run.fit import Fit
from mcmc_infer.summary.circular import wrap
from mcmc_infer.summary.estimates import Estimates

NODES = 150
WIDEST_FOR_PRIOR = 2.5  # widths of the posterior's view
MARGIN = 3  # widths of the posterior's view to either side, within which the view widens to show a factor whole
FEWEST_DRAWS, NOISE = 5, 0.08  # effective draws under the kernel, and their error as a part of the likelihood's peak
PRIOR_DRAWS, PRIOR_VALUES = 40_000, 4_000_000
CHEAP_OBSERVATIONS = {1: 100_000, 2: 300}  # by the number of parameters


class Factors(NamedTuple):
    """Curves over the nodes `x`, each None if unknown. Only a `proper` prior has a height of its own."""

    x: Array
    prior: Array | None = None
    likelihood: Array | None = None
    proper: bool = False


def cheap_exact(fit: Fit) -> ExactPosterior | None:
    """The exact posterior of a small model whose likelihood is known to be quick."""
    model = fit.model
    if model is None or not (model.data and "likelihood" in fit.record.model.get("functions", {})):
        return None
    observations, dimension = sum(data.size for data in model.data.values()), len(model.space.coordinates)
    quick = "trace of" in fit.record.evaluation or (model.jeffreys is not None and dimension == 1)
    if not quick or observations > CHEAP_OBSERVATIONS.get(dimension, 0):
        return None
    try:
        return solve(model, quadrature=dimension == 1)  # in two, it would take longer than the rest of the figure
    except ModelError:
        return None


class PriorAndLikelihood:
    """Finds the factors of a fit's scalars."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.model = None if fit.model is None else fit.require_model("A figure of the posterior")

    def __call__(self, name: str, scalar: Scalar, posterior: tuple[Array, Array]) -> Factors:
        model, (key, index), x = self.model, self.fit.locate(name), _nodes(scalar)
        if model is None or model.initial is not None or key not in model.shapes or scalar.marginal.constant:
            return Factors(x)
        if model.prior_transform is not None:
            return self._from_draws(name, scalar, x)
        parameter, (points, jacobian) = model.parameters[key], scalar.to_parameter(x)
        example = parameter.example
        proper = example.normalised and model.log_prior is None
        if len(model.shapes) == 1 and not parameter.shape:
            terms = model.log_terms({key: points})
            likelihood = _exponential(np.where(terms[:, 0] > -np.inf, terms[:, 1], np.nan), False)
            prior = _exponential(terms[:, 0], proper) * jacobian
            return Factors(x, prior, likelihood if model.has_likelihood else None, proper)
        entangled = example.ordered or example.event_axes or (parameter.shape and example.family == "Density")
        if model.log_prior is not None or example.family == "Jeffreys":
            return Factors(x)
        if parameter.parents or entangled or math.prod(parameter.shape) * len(x) > PRIOR_VALUES:
            return self._from_draws(name, scalar, x)
        filled = np.multiply.outer(points, np.ones(parameter.shape))
        prior = _exponential(example.log_density(filled)[(slice(None), *index)], proper) * jacobian
        return Factors(x, prior, _over_prior(x, posterior, prior, scalar) if model.has_likelihood else None, proper)

    def _from_draws(self, name: str, scalar: Scalar, x: Array) -> Factors:
        if self._prior_draws is None:
            return Factors(x)
        return Factors(x, _knn_density(self._prior_draws.element(name).ravel(), scalar, x), None, True)

    @cached_property
    def _prior_draws(self) -> Estimates | None:
        model = self.model
        assert model is not None
        count = min(PRIOR_DRAWS, PRIOR_VALUES // len(model.space.coordinates))
        if model.prior_transform is not None and model.prior_transform.batch_axis is None:  # a call for each draw
            count = min(count, PRIOR_DRAWS // 5)
        try:
            with np.errstate(all="ignore"):
                draws = model.draw_prior(count, np.random.default_rng(0))
        except ValueError:  # an improper prior, or one so vague that its draws overflow
            return None
        return Estimates({name: values[None] for name, values in draws.items()}, coords=model.coords)


def whole_view(scalar: Scalar, factors: Factors) -> tuple[float, float]:
    """The posterior's view, widened to take in each factor that rises and falls near it."""
    (low, high), x = scalar.view, factors.x
    for curve, widest in ((factors.prior, WIDEST_FOR_PRIOR * (high - low)), (factors.likelihood, math.inf)):
        if curve is None or not np.isfinite(curve).all() or scalar.bars:
            continue
        start, stop = x[curve >= 0.03 * curve.max()][[0, -1]]
        near = (x[-1] - x[0]) / NODES
        if stop - start > widest:
            continue
        if (start > x[0] or start - scalar.bounds[0] < near) and (stop < x[-1] or scalar.bounds[1] - stop < near):
            low, high = min(low, start), max(high, stop)
    return low, high


def _nodes(scalar: Scalar) -> Array:
    low, high = scalar.view
    if scalar.bars:
        return np.arange(math.ceil(low), high) if scalar.marginal.support.integer else np.array(scalar.view)
    margin = MARGIN * (high - low)
    wide = np.linspace(max(low - margin, scalar.bounds[0]), min(high + margin, scalar.bounds[1]), NODES)
    x = np.concatenate([wide[(wide < low) | (wide > high)], np.linspace(low, high, NODES)])
    x = np.unique(np.round(x) if scalar.marginal.support.integer else x)
    return x[(x > scalar.bounds[0]) & (x < scalar.bounds[1])]


def _over_prior(x: Array, curve: tuple[Array, Array], prior: Array, scalar: Scalar) -> Array | None:
    """The likelihood with the other parameters integrated out, but only where the draws fix it well."""
    posterior = np.interp(x, *curve, left=0, right=0) * (np.isin(x, curve[0]) if scalar.bars else 1)
    width = 1.0 if scalar.bars else scalar.bandwidth(max(scalar.modes, key=len))
    with np.errstate(all="ignore"):
        ratio = posterior / prior
        draws = scalar.ess * posterior * (1 if scalar.bars else 2 * math.sqrt(math.pi) * width)
        known = np.isfinite(ratio) & (draws > FEWEST_DRAWS)
        if not scalar.bars:  # smoothing blunts a sharp prior in the posterior, and that would pass for likelihood
            known &= np.abs(np.gradient(np.gradient(np.log(prior), x / width), x / width)) < 0.3
        if not known.any():
            return None
        bulk = known & (draws >= draws[known].max() / 3)
        known &= ratio / np.sqrt(draws) < NOISE * ratio[bulk].max()
    stretches = np.cumsum(~known)  # a stretch that is cut off from the bulk is a stray clump of draws
    return np.where(known & np.isin(stretches, stretches[known & (draws > 10 * FEWEST_DRAWS)]), ratio, np.nan)


def _exponential(logs: Array, absolute: bool) -> Array:
    finite = logs[np.isfinite(logs)]
    return np.exp(np.where(logs == np.inf, np.nan, logs) - (0 if absolute or not len(finite) else finite.max()))


def _knn_density(draws: Array, scalar: Scalar, x: Array) -> Array:
    """A nearest-neighbour estimate of the density of prior draws at the nodes."""
    with np.errstate(all="ignore"):
        values = wrap(scalar.forward(draws.astype(float)), scalar.bounds[0], scalar.period)
    if scalar.bars:
        return np.array([np.mean(values == node) for node in x])
    values = np.sort(values[np.isfinite(values)])
    at = np.searchsorted(values, x)
    half = np.clip(np.minimum(at, len(values) - at) // 3, 30, len(values) // 25 + 30)
    low, high = np.maximum(at - half, 0), np.minimum(at + half, len(values) - 1)
    with np.errstate(all="ignore"):
        height = (high - low) / len(draws) / (values[high] - values[low])
    return np.where((at > 0) & (at < len(values)), height, 0)
