"""Plain calls, made here or on workers, and noted in the journal as they arrive."""

import time
from contextlib import closing

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.functions import batch_size, take
from mcmc_infer.model.space import Evaluation, Parametrisation, Task, Values
from mcmc_infer.model.unconstrained import ModelSpace
from mcmc_infer.run.parallel.local import Local
from mcmc_infer.storage.journal import Entry, Journal, fingerprint


class JournalledCalls:
    """The evaluator that calls the user's own functions, here or on workers, and notes each piece as it arrives."""

    def __init__(self, space: ModelSpace, where: Local, journal: Journal) -> None:
        self.space, self.where, self.journal = space, where, journal

    def evaluate(self, points: Array, parametrisation: Parametrisation) -> Evaluation:
        return self.space.evaluate(points, parametrisation, self._evaluate_values)

    def constrain(self, points: Array, parametrisation: Parametrisation) -> Values:
        return self.space.constrain(points, parametrisation)

    def share(self, task: Task, values: Values) -> Evaluation:
        pieces = list(self.where.evaluate(task, values, 0))
        return Evaluation(np.concatenate([piece.terms for piece in pieces]), sum(piece.calls for piece in pieces))

    def _evaluate_values(self, values: Values) -> Evaluation:
        journal, key, row, entries = self.journal, fingerprint(values.values()), 0, []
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
