"""A model as a density on real coordinates: the one path by which it is evaluated, plainly or traced."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.errors import ModelError
from mcmc_infer.model import noise, starts
from mcmc_infer.model.functions import batch_size, take
from mcmc_infer.model.likelihood import Observations
from mcmc_infer.model.parameters import Parameter
from mcmc_infer.model.parts import ModelParts
from mcmc_infer.model.side_effects import leaving_no_trace
from mcmc_infer.model.space import (
    JACOBIAN,
    LIKELIHOOD,
    PRIOR,
    Coordinate,
    Evaluation,
    Parametrisation,
    PlainCalls,
    Task,
    Values,
)
from mcmc_infer.model.transforms import Mapped

NUMBERS_AT_ONCE = 2**21


class ModelSpace:
    """A model on real coordinates, parents first. As an `Evaluator`, it calls the user's own functions.

    An integer parameter is its coordinate, rounded. A periodic one is its coordinate, wrapped, under a smooth
    window whose copies sum to one. So every axis is a real line, and the density has the model's own integral.
    """

    def __init__(self, model: ModelParts, parameters: Mapping[str, Parameter] | None = None) -> None:
        self.model, self.parameters, self.coords = model, list((parameters or model.parameters).values()), model.coords
        self.coordinates: Sequence[Coordinate] = [
            coordinate for parameter in self.parameters for coordinate in parameter.coordinates(model.coords)
        ]
        ends = np.cumsum([parameter.size for parameter in self.parameters]).tolist()
        self.spans = {p.name: slice(end - p.size, end) for p, end in zip(self.parameters, ends, strict=True)}
        # Whether it is known to have a finite maximum, with no `log_prior` term beside it.
        self.bounded_likelihood = model.likelihood is None and model.log_prior is None
        self.noisy_starts: tuple[Values, Array] | None = None  # values and terms, if `check` found any noise there
        self.granule = 64 if model.vectorized else 1  # cutting a batch at multiples of this changes no bit
        numbers = sum(
            parameter.size * (parameter.shape[-1] if parameter.function and hasattr(parameter.example, "factor") else 1)
            for parameter in self.parameters
        )
        self.chunk = self.granule * max(1, NUMBERS_AT_ONCE // (self.granule * max(numbers, 1)))

    def default_parametrisation(self) -> Parametrisation:
        """Hierarchical parameters non-centred, and circles cut where the user cut them. Empty if neither occurs."""
        defaults = {parameter.name: parameter.transform.default_parametrisation() for parameter in self.parameters}
        return {name: own for name, own in defaults.items() if own is not None}

    def share(self, task: Task, values: Values) -> Evaluation:
        return task(self, values)

    def draw_starts(self, count: int, parametrisation: Parametrisation, rng: np.random.Generator) -> Array:
        """Finite points from the prior; where it is improper, from a spread over many orders of magnitude."""
        with np.errstate(all="ignore"):
            return starts.draw(self.parameters, self.model.initial, count, parametrisation, rng)

    def start_points(self, initial: Any, parametrisation: Parametrisation, rng: np.random.Generator) -> Array:
        """The user's start, checked against the support: `(1, d)`, or `(0, d)` where there is none."""
        if (initial := self.model.initial if initial is None else initial) is None:
            return np.empty((0, len(self.coordinates)))
        with np.errstate(all="ignore"):
            median = np.median(self.draw_starts(15, parametrisation, rng), axis=0)[None]
            defaults = {parameter: self.free(parameter, median) for parameter in self.parameters}
            return starts.place(initial, defaults, self.model.shapes, parametrisation)

    def free(self, parameter: Parameter, points: Any) -> Any:
        """One parameter's coordinates, in its own shape."""
        span, shape = self.spans[parameter.name], parameter.transform.free_shape
        return np.reshape(points[:, span], (points.shape[0], *shape)) if shape else points[:, span.start]

    def unfold(self, points: Any, parametrisation: Parametrisation) -> Iterator[tuple[Parameter, Distribution, Mapped]]:
        """Each parameter in turn, with its prior given those before it, and what its coordinates map to."""
        values: Values = {}
        for parameter in self.parameters:
            prior = parameter.prior_at(values)
            mapped = parameter.transform.forward(
                prior, self.free(parameter, points), parametrisation.get(parameter.name)
            )
            values[parameter.name] = mapped.value
            yield parameter, prior, mapped

    def priors(self, points: Any, parametrisation: Parametrisation) -> tuple[Values, Any, Any]:
        """The values, the sum of their own priors, and the log Jacobian. Never calls the likelihood."""
        values, prior, jacobian = {}, 0.0, 0.0
        for parameter, _, mapped in self.unfold(points, parametrisation):
            values[parameter.name] = mapped.value
            prior, jacobian = prior + mapped.prior, jacobian + mapped.jacobian
        return values, prior, jacobian

    def constrain(self, points: Array, parametrisation: Parametrisation) -> Values:
        with np.errstate(all="ignore"):
            parts = [self.priors(chunk, parametrisation)[0] for chunk in self._chunks(points)]
        return {name: np.concatenate([part[name] for part in parts]) for name in self.model.shapes}

    def unconstrain(self, values: Values, parametrisation: Parametrisation) -> Array:
        with np.errstate(all="ignore"):
            parts = [
                p.transform.inverse(p.prior_at(values), values[p.name], parametrisation.get(p.name))
                for p in self.parameters
            ]
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1, dtype=float)

    def evaluate(
        self, points: Array, parametrisation: Parametrisation, delegate: Callable[[Values], Evaluation] | None = None
    ) -> Evaluation:
        """The terms at `(n, d)` points. `delegate` replaces `evaluate_values`, the only part that may be slow."""
        terms, calls = np.zeros((len(points), 3)), 0
        with np.errstate(all="ignore"):
            for chunk, own in zip(self._chunks(points), self._chunks(terms), strict=True):
                values, own[:, PRIOR], own[:, JACOBIAN] = self.priors(chunk, parametrisation)
                live = np.isfinite(own[:, PRIOR] + own[:, JACOBIAN])
                if live.any():
                    rows = slice(None) if live.all() else live
                    found = (delegate or self.evaluate_values)(take(values, rows))
                    own[rows] += found.terms
                    calls += found.calls
        return Evaluation(terms, calls)

    def evaluate_values(self, values: Values) -> Evaluation:
        """The joint prior terms and the likelihood, at values inside the support."""
        model, count = self.model, batch_size(values)
        if model.vectorized and count > self.granule:  # BLAS rounds a row differently in batches of different sizes
            parts = [
                self.evaluate_values(take(values, slice(at, at + self.granule))) for at in range(0, count, self.granule)
            ]
            return Evaluation(np.concatenate([part.terms for part in parts]), sum(part.calls for part in parts))
        terms, calls = np.zeros((count, 3)), 0
        live: Any = slice(None)
        with np.errstate(all="ignore"):
            if model.log_prior is not None:
                terms[:, PRIOR] = model.log_prior.total(values)
                live = np.isfinite(terms[:, PRIOR])
                values, count = take(values, live), int(live.sum())
            if model.likelihood is not None and count:
                terms[live, LIKELIHOOD], calls = model.likelihood.total(values), count
            if model.jeffreys is not None and count:
                joint, used = model.jeffreys.log_density(values)
                terms[live, PRIOR] += joint
                calls += used
        return Evaluation(terms, calls)

    def trace_prior(self, point: Any, parametrisation: Parametrisation) -> tuple[Values, Any, Any]:
        """At one `(d,)` point that may be traced: the values, the prior with `log_prior`, and the Jacobian."""
        values, prior, jacobian = self.priors(np.reshape(point, (1, -1)), parametrisation)
        if self.model.log_prior is not None:
            prior = prior + self.model.log_prior.total(values)
        return take(values, 0), np.sum(prior), np.sum(jacobian)

    def trace_values(self, point: Any, parametrisation: Parametrisation) -> Values:
        return take(self.priors(np.reshape(point, (1, -1)), parametrisation)[0], 0)

    def trace_terms(self, point: Any, parametrisation: Parametrisation) -> tuple[Any, Any, Any]:
        model = self.model
        with leaving_no_trace(model.functions()):
            values, prior, jacobian = self.trace_prior(point, parametrisation)
            batch = {name: np.reshape(value, (1, *np.shape(value))) for name, value in values.items()}
            if model.jeffreys is not None:
                prior = prior + model.jeffreys.trace(batch)
            return prior, 0.0 if model.likelihood is None else np.sum(model.likelihood.total(batch)), jacobian

    def check(self, points: Array, parametrisation: Parametrisation, plain: PlainCalls | None = None) -> int:
        """Refuse functions that are too noisy or wrongly vectorised, at points of finite density. Returns its calls.

        Each point is evaluated here, and again wherever `plain` makes its calls, where workers may disturb each other.
        """
        model, values = self.model, self.constrain(points, parametrisation)
        first, calls = noise.call_in_batches(self, values)
        second = (plain or self).share(noise.call_in_batches, values).terms
        noise.require_repeatable(values, first, second, noise.AT_STARTS)
        self.noisy_starts = None if np.array_equal(first, second) else (values, first)
        sizes = (2, 5) if model.vectorized else ()
        for size in sizes:
            batched = noise.call_in_batches(self, values, size).terms
            noise.require_vectorised(values, first, batched, bool(self.noisy_starts))
        calls *= 2 + len(sizes)
        with np.errstate(all="ignore"):
            if isinstance(model.likelihood, Observations) and model.log_prior is None:
                self.bounded_likelihood, used = model.likelihood.is_bounded(values)
                calls += used
            return calls + (model.jeffreys.check(values) if model.jeffreys else 0)

    def explain_failure(self, point: Array, parametrisation: Parametrisation) -> str:
        """Why the density is NaN, -inf or +inf at one point, in the user's terms."""
        model = self.model
        try:
            with np.errstate(all="ignore"):
                values = self.constrain(point[None], parametrisation)
                for parameter, _, mapped in self.unfold(point[None], parametrisation):
                    if not np.isfinite(mapped.prior).all():
                        if parameter.function is not None:
                            parameter.function.single(values).check_arguments()
                        return f"The log prior of {parameter.name} is {mapped.prior[0]} there."
                for part in filter(None, (model.log_prior, model.likelihood)):
                    if reason := part.explain(values):
                        return reason[0].upper() + reason[1:] if reason.startswith("the ") else reason
        except Exception as error:
            return str(error) if isinstance(error, ModelError) else ""
        return "The Jeffreys prior is not finite there." if model.jeffreys else ""

    def _chunks(self, array: Array) -> list[Array]:
        return [array[start : start + self.chunk] for start in range(0, len(array), self.chunk)]
