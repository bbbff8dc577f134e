"""The two forms of likelihood, each from a batch of values to one number a point."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import as_floats, first_position, refuse_boolean
from mcmc_infer.distributions.base import FLOAT64, Distribution
from mcmc_infer.distributions.batch import align, merge
from mcmc_infer.distributions.from_scipy import as_distribution
from mcmc_infer.distributions.location_scale import LocationScale
from mcmc_infer.distributions.numerics import is_traced, row_sums
from mcmc_infer.distributions.units import UnitError
from mcmc_infer.errors import ModelError
from mcmc_infer.failures import is_failure
from mcmc_infer.model.batches import Named, Shapes, distribution_batches, one_distribution
from mcmc_infer.model.data import DataSet, labels_of, refuse_misaligned
from mcmc_infer.model.functions import UserFunction, any_traced, batch_size, take
from mcmc_infer.model.space import Values
from mcmc_infer.model.watch.logs import describe_underflow
from mcmc_infer.model.watch.watching import Watch

ONE_DATA_SET = "y"
TERMS_AT_ONCE = 2**15  # what stays in cache


class LogTerms:
    """Any code that returns a number, or one term per observation."""

    def __init__(self, function: UserFunction) -> None:
        self.function = function
        self._fewest_masked = math.inf

    def total(self, values: Values) -> Any:
        function, count = self.function, batch_size(values)
        if function.vectorized:
            return row_sums(self._whole(values))
        if any_traced(values):
            return np.reshape(np.sum(self._terms(function.single(values))), (1,))
        return np.array(function.each(values, count, self._sum, math.nan))

    def terms(self, values: Values) -> list[Any]:
        """The unsummed terms, as one array `(n, terms)`. They may be traced."""
        function, count = self.function, batch_size(values)
        if function.vectorized or any_traced(values):
            found = self._whole(values) if function.vectorized else self._terms(function.single(values))
            return [np.reshape(found, (count, -1))]
        rows = function.each(values, count, lambda result: self._terms(result).ravel(), np.full(1, np.nan))
        return [np.array(np.broadcast_arrays(*rows))]

    def pointwise(self, values: Values) -> dict[str, Array]:
        function, count = self.function, batch_size(values)
        terms = (
            self._whole(values) if function.vectorized else np.array(function.each(values, count, self._terms, None))
        )
        if terms.ndim < 2:
            raise ModelError(f"{function.role} returns one number. Return one term per observation, unsummed.")
        return {ONE_DATA_SET: terms}

    def explain(self, values: Values) -> str:
        role, watch = self.function.role, Watch(self.function, values)
        if not watch.returned and watch.logs.zero_place:  # math.log raises
            return f"In {role}, {describe_underflow(watch.logs.zero_place)}"
        result = self.function.single(values)
        terms = self._terms(result)
        if np.isfinite(terms).all():
            return ""
        index, position = first_position(~np.isfinite(terms))
        position = position and f" in term {position}"
        if np.iscomplexobj(result) and (given := np.asarray(result)[index]).imag:
            return (
                f"{role} returned the complex number {given:.6g}{position}, but a log density is real. For complex "
                "residuals r write np.abs(r) ** 2; where the imaginary part is only rounding, take .real."
            )
        cause = watch.logs.zero_place and f" In it, {describe_underflow(watch.logs.zero_place)}"
        return f"{role} returned {terms[index]}{position}.{cause}"

    def _sum(self, result: Any) -> float:
        if isinstance(result, float):
            return result
        if type(result) is np.ndarray and result.ndim == 1 and result.dtype is FLOAT64:
            return np.add.reduce(result)
        return float(result if type(result) is int else self._terms(result).sum())

    def _terms(self, result: Any) -> Any:
        if isinstance(result, tuple):
            raise ModelError(
                f"{self.function.role} returned a tuple. Return one number, or an array of terms to be summed. To keep "
                'further values with the draws, name them: blobs=["mass", ...].'
            )
        try:
            terms = self._unmasked(result) if hasattr(result, "filled") else as_floats(result)
        except UnitError:
            raise
        except (TypeError, ValueError):
            fix = " To return a distribution, use likelihood= and data=." if hasattr(result, "arguments") else ""
            raise ModelError(
                f"{self.function.role} must return a number, or one term per observation, not {result!r}.{fix}"
            ) from None
        if not is_traced(terms):
            refuse_boolean(result, self.function.role)
        own = terms.shape[bool(self.function.vectorized) :]
        if len(own) == 2 and own[0] == own[1] > 1:
            raise ModelError(
                f"{self.function.role} returned {own[0]} × {own[0]} terms, as a column broadcast against a row gives. "
                "Flatten the column with .ravel(); or, if the observations really form a square, flatten the result."
            )
        return terms

    def _unmasked(self, result: Any) -> Any:
        """The terms, with 0 for masked observations. np.ma also masks failed arithmetic, which stays NaN."""
        mask = np.ma.getmaskarray(result)
        axes = tuple(range(bool(self.function.vectorized), mask.ndim))
        masked = mask.sum(axis=axes, keepdims=True)
        self._fewest_masked = min(self._fewest_masked, masked.min())
        failed = (masked > self._fewest_masked) | mask.all(axis=axes, keepdims=True)
        return np.where(mask & ~failed, 0.0, as_floats(result))

    def _whole(self, values: Values) -> Any:
        count = batch_size(values)
        try:
            terms = self._terms(self.function.whole(values))
        except Exception as error:
            if not is_failure(error) or any_traced(values):
                raise
            halves = np.array_split(np.arange(count), 2)
            if count == 1:
                return np.full(1, np.nan)
            return np.concatenate([row_sums(self._whole(take(values, half))) for half in halves])
        if terms.shape[:1] != (count,):
            raise ModelError(
                f"{self.function.role} is vectorised, so for a batch of {count} it must return shape ({count},) or "
                f"({count}, observations), not {terms.shape}. Sum along the last axis alone, or drop vectorized=True."
            )
        return terms


class Observations:
    """A function that returns a distribution for each data set."""

    def __init__(self, function: UserFunction, data: Mapping[str, DataSet], several: bool) -> None:
        self.function, self.data, self.several = function, data, several
        self.shapes = {name: data_set.values.shape for name, data_set in data.items()}
        self.chunk = max(4, TERMS_AT_ONCE // sum(data_set.values.size for data_set in data.values()))
        self._checked: set[tuple[str, type]] = set()

    def total(self, values: Values) -> Any:
        if any_traced(values):
            ((_, batches),) = distribution_batches(self.function, values, self.read, self.shapes)
            return sum(row_sums(self._terms(name, batch, 1)) for name, batch in batches.items())
        totals = np.full(batch_size(values), np.nan)
        for rows, terms in self._groups(values):
            totals[rows] = sum(map(row_sums, terms.values()))
        return totals

    def terms(self, values: Values) -> list[Any]:
        """The unsummed terms of each data set, `(n, terms)`, with 0 where it is masked. They may be traced."""
        if any_traced(values):
            ((_, batches),) = distribution_batches(self.function, values, self.read, self.shapes)
            return [np.reshape(self._terms(name, batch, 1), (1, -1)) for name, batch in batches.items()]
        found: dict[str, Array] = {}
        for rows, terms in self._groups(values):
            for name, part in terms.items():
                if name not in found:
                    found[name] = np.full((batch_size(values), part[0].size), np.nan)
                found[name][rows] = part.reshape(len(rows), -1)
        return [found.get(name, np.full((batch_size(values), 1), np.nan)) for name in self.data]

    def pointwise(self, values: Values) -> dict[str, Array]:
        """Masked observations are left out, and a data set that has some comes back flat."""
        found: dict[str, Array] = {}
        for rows, terms in self._groups(values):
            for name, part in terms.items():
                observed = self._observed(name, part.ndim - 1)
                part = part if observed.all() else part[:, observed]
                if name not in found:
                    found[name] = np.full((batch_size(values), *(part.shape[1:] or (1,))), np.nan)
                found[name][rows] = part.reshape(len(rows), *found[name].shape[1:])
        return found

    def distributions(self, values: Values, shapes: Shapes | None = None) -> Named:
        count, shapes = batch_size(values), shapes or self.shapes
        groups = list(distribution_batches(self.function, values, self.read, shapes))
        if not groups:
            raise FloatingPointError("the likelihood failed at every point")
        return {name: merge([(rows, batches[name]) for rows, batches in groups], count) for name in shapes}

    def is_bounded(self, values: Values) -> tuple[bool, int]:
        """Whether the likelihood surely has a finite maximum, and the calls that it took to see."""
        count = batch_size(values)
        seen = [one_distribution(self.function, take(values, slice(row, row + 1)), self.read) for row in range(count)]

        def bounded(members: list[Distribution]) -> bool:
            first = members[0]
            if any(type(member) is not type(first) for member in members):
                return False
            return first.discrete or (
                isinstance(first, LocationScale)
                and not first.truncated
                and count > 2
                and all(np.array_equal(member.sigma, first.sigma) for member in members)  # type: ignore[attr-defined]
            )

        return all(bounded([named[name] for named in seen]) for name in self.data), count

    def explain(self, values: Values) -> str:
        for name, distribution in one_distribution(self.function, values, self.read).items():
            data, batch = self.data[name], align(distribution, self.shapes[name])
            terms = self._terms(name, batch, 1)[0]
            if np.isfinite(terms).all():
                continue
            if data.observed.all():  # an argument may be NaN beside a masked observation
                distribution.check_arguments()
            return data.explain(batch, terms)
        return ""

    def read(self, result: Any) -> Named:
        if not self.several and isinstance(result, Distribution):
            return {ONE_DATA_SET: result}
        named = result if isinstance(result, Mapping) else {ONE_DATA_SET: result}
        if isinstance(result, Mapping) != self.several or named.keys() != self.data.keys():
            raise ModelError(
                f"likelihood and data must be dicts with the same keys, or neither: the likelihood gives "
                f"{list(result) if isinstance(result, Mapping) else 'one distribution'}, and data holds "
                f"{list(self.data) if self.several else 'one array'}."
            )
        read = {name: as_distribution(candidate) for name, candidate in named.items()}
        for name, distribution in read.items():
            if distribution is None:
                raise ModelError(
                    f"likelihood must return a distribution, such as Normal(mu, sigma), not {named[name]!r}. For a "
                    "function that returns a number, use log_likelihood=."
                )
        return read  # type: ignore[return-value]

    def _groups(self, values: Values) -> Iterator[tuple[Array, dict[str, Array]]]:
        for start in range(0, batch_size(values), self.chunk):
            chunk = take(values, slice(start, start + self.chunk))
            for rows, batches in distribution_batches(self.function, chunk, self.read, self.shapes):
                yield start + rows, {name: self._terms(name, batch, len(rows)) for name, batch in batches.items()}

    def _observed(self, name: str, axes: int) -> Array:
        observed = self.data[name].observed
        return np.all(observed, axis=tuple(range(axes, observed.ndim))) if observed.ndim > axes else observed

    def _terms(self, name: str, batch: Distribution, count: int) -> Any:
        data = self.data[name]
        if (name, type(batch)) not in self._checked:
            data.check_against(batch)
            refuse_misaligned(
                [
                    (data.label, data.labels),
                    *((f"an argument of {batch.family}", labels_of(one)) for one in batch.labelled),
                ]
            )
            self._checked.add((name, type(batch)))
        shape = self.shapes[name][: len(self.shapes[name]) - batch.event_axes]
        terms = batch.log_density_at(data.variate)
        if not (observed := self._observed(name, len(shape))).all():
            terms = np.where(observed, terms, 0.0)
        return terms if np.shape(terms) == (count, *shape) else np.broadcast_to(terms, (count, *shape))
