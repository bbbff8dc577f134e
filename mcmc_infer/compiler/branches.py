"""Python's `if` and `while` on traced values.

A trace takes the real path, and notes each decision. The function is then called again for each other path, with
the decisions forced, and the paths are merged by `where`. On a path that was not traced, a plain call decides.
"""

import linecache
import sys
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.compiler import advice
from mcmc_infer.compiler.advice import Obstacle
from mcmc_infer.compiler.graph import Node, Tape, UntraceableError, ancestry, identical, signature
from mcmc_infer.compiler.proxies import Scope
from mcmc_infer.compiler.traced import IMPLEMENTATIONS, Traced, implements

MOST_PATHS = 150  # besides those that a guard ends with -inf
SPARE_OPERATIONS = 60_000  # for the other paths, beyond twice those of the first
SPARE_TURNS = 5  # of a `while` loop, beyond one and a half times those on the first path
TOO_MANY = (
    "Python branches on parameters (by `if`, `while`, `and` or `or`) so often that not every path can be traced",
    "use np.where(condition, a, b) on whole arrays, and give a loop a fixed number of turns",
)

RISING: Any = {np.greater: True, np.greater_equal: True, np.less: False, np.less_equal: False}

Call = Callable[[], list[Node]]


class Decision(NamedTuple):
    condition: Node
    outcome: bool
    place: tuple[str, int, int]  # the file, line and instruction of the user's code
    forced: bool  # against the condition's value at the recorded point
    loops: int  # that its path had compiled as loops before it, and whose turns therefore made no decisions there


class Path:
    """One call, whose first decisions are `given`. Its `results` end with a flag: NaN for a plain call, or else 0."""

    def __init__(self, given: Sequence[bool] = ()) -> None:
        self.given = given
        self.decisions: list[Decision] = []
        self.outcomes: dict[Node, bool] = {}
        self.limits: dict[Any, tuple[float, float]] = {}  # of a comparison: a number that it holds to, and fails from
        self.forks: dict[int, Path] = {}  # that take the other side of a decision
        self.results: list[Node] = []
        self.error: BaseException | None = None
        self.outer: Path | None = None  # which made the call, if this is a path through a part of the function
        self.logged = self.loops = 0  # the tape's operations and loops when it began

    def reached(self, tape: Tape) -> Any:
        """Whether a point makes the decisions so far."""
        agreeing = [Traced(tape, x.condition) == x.outcome for x in self.decisions]
        return np.all(Traced(tape, tape.constant(0.0)).lift([True, *agreeing]))

    @contextmanager
    def following(self, tape: Tape) -> Iterator[None]:
        """The block makes the call, and sets the results."""
        outer, tape.path, tape.fallbacks = (tape.path, tape.fallbacks), self, []
        self.logged, self.loops, self.outer = len(tape.log), len(tape.loops), outer[0]
        try:
            yield
            flag = tape.constant(0.0)
            if tape.fallbacks:
                flag = tape.total(tape.apply("join", (), *dict.fromkeys(tape.fallbacks)))
            self.results = [] if tape.refusal else [*self.results, flag]
        except (Exception, SystemExit) as error:
            self.error, self.results = error, []
        finally:
            tape.path, tape.fallbacks = outer
        self.error, self.constants = tape.refusal or self.error, tape.constants


@implements("bool")
def decide(value: Traced) -> bool:
    tape, path = value.tape, value.tape.path
    if value.size != 1 or value.labels is not None:
        raise tape.refuse("the truth of an array is asked for", "use np.all, np.any or np.where")
    condition = tape.reshape(value.astype(bool, copy=False).node, ())
    if tape.in_source and not condition.constant:
        value.fall_back_if(Traced(tape, condition) != (real := bool(condition.value[0])))
        tape.gaps.append(advice.locate(advice.running_frames(), *advice.LIBRARY_BRANCH))
        return real
    frame = sys._getframe()
    while frame.f_back and not advice.is_users(frame):
        frame = frame.f_back
    in_copy = tape.may_branch and type(frame.f_globals) is Scope
    if in_copy and (ruled := IMPLEMENTATIONS["while"](tape, frame, condition)) is not None:
        return ruled
    if condition.constant:
        return bool(condition.value[0])
    if not tape.may_branch:
        raise tape.refuse(*advice.BRANCH)
    tape.count(condition)
    if condition not in path.outcomes:
        index, real = len(path.decisions), bool(condition.value[0])
        place = (frame.f_code.co_filename, frame.f_lineno, frame.f_lasti)
        if tape.turn and (only := tape.turn.outcome(condition, place)) is not None:
            return only
        key, number = _threshold(condition)
        holds, fails = path.limits.get(key, (np.nan, np.nan))
        if number <= holds or number >= fails:  # as each later t > knot follows from the first
            return bool(number <= holds)
        outcome = path.outcomes[condition] = path.given[index] if index < len(path.given) else real
        path.limits[key] = (number, fails) if outcome else (holds, number)
        path.decisions.append(Decision(condition, outcome, place, outcome != real, len(tape.loops) - path.loops))
    return path.outcomes[condition]


def _threshold(condition: Node) -> tuple[Any, float]:
    """What a comparison with a number compares, and that number, signed so that it holds for smaller ones. Or NaN."""
    for side, operand in enumerate(condition.operands if condition.function in RISING else ()):
        if operand.constant and abs(number := operand.value.item()) < 2**53:
            key = condition.function, side, condition.operands[1 - side]
            return key, number if RISING[condition.function] == side else -number
    return None, np.nan


