"""What a leapfrog integrator returns, whether it is compiled or not."""

from typing import NamedTuple

from mcmc_infer.arrays import Array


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
    path_gradients: Array
