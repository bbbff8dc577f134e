"""Run a program as kernels in machine code, with NumPy doing between them whatever has no instructions."""

from collections.abc import Sequence

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import VIEWS, Node, source
from mcmc_infer.compiler.native.body import Body, Scratch
from mcmc_infer.compiler.native.code import LANES, Code
from mcmc_infer.compiler.native.kernel import SHARED_WORK, Kernel, as_rows, as_value, layout_of, link
from mcmc_infer.compiler.native.loops import is_native
from mcmc_infer.compiler.primitives import keep_freed_memory
from mcmc_infer.compiler.program import Arguments, Program, work
from mcmc_infer.threads import allowed_threads, share

LOOPED = 20  # elements for each operation, from which the time lies in loops
MOST_OPTIMISED = 3_000  # operations. The time to optimise grows faster than their number
SERIAL_ORDER = 100  # of a matrix, up to which LAPACK uses no threads of its own
LAPACK_WORK = 30  # how much slower it is there than a kernel, for the same count of elements
HELD_ELEMENTS, MOST_ELEMENTS = 2**18, 2**24  # of the arrays that pass between kernels and NumPy


class Runner:
    """`(n, d)` points to the `(n, m)` joined results of a program."""

    def __init__(self, program: Program) -> None:
        self.program = program
        keep_freed_memory()
        native = {node for node in program.steps if is_native(node)}
        stages, passed = _stages(program, native)
        code = Code()
        self.stages: list[Kernel | list[Node]] = []
        for nodes in stages:
            if nodes[0] in native:
                outputs = [node for node in nodes if node in passed]
                body = Body(nodes, set(outputs), Scratch())
                self.stages.append(Kernel(code, body.scratch, body.inputs, outputs, body.write, sum(map(work, nodes))))
            else:
                self.stages.append(nodes)
        kernels = [stage for stage in self.stages if isinstance(stage, Kernel)]
        link(
            code, kernels, optimise=LOOPED * len(native) < sum(x.work for x in kernels) and len(native) < MOST_OPTIMISED
        )
        # What kernels make lies in one block, so that only what NumPy reads or makes need be handled one by one.
        made = Scratch(node for kernel in kernels for node in kernel.outputs)
        by_numpy = {x for node in passed - native for x in node.operands} | {program.output}
        self.size, self.links = made.size, {kernel: _Links(kernel, made.slots, by_numpy) for kernel in kernels}
        self.constants = {node: node.value for node in passed if node.constant}
        held = sum(node.size for node in passed if node.operands and node is not program.output)
        # Few enough to stay in the cache; or else enough that BLAS does not read a large matrix for every few.
        blocks = max(HELD_ELEMENTS // (LANES * max(held, 1)), min(8, MOST_ELEMENTS // (LANES * max(held, 1))), 2)
        self.chunk = LANES * blocks
        # Where all that lies between kernels takes one point at a time on one core, chunks are shared among cores.
        between = [x for stage in self.stages if isinstance(stage, list) for x in stage if x.operation not in VIEWS]
        self.work = sum(x.work for x in kernels) + sum(
            work(x) * (1 if x.operation == "step" else LAPACK_WORK) for x in between
        )
        self.sharer = kernels[0] if kernels and between and all(map(_is_serial, between)) else None
        if self.sharer and allowed_threads() > 1:
            self.chunk = LANES * min(-(-SHARED_WORK // (LANES * self.work)), blocks)

    def __call__(self, points: Array, arguments: Arguments) -> Array:
        if not len(points):
            return np.empty((0, self.program.output.size))
        if len(points) > self.chunk:
            results = np.empty((len(points), self.program.output.size))

            def fill(part: int) -> None:
                rows = np.s_[part * self.chunk : (part + 1) * self.chunk]
                results[rows] = self(points[rows], arguments)

            parts = -(-len(points) // self.chunk)
            if self.sharer:
                self.sharer.share(fill, parts, self.work * self.chunk)
            else:
                share(fill, parts, 1)
            return results
        values = self.constants | self.program.argument_values(arguments) | {self.program.point: points.T}
        block = np.empty(len(points) * self.size)
        for stage in self.stages:
            if isinstance(stage, Kernel):
                self.links[stage].run(block, values, len(points))
                continue
            with np.errstate(all="ignore"):
                for node in stage:
                    values[node] = node.run(*[values[operand] for operand in node.operands])
        return values[self.program.output].T.copy()


def _is_serial(node: Node) -> bool:
    if node.operation == "step":
        return getattr(node.settings[0], "is_serial", False)
    return node.operation == "linalg" and node.operands[0].shape[-1] <= SERIAL_ORDER


class _Links:
    """Where a kernel's inputs and outputs lie. In the block, each value has its points one after another."""

    def __init__(self, kernel: Kernel, slots: dict[Node, int], by_numpy: set[Node]) -> None:
        self.kernel = kernel
        self.layouts = np.array([(8 * slots.get(x, 0), 8, 8 * x.size) for x in (*kernel.inputs, *kernel.outputs)])
        self.given = [(row, node) for row, node in enumerate(kernel.inputs) if node not in slots]
        self.wanted = [(slots[node], node) for node in kernel.outputs if node in by_numpy]

    def run(self, block: Array, values: dict[Node, Array], count: int) -> None:
        layouts, arrays = self.layouts.copy(), [block]
        layouts[:, 0] = layouts[:, 0] * count + block.ctypes.data
        for row, node in self.given:
            arrays.append(as_rows(values[node], node))
            layouts[row] = layout_of(arrays[-1])
        self.kernel.run(layouts, count, arrays)
        for start, node in self.wanted:
            values[node] = as_value(
                block[start * count : (start + node.size) * count].reshape(count, node.size).T, node
            )


def _stages(program: Program, native: set[Node]) -> tuple[list[list[Node]], set[Node]]:
    """Kernels and NumPy's steps alternately, and the nodes that exist as arrays. A kernel reads through any view."""

    def reads(node: Node) -> Sequence[Node]:
        return [source(operand) for operand in node.operands] if node in native else node.operands

    readers: dict[Node, list[Node]] = {program.output: []}
    for node in reversed(program.steps):
        if node in readers:
            for operand in reads(node):
                readers.setdefault(operand, []).append(node)
    steps = [node for node in program.steps if node in readers]
    depth: dict[Node, int] = {}  # even for kernels
    for node in steps:
        earliest = max(depth.get(operand, 0) for operand in reads(node))
        depth[node] = earliest + (earliest % 2 == (node in native))
    for node in reversed(steps):  # an array is computed late, by the kernel that reads it
        if node in native and node.function and node.size > 1 and readers[node]:
            depth[node] = min(depth[reader] for reader in readers[node]) // 2 * 2
    stages: dict[int, list[Node]] = {}
    for node in steps:
        stages.setdefault(depth[node], []).append(node)
    passed = {
        node
        for node, its in readers.items()
        if node not in native or node is program.output or any(depth[reader] != depth[node] for reader in its)
    }
    held_in_code = {node for node, its in readers.items() if node.constant and all(x in native for x in its)}
    return [stages[level] for level in sorted(stages)], passed - held_in_code
