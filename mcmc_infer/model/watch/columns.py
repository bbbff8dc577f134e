"""A column that is broadcast against a row by accident, so that n × n terms are summed where n were meant."""

import math
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.model.watch.operation import ADDITIONS, PRODUCTS, SUMS, Notes, Operation, is_array, users_line

ADDS_AN_AXIS = frozenset(
    {"reshape", "resize", "expand_dims", "atleast_2d", "T", "mT", "transpose", "swapaxes", "ix_", "meshgrid"}
    | {"vstack", "stack", "column_stack", "broadcast_to", "tile", "zeros", "ones", "empty", "full"}
)
ASKS_FOR_PAIRS = ("outer", "kron", "dot", "matmul", "einsum", "cdist", "toeplitz", "hankel", "triu", "tril")
CONTRACTIONS = frozenset({"dot", "vdot", "vecdot", "inner", "matmul", "einsum", "tensordot", "norm", "var", "std"})
SOLVERS = frozenset({"solve", "cho_solve", "solve_triangular"})
SCALINGS = frozenset({"mul", "imul", "multiply", "truediv", "itruediv", "divide", "neg", "negative"})
COPIES = frozenset({"values", "to_numpy", "array", "asarray", "ravel", "flatten", "copy", "astype", "squeeze"})

Sources = frozenset[bytes]  # the stored vectors that one was computed from, each known by a sample of its values


class Vector(NamedTuple):
    sources: Sources
    deliberate: bool  # the function itself made it a column, or a row of two axes


class Crossed(NamedTuple):
    """An array with an element for each pair from a column and a row, or its sums along one axis."""

    meetings: frozenset[tuple[Sources, Sources]]
    size: int  # of the column
    densities: bool = False  # a sum of these is a mixture or an integral, not a log likelihood
    half_summed: bool = False


