"""What a function's bytecode says of its loops: where one starts, and which decisions leave it."""

import dis
import inspect
import sys
from functools import cache
from itertools import takewhile
from types import CodeType
from typing import NamedTuple

ENDS = ("RETURN_", "RAISE_", "RERAISE")
ASKING = ("TO_BOOL", "COMPARE_OP") if sys.version_info >= (3, 13) else ()  # for a truth, on behalf of the next jump


class Test(NamedTuple):
    """A conditional jump inside a loop."""

    head: int  # the offset to which the innermost loop jumps back
    start: int | None  # and that at which it gets its iterator, if it is a `for`
    assigned: frozenset[str]  # the variables that the loop assigns
    leaving: bool | None  # the outcome on which it leaves the loop, if there is one
    may_end: bool  # whether that is a way to finish with a result, rather than a guard


@cache
def is_for(code: CodeType, offset: int) -> bool:
    """Whether the instruction starts a statement, rather than a comprehension, a call or an unpacking."""
    first, *rest = (x for x in dis.get_instructions(code) if x.offset >= offset and x.opname != "EXTENDED_ARG")
    if _is_suspended(code) or [x.opname for x in (first, *rest[:1])] != ["GET_ITER", "FOR_ITER"]:
        return False
    body = takewhile(lambda x: x.offset < rest[0].argval, rest)
    return [x.opname for x in body][-2] not in ("LIST_APPEND", "SET_ADD", "MAP_ADD")


def _is_suspended(code: CodeType) -> bool:
    """A generator or a comprehension, whose items a compiled loop could not hand over."""
    return bool(code.co_flags & inspect.CO_GENERATOR) or code.co_name[0] == "<"


@cache
def loop_tests(code: CodeType) -> dict[int, Test]:
    """By the offset of the instruction that asks for the truth."""
    flow, tests = _Flow(code), {}
    for index, step in enumerate([] if _is_suspended(code) else flow.steps):
        if (
            step.opname.startswith("POP_JUMP")
            and step.opname.endswith(("TRUE", "FALSE"))
            and (test := flow.test(index))
        ):
            before = flow.steps[index - 1]
            tests[(before if before.opname in ASKING else step).offset] = test
    return tests


class _Flow:
    """Instructions by their indices. Exceptions are not followed."""

    def __init__(self, code: CodeType) -> None:
        self.steps: list[dis.Instruction] = []
        indices = {}
        for step in dis.get_instructions(code):
            indices[step.offset] = len(self.steps)
            self.steps += [step] * (step.opname not in ("EXTENDED_ARG", "NOT_TAKEN", "NOP"))
        self.jumps = {at: indices[x.argval] for at, x in enumerate(self.steps) if x.opcode in dis.hasjrel}
        self.lasts = {target: at for at, target in self.jumps.items() if target <= at}  # of each loop, by its head

    def following(self, index: int) -> list[int]:
        falls_through = not self.steps[index].opname.startswith((*ENDS, "JUMP_FORWARD", "JUMP_BACKWARD"))
        return [index + 1] * falls_through + ([self.jumps[index]] if index in self.jumps else [])

    def returns(self, start: int, head: int) -> bool:
        """Whether it can come back to the head of a loop without leaving that."""
        reached = [start]
        for index in reached:
            reached += [x for x in self.following(index) if head < index and x not in reached]
        return head in reached

    def sides(self, index: int) -> dict[bool, int]:
        jumps_if = self.steps[index].opname.endswith("TRUE")
        return {jumps_if: self.jumps[index], not jumps_if: index + 1}

    def test(self, index: int) -> Test | None:
        sides = self.sides(index)
        for head in sorted((x for x in self.lasts if x <= index <= self.lasts[x]), reverse=True):
            if len(leaving := [outcome for outcome in sides if not self.returns(sides[outcome], head)]) < 2:
                break
        else:
            return None
        body, is_for = self.steps[head : self.lasts[head]], self.steps[head].opname == "FOR_ITER"
        if not leaving and not is_for:
            leaving = [outcome for outcome in sides if self._sets_flag(sides[outcome], head)][:1]
        assigned = frozenset(name for x in body if "STORE_" in x.opname for name in _names(x))
        chained = [x.opname for x in self.steps[index - 3 : index]].count("COPY") > self._is_walrus(index)
        may_end = bool(leaving) and not chained and not self._gives_up(sides[leaving[0]])
        start = self.steps[head - 1].offset if is_for else None
        return Test(self.steps[head].offset, start, assigned, leaving[0] if leaving else None, may_end)

    def _is_walrus(self, index: int) -> bool:
        """Any other copy is of the middle of `a < b < c`, which stays on the stack, out of a trace's reach."""
        return any(x.opname.startswith("STORE_") for x in self.steps[index - 2 : index])

    def _sets_flag(self, index: int, head: int) -> bool:
        """Whether it starts as `converged = True` does, for a variable that the loop then tests."""
        load, store = (*self.steps[index : index + 2], self.steps[-1])[:2]
        # Until Python 3.14, a `while` repeats its test at the foot of the loop.
        start = head if sys.version_info >= (3, 14) else self.lasts[head] - 3
        tested = [name for x in self.steps[start : start + 3] if "LOAD_FAST" in x.opname for name in _names(x)]
        return type(load.argval) is bool and store.opname == "STORE_FAST" and store.argval in tested

    def _gives_up(self, index: int) -> bool:
        """Whether it goes straight on to raise, or to return something that no local variable is part of."""
        end = next(at for at in range(index, len(self.steps)) if self.following(at) != [at + 1])
        name, reads = self.steps[end].opname, any("LOAD_FAST" in x.opname for x in self.steps[index:end])
        return name.startswith("RAISE_") or (name.startswith("RETURN_") and not reads)


def _names(step: dis.Instruction) -> tuple[str, ...]:
    """Since Python 3.13, one instruction may name two variables."""
    return step.argval if type(step.argval) is tuple else (step.argval,)
