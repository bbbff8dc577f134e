"""The evaluations made since the last snapshot.

A run is a function of its seed and of what the density returns. So a stage that cannot stop halfway, such as the
search, resumes by running again while the journal answers for the likelihood. Entries are found by what was asked:
those that no longer match, after a change of settings or of version, are simply never used.
"""

import hashlib
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.functions import batch_size, take
from mcmc_infer.model.space import Evaluation, Tuning, Values
from mcmc_infer.model.target import Task
from mcmc_infer.model.unconstrained import ModelSpace
from mcmc_infer.run.parallel.local import Local

SECONDS_PER_BYTE = 2e-7  # a compiled result that came faster than this is cheaper to compute again than to keep


class Entry(NamedTuple):
    key: str
    row: int  # of the batch, at which these results begin
    calls: int
    arrays: list[Array]


class Journal:
    def __init__(self) -> None:
        self.unwritten: list[Entry] = []
        self.recalled: dict[tuple[str, int], Entry] = {}
        self.on_result: Callable[[float], None] = lambda seconds: None

    def recall(self, entries: Iterable[Any]) -> None:
        self.recalled = {(entry.key, entry.row): entry for entry in map(Entry._make, entries)}

    def remember(self, compute: Callable[[], tuple[Any, ...]], *question: Any) -> tuple[Any, ...]:
        """`compute()`, which gives an evaluation and perhaps further arrays, unless that `question` is on record."""
        if self.recalled and (entry := self.recalled.get((_digest(question), 0))):
            terms, *others = (array.copy() for array in entry.arrays)
            return Evaluation(terms, entry.calls), *others
        began = time.perf_counter()
        evaluation, *others = result = compute()
        seconds, arrays = time.perf_counter() - began, [evaluation.terms, *others]
        if seconds > SECONDS_PER_BYTE * (question[0].nbytes + sum(array.nbytes for array in arrays) + 1000):
            self.unwritten.append(Entry(_digest(question), 0, evaluation.calls, [np.array(array) for array in arrays]))
        self.on_result(seconds)
        return result


class JournalledCalls:
    """The evaluator that calls the user's own functions, here or on workers, and notes each piece as it arrives."""

    def __init__(self, space: ModelSpace, where: Local, journal: Journal) -> None:
        self.space, self.where, self.journal = space, where, journal

    def evaluate(self, points: Array, tuning: Tuning) -> Evaluation:
        return self.space.evaluate(points, tuning, self._evaluate_values)

    def constrain(self, points: Array, tuning: Tuning) -> Values:
        return self.space.constrain(points, tuning)

    def share(self, task: Task, values: Values) -> Evaluation:
        pieces = list(self.where.evaluate(task, values, 0))
        return Evaluation(np.concatenate([piece.terms for piece in pieces]), sum(piece.calls for piece in pieces))

    def _evaluate_values(self, values: Values) -> Evaluation:
        journal, key, row, entries = self.journal, _digest(values.values()), 0, []
        while entry := journal.recalled.get((key, row)):
            entries.append(self._retry_failures(entry, values))
            row += len(entry.arrays[0])
        if row < batch_size(values):
            with closing(self.where.evaluate(ModelSpace.evaluate_values, values, row)) as pieces:
                began = time.perf_counter()
                for piece in pieces:
                    entries.append(Entry(key, row, piece.calls, [piece.terms]))
                    journal.unwritten.append(entries[-1])
                    row += len(piece.terms)
                    journal.on_result(time.perf_counter() - began)
                    began = time.perf_counter()
        return Evaluation(np.concatenate([entry.arrays[0] for entry in entries]), sum(entry.calls for entry in entries))

    def _retry_failures(self, entry: Entry, values: Values) -> Entry:
        """What failed then may have been the machine's fault, such as a full disk."""
        terms = entry.arrays[0].copy()
        if len(rows := np.flatnonzero(np.isnan(terms).any(axis=1))):
            rows = np.arange(len(terms)) if self.space.granule > 1 else rows
            terms[rows] = self.share(ModelSpace.evaluate_values, take(values, entry.row + rows)).terms
        return entry._replace(arrays=[terms])


def _digest(arrays: Iterable[Any]) -> str:
    digest = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
