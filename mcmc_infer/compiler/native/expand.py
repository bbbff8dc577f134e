"""Expand products and a few functions in elementwise operations, which fuse with their neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcmc_infer.compiler.graph import Node, Tape, descendants
from mcmc_infer.compiler.program import Program, is_smooth
from mcmc_infer.compiler.traced import Traced

FEW_COLUMNS = 32
FEW_PRODUCTS = 2**14  # in a stack of small matrices
SPARSE = 0.1
MANY = 32
FEW_ROWS = 6  # of a matrix whose operations are written out
LONGEST_TABLE = 1_000  # that is read whole to find one element


def _hypot(a: Any, b: Any) -> Any:
    large, small = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    return large * np.sqrt(1 + np.where(small == large, 1.0, small / large) ** 2)


# By name, so that scipy.special need not be imported.
COMPOSED: dict[str, Callable[..., Any]] = {
    "hypot": _hypot,
    "reciprocal": lambda x: 1 / x,
    "expit": lambda x: np.exp(np.minimum(x, 0.0)) / (1 + np.exp(-abs(x))),
    "log_expit": lambda x: -np.logaddexp(0, -x),
    "xlogy": lambda x, y: np.where((x == 0) & (y == y), 0.0, x * np.log(y)),
    "xlog1py": lambda x, y: np.where((x == 0) & (y == y), 0.0, x * np.log1p(y)),
}


def expand_functions(tape: Tape, node: Node, operands: list[Node]) -> Node | None:
    """A rule to apply after differentiation, since the unexpanded functions have simpler derivatives."""
    if node.operation == "cast" and operands[0].value.dtype == node.value.dtype:
        return operands[0]
    if (
        node.operation == "scatter"
        and node.size == operands[0].size
        and np.array_equal(np.sort(node.settings[0]), node.positions)
    ):
        return tape.take(operands[0], np.argsort(node.settings[0]))
    if node.function is None or node.value.dtype.kind != "f":
        return None
    first, *others = (Traced(tape, operand) for operand in operands)
    if node.function is np.divide and node.size >= MANY and others[0].size == 1:
        return (first * (1 / others[0])).node
    composed = COMPOSED.get(node.function.__name__)
    return composed and composed(*[x.astype(float, copy=False) for x in (first, *others)]).node


def expand_powers(program: Program) -> Program:
    """The program with exp(b log a) for many powers of data, or to data, which is ten times quicker.

    That loses up to three digits. So the other operand must vary smoothly: whole numbers keep their exact powers.
    """
    smooth = descendants([program.point], program.results, is_smooth)

    def rule(tape: Tape, node: Node, operands: list[Node]) -> Node | None:
        if node.function is not np.power or node.size < MANY or not any(x in smooth for x in node.operands):
            return None
        a, b = (Traced(tape, x).astype(float, copy=False) for x in operands)
        if not any(x.constant and np.isfinite(x.value).all() for x in operands):
            return None
        if a.node.constant and np.signbit(a.node.value).any():
            return None
        power: Any = np.where((b == 0) | (a == 1), 1.0, np.exp(b * np.log(abs(a))))
        if not a.node.constant:
            signed = np.where(b % 2 == 1, np.copysign(power, a), power)
            power = np.where((b % 1 != 0) & (a < 0) & (a > -np.inf), np.nan, signed)
        return power.node

    return program.rewritten(rule) if any(node.function is np.power for node in program.steps) else program


def _eliminate(a: Any, b: Any) -> tuple[Any, Any]:
    """The solution by Gauss-Jordan elimination with partial pivoting, and factors of the determinant."""
    rows, pivots = list(np.concatenate([a, b], axis=1)), []
    for index in range(len(rows)):
        for other in range(index + 1, len(rows)):
            kept, rival = rows[index], rows[other]
            swap = abs(rival[0]) > abs(kept[0])
            rows[index], rows[other] = np.where(swap, rival, kept), np.where(swap, -kept, rival)
        pivots.append(rows[index][0])
        scaled = rows[index][1:] / pivots[-1]
        rows = [scaled if place == index else row[1:] - row[0] * scaled for place, row in enumerate(rows)]
    return np.stack(rows), np.stack(pivots)


def expand_tables(tape: Tape, node: Node, operands: list[Node]) -> Node | None:
    """A rule for look-ups, remainders and small matrices in an ODE's rates or a loop, where NumPy cannot be called."""
    first, *others = (Traced(tape, operand) for operand in operands)
    if node.operation == "linalg" and {x.ndim for x in (first, *others)} == {2} and len(first) <= FEW_ROWS:
        solution, pivots = _eliminate(first, others[0] if others else np.eye(len(first)))
        name, output = node.settings
        if name == "slogdet":
            return (np.sum(np.log(abs(pivots))) if output else np.prod(np.sign(pivots))).node
        return solution.node if name in ("inv", "solve") else np.prod(pivots).node if name == "det" else None
    if node.operation == "search" and len(edges := node.settings[0]) <= LONGEST_TABLE:
        x = first[..., None]
        return np.sum(~(x <= edges if node.settings[1] == "left" else x < edges), -1).node
    if node.operation == "lookup" and first.size <= LONGEST_TABLE:
        found: Any = np.sum(np.where(others[0][..., None] == np.arange(first.size), first, 0), -1)
        return found.astype(first.dtype).node
    if node.function in (np.floor_divide, np.remainder):
        whole: Any = np.floor(first / others[0])
        return (whole if node.function is np.floor_divide else first - whole * others[0]).astype(node.value.dtype).node
    return None


