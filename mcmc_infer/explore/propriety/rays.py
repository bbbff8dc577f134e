"""The cheap screen: a few straight rays from the peak pick out the ends of axes whose profiles are worth following."""

from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.propriety.density import MARGIN, ProbeDensity
from mcmc_infer.optimize.climb import climb
from mcmc_infer.optimize.lockstep import Task, run, together
from mcmc_infer.optimize.mode import Mode

NEAR = 4.0  # standard deviations, at which a normal density has fallen by 8
FAR = 1e3  # standard deviations along a linear axis
LOGARITHMIC = np.array([8.0, 16.0, 28.0])  # units along a logarithmic one
SLOWEST_RATE = 0.2  # the fall in log mass, for each factor e of distance, below which an end is suspect
NARROW_RIDGE = 10.0  # the ratio of a marginal to a conditional width
MOST_RIDGES = 3
MOST_SLOW = 4
MOST_FACTORS = 8
MOST_DIRECTIONS = 12
MOST_AXES = 200


class Sign(IntEnum):
    """What a ray showed, most telling first."""

    FLAT = 0  # the mass does not fall along it
    RIDGE = 1  # the normal approximation fails a few standard deviations out
    RECOVERABLE = 2  # it falls steeply, but other parameters may make that up
    SLOW = 3  # it falls no faster than the widths of other parameters could grow
    NARROW = 4  # the peak is far longer than it is wide


class Suspect(NamedTuple):
    """One end of an axis, towards which the mass may be infinite."""

    sign: Sign
    axis: int
    side: int  # -1 or 1
    direction: Array  # the other coordinates' first guess: their move for a unit move of this one


class _CachedMode(Mode):
    """A peak that caches its widths, which every ray reads and which cost the square of the dimension."""

    @cached_property
    def widths(self) -> Array:
        return super().widths


def choose_axes(density: ProbeDensity, peak: Mode) -> Array:
    """The axes that could lead to infinite mass. Of very many: scalar parameters, then the widest and farthest out."""
    space = density.target.space
    # At the bound of a proper parameter, the data may no longer constrain an improper one.
    suspect = ~density.proper | (not space.bounded_likelihood) | (density.logarithmic & ~density.proper.all())
    axes = np.flatnonzero(suspect & ~density.periodic)
    if len(axes) <= MOST_AXES:
        return axes
    names = [coordinate.parameter for coordinate in space.coordinates]
    _, block, sizes = np.unique(names, return_inverse=True, return_counts=True)
    rankings = sizes[block], -peak.widths, -np.abs(peak.point)
    return np.unique(
        [axes[np.lexsort((key[axes], density.proper[axes] & (sizes[block][axes] > 1)))[:32]] for key in rankings]
    )


def screen(density: ProbeDensity, peak: Mode, axes: Array, rng: np.random.Generator) -> list[Suspect]:
    """The suspect ends of `axes`, most telling first."""
    peak = _CachedMode(*peak)
    tasks = [_screen_axis(density, peak, int(axis), rng) for axis in axes]
    improper = axes[~density.proper[axes]]
    positive = improper[density.logarithmic[improper]]
    tasks += [_power_law(density, peak, int(axis), side) for axis in positive for side in (-1, 1)]
    suspects = [suspect for found in run(together(tasks), density) for suspect in found]
    if len(improper) and len(peak.point) > 1:
        dense = peak.cov_factor.ndim == 2
        suspects += _narrow_ridges(peak, improper) if dense else _flat_direction(density, peak, improper, rng)
    suspects = [suspect for suspect in suspects if is_open(density, suspect.axis, suspect.side)]
    # The width of a ridge in other parameters is taken from the axis that leads it, so those go first.
    spread = np.nan_to_num(peak.widths / conditional_widths(peak), nan=np.inf)
    suspects.sort(key=lambda suspect: (suspect.sign, density.proper[suspect.axis], -spread[suspect.axis]))
    firsts: dict[tuple[int, int], Suspect] = {}
    for suspect in suspects:
        firsts.setdefault((suspect.axis, suspect.side), suspect)
    # Heavy tails make every end slow. Where spreading is the cause, a scale leads it, or any end will do.
    slow = sorted(
        (one for one in firsts.values() if one.sign == Sign.SLOW), key=lambda one: ~density.logarithmic[one.axis]
    )
    return [one for one in firsts.values() if one.sign != Sign.SLOW] + slow[:MOST_SLOW]


def is_open(density: ProbeDensity, axis: int, side: int) -> bool:
    """Whether the axis is infinite in that direction."""
    return not density.periodic[axis] and not (
        density.target.integer[axis] and np.isfinite(density.bounds[axis, int(side > 0)])
    )


