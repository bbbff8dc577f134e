"""Missing categories, which no arithmetic would show: their code of -1 indexes the last group, and == is just false."""

import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import first_position
from mcmc_infer.errors import ModelError
from mcmc_infer.introspection import code_objects, referents, variables_of
from mcmc_infer.model.space import Values

FIX = "Drop that row, mask its observation, or give it a category of its own."
DEPTH = 4  # of the functions and containers through which a stored column is sought
MOST_MEMBERS = 1000  # looked at in one container
ACCESSORS = frozenset({"cat", "codes", "categories"})
# A function that uses one of these knows that values are missing.
HANDLERS = frozenset({"isna", "notna", "isnull", "notnull", "fillna", "dropna", "is_null", "is_not_null", "fill_null"})


class Gaps(NamedTuple):
    """A stored column in which some categories are, or may be, missing."""

    label: str
    missing: Array
    groups: int  # how many there are without the missing one
    coded: bool  # whether it is only integers, in which -1 may be meant

    def error(self, wrong: Array) -> ModelError:
        where = f"{self.label}{first_position(wrong)[1]}"
        what = "-1, the code of a missing category, and so indexes the last group" if self.coded else "missing"
        return ModelError(f"{where} is {what} ({wrong.sum()} in all). {FIX}")


def is_categorical(value: Any) -> bool:
    """Whether it is a categorical column of pandas or polars."""
    return type(getattr(value, "dtype", None)).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def listed_categories(value: Any) -> Any:
    """Those of a pandas categorical or a polars `Enum`, or None. A polars categorical has no order of its own."""
    return value.dtype.categories if is_categorical(value) and type(value.dtype).__name__ != "Categorical" else None


def asks_for_codes(inputs: Mapping[str, Any], functions: Any) -> bool:
    """Whether the functions use categorical inputs as such. If not, categories that are numbers are read as numbers."""
    return any(map(is_categorical, inputs.values())) and not ACCESSORS.isdisjoint(_vocabulary(functions))


def is_ordinal_outcome(data: Any, likelihood: Any) -> bool:
    """Whether the data are a categorical for an ordinal family, so that even categories 1 to 5 stand for 0 to 4."""
    ordered = is_categorical(data) and getattr(data.dtype, "ordered", False)
    return ordered and not _vocabulary(likelihood).isdisjoint({"OrderedLogistic", "OrderedProbit"})


def with_categories_of(old: Any, new: Any, label: str) -> Any:
    """A new pandas categorical whose codes mean what those of the old one did."""
    if not (is_categorical(old) and is_categorical(new) and hasattr(old, "isna") and hasattr(new, "isna")):
        return new
    if unknown := [level for level in new.dropna().unique() if level not in old.dtype.categories]:
        raise ModelError(f"{label} has the category {unknown[0]!r}, which the model was not fitted to.")
    return getattr(new, "cat", new).set_categories(old.dtype.categories)


def refuse_missing(inputs: Mapping[str, Any], functions: Any, observed: Iterable[Array]) -> None:
    """Refuse a missing category in an input, or in a table's column that a function names, unless its row is masked."""
    found = [(key, gaps) for name, value in inputs.items() for key, gaps in _gaps(f"inputs[{name!r}]", name, value)]
    if not (found := [(key, gaps) for key, gaps in found if not gaps.coded]):
        return
    words = _vocabulary(functions)
    for key, gaps in found if not words & HANDLERS else ():
        rows = [seen for seen in observed if seen.shape == gaps.missing.shape]
        wrong = gaps.missing & np.any(rows, axis=0) if rows else gaps.missing
        if key in words and wrong.any():
            raise gaps.error(wrong)


def refuse_missing_index(
    inputs: Mapping[Any, Any], functions: Any, values: Values, evaluate: Callable[[Values], Array], role: str = "inputs"
) -> None:
    """Refuse a missing category's code that indexes a parameter, if the choice of group changes what `evaluate` gives.

    Nothing is called unless a stored column could hold such a code. A -1 that is a number, that has a group to
    itself, or whose row is masked or overruled, passes.
    """
    stored = [*((f"{role}[{name!r}]", value) for name, value in inputs.items()), *_variables(functions)]
    suspects = [gaps for label, value in stored for _, gaps in _gaps(label, None, value)]
    if not suspects:
        return
    results, used = [], list[Gaps]()
    for group in (-1, 0):
        kind = _redirecting(suspects, group, used)
        try:
            with np.errstate(all="ignore"):
                results.append(evaluate({name: value.view(kind) for name, value in values.items()}))
        except Exception:  # a run reports its own failures
            return
        if not used:
            return
    if not np.array_equal(results[0], results[1], equal_nan=True):
        raise used[0].error(used[0].missing)


