"""Writing LLVM's intermediate representation, on vectors that hold one number for each of a few points."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

LANES = 8
WRITTEN_OUT = 12
# "#" stands for the number of lanes until the code is printed.
REAL, BITS, MASK = "<# x double>", "<# x i64>", "<# x i1>"


class Value:
    """A register, or a literal. Python's operators on it write instructions."""

    def __init__(self, code: "Code", kind: str, name: str) -> None:
        self.code, self.kind, self.name = code, kind, name

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def binary(self, instruction: str, other: Any, kind: str = "") -> "Value":
        return self.code.write(kind or self.kind, f"{instruction} {self}, {self.code.literal(other, self.kind).name}")

    def compare(self, condition: str, other: Any) -> "Value":
        return self.binary(f"fcmp {condition}", other, MASK)

    def convert(self, instruction: str, kind: str) -> "Value":
        return self.code.write(kind, f"{instruction} {self} to {kind}")

    def real(self) -> "Value":
        return self.convert("uitofp", REAL) if self.kind == MASK else self

    def mask(self) -> "Value":
        return self if self.kind == MASK else self.compare("une", 0.0)

    def any(self) -> "Value":
        """Whether a mask holds in any lane."""
        return self.convert("bitcast", "i#").binary("icmp ne", Value(self.code, "", "0"), "i1")

    def choose(self, chosen: Any, otherwise: Any) -> "Value":
        first, second = map(self.code.literal, (chosen, otherwise))
        return self.code.write(first.kind, f"select {self}, {first}, {second}")

    def intrinsic(self, name: str, *others: Any) -> "Value":
        return self.code.call(REAL, f"llvm.{name}.v#f64", self, *map(self.code.literal, others))

    def __add__(self, other: Any) -> "Value":
        return self.binary("fadd" if self.kind == REAL else "add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.binary("fsub" if self.kind == REAL else "sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.binary("fmul" if self.kind == REAL else "mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.binary("fdiv", other)

    def __neg__(self) -> "Value":
        return self.code.write(REAL, f"fneg {self}")


class Code:
    """The functions of one module, and the arrays whose addresses they hold."""

    def __init__(self, lanes: int = LANES) -> None:
        self.lanes = lanes
        self.functions: dict[str, str] = {}
        self.arrays: list[Any] = []
        self._lines: list[str] = []
        self._block = ""
        self._count = 0

    def __str__(self) -> str:
        return "\n".join(self.functions.values()).replace("#", str(self.lanes))

    def literal(self, number: Any, kind: str = REAL) -> Value:
        if isinstance(number, Value):
            return number
        if kind == REAL:
            return Value(self, kind, f"splat (double 0x{struct.pack('>d', number).hex()})")
        return Value(self, kind, str(number) if kind == "i64" else f"splat ({kind.split()[-1][:-1]} {number})")

    def address(self, array: Any) -> Value:
        self.arrays.append(array)
        return self.pointer(array.ctypes.data)

    def pointer(self, address: int) -> Value:
        return Value(self, "ptr", f"inttoptr (i64 {address} to ptr)")

    def write(self, kind: str, instruction: str) -> Value:
        value = self._register(kind)
        self._lines.append(instruction if kind == "void" else f"{value.name} = {instruction}")
        return value

    def offset(self, kind: str, pointer: Value, index: Value | int) -> Value:
        return self.write("ptr", f"getelementptr {kind}, {pointer}, {self.literal(index, 'i64')}")

    def load(self, kind: str, pointer: Value, index: Value | int) -> Value:
        return self.write(kind, f"load {kind}, {self.offset(kind, pointer, index)}")

    def store(self, value: Value, pointer: Value, index: Value | int) -> None:
        self.write("void", f"store {value}, {self.offset(value.kind, pointer, index)}")

    def prefetch(self, pointer: Value) -> None:
        """Ask for memory that will soon be read. Any address is safe."""
        self.call("void", "llvm.prefetch.p0", pointer, *[Value(self, "i32", flag) for flag in ("0", "3", "1")])

    def splat(self, number: Value) -> Value:
        """One number in every lane."""
        first = self.write(REAL, f"insertelement {REAL} poison, {number}, i64 0")
        return self.write(REAL, f"shufflevector {first}, {REAL} poison, <# x i32> zeroinitializer")

    def call(self, kind: str, name: str, *operands: Value) -> Value:
        if name not in self.functions:
            self.functions[name] = f"declare {kind} @{name}({', '.join(x.kind for x in operands)})"
        return self.call_at(kind, Value(self, "ptr", f"@{name}"), *operands)

    def call_at(self, kind: str, function: Value, *operands: Value) -> Value:
        return self.write(kind, f"call {kind} {function.name}({', '.join(map(str, operands))})")

    def define(self, name: str, body: Callable[..., Value | None], *kinds: str) -> None:
        """A function, which may be written in the middle of another."""
        outer, self._lines, self._block = (self._lines, self._block), ["entry:"], "entry"
        arguments = [self._register(kind) for kind in kinds]
        result = body(*arguments)
        head = f"define {result.kind if result else 'void'} @{name}({', '.join(map(str, arguments))}) nounwind {{"
        self.functions[name] = "\n".join([head, *self._lines, f"ret {result or 'void'}", "}"])
        self._lines, self._block = outer

    def share(self, body: Callable[..., Value | None], *operands: Value, kind: str = REAL) -> Value:
        """Call `body` as a function that is written once, which is quicker to compile than a copy at each use."""
        name = f"shared_{body.__name__}"
        if name not in self.functions:
            self.define(name, body, *[operand.kind for operand in operands])
        return self.call(kind, name, *operands)

    @contextmanager
    def repeat(self, carried: list[Value]) -> Iterator[list[Value]]:
        """A loop that runs at least once. Its body updates `carried`, then appends the condition for going on."""
        starts, before, label = list(carried), self._block, self._open()
        place, carried[:] = len(self._lines), [self._register(start.kind) for start in starts]
        currents = list(carried)
        yield carried
        condition, after = carried.pop(), self._register("label").name[1:]
        self._lines[place:place] = [
            f"{current.name} = phi {start.kind} [{start.name}, %{before}], [{last.name}, %{self._block}]"
            for start, current, last in zip(starts, currents, carried, strict=True)
        ]
        self._lines += [f"br {condition}, label %{label}, label %{after}", f"{after}:"]
        self._block = after

    @contextmanager
    def count(
        self, stop: Value | int, carried: Sequence[Value] = (), start: Value | None = None, step: int = 1
    ) -> Iterator[tuple[Value, list[Value]]]:
        """A counted loop of at least one iteration. Gives the index, and what is carried, for the body to update."""
        with self.repeat([start or self.literal(0, "i64"), *carried]) as values:
            inner = values[1:]
            yield values[0], inner
            following = values[0] + step
            values[:] = [following, *inner, following.binary("icmp slt", stop, "i1")]

    def each(self, count: int, written_out: int = WRITTEN_OUT) -> Iterator[Any]:
        """The indices of a loop, which is written out if it is short."""
        if count <= written_out:
            yield from range(count)
        else:
            with self.count(count) as (index, _):
                yield index

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """A part that may be skipped, and so can leave its results only in memory."""
        inside, after = (self._register("label").name[1:] for _ in range(2))
        self._lines += [f"br {condition}, label %{inside}, label %{after}", f"{inside}:"]
        self._block = inside
        yield
        self._lines += [f"br label %{after}", f"{after}:"]
        self._block = after

    def _open(self) -> str:
        self._block = self._register("label").name[1:]
        self._lines += [f"br label %{self._block}", f"{self._block}:"]
        return self._block

    def _register(self, kind: str) -> Value:
        self._count += 1
        return Value(self, kind, f"%v{self._count}")
