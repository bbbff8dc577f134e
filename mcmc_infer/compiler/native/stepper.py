"""A kernel that integrates an ODE past each output time, and interpolates the solution there."""

from collections.abc import Sequence

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.graph import Node, descendants
from mcmc_infer.compiler.native.body import Body, Scratch
from mcmc_infer.compiler.native.code import LANES, REAL, Code, Value
from mcmc_infer.compiler.native.kernel import Kernel, link
from mcmc_infer.compiler.native.loops import VIEWS, is_native
from mcmc_infer.compiler.program import work

TYPICAL_STEPS = 100


class Stepper:
    """`following` and `sample` are functions of the inputs `state`, whose first element is the clock, and `time`.

    A point that has arrived must be left as it is by `following`, and one that fails must set its clock to NaN or inf.
    It is called with the first state, the times, and then the values of `reads`. Raises `NotImplementedError`
    with any node that has no instructions.
    """

    def __init__(self, state: Node, time: Node, following: Node, sample: Node, times: int) -> None:
        self._state, self._time, self._following, self._sample = state, time, following, sample
        self._times, self._samples = (
            Node("input", (), (), np.empty((*shape, 1))) for shape in ((times,), (times, sample.size))
        )
        self._scratch = Scratch([state, time, self._times, self._samples])
        step, interpolation = (_moving(result, [state, time]) for result in (following, sample))
        self._step = Body(step, {following}, self._scratch)
        self._interpolate = Body(interpolation, {sample}, self._scratch)
        self.reads = [x for x in dict.fromkeys(self._step.inputs + self._interpolate.inputs) if x not in (state, time)]
        self.work = TYPICAL_STEPS * sum(map(work, step)) + times * sum(map(work, interpolation))
        code = Code(2 * LANES)  # each instruction of a step waits for the last, so a second vector is all but free
        inputs = [state, self._times, *self.reads]
        self._kernel = Kernel(code, self._scratch, inputs, [self._samples], self._write, self.work)
        link(code, [self._kernel], optimise=True)

    def __call__(self, *operands: Array) -> Array:
        return self._kernel(operands, max(operand.shape[-1] for operand in operands))[0]

    def _write(self, code: Code, memory: Value) -> None:
        slots = self._scratch.slots

        def copy(source: Node, destination: Value | int) -> None:
            with code.count(source.size) as (index, _):
                code.store(code.load(REAL, memory, index + slots[source]), memory, index + destination)

        def any_behind() -> Value:
            behind = code.load(REAL, memory, slots[self._state]).compare("olt", time)
            return behind.convert("bitcast", "i#").binary("icmp ne", Value(code, "", "0"), "i1")

        with code.count(self._times.size) as (row, _):
            time = code.load(REAL, memory, row + slots[self._times])
            code.store(time, memory, slots[self._time])
            with code.when(any_behind()), code.repeat([]) as conditions:
                self._step.write(code, memory)
                copy(self._following, slots[self._state])
                conditions.append(any_behind())
            self._interpolate.write(code, memory)
            copy(self._sample, row * self._sample.size + slots[self._samples])


def _moving(result: Node, inputs: Sequence[Node]) -> list[Node]:
    """The operations between the inputs and the result. All else is computed once, outside."""
    nodes = [node for node in descendants(inputs, [result]) if node.operands and node.operation not in VIEWS]
    for node in nodes:
        if not is_native(node, by_lane=True):
            raise NotImplementedError(node)
    return nodes
