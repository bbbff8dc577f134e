"""NumPy's elementwise functions as vector instructions. LLVM would take exp and log one lane at a time."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcmc_infer.compiler.graph import Node
from mcmc_infer.compiler.native.code import BITS, MASK, REAL, Value
from mcmc_infer.compiler.native.ufuncs import call_loop, find_loop

# ln 2 in two parts, the first so short that its product with any exponent is exact.
LN2_HIGH, LN2_LOW = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
ROUNDER = 1.5 * 2**52  # adding it leaves the nearest integer in the low bits
MANTISSA_BITS, EXPONENT_BIAS = 52, 1023
ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Its value by Estrin's (1960) scheme, which has a short dependency chain. The constant term comes first."""
    terms = [x.code.literal(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [terms[index : index + 2] for index in range(0, len(terms), 2)]
        terms, x = [pair[1].intrinsic("fmuladd", x, pair[0]) if pair[1:] else pair[0] for pair in pairs], x * x
    return terms[0]


def exp(x: Value) -> Value:
    """2^k exp(r), by Cody and Waite's (1980) range reduction and a Taylor series in r."""
    x = x.compare("olt", -746.0).choose(-746.0, x)
    x = x.compare("ogt", 710.0).choose(710.0, x)
    rounded = x.intrinsic("fmuladd", 1 / math.log(2), ROUNDER)
    k = rounded - ROUNDER
    r = k.intrinsic("fmuladd", -LN2_LOW, k.intrinsic("fmuladd", -LN2_HIGH, x))
    series = polynomial(r, [1 / math.factorial(power) for power in range(2, 14)])
    result = series.intrinsic("fmuladd", r * r, r) + 1.0
    # In two factors, since 2^k itself may overflow or be subnormal.
    biased = rounded.convert("bitcast", BITS) + 2 * EXPONENT_BIAS
    half = biased.binary("lshr", 1)
    for exponent in (half, biased - half):
        result = result * exponent.binary("shl", MANTISSA_BITS).convert("bitcast", REAL)
    return result


def _normal_log(x: Value) -> Value:
    """k ln 2 + 2 atanh((m - 1) / (m + 1)), for x = 2^k m with m near 1."""
    bits = x.convert("bitcast", BITS)
    exponent = (bits - ROOT_HALF_BITS).binary("ashr", MANTISSA_BITS)
    m = (bits - exponent.binary("shl", MANTISSA_BITS)).convert("bitcast", REAL)
    k = (exponent + x.code.literal(ROUNDER).convert("bitcast", BITS)).convert("bitcast", REAL) - ROUNDER
    s = (m - 1.0) / (m + 1.0)
    series = polynomial(s * s, [2 / power for power in range(3, 21, 2)])
    return k.intrinsic("fmuladd", math.log(2), (s * s * s).intrinsic("fmuladd", series, s + s))


def _at_edges(x: Value, logarithm: Value) -> Value:
    below = x.compare("oeq", 0.0).choose(-math.inf, math.nan)
    return x.compare("ogt", 0.0).choose(x.compare("oeq", math.inf).choose(x, logarithm), below)


def log(x: Value) -> Value:
    subnormal = x.compare("olt", sys.float_info.min)
    return _at_edges(x, _normal_log(subnormal.choose(x * 2.0**54, x)) - subnormal.choose(54 * math.log(2), 0.0))


def log1p(x: Value) -> Value:
    """The second term puts back what rounding took from 1 + x."""
    u = x + 1.0
    return _at_edges(u, _normal_log(u) + (x - (u - 1.0)) / u)


def _extreme(condition: str) -> Callable[[Value, Value], Value]:
    """NaN in either operand is the result."""
    return lambda a, b: b.compare("uno", b).choose(b, a.compare(condition, b).choose(a, b))


def _intrinsic(name: str) -> Callable[..., Value]:
    return lambda x, *others: x.intrinsic(name, *others)


LONG = {np.exp: exp, np.log: log, np.log1p: log1p}
ARITHMETIC: dict[Any, Callable[..., Value]] = {
    np.add: Value.__add__,
    np.subtract: Value.__sub__,
    np.multiply: Value.__mul__,
    np.divide: Value.__truediv__,
    np.negative: Value.__neg__,
    np.positive: lambda x: x,
    np.maximum: _extreme("ugt"),
    np.minimum: _extreme("ult"),
    np.sign: lambda x: x.compare("one", 0.0).choose(x.code.literal(1.0).intrinsic("copysign", x), x),
    np.absolute: _intrinsic("fabs"),
    np.fmax: _intrinsic("maxnum"),
    np.fmin: _intrinsic("minnum"),
    **{getattr(np, name): _intrinsic(name) for name in ("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign")},
}
TESTS: dict[Any, Callable[..., Value]] = {
    np.less: lambda a, b: a.compare("olt", b),
    np.less_equal: lambda a, b: a.compare("ole", b),
    np.greater: lambda a, b: a.compare("ogt", b),
    np.greater_equal: lambda a, b: a.compare("oge", b),
    np.equal: lambda a, b: a.compare("oeq", b),
    np.not_equal: lambda a, b: a.compare("une", b),
    np.isnan: lambda x: x.compare("uno", x),
    np.isinf: lambda x: x.intrinsic("fabs").compare("oeq", math.inf),
    np.isfinite: lambda x: x.intrinsic("fabs").compare("olt", math.inf),
}
LOGIC: dict[Any, Callable[..., Value]] = {
    **dict.fromkeys((np.logical_and, np.bitwise_and), lambda a, b: a.binary("and", b)),
    **dict.fromkeys((np.logical_or, np.bitwise_or), lambda a, b: a.binary("or", b)),
    **dict.fromkeys((np.logical_not, np.invert), lambda a: a.binary("xor", "true")),
}


def has_instructions(node: Node) -> bool:
    """Integers are held as floats, which is exact for any count or index."""
    function, kind = node.function, node.value.dtype.kind
    if function is np.where:
        return True
    if kind == "b":
        return function in TESTS or function in LOGIC
    if function in ARITHMETIC or function in LONG:
        return True
    return find_loop(function, tuple(x.value.dtype for x in node.operands)) is not None


def apply(function: Any, operands: Sequence[Value], inline: bool) -> Value:
    if function is np.where:
        condition, *choices = operands
        if any(choice.kind != MASK for choice in choices):
            choices = [choice.real() for choice in choices]
        return condition.mask().choose(*choices)
    if function in LOGIC:
        return LOGIC[function](*[operand.mask() for operand in operands])
    first, *others = (operand.real() for operand in operands)
    if function in LONG:
        return LONG[function](first) if inline else first.code.share(LONG[function], first)
    if own := ARITHMETIC.get(function) or TESTS.get(function):
        return own(first, *others)
    return call_loop(function, [first, *others])
