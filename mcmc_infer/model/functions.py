"""Users' functions: matching their arguments by name, and calling them on a batch of points."""

import difflib
import inspect
import sys
import unicodedata
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.hooks import STAND_IN, jax_is_loaded
from mcmc_infer.distributions.numerics import is_traced
from mcmc_infer.errors import ModelError
from mcmc_infer.failures import is_failure, tolerating_only
from mcmc_infer.model.blobs import SLOTS, Blobs
from mcmc_infer.model.solvers import SolverWatch
from mcmc_infer.model.space import Values, describe_values


class Fixed(NamedTuple):
    """Among the inputs, the value of a fixed parameter. Unlike the others, it also reaches `**kwargs`."""

    value: Any


class UserFunction:
    """A function that receives, by name, the parameters and inputs that its signature asks for.

    `role` names it in errors. `vectorized` is None for a function that may be either, such as a derived quantity in
    a vectorised model. With `blobs`, what it returns after its value is taken off every result.
    """

    def __init__(
        self,
        function: Any,
        role: str,
        parameters: Collection[str],
        inputs: Mapping[str, Any] | None = None,
        vectorized: bool | None = False,
        blobs: Blobs | None = None,
    ) -> None:
        if not callable(function):
            raise ModelError(f"{role} must be a function of the parameters, such as lambda mu: ..., not {function!r}.")
        self.role, self.vectorized, self.blobs, inputs = role, vectorized, blobs, inputs or {}
        fixed = {name: one.value for name, one in inputs.items() if isinstance(one, Fixed)}
        inputs = {**inputs, **fixed}
        keywords, leading = _match_arguments(function, role, [*parameters, *fixed], inputs)
        self.names = [name for name in keywords.values() if name in parameters]
        self.input_names = [name for name in keywords.values() if name in inputs]
        bound = {keyword: inputs[name] for keyword, name in keywords.items() if name in inputs}
        free = [keyword for keyword in keywords if keyword not in bound]
        self.call: Callable[..., Any] = partial(function, **bound) if bound else function
        if any(type(value) is np.ndarray for value in bound.values()):
            self.call = partial(_with_read_only_inputs, function, bound)
        if free != leading[: len(free)]:
            self.call = partial(_by_keyword, self.call, free)
        self.solver_watch = SolverWatch()

    def each(self, values: Values, count: int, convert: Callable[[Any], Any], failed: Any) -> list[Any]:
        """The converted result at each point, or `failed` where the evaluation failed."""
        # Copies, so that a function that edits its argument harms nothing. Scalars are NumPy's, not Python's, since
        # a Python number takes on the precision of any float32 or uint8 array that it meets.
        columns = [values[name].copy() for name in self.names]
        results: list[Any] = []
        blobs, slots = self.blobs, values.get(SLOTS)
        with double_precision(), self.solver_watch.over(self.call) as call:
            for arguments in zip(*columns, strict=True) if columns else [()] * count:
                try:
                    result = call(*arguments)
                    if blobs is not None and not isinstance(result, float):
                        result = blobs.of_point(result, None if slots is None else slots[len(results)])
                    results.append(convert(result))
                except Exception as error:
                    if not is_failure(error):
                        point = {name: values[name][len(results)] for name in self.names}
                        error.add_note(f"Raised by {self.role} at {describe_values(point)}")
                        raise
                    results.append(failed)
        return results

    def whole(self, values: Values) -> Any:
        """A vectorised function's result for a whole batch."""
        batches = {name: own_copy(values[name]) for name in self.names}
        try:
            result = self._once(batches)
        except Exception as error:
            error.add_note(
                f"Raised by {self.role} at {describe_values(batches)}. It is declared vectorised, so every parameter "
                "has a leading batch axis: write mu[:, None] beside the data, or drop vectorized=True."
            )
            raise
        return result if self.blobs is None else self.blobs.of_batch(result, values.get(SLOTS))

    def single(self, values: Values) -> Any:
        """The raw result for a batch of one, with no exception caught: for a trace, or to explain a failure."""
        if self.vectorized:
            return self.whole(values)
        result = self._once({name: own_copy(values[name][0]) for name in self.names})
        return result if self.blobs is None else self.blobs.of_point(result)

    def _once(self, arguments: Values) -> Any:
        call = STAND_IN.get()(self.call)  # with stand-ins, it reaches no solver of SciPy's
        with double_precision(), self.solver_watch.over(call) if call is self.call else nullcontext(call) as call:
            return call(*arguments.values())

    def settle(self, values: Values) -> None:
        """Decide `vectorized` for a prior's function: it is called point by point, unless that always fails."""
        if self.vectorized is None:
            self.vectorized = bool(values) and not any(self.each(values, batch_size(values), lambda _: True, False))

    def takes_batches(self, values: Values) -> bool:
        """Whether the results have a leading batch axis, with rows that do not depend on each other."""
        rows = np.arange(7) % batch_size(values)
        try:
            one, two, many = (np.asarray(self.whole(take(values, rows[:count]))) for count in (1, 2, 7))
            return (len(one), len(two), len(many)) == (1, 2, 7) and all(
                np.allclose(part, many[: len(part)], rtol=1e-9, atol=0, equal_nan=True) for part in (one, two)
            )
        except (IndexError, TypeError, AttributeError, ValueError):
            return False

    def arrays(self, values: Values) -> Array:
        """Results of any one shape and type, `(n, *shape)`, with NaN where arithmetic failed."""
        count = batch_size(values)
        with np.errstate(all="ignore"), tolerating_only(ArithmeticError, ValueError):
            vectorized = self.takes_batches(values) if self.vectorized is None else self.vectorized
            results = [np.asarray(self.whole(values))] if vectorized else self.each(values, count, np.array, None)
            if count > 1 and all(result is None for result in results):  # a fault, not a domain that ends
                with tolerating_only():
                    self.each(take(values, slice(1)), 1, np.array, None)
        kinds = {(result.shape, result.dtype.kind in "fiub") for result in results if result is not None}
        if len(kinds) > 1 or not all(numeric for _, numeric in kinds):
            raise ModelError(f"{self.role} must return real numbers, in the same shape at every point.")
        shape = kinds.pop()[0] if kinds else ()
        if not vectorized:
            return np.array([np.full(shape, np.nan) if result is None else result for result in results])
        if shape[:1] != (count,):
            raise ModelError(f"{self.role} is vectorised, but returned shape {shape} for a batch of {count}.")
        return results[0]


