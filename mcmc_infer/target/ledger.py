"""What a run's evaluations have cost, and where they have failed."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import Evaluation, Parametrisation, Values
from mcmc_infer.target.prior_box import PriorBox

KEPT_FAILURES = 256


class CallLimitError(Exception):
    """The next batch could pass `max_calls`."""


@dataclass
class Ledger:
    """All that changes as a target is evaluated. Targets that derive from one another share one."""

    prior_box: PriorBox
    max_calls: int | None = None
    on_batch: Callable[[int], None] = lambda calls: None
    on_plain_terms: Callable[[Array, Array, Parametrisation], None] = lambda points, terms, parametrisation: None
    # (compute, *what it depends on) -> its result, which a checkpoint may know. Plain calls see to their own.
    recall: Callable[..., Any] = lambda compute, *question: compute()
    calls: int = 0
    failures: int = 0
    failed_points: deque[Array] = field(default_factory=lambda: deque(maxlen=KEPT_FAILURES))
    infinite_points: deque[Array] = field(default_factory=lambda: deque(maxlen=KEPT_FAILURES))
    working: Values | None = None  # one point of finite density
    began: float = field(default_factory=time.monotonic)

    def reserve(self, calls: int) -> None:
        """Raise `CallLimitError` unless that many more calls are allowed."""
        if self.max_calls is not None and self.calls + calls > self.max_calls:
            raise CallLimitError

    def enter(self, points: Array, evaluation: Evaluation) -> tuple[Array, Array | None]:
        """Count a batch. Returns its terms with -inf for NaN and +inf, and which rows failed so, if any did."""
        self.calls += evaluation.calls
        self.on_batch(self.calls)
        terms = evaluation.terms
        if np.isfinite(terms).all():
            return terms, None
        outside = np.any(np.isneginf(terms), axis=1)
        failed: Array = ~np.isfinite(terms).all(axis=1) & ~outside
        self.failures += int(failed.sum())
        self.failed_points.extend(points[failed][-KEPT_FAILURES:])
        self.infinite_points.extend(points[failed & ~np.isnan(terms).any(axis=1)][-KEPT_FAILURES:])
        return np.where((failed | outside)[:, None], -np.inf, terms), failed if failed.any() else None

    def snapshot(self) -> dict[str, Any]:
        return {
            "counts": [self.calls, self.failures],
            "failed_points": np.array(self.failed_points),
            "infinite_points": np.array(self.infinite_points),
            "working": self.working,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        (self.calls, self.failures), self.working = snapshot["counts"], snapshot["working"]
        self.failed_points.extend(snapshot["failed_points"])
        self.infinite_points.extend(snapshot["infinite_points"])
