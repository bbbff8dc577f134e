"""The marginal density along a suspect axis, followed until it decays, meets a boundary or is lost in rounding."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.profile import Profile, Slice, maximise, standard_factors
from mcmc_infer.explore.propriety.density import MARGIN, ProbeDensity
from mcmc_infer.explore.propriety.rays import NEAR, Sign, Suspect, unit
from mcmc_infer.optimize.lockstep import Task
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.newton import Effort

FARTHEST = 1e90
WIDEST = 1e95  # a width above this, or below its inverse, is no longer measured
FARTHEST_INTEGER = 1e10  # beyond it, differences of log factorials are rounding error
STRIDE = 3.0  # in log distance
HALVINGS = 5
CAREFUL_DISTANCE = 45.0  # in log distance; rounding shows before it or not at all, so strides then double
MOST_ROUNDING = 0.05  # the change in log density, over a few floats, that makes a value unusable
# The fall below the peak that clears a suspect.
DEPTHS = {Sign.FLAT: 1e9, Sign.RIDGE: 20.0, Sign.RECOVERABLE: 1e6, Sign.SLOW: 1e6, Sign.NARROW: 3.0}
TETHER = 1e4  # the width of the normal penalty that holds the other axes, in conditional standard deviations
MOST_BY_DIFFERENCES = 25  # dimensions, above which a gradient is used if there is one
MOST_MEASURED = 200  # axes whose widths are each measured
EFFORT = Effort(tolerance=3e-3, iterations=15)


class Tail(Profile):
    """The profile from an `anchor` out along a suspect's axis. `widths` are the conditional ones at the anchor."""

    def __init__(self, density: ProbeDensity, anchor: Mode, widths: Array, suspect: Suspect) -> None:
        free = ~density.target.integer & (np.arange(len(widths)) != suspect.axis)
        self.by_gradient = density.differentiable and len(widths) > MOST_BY_DIFFERENCES
        cov_factor = widths[free] if self.by_gradient else np.diag(widths[free])
        super().__init__(Slice(anchor.point, anchor.log_density, cov_factor, free), EFFORT)
        self.density, self.anchor, self.suspect, self.first_widths = density, anchor, suspect, widths
        self.logarithmic = density.logarithmic[suspect.axis]
        # For each slice: the log of its distance from the anchor, or the distance itself on a logarithmic axis,
        self.distances = np.empty(0)
        self.masses = np.empty(0)  # and the log of the mass for each unit of that
        self.ending: Literal["decay", "far", "rounding", "boundary"] = "far"
        self.beyond = anchor.point  # the last point that could not be used
        self._position, self._distance, self._farthest = _stops(density, anchor, widths[suspect.axis], suspect)
        self._reached, self._halvings = self._distance - STRIDE, 0
        # A linear axis with a steep fall may be a logarithm in the user's code, along which floats soon run out.
        self._stride = self._distance if self.logarithmic else 0.5 if suspect.sign == Sign.RECOVERABLE else 1.5
        self._widths, self._rounding = widths, 0.0  # at the latest stop

    @property
    def points(self) -> Array:
        return np.array([found.point for found in self.slices])

    def predict(self) -> Array:
        return _guess(self.density, [self.anchor.point, *self.points], self.suspect, self._position(self._distance))

    def correct(self, guess: Slice) -> Task[Slice]:
        found = (yield from self._maximise_tethered(guess)) if guess.free.any() else guess
        self._rounding = yield from self._measure_rounding(found)
        return found

    def judge(self, guess: Slice, found: Slice) -> bool:
        distance, sign = self._distance, self.suspect.sign
        mass = found.mode.log_mass + (0.0 if self.logarithmic else distance)
        change = abs(mass - self.masses[-1]) if self.slices else 0.0
        if not (np.isfinite(mass) and self._rounding < max(MOST_ROUNDING, 1e-9 * change)):
            self.ending = "boundary" if guess.log_density == -np.inf else "rounding"
            self.beyond = np.where(np.arange(len(guess.point)) == self.suspect.axis, guess.point, self.last.point)
            self._step((distance - self._reached) / 2, halved=True)
            self.finished |= self.ending == "rounding" and not self.slices
            return False
        self._reached = distance
        self.distances, self.masses = np.append(self.distances, distance), np.append(self.masses, mass)
        if _has_decayed(sign, self.distances, self.masses, self.anchor.log_density - found.log_density):
            self.ending, self.finished = "decay", True
        elif distance >= self._farthest:
            self.ending, self.finished = "far", True
        elif self._halvings:
            self._step(self._stride / 2, halved=True)
        else:
            self._step(2 * self._stride if distance > CAREFUL_DISTANCE else min(1.5 * self._stride, STRIDE))
        return True

    def _step(self, stride: float, halved: bool = False) -> None:
        self._stride, self._distance = stride, min(self._reached + stride, self._farthest)
        self._halvings += halved
        self.finished = self._halvings > HALVINGS

    def _measure_rounding(self, found: Slice) -> Task[float]:
        spread = np.zeros(len(found.point))
        spread[found.free] = found.mode.widths if found.free.any() else 0.0
        return measure_rounding(found.point, found.log_density, self.density.target.integer, spread)

    def _maximise_tethered(self, found: Slice) -> Task[Slice]:
        """The maximum of a slice, or one with a log density of NaN if floats cannot hold its widths.

        A wide normal tether holds the other coordinates, so that a second flat direction cannot carry them off. It
        can only lower the integral, so it never makes a proper posterior look improper.
        """
        density, free = self.density, found.free
        widths = yield from measure_widths(density, found.point, found.log_density, self._widths)
        self._widths = np.where(free, widths, self._widths)
        extreme = (np.abs(np.log(widths)) > np.log(WIDEST)) & (np.abs(np.log(widths / self.first_widths)) > 50)
        if (extreme | (widths < 1e-14 * np.abs(found.point)))[free].any():
            self._widths = self.first_widths
            return found._replace(log_density=np.nan)
        tether = np.maximum(TETHER * widths, 30 * self.first_widths * np.exp(self._distance))
        tether = np.minimum(tether, np.where(density.logarithmic, 30.0, 100 * WIDEST))[free]
        with_gradient = density.with_gradient if self.by_gradient else None
        for _ in range(6):
            before, start = found.mode, found._replace(cov_factor=_within(found.cov_factor, tether))
            found = yield from maximise(start, self.effort, tether, with_gradient, rescale=True)
            if found.cov_factor.ndim == 1:
                self._widths = yield from measure_widths(density, found.point, found.log_density, self._widths)
                found = found._replace(cov_factor=self._widths[free])
            growth = found.mode.log_mass - found.log_density - (before.log_mass - before.log_density)
            if 0.5 * np.square((found.point[free] - before.point) / tether).sum() < 0.02 and (
                self.by_gradient or not abs(growth) > 0.5 or (yield from self._measure_rounding(found)) > MOST_ROUNDING
            ):
                break
        return found


