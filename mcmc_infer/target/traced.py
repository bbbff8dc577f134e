"""Evaluators that run a model's trace, verified against plain calls of its functions."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.costs import MOST_JAX_OPERATIONS, Compiler, choose_compiler
from mcmc_infer.compiler.program import Program
from mcmc_infer.compiler.recording import Function, record
from mcmc_infer.compiler.replay import Replay
from mcmc_infer.differences import central_points
from mcmc_infer.model.space import JACOBIAN, Evaluation, Parametrisation, Values
from mcmc_infer.target.inspection import TraceReport, check_indices, explain, inspect_trace
from mcmc_infer.target.verification import SolverVerifier, TraceError, Verifier, spaced

MOST_UNTRACED = 0.7  # of the starts, on paths that are left to plain calls
VERIFIED, VERIFIED_IF_BRANCHED = 16, 64  # points, and draws of a trace in which each tests only the path that it takes
DIFFERENCE_STEP = 1e-6  # for the gradient at such a point
COMPILED_VALUES = 8  # parameters, from which their transforms are worth compiling too


class TracedEvaluator:
    """Evaluates a space by its trace. `setup_calls` counts the likelihood calls made to build and verify it."""

    way = "replayed in NumPy"

    def __init__(self, space: Any, report: TraceReport, terms: Callable[[Array, Parametrisation], Array]) -> None:
        self.space = space
        self.report = report
        self.setup_calls = 0
        self._terms = terms
        self.solves_ode = report.program is not None and report.program.solves_ode
        self._constrain: Callable[[Array, Parametrisation], Values] | None = None

    def evaluate(self, points: Array, parametrisation: Parametrisation) -> Evaluation:
        """The terms at `(n, d)` points, each counted as a call."""
        return self._fall_back(points, parametrisation, self._terms(points, parametrisation))

    def constrain(self, points: Array, parametrisation: Parametrisation) -> Values:
        """The user's parameters. The likelihood plays no part, so this is traced whatever evaluates that."""
        if len(points) < 16:
            return self.space.constrain(points, parametrisation)
        if self._constrain is None:
            self._constrain = self._trace_values(points[0], parametrisation)
            sample = spaced(points)
            Verifier(self.space, parametrisation).check_values(sample, self._constrain(sample, parametrisation))
        return self._constrain(points, parametrisation)

    def verify(self, points: Array, parametrisation: Parametrisation, at_draws: bool = True) -> int:
        """Raise `TraceError` unless plain calls agree at a few of the points. Returns the plain calls made."""
        branched = at_draws and self.report.program is not None and self.report.program.tape.branched
        with self._verifier(parametrisation, at_draws) as verifier:
            points = spaced(points, VERIFIED_IF_BRANCHED if branched else VERIFIED)
            self._check(verifier, points)
            if self._constrain is not None:
                verifier.check_values(points, self._constrain(points, parametrisation))
        return verifier.calls

    def verify_far(self, draws: Array, far: Array, parametrisation: Parametrisation) -> int:
        """As `verify`, at `far` points, since a wrong trace puts its `draws` where it happens to be right."""
        with self._verifier(parametrisation, True) as verifier:
            highest = np.fmax.reduce(self._terms(spaced(draws), parametrisation).sum(axis=1))
            terms = self._terms(far, parametrisation)
            far, terms = far[~_failed(terms)], terms[~_failed(terms)]
            verifier.check_far_terms(far, terms, verifier.plain(far), float(highest))
        return verifier.calls

    @contextmanager
    def _verifier(self, parametrisation: Parametrisation, at_draws: bool) -> Iterator[Verifier]:
        program = self.report.program
        kind = SolverVerifier if program and program.tape.approximate else Verifier
        verifier = kind(self.space, parametrisation, at_draws)
        try:
            yield verifier
        except TraceError as error:
            error.calls = verifier.calls
            raise

    def _check(self, verifier: Verifier, points: Array) -> None:
        self._check_terms(verifier, points, self._terms(points, verifier.parametrisation))

    def _check_terms(self, verifier: Verifier, points: Array, terms: Array) -> None:
        expected = verifier.plain(points)
        failed = _failed(terms)
        gaps = self.report.program.tape.gaps if self.report.program else []
        if gaps and not verifier.at_draws and (failed & np.isfinite(expected).all(axis=1)).mean() > MOST_UNTRACED:
            raise TraceError(str(Counter(gaps).most_common(1)[0][0]))
        if not gaps and failed.all() and np.isfinite(expected).all(axis=1).any():
            cause = "the compiled ODE solver needs too many steps" if self.solves_ode else "the trace gives NaN"
            raise TraceError(f"{cause} where plain calls succeed, as at {verifier.describe(points[0])}.")
        verifier.check_terms(points[~failed], terms[~failed], expected[~failed])

    def _fall_back(self, points: Array, parametrisation: Parametrisation, terms: Array) -> Evaluation:
        """Where the trace fails, a plain call decides: it may raise, or catch its own exception and go on."""
        if np.isfinite(terms).all():
            return Evaluation(terms, len(points))
        failed = self._needs_plain_call(points, terms)
        if self.solves_ode:  # a flag for a solution that blows up, which says nothing of the density
            terms[np.isposinf(terms[:, JACOBIAN])] = np.nan
        if failed.any():
            terms[failed] = self.space.evaluate(points[failed], parametrisation).terms
        return Evaluation(terms, len(points))

    def plain_share(self, points: Array, parametrisation: Parametrisation) -> float:
        """The share of the points that would get plain calls."""
        return float(self._needs_plain_call(points, self._terms(points, parametrisation)).mean())

    def _needs_plain_call(self, points: Array, terms: Array) -> Any:
        failed = _failed(terms) & np.isfinite(points).all(axis=1)
        # Plain solves are expensive at extreme points: only a fallback flag (all NaN) gets one.
        return failed & np.isnan(terms).all(axis=1) if self.solves_ode else failed

    def _runner(self, program: Program) -> Callable[[Array, Parametrisation], Array]:
        return Replay(program)

    def _trace_values(
        self, point: Array, parametrisation: Parametrisation
    ) -> Callable[[Array, Parametrisation], Values]:
        examples = self.space.constrain(point[None], parametrisation)
        tape = self.report.program and self.report.program.tape
        try:
            program = record(
                lambda *args: [*map(self.space.trace_values(*args).get, examples)],
                point,
                parametrisation,
                stand_ins=bool(tape and tape.may_branch),
                loops=bool(tape and tape.loops),
            )
        except Exception:  # priors in jax.numpy
            return self.space.constrain
        replay, ends = self._runner(program), np.cumsum([value.size for value in examples.values()])

        def constrain(points: Array, parametrisation: Parametrisation) -> Values:
            joined = replay(points, parametrisation)
            if np.isnan(joined).any():
                return self.space.constrain(points, parametrisation)
            parts = zip(examples.items(), np.split(joined, ends[:-1], axis=1), strict=True)
            return {name: part.reshape(-1, *like.shape[1:]).astype(like.dtype) for (name, like), part in parts}

        return constrain


