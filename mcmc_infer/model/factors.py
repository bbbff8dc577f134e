"""Factors: inputs of labels, which reach the user's functions as integer codes into a dimension's levels."""

import datetime
import numbers
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.coords import Axis, as_text
from mcmc_infer.distributions.arguments import first_position, read_dims
from mcmc_infer.errors import ModelError
from mcmc_infer.model.categories import is_missing, listed_categories

ISO_TIME = re.compile(r"\d{4}(-?Q\d|\D\d\d(\D\d\d)*)?")  # which sorts as text
# As pandas writes them.
QUARTER, PERIOD_END, UTC_OFFSET = map(re.compile, [r"-?Q(\d)", r"/\d{4}-.*", r".*:\d\d[+-]\d\d:\d\d"])


def read_coords(coords: Any) -> dict[str, Axis]:
    """The labels that the user listed for each dimension, in their order."""
    if not isinstance(coords, Mapping | None):
        raise ModelError(f"coords must be a dict of labels, such as {{'county': ['Aitkin', 'Anoka']}}, not {coords!r}.")
    axes = {}
    for dim, listed in (coords or {}).items():
        read_dims([dim], "coords")
        role = f"coords[{dim!r}]"
        distinct, codes = _factorize(listed, role)
        if codes.ndim != 1:
            raise ModelError(f"{role} must list the labels in order, as ['Aitkin', 'Anoka'] or range(3) does.")
        if len(distinct) < len(codes):
            repeated = as_text(distinct)[np.bincount(codes).argmax()]
            raise ModelError(f"{role} lists {repeated!r} more than once. Give each label once.")
        axes[dim] = _axis(distinct[codes], role)
    return axes


def levels_of(column: Any, role: str) -> Axis:
    """A categorical's own categories, and otherwise the distinct values, sorted."""
    if (listed := listed_categories(column)) is not None:
        distinct, codes = _factorize(listed, role)
        return _axis(distinct[codes], role)
    return _axis(_factorize(column, role)[0], role)


def encode(column: Any, axis: Axis, role: str) -> Array:
    """The position among the levels of each label."""
    distinct, codes, positions = _match(column, axis, role)
    if (unknown := (positions < 0)[codes]).any():
        index, position = first_position(unknown)
        raise ModelError(
            f"{role}{position} is {as_text(distinct)[codes[index]]!r}, which is not among the labels of that "
            f"dimension: {axis.describe()}. Fix it, or add it to coords=."
        )
    codes = np.asarray(positions[codes])
    codes.flags.writeable = False
    return codes


def with_new_levels(column: Any, axis: Axis, role: str) -> Axis:
    """The levels, followed by the column's other labels."""
    distinct, _, positions = _match(column, axis, role)
    if not len(new := distinct[positions < 0]):
        return axis
    alike = new.dtype.kind == axis.labels.dtype.kind or {new.dtype.kind, axis.labels.dtype.kind} == {"i", "f"}
    return Axis(np.concatenate([axis.labels, new]) if alike else np.array(axis.texts + as_text(new)))


def require_same_order(value: Any, axes: Mapping[str, Axis], role: str) -> None:
    """Refuse a pandas object that is indexed by a dimension's labels in another order: we pair by position."""
    for index in getattr(value, "axes", ()) if hasattr(type(value), "iloc") else ():
        for dim, axis in axes.items():
            # Unnamed integers may only number the rows.
            if len(index) == len(axis.texts) and (index.name == dim or index.dtype.kind not in "iu"):
                with suppress(ModelError):
                    codes = encode(index, axis, role)
                    if len(set(codes)) == len(codes) and (np.diff(codes) != 1).any():
                        break
        else:
            continue
        raise ModelError(
            f"{role} is indexed by the labels of {dim!r}, but not in their order: {axis.describe()}. Put it in "
            "that order with .loc[...], or pair by position with .to_numpy()."
        )


def require_times(column: Any, axis: Axis, dim: str, may_be_uneven: bool) -> None:
    """Refuse levels that a series would take for equal steps of time, where they are sorted names or have gaps."""
    labels = _as_instants(axis.labels)
    fix = f"List every time in order, with or without rows, as coords={{{dim!r}: [...]}}."
    if labels.dtype.kind in "ifM":
        steps = np.diff(labels).astype(float)
        if not may_be_uneven and (gaps := np.abs(steps) > 1.5 * np.abs(steps).min(initial=np.inf)).any():
            before, after = axis.texts[gaps.argmax() :][:2]
            raise ModelError(f"it takes a step for each {dim!r}, which jumps from {before} to {after}. {fix}")
    elif axis.texts == sorted(axis.texts) and not getattr(getattr(column, "dtype", None), "ordered", False):
        first_rows = np.unique(encode(column, axis, dim), return_index=True)[1]
        if (np.diff(first_rows) < 0).any() and not all(map(ISO_TIME.fullmatch, axis.texts)):
            raise ModelError(f"the levels of {dim!r} are text, so its times would run {axis.describe()}. {fix}")


