"""A gradient that the user wrote for the likelihood, carried through the priors and transforms by the chain rule."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary, proxy

import numpy as np

from mcmc_infer.arrays import Array, to_columns
from mcmc_infer.compiler.costs import choose_compiler
from mcmc_infer.compiler.recording import record
from mcmc_infer.differences import StepSearch, central_points
from mcmc_infer.distributions.numerics import row_sums
from mcmc_infer.errors import ModelError
from mcmc_infer.failures import tolerating_only
from mcmc_infer.model.functions import UserFunction, batch_size, find_name, take
from mcmc_infer.model.space import Evaluation, Parametrisation, PlainCalls, Values
from mcmc_infer.model.vector_form import LogDensity
from mcmc_infer.target.traced import start_compiler
from mcmc_infer.target.verification import TraceError, Verifier, spaced

# Up to here, differences of the priors in one NumPy batch cost less than compiling would.
MOST_DIFFERENCED = 16
FIRST_STEP = 1e-5
MAX_SPAN = 0.01  # of a step, in local standard deviations of the prior


class _GradientReader:
    """Calls the user's `gradient`, and checks the shapes that it returns."""

    def __init__(self, model: Any) -> None:
        self.model = proxy(model)
        self.by_vector = isinstance(self.model.likelihood, LogDensity)
        names, inputs = (["theta"], None) if self.by_vector else (self.model.shapes, self.model.constants)
        self.function = UserFunction(self.model.gradient, "gradient", names, inputs, self.model.vectorized)
        self.width = sum(map(math.prod, self.model.shapes.values()))

    def __call__(self, values: Values) -> Array:
        """The user's gradient at each point, flattened in the order of the parameters."""
        count = batch_size(values)
        arguments = self.model.likelihood.vector(values) if self.by_vector else values
        if self.model.vectorized:
            return self._flatten(self.function.whole(arguments), (count,))
        return np.array(self.function.each(arguments, count, self._flatten, np.full(self.width, np.nan)))

    def _flatten(self, result: Any, batch: tuple[int, ...] = ()) -> Array:
        shapes = {"theta": (self.width,)} if self.by_vector else self.model.shapes
        if not isinstance(result, Mapping) or self.by_vector:
            if len(shapes) + len(self.model.fixed) > 1:
                raise ModelError(f"gradient must return a dict by parameter name, not a {type(result).__name__}.")
            result = dict.fromkeys(shapes, result)
        known = shapes | self.model.fixed
        given = {find_name(name, known, "gradient returned"): part for name, part in result.items()}
        parts = []
        for name, shape in shapes.items():
            if name not in given and name in self.model.likelihood.function.names:
                raise ModelError(f"gradient returned nothing for {name!r}, which the likelihood reads.")
            part = np.asarray(given.get(name, np.zeros(batch + shape)), dtype=float)
            if part.shape != batch + shape and not part.size == math.prod(batch + shape) == 1:
                raise ModelError(f"gradient returned shape {part.shape} for {name!r}, not {batch + shape}.")
            parts.append(part.reshape(*batch, -1))
        return np.concatenate(parts, axis=-1)


# Reading a signature costs more than a cheap call.
_readers: WeakKeyDictionary[Any, _GradientReader] = WeakKeyDictionary()


def evaluate_user_gradient(space: Any, values: Values) -> Evaluation:
    """The user's gradient in place of terms, with bits that do not depend on how the batch was shared out."""
    if space not in _readers:
        _readers[space] = _GradientReader(space.model)
    count = batch_size(values)
    size = space.granule if space.model.vectorized else count
    with np.errstate(all="ignore"):
        parts = [_readers[space](take(values, slice(at, at + size))) for at in range(0, count, size)]
    return Evaluation(np.concatenate(parts), 0)


