"""Find an index that JAX would clamp or drop, where NumPy would raise. Importing this module imports JAX."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
from jax.experimental import checkify
from jax.extend import core
from jax.lax import GatherScatterMode

from mcmc_infer.compiler import advice
from mcmc_infer.errors import ModelError

INDEXING = ("gather", "scatter", "dynamic_slice", "dynamic_update_slice")
# JAX's own functions that count on a write out of range being dropped.
DROPPING = frozenset({"_repeat", "repeat", "histogram", "nonzero", "_unique"})


@contextmanager
def checked_indices() -> Iterator[None]:
    """Raise `ModelError` on leaving the block if JAX was given an index out of range inside it."""
    with core.take_current_trace() as eager:
        watcher = _Watcher(eager)
    with core.set_current_trace(watcher):
        yield
    if watcher.found:
        raise ModelError(
            f"{watcher.found}. JAX would silently use another element, or none. Indices start at 0, so subtract 1 "
            "from codes that start at 1. If you mean it to be clamped, use jnp.clip on the index."
        )


def _indexing(name: str, params: dict[str, Any], callers: list[str]) -> Iterator[bool]:
    """For each indexing in an operation, which may be a loop or a compiled function: whether it must be in range."""
    if name.startswith(INDEXING):
        fill = params.get("fill_value")
        vmapped = any(caller.endswith("slice_batching_rule") for caller in callers)  # x[i] becomes a clipped gather
        clipped = params.get("mode") == GatherScatterMode.CLIP and not vmapped
        filled = fill is not None and abs(fill) < 2**31  # the default is NaN, or the least integer
        yield not (clipped or filled or (name.startswith("scatter") and not DROPPING.isdisjoint(callers)))
    for jaxpr in core.jaxprs_in_params(params):
        for equation in jaxpr.eqns:
            frames = getattr(equation.source_info.traceback, "frames", ())
            yield from _indexing(equation.primitive.name, equation.params, [x.function_name for x in frames])


class _Watcher(jax.core.Trace):
    """Runs each of JAX's operations as usual, and those that index under `checkify` too.

    The values are real ones, so Python may branch on them.
    """

    def __init__(self, eager: Any) -> None:
        super().__init__()
        self.eager, self.found = eager, ""
        self.checks: dict[Any, Callable[..., Any]] = {}

    def process_primitive(self, primitive: Any, args: Any, params: dict[str, Any], /) -> Any:
        with core.set_current_trace(self.eager):
            frames = list(traceback.walk_stack(sys._getframe()))[::-1]
            strict = list(_indexing(primitive.name, params, [frame.f_code.co_name for frame, _ in frames]))
            if strict and all(strict) and not self.found and (message := self._error(primitive, args, params)):
                detail = message.rpartition(": ")[2].strip(". ")
                self.found = f"{advice.locate(frames, '', '').place}in jax.numpy, {detail}"
            return primitive.bind(*args, **params)

    def _error(self, primitive: Any, args: Any, params: dict[str, Any]) -> str | None:
        if (key := (primitive, *params.items())) not in self.checks:
            checked = checkify.checkify(lambda *args: primitive.bind(*args, **params), checkify.index_checks)
            self.checks[key] = jax.jit(lambda *args: checked(*args)[0])
        return self.checks[key](*args).get()

    def stage_value(self, value: Any) -> Any:
        return self.eager.stage_value(value)

    def process_call(self, primitive: Any, function: Any, args: Any, params: Any, /) -> Any:
        with core.set_current_trace(self):
            return function.call_wrapped(*args)

    def process_custom_jvp_call(self, primitive: Any, function: Any, *rules: Any, **options: Any) -> Any:
        return self.process_call(primitive, function, rules[-1], options)

    process_custom_vjp_call = process_custom_jvp_call
