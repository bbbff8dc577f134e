"""The record of one evaluation: which operation made each value, and from what."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.advice import RAISING, TOO_LONG, Obstacle, running_frames
from mcmc_infer.compiler.operands import objection
from mcmc_infer.compiler.primitives import Primitives, Shape

# A longer trace is a Python loop that would take longer to record than it could save.
MAX_OPERATIONS = 150_000
MAX_RECORDED_ELEMENTS = 50_000_000
VIEWS = frozenset({"reshape", "broadcast", "transpose", "slice", "take"})


class UntraceableError(TypeError):
    """An operation that a trace cannot follow, and how to rewrite it."""

    def __init__(self, reason: str, fix: str) -> None:
        super().__init__(f"{reason}; {fix}")
        self.reason = reason
        self.fix = fix
        # Noted now: C code that catches this error and raises its own leaves it no traceback.
        self.frames = running_frames()


class Node:
    """One value. `operation` names a method of `Primitives`, or is "input" or "constant"."""

    def __init__(self, operation: str, settings: tuple[Any, ...], operands: tuple["Node", ...], value: Any) -> None:
        self.operation = operation
        self.settings = settings
        self.operands = operands
        self.value = value  # at the recorded point, with a last axis of length one
        self.shape: Shape = value.shape[:-1]
        self.size: int = value.size
        self.constant = operation == "constant"
        self.function = settings[0] if operation == "map" else None

    def run(self, *operands: Array) -> Array:
        """Its operation, carried out by NumPy on other operands."""
        return getattr(Primitives(), self.operation)(*self.settings, *operands)

    @property
    def is_sum(self) -> bool:
        return self.operation == "along" and self.settings[0] == "sum"

    @property
    def is_check(self) -> bool:
        """Whether it is a `where` that chooses between a value and a rejection or failure."""
        choices = self.operands[1:] if self.function is np.where else ()
        return any(x.constant and not np.isfinite(x.value).any() for x in choices)

    @cached_property
    def positions(self) -> Array:
        """Where each element lies in the flattened value. NumPy itself works out any rearrangement on these."""
        return np.arange(self.size).reshape(self.shape)


class Tape:
    """Carries operations out and records them. A repeated operation is recorded once."""

    def __init__(self, primitives: Primitives) -> None:
        self.primitives = primitives
        self.refusal: UntraceableError | None = None  # kept, since the user's code may swallow it
        self.fallbacks: list[Node] = []  # added to every result: NaN for a plain call to decide, +inf to fail, else 0
        self.kernels: dict[Hashable, Any] = {}  # of ODEs, loops, integrals and roots, by their forms
        self.unrolled: set[Any] | None = None  # the loops not to be compiled as loops, or None for all
        self.loops: list[tuple[Any, int]] = []  # the places and lengths of the others
        self.converging: Any = None  # that loop, if it goes on until something has converged
        self.counted: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()  # the running loops over ranges
        self.may_restart = False  # whether the trace starts again after a new note in `unrolled`
        self.in_source = False  # whether a library's function is being traced through its source
        self.has_callbacks = False
        self.turn: Any = None  # of the loop whose body is being traced
        self.recording = True
        self.approximate = False  # whether it matches an ODE solver only to within that solver's tolerance
        self.depth = 0  # of calls to NumPy, within the implementations of others
        self.elements = 0
        self.log: list[Node] = []  # the result of each operation asked for, repeated or not
        self.most_operations = MAX_OPERATIONS
        self.may_branch = False
        self.path: Any = None  # through the function's branches, which is being followed
        self.forks = 0  # calls that were made to follow other paths
        self.branched = False  # whether any of those is more than a guard's way to -inf
        self.gaps: list[Obstacle] = []  # why other paths are left to plain calls
        self.constants: list[Node] = []  # of this path, in order
        self.earlier: list[Node] = []  # those of a path whose start it repeats
        self._known: dict[Hashable, Node] = {}

    def refuse(self, reason: str, fix: str) -> UntraceableError:
        error = UntraceableError(reason, fix)
        self.refusal = self.refusal or error
        return error

    def attempt(self, build: Callable[[], Any]) -> Any:
        """The result of a library's code. None, and no refusal, if that cannot be traced as one path."""
        refusal, may_branch, flags = self.refusal, self.may_branch, len(self.fallbacks)
        self.may_branch = False
        try:
            result = build()
        except Exception:
            result = None
        if result is None or self.refusal is not refusal:
            result, self.fallbacks[flags:] = None, []
        self.refusal, self.may_branch = refusal, may_branch
        return result

    def input(self, value: Any) -> Node:
        return Node("input", (), (), value[..., None])

    def constant(self, value: Any) -> Node:
        """A copy of data, in the native 64-bit types."""
        if type(value) in (float, int):
            key = repr(value)
            if key not in self._known:
                self._known[key] = Node("constant", (), (), self.data(value)[None])
            return self._known[key]
        return self._constant(self.data(value)[..., None])

    def _constant(self, value: Array) -> Node:
        """The same node as on the earlier path, if it can be: then so are the operations on it."""
        index = len(self.constants)
        repeated = index < len(self.earlier) and identical(self.earlier[index].value, value)
        self.constants.append(self.earlier[index] if repeated else Node("constant", (), (), value))
        return self.constants[-1]

    def data(self, value: Any) -> Array:
        if why := objection(value):
            raise self.refuse(*why)
        array = np.asarray(value)
        if array.dtype.kind not in "biuf" or array.itemsize > 8:
            raise self.refuse(f"values of type {array.dtype} meet a parameter", "use arrays of float64")
        if array.dtype == np.uint64 and (array >> 63).any():
            return array.astype(float)
        return array.astype({"b": np.bool_, "f": np.float64}.get(array.dtype.kind, np.int64))

    def apply(self, operation: str, settings: tuple[Any, ...], *operands: Node) -> Node:
        key = (operation, *[self._constant(x) if _is_large(x) else _key(x) for x in settings], *operands)
        if key in self._known:
            return self.count(self._known[key])
        if self.recording and "raise" in np.geterr().values():  # the user's code may catch those, at some points
            raise self.refuse(*RAISING)
        values = [operand.value for operand in operands]
        if all(operand.constant for operand in operands):
            node = Node("constant", (), (), getattr(Primitives(), operation)(*settings, *values))
        else:
            node = Node(operation, settings, operands, getattr(self.primitives, operation)(*settings, *values))
        self._known[key] = node
        self.elements += node.size
        return self.count(node)

    def count(self, node: Node) -> Node:
        self.log.append(node)
        if self.recording and (len(self.log) > self.most_operations or self.elements > MAX_RECORDED_ELEMENTS):
            raise self.refuse(*TOO_LONG)
        return node

    def map(self, function: Callable[..., Any], *operands: Node) -> Node:
        return self.apply("map", (function,), *operands)

    def reshape(self, node: Node, shape: Shape) -> Node:
        if node.operation == "reshape":
            node = node.operands[0]
        return node if node.shape == shape else self.apply("reshape", (shape,), node)

    def broadcast(self, node: Node, shape: Shape) -> Node:
        return node if node.shape == shape else self.apply("broadcast", (shape,), node)

    def take(self, node: Node, positions: Array) -> Node:
        """Elements by their flat positions, in the cheapest operation that gives them."""
        if node.operation == "slice":
            return self.take(node.operands[0], positions + node.settings[0])
        if node.operation == "reshape":
            return self.take(node.operands[0], positions)
        if node.constant:
            return self._constant(node.value.reshape(-1)[positions][..., None])
        flat = positions.ravel()
        start = int(flat[0]) if flat.size else 0
        in_order = flat.size <= 1 or (flat[-1] == start + flat.size - 1 and (flat[1:] == flat[:-1] + 1).all())
        if in_order and flat.size == node.size:
            return self.reshape(node, positions.shape)
        if node.operation == "take":  # so that a loop of rearrangements leaves no chain
            return self.take(node.operands[0], np.asarray(node.settings[0].ravel()[positions]))
        if not in_order:
            return self.apply("take", (positions.copy(),), node)
        return self.apply("slice", (start, positions.shape), node)

    def total(self, node: Node) -> Node:
        if node.size == 1 and node.value.dtype.kind == "f":
            return self.reshape(node, ())
        return self.apply("along", ("sum", tuple(range(len(node.shape)))), node)


