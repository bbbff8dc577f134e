"""The evaluations made since the last snapshot.

A run is a function of its seed and of what the density returns. So a stage that cannot stop halfway, such as the
search, resumes by running again with the journal in place of the likelihood. Entries are keyed by their inputs:
those that no longer match, after a change of settings or of version, are simply never used.
"""

import hashlib
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import Evaluation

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

    def remember(self, compute: Callable[[], tuple[Any, ...]], *inputs: Any) -> tuple[Any, ...]:
        """`compute()`, an evaluation and perhaps further arrays, unless the journal has it for `inputs`."""
        if self.recalled and (entry := self.recalled.get((fingerprint(inputs), 0))):
            terms, *others = (array.copy() for array in entry.arrays)
            return Evaluation(terms, entry.calls), *others
        began = time.perf_counter()
        evaluation, *others = result = compute()
        seconds, arrays = time.perf_counter() - began, [evaluation.terms, *others]
        if seconds > SECONDS_PER_BYTE * (inputs[0].nbytes + sum(array.nbytes for array in arrays) + 1000):
            self.unwritten.append(Entry(fingerprint(inputs), 0, evaluation.calls, list(map(np.array, arrays))))
        self.on_result(seconds)
        return result


def fingerprint(arrays: Iterable[Any]) -> str:
    digest = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
