"""A user's function for a curve, as lmfit's and emcee's users write them."""

import difflib
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions import units
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import UserFunction, batch_size, canonical, find_name, take
from mcmc_infer.model.space import Values

VECTOR = "theta"


class CurveFunction:
    """A function of the draws `values`, or the name of one of them.

    `free` is the argument that takes x, if any does. Results are in `unit`, or else in that of the first.
    """

    def __init__(
        self, function: Any, values: Values, parameters: list[str], inputs: Mapping[str, Any], unit: Any
    ) -> None:
        if isinstance(function, str):
            stored = values[find_name(function, values, "function= asks for")]
            function, values = lambda stored: stored, {"stored": stored}
        elif not callable(function):
            raise ModelError(f"function= takes a function, or the name of a quantity, not {type(function).__name__}.")
        arguments = inspect.signature(function).parameters
        if VECTOR in arguments and VECTOR not in {*values, *inputs}:
            values = values | {VECTOR: np.hstack([values[name].reshape(batch_size(values), -1) for name in parameters])}
        self.function, self.values, self.unit = function, values, unit
        self.constants = {name: one for name, one in inputs.items() if name not in values}
        known = {canonical(name) for name in (*values, *inputs)}
        named = [one for one in arguments.values() if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        free = [one.name for one in named if one.default is one.empty and one.name not in known]
        unused = [name for name in values if name not in arguments]
        if len(free) > 1 or any(difflib.get_close_matches(name, unused, 1, 0.8) for name in free):
            raise ModelError(
                f"The function asks for {' and '.join(free)}, which the fit does not have. Beside one argument for x, "
                f"it may take {', '.join(list(values)[:20])} by name, or all the parameters in a vector named {VECTOR}."
            )
        self.free = free[0] if free else ""
        if not (bound := self._bound(0.0)).names:
            raise ModelError(f"The function uses no parameter. Name them as its arguments: {', '.join(parameters)}.")
        self.inputs = [name for name in bound.input_names if name != self.free]

    def along(self, name: str, x: Any) -> None:
        """If no argument is free, x replaces the input of its `name`, or else the function's only array input.

        Other values in that input's own shape only place the points, as its logarithm would.
        """
        arrays = {key: units.split(self.constants[key])[0] for key in self.inputs if np.ndim(self.constants[key])}
        if name not in self.inputs and len(arrays) == 1 and x is not None:
            ((key, values),) = arrays.items()
            same = np.array_equal(values, units.split(x)[0])
            name = key if same or np.ndim(values) == 1 and np.shape(values) != np.shape(x) else name
        self.free = self.free or name * (name in self.inputs and x is not None)

    def __call__(self, x: Any = None, count: int | None = None) -> Array:
        """`(draw, *shape)`, at the first `count` draws."""
        bound = self._bound(x if units.split(x)[1] is not None else np.asanyarray(x))
        call = bound.call
        bound.call = lambda *arguments: self._numbers(call(*arguments))
        found = bound.arrays(take(self.values, slice(count))).astype(float)
        return np.multiply.outer(found, np.ones(np.shape(x))) if found.ndim == 1 else found  # a constant

    def _bound(self, x: Any) -> UserFunction:
        return UserFunction(
            self.function, "the function", self.values, self.constants | ({self.free: x} if self.free else {})
        )

    def _numbers(self, result: Any) -> Any:
        if self.unit is None:
            self.unit = units.split(result)[1]
        return in_unit(result, self.unit, "The function's result")


def in_unit(value: Any, unit: Any, label: str, power: int | None = None) -> Any:
    """The numbers of a quantity in `unit`. Plain numbers are taken to be in it."""
    numbers, own = units.split(value)
    return numbers if own is None or unit is None else units.convert(numbers, own, unit, label, power)
