"""The evidence, from the sampler's own importance weights or by bridge sampling (Meng and Wong 1996)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, flatten
from mcmc_infer.errors import ConvergenceError, ModelError
from mcmc_infer.model.centring import CentredBounded
from mcmc_infer.model.cube_space import FromCube
from mcmc_infer.model.model import Model
from mcmc_infer.model.prior_transform import UNIT_CUBE
from mcmc_infer.model.space import JACOBIAN
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.run.fit import SUMMED, Fit, as_sampled, require_unchanged
from mcmc_infer.samplers.base import State, require_count
from mcmc_infer.samplers.independence import draw_log_weights, log_normaliser
from mcmc_infer.samplers.learning.fitting import WeightedSample, refit, renyi_divergence
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.summary.diagnostics import diagnose_one
from mcmc_infer.summary.digits import rounding, significant
from mcmc_infer.summary.figure import Figure
from mcmc_infer.summary.render import Table, Tabular
from mcmc_infer.target.target import Target
from mcmc_infer.workflow.bridge import bridge
from mcmc_infer.workflow.common import open_target, require_converged, require_fit, stream, thin
from mcmc_infer.workflow.prior_constant import fit_prior

FIRST_PROPOSALS = 500
FEWEST_WEIGHTS = 300
PRIOR_SHARE = 0.4  # of the error, that a constant which costs no likelihood call may take
MOST_PROPOSALS = 100_000  # by default
VALUES_AT_ONCE = 2**20
MOST_DRAWS = 40_000
MOST_COORDINATES = 2000
MOST_REFITS = 12
LARGEST_ERROR = 0.25  # beyond it the two samples overlap in so few points that the error is itself unsure
GOOD_SPREAD = 1.0  # of log(posterior / proposal) over the draws
EDGE_MARGIN = 3.0  # along an axis, within which a value has too few digits left to give its coordinate back


@dataclass(frozen=True, repr=False)
class Evidence(Tabular):
    """The natural logarithm of the evidence, its Monte Carlo standard error, and the likelihood calls that it added."""

    log_value: float
    error: float
    calls: int

    def table(self) -> Table:
        row = [rounding(self.log_value, self.error).text(self.log_value), significant(self.error, 2), f"{self.calls:,}"]
        return Table(["", "value", "error", "calls added"], [["log evidence", *row]])


def evidence(
    fit: Fit,
    *,
    error: float = 0.01,
    max_calls: int | None = None,
    workers: Any = None,
    seed: Any = None,
    log_prior: Callable[..., Any] | None = None,
) -> Evidence:
    """The evidence, ∫ prior × likelihood, from the fit's proposals or else by bridge sampling from its draws.

    It adds likelihood calls until the standard error of the logarithm is down to `error`, or it has made `max_calls`:
    by default as many as the fit did, up to 100,000. Read the error reached from the result. `workers` is as in
    `sample`.

    A prior that is proper but not normalised is normalised here, and the error counts that. For a fit of a log density,
    `log_prior` is the function of the same vector that the density adds to its log likelihood.

    Raises `ModelError` for an improper prior, and `ConvergenceError` for a fit that did not converge or a posterior
    that no proposal overlaps.
    """
    require_fit(fit, "evidence")
    model, calls = require_unchanged(fit, "evidence")
    most, rng = _check_request(fit, as_sampled(fit, model), error, max_calls) - calls, stream("evidence", seed, fit)
    prior = fit_prior(fit, model, log_prior, rng)
    require_converged(fit, "evidence")
    if (transform := model.prior_transform) is not None:
        transform.require_every_copy(fit.statistics[UNIT_CUBE].reshape(-1, transform.ndim))
    constant = Evidence(0.0, 0.0, 0)
    if prior is not None and prior.model is not None:
        constant = _integrate(prior, prior.model, PRIOR_SHARE * error, MOST_PROPOSALS, None, rng)
        calls += (prior.calls + constant.calls) * bool(model.jeffreys)  # no other prior calls the likelihood
    wanted = math.sqrt(max(error**2 - constant.error**2, error**2 / 2))
    found = _integrate(fit, model, wanted, most, workers, rng)
    return Evidence(found.log_value - constant.log_value, math.hypot(found.error, constant.error), calls + found.calls)


def _integrate(fit: Fit, model: Model, error: float, most: int, workers: Any, rng: np.random.Generator) -> Evidence:
    """The integral of the density that the fit sampled, in at most `most` new calls."""
    model = as_sampled(fit, model)
    with open_target(model, workers) as target, np.errstate(all="ignore"):
        target = target.reparametrised(fit.parametrisation or target.parametrisation)
        found = _from_weights(fit.sampler_state, target, error, most, rng)
        if found is None:
            found = _by_bridge(fit, model, target, error, max(most - target.ledger.calls, FEWEST_WEIGHTS // 4), rng)
    if not found.error <= max(LARGEST_ERROR, min(error, 0.5)):
        raise ConvergenceError(
            f"The evidence cannot be trusted: after {target.ledger.calls:,} calls the proposal still barely overlaps "
            f"the posterior (the error of the logarithm is {found.error:.2g} or more). Sample again with a larger "
            "ess=, so that a better proposal can be fitted, or raise max_calls=.",
            fit,
        )
    return Evidence(found.value, found.error, target.ledger.calls)


def _from_weights(state: State, target: Target, error: float, most: int, rng: np.random.Generator) -> Figure | None:
    """Importance sampling, from the independence proposals that the run paid for and any more that `error` needs.

    None where the weights vary so much that their variance is itself unsure. The bridge's terms are bounded.
    """
    log_weights = np.nan_to_num(state.get("log_weights", np.empty(0)), nan=-np.inf, neginf=-np.inf)
    if len(log_weights) < FEWEST_WEIGHTS:
        return None
    paid_for, constants = len(log_weights), [log_normaliser(state, rng)]
    while (doubt := constants[0][1] / math.sqrt(len(constants))) > PRIOR_SHARE * error and len(constants) < 16:
        constants.append(log_normaliser(state, rng))
    # Beside a pole, the run's coordinates were others than the target's.
    jacobian = target.space.priors(state["points"], target.parametrisation)[2]
    can_add = np.allclose(jacobian, state["terms"][:, JACOBIAN])
    while True:
        weights = np.exp(log_weights - log_weights.max())
        # Nearly equal weights have rare zeros, of which a run may meet none (Agresti and Coull 1998).
        variance = weights.var() / weights.mean() ** 2 + 2 / len(weights)
        if not variance < GOOD_SPREAD**2:
            return None
        reached = math.sqrt(variance / len(weights) + doubt**2)
        needed = 1.1 * variance / max(error**2 - doubt**2, error**2 / 2) - len(weights)
        count = int(min(max(needed, 16), paid_for + most - len(weights), VALUES_AT_ONCE // target.dimension))
        if reached <= error or count <= 0 or not can_add:
            value = log_weights.max() + math.log(weights.mean()) + np.mean(constants, axis=0)[0]
            return Figure(float(value), reached)
        log_weights = np.concatenate([log_weights, draw_log_weights(target, state, count, rng)])


def _by_bridge(fit: Fit, model: Model, target: Target, error: float, most: int, rng: np.random.Generator) -> Figure:
    proposal, at_draws = _choose_proposal(fit, *_unconstrained_draws(fit, model, target, rng), rng)
    fresh, wanted = np.empty(0), min(FIRST_PROPOSALS, most)
    while True:
        fresh = np.concatenate([fresh, _fresh_ratios(target, proposal, wanted - len(fresh), rng)])
        found = bridge(at_draws, fresh)
        if found.error <= error or len(fresh) >= most:
            return found
        wanted = int(min(len(fresh) * min(1.2 * (found.error / error) ** 2, 4), most))


def _check_request(fit: Fit, model: Model, error: Any, max_calls: Any) -> int:
    """The most calls that may be made."""
    if isinstance(error, bool) or not isinstance(error, Real) or not float(error) > 0:
        raise ModelError(f"error is the standard error of the log evidence to aim for, such as 0.01, not {error!r}.")
    if (dimension := len(model.space.coordinates)) > MOST_COORDINATES:
        raise ModelError(
            f"evidence handles up to {MOST_COORDINATES:,} parameters, not {dimension:,}. Integrate some out of the "
            "likelihood, or compare models by leave-one-out."
        )
    if max_calls is None:
        return int(np.clip(fit.calls, 4 * FIRST_PROPOSALS, MOST_PROPOSALS))
    max_calls = int(max_calls) if isinstance(max_calls, float) and max_calls.is_integer() else max_calls
    require_count("max_calls", max_calls)
    if max_calls < 100:
        raise ModelError(f"evidence needs max_calls of at least 100 to know its own error, not {max_calls}.")
    return max_calls


def _unconstrained_draws(fit: Fit, model: Model, target: Target, rng: np.random.Generator) -> tuple[Array, Array]:
    """The draws as points `(chain, draw, d)`, and their log density, NaN where a point cannot be recovered.

    Many points share one integer or one angle, so each draw takes one of them in proportion to its density.
    """
    draws = thin(fit.draws, MOST_DRAWS, model.shapes)
    log_likelihood = thin(fit.statistics, MOST_DRAWS)[SUMMED if SUMMED in fit.statistics else "log_likelihood"]
    space, values = model.space, flatten(draws)
    if UNIT_CUBE in fit.statistics:
        values = FromCube(values, flatten(thin(fit.statistics, MOST_DRAWS))[UNIT_CUBE])
    points = target.unconstrain(values)
    points[:, target.integer] += rng.uniform(-0.5, 0.5, (len(points), target.integer.sum()))
    resolved = _is_resolved(target, points)
    points[~resolved] = np.median(points[resolved], axis=0) if resolved.any() else 0.0

    def log_prior(points: Array) -> Array:
        chunks = np.split(points, range(space.chunk, len(points), space.chunk))
        return np.concatenate([np.add(*space.priors(chunk, target.parametrisation)[1:]) for chunk in chunks])

    for axis, coordinate in enumerate(target.space.coordinates):
        if coordinate.support.periodic:
            turns = np.arange(-1, 2) * coordinate.support.period
            copies = np.array([log_prior(points + turn * (np.arange(target.dimension) == axis)) for turn in turns])
            points[:, axis] += turns[(copies + rng.gumbel(size=copies.shape)).argmax(axis=0)]
    log_density = log_prior(points) + log_likelihood.ravel()
    log_density[~(resolved & np.isfinite(log_density))] = np.nan
    return points.reshape(*log_likelihood.shape, -1), log_density.reshape(log_likelihood.shape)


def _is_resolved(target: Target, points: Array) -> Array:
    space, points = target.space, points.copy()
    centred = [parameter for parameter in space.parameters if isinstance(parameter.transform, CentredBounded)]
    values = target.constrain(points) if centred else {}
    for one in centred:  # its limits hold exactly only in its plain transform
        plain = one.transform.inverse(one.prior_at(values), values[one.name], None)
        points[:, space.spans[one.name]] = plain.reshape(len(points), -1)
    low, high = np.array([coordinate.resolved for coordinate in space.coordinates]).T
    margin = np.minimum(EDGE_MARGIN, (high - low) / 4) * ~target.integer
    return ((points > low + margin) & (points < high - margin)).all(axis=1)


def _choose_proposal(fit: Fit, points: Array, log_density: Array, rng: np.random.Generator) -> tuple[Proposal, Array]:
    """A proposal, and log(density / proposal) at held-out draws, since it overfits the others."""

    def ratios_of(proposal: Proposal, part: slice) -> Array:
        own = points[:, part]
        ratios = log_density[:, part] - proposal.log_density(own.reshape(-1, own.shape[2])).reshape(own.shape[:2])
        return np.where(np.isnan(ratios), np.inf, ratios)

    def spread(ratios: Array) -> float:
        return float(np.std(ratios[np.isfinite(ratios)])) if np.isfinite(ratios).any() else math.inf

    options = []
    if "proposal" in fit.sampler_state:
        learned = Proposal.from_state(fit.sampler_state)
        options.append((learned, ratios_of(learned, slice(None))))
        if spread(options[0][1]) < GOOD_SPREAD:
            return options[0]
    half = points.shape[1] // 2
    fitted = _fit_proposal(points[:, :half], log_density[:, :half], rng)
    options.append((fitted, ratios_of(fitted, slice(half, None))))
    return min(options, key=lambda option: spread(option[1]))


def _fit_proposal(points: Array, log_density: Array, rng: np.random.Generator) -> Proposal:
    known = np.isfinite(log_density)
    if known.sum() < 50:
        raise ModelError(
            "The evidence needs draws that a float can tell from their bounds, and this fit has almost none. Make the "
            "logarithm of the distance to the bound the parameter."
        )
    some_axes = np.moveaxis(points[:, :, :: 1 + points.shape[2] // 16], 2, 0)
    ess = np.median([diagnose_one(np.ascontiguousarray(axis))[0] for axis in some_axes]) * known.mean()
    count = int(known.sum())
    sample = WeightedSample(
        points[known], log_density[known], np.full(count, 1 / count), float(np.clip(ess, 20, count))
    )
    low, centre, high = np.quantile(sample.points, [0.16, 0.5, 0.84], axis=0)
    widths = np.where(high > low, (high - low) / 2, sample.points.std(axis=0))
    proposal = refit(Proposal.from_modes([Mode(centre, 0.0, widths)]), sample, rng)
    if sample.ess < 2 * (points.shape[2] + 2) ** 2:  # too little for a second component, so refits gain nothing
        return proposal
    score, stalled = renyi_divergence(proposal, sample), 0
    for _ in range(MOST_REFITS):
        proposal = refit(proposal, sample, rng)
        score, before = renyi_divergence(proposal, sample), score
        stalled = stalled + 1 if score > before - 0.02 else 0
        if stalled == 2:
            break
    return proposal


def _fresh_ratios(target: Target, proposal: Proposal, count: int, rng: np.random.Generator) -> Array:
    """log(density / proposal) at fresh draws of the proposal."""
    ratios, size = np.full(count, -np.inf), min(VALUES_AT_ONCE // target.dimension, 4096)
    for start in range(0, count, size):
        points = proposal.draw(min(size, count - start), rng)
        if len(rows := np.flatnonzero(_is_resolved(target, points))):
            ratios[start + rows] = target.log_density(points[rows]) - proposal.log_density(points[rows])
    return np.where(np.isnan(ratios), -np.inf, ratios)
