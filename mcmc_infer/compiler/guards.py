"""The bounds that a log density puts on its point, by returning -inf beyond them."""

from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.branches import RISING, Path, unexplored
from mcmc_infer.compiler.graph import Node, Tape
from mcmc_infer.compiler.primitives import Primitives
from mcmc_infer.compiler.recording import Function, caller
from mcmc_infer.compiler.traced import Traced

REJECTION = -1e30  # and anything lower
DEEPEST = 100  # of the sums and choices that are looked into
MOVES = ("slice", "take", "reshape", "broadcast", "join")


def guarded_bounds(function: Function, point: Array) -> Array:
    """The `(2, d)` lower and upper bounds beyond which every path rejects. Only the guards need be traceable."""
    tape = Tape(Primitives())
    tape.unrolled = set()
    boxes = _Boxes(tape.input(point))
    found, paths = [], list[Path]()
    with np.errstate(all="ignore"):
        call = caller(function, Traced(tape, boxes.point), {}, stand_ins=True)
        for path in unexplored(tape, paths):
            with path.following(tape):
                path.results = call()
        for path in paths:
            box = boxes.whole
            for index, (condition, outcome, *_) in enumerate(path.decisions):
                if index >= len(path.given) and index not in path.forks:
                    found.append(np.maximum(box, boxes.where(condition, not outcome)))
                box = np.maximum(box, boxes.where(condition, outcome))
            found.append(np.maximum(box, boxes.accepted(path.results[0], DEEPEST)) if path.results else box)
    return np.min(found, axis=0) * [[1], [-1]]


class _Boxes:
    """A box is its lower bounds and minus its upper ones, so that `maximum` intersects two and `minimum` holds both."""

    def __init__(self, point: Node) -> None:
        self.point, self.whole = point, np.full((2, point.size), -np.inf)
        self._accepted: dict[Node, Array] = {}

    def accepted(self, node: Node, depth: int) -> Array:
        """A box outside which this log density rejects."""
        if node.constant:
            return -self.whole if (node.value <= REJECTION).all() else self.whole
        if node not in self._accepted:
            box, operands = self.whole, node.operands if depth and node.size == 1 else ()
            if operands and node.function is np.where:
                sides = zip((True, False), operands[1:], strict=True)
                box = np.minimum(
                    *[np.maximum(self.where(operands[0], x), self.accepted(y, depth - 1)) for x, y in sides]
                )
            elif node.function in (np.add, np.subtract) or node.is_sum or node.operation in ("reshape", "cast"):
                for operand in operands[:1] if node.function is np.subtract else operands:
                    box = np.maximum(box, self.accepted(operand, depth - 1))
            self._accepted[node] = box
        return self._accepted[node]

    def where(self, condition: Node, truth: bool) -> Array:
        """A box that holds the points at which every element of the condition has that truth."""
        box, operands = self.whole.copy(), condition.operands
        kind = condition.settings[0] if condition.operation in ("map", "along") else condition.operation
        if not condition.size or condition.value.dtype != bool:
            return box
        if kind in (np.logical_not, np.invert):
            return self.where(operands[0], not truth)
        every = ("all", np.logical_and, np.bitwise_and) if truth else ("any", np.logical_or, np.bitwise_or)
        if kind in (*every, "reshape", "join"):
            return np.max([self.where(operand, truth) for operand in operands], axis=0)
        if kind in RISING and any(operand.constant for operand in operands):
            variable, limit = operands[::-1] if operands[0].constant else operands
            above = (RISING[kind] == truth) != operands[0].constant
            mirrored = variable.function in (np.absolute, np.fabs) and not above
            if (axes := self._axes(variable.operands[0] if mirrored else variable)) is not None:
                axes, limits = np.broadcast_arrays(axes, limit.value if above else -limit.value.astype(float))
                for side in box if mirrored else [box[int(not above)]]:
                    np.fmax.at(side, axes, limits)
        return box

    def _axes(self, node: Node) -> Any:
        """Which coordinate each element is, if they all are coordinates."""
        if node.operation not in MOVES:
            return node.positions[:, None] if node is self.point else None
        parts = [self._axes(operand) for operand in node.operands]
        return None if any(part is None for part in parts) else node.run(*parts)
