"""BLAS threads. On our own small matrices they only spin and stall, but a model's large ones may need them."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.Lock()
_holders: list[None] = []  # runs may overlap in the user's threads: the first notes the setting, the last restores it
_as_set: list[int] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _lock:
        if not _holders:
            _as_set[:] = [library.get_num_threads() for library in _libraries()]
        _holders.append(None)
        _set([1] * len(_as_set))
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _set(_as_set)


@contextmanager
def users_blas_threads() -> Iterator[None]:
    """Inside `one_blas_thread`, what the user had set."""
    held = _as_set if _holders else []
    _set(held)
    try:
        yield
    finally:
        _set([1] * len(held))


def allowed_threads() -> int:
    """As many as BLAS may use, which heeds OMP_NUM_THREADS and a scheduler's share of the cores."""
    counts = _as_set if _holders else [library.get_num_threads() for library in _libraries()]
    return min(counts, default=os.cpu_count() or 1)


def _set(counts: list[int]) -> None:
    for library, count in zip(_libraries() if counts else (), counts, strict=True):
        library.set_num_threads(count)


@functools.cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers
