"""Operations that call a compiled part of the trace again and again: for each point, until it has converged.

NumPy steers, on all the points of a batch at once, and drops each as it finishes.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import Node
from mcmc_infer.compiler.program import Program
from mcmc_infer.compiler.replay import Replay
from mcmc_infer.compiler.routines import Routine, join, new_tape, outline, pull_back
from mcmc_infer.compiler.traced import Traced


class Subprogram:
    """A traced `function` of a vector of variables and one of fixed numbers, on rows that hold both."""

    def __init__(self, function: Callable[[Any, Any], Any], size: int, fixed: int) -> None:
        self.function, self.size, self.fixed = function, size, fixed

    def _program(self, adjoints: int) -> Program:
        tape, end = new_tape(), self.size + self.fixed
        row = Traced(tape, tape.input(np.ones(end + adjoints)))
        with np.errstate(all="ignore"):
            result = self.function(row[: self.size], row[self.size : end]).ravel()
            if adjoints:  # under `where`, what has no adjoint adds nothing, even if its derivative is infinite
                result = pull_back(np.where(row[end:] == 0, 0.0, result), row[end:], row)[:end]
        return Program(tape, row.node, {}, [result.node])

    @cached_property
    def program(self) -> Program:
        return self._program(0)

    @cached_property
    def _forward(self) -> Any:
        return _runner(self.program)

    @cached_property
    def _backward(self) -> Any:
        return _runner(self._program(self.program.output.size))

    def __call__(self, rows: Array) -> Array:
        return self._forward(rows, {})

    def gradient(self, rows: Array, adjoints: Array) -> Array:
        """Of the results times their adjoints, for each element of the rows."""
        return self._backward(np.hstack([rows, adjoints]), {})


def _runner(program: Program) -> Any:
    with suppress(ImportError):
        from mcmc_infer.compiler.native.compiler import NativeCompilation

        return NativeCompilation(program).values
    return Replay(program)


class Repeated:
    """The operation. Each row of its operand is one problem, which ends with the fixed numbers of the `routine`.

    A subclass defines `solve` and `gradient` on such rows. A result is NaN where a plain call must decide.
    """

    solves_ode, stacks = False, True
    calls: float  # of the subprogram, in a typical problem
    subprogram: Subprogram

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        self.size, self.fixed = routine.inputs[0].size, routine.inputs[1].size + routine.inputs[2].size
        self.subprogram = Subprogram(self.function, self.size, self.fixed)

    def function(self, variables: Any, fixed: Any) -> Any:
        first, parameters, _ = self.routine.inputs
        return self.routine.as_written(variables.reshape(first.shape), *np.split(fixed, [parameters.size]))

    def solve(self, rows: Array) -> Array:
        raise NotImplementedError

    def gradient(self, rows: Array, adjoints: Array) -> Array:
        raise NotImplementedError

    @classmethod
    def of(cls, variable: Node, output: Node, start: Traced, *settings: Hashable) -> Any:
        """The traced result, where the `output` is a function of the input `variable`."""
        tape = start.tape
        repeated, parameters, constants = outline(tape, [variable], output, cls, *settings, own_arrays=True)
        given = join(tape, [start, join(tape, parameters), join(tape, constants)])
        result = start.apply("step", (repeated,), given[None])[0]
        start.fall_back_if(np.isnan(result[0]))
        return result

    def __call__(self, *operands: Array) -> Array:
        """With the result's adjoint as a second operand, the gradient."""
        stack, count = len(operands[0]), max(x.shape[-1] for x in operands)
        rows = [np.broadcast_to(x, (*x.shape[:-1], count)).mT.reshape(stack * count, -1).copy() for x in operands]
        with np.errstate(all="ignore"):
            found = self.solve(*rows) if len(rows) == 1 else self.gradient(*rows)
        if len(rows) == 2:  # a problem on the branch that `where` drops may have failed
            found[~np.any(rows[1], axis=1)] = 0.0
        return found.reshape(stack, count, -1).mT

    def pull_back(self, adjoint: Any, given: Any) -> Iterator[tuple[Any, Any]]:
        yield given, given.apply("step", (self,), given, adjoint)

    def work(self, node: Node) -> int:
        return int(node.shape[0] * self.calls * (self.subprogram.program.elements + OVERHEAD))


OVERHEAD = 200  # elements that NumPy is taken to touch in steering one call
STRIDE = 8  # turns that one call takes, once that many have gone by
FIRST_TURNS, SPARE_TURNS, SPARE_FACTOR = 30_000, 200, 20  # allowed at the traced point; then beyond and times its own


class Iteration(Repeated):
    """A `while` loop. Its routine gives the next state, whose first element is 1 to go on, 0 to stop or NaN to fail."""

    calls = 0

    def __init__(self, routine: Routine) -> None:
        super().__init__(routine)
        self.strides = Subprogram(self._stride, self.size, self.fixed)

    def _stride(self, state: Any, fixed: Any) -> Any:
        for _ in range(STRIDE):
            state = np.where(state[0] == 1, self.function(state, fixed), state)
        return state

    def solve(self, rows: Array, history: list[Any] | None = None) -> Array:
        ends, places, turns = np.full((len(rows), self.size), np.nan), np.arange(len(rows)), 0
        while turns < (SPARE_TURNS + SPARE_FACTOR * self.calls if self.calls else FIRST_TURNS):
            if not (going := rows[:, 0] == 1).all():
                ends[places[~going]], rows, places = rows[~going, : self.size], rows[going], places[going]
                if not len(rows):
                    break
            step, turns = (self.subprogram, turns + 1) if turns < 4 * STRIDE else (self.strides, turns + STRIDE)
            if history is not None:
                history.append((step, places, rows.copy()))
            rows[:, : self.size] = step(rows)
        self.calls = self.calls or turns
        return ends

    def gradient(self, rows: Array, adjoints: Array) -> Array:
        history: list[Any] = []
        total = np.hstack([adjoints, np.zeros((len(rows), self.fixed))])
        self.solve(rows, history)
        for step, places, before in reversed(history):
            found = step.gradient(before, total[places, : self.size])
            total[places, : self.size] = 0
            total[places] += found
        return total
