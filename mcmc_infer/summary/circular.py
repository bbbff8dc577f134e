"""Periodic quantities: where their centre is, and how to lay them on a line wherever the cut may be."""

import math
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.support import Support


def circular_mean(draws: Array, support: Support) -> float:
    """The direction of the average unit vector, between the support's bounds."""
    period = support.upper - support.lower
    angles = (draws - support.lower) * (math.tau / period)
    turns = math.atan2(np.sin(angles).sum(), np.cos(angles).sum()) / math.tau
    return support.lower + period * (turns % 1)


def nearest_turn(angles: Any, centres: Any, period: float) -> Any:
    """Angles moved by whole periods to within half a period of `centres`."""
    return angles - period * np.round((angles - centres) / period)


def unwrap(draws: Array, support: Support) -> Array:
    """One quantity's draws, moved by whole periods to within half a period of their circular mean.

    Draws that are not periodic are returned as they are.
    """
    if not support.periodic:
        return draws
    period = support.upper - support.lower
    centre = circular_mean(draws, support)
    return np.clip(nearest_turn(draws, centre, period), centre - period / 2, centre + period / 2)


def around_data(data: Array, replicates: Array, support: Support) -> tuple[Array, Array]:
    """Angles within half a turn of the data's mean direction. Anything else as it is."""
    if not support.periodic:
        return data, replicates
    centre, period = circular_mean(data, support), support.upper - support.lower
    return nearest_turn(data, centre, period), nearest_turn(replicates, centre, period)
