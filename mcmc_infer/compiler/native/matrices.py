"""Products, Cholesky factors and triangular solves inside a kernel, with one point's matrix in each lane.

A small matrix then fills every vector, where BLAS and LAPACK would spend most of each call on getting started.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import Node
from mcmc_infer.compiler.native.code import REAL, Value

TILE = 8  # sums that grow side by side, so that none waits for its last addition
AHEAD = 64  # columns of a tile of data, by which memory is asked for before it is needed
MOST_ORDER = 64  # beyond it, matrices for every lane outgrow the cache
MOST_DATA = 2**22  # elements of a matrix of data. A larger one is better read once for all points, by BLAS


class Matrix(NamedTuple):
    """Elements in memory: vectors, or else numbers that all lanes share."""

    start: Value
    down: Any  # the elements from one row to the next
    across: Any = 0
    kind: str = REAL

    def at(self, row: Any, column: Any = 0) -> "Matrix":
        """The part that starts there."""
        code = self.start.code
        offset = code.literal(row, "i64") * self.down + code.literal(column, "i64") * self.across
        return self._replace(start=code.offset(self.kind, self.start, offset))

    @property
    def T(self) -> "Matrix":
        return self._replace(down=self.across, across=self.down)

    def load(self, row: Any = 0, column: Any = 0) -> Value:
        value = self.start.code.load(self.kind, self.at(row, column).start, 0)
        return value if self.kind == REAL else value.code.splat(value)

    def store(self, value: Value, row: Any = 0, column: Any = 0) -> None:
        value.code.store(value, self.at(row, column).start, 0)


def _call(body: Callable[..., None], name: str, *arguments: Any) -> None:
    """Call `body`, on matrices and sizes, as a function that is written once for all sizes."""
    code = arguments[0].start.code

    def function(*values: Value) -> None:
        take = iter(values).__next__
        body(*[Matrix(take(), take(), take(), x.kind) if isinstance(x, Matrix) else take() for x in arguments])

    function.__name__ = name
    numbers = [number for x in arguments for number in (x[:3] if isinstance(x, Matrix) else [x])]
    code.share(function, *[code.literal(number, "i64") for number in numbers], kind="void")


def multiply(out: Matrix, a: Matrix, x: Matrix, rows: Any, columns: Any, tiled: bool = False) -> None:
    """Write `a` times the first column of `x` to the first column of `out`. Either size may be 0.

    If it is `tiled`, `a` lies as `_tile` lays it out.
    """
    name = "product" if a.kind == REAL else "tiled_product" if tiled else "data_product"
    _call(partial(_multiply, tiled), name, out, a, x, rows, columns)


def _multiply(tiled: bool, out: Matrix, a: Matrix, x: Matrix, rows: Value, columns: Value) -> None:
    code, zero = rows.code, rows.code.literal(0.0)
    with code.when(rows.binary("icmp sgt", 0, "i1")), code.count(rows, step=TILE) as (first, _):
        # Past the end, a tile repeats the last row.
        tile = [code.call("i64", "llvm.smin.i64", first + row, rows - 1) for row in range(TILE)]
        lines, places = [a.at(row).T for row in tile], [out.at(row) for row in tile]
        if tiled:
            lines = [Matrix(code.offset(a.kind, lines[0].start, row), TILE, 0, a.kind) for row in range(TILE)]
        with code.when(columns.binary("icmp eq", 0, "i1")):
            for place in places:
                place.store(zero)
        with code.when(columns.binary("icmp sgt", 0, "i1")):
            with code.count(columns, [zero] * TILE) as (column, sums):
                factor = x.load(column)
                if tiled:
                    code.prefetch(lines[0].at(column + AHEAD).start)
                for row, line in enumerate(lines):
                    sums[row] = line.load(column).intrinsic("fmuladd", factor, sums[row])
            for place, total in zip(places, sums, strict=True):
                place.store(total)


def _tile(data: Array) -> Array:
    """A matrix in the order in which `multiply` reads it, so that it streams from memory."""
    rows = np.minimum(np.arange(-(-len(data) // TILE) * TILE), len(data) - 1)
    return np.ascontiguousarray(data[rows].reshape(-1, TILE, data.shape[1]).mT, float)


def _cholesky(lower: Matrix, a: Matrix, order: Value) -> None:
    """A column at a time (Crout's order). A pivot that is not positive gives NaN."""
    code = order.code
    with code.count(order) as (column, _):
        multiply(lower.at(column, column), lower.at(column), lower.at(column).T, order - column, column)
        root = (a.load(column, column) - lower.load(column, column)).intrinsic("sqrt")
        with code.count(order, start=column) as (row, _):
            element = (a.load(row, column) - lower.load(row, column)) / root
            lower.store(code.literal(0.0), column, row)
            lower.store(element, row, column)


def _substitute(x: Matrix, lower: Matrix, b: Matrix, order: Value, columns: Value) -> None:
    """Forward substitution, a row of the solution at a time."""
    code = order.code
    with code.count(order) as (row, _):
        multiply(x.at(row).T, x.T, lower.at(row).T, columns, row)
        pivot = lower.load(row, row)
        with code.count(columns) as (column, _):
            x.store((b.load(row, column) - x.load(row, column)) / pivot, row, column)


def is_matrix_operation(node: Node) -> bool:
    """Whether `write_operation` takes it."""
    if node.operation == "project":
        return node.settings[0].size <= MOST_DATA and node.size <= MOST_ORDER * node.shape[0]
    if node.operation == "matmul":
        sizes = [math.prod(x.shape[-2:]) for x in node.operands]
        return node.value.dtype.kind == "f" and (1 in node.shape[-2:] or min(sizes) <= MOST_ORDER**2)
    is_cholesky = node.operation == "linalg" and node.settings[0] == "cholesky"
    return (is_cholesky or node.operation == "substitute") and node.operands[0].shape[-1] <= MOST_ORDER


def as_matrices(node: Node, positions: Array) -> Array:
    """The positions of an operand or of the result, as one matrix for each of the result's."""
    if node.operation == "project":
        return positions.reshape(1, len(positions), -1)
    return np.broadcast_to(positions, node.shape[:-2] + positions.shape[-2:]).reshape(-1, *positions.shape[-2:])


def strides(matrices: Array) -> tuple[int, int] | None:
    """The steps down and across, if they are the same throughout."""
    steps = [np.diff(matrices, axis=axis) for axis in (1, 2)]
    down, across = (int(step.flat[0]) if step.size else 0 for step in steps)
    return (down, across) if (steps[0] == down).all() and (steps[1] == across).all() else None


def write_operation(memory: Value, node: Node, places: Sequence[Array]) -> None:
    """`places` holds the positions in memory of the result and then of each operand, by `as_matrices`."""
    code = memory.code
    if node.operation == "substitute" and node.settings[0]:  # the transpose, read backwards, is lower too
        places = [places[0][:, ::-1], places[1].mT[:, ::-1, ::-1], places[2][:, ::-1]]
    if node.operation == "matmul" and node.shape[-2] < node.shape[-1]:  # the longer side fills the tiles
        places = [places[0].mT, places[2].mT, places[1].mT]
    (count, rows, columns), inner = places[0].shape, places[-1].shape[1]
    with code.count(count) as (index, _):
        starts = [code.load("i64", code.address(x[:, 0, 0].astype(np.int64)), index) for x in places]
        out, *operands = (
            Matrix(code.offset(REAL, memory, start), *(strides(x) or ()))
            for start, x in zip(starts, places, strict=True)
        )
        if node.operation == "linalg":
            _call(_cholesky, "cholesky", out, *operands, rows)
        elif node.operation == "substitute":
            _call(_substitute, "substitute", out, *operands, rows, columns)
        else:
            tiled = node.operation == "project"
            left = Matrix(code.address(_tile(node.settings[0])), inner, 1, "double") if tiled else operands[0]
            with code.count(columns) as (column, _):
                multiply(out.at(0, column), left, operands[-1].at(0, column), rows, inner, tiled)