def unit(dimension: int, axis: int | np.integer) -> Array:
    return (np.arange(dimension) == axis).astype(float)


def conditional_widths(peak: Mode) -> Array:
    """The standard deviation along each axis with all others held."""
    if peak.cov_factor.ndim == 1:
        return peak.cov_factor
    left, singular, _ = np.linalg.svd(peak.cov_factor / peak.widths[:, None])
    return peak.widths / np.linalg.norm(left / np.maximum(singular, 1e-16), axis=1)


def _regression(peak: Mode, axis: int) -> Array:
    """How the peak's other coordinates follow a unit move of this one."""
    if peak.cov_factor.ndim == 1:
        return unit(len(peak.point), axis)
    width = peak.widths[axis]
    return peak.cov_factor @ (peak.cov_factor[axis] / width) / width


def _screen_axis(density: ProbeDensity, peak: Mode, axis: int, rng: np.random.Generator) -> Task[list[Suspect]]:
    direction = _regression(peak, axis)
    sides = [side for side in (-1, 1) if is_open(density, axis, side)]
    screen_end = _logarithmic_end if density.logarithmic[axis] else _linear_end
    tasks = [screen_end(density, peak, axis, side, rng) for side in sides]
    if not density.proper[axis]:
        tasks.append(_departure_from_normal(density, peak, axis))
    signs = yield from together(tasks)
    near = None if density.proper[axis] else signs.pop()
    return [
        Suspect(sign, axis, side, direction)
        for side, far in zip(sides, signs, strict=True)
        for sign in (far, near)
        if sign is not None
    ]


def _departure_from_normal(density: ProbeDensity, peak: Mode, axis: int) -> Task[Sign | None]:
    """RIDGE if the normal approximation is far off: a straight ridge is too flat, and a curved one too steep."""
    step = NEAR * peak.widths[axis] * _regression(peak, axis)
    points = peak.point + np.array([-step, step])
    falls = (peak.log_density - (yield points)) / (NEAR**2 / 2)
    if any(density.fails_at(point) for point in points[falls == np.inf]):  # rounding may have cut a plateau short
        return Sign.RIDGE
    return Sign.RIDGE if falls.min() < 0.2 or 4 < falls.min() < np.inf else None


def _falls(peak: Mode, directions: Array, distances: Array) -> Task[Array]:
    """How far the log density lies below the peak, for each of the directions and distances."""
    points = peak.point + np.atleast_2d(directions)[:, None] * distances[:, None]
    return peak.log_density - (yield points.reshape(-1, len(peak.point))).reshape(-1, len(distances))


def _linear_end(density: ProbeDensity, peak: Mode, axis: int, side: int, rng: np.random.Generator) -> Task[Sign | None]:
    """What is suspect, if anything, about that end of a linear axis."""
    along, width = side * unit(len(peak.point), axis), peak.widths[axis]
    if density.proper[axis] and not density.target.integer[axis]:
        return Sign.FLAT if (yield from _falls(peak, along, np.array([200 * width]))).item() < 5 else None
    oblique = side * np.where(density.logarithmic | density.periodic, 0.0, _regression(peak, axis))
    rays = np.array([along, oblique] if (np.abs(oblique / peak.widths) * width > 0.1).sum() > 1 else [along])
    distances = max(FAR * width, 0.3 * FAR * abs(peak.point[axis])) * np.array([0.03, 1.0])
    falls = yield from _falls(peak, rays, distances)
    power = np.log(falls[-1, 1] / falls[-1, 0]) / np.log(distances[1] / distances[0])
    rate = np.inf
    # Go farther only where the fall is slow, as a solver in the user's code may all but hang on huge values.
    if (falls[:, 1] < 5 * falls[:, 0]).any() or (falls < 20).any():
        distances = np.append(distances, 1e4 * distances[1])
        falls = np.column_stack([falls, (yield from _falls(peak, rays, distances[2:]))])
        rate = min(_last_rate(row, np.log(distances)) for row in falls) - 1
    if rate < SLOWEST_RATE:
        return Sign.FLAT
    if np.abs(power - np.array([4, 6, 8])).min() < 0.4:  # the square of a product of parameters
        return Sign.RECOVERABLE
    if side > 0 and (yield from _has_vanishing_factor(density, peak, axis, distances[1], falls[0, 1])):
        return Sign.RECOVERABLE
    may_be_logarithm = falls[0, 1] > 1e12 or (0.1 < width < 5 and falls[0, 1] < 100 * distances[1])
    if len(along) > 1 and may_be_logarithm and (yield from _is_doubtful_scale(density, peak, axis, along, rng)):
        return Sign.RECOVERABLE
    return Sign.SLOW if rate < SLOWEST_RATE + _widening(density, axis) else None


def _has_vanishing_factor(density: ProbeDensity, peak: Mode, axis: int, distance: float, fall: float) -> Task[bool]:
    """Whether setting some other parameter to zero undoes the `fall` at that distance along the axis."""
    others = [other for other in np.flatnonzero(~density.logarithmic) if other != axis]
    if not 0 < len(others) < MOST_FACTORS or fall == np.inf:
        return False
    point = peak.point + distance * unit(len(peak.point), axis)
    log_densities = yield np.array([point * (1 - unit(len(point), other)) for other in others])
    return bool(peak.log_density - log_densities.max() < 0.01 * fall)


def _is_doubtful_scale(
    density: ProbeDensity, peak: Mode, axis: int, along: Array, rng: np.random.Generator
) -> Task[bool]:
    """Whether a linear axis falls as the logarithm of a scale does, in a way that other parameters could make up."""
    ((near, far),) = yield from _falls(peak, along, LOGARITHMIC[:2])
    span = np.ptp(LOGARITHMIC[:2])
    rate, growth = (far - near) / span, np.log(far / near) / span
    if near < 0 or (rate < SLOWEST_RATE + _widening(density, axis) and abs(2 * rate - np.round(2 * rate)) < 0.02):
        return True
    # The log of a Poisson mean grows like that of a variance, but is far narrower than so few groups would leave it.
    variance = abs(growth - 1) < 0.05 and peak.widths[axis] ** 2 * len(along) > 0.7
    if not (variance or abs(growth - 2) < 0.05):
        return False
    return (yield from _is_recoverable(density, peak, axis, LOGARITHMIC[0] * along, near, rng))


def _logarithmic_end(
    density: ProbeDensity, peak: Mode, axis: int, side: int, rng: np.random.Generator
) -> Task[Sign | None]:
    """What is suspect, if anything, about that end of a logarithmic axis."""
    along, limit = side * unit(len(peak.point), axis), density.limits[axis, int(side > 0)]
    bounded = np.isfinite(density.bounds[axis, int(side > 0)]) or abs(limit) < 100  # or a gap in an ordered vector
    if not bounded and density.proper[axis]:
        return Sign.FLAT if (yield from _falls(peak, along, 8 * peak.widths[[axis]])).item() < 1 else None
    room = side * (limit - peak.point[axis])
    distances = (
        LOGARITHMIC - max(LOGARITHMIC[-1] + MARGIN - room, 0) if bounded else LOGARITHMIC[0] * np.array([0.5, 1])
    )
    (falls,) = yield from _falls(peak, along, distances)
    if not bounded and falls[1] < 6 * abs(falls[0]) + 50:
        distances, falls = LOGARITHMIC, np.append(falls[1], (yield from _falls(peak, along, LOGARITHMIC[1:])))
    rate = _last_rate(falls, distances)
    if falls.min() < -5:  # the climb stalled short of the peak, as it may on a kink
        return Sign.FLAT if rate < SLOWEST_RATE else Sign.RECOVERABLE
    if rate < (1e-4 if density.proper[axis] else SLOWEST_RATE):  # Gamma(0.001, 0.001) falls at 0.001
        return Sign.FLAT
    if rate < SLOWEST_RATE + _widening(density, axis) and (
        not bounded or (yield from _frees_another(density, peak, axis, distances[1] * along, falls[1]))
    ):
        return Sign.SLOW
    steep = len(along) > 1 and 20 * abs(falls[0]) < falls[1]
    if steep and (yield from _is_recoverable(density, peak, axis, distances[0] * along, falls[0], rng)):
        return Sign.RECOVERABLE
    return None


def _frees_another(density: ProbeDensity, peak: Mode, axis: int, move: Array, fall: float) -> Task[bool]:
    """Whether, after `move`, a factor has vanished, so that the data leave an improper parameter free."""
    others = [other for other in np.flatnonzero(~density.proper)[:MOST_DIRECTIONS] if other != axis]
    if not others:
        return False
    lengths = np.where(density.logarithmic, LOGARITHMIC[0], 100 * peak.widths)
    log_densities = yield peak.point + move + np.array([lengths * unit(len(move), other) for other in others])
    return bool(log_densities.max() > peak.log_density - fall - 1)


