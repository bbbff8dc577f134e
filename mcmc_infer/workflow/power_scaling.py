"""Who decides each parameter, from how its posterior moves when prior or likelihood is raised to a power.

The idea is that of Kallioinen et al. (2023). The derivatives at a power of one are covariances over the
draws, so they need no weights. They are taken on normal scores, which exist however heavy the tails are.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.model import Model
from mcmc_infer.run.fit import Fit
from mcmc_infer.summary.autocorrelation import error_of_average
from mcmc_infer.summary.circular import unwrap
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.figure import Figure
from mcmc_infer.summary.ranks import normal_scores, rank
from mcmc_infer.summary.render import Table, Tabular
from mcmc_infer.support import Support, element_names
from mcmc_infer.workflow.common import list_some
from mcmc_infer.workflow.poles import ScaledPrior
from mcmc_infer.workflow.reweighting import kept_share, objection, pareto_k, reweight

NOTABLE = 0.2  # doubling the power moves the posterior by about that many sd, or its variance by that part
CONFLICT = 2.58  # sd between prior and data, which a right prior passes once in a hundred times
LEVEL = 1.0  # a prior whose log density falls by less, its pole aside, has no quarrel with the data
PRIOR_DRAWS = 4000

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


@dataclass(frozen=True, repr=False)
class PowerScaling(Tabular):
    """The `Influence` on every scalar, by name.

    `log_prior` holds each draw's terms of the priors named in `scaled`, without their poles.
    """

    influences: dict[str, Influence]
    scaled: list[str]
    log_prior: Array
    fit: Fit

    def __getitem__(self, name: str) -> Influence:
        if name not in self.influences:
            raise KeyError(f"There is no scalar named {name!r}. The names are {list_some(list(self.influences))}.")
        return self.influences[name]

    def posterior(self, prior: float = 1.0, likelihood: float = 1.0) -> Estimates:
        """The draws reweighted to these powers. Raises `ModelError` if they are too far from 1 for that."""
        log_weights = (prior - 1) * self.log_prior + (likelihood - 1) * self.fit.statistics["log_likelihood"]
        if reason := objection(kept_share(log_weights), pareto_k(log_weights)):
            raise ModelError(f"The draws cannot be carried to these powers: {reason}. Choose powers nearer to 1.")
        return Estimates(reweight(self.fit.draws, log_weights, np.random.default_rng(0)), self.fit.supports)

    def table(self) -> Table:
        header = ["", "decided by", "conflict", "prior shift", "prior share", "likelihood shift", "likelihood share"]
        rows = []
        for name, one in self.influences.items():
            figures = (one.prior_shift, one.prior_share, one.likelihood_shift, one.likelihood_share)
            conflict = "YES" if one.conflict else "no" if np.isfinite(one.tension) else "-"
            cells = [f"{round(figure.value, 2) + 0.0:.2f} ± {figure.error:.2f}" for figure in figures]
            rows.append([name, one.decided_by, conflict, *cells])
        notes = [
            "As a factor's power grows, shift is how the centre moves, in posterior sd, and share is the part of the "
            "precision that the factor brings."
        ]
        if len(self.scaled) < len(self.fit.record.parameters):
            notes.append(
                f"Only the top-level priors were scaled: {list_some(self.scaled)}. The data reach them through the "
                "lower levels, which therefore count on the data's side in the verdict."
            )
        if pressed := [name for name, one in self.influences.items() if one.at_bound]:
            notes.append(f"{list_some(pressed)}: the draws press against a bound, which no power moves. Try priors=.")
        if unclear := [name for name, one in self.influences.items() if one.decided_by == "unclear"]:
            notes.append(f"{list_some(unclear)}: the errors are too large for a verdict. Sample with a larger ess=.")
        return Table(header, rows, "Sensitivity to the power of prior and likelihood", notes, left=3)


class _Factors(NamedTuple):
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


def scale_powers(fit: Fit, model: Model, rng: np.random.Generator) -> PowerScaling:
    # The prior of a group's members is part of the model's structure: its power would only rescale the group.
    scaled = [name for name in model.shapes if not model.parameters[name].parents]
    values, log_likelihood = fit.flat_parameters(), fit.statistics["log_likelihood"]
    priors = {name: ScaledPrior(model.parameters[name].example, values[name]) for name in scaled}
    terms = {name: prior.terms(values[name]) for name, prior in priors.items()}
    # A Jeffreys factor is left out, as a pole is: it is what counts as no information.
    joint = 0 if model.log_prior is None else model.log_prior.total(values)
    log_prior = np.reshape(sum(own.sum(axis=1) for own in terms.values()) + joint, log_likelihood.shape)
    rest = log_likelihood
    if len(scaled) < len(model.shapes):
        rest = rest + model.log_prior_of(values, model.shapes.keys() - scaled).reshape(rest.shape)
    if not np.isfinite(log_prior + rest).all():
        raise ModelError("Some draws lie too close to a bound for their prior to be scaled. Name others with priors=.")
    influences, factors = {}, _Factors(log_prior, log_likelihood, rest)
    for name, draws in fit.draws.items():
        labels = element_names(name, draws.shape[2:])
        from_prior = _draw_own_prior(model, name, rng) if name in scaled else None
        level = np.zeros(len(labels), bool)
        if from_prior is not None and priors[name].has_pole.any():
            # Nearly all of a vague prior's mass can lie at its pole, which puts any data far out in its tail.
            fall = np.median(priors[name].terms(from_prior), axis=0) - np.median(terms[name], axis=0)
            level = priors[name].has_pole & ((fall if len(fall) == len(labels) else fall.sum()) < LEVEL)
        for index, label in enumerate(labels):
            chains, support = np.ascontiguousarray(fit.element(label), dtype=float), fit.support(label)
            if np.isfinite(chains).all():
                own = None if from_prior is None or support.periodic else from_prior.reshape(PRIOR_DRAWS, -1)[:, index]
                influence = _judge(chains, support, factors, own, name in scaled)
                influences[label] = replace(influence, conflict=False) if level[index] else influence
    return PowerScaling(influences, scaled, log_prior, fit)


def _draw_own_prior(model: Model, name: str, rng: np.random.Generator) -> Array | None:
    """`(n, *shape)`, if this parameter's prior is known apart from the others'."""
    prior = model.parameters[name].example
    return prior.draw(rng, PRIOR_DRAWS) if prior.normalised and model.log_prior is None else None


def _judge(chains: Array, support: Support, factors: _Factors, from_prior: Array | None, top: bool) -> Influence:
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
