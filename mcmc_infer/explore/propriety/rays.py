"""The cheap screen: straight rays from the peak pick out the ends of axes that are worth following.

A log-concave density that falls along a ray can hide no mass beyond it. So an end is suspect if its ray flattens, or if
the other parameters could undo the fall: by moving, or by spreading out.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.differences import central_points
from mcmc_infer.explore.boundaries import NEAR
from mcmc_infer.explore.propriety.density import ProbeDensity
from mcmc_infer.optimize.climb import climb
from mcmc_infer.optimize.gradient import MAX_DENSE_DIMENSION
from mcmc_infer.optimize.lockstep import Task, run, together
from mcmc_infer.optimize.mode import Mode

STOPS = 3.5 * np.array([0, 1, 2, 4, 8])  # on a logarithmic axis; on another, the logs of standard deviations
SLOWEST_RATE = 0.2  # the fall in log mass, for each factor e of distance, below which a ray is flat
FAST = 0.9  # the least power of the distance in a log-concave fall, with a margin
RECOVERED = 0.75  # of a fall. A Newton step wins back all of a quadratic one, and 1 - 1/e of an exponential one
NOT_NORMAL = 5.0  # the factor by which a fall near the peak must differ from a normal density's
NARROW_RIDGE = 10.0  # the ratio of a marginal to a conditional width
MOST_EXAMINED = 8  # ends at which the other parameters are tried, as that costs two calls for each of them
HOPELESS = 0.01  # of a fall: where the other axes, one by one, promise less, no step in them is tried
BLOWN_UP = 1e12  # the least fall a factor 3 short of where an exponential overflows, even in single precision


class Sign(IntEnum):
    """What a ray showed, most telling first."""

    FLAT = 0  # the mass does not fall along it
    RIDGE = 1  # the normal approximation cannot be trusted
    STEEP = 2  # it falls faster than a normal density, which moving the other parameters may undo
    SLOW = 3  # it falls as a power, which the spreading of other parameters may undo


class Suspect(NamedTuple):
    """One end of an axis, towards which the mass may be infinite."""

    sign: Sign
    axis: int
    side: int  # -1 or 1
    direction: Array  # the move of every coordinate for a unit move of this one
    start: Array  # where the ray began


class _Ray(NamedTuple):
    suspect: Suspect
    end: Array  # the last point of finite density
    value: float  # there
    rate: float  # of the fall in log mass before it


def screen(density: ProbeDensity, peak: Mode, axes: Array, rng: np.random.Generator) -> list[Suspect]:
    """The suspect ends of `axes`, most telling first."""
    widths, held = peak.widths, conditional_widths(peak)
    improper = axes[~density.proper[axes]]
    ends = [(axis, side) for axis in axes.tolist() for side in (-1, 1) if density.is_open(axis, side)]
    # A proper prior cannot lose to the likelihood at infinity unseen: the first climb would have run off there.
    ends = [(axis, side) for axis, side in ends if density.is_bounded(axis, side) or not density.known[axis]]
    reached, free = _prior_reaches(density, peak, ends), density.unconfined()

    def cast(chosen: Array) -> Task[list[_Ray | None]]:
        casts = [ray for end in compress(ends, chosen) for ray in _rays(density, peak, widths, *end)]
        return together(_cast(density, peak, widths[ray.axis], ray) for ray in casts)

    unconfined = reached & density.target.confined
    tasks: list[Task[Any]] = [cast(~unconfined), _ridges(density, peak, widths, held, improper, rng)]
    tasks.append(_scaled_up(density, peak, widths))
    confined, ridges, outward = run(together(tasks), density)
    rays: list[_Ray] = list(filter(None, run(cast(unconfined), free) + confined))
    rays.sort(key=lambda ray: (~density.logarithmic[ray.suspect.axis], density.sizes[ray.suspect.axis]))
    slow = [ray for ray in rays if ray.suspect.sign == Sign.SLOW]
    spreading = np.count_nonzero(~density.proper) - ~density.proper
    checks = [
        _is_undone(free, peak, held, ray, slow) if ray.suspect.sign == Sign.STEEP else _is_spread(free, held, ray)
        for ray in rays
        if (ray.suspect.sign == Sign.STEEP and len(widths) > 1)
        or (ray.suspect.sign == Sign.SLOW and ray.rate < 2 * spreading[ray.suspect.axis])
    ][:MOST_EXAMINED]
    powers = [ray for ray in slow if ray.suspect[1:3] in compress(ends, reached)]
    checks += [_pole_elsewhere(density, peak, widths, ray, rng) for ray in powers]
    suspects = outward + [ray.suspect for ray in rays if ray.suspect.sign <= Sign.RIDGE]
    suspects += filter(None, run(together(checks), free))
    for axis, direction in ridges:
        suspects += [Suspect(Sign.RIDGE, axis, side, direction, peak.point) for side in (-1, 1)]
    # The width of a ridge in other parameters is taken from the axis that leads it, so those go first.
    suspects.sort(key=lambda one: (one.sign, density.proper[one.axis], held[one.axis] / widths[one.axis]))
    firsts = {(one.axis, one.side): one for one in suspects[::-1]}
    return [one for one in suspects if firsts[one.axis, one.side] is one and density.is_open(one.axis, one.side)]


def unit(dimension: int, axis: int | np.integer) -> Array:
    return (np.arange(dimension) == axis).astype(float)


def conditional_widths(peak: Mode) -> Array:
    """The standard deviation along each axis with all others held."""
    if peak.cov_factor.ndim == 1:
        return peak.cov_factor
    left, singular, _ = np.linalg.svd(peak.cov_factor / peak.widths[:, None])
    return peak.widths / np.linalg.norm(left / np.maximum(singular, np.finfo(float).eps), axis=1)


def _regression(peak: Mode, widths: Array, axis: int) -> Array:
    """How the peak's other coordinates follow a unit move of this one."""
    if peak.cov_factor.ndim == 1:
        return unit(len(widths), axis)
    return peak.cov_factor @ (peak.cov_factor[axis] / widths[axis]) / widths[axis]


