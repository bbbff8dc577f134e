"""Our own threads, and those of BLAS, which on our own small matrices only spin and stall.

A model's large matrices may need them. The setting usually belongs to the process, and changes how sums round. So fits
in several threads take turns: those that want the same setting run together, and the rest wait for them to reach the
end of a batch or a block.
"""

import functools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

# A thread that blocks in the model's code, perhaps on the very thread that waits for it, loses its turn.
IDLE_SECONDS, IDLE_LOAD = 0.25, 0.02  # the process counts as idle after so long under this share of a core
LONGEST_WAIT = 240  # intervals of IDLE_SECONDS, in case other work hides the idleness


def one_blas_thread() -> Any:
    """A context manager or decorator under which BLAS has one thread."""
    return _turns.section(single=True)


def users_blas_threads() -> AbstractContextManager[None]:
    """A context under which BLAS has as many threads as the user had set."""
    return _turns.section(single=False)


def allowed_threads() -> int:
    """As many as BLAS may use, which heeds OMP_NUM_THREADS and a scheduler's share of the cores."""
    with _turns.changed:
        return min(_turns.users if _turns.sections else _read(), default=os.cpu_count() or 1)


def share(task: Callable[[int], None], parts: int, threads: int) -> None:
    """Call `task` on each number below `parts`. Threads take parts as they come free, so a slow starter delays none."""
    left = deque(range(parts))

    def work() -> None:
        while True:
            try:
                part = left.popleft()
            except IndexError:
                return
            task(part)

    helpers = [_pool(os.getpid()).submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        left.clear()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


@functools.cache
def _pool(process: int) -> Any:
    """One for each process, since a fork keeps no threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max(allowed_threads() - 1, 1))


class _Turns:
    """Which threads may run under the present setting: group mutual exclusion, first come first served."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.sections: dict[int, list[bool]] = {}  # each thread's nested requests for a single BLAS thread
        self.running: set[int] = set()
        self.waiting: list[int] = []
        self.users: list[int] = []  # each library's count, when the first section began
        self.present: list[int] = []

    @contextmanager
    def section(self, single: bool) -> Iterator[None]:
        thread = threading.get_ident()
        with self.changed:
            if not self.sections:
                self.users = self.present = _read()
            requests = self.sections.setdefault(thread, [])
            requests.append(single)
        try:
            self._apply(thread, requests)
            yield
        finally:
            requests.pop()
            self._apply(thread, requests)

    def _apply(self, thread: int, requests: list[bool]) -> None:
        """Give up this thread's turn, and take one for its innermost section, or to put back the user's setting."""
        with self.changed:
            self.running.discard(thread)
            counts = [1] * len(self.users) if requests and requests[-1] else self.users
            try:
                if self.waiting or (self.running and counts != self.present):
                    self._wait(thread, counts)
                # Even if it is unchanged, since under MKL or OpenMP each thread has a setting of its own.
                _write(counts)
                self.present = counts
            finally:
                if requests:
                    self.running.add(thread)
                else:
                    del self.sections[thread]

    def _wait(self, thread: int, counts: list[int]) -> None:
        def is_due() -> bool:
            return self.waiting[0] == thread and (counts == self.present or not self.running)

        self.waiting.append(thread)
        try:
            self.changed.notify_all()
            intervals, used = 0, time.process_time()
            while not self.changed.wait_for(is_due, IDLE_SECONDS):
                intervals, before, used = intervals + (self.waiting[0] == thread), used, time.process_time()
                if intervals and (used - before < IDLE_LOAD * IDLE_SECONDS or intervals >= LONGEST_WAIT):
                    self.running.clear()
        finally:
            self.waiting.remove(thread)
            self.changed.notify_all()


_turns = _Turns()


def _read() -> list[int]:
    return [library.get_num_threads() for library in _libraries()]


def _write(counts: list[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        if library.get_num_threads() != count:
            # From 3.8, threadpoolctl silently ignores every thread but the first to set OpenBLAS, until told otherwise.
            release = getattr(library, "clear_controlling_thread", lambda force: None)
            release(force=True)
            library.set_num_threads(count)
            release(force=True)


@functools.cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers
