"""Calls from a kernel to the inner loop of any ufunc of NumPy or SciPy, without Python in between.

NumPy hands the loop out in a capsule whose name fixes its layout: see the docstring of `numpy.ufunc._get_strided_loop`.
Under another name no loop is found, and NumPy is called between kernels.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from mcmc_infer.compiler.native.code import REAL, Value

CAPSULE = b"numpy_1.24_ufunc_call_info"
_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _CallInfo(ctypes.Structure):
    _fields_ = (*[(name, ctypes.c_void_p) for name in ("loop", "context", "data")], ("needs_python", ctypes.c_bool))


@cache
def find_loop(function: Any, dtypes: tuple[np.dtype[Any], ...]) -> _CallInfo | None:
    """The loop for operands of these types, if it is on float64 alone and runs without the interpreter."""
    try:
        resolved, capsule = function._resolve_dtypes_and_context((*dtypes, None))
        function._get_strided_loop(capsule)
        info = _CallInfo.from_address(_open_capsule(capsule, CAPSULE))
    except (AttributeError, TypeError, ValueError):
        return None
    info.capsule = capsule  # which owns the memory
    return None if info.needs_python or any(dtype != np.float64 for dtype in resolved) else info


def call_loop(function: Any, operands: Sequence[Value]) -> Value:
    code, info = operands[0].code, find_loop(function, (np.dtype(float),) * len(operands))
    assert info is not None

    def call(*vectors: Value) -> Value:
        # Each with a gap, since NumPy takes a slower loop for arrays that touch.
        places = [code.write("ptr", f"alloca {REAL}, i64 2") for _ in range(len(vectors) + 1)]
        pointers = code.write("ptr", f"alloca ptr, i64 {len(places)}")
        for index, place in enumerate(places):
            code.store(place, pointers, index)
        for vector, place in zip(vectors, places, strict=False):
            code.store(vector, place, 0)
        length, strides = (code.address(np.array(x, np.intp)) for x in ([code.lanes], [8] * len(places)))
        code.call_at(
            "i32",
            code.pointer(info.loop),
            code.pointer(info.context),
            pointers,
            length,
            strides,
            code.pointer(info.data or 0),
        )
        return code.load(REAL, places[-1], 0)

    call.__name__ = f"ufunc{id(function)}"
    return code.share(call, *operands)
