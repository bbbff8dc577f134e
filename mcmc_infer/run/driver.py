"""The one driver: it prepares a target, has it sampled, checks the draws and returns the fit."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.compiler.solver_settings import DEFAULT_SETTINGS, SolverSettings
from mcmc_infer.errors import ConvergenceError
from mcmc_infer.explore.failures import check_likelihood
from mcmc_infer.explore.propriety.probe import probe_draws
from mcmc_infer.explore.search import Scope
from mcmc_infer.explore.survey import survey
from mcmc_infer.model.model import Model
from mcmc_infer.model.prior_transform import UNIT_CUBE
from mcmc_infer.model.space import total
from mcmc_infer.optimize.gradient import MAX_DENSE_DIMENSION
from mcmc_infer.optimize.maximum import locate_maximum
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.run.blobs import BLOBS, BlobCache
from mcmc_infer.run.choice import Choice
from mcmc_infer.run.fit import Fit
from mcmc_infer.run.loop import Loop
from mcmc_infer.run.memory import with_derived
from mcmc_infer.run.next_fit import require_within_earlier_draws
from mcmc_infer.run.parallel.local import Local
from mcmc_infer.run.progress import Progress
from mcmc_infer.run.provenance import describe_model, describe_numbers, describe_versions
from mcmc_infer.run.record import Record, describe_sampler
from mcmc_infer.run.resume import ReferencePoints, require_same_draws, require_same_run, salvage
from mcmc_infer.run.settings import Settings
from mcmc_infer.run.state import RunState
from mcmc_infer.run.stopping import Gauge
from mcmc_infer.samplers.gibbs import Gibbs, scattered_starts
from mcmc_infer.storage.checkpoint import Checkpoint, Contents
from mcmc_infer.storage.columns import lay_out
from mcmc_infer.storage.packing import pack_supports
from mcmc_infer.target.ledger import CallLimitError
from mcmc_infer.target.ode_accuracy import require_accuracy
from mcmc_infer.target.slips import SlipCheck
from mcmc_infer.target.target import Target
from mcmc_infer.target.verification import TraceError
from mcmc_infer.threads import one_blas_thread, users_blas_threads
from mcmc_infer.version import __version__

RETRY_ROOM = 10


class Run:
    """One run, with any second attempt."""

    def __init__(
        self, model: Model, settings: Settings, solver: SolverSettings, where: Local, file: Checkpoint
    ) -> None:
        self.model, self.settings, self.solver, self.file = model, settings, solver, file
        self.where = where
        where.blobs = BlobCache(model.shapes, 2 * settings.plan.ess) if model.blobs else None
        self.choice, self.progress = Choice(settings.sampler, model), Progress(settings.progress)
        self.gauge, self.references = Gauge(model.shapes, model.supports, model.coords), ReferencePoints()
        self.description, self.shortfall = describe_model(model), "the run had not finished"
        self.earlier_calls = 0  # of attempts under other solver settings
        sampler = "auto" if self.choice.automatic else describe_sampler(self.choice.sampler)
        # Another version may read a sampler's state differently.
        self.request = {"seed": settings.seed, "sampler": sampler, "version": __version__}
        self.request["search"] = settings.search
        self.plain_target = Target.of(
            model.space,
            where,
            max_calls=settings.max_calls,
            on_batch=self.progress.show,
            on_plain_terms=self.references.offer,
            recall=file.journal.remember,
        )
        self.ledger = self.plain_target.ledger
        self.state = RunState(self.plain_target, np.random.default_rng(settings.seed))

    @property
    def loop(self) -> Loop:
        return Loop(self.state, self.choice, self.settings, self.gauge, self.progress, self.file, self.where)

    def begin(self, contents: Contents) -> None:
        """Refuse a checkpoint of another run; otherwise go on from it."""
        if self.file.log is not None and contents.status:
            path, model, plain = self.file.log.path, self.model, self.plain_target.plain
            self.references.kept = require_same_run(path, contents, model, plain, self.request, self.settings.chains)
            self.ledger.calls = self.earlier_calls = contents.status["earlier_calls"]
            if contents.snapshot:
                traced = self.choice.restore(self.plain_target, contents.snapshot["choice"])
                self.state = RunState(traced, self.state.rng).restored(contents)
                require_same_draws(path, model, self.state)
                if self.where.blobs and self.state.blobs:
                    self.where.blobs.add(*self.state.blobs)
        self.file.journal.unwritten.clear()
        self.file.begin(contents, self._status)

    def begin_after(self, calls: int) -> None:
        """Take over the checkpoint from an attempt of which nothing stands but its count of `calls`."""
        self.ledger.calls = self.earlier_calls = calls
        self.file.mark({}, self.state.values, self.state.statistics)
        self.begin(Contents())

    def complete(self) -> Fit:
        try:
            shortfall = self._attempt()
            if shortfall and self._may_retry():
                shortfall = self._start_again(self.choice.accelerator.refusal, self.choice.sampler.name)
            self.shortfall = shortfall
            self.file.write()
            if not shortfall or self.settings.draws is not None:
                self.progress.finish(self.ledger.calls)
        except CallLimitError as error:
            advice = salvage(self.file, error, self.ledger.began)
            stage = f"with {self.loop.measure().describe()}" if self.state.values.steps else "before the end of warm-up"
            shortfall = f"it reached max_calls={self.settings.max_calls:,} {stage}. Raise max_calls"
            message = f"The run stopped because {shortfall}. {advice}".strip()
            raise ConvergenceError(message, self._fit(shortfall)) from None
        except BaseException as error:
            if advice := salvage(self.file, error, self.ledger.began):
                error.add_note(advice)
            if self.state.values.steps or isinstance(error, KeyboardInterrupt):
                error.fit = self._fit(f"it ended in {type(error).__name__}")  # type: ignore[attr-defined]
            raise
        finally:
            self.progress.close()
        fit = self._fit(shortfall)
        if shortfall and self.settings.draws is None:
            raise ConvergenceError(f"The run did not converge: {shortfall}. Its draws are in this error's .fit.", fit)
        return fit

    def _attempt(self) -> str:
        try:
            with one_blas_thread():
                if not self.state.walkers:
                    self._prepare()
                shortfall = self.loop.sample()
                self._verify(shortfall)
            return shortfall
        except TraceError as error:
            if self.choice.needs_gradient or self.model.gradient is not None or self.choice.accelerator.refusal:
                raise
            # The trace disagrees with the model, so nothing learned from it stands.
            return self._start_again(str(error), self.choice.failed)

    def _may_retry(self) -> bool:
        """Whether the choices were ours, and `max_calls` leaves room for an attempt several times as long."""
        settings, room = self.settings, (self.settings.max_calls or np.inf) > RETRY_ROOM * self.ledger.calls
        ours = self.choice.automatic and settings.search == "auto" and settings.draws is None
        return ours and room and not self.choice.failed and not isinstance(self.choice.sampler, Gibbs)

    def _start_again(self, untraced: str, failed: str) -> str:
        self.choice = Choice(self.settings.sampler, self.model, untraced, failed)
        self.state = RunState(self.plain_target, self.state.rng)
        return self._attempt()

    def _prepare(self) -> None:
        """Check the model, choose how to evaluate it, find its modes and start the sampler."""
        model, state, plan = self.model, self.state, self.settings.plan
        target, rng = state.target, state.rng
        if callable(getattr(self.choice.sampler, "proposal", None)):
            model.require_density("A proposal of your own")
        starts = target.space.start_points(self.settings.initial, target.parametrisation, rng)
        target = target.within_priors(starts)
        usable = check_likelihood(target, starts, model.has_likelihood, rng)
        if isinstance(self.choice.sampler, Gibbs):
            local = self.settings.search == "local" and len(starts) > 0
            self.progress.stage = "warming up"
            state.search = f"none: the walkers started from {'initial=' if local else 'the priors'}"
            points = starts if local else scattered_starts(target, starts, rng)
            state.target, start = self.choice.start_gibbs(target, points, plan, rng)
            return self.loop.begin(start)
        if len(usable):
            target = self.choice.equip(target, usable, plan)
        scope = Scope(
            "thorough" if self.choice.failed else self.settings.search, self.choice.accelerator.call_cost, plan.effort
        )
        # Accuracy is checked early too, as a rough solver gives the search countless peaks.
        search = survey(target, starts, rng, partial(require_accuracy, model, target, self.solver), scope)
        target = search.target if len(usable) else self.choice.equip(search.target, search.modes[0].point[None], plan)
        state.target, state.search = target, search.description
        if self.choice.failed:
            state.search += f". This is a second attempt: the first, by {self.choice.failed}, did not converge"
        state.map = locate_maximum(model, target, search.peaks) if model.has_density else None
        self.progress.stage = "warming up"
        state.target, start, state.bounds = self.choice.start(target, search, plan, rng)
        state.unexplored = not search.exhausted and (search.remainder is None or self.choice.sampler.needs_gradient)
        return self.loop.begin(start)

    def _verify(self, shortfall: str) -> None:
        """Check what was settled before sampling against the draws."""
        state, target = self.state, self.state.target
        points, terms = state.recent
        require_accuracy(self.model, target, self.solver, points)
        self.choice.accelerator.verify(target, points)
        SlipCheck(self.model, target).at_draws(points)
        if shortfall and self.settings.draws is None and self.settings.search != "local":
            probe_draws(target, points, state.rng)
        require_within_earlier_draws(self.model, partial(target.constrain, points))
        if self.model.prior_transform is not None:
            self.model.prior_transform.require_resolved(state.statistics.flattened(UNIT_CUBE))
        point, height = state.highest
        if not self.model.has_density:
            return
        if state.map is None or height > state.map.log_density + 1e-6 * (1 + abs(height) * 1e-3):
            spread = points.std(axis=0) + 1e-12 * np.abs(point) + 1e-300
            cov_factor = np.diag(spread) if len(point) <= MAX_DENSE_DIMENSION else spread
            state.map = locate_maximum(self.model, target, [Mode(point, float(total(terms).max()), cov_factor)])

    def _fit(self, shortfall: str) -> Fit:
        model, state = self.model, self.state
        draws, statistics = lay_out(state.values, state.statistics, model.shapes, state.chains, self.settings.draws)
        fit = Fit(draws, dict(model.supports), statistics, state.map, self._record(shortfall), model)
        fit.take_blobs(statistics.pop(BLOBS, None))
        fit.sampler_state, fit.parametrisation = state.sampler_state, state.target.parametrisation
        fit.compile_seconds = self.choice.accelerator.compile_seconds
        try:
            with users_blas_threads():
                fit.draws = with_derived(fit.draws, model)
        except BaseException as error:
            error.fit = fit  # type: ignore[attr-defined]
            error.add_note("The parameters' draws are in this error's .fit.")
            raise
        return fit

    def _status(self) -> dict[str, Any]:
        """What a reader of the checkpoint needs, at any moment."""
        return {
            "request": self.request,
            "shapes": dict(self.model.shapes),
            "supports": pack_supports(self.model.supports),
            "witnesses": self.references.kept,
            "draws": self.settings.draws,
            "earlier_calls": self.earlier_calls,
            "map": self.state.map and vars(self.state.map),
            "record": dataclasses.asdict(self._record(self.shortfall)),
        }

    def _record(self, shortfall: str) -> Record:
        settings, choice = self.settings, self.choice
        start = self.model.initial if settings.initial is None else settings.initial
        return Record(
            seed=settings.seed,
            sampler=describe_sampler(choice.sampler),
            settings={"ess": float(settings.ess), "automatic": choice.automatic}
            | {name: (count := getattr(settings, name)) and int(count) for name in ("draws", "chains", "max_calls")}
            | ({} if settings.search == "auto" else {"search": settings.search})
            | ({} if self.solver == DEFAULT_SETTINGS else {"solver": list(self.solver)}),
            evaluation=choice.evaluation + self.solver.describe(),
            search=self.state.search,
            parameters=list(self.model.shapes),
            calls=self.ledger.calls,
            failures=self.ledger.failures,
            shortfall=shortfall,
            model=self.description,
            coords=self.model.coords.pack(),
            blobs=self.model.definition["blobs"],
            labels=dict(self.model.labels),
            initial="" if start is None else describe_numbers(start),
            versions=describe_versions(choice.evaluation, choice.sampler.name),
        )
