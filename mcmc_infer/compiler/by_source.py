"""A function of NumPy or SciPy that has no stand-in, traced through its own Python source as the user's code is.

Its decisions, most of which check its arguments, are taken as at the traced point. Elsewhere a plain call decides.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from mcmc_infer.compiler.graph import UntraceableError
from mcmc_infer.compiler.operands import leaves
from mcmc_infer.compiler.proxies import plain
from mcmc_infer.compiler.traced import Traced

MOST_OPERATIONS = 5_000


def follow_or_enter(
    tracing: Any, follow: Callable[[], Any], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """The result of tracing a call by `follow`, or else through its source."""
    tape, source = tracing.traced.tape, getattr(function, "_implementation", function)
    given = list(leaves((args, tuple(kwargs.values()))))
    is_source = type(source) is FunctionType and str(source.__module__).startswith(("numpy", "scipy"))
    if not is_source or tape.refusal or (any(map(callable, given)) and not tape.in_source):
        return follow()
    flags, changes = len(tape.fallbacks), _changes(given)
    try:
        return follow()
    except UntraceableError as error:
        if changes != _changes(given) or any(getattr(x, "labels", None) is not None for x in given):
            raise
        first, outer = tape.refusal or error, (tape.in_source, tape.most_operations)
    tape.refusal, tape.fallbacks[flags:] = None, []
    tape.in_source, tape.most_operations = True, min(tape.most_operations, len(tape.log) + MOST_OPERATIONS)
    try:
        result = tracing.enter(source, args, kwargs)
        if tape.refusal is None and (outer[0] or _agrees(result, function, args, kwargs)):
            return result
    except Exception:
        pass
    finally:
        tape.in_source, tape.most_operations = outer
    tape.refusal = first
    raise first


def _changes(values: list[Any]) -> list[int]:
    return [x.contents.changes for x in values if type(x) is Traced]


def _agrees(result: Any, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """With the function itself, at the traced point."""

    def value(x: Any) -> Any:
        return x.node.value[..., 0].copy()[()] if type(x) is Traced else x

    args, kwargs = plain((args, kwargs), value)
    pairs = zip(leaves(plain(result, value)), leaves(function(*args, **kwargs)), strict=True)
    return all(np.shape(x) == np.shape(y) and np.allclose(x, y, 1e-11, 1e-14, equal_nan=True) for x, y in pairs)
