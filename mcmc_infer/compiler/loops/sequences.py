"""What a compiled loop may run over, and the lists to which it may append."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mcmc_infer.compiler.contents import Contents
from mcmc_infer.compiler.graph import Node, Tape
from mcmc_infer.compiler.loops.turn import Turn
from mcmc_infer.compiler.operands import DTYPES, is_series
from mcmc_infer.compiler.proxies import held, plain
from mcmc_infer.compiler.traced import IMPLEMENTATIONS, Traced


class Combined(Iterator[Any]):
    """A `zip`, `enumerate` or `reversed` that remembers its arguments, until it is first used."""

    def __init__(self, tape: Tape, kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tape, self.kind, self.args, self.is_new = tape, kind, args, True
        self.parts = args[:1] if kind is enumerate else args
        self.length = min(map(length_of, self.parts), default=0)
        self.start = kwargs.get("start", args[-1] if len(args) > 1 else 0)
        self.items = kind(*args, **kwargs)

    def __iter__(self) -> Any:
        return IMPLEMENTATIONS["for"](self.tape, self, self)

    def __next__(self) -> Any:
        self.is_new = False
        return next(self.items)


class Counted(Iterator[Any]):
    """The `items` of a range, until a loop that ends on convergence takes over the count."""

    def __init__(self, tape: Tape, span: range, items: Iterator[Any]) -> None:
        self.tape, self.span, self.items = tape, span, items
        self.state: dict[str, Any] = {}
        self.is_traced = False

    def take_over(self) -> dict[str, Any]:
        """The variable that holds the last item."""
        self.state["item"], self.is_traced = Traced(self.tape, self.tape.constant(self.state["item"])), True
        return self.state

    def __next__(self) -> Any:
        item = self.state["item"] = self.state["item"] + self.span.step if self.is_traced else next(self.items)
        if self.is_traced:
            item.fall_back_if(item > self.span[-1] if self.span.step > 0 else item < self.span[-1])
        return item


def is_table(value: Any) -> bool:
    """Whether it is a list or a tuple of numbers of one type."""
    real = held(value)
    return type(real) in (list, tuple) and set(map(type, real)) in ({int}, {float}, {bool}, {np.float64}, {np.int64})


def length_of(sequence: Any) -> int:
    """The number of its items, if they can be had by a traced index. Otherwise 0."""
    if type(real := held(sequence)) is Combined:
        return real.length * real.is_new
    if type(real) is Traced or type(real) is np.ndarray or is_series(real):
        return len(real) if real.ndim and real.dtype in DTYPES else 0
    return len(real) if type(real) is range or is_table(real) else 0


def item_of(sequence: Any, index: Any) -> Any:
    if type(real := held(sequence)) is Combined:
        real.items = iter(())
        if real.kind is reversed:
            return item_of(real.parts[0], real.length - 1 - index)
        items = tuple(item_of(part, index) for part in real.parts)
        return items if real.kind is zip else (real.start + index, *items)
    if type(real) is range:
        return real.start + real.step * index
    if type(real) is Traced:
        return real.unlabelled()[index]
    if type(real) is np.ndarray:
        return sequence[index]
    return (index.lift(real) if type(index) is Traced else list(real))[index]


class GrowingList:
    """In place of a list to which each turn appends `more` numbers or arrays. It holds them in one array."""

    def __init__(self, real: list[Any], more: int, turn: Turn) -> None:
        self.real, self.more, self.turn = real, more, turn
        items = [self._lift(item) for item in real]
        self.rows: Any = np.concatenate([np.stack(items), np.zeros((more * turn.count, *items[-1].shape))])
        self.added: list[Any] = []

    def _lift(self, item: Any) -> Any:
        if type(held(item)) in (list, tuple):
            self.turn.refuse()
        return Traced(self.turn.tape, self.turn.tape.constant(0.0)).lift(plain(item))

    def begin(self, index: Traced) -> None:
        self.length, self.added = len(self.real) + self.more * index, []

    def append(self, item: Any) -> None:
        self.added.append(item := self._lift(item))
        contents = getattr(item.contents, "parent", item.contents)
        if item.shape != self.rows.shape[1:] or item.dtype != float or contents in self.turn.written:
            self.turn.refuse()
        self.rows[self.length + (len(self.added) - 1)] = item

    def __getitem__(self, index: Any) -> Any:
        if type(index) is Traced and ((table := self.turn.table(index.node)) is None or (table < 0).any()):
            self.turn.refuse()
        item = self.rows[self.length + (len(self.added) + index) if type(index) is not Traced and index < 0 else index]
        return np.broadcast_to(item, item.shape) if item.ndim else item  # read-only

    def __iter__(self) -> Any:
        self.turn.refuse()

    def end(self) -> None:
        """Write this turn's items again, in case they have been changed in place."""
        added, self.added = self.added, []
        if len(added) != self.more:
            self.turn.refuse()
        for item in added:
            self.append(item)

    def fill(self) -> None:
        """Extend the real list, by read-only views that cost no operation until they are used."""
        tape, whole = self.turn.tape, self.rows.node
        contents, example = Contents(tape, whole), Node("input", (), (), whole.value[0])
        positions = np.broadcast_to(whole.positions, whole.shape)
        indices = range(len(self.real), len(positions))
        self.real.extend(Traced(tape, example, (contents, positions[index, ...]), unread=True) for index in indices)
