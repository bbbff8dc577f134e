"""A recorded function, and what can be read off it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import Node, Rule, Tape, ancestry, rewrite

# Their derivatives are never NaN.
HARMLESS = frozenset({np.add, np.subtract, np.negative, np.where, np.maximum, np.minimum})
# They take as long as many additions, as do SciPy's functions.
SLOW = frozenset(
    {np.power, np.cbrt, np.expm1, np.remainder, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh}
    | {np.arcsin, np.arccos, np.arctan, np.arctan2, np.arcsinh, np.arccosh, np.arctanh}
)
STEPS = frozenset({np.floor, np.ceil, np.rint, np.trunc, np.floor_divide, np.sign, np.heaviside})

# Named arrays that are the same for every point of a batch. Their values may change between calls without recompiling.
Arguments = dict[str, Array]


@dataclass
class Program:
    """A recorded function of a point and some arguments, with any number of results."""

    tape: Tape
    point: Node
    arguments: dict[str, Node]
    results: list[Node]

    @cached_property
    def output(self) -> Node:
        """The results, flattened and joined."""
        joined = self.tape.apply("join", (), *self.results)
        return joined if joined.value.dtype == np.float64 else self.tape.apply("cast", (np.float64,), joined)

    @cached_property
    def nodes(self) -> Sequence[Node]:
        return ancestry([self.output])

    @cached_property
    def steps(self) -> list[Node]:
        return [node for node in self.nodes if node.operands]

    @cached_property
    def elements(self) -> int:
        return sum(map(work, self.steps))

    @property
    def solves_ode(self) -> bool:
        return any(map(is_solve, self.steps))

    def argument_values(self, arguments: Arguments) -> dict[Node, Any]:
        return {node: arguments[name][..., None] for name, node in self.arguments.items()}

    def rewritten(self, rule: Rule) -> "Program":
        return replace(self, results=rewrite(self.tape, self.results, rule))

    def falling_back_if(self, conditions: Sequence[Node]) -> "Program":
        """The program with NaN for every result where any element of a condition holds: a plain call must decide."""
        tape = self.tape
        if not (conditions := [x for x in conditions if not x.constant or x.value.any()]):
            return self
        failed = tape.apply("along", ("any", (0,)), tape.apply("join", (), *conditions))
        flag = tape.map(np.where, failed, tape.constant(np.nan), tape.constant(0.0))
        return replace(self, results=[tape.map(np.add, result, flag) for result in self.results])

    def dropping(self) -> set[Node]:
        """Each `where` that may drop a value for a number."""
        revived = set(ancestry(node for node in self.steps if node.function is np.exp))  # as -inf is, in a mixture
        return {node for node in self.steps if node.function is np.where and (node in revived or not node.is_check)}

    def always_read(self) -> set[Node]:
        """The values that reach the results otherwise than by a comparison, or a `where` that may drop them."""
        read, dropping = {self.output}, self.dropping()
        for node in reversed(self.steps):
            if node in read and node.value.dtype.kind == "f" and node not in dropping:
                read.update(node.operands)
        return read

    def in_branches(self) -> set[Node]:
        """Elementwise operations whose result is not always read, and whose derivative may be NaN."""
        always_read = self.always_read()
        numbers = ancestry([self.output], lambda node: node.value.dtype.kind == "f")
        candidates = (node for node in numbers if node.function and node.value.dtype.kind == "f")
        return {node for node in candidates if node not in always_read and node.function not in HARMLESS}

    def stepped_coordinates(self, index: int) -> Array:
        """The coordinates on which `results[index]` depends only through step functions, which have no gradient."""
        result = self.results[index]
        checks = {node.operands[0] for node in ancestry([result]) if node.is_check}
        read = self._coordinates_read(result, lambda node: node not in checks)
        return np.flatnonzero(read & ~self._coordinates_read(result, is_smooth))

    def _coordinates_read(self, result: Node, within: Callable[[Node], bool]) -> Array:
        read = np.zeros(self.point.size, dtype=bool)
        held = {self.point: self.point.positions[:, None]}
        for node in filter(within, ancestry([result], within)):
            if node.operation in ("slice", "take", "reshape") and node.operands[0] in held:
                held[node] = node.run(held[node.operands[0]])
            else:
                for operand in node.operands:
                    read[held.get(operand, [])] = True
        return read


def is_solve(node: Node) -> bool:
    return node.operation == "step" and node.settings[0].solves_ode


def is_smooth(node: Node) -> bool:
    return not node.constant and node.value.dtype.kind == "f" and node.function not in STEPS


def work(node: Node) -> int:
    """Elements touched. Those of a matrix count for less, since BLAS handles many at once."""
    if node.operation == "step":
        return node.settings[0].work(node)
    if node.operation == "project":
        return node.size * (1 + node.settings[0].shape[1] // 8)
    if node.operation in ("linalg", "matmul", "substitute"):
        return node.operands[0].size * (8 + node.operands[-1].shape[-1] // 8)
    if node.operation in ("reshape", "slice", "broadcast"):
        return 0
    special = node.function is not None and (node.function in SLOW or not hasattr(np, node.function.__name__))
    return max(node.size, node.operands[0].size) * (20 if special else 1)