class Columns:
    """Follows each meeting of a column and a row, until it is summed whole or put to a use that shows it was meant."""

    def __init__(self) -> None:
        self._vectors: Notes[Vector] = Notes()
        self._crossed: Notes[Crossed] = Notes()
        self._places: dict[tuple[Sources, Sources], tuple[str, int]] = {}
        self._summed: set[tuple[Sources, Sources]] = set()
        self._meant: set[tuple[Sources, Sources]] = set()

    def see(self, operation: Operation) -> None:
        shape: tuple[int, ...] = operation.result.shape if is_array(operation.result) else ()
        if crossed := [note for array in operation.arrays if (note := self._crossed.get(array))]:
            self._follow(operation, crossed, math.prod(shape))
        elif _length(shape):
            self._note_vector(operation, shape)
        elif len(last := shape[-2:]) == 2 and min(last) == max(last) > 1:
            self._meet(operation, max(last))

    def slip(self, result: Any) -> str:
        """What is wrong, if anything, given what the function returned for us to sum."""
        returned = self._crossed.get(result)
        wrong = (self._summed | (returned.meetings if returned else set())) - self._meant
        return next(
            (
                f"a column of shape ({size}, 1) is broadcast against a row of {size} ({place}), and all {size} × "
                f"{size} terms are summed, where {size} were probably meant. Flatten the column with .ravel(). If "
                "every pair is meant, make the column inside the function, with [:, None]."
                for meeting, (place, size) in self._places.items()
                if meeting in wrong
            ),
            "",
        )

    def _vector(self, array: Any) -> Vector:
        if note := self._vectors.get(array):
            return note
        values = np.asarray(array).reshape(-1)
        sample = values[:: max(1, len(values) // 64)]
        return Vector(frozenset({(sample.astype(float) if sample.dtype.kind in "fiub" else sample).tobytes()}), False)

    def _note_vector(self, operation: Operation, shape: tuple[int, ...]) -> None:
        name, args, result = operation.name, operation.args, operation.result
        if any(array is result for array in operation.arrays) and name not in ADDS_AN_AXIS:
            return  # only fetched, or changed in place
        alike = [self._vector(array) for array in operation.arrays if _length(array.shape) == _length(shape)]
        deliberate = len(shape) == 2 and bool(
            name in ADDS_AN_AXIS
            or {"keepdims", "ndmin"} & operation.kwargs.keys()
            or (name == "getitem" and _adds_an_axis(*args))
            or any(vector.deliberate for vector in alike)
        )
        if deliberate or (alike and is_array(args[0] if operation.function is None else result)):
            sources = frozenset().union(*(vector.sources for vector in alike or [self._vector(result)]))
            self._vectors.set(result, Vector(sources, deliberate))

    def _meet(self, operation: Operation, size: int) -> None:
        arrays = operation.operands()
        if operation.function is None or operation.name.endswith(("getitem", *ASKS_FOR_PAIRS)):
            return
        if any(math.prod(array.shape) >= size**2 for array in arrays):
            return
        columns = [(array, self._vector(array)) for array in arrays if array.shape == (size, 1)]
        rows = [(array, self._vector(array)) for array in arrays if array.shape in ((size,), (1, size))]
        if not columns or not rows or any(vector.deliberate for _, vector in columns + rows):
            return
        (column, down), (row, across) = columns[0], rows[0]
        if down.sources == across.sources or np.array_equal(np.ravel(column), np.ravel(row)):
            return  # the same points both ways, as in distances and kernels
        meeting = down.sources, across.sources
        self._places.setdefault(meeting, (users_line(), size))
        self._crossed.set(operation.result, Crossed(frozenset({meeting}), size, _gives_densities(operation.name)))

    def _follow(self, operation: Operation, crossed: list[Crossed], size: int) -> None:
        name, arrays = operation.name, operation.operands()
        meetings = frozenset().union(*(one.meetings for one in crossed))
        note = min(crossed, key=lambda one: (one.half_summed, one.densities))._replace(meetings=meetings)
        adds_up = name in SUMS or (name in CONTRACTIONS and not note.half_summed)
        adds_up = name in PRODUCTS if note.densities else adds_up
        if size <= 1:
            if adds_up:
                self._summed |= meetings
        elif note.half_summed:
            linear = name in ADDITIONS | COPIES or (name in SCALINGS and sum(map(_is_several, arrays)) == 1)
            self._pass_on(operation, note, linear)
        elif size == note.size and name != "getitem":
            self._pass_on(operation, note._replace(half_summed=True, densities=False), adds_up)
        else:
            table = any(math.prod(array.shape) >= note.size**2 and not self._crossed.get(array) for array in arrays)
            whole = size >= note.size**2 or (name == "getitem" and len(crossed) == 2)  # as in r[np.isfinite(r)]
            densities = _gives_densities(name) or (note.densities and name in SCALINGS | COPIES)
            kept = whole and name not in ("triu", "tril") and (not table or name in CONTRACTIONS | SOLVERS)
            self._pass_on(operation, note._replace(densities=densities), kept)

    def _pass_on(self, operation: Operation, note: Crossed, still_terms: bool) -> None:
        if still_terms:
            self._crossed.set(operation.result, note)
        else:
            self._meant |= note.meetings


def _length(shape: tuple[int, ...]) -> int:
    """That of a vector, row or column of several elements, and otherwise 0."""
    size = math.prod(shape)
    return size if size > 1 and len(shape) <= 2 and size in shape else 0


def _is_several(array: Any) -> bool:
    return math.prod(array.shape) > 1


def _adds_an_axis(container: Any, index: Any) -> bool:
    """Whether an index holds np.newaxis, or is one of np.c_ and its kin."""
    parts = index if isinstance(index, tuple) else (index,)
    return any(part is None for part in parts) or "index_tricks" in type(container).__module__


def _gives_densities(name: str) -> bool:
    return name in ("exp", "pdf", "pmf")
