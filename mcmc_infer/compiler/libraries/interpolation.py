"""SciPy's interpolants, at points that depend on parameters, or through values that do."""

import itertools
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.compiler import advice
from mcmc_infer.compiler.elementwise import call_elementwise
from mcmc_infer.compiler.libraries.linear_maps import as_product
from mcmc_infer.compiler.libraries.numerical import reals
from mcmc_infer.compiler.traced import find_traced, implements, lifted

# These are linear in their values, if the knots are data.
CONSTRUCTORS = ("CubicSpline", "InterpolatedUnivariateSpline", "make_interp_spline", "BSpline")
PLAIN_CUBIC = [("k", 3), ("bc_type", "natural"), ("bc_type", "not-a-knot"), ("extrapolate", True)]


def _scipy(name: str) -> Any:
    return getattr(sys.modules["scipy.interpolate"], name)


def _pieces(spline: Any) -> tuple[Any, int, str]:
    """A spline's breakpoints, its degree, and what it gives beyond them."""
    if isinstance(spline, _scipy("UnivariateSpline")):
        knots = spline.get_knots()
        return knots, len(spline.get_coeffs()) - len(knots) + 1, ("more", "zero", "raise", "ends")[spline.ext]
    beyond = "periodic" if spline.extrapolate == "periodic" else "more" if spline.extrapolate else "nan"
    if isinstance(spline, _scipy("BSpline")):
        return np.unique(spline.t[spline.k : len(spline.t) - spline.k]), spline.k, beyond
    if spline.x[0] > spline.x[-1]:
        raise NotImplementedError
    return spline.x, len(spline.c) - 1, beyond


def _coefficients(spline: Any, nu: int) -> Any:
    """The Taylor coefficients of its `nu`-th derivative at the start of each piece, from the highest."""
    breaks, degree, _ = _pieces(spline)
    if getattr(spline, "axis", 0) or nu > degree:
        raise NotImplementedError
    return np.stack([spline(breaks[:-1], nu + k) / math.factorial(k) for k in range(degree - nu, -1, -1)])


def _piecewise(spline: Any, coefficients: Any, x: Any, nu: int) -> Any:
    (breaks, _, beyond), (x, coefficients) = _pieces(spline), reals(x, coefficients)
    if beyond == "periodic":
        x = breaks[0] + (x - breaks[0]) % (breaks[-1] - breaks[0])
    elif beyond == "ends":
        x = np.clip(x, breaks[0], breaks[-1])
    outside, piece = (x < breaks[0]) | (x > breaks[-1]), np.searchsorted(breaks[1:-1], x, side="right")
    x.fall_back_if(~np.isfinite(x) | (outside & (beyond == "raise")))
    widen = (..., *[None] * (coefficients.ndim - 2))
    offset, (result, *lower) = (x - _rows(x.lift(breaks), piece))[widen], (_rows(row, piece) for row in coefficients)
    for coefficient in lower:
        result = result * offset + coefficient
    if beyond in ("zero", "nan"):
        result = np.where(outside[widen], 0.0 if beyond == "zero" else np.nan, result)
    return result[...]


def _rows(table: Any, index: Any) -> Any:
    """`table[index]`, for an index that is known to be in range."""
    if index.node.constant:
        return table[index.node.value[..., 0]]
    return table.apply("lookup", (), table, index) if table.ndim == 1 else table[index]


@implements(*[f"scipy.interpolate.{name}.__call__" for name in ("PPoly", "BSpline", "UnivariateSpline")])
def call_spline(spline: Any, x: Any, nu: int = 0) -> Any:
    return _piecewise(spline, _coefficients(spline, nu), x, nu)


@implements("scipy.interpolate.splev")
def splev(x: Any, tck: Any, der: int = 0) -> Any:
    if callable(tck):  # from `splrep`
        return tck(x, der) if der else tck(x)
    return _spline_at(lambda coefficients: _scipy("BSpline")(tck[0], coefficients, tck[2]), tck[1], x, der)


def _spline_at(build: Callable[[Any], Any], values: Any, x: Any, nu: int = 0) -> Any:
    return call_spline(build(values), x, nu) if find_traced(values) is None else Spline(build, values)(x, nu)


class Spline:
    """The spline that `build` makes of values that depend on parameters."""

    def __init__(self, build: Callable[[Any], Any], values: Any) -> None:
        self._build, self._values = build, reals(values)[0].copy()

    def __call__(self, x: Any, nu: int = 0) -> Any:
        build, values = self._build, self._values
        if find_traced(x) is None:
            return as_product(lambda y: build(y)(x, nu), values)
        coefficients = as_product(lambda y: _coefficients(build(y), nu), values)
        return _piecewise(build(np.zeros(values.shape)), coefficients, x, nu)

    def __getattr__(self, name: str) -> Any:
        build, values = self._build, self._values
        if name in ("derivative", "antiderivative"):
            return lambda *args: Spline(lambda y: getattr(build(y), name)(*args), values)
        if name in ("integrate", "integral"):
            return lambda *args: as_product(lambda y: getattr(build(y), name)(*args), values)
        if name.startswith("_"):
            raise AttributeError(name)
        raise values.tape.refuse(*advice.unsupported(f".{name} of a spline through parameters"))


