"""Who decides one scalar, from how its posterior answers to a power of the prior and of the likelihood.

The slopes at a power of one are covariances over the draws, so they need no weights. They are taken on normal scores,
which exist however heavy the tails are.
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
    """How one scalar's posterior answers to the logarithm of each power.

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


def judge(chains: Array, support: Support, factors: Factors, from_prior: Array | None, top: bool) -> Influence:
    """`from_prior` are draws of this scalar from its own prior, if there are any. `top` is true if that is scaled."""
    ranking = rank(unwrap(chains, support))
    by_rank = normal_scores(ranking.edges).repeat(np.diff(ranking.edges))
    scores = ranking.in_chain_order(by_rank, chains.shape).astype(float)
    scores = (scores - scores.mean()) / (scores.std() or 1.0)
    prior, likelihood = _respond(scores, factors.prior), _respond(scores, factors.likelihood)
    rest = likelihood if factors.rest is factors.likelihood else _respond(scores, factors.rest)
    placed = None if from_prior is None else _place(ranking.values, from_prior)
    tension = math.nan
    if placed is not None:
        # For a normal prior and likelihood, either formula is the distance between their centres over its own sd.
        tension = float(placed.mean() / math.sqrt(max(1 - placed.var(), 0.1)))
    elif top and _least(prior.share) > 0.05 and _least(rest.share) > 0.05 and prior.share.value * rest.share.value > 0:
        tension = -prior.shift.value / math.sqrt(prior.share.value * rest.share.value)
    # A prior that is level there, or that pulls further out, has no quarrel with the data.
    conflict = abs(tension) > CONFLICT and tension * prior.shift.value < 0 and _least(prior.shift) > 0.01
    verdict = _verdict(prior, rest, placed) if scores.any() else "data"
    if verdict == "unclear" and _least(likelihood.share) > NOTABLE:  # the lower levels' noise hid what is plain alone
        verdict = _verdict(prior, likelihood, placed)
    pressed = _presses(ranking.values, support)
    if pressed and verdict == "data":  # a bound is part of the prior, though no power moves it
        verdict = "both"
    return Influence(*prior, *likelihood, tension, pressed, verdict, conflict)


def _respond(scores: Array, log_factor: Array) -> _Response:
    shift = _covariance(scores, log_factor)
    # The part that shifts the centre does nothing to the width, but would drown it in noise.
    return _Response(shift, _covariance(-(scores**2), log_factor - shift.value * scores))


def _verdict(prior: _Response, rest: _Response, placed: Array | None) -> Verdict:
    """`placed` is the posterior on a scale where the prior is a standard normal. It has no noise from other axes."""
    if placed is not None and 0.8 < placed.var() < 1.25 and abs(placed.mean()) < NOTABLE:
        return "prior"
    if rest.strength < NOTABLE and rest.share.error < NOTABLE / 2:
        return "prior"
    learned = rest.strength > max(NOTABLE, 2 * rest.share.error) or (placed is not None and placed.var() < 0.25)
    if not learned or prior.share.error > NOTABLE:
        return "unclear"
    if prior.strength < NOTABLE:
        return "data"
    return "prior" if prior.share.value > max(4 * (rest.share.value + rest.share.error), 0.5) else "both"


def _place(values: Array, reference: Array) -> Array:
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


def _presses(ordered: Array, support: Support) -> bool:
    """Whether sorted draws are about as dense at a bound as they are in their bulk."""
    if support.periodic or support.integer:
        return False
    lowest, low, high, highest = ordered[(len(ordered) * np.array([0.02, 0.25, 0.75, 0.98])).astype(int)]
    return bool(min(lowest - support.lower, support.upper - highest) < 0.08 * (high - low))
