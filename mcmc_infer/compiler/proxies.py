"""Watched values, which hand every operation on them to an `Interceptor`: one that traces, or one that looks for slips.

The user's functions run as private copies, in which globals, closures and arguments lead to watched values. Libraries
and compiled code are given the plain ones, so they run as ever. Numbers stay plain.
"""

import builtins
import operator
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import partial, wraps
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from mcmc_infer.compiler.advice import is_library
from mcmc_infer.introspection import UNSET, cell_contents

MOST_ITEMS = 64  # of a container, up to which they are looked at one by one
NEVER_WRAPPED = (float, int, str, complex, bytes, np.generic, slice, range, BaseException)
# So that NumPy's numbers and traced arrays leave `x * watched` to us.
DEFERRING = {"__array_priority__": 1e9, "__array_ufunc__": None}


class Watched:
    """Stands for any array, table, container, function, module or object."""

    __slots__ = ("__weakref__", "_pair")

    def __init__(self, watcher: "Interceptor", value: Any) -> None:
        object.__setattr__(self, "_pair", (watcher, value))

    def __getattribute__(self, name: str) -> Any:
        watcher, value = _pair(self)
        if name in DEFERRING:
            return DEFERRING[name]
        if name.startswith("__") and name.endswith("__") and name != "__init__":
            return getattr(value, name)
        member = getattr(type(value), name, None)
        if type(member) is property and watcher.enters(member.fget):
            return watcher.call(member.fget, self)
        return watcher.attribute(value, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        watcher, value = _pair(self)
        return watcher.call(value, *args, **kwargs)

    def __iter__(self) -> Iterator[Any]:
        watcher, value = _pair(self)
        return watcher.iterate(value)

    def __setitem__(self, key: Any, value: Any) -> None:
        _pair(self)[0].assign(self, key, value)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, _pair(self)[1])

    def __subclasscheck__(self, kind: Any) -> bool:
        return issubclass(held(kind), _pair(self)[1])

    def __enter__(self) -> Any:
        return _pair(self)[1].__enter__()

    def __exit__(self, *error: Any) -> Any:
        return _pair(self)[1].__exit__(*error)


def _pair(watched: Watched) -> tuple["Interceptor", Any]:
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
for _name in ("index", "contains", "delitem"):
    setattr(Watched, f"__{_name}__", _unreported(getattr(operator, _name)))


def held(value: Any) -> Any:
    """What a watched value stands for, to be looked at but not computed with. Any other value is itself."""
    return _pair(value)[1] if type(value) is Watched else value


def plain(value: Any, others: Callable[[Any], Any] | None = None) -> Any:
    """The value without anything watched in it. A container that holds nothing watched is returned as it is.

    `others` converts the items that are not watched.
    """
    kind = type(value)
    if kind is Watched:
        watcher, value = _pair(value)
        return watcher.unwrap(value)
    if kind is list or kind is tuple:
        items = [plain(item, others) for item in value]
        return value if all(map(operator.is_, items, value)) else kind(items)
    if kind is dict:
        items = [plain(item, others) for item in value.values()]
        return value if all(map(operator.is_, items, value.values())) else dict(zip(value, items, strict=True))
    if kind is slice:
        return slice(*map(plain, (value.start, value.stop, value.step)))
    if kind is FunctionType and isinstance(scope := value.__globals__, Scope):
        return wraps(value)(lambda *args, **kwargs: scope.watcher.call_back(value, *args, **kwargs))
    return others(value) if others else value


class Scope(dict[str, Any]):
    """The globals of a private copy. It reads through to the module's, and holds what the function assigns to them."""

    def __init__(self, watcher: "Interceptor", real: dict[str, Any]) -> None:
        super().__init__({name: real.get(name) for name in ("__package__", "__spec__")})
        self.update(__name__=str(real.get("__name__")), __builtins__=watcher.builtins)
        self.watcher, self.real = watcher, real

    def __missing__(self, name: str) -> Any:
        return self.watcher.wrap(self.real[name])