def _redirecting(suspects: list[Gaps], group: int, used: list[Gaps]) -> type[Array]:
    """An array that sends the missing codes of an index to `group`, and notes in `used` whose they were."""

    def redirect(key: Any, length: int) -> Any:
        codes = np.asarray(key) if isinstance(key, list) or hasattr(key, "__array__") else np.zeros(0)
        for gaps in suspects if codes.dtype.kind == "i" else ():
            if gaps.groups == length and np.array_equal(codes.ravel() == -1, gaps.missing.ravel()):
                used.append(gaps)
                return np.where(codes == -1, group, codes)
        return key

    class Redirected(np.ndarray):
        def __getitem__(self, key: Any) -> Any:
            keys = list(key) if isinstance(key, tuple) else [key]
            axes = [at for at, part in enumerate(keys) if part is not None]
            dots = next((axis for axis, at in enumerate(axes) if keys[at] is ...), len(axes))
            for axis, at in enumerate(axes[: self.ndim + 1]):
                if axis != dots and axis < self.ndim + (axis > dots):
                    keys[at] = redirect(keys[at], self.shape[axis if axis < dots else axis - len(axes)])
            return super().__getitem__(tuple(keys))

        def take(self, indices: Any, axis: Any = None, *rest: Any, **options: Any) -> Any:
            length = self.size if axis is None else self.shape[axis]
            return super().take(redirect(indices, length), axis, *rest, **options)

        def __array_function__(self, *call: Any) -> Any:  # type: ignore[override]
            result = super().__array_function__(*call)
            return result.view(Redirected) if type(result) is np.ndarray and result.dtype.kind == "f" else result

    return Redirected


def _gaps(label: str, key: Any, value: Any, depth: int = 2) -> Iterator[tuple[Any, Gaps]]:
    """Those of a column, or of each column of a table or dict, with the key by which a function would ask for it."""
    if hasattr(type(value), "columns") or isinstance(value, dict):
        names = list(value if isinstance(value, dict) else value.columns) if hasattr(value, "__len__") and depth else []
        for name in names[:MOST_MEMBERS]:
            yield from _gaps(f"{label}[{name!r}]", name, value[name], depth - 1)
        return
    if isinstance(value, list | tuple):
        column = np.array(value, dtype=object) if all(map(_is_label, value)) else np.zeros(0)
        column = np.array(value) if all(isinstance(item, int | np.integer) for item in value) else column
    elif isinstance(value, np.ndarray):
        column = np.asarray(value)
    elif any(hasattr(type(value), method) for method in ("isna", "null_count")) and hasattr(value, "dtype"):
        gaps = value.isna().any() if hasattr(value, "isna") else value.null_count()
        if not (gaps or "int" in str(value.dtype).lower()):  # which spares a loop over every label
            return
        column = np.asarray(value, dtype=object if is_categorical(value) else None)
    else:
        return
    if column.dtype.kind == "i" and column.size and column.min() == -1 and (column == 0).any():
        yield key, Gaps(label, column == -1, int(column.max()) + 1, True)
    elif column.dtype.kind == "O" and (is_categorical(value) or any(isinstance(item, str) for item in column.flat)):
        missing = np.array([is_missing(item) for item in column.flat]).reshape(column.shape)
        if missing.any():
            listed = hasattr(value, "isna") and is_categorical(value)
            groups = len(value.dtype.categories if listed else set(map(str, column[~missing])))
            yield key, Gaps(label, missing, groups, False)


def _is_label(item: Any) -> bool:
    return isinstance(item, str) or is_missing(item)


def is_missing(item: Any) -> bool:
    return (
        item is None
        or (isinstance(item, float | np.floating | np.datetime64) and item != item)
        or type(item).__name__ in ("NAType", "NaTType")
    )


def _functions(item: Any, depth: int = DEPTH) -> Iterator[types.FunctionType]:
    """The functions in nested containers, and the user's own that those can call."""
    near = referents(item)
    if isinstance(item, types.FunctionType):
        yield item
        near = [value for value in near if getattr(value, "__module__", None) == item.__module__]
    elif isinstance(item, dict | list):
        near = list(item.values() if isinstance(item, dict) else item)
    elif not near and callable(item) and not isinstance(item, type):
        near = [type(item).__call__]
    for member in near if depth else ():
        if callable(member) or isinstance(member, dict | list):
            yield from _functions(member, depth - 1)


def _variables(functions: Any) -> list[tuple[str, Any]]:
    return [named for function in _functions(functions) for named in variables_of(function).items()]


def _vocabulary(functions: Any) -> set[Any]:
    """The names, arguments and strings in the functions' source, and the strings that they read."""
    found = [value for _, value in _variables(functions)]
    words: set[Any] = set()
    for code in (code for function in _functions(functions) for code in code_objects(function.__code__)):
        found += code.co_consts
        words.update(code.co_names, code.co_varnames, *(one for one in code.co_consts if isinstance(one, tuple)))
    return words | {value for value in found if isinstance(value, str)}
