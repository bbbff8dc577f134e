"""Fits from files."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from mcmc_infer.coords import Coords
from mcmc_infer.errors import ModelError
from mcmc_infer.model.latents.reduction import sum_out
from mcmc_infer.model.model import Model
from mcmc_infer.optimize.maximum import MapEstimate
from mcmc_infer.run.blobs import BLOBS
from mcmc_infer.run.fit import Fit
from mcmc_infer.run.latents import draw_latents
from mcmc_infer.run.matching import compare_with_draws, other_model, require_same_parameters
from mcmc_infer.run.memory import with_derived
from mcmc_infer.run.record import Record
from mcmc_infer.storage import netcdf
from mcmc_infer.storage.checkpoint import read_contents
from mcmc_infer.storage.columns import lay_out
from mcmc_infer.storage.log import Log, is_log
from mcmc_infer.storage.packing import as_path, rebuild, unpack_supports
from mcmc_infer.target.ode_accuracy import with_solver_settings


def load(path: str | os.PathLike[str], model: Model | None = None) -> Fit:
    """Read a fit that `Fit.save` wrote, or the draws so far of a checkpoint, even while its run goes on.

    Summaries need no `model`. Evidence, predictions and the like do; it is evaluated at a few of the draws, and
    refused if it is not the one that made them. Loading runs no code from the file.
    """
    file = as_path(path, "load")
    if model is not None and not isinstance(model, Model):
        raise ModelError(f"load takes the Model that made the fit, or none, not {type(model).__name__}.")
    live = is_log(file)
    fit = _from_checkpoint(file) if live else _from_saved(file)
    if model is not None:
        model = with_solver_settings(model, fit.record.solver)
        whole = model
        if live and model.shapes.keys() != set(fit.record.parameters):  # a checkpoint holds no summed latents
            model = sum_out(model)
        shapes = {name: fit.draws[name].shape[2:] for name in fit.record.parameters}
        require_same_parameters(file, model, shapes, fit.supports)
        for dim in fit.coords.keys() & model.coords.keys():
            if (there := fit.coords.axes[dim]).texts != (here := model.coords.axes[dim]).texts:
                labels = f"its {dim!r} has the labels {there.describe()}, and this model's {here.describe()}"
                raise other_model(file, labels)
        if difference := compare_with_draws(model, fit, fit.statistics, fit.record).difference:
            raise other_model(file, difference, " Or a variable that the model reads has changed since: restore it.")
        fit.model = fit.original_model = model
        fit.coords = Coords(fit.coords.axes | model.coords.axes, fit.coords.dims | model.coords.dims)
        fit.record = dataclasses.replace(fit.record, coords=fit.coords.pack())
        fit.labels = model.labels.replaced(fit.labels)
        fit.observed_data = model.data or fit.observed_data  # in the order of the model's terms
        if live:
            fit.draws = with_derived(fit.draws, model)
            draw_latents(fit, whole)
    return fit


def _from_saved(path: Path) -> Fit:
    groups, extras = netcdf.read(path)
    statistics = {name: array for name, array in groups["sample_stats"].items() if name != "lp"} | extras["densities"]
    fit = _assemble({**groups["posterior"], **extras.get("objects", {})}, statistics, extras, extras)
    fit.observed_data = dict(groups["observed_data"])
    fit.stored_groups = {name: groups[name] for name in ("constant_data", "log_prior") if name in groups}
    return fit


def _from_checkpoint(path: Path) -> Fit:
    contents = read_contents(Log(path))
    status, snapshot = contents.status, contents.snapshot
    if not status:
        raise ModelError(
            f"{path} is empty. If it is the checkpoint of a run that is starting, try again shortly. Otherwise it is "
            "damaged."
        )
    chains = snapshot["chains"] if snapshot else 1
    draws, statistics = lay_out(contents.values, contents.statistics, status["shapes"], chains, status["draws"])
    fit = _assemble(draws, statistics, status, snapshot)
    fit.take_blobs(statistics.pop(BLOBS, None))
    return fit


def _assemble(draws: dict[str, Any], statistics: dict[str, Any], status: dict[str, Any], last: dict[str, Any]) -> Fit:
    maximum = status["map"] and rebuild(MapEstimate, status["map"])
    fit = Fit(draws, unpack_supports(status["supports"]), statistics, maximum, rebuild(Record, status["record"]), None)
    fit.sampler_state, fit.parametrisation = last.get("sampler_state", {}), last.get("tuning", {})
    return fit
