"""Trace a function of one point: call it on traced arrays, and keep the operations that it did."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcmc_infer.compiler import advice, arithmetic, calls, complex_numbers, integers, linear_algebra, rearranging  # noqa: F401
from mcmc_infer.compiler.branches import Call, trace_paths
from mcmc_infer.compiler.graph import MAX_OPERATIONS, Node, Tape, ancestry
from mcmc_infer.compiler.hooks import ADOPT_TRACER, STAND_IN, jax_is_loaded
from mcmc_infer.compiler.primitives import Primitives
from mcmc_infer.compiler.program import Program
from mcmc_infer.compiler.rows import is_stack, stack_solves
from mcmc_infer.compiler.traced import Traced

# (point, arguments by name) -> the results, each a number or an array
Function = Callable[[Any, Any], Sequence[Any]]


def record(
    function: Function,
    point: Any,
    arguments: Any,
    primitives: Primitives | None = None,
    stand_ins: bool = False,
    most_operations: int = MAX_OPERATIONS,
    loops: bool = False,
) -> Program:
    """The program of `function`. Raises what stopped the trace, even if the function caught it.

    With `stand_ins`, the user's functions may branch, and get traceable versions of `np.empty`, `odeint` and the like.
    With `loops` too, long ones are compiled as loops. The trace starts again whenever one must be unrolled after all.
    """
    unrolled, made = set[Any](), 0
    while True:
        tape, known = Tape(primitives or Primitives()), len(unrolled)
        tape.most_operations, tape.forks = most_operations, made
        tape.unrolled, tape.may_restart = unrolled if loops else None, loops
        try:
            with np.errstate(all="ignore"):
                program = _record(tape, function, point, arguments, stand_ins)
            if len(unrolled) == known:
                return program
        except Exception:
            if len(unrolled) == known:  # it may have used a loop's results in a way that needs plain numbers
                if not tape.loops:
                    raise
                unrolled.update(place for place, _ in tape.loops)
        made = tape.forks + 1


def _record(tape: Tape, function: Function, point: Any, arguments: Any, stand_ins: bool) -> Program:
    start, inputs = tape.input(point), {name: tape.input(value) for name, value in arguments.items()}
    *results, flag = trace_paths(tape, caller(function, Traced(tape, start), inputs, stand_ins))
    tape.recording = False
    if not flag.constant or flag.value.any():
        results = [tape.map(np.add, result, flag) for result in results]
    if (tape.kernels or tape.has_callbacks) and {x for x in ancestry(results) if x.operation == "input"} - {
        start,
        *inputs.values(),
    }:
        raise tape.refuse(*advice.LEFT_BEHIND)
    program = Program(tape, start, inputs, results)
    return stack_solves(program) if tape.kernels and any(map(is_stack, program.steps)) else program


def caller(function: Function, point: Traced, inputs: dict[str, Node], stand_ins: bool) -> Call:
    """What calls the function afresh for each path."""
    tape = point.tape
    tape.may_branch = stand_ins
    if jax_is_loaded():  # so that jax.numpy, if the function calls it, knows what it has been given
        importlib.import_module("mcmc_infer.compiler.jax_primitives")

    def call() -> list[Node]:
        tokens = [ADOPT_TRACER.set(point.lift), STAND_IN.set(_with_stand_ins(point) if stand_ins else STAND_IN.get())]
        try:
            outputs = function(point.copy(), {name: Traced(tape, node) for name, node in inputs.items()})
            return [point.lift(output).node for output in outputs]
        finally:
            for token in tokens:
                token.var.reset(token)

    return call


def _with_stand_ins(point: Traced) -> Any:
    from mcmc_infer.compiler.stand_ins import Tracing  # which most small models do without

    return Tracing(point)