class Compiled(TracedEvaluator):
    """A compiled trace, with its gradient. Each of the two compiles when it is first used."""

    def __init__(self, space: Any, report: TraceReport, compiler: Compiler, differentiable: bool) -> None:
        start = time.perf_counter()
        self._compilation = start_compiler(compiler, space.trace_terms, report.program)
        self._values: Any = None
        self._compilation.seconds += time.perf_counter() - start
        super().__init__(space, report, self._compilation.values)
        self.differentiable = differentiable

    @property
    def way(self) -> str:  # type: ignore[override]
        return f"compiled by {self._compilation.name}"  # JAX chooses its device at the first call

    @property
    def compile_seconds(self) -> float:
        """Wall time spent importing the compiler and compiling so far. For reports only."""
        return self._compilation.seconds + (self._values.seconds if self._values else 0.0)

    def gradient(
        self, points: Array, parametrisation: Parametrisation, jacobian: float = 1.0
    ) -> tuple[Evaluation, Array]:
        """The terms, and the `(n, d)` gradient of their sum, in which the Jacobian has the weight given."""
        assert self.differentiable
        joined = self._compilation.gradient(points, parametrisation, jacobian)
        failed, gradients = _failed(joined[:, :3]), joined[:, 3:]
        evaluation = self._fall_back(points, parametrisation, joined[:, :3])
        for row in np.flatnonzero(failed & np.isfinite(evaluation.terms).all(axis=1)):  # which a plain call decided
            steps = DIFFERENCE_STEP * np.maximum(np.abs(points[row]), 1.0)
            around = self.space.evaluate(central_points(points[row], np.diag(steps)), parametrisation).terms
            with np.errstate(invalid="ignore"):
                rise = np.subtract(*(around @ [1.0, 1.0, jacobian]).reshape(2, -1))
            gradients[row] = np.where(np.isfinite(rise), rise / (2 * steps), 0.0)
        return evaluation, gradients

    @property
    def leapfrog(self) -> Any:
        """An integrator of whole trajectories under `gradient`, or None."""
        return getattr(self._compilation, "leapfrog", None)

    def _runner(self, program: Program) -> Callable[[Array, Parametrisation], Array]:
        if self._compilation.name != "LLVM" or program.point.size < COMPILED_VALUES:
            return Replay(program)
        self._values = start_compiler("LLVM", self.space.trace_values, program)
        return self._values.values

    def _check(self, verifier: Verifier, points: Array) -> None:
        if self.report.uses_jax and verifier.at_draws:  # an index may move with a parameter
            verifier.calls += check_indices(self.space, points, verifier.parametrisation)
        try:
            if not self.differentiable:
                return super()._check(verifier, points)
            joined = self._compilation.gradient(points, verifier.parametrisation, 1.0)
        except TraceError:
            raise
        except Exception as error:
            raise TraceError(str(explain(error))) from error
        self._check_terms(verifier, points, joined[:, :3])
        return verifier.check_gradient(points, joined[:, :3], joined[:, 3:], "the traced gradient")


