"""What an array holds after assignments, kept in pieces so that filling it row by row costs no more than the rows."""

from typing import Any

import numpy as np

from mcmc_infer.compiler import advice
from mcmc_infer.compiler.graph import Node, Tape


class Contents:
    """Shared by an array and its views. Positions are those of the flattened array."""

    def __init__(self, tape: Tape, node: Node) -> None:
        self.tape, self.turn = tape, tape.turn
        self.writes = self.changes = 0  # times that its views had to read it again, and that its values changed
        # Whether NumPy's array is known to be in C order, on which it depends whether `reshape` gives a view.
        self.row_major = len(node.shape) < 2 or node.size in node.shape
        self._aliases: list[Contents] = []  # those that may share its memory in NumPy, itself among them
        self._unknown = False  # since one of those was written to
        self._pieces = [node]  # the whole array as it last was, and then each value assigned since
        self._sources: Any = None  # for each element, which piece holds it and where

    def may_share_with(self, new: "Contents") -> None:
        """After a write to either, reading the other is refused."""
        self._aliases = self._aliases or [self]
        for other in (new._aliases or [new]) if new._aliases is not self._aliases else ():
            other._aliases = self._aliases
            self._aliases.append(other)

    def changed(self) -> None:
        """Have its views read it again."""
        self.writes, self.changes = self.writes + 1, self.changes + 1
        if self._aliases:
            for other in self._aliases:
                if other is not self:
                    other._unknown, other.writes = True, other.writes + 1
            self._aliases[:] = [self]

    def write(self, positions: Any, new: Node) -> None:
        if (turn := self.tape.turn) and turn is not self.turn:  # it stands for the writes of many turns
            return turn.write(self, np.asarray(positions)[None], new)
        self.changed()
        if self._sources is None:
            size = self._pieces[0].size
            self._sources = np.zeros(size, int), np.arange(size)
        owners, offsets = self._sources
        offsets[positions], owners[positions] = new.positions, len(self._pieces)
        self._pieces.append(new)
        return None

    def replace(self, whole: Node) -> None:
        if not self._is_in_loop:
            self._pieces, self._sources = [whole], None
            self.writes += 1

    @property
    def _is_in_loop(self) -> bool:
        return self.tape.turn is not None and self in self.tape.turn.written

    @property
    def whole(self) -> Node:
        is_one_piece = self._sources is None and not self._unknown
        return self._pieces[0] if is_one_piece else self.stored(self._pieces[0].positions)

    def read(self, positions: Any) -> Node:
        return self.tape.turn.read(self, np.asarray(positions)[None]) if self._is_in_loop else self.stored(positions)

    def stored(self, positions: Any) -> Node:
        """As `read`, but without what the loop that is being traced has written."""
        tape = self.tape
        if self._unknown:
            raise tape.refuse(*advice.LAYOUT)
        if self._sources is None or not positions.size:
            return tape.take(self._pieces[0], np.asarray(positions))
        owners, offsets = (np.asarray(source[positions]) for source in self._sources)
        if not owners.ndim or owners.min() == owners.max():
            return tape.take(self._pieces[owners.flat[0]], offsets)
        used, ranks = np.unique(owners, return_inverse=True)
        parts = [self._pieces[owner] for owner in used]
        if (old := owners == 0).any():
            parts[0], offsets[old] = tape.take(parts[0], offsets[old]), np.arange(old.sum())
        starts = np.cumsum([0] + [part.size for part in parts])
        return tape.take(tape.apply("join", (), *parts), starts[ranks].reshape(owners.shape) + offsets)
