"""Which objects may be operands in a trace. One with rules of its own, such as units or a mask, is refused."""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from mcmc_infer.compiler import advice

DTYPES = frozenset(map(np.dtype, (np.bool_, np.int64, np.float64)))  # those that a trace computes in
PLAIN = (np.ndarray, np.memmap, float, int, bool, list, tuple, range)
RELAYS = (
    "numpy",
    "pandas",
    *(f"{__package__}.{x}" for x in ["traced", "composite", "calls", "operands", "stand_ins", "proxies", "by_source"]),
)


def library_of(value: Any) -> str:
    return str(type(value).__module__).partition(".")[0]


def is_pandas(value: Any) -> bool:
    return library_of(value) == "pandas"


def is_series(value: Any) -> bool:
    return is_pandas(value) and type(value).__name__ == "Series"


def is_jax(value: Any) -> bool:
    return library_of(value) in ("jax", "jaxlib")


def is_complex(value: Any) -> bool:
    """Whether it is a complex number or array, or a list that holds one."""
    if type(value) in (list, tuple):
        return any(map(is_complex, value))
    return type(value) is complex or getattr(getattr(value, "dtype", None), "kind", "") == "c"


def objection(value: Any) -> tuple[str, str] | None:
    """The reason and the fix, if `np.asarray(value)` would lose something that affects arithmetic."""
    if type(value) in PLAIN or isinstance(value, np.generic) or is_jax(value):
        return None
    if isinstance(value, np.ndarray) and type(value).__name__.startswith("Masked"):
        return "a masked array meets a parameter", "drop the masked entries first, as in x.compressed()"
    if is_pandas(value):
        dtypes = value.dtypes if getattr(value, "ndim", 0) == 2 else [getattr(value, "dtype", None)]
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return None
    name = f"{library_of(value)}'s {type(value).__name__}"
    return f"{name} meets a parameter, and is more than a plain array", "take its numbers out first, as a NumPy array"


def leaves(value: Any) -> Iterator[Any]:
    """What nested lists and tuples hold."""
    if type(value) in (list, tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def caller() -> FrameType:
    """The frame that asked for the operation being recorded."""
    frame = sys._getframe()
    while frame.f_back and advice.module_of(frame).startswith(RELAYS):
        frame = frame.f_back
    return frame


def labels_count() -> bool:
    """Whether pandas labels matter to the caller. This library turns a Series into an array before it computes."""
    return advice.module_of(caller()).partition(".")[0] != "mcmc_infer"
