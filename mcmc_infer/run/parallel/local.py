"""Plain calls of the user's functions, in pieces short enough that an interruption costs little."""

import math
import time
from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.functions import batch_size, take
from mcmc_infer.model.space import LIKELIHOOD, Evaluation, Parametrisation, Task, Values
from mcmc_infer.model.unconstrained import ModelSpace
from mcmc_infer.run.blobs import BlobCache, evaluate_with_blobs
from mcmc_infer.storage.journal import Entry, Journal, fingerprint
from mcmc_infer.target.ledger import Ledger

PIECE_SECONDS = 0.5


class Local:
    """The evaluator that makes its calls in this process, and notes each piece in the journal as it arrives."""

    def __init__(self, space: ModelSpace, journal: Journal) -> None:
        self.space, self.journal, self.seconds_per_row = space, journal, math.inf
        self.blobs: BlobCache | None = None  # set by a run that keeps them

    def evaluate(self, points: Array, parametrisation: Parametrisation) -> Evaluation:
        return self.space.evaluate(points, parametrisation, self._evaluate_values)

    def constrain(self, points: Array, parametrisation: Parametrisation) -> Values:
        return self.space.constrain(points, parametrisation)

    def share(self, task: Task, values: Values) -> Evaluation:
        pieces = list(self._pieces(task, values, 0))
        return Evaluation(np.concatenate([piece.terms for piece in pieces]), sum(piece.calls for piece in pieces))

    def _evaluate_values(self, values: Values) -> Evaluation:
        journal, key, row, entries = self.journal, fingerprint(values.values()), 0, []
        while entry := journal.recalled.get((key, row)):
            self._keep_blobs(entry, values)
            entries.append(self._retry_failures(entry, values))
            row += len(entry.arrays[0])
        if row < batch_size(values):
            task: Any = ModelSpace.evaluate_values if self.blobs is None else evaluate_with_blobs
            with closing(self._pieces(task, values, row)) as pieces:
                began = time.perf_counter()
                for piece in pieces:
                    blobs = getattr(piece, "blobs", None)
                    entries.append(
                        Entry(key, row, piece.calls, [piece.terms] if blobs is None else [piece.terms, blobs])
                    )
                    self._keep_blobs(entries[-1], values)
                    journal.unwritten.append(entries[-1])
                    row += len(piece.terms)
                    journal.on_result(time.perf_counter() - began)
                    began = time.perf_counter()
        return Evaluation(np.concatenate([entry.arrays[0] for entry in entries]), sum(entry.calls for entry in entries))

    def _keep_blobs(self, entry: Entry, values: Values) -> None:
        if self.blobs is not None and len(entry.arrays) > 1:
            terms, blobs = entry.arrays
            own = take(values, slice(entry.row, entry.row + len(terms)))
            self.blobs.add(self.blobs.keys(own, terms[:, LIKELIHOOD]), blobs)

    def blobs_at(self, values: Values, log_likelihood: Array, ledger: Ledger) -> Array:
        """Each draw's blobs. The function is called where it has not been, as under a trace, once for each point."""
        assert self.blobs is not None
        found = self.blobs.find(keys := self.blobs.keys(values, log_likelihood))
        if len(lacking := np.flatnonzero([blobs is None for blobs in found])):
            _, first, copies = np.unique(keys[lacking], axis=0, return_index=True, return_inverse=True)
            ledger.reserve(len(first))
            new = self.call_for_blobs(take(values, lacking[first]))
            ledger.calls += len(first)
            found[lacking] = new[copies.ravel()]
            self.blobs.add(keys[lacking[first]], new)
        return found

    def call_for_blobs(self, values: Values) -> Array:
        """Each point's blobs, from a new call."""
        task: Any = evaluate_with_blobs
        pieces: list[Any] = list(self._pieces(task, values, 0))
        return np.concatenate([np.empty(len(x.terms), object) if x.blobs is None else x.blobs for x in pieces])

    def _retry_failures(self, entry: Entry, values: Values) -> Entry:
        """What failed then may have been the machine's fault, such as a full disk."""
        terms = entry.arrays[0].copy()
        if len(rows := np.flatnonzero(np.isnan(terms).any(axis=1))):
            rows = np.arange(len(terms)) if self.space.granule > 1 else rows
            terms[rows] = self.share(ModelSpace.evaluate_values, take(values, entry.row + rows)).terms
        return entry._replace(arrays=[terms])

    def _pieces(self, task: Task, values: Values, start: int) -> Generator[Evaluation, None, None]:
        """The results for the rows from `start` on, in consecutive pieces."""
        rows = batch_size(values)
        while start < rows:
            began = time.perf_counter()
            piece = task(self.space, take(values, slice(start, start + self.piece_size(rows - start))))
            self.seconds_per_row = max(time.perf_counter() - began, 1e-9) / len(piece.terms)
            start += len(piece.terms)
            yield piece

    def piece_size(self, wanted: float) -> int:
        """A number of rows at which a batch may be cut, near `wanted` unless that would take too long."""
        granule = self.space.granule
        return granule * max(math.ceil(min(wanted, PIECE_SECONDS / self.seconds_per_row) / granule), 1)

    def close(self) -> None:
        pass
