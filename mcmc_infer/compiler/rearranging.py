"""NumPy's functions that move, copy and select elements. NumPy works each out for us, on the elements' positions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler import advice
from mcmc_infer.compiler.operands import leaves
from mcmc_infer.compiler.selections import Selection, select
from mcmc_infer.compiler.traced import Traced, find_traced, implements, lifted

_function: Any


def _move(function: Callable[..., Any], x: Any, *args: Any, **options: Any) -> Any:
    """For functions whose other arguments only say where the elements go."""
    return lifted(x)[0].rearrange(lambda positions: function(positions, *args, **options))


def select_elements(parts: Any, arrange: Callable[[list[Array]], Array]) -> Any:
    """Arrange the elements of several arrays. Position 0 stands for a zero that NumPy fills in."""
    parts = lifted(*parts)
    located = [part.located for part in parts]
    nodes = dict.fromkeys(node for node, _ in located)
    starts = dict(zip(nodes, np.cumsum([1] + [node.size for node in nodes]), strict=False))
    positions = arrange([positions + starts[node] for node, positions in located])
    sources = [Traced(parts[0].tape, node) for node in nodes]
    if positions.all():
        joined, positions = parts[0].apply("join", (), *sources), positions - 1
    else:
        joined = parts[0].apply("join", (), np.zeros((), parts[0].dtype), *sources)
    return joined.new_array(joined.tape.take(joined.node, positions))


def _join(function: Callable[..., Any], parts: Any, axis: Any = ...) -> Any:
    return select_elements(list(parts), function if axis is ... else partial(function, axis=axis))


def _fill(function: Callable[..., Any], x: Any, *args: Any, **options: Any) -> Any:
    return select_elements([x], lambda positions: function(positions[0], *args, **options))


def _inspect(function: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    """A function of shapes and types alone."""
    return function(*[np.zeros(x.shape, x.dtype) if type(x) is Traced else x for x in arrays], **options)


for _function in (
    np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.squeeze, np.expand_dims, np.flip, np.fliplr,
    np.flipud, np.roll, np.repeat, np.tile, np.diagonal, np.delete, np.split, np.array_split, np.hsplit, np.vsplit,
    np.take_along_axis, np.lib.stride_tricks.sliding_window_view,
):  # fmt: skip
    implements(_function, aliasing=True)(partial(_move, _function))
implements(np.atleast_1d, aliasing=True)(lambda x: _move(np.atleast_1d, x))
implements(np.atleast_2d, aliasing=True)(lambda x: _move(np.atleast_2d, x))
implements(np.reshape, aliasing=True)(lambda x, shape, order="C": x.reshape(shape, order=order))
implements(np.ravel, aliasing=True)(lambda x, order="C": x.reorder(lambda positions: np.ravel(positions, order), order))
for _function in (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack):
    implements(_function)(partial(_join, _function))
for _name in ("diagflat", "tril", "triu"):
    implements(getattr(np, _name))(partial(_fill, getattr(np, _name)))
for _name in (
    "shape",
    "ndim",
    "size",
    "result_type",
    "iscomplexobj",
    "isrealobj",
    "diag_indices_from",
    "tril_indices_from",
    "triu_indices_from",
):
    implements(getattr(np, _name))(partial(_inspect, getattr(np, _name)))
implements(np.diag, aliasing=True)(lambda x, k=0: (_move if x.ndim == 2 else _fill)(np.diag, x, k))
implements(np.copy, aliasing=True)(lambda x: x.new_array(x.node))
implements(np.real, aliasing=True)(lambda x: x)
implements(np.imag, aliasing=True)(lambda x: np.zeros_like(x)[()])
implements(np.conjugate)(lambda x: x * 1)
implements(np.astype, aliasing=True)(Traced.astype)
implements(np.append)(
    lambda x, values, axis=None: select_elements([x, values], lambda both: np.append(both[0], both[1], axis))
)


@implements(np.insert)
def insert(x: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    x, values = lifted(x, values)
    return select_elements([x, values.astype(x.dtype)], lambda both: np.insert(both[0], obj, both[1], axis))


@implements(np.pad)
def pad(x: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0.0) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return _move(np.pad, x, pad_width, mode)
    if mode != "constant":
        raise NotImplementedError
    fill = x.lift(constant_values).astype(x.dtype)
    return select_elements([x, fill], lambda both: np.pad(both[0], pad_width, constant_values=both[1]))


@implements(np.broadcast_to, aliasing=True)
def broadcast_to(x: Traced, shape: Any) -> Traced:
    positions = np.broadcast_to(x.positions, shape)
    return Traced(x.tape, x.tape.broadcast(x.node, positions.shape), (x.contents, positions))


@implements(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any) -> tuple[Any, ...]:
    shape = np.broadcast_shapes(*[np.shape(x) for x in arrays])
    return tuple(np.broadcast_to(x, shape) for x in arrays)


@implements(np.meshgrid)
def meshgrid(*xi: Any, indexing: Any = "xy") -> tuple[Any, ...]:
    grids = np.meshgrid(*[np.arange(np.size(x)) for x in xi], indexing=indexing)
    return tuple(x.ravel()[grid] for x, grid in zip(lifted(*xi), grids, strict=True))


@implements(np.block)
def block(arrays: Any) -> Any:
    def arranged(item: Any, positions: Iterator[Array]) -> Any:
        return [arranged(x, positions) for x in item] if type(item) is list else next(positions)

    return select_elements(list(leaves(arrays)), lambda positions: np.block(arranged(arrays, iter(positions))))


@implements(np.full_like, aliasing=True)
def full_like(x: Traced, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    """Traced although it may be constant, so that parameters can be assigned into it."""
    if dtype is not None and np.dtype(dtype) == complex:
        return full_like(x, fill_value, float, shape=shape).astype(complex)
    filled: Any = np.broadcast_to(x.lift(fill_value).astype(dtype or x.dtype), x.shape if shape is None else shape)
    return x.new_array(filled.node)


for _function, _value in ((np.zeros_like, 0), (np.empty_like, 0), (np.ones_like, 1)):
    implements(_function, aliasing=True)(
        partial(lambda value, x, dtype=None, *, shape=None: full_like(x, value, dtype, shape=shape), _value)
    )


@implements(np.take)
def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    x, chosen = lifted(x, indices)
    indices = chosen if find_traced(indices) is not None else np.asarray(indices, dtype=np.intp)
    return x.ravel()[indices] if axis is None else x[(slice(None),) * (axis % x.ndim) + (indices,)]


@implements("index")
def index(x: Traced, key: Any) -> Any:
    """Index by integers that depend on the point."""
    key = key if type(key) is tuple else (key,)
    varying = [place for place, item in enumerate(key) if find_traced(item) is not None]
    if any(type(key[place]) in (slice, Selection) or x.lift(key[place]).dtype.kind != "i" for place in varying):
        return select(x, key)
    fixed = [item for item in key if find_traced(item) is None and type(item) is not slice]
    if any(np.asarray(item).dtype.kind not in "iu" for item in fixed):
        raise x.tape.refuse(*advice.unsupported("an index that mixes a parameter with a mask, None or ..."))
    indices = {axis: x.lift(key[axis]).unlabelled() for axis in varying}
    # The positions that index 0 would give, and how far along each axis each result lies.
    first = tuple(np.zeros(indices[axis].shape, int) if axis in indices else item for axis, item in enumerate(key))
    places = x.node.positions[first]
    for axis, chosen in indices.items():
        length, shape = x.shape[axis], (*x.shape[:axis], chosen.size, *x.shape[axis + 1 :])
        x.fall_back_if((chosen < -length) | (chosen >= length))
        owners = np.broadcast_to(chosen.node.positions.reshape(-1, *[1] * (x.ndim - axis - 1)), shape)
        steps = np.ravel(chosen % length)[owners[(*first[:axis], chosen.node.positions, *first[axis + 1 :])]]
        # In floats, which are exact here and need no check for overflow.
        places = places + steps * float(np.prod(x.shape[axis + 1 :]))
    found = x.apply("lookup", (), x.ravel(), Traced(x.tape, x.tape.apply("cast", (np.int64,), places.node)))
    scalars = not any(np.ndim(item) for item in [*indices.values(), *fixed])
    return x.possible_view(found.node) if found.ndim and scalars else found


@implements(np.bincount)
def bincount(groups: Any, weights: Any = None, minlength: int = 0) -> Any:
    size = len(np.bincount(np.asarray(groups), minlength=minlength))
    return weights.apply("scatter", (np.array(groups, dtype=np.int64), size), weights.astype(float))


@implements(np.fill_diagonal)
def fill_diagonal(x: Any, val: Any) -> None:
    if type(x) is not Traced or x.ndim != 2:
        raise NotImplementedError
    places, values = np.arange(min(x.shape)), x.lift(val).ravel()
    x[places, places] = values[places % len(values)]


@implements(np.copyto)
def copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    if type(dst) is not Traced or dst.dtype != float:
        raise NotImplementedError
    dst[...] = src if where is True else np.where(where, src, dst)


@implements("at")
def add_at(ufunc: np.ufunc, x: Any, key: Any, values: Any) -> None:
    if ufunc is not np.add or type(x) is not Traced or find_traced(key) is not None:
        raise NotImplementedError
    targets = x.node.positions[key]
    x += bincount(targets.ravel(), np.broadcast_to(x.lift(values), targets.shape).ravel(), x.size).reshape(x.shape)