def _prior_reaches(density: ProbeDensity, peak: Mode, ends: list[tuple[int, int]]) -> Array:
    """Which ends are bounds near which the prior keeps some mass, so that the user's code must expect calls there."""
    points = peak.point + np.array(
        [0 * peak.point, *(side * STOPS[2] * unit(len(peak.point), axis) for axis, side in ends)]
    )
    _, prior, jacobian = density.target.space.priors(points, density.target.parametrisation)
    heights = prior + jacobian + np.zeros(len(points))
    return np.array([density.is_bounded(*end) for end in ends], dtype=bool) & (heights[1:] > heights[0] - STOPS[3])


def _rays(density: ProbeDensity, peak: Mode, widths: Array, axis: int, side: int) -> Iterator[Suspect]:
    """The ray along an axis and, if others of its kind are correlated with it, the one along their regression line."""
    along = unit(len(widths), axis)
    yield Suspect(Sign.FLAT, axis, side, along, peak.point)
    alike = (density.logarithmic == density.logarithmic[axis]) & ~density.periodic
    oblique = np.where(alike, _regression(peak, widths, axis), 0.0)
    if density.logarithmic[axis]:  # positive parameters escape together as whole powers of one another
        oblique = np.round(oblique)
    if not density.proper[axis] and (np.abs(oblique - along) * widths[axis] > widths / np.exp(STOPS[1])).any():
        yield Suspect(Sign.FLAT, axis, side, oblique, peak.point)


def _cast(density: ProbeDensity, peak: Mode, width: float, ray: Suspect) -> Task[_Ray | None]:
    """The ray with its sign, or None if it falls as a normal density does, or meets a boundary at once."""
    _, axis, side, direction, start = ray
    if logarithmic := density.logarithmic[axis]:
        distances = lengths = STOPS * min(density.room(start, axis, side) / STOPS[-1], 1)
    else:
        distances, lengths = STOPS, max(width, abs(start[axis]) / np.exp(STOPS[1])) * np.exp(STOPS)

    def falls_at(lengths: Array) -> Task[Array]:
        return peak.log_density - (yield start + side * lengths[:, None] * direction)

    falls, power, ahead = [0.5], 0.0, list((yield from falls_at(lengths[1:3])))
    # Go on only while the fall is slower than a log-concave one: a solver may all but hang on huge values.
    while len(falls) <= 2 or (power < FAST and len(falls) < len(STOPS)):
        fall, *ahead = ahead or (yield from falls_at(lengths[3:]))
        if fall == np.inf:
            break
        falls.append(fall)
        power = np.log(max(falls[-1], 1) / max(falls[-2], 1)) / np.diff(distances)[len(falls) - 2]
    if not (last := len(falls) - 1):
        return None
    rate = (falls[-1] - falls[-2]) / np.diff(lengths)[last - 1]  # as if the axis were a logarithm, as it may be
    # Rounding at the farthest stop can hide a plateau, so the stretch before it counts too.
    mass_rate = (np.diff(falls) / np.diff(distances)[:last])[min(last - 1, 2) :].min() - (not logarithmic)
    end = start + side * lengths[last] * direction
    if mass_rate < (density.rounding(end, axis, side) if density.known[axis] else SLOWEST_RATE) or falls[-1] < 0:
        sign = Sign.FLAT
    elif min(falls) < -1:  # the climb stalled short of the peak, as it may on a kink
        sign = Sign.RIDGE
    elif power < (0.5 if logarithmic else 1.5):
        sign = Sign.SLOW
    elif not (logarithmic or power > 2.5):
        return None
    elif last > 1:
        sign = Sign.STEEP
    elif density.is_bounded(axis, side):  # one stop cannot tell a collapse from a fall that has levelled off
        (halfway,) = yield from falls_at(lengths[1:2] / 2)
        if falls[1] < halfway * np.exp(FAST * lengths[1] / 2) < np.inf:
            return None
        sign = Sign.STEEP
    else:  # the user's guard closes this end, unless the density has only overflowed
        thirds = (np.linspace if logarithmic else np.geomspace)(lengths[1], lengths[2], 4)[1:3]
        between = yield from falls_at(thirds)
        if between[between < np.inf].max(initial=falls[1]) < BLOWN_UP:
            return None
        sign = Sign.STEEP
    return _Ray(ray._replace(sign=sign), end, peak.log_density - falls[-1], rate)


def _scaled_up(density: ProbeDensity, peak: Mode, widths: Array) -> Task[list[Suspect]]:
    """The ray that multiplies all improper locations by one factor, if it is flat.

    Among many predictors that separate two classes, it may be the only one that stays within the separating cone.
    """
    locations = np.where(density.proper | density.logarithmic | density.target.integer, 0.0, peak.point)
    if np.count_nonzero(locations) < 2:
        return []
    axis = int(np.abs(locations / widths).argmax())
    suspect = Suspect(Sign.FLAT, axis, int(np.sign(locations[axis])), locations / locations[axis], peak.point)
    ray = yield from _cast(density, peak, widths[axis], suspect)
    return [ray.suspect] if ray and ray.suspect.sign == Sign.FLAT else []


def _is_spread(density: ProbeDensity, held: Array, ray: _Ray) -> Task[Suspect | None]:
    """The suspect, if at the end of its ray the other parameters have spread out, and no box stops them."""
    (_, axis, _, _, start), end, value, rate = ray
    others = np.flatnonzero((np.arange(len(end)) != axis) & ~density.proper)
    if len(others) > MAX_DENSE_DIMENSION:
        return ray.suspect if density.logarithmic[axis] else None
    units, distance = np.array([unit(len(end), other) for other in others]), abs(end[axis] - start[axis])
    reach = np.clip(distance, STOPS[3], STOPS[4]) / 3
    far = yield central_points(end, np.where(density.logarithmic, reach, held * np.exp(reach)) * units)
    units = units[far.reshape(2, -1).max(axis=0) > value - STOPS[1]]
    changes = np.abs((yield central_points(end, held * units)) - value).reshape(2, -1).sum(axis=0)
    widening = -0.5 * np.log(np.minimum(changes, 1)).sum()
    return ray.suspect if widening > max(0.5 * rate * min(distance, STOPS[3]), STOPS[1]) else None


