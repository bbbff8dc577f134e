"""What a function changes outside itself when it runs, and undoing what a trace leaves there."""

import contextlib
import itertools
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcmc_infer.compiler.advice import is_library
from mcmc_infer.compiler.composite import Composite
from mcmc_infer.compiler.proxies import Scope, Watched
from mcmc_infer.compiler.traced import Traced
from mcmc_infer.introspection import UNSET, cell_contents, referents

DEPTH, MOST_REACHED = 8, 3_000  # objects, the nearest first
ITEMS = 64  # looked at in each container: half at each end
MOST_KEPT = 10_000  # items of a container that is put back
NUMBERS = int | float | complex | np.number | np.bool_
CONTAINERS = dict | list | tuple | set | deque


def reached_from(roots: Iterable[Any]) -> list[Any]:
    """The roots, and what they hold or read: items, attributes, classes and variables. Libraries are not entered."""
    found, level, seen = list[Any](), list(roots), set[int]()
    for _ in range(DEPTH):
        level = [x for x in level if issubclass(type(x), NUMBERS) or not (id(x) in seen or seen.add(id(x)))]  # type: ignore[func-returns-value]
        found += level
        level = list(itertools.islice((x for item in level for x in _members(item)), MOST_REACHED - len(found)))
    return found


def _members(item: Any) -> Iterable[Any]:
    kind = type(item)
    if issubclass(kind, CONTAINERS):
        items = item.values() if issubclass(kind, dict) else item
        if len(item) <= ITEMS or issubclass(kind, set):
            return list(itertools.islice(items, ITEMS))
        return [*itertools.islice(items, ITEMS // 2), *itertools.islice(reversed(items), ITEMS // 2)]
    if kind in (partial, MethodType):
        return referents(item)
    if not _is_users(item):
        return ()
    classes = [
        x for x in (item if issubclass(kind, type) else kind).__mro__ if x.__module__ not in sys.stdlib_module_names
    ]
    return [*_attributes(item).values(), *referents(item), *classes]


def _is_users(item: Any) -> bool:
    if issubclass(type(item), (NUMBERS, str, np.ndarray, ModuleType, Watched)):
        return False
    module = (item if issubclass(type(item), type | FunctionType) else type(item)).__module__
    return not is_library(str(module)) or module == "functools"


def _attributes(item: Any) -> dict[str, Any]:
    slots = [name for name, x in vars(type(item)).items() if type(x) is MemberDescriptorType and name[:2] != "__"]
    own = getattr(item, "__dict__", None)
    return dict(own if isinstance(own, Mapping) else {}) | {name: getattr(item, name, UNSET) for name in slots}


def has_side_effects(functions: Iterable[Any], call: Callable[[], object]) -> bool:
    """Whether `call` changes what the functions can reach: a counter, a cache, a list of results.

    A trace runs a function once and then replaces it, which would silently stop such bookkeeping.
    """
    functions = list(functions)
    before = list(map(_mark, reached_from(functions)))
    call()
    return [*filter(None, before)] != [*filter(None, map(_mark, reached_from(functions)))]


def _mark(item: Any) -> Any:
    if issubclass(type(item), NUMBERS | itertools.count):
        return repr(item)
    if issubclass(type(item), np.ndarray):
        return np.asarray(item).tobytes() if item.size <= 16 else None  # a larger one may be a work buffer
    return [len(item)] if issubclass(type(item), CONTAINERS) else None


@contextlib.contextmanager
def leaving_no_trace(functions: Iterable[Any]) -> Iterator[None]:
    """Put back any attributes, variables or items in which the block leaves traced values.

    An object that remembers its last arguments would otherwise use those values in the plain calls that follow.
    """
    reached = reached_from(functions)
    known = set(map(id, reached))
    own = [x for x in reached if type(x) is FunctionType and _is_users(x)]
    scopes = {id(x.__globals__): x.__globals__ for x in own}.values()
    holders = [*reached, *scopes, *[cell for x in own for cell in x.__closure__ or ()]]
    kept = [(holder, before) for holder in holders if (before := _contents(holder)) is not None]
    try:
        yield
    finally:
        for holder, before in kept:
            old, now = set(map(id, before.values())), (_contents(holder, sys.maxsize) or {}).values()
            if any(map(_is_of_a_trace, reached_from(x for x in now if id(x) not in old and id(x) not in known))):
                _restore(holder, before)


def _contents(holder: Any, most: int = MOST_KEPT) -> dict[Any, Any] | None:
    if type(holder) is CellType:
        return {"cell_contents": cell_contents(holder)}
    if issubclass(type(holder), dict | list | deque):
        return dict(holder if isinstance(holder, dict) else enumerate(holder)) if len(holder) < most else None
    return _attributes(holder) if _is_users(holder) else None


def _restore(holder: Any, before: dict[Any, Any]) -> None:
    if isinstance(holder, list | deque):
        holder.clear()
        holder.extend(before.values())
        return
    now, owner = _contents(holder, sys.maxsize) or {}, type if isinstance(holder, type) else object
    assign, delete = (
        (operator.setitem, operator.delitem) if isinstance(holder, dict) else (owner.__setattr__, owner.__delattr__)
    )
    for key in now | before:
        if (old := before.get(key, UNSET)) is not now.get(key, UNSET):
            delete(holder, key) if old is UNSET else assign(holder, key, old)


def _is_of_a_trace(item: Any) -> bool:
    scope = getattr(getattr(item, "__wrapped__", item), "__globals__", None) if type(item) is FunctionType else None
    return issubclass(type(item), Traced | Composite | Watched) or type(scope) is Scope
