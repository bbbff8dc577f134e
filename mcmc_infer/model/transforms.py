"""Maps from unconstrained coordinates to the support of one prior, on batches `(n, *shape)`.

Nothing here branches on a value, so that it can be traced. What kind of map a parameter needs is settled once.
"""

from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.numerics import (
    EPSILON,
    LOG_HUGE,
    TINY,
    Variate,
    clip,
    keep,
    log_sigmoid,
    row_sums,
    shape_of,
    surely,
)

LARGEST_INTEGER = 2.0**53
WINDOW_EDGES = 25  # one period, in widths of the window's edge


class Mapped(NamedTuple):
    value: Any  # (n, *shape)
    prior: Any  # (n,)
    jacobian: Any  # (n,), or 0

    def summed(self) -> "Mapped":
        """From terms that are still those of each element."""
        return Mapped(self.value, row_sums(self.prior), row_sums(self.jacobian))


class Transform:
    """The identity, for a prior on the real line. `parametrisation` is this parameter's part of the model's."""

    elements: Array | None = None  # the flat position of the element that each coordinate moves, if not its own

    def __init__(self, example: Distribution, shape: tuple[int, ...]) -> None:
        self.shape = self.free_shape = shape

    def default_parametrisation(self) -> Array | None:
        return None

    def resolved(self, prior: Distribution) -> tuple[Any, Any]:
        """The range of coordinates in which the value neither rounds to a bound nor overflows."""
        return -np.inf, np.inf

    def forward(self, prior: Distribution, free: Any, parametrisation: Any) -> Mapped:
        return Mapped(free, row_sums(prior.log_density_at(Variate(free), inside=True)), 0.0)

    def inverse(self, prior: Distribution, value: Array, parametrisation: Any) -> Array:
        return value


class Rounded(Transform):
    """An integer parameter, as its coordinate rounded to the nearest integer."""

    def forward(self, prior: Distribution, free: Any, parametrisation: Any) -> Mapped:
        whole = np.floor(clip(free, -LARGEST_INTEGER, LARGEST_INTEGER) + 0.5)
        terms = keep(np.abs(whole) < LARGEST_INTEGER, prior.log_density_at(Variate(whole)), -np.inf)
        lower, upper = prior.support()  # the priors of other parameters may use this one as an index
        whole = np.where(whole < lower, lower, np.where(whole > upper, upper, whole))
        return Mapped(whole.astype(np.int64), row_sums(terms), 0.0)


class Listed(Transform):
    """One of a list of integers, indexed by the rounded coordinate, so that no gap between them has to be crossed."""

    def __init__(self, example: Distribution, shape: tuple[int, ...], atoms: Array) -> None:
        super().__init__(example, shape)
        self.atoms = atoms

    def forward(self, prior: Distribution, free: Any, parametrisation: Any) -> Mapped:
        index = np.floor(free + 0.5)
        listed = (index >= 0) & (index < len(self.atoms))
        value = np.take(self.atoms, np.where(listed, index, 0).astype(np.int64)) + prior.arguments["loc"]
        terms = keep(listed, prior.log_density_at(Variate(value)), -np.inf)
        return Mapped(value.astype(np.int64), row_sums(terms), 0.0)

    def inverse(self, prior: Distribution, value: Array, parametrisation: Any) -> Array:
        return np.abs((value - prior.arguments["loc"])[..., None] - self.atoms).argmin(axis=-1) + 0.0