def _cholesky(rest: Any) -> Any:
    """Of a stack of matrices, a column at a time. A pivot that is not positive gives NaN."""
    pivot = rest[..., :1, :1]
    column = rest[..., :1] / np.sqrt(pivot)
    if rest.shape[-1] == 1:
        return column
    later = _cholesky(rest[..., 1:, 1:] - column[..., 1:, :] * column[..., 1:, :].mT)
    return np.concatenate([column, np.pad(later, [(0, 0)] * (rest.ndim - 2) + [(1, 0), (0, 0)])], axis=-1)


def _substitute(lower: Any, b: Any) -> Any:
    first = b[..., :1, :] / lower[..., :1, :1]
    if b.shape[-2] == 1:
        return first
    return np.concatenate([first, _substitute(lower[..., 1:, 1:], b[..., 1:, :] - lower[..., 1:, :1] * first)], axis=-2)


def expand_products(tape: Tape, node: Node, operands: list[Node]) -> Node | None:
    if node.operation == "linalg" and node.settings[0] == "cholesky" and node.shape[-1] <= FEW_ROWS:
        return _cholesky(Traced(tape, operands[0])).node
    if node.operation == "substitute" and node.shape[-2] <= FEW_ROWS:
        lower, b = (Traced(tape, operand) for operand in operands)
        if node.settings[0]:
            return _substitute(lower.mT[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :].node
        return _substitute(lower, b).node
    if node.operation == "matmul":
        a, b = (Traced(tape, operand) for operand in operands)
        if max(node.shape[-2:]) <= FEW_ROWS and (node.size * a.shape[-1] <= FEW_PRODUCTS or 1 in node.shape[-2:]):
            return np.sum(a[..., None] * b[..., None, :, :], axis=-2).node
    if node.operation != "project" or not node.settings[0].size:
        return None
    matrix, x = node.settings[0], Traced(tape, operands[0])
    if x.ndim > 1:
        is_small = node.size * len(x) <= MANY**2
        return np.sum(matrix.reshape(*matrix.shape, *[1] * (x.ndim - 1)) * x, axis=1).node if is_small else None
    if matrix.shape[1] <= FEW_COLUMNS and len(matrix) > 4 * matrix.shape[1]:
        first, *others = (column * x[index] for index, column in enumerate(matrix.T))
        return sum(others, first).node
    if 0 < np.count_nonzero(matrix) <= max(MANY, SPARSE * matrix.size):
        rows, columns = np.nonzero(matrix)
        # By diagonals, so that no sum waits for the one before, in the product or in its gradient.
        order = np.argsort((rows - columns) % len(matrix), kind="stable")
        rows, columns = rows[order], columns[order]
        return tape.apply("scatter", (rows, len(matrix)), (matrix[rows, columns] * x[columns]).node)
    return None