def _is_undone(density: ProbeDensity, peak: Mode, held: Array, ray: _Ray, slow: list[_Ray]) -> Task[Suspect | None]:
    """The suspect, if at the end of its ray a step in the other parameters undoes the fall.

    A scale of noise undoes any misfit, but at a price: the fall along its own `slow` ray. It is held, unless the move
    along this ray wins some of that back.
    """
    (_, axis, _, _, start), end, value, _ = ray
    free, fall = (np.arange(len(end)) != axis) & ~density.target.integer, peak.log_density - value
    if np.count_nonzero(free) > MAX_DENSE_DIMENSION:
        if not density.differentiable:
            return None
        step = density.with_gradient(end[None])[0, 1:] * held * free
        step *= held / np.linalg.norm(step)
    else:
        steps = np.array([held * unit(len(end), other) for other in np.flatnonzero(free)]).reshape(-1, len(end))
        up, down = np.split((yield central_points(end, steps)) - value, 2)
        lengths = np.nan_to_num((up - down) / np.abs(2 * (up + down)), posinf=0, neginf=0)
        if np.nansum(lengths * (up - down) / 4) < HOPELESS * fall:
            return None
        step = lengths @ steps
    if scales := [one for one in slow if step[one.suspect.axis] * one.suspect.side > 0 and one.value > value]:
        corners = yield np.array([end + one.end - start for one in scales])
        for one, corner in zip(scales, corners, strict=True):
            other = one.suspect.axis
            if value < corner < one.value + one.rate * abs(one.end - start)[other] / 16:
                step[other] = 0.0
    up, down = (yield central_points(end, step[None])) - value
    step *= np.nan_to_num((up - down) / abs(2 * (up + down)))
    # On a logarithmic axis the step falls short, as the fall is quadratic in the parameter itself.
    best = (yield end + step * np.where(density.logarithmic, [[1], [STOPS[1]]], 1)).max() - value
    return ray.suspect if max(up, best) > RECOVERED * fall else None


def _pole_elsewhere(
    density: ProbeDensity, peak: Mode, widths: Array, ray: _Ray, rng: np.random.Generator
) -> Task[Suspect | None]:
    """A ray towards the same bound along which the mass rises, from other values of the other parameters.

    Where the density goes as a power of the distance to a bound, they may set that power.
    """
    _, axis, side, direction, start = ray.suspect
    if len(start) == 1 or abs(ray.rate - 1) < 0.01:
        return None  # a rate of 1 is the transform's alone
    sizes = np.where(density.logarithmic, STOPS[1], np.exp(STOPS[1]) * widths) * (direction == 0)
    starts = central_points(start, sizes * rng.choice([-1, 1], (2, len(start))))
    nearer, farther = np.split((yield np.vstack([starts + share * (ray.end - start) for share in (0.5, 1)])), 2)
    heights = np.where(farther > nearer + 1, nearer, -np.inf)
    return Suspect(Sign.FLAT, axis, side, direction, starts[heights.argmax()]) if heights.max() > -np.inf else None


def _ridges(
    density: ProbeDensity, peak: Mode, widths: Array, held: Array, axes: Array, rng: np.random.Generator
) -> Task[list[tuple[int, Array]]]:
    """The axes that may lead a ridge, each with its direction. A straight one is too flat, a curved one too steep."""
    if not len(axes):
        return []
    lines = np.array([_regression(peak, widths, axis) for axis in axes])
    points = central_points(peak.point, NEAR * widths[axes, None] * lines)
    falls = peak.log_density - (yield points)
    least = falls.reshape(2, -1).min(axis=0) / (NEAR**2 / 2)
    odd = (least < 1 / NOT_NORMAL) | ((least > NOT_NORMAL) & (least < np.inf))
    if np.isinf(falls).any() and density.fails_at(points[np.isinf(falls)]):  # rounding may have cut a plateau short
        odd |= np.isinf(falls).reshape(2, -1).any(axis=0)
    # An error in the curvature makes a flat ridge look like a long normal peak.
    odd |= (widths / held)[axes] >= max((widths / held)[axes].max(), NARROW_RIDGE)
    ridges = list(zip(axes[odd].tolist(), lines[odd], strict=True))
    if peak.cov_factor.ndim == 1 and len(widths) > 1:  # without a Hessian: what is left of a push after a climb back
        push = NARROW_RIDGE * widths * rng.normal(1, 1, len(widths)) * ~(density.proper | density.logarithmic)
        (top,) = climb(density, [Mode(peak.point + push, float(density(peak.point[None] + push)[0]), widths)])
        left = top.point - peak.point
        axis = int(axes[np.abs(left / widths)[axes].argmax()])
        if abs(left[axis]) > widths[axis]:
            ridges.append((axis, left / left[axis]))
    return ridges
