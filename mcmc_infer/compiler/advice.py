"""Why a trace stopped, on which of the user's lines, and how to rewrite it."""

import linecache
import os
import re
import sys
import traceback
from itertools import takewhile
from types import FrameType, ModuleType
from typing import Any, NamedTuple

LIBRARIES = frozenset(
    {"mcmc_infer", "numpy", "scipy", "jax", "jaxlib", "pandas", "xarray", "polars", "abc", "contextlib", "functools"}
)

MASK = (
    "elements that a parameter selects are used other than in arithmetic, a sum or an assignment",
    "keep every element, as in np.where(condition, values, 0.0)",
)
MOVING_KNOTS = (
    "a spline's settings depend on a parameter, or its knots do and it is no plain cubic",
    "fix the knots, and move the points instead",
)
SPARSE_ENTRIES = (
    "a sparse matrix's entries depend on a parameter, and it is used other than in sums and in products with arrays",
    "make it dense, with .toarray()",
)
LARGE_MAP = (
    "a transform, filter or spline is given over 4,096 values, or would need a matrix of over 4 million elements",
    "apply it to shorter arrays, or use np.convolve or np.interp",
)
LEFT_BEHIND = ("the functions that a library calls leave a value behind them", "have them store nothing")
RAISING = ("NumPy is told to raise floating-point errors", "test the result with np.isfinite instead")
LIBRARY_BRANCH = ("the function that is called here branches on a parameter", "write it out with np.where")
KEPT_VALUE = ("a value is kept from one call to the next", "compute it afresh in each call")
IN_PLACE = (
    "a parameter is written into something other than a plain array of float64",
    "assign the result, as in y = np.minimum(y, cap)",
)
KEPT_ARRAY = (
    "an array that outlives the call is read, and then changed in place by a parameter",
    "make the array, or a copy of it, inside the function",
)
LAYOUT = (
    "an array is changed in place, and another is read that may or may not share its memory",
    "call .copy() on the one that is changed",
)
BRANCH = (
    "Python branches on a parameter (by `if`, `while`, `and`, `or`, `min` or `max`) in a model that uses jax.numpy",
    "use jnp.where(condition, a, b), & and |, and state bounds in the priors",
)
TOO_LONG = (
    "one evaluation takes too many operations or elements",
    "replace Python loops by operations on arrays, or by a plain `for` whose turns do the same to numbers and arrays",
)
JAX = ("the model is written in jax.numpy", "it is traced by JAX itself")
_NUMBER = ("a parameter is turned into a Python number", "keep it in NumPy's arithmetic")
_INTEGER = (
    "a parameter is used as a Python integer, in an index, a slice or a range",
    "use np.where(np.arange(n) < k, before, after)",
)
CONVERSIONS = {
    "__float__": _NUMBER,
    "__complex__": _NUMBER,
    "__int__": _INTEGER,
    "__index__": _INTEGER,
    "__round__": _INTEGER,
    "__hash__": ("a parameter is used as a key, as in a cache", "compute the result afresh in each call"),
    "__array__": ("a parameter is turned into a plain array", "keep it in NumPy's arithmetic"),
}
ARITHMETIC = "write it with arithmetic, ufuncs, np.where and sums"
REWRITES = {
    r"scipy\.integrate\.\w*quad.*": "use scipy.integrate.quad, with no options but args, points and tolerances",
    r"scipy\.optimize\.(brent[qh]|bisect|newton|ridder|toms748|fsolve|root).*": "use brentq, newton or fsolve, "
    "with no options but args and tolerances",
}
TABLES = ("pandas", "xarray", "polars")
PLAIN_VALUES = "take the values out first, with .to_numpy()"


class Obstacle(NamedTuple):
    """What stopped a trace. The place is empty where no line of the user's was running."""

    reason: str
    fix: str
    file: str = ""
    line: int = 0
    source: str = ""

    @property
    def place(self) -> str:
        """As the start of a sentence. The directory is left out, since this goes into reports that are published."""
        line = f"{os.path.basename(self.file)}, line {self.line}" + (f", `{self.source}`" if self.source else "")
        return f"{line}: " if self.file else ""

    def __str__(self) -> str:
        return f"{self.place}{self.reason}. To have it traced, {self.fix}."


