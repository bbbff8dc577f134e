"""Whether the prior or the data decide one scalar, by power-scaling sensitivity (Kallioinen et al. 2023).

The derivatives at a power of one are covariances over the draws, so they need no weights. They are taken on normal
scores, which exist however heavy the tails are.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri

from mcmc_infer.arrays import Array
from mcmc_infer.summary.autocorrelation import error_of_average
from mcmc_infer.summary.circular import unwrap
from mcmc_infer.summary.figure import Figure
from mcmc_infer.summary.ranks import normal_scores, rank
from mcmc_infer.support import Support

NOTABLE = 0.2  # doubling the power moves the posterior by about that many sd, or its variance by that part
CONFLICT = 2.58  # sd between prior and data, which a right prior passes once in a hundred times

Verdict = Literal["data", "prior", "both", "unclear"]


@dataclass(frozen=True)
class Influence:
    """How one scalar's posterior responds to the logarithm of each power.

    A `shift` is the change of its centre in posterior sd, and a `share` is the fall of its log variance: for a normal
    posterior, the part of the precision that this factor brings. `tension` is the distance of the data from the prior
    in sd: understated beyond 3, and NaN where the prior sets no scale.
    `at_bound` is true if the draws press against a bound.
    """

    prior_shift: Figure
    prior_share: Figure
    likelihood_shift: Figure
    likelihood_share: Figure
    tension: float
    at_bound: bool
    decided_by: Verdict
    conflict: bool


class Factors(NamedTuple):
    """Log densities at each draw. `rest` is the likelihood together with the lower levels of a hierarchy."""

    prior: Array
    likelihood: Array
    rest: Array


class _Response(NamedTuple):
    shift: Figure
    share: Figure

    @property
    def strength(self) -> float:
        """The length of the two together, less what noise adds to it."""
        return math.sqrt(max(sum(figure.value**2 - figure.error**2 for figure in self), 0.0))


def influence_on(chains: Array, support: Support, factors: Factors, from_prior: Array | None, top: bool) -> Influence:
    """One scalar's `Influence`. `from_prior` are draws of its own prior, if any. `top` is true if that is scaled."""
    ranking = rank(unwrap(chains, support))
    by_rank = normal_scores(ranking.edges).repeat(np.diff(ranking.edges))
    scores = ranking.in_chain_order(by_rank, chains.shape).astype(float)
    scores = (scores - scores.mean()) / (scores.std() or 1.0)
    prior, likelihood = _response(scores, factors.prior), _response(scores, factors.likelihood)
    rest = likelihood if factors.rest is factors.likelihood else _response(scores, factors.rest)
    z_scores = None if from_prior is None else _prior_scores(ranking.values, from_prior)
    tension = math.nan
    if z_scores is not None:
        # For a normal prior and likelihood, either formula is the distance between their centres over its own sd.
        tension = float(z_scores.mean() / math.sqrt(max(1 - z_scores.var(), 0.1)))
    elif top and _least(prior.share) > 0.05 and _least(rest.share) > 0.05 and prior.share.value * rest.share.value > 0:
        tension = -prior.shift.value / math.sqrt(prior.share.value * rest.share.value)
    # A prior that is level there, or that pulls further out, is not in conflict with the data.
    conflict = abs(tension) > CONFLICT and tension * prior.shift.value < 0 and _least(prior.shift) > 0.01
    verdict = _verdict(prior, rest, z_scores) if scores.any() else "data"
    if verdict == "unclear" and _least(likelihood.share) > NOTABLE:  # the lower levels' noise hid what is plain alone
        verdict = _verdict(prior, likelihood, z_scores)
    at_bound = _is_at_bound(ranking.values, support)
    if at_bound and verdict == "data":  # a bound is part of the prior, though no power moves it
        verdict = "both"
    return Influence(*prior, *likelihood, tension, at_bound, verdict, conflict)


def _response(scores: Array, log_factor: Array) -> _Response:
    shift = _covariance(scores, log_factor)
    # The part that shifts the centre does nothing to the width, but would drown it in noise.
    return _Response(shift, _covariance(-(scores**2), log_factor - shift.value * scores))


def _verdict(prior: _Response, rest: _Response, z_scores: Array | None) -> Verdict:
    """Which factor decides. `z_scores` is the posterior on a scale where the prior is a standard normal."""
    if z_scores is not None and 0.8 < z_scores.var() < 1.25 and abs(z_scores.mean()) < NOTABLE:
        return "prior"
    if rest.strength < NOTABLE and rest.share.error < NOTABLE / 2:
        return "prior"
    learned = rest.strength > max(NOTABLE, 2 * rest.share.error) or (z_scores is not None and z_scores.var() < 0.25)
    if not learned or prior.share.error > NOTABLE:
        return "unclear"
    if prior.strength < NOTABLE:
        return "data"
    return "prior" if prior.share.value > max(4 * (rest.share.value + rest.share.error), 0.5) else "both"


def _prior_scores(values: Array, reference: Array) -> Array:
    """Where each value stands among `reference`, as a standard normal quantile. Ties share their middle rank."""
    ordered = np.sort(reference, axis=None)
    ranks = (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2
    return ndtri((ranks + 0.5) / (len(ordered) + 1))


def _covariance(first: Array, second: Array) -> Figure:
    products = (first - first.mean()) * (second - second.mean())
    mean, sd = float(products.mean()), float(products.std())
    return Figure(mean, sd * error_of_average((products - mean) / sd) if sd > 0 else 0.0)


def _least(figure: Figure) -> float:
    return abs(figure.value) - 2 * figure.error


def _is_at_bound(ordered: Array, support: Support) -> bool:
    """Whether sorted draws are about as dense at a bound as they are in their bulk."""
    if support.periodic or support.integer:
        return False
    lowest, low, high, highest = ordered[(len(ordered) * np.array([0.02, 0.25, 0.75, 0.98])).astype(int)]
    return bool(min(lowest - support.lower, support.upper - highest) < 0.08 * (high - low))
