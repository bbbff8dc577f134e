"""Everything that a running function can reach and change, so that a turn's effects can be seen and undone."""

import ctypes
import sys
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from functools import partial
from types import CellType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcmc_infer.compiler import proxies
from mcmc_infer.compiler.advice import is_library
from mcmc_infer.compiler.composite import Composite
from mcmc_infer.compiler.proxies import MOST_ITEMS, Scope, held
from mcmc_infer.compiler.traced import Traced
from mcmc_infer.introspection import cell_contents, names_in, referents

Route = tuple[Any, ...]  # the names and indices that lead to a value
DEEPEST = 10


class Unknown:
    """In place of a variable whose value is not carried from one turn to the next. Any use of it raises."""

    def _fail(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a value from an earlier turn of a loop is used")

    __bool__ = __eq__ = __ne__ = __hash__ = __array__ = __getattr__ = __format__ = _fail  # type: ignore[assignment]


UNKNOWN = Unknown()


class Variables:
    """The `leaves` that a frame reaches, by their routes. Lists whose identities are in `closed` count as leaves.

    `hidden` holds any other variables. In place of the frame, the `source` may be the trace's interceptor.
    """

    def __init__(self, source: Any, closed: Collection[int] = (), hidden: Any = None) -> None:
        self.frame: Any = source if type(source) is FrameType else None
        self.closed, self.hidden, self.tracing = closed, hidden, source.f_globals.watcher if self.frame else source
        self.leaves: dict[Route, Any] = {}
        self.forms: dict[Route, Any] = {}  # of containers: their type and keys, or the route that found them first
        self.lists: dict[int, tuple[list[Any], int]] = {}  # with their lengths
        self._containers: list[tuple[Route, Any, dict[Any, Any]]] = []
        self._routes: dict[int, Route] = {}
        if frame := self.frame:
            code: Any = frame.f_code
            scope: Any = frame.f_globals
            self._locals = dict.fromkeys((*code.co_varnames, *code.co_cellvars), UNKNOWN) | dict(frame.f_locals)
            for name, value in self._locals.items():
                self._walk((name,), value)
            for name in names_in(code):
                self._walk(("global", name), dict.get(scope, name, scope.real.get(name)))
        self._walk(("hidden state",), hidden)
        for key, holder in self.tracing.assignable().items():
            self._walk((key,), holder)
        self._marks = list(map(self._mark, self.leaves.values()))
        self._writes = 0 if frame else self._count_writes()

    def _walk(self, route: Route, value: Any) -> None:
        real = held(value)
        if type(real) is list:
            self.lists[id(real)] = real, len(real)
        if len(route) > DEEPEST or id(real) in self.closed or (members := self._members(real)) is None:
            self.leaves[route] = value
        elif not issubclass(type(real), tuple) and self._routes.setdefault(id(real), route) != route:
            self.forms[route] = self._routes[id(real)]
        else:
            self.forms[route] = getattr(real, "__code__", None) if type(real) is FunctionType else type(real), *members
            for key, member in members.items():
                self._walk((*route, key), member)
            self._containers.append((route, value, members))

    def _members(self, real: Any) -> dict[Any, Any] | None:
        kind = type(real)
        if issubclass(kind, list | tuple | dict):
            members: Any = real.items() if issubclass(kind, dict) else enumerate(real)
            return {k: v for k, v in members if kind is not Scope or k[:2] != "__"} if len(real) <= MOST_ITEMS else None
        if kind is CellType:
            return {"contents": cell_contents(real)}
        if kind in (MethodType, partial):
            return dict(enumerate(referents(real)))
        if kind is np.vectorize or (kind is FunctionType and real.__globals__ is vars(proxies)):
            return {"function": real.pyfunc if kind is np.vectorize else getattr(real, "__wrapped__", None)}
        if kind is FunctionType:
            cells = real.__closure__ or () if type(real.__globals__) is Scope else ()
            scope = getattr(real.__globals__, "real", real.__globals__)
            others = [scope.get(name) for name in names_in(real.__code__)] if cells else referents(real)
            return None if is_library(str(scope.get("__name__"))) else dict(enumerate([*cells, *others]))
        if is_library(kind.__module__) or issubclass(kind, type | ModuleType) or not hasattr(real, "__dict__"):
            return None
        methods = {("method", k): v for base in kind.__mro__ for k, v in vars(base).items() if type(v) is FunctionType}
        return vars(real) | methods

    def _mark(self, value: Any) -> Any:
        """What changes if a leaf is changed in place."""
        if type(real := held(value)) is np.ndarray:
            return self.tracing.buffers.current(real, reading=False) is real and zlib.crc32(real.tobytes())
        if issubclass(type(real), list | set | deque | dict):
            return list(map(id, real.values() if issubclass(type(real), dict) else real))
        if issubclass(type(real), np.random.Generator):
            return repr(real.bit_generator.state)
        return object() if issubclass(type(real), Iterator) else None

    @property
    def were_changed_in_place(self) -> bool:
        return self._marks != list(map(self._mark, self.leaves.values()))

    def _count_writes(self) -> int:
        current = (
            self.tracing.buffers.current(x, False) if type(x) is np.ndarray else x
            for x in map(held, self.leaves.values())
        )
        arrays = (y for x in current for y in (x.parts if issubclass(type(x), Composite) else [x]) if type(y) is Traced)
        return sum(x.contents.changes for x in arrays)

    @property
    def have_changed(self) -> bool:
        """Whether anything has, in any way. Only for those without a frame."""
        now = Variables(self.tracing, self.closed, self.hidden)
        same = all(now.forms.get(route) == form for route, form in self.forms.items())
        same &= all(held(now.leaves.get(route)) is held(x) for route, x in self.leaves.items())
        return not same or self.were_changed_in_place or self._count_writes() != self._writes

    def restore(self, replacements: dict[Route, Any]) -> None:
        """Put everything back as it was, but for the leaves that are replaced."""
        new = dict(replacements)
        for route, value, members in self._containers:  # each comes after those inside it
            real, wanted = held(value), {key: new.get((*route, key), old) for key, old in members.items()}
            now = self._members(real) or {}
            if list(now) == list(wanted) and all(now[key] is wanted[key] for key in now):
                continue
            if isinstance(real, tuple):
                new[route] = tuple.__new__(type(real), wanted.values())
            elif isinstance(real, list):
                real[:] = wanted.values()
            elif type(real) is CellType:
                real.cell_contents = wanted["contents"]
            elif type(real) not in (FunctionType, MethodType, partial):
                holder = real if isinstance(real, dict) else vars(real)
                for key in now.keys() - wanted.keys():
                    del holder[key]
                holder.update({key: item for key, item in wanted.items() if now.get(key, holder) is not item})
        self.frame.f_locals.update({name: new.get((name,), old) for name, old in self._locals.items()})
        if sys.version_info < (3, 13):  # since when f_locals writes through
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(self.frame), ctypes.c_int(0))
