"""The seam between models and everything that explores them."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.orbits import Orbits, Whitening
from mcmc_infer.distributions.arguments import ArgumentError
from mcmc_infer.distributions.units import UnitError
from mcmc_infer.errors import ModelError
from mcmc_infer.failures import tolerating_only
from mcmc_infer.model.cube_space import CubeSpace
from mcmc_infer.model.solvers import SolverLimitError
from mcmc_infer.model.space import (
    JACOBIAN,
    LIKELIHOOD,
    Evaluation,
    Evaluator,
    Gradient,
    Parametrisation,
    PlainCalls,
    Values,
    describe_values,
    total,
)
from mcmc_infer.model.unconstrained import ModelSpace
from mcmc_infer.target.boundaries import Boundaries, is_penalty
from mcmc_infer.target.ledger import CallLimitError, Ledger
from mcmc_infer.target.prior_box import PriorBox
from mcmc_infer.threads import users_blas_threads

# Where no point has worked yet, these end the run at once, and any other exception after that many seconds.
HOPELESS_ERRORS = (NameError, AttributeError, ImportError, TypeError, UnitError, SolverLimitError)
PATIENCE = 10.0


@dataclass(frozen=True, eq=False)
class Target:
    """An immutable log density on real coordinates, optionally with a gradient.

    Optimisers and samplers see nothing else, and do not know how it is evaluated. Its calls and failures are counted in
    its `ledger`.
    """

    space: ModelSpace
    parametrisation: Parametrisation
    ledger: Ledger
    plain: PlainCalls  # of the user's own functions, here or on workers
    trace: Evaluator | None = None  # which stands in for them
    differentiate: Gradient | None = None
    threaded: bool = True  # whether a call may hold matrices that are worth several BLAS threads
    confined: bool = False  # to the ledger's prior box
    boundaries: Boundaries | None = None

    @classmethod
    def of(cls, space: Any, plain: PlainCalls | None = None, **ledger: Any) -> "Target":
        """A space's target by plain calls, in its default parametrisation, with a new ledger of those settings."""
        return cls(space, space.default_parametrisation(), Ledger(PriorBox(space), **ledger), plain or space)

    def reparametrised(self, parametrisation: Parametrisation) -> "Target":
        return replace(self, parametrisation=parametrisation)

    def with_boundaries(self, bounds: Array) -> "Target":
        """The target with hidden `(d, 2)` `bounds` moved out to infinity, and penalties such as -1e10 read as -inf."""
        return replace(self, boundaries=Boundaries(bounds))

    def within_priors(self, starts: Array) -> "Target":
        """The target that calls the user's code only where proper priors have mass, or `starts` or the data lead."""
        if not any(coordinate.proper for coordinate in self.space.coordinates):
            return self
        self.ledger.prior_box.include(starts, self.parametrisation)
        return replace(self, confined=True)

    @property
    def dimension(self) -> int:
        return len(self.space.coordinates)

    @cached_property
    def integer(self) -> Array:
        """Which coordinates are rounded."""
        return np.array([coordinate.support.integer for coordinate in self.space.coordinates], dtype=bool)

    def evaluate(self, points: Array) -> Array:
        """The `(n, 3)` terms at `(n, d)` points. NaN or +inf is a counted failure, and comes back as -inf."""
        if self.boundaries is None:
            return self._confine(points, self._evaluate)
        outer, log_jacobian, _ = self.boundaries.forward(points)
        terms = np.array(self._confine(outer, self._evaluate))
        terms[:, JACOBIAN] += log_jacobian.sum(axis=1)
        terms[[is_penalty(value) for value in terms[:, LIKELIHOOD].tolist()]] = -np.inf
        return terms

    def log_density(self, points: Array) -> Array:
        return total(self.evaluate(points))

    def gradient(self, points: Array, jacobian: float = 1.0) -> tuple[Array, Array]:
        """The terms, and the `(n, d)` gradient of their sum, in which the Jacobian has the weight given."""
        if self.boundaries is None:
            return self._confined_gradient(points, jacobian)
        axes, (outer, log_jacobian, own) = self.boundaries.axes, self.boundaries.forward(points)
        terms, gradient = map(np.array, self._confined_gradient(outer, jacobian))
        terms[:, JACOBIAN] += log_jacobian.sum(axis=1)
        gradient[:, axes] = gradient[:, axes] * np.exp(log_jacobian) + jacobian * own
        return terms, gradient

    def leapfrog(
        self,
        groups: Sequence[tuple[Whitening, Array]],
        start: Sequence[Array],
        kick: Array,
        drift: Array,
        steps: Array,
        keep: Array,
        limit: float,
    ) -> tuple[Orbits, Array] | None:
        """Trajectories as `compiler.native.leapfrog` integrates them, or None if each step must call `gradient`.

        Also returns which walkers were stopped where only the trace fails, and so must be integrated in that way.
        """
        compiled = getattr(getattr(self.differentiate, "__self__", None), "leapfrog", None)
        if compiled is None or self.confined or self.boundaries is not None or not compiled.suits(groups):
            return None

        flow = getattr(self, "flow", ())  # of a target that `flow.through` made

        def compute() -> tuple[Any, ...]:
            orbits, calls = compiled(self.parametrisation, groups, flow, start, kick, drift, steps, keep, limit)
            return Evaluation(orbits.terms, calls), *orbits[1:]

        ledger, maps = self.ledger, [x for each, rows in groups for x in (each.scale, each.second, each.first, rows)]
        ledger.reserve(int(steps.sum()))
        question = (*start[1:], kick, drift, steps, keep, *maps, *flow, *self.parametrisation.values())
        (terms, calls), *others = ledger.recall(compute, *question)
        orbits, failed = Orbits(terms, *others), ~(total(terms) < np.inf)
        ledger.enter(orbits.points[:0], Evaluation(terms[:0], calls - int(failed.sum())))
        if failed.any():  # a plain call decides, and the ledger hears of it
            terms[failed] = self.gradient(orbits.points[failed])[0]
        return orbits, failed & np.isfinite(total(terms))

    def constrain(self, points: Array) -> Values:
        """The user's parameters, each `(n, *shape)`."""
        trace = None if isinstance(self.space, CubeSpace) else self.trace  # its values must remember their points
        with self._threads():
            return (trace or self.plain).constrain(self._outer(points), self.parametrisation)

    def unconstrain(self, values: Values) -> Array:
        points = self.space.unconstrain(values, self.parametrisation)
        return points if self.boundaries is None else self.boundaries.inverse(points)

    def draw_starts(self, count: int, rng: np.random.Generator) -> Array:
        return self.space.draw_starts(count, self.parametrisation, rng)

    def describe(self, point: Array) -> str:
        """A point in the user's parameters, for an error message."""
        return describe_values({name: value[0] for name, value in self.constrain(point[None]).items()})

    def refuse(self, point: Array, finding: str, fix: str) -> NoReturn:
        """Raise the user's own exception at a point where the density is not finite, or else a `ModelError`."""
        point = self._outer(point[None])[0]
        explain = partial(self.space.explain_failure, point, self.parametrisation)
        try:
            self.raise_exception_at(point)
        except Exception as error:
            if type(error) is ValueError and (slip := explain()):  # as from math.log, of a density that underflowed
                raise ModelError(f"{finding} {slip}") from error
            error.add_note(f"{finding} {fix}")
            raise
        raise ModelError(f"{finding} {explain() or 'The terms overflow there, or it failed only once.'} {fix}")

    def raise_exception_at(self, point: Array) -> None:
        """Call the user's functions again at one of the ledger's failed points, and let their exception through."""
        with tolerating_only(ArgumentError), np.errstate(all="ignore"):
            values, prior, jacobian = self.space.priors(point[None], self.parametrisation)
        if np.isfinite(prior + jacobian).all():
            self._call_strictly(values)

    def _outer(self, points: Array) -> Array:
        return points if self.boundaries is None else self.boundaries.forward(points)[0]

    def _threads(self) -> AbstractContextManager[None]:
        return users_blas_threads() if self.threaded else nullcontext()

    def _confine(self, points: Array, evaluate: Callable[[Array], Array]) -> Array:
        if not self.confined:
            return evaluate(points)
        return self.ledger.prior_box.confine(points, self.parametrisation, evaluate)

    def _confined_gradient(self, points: Array, jacobian: float) -> tuple[Array, Array]:
        if not self.confined:
            return self._gradient(points, jacobian)
        joined = self._confine(points, lambda inside: np.hstack(self._gradient(inside, jacobian)))
        return joined[:, :3], joined[:, 3:]

    def _evaluate(self, points: Array) -> Array:
        ledger, trace, parametrisation = self.ledger, self.trace, self.parametrisation
        ledger.reserve(len(points))
        with self._threads():
            if trace is None:
                terms = self._record(points, self.plain.evaluate(points, parametrisation))
                ledger.on_plain_terms(points, terms, parametrisation)
                return terms
            (evaluation,) = ledger.recall(
                lambda: (trace.evaluate(points, parametrisation),), points, *parametrisation.values()
            )
        return self._record(points, evaluation)

    def _gradient(self, points: Array, jacobian: float) -> tuple[Array, Array]:
        if self.differentiate is None:
            raise TypeError("This target has no gradient. A sampler asks for one with needs_gradient = True.")
        self.ledger.reserve(len(points))
        compute = partial(self.differentiate, points, self.parametrisation, jacobian)
        with self._threads():
            evaluation, gradient = self.ledger.recall(compute, points, *self.parametrisation.values(), jacobian)
        return self._record(points, evaluation), gradient

    def _record(self, points: Array, evaluation: Evaluation) -> Array:
        ledger = self.ledger
        terms, failed = ledger.enter(points, evaluation)
        if ledger.working is None and (finite := np.isfinite(terms).all(axis=1)).any():
            ledger.working = self.space.constrain(points[finite][:1], self.parametrisation)
        if failed is not None:
            self._check_failures(points, failed)
        return terms

    def _check_failures(self, points: Array, failed: Array) -> None:
        """Raise an exception that has nothing to do with the point: a typing error, or a simulator that has broken."""
        if self.ledger.working is None:
            try:
                self.raise_exception_at(points[failed][0])
            except Exception as error:
                impatient = time.monotonic() > self.ledger.began + PATIENCE
                if impatient or isinstance(error, (*HOPELESS_ERRORS, CallLimitError)):
                    error.add_note("No point tried so far has worked. If some would, pass one as initial=.")
                    raise
        elif failed[-1] and self.trace is None:
            self._call_strictly(self.ledger.working)

    def _call_strictly(self, values: Values) -> None:
        self.ledger.reserve(1)
        self.ledger.calls += 1
        self.plain.share(_evaluate_strictly, values)


def _evaluate_strictly(space: Any, values: Values) -> Evaluation:
    with tolerating_only(ArgumentError):
        return space.evaluate_values(values)
