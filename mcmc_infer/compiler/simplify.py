"""Rewrite a trace into an equal one that touches fewer elements.

Sums over observations are pushed towards the data, so that what does not vary among observations is done once.
A sum of squares of something affine then shrinks, by a QR factorisation, to the number of its inputs. Whatever is
left is merged where observations repeat, and summed again, with weights.
"""

import math
from collections import Counter

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.affine import Affine
from mcmc_infer.compiler.graph import Node, Tape, ancestry
from mcmc_infer.compiler.merging import Merger, repeated
from mcmc_infer.compiler.program import Program

SHORTEST_SUM = 32  # rewriting a shorter one would add more overhead than it saves
DEEPEST = 24  # of the terms and factors that one sum is split into


def simplify(program: Program) -> Program:
    """An equal program. With an infinite factor taken out, a sum might be infinite for NaN, or the reverse.

    That is allowed where it goes straight into a result. Elsewhere such a point falls back to a plain call.
    """
    summed = _push_sums(program, weighing=False)  # first, since merging would hide a linear predictor's few inputs
    if all(node.size < SHORTEST_SUM for node in summed.steps):
        return summed
    return _push_sums(summed.rewritten(Merger()), weighing=True)


def _push_sums(program: Program, weighing: bool) -> Program:
    examined = set(ancestry(x for node in program.steps for x in node.operands if not _stays_infinite(node, x)))
    factors: list[tuple[Node, int]] = []
    readers = Counter(x for node in program.steps for x in node.operands)

    def rule(tape: Tape, node: Node, operands: list[Node]) -> Node | None:
        if node.is_sum and node.size == 1 and node.value.dtype.kind == "f" and operands[0].size >= SHORTEST_SUM:
            summation = Summation(tape, weighing)
            total = summation.total(operands[0])
            factors.extend(summation.taken_out if node in examined else ())
            return tape.reshape(total, node.shape)
        if node.operation in ("slice", "take") and readers[operands[0]] == 1 and 0 < node.size < operands[0].size:
            return _some_rows(tape, operands[0], node.run(operands[0].positions[..., None])[..., 0], readers)
        return operands[1] if _always_chooses_first(node) else None

    simpler, tape = program.rewritten(rule), program.tape
    with np.errstate(all="ignore"):
        watched = [
            tape.map(np.isinf, x if power > 0 else tape.map(np.divide, tape.constant(1.0), x)) for x, power in factors
        ]
    return simpler.falling_back_if(watched)


def _some_rows(tape: Tape, node: Node, rows: Array, readers: Counter[Node]) -> Node | None:
    """Part of a product with data, perhaps scaled, of which nothing reads the rest: `np.convolve(x, data)[:n]`."""
    if readers[node] != 1 or len(node.shape) != 1:
        return None
    if node.operation == "project":
        return tape.reshape(tape.apply("project", (node.settings[0][rows.ravel()],), *node.operands), rows.shape)
    if node.function in (np.multiply, np.divide) and min(x.size for x in node.operands) == 1:
        parts = [tape.reshape(x, ()) if x.size == 1 else _some_rows(tape, x, rows, readers) for x in node.operands]
        return tape.map(node.function, *parts) if all(parts) else None  # type: ignore[arg-type]
    return None


def _stays_infinite(node: Node, operand: Node) -> bool:
    """Whether a result is bound to be infinite or NaN where it takes in an operand that is."""
    if node.function in (np.where, np.divide):
        return operand is not node.operands[node.function is np.divide]
    arithmetic = node.function in (np.add, np.subtract, np.negative, np.multiply)
    return arithmetic or node.is_sum or node.operation in ("reshape", "broadcast", "slice", "join", "cast")


def _always_chooses_first(node: Node) -> bool:
    if node.function is not np.where:
        return False
    condition, first, _ = node.operands
    alike = (first.shape, first.value.dtype) == (node.shape, node.value.dtype)
    return alike and condition.constant and condition.value.all()


