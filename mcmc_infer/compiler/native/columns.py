"""Split tables with a few columns, such as one for each category or mixture component, into those columns.

A sum or a maximum along each row then stays in registers, and the whole row fuses into one loop with its gradient.
"""

import functools
import itertools

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import Node, Tape, source, source_positions
from mcmc_infer.compiler.native.loops import is_native
from mcmc_infer.compiler.primitives import REDUCTIONS
from mcmc_infer.compiler.program import Program

MOST_COLUMNS = 10
FEWEST_ELEMENTS = 1024  # a smaller table stays in the fastest cache, and would not repay the longer compilation
MOST_OPERATIONS = 600  # on columns


def split_columns(program: Program) -> Program:
    """The program with a column at a time of every table that is reduced, or summed up, along a short axis."""
    axes = {node.operands[0].shape: axis for node in program.steps if (axis := _short_axis(node)) is not None}
    count = sum(node.shape[axes[node.shape]] for node in program.steps if node.function and node.shape in axes)
    if not axes or count > MOST_OPERATIONS:
        return program
    tables: set[Node] = set()  # that join columns

    def join(tape: Tape, columns: list[Node], like: Node, axis: int) -> Node:
        tables.add(joined := tape.apply("join", (), *columns))
        order = np.moveaxis(like.positions, axis, 0).ravel().argsort()
        return tape.take(joined, order.reshape(like.shape))

    def rule(tape: Tape, node: Node, operands: list[Node]) -> Node | None:
        if node.function and node.shape in axes and is_native(node):
            axis = axes[node.shape]
            rows = zip(*[_columns(tape, x, node.shape, axis) for x in operands], strict=True)
            columns = [tape.broadcast(tape.map(node.function, *row), (node.size // node.shape[axis],)) for row in rows]
            return join(tape, columns, node, axis)
        if node.operation != "along":
            return None
        name, (operand,) = node.settings[0], operands
        if (short := _short_axis(node)) is not None:
            columns = [
                tape.broadcast(x, (operand.size // operand.shape[short],))
                for x in _columns(tape, operand, operand.shape, short)
            ]
            combine = functools.partial(tape.map, REDUCTIONS.get(name, (np.add,))[0])
            if name == "cumsum":
                return join(tape, list(itertools.accumulate(columns, combine)), node, short)
            return tape.reshape(functools.reduce(combine, columns), node.shape)
        if node.size == 1 and name in ("sum", "any", "all") and _keeps_type(node) and source(operand) in tables:
            total = _total(tape, name, operand)
            return total and tape.reshape(total, node.shape)
        return None

    return program.rewritten(rule)


def _keeps_type(node: Node) -> bool:
    kind = "b" if node.settings[0] in ("any", "all") else "f"
    return node.value.dtype.kind == node.operands[0].value.dtype.kind == kind


def _short_axis(node: Node) -> int | None:
    if node.operation != "along" or node.settings[0] not in (*REDUCTIONS, "cumsum") or not _keeps_type(node):
        return None
    (operand,), axes = node.operands, np.atleast_1d(node.settings[1])
    is_short = len(axes) == 1 and operand.size >= FEWEST_ELEMENTS and 1 < operand.shape[axes[0]] <= MOST_COLUMNS
    return int(axes[0]) if is_short else None


def _columns(tape: Tape, node: Node, shape: tuple[int, ...], axis: int) -> list[Node]:
    positions = np.moveaxis(np.broadcast_to(source_positions(node), shape), axis, 0)
    return [_elements(tape, source(node), column.ravel()) for column in positions]


def _elements(tape: Tape, node: Node, positions: Array) -> Node:
    """From the part of a join that holds them all, if one does. An element that is repeated throughout is a scalar."""
    if node.operation == "join":
        ends = np.cumsum([part.size for part in node.operands])
        first, last = ends.searchsorted([positions.min(), positions.max()], side="right")
        if first == last and (part := node.operands[first]).value.dtype == node.value.dtype:
            return _elements(tape, source(part), source_positions(part).ravel()[positions - (ends[first] - part.size)])
    return tape.take(node, positions[:1].reshape(()) if (positions == positions[0]).all() else positions)


def _total(tape: Tape, name: str, node: Node) -> Node | None:
    """A reduction of some of a table's elements, column by column. None if it takes any of them twice."""
    table, (function, identity) = source(node), REDUCTIONS[name]
    counts = np.bincount(source_positions(node).ravel(), minlength=table.size).reshape(len(table.operands), -1)
    if counts.max() > 1:
        return None
    neutral = tape.constant(np.array(identity, node.value.dtype))
    totals = [
        tape.apply("along", (name, (0,)), x if taken.all() else tape.map(np.where, tape.constant(taken), x, neutral))
        for x, taken in zip(table.operands, counts > 0, strict=True)
        if taken.any()
    ]
    return functools.reduce(functools.partial(tape.map, function), totals)
