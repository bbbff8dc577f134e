"""A population of walkers, and the accept-or-reject step that every Metropolis move ends with."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import total
from mcmc_infer.samplers.base import STEPS_PER_BLOCK, Block, State


class Walkers(NamedTuple):
    points: Array  # (n, d)
    terms: Array  # (n, 3)

    @property
    def log_density(self) -> Array:
        return total(self.terms)

    def take(self, indices: Array) -> "Walkers":
        return Walkers(self.points.take(indices, axis=0), self.terms.take(indices, axis=0))


def accept(current: Walkers, proposed: Walkers, log_ratio: Array, rng: np.random.Generator) -> tuple[Walkers, Array]:
    """Each walker's next state, and whether it moved. A NaN ratio is a rejection."""
    moved = -rng.standard_exponential(len(log_ratio)) < log_ratio
    points = np.where(moved[:, None], proposed.points, current.points)
    return Walkers(points, np.where(moved[:, None], proposed.terms, current.terms)), moved


def draw_reach(typical: float, count: int, rng: np.random.Generator) -> Array:
    """Step sizes about the typical one, with a few far smaller, for the sharp regions where it would stick."""
    spread = rng.standard_normal(count) * 0.4 - rng.standard_exponential(count) * 3 * (rng.random(count) < 0.08)
    return np.minimum(typical * np.exp(spread), 1.0)


def walk(state: State, steps: int, step: Callable[[Walkers], tuple[Walkers, Array]]) -> Block:
    """Repeat a step that says which walkers moved, keeping one state in every `state["thin"]`."""
    walkers, thin = Walkers(state["points"], state["terms"]), int(state.get("thin", 1))
    kept, rates = [], []
    for _ in range(min(steps, STEPS_PER_BLOCK)):
        moves = np.zeros(len(walkers.points))
        for _ in range(thin):
            walkers, moved = step(walkers)
            moves += moved
        kept.append(walkers)
        rates.append(moves / thin)
    points, terms = map(np.array, zip(*kept, strict=True))
    return Block(state | walkers._asdict(), points, terms, {"acceptance_rate": np.array(rates)})
