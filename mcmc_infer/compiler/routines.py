"""Parts of a trace that are used as functions, such as the rates of an ODE and the body of a loop."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_infer.compiler.autodiff import differentiate
from mcmc_infer.compiler.graph import Node, Tape, ancestry, descendants, rewrite, signature
from mcmc_infer.compiler.native.expand import expand_functions, expand_products, expand_tables
from mcmc_infer.compiler.primitives import Primitives
from mcmc_infer.compiler.program import Program
from mcmc_infer.compiler.traced import Traced


def new_tape() -> Tape:
    tape = Tape(Primitives())
    tape.recording = False
    return tape


def join(tape: Tape, parts: Sequence[Any]) -> Any:
    """Nodes, traced arrays and data, flattened into one traced vector of floats. It is never empty."""
    nodes = [x if type(x) is Node else x.node if type(x) is Traced else tape.constant(x) for x in parts or [0.0]]
    joined = tape.apply("join", (), *nodes) if len(nodes) > 1 else tape.reshape(nodes[0], (nodes[0].size,))
    return Traced(tape, joined).astype(float, copy=False)


def split(vector: Traced, likes: Sequence[Any]) -> list[Any]:
    """The parts that `join` would have joined, each with the shape and type of a node or a traced array."""
    nodes = [x.node if type(x) is Traced else x for x in likes]
    starts = np.cumsum([0] + [x.size for x in nodes])
    parts = (vector.tape.take(vector.node, start + x.positions) for start, x in zip(starts, nodes, strict=False))
    kinds = [(x.value.dtype.type,) for x in nodes]
    casts = (
        x if kind == (np.float64,) else vector.tape.apply("cast", kind, x) for x, kind in zip(parts, kinds, strict=True)
    )
    return [Traced(vector.tape, node) for node in casts]


def substitute(tape: Tape, output: Node, new: dict[Node, Node]) -> Node:
    """The same operations as made the output, on other nodes in place of some."""
    for node in ancestry([output], lambda node: node not in new):
        if node not in new and node.operands:
            new[node] = tape.apply(node.operation, node.settings, *[new.get(x, x) for x in node.operands])
    return new.get(output, output)


def pull_back(output: Any, adjoint: Any, variable: Any) -> Any:
    """The gradient of `output` times `adjoint`, with respect to an input that `adjoint` does not depend on."""
    tape = variable.tape
    program = Program(tape, variable.node, {}, [np.sum(output * adjoint).node, tape.constant(0.0)])
    return Traced(tape, differentiate(program).results[-1])


class Routine:
    """One result as a function of some inputs, in elementwise operations where it can be. A call traces it again."""

    def __init__(self, inputs: Sequence[Traced], output: Traced) -> None:
        self.inputs, self.written = inputs, output

    @cached_property
    def output(self) -> Traced:
        tape, nodes = self.written.tape, [self.written.node]
        for rule in (expand_tables, expand_products):
            nodes = rewrite(tape, nodes, rule)
        return Traced(tape, nodes[0])

    @property
    def expanded(self) -> Node:
        """The output as a kernel would compute it."""
        return rewrite(self.output.tape, [self.output.node], expand_functions)[0]

    def __call__(self, *operands: Any) -> Any:
        return self._trace(self.output, operands)

    def as_written(self, *operands: Any) -> Any:
        """As a call, but with its tables and products whole."""
        return self._trace(self.written, operands)

    def _trace(self, output: Traced, operands: Sequence[Any]) -> Any:
        tape = operands[0].tape
        new = {x.node: operand.node for x, operand in zip(self.inputs, operands, strict=True)}
        return Traced(tape, substitute(tape, output.node, new))


def outline(
    tape: Tape,
    variables: Sequence[Node],
    output: Node,
    kind: Callable[..., Any],
    *settings: Hashable,
    own_arrays: bool = False,
) -> tuple[Any, list[Node], list[Node]]:
    """`kind(routine, *settings)`, made once for all outputs of this form, and this one's parameters and constants.

    The routine takes the `variables`, which are inputs, and then a vector of each of those. With `own_arrays`, it
    keeps for itself the constants that are more than one number.
    """
    moving = list(descendants(variables, [output]))
    reads = [x for node in moving for x in node.operands] + [output]
    places: dict[Node, Hashable] = {node: place for place, node in enumerate(moving)}
    parameters = list(dict.fromkeys(x for x in reads if x not in places and not x.constant))
    constants = [x for x in reads if x.constant and not (own_arrays and x.size > 1)]
    kept = dict.fromkeys(x for x in reads if x.constant and own_arrays and x.size > 1)
    places |= {node: place for place, node in enumerate(parameters, len(places))} | {x: x.value.tobytes() for x in kept}
    key = (kind, settings, *[x.shape for x in (*variables, output)], *map(signature, moving), *map(places.get, reads))
    if key not in tape.kernels:
        own = new_tape()
        examples = [*variables, join(tape, parameters).node, join(tape, constants).node]
        inputs = [Traced(own, own.input(x.value[..., 0])) for x in examples]
        new = dict(zip([*variables, *parameters], [*inputs[:-2], *split(inputs[-2], parameters)], strict=True))
        new |= {x: Traced(own, x) for x in kept}
        numbers = iter(split(inputs[-1], constants))
        for node in moving[len(variables) :]:
            operands = [(new[x] if x in new else next(numbers)).node for x in node.operands]
            new[node] = Traced(own, own.apply(node.operation, node.settings, *operands))
        tape.kernels[key] = kind(Routine(inputs, new[output] if output in new else next(numbers)), *settings)
    return tape.kernels[key], parameters, constants
