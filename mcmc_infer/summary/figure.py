"""A sampled figure with its Monte Carlo error, and the reasons why that error may not mean what it seems to."""

from typing import Any, Literal, NamedTuple

Flag = Literal["bound", "gap", "flat", "no variance", "no mean", "no direction"]


class Figure(NamedTuple):
    """An estimate and its Monte Carlo standard error. With a `flag`, the usual reading of the error does not hold."""

    value: float
    error: float
    flag: Flag | None = None


Interval = tuple[Figure, Figure]


def pick(result: Any, field: str) -> Any:
    """One field of every figure in a result, in the same nesting."""
    if isinstance(result, Figure):
        return getattr(result, field)
    return type(result)(pick(part, field) for part in result)