class Wrapped(Transform):
    """A circle unrolled onto the line, under a window one period wide whose copies sum to one."""

    def __init__(self, example: Distribution, shape: tuple[int, ...]) -> None:
        super().__init__(example, shape)
        lower, upper = example.support()
        self.lower, self.period = lower + np.zeros(shape), upper - lower + np.zeros(shape)

    def default_parametrisation(self) -> Array:
        """The middle of the window."""
        return np.asarray(self.lower + self.period / 2)

    def wrap(self, free: Any) -> Any:
        return self.lower + np.mod(free - self.lower, self.period)

    def forward(self, prior: Distribution, free: Any, parametrisation: Any) -> Mapped:
        value = self.wrap(free)
        offset, half = (free - parametrisation) * (WINDOW_EDGES / self.period), WINDOW_EDGES / 2
        window = log_sigmoid(half + offset) + log_sigmoid(half - offset) + np.log1p(-np.exp(-2 * half))
        return Mapped(value, row_sums(prior.log_density_at(Variate(value), inside=True)), row_sums(window))

    def inverse(self, prior: Distribution, value: Array, parametrisation: Any) -> Array:
        return parametrisation + np.mod(value - parametrisation + self.period / 2, self.period) - self.period / 2

    def centre_on(self, values: Array) -> Array:
        """The window whose cut lies in the widest gap between `(n, *shape)` values."""
        ordered = np.sort(values, axis=0)
        gaps = np.diff(ordered, axis=0, append=ordered[:1] + self.period)
        cut = np.take_along_axis(ordered + gaps / 2, gaps.argmax(axis=0)[None], axis=0)[0]
        return np.asarray(cut - self.period / 2)


class Bounded(Transform):
    """A logarithm for one bound and a logit for two, element by element."""

    def __init__(self, example: Distribution, shape: tuple[int, ...], dependent: bool = False) -> None:
        super().__init__(example, shape)
        lower, upper = (np.broadcast_to(bound, shape) for bound in example.support())
        self.has_lower, self.has_upper = np.isfinite(lower), np.isfinite(upper)
        # Whether the coordinate is measured from a scale that other parameters set.
        self.scaled = dependent and bool(np.all(lower == 0)) and not self.has_upper.any()

    def resolved(self, prior: Distribution) -> tuple[Any, Any]:
        return resolved_range(*prior.support(), self.has_lower, self.has_upper)

    def forward(self, prior: Distribution, free: Any, parametrisation: Any) -> Mapped:
        return self.elementwise(prior, free + prior.log_scale() if self.scaled else free).summed()

    def elementwise(self, prior: Distribution, free: Any) -> Mapped:
        """The map from the plain logarithm or logit, with each element's own terms."""
        lower, upper = prior.support()
        step = to_bounded(free, lower, upper, self.has_lower, self.has_upper)
        variate = Variate(step.value)
        if not surely(lower != 0):
            variate.log = step.log_above if surely(lower == 0) else np.where(lower == 0, step.log_above, variate.log)
        if not surely(upper != 1):
            exact = surely(upper == 1)
            variate.log_complement = (
                step.log_below if exact else np.where(upper == 1, step.log_below, variate.log_complement)
            )
        finite = step.finite | (lower == 0) if prior.exact_past_overflow else step.finite
        return _finish(prior, variate, step.log_jacobian, step.representable, finite)

    def inverse(self, prior: Distribution, value: Array, parametrisation: Any) -> Array:
        return self.unbound(prior, value) - (prior.log_scale() if self.scaled else 0)

    def unbound(self, prior: Distribution, value: Array) -> Array:
        return from_bounded(value, *prior.support(), self.has_lower, self.has_upper)


