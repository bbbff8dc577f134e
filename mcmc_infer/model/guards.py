"""The priors of an emcee user's log density: flat, between the bounds that its own guards state."""

import dis
import itertools
from collections import deque
from types import FunctionType
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.advice import is_library
from mcmc_infer.compiler.guards import REJECTION, guarded_bounds
from mcmc_infer.distributions.improper import Flat
from mcmc_infer.introspection import code_objects
from mcmc_infer.model.side_effects import leaving_no_trace, reached_from
from mcmc_infer.model.vector_form import LogDensity, named

FARTHEST = 1e6  # times the start. A transform from a farther bound would round the parameter's digits away
CHANGING = frozenset({"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "next"})
INFINITIES = frozenset({"inf", "-inf"})
CONTAINERS = list | dict | set | deque | itertools.count


def guarded_priors(density: LogDensity, start: Array) -> dict[str, Flat]:
    """A prior for each of the density's parameters."""
    bounds = np.outer([-np.inf, np.inf], np.ones(len(start)))
    if _may_guard_and_keeps_nothing(density.users_own):
        with leaving_no_trace(density.users_own):
            found = guarded_bounds(lambda theta, _: [density.total(named(density.shapes, theta[None]))], start)
        scale, usable = np.where(start == 0, 1, abs(start)), (found[0] <= start) & (start <= found[1])
        for side, axis in np.argwhere(usable & (found[0] < found[1]) & (abs(found) <= FARTHEST * scale)):
            beyond = start.copy()
            beyond[axis] = found[side, axis] + (2 * side - 1) * 1e-3 * scale[axis]
            with np.errstate(all="ignore"):
                if not density.total(named(density.shapes, beyond[None]))[0] > REJECTION:  # a plain call agrees
                    bounds[side, axis] = found[side, axis]
    return {
        name: Flat(*[side if np.isfinite(side).any() else None for side in ends], shape=density.shapes[name] or None)
        for name, ends in named(density.shapes, bounds).items()
    }


def _may_guard_and_keeps_nothing(own: list[Any]) -> bool:
    """Whether its code names an infinity, and keeps no count, cache or list, on which tracing would leave a mark."""
    reached = [x for x in reached_from(own) if not (type(x) is FunctionType and is_library(str(x.__module__)))]
    holds = any(isinstance(item, CONTAINERS) or (type(item) is np.ndarray and item.size == 1) for item in reached)
    codes = [item.__code__ for item in reached if type(item) is FunctionType and item.__name__ != "__init__"]
    steps = [
        (x, code.co_freevars) for code in codes for inner in code_objects(code) for x in dis.get_instructions(inner)
    ]
    keeps = any(
        step.opname in ("STORE_GLOBAL", "STORE_ATTR")
        or (step.opname == "STORE_DEREF" and step.argval in outer)
        or (holds and (step.opname == "STORE_SUBSCR" or (type(step.argval) is str and step.argval in CHANGING)))
        for step, outer in steps
    )
    named = [*reached, *(step.argval for step, _ in steps)]
    return not keeps and any(
        abs(x) >= -REJECTION if isinstance(x, float) else type(x) is str and x in INFINITIES for x in named
    )