def double_precision() -> AbstractContextManager[Any]:
    """A context in which jax.numpy uses float64."""
    return sys.modules["jax"].enable_x64(True) if jax_is_loaded() else nullcontext()


def own_copy(value: Any) -> Any:
    return value.copy() if type(value) is np.ndarray else value


def batch_size(values: Values) -> int:
    return next(iter(values.values())).shape[0]


def take(values: Values, rows: Any) -> Values:
    return {name: value[rows] for name, value in values.items()}


def any_traced(values: Values) -> bool:
    return any(map(is_traced, values.values()))


def canonical(name: str) -> str:
    return unicodedata.normalize("NFKC", name)


def find_name(name: Any, known: Collection[str], context: str) -> str:
    """The known name that is `name` but for Unicode's spellings."""
    if isinstance(name, str) and name in known:
        return name
    spellings = {canonical(candidate): candidate for candidate in known}
    if isinstance(name, str) and canonical(name) in spellings:
        return spellings[canonical(name)]
    near = difflib.get_close_matches(str(name), spellings.values(), n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"The names are {', '.join(spellings.values())}."
    raise ModelError(f"{context} {name!r}, which the model does not have. {hint}")


def _with_read_only_inputs(
    function: Callable[..., Any], inputs: dict[str, Any], /, *arguments: Any, **keywords: Any
) -> Any:
    """The function's result. A write to an input raises ValueError, and only then are the inputs copied."""
    try:
        copies = {name: own_copy(value) for name, value in keywords.items()} if keywords else keywords
        return function(*map(own_copy, arguments), **copies, **inputs)
    except ValueError as error:
        if isinstance(error, ModelError):
            raise
    return function(*arguments, **keywords, **{name: own_copy(value) for name, value in inputs.items()})


def _by_keyword(function: Callable[..., Any], keywords: list[str], *arguments: Any) -> Any:
    return function(**dict(zip(keywords, arguments, strict=True)))


def _match_arguments(
    function: Callable[..., Any], role: str, parameters: Collection[str], inputs: Collection[str]
) -> tuple[dict[str, str], list[str]]:
    """The model's name for each keyword to pass, and the keywords that can go by position."""
    if asked := getattr(function, "asks_for", None):  # one of ours, whose names need not be Python's
        return {name: find_name(name, [*parameters, *inputs], f"{role} asks for") for name in asked}, asked
    try:
        arguments = list(inspect.signature(function).parameters.values())
    except ValueError:
        raise ModelError(f"The arguments of {role} cannot be read. Wrap it: lambda mu: function(mu).") from None
    known = {canonical(name): name for name in (*parameters, *inputs)}
    named = [argument for argument in arguments if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)]
    keywords = {
        argument.name: known.get(argument.name) or find_name(argument.name, known.values(), f"{role} asks for")
        for argument in named
        if argument.name in known or argument.default is argument.empty
    }
    used = set(keywords.values())
    unused = {name.lower(): name for name in parameters if name not in used}
    for argument in named:
        near = [] if argument.name in keywords else difflib.get_close_matches(argument.name.lower(), unused, 1, 0.8)
        if near:
            raise ModelError(
                f"{role} has an argument {argument.name!r} with a default, so it would never see the parameter "
                f"{unused[near[0]]!r}. Spell the two alike, or rename the argument if they are unrelated."
            )
    if any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
        keywords |= {name: name for name in parameters if name not in used}
    elif not named and arguments:
        raise ModelError(f"{role} takes only *args. Name the parameters that it needs, or take **kwargs.")
    return keywords, [argument.name for argument in named if argument.kind is not argument.KEYWORD_ONLY]
