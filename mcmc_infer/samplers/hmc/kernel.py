"""One transition of every walker: a trajectory, made finer where it is unstable, and a Metropolis test."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.hmc.regions import Regions
from mcmc_infer.samplers.hmc.trajectory import Position, Trajectory, integrate
from mcmc_infer.target.target import Target

REFINEMENTS = (3, 12, 64, 512)  # the factors by which an unstable trajectory's step is cut, in turn
MOST_REFINED_STEPS = 2**14
JITTER = (0.75, 1.1)  # of each walker's step size


class Transition(NamedTuple):
    position: Position
    statistics: dict[str, Array]
    first_try: Trajectory
    diverged_at: Array  # (divergences, d)


def transition(
    target: Target,
    position: Position,
    regions: Regions,
    step_size: float,
    steps: int,
    rng: np.random.Generator,
    refinements: tuple[int, ...] = REFINEMENTS,
    watch: Callable[[int, Array, Array], None] | None = None,
) -> Transition:
    """Move each walker along `steps` steps of about `step_size`."""
    walkers = len(position.points)
    labels = regions.draw_labels(position.points, rng)
    momentum = rng.standard_normal(position.points.shape)
    angle = step_size * rng.uniform(*JITTER, walkers)

    def follow(rows: Array, start: Position, push: Array, finer: int) -> Trajectory:
        return integrate(target, start, push, regions.metric(labels[rows]), angle[rows] / finer, steps * finer)

    first = retry = integrate(target, position, momentum, regions.metric(labels), angle, steps, watch)
    end, log_ratio, factor = first.end, first.log_ratio, np.ones(walkers, dtype=int)
    rows = np.flatnonzero(first.unstable)
    for level, finer in enumerate(refinements):
        if not len(rows) or steps * finer > MOST_REFINED_STEPS:
            break
        retry = follow(rows, position.take(rows), momentum[rows], finer)
        kept = _retraced(follow, rows, retry, (1, *refinements[:level]))
        end = end.put(rows[kept], retry.end.take(kept))
        log_ratio[rows[kept]], factor[rows] = retry.log_ratio[kept], finer
        rows = rows[retry.unstable]
    if regions.several:
        end = end.where(np.isfinite(log_ratio), position)
        log_ratio = log_ratio + regions.log_share(end.points, labels) - regions.log_share(position.points, labels)
    moved = end.where(log_ratio > -rng.standard_exponential(walkers), position)
    diverging = np.zeros(walkers, dtype=bool)
    diverging[rows] = True
    statistics = {
        "acceptance_rate": np.exp(np.minimum(log_ratio, 0)),
        "diverging": diverging,
        "energy": first.energies[0],
        "step_size": angle / factor,
        "n_steps": steps * factor,
    }
    return Transition(moved, statistics, first, retry.brink[retry.unstable])


def _retraced(follow: Callable[..., Trajectory], rows: Array, retry: Trajectory, coarser: tuple[int, ...]) -> Array:
    """The retries whose way back is unstable at every coarser step too. Only those would be retraced."""
    kept = np.flatnonzero(np.isfinite(retry.log_ratio))
    for finer in coarser:
        if len(kept):
            kept = kept[follow(rows[kept], retry.end.take(kept), -retry.momentum[kept], finer).unstable]
    return kept
