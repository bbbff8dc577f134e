"""The array type that every layer passes around, and the few operations on arrays that several layers share."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def layout(draws: Mapping[str, Array]) -> tuple[int, ...]:
    """The numbers of chains and of draws in arrays `(chain, draw, *shape)`."""
    return next(iter(draws.values())).shape[:2]


def flatten(draws: Mapping[str, Array]) -> dict[str, Array]:
    """Arrays `(chain, draw, *shape)` as `(chain * draw, *shape)`."""
    return {name: value.reshape(value.shape[0] * value.shape[1], *value.shape[2:]) for name, value in draws.items()}


def unflatten(values: Mapping[str, Array], like: Mapping[str, Array]) -> dict[str, Array]:
    """Arrays `(chain * draw, *shape)` as `(chain, draw, *shape)`, with the chains and draws of `like`."""
    return {name: value.reshape(*layout(like), *value.shape[1:]) for name, value in values.items()}


def to_columns(values: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> Array:
    """Batches `(n, *shape)` side by side, as floats `(n, elements)` in the order of `shapes`."""
    return np.hstack([np.reshape(values[name], (-1, math.prod(shape))) for name, shape in shapes.items()], dtype=float)


def from_columns(table: Array, shapes: Mapping[Any, tuple[int, ...]]) -> dict[Any, Array]:
    """The inverse of `to_columns`."""
    values, start = {}, 0
    for name, shape in shapes.items():
        values[name] = table[:, start : (start := start + math.prod(shape))].reshape(len(table), *shape)
    return values


def farthest_points(points: Array, count: int, distances: Array) -> list[int]:
    """The rows of `count` points that lie far apart, by farthest-point traversal (Gonzalez 1985).

    `distances` gives each row's squared distance before any is chosen. A negative one rules the row out.
    """
    rows: list[int] = []
    for _ in range(count):
        rows.append(int(distances.argmax()))
        distances = np.minimum(distances, np.square(points - points[rows[-1]]).sum(axis=1))
    return rows
