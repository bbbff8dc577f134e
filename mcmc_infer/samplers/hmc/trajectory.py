"""Leapfrog trajectories of a batch of walkers, in whitened coordinates.

A step of angle a kicks by tan(a/2), drifts by sin(a) and kicks again. Like the usual a/2, a, a/2, these shears are
reversible and preserve volume. On a unit normal they also make an exact rotation, so the energy error comes only from
what the metric has not captured, and does not grow with the dimension by itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.orbits import Orbits, Whitening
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

    def take(self, rows: Array | int) -> "Position":
        return Position(*(part[rows] for part in self))

    def set(self, rows: Array | int, other: "Position") -> None:
        """Overwrite these `rows` with the other's."""
        for mine, theirs in zip(self, other, strict=True):
            mine[rows] = theirs


class Trajectory(NamedTuple):
    """A walker that was stopped ends at its start. One with fewer steps than the rest stays at its end."""

    end: Position
    momentum: Array
    energies: Array  # (steps + 1, walkers); +inf from the step at which a walker was stopped
    unstable: Array
    hit_boundary: Array  # left the support while still stable
    last_stable: Array  # the last point before a walker was stopped, or else its start
    path: Array  # (kept steps, walkers, d)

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
    steps: int | Array,
    keep: Sequence[int] | Array = (),
) -> Trajectory:
    """Each walker's trajectory, with its own step size, `angle`, and its own number of `steps`, at least one.

    `keep` lists, in order, the steps whose points make the path. The first step is 1.
    """
    steps, keep = np.full(len(angle), steps), np.asarray(keep, dtype=int)
    with np.errstate(all="ignore"):
        orbits = _leapfrog(target, start, momentum, metric, np.tan(angle / 2), np.sin(angle), steps, keep)
    end, energies, last_stable = Position(orbits.points, orbits.terms, orbits.gradient), orbits.energies, start.points
    hit_boundary = stopped = np.isinf(energies[-1])
    if stopped.any():
        moderate = orbits.squared_speed < 4 * (end.points.shape[1] + ENERGY_LIMIT)
        hit_boundary = stopped & moderate & np.isneginf(total(end.terms))
        end, last_stable = start.where(stopped, end), np.where(stopped[:, None], orbits.before, last_stable)
        orbits.momentum[stopped] = 0
        rows, walkers = np.nonzero(np.isinf(energies[keep]))
        orbits.path[rows, walkers] = end.points[walkers]
    # The range, unlike the distance from the start, is the same for the reversed trajectory.
    unstable = (energies.max(axis=0) - energies.min(axis=0) >= ENERGY_LIMIT) & ~hit_boundary
    return Trajectory(end, orbits.momentum, energies, unstable, hit_boundary, last_stable, orbits.path)


def _leapfrog(
    target: Target,
    start: Position,
    momentum: Array,
    metric: Metric | LabelledMetric,
    kick: Array,
    drift: Array,
    steps: Array,
    keep: Array,
) -> Orbits:
    """In machine code where the target allows it."""
    groups = metric.groups if isinstance(metric, LabelledMetric) else [(metric, np.arange(len(steps)))]
    maps = [(_whitening(each), rows) for each, rows in groups if type(each) is Metric]
    given = start.terms, start.points, start.gradient, momentum
    found = target.leapfrog(maps, given, kick, drift, steps, keep, ENERGY_LIMIT) if len(maps) == len(groups) else None
    if found is None:
        return _step_by_step(target, start, momentum, metric, kick, drift, steps, keep)
    orbits, unfinished = found
    if not unfinished.any():
        return orbits
    again = _step_by_step(target, start, momentum, metric, kick, drift, steps * unfinished, keep)
    padded = again.energies[np.minimum(np.arange(len(orbits.energies)), len(again.energies) - 1)]
    for name, mine, theirs in zip(Orbits._fields, orbits, again._replace(energies=padded), strict=True):
        rows = np.s_[:, unfinished] if name in ("energies", "path") else unfinished
        mine[rows] = theirs[rows]
    return orbits


def _whitening(metric: Metric) -> Whitening:
    if metric.dense:
        return Whitening(np.ones_like(metric.scale), metric._matrix, metric._transpose, dense=True)
    return Whitening(metric.scale, metric._excess, metric._active, dense=False)


def _step_by_step(
    target: Target,
    start: Position,
    momentum: Array,
    metric: Metric | LabelledMetric,
    kick: Array,
    drift: Array,
    steps: Array,
    keep: Array,
) -> Orbits:
    """By one call of the gradient for each step, on the walkers that are still going."""
    (points, terms, gradient), (kick, drift) = start, (kick[:, None], drift[:, None])
    energies = np.empty((steps.max() + 1, len(points)))
    energies[0] = 0.5 * np.vecdot(momentum, momentum) - total(terms)
    path = np.empty((len(keep), *points.shape))
    before, squared_speed, going = np.zeros_like(points), np.zeros(len(points)), steps > 0
    impulse, all_going, ends = metric.whiten_gradient(gradient) * kick, going.all(), set(steps.tolist())
    for step in range(1, len(energies)):
        halfway = momentum + impulse
        previous, moved = points, points + metric.unwhiten(halfway * drift)
        if all_going:
            points, (terms, gradient) = moved, target.gradient(moved)
        else:
            points, terms, gradient = np.where(going[:, None], moved, points), terms.copy(), gradient.copy()
            terms[going], gradient[going] = target.gradient(points[going])
        impulse = metric.whiten_gradient(gradient) * kick
        momentum = halfway + impulse if all_going else np.where(going[:, None], halfway + impulse, momentum)
        energy = 0.5 * np.vecdot(momentum, momentum) - total(terms)
        energies[step] = energy if all_going else np.where(going, energy, energies[step - 1])
        stable = np.abs(energy - energies[0]) < ENERGY_LIMIT
        if step in ends or not stable.all():
            failed = going & ~stable
            energies[step, failed], before[failed] = np.inf, previous[failed]
            squared_speed[failed] = np.vecdot(halfway[failed], halfway[failed])
            going &= stable & (step < steps)
            if not going.any():
                energies[step:], path[keep >= step] = energies[step], points
                break
            all_going = going.all()
        if step in keep:
            path[keep == step] = points
    return Orbits(terms, points, gradient, momentum, energies, before, squared_speed, path)