class Interceptor:
    """Calls functions on watched values. A subclass defines `apply` and `call_back`."""

    intercepted_builtins: tuple[str, ...] = ()

    def __init__(self) -> None:
        self._package = ""  # of the first of the user's functions
        self._watched: weakref.WeakValueDictionary[int, Watched] = weakref.WeakValueDictionary()
        self._scopes: dict[int, Scope] = {}
        self._cells: dict[int, tuple[CellType, CellType, Any]] = {}
        self.builtins = vars(builtins) | {x: Watched(self, vars(builtins)[x]) for x in self.intercepted_builtins}
        self.builtins["__import__"] = lambda *args: self.wrap(__import__(*args))

    def apply(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The watched result of a library's function or an operator."""
        raise NotImplementedError

    def call_back(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The plain result of the user's function when a library calls it, as for the rates of an ODE."""
        raise NotImplementedError

    def run_copy(self, copy: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of the private copy of one of the user's functions."""
        return copy(*args, **kwargs)

    def unwrap(self, value: Any) -> Any:
        """What a library is given for the value that is watched."""
        return value

    def attribute(self, value: Any, name: str) -> Any:
        return self.wrap(getattr(self.unwrap(value), name))

    def iterate(self, value: Any) -> Iterator[Any]:
        return map(self.wrap, value)

    def assignable(self) -> dict[int, Any]:
        """The private copies of global and closed-over variables, which the user's functions may assign to."""
        return self._scopes | {key: copy for key, (_, copy, _) in self._cells.items()}

    def assign(self, target: Watched, key: Any, value: Any) -> None:
        plain(target)[plain(key)] = plain(value)

    def wrap(self, value: Any) -> Any:
        kind = type(value)
        if value is None or value is ... or kind is Watched or issubclass(kind, NEVER_WRAPPED):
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
        if type(function) is not FunctionType:
            return False
        module = str(function.__globals__.get("__name__"))
        package, file = module.partition(".")[0], function.__code__.co_filename
        if is_library(module) or (package in sys.stdlib_module_names and file.startswith((sys.base_prefix, "<frozen"))):
            return module.startswith("mcmc_infer.model.")
        self._package = self._package or package
        return package == self._package or "-packages" not in file

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(function) is partial:
            keywords = self._wrap_values(function.keywords) | kwargs
            return self.call(function.func, *map(self.wrap, function.args), *args, **keywords)
        if type(function) is MethodType and self.enters(function.__func__):
            return self.call(function.__func__, self.wrap(function.__self__), *args, **kwargs)
        if self.enters(method := type(function).__call__):
            return self.call(method, self.wrap(function), *args, **kwargs)
        if self.enters(function):
            return self.run_copy(self._copy(function), args, kwargs)
        return self.apply(function, args, kwargs)

    def _wrap_values(self, named: dict[str, Any]) -> dict[str, Any]:
        return {name: self.wrap(value) for name, value in named.items()}

    def _copy(self, function: FunctionType) -> FunctionType:
        real, code = function.__globals__, function.__code__
        if isinstance(real, Scope):
            return function
        if id(real) not in self._scopes:
            self._scopes[id(real)] = Scope(self, real)
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        closure = tuple(cell if name == "__class__" else self._cell(cell) for name, cell in cells)
        defaults = tuple(map(self.wrap, function.__defaults__ or ()))
        copy = FunctionType(code, self._scopes[id(real)], function.__name__, defaults, closure)
        copy.__kwdefaults__ = self._wrap_values(function.__kwdefaults__ or {})
        return copy

    def _cell(self, real: CellType) -> CellType:
        if id(real) not in self._cells:
            first = cell_contents(real)
            copy = CellType() if first is UNSET else CellType(first := self.wrap(first))
            self._cells[id(real)] = real, copy, first
        return self._cells[id(real)][1]
