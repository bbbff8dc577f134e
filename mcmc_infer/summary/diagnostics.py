"""Rank-normalised effective sample sizes and R-hat (Vehtari et al. 2021), equal to ArviZ's where that has a value."""

import math

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.summary.autocorrelation import MIN_DRAWS, ess_and_variance, split_chains
from mcmc_infer.summary.ranks import Ranking, normal_scores, rank

_TAILS = (0.05, 0.95)


def diagnose_one(chains: Array, ranking: Ranking | None = None) -> tuple[float, float, float]:
    """Bulk ESS, tail ESS and R-hat of one quantity's float64 `(chain, draw)`. Unwrap a periodic one first.

    - A quantity with one value throughout gets NaN, and nothing else does. Draws alone cannot tell a point mass from
      a stuck sampler, so the caller must decide.
    - Chains of fewer than four draws, and draws that are not finite, get an ESS of 0 and an infinite R-hat.
    - R-hat is infinite if a chain never leaves a value on which the moving chains spend under half their time.
    - The tail of a discrete quantity whose 5% or 95% point is its largest value is the event of lying below that.
    - One chain is compared with itself, half against half.
    """
    if chains.shape[1] < MIN_DRAWS or not np.isfinite(chains).all():
        return 0.0, 0.0, math.inf
    halves = split_chains(chains)
    if ranking is None or halves.size < chains.size:
        ranking = rank(halves)
    if len(ranking.edges) == 2:
        return math.nan, math.nan, math.nan
    counts = ranking.edges[1:] - ranking.edges[:-1]
    group: Array = np.empty(halves.size, np.intp)
    group[ranking.order] = np.arange(len(counts)).repeat(counts)
    group = group.reshape(halves.shape)
    scores = normal_scores(ranking.edges).take(group)
    rhat = max(_rhat(scores), _rhat(_folded_scores(ranking, counts).take(group)))

    values = ranking.values if halves.size == chains.size else np.sort(chains, axis=None)
    tails = []
    for prob in _TAILS:
        point = max(values[int(prob * (len(values) - 1))], ranking.values[0])
        below = halves <= point if point < ranking.values[-1] else halves < ranking.values[-1]
        tails.append(ess_and_variance(below)[0])
    return ess_and_variance(scores)[0], min(tails), math.inf if _has_stuck_chain(chains) else rhat


def _folded_scores(ranking: Ranking, counts: Array) -> Array:
    """For each distinct value, the normal score of its distance from the median."""
    middle = len(ranking.values) // 2
    median = ranking.values[middle - 1] / 2 + ranking.values[middle] / 2
    folded = rank(np.abs(ranking.values.take(ranking.edges[:-1]) - median))
    passed = np.zeros(len(counts) + 1, np.intp)
    counts.take(folded.order).cumsum(out=passed[1:])
    scores = normal_scores(passed.take(folded.edges)).repeat(np.diff(folded.edges))
    return folded.in_chain_order(scores, counts.shape)


def _rhat(scores: Array) -> float:
    chains, length = scores.shape
    if (scores[:, 0] == scores[:, -1]).all() and (scores == scores[:, :1]).all():
        return 0.0 if (scores == scores[0, 0]).all() else math.inf
    means = scores.sum(axis=1) / length
    centred = scores - means[:, None]
    within = float(np.vecdot(centred, centred).sum()) / (chains * (length - 1))
    means -= means.sum() / chains
    return math.sqrt(float(means @ means) / (chains - 1) / within + (length - 1) / length)


def _has_stuck_chain(chains: Array) -> bool:
    """Among many chains R-hat overlooks one that is stuck. Resting on a discrete quantity's usual value is no fault."""
    if not (chains[:, 0] == chains[:, -1]).any():
        return False
    still = (chains == chains[:, :1]).all(axis=1)
    return bool(still.all() or any((chains[~still] == value).mean() < 0.5 for value in np.unique(chains[still, 0])))


def standardise(chains: Array) -> tuple[Array, float, float]:
    """Deviations from the mean in units of the sd, then the mean and the sd, without overflow or underflow."""
    origin = float(chains.flat[0])
    deviations = chains - origin
    unit = max(float(deviations.max()), -float(deviations.min()))
    if unit == 0:
        return deviations, origin, 0.0
    deviations /= unit
    shift = float(deviations.sum()) / chains.size
    deviations -= shift
    spread = math.sqrt(float(np.einsum("ij,ij->", deviations, deviations)) / (chains.size - 1))
    deviations /= spread
    return deviations, origin + shift * unit, spread * unit


def error_of_mean(deviations: Array, sd: float) -> float:
    """Monte Carlo error of one quantity's mean, from what `standardise` returns."""
    if deviations.shape[1] < MIN_DRAWS:
        return math.nan
    return sd / math.sqrt(ess_and_variance(split_chains(deviations))[0]) if sd else 0.0
