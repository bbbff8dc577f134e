"""Trajectory-length adaptation: the number of leapfrog steps, chosen for the slowest coordinate.

Like ChEES (Hoffman, Radul and Sountsov 2021) this maximises an expected squared jump distance per gradient. It is
measured along the same trajectories, so all lengths are compared at once, and for each coordinate: both for its value,
which sets the bulk ESS, and for its squared distance from the centre, which sets the tail ESS and folded R-hat.
"""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.base import Plan

DRAW_SECONDS, VALUE_SECONDS = 3e-5, 1e-7  # to make, keep and diagnose a draw, and more for each of its values
DRAW_COSTS = (2.0, 32.0)  # in gradients
FAR, MOST_FAR = 6, 1 / 8  # how many times longer an occasional trajectory is, and the greatest chance of one
MEAN_POWER = 8  # the power mean that stands in for the slowest coordinate, whose own estimate is noisy
NEARLY_BEST = 0.85
MAX_LENGTHS = 16  # steps at which jumps are measured


def draw_cost(plan: Plan, dimension: int) -> float:
    """What a draw costs beside its trajectory, in gradients. The cheaper those are, the longer a trajectory pays."""
    return float(
        np.clip(
            (DRAW_SECONDS + VALUE_SECONDS * dimension) / (2 * plan.call_cost + VALUE_SECONDS * dimension / 4),
            *DRAW_COSTS,
        )
    )


def draw_steps(longest: int, rng: np.random.Generator) -> int:
    """A jittered number of steps: no one period of the posterior can then bring every walker back to its start."""
    return int(rng.integers(longest // 2 + 1, longest + 1))


def draw_far_steps(longest: int, cost: float, rng: np.random.Generator) -> int:
    """As `draw_steps`, but now and then far more, for long tails. Those add under a third to the `cost` of a draw."""
    far = rng.random() < min((cost - DRAW_COSTS[0]) / (2 * FAR * longest), MOST_FAR)
    return draw_steps(FAR * longest if far else longest, rng)


class JumpDistances:
    """Expected squared jump distances along trajectories of `steps` steps, in `units` that prevent overflow."""

    def __init__(self, steps: int, units: Array) -> None:
        self._units, dimension = units, len(units)
        self.lengths = np.unique(np.linspace(0, steps, MAX_LENGTHS + 1).round().astype(int))
        self._jumps = np.zeros((len(self.lengths), 3, dimension))  # squared, times powers of the sum of their ends
        self._starts: list[Array] = []

    def record(self, starts: Array, centres: Array, path: Array, energy_errors: Array) -> None:
        """Add trajectories from `starts`, by their points and errors at each of `lengths[1:]`."""
        start = (starts - centres) / self._units
        self._starts.append(start)
        for jumps, points, acceptance in zip(self._jumps[1:], path, np.exp(-np.maximum(energy_errors, 0)), strict=True):
            end = (points - centres) / self._units
            term, ends = (end - start) ** 2, end + start
            for power in range(3):
                jumps[power] += acceptance @ term
                term *= ends

    def best(self, draw_cost: float) -> tuple[int, float]:
        """The best `longest` for `draw_steps`, and its ESS per draw."""
        starts, (plain, first, second) = np.concatenate(self._starts), self._jumps.swapaxes(0, 1)
        # About the draws' own mean: about a wrong centre, a half turn would seem to change the squared distance.
        shift = starts.mean(axis=0)
        jumps = np.hstack([plain, second - 4 * shift * (first - shift * plain)])
        variances = np.hstack([starts, (starts - shift) ** 2]).var(axis=0) + np.finfo(float).tiny
        decorrelation = jumps / (2 * len(starts) * variances)
        scores = []
        for longest in self.lengths[1:]:
            drawn = (self.lengths > longest // 2) & (self.lengths <= longest)
            mean = np.clip(decorrelation[drawn].mean(axis=0), 1e-6, 1.2)
            efficiency = np.mean((2 / mean - 1) ** MEAN_POWER) ** (-1 / MEAN_POWER)
            scores.append((efficiency / (self.lengths[drawn].mean() + draw_cost), int(longest), mean.min()))
        # A lag-one estimate favours short trajectories, as a coordinate's fast part hides its slow part.
        _, longest, slowest = [entry for entry in scores if entry[0] >= NEARLY_BEST * max(scores)[0]][-1]
        return longest, float(slowest / (2 - slowest))
