"""What is compared with a reference: some functions of the parameters, and their moments."""

import math
from typing import NamedTuple

import numpy as np

from benchmarks.posteriordb import Draws, scalars

MOST_COMPARED = 300
SUBSET = 40


class Moments(NamedTuple):
    mean: float
    mcse_mean: float
    sd: float
    mcse_sd: float
    kurtosis: float


def invariants(name: str, draws: Draws) -> Draws:
    """The parameters, but in order of their means where labels can switch, and as logs where they have no variance."""
    if name in ("collapse", "mixture5"):
        theta = draws["theta"] if name == "mixture5" else np.stack([draws["theta"], 1 - draws["theta"]], axis=-1)
        order = np.argsort(draws["mu"], axis=-1)
        return {f"sorted_{key}": np.take_along_axis(x, order, -1) for key, x in {**draws, "theta": theta}.items()}
    if name == "prostate":
        heavy = ("tau", "lam")
        return {f"log_{key}" if key in heavy else key: np.log(x) if key in heavy else x for key, x in draws.items()}
    if name == "drive":
        return {"lambda" if key == "lam" else key: x for key, x in draws.items()}  # posteriordb's name
    return draws


def compared(name: str, draws: Draws) -> dict[str, np.ndarray]:
    """The `(chain, draw)` array of each compared quantity. A large model's long arrays give evenly spread elements."""
    arrays = invariants(name, draws)
    large = sum(math.prod(x.shape[2:]) for x in arrays.values()) > MOST_COMPARED
    result = {}
    for key, x in arrays.items():
        elements = list(scalars({key: x}).items())
        if large and len(elements) > SUBSET:
            elements = [elements[i * (len(elements) - 1) // (SUBSET - 1)] for i in range(SUBSET)]
        result.update(elements)
    return result


def moments(name: str, draws: Draws) -> dict[str, Moments]:
    """Of each compared quantity, with errors by arviz-stats."""
    from arviz_stats.base import array_stats

    result = {}
    for label, x in compared(name, draws).items():
        mean, sd = x.mean(), x.std(ddof=1)
        squares = (x - mean) ** 2
        # The delta method. arviz-stats 0.8 takes an sd's ESS from the mean, which overstates it for HMC's draws.
        mcse_sd = array_stats.mcse(squares, method="mean") / (2 * sd)
        kurtosis = np.mean(squares**2) / np.mean(squares) ** 2
        result[label] = Moments(*map(float, [mean, array_stats.mcse(x, method="mean"), sd, mcse_sd, kurtosis]))
    return result
