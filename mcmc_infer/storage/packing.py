"""Nested dicts, lists and arrays as JSON and plain numbers, so that reading a file never runs code."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.storage import objects
from mcmc_infer.support import Support
from mcmc_infer.version import __version__

ARRAY = "\0array"  # a key that no user's name can be
OBJECTS = "\0objects"


def split(tree: Any) -> tuple[str, list[Array]]:
    """The JSON of a tree, in which each array is a number, and those arrays."""
    arrays: list[Array] = []

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A file cannot hold {type(value).__name__}.")
        if value.dtype.hasobject:
            return {OBJECTS: objects.to_data(value)}
        arrays.append(value)
        return {ARRAY: len(arrays) - 1}

    return json.dumps(tree, default=encode), arrays


def join(text: str | bytes, arrays: Sequence[Array]) -> Any:
    """The inverse of `split`, but that tuples come back as lists."""

    def decode(node: dict[str, Any]) -> Any:
        return arrays[node[ARRAY]] if ARRAY in node else objects.from_data(node[OBJECTS]) if OBJECTS in node else node

    return json.loads(text, object_hook=decode)


def pack_supports(supports: Mapping[str, Sequence[Support]]) -> dict[str, Array]:
    return {name: np.array(elements, dtype=float).reshape(-1, 4) for name, elements in supports.items()}


def unpack_supports(packed: dict[str, Array]) -> dict[str, list[Support]]:
    return {
        name: [Support(low, high, bool(periodic), bool(integer)) for low, high, periodic, integer in rows.tolist()]
        for name, rows in packed.items()
    }


def require_known_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise ModelError(
            f"{path} was written by a newer mcmc_infer, in format {found}. Version {__version__} reads formats up to "
            f"{newest}. Upgrade with: pip install --upgrade mcmc-infer"
        )


def as_path(path: Any, argument: str) -> Path:
    """An absolute path, which stays good if a simulator changes the working directory."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise ModelError(f"{argument} takes the name of a file, not {path!r}.")
    resolved = Path(path).expanduser().resolve()
    if resolved.is_dir():
        raise ModelError(f"{argument} takes the name of a file, and {resolved} is a directory.")
    return resolved


def rebuild(kind: Any, stored: dict[str, Any]) -> Any:
    """A dataclass from another version's fields. Those added since must have defaults."""
    return kind(**{field.name: stored[field.name] for field in dataclasses.fields(kind) if field.name in stored})
