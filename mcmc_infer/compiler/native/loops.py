"""Fuse operations into loops over their elements, so that most values never leave the registers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import Node, source, source_positions
from mcmc_infer.compiler.native.elementary import has_instructions
from mcmc_infer.compiler.native.matrices import as_matrices, is_matrix_operation, strides
from mcmc_infer.compiler.primitives import REDUCTIONS

ZERO = Node("constant", (), (), np.zeros(1))
RUNNING = {"cumsum": "sum", "cumprod": "prod"}
CASTS = {"f": np.positive, "i": np.trunc, "b": np.logical_or}


class Read(NamedTuple):
    """The elements of a computed value that the iterations of a loop read."""

    node: Node
    positions: Array

    @property
    def is_whole(self) -> bool:
        return len(self.positions) == self.node.size and stride(self.positions) == 1


@dataclass(eq=False)
class Statement:
    """Each iteration makes the node's next element, as `function` of the reads; or with `targets`, reduces into one."""

    node: Node
    reads: list[Read]
    function: Any  # None copies
    targets: Array | None = None
    start: float = 0.0
    running: bool = False  # each target gets the total so far, which starts again wherever a second read holds
    level: int = 0

    @property
    def length(self) -> int:
        """0 for an operation on matrices, which has loops of its own. Its positions are stacks of matrices."""
        positions = self.reads[0].positions
        return len(positions) if positions.ndim == 1 else 0


def stride(positions: Array) -> int | None:
    """The step between positions, if there is only one."""
    if len(positions) == 1:
        return 1
    step = int(positions[1] - positions[0])
    return step if (positions[1:] - positions[:-1] == step).all() else None


def is_native(node: Node) -> bool:
    if not node.size or not all(operand.size for operand in node.operands):
        return False
    if node.operation == "along":
        return node.settings[0] in REDUCTIONS or node.settings[0] in RUNNING
    if node.operation == "map":
        return has_instructions(node)
    return node.operation in ("cast", "join", "scatter", "products") or is_matrix_operation(node)


def _read(node: Node, shape: tuple[int, ...]) -> Read:
    positions = source_positions(node)
    return Read(source(node), (positions if positions.shape == shape else np.broadcast_to(positions, shape)).ravel())


def _matrix_statements(node: Node) -> list[Statement]:
    """The operation, after copies of any operands that are not evenly spaced in memory."""
    copies, reads = [], []
    for operand in node.operands:
        read = Read(source(operand), as_matrices(node, source_positions(operand)))
        if read.node.constant or strides(read.positions) is None:
            copy = Node("map", (np.positive,), (operand,), operand.value)
            copies += _statements(copy)
            read = Read(copy, as_matrices(node, copy.positions))
        reads.append(read)
    return [*copies, Statement(node, reads, None, as_matrices(node, node.positions))]


def _statements(node: Node) -> list[Statement]:
    if is_matrix_operation(node):
        return _matrix_statements(node)
    if node.operation == "map":
        return [Statement(node, [_read(x, node.shape) for x in node.operands], node.function)]
    reads = [_read(x, x.shape) for x in node.operands]
    if node.operation == "cast":
        function = CASTS[node.value.dtype.kind]
        return [Statement(node, reads * function.nin, function)]
    if node.operation == "join":
        targets = np.split(node.positions, np.cumsum([x.size for x in node.operands[:-1]]))
        return [Statement(node, [read], None, part) for read, part in zip(reads, targets, strict=True)]
    if node.operation == "scatter":
        return [Statement(node, reads, np.add, node.settings[0])]
    if node.operation == "products":
        return [Statement(node, reads, np.multiply, np.arange(node.operands[0].size) % node.size, 1.0)]
    name, axes = node.settings
    if name in RUNNING:
        lines, (function, start) = np.moveaxis(node.positions, axes, -1), REDUCTIONS[RUNNING[name]]
        reads = [Read(reads[0].node, reads[0].positions[lines.ravel()])]
        if lines.size > lines.shape[-1]:
            reads.append(_read(Node("constant", (), (), (np.arange(lines.shape[-1]) == 0)[:, None]), lines.shape))
        return [Statement(node, reads, function, lines.ravel(), start, running=True)]
    if node.size == node.operands[0].size and name not in ("all", "any"):
        if name == "sum":  # which starts from +0
            return [Statement(node, [*reads, _read(ZERO, node.operands[0].shape)], np.add)]
        return [Statement(node, reads, np.positive)]
    function, start = REDUCTIONS[name]
    spread = np.broadcast_to(np.expand_dims(node.positions, axes), node.operands[0].shape)
    return [Statement(node, reads, function, spread.ravel(), start)]


def fuse(nodes: Sequence[Node], outputs: Collection[Node]) -> tuple[list[list[Statement]], set[Node]]:
    """The loops in order, and the nodes that must be kept in memory.

    A statement shares a loop with an elementwise operand that it reads whole. It comes a level after any other.
    """
    statements = [statement for node in nodes for statement in _statements(node)]
    makers = {statement.node: statement for statement in statements}
    readers: dict[Node, list[tuple[Statement, bool]]] = {node: [] for node in makers}
    ready: dict[Node, int] = {}
    for statement in statements:
        for read in statement.reads:
            if read.node in makers:
                apart = makers[read.node].targets is not None or not statement.length or not read.is_whole
                statement.level = max(statement.level, ready[read.node] + apart)
                readers[read.node].append((statement, apart))
        ready[statement.node] = max(ready.get(statement.node, 0), statement.level)
    # An array is computed as late as it can be, which is most often in the loop that reads it.
    for statement in reversed(statements):
        if statement.targets is None and statement.length > 1 and readers[statement.node]:
            statement.level = min(reader.level - apart for reader, apart in readers[statement.node])
    loops: dict[tuple[int, int], list[Statement]] = {}
    for statement in statements:
        loops.setdefault((statement.level, statement.length), []).append(statement)
    kept = {
        node
        for node, first in makers.items()
        if node in outputs
        or node.operation == "join"
        or not (first.length and all(reader.length for reader, _ in readers[node]))
        or (node.size > 1 and first.targets is not None)
        or (node.size > 1 and any(apart or reader.level != first.level for reader, apart in readers[node]))
    }
    return [loops[key] for key in sorted(loops)], kept
