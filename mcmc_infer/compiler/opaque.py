"""A call that a trace cannot follow, kept whole: it is made for each point, and differentiated by differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler import advice
from mcmc_infer.compiler.autodiff import difference_step
from mcmc_infer.compiler.operands import leaves
from mcmc_infer.compiler.proxies import Scope, plain
from mcmc_infer.compiler.traced import Traced, lifted

MOST_INPUTS = 64  # numbers that depend on the point. Each costs two more calls for a gradient
WORK = 100_000  # elements that a call is taken to touch


def _work(node: Any) -> int:
    return WORK * node.shape[0]


class OpaqueCall:
    """Its operands are the joined inputs, and whether the user's branches lead to the call: only then is it made."""

    solves_ode, work = False, staticmethod(_work)

    def __init__(self, function: Callable[..., Any], arguments: Any) -> None:
        self.function = function
        self.shapes: list[tuple[int, ...]] = []  # of the results
        self.inputs: list[Traced] = []
        self.arguments = plain(arguments, self._hold)

    def _hold(self, value: Any) -> Any:
        """Data are copied. A function that was made during the trace may hold parameters that cannot be seen."""
        if isinstance(getattr(getattr(value, "__wrapped__", None), "__globals__", None), Scope):
            raise NotImplementedError
        if type(value) is not Traced:
            return value.copy() if type(value) is np.ndarray else value
        if value.dtype != float or value.labels is not None:
            raise NotImplementedError
        self.inputs.append(value.copy())
        return self.inputs[-1]

    def results(self, numbers: Array) -> Any:
        """What the function returns for these inputs. Raises `NotImplementedError` if it writes into an argument."""
        parts, arrays = iter(np.split(numbers, np.cumsum([x.size for x in self.inputs]))), []

        def fill(value: Any) -> Any:
            if type(value) is Traced:
                value = next(parts).reshape(value.shape)[() if value.is_scalar else ...]
            if type(value) is np.ndarray:
                arrays.append((value, value := value.copy()))
            return value

        args, kwargs = plain(self.arguments, fill)
        results = self.function(*args, **kwargs)
        if any(given.tobytes() != after.tobytes() for given, after in arrays):
            raise NotImplementedError
        return results

    def at(self, numbers: Array) -> Any:
        """The joined results, or NaN where the call fails."""
        try:
            results = list(leaves(self.results(numbers))) if np.isfinite(numbers).all() else []
            same = [np.shape(x) for x in results] == self.shapes
            return np.concatenate([np.ravel(x) for x in results], dtype=float) if same else np.nan
        except Exception:
            return np.nan

    def __call__(self, inputs: Array, reached: Array) -> Array:
        results = np.full((sum(int(np.prod(shape)) for shape in self.shapes), inputs.shape[-1]), np.nan)
        for point in np.flatnonzero(np.broadcast_to(reached, inputs.shape[-1])):
            results[:, point] = self.at(inputs[:, point])
        return results

    def pull_back(self, adjoint: Any, inputs: Traced, reached: Traced) -> list[tuple[Traced, Any]]:
        return [(inputs, inputs.apply("step", (_Differences(self),), inputs, reached, adjoint))]


class _Differences:
    """The adjoint of an opaque call's inputs."""

    solves_ode, work = False, staticmethod(_work)

    def __init__(self, call: OpaqueCall) -> None:
        self.call = call

    def __call__(self, inputs: Array, reached: Array, adjoint: Array) -> Array:
        total, adjoint = np.zeros(inputs.shape), np.broadcast_to(adjoint, (len(adjoint), inputs.shape[-1]))
        for point in np.flatnonzero(np.broadcast_to(reached, inputs.shape[-1])):
            x, weights = inputs[:, point], adjoint[:, point]
            for index, step in enumerate(np.diag(difference_step(x))):
                rise = self.call.at(x + step) - self.call.at(x - step)
                total[index, point] = np.sum(weights * rise, where=weights != 0) / (2 * step[index])
        return total


def follow_or_keep(follow: Callable[[], Any], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of tracing a call by `follow`, or else of keeping it whole."""
    held = [x for x in leaves((args, tuple(kwargs.values()))) if type(x) is Traced]
    if not held:
        return follow()
    tape, writes = held[0].tape, [x.contents.writes for x in held]
    if (followed := tape.attempt(lambda: [follow()])) is not None:
        return followed[0]
    try:
        if writes != [x.contents.writes for x in held]:
            raise NotImplementedError
        return _keep(function, args, kwargs)
    except NotImplementedError as error:
        raise tape.refuse(*advice.not_opaque(advice.public_name(function), MOST_INPUTS)) from error


def _keep(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    call = OpaqueCall(function, (args, kwargs))
    first = lifted(*call.inputs)[0]
    inputs, decisions = first.apply("join", (), *call.inputs), first.tape.path.decisions
    if (
        first.tape.path.outer
        or inputs.size > MOST_INPUTS
        or inputs.node.constant
        or any(decision.forced for decision in decisions)
    ):
        raise NotImplementedError
    found = call.results(inputs.node.value[:, 0])
    if not all(type(x) in (float, np.float64, np.ndarray) and np.asarray(x).dtype == float for x in leaves(found)):
        raise NotImplementedError
    call.shapes = [np.shape(x) for x in leaves(found)]
    joined = first.apply("step", (call,), inputs, first.tape.path.reached(first.tape))
    first.fall_back_if(np.isnan(joined))
    parts = iter(np.split(joined, np.cumsum([int(np.prod(shape)) for shape in call.shapes])))
    return plain(found, lambda x: next(parts).reshape(np.shape(x))[... if type(x) is np.ndarray else ()].copy())
