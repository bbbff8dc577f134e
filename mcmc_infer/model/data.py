"""Data and inputs as users hold them, turned into plain arrays of our own."""

import itertools
from collections.abc import Iterator, Sequence, ValuesView
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions import units
from mcmc_infer.distributions.arguments import first_position, without_gaps
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.discrete import Bernoulli, Categorical
from mcmc_infer.distributions.numerics import Variate
from mcmc_infer.distributions.ordinal import Ordinal
from mcmc_infer.errors import ModelError
from mcmc_infer.model.categories import is_categorical, listed_categories

OF_CATEGORIES = (Ordinal, Categorical, Bernoulli)


class Labels(NamedTuple):
    """How pandas or xarray names an array's elements. We pair elements by position, so the names must agree."""

    axes: list[Any]  # an index for each
    dimensions: tuple[Any, ...]


class DataSet(NamedTuple):
    label: str  # how errors name it
    values: Array  # NaN where masked
    observed: Array
    variate: Variate  # with a harmless value where masked
    labels: Labels
    unit: Any  # of astropy or pint, or None
    levels: Any = None  # the dtype of a categorical, if the values are its codes

    @classmethod
    def read(cls, data: Any, label: str, as_codes: bool = False) -> "DataSet":
        """A categorical of numbers is read as those, unless `as_codes`. Any other is read as its codes."""
        listed = listed_categories(data)
        if listed is not None and (as_codes or np.array(list(listed)).dtype.kind not in "fiub"):
            codes = data.to_physical().to_numpy() if hasattr(data, "to_physical") else getattr(data, "cat", data).codes
            codes = codes if (codes >= 0).all() else np.where(codes >= 0, codes, np.nan)
            return cls.read(codes, label)._replace(labels=labels_of(data), levels=data.dtype)
        numbers, unit = units.split(list(data) if isinstance(data, Iterator | ValuesView) else data)
        values, observed = _numbers(numbers, label)
        if unit is not None and units.cancels(unit):
            values, unit = np.asarray(units.convert(values, unit, None, label)), None
        if not observed.any():
            raise ModelError(f"{label} is empty or wholly masked. To sample the prior, leave the likelihood out.")
        _refuse_gaps(
            values,
            observed & ~np.isfinite(values),
            label,
            "Drop it, or mask it with np.ma.masked_invalid to leave it out.",
        )
        filled = np.where(observed, values, values[observed].flat[0]).astype(float)
        values = values if observed.all() else np.where(observed, values, np.nan)
        return cls(label, _frozen(values), observed, Variate(filled), labels_of(data), unit)

    def check_against(self, distribution: Distribution) -> None:
        """Refuse observations that the family could never produce, whatever its arguments."""
        value, family = self.variate.value, distribution.family
        if distribution.unit is not None:
            raise units.UnitError(
                f"{self.label} has no unit, but its {family} has the unit {units.describe(distribution.unit)}. "
                "Multiply the data by their unit."
            )
        if not distribution.normalised:
            raise ModelError(f"{family} is not normalised, so it cannot describe {self.label}. Use log_likelihood=.")
        self._check_categories(distribution)
        low, high = distribution.limits
        outside = (value <= low) | (value >= high) if distribution.open_limits else (value < low) | (value > high)
        ends = "()" if distribution.open_limits else "[]"
        for wrong, need in (
            (distribution.discrete & ~self.variate.whole, "whole numbers"),
            (outside, f"values in {ends[0]}{low:g}, {high:g}{ends[1]}"),
        ):
            if (wrong := wrong & self.observed).any():
                index, position = first_position(wrong)
                raise ModelError(
                    f"{self.label}{position} is {value[index]:g}, but {family} describes {need}. Fix the data, or "
                    "choose a family that can produce it."
                )
        event = tuple(range(-distribution.event_axes, 0))
        if (self.observed.any(axis=event) != self.observed.all(axis=event)).any():
            raise ModelError(f"{self.label}: {family} is over whole vectors or matrices, so mask all of one or none.")

    def _check_categories(self, distribution: Distribution) -> None:
        family, values = distribution.family, self.variate.value
        count = int(distribution.natural_support()[1]) + 1 if isinstance(distribution, OF_CATEGORIES) else 0
        needs = f"{count - 1} cutpoints give" if isinstance(distribution, Ordinal) else "its arguments give"
        if self.levels is None:
            if count and family != "Bernoulli" and values.min() >= 1 and values.max() == count:
                raise ModelError(
                    f"{self.label} runs up to {count}, but {family} numbers its categories from 0, and {needs} 0 to "
                    f"{count - 1}. If yours are numbered from 1, subtract 1."
                )
        elif not count:
            raise ModelError(f"{self.label} holds categories, but {family} describes numbers. Convert it first.")
        elif family != "Categorical" and not getattr(self.levels, "ordered", True):
            raise ModelError(
                f"{family} needs categories in an order, and those of {self.label} have none. State it with "
                "pd.Categorical(column, [lowest, ..., highest], ordered=True)."
            )
        elif count != len(self.levels.categories):
            raise ModelError(
                f"{self.label} has {len(self.levels.categories)} categories, but for {family} {needs} {count}."
            )

    def explain(self, distribution: Distribution, terms: Array) -> str:
        """Why the first of the terms that are not finite is so."""
        index, position = first_position(~np.isfinite(terms))
        value, found = self.values[index], f"{self.label}{position} = {self.values[index]}"
        low, high = (np.broadcast_to(bound, self.values.shape)[index] for bound in distribution.support())
        if distribution.family == "Multinomial":
            trials = np.broadcast_to(distribution.arguments["n"], terms.shape)[index]
            if value.sum() != trials:
                return f"{found} sums to {value.sum():g}, but Multinomial's n is {trials:g}. Fix one of the two."
        elif not distribution.event_axes and not distribution.periodic and (value < low or value > high):
            return f"{found} lies outside [{low:g}, {high:g}], the range of {distribution!r}. Fix one of the two."
        return f"{found} has log density {terms[index]} under {distribution!r}."


