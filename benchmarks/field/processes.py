"""Child processes under limits of CPU time and memory. Linux only."""

import os
import resource
import signal
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

GRACE_SECONDS = 10
WALL_FACTOR = 20  # times the CPU limit, after which a process that uses none is killed


class Exit(NamedTuple):
    code: int  # negative for the signal that ended the process
    seconds: float  # of CPU, in all its threads
    megabytes: float  # its peak resident memory


def run_limited(command: Sequence[object], log: Path, seconds: int, **options: Any) -> Exit:
    """Run a command with its output in `log`. It gets SIGXCPU after `seconds` of CPU time, and SIGKILL soon after."""
    with log.open("w") as file:
        process = subprocess.Popen([str(word) for word in command], stdout=file, stderr=subprocess.STDOUT, **options)
    resource.prlimit(process.pid, resource.RLIMIT_CPU, (seconds, seconds + GRACE_SECONDS))
    resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
    deadlock = threading.Timer(WALL_FACTOR * seconds, os.kill, [process.pid, signal.SIGKILL])
    deadlock.start()
    _, status, usage = os.wait4(process.pid, 0)
    deadlock.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    return Exit(process.returncode, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
