"""Batches of distributions: one object whose arguments broadcast against `(n, *shape)` values.

An argument that varies over the batch has all of those axes. One that does not has no batch axis, so its
logarithm or Cholesky factor is taken once.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.numerics import is_traced, shape_of, surely
from mcmc_infer.errors import ModelError

Path = tuple[str, ...]  # the keywords that lead to an argument, through any inner distributions


class UnlikeError(Exception):
    """Distributions that differ in family, options or shapes, and so make no batch."""


class ShapeError(ModelError):
    """A distribution that does not broadcast to the shape of its values."""


def stack(distributions: Sequence[Distribution], shape: tuple[int, ...]) -> Distribution:
    """One batch from the distributions of single points, for values of `shape`."""
    first = distributions[0]
    family, form, names = type(first), first.form, first.arguments.keys()
    for other in distributions:  # `alike`, without the cost of a call for each point
        if type(other) is not family or other.form != form or other.arguments.keys() != names:
            raise UnlikeError
    arguments = {}
    for name, value in first.arguments.items():
        column = [other.arguments[name] for other in distributions]
        if isinstance(value, Distribution):
            arguments[name] = stack(column, shape)
            continue
        try:
            rows = np.array(column, dtype=object if callable(value) else float)
        except ValueError:
            raise UnlikeError from None
        constant = surely(rows[0] == rows[-1]) and surely(rows == rows[0])
        arguments[name] = _align(first, name, rows[0] if constant else rows, shape, not constant)
    return _rebuild(first, arguments, shape)


def align(distribution: Distribution, shape: tuple[int, ...], count: int | None = None) -> Distribution:
    """A batch from one distribution. Given `count`, arguments whose first axis has that length vary along it."""
    arguments = {}
    for name, value in distribution.arguments.items():
        if isinstance(value, Distribution):
            arguments[name] = align(value, shape, count)
        else:
            arguments[name] = _align(distribution, name, value, shape, _varies(distribution, name, count))
    return _rebuild(distribution, arguments, shape)


def first_of(distribution: Distribution) -> Distribution:
    """What a vectorised function returned for a batch of one, without the batch axis."""
    arguments = {
        name: first_of(value)
        if isinstance(value, Distribution)
        else value[0]
        if _varies(distribution, name, 1)
        else value
        for name, value in distribution.arguments.items()
    }
    return distribution.replace(arguments, distribution.shape)


def merge(groups: Sequence[tuple[Any, Distribution]], count: int) -> Distribution:
    """One batch of `count` from batches at some of its rows, with NaN arguments in the rows of none."""
    first = groups[0][1]
    if len(groups[0][0]) == count:
        return first
    if not all(alike(first, batch) for _, batch in groups):
        raise ModelError("This needs a function that returns the same family at every point. Use a Mixture.")
    arguments: dict[str, Any] = {}
    for name, value in first.arguments.items():
        parts = [(rows, batch.arguments[name]) for rows, batch in groups]
        if isinstance(value, Distribution):
            arguments[name] = merge(parts, count)
            continue
        axes = len(first.value_shape()) - first.event_axes + first.argument_axes(name)
        shape = np.broadcast_shapes((count,) + (1,) * axes, *(shape_of(part)[::-1][:axes][::-1] for _, part in parts))
        arguments[name] = np.full(shape, np.nan, dtype=object if name == "log_pdf" else float)
        for rows, part in parts:
            arguments[name][rows] = part
    return first.replace(arguments, first.shape)


def alike(one: Distribution, other: Distribution) -> bool:
    """Whether two distributions differ in nothing but the values of their arguments."""
    return type(one) is type(other) and one.form == other.form and one.arguments.keys() == other.arguments.keys()


def same(one: Any, other: Any) -> bool:
    """Whether two distributions, or two arguments, hold the same numbers."""
    if isinstance(one, Distribution):
        return one.arguments.keys() == other.arguments.keys() and all(
            same(value, other.arguments[name]) for name, value in one.arguments.items()
        )
    return callable(one) or np.array_equal(one, other, equal_nan=True)


def leaves(distribution: Distribution, path: Path = ()) -> Iterator[tuple[Path, Distribution]]:
    """Every numeric argument's path, with the distribution that holds it."""
    for name, value in distribution.arguments.items():
        if isinstance(value, Distribution):
            yield from leaves(value, (*path, name))
        else:
            yield (*path, name), distribution


def with_argument(distribution: Distribution, path: Path, value: Any) -> Distribution:
    inner = value if len(path) == 1 else with_argument(distribution.arguments[path[0]], path[1:], value)
    return distribution.replace({**distribution.arguments, path[0]: inner}, distribution.shape)


def by_point(batch: Distribution, holder: Distribution, name: str, count: int) -> Any:
    """An argument with a batch axis and one axis for each of the data's."""
    assert batch.shape is not None
    value = holder.arguments[name]
    value = value if is_traced(value) else np.asarray(value, dtype=float)
    axes = 1 + len(batch.shape) - batch.event_axes + holder.argument_axes(name)
    value = value.reshape((1,) * (axes - value.ndim) + value.shape)
    return np.broadcast_to(value, (count, *value.shape[1:]))


def _varies(distribution: Distribution, name: str, count: int | None) -> bool:
    shape = shape_of(distribution.arguments[name])
    return len(shape) > distribution.argument_axes(name) and shape[0] == count


def _align(distribution: Distribution, name: str, value: Any, shape: tuple[int, ...], varies: bool) -> Any:
    full = shape_of(value)
    if not full:
        return value
    start, stop = int(varies), len(full) - distribution.argument_axes(name)
    own, outer = full[start:stop], shape[: len(shape) - distribution.event_axes]
    if own == outer:
        return value
    padded = (1,) * (len(outer) - len(own)) + own
    if len(padded) > len(outer) or any(length not in (1, wanted) for length, wanted in zip(padded, outer, strict=True)):
        lengths = [length for length in own if length != 1]
        if lengths and lengths != [length for length in outer if length != 1]:
            raise ShapeError(f"{distribution.family}'s {name} has shape {full[start:]}")
        padded = outer if lengths else (1,) * len(outer)  # a row against a column can mean only one thing
    return np.reshape(value, full[:start] + padded + full[stop:])


def _rebuild(distribution: Distribution, arguments: dict[str, Any], shape: tuple[int, ...]) -> Distribution:
    event = distribution.event_shape()
    if distribution.any_length and event == (1,):
        if shape[-1:] in ((), (1,)):
            raise ShapeError(f"{distribution.family} is over two values or more, as many as shape= or dims= gives")
    elif event and event != shape[-len(event) :]:
        raise ShapeError(f"{distribution.family} is over values of shape {event}")
    own = distribution.shape or ()
    if len(own) > len(shape) or any(
        length not in (1, wanted) for length, wanted in zip(own[::-1], shape[::-1], strict=False)
    ):
        raise ShapeError(f"{distribution.family} is given shape={own}")
    return distribution.replace(arguments, shape)