def _as_instants(labels: Array) -> Array:
    """Periods, times with a zone and ISO dates, which are kept as text, as times in UTC. Other labels as they are."""
    if labels.dtype.kind != "U" or not all(map(ISO_TIME.match, labels)):
        return labels
    import pandas as pd

    starts = [QUARTER.sub(lambda found: f"-{3 * int(found[1]):02}", PERIOD_END.sub("", text)) for text in labels]
    times = pd.to_datetime(starts, utc=True, format="mixed", errors="coerce")
    return labels if times.hasnans else times.tz_localize(None).to_numpy()


def _axis(labels: Array, role: str) -> Axis:
    axis = Axis(labels)
    if len(axis.positions) < len(labels):
        twice = next(text for at, text in enumerate(axis.texts) if axis.positions[text] != at)
        raise ModelError(f"{role} holds {twice!r} in two types, such as text and number. Convert all to one.")
    return axis


def _match(column: Any, axis: Axis, role: str) -> tuple[Array, Array, Array]:
    """The column's distinct labels, the codes into those, and their positions among the levels, or -1."""
    distinct, codes = _factorize(column, role)
    if distinct.dtype.kind == "i" and axis.labels.dtype.kind != "f" and not axis.has_integers:  # codes already
        if len(wrong := distinct[(distinct < 0) | (distinct >= len(axis.texts))]):
            raise ModelError(
                f"{role} holds {wrong[0]}, which is neither a label nor a position from 0 to {len(axis.texts) - 1}. "
                f"The labels are {axis.describe()}."
            )
        return distinct, codes, distinct
    if axis.labels.dtype.kind == "M" and distinct.dtype.kind == "U":
        with suppress(ValueError):
            distinct = distinct.astype("datetime64")
    texts = as_text(distinct)
    if all(map(UTC_OFFSET.fullmatch, [*axis.texts, *texts])):  # one instant is one level in any zone
        axis, texts = Axis(_as_instants(axis.labels)), as_text(_as_instants(distinct))
    return distinct, codes, np.array([axis.positions.get(text, -1) for text in texts])


def _factorize(column: Any, role: str) -> tuple[Array, Array]:
    """The distinct labels, sorted, and the index of each entry among them."""
    try:
        array = np.asarray(column) if hasattr(column, "__array__") else np.array(_listed(column), dtype=object)
        if array.dtype.kind in "OT":
            seen: dict[Any, int] = {}
            codes = np.array([seen.setdefault(item, len(seen)) for item in array.flat], dtype=np.int64)
            items = list(seen)
            gaps = np.array(list(map(is_missing, items)), dtype=bool)
        else:
            distinct, codes = np.unique(array, return_inverse=True)
            items, gaps = list(distinct), distinct != distinct
    except (TypeError, ValueError):
        raise ModelError(f"{role} must hold labels, such as strings, integers or dates.") from None
    if not array.size:
        raise ModelError(f"{role} is empty.")
    codes = codes.reshape(array.shape)
    if (missing := gaps[codes] | (np.ma.getmaskarray(column) if hasattr(column, "filled") else False)).any():
        raise ModelError(
            f"{role}{first_position(missing)[1]} is missing ({missing.sum()} in all). Drop that row, or give it a "
            "label of its own."
        )
    try:
        order = sorted(range(len(items)), key=items.__getitem__)
    except TypeError:
        order = sorted(range(len(items)), key=lambda at: str(items[at]))
    return _typed([items[at] for at in order]), np.asarray(np.argsort(order)[codes])


def _listed(column: Any) -> Any:
    return column if np.isscalar(column) or not np.iterable(column) or isinstance(column, set) else list(column)


def _typed(items: list[Any]) -> Array:
    """An array of booleans, integers, floats or dates if all are such, and otherwise of text."""

    def all_are(*kinds: Any) -> bool:
        return all(isinstance(item, kinds) and not isinstance(item, np.timedelta64) for item in items)

    if all_are(bool, np.bool_):
        return np.array(items, dtype=bool)
    if all_are(numbers.Real):
        # Through text, so that a float32's 0.1 stays 0.1. A column of integers turns to floats once it has had a gap.
        floats = np.array([float(str(item)) if isinstance(item, np.floating) else float(item) for item in items])
        if not np.isfinite(floats).all() or (floats % 1).any():
            return floats
        if np.abs(floats).max() < 2**63:
            return np.array(list(map(int, items)), dtype=np.int64)
    elif all_are(np.datetime64, datetime.date) and not any(getattr(item, "tzinfo", None) for item in items):
        dates = np.array(
            [item.isoformat() if isinstance(item, datetime.date) else item for item in items], "datetime64"
        )
        return np.array(as_text(dates), "datetime64")
    texts = (item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items)
    # No file can hold a NUL or half a surrogate pair.
    return np.array([text.replace("\0", r"\x00").encode(errors="backslashreplace").decode() for text in texts])
