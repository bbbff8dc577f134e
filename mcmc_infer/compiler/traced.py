"""The tracer: it behaves as a NumPy array, and records what is done to it."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from mcmc_infer.arrays import Array
from mcmc_infer.compiler import advice
from mcmc_infer.compiler.composite import METHODS, Composite
from mcmc_infer.compiler.contents import Contents
from mcmc_infer.compiler.graph import Node, Tape
from mcmc_infer.compiler.hooks import is_jax_tracer
from mcmc_infer.compiler.operands import DTYPES, labels_count
from mcmc_infer.compiler.proxies import plain

Move = Callable[[Array], Any]
# NumPy's functions, and by name our hooks and the methods of ufuncs, in terms of recorded operations.
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
ALIASING: set[Any] = set()  # those that may return a view, their operand, or an array of no axes


def implements(*functions: Any, aliasing: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """An implementation takes only the arguments that it follows, in NumPy's order."""

    def register(implementation: Callable[..., Any]) -> Callable[..., Any]:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, implementation))
        ALIASING.update(functions if aliasing else ())
        return implementation

    return register


class Traced(NDArrayOperatorsMixin):
    """An array that depends on the point. Writes reach its aliases and views, as in NumPy."""

    __pandas_priority__ = 10_000  # so that a Series on the left leaves the operation to us
    labels: Any = None  # the index, where a plain call would hold a pandas Series
    is_pythons = False  # whether a plain call may hold one of Python's numbers, which have rules of their own

    def __init__(
        self, tape: Tape, node: Node, view: tuple[Contents, Array] | None = None, unread: bool = False
    ) -> None:
        self.tape = tape
        self.shape = node.shape
        self.ndim = len(node.shape)
        self.size = node.size
        self._node = node
        self.contents = view[0] if view else Contents(tape, node)
        self.is_scalar = not self.ndim and not view  # and so immutable, unlike an array of no axes
        self._view = view[1] if view else None
        self._writes = -1 if unread else self.contents.writes  # those that `_node` has seen

    @property
    def node(self) -> Node:
        contents = self.contents
        if self._writes != contents.writes:
            self._node = contents.read(self.positions)
            if self._view is None:
                contents.replace(self._node)
            self._writes = contents.writes
        return self._node

    @property
    def located(self) -> tuple[Node, Any]:
        """A node that holds its elements, and where. A view that has never been read takes no operation."""
        if self._writes == -1 and type(self.contents) is Contents:
            return self.contents.whole, self._view
        return self.node, self.node.positions

    @property
    def positions(self) -> Any:
        """The positions of its elements in the contents."""
        if self.is_scalar:
            return np.int64(0)
        return self._node.positions if self._view is None else self._view

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To the user's `isinstance` and `np.isscalar`, what plain calls pass: so the same branch is taken."""
        if advice.user_asks_type():
            if self.labels is not None:
                return sys.modules["pandas"].Series
            return self.dtype.type if self.is_scalar else np.ndarray
        return Traced

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._node.value.dtype)

    def lift(self, value: Any) -> "Traced":
        """The value as a traced array on the same tape."""
        if type(value := plain(value)) is Traced:
            if value.tape is not self.tape:
                raise self.tape.refuse(*advice.KEPT_VALUE)
            return value
        if type(value) in (list, tuple) and find_traced(value) is not None:
            return np.stack([x if find_traced(x) is None else self.lift(x) for x in value])  # type: ignore[return-value]
        if issubclass(type(value), Composite):
            raise value.refusal()
        if is_jax_tracer(value):
            return Traced(self.tape, self.tape.input(value))
        lifted = Traced(self.tape, self.tape.constant(value))
        if type(value) is np.ndarray:
            lifted.is_scalar = False
            lifted.contents.row_major |= value.flags.c_contiguous
        return lifted

    def apply(self, operation: str, settings: tuple[Any, ...], *operands: Any) -> Any:
        tape, lifted = self.tape, [self.lift(x) for x in operands]
        result = Traced(tape, tape.apply(operation, settings, *[x.node for x in lifted]))
        if (dtype := result._node.value.dtype) != np.float64 and tape.recording:
            if dtype not in DTYPES and tape.primitives.xp is np:
                raise tape.refuse(*advice.narrow(f"a parameter takes part in arithmetic in {dtype}"))
            if dtype.kind == "i":
                IMPLEMENTATIONS["integer"](result, operation, settings, [Traced(tape, x.node) for x in lifted])
        return result

    def rearrange(self, move: Move) -> Any:
        """Apply a function that only moves elements about."""
        moved = move(self.positions)
        return [self._at(part) for part in moved] if isinstance(moved, list | tuple) else self._at(moved)

    def _at(self, positions: Any) -> "Traced":
        node = self.contents.read(positions)
        if not isinstance(positions, np.ndarray):
            return Traced(self.tape, node)
        if not self.is_scalar and np.may_share_memory(positions, self.positions):
            return Traced(self.tape, node, (self.contents, positions))
        return self.new_array(node, self.contents.row_major and positions.flags.c_contiguous)

    def new_array(self, node: Node, row_major: bool = False) -> "Traced":
        """An array with memory of its own. It is no scalar, even if it has no axes."""
        array = Traced(self.tape, node)
        array.is_scalar = False
        array.contents.row_major |= row_major
        return array

    def possible_view(self, node: Node) -> "Traced":
        """An array for which NumPy or pandas may or may not have made a copy."""
        array = self.new_array(node)
        self.contents.may_share_with(array.contents)
        return array

    def reorder(self, move: Move, order: Any) -> Any:
        """Apply a function such as `reshape`, which depends on the order of the elements in memory."""
        if self.contents.row_major:
            return self.rearrange(move)
        if order not in ("C", "F", None):
            raise self.tape.refuse(*advice.unsupported(f"order={order!r}"))
        return self.possible_view(self.rearrange(move).node)

    def fall_back_if(self, failed: Any) -> None:
        """Where this holds, NumPy raises or the trace may be wrong. The evaluation fails, and a plain call decides."""
        failed = self.lift(failed)
        if not failed.node.constant or failed.node.value.any():
            anywhere = self.apply("along", ("any", tuple(range(failed.ndim))), failed) if failed.ndim else failed
            self.tape.fallbacks.append(self.apply("map", (np.where,), anywhere, np.nan, 0.0).node)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return IMPLEMENTATIONS["ufunc"](self, ufunc, method, *plain(inputs), **plain(options))

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return IMPLEMENTATIONS["function"](self, function, plain(args), plain(options))

    def __getitem__(self, key: Any) -> Any:
        key = plain(key)
        if self.labels is not None and labels_count():
            return self._by_label(key)
        if find_traced(key) is not None:
            if self.tape.turn and (view := self.tape.turn.select(self, key)) is not None:
                return view if view.ndim else Traced(self.tape, view.node)
            return IMPLEMENTATIONS["index"](self, key)
        return self.rearrange(lambda positions: positions[key])

    def _by_label(self, key: Any) -> Any:
        if find_traced(key) is not None:
            raise self.tape.refuse(*advice.pandas("a Series is indexed by a parameter"))
        found = sys.modules["pandas"].Series(np.arange(self.size), self.labels)[key]
        node = self.tape.take(self.node, np.asarray(found))
        if np.isscalar(found):
            return Traced(self.tape, node)
        series = self.possible_view(node)
        series.labels = found.index
        return series

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.labels is not None:
            raise self.tape.refuse(*advice.pandas("a Series is assigned into"))
        self.assign(plain(key), plain(value))

    def fill(self, value: Any) -> None:
        self[...] = self.lift(value).reshape(())

    def assign(self, key: Any, value: Any) -> None:
        """Write by position."""
        if find_traced(key) is not None:
            if self.tape.turn and (view := self.tape.turn.select(self, key)) is not None:
                return view.assign(..., value)
            return IMPLEMENTATIONS["assign"](self, key, value)
        if self.is_scalar or not self.positions.flags.writeable:
            raise self.tape.refuse("a scalar or a read-only view is assigned into", "assign into a copy")
        self.contents.write(self.positions[key], self.lift(value).astype(self.dtype).node)
        return None

    def __getattr__(self, name: str) -> Any:
        if self.labels is not None and not name.startswith("_") and labels_count():
            if name in ("std", "var"):
                return lambda *args, ddof=1, **options: getattr(np, name)(self, *args, ddof=ddof, **options)
            if name in ("dot", "values"):
                return self.__matmul__ if name == "dot" else self.possible_view(self.node)
            if name in ("abs", "pow"):
                return self.__abs__ if name == "abs" else self.__pow__
            if name == "to_numpy":
                return lambda: self.values
            if name not in METHODS and hasattr(sys.modules["pandas"].Series, name):
                raise self.tape.refuse(*advice.pandas(f"a Series' .{name} is used"))
        if name in METHODS:
            return lambda *args, **options: getattr(np, name)(self, *args, **options)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise self.tape.refuse(*advice.unsupported(f"the array attribute .{name}"))
        raise AttributeError(f"an array has no attribute {name!r}")

    T, mT, real, imag = property(np.transpose), property(np.matrix_transpose), property(np.real), property(np.imag)

    def transpose(self, *axes: Any) -> Any:
        return self.rearrange(lambda positions: positions.transpose(*plain(axes)))

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return self.reorder(lambda positions: positions.reshape(*plain(shape), order=order), order)

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self, order).copy()

    def unlabelled(self) -> "Traced":
        """The array without pandas labels, as `np.asarray` gives it."""
        return self if self.labels is None else self.possible_view(self.node)

    def copy(self, order: Any = "C") -> "Traced":
        return self._like(self.node, order == "C")

    def __copy__(self, memo: Any = None) -> "Traced":
        return self.copy("K")

    __deepcopy__ = __copy__

    def _like(self, node: Node, row_major: bool = False) -> "Traced":
        new = self.new_array(node, row_major)
        new.is_scalar, new.labels, new.is_pythons = self.is_scalar, self.labels, self.is_pythons
        return new

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        if np.dtype(dtype := plain(dtype)) == self.dtype:
            return self._like(self.node) if copy else self
        if np.dtype(dtype) == complex:
            return IMPLEMENTATIONS["complex"](self.copy(), 0.0)
        if np.dtype(dtype) not in DTYPES:
            raise self.tape.refuse(f"a parameter is converted to {np.dtype(dtype)}", "keep it in float64")
        return self._like(self.apply("cast", (np.dtype(dtype).type,), self).node)

    def view(self, dtype: Any = None) -> Any:
        if (dtype := plain(dtype)) is None or (dtype is not np.ndarray and np.dtype(dtype) == self.dtype):
            return self if self.is_scalar else self[...]
        if (self.dtype, np.dtype(dtype)) != (float, complex) or not self.ndim or self.shape[-1] % 2:
            raise self.tape.refuse(*advice.unsupported(f"a view as {np.dtype(dtype)}"))
        return IMPLEMENTATIONS["complex"](self[..., ::2], self[..., 1::2])

    def item(self) -> Any:
        if self.dtype.kind == "b":  # whose sums, in Python, are not those of NumPy
            raise self.tape.refuse(*advice.CONVERSIONS["__int__"])
        number = Traced(self.tape, self.tape.reshape(self.node, ()))
        number.is_pythons = True
        return number

    def tolist(self) -> Any:
        return [item.tolist() for item in self] if self.ndim else self.item()

    def __bool__(self) -> bool:
        return IMPLEMENTATIONS["bool"](self)

    def __len__(self) -> int:
        return len(self._node.positions)

    def __iter__(self) -> Iterator[Any]:
        if self.labels is not None:
            return iter(self.unlabelled().tolist())
        items = (self[index] for index in range(len(self)))
        return items if self.tape.unrolled is None else IMPLEMENTATIONS["for"](self.tape, self, items)

    def __repr__(self) -> str:
        return f"Traced(shape={self.shape})"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __jax_array__(self) -> Any:
        if self.tape.primitives.xp is np:
            raise self.tape.refuse(*advice.JAX)
        return self.node.value[..., 0]


def _refusing(reason: str, fix: str) -> Callable[..., Any]:
    def method(self: Traced, *args: Any, **options: Any) -> Any:
        raise self.tape.refuse(reason, fix)

    return method


for _name, _advice in advice.CONVERSIONS.items():
    setattr(Traced, _name, _refusing(*_advice))


def find_traced(value: Any) -> Traced | None:
    """The first traced array in nested lists, tuples and slices."""
    if type(value) is Traced:
        return value
    if type(value) in (list, tuple):
        for item in value:
            if (found := find_traced(item)) is not None:
                return found
    if type(value) is slice:
        return find_traced((value.start, value.stop, value.step))
    return value.parts[0] if issubclass(type(value), Composite) else None


def lifted(*values: Any) -> list[Any]:
    """Values of which at least one is traced, all as traced arrays."""
    traced = find_traced(values)
    if traced is None:
        raise NotImplementedError
    return [traced.lift(value) for value in values]
