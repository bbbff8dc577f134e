"""Functions that are linear in the argument that holds a parameter: transforms, filters and rules of integration.

The function itself gives its matrix, a column at a time, so none is written again here.
"""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.compiler import advice
from mcmc_infer.compiler.complex_numbers import Complex, parts_of
from mcmc_infer.compiler.operands import is_complex
from mcmc_infer.compiler.traced import find_traced, implements, lifted

MOST_COLUMNS, MOST_ELEMENTS = 4_096, 2**22  # of the matrix
# For each module, its functions and the positions of the arguments in which they are linear.
TRANSFORMS = "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftshift ifftshift"
LINEAR = [
    ("numpy", "gradient", {0}),
    ("numpy.fft", TRANSFORMS, {0}),
    ("numpy.polynomial", "chebval legval hermval hermeval lagval", {1}),
    ("scipy.fft", f"{TRANSFORMS} dct idct dst idst", {0}),
    ("scipy.integrate", "simpson cumulative_simpson romb", {0}),
    ("scipy.ndimage", "shift zoom uniform_filter uniform_filter1d", {0}),
    ("scipy.ndimage", "convolve convolve1d correlate correlate1d", {0, 1}),
    ("scipy.signal", "savgol_filter detrend", {0}),
    ("scipy.signal", "filtfilt", {2}),
    ("scipy.signal", "convolve2d correlate", {0, 1}),
]


def as_product(function: Callable[[Any], Any], x: Any) -> Any:
    """`function(x)`, as a constant plus a matrix times `x`. Raises `NotImplementedError` if it is not that."""
    if is_complex(x):
        return as_product(
            lambda both: function(both[0] + 1j * both[1]), np.stack(parts_of(lifted(find_traced(x))[0], x))
        )
    (x,) = lifted(x)
    if x.dtype.kind != "f":
        raise NotImplementedError
    offset = np.asarray(function(np.zeros(x.shape)))
    if x.size > MOST_COLUMNS or x.size * offset.size > MOST_ELEMENTS:
        raise x.tape.refuse(*advice.LARGE_MAP)

    units = (np.eye(1, x.size, column).reshape(x.shape) for column in range(x.size))
    matrix = np.column_stack([np.where(np.isfinite(offset), function(unit) - offset, 0).ravel() for unit in units])
    probe, tolerance = np.sin(np.arange(1.0, x.size + 1) ** 2), 1e-11 * np.abs(matrix).sum(axis=1).max()
    found = np.ravel(function(probe.reshape(x.shape)))
    if not np.allclose(matrix @ probe + offset.ravel(), found, 1e-11, tolerance, equal_nan=True):
        raise NotImplementedError
    flat = x.unlabelled().ravel()
    x.fall_back_if(~np.isfinite(np.sum(flat)))  # which the matrix's zeros would spread
    parts = [
        (part(matrix) @ flat).reshape(offset.shape) + part(offset)
        for part in (np.real, np.imag)[: 1 + is_complex(offset)]
    ]
    return Complex(*parts) if len(parts) == 2 else parts[0]


def call_linear(name: str, places: set[int], *args: Any, **options: Any) -> Any:
    """The function of that name, of whose arguments one at these `places` holds parameters."""
    bound = inspect.signature(function := pkgutil.resolve_name(name)).bind(*args, **options)
    args, options = bound.args, bound.kwargs
    held = [place for place, value in enumerate(args) if find_traced(value) is not None]
    if len(held) != 1 or held[0] not in places or find_traced(tuple(options.values())) is not None:
        raise NotImplementedError
    (place,) = held
    return as_product(lambda x: function(*args[:place], x, *args[place + 1 :], **options), args[place])


SERIES = {
    "chebval": "chebyshev",
    "legval": "legendre",
    "hermval": "hermite",
    "hermeval": "hermite_e",
    "lagval": "laguerre",
}
for _module, _names, _places in LINEAR:
    for _name in _names.split():
        _path = ".".join(filter(None, (_module, SERIES.get(_name), _name)))
        implements(f"{_module}.{_name}")(partial(call_linear, _path, _places))
