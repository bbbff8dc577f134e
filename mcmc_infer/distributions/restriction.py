"""Truncation and ordering of any scalar family, from its two tail probabilities."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from mcmc_infer import special
from mcmc_infer.arrays import Array
from mcmc_infer.distributions.numerics import HUGE, Variate, clip, keep, log_one_minus_exp, safe_log, shape_of, surely
from mcmc_infer.errors import ModelError

if TYPE_CHECKING:
    from mcmc_infer.distributions.base import Distribution

NARROW = 1e-9  # a share of a tail below which a difference of tails has fewer digits than density times width
REJECTION_ROUNDS = 24
ORDERING_ROUNDS = 20_000
MOST_ORDERED_INTEGERS = 10**6


def natural_tail(distribution: "Distribution", x: Any, upper: bool) -> Any:
    """log P(X > x) or log P(X <= x) before truncation, for any x, infinities included."""
    low, high = distribution.natural_support()
    x = np.floor(x) if distribution.discrete else x
    before, after = (x < low if distribution.discrete else x <= low), x >= high
    inside = np.logical_not(before | after)
    harmless = clip(0.5, low, high)  # stands in outside the support, so that gradients stay finite
    x = keep(inside, x, np.floor(harmless) if distribution.discrete else harmless)
    tail = distribution._log_sf(x) if upper else distribution._log_cdf(x)
    return keep(inside, tail, np.where(before if upper else after, 0.0, -np.inf))


def log_mass(distribution: "Distribution", lower: Any, upper: Any) -> Any:
    """log P(lower <= X <= upper) before truncation, from whichever tail loses no digits. None is no bound."""
    if lower is None:
        return natural_tail(distribution, upper, False)
    if distribution.discrete:
        lower = np.ceil(lower) - 1
    if upper is None:
        return natural_tail(distribution, lower, True)
    below_upper, above_lower = natural_tail(distribution, upper, False), natural_tail(distribution, lower, True)
    left = below_upper < above_lower
    whole = np.where(left, below_upper, above_lower)
    cut = np.where(left, natural_tail(distribution, lower, False), natural_tail(distribution, upper, True))
    log_ratio = np.minimum(cut - np.maximum(whole, -HUGE), 0.0)
    wide = log_ratio < -NARROW
    if distribution.discrete or surely(wide):
        return whole + log_one_minus_exp(log_ratio)
    low, high = distribution.natural_support()
    lower, upper = np.where(wide, 0.25, np.maximum(lower, low)), np.where(wide, 0.75, np.minimum(upper, high))
    sliver = distribution._log_density(Variate((lower + upper) / 2)) + safe_log(np.maximum(upper - lower, 0.0))
    return np.where(wide, whole + log_one_minus_exp(np.minimum(log_ratio, -NARROW)), sliver)


def log_tail(distribution: "Distribution", x: Any, upper: bool) -> Any:
    """log P(X > x) or log P(X <= x) after truncation."""
    with np.errstate(all="ignore"):
        if not distribution.truncated:
            return natural_tail(distribution, x, upper)
        low, high = distribution.support()
        if upper:
            start = np.floor(x) + 1 if distribution.discrete else x
            return log_mass(distribution, np.maximum(start, low), high) - distribution.log_mass
        return log_mass(distribution, low, np.minimum(x, high)) - distribution.log_mass


def quantile(distribution: "Distribution", probability: Array) -> Array:
    """The least x with P(X <= x) >= probability, by bisection over the floats themselves: 64 steps at any scale."""

    def flip(bits: Array) -> Array:  # between a float's bits and its rank among floats
        return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)

    target = np.log(probability)
    largest = np.array(HUGE).view(np.int64)
    below, above = np.full(target.shape, -largest), np.full(target.shape, largest)
    for _ in range(64):
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        reached = distribution.log_cdf(flip(middle).view(float)) >= target
        below, above = np.where(reached, below, middle), np.where(reached, middle, above)
    return flip(above).view(float)


def draw(distribution: "Distribution", rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Independent elements: by rejection, and by inversion for those that a far truncation keeps rejecting."""
    values = np.asarray(distribution._draw(rng, shape))
    if not distribution.truncated:
        return values
    lower, upper = distribution.support()
    for _ in range(REJECTION_ROUNDS):
        outside = (values < lower) | (values > upper)
        if not outside.any():
            return values
        values = np.where(outside, distribution._draw(rng, shape), values)
    inverted = quantile(distribution, np.asarray(1 - rng.random(shape)))
    return np.where((values < lower) | (values > upper), inverted, values).astype(values.dtype)


