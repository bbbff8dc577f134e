"""Importance resampling of the draws, for a nearby posterior."""

import math
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array, flatten, unflatten
from mcmc_infer.model.functions import take
from mcmc_infer.model.space import Values
from mcmc_infer.samplers.weights import kish_ess, normalise, resample

LARGEST_K = 0.5  # beyond it the weights have no variance, so no Monte Carlo error would hold
LEAST_RELATIVE_ESS = 0.2  # of the fit's effective draws that the weights must keep


class Weights(NamedTuple):
    """Importance weights for the flattened draws. They can be trusted if there is no `reason` against them."""

    reason: str = ""
    log_weights: Array = np.empty(0)
    pareto_k: float = math.nan
    share: float = math.nan  # their effective sample size, as a fraction of their number
    calls: int = 0


def judge_weights(log_weights: Array) -> Weights:
    """The weights, with a reason against them if they keep too few effective draws or have a heavy tail."""
    share = kish_ess(normalise(log_weights)) / len(log_weights) if np.isfinite(log_weights.max()) else 0.0
    k = pareto_k(log_weights) if share else math.nan
    if share < LEAST_RELATIVE_ESS:
        reason = f"weights would keep {share:.0%} of the effective draws, under {LEAST_RELATIVE_ESS:.0%}"
    else:
        reason = "" if k <= LARGEST_K else f"the weights' Pareto k is {k:.2f}, over {LARGEST_K}"
    return Weights(reason, log_weights, k, share)


def pareto_k(log_weights: Array) -> float:
    """The shape of the weights' upper tail (Vehtari et al. 2024), or -inf if they have no tail."""
    from arviz_stats.base import array_stats

    # A rejected move repeats a draw, and a tail of repeats would be fitted as if it were flat.
    distinct = np.unique(np.round(log_weights[log_weights > -np.inf] - log_weights.max(), 10))
    if len(distinct) < 100:
        return -math.inf
    with np.errstate(all="ignore"):
        return float(array_stats.psislw(-distinct)[1])


def reweight(draws: Values, log_weights: Array, rng: np.random.Generator) -> Values:
    """Each draw repeated in proportion to its weight, by systematic resampling, in the same layout.

    The draws keep their order, so the result reads as a chain that stays longer at heavy draws. Every summary of a fit
    then applies as it is, and its Monte Carlo error counts both the weights and the autocorrelation.
    """
    rows = np.sort(resample(normalise(log_weights.ravel()), log_weights.size, rng))
    return unflatten(take(flatten(draws), rows), draws)
