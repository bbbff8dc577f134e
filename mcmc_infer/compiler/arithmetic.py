"""NumPy's reductions and numerical functions, in terms of recorded operations."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mcmc_infer.compiler.primitives import REDUCTIONS
from mcmc_infer.compiler.traced import Traced, find_traced, implements, lifted

FEW_EDGES = 48  # that move, or values, up to which a search compares each pair
REDUCTION_NAMES = {ufunc: name for name, (ufunc, _) in REDUCTIONS.items()}


def _axes(x: Traced, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def _reduce(
    name: str, x: Any, axis: Any = None, *, dtype: Any = None, keepdims: bool = False, where: Any = True
) -> Any:
    x = lifted(x, where)[0]
    if where is not True:
        x = np.where(where, x, REDUCTIONS[name][1])
    axes = _axes(x, axis)
    result = x.apply("along", (name, axes), x if dtype is None else x.astype(dtype))
    return np.expand_dims(result, axes) if keepdims else result


def _along_one(name: str, x: Traced, axis: int | None = None) -> Any:
    x = x.ravel() if axis is None else x
    return x.apply("along", (name, normalize_axis_index(axis or 0, x.ndim)), x)


for _name in REDUCTIONS:
    implements(getattr(np, _name))(partial(_reduce, _name))
for _name in ("cumsum", "cumprod", "argmax", "argmin"):
    implements(getattr(np, _name))(partial(_along_one, _name))
implements(np.amax)(partial(_reduce, "max"))
implements(np.amin)(partial(_reduce, "min"))
implements(np.sort)(lambda x, axis=-1, kind=None: _along_one("sort", x, axis))
implements(np.ptp)(lambda x, axis=None: np.max(x, axis) - np.min(x, axis))
implements(np.count_nonzero)(lambda x, axis=None: np.sum(x != 0, axis))
implements(np.nansum)(lambda x, axis=None: np.sum(np.where(np.isnan(x), 0, x), axis))
implements(np.nanmean)(lambda x, axis=None: np.nansum(x, axis) / np.sum(~np.isnan(x), axis))
implements(np.isneginf)(lambda x: x == -np.inf)
implements(np.isposinf)(lambda x: x == np.inf)
implements(np.divmod)(lambda x, y: (x // y, x % y))
implements("outer")(lambda ufunc, x, y: ufunc(np.reshape(x, np.shape(x) + (1,) * np.ndim(y)), y))


@implements(np.argsort)
def argsort(x: Any, axis: int | None = -1) -> Any:
    ordered = np.moveaxis(np.sort(x, axis), axis or 0, 0)
    x.fall_back_if(~(ordered[1:] > ordered[:-1]))  # NumPy promises no order among ties
    return _along_one("argsort", x, axis)


@implements(np.round, np.around)
def around(x: Any, decimals: int = 0) -> Any:
    if x.dtype.kind == "i" and decimals >= 0:
        return x
    scale = 10.0 ** abs(decimals)
    return np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale


@implements("reduce")
def ufunc_reduce(ufunc: np.ufunc, x: Any, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if ufunc in REDUCTION_NAMES:
        return _reduce(REDUCTION_NAMES[ufunc], x, axis, dtype=dtype, keepdims=keepdims)
    if ufunc is not np.logaddexp or dtype is not None:
        raise NotImplementedError
    peak = np.max(x, axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    result = np.log(np.sum(np.exp(x - peak), axis, keepdims=True)) + peak
    return result if keepdims else np.squeeze(result, _axes(x, axis))


@implements("accumulate")
def ufunc_accumulate(ufunc: np.ufunc, x: Any, axis: int = 0, dtype: Any = None) -> Any:
    if dtype is not None or ufunc not in (np.add, np.multiply, np.maximum, np.minimum, np.logaddexp):
        raise NotImplementedError
    if ufunc in (np.add, np.multiply):
        return _along_one(f"cum{REDUCTION_NAMES[ufunc]}", x, axis)
    x = np.moveaxis(x, axis, 0)
    for doubling in range((len(x) - 1).bit_length()):  # the scan of Hillis and Steele (1986)
        step = 2**doubling
        x = np.concatenate([x[:step], ufunc(x[step:], x[:-step])])
    return np.moveaxis(x, 0, axis)


@implements(np.power)
def power(x: Any, exponent: Any) -> Any:
    """The common powers, without a logarithm."""
    base, degree = lifted(x, exponent)
    if isinstance(exponent, int | float) and base.dtype.kind == "f":
        if exponent in (1, 2, 3, 4):
            return base.copy() if exponent == 1 else base * base if exponent == 2 else power(x, exponent - 2) * (x * x)
        if exponent in (-1, -2):
            return 1 / power(base, -exponent)
        if exponent == 0.5:
            if base.is_scalar:  # for which NumPy's operator and its function disagree
                base.fall_back_if(base == -np.inf)
            return np.sqrt(base)
    if base.dtype.kind == "b" and degree.dtype.kind != "f":  # NumPy's operator squares these in int8
        raise NotImplementedError
    if "f" not in (base.dtype.kind, degree.dtype.kind):
        usable = (degree >= 0) & (degree < 64)  # NumPy raises at a negative one, for the whole batch
        base.fall_back_if(~usable)
        degree = np.where(usable, degree, 0)
    return base.apply("map", (np.power,), base, degree)


def _reals(*values: Any) -> list[Any]:
    return [x.astype(float, copy=False) for x in lifted(*values)]


@implements(np.float_power)
def float_power(x: Any, exponent: Any) -> Any:
    base = _reals(x, exponent)[0]
    base.fall_back_if(base == -np.inf)  # whose square root `power` takes to be NaN
    return power(base, exponent)


implements(np.square)(lambda x: x * x)
implements(np.radians, np.deg2rad)(lambda x: x * (np.pi / 180))
implements(np.degrees, np.rad2deg)(lambda x: x * (180 / np.pi))


@implements(np.logaddexp)
def logaddexp(x: Any, y: Any) -> Any:
    """NumPy's own does not use vector instructions. Equal infinities give NaN differences, which fmin turns to zero."""
    if isinstance(x, int | float) and x == 0:
        x, y = y, x
    if isinstance(y, int | float) and y == 0:
        (x,) = _reals(x)
        return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))
    x, y = _reals(x, y)
    peak = np.maximum(x, y)
    return peak + np.log1p(np.exp(np.fmin(np.minimum(x, y) - peak, 0.0)))