def exchangeable(distribution: "Distribution") -> bool:
    """Whether the elements along the last axis share their arguments, as far as the shapes show."""
    for name, value in distribution.arguments.items():
        if hasattr(value, "arguments"):
            if not exchangeable(value):
                return False
        elif shape_of(value)[::-1][distribution.argument_axes(name) :][:1] not in ((), (1,)):
            return False
    return True


def draw_ordered(distribution: "Distribution", rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    values = np.zeros(shape, dtype=int if distribution.discrete else float)
    sort = exchangeable(distribution)
    for _ in range(ORDERING_ROUNDS):
        pending = (np.diff(values) <= 0).any(axis=-1, keepdims=True)
        if not pending.any():
            return values
        fresh = draw(distribution, rng, shape)
        values = np.where(pending, np.sort(fresh) if sort else fresh, values)
    raise ModelError(f"{distribution!r} comes out in increasing order too rarely to be drawn from.")


def log_order_probability(distribution: "Distribution") -> Any:
    """log P(X[0] < X[1] < ...) along the last axis, which is kept with length 1."""
    length = distribution.value_shape()[-1]
    if exchangeable(distribution) and not distribution.discrete:
        return -math.lgamma(length + 1)
    layout = np.broadcast_shapes(np.shape(distribution.log_cdf(0.0)), (length,))

    def quantiles(log_odds: Array) -> Array:
        return quantile(distribution, np.multiply.outer(special.expit(log_odds), np.ones(layout)))

    if distribution.discrete:
        first, last = quantiles(np.array([-30.0, 30.0]))
        if not last.max() - first.min() < MOST_ORDERED_INTEGERS:
            raise ModelError(f"{distribution!r}: ordered integers may span {MOST_ORDERED_INTEGERS} values at most.")
        return _log_chain(distribution, np.arange(first.min() - 1, last.max() + 1).reshape(-1, *[1] * len(layout)))
    knots = np.sort(np.moveaxis(quantiles(np.sinh(np.linspace(-4.1, 4.1, 65))), -1, 0).reshape(-1, *layout[:-1], 1), 0)
    steps = np.linspace(0, 1, 16, endpoint=False).reshape(-1, *[1] * len(layout))
    grid = (knots[:-1, None] * (1 - steps) + knots[1:, None] * steps).reshape(-1, *knots.shape[1:])
    grid = np.concatenate([grid, knots[-1:]])
    fine, coarse = _log_chain(distribution, grid), _log_chain(distribution, grid[::2])
    return fine + (fine - coarse) / 3  # Richardson: the trapezoid's error is quadratic in the step


def _log_chain(distribution: "Distribution", grid: Array) -> Array:
    """Integrate one element after another: G_k(x) = ∫ G_{k-1} dF_k up to x, along the first axis of `grid`."""
    below, above = np.exp(distribution.log_cdf(grid)), np.exp(distribution.log_sf(grid))
    masses = np.where(below[1:] < 0.5, np.diff(below, axis=0), -np.diff(above, axis=0))
    masses = np.broadcast_to(masses, (*masses.shape[:-1], distribution.value_shape()[-1]))
    chain, log_total = np.ones(below.shape[:-1]), np.zeros(below.shape[1:-1])
    for mass in np.moveaxis(masses, -1, 0):
        earlier = chain[:-1] if distribution.discrete else (chain[:-1] + chain[1:]) / 2
        chain = np.concatenate([np.zeros_like(chain[:1]), np.cumsum(earlier * mass, axis=0)])
        log_total = log_total + np.log(chain[-1])
        chain = chain / chain[-1]
    return log_total[..., None]
