"""Whether a function changes anything outside itself when it runs."""

import contextlib
import functools
import itertools
import types
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

DEPTH = 6
ITEMS = 16  # looked at in each container


def has_side_effects(functions: Iterable[Any], call: Callable[[], object]) -> bool:
    """Whether `call` changes what the functions can reach: a counter, a cache, a list of results.

    A trace runs a function once and then stands in for it, which would silently stop such bookkeeping.
    """
    functions = list(functions)
    before = _fingerprint(functions, DEPTH)
    call()
    return before != _fingerprint(functions, DEPTH)


def _fingerprint(item: Any, depth: int) -> Any:
    if isinstance(item, int | float | complex | np.number | itertools.count):
        return repr(item)
    if isinstance(item, np.ndarray):
        return np.asarray(item).tobytes() if item.size <= ITEMS else None
    if not depth or isinstance(item, types.ModuleType | type | str):
        return None
    if isinstance(item, dict | list | tuple | set | deque):
        members = item.values() if isinstance(item, dict) else item
        return len(item), [_fingerprint(member, depth - 1) for member in itertools.islice(members, ITEMS)]
    return [_fingerprint(member, depth - 1) for member in _reachable(item)]


def _reachable(item: Any) -> list[Any]:
    owner = str(getattr(item, "__module__", "")).partition(".")[0]
    if isinstance(item, functools.partial):
        return [item.func, *item.args, *item.keywords.values()]
    if owner in ("numpy", "scipy", "pandas", "xarray", "jax", "jaxlib", "mcmc_infer"):  # their caches are their own
        return []
    if isinstance(item, types.MethodType):
        return [item.__func__, item.__self__]
    own = list(vars(item).values()) if hasattr(item, "__dict__") else []
    if not isinstance(item, types.FunctionType):
        return own
    return [
        *own,
        *closed_over(item).values(),
        *(item.__defaults__ or ()),
        *map(item.__globals__.get, item.__code__.co_names),
    ]


def closed_over(function: types.FunctionType) -> dict[str, Any]:
    contents = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # a variable that is not yet assigned
            contents[name] = cell.cell_contents
    return contents
