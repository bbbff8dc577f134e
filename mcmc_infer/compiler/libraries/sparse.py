"""`scipy.sparse`: products with its matrices, and matrices whose entries depend on parameters."""

import sys
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.compiler import advice
from mcmc_infer.compiler.composite import Composite
from mcmc_infer.compiler.libraries.numerical import reals
from mcmc_infer.compiler.operands import leaves, library_of
from mcmc_infer.compiler.proxies import plain
from mcmc_infer.compiler.traced import find_traced, implements, lifted

MOST_DENSE = 4_096  # elements of a matrix of data, up to which a dense product is faster
MOST_SOLVED = 200  # rows of a system, which is solved as a dense one


class Sparse(Composite):
    """The `values` at fixed `rows` and `columns`, where those that coincide add up."""

    ndim, obstacle = 2, advice.SPARSE_ENTRIES

    def __init__(self, values: Any, rows: Any, columns: Any, shape: Any, plain_type: type) -> None:
        self.values, self.rows, self.columns, self.shape, self.plain_type = values, rows, columns, shape, plain_type
        self.parts = (values,)

    def _with(self, values: Any) -> "Sparse":
        return Sparse(values, self.rows, self.columns, self.shape, self.plain_type)

    @property
    def T(self) -> "Sparse":
        return Sparse(self.values, self.columns, self.rows, self.shape[::-1], self.plain_type)

    def toarray(self) -> Any:
        return np.bincount(self.rows * self.shape[1] + self.columns, self.values, np.prod(self.shape)).reshape(
            self.shape
        )

    def tocsr(self) -> "Sparse":
        return self

    tocsc = tocoo = copy = tocsr

    @staticmethod
    def call(traced: Any, function: Any, *args: Any, **options: Any) -> Any:
        if options or function not in OPERATIONS:
            raise NotImplementedError
        return OPERATIONS[function](*args)


def _is_sparse(x: Any) -> bool:
    return type(x) is Sparse or library_of(x) == "scipy"


def _entries(matrix: Any) -> Sparse:
    if type(matrix) is Sparse:
        return matrix
    if not _is_sparse(matrix) or matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise NotImplementedError
    coo = matrix.tocoo()
    return Sparse(coo.data.astype(float), coo.row.astype(np.int64), coo.col.astype(np.int64), coo.shape, type(matrix))


def product(left: Any, right: Any) -> Any:
    if not _is_sparse(left):
        return product(_entries(right).T, reals(left, _entries(right).values)[0].T).T
    matrix = _entries(left)
    x, values = reals(right, matrix.values)
    if x.ndim not in (1, 2) or len(x) != matrix.shape[1]:
        raise NotImplementedError
    if values.node.constant and np.prod(matrix.shape) <= MOST_DENSE:
        x.fall_back_if(~np.isfinite(np.sum(x)))  # which the zeros would spread
        return matrix.toarray() @ x
    rows = x.reshape(len(x), -1)
    places = matrix.rows[:, None] * rows.shape[1] + np.arange(rows.shape[1])
    terms = values[:, None] * rows[matrix.columns]
    return np.bincount(places.ravel(), terms.ravel(), matrix.shape[0] * rows.shape[1]).reshape(-1, *x.shape[1:])


def times(left: Any, right: Any) -> Any:
    """`*` is a matrix product only for the older classes, and not with a number."""
    matrix, other = (_entries(left), right) if _is_sparse(left) else (_entries(right), left)
    if _is_sparse(other) or (np.ndim(other) and not matrix.plain_type.__name__.endswith("matrix")):
        raise NotImplementedError
    return product(left, right) if np.ndim(other) else matrix._with(matrix.values * other)


def _sum(sign: float, left: Any, right: Any) -> Sparse:
    a, b = _entries(left), _entries(right)
    if a.shape != b.shape:
        raise NotImplementedError
    parts = (a.values, sign * b.values), (a.rows, b.rows), (a.columns, b.columns)
    values, rows, columns = map(np.concatenate, parts)
    return Sparse(values, rows, columns, a.shape, a.plain_type)


OPERATIONS: dict[Any, Any] = {
    np.matmul: product,
    np.dot: product,
    np.multiply: times,
    np.divide: lambda matrix, scale: times(_entries(matrix), 1 / np.reshape(scale, ())),
    np.add: partial(_sum, 1.0),
    np.subtract: partial(_sum, -1.0),
    np.negative: partial(times, -1.0),
}
for _class in ("sparray", "spmatrix"):
    for _name, _function in (
        ("matmul", np.matmul),
        ("mul", np.multiply),
        ("truediv", np.divide),
        ("add", np.add),
        ("sub", np.subtract),
    ):
        implements(f"scipy.sparse.{_class}.__{_name}__")(OPERATIONS[_function])
    implements(f"scipy.sparse.{_class}.dot")(product)


def _built(name: str, data: Any, *args: Any, **options: Any) -> Sparse:
    """SciPy's own constructor places the entries' numbers."""
    if type(data) is Sparse:
        return Sparse(data.values, data.rows, data.columns, data.shape, getattr(sys.modules["scipy.sparse"], name))
    indices = data[1:] if type(data) is tuple and "diags" not in name else ()
    parts = reals(*leaves(data[0] if indices else data), find_traced(data))[:-1]
    starts = iter(np.cumsum([1] + [x.size for x in parts]))
    numbers = plain(
        data[0] if indices else data, lambda x: next(starts) + np.arange(float(np.size(x))).reshape(np.shape(x))
    )
    found = _entries(
        getattr(sys.modules["scipy.sparse"], name)((numbers, *indices) if indices else numbers, *args, **options)
    )
    if indices and len(found.values) != np.size(numbers):  # it has added up entries at one place
        raise NotImplementedError
    return found._with(np.concatenate([x.ravel() for x in parts])[found.values.astype(int) - 1])


for _name in ("diags", "diags_array", *[f"{x}_{y}" for x in ("csr", "csc", "coo") for y in ("matrix", "array")]):
    implements(f"scipy.sparse.{_name}")(partial(_built, _name))


@implements("scipy.sparse.spsolve")
def spsolve(A: Any, b: Any) -> Any:
    matrix = _entries(A)
    b, values = reals(b, matrix.values)
    if b.ndim != 1 or len(b) > MOST_SOLVED:
        raise NotImplementedError
    return np.linalg.solve(lifted(matrix._with(values).toarray(), b)[0], b)
