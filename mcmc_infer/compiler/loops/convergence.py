"""Loops that go on until something has converged: a `while`, or a `for` over a range with a `break` or a `return`.

A turn runs from the test that ends the loop back to that test. It is traced as a `for` statement's is, and then
repeated at each point for as long as that point needs. A point that leaves in any other way gets a plain call.
"""

from collections.abc import Generator
from types import FrameType
from typing import Any

import numpy as np

from mcmc_infer.compiler.graph import Node, Tape
from mcmc_infer.compiler.loops.body import Body
from mcmc_infer.compiler.loops.bytecode import Test, loop_tests
from mcmc_infer.compiler.loops.variables import Variables
from mcmc_infer.compiler.traced import Traced, implements


@implements("while")
def rule_on(tape: Tape, frame: FrameType, condition: Node) -> bool | None:
    """The outcome that the trace of a loop needs, or None to branch as usual."""
    test = loop_tests(frame.f_code).get(frame.f_lasti)
    if test is None or tape.unrolled is None:
        return None
    place, truth = (frame.f_code, frame.f_lasti), Traced(tape, condition)
    if loop := tape.converging:
        if test.leaving is None or loop.start.frame is not frame or loop.test.head != test.head:
            return None
        if place == loop.place:
            return loop.arrive(truth)
        truth.fall_back_if(truth == test.leaving)
        return not test.leaving
    if tape.turn or place in tape.unrolled:
        return None
    if test.start is None and test.leaving is None and not condition.constant:
        _trace_floats(tape, frame, test)
    counted = tape.counted.get((id(frame), test.start))
    if not test.may_end or (test.start is not None and counted is None):
        return None
    state = counted.take_over() if counted else {}
    state["going"] = truth != test.leaving
    tape.converging = _Until(tape, Variables(frame, hidden=state), place, test)
    return tape.converging.arrive(truth)


def _trace_floats(tape: Tape, frame: FrameType, test: Test) -> None:
    """In a bisection, parameters act only through a branch. Its ends must be traced for the loop's test to be seen."""
    variables = Variables(frame)
    floats = {(name,): x for name in test.assigned if type(x := variables.leaves.get((name,))) in (float, np.float64)}
    if floats:
        tape.loops.append(((frame.f_code, frame.f_lasti), 0))
        variables.restore({route: Traced(tape, tape.constant(x)) for route, x in floats.items()})


class _Until(Body):
    def __init__(self, tape: Tape, start: Variables, place: Any, test: Test) -> None:
        super().__init__(tape, start, place, 1, {})
        self.test, self.turns = test, self._turns()

    def arrive(self, truth: Any) -> bool:
        """The outcome of the test: to stay for as long as turns are being traced."""
        self.start.hidden["going"] = truth != self.test.leaving
        return bool(self.test.leaving) != next(self.turns, False)

    def _turns(self) -> Generator[bool, None, None]:
        try:
            with self.or_unrolled():
                self._repeat((yield from self.trace(lambda index: True)))
        finally:
            self.tape.converging = None

    def _repeat(self, results: list[Node]) -> None:
        own = set(self.start.frame.f_code.co_varnames) - self.test.assigned
        if any((name,) in self.carried for name in own):  # it left unseen, and came back by an outer loop
            self.turn.refuse()
        if self.takes_plain_array:
            self.turn.refuse()
        carried, stored, flag = self.finish(results)
        carried = {(going := ("hidden state", "going")): carried[going]} | carried
        lasts = self.turn.converge(list(carried.values()), stored, flag)
        self.leave(dict(zip(carried, lasts, strict=True)), self.tape.fallbacks.pop())
        now = Variables(self.start.frame, hidden=self.start.hidden).leaves
        for route in carried:  # an array may end as one that another variable has
            for contents in self.memories[route]:
                contents.may_share_with(now[route].contents)
