"""A function that branches and is called many times, as in `[model(t, a) for t in times]`.

Its paths are merged at the end of each call, so that they do not multiply. That needs it to change nothing outside
itself. If it does, the trace starts again with its branches as any others.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from mcmc_infer.compiler import advice
from mcmc_infer.compiler.branches import trace_paths
from mcmc_infer.compiler.graph import Node
from mcmc_infer.compiler.loops.variables import Variables
from mcmc_infer.compiler.operands import leaves
from mcmc_infer.compiler.proxies import held, plain
from mcmc_infer.compiler.traced import Traced

FEWEST_CALLS = 3  # that branch, on one path


class Helpers:
    """Makes the calls of the user's functions on one path."""

    def __init__(self, tracing: Any) -> None:
        self.tracing, self.tape = tracing, tracing.traced.tape
        self.branching = Counter[Any]()

    def call(self, function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tape, code, call = self.tape, function.__code__, partial(function, *args, **kwargs)
        if not tape.may_restart or code in tape.unrolled or not tape.may_branch or tape.turn or tape.in_source:
            return call()
        if (code, "merged") in tape.unrolled:
            try:
                return self._merged(call, code)
            except Exception as error:
                tape.unrolled.add(code)
                raise tape.refuse(*advice.TOO_LONG) from error
        path, decided = tape.path, len(tape.path.decisions)
        result = call()
        self.branching[code] += len(path.decisions) > decided and path.outer is None
        if self.branching[code] == FEWEST_CALLS:
            tape.unrolled.add((code, "merged"))
            raise tape.refuse(*advice.TOO_LONG)
        return result

    def _merged(self, call: Callable[[], Any], code: Any) -> Any:
        tape, lift, results = self.tape, self.tracing.traced.lift, list[Any]()
        before, changed = Variables(self.tracing, hidden=call), list[bool]()

        def path() -> list[Node]:
            try:
                results.append(call())
            finally:
                changed.append(before.have_changed)
            if not tape.path.decisions:
                return []
            arrays = {id(held(x)) for x in leaves(results[-1]) if type(held(x)) is np.ndarray}
            is_shared = not arrays.isdisjoint(id(held(x)) for x in before.leaves.values())  # and no write would show
            if is_shared or _form(results[-1]) != _form(results[0]):
                raise NotImplementedError
            results[-1] = plain(results[-1], lambda x: x if type(x) is Traced else lift(x))
            if any(lift(x).labels is not None for x in leaves(results[-1])):
                raise NotImplementedError
            return [lift(x).node for x in leaves(results[-1])]

        tape.loops.append((code, 0))
        *nodes, flag = trace_paths(tape, path)
        tape.fallbacks.append(flag)
        if len(changed) == 1 and not nodes:
            return results[0]
        if any(changed):
            raise NotImplementedError
        merged = iter([lift(x)._like(node) for x, node in zip(leaves(results[0]), nodes, strict=True)])
        whole = _rebuilt(results[0], merged)
        for result in results:  # an array may be one that the caller has too
            for own, new in zip(leaves(result), leaves(whole), strict=False):
                if type(own) is Traced and not own.is_scalar:
                    own.contents.may_share_with(new.contents)
        return whole


def _form(result: Any) -> Any:
    if type(held(result)) is list:  # which the caller might hold too
        raise NotImplementedError
    return tuple(map(_form, result)) if type(result) is tuple else None


def _rebuilt(like: Any, items: Any) -> Any:
    return tuple(_rebuilt(x, items) for x in like) if type(like) is tuple else next(items)
