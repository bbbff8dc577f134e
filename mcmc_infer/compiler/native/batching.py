"""Turn the like operations of an unrolled loop, such as one over subjects or countries, into operations on arrays.

Operations at one depth cannot depend on each other, so those of a kind become one, as in dynamic batching (Looks et al.
2017). Rearrangements are not carried out at all: each value is kept as the addresses of its elements.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import VIEWS, Node, Tape, ancestry
from mcmc_infer.compiler.program import Program, is_smooth

FEWEST_OPERATIONS = 1_000  # fewer compile quickly, and run quicker in registers
GAIN = 2  # by which their number must fall
LARGEST = 100  # elements of an operation that is batched
SHIFT = 32  # an address is the number of a node, and then these bits for a position in it


def batch_operations(program: Program) -> Program:
    """An equal program, with far fewer operations, or else the same one."""
    if len(program.steps) < FEWEST_OPERATIONS or not all(node.size for node in program.nodes):
        return program
    depths: dict[Node, int] = defaultdict(int)
    groups: dict[tuple[int, Hashable], list[Node]] = defaultdict(list)
    # Nodes whose gradients differ in how they treat 0 × NaN stay apart.
    roles = (program.always_read(), program.dropping(), set(ancestry(program.results, is_smooth)))
    steps = [node for node in ancestry(program.results) if node.operands]
    for node in steps:
        depths[node] = max(depths[x] for x in node.operands) + (not _only_moves(node))
        if not _only_moves(node):
            groups[depths[node], _kind(node, roles)].append(node)
    if 2 * GAIN * len(groups) > len(steps):
        return program
    memory = _Memory(program.tape)
    with np.errstate(all="ignore"):
        for key in sorted(groups, key=lambda key: key[0]):
            memory.compute(groups[key])
        batched = replace(program, results=[memory.gather(memory.locate(x)) for x in program.results])
        return batched if GAIN * len(batched.steps) <= len(steps) else program


def _only_moves(node: Node) -> bool:
    joins_alike = node.operation == "join" and all(x.value.dtype == node.value.dtype for x in node.operands)
    return joins_alike or node.operation in VIEWS


def _kind(node: Node, roles: tuple[set[Node], ...]) -> Hashable:
    """Equal for operations that can be made as one."""
    is_sum = node.is_sum and node.operands[0].value.dtype.kind == "f"
    is_map = isinstance(node.function, np.ufunc) or node.function is np.where
    if not (is_sum or is_map) or max(node.size, node.operands[0].size) > LARGEST:
        return node
    return node.function, *[x.value.dtype for x in node.operands], *[node in role for role in roles]


class _Memory:
    """The new nodes, and where among them the elements of the old ones lie."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.nodes: list[Node] = []
        self.addresses: dict[Node, Array] = {}

    def locate(self, node: Node) -> Array:
        """The addresses of an old node's elements."""
        if node not in self.addresses:
            for x in ancestry([node], lambda x: x not in self.addresses):
                if x not in self.addresses:
                    parts = [self.addresses[operand][..., None] for operand in x.operands]
                    self.addresses[x] = x.run(*parts)[..., 0] if parts else self._hold(x)
        return self.addresses[node]

    def gather(self, addresses: Array) -> Node:
        distinct, places = np.unique(addresses, return_inverse=True)
        numbers, positions = np.divmod(distinct, 1 << SHIFT)
        if numbers[0] == numbers[-1]:
            return self.tape.take(self.nodes[numbers[0]], np.asarray(positions[places]))
        cuts = np.flatnonzero(np.diff(numbers)) + 1
        owners = zip(numbers[np.append(0, cuts)], np.split(positions, cuts), strict=True)
        parts = [self.tape.take(self.nodes[number], part) for number, part in owners]
        return self.tape.take(self.tape.apply("join", (), *parts), places)

    def compute(self, members: list[Node]) -> None:
        tape, first = self.tape, members[0]
        if len(members) == 1:
            operands = [self.gather(self.locate(x)) for x in first.operands]
            self.addresses[first] = self._hold(tape.apply(first.operation, first.settings, *operands))
            return
        looped = [x.operands[0] if x.is_sum else x for x in members]
        # The members take turns, so that no addition to a sum waits for the one before.
        order = np.argsort(np.concatenate([x.positions.ravel() for x in looped]), kind="stable")
        operands = []
        for own in zip(*[x.operands for x in members], strict=True):
            parts = [np.broadcast_to(self.locate(x), like.shape).ravel() for x, like in zip(own, looped, strict=True)]
            addresses = np.concatenate(parts)[order]
            operands.append(self.gather(addresses[0] if not first.is_sum and np.ptp(addresses) == 0 else addresses))
        ends = np.cumsum([x.size for x in members])
        if first.is_sum:
            targets = [
                np.broadcast_to(np.expand_dims(x.positions + (end - x.size), x.settings[1]), like.shape).ravel()
                for x, like, end in zip(members, looped, ends, strict=True)
            ]
            held = self._hold(tape.apply("scatter", (np.concatenate(targets)[order], int(ends[-1])), *operands))
        else:
            held = np.broadcast_to(self._hold(tape.apply("map", first.settings, *operands)), order.shape)[
                np.argsort(order)
            ]
        for member, part in zip(members, np.split(held, ends[:-1]), strict=True):
            self.addresses[member] = part.reshape(member.shape)

    def _hold(self, node: Node) -> Array:
        self.nodes.append(node)
        return np.asarray(node.positions + ((len(self.nodes) - 1) << SHIFT))