def _is_large(setting: Any) -> bool:
    return isinstance(setting, np.ndarray) and setting.size > 4096


def _key(setting: Any) -> Hashable:
    return (setting.shape, setting.dtype.kind, setting.tobytes()) if isinstance(setting, np.ndarray) else setting


def identical(a: Array, b: Array) -> bool:
    return _key(a) == _key(b)


def signature(node: Node) -> Hashable:
    """Equal for nodes that do the same, to operands of the same shapes and types."""
    return node.operation, *map(_key, node.settings), *[(x.shape, x.value.dtype.kind) for x in node.operands]


def source(node: Node) -> Node:
    """The value that a rearrangement is a view of."""
    while node.operation in VIEWS:
        node = node.operands[0]
    return node


def source_positions(node: Node) -> Array:
    """Where each element lies in the flattened `source`."""
    if node.operation not in VIEWS:
        return node.positions
    return node.run(source_positions(node.operands[0])[..., None])[..., 0]


def ancestry(outputs: Iterable[Node], within: Callable[[Node], bool] = lambda node: True) -> Sequence[Node]:
    """The outputs and what they are made from, operands first. Nodes not `within` are listed but not opened."""
    ordered: dict[Node, None] = {}
    pending = [(node, False) for node in reversed(list(outputs))]
    while pending:
        node, opened = pending.pop()
        if opened:
            ordered[node] = None
        elif node not in ordered:
            pending.append((node, True))
            if within(node):
                pending.extend((operand, False) for operand in reversed(node.operands))
    return list(ordered)


def descendants(
    inputs: Iterable[Node], outputs: Iterable[Node], within: Callable[[Node], bool] = lambda node: True
) -> dict[Node, None]:
    """The inputs, and the operations on paths `within` from them to the outputs, operands first."""
    moved = dict.fromkeys(inputs)
    for node in ancestry(outputs, within):
        if within(node) and any(operand in moved for operand in node.operands):
            moved[node] = None
    return moved


# (tape, node, its operands as rewritten) -> an equal node, or None to keep the operation
Rule = Callable[[Tape, Node, list[Node]], Node | None]


def rewrite(tape: Tape, outputs: Sequence[Node], rule: Rule) -> list[Node]:
    """The outputs, with `rule` applied to each operation that they are made from."""
    new: dict[Node, Node] = {}
    with np.errstate(all="ignore"):
        for node in ancestry(outputs):
            operands = [new.get(operand, operand) for operand in node.operands]
            if operands and (replacement := rule(tape, node, operands)):
                new[node] = replacement
            elif tuple(operands) != node.operands:
                new[node] = tape.apply(node.operation, node.settings, *operands)
    return [new.get(output, output) for output in outputs]
