"""Threads: BLAS's, and those of our own kernels."""

import functools
import os
from contextlib import AbstractContextManager
from typing import Any


def one_blas_thread() -> AbstractContextManager[Any]:
    """For many small products between compiled calls, where idle BLAS threads spin and hold the others up."""
    return _blas()[0].limit(limits=1)


def allowed_threads() -> int:
    """As many as NumPy's BLAS may use, which heeds OMP_NUM_THREADS and a scheduler's share of the cores."""
    return _blas()[1]


@functools.cache
def _blas() -> tuple[Any, int]:
    from threadpoolctl import ThreadpoolController

    controller = ThreadpoolController().select(user_api="blas")
    return controller, min((library["num_threads"] for library in controller.info()), default=os.cpu_count() or 1)