class UserGradient:
    """A model's `gradient=`, verified at `(n, d)` points and called wherever `plain` makes its calls.

    One call of the likelihood and one of the gradient count as one.
    """

    way = "from the user"

    def __init__(self, space: Any, points: Array, parametrisation: Parametrisation, plain: PlainCalls) -> None:
        self.space, self.model, self.plain = space, space.model, plain
        self.width = sum(map(math.prod, self.model.shapes.values()))
        self._compilation = self._compile(points[0], parametrisation) if points.shape[1] > MOST_DIFFERENCED else None
        self.setup_calls = self.verify(points, parametrisation)

    def gradient(
        self, points: Array, parametrisation: Parametrisation, jacobian: float = 1.0
    ) -> tuple[Evaluation, Array]:
        """The terms, and the `(n, d)` gradient of their sum, in which the Jacobian has the weight given."""
        evaluation = self.plain.evaluate(points, parametrisation)
        live = np.isfinite(evaluation.terms).all(axis=1)
        gradients = np.zeros(points.shape)
        if live.any():
            with np.errstate(all="ignore"):
                values = self.space.constrain(points[live], parametrisation)
                given = self.plain.share(evaluate_user_gradient, values).terms
                if self._compilation is None:
                    gradients[live] = [
                        self._differences(*both, parametrisation, jacobian)
                        for both in zip(points[live], given, strict=True)
                    ]
                else:
                    joined = self._compilation.gradient(np.hstack([points[live], given]), parametrisation, jacobian)
                    gradients[live] = joined[:, 3 : 3 + points.shape[1]]
        return evaluation, gradients

    def verify(self, points: Array, parametrisation: Parametrisation) -> int:
        """Raise `ModelError` unless differences of the log density agree. Returns the likelihood calls made."""
        points = spaced(points, 8)
        evaluation, gradients = self.gradient(points, parametrisation)
        verifier = Verifier(self.space, parametrisation)
        try:
            verifier.check_gradient(points, evaluation.terms, gradients, "The gradient given")
        except TraceError as error:  # the user's own fault, so not one to fall back from
            if len(failed := points[~np.isfinite(gradients).all(axis=1)]):
                with tolerating_only():  # an exception behind the NaN arrives as itself
                    evaluate_user_gradient(self.space, self.space.constrain(failed[:1], parametrisation))
            raise ModelError(f"{error} Correct it, or leave gradient= out.") from None
        return evaluation.calls + verifier.calls

    def _linearised(self, extended: Any, parametrisation: Any) -> tuple[Any, Any, Any]:
        """The terms of a point followed by the likelihood's gradient, with the likelihood replaced by its tangent."""
        values, prior, jacobian = self.space.trace_prior(extended[: -self.width], parametrisation)
        flat = np.concatenate([np.ravel(values[name]) for name in self.model.shapes])
        return prior, np.sum(flat * extended[-self.width :]), jacobian

    def _compile(self, point: Array, parametrisation: Parametrisation) -> Any:
        """The compiled chain rule, or None where the priors cannot be traced or no compiler is installed."""
        try:
            program = record(self._linearised, np.append(point, np.zeros(self.width)), parametrisation)
        except Exception:
            return None
        with contextlib.suppress(ImportError):
            if not self.model.jeffreys:
                return start_compiler(choose_compiler(program), self._linearised, program)
        return None

    def _differences(self, point: Array, given: Array, parametrisation: Parametrisation, weight: float) -> Array:
        """The gradient by central differences of the priors and transforms alone. The likelihood is never called."""
        gradient, axes = np.empty(len(point)), np.eye(len(point))
        search = StepSearch(np.maximum(FIRST_STEP, 1e-8 * np.abs(point)), shortest=8 * np.spacing(np.abs(point)))
        for rows, steps in search:
            around = central_points(point, axes[rows] * steps[:, None])
            total, flat = self._log_prior(np.concatenate([around, point[None]]), parametrisation, weight)
            up, down = slice(len(rows)), slice(len(rows), -1)
            rise = total[up] - total[down] + row_sums((flat[up] - flat[down]) * given)
            gradient[rows] = rise / (around[: len(rows)] - around[len(rows) :]).sum(axis=1)
            second_difference = np.abs(total[up] + total[down] - 2 * total[-1])
            search.resize(steps / 100, too_long=~(second_difference < MAX_SPAN**2 + 1e-13 * abs(total[-1])))
        return gradient

    def _log_prior(self, points: Array, parametrisation: Parametrisation, weight: float) -> tuple[Array, Array]:
        """The log prior plus the weighted Jacobian at each point, and the parameters' values, flattened."""
        values, prior, jacobian = self.space.priors(points, parametrisation)
        total = np.zeros(len(points)) + prior + weight * jacobian
        if self.model.log_prior is not None:
            total += self.model.log_prior.total(values)
        if self.model.jeffreys is not None:
            total += self.model.jeffreys.log_density(values)[0]
        return total, to_columns(values, self.model.shapes)
