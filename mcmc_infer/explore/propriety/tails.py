"""The mass along a suspect axis, followed until it decays, meets a boundary or is lost in rounding."""

from typing import Literal

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.boundaries import NEAR
from mcmc_infer.explore.profile import Profile, Slice, maximise, standard_factors
from mcmc_infer.explore.propriety.density import ProbeDensity
from mcmc_infer.explore.propriety.rays import STOPS, Sign, Suspect, unit
from mcmc_infer.optimize.climb import FEW_FLOATS, measure_rounding
from mcmc_infer.optimize.gradient import MAX_DENSE_DIMENSION
from mcmc_infer.optimize.lockstep import Task
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.newton import Effort

FARTHEST = 1e90
FARTHEST_INTEGER = 1e10  # beyond it, differences of log factorials are rounding error
STRIDE = 3.0  # in log distance, while rounding may yet show
HALVINGS = 5
MOST_ROUNDING = 0.003  # the change in log density, over a few floats, that makes a value unusable
SHALLOW, DEEP = 15.0, 1e6  # the falls that clear a ridge, and any other suspect
STEADY = 0.05  # the relative change in the rate of a fall that has settled
TETHER = 1e4  # the width of the normal penalty that holds the other axes, in conditional standard deviations
MOST_BY_DIFFERENCES = 25  # dimensions, above which a gradient is used if there is one
# The gradients after which such a tail is given up, if every prior is proper, or all but those of locations. A run
# would drift off along such a location, and fail. The pole of an improper scale may hide from it, so has no limit.
PROPER_CALLS, LOCATION_CALLS = 1500, 10_000
EFFORT = Effort(tolerance=3e-3, step=0.1, iterations=15)


