"""Kernels that take the turns of a loop one after another, and that take its gradient back through them."""

import ctypes
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import Node
from mcmc_infer.compiler.native.code import LANES, REAL, Value
from mcmc_infer.compiler.native.kernel import aligned, link
from mcmc_infer.compiler.native.workspace import Workspace, instructions
from mcmc_infer.compiler.program import work
from mcmc_infer.compiler.routines import Routine, pull_back

SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5, *[ctypes.c_int64] * 3)


class LoopBody:
    """A `routine` of what one turn reads, that turn's data, and the parameters and constants of all the turns."""

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        self.work = sum(map(work, instructions(routine.expanded)))

    @cached_property
    def forward(self) -> "_Sweep":
        return _Sweep(self.routine, backward=False)

    @cached_property
    def backward(self) -> "_Sweep":
        return _Sweep(self.routine, backward=True)


class Recurrence:
    """The memory of a loop: what it is given, starting with the parameters and constants, then a row for each turn.

    A turn reads the positions in its row of `reads`. Only the elements at `kept` are used afterwards.
    """

    solves_ode = False
    is_serial = True  # it takes each point on its own, on one core

    def __init__(self, body: LoopBody, reads: Array, data: Array, kept: Array) -> None:
        self.body, self.kept = body, kept
        self.reads, self.data = np.ascontiguousarray(reads, np.int32), np.ascontiguousarray(data, float)
        self.rows = len(reads) * body.routine.output.size

    def __call__(self, mode: str, *operands: Array) -> Array:
        """The "memory" of what is given; what is "kept" of it; or the "gradient", from it and the adjoint of that."""
        count = max(x.shape[-1] for x in operands)
        if mode == "kept":
            return operands[1][self.kept]
        if mode == "memory":
            memory = aligned(len(operands[0]) + self.rows, count)
            memory[: -self.rows, :count], memory[: -self.rows, count:] = operands[0], 1.0
            self.body.forward(memory, memory, self)
            return memory[:, :count]
        memory, adjoints = operands[0], aligned(len(operands[0]), count)
        if memory.strides != adjoints.strides or memory.ctypes.data % (8 * LANES):  # it has been copied since
            memory = aligned(len(adjoints), count)
            memory[:, :count] = operands[0]
        adjoints.fill(0.0)
        adjoints[self.kept, :count] = operands[1]
        self.body.backward(memory, adjoints, self)
        return adjoints[: -self.rows, :count]

    def work(self, node: Node) -> int:
        return {"memory": 1, "kept": 0, "gradient": 3}[node.settings[1]] * len(self.reads) * self.body.work

    def pull_back(self, adjoint: Any, given: Any, memory: Any) -> Iterator[tuple[Any, Any]]:
        yield given, given.apply("step", (self, "gradient"), memory, adjoint)


class _Sweep:
    """One kernel, for any number of turns. Going backward, each turn is computed again from the memory."""

    def __init__(self, routine: Routine, backward: bool) -> None:
        self.routine, self.is_backward, self.space = routine, backward, Workspace(LANES)
        with np.errstate(all="ignore"):
            self.space.code.define("sweep", self._write, *["ptr"] * 5, *["i64"] * 3)
        link(self.space.code, [self], optimise=True)

    def link(self, engine: Any) -> None:
        self._engine, self._function = engine, SIGNATURE(engine.get_function_address("sweep"))

    def __call__(self, memory: Array, adjoints: Array, loop: Recurrence) -> None:
        arrays = (aligned(self.space.scratch.size, LANES), memory, adjoints, loop.reads, loop.data)
        sizes = (len(loop.reads), len(memory) - loop.rows, adjoints.shape[1] // LANES)
        self._function(*[x.ctypes.data for x in arrays], *sizes)

    def _write(self, *arguments: Value) -> None:
        space, code = self.space, self.space.code
        space.memory, memory, adjoints, reads, table, turns, given, blocks = arguments
        state, data, parameters, constants = inputs = [space.variable(x.size) for x in self.routine.inputs]
        row, of_state, of_parameters = (space.variable(x.size) for x in (self.routine.output, state, parameters))
        result = self.routine(*inputs)

        def elements(variable: Any, start: Any, listed: bool = False) -> Iterator[tuple[Any, Value]]:
            """The place of each in the scratch memory, and in the loop's. From `start` they are `listed` in `reads`."""
            for index in code.each(variable.size):
                place = code.literal(start, "i64") + index
                place = code.load("i32", reads, place).convert("zext", "i64") if listed else place
                yield index + space.scratch.slots[variable.node], place * blocks + block

        def load(source: Value, *where: Any) -> None:
            for own, place in elements(*where):
                code.store(code.load(REAL, source, place), space.memory, own)

        def add_to_adjoints(*where: Any) -> None:
            for own, place in elements(*where):
                code.store(code.load(REAL, adjoints, place) + code.load(REAL, space.memory, own), adjoints, place)

        with code.count(blocks) as (block, _):
            load(memory, parameters, 0)
            load(memory, constants, parameters.size)
            space.assign((of_parameters, 0.0))
            with code.count(turns) as (done, _):
                turn = turns - done - 1 if self.is_backward else done
                load(memory, state, turn * state.size, True)
                for index in code.each(data.size):
                    number = code.splat(code.load("double", table, turn * data.size + index))
                    code.store(number, space.memory, index + space.scratch.slots[data.node])
                if self.is_backward:
                    load(adjoints, row, turn * row.size + given)
                    to_state, to_parameters = (pull_back(result, row, x) for x in (state, parameters))
                    space.assign((of_state, to_state), (of_parameters, of_parameters + to_parameters))
                    add_to_adjoints(of_state, turn * state.size, True)
                else:
                    space.assign((row, result))
                    for own, place in elements(row, turn * row.size + given):
                        code.store(code.load(REAL, space.memory, own), memory, place)
            if self.is_backward:
                add_to_adjoints(of_parameters, 0)
