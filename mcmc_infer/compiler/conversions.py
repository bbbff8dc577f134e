"""Stand-ins for what would turn a parameter into a Python number or a plain array: `math`, `float`, `np.array`."""

import builtins
import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from mcmc_infer import special
from mcmc_infer.compiler import advice
from mcmc_infer.compiler.complex_numbers import Complex, parts_of
from mcmc_infer.compiler.hooks import STAND_IN
from mcmc_infer.compiler.operands import is_complex, is_series
from mcmc_infer.compiler.selections import Selection
from mcmc_infer.compiler.traced import Traced, find_traced, implements, lifted

# Those that NumPy has under another name, or scipy.special has.
RENAMED = {"pow": "power", "atan2": "arctan2", "lgamma": "gammaln"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}
SAME = (
    "exp exp2 expm1 log1p log2 log10 sqrt cbrt sin cos tan sinh cosh tanh fabs fmod copysign degrees radians erf erfc "
    "gamma isnan isinf isfinite"
)


@implements("builtins.float")
def as_float(x: Any) -> Any:
    if type(x) in (list, tuple) or x.ndim or x.dtype.kind == "c":
        raise NotImplementedError
    return x.astype(float).item()


@implements("builtins.type")
def type_of(x: Any) -> Any:
    if type(x) is not Traced or x.labels is not None:
        return getattr(x, "plain_type", type(x))
    return type(x.dtype.type().item()) if x.is_pythons else x.dtype.type if x.is_scalar else np.ndarray


def _math(name: str, *args: Any) -> Any:
    """`math` raises where NumPy gives NaN or infinity."""
    function = getattr(np, name, None) or getattr(special, name)
    result = function(*[float(x) if find_traced(x) is None else as_float(x) for x in args])
    if result.dtype.kind == "f":
        result.fall_back_if(~np.isfinite(result))
    result.is_pythons = True
    return result


for _name in (*SAME.split(), *RENAMED):
    implements(f"math.{_name}")(partial(_math, RENAMED.get(_name, _name)))
implements("math.log")(lambda x, base=None: _log(x) if base is None else _math("divide", _log(x), _log(base)))
implements("math.hypot")(lambda *sides: reduce(np.hypot, map(as_float, lifted(*sides)), 0.0))
implements("math.fsum")(lambda terms: _math("positive", np.sum(as_array(list(terms), float))))
implements("math.dist")(lambda p, q: _math("sqrt", np.sum(np.subtract(*lifted(p, q)) ** 2)))
implements("math.prod")(lambda factors, *, start=1: reduce(operator.mul, factors, start))
implements("builtins.int", "math.trunc")(lambda x: as_float(x).astype(int))
implements("math.floor")(lambda x: np.floor(as_float(x)).astype(int))
implements("math.ceil")(lambda x: np.ceil(as_float(x)).astype(int))


def _cmath(function: Any, z: Any) -> Any:
    result = function(z if is_complex(z) else as_float(z).astype(complex))
    result.real.fall_back_if(~np.isfinite(result))
    return result


implements("builtins.complex")(lambda real, imag=None: real + 0j if imag is None else Complex(real, imag))
implements("cmath.phase")(partial(_cmath, np.angle))
for _name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    implements(f"cmath.{_name}")(partial(_cmath, getattr(np, _name)))


def _log(x: Any) -> Any:
    return math.log(x) if find_traced(x) is None else _math("log", x)


def _extreme(name: str, *args: Any, **options: Any) -> Any:
    """Python's `max` or `min`, which keeps the first of two on a tie or NaN."""
    items = list(args[0]) if len(args) == 1 else args
    if options or find_traced(items) is None or any(np.ndim(item) for item in items):
        return getattr(builtins, name)(items, **options)
    result: Any = reduce(lambda a, b: np.where(b > a if name == "max" else b < a, b, a)[()], items)  # type: ignore[call-overload]
    if len(items) > 1 and type(result) is Traced:
        result.is_pythons = all(x.is_pythons if type(x) is Traced else type(x) in (int, float) for x in items)
    return result


