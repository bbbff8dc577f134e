"""A function of NumPy batches in machine code. Importing this module loads LLVM."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import Node
from mcmc_infer.compiler.machine import require_executable_memory
from mcmc_infer.compiler.native.body import Scratch
from mcmc_infer.compiler.native.code import LANES, REAL, Code, Value
from mcmc_infer.threads import allowed_threads, share

SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
SHARED_WORK = 2**21  # elements for each thread, from which it is worth waking
MOST_SCRATCH = 2**24  # vectors of all threads together: a gigabyte


class Kernel:
    """Copies each block of points into a scratch array, does what `write` wrote, and copies the results out.

    Lanes are independent, so a point's bits depend neither on its batch nor on the number of threads.
    """

    def __init__(
        self,
        code: Code,
        scratch: Scratch,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        write: Callable[[Code, Value], None],
        work: int,
    ) -> None:
        self.code, self.inputs, self.outputs, self.work = code, inputs, outputs, work
        self.name = f"kernel{len(code.functions)}"
        self._own = threading.local()  # each thread's scratch array

        def blocks(layouts: Value, memory: Value, start: Value, stop: Value) -> None:
            def copy(mover: Callable[..., None], nodes: Sequence[Node], first: int) -> None:
                for position, node in enumerate(nodes, first):
                    layout = code.offset("i64", layouts, 3 * position)
                    slot, size = code.offset(REAL, memory, scratch.slots[node]), code.literal(node.size, "i64")
                    code.share(mover, layout, slot, size, block, stop, kind="void")

            with code.count(stop, start=start, step=code.lanes) as (block, _):
                copy(copy_in, inputs, 0)
                code.call("void", f"{self.name}_body", memory)
                copy(copy_out, outputs, len(inputs))

        code.define(f"{self.name}_body", lambda memory: write(code, memory), "ptr")
        code.define(self.name, blocks, "ptr", "ptr", "i64", "i64")
        self.slots, self._size = scratch.slots, scratch.size

    def link(self, engine: Any) -> None:
        self._engine = engine  # it owns the machine code
        self._function = SIGNATURE(engine.get_function_address(self.name))
        self.body = engine.get_function_address(f"{self.name}_body")  # a function of the scratch memory

    def __call__(self, operands: Sequence[Array], count: int) -> list[Array]:
        """Operands have a last axis of length `count` or one. Results have theirs outermost in memory."""
        if not all(x.shape[-1] in (1, count) for x in operands):
            raise ValueError(f"A kernel was given operands that are not of {count} points.")
        results = [np.empty((count, node.size)).T for node in self.outputs]
        arrays = [as_rows(x, node) for node, x in zip(self.inputs, operands, strict=True)] + results
        self.run(np.array(list(map(layout_of, arrays)), np.int64), count, arrays)
        return [as_value(result, node) for node, result in zip(self.outputs, results, strict=True)]

    def run(self, layouts: Array, count: int, arrays: Any) -> None:
        """On the memory of the `arrays`, with a row of `layouts` for each input and output."""
        lanes = self.code.lanes
        size = lanes * max(SHARED_WORK // (lanes * max(self.work, 1)), 1)

        def run(part: int, arrays: Any = arrays) -> None:  # which must outlive an interrupt
            self._function(layouts.ctypes.data, self.scratch()[1], part * size, min((part + 1) * size, count))

        self.share(run, -(-count // size), count * self.work // -(-count // size))

    def share(self, task: Callable[[int], None], parts: int, work: int) -> None:
        """Do each part of a task, which touches `work` elements, on as many threads as are worth waking."""
        threads = min(parts, parts * work // SHARED_WORK, MOST_SCRATCH // self._size)
        share(task, parts, min(threads, self._threads) if threads > 1 else 1)

    def scratch(self) -> tuple[Array, int]:
        """This thread's scratch array, and its address."""
        if not hasattr(self._own, "scratch"):
            array = aligned(self._size, self.code.lanes)
            self._own.scratch = array, array.ctypes.data
        return self._own.scratch

    @cached_property
    def _threads(self) -> int:
        return allowed_threads()


def aligned(rows: int, count: int) -> Array:
    """An empty array whose rows are whole vectors."""
    width = -(-count // LANES) * LANES
    block = np.empty(rows * width + 2 * LANES)
    return block[-block.ctypes.data % (16 * LANES) // 8 :][: rows * width].reshape(rows, width)


def as_rows(value: Array, node: Node) -> Array:
    return np.asarray(value, dtype=float).reshape(node.size, value.shape[-1])


def as_value(rows: Array, node: Node) -> Array:
    if node.value.dtype.kind != "f":
        with np.errstate(invalid="ignore"):  # NaN as an integer
            rows = rows.astype(node.value.dtype)
    return rows.reshape(*node.shape, rows.shape[-1])


def layout_of(rows: Array) -> tuple[int, int, int]:
    """Its address, and the bytes between its elements and between its points."""
    return rows.ctypes.data, rows.strides[0], rows.strides[1] * (rows.shape[1] > 1)


def link(code: Code, kernels: Sequence[Any], optimise: bool) -> None:
    """Compile for this processor. To `optimise` takes three times as long, and pays only in loops."""
    require_executable_memory()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=int(optimise), jit=True
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(code)), machine)
    engine.finalize_object()
    for kernel in kernels:
        kernel.link(engine)


def _lanes(layout: Value, block: Value, stop: Value) -> tuple[list[Value], Value]:
    """Where each lane's point starts, and the bytes between its elements. Lanes past the end repeat the last point."""
    code = layout.code
    address, element_stride, point_stride = (code.load("i64", layout, field) for field in range(3))
    points = [code.call("i64", "llvm.smin.i64", block + lane, stop - 1) for lane in range(code.lanes)]
    return [address + point * point_stride for point in points], element_stride


def copy_in(layout: Value, slot: Value, size: Value, block: Value, stop: Value) -> None:
    code, (starts, element_stride) = layout.code, _lanes(layout, block, stop)
    with code.count(size) as (index, _):
        vector = Value(code, REAL, "poison")
        for lane, start in enumerate(starts):
            number = code.load("double", (start + index * element_stride).convert("inttoptr", "ptr"), 0)
            vector = code.write(REAL, f"insertelement {vector}, {number}, i64 {lane}")
        code.store(vector, slot, index)


def copy_out(layout: Value, slot: Value, size: Value, block: Value, stop: Value) -> None:
    code, (starts, element_stride) = layout.code, _lanes(layout, block, stop)
    with code.count(size) as (index, _):
        for lane, start in enumerate(starts):
            number = code.load("double", slot, index * code.lanes + lane)
            code.store(number, (start + index * element_stride).convert("inttoptr", "ptr"), 0)