def _power_law(density: ProbeDensity, peak: Mode, axis: int, side: int) -> Task[list[Suspect]]:
    """A suspect if positive parameters escape together as whole powers of one another, as two shape parameters can."""
    direction = _regression(peak, axis)
    related = density.logarithmic & (np.abs(direction / peak.widths) * peak.widths[axis] > 0.4)
    direction = np.where(related, np.sign(direction) * np.maximum(np.round(np.abs(direction)), 1), 0.0)
    if np.count_nonzero(direction) < 2 or np.abs(direction).max() > 3:
        return []
    distances = LOGARITHMIC[0] * np.array([0.5, 1, 1.5]) / np.abs(direction).max()
    (falls,) = yield from _falls(peak, side * direction, distances)
    return [Suspect(Sign.FLAT, axis, side, direction)] if _last_rate(falls, distances) < SLOWEST_RATE else []


def _last_rate(falls: Array, distances: Array) -> float:
    """The rate of fall over the farthest stretch at both ends of which the density could be evaluated."""
    rates = np.diff(falls) / np.diff(distances)
    return float(rates[np.isfinite(rates)][-1]) if np.isfinite(rates).any() else np.inf


def _widening(density: ProbeDensity, axis: int) -> float:
    """The most that other parameters under improper priors are supposed to add to the rate, by spreading out."""
    return 1.5 * np.count_nonzero(~np.delete(density.proper, axis))


def _is_recoverable(
    density: ProbeDensity, peak: Mode, axis: int, move: Array, fall: float, rng: np.random.Generator
) -> Task[bool]:
    """Whether a move of the other coordinates would win back a good share of the `fall` after `move`."""
    if fall < 1:
        return True
    point = peak.point + move
    free = ~density.target.integer & (np.arange(len(point)) != axis)
    if len(point) <= MOST_DIRECTIONS:
        # Along the axes too: the move may have changed the curvature, so that the peak's directions no longer suit.
        steps = np.concatenate([peak.cov_factor.T, np.diag(peak.widths)]) * free
    else:
        if density.differentiable:
            gradient = density.with_gradient(point[None])[0, 1:] * free
            whitened = gradient * peak.cov_factor if peak.cov_factor.ndim == 1 else gradient @ peak.cov_factor
        else:
            whitened = rng.standard_normal(len(point)) * (peak.cov_factor if peak.cov_factor.ndim == 1 else 1.0)
        regression = _regression(peak, axis) * free
        steps = np.array([peak.spread(whitened / np.linalg.norm(whitened)) - peak.point, regression]) * free
        steps[1] /= np.abs(regression / peak.widths).max() + 1e-300
    changes = (yield np.concatenate([point + steps, point - steps])) - (peak.log_density - fall)
    up, down = np.split(changes, 2)
    curvature = np.maximum(-(up + down), 1e-12 * fall)
    gains = np.nan_to_num(np.maximum((up - down) ** 2 / (8 * curvature), np.maximum(up, down)), posinf=0.0, neginf=0.0)
    return bool(max(gains[: len(point)].sum(), gains[len(point) :].sum()) > 0.2 * fall)


def _narrow_ridges(peak: Mode, axes: Array) -> Iterator[Suspect]:
    """The most elongated directions, as an error in the curvature makes a flat ridge look like a long normal peak."""
    ratios = (peak.widths / conditional_widths(peak))[axes]
    rows = (peak.cov_factor / peak.widths[:, None])[axes]
    for _ in range(MOST_RIDGES):
        best = int(ratios.argmax())
        if ratios[best] < NARROW_RIDGE:
            return
        for side in (-1, 1):
            yield Suspect(Sign.NARROW, int(axes[best]), side, _regression(peak, axes[best]))
        ratios[np.abs(rows @ rows[best]) > 0.9] = 0.0


def _flat_direction(density: ProbeDensity, peak: Mode, axes: Array, rng: np.random.Generator) -> Iterator[Suspect]:
    """Without a Hessian: the direction, if any, in which a point stays displaced after a push and a climb back."""
    scales = np.where(density.proper | density.logarithmic, 0, 10 * peak.cov_factor)
    pushed = peak.point + scales * rng.uniform(1, 2, len(scales)) + scales * rng.standard_normal(len(scales))
    (top,) = climb(density, [Mode(pushed, float(density(pushed[None])[0]), peak.cov_factor)])
    left = top.point - peak.point
    axis = int(axes[np.abs(left / peak.cov_factor)[axes].argmax()])
    if abs(left[axis]) > peak.cov_factor[axis]:
        for side in (-1, 1):
            yield Suspect(Sign.RIDGE, axis, side, left / left[axis])
