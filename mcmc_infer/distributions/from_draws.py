"""A joint prior that approximates draws: a normal mixture on the real line, and each parameter's conditional in it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mcmc_infer import special
from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import VECTOR
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.numerics import EPSILON, TINY, Variate, clip

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
RARE = 0.002  # the share of the draws that lie beyond what they are taken to describe


def to_line(x: Any, bounds: Array) -> tuple[Any, Any]:
    """`(n, d)` values on the real line, and the log derivatives: a logarithm for one bound, a probit for two."""
    free, slopes = [], []
    for at, (lower, upper) in enumerate(bounds.tolist()):
        value = x[:, at]
        if math.isfinite(upper - lower):
            value = special.ndtri(clip((value - lower) / (upper - lower), TINY, 1 - EPSILON / 2))
            slope = value**2 / 2 + LOG_ROOT_TWO_PI - math.log(upper - lower)
        elif math.isfinite(lower) or math.isfinite(upper):
            value = np.log(np.maximum(value - lower if math.isfinite(lower) else upper - value, TINY))
            slope = -value
        else:
            slope = 0.0 * value
        free.append(value)
        slopes.append(slope)
    return np.stack(free, axis=1), np.stack(slopes, axis=1)


def from_line(free: Array, bounds: Array) -> Array:
    lower, upper = bounds.T
    one_sided = np.where(
        np.isfinite(lower), lower + np.exp(free), np.where(np.isfinite(upper), upper - np.exp(free), free)
    )
    return np.where(np.isfinite(upper - lower), lower + (upper - lower) * special.ndtr(free), one_sided)


class NormalMixture:
    """`(k,)` weights, `(k, d)` means and `(k, d, d)` Cholesky factors. Its first axes are a mixture of their own."""

    def __init__(self, weights: Array, means: Array, factors: Array) -> None:
        self.weights, self.means, self.factors = weights, means, factors
        self.inverses = np.tril(np.linalg.inv(factors))

    def whitened(self, free: Any, component: int) -> Any:
        size = free.shape[1]
        return (free - self.means[component, :size]) @ self.inverses[component, :size, :size].T

    def terms(self, free: Any) -> Any:
        """`(n, k)` log weight times density, at `(n, size)` points of the first `size` axes."""
        size = free.shape[1]
        volumes = np.log(np.diagonal(self.factors, axis1=1, axis2=2)[:, :size]).sum(axis=1) + size * LOG_ROOT_TWO_PI
        squares = [np.sum(self.whitened(free, k) ** 2, axis=1) for k in range(len(self.weights))]
        return np.log(self.weights) - volumes - np.stack(squares, axis=1) / 2

    def log_density(self, free: Any) -> Any:
        terms = self.terms(free)
        top = np.max(terms, axis=1)
        return top + np.log(np.sum(np.exp(terms - top[:, None]), axis=1))


class Conditional:
    """The prior of the parameter on the axes from `start` on, as a function of the parameters `asks_for`."""

    def __init__(
        self, mixture: NormalMixture, bounds: Array, shapes: Mapping[str, tuple[int, ...]], table: Array
    ) -> None:
        *self.asks_for, name = shapes
        self.mixture, self.shape, self.stop = mixture, shapes[name], sum(map(math.prod, shapes.values()))
        self.start, self.bounds = self.stop - math.prod(self.shape), bounds[: self.stop]
        self.least = np.quantile(mixture.log_density(to_line(table[:, : self.stop], self.bounds)[0]), RARE)

    def __call__(self, *leading: Any, **named: Any) -> "FromDraws":
        return FromDraws(self, [*leading, *(named[name] for name in self.asks_for[len(leading) :])])


class FromDraws(Distribution):
    """One parameter's part of what `Fit.as_prior` returns."""

    domains = {"given": VECTOR}
    exact_at_edges = False

    def __init__(self, part: Conditional, parents: Sequence[Any]) -> None:
        self.part = self.form = part
        given = {"given": np.concatenate([np.ravel(parent) for parent in parents])} if parents else {}
        self._bind(given, {"shape": part.shape} if part.shape else {})

    def __repr__(self) -> str:
        return f"an earlier fit's posterior, as a mixture of {len(self.part.mixture.weights)} normals"

    def natural_support(self) -> tuple[Any, Any]:
        lower, upper = self.part.bounds[self.part.start :].T
        return lower.reshape(self.part.shape)[()], upper.reshape(self.part.shape)[()]

    def is_beyond_draws(self, value: Array) -> Array:
        """Whether each of a batch of values, with its parents', lies where the earlier draws hardly went."""
        return self.part.mixture.log_density(self._free(value)[0]) < self.part.least

    def _free(self, value: Any) -> tuple[Any, Any]:
        part = self.part
        table = np.reshape(value, (-1, part.stop - part.start))
        if part.start:
            given = np.reshape(self.arguments["given"], (-1, part.start))
            table = np.concatenate([given + np.zeros((table.shape[0], 1)), table], axis=1)
        return to_line(table, part.bounds)

    def _log_density(self, x: Variate) -> Any:
        """Each value's total, shared equally among its elements."""
        part, (free, slopes) = self.part, self._free(x.value)
        total = part.mixture.log_density(free) + np.sum(slopes[:, part.start :], axis=1)
        if part.start:
            total = total - part.mixture.log_density(free[:, : part.start])
        size = part.stop - part.start
        return np.reshape(total[:, None] / np.full(size, size), np.shape(x.value))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        part, mixture = self.part, self.part.mixture
        given = self._free(np.zeros(shape))[0][:, : part.start]
        terms, own = mixture.terms(given), slice(part.start, part.stop)
        chosen = (terms + rng.gumbel(size=terms.shape)).argmax(axis=1)
        free = rng.standard_normal((len(given), part.stop - part.start))
        for k in np.unique(chosen):
            whitened = np.hstack([mixture.whitened(given[chosen == k], k), free[chosen == k]])
            free[chosen == k] = mixture.means[k, own] + whitened @ mixture.factors[k, own, : part.stop].T
        return from_line(free, part.bounds[own]).reshape(shape)