def start_compiler(compiler: Compiler, function: Function, program: Program | None) -> Any:
    """An object with `values`, `gradient`, `name` and `seconds`. Only now is the compiler imported."""
    if compiler == "JAX" or program is None:
        from mcmc_infer.compiler.jax_compiler import JaxCompilation

        return JaxCompilation(function, program)
    from mcmc_infer.compiler.native.compiler import NativeCompilation

    return NativeCompilation(program)


def _failed(terms: Array) -> Any:
    """Which rows hold NaN or +inf, and no -inf that would reject the point anyway."""
    return ~np.isfinite(terms).all(axis=1) & ~np.isneginf(terms).any(axis=1)


def replay_space(
    space: Any, points: Array, parametrisation: Parametrisation, report: TraceReport | None = None
) -> TracedEvaluator:
    """An evaluator that replays the trace on NumPy batches, verified at `(n, d)` points. Raises `TraceError`.

    Without a `report`, the first point is recorded, and its density must be finite.
    """
    found = report or inspect_trace(space, points[0], parametrisation)
    if found.program is None:
        raise TraceError(str(found.obstacle or "a model in jax.numpy can only be compiled."))
    evaluator = TracedEvaluator(space, found, Replay(found.program))
    evaluator.setup_calls = evaluator.verify(points, parametrisation, at_draws=False) + (0 if report else found.calls)
    return evaluator


def compile_space(
    space: Any,
    points: Array,
    parametrisation: Parametrisation,
    report: TraceReport | None = None,
    *,
    gradient: bool = True,
    compiler: Compiler | None = None,
) -> Compiled:
    """As `replay_space`, but compiled, and with a verified gradient unless `gradient` is false."""
    found = report or inspect_trace(space, points[0], parametrisation)
    if obstacle := found.gradient_obstacle if gradient else found.obstacle:
        raise TraceError(str(obstacle))
    compiler = compiler or choose_compiler(found.program)
    if compiler == "JAX" and found.program and (length := len(found.program.steps)) > MOST_JAX_OPERATIONS:
        raise TraceError(
            f"this gradient needs JAX, which compiles at most {MOST_JAX_OPERATIONS:,} operations, and one evaluation "
            f"takes {length:,}. Replace Python loops by operations on whole arrays, or by jax.lax.scan."
        )
    try:
        evaluator = Compiled(space, found, compiler, gradient)
    except ImportError as error:
        missing = f"{error.name} is not installed: run `pip install {error.name}`."
        raise TraceError(missing if error.name else str(error)) from error
    calls = evaluator.verify(points, parametrisation, at_draws=False)
    evaluator.setup_calls = calls + (0 if report else found.calls) + found.uses_jax
    return evaluator
