"""Compute once what is the same for many observations, such as rows with equal predictors.

This is value numbering (Cocke and Schwartz 1970) on elements: two are equal if one operation makes them from equal
elements. An array with few distinct elements becomes a `take` from a short one, and a sum of that a weighted sum.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import VIEWS, Node, Tape, source, source_positions

FEWEST = 64  # elements worth merging
CHEAP = frozenset({np.add, np.subtract, np.multiply, np.negative})
# In cheap operations on each element. A take costs a gather, and a scatter in the gradient.
TAKE_COST, OTHER_COST = 2, 3


class Classes(NamedTuple):
    first: Array  # a member of each class
    labels: Array  # the class of each element


def classes(columns: Iterable[Array], count: int) -> Classes | None:
    """Which of `count` rows have the same bits in every column, or None if over half are distinct."""
    first, labels = np.zeros(1, int), np.zeros(count, int)
    for column in columns:
        codes = np.unique(column.view(np.int64) if column.dtype.kind == "f" else column, return_inverse=True)[1]
        if codes.max() >= count // 2:
            return None
        _, first, labels = np.unique(labels * count + codes, return_index=True, return_inverse=True)
        if len(first) > count // 2:
            return None
    return Classes(first, labels)


def repeated(tape: Tape, node: Node) -> tuple[Node, Array] | None:
    """The distinct elements of a rearrangement that repeats them, and which of them each of its own is."""
    if node.size < FEWEST or node.operation not in VIEWS:
        return None
    positions = source_positions(node).ravel()
    found = classes([positions], node.size)
    return found and (tape.take(source(node), positions[found.first]), found.labels)


class _Elements(NamedTuple):
    """An array, as elements of another."""

    node: Node
    positions: Array
    cost: int  # of computing it element by element

    @property
    def keys(self) -> Array:
        return self.node.value.ravel()[self.positions] if self.node.constant else self.positions


class Merger:
    """A rule for `rewrite`. An array is computed as before until that costs more than a take would."""

    def __init__(self) -> None:
        self.merged: dict[Node, _Elements] = {}

    def __call__(self, tape: Tape, node: Node, operands: list[Node]) -> Node | None:
        merge = getattr(self, f"_{node.operation}", None)
        if merge is None or max(node.size, operands[0].size) < FEWEST or not all(x.size for x in (node, *operands)):
            return None
        if (found := merge(tape, node, operands)) is None:
            return None
        if found.cost > TAKE_COST + 1:
            return tape.take(found.node, found.positions.reshape(node.shape))
        same = tape.apply(node.operation, node.settings, *operands)
        self.merged[same] = found
        return same

    def _read(self, node: Node, shape: tuple[int, ...]) -> _Elements:
        base, positions = source(node), np.broadcast_to(source_positions(node), shape)
        if known := self.merged.get(base):
            return known._replace(positions=known.positions.ravel()[positions])
        return _Elements(base, positions, TAKE_COST * (node.operation == "take" and node.size == positions.size))

    def _may_repeat(self, operand: Node, size: int) -> bool:
        """A quick test, which most operations fail."""
        while operand.operation in ("reshape", "broadcast", "transpose"):
            operand = operand.operands[0]
        return operand.constant or operand.operation == "take" or operand in self.merged or 2 * operand.size <= size

    def _map(self, tape: Tape, node: Node, operands: list[Node]) -> _Elements | None:
        if node.operation == "map" and not isinstance(node.function, np.ufunc) and node.function is not np.where:
            return None
        if not all(self._may_repeat(x, node.size) for x in operands):
            return None
        reads = [self._read(x, node.shape) for x in operands]
        if not (found := classes((x.keys.ravel() for x in reads if x.node.size > 1), node.size)):
            return None
        short = [tape.take(x.node, x.positions.flat[found.first[: 1 if x.node.size == 1 else None]]) for x in reads]
        cost = sum(x.cost for x in reads) + (1 if node.function in CHEAP else OTHER_COST)
        return _Elements(tape.apply(node.operation, node.settings, *short), found.labels, cost)

    _cast = _map

    def _project(self, tape: Tape, node: Node, operands: list[Node]) -> _Elements | None:
        (matrix,) = node.settings
        if len(matrix) < FEWEST or not (found := classes(matrix.T, len(matrix))):
            return None
        short = tape.apply("project", (matrix[found.first],), *operands)
        return _Elements(short, short.positions[found.labels], matrix.shape[1] + TAKE_COST)

    def _join(self, tape: Tape, node: Node, operands: list[Node]) -> _Elements | None:
        if not all(self._may_repeat(x, x.size) for x in operands):
            return None
        reads = [self._read(x, x.shape) for x in operands]
        found = [np.unique(x.keys.ravel().view(f"i{x.keys.itemsize}"), True, True)[1:] for x in reads]
        starts = np.cumsum([0] + [len(first) for first, _ in found])
        if starts[-1] > node.size // 2:
            return None
        parts = [tape.take(x.node, x.positions.flat[first]) for x, (first, _) in zip(reads, found, strict=True)]
        positions = np.concatenate([labels + start for (_, labels), start in zip(found, starts, strict=False)])
        return _Elements(tape.apply("join", (), *parts), positions, max(x.cost for x in reads) + 1)

    def _along(self, tape: Tape, node: Node, operands: list[Node]) -> _Elements | None:
        """Equal rows are reduced once. Or else, in a sum, equal elements of a row are counted."""
        (name, axes), (operand,) = node.settings, operands
        if node.size == 1 or not self._may_repeat(operand, operand.size):
            return None
        read, moved = self._read(operand, operand.shape), np.atleast_1d(axes)
        lines = np.moveaxis(read.positions, moved, np.arange(-len(moved), 0))
        rows = lines.reshape(-1, np.prod(lines.shape[-len(moved) :]))
        if len(rows) >= FEWEST and (found := classes(rows.T, len(rows))):
            last = (1,) if isinstance(axes, tuple) else 1
            short = tape.apply("along", (name, last), tape.take(read.node, rows[found.first]))
            positions = short.positions[found.labels]
            if short.shape[1:]:
                positions = np.moveaxis(positions.reshape(lines.shape), -1, axes)
            return _Elements(short, positions, read.cost + rows.shape[1] + TAKE_COST)
        owners = np.arange(rows.size) // rows.shape[1]
        if node.is_sum and node.value.dtype.kind == "f" and (found := classes([rows.ravel(), owners], rows.size)):
            counts = tape.constant(np.bincount(found.labels).astype(float))
            terms = tape.map(np.multiply, tape.take(read.node, rows.ravel()[found.first]), counts)
            sums = tape.apply("scatter", (owners[found.first], node.size), terms)
            return _Elements(sums, node.positions, rows.shape[1] + TAKE_COST)
        return None
