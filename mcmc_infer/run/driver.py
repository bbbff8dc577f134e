"""The one driver: it prepares a target, advances any sampler block by block, and decides when to stop."""

import os
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ConvergenceError, ModelError
from mcmc_infer.model.model import Model
from mcmc_infer.model.refinement import refining, require_accuracy, with_solver_settings
from mcmc_infer.model.solvers import DEFAULT_SETTINGS, SolverSettings
from mcmc_infer.model.space import LIKELIHOOD, PRIOR
from mcmc_infer.model.target import CallLimitError, Target, total
from mcmc_infer.model.tracing.verification import TraceError
from mcmc_infer.optimize.gradient import LARGEST_DENSE_FRAME
from mcmc_infer.optimize.maximum import MapEstimate, locate_maximum
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.survey import probe_draws, survey
from mcmc_infer.run.choice import Choice
from mcmc_infer.run.failures import judge_failures, vet_likelihood
from mcmc_infer.run.fit import Fit
from mcmc_infer.run.memory import require_room
from mcmc_infer.run.parallel import place_calls
from mcmc_infer.run.progress import Progress
from mcmc_infer.run.provenance import describe_model, describe_numbers, describe_versions
from mcmc_infer.run.record import Record, describe_sampler
from mcmc_infer.run.resume import Keeper
from mcmc_infer.run.settings import Settings, resolve_seed
from mcmc_infer.run.stopping import Gauge, Precision, describe_divergences, is_hopeless, next_length
from mcmc_infer.run.storage.checkpoint import Checkpoint
from mcmc_infer.run.storage.journal import JournalledCalls
from mcmc_infer.run.storage.loading import rebuild
from mcmc_infer.run.storage.packing import as_path
from mcmc_infer.run.store import Columns, lay_out, with_derived
from mcmc_infer.samplers import poles
from mcmc_infer.samplers.base import Block, Sampler, State
from mcmc_infer.threads import one_blas_thread, users_blas_threads

FIRST_CHECK = 1.25  # draws per effective draw wanted
ENOUGH_FOR_FIXED_LENGTH = 400  # effective draws under which a run of fixed length is called unconverged
JUDGED_DRAWS, JUDGED_STEPS = 2**16, 256  # of such a run, at least


