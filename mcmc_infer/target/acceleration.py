"""Choosing how a target is evaluated: by plain calls, by a trace replayed in NumPy, or by a compiled one.

Every choice rests on counts of operations and calls, never on the clock.
"""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.costs import call_seconds, choose_compiler, compile_seconds, plain_seconds, replay_seconds
from mcmc_infer.compiler.hooks import KEEP_OPAQUE
from mcmc_infer.compiler.program import Program
from mcmc_infer.errors import ModelError
from mcmc_infer.model.model import Model
from mcmc_infer.model.side_effects import has_side_effects
from mcmc_infer.target.inspection import TraceReport, inspect_trace
from mcmc_infer.target.target import Target
from mcmc_infer.target.traced import compile_space, replay_space
from mcmc_infer.target.user_gradient import UserGradient
from mcmc_infer.target.verification import OTHER_SOLVER, TraceError

MOST_WITHOUT_GRADIENT = 300  # parameters
FEW_FOR_JAX, FEW_FOR_LLVM = 4, 10  # parameters, up to which the search is always by differences
GRADIENT_SEARCH_SECONDS = 0.3
SEARCH_CALLS_PER_SQUARED_DIMENSION = 30  # by finite differences
FAR_POINTS, FAR_ELEMENTS = (8, 48), 30_000_000  # for the check over the prior: fewest and most, and elements in all
PRICED_POINTS = 128  # from the prior, which show how often a trace leaves a point to a plain call
HEAVY_CALL = 1e-5  # seconds, from which a call may hold matrices that are worth several threads
KEEPS_RECORDS = "the model's functions keep a count, a cache or a list, which a trace would skip."