@implements(np.mean)
def mean(x: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(_reals(x)[0], axis, keepdims=keepdims) / math.prod(x.shape[index] for index in _axes(x, axis))


@implements(np.var)
def var(x: Any, axis: Any = None, *, ddof: float = 0, keepdims: Any = False) -> Any:
    count = math.prod(x.shape[index] for index in _axes(x, axis))
    return np.sum((x - mean(x, axis, keepdims=True)) ** 2, axis, keepdims=keepdims) / max(count - ddof, 0)


implements(np.std)(lambda x, axis=None, *, ddof=0, keepdims=False: np.sqrt(var(x, axis, ddof=ddof, keepdims=keepdims)))


@implements(np.average)
def average(x: Any, axis: int | None = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(x, axis)
    x, weights = _reals(x, weights)
    if axis is not None and weights.ndim < x.ndim:
        x, axis = np.moveaxis(x, axis, -1), -1
    total = np.sum(weights, axis)
    x.fall_back_if(total == 0)
    return np.sum(x * weights, axis) / total


@implements(np.median)
def median(x: Any, axis: int | None = None) -> Any:
    ordered = np.moveaxis(np.sort(_reals(x)[0], axis), axis or 0, 0)
    half, odd = divmod(len(ordered), 2)
    middle = ordered[half] if odd else (ordered[half - 1] + ordered[half]) / 2
    return np.where(np.isnan(ordered[-1]), np.nan, middle)


@implements(np.where, aliasing=True)
def where(condition: Any, *choices: Any) -> Any:
    condition, *choices = lifted(condition, *choices)  # type: ignore[assignment]
    if not choices:
        return np.nonzero(condition)
    return condition.new_array(condition.apply("map", (np.where,), condition.astype(bool, copy=False), *choices).node)


@implements(np.select, aliasing=True)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


@implements(np.clip)
def clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound, limit in ((a_min, np.maximum), (min, np.maximum), (a_max, np.minimum), (max, np.minimum)):
        x = x if bound is None else limit(x, bound)
    return x


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if copy is not True:
        raise NotImplementedError
    if x.dtype.kind != "f":
        return x
    largest = np.finfo(float).max
    fills = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return select([np.isnan(x), x == np.inf, x == -np.inf], fills, x)


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = np.pi * np.where(x == 0, 1e-20, x)
    return np.sin(angle) / angle


@implements(np.diff)
def diff(x: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    def ends(part: Any) -> Any:
        return np.moveaxis(part, axis, 0) if np.ndim(part) else np.broadcast_to(part, (1, *ends(x).shape[1:]))

    if n < 1:  # NumPy returns the array itself
        raise NotImplementedError
    rows = ends(x)
    if prepend is not None or append is not None:
        rows = np.concatenate([ends(part) for part in (prepend, x, append) if part is not None])
    for _ in range(n):
        rows = rows[1:] - rows[:-1]
    return np.moveaxis(rows, 0, axis)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = y if type(y) is Traced else lifted(y, x)[0] if find_traced(y) is not None else np.asarray(y)
    own = normalize_axis_index(axis, y.ndim)  # x, and so the result, may have more axes
    if x is not None:
        x = np.asarray(x) if find_traced(x) is None else lifted(x)[0]
        dx = np.diff(x).reshape(-1, *[1] * (y.ndim - own - 1)) if x.ndim == 1 else np.diff(x, axis=axis)
    before = (slice(None),) * own
    return np.sum(dx * (y[(*before, slice(1, None))] + y[(*before, slice(-1))]), axis) / 2


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = lifted(p, x)
    result = np.zeros_like(x)
    for coefficient in p:
        result = result * x + coefficient
    return result


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    start, stop = _reals(start, stop)
    if num < 2:
        raise NotImplementedError
    span = stop - start
    grid = np.multiply.outer(np.arange(float(num)), span / (num - bool(endpoint))) + start
    return np.concatenate([grid[:-1], np.broadcast_to(stop, span.shape)[None]]) if endpoint else grid


implements(np.logspace)(
    lambda start, stop, num=50, endpoint=True, base=10.0: base ** linspace(start, stop, num, endpoint)
)
implements(np.digitize)(lambda x, bins, right=False: searchsorted(bins, x, "left" if right else "right"))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = _reals(a, b)
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


implements(np.allclose)(lambda a, b, rtol=1e-5, atol=1e-8: np.all(isclose(a, b, rtol, atol)))


@implements(np.searchsorted)
def searchsorted(edges: Any, values: Any, side: str = "left") -> Any:
    edges, values = lifted(edges, values)
    values.fall_back_if(~(edges[1:] >= edges[:-1]) if len(edges) > 1 else np.isnan(edges))
    if edges.node.constant:
        return values.apply("search", (edges.node.value[:, 0], side), values)
    is_before = np.less_equal if side == "left" else np.less
    if min(len(edges), values.size) <= FEW_EDGES:
        return np.sum(~is_before(values[..., None], edges), -1)
    passed = values.lift(np.zeros(values.shape))  # by bisection, in floats, which need no check for overflow
    for step in 2 ** np.arange(len(edges).bit_length())[::-1]:
        tried = np.minimum(passed + step, len(edges))
        edge = values.apply("lookup", (), edges, values.apply("cast", (np.int64,), tried - 1))
        passed = np.where(is_before(values, edge), passed, tried)
    return values.apply("cast", (np.int64,), passed)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = _reals(x, xp, fp)
    if len(xp) < 2:
        raise NotImplementedError
    x.fall_back_if(~(xp[1:] >= xp[:-1]))
    below = np.searchsorted(xp[1:-1], x, side="right")

    def at(table: Any) -> Any:
        if below.node.constant:
            return table[below.node.value[..., 0]]
        return x.apply("lookup", (), table, below)

    inside = at(np.diff(fp) / np.diff(xp)) * (x - at(xp[:-1])) + at(fp[:-1])
    ends = [fp[0] if left is None else left, fp[-1] if right is None else right]
    result = select([x < xp[0], x > xp[-1], x == xp[-1]], [*ends, fp[-1]], inside)
    x.fall_back_if(np.isnan(result) & ~np.isnan(x))  # NumPy has special rules for infinite values
    return result


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    long, short = sorted(lifted(a, v), key=len, reverse=True)
    ends = {"full": (len(short) - 1,) * 2, "same": (len(short) // 2, (len(short) - 1) // 2), "valid": (0, 0)}[mode]
    short.fall_back_if(~np.isfinite(short))  # which would meet the padding
    return np.lib.stride_tricks.sliding_window_view(np.pad(long, ends), len(short)) @ short[::-1]


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = lifted(a, v)
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]
