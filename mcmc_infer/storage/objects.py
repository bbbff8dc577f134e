"""Python objects, such as blobs, as JSON and plain arrays. Reading them back imports nothing and calls no class."""

import dataclasses
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

DEEPEST = 12  # levels of nesting, below which an object is kept as its text
CONTAINERS = {"list": list, "tuple": tuple, "set": set}


def to_data(value: Any, holders: tuple[int, ...] = ()) -> Any:
    """A value as itself, or as `[kind, ...]`. An object of any other class is its attributes, or else its `repr`."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, complex):
        return ["complex", value.real, value.imag]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if len(holders) > DEEPEST or id(value) in holders:
        return f"<{type(value).__name__}>"

    def each(items: Any) -> list[Any]:
        return [to_data(item, (*holders, id(value))) for item in items]

    if isinstance(value, np.ndarray | np.generic):
        if names := value.dtype.names:
            table: Any = np.asarray(value)
            return ["fields", value.shape, names, each(np.array(table[name]) for name in names)]
        if value.dtype.hasobject:
            return ["objects", value.shape, each(np.ravel(value))]
        return ["array" if isinstance(value, np.ndarray) else "scalar", np.asarray(value)]
    if isinstance(value, Mapping):
        return ["dict", each(value), each(value.values())]
    for kind, container in CONTAINERS.items():
        if isinstance(value, container):
            return [kind, each(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        attributes = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    else:
        attributes = {} if callable(value) else getattr(value, "__dict__", {})
    public = {name: one for name, one in attributes.items() if isinstance(name, str) and not name.startswith("_")}
    return ["attributes", list(public), each(public.values())] if public else repr(value)


def from_data(data: Any) -> Any:
    """The inverse of `to_data`. Attributes come back in a `SimpleNamespace`."""
    match data:
        case ["complex", real, imaginary]:
            return complex(real, imaginary)
        case ["bytes", digits]:
            return bytes.fromhex(digits)
        case ["array" | "scalar" as kind, array]:
            return array if kind == "array" else array[()]
        case ["objects", shape, items]:
            return np.fromiter(map(from_data, items), object, len(items)).reshape(shape)
        case ["fields", shape, names, columns]:
            fields = dict(zip(names, map(from_data, columns), strict=True))
            table = np.empty(shape, [(name, one.dtype, one.shape[len(shape) :]) for name, one in fields.items()])
            for name, column in fields.items():
                table[name] = column
            return table[()]
        case ["dict", keys, values]:
            return dict(zip(map(_member, keys), map(from_data, values), strict=True))
        case ["attributes", names, values]:
            return SimpleNamespace(**dict(zip(names, map(from_data, values), strict=True)))
        case [kind, items]:
            return CONTAINERS[kind](map(_member if kind == "set" else from_data, items))
    return data


def _member(data: Any) -> Any:
    """A key of a dict or a member of a set. One that is no longer hashable is its text."""
    try:
        hash(value := from_data(data))
    except TypeError:
        return repr(value)
    return value
