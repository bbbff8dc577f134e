"""What runs on a worker."""

import contextlib
import os
import pickle
import signal
import socket
import threading
import time
import traceback
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import psutil
from threadpoolctl import threadpool_limits

from mcmc_infer.model.space import Evaluation, Task, Values
from mcmc_infer.model.unconstrained import ModelSpace

MODELS_KEPT = 4  # by a worker of a pool that outlives our runs, or serves several at once
# A job cannot be addressed to a worker. So those that have the model pause, and its copies fall to the others.
BRIEF_PAUSE, LONG_PAUSE = 0.03, 0.2

running_here: dict[tuple[int, str], ModelSpace] = {}  # by process and token, so that a pool of threads needs no copy
_received: dict[str, ModelSpace] = {}
_receiving = threading.Lock()


class Job:
    """Rows to evaluate, or None to stand aside. A plain class, which Dask passes on without looking inside."""

    def __init__(self, token: str, task: Task, values: Values | None, model: bytes | None, number: int) -> None:
        self.token, self.task, self.values, self.model = token, task, values, model
        self.number = number  # keeps a pool that caches results from answering a job sent again


class Failure(NamedTuple):
    """An exception as data: one that cannot be unpickled would break or hang the pool that carried it."""

    pickled: bytes | None
    traceback: str


class Reply(NamedTuple):
    worker: tuple[str, int]  # host and process
    thread: int
    outcome: Evaluation | Failure | None  # None from a worker that has not got the model
    seconds: float


def perform(job: Job) -> Reply:
    outcome: Evaluation | Failure | None = None
    began = time.perf_counter()
    try:
        space = running_here.get((os.getpid(), job.token)) or _receive(job.token, job.model)
        if job.values is None or job.model is not None:
            time.sleep(BRIEF_PAUSE if space is None else LONG_PAUSE)
        began = time.perf_counter()
        if space is not None and job.values is not None:
            outcome = job.task(space, job.values)
    except (Exception, SystemExit) as error:
        outcome = Failure(_pickle(error), traceback.format_exc())
    return Reply((socket.gethostname(), os.getpid()), threading.get_ident(), outcome, time.perf_counter() - began)


def initialise(token: str, model: Path, parent: int) -> None:
    """Prepare a process that we started. Ctrl-C is the parent's business, and it must not outlive the parent."""

    def watch() -> None:
        # psutil tells the parent from a later process with its number. On Windows, os.getppid() never changes.
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        model.unlink(missing_ok=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    with contextlib.suppress(Exception):  # the model then comes again with a job, whose reply carries the error
        _receive(token, model.read_bytes())


def _receive(token: str, model: bytes | None) -> ModelSpace | None:
    with _receiving:
        if token not in _received and model is not None:
            _received[token] = pickle.loads(model)
            threadpool_limits(1)  # only now, to reach the libraries that the model imports
            if len(_received) > MODELS_KEPT:
                del _received[next(iter(_received))]
        return _received.get(token)


def _pickle(error: Any) -> bytes | None:
    try:
        pickled = cloudpickle.dumps(error)
        pickle.loads(pickled)
    except Exception:
        return None
    return pickled
