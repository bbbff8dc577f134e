"""The seam between models and everything that explores them."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NoReturn

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import ArgumentError
from mcmc_infer.errors import ModelError
from mcmc_infer.failures import tolerating_only
from mcmc_infer.model.reach import Reach
from mcmc_infer.model.solvers import SolverLimitError
from mcmc_infer.model.space import Evaluation, Evaluator, Gradient, Space, Tuning, Values, describe_values
from mcmc_infer.threads import users_blas_threads

KEPT_FAILURES = 256
HEAVY_CALL = 1e-5  # seconds, from which a call may hold matrices that are worth several threads
# Where no point has worked yet, these end the run at once, and any other exception after that many seconds.
HOPELESS_ERRORS, PATIENCE = (NameError, AttributeError, ImportError, TypeError, SolverLimitError), 10.0

Task = Callable[[Any, Values], Evaluation]  # importable by name, so that a worker can run it
Share = Callable[[Task, Values], Evaluation]


class CallLimitError(Exception):
    """The next batch could pass `max_calls`."""


class Target:
    """A log density on real coordinates that keeps count of its calls and failures.

    Optimisers and samplers see nothing else, and do not know which evaluator stands behind it.
    """

    def __init__(self, space: Space, max_calls: int | None = None) -> None:
        self.space = space
        self.plain_calls: Evaluator = space  # of the user's own functions, here or on workers
        self.evaluator: Evaluator = space
        self.differentiate: Gradient | None = None
        # Runs a function of the space and a batch of values, row by row, where the plain calls are made.
        self.share: Share = lambda task, values: task(space, values)
        self.tuning = space.neutral_tuning()
        self.dimension = len(space.coordinates)
        self.integer = np.array([coordinate.support.integer for coordinate in space.coordinates], dtype=bool)
        self.call_seconds = np.inf  # estimated from a trace's counts; a plain call may cost anything
        self.max_calls = max_calls
        self.reach: Reach | None = None
        self.working: Values | None = None  # one point of finite density
        self.began = time.monotonic()
        self.calls = 0
        self.failures = 0
        self.failed_points: deque[Array] = deque(maxlen=KEPT_FAILURES)
        self.infinite_points: deque[Array] = deque(maxlen=KEPT_FAILURES)
        self.on_batch: Callable[[int], None] = lambda calls: None
        self.on_plain_terms: Callable[[Array, Array, Tuning], None] = lambda points, terms, tuning: None
        # (compute, *what it depends on) -> its result, which a checkpoint may know. Plain calls see to their own.
        self.recall: Callable[..., Any] = lambda compute, *question: compute()

    def evaluate(self, points: Array) -> Array:
        """The `(n, 3)` terms at `(n, d)` points. NaN or +inf is a counted failure, and comes back as -inf."""
        return self._confine(points, self._evaluate)

    def log_density(self, points: Array) -> Array:
        return total(self.evaluate(points))

    def gradient(self, points: Array, jacobian: float = 1.0) -> tuple[Array, Array]:
        """The terms, and the `(n, d)` gradient of their sum. Only where `differentiate` is set."""
        if self.reach is None:
            return self._gradient(points, jacobian)
        joined = self._confine(points, lambda inside: np.hstack(self._gradient(inside, jacobian)))
        return joined[:, :3], joined[:, 3:]

    def stay_within_priors(self, starts: Array) -> None:
        """From now on, call the user's code only where proper priors have mass, or `starts` or the data lead."""
        if any(coordinate.proper for coordinate in self.space.coordinates):
            self.reach = Reach(self.space)
            self.reach.include(starts, self.tuning)

    @contextmanager
    def beyond_priors(self) -> Iterator[None]:
        """For following a lead that the likelihood has given, however low the density is on the way."""
        reach, self.reach = self.reach, None
        try:
            yield
        finally:
            self.reach = reach

    def constrain(self, points: Array) -> Values:
        with self._threads():
            return self.evaluator.constrain(points, self.tuning)

    def unconstrain(self, values: Values) -> Array:
        return self.space.unconstrain(values, self.tuning)

    def draw_starts(self, count: int, rng: np.random.Generator) -> Array:
        return self.space.draw_starts(count, self.tuning, rng)

    def retune(self, points: Array) -> Array:
        """Suit the coordinates to the posterior near `points`, and return those points in the new ones."""
        values = self.constrain(points)
        self.tuning = self.space.retune(
            points, self.tuning, self.evaluate, self.gradient if self.differentiate else None
        )
        self.failed_points.clear()
        self.infinite_points.clear()
        return self.unconstrain(values)

    def describe(self, point: Array) -> str:
        """A point in the user's parameters, for an error message."""
        return describe_values({name: value[0] for name, value in self.constrain(point[None]).items()})

    def refuse(self, point: Array, finding: str, mend: str) -> NoReturn:
        """Raise the user's own exception at a point where the density is not finite, or else a `ModelError`."""
        try:
            self.raise_exception_at(point)
        except Exception as error:
            error.add_note(f"{finding} {mend}")
            raise
        raise ModelError(f"{finding} {self.space.explain_failure(point, self.tuning)} {mend}")

    def raise_exception_at(self, point: Array) -> None:
        """Call the user's functions again, where plain calls are made, and let their exception through."""
        with tolerating_only(ArgumentError), np.errstate(all="ignore"):
            values, prior, jacobian = self.space.priors(point[None], self.tuning)
        if np.isfinite(prior + jacobian).all():
            self._call_strictly(values)

    def reserve(self, calls: int) -> None:
        """Raise `CallLimitError` unless that many more calls are allowed."""
        if self.max_calls is not None and self.calls + calls > self.max_calls:
            raise CallLimitError

    def _confine(self, points: Array, evaluate: Callable[[Array], Array]) -> Array:
        return evaluate(points) if self.reach is None else self.reach.confine(points, self.tuning, evaluate)

    def _evaluate(self, points: Array) -> Array:
        self.reserve(len(points))
        evaluator, tuning = self.evaluator, self.tuning
        with self._threads():
            if evaluator is self.plain_calls:
                terms = self._record(points, evaluator.evaluate(points, tuning))
                self.on_plain_terms(points, terms, tuning)
                return terms
            (evaluation,) = self.recall(lambda: (evaluator.evaluate(points, tuning),), points, *tuning.values())
        return self._record(points, evaluation)

    def _gradient(self, points: Array, jacobian: float) -> tuple[Array, Array]:
        assert self.differentiate is not None
        self.reserve(len(points))
        compute = partial(self.differentiate, points, self.tuning, jacobian)
        with self._threads():
            evaluation, gradient = self.recall(compute, points, *self.tuning.values(), jacobian)
        return self._record(points, evaluation), gradient

    def _call_strictly(self, values: Values) -> None:
        self.reserve(1)
        self.calls += 1
        self.share(_evaluate_strictly, values)

    def _vet_failures(self, points: Array, failed: Array) -> None:
        """Raise an exception that has nothing to do with the point: a typing error, or a simulator that has broken."""
        if self.working is None:
            try:
                self.raise_exception_at(points[failed][0])
            except Exception as error:
                if isinstance(error, (*HOPELESS_ERRORS, CallLimitError)) or time.monotonic() > self.began + PATIENCE:
                    error.add_note("No point tried so far has worked. If some would, pass one as initial=.")
                    raise
        elif failed[-1] and self.evaluator is self.plain_calls:
            self._call_strictly(self.working)

    def _threads(self) -> AbstractContextManager[None]:
        return users_blas_threads() if self.call_seconds > HEAVY_CALL else nullcontext()

    def _record(self, points: Array, evaluation: Evaluation) -> Array:
        self.calls += evaluation.calls
        self.on_batch(self.calls)
        terms = evaluation.terms
        if self.working is None and (finite := np.isfinite(terms).all(axis=1)).any():
            self.working = self.space.constrain(points[finite][:1], self.tuning)
        if np.isfinite(terms).all():
            return terms
        outside = np.any(np.isneginf(terms), axis=1)
        failed: Array = ~np.isfinite(terms).all(axis=1) & ~outside
        self.failures += int(failed.sum())
        self.failed_points.extend(points[failed][-KEPT_FAILURES:])
        self.infinite_points.extend(points[failed & ~np.isnan(terms).any(axis=1)][-KEPT_FAILURES:])
        if failed.any():
            self._vet_failures(points, failed)
        return np.where((failed | outside)[:, None], -np.inf, terms)


def _evaluate_strictly(space: Any, values: Values) -> Evaluation:
    with tolerating_only(ArgumentError):
        return space.evaluate_values(values)


def total(terms: Array) -> Array:
    """The log density that samplers see, from `(..., 3)` terms."""
    return terms[..., 0] + terms[..., 1] + terms[..., 2]
