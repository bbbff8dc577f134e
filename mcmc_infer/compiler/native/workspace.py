"""Variables in a kernel's scratch memory, from which to write kernels that loop."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from mcmc_infer.compiler.graph import VIEWS, Node, ancestry, rewrite
from mcmc_infer.compiler.native.body import Body, Scratch
from mcmc_infer.compiler.native.code import BITS, REAL, WRITTEN_OUT, Code, Value
from mcmc_infer.compiler.native.expand import expand_functions
from mcmc_infer.compiler.native.kernel import Kernel, link
from mcmc_infer.compiler.native.loops import is_native
from mcmc_infer.compiler.program import work
from mcmc_infer.compiler.routines import new_tape
from mcmc_infer.compiler.traced import Traced


def instructions(output: Node) -> list[Node]:
    """The operations that make a value. Raises `NotImplementedError` with any that has no instructions."""
    nodes = [node for node in ancestry([output]) if node.operands and node.operation not in VIEWS]
    for node in nodes:
        if not is_native(node):
            raise NotImplementedError(node)
    return nodes


def _sum(a: Any, b: Any) -> Any:
    return b + a if type(a) is int else a + b


class Workspace:
    """A variable is a traced input, and a table a node of rows. Each other method writes instructions."""

    def __init__(self, lanes: int) -> None:
        self.tape, self.scratch, self.code = new_tape(), Scratch(), Code(lanes)
        self.work = 0  # of all the assignments, once each

    def variable(self, *shape: int) -> Any:
        return Traced(self.tape, self.table(*shape))

    def table(self, *shape: int) -> Node:
        node = Node("input", (), (), np.broadcast_to(1.0, (*shape, 1)))
        self.scratch.reserve([node])
        return node

    def compile(self, inputs: Sequence[Node], outputs: Sequence[Node], write: Callable[[], None], turns: int) -> Kernel:
        """The kernel of what `write` writes, whose assignments are each made about `turns` times."""

        def body(code: Code, memory: Value) -> None:
            self.memory = memory
            with np.errstate(all="ignore"):
                write()

        kernel = Kernel(self.code, self.scratch, inputs, outputs, body, 0)
        kernel.work = turns * self.work
        link(self.code, [kernel], optimise=True)
        return kernel

    def assign(self, *pairs: tuple[Any, Any]) -> None:
        """Give each variable its value, all at once."""
        values = [np.broadcast_to(x.lift(value), x.shape).node for x, value in pairs]  # type: ignore[attr-defined]
        values = rewrite(self.tape, values, expand_functions)
        joined = Node("join", (), tuple(values), np.ones((sum(x.size for x in values), 1)))
        nodes = instructions(joined)
        Body(nodes, {joined}, self.scratch, WRITTEN_OUT).write(self.code, self.memory)
        self.work += sum(map(work, nodes))
        start = self.scratch.slots[joined]
        for variable, _ in pairs:
            self._copy(start, self.scratch.slots[variable.node], variable.size)
            start += variable.size

    def load(self, variable: Any, table: Node, row: Any) -> None:
        """Copy a row into the variable. The row is one index, or a variable that holds one for each lane."""
        self._copy(self._row(table, row), self.scratch.slots[variable.node], variable.size)

    def store(self, variable: Any, table: Node, row: Any) -> None:
        self._copy(self.scratch.slots[variable.node], self._row(table, row), variable.size)

    def any(self, variable: Any) -> Value:
        """Whether a scalar variable is positive in any lane."""
        return self.code.load(REAL, self.memory, self.scratch.slots[variable.node]).compare("ogt", 0.0).any()

    @contextmanager
    def while_any(self, variable: Any, update: Callable[[], None]) -> Iterator[None]:
        """A loop in which `update` sets the variable before each test."""
        with self.code.repeat([]) as conditions:
            update()
            conditions.append(self.any(variable))
            with self.code.when(conditions[0]):
                yield

    def _row(self, table: Node, row: Any) -> Value:
        if type(row) is Traced:
            row = self.code.load(REAL, self.memory, self.scratch.slots[row.node]).convert("fptosi", BITS)
        return row * (table.size // table.shape[0]) + self.scratch.slots[table]

    def _copy(self, source: Any, destination: Any, size: int) -> None:
        code, memory, ends = self.code, self.memory, (source, destination)
        if not any(type(end) is Value and end.kind == BITS for end in ends):
            for index in code.each(size):
                code.store(code.load(REAL, memory, _sum(index, source)), memory, _sum(index, destination))
            return
        starts = [
            [code.write("i64", f"extractelement {end}, i64 {lane}") if type(end) is Value else end for end in ends]
            for lane in range(code.lanes)
        ]
        for index in code.each(size, 2):
            for lane, (first, second) in enumerate(starts):
                number = code.load("double", code.offset(REAL, memory, _sum(index, first)), lane)
                code.store(number, code.offset(REAL, memory, _sum(index, second)), lane)
