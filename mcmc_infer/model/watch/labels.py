"""Whether pandas or xarray pairs two arrays by labels that do not mean the same rows."""

import itertools
from collections.abc import Iterator
from typing import Any

from mcmc_infer.model.watch.operation import Operation, library_of, users_line

NAMES_LABELS = ("getitem", "concat", "merge", "join", "align", "reindex", "reindex_like", "map", "sel", "groupby")
SELECTIONS = ("getitem", "head", "query", "drop", "dropna", "sel", "isel")


class Pairings:
    """Remembers the index from which the function selected each shorter one."""

    def __init__(self) -> None:
        self._before_dropna: dict[Any, Any] = {}
        self._before_selection: dict[Any, Any] = {}

    def see(self, operation: Operation) -> None:
        if operation.name not in SELECTIONS or operation.kwargs.get("ignore_index") or not operation.args:
            return
        source = operation.args[0]
        source = source if is_labelled(source) else getattr(source, "obj", None)  # that of .loc or .iloc
        for whole, part in paired_indexes([source, operation.result], from_last=False):
            for known in [self._before_selection, *[self._before_dropna] * (operation.name == "dropna")]:
                known[_key(part)] = known.get(_key(whole), whole)

    def mismatch(self, operation: Operation) -> str:
        """What is wrong with the labels that an operation pairs, or "" if nothing is."""
        pairs = is_labelled(operation.result) and operation.name not in NAMES_LABELS
        for indexes in paired_indexes(operation.arrays) if pairs else ():
            if reason := self._reason(*(self._before_dropna.get(_key(index), index) for index in indexes)):
                return f"two arrays are paired by label ({users_line()}), but {reason}"
        return ""

    def _reason(self, left: Any, right: Any) -> str:
        if left.nlevels != right.nlevels:
            return ""
        part, whole = (left, right) if (shared := left.isin(right)).all() else (right, left)
        if not part.isin(whole).all():
            return (
                f"their indexes share only {shared.sum():,} of {len(left):,} labels, and a sum silently skips the "
                "rest. Pair them by position, with .to_numpy(); or keep the shared labels, with "
                '.align(other, join="inner").'
            )
        # Labels that are all among the other's select from it, as in y[y > 0] - mu, unless they only count the rows.
        part = self._before_selection.get(_key(part), part)
        if not _counts_rows(part, whole) or whole.isin(part).all() or not part.isin(whole).all():
            return ""
        return (
            f"one index only numbers its rows {part.min()} to {part.max()}, as reset_index leaves it, and the other "
            f"has {len(whole):,} labels, so a sum silently skips the rest. Drop the same rows from both; or, if the "
            "labels do mean the same rows, select them, as x[y.index] does."
        )


def is_labelled(array: Any) -> bool:
    return hasattr(type(array), "iloc") or hasattr(type(array), "indexes")


def paired_indexes(arrays: list[Any], from_last: bool = True) -> Iterator[tuple[Any, Any]]:
    """The unequal indexes that pandas or xarray would align. pandas' arithmetic matches axes from the last."""
    for one, other in itertools.combinations(filter(is_labelled, arrays), 2):
        if hasattr(type(one), "iloc") and hasattr(type(other), "iloc"):
            step = -1 if from_last else 1
            pairs = list(zip(one.axes[::step], other.axes[::step], strict=False))
        elif library_of(one) == library_of(other):
            pairs = [(index, other.indexes[name]) for name, index in one.indexes.items() if name in other.indexes]
        else:
            continue
        yield from ((left, right) for left, right in pairs if not left.equals(right))


def _counts_rows(part: Any, whole: Any) -> bool:
    """Whether its labels are 0 to n - 1 in any order, or 1 to n where the other's start at 1 too."""
    if part.dtype.kind not in "iu" or whole.dtype.kind not in "iuf" or not len(part):
        return False
    return part.min() in (0, min(1, whole.min())) and part.nunique() == len(part) == part.max() - part.min() + 1


def _key(index: Any) -> tuple[Any, ...]:
    """Its length and a sample of its labels, by which it is known through arithmetic."""
    return len(index), *index[:: -1 - len(index) // 64]
