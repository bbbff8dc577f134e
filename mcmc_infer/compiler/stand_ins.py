"""Let a trace follow the functions that offer no hook: `np.empty`, `np.array`, SciPy's ODE solvers and others.

The trace calls a private copy of the user's function, in which those names mean stand-ins. The libraries and the
original function are untouched.
"""

import builtins
import sys
from collections.abc import Callable
from functools import partial, reduce
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcmc_infer.compiler.advice import is_library
from mcmc_infer.compiler.ode import SOLVERS
from mcmc_infer.compiler.traced import Traced, find_traced
from mcmc_infer.introspection import cell_contents, names_in


def _allocate(name: str, traced: Traced, *args: Any, **options: Any) -> Any:
    """A plain array could not hold the traced values that a recursion assigns to it."""
    array = getattr(np, name.replace("empty", "zeros"))(*args, **options)
    return traced.lift(array) if type(array) is np.ndarray and array.dtype == np.float64 else array


def _full(traced: Traced, shape: Any, fill_value: Any, *args: Any, **options: Any) -> Any:
    if find_traced(fill_value) is None:
        return _allocate("full", traced, shape, fill_value, *args, **options)
    like: Any = traced.lift(fill_value).unlabelled()
    return np.full_like(like, like, *args, **options | {"shape": shape}).copy()


def _extreme(name: str, *args: Any, **options: Any) -> Any:
    """Python's `max` or `min`, which keeps the first of two on a tie or NaN."""
    items = list(args[0]) if len(args) == 1 else args
    if options or find_traced(items) is None:
        return getattr(builtins, name)(items, **options)
    if any(np.ndim(item) for item in items):
        return getattr(builtins, name)(items)
    return reduce(lambda a, b: np.where(b > a if name == "max" else b < a, b, a)[()], items)  # type: ignore[call-overload]


def _convert(name: str, traced: Traced, items: Any, dtype: Any = None, **options: Any) -> Any:
    if options or find_traced(items) is None:
        return getattr(np, name)(items, dtype, **options)
    array = traced.lift(items).unlabelled()
    array = array.astype(array.dtype if dtype is None else dtype, copy=name == "array")
    return array.new_array(array.node) if array.is_scalar else array


def _take_lists(name: str, traced: Traced, *args: Any, **options: Any) -> Any:
    """NumPy does not look inside a list for a hook."""
    return getattr(np, name)(*[x if find_traced(x) is None else traced.lift(x) for x in args], **options)


TAKING_LISTS = ("diag", "dot", "outer", "sum", "prod", "mean", "cumsum", "max", "min", "exp", "log", "sqrt")
ALLOCATORS = [name + ending for name in ("empty", "zeros", "ones", "full") for ending in ("", "_like")]
STAND_INS: dict[str, dict[str, Callable[..., Any]]] = {
    "numpy": {name: partial(_allocate, name) for name in ALLOCATORS}
    | {name: partial(_convert, name) for name in ("array", "asarray")}
    | {name: partial(_take_lists, name) for name in TAKING_LISTS}
    | {"full": _full},
    "scipy": {},  # on the way to its integrate
    "scipy.integrate": SOLVERS,
}
BUILTINS = {name: partial(_extreme, name) for name in ("max", "min")}
NAMES = frozenset(BUILTINS).union(*STAND_INS.values())


class _Module:
    """A library's module, with stand-ins for some functions."""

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
        self.objects: dict[int, Any] = {}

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
            return MethodType(self(item.__func__), self._copy_object(item.__self__))
        return (self.copies.get(item) or self._copy(item)) if type(item) is FunctionType else self._copy_object(item)

    def _copy_object(self, item: Any) -> Any:
        """A plain object of the user's, with the same attributes and copies of its methods."""
        if id(item) not in self.objects and (methods := _methods(type(item))):
            copy = self.objects[id(item)] = object.__new__(type(item))
            vars(copy).update({name: MethodType(self(method), copy) for name, method in methods.items()} | vars(item))
        return self.objects.get(id(item), item)

    def _copy(self, function: FunctionType) -> Callable[..., Any]:
        self.copies[function] = function  # for a function that calls itself
        own = not is_library(str(function.__globals__.get("__name__")))
        names = function.__globals__.keys() & names_in(function.__code__) if own else ()
        scope = (BUILTINS if own else {}) | function.__globals__
        scope.update({name: self(scope[name]) for name in names})
        cells = tuple(map(self._cell, function.__closure__ or ()))
        copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        self.copies[function] = copy
        return copy

    def _cell(self, cell: CellType) -> CellType:
        copy = self(held := cell_contents(cell))
        return cell if copy is held else CellType(copy)


def _methods(kind: Any) -> dict[str, FunctionType]:
    """Those of a class that may need stand-ins, unless its objects are more than their dictionaries."""
    if is_library(str(kind.__module__)) or kind.__new__ is not object.__new__ or hasattr(kind, "__del__"):
        return {}
    if any(vars(base).get("__slots__") for base in kind.__mro__) or not kind.__dictoffset__:
        return {}
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    methods = {name: member for name, member in members.items() if type(member) is FunctionType}
    return methods if any(NAMES.intersection(names_in(method.__code__)) for method in methods.values()) else {}
