"""One turn that stands for many. Its index is a traced input, and what it reads and writes by that index is noted.

A table has a first axis over the turns, of length one if they are all alike. Each element read is then matched to
the last turn that wrote it, so any pattern of lags will do.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.contents import Contents
from mcmc_infer.compiler.graph import Node, Tape, ancestry
from mcmc_infer.compiler.loops.recurrences import recur
from mcmc_infer.compiler.routines import join, split, substitute
from mcmc_infer.compiler.subprograms import Iteration
from mcmc_infer.compiler.traced import Traced, find_traced

MOST_ELEMENTS = 2**24  # of a table


class Turn:
    def __init__(self, tape: Tape, count: int) -> None:
        self.tape, self.count = tape, count
        self.exits: set[Hashable] = set()  # the places and outcomes of decisions that leave the loop
        self.written: set[Contents] = set()  # arrays from before the loop
        self.targets: dict[Hashable, tuple[Contents, Array]] = {}  # where they are written, on any path
        self.writes: list[tuple[Contents, Array, Node]] = []  # on this path
        self._inputs: dict[Hashable, Node] = {}
        self._loads: dict[Node, tuple[Contents, Array]] = {}
        self._varying: set[Node] = set()
        self._values: dict[Node, Array | None] = {}

    def refuse(self) -> NoReturn:
        raise self.tape.refuse("a loop cannot be compiled as one", "shorten it")

    def input(self, example: Array) -> Node:
        node = self.tape.input(np.asarray(example))
        self._varying.add(node)
        self._values[node] = None
        return node

    def data(self, table: Array) -> Node:
        """A value that depends only on which turn it is."""
        if (table == table[:1]).all():
            return self.tape.constant(table[0])
        if (key := (table.shape, table.dtype, table.tobytes())) not in self._inputs:
            node = self._inputs[key] = self.input(table[0])
            self._values[node] = np.moveaxis(table, 0, -1)
        return self._inputs[key]

    def table(self, node: Node) -> Array | None:
        """Its value in every turn, if no parameter plays a part. The turns are run as a batch."""
        values = self._values
        for x in ancestry([node], lambda x: x not in values):
            if x not in values:
                operands = [values[operand] for operand in x.operands]
                known = operands and all(v is not None for v in operands) and x.size * self.count <= MOST_ELEMENTS
                values[x] = x.value if x.constant else x.run(*operands) if known else None  # type: ignore[arg-type]
                self._varying.update([x] * (not self._varying.isdisjoint(x.operands)))
        return None if (found := values[node]) is None else np.moveaxis(found, -1, 0)

    def outcome(self, condition: Node, place: Hashable) -> bool | None:
        """The only side of a branch that need be traced, if there is one."""
        if (table := self.table(condition)) is not None and (table == table[0]).all():
            return bool(table[0])
        for leaving in (True, False):
            if (place, leaving) in self.exits:
                (traced := Traced(self.tape, condition)).fall_back_if(traced == leaving)
                return not leaving
        return None

    def select(self, x: Traced, key: Any) -> Traced | None:
        """The view `x[key]`, if the key holds integers and slices that depend only on which turn it is."""
        keys = list(key if type(key) is tuple else (key,))
        spanned = x.ndim - sum(item is not None and item is not ... for item in keys)
        axis, shift = 0, np.zeros(1, int)
        for place, item in enumerate(keys):
            if find_traced(item) is not None:
                if (found := self._indices(item, x.shape[axis])) is None:
                    return None
                keys[place], first = found
                shift = shift + (first - first[0]) * int(np.prod(x.shape[axis + 1 :]))
            elif not (item is None or item is ... or type(item) in (slice, int) or isinstance(item, np.integer)):
                return None
            axis += spanned if item is ... else item is not None
        sample = np.asarray(np.arange(x.size).reshape(x.shape)[tuple(keys)])
        if sample.size * self.count > MOST_ELEMENTS:
            self.refuse()
        window = _Window(self, x.contents, np.ravel(x.positions)[shift[:, None] + sample.ravel()])
        window.row_major = x.contents.row_major and x.positions.flags.c_contiguous and sample.flags.c_contiguous
        example = Node("input", (), (), np.zeros((*sample.shape, 1), x.dtype))
        example.positions.flags.writeable = x.positions.flags.writeable
        return Traced(self.tape, example, (window, example.positions), unread=True)

    def _indices(self, item: Any, length: int) -> tuple[Any, Array] | None:
        """The item as it is in the first turn, and where it starts in each."""
        ends = (item.start, item.stop) if type(item) is slice else (item,)
        tables: Any = [self.table(end.node) if type(end) is Traced else None for end in ends]
        if any(table is None or table.ndim > 1 or table.dtype.kind != "i" for table in tables):
            return None
        first, *stop = (np.where(table < 0, table + length, table) for table in tables)
        if first.min() < 0 or first.max() >= length:
            self.refuse()
        if not stop:
            return int(first[0]), first
        if stop[0].min() < 0 or stop[0].max() > length or np.ptp(stop[0] - first):
            self.refuse()
        return slice(int(first[0]), int(stop[0][0]), item.step), first

    def read(self, contents: Contents, table: Array) -> Node:
        source: Any = contents
        if contents.turn is self:
            if self.table(source := contents.whole) is not None and source.constant:
                return self.data(source.value.ravel()[table])
            if source in self._varying:
                return self._pick(source, table)
        elif contents not in self.written and (found := contents.stored(table)).constant:
            return self.data(found.value[..., 0])
        if (key := (source, table.shape, table.tobytes())) not in self._inputs:
            node = self._inputs[key] = self.input(contents.stored(table[0]).value[..., 0])
            self._loads[node] = (contents if contents.turn is not self else Contents(self.tape, source)), table
        value = self._inputs[key]
        for target, places, new in self.writes:
            value = self._overlay(value, table, places, new) if target is contents else value
        return value

    def write(self, contents: Contents, table: Array, new: Node) -> None:
        shape = table.shape[1:]  # NumPy drops extra leading axes of length one
        new = self.tape.broadcast(self.tape.reshape(new, new.shape[max(len(new.shape) - len(shape), 0) :]), shape)
        if contents.turn is self:
            positions = np.arange(contents.whole.size)
            whole = self.tape.take(contents.whole, positions)
            contents.write(positions, self._overlay(whole, positions[None], table, new))
        elif table.size:
            contents.changed()
            self.written.add(contents)
            self.targets.setdefault((contents, table.shape, table.tobytes()), (contents, table))
            self.writes.append((contents, table, new))

    def _pick(self, node: Node, table: Array) -> Node:
        if (table == table[:1]).all():
            return self.tape.take(node, np.asarray(table[0]))
        return self.tape.apply("lookup", (), self.tape.reshape(node, (node.size,)), self.data(table))

    def _overlay(self, old: Node, table: Array, places: Array, new: Node) -> Node:
        """What is read at the `table`, once `new` has been written at the `places`."""
        if table[0].size * places[0].size * max(len(table), len(places)) > 8 * MOST_ELEMENTS:
            self.refuse()
        hits = table[..., None] == places.reshape(len(places), *[1] * (table.ndim - 1), -1)
        if not (hit := hits.any(axis=-1)).any():
            return old
        picked = self._pick(new, hits.shape[-1] - 1 - hits[..., ::-1].argmax(axis=-1))
        return picked if hit.all() else self.tape.map(np.where, self.data(hit), picked, old)

    def repeat(self, carried: Sequence[tuple[Node, Node, Node]], stored: Sequence[Node]) -> list[Any]:
        """Do all the turns, and write to the arrays. Returns the last value of each variable that is `carried`.

        Such a variable has an input, a first value and a next one. `stored` are the values at the `targets`.
        """
        tape, turns = self.tape, np.arange(self.count)[:, None]
        row = join(tape, [*(following for *_, following in carried), *stored]).node
        self.table(row)
        leaves = ancestry([row], lambda x: x in self._varying and self._values[x] is None)
        tables = {x: table for x in leaves if x in self._varying and (table := self.table(x)) is not None}
        loads = {x: self._loads[x] for x in leaves if x in self._loads}
        variables = [*(variable for variable, *_ in carried), *loads]
        if self.count * sum(x.size for x in (row, *variables, *tables)) > MOST_ELEMENTS:
            self.refuse()
        # Until the size of what is given is known, positions in it count back from -1, and those in the rows up from 0.
        given, reads, kept, column = list[Node](), list[Array](), list[Array](), 0

        def give(node: Node) -> Array:
            given.append(node)
            return ~(sum(x.size for x in given[:-1]) + node.positions.ravel())

        for variable, first, _ in carried:
            places, column = turns * row.size + column + np.arange(variable.size), column + variable.size
            reads.append(np.vstack([give(first), places[:-1]]))
            kept.append(places[-1])
        histories = {contents: _History(self.count) for contents, _ in self.targets.values()}
        for contents, table in self.targets.values():
            histories[contents].add(table, turns * row.size + column + np.arange(table[0].size))
            column += table[0].size
        for contents, table in loads.values():
            table = np.broadcast_to(table.reshape(len(table), -1), (self.count, table[0].size))
            places = histories[contents].before(table) if contents in histories else np.full(table.shape, -1)
            positions, ranks = np.unique(table[places < 0], return_inverse=True)
            places[places < 0] = give(contents.stored(positions))[ranks] if positions.size else 0
            reads.append(places)
        ends = {contents: history.last() for contents, history in histories.items()}
        kept += [places for _, places in ends.values()]

        state, data = (tape.input(join(tape, x).node.value[..., 0]) for x in (variables, list(tables)))
        parts = [*split(Traced(tape, state), variables), *split(Traced(tape, data), list(tables))]
        new = {x: part.node for x, part in zip([*variables, *tables], parts, strict=True)}
        new |= {x: self.data(table) for x, table in tables.items() if (table == table[:1]).all()}
        columns = [np.broadcast_to(x.reshape(len(x), -1), (self.count, x[0].size)) for x in tables.values()]
        start, places = join(tape, given), np.hstack(reads)
        places = np.where(places < 0, ~places, places + start.size)
        row, table = substitute(tape, row, new), np.hstack(columns or [0 * turns])
        found = recur(state, data, row, start, places, table, np.concatenate(kept) + start.size)
        lasts: list[Any] = np.split(found, np.cumsum([x.size for x in kept[:-1]], dtype=int))
        for (contents, (positions, _)), part in zip(ends.items(), lasts[len(carried) :], strict=True):
            contents.write(positions, part.astype(contents.stored(positions[0]).value.dtype).node)
        return [split(last, [variable])[0] for last, (variable, *_) in zip(lasts, carried, strict=False)]

    def converge(self, carried: Sequence[tuple[Node, Node, Node]], stored: Sequence[Node], flag: Node) -> list[Any]:
        """As `repeat`, for as long as the first variable is true. Adds a fallback for where it fails or goes on."""
        tape, arrays = self.tape, {contents: contents.whole for contents, _ in self.targets.values()}
        inputs = {contents: tape.input(whole.value[..., 0]) for contents, whole in arrays.items()}
        copies = {contents: Contents(tape, node) for contents, node in inputs.items()}
        new = {x: copies.get(contents, contents).stored(table[0]) for x, (contents, table) in self._loads.items()}
        for (contents, table), node in zip(self.targets.values(), stored, strict=True):
            copies[contents].write(table[0], node)
        every = [*carried, *[(inputs[x], arrays[x], copies[x].whole) for x in arrays]]
        variables, (going, *firsts), (goes_on, *nexts) = zip(*every, strict=True)
        state = Traced(tape, tape.input(join(tape, variables).node.value[..., 0]))
        following = substitute(tape, join(tape, [tape.map(np.add, goes_on, flag), *nexts]).node, new)
        parts = {x: part.node for x, part in zip(variables, split(state, variables), strict=True)}
        start = join(tape, [tape.path.reached(tape) & Traced(tape, going), *firsts])
        lasts = split(Iteration.of(state.node, substitute(tape, following, parts), start), variables)
        for contents, last in zip(arrays, lasts[len(carried) :], strict=True):
            contents.write(last.node.positions, last.node)
        return lasts[: len(carried)]


class _History:
    """Where in the loop's memory each write to one array lies, in the order of its position and then of its turn."""

    def __init__(self, count: int) -> None:
        self.count, self.keys, self.places = count, np.zeros(0, int), np.zeros(0, int)

    def _keys(self, table: Array) -> Array:
        return table.reshape(len(table), -1) * self.count + np.arange(self.count)[:, None]

    def add(self, table: Array, places: Array) -> None:
        keys = np.append(self.keys, self._keys(table))
        order = np.argsort(keys, kind="stable")
        self.keys, self.places = keys[order], np.append(self.places, places)[order]

    def before(self, table: Array) -> Array:
        """The last write of an earlier turn to each position, or -1."""
        found = np.searchsorted(self.keys, self._keys(table)) - 1
        return np.where((found >= 0) & (self.keys[found] // self.count == table), self.places[found], -1)

    def last(self) -> tuple[Array, Array]:
        positions = self.keys // self.count
        is_last = np.append(positions[1:] != positions[:-1], True)
        return positions[is_last], self.places[is_last]


class _Window(Contents):
    """The part of an array that the turn's index selects."""

    parent: Contents
    table: Array

    def __init__(self, turn: Turn, parent: Any, table: Array) -> None:
        if type(parent) is _Window:
            table = np.take_along_axis(parent.table, table, axis=1)
            parent = parent.parent
        self.tape, self.turn, self.parent, self.table = turn.tape, turn, parent, table

    @property
    def writes(self) -> int:  # type: ignore[override]
        return self.parent.writes

    def may_share_with(self, new: Contents) -> None:
        self.parent.may_share_with(new)

    def read(self, positions: Any) -> Node:
        return self._open.read(self.parent, self.table[:, positions])

    def write(self, positions: Any, new: Node) -> None:
        self._open.write(self.parent, self.table[:, positions], new)

    @property
    def _open(self) -> Any:
        return self.turn if self.tape.turn is self.turn else self.turn.refuse()
