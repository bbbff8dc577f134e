"""Whole leapfrog trajectories in machine code, around a kernel that gives a log density's terms and their gradient.

Each block of walkers runs from start to end without Python, and blocks run on different cores. Lanes are independent,
so a walker's bits depend neither on its companions nor on the number of cores.
"""

import ctypes
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.autodiff import WEIGHT
from mcmc_infer.compiler.native.code import LANES, Code, Value
from mcmc_infer.compiler.native.flow import FLOW_OPERANDS, VECTORS, FlowCode, flow_tables
from mcmc_infer.compiler.native.kernel import Kernel, aligned, copy_in, copy_out, link
from mcmc_infer.compiler.native.matrices import Matrix, multiply
from mcmc_infer.compiler.orbits import Orbits, Whitening
from mcmc_infer.compiler.program import Arguments, Program

TERMS = 3
# The vectors of a block's memory. Then come the point, gradient, momentum and point before; the energies; the path;
# and room to work.
KICK, DRIFT, STEPS, TAKEN, SPEED, LIMIT, FIRST_TERM = range(7)
POINT = FIRST_TERM + TERMS
BOUT_WORK = 2**28  # elements, after which Python gets a turn, to notice an interrupt
PYTHON_WORK = 2**18  # elements that a block could touch while Python took one step
POINTERS, SIZES = 8, 10  # that the machine code takes


