"""Which exceptions of a user's function are failed evaluations, and so count as NaN."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_TOLERATED: ContextVar[tuple[type[Exception], ...]] = ContextVar("TOLERATED", default=(Exception,))


def is_failure(error: Exception) -> bool:
    """Any exception is, by default: the library chose the point, and judges later whether it had mass."""
    return isinstance(error, _TOLERATED.get())


@contextmanager
def tolerating_only(*kinds: type[Exception]) -> Iterator[None]:
    """For points that the user or the posterior chose. Any other exception arrives as itself."""
    token = _TOLERATED.set(kinds)
    try:
        yield
    finally:
        _TOLERATED.reset(token)
