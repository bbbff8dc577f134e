"""HMC transitions of a batch of walkers: a trajectory, delayed rejection, and the Metropolis test.

Delayed rejection (Modi, Barnett and Carpenter 2024) retries a trajectory with smaller steps. As in WALNUTS (Bou-Rabee,
Carpenter, Kleppe and Liu 2025), the step is the first that keeps the range of the energy within a tolerance. So the
Hastings ratio of a retry is 1 if the reverse move would choose the same step, and 0 otherwise.

No walker waits for another. A retry is cut into legs, which ride in the same batches as the others' new trajectories.
"""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.hmc.regions import Regions, jump_between_modes
from mcmc_infer.samplers.hmc.trajectory import ENERGY_LIMIT, Position, Trajectory, integrate
from mcmc_infer.target.target import Target

# Each divisor of the step size, with the range of energy that it may leave. A range that refinement does not shrink,
# as from noise or a small jump in the density, is soon left to the Metropolis test.
LADDER = ((1, 3.0), (2, 3.0), *((2 * 4**level, ENERGY_LIMIT) for level in range(1, 9)))
LONGEST_LEG = 1024  # steps, when every walker is in a retry
ZOOM = 256  # small steps in place of one that failed
JITTER = (0.75, 1.1)  # of each walker's step size
STATISTICS = {"acceptance_rate": float, "diverging": bool, "energy": float, "step_size": float, "n_steps": int}


class Leg(NamedTuple):
    """What is left of one walker's trajectory."""

    start: Position
    momentum: Array
    angle: float
    steps: int


class Outcome(NamedTuple):
    """Of one walker's leg or trajectory. Its energy is +inf if it was stopped."""

    end: Position
    momentum: Array
    leg: Leg  # the last, as far as it was stable
    energy: float
    lowest: float
    highest: float  # +inf if it was unstable
    last_stable: Array


class Round(NamedTuple):
    starts: Array  # of each walker that took part
    trajectories: Trajectory
    fresh: Array  # which of those were first tries
    finished: Array  # the walkers that completed a transition


class Walkers:
    """The `position` of each walker, the `statistics` of its latest transition, and any retry that it is in.

    A trajectory diverges if it is still unstable when it has been refined to `retry_steps` steps or more. It is
    noted in `diverged_at`, unless smaller steps still would resolve it and one of the `excuses` is left.
    """

    def __init__(self, target: Target, position: Position, regions: Regions, retry_steps: int) -> None:
        self.target, self.regions, self.retry_steps = target, regions, retry_steps
        self.position, count = Position(*map(np.copy, position)), len(position.points)
        self.statistics: dict[str, Array] = {name: np.zeros(count, kind) for name, kind in STATISTICS.items()}
        self.diverged_at: list[Array] = []
        self.excuses = 0
        self.labels = np.zeros(count, dtype=int)
        self._retries: dict[int, tuple[Generator[Leg, Outcome, None], Leg]] = {}

    def advance(
        self, rows: Array, step_size: float, steps: int, rng: np.random.Generator, keep: Sequence[int] | Array = ()
    ) -> Round:
        """Take the walkers in sorted `rows` about `steps` steps along a new trajectory, or further in their retries."""
        busy = dict(zip(self._retries, np.searchsorted(rows, list(self._retries)).tolist(), strict=True))
        fresh = np.ones(len(rows), dtype=bool)
        fresh[list(busy.values())] = False
        if self.regions.several and len(own := rows[fresh]):
            self.position.set(own, jump_between_modes(self.target, self.position.take(own), self.regions, rng))
            self.labels[own] = self.regions.draw_labels(self.position.points[own], rng)
        start, labels = self.position.take(rows), self.labels[rows]
        momentum, angle = rng.standard_normal(start.points.shape), step_size * rng.uniform(*JITTER, len(rows))
        # The fewer walkers are left to start new trajectories, the further a retry may run beside them.
        lengths, longest = np.full(len(rows), steps), steps * len(self.labels) // max(fresh.sum(), 1)
        longest, keep = (longest, keep) if fresh.any() else (LONGEST_LEG, ())
        for walker, row in busy.items():
            leg = self._retries[walker][1]
            start.set(row, leg.start)
            momentum[row], angle[row], lengths[row] = leg.momentum, leg.angle, min(leg.steps, longest)

        path = integrate(self.target, start, momentum, self.regions.metric(labels), angle, lengths, keep)
        lowest, highest = _energy_range(path)
        log_ratio = path.log_ratio + self._label_ratio(start.points, path.end.points, labels)
        threshold, rough = -rng.standard_exponential(len(rows)), highest - lowest >= LADDER[0][1]
        finished = fresh & ~rough
        accepted = finished & (log_ratio > threshold)
        self.position.set(rows[accepted], path.end.take(accepted))
        self.statistics["energy"][rows[fresh]] = path.energies[0, fresh]
        self._report(rows[finished], log_ratio[finished], angle[finished], steps)

        for walker, row in busy.items():
            extremes = path.energies[-1, row], lowest[row], highest[row], path.last_stable[row]
            retry, leg = self._retries.pop(walker)
            leg = leg._replace(steps=min(lengths[row], np.isfinite(path.energies[1:, row]).sum()))
            finished[row] = self._resume(walker, retry, Outcome(path.end.take(row), path.momentum[row], leg, *extremes))
        for row in np.flatnonzero(fresh & rough).tolist():
            leg = Leg(start.take(row), momentum[row], angle[row], steps)
            finished[row] = self._resume(int(rows[row]), self._retry(rows[row], leg, threshold[row]), None)
        return Round(start.points, path, fresh, rows[finished])

    def _resume(self, walker: int, retry: Generator[Leg, Outcome, None], outcome: Outcome | None) -> bool:
        """Whether the retry has ended."""
        try:
            self._retries[walker] = retry, retry.send(outcome)  # type: ignore[arg-type]
        except StopIteration:
            return True
        return False

    def _retry(self, walker: int, first: Leg, threshold: float) -> Generator[Leg, Outcome, None]:
        """Delayed rejection of one walker's `first` trajectory. It moves if the log ratio passes the `threshold`."""
        for level, (_, tolerance) in enumerate(LADDER[1:], 1):
            leg = _refined(first, level)
            outcome = yield from _follow(leg, tolerance)
            if outcome.highest - outcome.lowest < tolerance:
                break
            if tolerance == ENERGY_LIMIT and (leg.steps >= self.retry_steps or level + 1 == len(LADDER)):
                if self.excuses and (yield from _is_smooth(outcome)) and self.excuses:
                    self.excuses -= 1
                else:
                    self.diverged_at.append(outcome.last_stable)
                return self._report(walker, -np.inf, leg.angle, leg.steps, diverging=True)
        ends = first.start.points[None], outcome.end.points[None]
        log_ratio = self.statistics["energy"][walker] - outcome.energy
        log_ratio += self._label_ratio(*ends, self.labels[[walker]])[0]
        if log_ratio > threshold:
            if (yield from _reversible(first._replace(start=outcome.end, momentum=-outcome.momentum), level)):
                self.position.set(walker, outcome.end)
            else:
                log_ratio = -np.inf
        return self._report(walker, log_ratio, leg.angle, leg.steps)

    def _label_ratio(self, start: Array, end: Array, labels: Array) -> Array:
        """The label is part of the state, so its chance is part of the acceptance ratio."""
        if not self.regions.several:
            return np.zeros(len(labels))
        return self.regions.log_responsibility(end, labels) - self.regions.log_responsibility(start, labels)

    def _report(
        self, walkers: Array | int, log_ratio: Array | float, angle: Array | float, steps: int, diverging: bool = False
    ) -> None:
        own = self.statistics
        own["acceptance_rate"][walkers], own["diverging"][walkers] = np.exp(np.minimum(log_ratio, 0)), diverging
        own["step_size"][walkers], own["n_steps"][walkers] = angle, steps


