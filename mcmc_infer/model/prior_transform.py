"""A prior given as a map from the unit cube, as nested samplers take it (Skilling 2006).

The map need not be one to one, smooth or traceable. What it is like is found by calling it at a few points.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, to_columns
from mcmc_infer.distributions.numerics import EPSILON, TINY, clip, is_traced
from mcmc_infer.errors import ModelError
from mcmc_infer.failures import tolerating_only
from mcmc_infer.model.functions import UserFunction
from mcmc_infer.model.space import Values
from mcmc_infer.model.vector_form import vector_shapes
from mcmc_infer.support import Support, element_names

UNIT_CUBE = "unit_cube"  # the statistic that holds each draw's point of the cube
MOST_DIMENSIONS = 300
MOST_INVERTED = 30  # dimensions, up to which other points with the values of a draw are sought
PROBES = 12
STEP = 2e-3  # of a difference, times u (1 - u)
PRECISE = 1e-9  # a relative change in a value that has enough digits to be differenced
MARGINS = 10.0 ** -np.array([3, 4, 5, 6, 8, 10, 12, 20, 50, 100, 200])  # from a face, at which that is tried
LOWEST, HIGHEST = TINY, 1 - EPSILON / 2
COARSE = 3e-14  # from a face, within which floats are too few to describe a posterior


class PriorTransform:
    """The user's map, from `(n, ndim)` points of the cube to a table `(n, elements)` of their parameters."""

    def __init__(
        self, function: Callable[[Any], Any], ndim: int, names: Any, periodic: Array, vectorized: bool
    ) -> None:
        self.ndim, self.periodic = ndim, periodic
        self.function = UserFunction(lambda cube: None, "prior_transform", ["cube"], vectorized=vectorized)
        self.function.call = partial(_in_place_or_not, function)
        self.probes, others = np.random.default_rng(0).uniform(0.02, 0.98, (2, PROBES, ndim))
        self.batch_axis = 0 if vectorized else None
        with np.errstate(all="ignore"):
            self._read_names(names)
            self.examples = self(self.probes)
            if not vectorized:
                self.batch_axis = next((axis for axis in (1, 0) if self._takes_batches(axis)), None)
            moved = np.where(np.eye(ndim, dtype=bool)[:, None], others, self.probes)
            changes = np.abs(self(moved.reshape(-1, ndim)).reshape(ndim, PROBES, -1) - self.examples)
            self.reads = (changes > 8 * np.spacing(np.abs(self.examples))).any(axis=1).T  # (elements, ndim)
            self.separable = bool((self.reads.sum(axis=1) <= 1).all())
            self.exchangeable = [] if self.separable else self._exchangeable()
            # The density is that of the first parameters. Any further ones are derived from them.
            self.axes = np.flatnonzero(self.reads.any(axis=0))
            self.rows = np.flatnonzero(self.reads.any(axis=1))[: len(self.axes)]
            if self.separable:
                self.rows = self.reads[:, self.axes].argmax(axis=0)
            self.margins = np.array([self._margin(side) for side in (0, 1)])
            self.has_density = self._has_density()
            self.supports = self._supports()

    def __call__(self, cube: Any) -> Any:
        """The table of values, with NaN where the function fails. One point may be traced."""
        function = self.function
        if is_traced(cube):
            return self._table(function.single({"cube": cube.copy()}), self.batch_axis if function.vectorized else None)
        if self.batch_axis is not None and len(cube) > (not function.vectorized):
            with suppress(Exception):  # single calls then show which points fail
                return self._whole(cube, self.batch_axis)
        failed, axis = np.full((1, self.size), np.nan), 0 if function.vectorized else None
        rows = cube[:, None] if function.vectorized else cube
        return np.concatenate(function.each({"cube": rows}, len(cube), partial(self._table, axis=axis), failed))

    def log_density(self, cube: Any) -> Any:
        """The log density of the parameters, -log |det J| by central differences. 0 if they have no density."""
        if not self.has_density:
            return np.zeros(cube.shape[0])
        found = sum(math.lgamma(len(group) + 1) for group in self.exchangeable) - self._log_determinant(cube)
        return np.where(np.abs(found) < np.inf, found, 0.0)

    def inverse(self, table: Array) -> Array:
        """Points of the cube that give these values, or NaN. A value that is NaN is left free."""
        with np.errstate(all="ignore"):
            cube = self._bisect(table) if self.separable else np.array([self._solve(row) for row in table])
            return np.where(self._gives(cube, table)[:, None], cube, np.nan)

    def log_density_of(self, values: Values) -> Array:
        """`log_density` at the user's values, and -inf at those that the map never gives."""
        cube = self.inverse(to_columns(values, self.shapes))
        inside: Any = ~np.isnan(cube).any(axis=1)
        with np.errstate(all="ignore"):
            return np.where(inside, self.log_density(np.where(inside[:, None], cube, 0.5)), -np.inf)

    def require_resolved(self, cube: Array) -> None:
        """Raise `ModelError` if the draws lie nearer to a face of the cube than floats can follow."""
        lost = (cube > 1 - COARSE) | (cube < np.where(self.margins[0] > COARSE, COARSE, 1e-300))
        if (shares := lost.mean(axis=0)).max() > 0.01:
            raise ModelError(
                f"The posterior lies within {COARSE:g} of a face of the cube, along {self.label(shares.argmax())}, "
                "where floats are too few to follow it. The data are far out in that prior's tail: widen or move it."
            )

    def require_every_copy(self, cube: Array) -> None:
        """Raise `ModelError` if the transform also takes a point far from all the draws to the values of one."""
        if self.separable or not self.has_density or self.ndim > MOST_INVERTED:
            return
        point, spread = cube[len(cube) // 2], cube.std(axis=0) + TINY

        def distances(to: Array) -> Array:
            return np.linalg.norm(((cube - to) / spread)[:, self.axes], axis=1)

        with np.errstate(all="ignore"):
            (wanted,) = self(point[None])
            copies = np.array([self._solve(wanted, start) for start in self.probes])
            copies = copies[self._gives(copies, wanted)]
        for group in self.exchangeable:
            copies[:, group] = np.sort(copies[:, group])
        if any(distances(copy).min() > 3 * np.quantile(distances(point), 0.05) for copy in copies):
            raise ModelError(
                "prior_transform takes several points of the cube to the same values, and the run visited only some of "
                "them. The draws are right, but the evidence would be too low. Make the transform one to one: to "
                "order components, apply np.sort to one set of axes and leave their other axes as they are."
            )

    def is_bounded(self, axis: int) -> Array:
        """Whether the values come to rest towards the lower and the upper face of an axis."""
        along = np.array([1e-12, 1 - 1e-12, LOWEST, HIGHEST])[:, None]
        with np.errstate(all="ignore"):
            near, nearest = np.split(self(np.where(np.arange(self.ndim) == axis, along, self.probes[0])), 2)
            return self.reads[:, axis].any() & (np.abs(near - nearest) <= 1e-6 * self._scale).all(axis=1)

    def element_of(self, axis: int) -> int | None:
        """The element that an axis of the cube mainly moves: the one that reads the fewest others."""
        readers = np.flatnonzero(self.reads[:, axis])
        return int(readers[self.reads[readers].sum(axis=1).argmin()]) if len(readers) else None

    def label(self, axis: int) -> str:
        element = self.element_of(axis)
        return f"u[{axis}]" if element is None else self.labels[element]

    @property
    def _scale(self) -> Array:
        return np.median(np.abs(self.examples - np.median(self.examples, axis=0)), axis=0) + TINY

    def _gives(self, cube: Array, table: Array) -> Array:
        close = np.abs(self(cube) - table) <= 1e-9 * np.abs(table) + 1e-7 * self._scale
        return (close | np.isnan(table)).all(axis=1)

    def _read_names(self, names: Any) -> None:
        with tolerating_only():
            result = self.function.single({"cube": self.probes[:1]})
        self.by_name, leading = isinstance(result, Mapping), int(bool(self.function.vectorized))
        try:
            parts = {k: np.asarray(x, float) for k, x in (result.items() if self.by_name else [("", result)])}
        except (TypeError, ValueError):
            raise ModelError(f"prior_transform must return numbers, in an array or a dict, not {result!r}.") from None
        self.size = sum(part.size for part in parts.values())
        if not self.by_name:
            self.shapes = vector_shapes(names, self.size, "that prior_transform returns")
        elif names is None or sorted(names) == sorted(parts):
            self.shapes = {name: parts[name].shape[leading:] for name in names or parts}
        else:
            raise ModelError(f"prior_transform returns a dict of {', '.join(parts)}, so leave names= out.")
        self.labels = [label for name, shape in self.shapes.items() for label in element_names(name, shape)]
        if not all(np.isfinite(part).all() for part in parts.values()):
            raise ModelError(f"prior_transform returned {result!r} at {self.probes[0]}. It must be finite in the cube.")

    def _table(self, result: Any, axis: int | None = None, count: int = 1) -> Any:
        """A result as `(count, elements)`. `axis` is that of its batch, if it has one."""
        parts = [result[name] for name in self.shapes] if self.by_name else [result]
        if not self.by_name and isinstance(result, list | tuple) and axis != 0:
            parts = list(result)
        parts = [part if is_traced(part) else np.asarray(part, float) for part in parts]
        parts = [part + np.zeros(count) if part.ndim == 0 else part for part in parts]
        parts = [np.reshape(x, (-1, count)).T if axis == 1 else np.reshape(x, (count, -1)) for x in parts]
        table = np.concatenate(parts, axis=1)
        if table.shape[1] != self.size:
            raise ModelError(f"prior_transform returned {self.size} numbers at one point, {table.shape[1]} at another.")
        return table

    def _whole(self, cube: Array, axis: int) -> Array:
        return self._table(self.function.call(np.array(cube.T if axis else cube, order="C")), axis, len(cube))

    def _takes_batches(self, axis: int) -> bool:
        """Whether code written for one point does the same for many, as with SciPy's slow `ppf` it usually does."""
        try:
            return all(
                np.allclose(self._whole(self.probes[:count], axis), self.examples[:count], rtol=1e-14, atol=0)
                for count in (2, 3, PROBES)
            )
        except Exception:
            return False

    def _exchangeable(self) -> list[Array]:
        """The sets of axes whose order changes no value, as where `np.sort` makes an ordered prior."""
        axes = np.flatnonzero(self.reads.any(axis=0) & ~self.periodic)
        # From a point on the diagonal, moving any one of a set has the same result.
        moved = self(np.where(np.eye(self.ndim, dtype=bool)[axes], *self.probes[:2, 0]))
        kinds = np.unique(moved, axis=0, return_inverse=True)[1].ravel()

        def can_swap(pair: list[int]) -> bool:
            swapped = self.probes.copy()
            swapped[:, pair] = swapped[:, pair[::-1]]
            return np.allclose(self(swapped), self.examples, rtol=1e-14, atol=0)

        alike = (axes[kinds == kind] for kind in np.unique(kinds))
        groups = ([first, *(axis for axis in rest if can_swap([first, axis]))] for first, *rest in alike)
        return [np.array(group) for group in groups if len(group) > 1]

    def _differences(self, cube: Any) -> tuple[list[Any], Any]:
        """The change of the table along each axis, or along all at once if it is separable, and the steps' lengths."""
        step = STEP * cube * (1 - cube)
        up, down = cube + step, cube - step
        moves = np.ones((1, self.ndim), bool) if self.separable else np.eye(self.ndim, dtype=bool)[self.axes]
        return [self(np.where(move, up, cube)) - self(np.where(move, down, cube)) for move in moves], up - down

    def _log_determinant(self, cube: Any) -> Any:
        changes, steps = self._differences(clip(cube, self.margins[0], 1 - self.margins[1]))
        if self.separable:
            volume = np.sum(np.log(np.abs(changes[0][:, self.rows])), axis=1)
        else:
            volume = np.linalg.slogdet(np.stack([change[:, self.rows] for change in changes], axis=1))[1]
        return volume - np.sum(np.log(steps[:, self.axes]), axis=1)

    def _margin(self, side: int) -> Array:
        """How near to its lower or upper face each axis can still be differenced. Nearer, the density is held."""
        found = np.full(self.ndim, MARGINS[0])
        near = MARGINS[COARSE * side < MARGINS]
        for axis in self.axes:
            cube = np.where(np.arange(self.ndim) == axis, np.abs(side - near)[:, None], self.probes[0])
            step = np.where(np.arange(self.ndim) == axis, STEP * cube * (1 - cube), 0)
            up, down = self(cube + step), self(cube - step)
            precise = (np.abs(up - down) > PRECISE * np.abs(up)).any(axis=1)
            found[axis] = near[max(np.cumprod(precise).sum() - 1, 0)]
        return found

    def _has_density(self) -> bool:
        """Not if a value is discrete, or some are tied together, as shares that sum to one are."""
        if not len(self.axes) == len(self.rows) == np.count_nonzero(self.reads[self.rows].any(axis=0)) > 0:
            return False
        changes = np.stack(self._differences(self.probes)[0], axis=1)[:, :, self.rows]
        sizes = np.abs(changes).max(axis=1, keepdims=True)
        if not (sizes > 0).all():
            return False
        return self.separable or bool(np.median(np.linalg.cond(changes / sizes)) < 1e5)

    def _supports(self) -> dict[str, list[Support]]:
        """Bounds, for the elements that follow one axis in one direction."""
        whole = (self.examples == np.rint(self.examples)).all(axis=0)
        ends, near, less_near = (
            self(np.outer(x, np.ones(self.ndim))) for x in ([0, 1], [LOWEST, HIGHEST], [1e-12, 1 - 1e-12])
        )
        settled = np.abs(near - less_near) <= 1e-9 * self._scale
        # The faces themselves may fail, as math.log(0) does, or lie one step past the last integer.
        ends = np.where(np.isnan(ends) | whole, np.where(settled, near, (near - less_near) * np.inf), ends)
        supports = []
        for element, (column, reads) in enumerate(zip(self.examples.T, self.reads, strict=True)):
            along = self.probes[:, reads.argmax()]
            course = np.diff([ends[0, element], *column[along.argsort()], ends[1, element]])
            if reads.sum() > 1 or not ((course >= 0).all() or (course <= 0).all()):
                supports.append(Support(integer=bool(whole[element])))
                continue
            lower, upper = sorted(ends[:, element].tolist())
            even = np.allclose(column, ends[0, element] + along * course.sum(), rtol=1e-9)
            periodic = even and self.periodic[reads].any() and math.isfinite(upper - lower)
            supports.append(Support(lower, upper, bool(periodic), bool(whole[element])))
        each = iter(supports)
        return {name: list(itertools.islice(each, math.prod(shape))) for name, shape in self.shapes.items()}

    def _bisect(self, table: Array) -> Array:
        """For a separable map: the middle of the range of each axis that gives its element's value."""
        elements = [self.element_of(axis) or 0 for axis in range(self.ndim)]
        wanted = np.where(self.reads.any(axis=0), table[:, elements], np.nan)
        sign = np.sign(np.diff(self(np.outer([0.01, 0.99], np.ones(self.ndim)))[:, elements], axis=0))
        edges = []
        for below in (np.less, np.less_equal):
            low, high = (np.full(wanted.shape, end).view(np.int64) for end in (LOWEST, HIGHEST))
            while (high - low > 1).any():  # among the floats in their order, which reaches the smallest too
                middle = (low + high) // 2
                under = below(sign * self(middle.view(float))[:, elements], sign * wanted)
                low, high = np.where(under, middle, low), np.where(under, high, middle)
            edges.append(high.view(float))
        return np.where(np.isnan(wanted), 0.5, (edges[0] + edges[1]) / 2)

    def _solve(self, wanted: Array, start: Array | None = None) -> Array:
        from scipy.optimize import least_squares
        from scipy.special import ndtr, ndtri

        known, scale = ~np.isnan(wanted), self._scale

        def residuals(normal: Array) -> Array:
            return np.nan_to_num(np.arcsinh((self(ndtr(normal)[None])[0] - wanted) / scale)[known], nan=1e3)

        nearest = np.abs((self.examples - wanted) / scale)[:, known].sum(axis=1).argmin()
        start = self.probes[nearest] if start is None else start
        found = least_squares(residuals, ndtri(start), xtol=1e-14, ftol=1e-14, gtol=1e-14, max_nfev=200)
        return ndtr(found.x)


def _in_place_or_not(function: Callable[[Any], Any], cube: Any) -> Any:
    result = function(cube)
    return cube if result is None else result


def read_transform(
    function: Any, ndim: Any, names: Any, periodic: Any, vectorized: bool, args: Any, kwargs: Any
) -> PriorTransform:
    """The transform from the arguments of `Model.from_prior_transform`."""
    if hasattr(function, "unit_to_dictionary"):  # nautilus's Prior
        function, ndim = function.unit_to_dictionary, function.dimensionality()
    if ndim is None and isinstance(names, list | tuple | np.ndarray):
        ndim = len(names)
    if not callable(function) or isinstance(ndim, bool) or not isinstance(ndim, int | np.integer) or ndim < 1:
        raise ModelError(
            "from_prior_transform takes a log likelihood, a function of a point of the unit cube, and that cube's "
            "ndim= or the parameters' names=."
        )
    if ndim > MOST_DIMENSIONS:
        raise ModelError(f"A prior transform may have {MOST_DIMENSIONS} dimensions, not {ndim:,}. Declare the priors.")
    wrapped, periodic = np.zeros(ndim, dtype=bool), () if periodic is None else periodic
    try:
        wrapped[[list(names).index(x) if isinstance(x, str) else x for x in periodic]] = True
    except (IndexError, TypeError, ValueError):
        raise ModelError(f"periodic must list names, positions below {ndim}, or {ndim} booleans.") from None
    call = (lambda cube: function(cube, *args, **kwargs)) if args or kwargs else function
    return PriorTransform(call, int(ndim), names, wrapped, vectorized)