class Leapfrog:
    """Integrates under the gradient of a `program` that is a single `kernel`."""

    def __init__(self, program: Program, kernel: Kernel) -> None:
        self.kernel, self.dimension = kernel, program.point.size
        self._slots = kernel.slots[program.point], kernel.slots[program.output]
        self._arguments = {name: kernel.slots[x] for name, x in program.arguments.items() if x in kernel.inputs}
        self._sizes = {name: program.arguments[name].size for name in self._arguments}

    def suits(self, groups: Sequence[tuple[Whitening, Array]]) -> bool:
        """Whether to give each group its own blocks costs less than Python would."""
        sizes = [len(rows) for _, rows in groups]
        return (sum(map(_blocks, sizes)) - _blocks(sum(sizes))) * self.kernel.work < PYTHON_WORK

    def __call__(
        self,
        arguments: Arguments,
        groups: Sequence[tuple[Whitening, Array]],
        flow: Sequence[Array],
        start: Sequence[Array],
        kick: Array,
        drift: Array,
        steps: Array,
        keep: Array,
        limit: float,
    ) -> tuple[Orbits, int]:
        """The orbits from the terms, points, gradient and momentum in `start`, and the gradients that they took.

        Each of the `groups` is a whitening and the walkers that it applies to. `flow` is empty, or holds the
        arrays of a flow from the points to those of the kernel.
        """
        d, count, longest = self.dimension, len(steps), int(steps.max())
        energies = POINT + 4 * d
        path = energies + longest + 1
        end = path + d * len(keep)
        if any(whitening.dimension != d for whitening, _ in groups):
            raise ValueError(f"A trajectory in {d} dimensions was given a metric in others.")
        # A block's walkers are consecutive rows. Long trajectories go first, and together.
        order = np.concatenate([rows[np.argsort(-steps[rows], kind="stable")] for _, rows in groups])
        rows = slice(None) if (order == np.arange(count)).all() else order
        table, settings = np.empty((count, end)), np.zeros((count, FIRST_TERM))
        settings[:, KICK], settings[:, DRIFT], settings[:, STEPS], settings[:, LIMIT] = kick, drift, steps, limit
        np.concatenate([part[rows] for part in (settings, *start)], axis=1, out=table[:, : POINT + 3 * d])
        layout, blocks, last = np.array([table.ctypes.data, 8, 8 * end], np.int64), [], 0
        for whitening, members in groups:
            first, last = last, last + len(members)
            blocks += [(whitening, row, last) for row in range(first, last, LANES)]
        kept = np.full(longest + 1, -1, np.int64)
        kept[keep] = np.arange(path, end, d)
        arguments = arguments | {WEIGHT: np.array(1.0)}
        values = [(slot, arguments[name].reshape(self._sizes[name], 1)) for name, slot in self._arguments.items()]
        tables, integrator = flow_tables(flow, d) if flow else [], _compiled(bool(flow))

        def run(first: int, stop: int, index: int, table: Array = table) -> None:  # which must outlive an interrupt
            (scratch, address), (whitening, *walkers) = self.kernel.scratch(), blocks[index]
            for slot, value in values:
                scratch[slot : slot + len(value)] = value
            rank = len(whitening.first)
            memory = aligned(end + 2 * d + rank + VECTORS * d * bool(flow), LANES)
            pointers = self.kernel.body, address, *[x.ctypes.data for x in (memory, layout, kept)], *whitening.addresses
            sizes = *self._slots, d, rank, whitening.dense, end, *walkers, first, stop
            integrator.function(
                *pointers, *sizes, *([*(x.ctypes.data for x in tables), len(tables[0])] if flow else ())
            )

        work = self.kernel.work + 8 * d + groups[0][0].first.size // 2
        bout = max(BOUT_WORK // work, 1)
        for first in range(1, longest + 1, bout):
            stop = min(first + bout, longest + 1)
            self.kernel.share(partial(run, first, stop), len(blocks), LANES * work * (stop - first))
        found = table[np.argsort(order)] if rows is order else table
        points, gradient, momentum, before = found[:, POINT:energies].reshape(count, 4, d).swapaxes(0, 1)
        visited = found[:, path:].reshape(count, len(keep), d).swapaxes(0, 1)
        ends = found[:, FIRST_TERM:POINT], points, gradient, momentum
        return Orbits(*ends, found[:, energies:path].T, before, found[:, SPEED], visited), int(found[:, TAKEN].sum())


def _blocks(walkers: int) -> int:
    return -(-walkers // LANES)


class _Integrator:
    """The machine code, which serves every model."""

    def __init__(self, with_flow: bool) -> None:
        self.code, self._kinds = Code(), ["ptr"] * POINTERS + ["i64"] * SIZES + FLOW_OPERANDS * with_flow
        self.code.define("leapfrog", _write, *self._kinds)
        link(self.code, [self], optimise=True)

    def link(self, engine: Any) -> None:
        signature = ctypes.CFUNCTYPE(
            None, *[ctypes.c_void_p if kind == "ptr" else ctypes.c_int64 for kind in self._kinds]
        )
        self._engine, self.function = engine, signature(engine.get_function_address("leapfrog"))


_compiled = cache(_Integrator)


def _write(*operands: Value) -> None:
    """Steps `first` to `stop` of one block. A lane that has ended or been stopped keeps its point."""
    body, scratch, block, layout, kept, scales, inward, outward = operands[:POINTERS]
    input_slot, output_slot, d, rank, dense, end, walker, walkers, first, stop = operands[POINTERS:][:SIZES]
    code, own, model = body.code, Matrix(block, 1), Matrix(scratch, 1)
    is_first = first.binary("icmp eq", 1, "i1")
    copy_in(layout, block, code.write("i64", f"select {is_first}, {d * 3 + POINT}, {end}"), walker, walkers)
    point, gradient, momentum, before, energies = (own.at(d * index + POINT) for index in range(5))
    force, extra, projection = (own.at(d * index + end) for index in range(3))
    kick, drift, limit = map(own.load, (KICK, DRIFT, LIMIT))
    scale, zero = Matrix(scales, 1, 0, "double"), code.literal(0.0)
    tables = operands[POINTERS + SIZES :]
    flow = FlowCode(tables, d, projection.at(rank)) if tables else None
    is_dense, is_low_rank = dense.binary("icmp ne", 0, "i1"), dense.binary("icmp eq", 0, "i1")

    def stretch(x: Matrix, matrix: Value) -> None:
        """Leave in `extra` the product with a dense `matrix`, or what a low-rank one adds to `x`."""
        with code.when(is_dense):
            multiply(extra, Matrix(matrix, d, 1, "double"), x, d, d)
        with code.when(is_low_rank):
            multiply(projection, Matrix(inward, d, 1, "double"), x, rank, d)
            multiply(extra, Matrix(outward, rank, 1, "double"), projection, d, rank)

    def stretched(x: Matrix, index: Value) -> Value:
        return is_dense.choose(extra.load(index), extra.load(index) + x.load(index))

    def half_kick(going: Value) -> Value:
        """Returns the squared momentum."""
        with code.count(d, [zero]) as (index, squares):
            kicked = going.choose(momentum.load(index) + force.load(index) * kick, momentum.load(index))
            momentum.store(kicked, index)
            squares[0] = kicked.intrinsic("fmuladd", kicked, squares[0])
        return squares[0]

    def whiten(source: Matrix) -> None:
        with code.count(d) as (index, _):
            gradient.store(source.load(index), index)
            force.store(source.load(index) * scale.load(index), index)
        stretch(force, inward)
        with code.count(d) as (index, _):
            force.store(stretched(force, index), index)

    def energy(squared_momentum: Value) -> Value:
        prior, jacobian, likelihood = (own.load(FIRST_TERM + term) for term in range(TERMS))
        return squared_momentum * 0.5 - (prior + jacobian + likelihood)

    whiten(gradient)
    with code.when(is_first):
        energies.store(energy(half_kick(zero.mask())))
    with code.count(stop, start=first) as (step, _):
        going = own.load(TAKEN).compare("olt", own.load(STEPS))
        energies.store(energies.load(step - 1), step)
        with code.when(going.any()):
            own.store(own.load(TAKEN) + going.real(), TAKEN)
            own.store(going.choose(half_kick(going), own.load(SPEED)), SPEED)
            stretch(momentum, outward)
            with code.count(d) as (index, _):
                old = point.load(index)
                new = going.choose(old + stretched(momentum, index) * drift * scale.load(index), old)
                before.store(going.choose(old, before.load(index)), index)
                point.store(new, index)
                model.store(new, input_slot + index)
            log_jacobian = flow.forward(point, model.at(input_slot)) if flow else None
            code.call_at("void", body, scratch)
            for term in range(TERMS):
                own.store(model.load(output_slot + term), FIRST_TERM + term)
            source = model.at(output_slot + TERMS)
            if flow:
                own.store(own.load(POINT - 1) + log_jacobian, POINT - 1)  # the last term is the Jacobian
                source = flow.pull_back(source)
            whiten(source)
            reached = energy(half_kick(going))
            stable = (reached - energies.load()).intrinsic("fabs").compare("olt", limit)
            energies.store(going.choose(stable.choose(reached, np.inf), energies.load(step)), step)
            own.store(stable.choose(own.load(STEPS), 0.0), STEPS)
        place = code.load("i64", kept, step)
        with code.when(place.binary("icmp sge", 0, "i1")), code.count(d) as (index, _):
            own.store(point.load(index), place + index)
    copy_out(layout, block, end, walker, walkers)
