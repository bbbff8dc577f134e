"""The instructions that carry out fused loops for one block of points."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import Node, source
from mcmc_infer.compiler.native.code import REAL, Code, Value
from mcmc_infer.compiler.native.elementary import LOGIC, apply
from mcmc_infer.compiler.native.loops import Read, Statement, fuse, stride
from mcmc_infer.compiler.native.matrices import write_operation

INLINED_FROM = 32  # iterations of a loop, from which inlining exp or log is worth its compile time


class Scratch:
    """Where each value starts in a kernel's working memory, which is an array of vectors."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.slots: dict[Node, int] = {}
        self.size = 0
        self.reserve(nodes)

    def reserve(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node not in self.slots:
                self.slots[node] = self.extend(node.size)

    def extend(self, size: int) -> int:
        """The start of that many more vectors."""
        self.size += size
        return self.size - size


class Body:
    """Computes `nodes` from its `inputs`. Those and the `outputs` lie in the scratch memory.

    Loops of up to `written_out` iterations are written out, which is slower to compile and quicker to run.
    """

    def __init__(
        self, nodes: Sequence[Node], outputs: Collection[Node], scratch: Scratch, written_out: int = 1
    ) -> None:
        self.loops, kept = fuse(nodes, outputs)
        made = set(nodes)
        read = dict.fromkeys(source(operand) for node in nodes for operand in node.operands)
        self.inputs = [node for node in read if node not in made and not node.constant]
        self.scratch, self.written_out = scratch, written_out
        scratch.reserve([*self.inputs, *(node for node in nodes if node in outputs)])
        self.slots = {node: scratch.slots[node] for node in [*self.inputs, *outputs]}
        self._place_temporaries(kept - self.slots.keys())

    def _place_temporaries(self, nodes: set[Node]) -> None:
        """Each takes the place of one of its size that is no longer needed, which is likely still in the cache."""
        last = {read.node: index for index, loop in enumerate(self.loops) for x in loop for read in x.reads}
        free: dict[int, list[int]] = defaultdict(list)
        ending: dict[int, list[Node]] = defaultdict(list)
        for index, loop in enumerate(self.loops):
            for node in (statement.node for statement in loop):
                if node in nodes and node not in self.slots:
                    self.slots[node] = free[node.size].pop() if free[node.size] else self.scratch.extend(node.size)
                    ending[last[node]].append(node)
            for node in ending[index]:
                free[node.size].append(self.slots[node])

    def write(self, code: Code, memory: Value) -> None:
        scalars: dict[Node, Value] = {}
        for statements in self.loops:
            if statements[0].length:
                _Loop(code, memory, self.slots, scalars).write(statements, self.written_out)
                continue
            for x in statements:
                assert x.targets is not None
                places = [self.slots[node] + positions for node, positions in [Read(x.node, x.targets), *x.reads]]
                write_operation(memory, x.node, places)


class _Loop:
    index: Any = 0  # of the iteration: a number if the loop is written out

    def __init__(self, code: Code, memory: Value, slots: dict[Node, int], scalars: dict[Node, Value]) -> None:
        self.code, self.memory, self.slots, self.scalars = code, memory, slots, scalars
        self.values: dict[Node, Value] = {}  # of this iteration
        self.loaded: dict[bytes, Value] = {}

    def write(self, statements: list[Statement], written_out: int) -> None:
        code, length = self.code, statements[0].length
        reductions = [x for x in statements if x.targets is not None and x.function is not None]
        totals = [x for x in reductions if x.node.size == 1 or x.running]
        for reduction in reductions:
            if reduction.node.size > 1 and not reduction.running:
                for index in code.each(reduction.node.size, written_out):
                    code.store(code.literal(reduction.start), self.memory, index + self.slots[reduction.node])
        running = [code.literal(x.start).mask() if x.function in LOGIC else code.literal(x.start) for x in totals]
        if length <= written_out:
            for self.index in range(length):
                self.values = self.scalars if length == 1 else {}
                self._iteration(statements, totals, running)
        else:
            with code.count(length, running) as (self.index, running):
                self._iteration(statements, totals, running)
        for total, value in zip(totals, running, strict=True):
            if total.node.size == 1:
                self.scalars[total.node] = value
                if total.node in self.slots:
                    code.store(value.real(), self.memory, self.slots[total.node])

    def _iteration(self, statements: list[Statement], totals: list[Statement], running: list[Value]) -> None:
        code, places = self.code, {total: place for place, total in enumerate(totals)}
        for statement in statements:
            node, function = statement.node, statement.function
            operands = [self._read(read) for read in statement.reads]
            if statement.targets is None:
                value = apply(function, operands, statement.length >= INLINED_FROM)
                if node.value.dtype.kind == "i":  # which has no negative zero
                    value = value.real() + 0.0
                self.values[node] = value
                if node in self.slots:
                    code.store(value.real(), self.memory, self._place(node, node.positions.ravel()))
            elif statement in places:
                total = running[places[statement]]
                if len(operands) == 2:
                    total = operands[1].mask().choose(statement.start, total)
                total = apply(function, [total, operands[0]], True)
                running[places[statement]] = total
                if statement.running and node.size > 1:
                    code.store(total, self.memory, self._place(node, statement.targets))
            else:
                place, (value,) = self._place(node, statement.targets), operands
                if function is not None:
                    value = apply(function, [code.load(REAL, self.memory, place), value], True)
                code.store(value.real(), self.memory, place)

    def _read(self, read: Read) -> Value:
        node, positions = read
        if node.constant:
            positions = positions[[self.index]] if type(self.index) is int else positions
            numbers = node.value.ravel()[positions[:1] if node.size == 1 else positions].astype(float)
            if (bits := numbers.view(np.int64)).min() == bits.max():
                return self.code.literal(numbers[0])
            return self.code.splat(self._element("double", numbers))
        if (value := self.values.get(node) or self.scalars.get(node)) is not None:
            return value
        return self.code.load(REAL, self.memory, self._place(node, positions))

    def _place(self, node: Node, positions: Array) -> Value | int:
        if type(self.index) is int:
            return self.slots[node] + int(positions[self.index])
        first, step = self.slots[node] + int(positions[0]), stride(positions)
        if step == 0:
            return first
        if step is not None:
            return self.index * step + first
        return self._element("i32", positions.astype(np.int32)).convert("zext", "i64") + self.slots[node]

    def _element(self, kind: str, array: Array) -> Value:
        """This iteration's element of a table of data or of positions."""
        if (key := array.tobytes()) not in self.loaded:
            self.loaded[key] = self.code.load(kind, self.code.address(array), self.index)
        return self.loaded[key]
