"""`sample`: the arguments of a run, and the files and workers that it holds open."""

import os
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from mcmc_infer.compiler.solver_settings import DEFAULT_SETTINGS, SolverSettings
from mcmc_infer.errors import ModelError
from mcmc_infer.explore.search import Extent
from mcmc_infer.model.latents.reduction import initial_of
from mcmc_infer.model.latents.summed import CutSumError
from mcmc_infer.model.model import Model
from mcmc_infer.run.choice import resolve_sampler
from mcmc_infer.run.driver import Run
from mcmc_infer.run.fit import Fit
from mcmc_infer.run.latents import reduced_for, with_latents
from mcmc_infer.run.memory import require_room
from mcmc_infer.run.next_fit import start_from
from mcmc_infer.run.parallel import place_calls
from mcmc_infer.run.record import Record
from mcmc_infer.run.settings import Settings, resolve_seed
from mcmc_infer.samplers.base import Sampler
from mcmc_infer.storage.checkpoint import Checkpoint
from mcmc_infer.storage.packing import as_path, rebuild
from mcmc_infer.target.ode_accuracy import refining, with_solver_settings


def sample(
    model: Model,
    sampler: str | Sampler = "auto",
    *,
    seed: Any = None,
    ess: float = 2000,
    draws: int | None = None,
    chains: int | None = None,
    initial: Any = None,
    search: Extent = "auto",
    max_calls: int | None = None,
    workers: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Fit:
    """Sample a model's posterior until every parameter's bulk and tail ESS reach `ess` and R-hat is at most 1.01.

    `sampler` is "auto", "metropolis", "emcee", "hmc", "gibbs", or a configured `Metropolis`, `Emcee` or `HMC`. `draws`
    fixes the length of each chain instead. `initial` adds a start to the search for modes: a dict of some or all
    parameters, or an earlier fit. `max_calls` limits the evaluations of the likelihood. `progress` forces the bar on
    or off.

    `search` is how hard to look for modes. "auto" spends more the cheaper a call is, "thorough" makes 50,000 calls or
    more, and "local" stays in the basin of `initial` and does not check that the posterior is proper.

    `workers` is a number of processes, -1 for every core, or an executor or pool with `map`. `checkpoint` names a file
    that is written as the run goes, and from which the same call resumes. Neither changes the draws.

    Raises `ModelError` for a fault in the model, and `ConvergenceError`, with the draws in its `fit`, for a run that
    cannot reach its target.
    """
    if not isinstance(model, Model):
        raise ModelError(
            f"sample takes a Model, not {type(model).__name__}. Wrap a log density as "
            "Model.from_log_density(log_prob, initial=...)."
        )
    if not model.shapes:
        raise ModelError(
            "Every parameter is fixed, so there is nothing to sample. To simulate data, use predict(model)."
        )
    if isinstance(initial, Fit):
        initial = start_from(initial, initial.statistics, model)
    resolve_sampler(sampler)  # refused before any file is touched
    file = Checkpoint(None if checkpoint is None else as_path(checkpoint, "checkpoint"))
    with file.open() as contents:
        seed = resolve_seed(contents.seed if seed is None else seed)
        settings, run = Settings(seed, ess, draws, chains, max_calls, sampler, initial, progress, search), None

        def attempt(solver: SolverSettings, whole: bool = False) -> Fit:
            nonlocal run
            refined = with_solver_settings(model, solver)
            reduced = (
                refined if whole else reduced_for(refined, resolve_sampler(sampler), contents.status.get("shapes"))
            )
            with closing(place_calls(reduced.space, workers, file.journal)) as where:
                require_room(refined, settings)
                own = replace(settings, initial=initial_of(reduced, refined, initial))
                earlier, run = run, Run(reduced, own, solver, where, file)
                if earlier is None:
                    run.begin(contents)
                else:
                    run.begin_after(earlier.ledger.calls)
                with suppress(CutSumError):
                    return with_latents(run.complete, refined)
            return attempt(solver, whole=True)

        solver = rebuild(Record, contents.status["record"]).solver if contents.status else DEFAULT_SETTINGS
        return refining(attempt, solver)
