"""Terms that a sum leaves out without a word: those that failed, and those whose labels found no partner.

Missing data are left out on purpose. They are told apart by where the NaN began: in storage, or in arithmetic.
"""

from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.watch.labels import Pairings, is_labelled, paired_indexes
from mcmc_infer.model.watch.operation import PRODUCTS, SUMS, Notes, Operation, is_array, library_of, users_line

REDUCTIONS = SUMS | PRODUCTS | {"var", "std", "nanvar", "nanstd"}
# Not multiplication: 0 × log 0 is rightly counted as 0.
MAY_FAIL = ("pow", "power", "truediv", "divide", "add", "sub", "log", "sqrt", "pdf", "pmf", "cdf", "sf", "call")


class Failure(NamedTuple):
    """Arithmetic that made NaN of numbers."""

    place: str
    operands: bytes | None  # a sample of those that failed. None where one NaN made every term NaN


class Gaps(NamedTuple):
    """Which of an array's NaN come from a failure."""

    failure: Failure
    where: Array


class Skipped:
    def __init__(self) -> None:
        self.could_skip = False  # whether any sum was of the kind that skips NaN
        self.failures: dict[Failure, str] = {}  # those that a sum skipped, each with a description of that sum
        self.misaligned = ""
        self._gaps: Notes[Gaps] = Notes()
        self._unpaired: Notes[str] = Notes()
        self._labels = Pairings()

    def see(self, operation: Operation) -> None:
        if operation.name in REDUCTIONS:
            self._reduce(operation)
        if is_array(operation.result):
            self._follow_failures(operation)
            self._follow_labels(operation)

    def _reduce(self, operation: Operation) -> None:
        for terms in operation.arrays:
            if operation.name.startswith("nan") or is_labelled(terms) or hasattr(terms, "filled"):
                self.could_skip = True
                gaps, unpaired = self._gaps.get(terms), self._unpaired.get(terms)
                if (gaps or unpaired) and _missing(operation.result) is None:
                    if gaps:
                        self.failures[gaps.failure] = f"{gaps.where.sum():,} of {gaps.where.size:,} terms"
                    if unpaired and (library_of(terms) == "xarray" or _missing(terms) is not None):
                        self.misaligned = self.misaligned or unpaired

    def _follow_failures(self, operation: Operation) -> None:
        result = operation.result
        if (where := _missing(result)) is None or any(array is result for array in operation.arrays):
            return
        failure, new, operands = None, where, operation.operands()
        for array in operands:
            if (missing := _missing(array)) is None:
                continue
            if gaps := self._gaps.get(array):
                failure = failure or gaps.failure
                missing = missing & ~gaps.where
            if missing.any():  # missing data, beside which a failure loses nothing
                spread = _broadcast(missing, where.shape)
                new = np.zeros_like(where) if spread is None else new & ~spread
        if not new.any():
            return
        arithmetic = isinstance(operation.function, np.ufunc) or operation.name.endswith(MAY_FAIL)
        if (
            failure is None
            and operands
            and (arithmetic or operation.name == "mul")
            and not any(paired_indexes(operation.arrays))
        ):
            numbers = [value for value in (*operation.args, *operation.kwargs.values()) if isinstance(value, float)]
            if np.isnan(numbers).any():
                failure = Failure(users_line(), None)
            elif arithmetic and operation.name != "multiply":
                broadcast = (_broadcast(np.asarray(array), where.shape) for array in operands)
                sample = [array[new][:16].tobytes() for array in broadcast if array is not None]
                failure = Failure(users_line(), b"".join(sample) + np.array(numbers).tobytes())
        if failure is not None:
            self._gaps.set(result, Gaps(failure, new))

    def _follow_labels(self, operation: Operation) -> None:
        result = operation.result
        self._labels.see(operation)
        if unpaired := next(filter(None, map(self._unpaired.get, operation.arrays)), None):
            # xarray drops what has no partner. pandas leaves NaN, which the function may yet deal with.
            if operation.name != "dropna" and (library_of(result) == "xarray" or _missing(result) is not None):
                self._unpaired.set(result, unpaired)
        elif mismatch := self._labels.mismatch(operation):
            self._unpaired.set(result, mismatch)


def failed_terms(seen: list[Skipped]) -> tuple[int, str] | None:
    """The first of several calls to skip terms whose failure depends on the parameters, and what is wrong there."""
    for index, one in enumerate(seen):
        for failure, terms in one.failures.items():
            if failure.operands is None or any(failure not in other.failures for other in seen):
                return index, (
                    f"arithmetic gives NaN ({failure.place}), and a sum then silently skips {terms}, which makes the "
                    "point look better than it is. If such points are impossible, return -inf there or rule them out "
                    "in the priors; if not, fix the arithmetic."
                )
    return None


def _missing(value: Any) -> Array | None:
    """Which elements are NaN or masked, unless none is."""
    values = np.asarray(value)
    if values.dtype.kind != "f":
        return None
    missing = np.isnan(values) | np.ma.getmaskarray(value) if hasattr(type(value), "filled") else np.isnan(values)
    return missing if missing.any() else None


def _broadcast(array: Array, shape: tuple[int, ...]) -> Array | None:
    """The array broadcast to a shape, if it can be."""
    fits = array.ndim <= len(shape) and all(a in (1, b) for a, b in zip(array.shape[::-1], shape[::-1], strict=False))
    return np.broadcast_to(array, shape) if fits else None
