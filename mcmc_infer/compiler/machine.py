"""What this machine lets the compilers use. Neither is imported until it is asked about."""

import importlib.util
import os
import threading
from functools import cache
from typing import Any

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_STARTING = threading.Lock()


def require_executable_memory() -> None:
    """Raise `ImportError` where a policy such as SELinux forbids compiled code, which would crash the process.

    To a caller that is the same as a compiler that is not installed.
    """
    from llvmlite.binding import check_jit_execution

    try:
        check_jit_execution()
    except OSError:
        raise ImportError("this system denies executable memory, so nothing can be compiled.") from None


def has_accelerator() -> bool:
    """Whether JAX would run on a GPU or the like. Without a plugin it has none, and need not be imported."""
    return importlib.util.find_spec("jax_plugins") is not None and jax_device(accelerate=True).platform != "cpu"


def jax_device(accelerate: bool) -> Any:
    """JAX's default device, or else its CPU, if `JAX_PLATFORMS` leaves it one."""
    import jax

    default = _start_jax()
    platforms = jax.config.values["jax_platforms"]
    return default if accelerate or (platforms and "cpu" not in platforms.split(",")) else jax.devices("cpu")[0]


@cache
def _start_jax() -> Any:
    """The default device. JAX starts all its back ends at once, and a GPU's would reserve 75% of its memory.

    Only the environment can prevent that, and it is read only then. A setting of the user's own is respected.
    """
    import jax

    with _STARTING:
        if PREALLOCATE in os.environ:
            return jax.devices()[0]
        os.environ[PREALLOCATE] = "false"
        try:
            return jax.devices()[0]
        finally:
            del os.environ[PREALLOCATE]