class Ordered(Bounded):
    """Along the last axis, each element is bounded below by the one before, and above by all later bounds."""

    def resolved(self, prior: Distribution) -> tuple[Any, Any]:
        lower, upper = prior.support()
        later = np.arange(self.shape[-1]) > 0
        # A gap is lost once it is a rounding error of the elements, whose size is not known in advance.
        return resolved_range(
            np.where(later & ~self.has_lower, 1.0, lower), upper, self.has_lower | later, self.has_upper
        )

    def _bounds(self, prior: Distribution, index: int, previous: Any) -> tuple[Any, Any, Array, Array]:
        lower, upper = prior.support()
        lower = lower[..., min(index, lower.shape[-1] - 1)] if np.ndim(lower) else lower
        upper = np.min(upper[..., min(index, upper.shape[-1] - 1) :], axis=-1) if np.ndim(upper) else upper
        lower = np.maximum(lower, previous) if index else lower
        return lower, upper, self.has_lower[..., index] | (index > 0), self.has_upper[..., index:].any(axis=-1)

    def forward(self, prior: Distribution, free: Any, parametrisation: Any) -> Mapped:
        first = to_bounded(free[..., 0], *self._bounds(prior, 0, None))
        if self.has_upper.any() or shape_of(prior.support()[0])[-1:] not in ((), (1,)):
            value, log_jacobian, finite = self._one_by_one(prior, first, free)
        else:
            value, log_jacobian, finite = _accumulate(first, free[..., 1:])
        variate, lower = Variate(value), self._bounds(prior, 0, None)[0]
        if not surely(lower != 0):
            exact = np.expand_dims(lower == 0, -1) & (np.arange(self.shape[-1]) == 0)
            variate.log = np.where(exact, np.expand_dims(first.log_above, -1), variate.log)
        return _finish(prior, variate, log_jacobian, finite, finite).summed()

    def _one_by_one(self, prior: Distribution, first: "_Step", free: Any) -> list[Any]:
        steps = [first]
        for index in range(1, self.shape[-1]):
            steps.append(to_bounded(free[..., index], *self._bounds(prior, index, steps[-1].value)))
        return [
            np.stack([getattr(step, part) for step in steps], axis=-1) for part in ("value", "log_jacobian", "finite")
        ]

    def inverse(self, prior: Distribution, value: Array, parametrisation: Any) -> Array:
        indices = range(self.shape[-1])
        return np.stack(
            [from_bounded(value[..., k], *self._bounds(prior, k, value[..., k - 1])) for k in indices], axis=-1
        )


class Simplex(Transform):
    """The stick-breaking transform, under which a Dirichlet's coordinates are independent. Zero is the centre."""

    def __init__(self, example: Distribution, shape: tuple[int, ...]) -> None:
        self.shape, self.free_shape = shape, (*shape[:-1], shape[-1] - 1)
        self.offsets = np.log(np.arange(shape[-1] - 1, 0, -1))

    def resolved(self, prior: Distribution) -> tuple[Any, Any]:
        return np.log(TINY) / 2, -np.log(EPSILON)

    def forward(self, prior: Distribution, free: Any, parametrisation: Any) -> Mapped:
        taken, left = log_sigmoid(free - self.offsets), np.cumsum(log_sigmoid(self.offsets - free), axis=-1)
        logs = np.concatenate([taken[..., :1], taken[..., 1:] + left[..., :-1], left[..., -1:]], axis=-1)
        variate = Variate(clip(np.exp(logs), TINY, 1 - EPSILON / 2))
        variate.log = logs
        return Mapped(variate.value, row_sums(prior.log_density_at(variate, inside=True)), row_sums(logs))

    def inverse(self, prior: Distribution, value: Array, parametrisation: Any) -> Array:
        rest = np.cumsum(value[..., ::-1], axis=-1)[..., ::-1]
        return np.log(value[..., :-1]) - np.log(rest[..., 1:]) + self.offsets


class _Step(NamedTuple):
    value: Any
    log_jacobian: Any
    log_above: Any  # of the distance from the lower bound, exact where the value has rounded to it
    log_below: Any
    representable: Any  # whether the value differs from its bounds as a float
    finite: Any


def _finish(prior: Distribution, variate: Variate, log_jacobian: Any, representable: Any, finite: Any) -> Mapped:
    terms = keep(finite if prior.exact_at_edges else representable, prior.log_density_at(variate, inside=True), -np.inf)
    # Bounds that other parameters set may cross, and then nothing lies between them.
    terms = keep(prior.has_room(), terms, -np.inf)
    return Mapped(variate.value, terms, log_jacobian)


