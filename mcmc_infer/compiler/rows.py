"""Do to each row of an array what a trace did to one value, as `jax.vmap` does; and solve problems in stacks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from mcmc_infer.compiler.graph import Node, descendants, signature
from mcmc_infer.compiler.program import Program
from mcmc_infer.compiler.routines import join, split
from mcmc_infer.compiler.traced import Traced

MOVES = ("reshape", "broadcast", "transpose", "slice", "take")
BROADCASTING = ("map", "cast", "search", "matmul", "substitute", "linalg")


def over_rows(outputs: Sequence[Node], rows: dict[Node, Traced]) -> list[Any]:
    """The outputs with a first axis, along which each input takes its `rows`. May raise `NotImplementedError`."""
    first, new = next(iter(rows.values())), dict[Node, Any](rows)
    for node in list(descendants(rows, outputs))[len(rows) :]:
        operands = [new[x] if x in new else Traced(first.tape, x)[None] for x in node.operands]
        new[node] = _of_rows(node, operands, len(first)).reshape(len(first), *node.shape)
    return [np.broadcast_to(new.get(x, Traced(first.tape, x)), (len(first), *x.shape)) for x in outputs]


def _of_rows(node: Node, operands: list[Any], count: int) -> Any:
    """Each operand has a first axis, of length one if it is the same for all rows."""
    operation, settings, x = node.operation, node.settings, operands[0]

    def starts(size: int, rank: int) -> Any:
        return size * np.arange(count).reshape(-1, *[1] * rank)

    if operation in BROADCASTING:
        rank = max(y.ndim for y in operands)
        aligned = [y.reshape(len(y), *[1] * (rank - y.ndim), *y.shape[1:]) for y in operands]
        return x.apply(operation, settings, *aligned)
    if operation in MOVES:
        return x.ravel()[node.run(node.operands[0].positions[..., None])[..., 0] + starts(x[0].size, len(node.shape))]
    if operation == "along":
        name, axes = settings
        return x.apply(operation, (name, axes + 1 if type(axes) is int else tuple(axis + 1 for axis in axes)), x)
    if operation == "project":
        return x @ settings[0].T if x.ndim == 2 else settings[0] @ x
    if operation == "scatter":
        return x.apply(operation, ((settings[0] + starts(node.size, 1)).ravel(), count * node.size), x.ravel())
    if operation == "lookup":
        places = operands[1] + starts(x[0].size, len(node.shape)) if len(x) > 1 else operands[1]
        return x.apply(operation, (), x.ravel(), places)
    whole: list[Any] = [np.broadcast_to(y, (count, *y.shape[1:])) for y in operands]
    if operation == "join":
        return np.concatenate([y.reshape(count, -1) for y in whole], axis=1)
    if is_stack(node):
        return x.apply(operation, settings, *[y.reshape(-1, *y.shape[2:]) for y in whole])
    raise NotImplementedError


def is_stack(node: Node) -> bool:
    """Whether it solves independent problems, one for each row of its operands."""
    return node.operation == "step" and getattr(node.settings[0], "stacks", node.settings[0].solves_ode)


def stack_solves(program: Program) -> Program:
    """An equal program, in which solves of one form that do not wait for each other fill the lanes together."""
    tape, depth, new = program.tape, dict[Node, int](), dict[Node, Node]()
    for node in program.steps:  # odd for a solve
        earliest = max(depth.get(operand, 0) for operand in node.operands)
        depth[node] = earliest + earliest % 2 + is_stack(node)
    for level, nodes in groupby(sorted(program.steps, key=depth.__getitem__), depth.__getitem__):
        stacks: dict[Any, list[Node]] = {}
        for node in nodes:
            if level % 2:
                stacks.setdefault(signature(node), []).append(node)
            else:
                new[node] = tape.apply(node.operation, node.settings, *[new.get(x, x) for x in node.operands])
        for stack in stacks.values():
            columns = zip(*[[new.get(x, x) for x in node.operands] for node in stack], strict=True)
            operands = [tape.reshape(join(tape, x).node, (len(x) * x[0].shape[0], *x[0].shape[1:])) for x in columns]
            paths = Traced(tape, tape.apply("step", stack[0].settings, *operands))
            new.update(zip(stack, (path.node for path in split(paths, stack)), strict=True))
    return replace(program, results=[new.get(x, x) for x in program.results])