def is_traced_spline(value: Any) -> bool:
    return callable(value) and getattr(value, "__module__", None) == __name__


def _tridiagonal(below: Any, middle: Any, above: Any, right: Any) -> Any:
    """The solution of a diagonally dominant system, by parallel cyclic reduction (Hockney and Jesshope 1981)."""
    rows = np.stack([below, above, right]) / middle
    for lag in (2**doubling for doubling in range((len(middle) - 1).bit_length())):
        padded, (below, above, right) = np.pad(rows, [(0, 0), (lag, lag)]), rows
        before, after = padded[:, : len(middle)], padded[:, 2 * lag :]
        reduced = [-below * before[0], -above * after[1], right - below * before[2] - above * after[2]]
        rows = np.stack(reduced) / (1 - below * before[1] - above * after[0])
    return rows[2]


def _moving_cubic(knots: Any, values: Any, natural: bool = False) -> Callable[..., Any]:
    """The cubic spline through knots that depend on parameters, with not-a-knot ends unless they are `natural`."""
    knots, values = (part.copy() for part in reals(knots, values))
    if values.ndim != 1 or len(knots) < 4:
        raise knots.tape.refuse(*advice.MOVING_KNOTS)
    widths = np.diff(knots)
    knots.fall_back_if(~(widths > 0) | ~np.isfinite(np.sum(knots + values)))
    slopes, below, above = np.diff(values) / widths, widths[:-1].copy(), widths[1:].copy()
    middle, first, last = 2 * (below + above), widths[0] / widths[1], widths[-1] / widths[-2]
    if not natural:  # the second derivative at each end goes on in a straight line
        middle[0] += widths[0] * (1 + first)
        middle[-1] += widths[-1] * (1 + last)
        above[0] -= widths[0] * first
        below[-1] -= widths[-1] * last
    below[0] = above[-1] = 0
    bends = np.pad(_tridiagonal(below, middle, above, 6 * np.diff(slopes)), 1)
    if not natural:
        bends[0], bends[-1] = bends[1] + first * (bends[1] - bends[2]), bends[-2] + last * (bends[-2] - bends[-3])
    cubics = [np.diff(bends) / widths / 6, bends[:-1] / 2, slopes - widths * (2 * bends[:-1] + bends[1:]) / 6, values]

    def spline(x: Any) -> Any:
        piece = np.searchsorted(knots[1:-1], x := reals(x, knots)[0], side="right")
        x.fall_back_if(~np.isfinite(x))
        return np.polyval([_rows(row, piece) for row in cubics], x - _rows(knots, piece))[...]

    return spline


def _construct(name: str, knots: Any, values: Any, *args: Any, **options: Any) -> Any:
    if (moving := find_traced((knots, args, tuple(options.values())))) is not None:
        if name != "BSpline" and not args and all(x in PLAIN_CUBIC for x in options.items()):
            return _moving_cubic(knots, values, options.get("bc_type") == "natural")
        raise moving.tape.refuse(*advice.MOVING_KNOTS)
    knots = np.array(knots)
    return Spline(lambda y: _scipy(name)(knots, y, *args, **options), values)


for _name in CONSTRUCTORS:
    implements(f"scipy.interpolate.{_name}")(partial(_construct, _name))


@implements("scipy.interpolate.UnivariateSpline")
def interpolating(x: Any, y: Any, *, s: Any = None, **options: Any) -> Any:
    if s != 0:  # SciPy would place the knots by the values
        raise NotImplementedError
    return _construct("InterpolatedUnivariateSpline", x, y, **options)


implements("scipy.interpolate.splrep")(lambda x, y, *, s=0, k=3: interpolating(x, y, s=s, k=k))


