"""Record one call of NumPy, with its rules on types, labels and `out=`.

An implementation takes only the arguments that it follows, so any other raises `TypeError` and is refused. Unless the
operands are plain float64, NumPy itself is called too, and the result must be of the type that it returns.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.compiler import advice, operands
from mcmc_infer.compiler.advice import public_name
from mcmc_infer.compiler.composite import Composite
from mcmc_infer.compiler.hooks import is_jax_tracer
from mcmc_infer.compiler.operands import DTYPES, is_complex, is_pandas, is_series, leaves
from mcmc_infer.compiler.traced import ALIASING, IMPLEMENTATIONS, Traced, implements

SETTINGS = frozenset({float, int, bool, str, slice, range, type(None)})
# These return a Series with the labels that they were given.
KEEPING_LABELS = frozenset({"accumulate", "cumsum", "cumprod", "clip", "round", "around"})


@implements("function")
def call_function(self: Traced, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if kind := _composite((args, tuple(options.values()))):
        return _call_composite(self, kind, function, args, options)
    if function is np.atleast_1d and advice.module_of(operands.caller()).startswith("scipy.optimize"):
        raise self.tape.refuse(*advice.CONVERSIONS["__array__"])  # before MINPACK meets it, and prints a traceback
    options = {name: value for name, value in options.items() if not _is_idle(name, value, args)}
    return _call(self, function, IMPLEMENTATIONS.get(function), args, options)


def _is_idle(name: str, value: Any, args: tuple[Any, ...]) -> bool:
    """Whether an option asks for what would happen anyway."""
    if name == "dtype" and value is not None:
        return np.dtype(value) == float and bool(args) and type(args[0]) is Traced and args[0].dtype == float
    return value is np._NoValue or (value is None and name in ("out", "dtype", "order"))  # type: ignore[attr-defined]


@implements("ufunc")
def call_ufunc(self: Traced, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if kind := _composite((inputs, options.get("out"))):
        return _call_composite(self, kind, ufunc if method == "__call__" else getattr(ufunc, method), inputs, options)
    if method != "__call__":
        implementation = partial(IMPLEMENTATIONS[method], ufunc) if method in IMPLEMENTATIONS else None
        return _call(self, getattr(ufunc, method), implementation, inputs, options)
    if "out" in options and ufunc.nout == 1:
        return _into(self, options.pop("out")[0], ufunc, inputs, **options)
    if ufunc is np.multiply and self.is_scalar and self.dtype.kind != "f" and {list, tuple} & set(map(type, inputs)):
        raise self.tape.refuse(*advice.CONVERSIONS["__int__"])  # Python would repeat the list
    if "dtype" in options and np.dtype(options["dtype"]) == np.float64 and not any(map(is_pandas, inputs)):
        del options["dtype"]
        inputs = tuple(x.astype(float) if hasattr(x, "astype") else np.asarray(x, float) for x in inputs)
    if ufunc in IMPLEMENTATIONS or ufunc.nout != 1 or ufunc.signature:
        result = _call(self, ufunc, IMPLEMENTATIONS.get(ufunc), inputs, options)
    elif not options and all(map(_is_usual, inputs)):
        result = self.apply("map", (ufunc,), *inputs)
    else:
        result = _call(self, ufunc, partial(_elementwise, self, ufunc), inputs, options)
    if ufunc is np.floor_divide and type(inputs[1]) is Traced:  # back ends differ on the sign of a sum that is zero
        self.fall_back_if(inputs[1].unlabelled() == 0)
    if type(result) is Traced and result.ndim > 1 and not ufunc.signature and all(map(_is_row_major, inputs)):
        result.contents.row_major = True
    if type(result) is Traced and all(x.is_pythons if type(x) is Traced else type(x) in SETTINGS for x in inputs):
        _follow_python(ufunc, result, inputs)
    return result


def _follow_python(ufunc: np.ufunc, result: Any, inputs: tuple[Any, ...]) -> None:
    """Python's numbers raise where NumPy's are infinite, have complex roots, and count their booleans as integers."""
    result.is_pythons = not hasattr(math, ufunc.__name__)  # which, as np.exp, would give one of NumPy's
    if ufunc in (np.divide, np.remainder) and type(inputs[1]) is Traced:
        result.fall_back_if(inputs[1] == 0)
    elif ufunc is np.power and result.dtype.kind == "f":
        result.fall_back_if(~np.isfinite(result))
    elif ufunc is np.add and result.dtype.kind == "b":
        result.fall_back_if(inputs[0] & inputs[1])


def _composite(operands: tuple[Any, ...]) -> Any:
    """The class that takes the call, if an operand is no array of real numbers with a fixed shape."""
    for value in leaves(operands):
        if issubclass(type(value), Composite):
            return type(value)
        if type(value) is not Traced and is_complex(value):
            return IMPLEMENTATIONS["complex"]
    return None


def _call_composite(self: Traced, kind: Any, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    try:
        return kind.call(self, function, *args, **options)
    except (TypeError, NotImplementedError) as error:
        raise self.tape.refusal or self.tape.refuse(*kind.obstacle) from error


def _elementwise(self: Traced, ufunc: np.ufunc, *inputs: Any) -> Any:
    """Booleans and integers are converted as NumPy would, since JAX has other rules."""
    lifted = [self.lift(x) for x in inputs]
    if not any(x.dtype.kind == "f" for x in lifted):
        loop = ufunc.resolve_dtypes((*[x.dtype for x in lifted], None))
        lifted = [x.astype(dtype, copy=False) for x, dtype in zip(lifted, loop, strict=False)]
    return self.apply("map", (ufunc,), *lifted)


def _is_usual(value: Any) -> bool:
    kind = type(value)
    if kind is Traced:
        return value.labels is None and value.dtype.kind == "f"
    if kind in (list, tuple):
        return all(map(_is_usual, value))
    if kind is np.ndarray or isinstance(value, np.generic):
        return value.dtype in DTYPES
    return kind in SETTINGS or is_jax_tracer(value)


def _is_row_major(value: Any) -> bool:
    if type(value) is Traced:
        return value.contents.row_major and value.positions.flags.c_contiguous
    return type(value) in SETTINGS or (isinstance(value, np.ndarray | np.generic) and value.flags.c_contiguous)


def _call(self: Traced, function: Any, implementation: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    tape = self.tape
    if implementation is None:
        raise tape.refuse(*advice.unsupported(public_name(function)))
    given = (*args, *options.values())
    checked = tape.recording and not tape.depth and not all(map(_is_usual, given))
    tape.depth += 1
    try:
        if checked:
            for value in leaves(given):
                is_array = hasattr(value, "ndim") and not issubclass(type(value), Traced | np.dtype | type)
                if is_array and (why := operands.objection(value)):
                    raise tape.refuse(*why)
        result = _with(_unlabelled, implementation, args, options) if checked else implementation(*args, **options)
        if type(result) is Traced and function not in ALIASING:
            result = Traced(tape, result.node)
        if checked and {*map(type, result if isinstance(result, tuple) else [result])} == {Traced}:
            labelled = any(map(_has_labels, leaves(given))) and operands.labels_count()
            expected = _with(partial(_plain, labelled), function, args, options)
            for found, wanted in zip(*(x if isinstance(x, tuple) else [x] for x in (result, expected)), strict=True):
                if labelled:
                    _follow_pandas(function, found, wanted, given)
                _compare(self, function, found, np.asarray(wanted))
        return result
    except (TypeError, NotImplementedError) as error:
        raise tape.refusal or tape.refuse(
            *advice.unsupported(f"{public_name(function)} with these arguments")
        ) from error
    finally:
        tape.depth -= 1


def _with(convert: Callable[[Any], Any], function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    def walk(value: Any) -> Any:
        return type(value)(map(walk, value)) if type(value) in (list, tuple) else convert(value)

    return function(*walk(args), **{name: walk(value) for name, value in options.items()})


def _has_labels(value: Any) -> bool:
    return value.labels is not None if type(value) is Traced else is_pandas(value)


def _unlabelled(value: Any) -> Any:
    if type(value) is Traced:
        return value.unlabelled()
    return value.to_numpy() if is_pandas(value) else value


def _plain(labelled: bool, value: Any) -> Any:
    """What a plain call would hold in its place. While JAX traces, only the shape and type are known."""
    if type(value) is not Traced:
        if is_jax_tracer(value):
            return np.ones(value.shape, value.dtype)
        return value if labelled else _unlabelled(value)
    held = value.node.value
    array = held[..., 0] if type(held) is np.ndarray else np.ones(value.shape, value.dtype)
    if labelled and value.labels is not None:
        return sys.modules["pandas"].Series(array, value.labels)
    return array[()]


def _compare(self: Traced, function: Any, found: Any, wanted: Any) -> None:
    if wanted.dtype.newbyteorder("=") not in DTYPES:
        raise self.tape.refuse(*advice.narrow(f"{public_name(function)} computes in {wanted.dtype}"))
    if (found.shape, found.dtype.kind) != (wanted.shape, wanted.dtype.kind):
        raise self.tape.refuse(*advice.narrow(f"{public_name(function)} is given booleans or integers"))


def _follow_pandas(function: Any, found: Traced, wanted: Any, given: tuple[Any, ...]) -> None:
    """pandas aligns by label and skips NaN. A trace follows it where neither makes a difference."""
    tape, is_ufunc = found.tape, isinstance(function, np.ufunc)
    elementwise = is_ufunc and not function.signature
    held = [x for x in leaves(given) if _has_labels(x)]
    if is_pandas(wanted) or is_ufunc:
        if not all(type(x) is Traced or is_series(x) for x in held):
            raise tape.refuse(*advice.pandas("a DataFrame or an Index meets a parameter"))
        first, *others = (x.labels if type(x) is Traced else x.index for x in held)
        if not all(first.equals(labels) for labels in others):
            raise tape.refuse(*advice.pandas("pandas aligns Series whose labels differ"))
    if is_pandas(wanted):
        if not is_series(wanted) or not (elementwise or function.__name__ in KEEPING_LABELS):
            raise tape.refuse(*advice.pandas(f"{public_name(function)} is given a Series"))
        found.labels = first
    if elementwise or not (is_pandas(wanted) or np.isscalar(wanted)):
        return
    watched = [found] if found.dtype.kind == "f" else [found.lift(x) for x in held]
    for value in watched:
        missing: Any = np.any(np.isnan(_unlabelled(value)))
        if type(missing.node.value) is np.ndarray and missing.node.value.any():
            raise tape.refuse(*advice.pandas(f"{public_name(function)} is given a Series that holds NaN"))
        found.fall_back_if(missing)
    if function is np.clip and len(bounds := [_unlabelled(x) for x in given[1:] if x is not None]) == 2:
        found.fall_back_if(found.lift(bounds[0]) > bounds[1])  # which pandas would swap


def _into(self: Traced, out: Any, ufunc: np.ufunc, inputs: tuple[Any, ...], where: Any = True, **options: Any) -> Any:
    """`out=`, and the operators such as `+=`."""
    tape, result = self.tape, ufunc(*inputs, **options)
    if type(out) is Traced and out.is_scalar:
        return result
    if type(out) is not Traced or is_pandas(result):  # pandas would align it with `out`
        raise tape.refuse(*advice.IN_PLACE)
    target, result = self.lift(out), self.lift(result)
    if not np.can_cast(result.dtype, out.dtype, "same_kind") or (_has_labels(out) and result.dtype != out.dtype):
        raise tape.refuse(*advice.narrow(f"{result.dtype} values are written into {out.dtype}"))
    target.assign(..., result if where is True else np.where(where, result, target))
    if result.labels is None or target.labels is not None:
        return target
    series = target.possible_view(target.node)  # as pandas returns it
    series.labels = result.labels
    return series
