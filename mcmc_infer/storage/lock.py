"""One writer to a checkpoint, by a lock that a killed run does not keep."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mcmc_infer.errors import ModelError

# What flock gives on Lustre without the option, on NFS without its lock daemon, and on some FUSE mounts.
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, 524)  # the last is Linux's own ENOTSUPP
LEASE_SECONDS = 10.0


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Hold the checkpoint at `path`, or raise `ModelError` if a live run does."""
    import filelock

    # The system lifts this lock when its holder dies. filelock's own substitute would outlast a kill on another node.
    lock: Any = filelock.FileLock(path.with_name(f"{path.name}.lock"), blocking=False, fallback_to_soft=False)
    try:
        try:
            lock.acquire()
        except OSError as error:
            if error.errno not in NO_FLOCK:
                raise
            # Its holder keeps touching this file. Whoever sees it untouched for the whole lease takes it over.
            lock = filelock.SoftFileLease(path.with_name(f"{path.name}.lease"), lease_duration=LEASE_SECONDS)
            lock.acquire(timeout=1.5 * LEASE_SECONDS)
    except filelock.Timeout:
        raise another_writer(path) from None
    try:
        yield
    finally:
        lock.release()


def another_writer(path: Path) -> ModelError:
    """The error for the second of two runs."""
    return ModelError(
        f"Another run is writing the checkpoint {path}. Wait for it, or name another file. To read its draws so far, "
        "use load()."
    )