@implements("scipy.interpolate.interp1d.__call__")
def call_table(table: Any, x: Any, knots: Any = None, values: Any = None) -> Any:
    """At `x`, through the table's own knots and values, or through those given."""
    x, knots, values = reals(x, table.x if knots is None else knots, table.y if values is None else values)
    values, widen = np.moveaxis(values, table.axis, 0), (..., *[None] * (values.ndim - 1))
    outside, extrapolates = (x < knots[0], x > knots[-1]), isinstance(table.fill_value, str)
    if table._kind == "spline" and not knots.node.constant:
        result = _moving_cubic(knots, values)(x)
    elif table._kind == "spline":
        build = partial(_scipy("make_interp_spline"), table.x, k=table._spline.k)
        result = _spline_at(build, *[y.node.value[..., 0] if y.node.constant else y for y in (values, x)])
    elif table._kind == "linear":
        piece, slopes = np.searchsorted(knots[1:-1], x), np.diff(values, axis=0) / np.diff(knots)[widen]
        result = _rows(slopes, piece) * (x - _rows(knots, piece))[widen] + _rows(values, piece)
        x.fall_back_if(~np.isfinite(result))
    else:
        middles = knots[1:] / 2 + knots[:-1] / 2
        edges = {"previous": knots[1:], "next": knots[:-1]}.get(table._kind, middles)
        tie: Any = "right" if table._kind in ("previous", "nearest-up") else "left"
        result = _rows(values, np.searchsorted(edges, x, tie))
        x.fall_back_if(np.isnan(x))
    if table.bounds_error:
        x.fall_back_if(outside[0] | outside[1])
    elif not extrapolates:
        fills = table.fill_value if isinstance(table.fill_value, tuple) else (table.fill_value,) * 2
        result = np.select([side[widen] for side in outside], [np.reshape(fill, ()) for fill in fills], result)
    return np.moveaxis(result[...], range(x.ndim), range(table.axis, table.axis + x.ndim))


@implements("scipy.interpolate.interp1d")
def make_table(x: Any, y: Any, *args: Any, **options: Any) -> Callable[[Any], Any]:
    knots, values = (part.copy() for part in reals(x, y))
    if find_traced((args, tuple(options.values()))) is not None:
        raise NotImplementedError
    at = knots.node.value[..., 0]
    table = _scipy("interp1d")(at, np.zeros(values.shape), *args, **options)
    if table._kind in ("previous", "next") and any(str(x) == "extrapolate" for x in (*args, *options.values())):
        raise NotImplementedError  # SciPy keeps an end's value as its fill
    if table._kind == "spline" and not knots.node.constant and table._spline.k != 3:
        raise knots.tape.refuse(*advice.MOVING_KNOTS)
    order = np.argsort(at, kind="stable")  # another order, at another point, is left to a plain call
    knots, values = knots[order], np.take(values, order, table.axis)
    knots.fall_back_if(~(knots[1:] > knots[:-1]))
    return lambda x: call_table(table, x, knots, values)


@implements("scipy.interpolate.BivariateSpline.__call__")
def call_surface(surface: Any, x: Any, y: Any, *, grid: bool = True) -> Any:
    x, y = reals(x, y)
    if grid and x.size * y.size != 1:
        raise NotImplementedError
    heights = call_elementwise(surface.ev, (), x, y)
    return heights.reshape(1, 1) if grid else heights


implements("scipy.interpolate.BivariateSpline.ev")(partial(call_surface, grid=False))


@implements("scipy.interpolate.RegularGridInterpolator.__call__")
def call_grid(table: Any, xi: Any) -> Any:
    """Multilinear interpolation: a weighted sum over the corners of each point's cell."""
    count = len(table.grid)
    if type(xi) is tuple:
        xi = np.stack(np.broadcast_arrays(*reals(*xi)), axis=-1)
    elif (xi := reals(xi)[0]).ndim == 1:
        xi = xi.reshape(-1, count)
    if table.method != "linear" or xi.shape[-1] != count:
        raise NotImplementedError
    lengths, outside, first, shares = [len(axis) for axis in table.grid], False, 0, []
    for axis, x in zip(table.grid, np.moveaxis(xi, -1, 0), strict=True):
        cell = np.searchsorted(axis[1:-1], x, side="right")
        shares.append((x - _rows(x.lift(axis), cell)) / _rows(x.lift(np.diff(axis)), cell))
        first, outside = first * len(axis) + cell, outside | (x < axis[0]) | (x > axis[-1])
    xi.fall_back_if(~np.isfinite(xi))
    values = lifted(np.reshape(table.values, (-1, *table.values.shape[count:])), xi)[0]
    widen, result = (..., *[None] * (values.ndim - 1)), np.zeros(())
    for corner in itertools.product((0, 1), repeat=count):
        weight: Any = math.prod(share if up else 1 - share for share, up in zip(shares, corner, strict=True))
        result = result + weight[widen] * _rows(values, first + int(np.ravel_multi_index(corner, lengths)))
    if table.bounds_error:
        xi.fall_back_if(outside)
    elif table.fill_value is not None:
        result = np.where(outside[widen], table.fill_value, result)  # type: ignore[index]
    return result


@implements("scipy.interpolate.interpn")
def interpn(points: Any, values: Any, xi: Any, *args: Any, **options: Any) -> Any:
    return call_grid(_scipy("RegularGridInterpolator")(points, values, *args, **options), xi)
