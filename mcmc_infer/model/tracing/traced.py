"""The stand-in for a parameter: it behaves as a NumPy array, and records what is done to it."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import is_jax_tracer
from mcmc_infer.model.tracing import advice
from mcmc_infer.model.tracing.contents import Contents
from mcmc_infer.model.tracing.graph import Node, Tape

Move = Callable[[Array], Any]
# NumPy's functions, and the methods of its ufuncs by name, mapped to the same in terms of recorded operations.
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
METHODS = {
    "all", "any", "argmax", "argmin", "argsort", "clip", "cumprod", "cumsum", "diagonal", "dot", "max", "mean", "min",
    "prod", "ravel", "repeat", "round", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var",
}  # fmt: skip


def implements(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(implementation: Callable[..., Any]) -> Callable[..., Any]:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


class Traced(NDArrayOperatorsMixin):
    """An array that depends on the parameters. Writes reach its aliases and views, as in NumPy."""

    __pandas_priority__ = 10_000  # so that a Series on the left leaves the operation to us

    def __init__(self, tape: Tape, node: Node, view: tuple[Contents, Array] | None = None) -> None:
        self.tape = tape
        self.shape = node.shape
        self.ndim = len(node.shape)
        self.size = node.size
        self._node = node
        self._contents = view[0] if view else Contents(tape, node)
        self._view = view[1] if view else None
        self._writes = self._contents.writes  # those that `_node` has seen

    @property
    def node(self) -> Node:
        contents = self._contents
        if self._writes != contents.writes:
            self._node = contents.read(self._positions)
            if self._view is None:
                contents.replace(self._node)
            self._writes = contents.writes
        return self._node

    @property
    def _positions(self) -> Array:
        """Of its elements in the contents."""
        return self._node.positions if self._view is None else self._view

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To the user's `isinstance` and `np.isscalar`, what plain calls pass: so the same branch is taken."""
        caller = sys._getframe(1)
        if caller.f_code.co_name == "__instancecheck__" and caller.f_back:
            caller = caller.f_back
        if caller.f_code.co_name == "isscalar" or advice.is_users(caller):
            return np.ndarray if self.ndim else self.dtype.type
        return Traced

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._node.value.dtype)

    def lift(self, value: Any) -> "Traced":
        """Anything that may meet a parameter, on the same tape."""
        if type(value) is Traced:
            if value.tape is not self.tape:
                raise self.tape.refuse(*advice.KEPT_VALUE)
            return value
        if type(value) in (list, tuple) and find_traced(value) is not None:
            return np.stack([self.lift(item) for item in value])  # type: ignore[return-value]
        if is_jax_tracer(value):
            return Traced(self.tape, self.tape.input(value))
        return Traced(self.tape, self.tape.constant(value))

    def apply(self, operation: str, settings: tuple[Any, ...], *operands: Any) -> Any:
        return Traced(self.tape, self.tape.apply(operation, settings, *[self.lift(x).node for x in operands]))

    def rearrange(self, move: Move) -> Any:
        """Apply a function that only moves elements about."""
        moved = move(self._positions)
        return [self._at(part) for part in moved] if isinstance(moved, list | tuple) else self._at(moved)

    def _at(self, positions: Any) -> "Traced":
        is_view = isinstance(positions, np.ndarray) and np.may_share_memory(positions, self._positions)
        return Traced(self.tape, self._contents.read(positions), (self._contents, positions) if is_view else None)

    def alarm_if(self, failed: Any) -> None:
        """Plain NumPy raises where this holds. The evaluation fails there, whatever becomes of the result."""
        self.tape.alarms.append(self.lift(np.where(np.any(failed), np.nan, 0.0)).node)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        mask = options.pop("where", True) if method == "__call__" else True
        if method != "__call__":
            result = self._call(method, f"{ufunc.__name__}.{method}", (ufunc, *inputs), options)
        elif ufunc in IMPLEMENTATIONS or ufunc.nout != 1 or ufunc.signature or set(options) - {"dtype"}:
            result = self._call(ufunc, ufunc.__name__, inputs, options)
        else:
            result = self.apply("map", (ufunc,), *inputs)
        if mask is not True:
            result = np.where(mask, result, 0.0 if out is None else out)
        # `total += parameter` on a plain array can only rebind the name. Verification finds an alias left behind.
        if type(out) is not Traced or (not out.ndim and out._view is None):
            return result
        out[...] = np.broadcast_to(result, out.shape)
        return out

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return self._call(function, f"{function.__module__}.{function.__name__}", args, options)

    def _call(self, key: Any, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if key not in IMPLEMENTATIONS:
            raise self.tape.refuse(*advice.unsupported(name))
        try:
            return IMPLEMENTATIONS[key](*args, **options)
        except (TypeError, NotImplementedError) as error:
            raise self.tape.refusal or self.tape.refuse(*advice.unsupported(f"{name} with these arguments")) from error

    def __getitem__(self, key: Any) -> Any:
        if find_traced(key) is not None:
            return IMPLEMENTATIONS["index"](self, key)
        return self.rearrange(lambda positions: positions[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        if find_traced(key) is not None:
            raise self.tape.refuse(*advice.MASK)
        self._contents.write(self._positions[key], self.lift(value).astype(self.dtype).node)

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return lambda *args, **options: getattr(np, name)(self, *args, **options)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise self.tape.refuse(*advice.unsupported(f"the array attribute .{name}"))
        raise AttributeError(f"an array has no attribute {name!r}")

    @property
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def mT(self) -> Any:
        return np.swapaxes(self, -1, -2)

    @property
    def real(self) -> "Traced":
        return self

    def transpose(self, *axes: Any) -> Any:
        return self.rearrange(lambda positions: positions.transpose(*axes))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self.rearrange(lambda positions: positions.reshape(*shape, **options))

    def flatten(self, order: Any = "C") -> Any:
        return self.rearrange(lambda positions: positions.flatten(order))

    def copy(self, order: Any = None) -> "Traced":
        return Traced(self.tape, self.node)

    __copy__ = __deepcopy__ = copy

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if np.dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        if np.dtype(dtype).kind not in "biu" and np.dtype(dtype) != np.float64:
            raise self.tape.refuse(f"a parameter is converted to {np.dtype(dtype)}", "keep it in float64")
        return self.apply("cast", (self.tape.data(np.zeros((), dtype)).dtype.type,), self)

    def item(self) -> Any:
        return self.reshape(())

    def tolist(self) -> Any:
        return [item.tolist() for item in self] if self.ndim else self

    def __len__(self) -> int:
        return len(self._node.positions)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"Traced(shape={self.shape})"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __jax_array__(self) -> Any:
        if self.tape.primitives.xp is np:
            raise self.tape.refuse(*advice.JAX)
        return self.node.value[..., 0]


def _refusing(reason: str, mend: str) -> Callable[..., Any]:
    def method(self: Traced, *args: Any, **options: Any) -> Any:
        raise self.tape.refuse(reason, mend)

    return method


for _name, _advice in advice.CONVERSIONS.items():
    setattr(Traced, _name, _refusing(*_advice))


def find_traced(value: Any) -> Traced | None:
    """The first traced array in nested lists and tuples."""
    if type(value) is Traced:
        return value
    if type(value) in (list, tuple):
        for item in value:
            if (found := find_traced(item)) is not None:
                return found
    return None


def lifted(*values: Any) -> list[Any]:
    """Values of which at least one is traced, all as traced arrays."""
    traced = find_traced(values)
    if traced is None:
        raise NotImplementedError
    return [traced.lift(value) for value in values]
