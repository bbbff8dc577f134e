"""What a model's functions receive beside its parameters: inputs, the codes of factors, and fixed parameters."""

import difflib
import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sized
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.coords import Axis, Coords
from mcmc_infer.distributions import units
from mcmc_infer.distributions.arguments import read_dims
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.series import Series
from mcmc_infer.errors import ModelError
from mcmc_infer.model import factors
from mcmc_infer.model.functions import canonical, find_name


class Table(dict[str, Any]):
    """The columns of a data frame. Unlike other inputs, each is read only if a function asks for it."""


class NewFactorError(Exception):
    """A prior's dimension is named after an input that was not yet read as a factor. The argument is that name."""


def as_mapping(inputs: Any) -> Any:
    """The columns of a pandas or polars data frame, copied. Anything else stays as it is."""
    if not hasattr(type(inputs), "columns"):
        return inputs
    frame = inputs.clone() if hasattr(inputs, "clone") else inputs.copy()
    frame = frame.collect() if hasattr(type(frame), "collect") else frame
    if repeated := [name for name, count in Counter(frame.columns).items() if isinstance(name, str) and count > 1]:
        raise ModelError(f"The data frame has more than one column named {repeated[0]!r}. Drop or rename all but one.")
    table = Table({name: frame[name] for name in frame.columns if isinstance(name, str)})
    for name in getattr(getattr(frame, "index", None), "names", ()):  # as groupby and set_index leave them
        if isinstance(name, str):
            table.setdefault(name, frame.index.get_level_values(name))
    return table


def arguments_of(functions: Any) -> set[str]:
    """The names that the functions, in nested lists and dicts, ask for."""
    if isinstance(functions, list | Mapping):
        return set().union(*map(arguments_of, functions.values() if isinstance(functions, Mapping) else functions))
    with suppress(TypeError, ValueError):
        return set(inspect.signature(functions).parameters)
    return set()


def columns_asked_for(
    table: Table, asked: Collection[str], taken: Collection[str], nearest: bool = True
) -> dict[str, Any]:
    """The columns of those names, unless they are `taken`. For a misspelt name the nearest, which the error offers."""
    names = {canonical(name): name for name in table}
    wanted = set(asked) - {*map(canonical, taken), "data"}
    for name in wanted - names.keys() if nearest else ():
        wanted.update(difflib.get_close_matches(name, names.keys() - {*taken}, 1, 0.8))
    return {name: table[name] for spelling, name in names.items() if spelling in wanted}


def match_inputs(new: Any, old: Mapping[str, Any], needed: Collection[str]) -> dict[str, Any]:
    """The `new` inputs by the names of the `old`. A data frame may have other columns too."""
    if not isinstance(new, Mapping) or (new and not old):
        raise ModelError(
            'New inputs replace named ones, as in inputs={"x": new_x}. The model must name them too: '
            'Model(..., likelihood=lambda b, x: ..., inputs={"x": x}).'
        )
    if isinstance(new, Table):
        new = columns_asked_for(new, [*map(canonical, old)], (), nearest=False) or new
    named = {find_name(name, old, "inputs sets"): value for name, value in new.items()}
    if isinstance(old, Table) and (left := [name for name in needed if name in old and name not in named]):
        rows = {
            len(value)
            for name, value in named.items()
            if name in needed and isinstance(value, Sized) and not isinstance(value, str)
        }
        if rows := rows - {1, len(old[left[0]])}:
            raise ModelError(f"The new inputs have {rows.pop():,} rows, so they need the column {left[0]!r} too.")
    return named


