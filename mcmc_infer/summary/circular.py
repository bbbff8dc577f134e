"""Periodic quantities: where their centre is, and how to lay them on a line wherever the cut may be."""

import math
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.support import Support


def circular_mean(draws: Array, support: Support) -> float:
    """The direction of the average unit vector, between the support's bounds."""
    angles = (draws - support.lower) * (math.tau / support.period)
    turns = math.atan2(np.sin(angles).sum(), np.cos(angles).sum()) / math.tau
    return support.lower + support.period * (turns % 1)


def wrap(angles: Any, start: float, period: float) -> Any:
    """Angles moved by whole periods to within one period above `start`. A period of 0 leaves them as they are."""
    return start + (angles - start) % period if period else angles


def nearest_turn(angles: Any, centres: Any, period: float) -> Any:
    """Angles moved by whole periods to within half a period of `centres`. A period of 0 leaves them as they are."""
    return angles - period * np.round((angles - centres) / period) if period else angles


def unwrap(draws: Array, support: Support) -> Array:
    """A periodic quantity's draws, moved to within half a period of their circular mean. Any other's, as they are."""
    if not support.periodic:
        return draws
    centre, period = circular_mean(draws, support), support.period
    return np.clip(nearest_turn(draws, centre, period), centre - period / 2, centre + period / 2)


def around_data(data: Array, replicates: Array, support: Support) -> tuple[Array, Array]:
    """Periodic data and replicates, moved to within half a period of the data's circular mean."""
    centre = circular_mean(data, support) if support.periodic else 0.0
    return nearest_turn(data, centre, support.period), nearest_turn(replicates, centre, support.period)