def labels_of(value: Any) -> Labels:
    if hasattr(type(value), "dims"):
        dimensions = tuple(value.dims)
        return Labels([value.indexes[name] for name in dimensions if name in value.indexes], dimensions)
    return Labels([value.index] if hasattr(type(value), "iloc") and hasattr(value, "index") else [], ())


def refuse_misaligned(labelled: Sequence[tuple[str, Labels]]) -> None:
    """Refuse the same labels in another order, which their library would pair by label and we by position."""
    for (name, one), (other_name, other) in itertools.combinations(labelled, 2):
        if one.dimensions != other.dimensions and set(one.dimensions) == set(other.dimensions):
            raise ModelError(
                f"{name} has dimensions {one.dimensions}, and {other_name} {other.dimensions}. Transpose one."
            )
        same_dimensions = one.dimensions == other.dimensions and len(one.axes) == len(other.axes)
        for left, right in zip(one.axes, other.axes, strict=True) if same_dimensions else ():
            if len(left) == len(right) and not left.equals(right) and set(left) == set(right):
                raise ModelError(
                    f"{name} and {other_name} have the same index in different orders, first at position "
                    f"{np.argmax(left != right)}. Pair by label with .sort_index(), or by position with .to_numpy()."
                )


def read_input(
    value: Any, label: str, gaps_allowed: bool, keep_mask: bool = False, keep_categories: bool = False
) -> Any:
    """Numbers become read-only arrays, wide enough not to overflow. Quantities keep their unit. The rest is kept."""
    value = list(value) if isinstance(value, Iterator) else value
    numbers, unit = units.split(value)
    if unit is not None:
        own = read_input(numbers, label, gaps_allowed)
        return units.attach(own.copy() if isinstance(own, np.ndarray) else own, unit)
    if isinstance(value, int | float) or not (isinstance(value, list | tuple | range) or hasattr(value, "__array__")):
        return value
    if (
        (keep_categories and is_categorical(value))
        or hasattr(value, "columns")
        or getattr(getattr(value, "dtype", None), "names", None)
    ):
        return value.clone() if hasattr(value, "clone") else value.copy()
    try:
        values, observed = _numbers(value, label, keep_booleans=True)
    except ModelError:
        return value
    if not values.size:
        raise ModelError(f"{label} is empty.")
    if not gaps_allowed:
        gaps = np.where(observed, np.isnan(values), not keep_mask)
        _refuse_gaps(values, gaps, label, "Drop that row, or mask its observation.")
    if observed.all():
        return _frozen(values) if values.ndim else values.item()
    values = _frozen(np.where(observed, values, np.nan))
    return np.ma.array(values, mask=~observed) if keep_mask else values


def in_place_of(old: Any, new: Any, label: str) -> Any:
    """A new input in the unit of the one that it replaces, which is also that of new plain numbers."""
    target = units.split(old)[1]
    if target is None:
        return new
    numbers, unit = units.split(new)
    numbers = np.asanyarray(numbers) if np.ndim(numbers) else numbers
    return units.attach(numbers if unit is None else units.convert(numbers, unit, target, label), target)


def _numbers(data: Any, label: str, keep_booleans: bool = False) -> tuple[Array, Array]:
    """A native int64, float64 or boolean copy, and which entries are not masked."""
    try:
        if isinstance(data, list | tuple) and any(hasattr(item, "filled") for item in data):
            data = np.ma.stack(data)  # np.array would drop the masks
        array = np.array(data)
        array = without_gaps(array) if array.dtype.kind == "O" else array
    except ValueError:
        raise ModelError(f"{label} has rows of unequal length. Give each as a data set of its own.") from None
    if array.dtype.kind == "c":
        raise ModelError(
            f"{label} is complex, and must hold real numbers. Take np.abs or .real of it, or give the real and "
            "imaginary parts as two data sets."
        )
    if array.dtype.kind not in "fiub":
        raise ModelError(
            f"{label} must hold real numbers, not values such as {array.flat[0] if array.size else data!r}. Convert "
            "it first: number any categories 0, 1, ... or make them a pandas categorical, and turn dates into "
            "elapsed time."
        )
    kind = float if array.dtype.kind == "f" else bool if array.dtype.kind == "b" and keep_booleans else np.int64
    masked = np.ma.getmaskarray(data) if hasattr(data, "filled") else np.zeros(array.shape, dtype=bool)
    return array.astype(kind), ~masked


def _refuse_gaps(values: Array, wrong: Array, label: str, fix: str) -> None:
    if wrong.any():
        index, position = first_position(wrong)
        what = "infinite" if np.isinf(values[index]) else "NaN or missing"
        raise ModelError(f"{label}{position} is {what} ({wrong.sum()} in all). {fix}")


def _frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array
