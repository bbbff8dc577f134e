"""What a leapfrog integrator takes and returns, whether it is compiled or not."""

from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array


class Whitening:
    """A linear map z -> `scale` * (S z), from whitened coordinates, laid out for machine code.

    If it is `dense`, S is `second`, and `first` is its transpose. Otherwise S is 1 + `second @ first`, and symmetric.
    """

    def __init__(self, scale: Array, first: Array, second: Array, dense: bool) -> None:
        self.dimension, self.dense = len(scale), dense
        if first.shape != second.shape[::-1] or len(second) != len(scale) or (dense and len(first) != len(scale)):
            raise ValueError(f"Matrices of shapes {first.shape} and {second.shape} do not whiten {len(scale)} values.")
        self.scale, self.first, self.second = arrays = [np.ascontiguousarray(x, float) for x in (scale, first, second)]
        self.addresses = [array.ctypes.data for array in arrays]


class Orbits(NamedTuple):
    """Each walker at its last step, or at the one where its energy error passed the limit, which stops it."""

    terms: Array
    points: Array
    gradient: Array
    momentum: Array
    energies: Array  # (steps + 1, walkers): the last is repeated, and is +inf for a walker that was stopped
    before: Array  # for a walker that was stopped, its point a step earlier
    squared_speed: Array  # and its squared momentum between the two
    path: Array  # (kept steps, walkers, d)