def unsupported(name: str) -> tuple[str, str]:
    fix = next((fix for family, fix in REWRITES.items() if re.fullmatch(family, name)), ARITHMETIC)
    return f"{name.replace('_gen.', '.')} cannot be traced", fix


def not_opaque(name: str, inputs: int) -> tuple[str, str]:
    fix = f"pass it at most {inputs} floats that depend on parameters, as arguments, and have it only return floats"
    return f"{name} can neither be traced nor be differentiated by differences", fix


def narrow(reason: str) -> tuple[str, str]:
    return reason, "convert the operands with .astype(float)"


def pandas(reason: str) -> tuple[str, str]:
    return reason, PLAIN_VALUES


def solver_option(name: str) -> tuple[str, str]:
    return f"an ODE solver cannot be traced with {name}", "give it only the times wanted, args, rtol and atol"


def unsupported_in_ode(name: str) -> tuple[str, str]:
    return f"the rates of an ODE use {name}", "write them with arithmetic, np.where, sums and ufuncs"


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def public_name(function: Any) -> str:
    """The name that users know a function or a class by, such as "scipy.linalg.solve"."""
    owner = getattr(function, "__self__", None)
    if not isinstance(name := getattr(function, "__name__", None), str):
        return public_name(type(function))
    if owner is not None and not isinstance(owner, ModuleType):
        return f"{public_name(owner)}.{name}"
    packages = str(getattr(function, "__module__", None) or "").split(".")[:2]
    return ".".join([*(part for part in packages if part[:1] not in ("", "_") and part != "core"), name])


def is_library(module: str) -> bool:
    return module.partition(".")[0] in LIBRARIES


def is_users(frame: FrameType) -> bool:
    return not is_library(module_of(frame))


def user_asks_type() -> bool:
    """Whether the `__class__` that calls this is read for the user's `isinstance`, or for `np.isscalar`."""
    caller = sys._getframe(2)
    while caller.f_code.co_name == "__instancecheck__" and caller.f_back:
        caller = caller.f_back
    return caller.f_code.co_name == "isscalar" or is_users(caller) or type(caller.f_globals) is not dict  # a copy


def running_frames() -> list[tuple[FrameType, int]]:
    """Those of the trace that is being recorded, outermost first, with their lines."""
    stack = traceback.walk_stack(sys._getframe(2))
    return list(takewhile(lambda item: module_of(item[0]) != f"{__package__}.recording", stack))[::-1]


def locate(frames: list[tuple[FrameType, int]], reason: str, fix: str) -> Obstacle:
    """Find the innermost of the user's lines among running frames, outermost first."""
    users = [index for index, (frame, _) in enumerate(frames) if is_users(frame)]
    users = [index for index in users if type(frames[index][0].f_globals) is not dict] or users  # those on proxies
    inner = [frame for frame, _ in frames[users[-1] + 1 :]] if users else []
    in_library = any(not module_of(frame).startswith(("mcmc_infer", "numpy")) for frame in inner)
    for frame in inner if (reason, fix) in CONVERSIONS.values() or (in_library and fix == ARITHMETIC) else ():
        if (module_of(frame), frame.f_code.co_name) == (f"{__package__}.stand_ins", "apply"):
            called = frame.f_locals["function"]  # by the user's line, and so the real cause
            if getattr(called, "__module__", "") != "_operator" and not public_name(called).startswith("mcmc_infer"):
                name = public_name(called)
                reason, fix = unsupported(name)[0], PLAIN_VALUES if name.startswith(TABLES) else unsupported(name)[1]
            break
    if not users:
        return Obstacle(reason, fix)
    frame, line = frames[users[-1]]
    file = frame.f_code.co_filename
    return Obstacle(reason, fix, file, line, linecache.getline(file, line, frame.f_globals).strip())