for _name in ("max", "min"):
    implements(f"builtins.{_name}")(partial(_extreme, _name))


@implements("numpy.array")
def as_array(items: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Any:
    if type(items) is Selection and dtype in (None, items.dtype) and ndmin < 2:
        return items.copy() if copy else items
    if is_complex(items) and (dtype is None or np.dtype(dtype) == complex):
        parts = parts_of(find_traced(items), items)  # type: ignore[arg-type]
        return Complex(*[as_array(part, copy=copy, ndmin=ndmin) for part in parts])
    array = lifted(items)[0].unlabelled()
    if dtype is not None and np.dtype(dtype) == complex:
        return as_array(array, ndmin=ndmin).astype(complex)
    array = array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))
    array = array.new_array(array.node) if array.is_scalar else array
    return array[(None,) * (ndmin - array.ndim)] if ndmin > array.ndim else array


implements("numpy.asarray", "numpy.asanyarray")(lambda a, dtype=None: as_array(a, dtype, copy=None))
implements("numpy.float64")(lambda x: as_array(x, float)[()])


@implements("numpy.full")
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return full_like(lifted(fill_value)[0].unlabelled(), fill_value, dtype, shape=shape).copy()


@implements("numpy.full_like")
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return np.full_like(
        _exactly(a, fill_value) if dtype is None else lifted(a, fill_value)[0], fill_value, dtype, shape=shape
    )


@implements("numpy.ndarray.__getitem__")
def look_up(table: Any, key: Any) -> Any:
    whole, is_view = _exactly(table, find_traced(key)), type(key[0] if type(key) is tuple else key) is slice
    return (whole.rearrange(_read_only) if is_view else whole)[key]  # no write would reach the plain array


def _exactly(array: Any, traced: Any) -> Any:
    """A plain array as a traced one of the same type."""
    whole = lifted(array, traced)[0]
    if (dtype := getattr(array, "dtype", whole.dtype)).newbyteorder("=") != whole.dtype:
        raise whole.tape.refuse(*advice.narrow(f"a parameter selects or fills elements of type {dtype}"))
    return whole


def _read_only(positions: Any) -> Any:
    return np.broadcast_to(positions, positions.shape)


implements("numpy.poly1d.__call__")(lambda polynomial, val: np.polyval(polynomial.coeffs, as_array(val)))


def _polynomial(name: str, coefficients: Any, domain: Any = (-1, 1)) -> Any:
    """Of the classes' methods, only the call is followed."""
    coefficients, (low, high) = as_array(coefficients, float), domain
    if name == "poly1d":
        return lambda x: np.polyval(coefficients, x)
    evaluate = STAND_IN.get()(getattr(np.polynomial, name)._val)
    return lambda x: evaluate(-(high + low) / (high - low) + 2 / (high - low) * x, coefficients)


implements("numpy.poly1d")(lambda coefficients: _polynomial("poly1d", coefficients))
for _name in ("Polynomial", "Chebyshev", "Legendre"):
    implements(f"numpy.polynomial.{_name}")(partial(_polynomial, _name))


def _side_by_side(join: Any, _: Any, parts: Any) -> Any:
    parts = parts if type(parts) is tuple else (parts,)
    if any(isinstance(part, str | slice) for part in parts):
        raise NotImplementedError
    return join([np.atleast_1d(part) for part in lifted(*parts)])


implements("numpy.lib.RClass.__getitem__")(partial(_side_by_side, np.concatenate))
implements("numpy.lib.CClass.__getitem__")(partial(_side_by_side, np.column_stack))


@implements("pandas.DataFrame.dot", "pandas.DataFrame.__matmul__", "pandas.Series.dot")
def table_product(table: Any, vector: Any) -> Any:
    if find_traced(table) is not None or (vector := lifted(vector)[0]).labels is not None or vector.ndim != 1:
        raise lifted(table, vector)[0].tape.refuse(*advice.pandas("pandas would align a product by its labels"))
    product = vector.lift(table) @ vector
    product.labels = None if is_series(table) else table.index
    return product
