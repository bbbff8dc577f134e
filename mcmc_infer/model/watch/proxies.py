"""Watched values, which hand every operation to the plain value and report it.

The user's functions run as private copies, in which globals, closures and arguments lead to watched values. Libraries
and compiled code are given the plain ones, so they run as ever. Numbers stay plain, but for those of `booleans`.
"""

import builtins
import operator
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import partial, wraps
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcmc_infer.compiler.advice import is_library
from mcmc_infer.introspection import UNSET, cell_contents
from mcmc_infer.model.watch.operation import MOST_ITEMS, Operation, Scope, arrays_in

MOST_OPERATIONS = 20_000  # after which a long Python loop goes on unwatched
NEVER_WRAPPED = (float, int, str, complex, bytes, np.generic, slice, range, BaseException)


class Watched:
    """Stands for any array, table, container, function, module or object."""

    __slots__ = ("__weakref__", "_pair")

    def __init__(self, watcher: "Watcher", value: Any) -> None:
        object.__setattr__(self, "_pair", (watcher, value))

    def __getattribute__(self, name: str) -> Any:
        watcher, value = _pair(self)
        if name.startswith("__") and name.endswith("__"):
            # So that NumPy's numbers leave `2.0 * watched` to us.
            return 1e9 if name == "__array_priority__" else getattr(value, name)
        member = getattr(type(value), name, None)
        if type(member) is property and watcher.enters(member.fget):
            return watcher.call(member.fget, self)
        found = getattr(value, name)
        if not callable(found):
            watcher.report(name, None, (value,), {}, found)
        return watcher.wrap(found)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        watcher, value = _pair(self)
        return watcher.call(value, *args, **kwargs)

    def __iter__(self) -> Iterator[Any]:
        watcher, value = _pair(self)
        return map(watcher.wrap, value)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, _pair(self)[1])

    def __enter__(self) -> Any:
        return _pair(self)[1].__enter__()

    def __exit__(self, *error: Any) -> Any:
        return _pair(self)[1].__exit__(*error)


def _pair(watched: Watched) -> tuple["Watcher", Any]:
    return object.__getattribute__(watched, "_pair")