def _energy_range(path: Trajectory) -> tuple[Array, Array]:
    """The least and greatest energy of each trajectory, up to any boundary. The range is the same for its reverse."""
    energies = path.energies
    if path.hit_boundary.any():
        energies = np.where(np.isinf(energies) & path.hit_boundary, energies[0], energies)
    return energies.min(axis=0), energies.max(axis=0)


def _refined(leg: Leg, level: int) -> Leg:
    return leg._replace(angle=leg.angle / LADDER[level][0], steps=leg.steps * LADDER[level][0])


def _follow(leg: Leg, tolerance: float) -> Generator[Leg, Outcome, Outcome]:
    """A trajectory, leg by leg, to its end or until its energy has ranged over `tolerance`."""
    lowest, highest = np.inf, -np.inf
    while True:
        outcome = yield leg
        lowest, highest = min(lowest, outcome.lowest), max(highest, outcome.highest)
        leg = Leg(outcome.end, outcome.momentum, leg.angle, leg.steps - outcome.leg.steps)
        if not leg.steps or highest - lowest >= tolerance or outcome.energy == np.inf:
            return outcome._replace(lowest=lowest, highest=highest)


def _is_smooth(failed: Outcome) -> Generator[Leg, Outcome, bool]:
    """Whether far smaller steps get past where a trajectory failed, as they cannot at a jump in the density."""
    leg = failed.leg
    if failed.energy < np.inf:
        return True  # its error built up by degrees
    if leg.steps:
        before = yield from _follow(leg, np.inf)
        leg = leg._replace(start=before.end, momentum=before.momentum)
    across = yield from _follow(leg._replace(angle=leg.angle / ZOOM, steps=2 * ZOOM), ENERGY_LIMIT)
    return across.highest - across.lowest < ENERGY_LIMIT


def _reversible(reverse: Leg, level: int) -> Generator[Leg, Outcome, bool]:
    """Whether the `reverse` trajectory would be refined as far as `level` too."""
    for coarser in reversed(range(level)):
        outcome = yield from _follow(_refined(reverse, coarser), LADDER[coarser][1])
        if outcome.highest - outcome.lowest < LADDER[coarser][1]:
            return False
    return True