class Dimensions:
    """Finds the labels of each dimension as the priors name them: from `coords`, or from the input of that name."""

    def __init__(self, coords: Any, dims: Any, inputs: Mapping[str, Any], quantities: Collection[str]) -> None:
        if not isinstance(dims, Mapping | None):
            raise ModelError(f"dims must be a dict by quantity, such as {{'effect': 'county'}}, not {dims!r}.")
        self.inputs, self.listed = inputs, factors.read_coords(coords)
        self.declared = {
            find_name(name, quantities, "dims names"): read_dims(own, f"dims[{name!r}]")
            for name, own in (dims or {}).items()
        }
        self.coords, self.codes = Coords(self.listed), dict[str, Array]()
        for dim in dict.fromkeys(itertools.chain(self.listed, *self.declared.values())):
            if dim in inputs:
                self.add_factor(dim)

    def add_factor(self, dim: str) -> None:
        column, role = self.inputs[dim], f"inputs[{dim!r}]"
        self.coords.axes[dim] = self.listed.get(dim) or factors.levels_of(column, role)
        self.codes[dim] = factors.encode(column, self.coords.axes[dim], role)

    def sized(self, name: str, prior: Distribution) -> Distribution:
        """The prior with the shape that its dimensions give it."""
        if not (dims := prior.dims or self.declared.get(name)):
            return prior
        if new := [dim for dim in dims if dim in self.inputs and dim not in self.coords]:
            raise NewFactorError(new[0])
        shape = self.label(name, dims, prior.value_shape())
        if prior.shape not in (None, shape):
            raise ModelError(f"its dims {dims} give it the shape {shape}, not shape={prior.shape}. Leave shape= out.")
        if isinstance(prior, Series) and dims[-1] in self.codes and dims[-1] not in self.listed:
            uneven = prior.event_shape() != (1,)  # it has arguments for each time
            factors.require_times(self.inputs[dims[-1]], self.coords.axes[dims[-1]], dims[-1], uneven)
        for argument in prior.labelled:
            factors.require_same_order(argument, {dim: self.coords.axes[dim] for dim in dims}, "an argument")
        return prior.replace(prior.arguments, shape)

    def label(self, name: str, dims: tuple[str, ...], own: tuple[int, ...]) -> tuple[int, ...]:
        """Name the axes of a quantity whose values have the shape `own`, and return the shape that they stand for."""
        if len(own) > len(dims):
            raise ModelError(f"its values have the shape {own}, so dims must name {len(own)} axes, not {dims}.")
        for dim, length in zip(dims, [None] * (len(dims) - len(own)) + list(own), strict=True):
            if dim not in self.coords and length is None:
                near = difflib.get_close_matches(dim, [*self.inputs, *self.coords], n=1)
                raise ModelError(
                    f"nothing gives the labels of {dim!r}. Add an input of that name, or coords={{{dim!r}: [...]}}."
                    + (f" Did you mean {near[0]!r}?" if near else "")
                )
            axis = self.coords.axes.setdefault(dim, Axis(np.arange(length or 0)))
            if length not in (None, 1, len(axis.texts)):
                raise ModelError(
                    f"it is given {length:,} values along {dim!r}, which has {len(axis.texts):,} labels. Give one for "
                    f"each, in the order {axis.describe()}."
                )
        self.coords.dims[name] = dims
        shape = self.coords.shape(name)
        commas = sum(any("," in text for text in self.coords.axes[dim].texts) for dim in dims)
        if commas > 1 and len(set(names := self.coords.elements(name, shape))) < len(names):
            raise ModelError("the commas in its labels give two elements one name. Replace them.")
        return shape

    def label_derived(self, name: str, evaluate: Callable[[], Array]) -> None:
        """Name the axes of a derived quantity, if `dims` does. It is evaluated only to refuse a wrong shape early."""
        if dims := self.declared.get(name):
            own: tuple[int, ...] = ()
            with suppress(Exception):  # it need not work at points of our choosing
                own = evaluate().shape[1:]
            try:
                self.label(name, dims, own)
            except ModelError as error:
                raise ModelError(f"derived[{name!r}]: {error}") from None

    def require_clear_order(self, asked: Collection[str], by_priors: Collection[str], data: Any) -> None:
        """Refuse what may pair values with the wrong labels. `asked` names what the density's functions read."""
        for dim, codes in self.codes.items():
            unused = dim not in self.listed and canonical(dim) not in asked
            if unused and (np.diff(np.unique(codes, return_index=True)[1]) < 0).any():
                raise ModelError(
                    f"No function asks for the input {dim!r}, whose levels are not in the order of its rows, so the "
                    f"labels could land on the wrong elements. Index with it, as in lambda a, {dim}: a[{dim}], or "
                    f"state the order with coords={{{dim!r}: [...]}}."
                )
        # Where a factor has one row for each level, what the likelihood reads is in the order of those rows.
        axes = self.coords.axes
        by_rows = {dim for dim, codes in self.codes.items() if dim in asked and len(axes[dim].texts) == codes.size}
        others = {dim: axis for dim, axis in axes.items() if dim not in by_rows}
        for name, value in self.inputs.items():
            if name in asked and name not in axes:
                factors.require_same_order(value, axes if name in by_priors else others, f"inputs[{name!r}]")
        for part in data.values() if isinstance(data, Mapping) else [data]:
            factors.require_same_order(part, others, "data")


def is_value(prior: Any) -> bool:
    """Whether a prior is a number or an array. A tuple is not, since it may be meant as bounds."""
    return isinstance(prior, Number | list) or (hasattr(type(prior), "__array__") and not callable(prior))


def fixed_values(priors: Mapping[str, Any], dimensions: Dimensions) -> Iterator[tuple[str, Any]]:
    """Each fixed parameter's name and value, as its functions receive it."""
    for name, prior in priors.items():
        if not is_value(prior):
            continue
        try:
            value = np.array(units.plain(prior, "its value"))
            if value.dtype.kind not in "fiub" or not value.size or np.isnan(value).any() or np.ma.is_masked(prior):
                raise ModelError(f"a parameter is fixed by a real number or an array of them, not by {prior!r}.")
            if dims := dimensions.declared.get(name):
                value = np.broadcast_to(value, dimensions.label(name, dims, value.shape))
            factors.require_same_order(prior, dimensions.coords.axes, "its value")
        except ValueError as error:
            raise ModelError(f"The prior of {name}: {error}") from None
        value = value.astype(float if value.dtype.kind == "f" else np.int64)
        value.flags.writeable = False
        yield name, value if value.ndim else value[()] if value.dtype.kind == "f" else value.item()


def like_parameter(name: str, value: Any, example: Any, labelled: bool) -> Any:
    """A value that fixes a parameter, with the shape and the kind of number that its functions are used to."""
    numbers = np.asanyarray(units.plain(value, f"The value of {name}"))
    if np.asarray(example).dtype.kind == "f" and numbers.dtype.kind in "iub":
        value = value * 1.0 if hasattr(value, "iloc") else numbers * 1.0
    if labelled or numbers.shape == np.shape(example):
        return value
    if numbers.ndim:
        raise ModelError(f"{name} has the shape {np.shape(example)}, so an array of {numbers.shape} cannot fix it.")
    return np.full(np.shape(example), value)