def _least_gap(bound: Any) -> Any:
    return abs(bound) * EPSILON + TINY


def resolved_range(lower: Any, upper: Any, has_lower: Array, has_upper: Array) -> tuple[Array, Array]:
    log_width = np.where(has_lower & has_upper, np.log(upper - lower), 0.0)
    low = np.where(has_lower, np.log(_least_gap(lower)) - log_width, np.where(has_upper, -LOG_HUGE, -np.inf))
    high = np.where(has_upper, log_width - np.log(_least_gap(upper)), np.where(has_lower, LOG_HUGE, np.inf))
    return low, high


def to_bounded(free: Any, lower: Any, upper: Any, has_lower: Array, has_upper: Array) -> _Step:
    if surely(has_lower & has_upper):
        return _between(free, lower, upper)
    if surely(has_lower & ~has_upper):
        return _above(free, lower)
    if surely(has_upper & ~has_lower):
        mirror = _above(-free, -upper)
        return mirror._replace(value=-mirror.value, log_below=mirror.log_above)
    anywhere = np.abs(free) < np.inf
    step = _Step(free, 0.0 * free, 0.0, 0.0, anywhere, anywhere)
    for below, above in ((True, True), (True, False), (False, True)):
        if (chosen := (has_lower == below) & (has_upper == above)).any():
            bounds = np.where(chosen & below, lower, 0.0), np.where(chosen & above, upper, 1.0)
            other = to_bounded(free, *bounds, np.array(below), np.array(above))
            step = _Step(*(np.where(chosen, new, old) for new, old in zip(other, step, strict=True)))
    return step


def _above(free: Any, lower: Any) -> _Step:
    gap, least, finite = np.exp(np.minimum(free, LOG_HUGE)), _least_gap(lower), free < LOG_HUGE
    return _Step(lower + np.maximum(gap, least), free, free, 0.0, (gap >= least) & finite, finite)


def _accumulate(first: _Step, logs: Any) -> list[Any]:
    """The values, log Jacobians and finiteness of an increasing vector that is open above."""

    def after(head: Any, tail: Any) -> Any:
        return np.concatenate([np.expand_dims(head, -1), tail], axis=-1)

    gaps = np.exp(np.minimum(logs, LOG_HUGE))
    least = 2 * _least_gap(np.cumsum(after(first.value, gaps), axis=-1)[..., :-1])
    value = np.cumsum(after(first.value, np.maximum(gaps, least)), axis=-1)
    return [value, after(first.log_jacobian, logs), after(first.finite, logs < LOG_HUGE)]


def _between(free: Any, lower: Any, upper: Any) -> _Step:
    """Measured from the nearest of the two ends and the middle, so that no digits are lost near any of them."""
    width = upper - lower
    log_width, share = np.log(width), log_sigmoid(free)
    log_above, log_below = log_width + share, log_width + share - free
    above, below = np.exp(log_above), np.exp(log_below)
    least_above, least_below = _least_gap(lower), _least_gap(upper)
    end = np.where(free < 0, lower + np.maximum(above, least_above), upper - np.maximum(below, least_below))
    value = np.where(np.abs(free) < 1, (lower + upper) / 2 + width / 2 * np.tanh(free / 2), end)
    representable = (above >= least_above) & (below >= least_below)
    return _Step(value, log_above + share - free, log_above, log_below, representable, np.abs(free) < np.inf)


def from_bounded(value: Array, lower: Any, upper: Any, has_lower: Array, has_upper: Array) -> Array:
    logit = np.where(has_lower, np.log(value - lower), 0.0) - np.where(has_upper, np.log(upper - value), 0.0)
    central = 2 * np.arctanh((2 * value - (lower + upper)) / (upper - lower))
    return np.where(has_lower & has_upper & (np.abs(logit) < 1), central, np.where(has_lower | has_upper, logit, value))
