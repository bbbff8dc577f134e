"""Functions that return distributions, called on a batch of points."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.batch import ShapeError, UnlikeError, align, first_of, stack
from mcmc_infer.failures import is_failure
from mcmc_infer.model.functions import UserFunction, any_traced, batch_size, take
from mcmc_infer.model.space import Values

Named = dict[str, Distribution]
Shapes = Mapping[str, tuple[int, ...]]


def distribution_batches(
    function: UserFunction, values: Values, read: Callable[[Any], Named], shapes: Shapes
) -> Iterator[tuple[Array, Named]]:
    """Groups of rows, each with a batch of distributions for every name in `shapes`. Failed rows are in none.

    `read` names the distributions in one result.
    """
    count = batch_size(values)
    if any_traced(values):
        named = read(function.single(values))
        yield np.arange(1), _each(named, shapes, partial(align, count=1 if function.vectorized else None))
    elif function.vectorized:
        yield from _vectorised(function, values, read, shapes, np.arange(count))
    else:
        results = function.each(values, count, read, None)
        rows = np.array([row for row, result in enumerate(results) if result is not None], dtype=int)
        yield from _alike(results, rows, shapes) if len(rows) else ()


def one_distribution(function: UserFunction, values: Values, read: Callable[[Any], Named]) -> Named:
    """The distributions at a batch of one, as the user built them."""
    named = read(function.single(values))
    return {name: first_of(one) for name, one in named.items()} if function.vectorized else named


def _alike(results: list[Any], rows: Array, shapes: Shapes) -> list[tuple[Array, Named]]:
    try:
        columns = {name: [results[row][name] for row in rows.tolist()] for name in shapes}
        return [(rows, _each(columns, shapes, stack))]
    except (UnlikeError, ShapeError) as error:  # the function branches between families, or a solver stops short
        if len(rows) > 1:
            return [group for half in np.array_split(rows, 2) for group in _alike(results, half, shapes)]
        if not is_failure(error):
            raise
        return []


def _vectorised(
    function: UserFunction, values: Values, read: Callable[[Any], Named], shapes: Shapes, rows: Array
) -> Iterator[tuple[Array, Named]]:
    count = len(rows)
    # A batch as long as an axis of the data could be mistaken for it.
    if count == 1 or not any(count in shape for shape in shapes.values()):
        try:
            named = read(function.whole(take(values, rows)))
            yield rows, _each(named, shapes, partial(align, count=count))
            return
        except Exception as error:
            if not is_failure(error):
                raise
    for half in np.array_split(rows, 2) if count > 1 else ():
        yield from _vectorised(function, values, read, shapes, half)


def _each(named: Mapping[str, Any], shapes: Shapes, build: Callable[[Any, tuple[int, ...]], Distribution]) -> Named:
    built = {}
    for name, shape in shapes.items():
        try:
            built[name] = build(named[name], shape)
        except ShapeError as error:
            raise ShapeError(
                f"{error}, which does not broadcast to {shape}, the shape of {name!r}. A distribution may be "
                "broadcast to its values, never the reverse: look for a column against a row, and use .ravel()."
            ) from None
    return built
