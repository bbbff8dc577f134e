"""`scipy.special`'s reductions, and SciPy's integrals, convolutions and filters."""

from functools import partial
from typing import Any

import numpy as np

from mcmc_infer import special
from mcmc_infer.compiler import advice
from mcmc_infer.compiler.elementwise import call_elementwise
from mcmc_infer.compiler.libraries.linear_maps import call_linear
from mcmc_infer.compiler.traced import implements, lifted

# Those of scipy.special that broadcast, but are no ufuncs.
ELEMENTWISE = "comb factorial perm polygamma spherical_in spherical_jn spherical_kn spherical_yn zeta"


def reals(*values: Any) -> list[Any]:
    """Arrays of floats without labels. SciPy would compute in a narrower type, if it were given one."""
    arrays = lifted(*values)
    for dtype in (getattr(value, "dtype", np.dtype(float)) for value in values):
        if dtype.kind == "b" or dtype.itemsize < (8 if dtype.kind == "f" else 4):
            raise arrays[0].tape.refuse(*advice.narrow(f"SciPy is given values of type {dtype} beside a parameter"))
    return [x.unlabelled().astype(float, copy=False) for x in arrays]


@implements("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False) -> Any:
    if b is None:
        return np.logaddexp.reduce(np.atleast_1d(reals(a)[0]), axis, keepdims=keepdims)[()]
    a, b = np.broadcast_arrays(*map(np.atleast_1d, reals(a, b)))
    peak = np.max(np.where(b == 0, -np.inf, a), axis, keepdims=True)
    a.fall_back_if(~(a < np.inf) | ~np.isfinite(b))
    peak = np.where(peak == -np.inf, 0.0, peak)
    # A term of weight 0 adds nothing, but keeps its derivative for the weight.
    total = np.sum(b * np.exp(np.fmin(a - peak, 700.0)), axis, keepdims=True)
    result = np.log(total) + peak
    return result if keepdims else np.squeeze(result, axis)[()]


@implements("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    (x,) = reals(x)
    weights = np.exp(x - np.max(x, axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)


@implements("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    (x,) = reals(x)
    return x - np.logaddexp.reduce(x, axis, keepdims=True)


def _call_special(name: str, *args: Any) -> Any:
    reals(*args)
    return call_elementwise(getattr(special, name), (), *args)


for _name in ELEMENTWISE.split():
    implements(f"scipy.special.{_name}")(partial(_call_special, _name))
implements("scipy.special.softplus")(lambda x: np.logaddexp(0, x))
implements("numpy.polynomial.polyval")(lambda x, c: np.polyval(_vector(reals(c, x)[0])[::-1], reals(x, c)[0]))


@implements("scipy.integrate.trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, steps = reals(y, dx if x is None else x)
    return np.trapezoid(y, dx=steps, axis=axis) if x is None else np.trapezoid(y, steps, axis=axis)


def _vector(x: Any) -> Any:
    if x.ndim != 1:
        raise NotImplementedError
    return x


@implements("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Any:
    y, steps = reals(y, dx if x is None else x)
    if initial not in (None, 0) or (x is None and steps.ndim):
        raise NotImplementedError
    if x is not None:
        steps = np.diff(steps if steps.ndim == 1 else np.moveaxis(steps, axis, -1))
    y = np.moveaxis(y, axis, -1)
    totals = np.cumsum(steps * (y[..., 1:] + y[..., :-1]) / 2, axis=-1)
    return np.moveaxis(totals if initial is None else _delayed(totals, 1, keep=True), -1, axis)


def _convolve(name: str, in1: Any, in2: Any, mode: str = "full", **options: Any) -> Any:
    first, second = reals(in1, in2)
    if first.ndim != 1 or set(options) - {"method"}:
        return call_linear(name, {0, 1}, in1, in2, mode, **options)
    first.fall_back_if(~np.isfinite(np.sum(first)))  # which a Fourier transform spreads
    if mode != "same":
        return np.convolve(first, second, mode)  # type: ignore[call-overload]
    return np.convolve(first, second)[(len(second) - 1) // 2 :][: len(first)]


for _name in ("convolve", "fftconvolve", "oaconvolve"):
    implements(f"scipy.signal.{_name}")(partial(_convolve, f"scipy.signal.{_name}"))


def _delayed(x: Any, lag: int, keep: bool = False) -> Any:
    """With zeros before it along the last axis, and cut to its old length unless all is to be kept."""
    return np.pad(x if keep else x[..., : x.shape[-1] - lag], [(0, 0)] * (x.ndim - 1) + [(lag, 0)])


def _moving_sum(x: Any, weights: Any, spacing: int) -> Any:
    lags = range(spacing, x.shape[-1], spacing)
    return sum((weight * _delayed(x, lag) for weight, lag in zip(weights[1:], lags, strict=False)), weights[0] * x)


@implements("scipy.signal.lfilter")
def lfilter(b: Any, a: Any, x: Any, axis: int = -1) -> Any:
    """By recursive doubling (Kogge and Stone 1973): A(z) A(-z) has only even powers, so each round doubles the lag."""
    b, a, x = reals(b, a, x)
    b, a, x = _vector(np.atleast_1d(b)), _vector(np.atleast_1d(a)), np.moveaxis(x, axis, -1)
    y, a = _moving_sum(x, b / a[0], 1), a / a[0]
    for doubling in range((x.shape[-1] - 1).bit_length() if len(a) > 1 else 0):
        mirrored = a * (-1.0) ** np.arange(len(a))
        y, a = _moving_sum(y, mirrored, 2**doubling), np.convolve(a, mirrored)[::2]
    y.fall_back_if(~np.isfinite(np.sum(y)))
    return np.moveaxis(y, -1, axis)
