"""The posterior under other priors: reweighted where that is safe, and sampled afresh where it is not."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.improper import Jeffreys
from mcmc_infer.errors import ConvergenceError, ModelError
from mcmc_infer.explore.survey import survey
from mcmc_infer.model.functions import take
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import LIKELIHOOD, Values
from mcmc_infer.run.fit import Fit
from mcmc_infer.run.matching import changed, compare_derived, spread_draws
from mcmc_infer.run.quantities import add_derived
from mcmc_infer.run.sampling import sample
from mcmc_infer.samplers.weights import log_sum_exp
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.table import Summary, summarize
from mcmc_infer.target.acceleration import Accelerator
from mcmc_infer.target.target import Target
from mcmc_infer.workflow.common import open_target
from mcmc_infer.workflow.reweighting import Weights, judge_weights, reweight

FITTED = "as fitted"
PROBES = 400
SURVEY_CALLS = 1000
SCALES = (1, 3, 10, 100)
HARMLESS_LOG_RATIO = math.log(10)  # mass that no draw saw is still negligible at ten times its weight
NEGLIGIBLE_MASS = math.log(1e-3)


class Alternative(Estimates):
    """The posterior under one choice of priors, with the estimates, intervals and Monte Carlo errors of a fit.

    `method` is "fitted", "reweighted" or "sampled"; `reason` says why reweighting gave way. `fit` is the run whose
    draws these are, unless they were reweighted. `calls` counts the likelihood calls that this choice added.
    """

    def __init__(
        self, source: Estimates, model: Model, method: Literal["fitted", "reweighted", "sampled"], weights: Weights
    ) -> None:
        super().__init__(source.draws, source.supports, source.coords, source.labels)
        self.model, self.method, self.fit = model, method, source if isinstance(source, Fit) else None
        self.reason, self.pareto_k, self.share = weights.reason, weights.pareto_k, weights.share
        self.calls = weights.calls + (self.fit.calls if self.fit is not None and method == "sampled" else 0)

    def summary(self, prob: float = 0.9) -> Summary:
        """The table of a fit. Reweighted draws have no MAP."""
        return summarize(self, prob) if self.fit is None else self.fit.summary(prob, labels=self.labels)


def evaluate_alternatives(
    fit: Fit, old: Model, choices: Mapping[str, Mapping[str, Any]], workers: Any, rng: np.random.Generator
) -> dict[str, Alternative]:
    """The posterior as fitted and under each choice. All are checked before any is sampled, so no run is wasted."""
    before = old.log_prior_of(fit.flat_parameters())
    models: dict[str, Model] = {}
    all_weights: dict[str, Weights] = {}
    found = {FITTED: Alternative(fit, old, "fitted", Weights())}
    name = ""
    try:
        for name, priors in choices.items():
            models[name] = _change_priors(old, priors)
            with np.errstate(all="ignore"):
                all_weights[name] = _weights_for(fit, old, before, models[name], workers, rng)
        for name, model in models.items():
            found[name] = _alternative(fit, model, all_weights[name], workers, rng)
            found[name].labels = fit.labels
    except (ModelError, ConvergenceError) as error:
        error.args = (f"Under the priors {name!r}: {error}",)
        raise
    return found


def _change_priors(old: Model, priors: Mapping[str, Any]) -> Model:
    new = old.with_priors(priors)
    for name, shape in old.shapes.items():
        if new.shapes.get(name, shape) != shape:
            raise ModelError(f"the new prior gives {name!r} the shape {new.shapes[name]}. Add shape={shape} to it.")
    return new


def _alternative(fit: Fit, model: Model, weights: Weights, workers: Any, rng: np.random.Generator) -> Alternative:
    if not weights.reason:
        draws = reweight(fit.draws, weights.log_weights, rng)
        return Alternative(Estimates(draws, fit.supports | model.supports, fit.coords), model, "reweighted", weights)
    _require_same_additions(fit)
    start = None  # one of the draws, since the fit may have needed a start of the user's to find them
    if len(rows := np.flatnonzero(np.isfinite(weights.log_weights))):
        start = take(fit.flat_parameters(), rows[fit.statistics["log_likelihood"].ravel()[rows].argmax()])
    fresh = sample(model, seed=rng, ess=fit.record.settings["ess"], initial=start, workers=workers)
    for functions in fit.added:
        fresh.derive(functions)
    return Alternative(fresh, model, "sampled", weights)


def _require_same_additions(fit: Fit) -> None:
    """Raise `ModelError` if the functions given to `derive`, which a fresh fit calls again, have changed."""
    stored, _ = spread_draws(fit, fit.statistics, fit.record.parameters)
    added = {name for functions in fit.added for name in functions}

    def derive_again(values: Values) -> Values:
        draws = {name: value[None] for name, value in values.items()}
        for functions in fit.added:
            draws, _ = add_derived(functions, draws, None, fit.record, fit.model)
        return {name: draws[name][0] for name in added}

    originals = {name: value for name, value in stored.items() if name not in added}
    if difference := compare_derived(derive_again, originals, stored):
        raise changed("sensitivity", difference)


def _weights_for(fit: Fit, old: Model, before: Array, new: Model, workers: Any, rng: np.random.Generator) -> Weights:
    if new.shapes.keys() != old.shapes.keys() or not all(map(np.array_equal, old.fixed.values(), new.fixed.values())):
        return Weights("it fixes or frees a parameter")
    values = fit.flat_parameters()
    log_weights = new.log_prior_of(values) - before
    if reason := _wider_support(old, new):
        return Weights(reason, log_weights)
    if _jeffreys_parameters(old) != _jeffreys_parameters(new):
        return Weights("a Jeffreys prior costs likelihood calls at every draw", log_weights)
    # A draw that has rounded to a bound no longer gives the prior that was stored with it.
    joint = old.log_prior is not None or old.jeffreys is not None
    recovered = joint or np.allclose(before, fit.statistics["log_prior"].ravel(), rtol=1e-6, atol=0.01)
    if not recovered or not (log_weights < np.inf).all():
        return Weights("some draws lie too close to a bound to be weighed")
    if (weights := judge_weights(log_weights)).reason:
        return weights
    with open_target(new, workers) as target:
        reason = _unseen_mass(old, new, target, values, log_weights, rng)
    return weights._replace(reason=reason, calls=target.ledger.calls)


def _jeffreys_parameters(model: Model) -> list[Any]:
    return [(name, model.supports[name]) for name, prior in model.priors.items() if isinstance(prior, Jeffreys)]


def _wider_support(old: Model, new: Model) -> str:
    for name in old.shapes:
        for was, now in zip(old.supports[name], new.supports[name], strict=True):
            if now.lower < was.lower or now.upper > was.upper:
                return f"the new prior lets {name} go where the fitted one did not"
            if now.integer != was.integer or now.periodic != was.periodic:
                return f"the new prior makes {name} another kind of parameter"
    return ""


def _unseen_mass(
    old: Model, new: Model, target: Target, values: Values, log_weights: Array, rng: np.random.Generator
) -> str:
    """Why the new posterior may hold mass where no draw went, of which the weights can know nothing.

    That can happen only where the new prior is far above the old. If there is no such place the likelihood is not
    called. Otherwise the new posterior is searched as it would be before a run, which also refuses an improper one.
    """
    typical = log_sum_exp(log_weights) - math.log(len(log_weights))
    rows = rng.choice(np.flatnonzero(log_weights > -np.inf), PROBES)

    def log_priors(points: Array) -> tuple[Array, Array]:
        there = target.constrain(points)
        return new.log_prior_of(there) - typical, old.log_prior_of(there)

    def log_ratios(points: Array) -> Array:
        return np.nan_to_num(np.subtract(*log_priors(points)), nan=-np.inf)

    scattered, seen = target.draw_starts(PROBES, rng), target.unconstrain(take(values, rows))
    now, was = log_priors(scattered)
    if (np.isfinite(now) & np.isneginf(was)).any():
        return "the new prior allows values that the fitted one did not"
    centre = np.median(seen, axis=0)
    probes = [centre + scale * (points - centre) for scale in SCALES for points in (scattered, seen)]
    if log_ratios(np.concatenate(probes)).max() < HARMLESS_LOG_RATIO:
        return ""

    limit = max(HARMLESS_LOG_RATIO, float(log_weights.max() - typical))
    starts = seen[np.isfinite(seen).all(axis=1)][:8]
    target = Accelerator(new).equip(target, starts, SURVEY_CALLS)
    search = survey(target, starts[:1], rng)
    target, modes = search.target, search.modes
    masses = np.array([mode.log_mass for mode in modes])
    whole = log_sum_exp(masses)
    for mode, log_ratio in zip(modes, log_ratios(np.array([mode.point for mode in modes])), strict=True):
        if log_ratio > limit and mode.log_mass > whole + NEGLIGIBLE_MASS:
            return f"the new posterior has a mode that the draws never saw, at {target.describe(mode.point)}"
    # A plateau of the likelihood has no peak to find, but draws from a proper prior measure it.
    scattered = target.draw_starts(PROBES, rng)
    if not new.evidence_refusal() and len(far := scattered[log_ratios(scattered) > limit]):
        log_likelihoods = target.evaluate(far)[:, LIKELIHOOD]
        if log_sum_exp(log_likelihoods) - math.log(PROBES) > whole + NEGLIGIBLE_MASS:
            return "the new posterior has mass far from the draws"
    return ""