def measure_widths(density: ProbeDensity, point: Array, value: float, guess: Array) -> Task[Array]:
    """The conditional standard deviation along each axis. Of very many axes, a sample stands for the rest."""
    guess = np.clip(np.nan_to_num(guess, nan=1.0), 1e-14 * np.abs(point) + 1e-300, WIDEST)
    widths = np.where(density.target.integer, 1.0, guess)
    axes = np.flatnonzero(~density.target.integer)
    blocks = [axes]
    if len(axes) > MOST_MEASURED:
        names = np.array([coordinate.parameter for coordinate in density.target.space.coordinates])[axes]
        blocks = [axes[names == name] for name in np.unique(names)] if len(set(names)) < 25 else blocks
        axes = np.concatenate([block[:: -(-len(block) // 8)] for block in blocks])
    if len(axes):
        factors = yield from standard_factors(
            point, value, np.array([guess[axis] * unit(len(point), axis) for axis in axes])
        )
        for block in blocks:
            widths[block] *= np.exp(np.log(factors[np.isin(axes, block)]).mean())
        widths[axes] = guess[axes] * factors
    return widths


def measure_rounding(point: Array, value: float, integer: Array, spread: Array | float = 0.0) -> Task[float]:
    """How much the log density changes when each coordinate moves by a few floats, as large as its `spread` allows."""
    signs = np.where(np.arange(len(point)) * 0.618 % 1 < 0.5, 1.0, -1.0)
    perturbations = np.array([signs, -signs, np.ones(len(point))]) * 2e-15 * ~integer
    changes = np.abs((yield point + perturbations * (np.abs(point) + spread)) - value)
    return float(changes[np.isfinite(changes)].max(initial=0.0))


def _stops(
    density: ProbeDensity, anchor: Mode, width: float, suspect: Suspect
) -> tuple[Callable[[float], float], float, float]:
    """The position on the axis at each distance, and the first and last distances."""
    sign, axis, side, _ = suspect
    origin = anchor.point[axis]
    if density.logarithmic[axis]:
        limit = np.clip(density.limits[axis, int(side > 0)], -700, 700) - side * MARGIN
        origin = side * min(side * origin, side * limit - 25)
        first = STRIDE if sign == Sign.RECOVERABLE else np.clip(NEAR * anchor.widths[axis], 0.5, 1.5)
        return (
            lambda distance: origin + side * distance,
            first,
            min(side * (limit - origin), max(np.log(FARTHEST) - side * origin, 90)),
        )
    first = np.log(np.clip(NEAR * anchor.widths[axis] / width, 2.0, 1e3))
    if density.target.integer[axis]:
        return lambda distance: np.round(origin + side * np.exp(distance)), min(first, 2.0), np.log(FARTHEST_INTEGER)
    width = width if width < WIDEST else max(abs(origin), 1.0)  # the axis has no scale at all
    return lambda distance: origin + side * width * np.exp(distance), first, np.clip(np.log(FARTHEST / width), 40, 400)


def _has_decayed(sign: Sign, distances: Array, masses: Array, fall: float) -> bool:
    """Whether the mass is too far down to follow, or has settled into a steady fall."""
    if max(fall, masses.max() - masses[-1]) > DEPTHS[sign] and (len(masses) < 2 or masses[-1] < masses[-2]):
        return True
    if len(masses) < 3 or (sign == Sign.FLAT and distances[-1] < 20):
        return False
    earlier, later = np.diff(masses[-3:]) / np.diff(distances[-3:])
    return bool(later < -0.3 and abs(later - earlier) < 0.05 * abs(later))


def _guess(density: ProbeDensity, points: list[Array], suspect: Suspect, position: float) -> Array:
    """Where the other coordinates may peak at the next stop: on a line, on a power law, to scale, or unmoved."""
    axis, last = suspect.axis, points[-1]
    move = position - last[axis]
    guesses = [last + move * suspect.direction]
    if len(points) > 1:
        before = points[-2]
        ratio = move / (last[axis] - before[axis])
        guesses = [last + ratio * (last - before)]
        if not density.logarithmic[axis]:
            ratio = np.log(position / last[axis]) / np.log(last[axis] / before[axis])
        guesses.append(np.where(density.logarithmic, last + ratio * (last - before), last * (last / before) ** ratio))
    factor = np.exp(move) if density.logarithmic[axis] else position / last[axis]
    guesses += [np.where(density.logarithmic | density.proper, last, last * factor**power) for power in (1, -1)] + [
        last
    ]
    table = np.where(np.isfinite(guesses), guesses, last)
    table[:, axis] = position
    table[:, density.target.integer] = np.round(table[:, density.target.integer])
    return table if len(last) > 1 else table[-1:]


def _within(cov_factor: Array, tether: Array) -> Array:
    """The covariance factor, shrunk to reach no farther than the tether."""
    if cov_factor.ndim == 1:
        return np.minimum(cov_factor, tether)
    return cov_factor / np.maximum(np.abs(cov_factor / tether[:, None]).max(axis=0), 1.0)