def _reported(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    return lambda *args: _pair(args[0])[0].apply(function, args[::-1] if reflected else args, {})


def _unreported(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: function(*map(plain, args))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"):
    setattr(Watched, f"__{_name}__", _reported(getattr(operator, f"__{_name}__")))
    setattr(Watched, f"__r{_name}__", _reported(getattr(operator, f"__{_name}__"), reflected=True))
    setattr(Watched, f"__i{_name}__", _reported(getattr(operator, f"__i{_name}__")))
for _name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "abs", "invert", "lshift", "rshift", "getitem"):
    setattr(Watched, f"__{_name}__", _reported(getattr(operator, _name)))
Watched.__bool__ = _reported(bool)  # type: ignore[attr-defined]
for _function in (int, float, complex, len, hash, str, repr, format, round, next, reversed, setattr, delattr):
    setattr(Watched, f"__{_function.__name__}__", _unreported(_function))
for _name in ("index", "contains", "setitem", "delitem"):
    setattr(Watched, f"__{_name}__", _unreported(getattr(operator, _name)))


def plain(value: Any) -> Any:
    """The value without anything watched in it. A container that holds nothing watched is returned as it is."""
    kind = type(value)
    if kind is Watched:
        return _pair(value)[1]
    if kind is list or kind is tuple:
        items = list(map(plain, value))
        return value if all(map(operator.is_, items, value)) else kind(items)
    if kind is dict:
        items = list(map(plain, value.values()))
        return value if all(map(operator.is_, items, value.values())) else dict(zip(value, items, strict=True))
    if kind is slice:
        return slice(*map(plain, (value.start, value.stop, value.step)))
    if kind is FunctionType and isinstance(scope := value.__globals__, _Globals):
        return wraps(value)(lambda *args, **kwargs: scope.watcher.call_back(value, args, kwargs))
    return value


class _Globals(Scope):
    """Reads through to a module's globals, and holds what the function assigns to them."""

    def __init__(self, watcher: "Watcher", real: dict[str, Any]) -> None:
        super().__init__({name: real.get(name) for name in ("__package__", "__spec__")})
        self.update(__name__=str(real.get("__name__")), __builtins__=watcher.builtins)
        self.watcher, self.real = watcher, real

    def __missing__(self, name: str) -> Any:
        return self.watcher.wrap(self.real[name])


class Watcher:
    """Calls functions on watched values, and tells `observe` of each operation. `complete` says if it told of all."""

    def __init__(self, observe: Callable[[Operation], None]) -> None:
        self.observe, self.complete = observe, True
        self.operations_left = MOST_OPERATIONS
        self._package = ""  # of the first of the user's functions
        self._watched: weakref.WeakValueDictionary[int, Watched] = weakref.WeakValueDictionary()
        self._scopes: dict[int, _Globals] = {}
        self._cells: dict[int, tuple[CellType, CellType, Any]] = {}
        self.builtins = vars(builtins) | {name: Watched(self, vars(builtins)[name]) for name in ("sum", "type")}
        self.builtins["__import__"] = lambda *args: self.wrap(__import__(*args))

    def run(self, function: Any, *args: Any) -> Any:
        """The function's plain result. What it assigns to globals and closures reaches the real ones."""
        try:
            return self.finish(self.call(function, *map(self.wrap, args)))
        finally:
            self.operations_left = 0
            for scope in self._scopes.values():
                scope.real.update({name: plain(value) for name, value in scope.items() if not name.startswith("__")})
            for real, copy, first in self._cells.values():
                if (last := cell_contents(copy)) is not first and last is not UNSET:
                    real.cell_contents = plain(last)

    def finish(self, result: Any) -> Any:
        return plain(result)

    def wrap(self, value: Any) -> Any:
        kind = type(value)
        if (
            not self.operations_left
            or value is None
            or value is ...
            or kind is Watched
            or issubclass(kind, NEVER_WRAPPED)
        ):
            return value
        if kind is tuple and len(value) <= MOST_ITEMS:
            return tuple(map(self.wrap, value))
        if isinstance(value, type) and (value.__module__ == "builtins" or issubclass(value, BaseException)):
            return value
        if (watched := self._watched.get(id(value))) is None:  # one for each value, so that `is` holds
            watched = self._watched[id(value)] = Watched(self, value)
        return watched

    def enters(self, function: Any) -> bool:
        """Whether a function is the user's own, or one of ours that passes arguments on to it."""
        if type(function) is not FunctionType or not self.operations_left:
            return False
        module = str(function.__globals__.get("__name__"))
        package, file = module.partition(".")[0], function.__code__.co_filename
        if is_library(module) or (package in sys.stdlib_module_names and file.startswith((sys.base_prefix, "<frozen"))):
            return module.startswith("mcmc_infer.model.")
        self._package = self._package or package
        return package == self._package or "-packages" not in file

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(function) is partial:
            keywords = {name: self.wrap(value) for name, value in function.keywords.items()} | kwargs
            return self.call(function.func, *map(self.wrap, function.args), *args, **keywords)
        if type(function) is MethodType and self.enters(function.__func__):
            return self.call(function.__func__, self.wrap(function.__self__), *args, **kwargs)
        if self.enters(method := type(function).__call__):
            return self.call(method, self.wrap(function), *args, **kwargs)
        if self.enters(function):
            return self._copy(function)(*args, **kwargs)
        return self.apply(function, args, kwargs)

    def apply(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call a library's function on the plain values."""
        args, kwargs, result = plain(args), plain(kwargs), None
        try:
            result = function(*args, **kwargs)
        finally:
            name = str(getattr(function, "__name__", "call"))
            owner = function.__self__ if type(function) in (MethodType, BuiltinFunctionType) else None
            if isinstance(owner, np.ufunc):
                name = f"{owner.__name__}.{name}"
            elif owner is not None and type(owner) is not ModuleType:
                args = (owner, *args)
            self.report(name, function, args, kwargs, result)
        return self.wrap(result)

    def call_back(self, function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A library calls a function, such as the rates of an ODE: often, and on arrays whose history we never saw."""
        left, self.operations_left = self.operations_left, 0
        try:
            return plain(function(*args, **kwargs))
        finally:
            self.operations_left = left

    def report(self, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        if not self.operations_left or type(result) is Watched or (function is None and type(args[0]) is ModuleType):
            return
        self.operations_left -= 1
        try:
            self.observe(Operation(name, function, args, kwargs, list(arrays_in((*args, *kwargs.values()))), result))
        except Exception:  # an array of a kind that cannot be looked at, which is no fault of the user's
            self.operations_left = 0
        self.complete = self.operations_left > 0

    def _copy(self, function: FunctionType) -> FunctionType:
        real, code = function.__globals__, function.__code__
        if isinstance(real, Scope):
            return function
        if id(real) not in self._scopes:
            self._scopes[id(real)] = _Globals(self, real)
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        closure = tuple(cell if name == "__class__" else self._cell(cell) for name, cell in cells)
        defaults = tuple(map(self.wrap, function.__defaults__ or ()))
        copy = FunctionType(code, self._scopes[id(real)], function.__name__, defaults, closure)
        copy.__kwdefaults__ = {name: self.wrap(value) for name, value in (function.__kwdefaults__ or {}).items()}
        return copy

    def _cell(self, real: CellType) -> CellType:
        if id(real) not in self._cells:
            first = cell_contents(real)
            copy = CellType() if first is UNSET else CellType(first := self.wrap(first))
            self._cells[id(real)] = real, copy, first
        return self._cells[id(real)][1]
