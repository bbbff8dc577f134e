"""Choosing how a target is evaluated: by plain calls, by a trace replayed in NumPy, or by a compiled one.

Every choice rests on counts of operations and calls, never on the clock.
"""

import time
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.model import Model
from mcmc_infer.model.reach import Reach
from mcmc_infer.model.side_effects import has_side_effects
from mcmc_infer.model.target import Target
from mcmc_infer.model.tracing.costs import call_seconds, choose_compiler, compile_seconds, replay_seconds
from mcmc_infer.model.tracing.evaluator import compile_space, replay_space
from mcmc_infer.model.tracing.program import Program
from mcmc_infer.model.tracing.report import TraceReport, inspect_trace
from mcmc_infer.model.tracing.user_gradient import user_gradient
from mcmc_infer.model.tracing.verification import OTHER_SOLVER, TraceError

MOST_WITHOUT_GRADIENT = 300  # parameters
FEW_FOR_JAX, FEW_FOR_LLVM = 4, 10  # parameters, up to which the search is always by differences
GRADIENT_SEARCH_SECONDS = 0.3
SEARCH_CALLS_PER_SQUARED_DIMENSION = 30  # by finite differences
FAR_POINTS, FAR_ELEMENTS = (8, 48), 30_000_000  # for the check over the prior: fewest and most, and elements in all


class Accelerator:
    """Equips a target with a faster evaluator and a gradient, where the model allows them and they pay."""

    def __init__(self, model: Model, target: Target, refusal: str = "") -> None:
        self.model, self.target = model, target
        self.refusal = refusal  # why there is to be no trace
        self.no_gradient = refusal
        self.report: TraceReport | None = None
        self.tracing_seconds = 0.0
        self.evaluator: Any = None
        self.differentiator: Any = None
        self.history: list[list[Any]] = []  # each step taken, with its points and tuning, so it can be taken again

    def equip(self, points: Array, calls: float, needs_gradient: bool = False) -> None:
        """For a run of about that many `calls`, at `(n, d)` points of finite density."""
        target, model = self.target, self.model

        def call_here() -> None:
            target.calls += model.space.evaluate(points[:1], target.tuning).calls

        if not self.refusal and not needs_gradient and has_side_effects(model.functions(), call_here):
            self.refusal = self.no_gradient = (
                "the model's functions keep a count, a cache or a list, which a trace would skip."
            )
        if not self.refusal:
            self._take("inspect", points)
        dear_search = False
        if self.report is not None and self.report.obstacle is None:
            dear_search = self._speed_up(self.report.program, points, calls)
        if needs_gradient or model.gradient is not None or dear_search or target.dimension > MOST_WITHOUT_GRADIENT:
            self.add_gradient(points)
        if target.differentiate is None and needs_gradient:
            raise ModelError(f'HMC needs a gradient, but {self.no_gradient} Or pass gradient=, or use sampler="auto".')
        if target.differentiate is None and target.dimension > MOST_WITHOUT_GRADIENT:
            raise ModelError(
                f"The model has {target.dimension:,} parameters. More than {MOST_WITHOUT_GRADIENT} need a gradient, "
                f"but {self.no_gradient}"
            )

    def _speed_up(self, program: Program | None, points: Array, calls: float) -> bool:
        """Compile the trace or replay it. Says whether a search without a gradient would cost more than getting one."""
        dimension = self.target.dimension
        if program is None:
            self._take("compile", points)
            return dimension > FEW_FOR_JAX
        if replay_seconds(program, calls) > compile_seconds(program, "LLVM"):
            self._take("compile", points)
        if self.evaluator is None:
            self._take("replay", points)
        saving = replay_seconds(program, SEARCH_CALLS_PER_SQUARED_DIMENSION * dimension**2) - GRADIENT_SEARCH_SECONDS
        return (
            dimension > FEW_FOR_LLVM
            and saving > 0
            and saving > compile_seconds(program, choose_compiler(program, True))
        )

    @property
    def may_differentiate(self) -> bool:
        if self.report and not self.no_gradient:
            self.no_gradient = str(self.report.gradient_obstacle or "")
        return not self.target.integer.any() and (self.model.gradient is not None or not self.no_gradient)

    @property
    def has_cheap_gradient(self) -> bool:
        return self.report is not None and choose_compiler(self.report.program, gradient=True) == "LLVM"

    def add_gradient(self, points: Array) -> bool:
        """Whether the target has a gradient, after an attempt to give it one."""
        if self.target.integer.any():
            label = self.target.space.coordinates[int(self.target.integer.argmax())].label
            self.no_gradient = f"{label} is an integer."
        if self.differentiator is None and self.may_differentiate:
            self._take("differentiate", points)
        return self.differentiator is not None

    def verify(self, points: Array) -> None:
        """Hold the trace against plain calls at the posterior's own draws, and over the prior. Raises `TraceError`."""
        target = self.target
        for part in filter(None, (self.evaluator, self.differentiator)):
            target.calls += part.verify(points, target.tuning)
        if self.evaluator is None or self.report is None or (program := self.report.program) is None:
            return
        count = int(np.clip(FAR_ELEMENTS // program.tape.elements, *FAR_POINTS))
        count, rng = FAR_POINTS[0] if program.solves_ode else count, np.random.default_rng(0)
        # With few of its coordinates moved, a point stays high enough for a small error to show.
        moved = rng.random((count, target.dimension)) < rng.choice([0.0, 0.2, 1.0], (count, 1))
        moved[np.arange(count), np.resize(rng.permutation(target.dimension), count)] = True
        far = np.where(moved, Reach(target.space).draw(count, target.tuning, rng), rng.choice(points, count))
        target.calls += self.evaluator.verify_far(points, far, target.tuning)

    def repeat(self, history: list[list[Any]]) -> None:
        """Take the steps of an earlier run again."""
        tuning = self.target.tuning
        for step, points, self.target.tuning in history:
            self._take(step, points)
        self.target.tuning = tuning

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

    def _take(self, step: str, points: Array) -> None:
        target = self.target
        space, tuning = target.space, target.tuning
        self.history.append([step, points, tuning])
        target.reserve(64)
        if step == "inspect":
            start = time.perf_counter()
            self.report = inspect_trace(space, points[0], tuning)
            self.tracing_seconds = time.perf_counter() - start
            target.calls += self.report.calls
            self.refusal = self.no_gradient = str(self.report.obstacle or "")
            return
        if step == "differentiate" and self.model.gradient is not None:
            built: Any = user_gradient(space, points, tuning, target)
        else:
            try:
                built = (
                    replay_space(space, points, tuning, self.report)
                    if step == "replay"
                    else compile_space(space, points, tuning, self.report, gradient=step == "differentiate")
                )
            except TraceError as error:
                target.calls += error.calls
                self.no_gradient = str(error)
                self.refusal = self.refusal if step == "differentiate" else str(error)
                return
        target.calls += built.setup_calls
        if step == "differentiate":
            self.differentiator, target.differentiate = built, built.gradient
        else:
            self.evaluator = target.evaluator = built
            if self.model.gradient is None and not built.solves_ode:  # nothing can stall or crash a trace
                target.reach = None
            if self.report and self.report.program and self.model.gradient is None:
                target.call_seconds = call_seconds(self.report.program, compiled=step == "compile")