class Accelerator:
    """Equips a target with a faster evaluator and a gradient, where the model allows them and they pay."""

    def __init__(self, model: Model, refusal: str = "") -> None:
        self.model = model
        self.refusal = refusal  # why there is to be no trace
        self.no_gradient = refusal
        self.holds_integers = False  # whether the sampler uses the gradient with the integers held still
        self.report: TraceReport | None = None
        self.tracing_seconds = 0.0
        self.call_cost = np.inf  # seconds, estimated from a trace's operations
        self.evaluator: Any = None
        self.differentiator: Any = None
        self.history: list[list[Any]] = []  # each step taken, with its points and parametrisation, for `repeat`

    def equip(self, target: Target, points: Array, calls: float, gradient_for: str = "") -> Target:
        """The target to use for a run of about that many `calls`, at `(n, d)` points of finite density.

        `gradient_for` names a sampler that cannot do without a gradient.
        """
        model = self.model

        def call_here() -> None:
            target.ledger.calls += model.space.evaluate(points[:1], target.parametrisation).calls

        if not self.refusal and not gradient_for and has_side_effects(model.functions(), call_here):
            self.refusal = self.no_gradient = KEEPS_RECORDS
        if not self.refusal:
            # A count or a list may also be kept on a branch that the first call did not take.
            kept = has_side_effects(model.functions(), partial(self._step, "inspect", target, points))
            if kept and not gradient_for and self.report and self.report.program and self.report.program.tape.forks:
                self.refusal, self.no_gradient, self.report = KEEPS_RECORDS, KEEPS_RECORDS, None
        expensive_search = False
        if self.report is not None and self.report.obstacle is None:
            target, expensive_search = self._speed_up(target, self.report.program, points, calls)
        needs_gradient = bool(gradient_for) or target.dimension > MOST_WITHOUT_GRADIENT
        # A trace would make an opaque call even where `log_prior` rejects the point.
        if needs_gradient and self.report and self.report.obstacle and model.gradient is model.log_prior is None:
            self._step("enclose", target, points)
        if needs_gradient or model.gradient is not None or expensive_search:
            target = self.add_gradient(target, points)
        if target.differentiate is None and gradient_for:
            raise ModelError(
                f'{gradient_for} needs a gradient, but {self.no_gradient} Or pass gradient=, or use sampler="auto".'
            )
        if target.differentiate is None and target.dimension > MOST_WITHOUT_GRADIENT:
            raise ModelError(
                f"The model has {target.dimension:,} parameters. More than {MOST_WITHOUT_GRADIENT} need a gradient, "
                f"but {self.no_gradient}"
            )
        return target

    def _speed_up(self, target: Target, program: Program | None, points: Array, calls: float) -> tuple[Target, bool]:
        """Compile the trace or replay it. Also returns whether the mode search would repay a gradient's cost."""
        dimension = target.dimension
        if program is None:
            return self._step("compile", target, points), dimension > FEW_FOR_JAX
        if replay_seconds(program, calls) > compile_seconds(program, "LLVM"):
            target = self._step("compile", target, points)
        if self.evaluator is None:
            target = self._step("replay", target, points)
        if self.evaluator is not None and (program.tape.kernels or program.tape.gaps):
            starts = target.draw_starts(PRICED_POINTS, np.random.default_rng(0))
            self.call_cost += self.evaluator.plain_share(starts, target.parametrisation) * plain_seconds(program)
        saving = replay_seconds(program, SEARCH_CALLS_PER_SQUARED_DIMENSION * dimension**2) - GRADIENT_SEARCH_SECONDS
        return target, (
            dimension > FEW_FOR_LLVM and saving > 0 and saving > compile_seconds(program, choose_compiler(program))
        )

    @property
    def may_differentiate(self) -> bool:
        if self.report and not self.no_gradient:
            self.no_gradient = str(self.report.gradient_obstacle or "")
        held = self.holds_integers and self.model.gradient is None and self.report and self.report.program
        for coordinate in () if held else self.model.space.coordinates:
            if coordinate.support.integer:
                self.no_gradient = f"{coordinate.label} is an integer."
                return False
        return self.model.gradient is not None or not self.no_gradient

    @property
    def has_cheap_gradient(self) -> bool:
        return self.report is not None and choose_compiler(self.report.program) == "LLVM"

    def add_gradient(self, target: Target, points: Array) -> Target:
        """The target with a gradient, if it can have one."""
        if self.differentiator is None and self.may_differentiate:
            return self._step("differentiate", target, points)
        return target

    def verify(self, target: Target, points: Array) -> None:
        """Verify the trace against plain calls at posterior draws, and over the prior. Raises `TraceError`."""
        for part in filter(None, (self.evaluator, self.differentiator)):
            target.ledger.calls += part.verify(points, target.parametrisation)
        traced = self.evaluator or (self.differentiator if self.model.gradient is None else None)
        if traced is None or self.report is None or (program := self.report.program) is None:
            return
        affordable = 0 if program.solves_ode else FAR_ELEMENTS // program.tape.elements
        count, rng = int(np.clip(affordable, *FAR_POINTS)), np.random.default_rng(0)
        # With few of its coordinates moved, a point stays dense enough for a small error to show.
        moved = rng.random((count, target.dimension)) < rng.choice([0.0, 0.2, 1.0], (count, 1))
        moved[np.arange(count), np.resize(rng.permutation(target.dimension), count)] = True
        from_prior = target.ledger.prior_box.draw(count, target.parametrisation, rng)
        far = np.where(moved, from_prior, rng.choice(points, count))
        target.ledger.calls += traced.verify_far(points, far, target.parametrisation)

    def repeat(self, target: Target, history: list[list[Any]]) -> Target:
        """The target after the steps of an earlier run, in the parametrisation of the last."""
        for step, points, parametrisation in history:
            target = self._step(step, target.reparametrised(parametrisation), points)
        return target

    @property
    def compile_seconds(self) -> float:
        """Wall time spent tracing and compiling. For reports only."""
        parts = (self.evaluator, self.differentiator)
        return self.tracing_seconds + sum(getattr(part, "compile_seconds", 0.0) for part in parts)

    def describe(self) -> str:
        if self.evaluator is None:
            kind = "vectorised" if self.model.vectorized else "plain"
            way = f"{kind} calls, because {self.refusal or 'no trace was needed'}"
        else:
            way = f"a trace of the model, {self.evaluator.way}"
            if self.report and self.report.program and self.report.program.tape.approximate:
                way += f", {OTHER_SOLVER}"
        return way.rstrip(".") + ("" if self.differentiator is None else f"; gradient {self.differentiator.way}")

    def _step(self, step: str, target: Target, points: Array) -> Target:
        """The target after "inspect", "enclose", "replay", "compile" or "differentiate". A failure notes why."""
        space, parametrisation = target.space, target.parametrisation
        self.history.append([step, points, parametrisation])
        target.ledger.reserve(64)
        if step == "inspect":
            start = time.perf_counter()
            self.report = inspect_trace(space, points[0], parametrisation)
            self.tracing_seconds = time.perf_counter() - start
            target.ledger.calls += self.report.calls
            self.refusal = self.no_gradient = str(self.report.obstacle or "")
            return target
        if step == "enclose":  # only for a gradient: an opaque call's cost is unknown, and no worker would make it
            token = KEEP_OPAQUE.set(True)
            try:
                self.report = inspect_trace(space, points[0], parametrisation)
            finally:
                KEEP_OPAQUE.reset(token)
            target.ledger.calls += self.report.calls
            self.no_gradient = str(self.report.obstacle or "")
            return target
        if step == "differentiate" and self.model.gradient is not None:
            built: Any = UserGradient(space, points, parametrisation, target.plain)
        else:
            try:
                built = (
                    replay_space(space, points, parametrisation, self.report)
                    if step == "replay"
                    else compile_space(space, points, parametrisation, self.report, gradient=step == "differentiate")
                )
            except TraceError as error:
                target.ledger.calls += error.calls
                self.no_gradient = str(error)
                self.refusal = self.refusal if step == "differentiate" else str(error)
                return target
        target.ledger.calls += built.setup_calls
        if step == "differentiate":
            self.differentiator = built
            return replace(target, differentiate=built.gradient)
        self.evaluator, calls_users_code = built, self.model.gradient is not None
        if self.report and self.report.program and not calls_users_code:
            self.call_cost = call_seconds(self.report.program, compiled=step == "compile")
        confined = target.confined and (calls_users_code or built.solves_ode)  # nothing else can stall or crash
        return replace(target, trace=built, threaded=self.call_cost > HEAVY_CALL, confined=confined)
