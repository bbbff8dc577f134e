"""Find the matrix of a value that is affine in a few smaller ones, such as a linear predictor."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import Node, Tape, ancestry

MAX_MATRIX_ELEMENTS = 2**23
MAX_COLUMNS = 256
MOVES = frozenset({"reshape", "broadcast", "slice", "take", "project", "join"})


class Affine:
    """`node = matrix @ [inputs, 1]`. Whatever is not affine, or is much smaller than `node`, counts as an input."""

    def __init__(self, tape: Tape, node: Node) -> None:
        self.tape = tape
        self.node = node
        self.nodes = ancestry([node], self._is_affine)
        self.inputs = [x for x in self.nodes if not x.constant and not self._is_affine(x)]
        self.columns = sum(x.size for x in self.inputs) + 1

    def _is_affine(self, node: Node) -> bool:
        if node.constant or node.value.dtype.kind != "f" or 4 * node.size < self.node.size:
            return False
        if node.function is np.multiply:
            return any(operand.constant for operand in node.operands)
        if node.function is np.divide:
            return node.operands[1].constant
        return node.operation in MOVES or node.function in (np.add, np.subtract, np.negative)

    def compress(self, weights: Array) -> Node | None:
        """A short vector with the same sum of squares as `weights * node`, or None where that would not pay.

        It is R @ [inputs, 1], from a Householder QR. Unlike the normal equations, that keeps the residual as
        accurate as the plain subtraction does, however large the offsets or collinear the columns.
        """
        rows, columns = weights.size, self.columns
        work = sum(x.size for x in self.nodes if not x.constant) + sum(
            x.settings[0].size // 8 for x in self.nodes if x.operation == "project"
        )
        if columns > min(rows // 2, MAX_COLUMNS) or columns**2 > 8 * work or rows * columns > MAX_MATRIX_ELEMENTS:
            return None
        matrix = (self._matrix() * weights[..., None]).reshape(rows, columns)
        if not np.isfinite(matrix).all():
            return None
        factor = np.ascontiguousarray(np.linalg.qr(matrix, mode="r"))
        stacked = self.tape.apply("join", (), *self.inputs, self.tape.constant(1.0))
        return self.tape.apply("project", (factor,), stacked)

    def _matrix(self) -> Array:
        """Run the operations on the inputs' unit vectors as one batch. The last column carries the offset."""
        identity = np.eye(self.columns)
        ends = np.cumsum([x.size for x in self.inputs])
        values = {
            x: identity[end - x.size : end].reshape(*x.shape, -1) for x, end in zip(self.inputs, ends, strict=True)
        }
        last_reader = {operand: node for node in self.nodes if node not in values for operand in node.operands}
        for node in self.nodes:
            if node.constant or node in self.inputs:
                continue
            unit = 1.0 if node.function in (np.multiply, np.divide) else identity[-1]
            operands = [x.value * unit if x.constant else values[x] for x in node.operands]
            values[node] = node.run(*operands)
            for operand in node.operands:
                if last_reader[operand] is node:
                    values.pop(operand, None)
        return values[self.node]
