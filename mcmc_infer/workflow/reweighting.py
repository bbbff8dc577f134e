"""Importance resampling of the draws, for a nearby posterior."""

import math

import numpy as np

from mcmc_infer.arrays import Array, flatten, unflatten
from mcmc_infer.model.functions import take
from mcmc_infer.model.space import Values
from mcmc_infer.samplers.weights import kish_ess, normalise, resample

LARGEST_K = 0.5  # beyond it the weights have no variance, so no Monte Carlo error would hold
LEAST_RELATIVE_ESS = 0.2  # of the fit's effective draws that the weights must keep


def pareto_k(log_weights: Array) -> float:
    """The shape of the weights' upper tail (Vehtari et al. 2024), or -inf if they have no tail."""
    from arviz_stats.base import array_stats

    # A rejected move repeats a draw, and a tail of repeats would be fitted as if it were flat.
    distinct = np.unique(np.round(log_weights[log_weights > -np.inf] - log_weights.max(), 10))
    if len(distinct) < 100:
        return -math.inf
    with np.errstate(all="ignore"):
        return float(array_stats.psislw(-distinct)[1])


def relative_ess(log_weights: Array) -> float:
    """The weights' effective sample size, as a fraction of their number."""
    if not np.isfinite(log_weights.max()):
        return 0.0
    return kish_ess(normalise(log_weights.ravel())) / log_weights.size


def why_unreliable(share: float, k: float) -> str:
    """Why weights with this relative ESS and Pareto k cannot be trusted, or ""."""
    if share < LEAST_RELATIVE_ESS:
        return f"weights would keep {share:.0%} of the effective draws, under {LEAST_RELATIVE_ESS:.0%}"
    return "" if k <= LARGEST_K else f"the weights' Pareto k is {k:.2f}, over {LARGEST_K}"


def reweight(draws: Values, log_weights: Array, rng: np.random.Generator) -> Values:
    """Each draw repeated in proportion to its weight, by systematic resampling, in the same layout.

    The draws keep their order, so the result reads as a chain that stays longer at heavy draws. Every summary of a fit
    then applies as it is, and its Monte Carlo error counts both the weights and the autocorrelation.
    """
    rows = np.sort(resample(normalise(log_weights.ravel()), log_weights.size, rng))
    return unflatten(take(flatten(draws), rows), draws)
