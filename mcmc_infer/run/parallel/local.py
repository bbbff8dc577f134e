"""Evaluating a batch in this process, in pieces short enough that an interruption costs little."""

import math
import time
from collections.abc import Generator

from mcmc_infer.model.functions import batch_size, take
from mcmc_infer.model.space import Evaluation, Task, Values
from mcmc_infer.model.unconstrained import ModelSpace

PIECE_SECONDS = 0.5


class Local:
    def __init__(self, space: ModelSpace) -> None:
        self.space = space
        self.seconds_per_row = math.inf

    def evaluate(self, task: Task, values: Values, start: int) -> Generator[Evaluation, None, None]:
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
