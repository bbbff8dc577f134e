"""Searches written as generators, so that many of them share each batch of evaluations.

A task yields `(m, d)` points and is sent their `(m,)` values. Few wide batches keep workers busy, and spread the
fixed cost of a call into compiled code.
"""

from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

import numpy as np

from mcmc_infer.arrays import Array

Result = TypeVar("Result")
Task = Generator[Array, Array, Result]

LARGEST_COORDINATE = 1e300


def together(tasks: Iterable[Task[Result]]) -> Task[list[Result]]:
    """One task that advances all of `tasks` a batch at a time."""
    running = dict(enumerate(tasks))
    results: list[Any] = [None] * len(running)
    replies: dict[int, Any] = dict.fromkeys(running)
    while True:
        requests = {}
        for index, reply in replies.items():
            try:
                requests[index] = running[index].send(reply)
            except StopIteration as stop:
                results[index] = stop.value
        if not requests:
            return results
        values = yield np.concatenate(list(requests.values()))
        replies, start = {}, 0
        for index, points in requests.items():
            replies[index] = values[start : start + len(points)]
            start += len(points)


def run(task: Task[Result], function: Callable[[Array], Array], shape: tuple[int, ...] = ()) -> Result:
    """Drive a task to its end, with values of that `shape`. Points off at infinity are -inf, unevaluated."""
    with np.errstate(all="ignore"):
        try:
            points = next(task)
            while True:
                if len(points) and np.abs(points).max() < LARGEST_COORDINATE:
                    points = task.send(function(points))
                    continue
                usable = (np.abs(points) < LARGEST_COORDINATE).all(axis=1)
                values = np.full((len(points), *shape), -np.inf)
                if usable.any():
                    values[usable] = function(points[usable])
                points = task.send(values)
        except StopIteration as stop:
            return stop.value