class Summation:
    """The sum of all elements of a node, as cheaply as its structure allows."""

    def __init__(self, tape: Tape, weighing: bool) -> None:
        self.tape = tape
        self.weighing = weighing  # whether to gather repeated elements, in place of a QR factorisation
        self.budget = DEEPEST
        self.taken_out: list[tuple[Node, int]] = []  # of the sum, as factors (power 1) or divisors (power -1)

    def total(self, node: Node) -> Node:
        tape, function, operands = self.tape, node.function, node.operands
        self.budget -= 1
        if node.size < SHORTEST_SUM or self.budget < 0 or node.value.dtype.kind != "f":
            return tape.total(node)
        if node.operation in ("reshape", "broadcast"):
            return self._broadcast_total(operands[0], node)
        if node.operation == "join":
            return tape.total(tape.apply("join", (), *map(self.total, operands)))
        if function in (np.add, np.subtract, np.negative):
            return tape.map(function, *[self._broadcast_total(operand, node) for operand in operands])
        if function is np.where and operands[0].size == 1:
            return tape.map(
                np.where, tape.reshape(operands[0], ()), *[self._broadcast_total(x, node) for x in operands[1:]]
            )
        if self.weighing and function is np.where and _is_nan(operands[2]) and (valid := repeated(tape, operands[0])):
            everywhere = tape.apply("along", ("all", (0,)), valid[0])
            return tape.map(np.where, everywhere, self._broadcast_total(operands[1], node), tape.constant(np.nan))
        if function in (np.multiply, np.divide):
            return self._product(node)
        return (self.weighing and self._weighted_total(node, np.ones(node.shape))) or tape.total(node)

    def _weighted_total(self, node: Node, weights: Array) -> Node | None:
        """The sum of `weights * node`, over the distinct elements of the node."""
        tape = self.tape
        if node.shape != weights.shape or not (found := repeated(tape, node)):
            return None
        distinct, labels = found
        sums = np.bincount(labels, weights.ravel())
        if not np.isfinite(sums).all():
            return None
        self.taken_out += [] if (weights > 0).all() or (weights < 0).all() else [(distinct, 1)]
        return tape.total(tape.map(np.multiply, distinct, tape.constant(sums)))

    def _group_residuals(self, node: Node, weights: Array) -> Node | None:
        """For data less a value that repeats, a short vector whose sum of squares is that of `weights * node`.

        It holds the distance of each group's mean from its value, and then the spread within the groups.
        """
        tape = self.tape
        if node.function is not np.subtract or any(x.shape != weights.shape for x in node.operands):
            return None
        data, fitted = sorted(node.operands, key=lambda x: not x.constant)
        if not data.constant or not (found := repeated(tape, fitted)):
            return None
        (distinct, labels), y, squares = found, data.value.ravel(), weights.ravel() ** 2
        sizes = np.bincount(labels, squares)
        means = np.bincount(labels, squares * y) / sizes
        means += np.bincount(labels, squares * (y - means[labels])) / sizes  # what rounding left
        if not np.isfinite(within := np.sqrt(np.sum(squares * (y - means[labels]) ** 2))):
            return None
        self.taken_out.append((distinct, 1))
        between = tape.map(
            np.multiply, tape.map(np.subtract, tape.constant(means), distinct), tape.constant(sizes**0.5)
        )
        return tape.apply("join", (), between, tape.constant(within))

    def _compress(self, node: Node, weights: Array) -> Node | None:
        affine = Affine(self.tape, node)
        if (roots := affine.compress(weights)) is not None:
            self.taken_out += [(x, 1) for x in affine.inputs]
        return roots

    def _broadcast_total(self, part: Node, whole: Node) -> Node:
        """The sum of an operand after broadcasting."""
        if part.size == whole.size and part.value.dtype.kind == "f":
            return self.total(part)
        return self.tape.map(np.multiply, self.total(part), self.tape.constant(whole.size / part.size))

    def _product(self, node: Node) -> Node:
        tape = self.tape
        factors = _factors(node)
        scalars = [(x, power) for x, power in factors if x.size == 1]
        weights = [(x, power) for x, power in factors if x.size > 1 and x.constant]
        varying = [(x, power) for x, power in factors if x.size > 1 and not x.constant]
        if len(varying) in (1, 2) and varying[0] == varying[-1] and varying[0][1] == 1:
            weight = math.prod((x.value[..., 0] ** float(power) for x, power in weights), start=np.ones(node.shape))
            sign = -1.0 if (weight <= 0).all() else 1.0
            shorten = self._group_residuals if self.weighing else self._compress
            if len(varying) == 1:
                if self.weighing and (total := self._weighted_total(varying[0][0], weight)):
                    self.taken_out += scalars
                    return self._scale(total, scalars)
            elif (roots := shorten(varying[0][0], np.sqrt(sign * weight))) is not None:
                self.taken_out += scalars
                # A scale that enters twice goes inside the square, which might otherwise overflow.
                for scalar in dict.fromkeys(scalars):
                    for _ in range(scalars.count(scalar) // 2):
                        roots = self._scale(roots, [scalar])
                odd = [scalar for scalar in dict.fromkeys(scalars) if scalars.count(scalar) % 2]
                return self._scale(tape.total(tape.map(np.multiply, roots, roots)), [*odd, (tape.constant(sign), 1)])
        left, right = node.operands
        if right.size == 1:
            self.taken_out.append((right, 1 if node.function is np.multiply else -1))
            return tape.map(node.settings[0], self.total(left), tape.reshape(right, ()))
        if left.size == 1 and node.function is np.multiply:
            self.taken_out.append((left, 1))
            return tape.map(np.multiply, self.total(right), tape.reshape(left, ()))
        return tape.total(node)

    def _scale(self, node: Node, scalars: list[tuple[Node, int]]) -> Node:
        for scalar, power in scalars:
            node = self.tape.map(np.multiply if power > 0 else np.divide, node, self.tape.reshape(scalar, ()))
        return node


def _is_nan(node: Node) -> bool:
    return node.constant and bool(np.isnan(node.value).all())


def _factors(node: Node, power: int = 1, depth: int = 6) -> list[tuple[Node, int]]:
    """What a product multiplies (power 1) and divides by (power -1)."""
    if node.size == 1 or not depth or node.function not in (np.multiply, np.divide):
        return [(node, power)]
    left, right = node.operands
    right_power = -power if node.function is np.divide else power
    return _factors(left, power, depth - 1) + _factors(right, right_power, depth - 1)
