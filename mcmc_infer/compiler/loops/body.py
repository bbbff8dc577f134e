"""The body of a loop, run on traced variables until it shows which of them one turn passes to the next.

It is run once for each path through its branches. A loop that cannot be followed so is noted, and the function is
traced again with it unrolled.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from mcmc_infer.compiler import advice
from mcmc_infer.compiler.branches import Path, merge_paths, unexplored
from mcmc_infer.compiler.graph import Node, Tape, ancestry
from mcmc_infer.compiler.loops.sequences import GrowingList
from mcmc_infer.compiler.loops.turn import Turn
from mcmc_infer.compiler.loops.variables import UNKNOWN, Route, Variables
from mcmc_infer.compiler.proxies import held, plain
from mcmc_infer.compiler.traced import Traced

MOST_ROUNDS = 8
NUMBERS = (int, float, bool, np.float64, np.int64, np.bool_)

Carried = dict[Route, tuple[Node, Node, Node]]  # each variable's input, its first value and its next one


class Body:
    """That of `count` turns, each of which appends to lists as many items as their `growth`, by their identities."""

    def __init__(self, tape: Tape, start: Variables, place: Any, count: int, growth: dict[int, int]) -> None:
        self.tape, self.start, self.place, self.growth, self.turn = tape, start, place, growth, Turn(tape, count)
        self.turn.exits = {note[1] for note in tape.unrolled or () if note[0] == place}
        self.carried: dict[Route, Node | None] = {}  # each variable that a turn changes, and its input if it has one
        self.inputs: dict[Route, Any] = {}  # what this run of the body finds in them
        self.memories: dict[Route, list[Any]] = {}  # the contents of the arrays that turns leave in them
        self.takes_plain_array = False  # which a later write would not show to be shared
        self.unsafe: set[Node] = set()  # inputs of arrays that are shared, or changed in place
        self.path, self.refusal = Path(), tape.refusal
        tape.loops.append((place, count))

    @contextmanager
    def or_unrolled(self) -> Iterator[None]:
        """Note the loop if the block fails, or if the function leaves it, which closes the block's generator."""
        tape, outer = self.tape, self.tape.path
        try:
            yield
        except (Exception, GeneratorExit) as error:
            # A decision that left the body is then taken as a guard: on that side of it, a plain call decides.
            last = self.path.decisions[-1:] if type(error) is GeneratorExit and not self.refusal else []
            assert tape.unrolled is not None
            tape.unrolled.update([(self.place, (x.place, x.outcome)) for x in last] or [self.place])
            tape.turn, tape.path = None, outer
            self.start.restore({})
            refusal = tape.refuse(*advice.TOO_LONG)
            if type(error) is GeneratorExit:
                raise
            raise refusal from error

    def trace(self, item: Callable[[Traced], Any]) -> Generator[Any, None, list[Node]]:
        """Yields the `item` of a traced index whenever the body is to be run. Returns a turn's results."""
        tape, turn, start = self.tape, self.turn, self.start
        index = Traced(tape, turn.data(np.arange(turn.count)))
        self.lists = {key: GrowingList(start.lists[key][0], more, turn) for key, more in self.growth.items()}
        for _ in range(MOST_ROUNDS):
            known, found = (dict(self.carried), list(turn.targets)), list[Path]()
            with closing(unexplored(tape, found)) as paths:
                for self.path in paths:
                    with self.path.following(tape):
                        try:
                            self._begin(known[0], index)
                            yield item(index)
                            self.path.results = self._end(*known)
                        finally:
                            self.refusal, tape.turn = tape.refusal, None
                    if self.path.error:
                        raise self.path.error
            if known == (self.carried, list(turn.targets)):
                return merge_paths(tape, found)
        turn.refuse()

    def _begin(self, carried: dict[Route, Node | None], index: Traced) -> None:
        tape, turn = self.tape, self.turn
        tape.turn, turn.writes = turn, []
        for contents in turn.written:
            contents.changed()
        for growing in self.lists.values():
            growing.begin(index)
        leaves = self.start.leaves
        self.inputs = {route: self.lists[id(held(x))] for route, x in leaves.items() if id(held(x)) in self.lists}
        self.inputs |= {route: self._like(leaves[route], node) for route, node in carried.items()}
        self.start.restore(self.inputs)

    def _like(self, old: Any, node: Node | None) -> Any:
        if node is None:
            return UNKNOWN
        return self._lift(old)._like(node)

    def _lift(self, value: Any) -> Any:
        """A number or an array as a traced one, and anything else as None."""
        value = plain(value) if type(held(value)) is np.ndarray else value
        if type(value) in NUMBERS or (type(value) is np.ndarray and value.dtype.kind in "bif"):
            return self.start.tracing.traced.lift(value)
        return value if type(value) is Traced and value.labels is None else None

    def _end(self, carried: dict[Route, Node | None], targets: list[Any]) -> list[Node]:
        """The next values of what was known to be carried, and then those at the targets. Notes any that are new."""
        turn, start = self.turn, self.start
        now = Variables(start.frame, start.closed, start.hidden)
        reshaped = [route for route, form in start.forms.items() if now.forms.get(route) != form]
        if reshaped or start.were_changed_in_place:
            turn.refuse()
        for growing in self.lists.values():
            growing.end()
        following = []
        for route, old in start.leaves.items():
            value, given = now.leaves.get(route, UNKNOWN), self.inputs.get(route, old)
            if route not in self.carried and _is_same(value, given):
                continue
            if value is None or old is None or type(given) is GrowingList:  # since `is None` could not be followed
                turn.refuse()
            if route not in self.carried:
                first = self._lift(old)
                self.carried[route] = None if first is None else turn.input(first._node.value[..., 0])
            if (variable := carried.get(route)) is not None:
                new = self._lift(value)
                if new is not None and not new.ndim and (variable.value.dtype.kind, new.dtype.kind) == ("i", "f"):
                    self.carried[route], new = turn.input(variable.value[..., 0].astype(float)), given  # as `low = 0`
                elif new is None or new.shape != variable.shape or not np.can_cast(new.dtype, variable.value.dtype):
                    self.carried[route], new = None, given
                if given.contents.writes or getattr(new.contents, "parent", new.contents) in turn.written:
                    self.unsafe.add(variable)
                self.memories.setdefault(route, []).extend(x.contents for x in (new, self._lift(old)) if x.ndim)
                self.takes_plain_array |= type(held(value)) is np.ndarray and type(plain(value)) is np.ndarray
                following.append(new.astype(variable.value.dtype).node)
        return following + [turn.read(*turn.targets[key]) for key in targets]

    def finish(self, results: list[Node]) -> tuple[Carried, list[Node], Node]:
        """Undo the turn. Returns its results apart: the variables, the values at the turn's targets, and the flag."""
        start = self.start
        variables = [(route, variable) for route in start.leaves if (variable := self.carried.get(route))]
        if self.unsafe.intersection(ancestry(results)):
            self.turn.refuse()
        start.restore({})
        for contents in self.turn.written:
            contents.changed()
        carried = {
            route: (variable, self._lift(start.leaves[route]).node, following)
            for (route, variable), following in zip(variables, results, strict=False)
        }
        return carried, results[len(variables) : -1], results[-1]

    def leave(self, lasts: dict[Route, Any], failed: Node | None) -> None:
        """Give the variables their last values. Where the loop has `failed`, which is NaN, a plain call decides."""
        if failed is not None:
            if failed.value.any() and not self.tape.path.given:
                self.turn.refuse()
            self.tape.fallbacks.append(failed)
        ends = {route: self._like(self.start.leaves[route], last.node) for route, last in lasts.items()}
        self.start.restore(dict.fromkeys(self.carried, UNKNOWN) | ends)
        for growing in self.lists.values():
            growing.fill()


def _is_same(a: Any, b: Any) -> bool:
    return held(a) is held(b) or (type(a) is type(b) and type(a) in (*NUMBERS, str) and a == b)
