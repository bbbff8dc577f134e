"""Whether a function changes anything outside itself when it runs."""

import functools
import itertools
import types
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mcmc_infer.introspection import referents

OWN_CACHES = ("numpy", "scipy", "pandas", "xarray", "jax", "jaxlib", "mcmc_infer")  # whose changes do not count
DEPTH = 6
ITEMS = 16  # looked at in each container


def has_side_effects(functions: Iterable[Any], call: Callable[[], object]) -> bool:
    """Whether `call` changes what the functions can reach: a counter, a cache, a list of results.

    A trace runs a function once and then replaces it, which would silently stop such bookkeeping.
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
    if isinstance(item, functools.partial):
        return referents(item)
    if str(getattr(item, "__module__", "")).partition(".")[0] in OWN_CACHES:
        return []
    attributes = {} if isinstance(item, types.MethodType) else getattr(item, "__dict__", {})
    return [*attributes.values(), *referents(item)]
