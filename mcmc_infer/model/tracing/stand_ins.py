"""Let a trace follow the functions that offer no hook: `np.empty`, `np.array`, SciPy's ODE solvers and their kin.

The trace calls a private copy of the user's function, whose names for them lead to stand-ins. The libraries and the
original function are untouched.
"""

import contextlib
import sys
from collections.abc import Callable
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcmc_infer.model.tracing.advice import is_library
from mcmc_infer.model.tracing.ode import SOLVERS
from mcmc_infer.model.tracing.traced import Traced, find_traced


def _allocate(name: str, traced: Traced, *args: Any, **options: Any) -> Any:
    """A plain array could not hold the traced values that a recursion assigns to it."""
    array = getattr(np, name.replace("empty", "zeros"))(*args, **options)
    return traced.lift(array) if type(array) is np.ndarray and array.dtype == np.float64 else array


def _convert(name: str, traced: Traced, items: Any, dtype: Any = None, **options: Any) -> Any:
    if options or find_traced(items) is None:
        return getattr(np, name)(items, dtype, **options)
    array = traced.lift(items)
    return array.astype(array.dtype if dtype is None else dtype, copy=name == "array")


ALLOCATORS = [name + ending for name in ("empty", "zeros", "ones", "full") for ending in ("", "_like")]
STAND_INS: dict[str, dict[str, Callable[..., Any]]] = {
    "numpy": {name: partial(_allocate, name) for name in ALLOCATORS}
    | {name: partial(_convert, name) for name in ("array", "asarray")},
    "scipy": {},  # on the way to its integrate
    "scipy.integrate": SOLVERS,
}
NAMES = frozenset(name for functions in STAND_INS.values() for name in functions)


class _Module:
    """A library's module, but for its stand-ins."""

    def __init__(self, module: ModuleType, rebinder: "Rebinder") -> None:
        self._module, self._rebinder = module, rebinder

    def __getattr__(self, name: str) -> Any:
        item = getattr(self._module, name)
        return self._rebinder(item) if name in NAMES or type(item) is ModuleType else item


class Rebinder:
    """Copies a function, and the user's functions that it names, with the stand-ins in place of the real ones."""

    def __init__(self, traced: Traced) -> None:
        self.traced = traced
        self.copies: dict[FunctionType, Callable[..., Any]] = {}

    def __call__(self, item: Any) -> Any:
        if type(item) is ModuleType:
            return _Module(item, self) if item.__name__ in STAND_INS else item
        for module, functions in STAND_INS.items():
            for name, stand_in in functions.items() if callable(item) and module in sys.modules else ():
                if item is getattr(sys.modules[module], name):
                    return partial(stand_in, self.traced)
        if type(item) is partial:
            return partial(self(item.func), *map(self, item.args), **item.keywords)
        if type(item) is MethodType:
            return MethodType(self(item.__func__), item.__self__)
        return (self.copies.get(item) or self._copy(item)) if type(item) is FunctionType else item

    def _copy(self, function: FunctionType) -> Callable[..., Any]:
        self.copies[function] = function  # for a function that calls itself
        own = not is_library(str(function.__globals__.get("__name__")))
        names = _names(function.__code__) & function.__globals__.keys() if own else ()
        scope = function.__globals__ | {name: self(function.__globals__[name]) for name in names}
        cells = tuple(map(self._cell, function.__closure__ or ()))
        copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        self.copies[function] = copy
        return copy

    def _cell(self, cell: CellType) -> CellType:
        with contextlib.suppress(ValueError):  # a variable that is not yet assigned
            if (copy := self(cell.cell_contents)) is not cell.cell_contents:
                return CellType(copy)
        return cell


def _names(code: CodeType) -> set[str]:
    """The global and attribute names in a function, and in those defined inside it."""
    return set(code.co_names).union(*[_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)])
