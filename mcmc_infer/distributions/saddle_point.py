"""Densities at huge counts and shapes, where x log x and log x! cancel in all their digits.

Each is a product of Poisson probabilities in the saddle-point form of Loader (2000), "Fast and accurate computation
of binomial probabilities", which holds for real counts too.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcmc_infer import special
from mcmc_infer.distributions.numerics import LOG_ROOT_TWO_PI, is_traced, surely, times_log

HUGE_COUNT = 1e7  # below it, the usual formulas are right to 1e-7
SERIES_FROM = 50.0  # where three terms of Stirling's series are exact


def where_huge(terms: Any, size: Any, precise: Callable[[], Any]) -> Any:
    """`precise()` in place of the terms whose `size` is huge, except where it has no value, as on a bound.

    A traced size counts as small, so that ordinary models keep their short traces.
    """
    if is_traced(size) or surely(size < HUGE_COUNT):
        return terms
    replaced = precise()
    return np.where((size >= HUGE_COUNT) & (replaced == replaced), replaced, terms)


def known_size(one: Any, other: Any) -> Any:
    """The sum of two counts or shapes, leaving out one that is traced."""
    return other if is_traced(one) else one if is_traced(other) else one + other


def log_poisson(count: Any, mean: Any, log_mean: Any) -> Any:
    """log(mean^count exp(-mean) / count!), with an error of about |mean - count| roundings."""
    positive = np.where(count > 0, count, 1.0)
    near = np.abs(mean - count) < 0.5 * count
    excess = np.where(near, mean - count, 0.0) / positive
    far = (mean - count) - times_log(count, log_mean - np.log(positive))
    return _log_peak(count) - np.where(near, count * (excess - np.log1p(excess)), far)


def log_binomial(successes: Any, failures: Any, log_p: Any, log_q: Any) -> Any:
    """The log probability of so many successes and failures."""
    total = successes + failures
    return _log_share(successes, total, log_p) + _log_share(failures, total, log_q) - _log_peak(total)


def log_multinomial(counts: Any, log_p: Any) -> Any:
    """The log probability of the counts along the last axis."""
    total = np.sum(counts, axis=-1, keepdims=True)
    return np.sum(_log_share(counts, total, log_p), axis=-1) - _log_peak(total)[..., 0]


def log_beta(alpha: Any, beta: Any, log_x: Any, log_complement: Any) -> Any:
    """The log density of Beta(alpha, beta)."""
    constant = np.log(alpha) + np.log(beta) - np.log(alpha + beta)
    return log_binomial(alpha, beta, log_x, log_complement) + constant - log_x - log_complement


def log_dirichlet(alpha: Any, log_x: Any) -> Any:
    """The log density of Dirichlet(alpha), along the last axis."""
    return log_multinomial(alpha, log_x) + np.sum(np.log(alpha) - log_x, axis=-1) - np.log(np.sum(alpha, axis=-1))


def _log_share(count: Any, total: Any, log_p: Any) -> Any:
    return log_poisson(count, total * np.exp(log_p), np.log(total) + log_p)


def _log_peak(count: Any) -> Any:
    """The log Poisson probability of a count that equals its mean."""
    small, large = np.where(count < SERIES_FROM, count, 1.0), np.maximum(count, SERIES_FROM)
    direct = small * np.log(np.where(small > 0, small, 1.0)) - small - special.gammaln(small + 1.0)
    square = 1 / large / large
    series = (1 / 12 - square * (1 / 360 - square / 1260)) / large
    return np.where(count < SERIES_FROM, direct, -(LOG_ROOT_TWO_PI + 0.5 * np.log(large) + series))
