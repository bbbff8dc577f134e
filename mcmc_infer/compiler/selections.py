"""Elements chosen by a parameter, as in `y[x > cut]` or `y[:k]`. Every element is kept, beside a mask."""

from typing import Any

import numpy as np

from mcmc_infer.compiler import advice
from mcmc_infer.compiler.composite import Composite
from mcmc_infer.compiler.primitives import REDUCTIONS
from mcmc_infer.compiler.traced import Traced, implements, lifted

ALIASES = {np.amax: np.max, np.amin: np.min}


class Selection(Composite):
    """The `values` where `mask` holds: a vector whose length depends on the point."""

    ndim, plain_type, obstacle = 1, np.ndarray, advice.MASK

    def __init__(self, values: Any, mask: Traced) -> None:
        self.values, self.mask = mask.lift(values), mask.copy()
        self.dtype = self.values.dtype

    @property
    def parts(self) -> tuple[Traced, ...]:  # type: ignore[override]
        return self.values, self.mask

    @property
    def size(self) -> Any:
        return np.count_nonzero(self.mask)

    @property
    def shape(self) -> tuple[Any]:
        return (self.size,)

    def copy(self) -> "Selection":
        return Selection(self.values.copy(), self.mask)

    def whole(self, other: Any) -> Any:
        """A number, or all the values of a selection of the same elements."""
        if type(other) is not Selection:
            if np.ndim(other):
                raise self.refusal()
            return other
        if other.mask.shape != self.mask.shape:
            raise self.refusal()
        if other.mask.node is not self.mask.node:
            differing: Any = other.mask != self.mask
            if type(differing.node.value) is np.ndarray and differing.node.value.any():
                raise self.refusal()
            self.mask.fall_back_if(differing)
        return other.values

    @staticmethod
    def call(traced: Traced, function: Any, *args: Any, out: Any = None, **options: Any) -> Any:
        function = ALIASES.get(function, function)
        first = next((x for x in (*args, *(out or ())) if type(x) is Selection), None)
        if function in (np.var, np.std) and len(args) == 1 and out is None and set(options) <= {"ddof"}:
            variance = np.sum((args[0] - np.mean(args[0])) ** 2) / np.maximum(args[0].size - options.get("ddof", 0), 0)
            return variance if function is np.var else np.sqrt(variance)
        if first is None or options:
            raise NotImplementedError
        if (type(function) is np.ufunc and not function.signature) or function in (np.where, np.clip):
            result = elementwise(function, *args)
            if out is None:
                return result
            if type(out[0]) is not Selection or out[0].dtype != result.dtype:
                raise NotImplementedError
            out[0].values[...] = np.where(out[0].mask, out[0].whole(result), out[0].values)
            return out[0]
        if function in (np.dot, np.matmul) and all(type(x) is Selection for x in args):
            return np.sum(np.multiply(*args))
        if len(args) > 1 or out is not None:
            raise NotImplementedError
        if function in (np.mean, np.max, np.min):
            traced.fall_back_if(~np.any(first.mask))
        if function.__name__ in REDUCTIONS and (first.dtype.kind == "f" or function not in (np.max, np.min)):
            return function(np.where(first.mask, first.values, first.dtype.type(REDUCTIONS[function.__name__][1])))
        if function in (np.mean, np.size):
            return np.sum(first) / first.size if function is np.mean else first.size
        raise NotImplementedError


def elementwise(function: Any, *args: Any) -> Any:
    """An elementwise function, whether or not its arguments are selections."""
    first = next((x for x in args if type(x) is Selection), None)
    return function(*args) if first is None else Selection(function(*map(first.whole, args)), first.mask)


def _mask(x: Traced, key: Any) -> Any:
    """Which elements a mask, a slice, or the positions that `np.nonzero` gave, stand for."""
    (key,) = key if type(key) is tuple and len(key) == 1 else (key,)
    if type(key) is Selection and key.values.node.constant and key.mask.shape == x.shape:
        if x.ndim == 1 and np.array_equal(key.values.node.value[..., 0], np.arange(x.size)) and key.dtype.kind == "i":
            return key.mask
    elif type(key) is slice and x.ndim == 1 and key.step is None:
        ends = [x.lift(default if end is None else end) for end, default in ((key.start, 0), (key.stop, x.size))]
        if all(end.dtype.kind == "i" and not end.ndim for end in ends):
            start, stop = (np.where(end < 0, end + x.size, end) for end in ends)
            return (np.arange(x.size) >= start) & (np.arange(x.size) < stop)
    elif type(key) is Traced and key.dtype.kind == "b" and key.shape == x.shape and x.ndim:
        return key.unlabelled()
    raise x.tape.refuse(*advice.MASK)


def select(x: Traced, key: Any) -> Selection:
    is_view = type(key[0] if type(key) is tuple else key) is slice
    return Selection(x if is_view else x.unlabelled().copy(), _mask(x, key))


@implements("assign")
def assign(x: Traced, key: Any, value: Any) -> None:
    selection = Selection(x, _mask(x, key))
    x.assign(..., np.where(selection.mask, x.lift(selection.whole(value)).astype(x.dtype), x))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Selection:
    return Selection(np.arange(a.size), (a != 0).ravel())


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Selection]:
    if a.ndim != 1:
        raise a.tape.refuse(*advice.MASK)
    return (flatnonzero(a),)


@implements(np.piecewise, "numpy.piecewise")
def piecewise(x: Any, condlist: Any, funclist: Any) -> Any:
    x = lifted(x, *condlist)[0]
    if x.ndim != 1 or type(condlist) is not list:
        raise NotImplementedError
    conditions, result = [x.lift(condition).astype(bool) for condition in condlist], np.zeros_like(x)
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(np.stack(conditions), axis=0))
    for condition, piece in zip(conditions, funclist, strict=True):
        assign(result, condition, piece(select(x, condition)) if callable(piece) else piece)
    return result
