"""Checkpoints: what is written to the log and when, and what is read back.

Each record holds what is new since the one before: a snapshot of the run with the draws that led up to it, if a
block has ended; the journal since then; and the run's status, for readers.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mcmc_infer.storage.columns import Columns
from mcmc_infer.storage.journal import Journal
from mcmc_infer.storage.lock import sole_writer
from mcmc_infer.storage.log import Log
from mcmc_infer.storage.migrations import former_defaults, upgrade_record

INTERVAL = 3.0  # seconds between writes


@dataclass
class Contents:
    """A checkpoint as its last record leaves it."""

    status: dict[str, Any] = field(default_factory=dict)  # empty for a new file
    snapshot: dict[str, Any] = field(default_factory=dict)  # empty until the first block has ended
    values: Columns = field(default_factory=Columns)
    statistics: Columns = field(default_factory=Columns)
    journal: list[Any] = field(default_factory=list)
    equivalents: dict[str, Any] = field(default_factory=dict)  # today's defaults, where it was made with former ones

    @property
    def seed(self) -> int | None:
        return self.status["request"]["seed"] if self.status else None


def read_contents(log: Log) -> Contents:
    contents = Contents()
    for record in map(upgrade_record, log.read()):
        contents.status = record["status"]
        if "snapshot" in record:
            contents.snapshot, contents.journal = record["snapshot"], []
            for columns, blocks in ((contents.values, record["values"]), (contents.statistics, record["statistics"])):
                columns.splice(record["first_block"], blocks)
        contents.journal += record["journal"]
    if contents.status:
        contents.equivalents = former_defaults(contents.status["request"], log.version)
    return contents


class _Mark(NamedTuple):
    snapshot: dict[str, Any]
    values: Columns
    statistics: Columns
    blocks: int


class Checkpoint:
    """Gathers a run's work, and writes it every few seconds. With no path it only gathers, in case of a `rescue`."""

    def __init__(self, path: Path | None) -> None:
        self.log = None if path is None else Log(path)
        self.journal = Journal()
        self.describe: Callable[[], dict[str, Any]] = dict
        self.pending: _Mark | None = None
        self.written = Columns(), 0  # the draws in the file, and how many of their blocks
        self.due = float("inf")
        self.resources = ExitStack()
        self.writing: Any = None  # the future of the latest record

    @contextmanager
    def open(self) -> Iterator[Contents]:
        """Shut out other writers, and read what is there. Nothing is written before `begin`."""
        with self.resources:
            contents = Contents()
            if self.log is not None:
                self.resources.enter_context(sole_writer(self.log.path))
                contents = read_contents(self.log)
                self.written = contents.values, contents.values.count
            yield contents

    def begin(self, contents: Contents, describe: Callable[[], dict[str, Any]]) -> None:
        """Start writing. `describe` gives the run's status at any moment."""
        self.describe, self.journal.on_result = describe, self._write_if_due
        self.journal.recall(contents.journal)
        if self.log is not None:
            self.due = time.monotonic() + INTERVAL
            if not contents.status:
                self.write()  # fixes the seed, and finds a fault in the path before any work is at stake

    def mark(self, snapshot: dict[str, Any], values: Columns, statistics: Columns) -> None:
        """Note a point from which the run can go on. Its arrays must not change afterwards."""
        self.pending = _Mark(snapshot, values, statistics, values.count)
        self.journal.unwritten, self.journal.recalled = [], {}
        self._write_if_due(0.0)

    @property
    def has_work(self) -> bool:
        """Whether there is anything that a resumed run would not have to do again."""
        return self.pending is not None or bool(self.journal.unwritten)

    def write(self) -> None:
        """Return once all the work so far is on disk."""
        if self.log is not None:
            self._start_writing()
            self._wait()

    def rescue(self) -> Path:
        """Write now: to a new temporary file, which only its owner can read, if the run was given no path."""
        if self.log is None:
            import tempfile

            descriptor, name = tempfile.mkstemp(prefix="mcmc_infer-", suffix=".checkpoint")
            os.close(descriptor)
            self.log = Log(Path(name))
        self.write()
        return self.log.path

    @cached_property
    def _writer(self) -> Any:
        from concurrent.futures import ThreadPoolExecutor

        return self.resources.enter_context(ThreadPoolExecutor(1))

    def _write_if_due(self, last_wait: float) -> None:
        # The next chance may be as long in coming as this one was.
        if time.monotonic() + last_wait >= self.due:
            self._start_writing()

    def _start_writing(self) -> None:
        """On a thread, so that the run does not wait for a slow disk. A record that is written twice does no harm."""
        assert self.log is not None
        self._wait()
        mark = self.pending
        record: dict[str, Any] = {"status": self.describe(), "journal": list(self.journal.unwritten)}
        if mark is not None:
            first = self.written[1] if self.written[0] is mark.values else 0
            record |= {"snapshot": mark.snapshot, "first_block": first}
            record |= {"values": mark.values.span(first, mark.blocks)}
            record |= {"statistics": mark.statistics.span(first, mark.blocks)}
        self.writing = self._writer.submit(self.log.append, record)
        if mark is not None:
            self.written = mark.values, mark.blocks
        self.pending, self.journal.unwritten = None, []
        self.due = time.monotonic() + INTERVAL

    def _wait(self) -> None:
        """Raises for good after one failure, since later records would build on the one that is missing."""
        try:
            if self.writing is not None:
                self.writing.result()
        except OSError as error:
            raise OSError(
                error.errno,
                f"The checkpoint {self.log and self.log.path} could not be written: {error.strerror}. What it held is "
                "whole. Make room or fix the path, then repeat the call to resume.",
            ) from None
