"""Functions of one vector or one dict, as users of emcee and of nested samplers write them."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import as_floats
from mcmc_infer.errors import ModelError
from mcmc_infer.model.blobs import SLOTS, Blobs
from mcmc_infer.model.functions import UserFunction, canonical
from mcmc_infer.model.likelihood import LogTerms
from mcmc_infer.model.space import Values

Shapes = dict[str, tuple[int, ...]]
VECTOR = "theta"  # the one parameter of a model without names


class LogDensity(LogTerms):
    """A function of one vector, or with `by_name` of one dict. It may return blobs after its value."""

    def __init__(
        self,
        function: Callable[..., Any],
        shapes: Shapes,
        args: Any,
        kwargs: Any,
        vectorized: bool,
        blobs: Blobs,
        by_name: bool = False,
        role: str = "the log density",
    ) -> None:
        if not callable(function):
            raise ModelError(f"{role.capitalize()} must be a function of one vector, not {function!r}.")
        self.shapes, self.pack = shapes, partial(named, shapes) if by_name else None
        self.users_own, pack = [function, *args, *kwargs.values()], self.pack

        def call(theta: Any) -> Any:
            return function(pack(theta) if pack else theta, *args, **kwargs)

        super().__init__(UserFunction(call, role, [VECTOR], vectorized=vectorized, blobs=blobs))
        if not (args or kwargs or pack):
            self.function.call = function

    def vector(self, values: Values) -> Values:
        columns = [values[name] for name in self.shapes]
        if len(columns) == 1 and columns[0].ndim == 2:
            theta = columns[0]
        elif any(self.shapes.values()):
            theta = np.concatenate([np.reshape(column, (column.shape[0], -1)) for column in columns], axis=1)
        else:
            theta = np.stack(columns, axis=1)
        return {VECTOR: theta} | ({SLOTS: values[SLOTS]} if SLOTS in values else {})

    def total(self, values: Values) -> Any:
        return super().total(self.vector(values))

    def pointwise(self, values: Values) -> dict[str, Array]:
        raise ModelError(
            f"{self.function.role.capitalize()} is one number, with no term for each observation. Use "
            "Model(priors, log_likelihood=...) instead."
        )

    def explain(self, values: Values) -> str:
        return super().explain(self.vector(values))

    def _sum(self, result: Any) -> float:
        return result if isinstance(result, float) else float(self._terms(result).sum())

    def _terms(self, result: Any) -> Any:
        terms = super()._terms(result)
        if not self.function.vectorized and terms.size != 1:  # emcee would read all but the first as blobs
            raise ModelError(
                f"{self.function.role.capitalize()} returned {terms.size} numbers. Sum them; or, if all but the first "
                "are blobs, return a tuple or name them in blobs=."
            )
        return terms


def named(shapes: Shapes, theta: Any) -> dict[str, Any]:
    """A vector, or a batch of them, cut into its parameters. It may be traced."""
    values, start = {}, 0
    for name, shape in shapes.items():
        if shape:
            values[name] = np.reshape(theta[..., start : start + math.prod(shape)], (*theta.shape[:-1], *shape))
        else:
            values[name] = theta[start] if theta.ndim == 1 else theta[:, start]
        start += math.prod(shape)
    return values


def vector_shapes(names: Any, size: int, whose: str) -> Shapes:
    """A scalar for each of `names`, or else one vector."""
    if names is None:
        return {VECTOR: (size,)}
    listed = list(names) if np.iterable(names) and not isinstance(names, str) else []
    if not all(isinstance(name, str) for name in listed) or not len(listed) == len({*map(canonical, listed)}) == size:
        raise ModelError(f"names must list {size} different names, one for each number {whose}.")
    return dict.fromkeys(listed, ())


def read_start(initial: Any, names: Any, parameter_names: Any) -> tuple[Array, Shapes, Array]:
    """A log density's start with its parameters in a row, their shapes, and where emcee's vector holds each number."""
    if names is not None and parameter_names is not None:
        raise ModelError("Give names= for a function of a vector, or parameter_names= for one of a dict, not both.")
    if isinstance(initial, Mapping):
        order = names if parameter_names is None else parameter_names
        if order is None or isinstance(order, str) or set(order) != set(initial):
            raise ModelError(
                f"initial sets {', '.join(map(str, initial))}. List the same in names=, if the function takes a "
                "vector, or in parameter_names=, if it takes a dict."
            )
        parts = {name: as_floats(initial[name], f"initial: {name}") for name in order}
        start = np.concatenate([np.ravel(part) for part in parts.values()])
    else:
        start = np.atleast_2d(as_floats(initial, "initial"))[0]
    if start.ndim != 1 or not start.size or not np.isfinite(start).all():
        raise ModelError("from_log_density takes a function of one vector, and as initial a vector of numbers.")
    positions = np.arange(len(start))
    if isinstance(initial, Mapping):
        return start, {name: np.shape(part) for name, part in parts.items()}, positions
    if not isinstance(parameter_names, Mapping):
        given = names if parameter_names is None else parameter_names
        return start, vector_shapes(given, len(start), "in initial"), positions
    order = np.array([at for part in parameter_names.values() for at in np.ravel(part)])
    if order.dtype.kind not in "iu" or not np.array_equal(np.sort(order), positions):
        raise ModelError(f"parameter_names must give each position from 0 to {len(start) - 1} to exactly one name.")
    return start[order], {name: np.shape(at) for name, at in parameter_names.items()}, order


def vector_gradient(
    gradient: Callable[..., Any], density: LogDensity, order: Array, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Callable[[Any], Any]:
    """The user's gradient, which takes what their density takes, as a function of our vector."""

    def of_vector(theta: Any) -> Any:
        if density.pack is None:
            return gradient(theta, *args, **kwargs)
        found = gradient(density.pack(theta), *args, **kwargs)
        if not isinstance(found, Mapping):
            return np.asarray(found)[..., order]
        return np.concatenate([np.reshape(found[name], (*theta.shape[:-1], -1)) for name in density.shapes], axis=-1)

    return of_vector
