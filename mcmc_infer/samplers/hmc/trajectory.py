"""Leapfrog trajectories of a batch of walkers, in whitened coordinates.

A step of angle a kicks by tan(a/2), drifts by sin(a) and kicks again. Like the usual a/2, a, a/2, these shears are
reversible and preserve volume. On a unit normal they also make an exact rotation, so the energy error comes only from
what the metric has not captured, and does not grow with the dimension by itself.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import total
from mcmc_infer.samplers.base import State
from mcmc_infer.samplers.hmc.metric import LabelledMetric, Metric
from mcmc_infer.target.target import Target

ENERGY_LIMIT = 30.0  # a trajectory whose energy ranges over more than this is unstable


class Position(NamedTuple):
    points: Array
    terms: Array
    gradient: Array

    @classmethod
    def from_state(cls, state: State) -> "Position":
        return cls(state["points"], state["terms"], state["gradient"])

    def where(self, chosen: Array, other: "Position") -> "Position":
        """These rows where `chosen`, and the other's elsewhere."""
        column = chosen[:, None]
        return Position(*(np.where(column, mine, theirs) for mine, theirs in zip(self, other, strict=True)))

    def take(self, rows: Array) -> "Position":
        return Position(*(part[rows] for part in self))

    def put(self, rows: Array, other: "Position") -> "Position":
        """A copy with the other's rows in place of these `rows`."""
        copy = Position(*map(np.copy, self))
        for mine, theirs in zip(copy, other, strict=True):
            mine[rows] = theirs
        return copy


class Trajectory(NamedTuple):
    end: Position
    momentum: Array
    energies: Array  # (steps + 1, walkers); +inf from the step at which a walker was stopped
    unstable: Array
    hit_boundary: Array  # left the support while still stable
    last_stable: Array  # the last point before a walker was stopped, or else its start

    @property
    def log_ratio(self) -> Array:
        """The log acceptance ratio: the fall in energy. The leapfrog map's Hastings ratio is 1."""
        return np.where(self.unstable, -np.inf, self.energies[0] - self.energies[-1])


def integrate(
    target: Target,
    start: Position,
    momentum: Array,
    metric: Metric | LabelledMetric,
    angle: Array,
    steps: int,
    record: Callable[[int, Array, Array], None] | None = None,
) -> Trajectory:
    """The trajectories of `steps` leapfrog steps, each walker with its own step size, `angle`.

    `record` is given the number of each step, its points and its energy errors.
    """
    kick, drift = np.tan(angle / 2)[:, None], np.sin(angle)[:, None]
    points, terms, gradient = start
    energies = np.full((steps + 1, len(points)), np.inf)
    energies[0] = initial = 0.5 * np.vecdot(momentum, momentum) - total(terms)
    stopped_at = np.full(len(points), steps + 1)
    hit_boundary = np.zeros(len(points), dtype=bool)
    impulse, last_stable = metric.whiten_gradient(gradient) * kick, points
    with np.errstate(all="ignore"):
        for step in range(1, steps + 1):
            halfway = momentum + impulse
            before, points = points, points + metric.unwhiten(halfway * drift)
            terms, gradient = target.gradient(points)
            impulse = metric.whiten_gradient(gradient) * kick
            momentum = halfway + impulse
            energies[step] = 0.5 * np.vecdot(momentum, momentum) - total(terms)
            error = energies[step] - initial
            if not np.abs(error).max() < ENERGY_LIMIT:
                # Hold these walkers at their start: the batch keeps its shape, and the model sees no extreme points.
                failed = ~(np.abs(error) < ENERGY_LIMIT) & (stopped_at > steps)
                moderate = np.vecdot(halfway, halfway) < 4 * (points.shape[1] + ENERGY_LIMIT)
                hit_boundary |= failed & moderate & np.isneginf(total(terms))
                stopped_at[failed], last_stable = step, np.where(failed[:, None], before, last_stable)
                points[failed] = start.points[failed]
                kick[failed] = drift[failed] = momentum[failed] = impulse[failed] = 0
                initial = np.where(failed, -total(start.terms), initial)
                if not drift.any():
                    break
            if record is not None:
                record(step, points, np.where(stopped_at > steps, error, np.inf))
    stopped = stopped_at <= steps
    if stopped.any():
        energies[np.arange(steps + 1)[:, None] >= stopped_at] = np.inf
    # The range, unlike the distance from the start, is the same for the reversed trajectory.
    unstable = (energies.max(axis=0) - energies.min(axis=0) >= ENERGY_LIMIT) & ~hit_boundary
    return Trajectory(Position(points, terms, gradient), momentum, energies, unstable, hit_boundary, last_stable)