def unexplored(tape: Tape, found: list[Path]) -> Generator[Path, None, None]:
    """The real path, and then as many others as can be afforded, those with the fewest forced decisions first.

    The caller follows each. Those that go as they were meant to are added to `found`.
    """
    first, start, logged = Path(), len(tape.constants), len(tape.log)
    yield first
    found.append(first)
    outer = tape.refusal, tape.most_operations, tape.constants, tape.earlier
    turns = Counter(decision.place for decision in first.decisions)
    tape.most_operations = min(tape.most_operations, 3 * len(tape.log) - 2 * logged + SPARE_OPERATIONS)
    pending, count = deque([first]), 1
    try:
        while pending and (path := pending.popleft()):
            forced = Counter(decision.place for decision in path.decisions if decision.forced)
            for index, (condition, outcome, place, _, loops) in list(enumerate(path.decisions))[len(path.given) :]:
                if count == MOST_PATHS or len(tape.log) >= tape.most_operations:
                    return
                if forced[place] < SPARE_TURNS + turns[place] // 2 or _is_one_threshold(path, condition, place):
                    fork = Path([*(decision.outcome for decision in path.decisions[:index]), not outcome])
                    tape.refusal, tape.constants, tape.earlier = None, path.constants[:start], path.constants
                    yield fork
                    tape.forks += tape.path is None
                    if [(x.place, x.loops) for x in fork.decisions[index : index + 1]] != [(place, loops)]:
                        continue  # it ran out of operations, or the function does not repeat itself
                    path.forks[index] = fork
                    count += not any(x.constant and (x.value == -np.inf).all() for x in fork.results)
                    tape.branched |= count > 1
                    pending.append(fork)
                    found.append(fork)
    finally:
        tape.refusal, tape.most_operations, tape.constants, tape.earlier = outer


def _is_one_threshold(path: Path, condition: Node, place: Any) -> bool:
    """Whether all the decisions at a place compare one value with numbers. Their paths do not multiply."""
    key = _threshold(condition)[0]
    return key is not None and all(_threshold(x.condition)[0] == key for x in path.decisions if x.place == place)


def trace_paths(tape: Tape, call: Call) -> list[Node]:
    """The results of `call` on whichever path a point takes, and then the flag. Raises what stopped the real path."""
    found: list[Path] = []
    for path in unexplored(tape, found):
        with path.following(tape):
            path.results = call()
        if path.error and not path.given:
            raise path.error
    return merge_paths(tape, found)


def merge_paths(tape: Tape, found: list[Path]) -> list[Node]:
    first, merged = found[0], dict[Path, list[Node]]()
    recording, tape.recording = tape.recording, False
    for path in reversed(found):
        alike = [x.shape for x in path.results] == [x.shape for x in first.results]
        results, untraced = path.results if alike else [], list[Decision]()
        for index in reversed(range(len(path.given), len(path.decisions))):
            decision, fork = path.decisions[index], path.forks.get(index)
            if fork and (other := merged[fork]) and results:
                results, untraced = _merge(tape, decision, _requiring(tape, results, untraced), other), []
            elif fork and other:
                results, untraced = other, [decision._replace(outcome=not decision.outcome)]
                tape.gaps.append(_gap(decision, path.error))
            elif results:
                untraced.append(decision)
                tape.gaps.append(_gap(decision, fork.error if fork else None))
        merged[path] = _requiring(tape, results, untraced)
    tape.recording = recording
    return merged[first]


def _gap(decision: Decision, error: BaseException | None) -> Obstacle:
    """Why one side of a decision is left to plain calls."""
    if isinstance(error, UntraceableError) and error.reason != advice.TOO_LONG[0]:
        return advice.locate(error.frames, error.reason, error.fix)
    file, line, _ = decision.place
    raised = f"one side of this branch raises {type(error).__name__}", "return -np.inf there"
    why = TOO_MANY if error is None or isinstance(error, UntraceableError) else raised
    return Obstacle(*why, file, line, linecache.getline(file, line).strip())


def _requiring(tape: Tape, results: list[Node], decisions: list[Decision]) -> list[Node]:
    """The results, flagged unless the decisions go the same way."""
    if not decisions:
        return results
    conditions: Any = Traced(tape, tape.apply("join", (), *[decision.condition for decision in decisions]))
    same = np.all(conditions == np.array([decision.outcome for decision in decisions]))
    return [*results[:-1], tape.map(np.where, same.node, results[-1], tape.constant(np.nan))]  # type: ignore[attr-defined]


def _merge(tape: Tape, decision: Decision, taken: list[Node], other: list[Node]) -> list[Node]:
    """Choose between two paths' results early, so that what both go on to do alike is done once."""
    condition = decision.condition
    pairs = list(zip(taken, other, strict=True) if decision.outcome else zip(other, taken, strict=True))
    # What both need anyway is not opened, and nothing is opened twice.
    closed = set(ancestry([condition, *taken])).intersection(ancestry([condition, *other]))
    merged: dict[tuple[Node, Node], Node] = {}
    pending = [(pair, False) for pair in pairs]
    while pending:
        pair, opened = pending.pop()
        a, b = pair
        if opened:
            operands = [merged[both] for both in zip(a.operands, b.operands, strict=True)]
            merged[pair] = tape.apply(a.operation, a.settings, *operands)
        elif pair in merged:
            continue
        elif a is b or (a.constant and b.constant and identical(a.value, b.value)):
            merged[pair] = a
        elif a.operands and closed.isdisjoint(pair) and signature(a) == signature(b):
            closed.update(pair)
            pending += [(pair, True), *[(both, False) for both in zip(a.operands, b.operands, strict=True)]]
        else:
            merged[pair] = tape.map(np.where, tape.reshape(condition, (1,) * len(a.shape)), a, b)
    return [merged[pair] for pair in pairs]
