"""Ignoring a library's warnings for a moment."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    """One thread at a time: two that overlapped would each restore the other's filters, and leave them changed."""
    with _lock, warnings.catch_warnings(action="ignore"):
        yield
