"""One sort of a quantity's draws, shared by everything that needs their order."""

import functools
import math
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array


class Ranking(NamedTuple):
    """`values` are the sorted draws, from flat positions `order`. Each run of ties lies between two `edges`."""

    values: Array
    order: Array
    edges: Array

    def in_chain_order(self, by_rank: Array, shape: tuple[int, ...]) -> Array:
        """Move one number for each sorted draw back to where that draw was made."""
        series = np.empty(len(self.order), np.float32)
        series[self.order] = by_rank
        return series.reshape(shape)


def rank(draws: Array) -> Ranking:
    """Sort finite float64 draws of any shape."""
    flat = draws.ravel()
    # Sorting is several times faster than argsort, so each draw carries its position in its lowest bits.
    mask = (1 << len(flat).bit_length()) - 1
    with np.errstate(over="ignore"):
        bits = (flat - flat.min()).view(np.int64)  # Positive floats are ordered as their bits are.
    bits &= ~mask
    bits |= np.arange(len(flat))
    bits.sort()
    order = bits & mask
    values = flat.take(order)
    if (values[1:] < values[:-1]).any():  # Some draws differ in those bits alone.
        order = order.take(values.argsort(kind="stable"))
        values = flat.take(order)
    return Ranking(values, order, np.concatenate([[True], values[1:] != values[:-1], [True]]).nonzero()[0])


@functools.cache
def _normal_quantile_curve() -> tuple[Array, Array]:
    """-z against sqrt(-log p): so nearly straight that interpolation gives seven digits, without importing SciPy."""
    depths = np.linspace(0, 7, 4096)
    tails = np.array([math.erfc(depth) for depth in (depths / math.sqrt(2)).tolist()]) / 2
    return np.sqrt(-np.log(tails)), depths


@functools.lru_cache(maxsize=1)
def _score_table(size: int) -> Array:
    """Blom's (1958) normal score for each average rank among `size` draws, indexed by the sum of a run's edges."""
    tails = (np.arange(size) / 2 + 1 / 8) / (size + 1 / 4)
    depths = np.interp(np.sqrt(-np.log(tails)), *_normal_quantile_curve())
    return np.concatenate([-depths, [0], depths[::-1]], dtype=np.float32)


def normal_scores(edges: Array) -> Array:
    """The normal score of each run of ties."""
    return _score_table(int(edges[-1])).take(edges[:-1] + edges[1:])
