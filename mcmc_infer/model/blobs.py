"""Blobs: whatever a likelihood returns after its value, in any of the forms that emcee reads."""

import copy
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions import units
from mcmc_infer.errors import ModelError

# Among a batch's values, a column of empty lists. A call puts each point's blobs in its list, however the batch is cut.
SLOTS = "\0blobs"
NUMBERS = "biufc"


class Blobs:
    """Parts a function's results into its value and its blobs.

    `dtype` is emcee's `blobs_dtype`, whose fields also name the blobs. With `by_rows`, a vectorised result may be
    emcee's, with a row for each point. Otherwise it is a tuple of batches.
    """

    def __init__(self, names: Any = None, dtype: Any = None, by_rows: bool = False) -> None:
        try:
            self.dtype = None if dtype is None else np.dtype(dtype)
        except (TypeError, ValueError):
            raise ModelError(f'blobs_dtype must be a NumPy dtype, such as [("mass", float)], not {dtype!r}.') from None
        if names is None:
            names = () if self.dtype is None else self.dtype.names or ()
        names = [names] if isinstance(names, str) else list(names) if np.iterable(names) else None
        if names is None or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise ModelError('blobs must list different names, such as ["mass", "spectrum"], in the order returned.')
        self.names: list[str] = names
        self.by_rows = by_rows

    def of_point(self, result: Any, slot: list[Any] | None = None) -> Any:
        """The value in one point's result. Its blobs go in `slot`."""
        value, blobs = self._split(result)
        if slot == [] and len(blobs):
            slot += self._read(blobs)
        return value

    def of_batch(self, result: Any, slots: Array | None = None) -> Any:
        """The values in a vectorised result. Each point's blobs go in its slot."""
        rows: Any = ()
        if not self.by_rows or (isinstance(result, tuple) and not isinstance(result[0], tuple | float)):
            value, columns = self._split(result)
            if slots is not None and len(columns):
                rows = zip(*(_spread(column, len(slots)) for column in columns), strict=True)
        elif isinstance(result, list | tuple) or getattr(getattr(result, "dtype", None), "kind", "") in ("O", "V"):
            whole = [tuple(x) if isinstance(x, list | tuple | np.void) or np.ndim(x) else (x,) for x in result]
            value, rows = [row[0] for row in whole], [row[1:] for row in whole]
        elif np.ndim(result) > 1:
            value, rows = getattr(result, "iloc", result)[:, 0], () if slots is None else np.asarray(result)[:, 1:]
        else:
            value = result
        for slot, row in zip(() if slots is None else slots, rows, strict=False):
            slot[:] = slot or self._read(row)
        return value

    def _split(self, result: Any) -> tuple[Any, Sequence[Any]]:
        if isinstance(result, Mapping):  # a distribution for each data set
            parts = {key: self._split(part) for key, part in result.items()}
            return {key: part[0] for key, part in parts.items()}, [x for part in parts.values() for x in part[1]]
        # A list or an array of numbers may be terms that were never summed, unless the blobs are named.
        listed = isinstance(result, list) or (self.by_rows and type(result) is np.ndarray and result.ndim == 1)
        if (isinstance(result, tuple) and result) or (listed and len(result) > 1 and self._holds_blobs(result)):
            return result[0], result[1:]
        return result, ()

    def _holds_blobs(self, items: Any) -> bool:
        declared = bool(self.names) or self.dtype is not None
        return declared or any(item is None or isinstance(item, str | bytes | Mapping) for item in items)

    def _read(self, blobs: Sequence[Any]) -> list[Any]:
        """Copies of one point's blobs, in their types. One sequence stands for as many blobs as there are names."""
        if len(blobs) == 1 < len(self.names):
            (only,) = blobs
            if isinstance(only, Mapping) and only.keys() >= set(self.names):
                blobs = [only[name] for name in self.names]
            elif isinstance(only, list | tuple | np.void) or np.ndim(only):
                blobs = list(only) if len(only) == len(self.names) else blobs
        fields = self.dtype is not None and self.dtype.names
        kinds = [self.dtype[name].base for name in fields] if fields else [self.dtype] * len(blobs)  # type: ignore[index]
        return [_own(blob, kinds[at] if at < len(kinds) else None) for at, blob in enumerate(blobs)]


def _spread(column: Any, count: int) -> Sequence[Any]:
    """A vectorised function's blob for each point. One that has no batch axis is every point's."""
    if isinstance(column, Mapping):
        return [dict(zip(column, row, strict=True)) for row in zip(*(_spread(x, count) for x in column.values()))]  # noqa: B905
    batch = isinstance(column, list | tuple) or np.ndim(column)
    return list(getattr(column, "values", column)) if batch and len(column) == count else [column] * count


def _own(blob: Any, dtype: Any) -> Any:
    """A copy, since the function may fill the same buffer at its next call. Numbers become NumPy's, without units."""
    if blob is None or (dtype is None and isinstance(blob, float | int | str)):
        return blob
    if dtype is not None and dtype.kind != "O":
        return np.array(units.split(blob)[0], dtype)[()]
    if isinstance(blob, list | tuple) or hasattr(blob, "__array__"):
        with suppress(TypeError, ValueError):  # ragged, or in several units
            numbers = units.split(blob)[0]
            if (array := np.array(numbers)).dtype.kind in NUMBERS:
                return (np.where(numbers.mask, np.nan, array) if np.ma.is_masked(numbers) else array)[()]
    try:
        return copy.deepcopy(blob)
    except Exception:  # it holds a file, a lock or the like
        return blob


def by_name(blobs: Array, names: Sequence[str], taken: Collection[str]) -> dict[str, Array]:
    """From each draw's list of blobs, or None, an array for each blob. Those past `names` are blob_k."""
    rows = [row or () for row in blobs.ravel()]
    found = {}
    for at in range(max([len(names), *map(len, rows)])):
        name = names[at] if at < len(names) else f"blob_{at}"
        while at >= len(names) and (name in taken or name in names):
            name += "_"
        column = _stack([row[at] if at < len(row) else None for row in rows])
        found[name] = column.reshape(*blobs.shape, *column.shape[1:])
    return found


def _stack(items: list[Any]) -> Array:
    """Numbers of one shape as one array, with NaN for None. Text as text, and anything else as objects."""
    present = [item for item in items if item is not None]
    if present and all(isinstance(x, float | int | complex | str | bytes | np.ndarray | np.generic) for x in present):
        arrays = map(np.asarray, present)
        forms = {(x.shape, "f" if x.dtype.kind in NUMBERS else x.dtype.kind) for x in arrays}
        shape, kind = forms.pop()
        if not forms and (kind == "f" or (kind in "USMm" and len(present) == len(items))):
            missing = np.full(shape, np.nan)
            return np.array([missing if item is None else item for item in items])
    return np.fromiter(items, object, len(items))
