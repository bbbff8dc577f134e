"""One HMC transition of every walker: a trajectory, delayed rejection, and the Metropolis test.

Delayed rejection (Modi, Barnett and Carpenter 2024) retries an unstable trajectory with smaller steps. Here only an
unstable trajectory is retried, and that is always rejected, so the Hastings ratio of a retry is 1 if the reverse move
would reach the same retry, and 0 otherwise.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.hmc.regions import Regions
from mcmc_infer.samplers.hmc.trajectory import Position, Trajectory, integrate
from mcmc_infer.target.target import Target

RETRY_DIVISORS = (3, 12, 64, 512)  # of the step size, at each stage of delayed rejection
MAX_RETRY_STEPS = 2**14
JITTER = (0.75, 1.1)  # of each walker's step size


class Transition(NamedTuple):
    position: Position
    statistics: dict[str, Array]
    first_trajectory: Trajectory
    diverged_at: Array  # (divergences, d)


def transition(
    target: Target,
    position: Position,
    regions: Regions,
    step_size: float,
    steps: int,
    rng: np.random.Generator,
    divisors: tuple[int, ...] = RETRY_DIVISORS,
    keep: Sequence[int] | Array = (),
) -> Transition:
    """The result of moving each walker along `steps` leapfrog steps of about `step_size`."""
    walkers = len(position.points)
    labels = regions.draw_labels(position.points, rng)
    momentum = rng.standard_normal(position.points.shape)
    angle = step_size * rng.uniform(*JITTER, walkers)

    def rerun(rows: Array, start: Position, momenta: Array, divisor: int) -> Trajectory:
        return integrate(target, start, momenta, regions.metric(labels[rows]), angle[rows] / divisor, steps * divisor)

    first = retry = integrate(target, position, momentum, regions.metric(labels), angle, steps, keep)
    end, log_ratio, factor = first.end, first.log_ratio, np.ones(walkers, dtype=int)
    rows = np.flatnonzero(first.unstable)
    for level, divisor in enumerate(divisors):  # delayed rejection
        if not len(rows) or steps * divisor > MAX_RETRY_STEPS:
            break
        retry = rerun(rows, position.take(rows), momentum[rows], divisor)
        kept = _reversible(rerun, rows, retry, (1, *divisors[:level]))
        end = end.put(rows[kept], retry.end.take(kept))
        log_ratio[rows[kept]], factor[rows] = retry.log_ratio[kept], divisor
        rows = rows[retry.unstable]
    if regions.several:
        end = end.where(np.isfinite(log_ratio), position)
        after, before = (regions.log_responsibility(at.points, labels) for at in (end, position))
        log_ratio = log_ratio + after - before  # the label is part of the state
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
    return Transition(moved, statistics, first, retry.last_stable[retry.unstable])


def _reversible(rerun: Callable[..., Trajectory], rows: Array, retry: Trajectory, coarser: tuple[int, ...]) -> Array:
    """The indices of the retries with a Hastings ratio of 1: their reverse is unstable at every larger step too."""
    kept = np.flatnonzero(np.isfinite(retry.log_ratio))
    for divisor in coarser:
        if len(kept):
            kept = kept[rerun(rows[kept], retry.end.take(kept), -retry.momentum[kept], divisor).unstable]
    return kept
