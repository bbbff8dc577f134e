"""Matching draws with the blobs of the calls that made them, so that no sampler has to carry blobs."""

import sys
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array, to_columns
from mcmc_infer.errors import ModelError
from mcmc_infer.model.blobs import SLOTS
from mcmc_infer.model.functions import batch_size
from mcmc_infer.model.space import LIKELIHOOD, Values, describe_values
from mcmc_infer.run.memory import require_room_for_blobs
from mcmc_infer.target.boundaries import is_penalty

BLOBS = "blobs"  # the statistic that holds each draw's blobs until the run ends
BUDGET, OVERHEAD = 2**26, 300  # bytes: for all points, and for each beside its blobs
ROUNDED_BITS = 12  # of a value, which may change when a point is carried to another parametrisation


class WithBlobs(NamedTuple):
    """An `Evaluation`, with each point's list of blobs or None. `blobs` is None if no point has any."""

    terms: Array
    calls: int
    blobs: Array | None


def evaluate_with_blobs(space: Any, values: Values) -> WithBlobs:
    """The task that evaluates a batch and keeps the blobs of its points of finite density."""
    reader, count = space.model.blobs, batch_size(values)
    slots: Array = np.fromiter(([] for _ in range(count)), object, count)
    terms, calls = space.evaluate_values(values | {SLOTS: slots})
    if not reader.names and not any(slots):
        return WithBlobs(terms, calls, None)
    slots[~np.isfinite(terms).all(axis=1)] = None
    for row, (blobs, value) in enumerate(zip(slots, terms[:, LIKELIHOOD].tolist(), strict=True)):
        if blobs is not None and len(blobs) < len(reader.names) and not is_penalty(value):
            raise ModelError(
                f"blobs names {len(reader.names)}, but at {describe_values({k: x[row] for k, x in values.items()})} "
                f"the likelihood returned {len(blobs)}. Return (value, {', '.join(reader.names)}) wherever the "
                "value is not -inf, with None for a blob that is missing."
            )
    return WithBlobs(terms, calls, slots)


class BlobCache:
    """The blobs of the latest points, by their values and log likelihood.

    It forgets the least recently used once it holds more than `BUDGET` bytes, and more than `fewest` points.
    """

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], fewest: float) -> None:
        self.shapes, self.fewest = shapes, fewest
        self.entries: OrderedDict[bytes, tuple[Array, int, int]] = OrderedDict()  # a batch, a row of it, and a size
        self.size = 0

    def keys(self, values: Values, log_likelihood: Array) -> Array:
        """`(n, elements + 1)` integers that tell points apart."""
        rounded = to_columns(values, self.shapes).view(np.uint64) >> np.uint64(ROUNDED_BITS)
        return np.column_stack([rounded, (log_likelihood + 0.0).view(np.uint64)])

    def add(self, keys: Array, blobs: Array) -> None:
        """What is forgotten is also struck from `blobs`, which the journal shares."""
        for row, key in enumerate(map(bytes, keys)):
            if blobs[row] is not None:
                self.size -= self.entries.pop(key, (None, 0, 0))[2]
                self.entries[key] = blobs, row, (size := OVERHEAD + len(key) + _size(blobs[row]))
                self.size += size
                if len(self.entries) == 1:
                    require_room_for_blobs(size, self.fewest)
        while self.size > BUDGET and len(self.entries) > self.fewest:
            batch, row, size = self.entries.popitem(last=False)[1]
            batch[row], self.size = None, self.size - size

    def find(self, keys: Array) -> Array:
        """Each point's blobs, or None."""
        found = np.empty(len(keys), object)
        for at, key in enumerate(map(bytes, keys)):
            if entry := self.entries.get(key):
                found[at] = entry[0][entry[1]]
                self.entries.move_to_end(key)
        return found


def _size(blob: Any) -> int:
    if isinstance(blob, np.ndarray):
        return blob.nbytes
    members = blob.values() if isinstance(blob, dict) else blob if isinstance(blob, list | tuple) else None
    if members is None:
        return sys.getsizeof(blob) + sum(getattr(x, "nbytes", 0) for x in getattr(blob, "__dict__", {}).values())
    return sum(map(_size, members))
