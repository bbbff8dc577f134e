"""Integer operations on which NumPy, LLVM and JAX would disagree. At such points a plain call decides."""

from typing import Any

import numpy as np

from mcmc_infer.compiler import advice
from mcmc_infer.compiler.traced import Traced, implements

LARGEST = 2.0**53  # LLVM's kernels hold integers as floats, and NumPy's wrap round soon after
GROWING = frozenset({np.add, np.subtract, np.multiply, np.power, "sum", "cumsum", "prod", "cumprod", "matmul"})
DIVIDING = frozenset({np.floor_divide, np.remainder, np.fmod})
BOUNDED = frozenset({
    np.where, np.maximum, np.minimum, np.fmax, np.fmin, np.negative, np.positive, np.absolute, np.sign, np.floor,
    np.ceil, np.trunc, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert,
})  # fmt: skip


@implements("integer")
def check_result(result: Traced, operation: str, settings: tuple[Any, ...], operands: list[Traced]) -> None:
    """Fall back to a plain call on overflow, division by zero or NaN in the operation that gave an integer `result`."""
    kind: Any = settings[0] if operation in ("map", "along") else operation
    constants = [x.node.value for x in operands if x.node.constant and x.dtype.kind == "i"]
    if any((np.abs(x.astype(float)) >= LARGEST).any() for x in constants):
        raise result.tape.refuse(*advice.narrow("an integer parameter meets integers beyond 2**53"))
    if kind == "cast" and operands[0].dtype.kind == "f":
        result.fall_back_if(~(np.abs(operands[0]) < LARGEST))
    elif kind in DIVIDING:
        result.fall_back_if(operands[1] == 0)
    elif kind in GROWING:
        booleans = [x.dtype.kind == "b" or _is_cast_boolean(x) for x in operands]
        if not (any(booleans) if kind is np.multiply else all(booleans)):
            reals = result.apply(operation, settings, *[x.astype(float) for x in operands])
            result.fall_back_if(~(np.abs(reals) < LARGEST))
    elif operation == "map" and kind not in BOUNDED:
        raise result.tape.refuse(*advice.narrow(f"{kind.__name__} is given integers"))


def _is_cast_boolean(x: Traced) -> bool:
    return x.node.operation == "cast" and x.node.operands[0].value.dtype.kind == "b"