class Tail(Profile):
    """The slices from an `anchor` out along a suspect's axis. `widths` are the conditional ones at the anchor.

    Each slice is a maximum over the other axes, with its Laplace volume. If `straight`, it is instead the cross-section
    of a tube around the suspect's ray, which needs no smoothness, and `noise` is the rounding error to put up with.
    The calls that it may spend count from the ledger's `first_call`. With `scales_held`, the logarithmic axes stay as
    they are: almost every conditional of a proper posterior is proper.
    """

    def __init__(
        self,
        density: ProbeDensity,
        anchor: Mode,
        widths: Array,
        suspect: Suspect,
        straight: bool,
        noise: float = 0.0,
        first_call: int = 0,
        scales_held: bool = False,
    ) -> None:
        _, axis, side, _, start = suspect
        free = ~density.target.integer & (np.arange(len(widths)) != axis) & ~(density.logarithmic & scales_held)
        self.by_gradient = density.differentiable and len(widths) > MOST_BY_DIFFERENCES
        cov_factor = widths[free] if self.by_gradient or straight else np.diag(widths[free])
        super().__init__(Slice(start, anchor.log_density, cov_factor, free), EFFORT)
        self.density, self.anchor, self.suspect, self.first_widths = density, anchor, suspect, widths
        self.straight, self.logarithmic = straight or not free.any(), density.logarithmic[axis]
        # For each slice: the log of its distance from the anchor, or the distance itself on a logarithmic axis,
        self.distances = np.empty(0)
        self.masses = np.empty(0)  # and the log of the mass for each unit of that
        self.ending: Literal["decay", "far", "rounding", "boundary"] = "far"
        self.beyond = start  # the last point that could not be used
        self._widths, self._rounding, self._tolerated = widths, 0.0, MOST_ROUNDING + noise
        self._unit = widths[axis] if widths[axis] < FARTHEST else max(abs(start[axis]), 1.0)  # or it has no scale
        self._distance = np.log(np.clip(NEAR * anchor.widths[axis] / self._unit, 2, TETHER))
        self._farthest = np.log(FARTHEST) + max(-np.log(self._unit), 0)
        if self.logarithmic:
            self._distance = np.clip(NEAR * anchor.widths[axis], 0.5, 2)
            self._farthest = min(density.room(start, axis, side), np.log(FARTHEST) + max(-side * start[axis], 0))
        elif density.target.integer[axis]:
            self._farthest = np.log(FARTHEST_INTEGER)
        self._reached, self._stride, self._halvings = self._distance - STRIDE, 0.5, 0
        improper = density.logarithmic[~density.proper]
        allowed = np.inf if improper.any() else LOCATION_CALLS if len(improper) else PROPER_CALLS
        self._last_call = first_call + allowed if self.by_gradient and not self.straight else np.inf
        self.finished = self._farthest < self._distance

    @property
    def points(self) -> Array:
        return np.array([found.point for found in self.slices])

    @property
    def collapsed(self) -> bool:
        """Whether a scale may have shrunk to nothing in the first slice of a location, as it does in an exact fit."""
        scales = self.density.logarithmic.any() and not (self.logarithmic or self.straight)
        return bool(scales and self.ending == "rounding" and not self.slices)

    def escaping(self) -> Array:
        """Which of the other coordinates moved off, or spread out, over the second half of the tail."""
        near, far = self.slices[len(self.slices) // 2].mode, self.last.mode
        escaping = np.zeros(len(self.last.point), dtype=bool)
        if len(far.point):
            moved = np.abs(far.point - near.point) > NEAR * np.minimum(near.widths, far.widths)
            escaping[self.last.free] = moved | (far.widths > 2 * near.widths)
        return escaping

    def predict(self) -> Array:
        """Where the other coordinates may peak: on a line, on a power law, to scale, or unmoved."""
        (_, axis, side, direction, start), density, last = self.suspect, self.density, self.last.point
        position = start[axis] + side * (self._distance if self.logarithmic else self._unit * np.exp(self._distance))
        move = position - last[axis]
        guesses = [last + move * direction]
        if not self.straight:
            before = self.slices[-2].point if len(self.slices) > 1 else start
            ratio = move / (last[axis] - before[axis])
            guesses.append(last + ratio * (last - before))
            ratio = ratio if self.logarithmic else np.log(position / last[axis]) / np.log(last[axis] / before[axis])
            guesses.append(
                np.where(density.logarithmic, last + ratio * (last - before), last * (last / before) ** ratio)
            )
            factor = np.exp(move) if self.logarithmic else position / last[axis]
            guesses += [np.where(density.logarithmic | density.proper, last, last * factor**to) for to in (1, -1, 0)]
        table = np.where(np.isfinite(guesses), guesses, last)
        table[:, axis] = position
        return np.where(density.target.integer, np.round(table), table)

    def correct(self, guess: Slice) -> Task[Slice]:
        found = guess if self.straight or self._given_up else (yield from self._maximise_tethered(guess))
        self._rounding = yield from self._measure_rounding(found)
        return found

    def judge(self, guess: Slice, found: Slice) -> bool:
        if self._given_up:
            self.ending, self.finished = "decay", True
            return False
        distance = self._distance
        mass = found.mode.log_mass + (0.0 if self.logarithmic else distance)
        change = abs(mass - self.masses[-1]) if self.slices else 0.0
        if kept := bool(np.isfinite(mass) and self._rounding < max(self._tolerated, change / DEEP)):
            self._reached = distance
            self.distances, self.masses = np.append(self.distances, distance), np.append(self.masses, mass)
            if (decayed := self._has_decayed(found)) or distance >= self._farthest:
                self.ending, self.finished = "decay" if decayed else "far", True
                return True
        else:
            self.ending = "boundary" if guess.log_density == -np.inf else "rounding"
            self.beyond = np.where(np.arange(len(guess.point)) == self.suspect.axis, guess.point, self.last.point)
        if self._halvings or not kept:
            self._stride, self._halvings = (self._stride if kept else distance - self._reached) / 2, self._halvings + 1
        else:
            self._stride = min(2 * self._stride, np.inf if distance > 2 * STOPS[-1] else STRIDE)
        self._distance = min(self._reached + self._stride, self._farthest)
        self.finished = self._halvings > HALVINGS or (self.ending == "rounding" and not self.slices)
        return kept

    @property
    def _given_up(self) -> bool:
        return self.density.target.ledger.calls > self._last_call

    def _has_decayed(self, found: Slice) -> bool:
        """Whether the mass is too far down to follow, or has settled into a steady fall."""
        sign, rates = self.suspect.sign, -np.diff(self.masses) / np.diff(self.distances)
        fall = (
            max(self.anchor.log_density + np.log(self.first_widths[found.free]).sum(), *self.masses) - self.masses[-1]
        )
        if fall > (SHALLOW if sign == Sign.RIDGE else DEEP) and (rates[-1:] > 0).all():
            return sign != Sign.FLAT or len(rates) > 0
        if len(rates) < 2 or (sign == Sign.FLAT and self.distances[-1] < STOPS[-1]):
            return False
        return bool(rates[-1] > 0.3 and abs(rates[-1] - rates[-2]) < STEADY * rates[-1])

    def _measure_rounding(self, found: Slice) -> Task[float]:
        spread = np.zeros(len(found.point))
        spread[found.free] = found.mode.widths if found.free.any() else 0.0
        return measure_rounding(found.point, found.log_density, self.density.target.integer, spread)

    def _maximise_tethered(self, found: Slice) -> Task[Slice]:
        """The maximum of a slice, or one with a log density of NaN if floats cannot hold its widths.

        A wide normal tether holds the other coordinates, so that a second flat direction cannot carry them off. It
        can only lower the integral, so it never makes a proper posterior look improper.
        """
        density, free, first = self.density, found.free, self.first_widths
        widths = yield from measure_widths(density, found.point, found.log_density, self._widths)
        lost = (widths < NEAR * FEW_FLOATS * np.abs(found.point)) | (widths > np.maximum(FARTHEST, TETHER * first))
        if lost[free].any():
            return found._replace(log_density=np.nan)
        self._widths = np.where(free, widths, self._widths)
        tether = TETHER * np.maximum(widths, first * np.exp(self._distance - NEAR))
        tether = np.minimum(tether, np.where(density.logarithmic, STOPS[-1], TETHER * FARTHEST))[free]
        for _ in range(HALVINGS):
            before, factor = found.mode, found.cov_factor
            reach = np.abs(factor.T / tether).T
            start = found._replace(cov_factor=factor / np.maximum(reach if reach.ndim == 1 else reach.max(axis=0), 1))
            found = yield from maximise(
                start, EFFORT, tether, density.with_gradient if self.by_gradient else None, True
            )
            if found.cov_factor.ndim == 1:
                self._widths = yield from measure_widths(density, found.point, found.log_density, self._widths)
                found = found._replace(cov_factor=self._widths[free])
            growth = found.mode.log_mass - found.log_density - (before.log_mass - before.log_density)
            if (
                self._given_up
                or np.square((found.point[free] - before.point) / tether).sum() < STEADY
                and (
                    self.by_gradient
                    or not abs(growth) > 0.5
                    or (yield from self._measure_rounding(found)) > MOST_ROUNDING
                )
            ):
                break
        return found


def measure_widths(density: ProbeDensity, point: Array, value: float, guess: Array, size: float = 1.0) -> Task[Array]:
    """The conditional standard deviation along each axis. Of very many axes, a sample stands for the rest."""
    guess = np.clip(np.nan_to_num(guess, nan=1.0), FEW_FLOATS * np.abs(point) + FARTHEST**-2, TETHER * FARTHEST)
    widths, axes = np.where(density.target.integer, 1.0, guess), np.flatnonzero(~density.target.integer)
    blocks = [axes[density.sizes[axes] == size] for size in np.unique(density.sizes[axes])]
    if len(axes) > MAX_DENSE_DIMENSION:
        axes = np.concatenate([block[:: -(-len(block) // MOST_BY_DIFFERENCES)] for block in blocks])
    if len(axes):
        steps = np.array([guess[axis] * unit(len(point), axis) for axis in axes])
        factors = yield from standard_factors(point, value, steps, size)
        for block in blocks:
            widths[block] *= np.exp(np.log(factors[np.isin(axes, block)]).mean())
        widths[axes] = guess[axes] * factors
    return widths
