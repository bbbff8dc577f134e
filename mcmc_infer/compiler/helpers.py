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
from mcmc_infer.compiler.proxies import held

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
        before, unfit = Variables(self.tracing, hidden=call), list[bool]()
        shared = {id(held(x)) for x in before.leaves.values() if type(held(x)) is np.ndarray}  # no write would show

        def path() -> list[Node]:
            try:
                result = call()
            finally:
                unfit.append(before.have_changed)
            if not tape.path.decisions:
                results.append(result)
                return []
            unfit[-1] |= any(id(held(x)) in shared or type(held(x)) is list for x in _items(result))
            results.append(_rebuilt(result, map(lift, _items(result))))
            unfit[-1] |= _form(results[-1]) != _form(results[0]) or any(
                x.labels is not None for x in _items(results[-1])
            )
            return [x.node for x in _items(results[-1])]

        tape.loops.append((code, 0))
        *nodes, flag = trace_paths(tape, path)
        tape.fallbacks.append(flag)
        if len(unfit) == 1 and not nodes:
            return results[0]
        if any(unfit):
            raise NotImplementedError
        whole = _rebuilt(results[0], (x._like(node) for x, node in zip(_items(results[0]), nodes, strict=True)))
        for result in results:  # an array may be one that the caller has too
            for own, new in zip(_items(result), _items(whole), strict=True):
                if not own.is_scalar:
                    own.contents.may_share_with(new.contents)
        return whole


def _items(result: Any) -> list[Any]:
    """What nested tuples hold."""
    return [x for item in result for x in _items(item)] if type(result) is tuple else [result]


def _form(result: Any) -> Any:
    return tuple(map(_form, result)) if type(result) is tuple else result.shape


def _rebuilt(like: Any, items: Any) -> Any:
    return tuple(_rebuilt(x, items) for x in like) if type(like) is tuple else next(items)
