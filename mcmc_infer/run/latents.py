"""From the fit of a model whose latents were summed out, to the fit of the whole model."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mcmc_infer.arrays import layout, unflatten
from mcmc_infer.errors import ConvergenceError, ModelError
from mcmc_infer.model.functions import take
from mcmc_infer.model.latents.reduction import sum_out
from mcmc_infer.model.latents.summed import CutSumError, SummedLikelihood
from mcmc_infer.model.model import Model
from mcmc_infer.run.fit import SUMMED, Fit
from mcmc_infer.run.matching import compare_with_draws
from mcmc_infer.run.memory import require_room_for_latents, with_derived
from mcmc_infer.run.parallel.local import Local
from mcmc_infer.run.provenance import describe_model
from mcmc_infer.samplers import HMC, Emcee, Metropolis
from mcmc_infer.samplers.base import Sampler
from mcmc_infer.storage.journal import Journal
from mcmc_infer.target.slips import SlipCheck
from mcmc_infer.target.target import Target

WATCHED_DRAWS = 64


def reduced_for(model: Model, sampler: Sampler, stored_shapes: Mapping[str, Any] | None) -> Model:
    """The model to sample. Others' samplers and proposals get it whole, as does a checkpoint that holds it so."""
    ours = type(sampler) in (Metropolis, Emcee, HMC) and not callable(getattr(sampler, "proposal", None))
    return sum_out(model) if ours and (stored_shapes or {}).keys() != model.shapes.keys() else model


def with_latents(run: Callable[[], Fit], model: Model) -> Fit:
    """The run's fit with the latents drawn. The fit that an error carries gets them too, if it can."""
    try:
        fit = run()
    except Exception as error:
        if isinstance(found := getattr(error, "fit", None), Fit):
            try:
                draw_latents(found, model)
            except Exception as failure:
                if isinstance(failure, CutSumError) and isinstance(error, ConvergenceError):
                    raise
                error.add_note(f"Its fit lacks the latents: {failure}")
        raise
    try:
        draw_latents(fit, model)
    except BaseException as error:
        error.fit = fit  # type: ignore[attr-defined]
        error.add_note("The draws so far are in this error's .fit.")
        raise
    return fit


def draw_latents(fit: Fit, model: Model) -> None:
    """Make the fit that of the whole `model`, with one exact draw of the latents given each draw of the rest."""
    if fit.model is None or not isinstance(summed := fit.model.likelihood, SummedLikelihood) or not fit.statistics:
        return
    require_room_for_latents(model, int(np.prod(layout(fit.draws))))
    values, names = fit.flat_parameters(), summed.latents.names
    with np.errstate(all="ignore"):
        drawn, terms = summed.draw(values, np.random.default_rng([fit.seed, 1]))
    draws, terms = fit.draws | unflatten(drawn, fit.draws), terms.reshape(*layout(fit.draws), 2)
    statistics = fit.statistics | {"log_prior": fit.statistics["log_prior"] + terms[..., 0]}
    statistics |= {"log_likelihood": terms[..., 1], SUMMED: fit.statistics["log_likelihood"]}
    record = dataclasses.replace(
        fit.record,
        parameters=list(model.shapes),
        settings=fit.record.settings | {"summed_out": names},
        model=describe_model(model),
    )
    whole = Fit({name: draws[name] for name in model.shapes}, dict(model.supports), statistics, fit.map, record, model)
    if difference := compare_with_draws(model, whole, statistics, record).difference:
        raise ModelError(
            f"With {', '.join(names)} summed out and drawn again, the model gives another density: {difference}. Each "
            'term must keep its place whatever their values. Or pass sampler="gibbs", which sums nothing out.'
        )
    target, some = Target.of(model.space), np.linspace(0, len(terms.reshape(-1, 2)) - 1, WATCHED_DRAWS).astype(int)
    SlipCheck(model, target).at_draws(target.unconstrain(take(values | drawn, some)))
    fit.draws, fit.supports, fit.statistics, fit.record = whole.draws, whole.supports, statistics, record
    fit.model = fit.original_model = model
    if model.blobs is not None:  # a sum over the latents has none
        fit.take_blobs(Local(model.space, Journal()).call_for_blobs(fit.flat_parameters()).reshape(layout(fit.draws)))
        fit.record = dataclasses.replace(fit.record, calls=fit.calls + terms[..., 0].size)
    fit.draws = with_derived(fit.draws, model)