def sample(
    model: Model,
    sampler: str | Sampler = "auto",
    *,
    seed: Any = None,
    ess: float = 2000,
    draws: int | None = None,
    chains: int | None = None,
    initial: Any = None,
    max_calls: int | None = None,
    workers: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Fit:
    """Sample a model's posterior until every parameter's bulk and tail ESS reach `ess` and R-hat is at most 1.01.

    `sampler` is "auto", "metropolis", "emcee", "hmc", or a configured `Metropolis`, `Emcee` or `HMC`. `draws` fixes
    the length of each chain instead. `initial` adds a start to the search for modes: a dict of some or all
    parameters. `max_calls` limits the evaluations of the likelihood. `progress` forces the bar on or off.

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
    Choice(sampler)  # refused before any file is touched
    file = Checkpoint(None if checkpoint is None else as_path(checkpoint, "checkpoint"))
    with file.open() as contents:
        settings = Settings(resolve_seed(contents.seed if seed is None else seed), ess, draws, chains, max_calls)
        start, runs = model.initial if initial is None else initial, list[Run]()

        def attempt(solver: SolverSettings) -> Fit:
            refined = with_solver_settings(model, solver)
            with closing(place_calls(refined.space, workers)) as where:
                require_room(refined, settings)
                run = Run(refined, Choice(sampler), settings, solver, Progress(progress), file)
                run.target.evaluator = run.target.plain_calls = calls = JournalledCalls(
                    refined.space, where, file.journal
                )
                run.target.share = calls.share
                run.initial = "" if start is None else describe_numbers(start)
                run.keeper.begin_after(runs[-1]) if runs else run.keeper.begin(contents)
                runs[:] = [run]
                return run.complete(initial)

        return refining(
            attempt, rebuild(Record, contents.status["record"]).solver if contents.status else DEFAULT_SETTINGS
        )


class Run:
    """One run. Whatever outlives a block must be known to `Keeper`, or a resumed run would go another way."""

    recent: tuple[Array, Array]  # the points and terms of the latest full block
    highest: tuple[Array, float]  # the densest draw
    checks: Array  # the length and ESS at each look
    length: int  # in draws, at which to look next
    foreseen_length: float

    def __init__(
        self,
        model: Model,
        choice: Choice,
        settings: Settings,
        solver: SolverSettings,
        progress: Progress,
        file: Checkpoint,
    ) -> None:
        self.solver = solver
        self.model, self.choice, self.settings, self.progress = model, choice, settings, progress
        self.rng = np.random.default_rng(settings.seed)
        self.target = Target(model.space, settings.max_calls)
        self.target.on_batch = progress.show
        self.gauge = Gauge(model.shapes, model.supports)
        self.state: State = {}
        self.search, self.initial, self.description = "", "", describe_model(model)
        self.map: MapEstimate | None = None
        self._discard_draws()
        self.keeper = Keeper(self, file)

    def complete(self, initial: Any) -> Fit:
        try:
            try:
                shortfall = self._attempt(initial)
            except TraceError as error:
                if self.choice.needs_gradient or self.model.gradient is not None:
                    raise
                self._abandon_trace(str(error))
                shortfall = self._attempt(initial)
            self.keeper.finish(shortfall)
            if not shortfall or self.settings.draws is not None:
                self.progress.finish(self.target.calls)
        except CallLimitError as error:
            advice = self.keeper.salvage(error)
            shortfall = f"it reached max_calls={self.settings.max_calls:,} {self._stage()}. Raise max_calls"
            message = f"The run stopped because {shortfall}. {advice}".strip()
            raise ConvergenceError(message, self._fit(shortfall)) from None
        except BaseException as error:
            if advice := self.keeper.salvage(error):
                error.add_note(advice)
            if self.values.steps or isinstance(error, KeyboardInterrupt):
                error.fit = self._fit(f"it ended in {type(error).__name__}")  # type: ignore[attr-defined]
            raise
        finally:
            self.progress.close()
        fit = self._fit(shortfall)
        if shortfall and self.settings.draws is None:
            raise ConvergenceError(f"The run did not converge: {shortfall}. Its draws are in this error's .fit.", fit)
        return fit

    @one_blas_thread()
    def _attempt(self, initial: Any) -> str:
        if not self.state:
            self._prepare(initial)
        shortfall = self._sample()
        self._verify(shortfall)
        return shortfall

    def _abandon_trace(self, reason: str) -> None:
        """The trace disagrees with the model at its own draws, so nothing learned from it stands."""
        target, choice = self.target, self.choice
        target.evaluator, target.differentiate, target.tuning = target.plain_calls, None, target.space.neutral_tuning()
        self.choice, self.state = Choice("auto" if choice.automatic else choice.sampler, reason), {}
        self._discard_draws()

    def _prepare(self, initial: Any) -> None:
        target, rng, plan = self.target, self.rng, self.settings.plan
        starts = target.space.start_points(initial, target.tuning, rng)
        target.stay_within_priors(starts)
        usable = vet_likelihood(target, starts, self.model.has_likelihood, rng)
        if len(usable):
            self.choice.equip(self.model, target, usable, plan)
        # Accuracy is checked early too, as a rough solver gives the search countless peaks.
        search = survey(target, starts, rng, partial(require_accuracy, self.model, target, self.solver))
        if not len(usable):
            self.choice.equip(self.model, target, search.modes[0].point[None], plan)
        self.search = search.describe()
        self.map = locate_maximum(self.model, target, search.peaks)
        self.progress.stage = "warming up"
        self.state = self.choice.start(target, search.modes, plan, rng) | {"unexplored": np.array(not search.exhausted)}
        self._discard_draws()
        self.keeper.mark()

    def _sample(self) -> str:
        """Advance until the run is done. Returns what it falls short by, or nothing."""
        settings = self.settings
        while True:
            chains, walkers = int(self.state["chains"]), len(self.state["points"])
            steps = -(-(self.length if settings.draws is None else settings.draws * chains) // walkers)
            if self.values.steps < steps:
                steps -= self.values.steps
                self._keep(poles.advance(self.choice.sampler, self.target, self.state, steps, settings.plan, self.rng))
                self.progress.done = max(self.progress.done, self.values.steps * walkers / self.foreseen_length)
                self.keeper.mark()
                continue
            self._judge_failures()
            precision = self._measure()
            if settings.draws is not None:
                enough = precision.reaches(min(settings.ess, ENOUGH_FOR_FIXED_LENGTH))
                return self._misgivings() or ("" if enough else f"{precision.describe()}. Draw more, or omit draws=")
            if precision.reaches(settings.ess):
                return self._misgivings()
            length = self.values.steps * walkers
            self.checks = np.vstack([self.checks, [length, precision.ess]])
            if is_hopeless(self.checks, settings.ess, len(self.gauge.labels)):
                return self._misgivings() or (
                    f"after {length:,} draws, {precision.describe()}. Look at the trace of that parameter: it may "
                    "need a tighter prior or another parametrisation"
                )
            self.length = next_length(length, precision, settings.ess)
            self.foreseen_length = max(self.length, length * settings.ess / precision.ess)
            self.progress.done = length / self.foreseen_length

    def _keep(self, block: Block) -> None:
        self.state = block.state
        if block.restarted:
            self._discard_draws()
        steps, walkers, dimension = block.points.shape
        if not steps:
            return
        self.progress.stage = "sampling"
        points, terms = block.points.reshape(-1, dimension), block.terms.reshape(-1, 3)
        values = self.target.constrain(points)
        if self.target.reach is not None:
            self.target.reach.include(points, self.target.tuning)
        self.values.append({name: value.reshape(steps, walkers, *value.shape[1:]) for name, value in values.items()})
        densities = {"log_prior": block.terms[..., PRIOR].copy(), "log_likelihood": block.terms[..., LIKELIHOOD].copy()}
        self.statistics.append(block.statistics | densities)
        if len(points) >= len(self.recent[0]):
            self.recent = points, terms
        heights = terms[:, PRIOR] + terms[:, LIKELIHOOD]
        if heights.max() > self.highest[1]:
            self.highest = points[heights.argmax()].copy(), float(heights.max())

    def _discard_draws(self) -> None:
        self.values, self.statistics = Columns(), Columns()
        self.recent = np.empty((0, self.target.dimension)), np.empty((0, 3))
        self.highest = np.empty(0), -np.inf
        self.checks = np.empty((0, 2))
        plan = self.settings.plan
        self.length = max(int(FIRST_CHECK * plan.ess), 500)
        self.foreseen_length = 2 * plan.ess
        self.judged = np.array([self.target.failures, self.target.calls])

    def _measure(self) -> Precision:
        values = self.values
        if self.settings.draws is not None:
            # Diagnostics take many times the memory of what they read, and a thinned run answers this question too.
            kept_steps = max(JUDGED_DRAWS // len(self.state["points"]), JUDGED_STEPS)
            values = values.thinned(max(values.steps // kept_steps, 1))
        return self.gauge.measure(values, int(self.state["chains"]), self.settings.ess, self.settings.draws)

    def _judge_failures(self) -> None:
        failures, calls = np.array([self.target.failures, self.target.calls]) - self.judged
        proposals = max(calls, self.values.steps * len(self.state["points"]))
        before = self.target.failures, list(self.target.failed_points)
        judge_failures(self.target, *self.recent, failures, proposals)
        # The failures that the judging itself met say nothing about the proposals.
        self.judged[0] += self.target.failures - before[0]
        self.target.failed_points.extend(before[1])

    def _misgivings(self) -> str:
        """What spoils the draws, however precise they look."""
        if self.state.get("unexplored"):
            return (
                f"modes are missing: {self.search}. If labels can be swapped, use ordered=True; otherwise narrow the "
                "priors to the modes that matter"
            )
        if self.state.get("unsettled"):
            return (
                "the walkers were still spreading when warm-up had to end, so part of the posterior may be missing. "
                "Look for a long narrow ridge in a pair plot, and reparametrise along it or tighten a prior"
            )
        if not len(points := self.state.get("diverged_at", np.empty(0))):
            return ""
        return describe_divergences(self.values, self.statistics, self.gauge.labels, self.target.constrain(points))

    def _verify(self, shortfall: str) -> None:
        """Hold what was settled before sampling against the draws."""
        points, terms = self.recent
        require_accuracy(self.model, self.target, self.solver, points)
        self.choice.verify(points)
        if shortfall and self.settings.draws is None:
            probe_draws(self.target, points, self.rng)
        assert self.map is not None
        point, height = self.highest
        if height > self.map.log_density + 1e-6 * (1 + abs(height) * 1e-3):
            spread = points.std(axis=0) + 1e-12 * np.abs(point) + 1e-300
            frame = np.diag(spread) if len(point) <= LARGEST_DENSE_FRAME else spread
            self.map = locate_maximum(self.model, self.target, [Mode(point, float(total(terms).max()), frame)])

    def _stage(self) -> str:
        return f"with {self._measure().describe()}" if self.values.steps else "before the end of warm-up"

    def _fit(self, shortfall: str) -> Fit:
        model, chains = self.model, int(self.state.get("chains", 1))
        draws, statistics = lay_out(self.values, self.statistics, model.shapes, chains, self.settings.draws)
        fit = Fit(draws, dict(model.supports), statistics, self.map, self.record(shortfall), model)
        fit.sampler_state, fit.tuning, fit.compile_seconds = self.state, self.target.tuning, self.choice.compile_seconds
        try:
            with users_blas_threads():
                fit.draws = with_derived(draws, model)
        except BaseException as error:
            error.fit = fit  # type: ignore[attr-defined]
            error.add_note("The parameters' draws are in this error's .fit.")
            raise
        return fit

    def record(self, shortfall: str) -> Record:
        settings, model = self.settings, self.model
        return Record(
            seed=settings.seed,
            sampler=describe_sampler(self.choice.sampler),
            settings={"ess": float(settings.ess), "automatic": self.choice.automatic}
            | {name: (count := getattr(settings, name)) and int(count) for name in ("draws", "chains", "max_calls")}
            | ({} if self.solver == DEFAULT_SETTINGS else {"solver": list(self.solver)}),
            evaluation=self.choice.evaluation + self.solver.describe(),
            search=self.search,
            parameters=list(model.shapes),
            calls=self.target.calls,
            failures=self.target.failures,
            shortfall=shortfall,
            model=self.description,
            initial=self.initial,
            versions=describe_versions(self.choice.evaluation, self.choice.sampler.name),
        )
