"""`scipy.special`'s reductions, and SciPy's sums, filters, distances and density estimates."""

import sys
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer import special
from mcmc_infer.compiler import advice
from mcmc_infer.compiler.complex_numbers import Complex
from mcmc_infer.compiler.elementwise import call_elementwise
from mcmc_infer.compiler.libraries.linear_maps import call_linear
from mcmc_infer.compiler.rearranging import select_elements
from mcmc_infer.compiler.traced import find_traced, implements, lifted

# Those of scipy.special that broadcast, but are no ufuncs.
ELEMENTWISE = "comb factorial perm polygamma spherical_in spherical_jn spherical_kn spherical_yn zeta"
PADDING: Any = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}
WIDEST = 100  # elements on each side of a filter whose width depends on parameters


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


def _pick(function: Any, part: Any, *operands: Any) -> Any:
    results = function(*operands)
    return results[part] if type(part) is int else getattr(results, part)


def _call_in_parts(name: str, *args: Any) -> Any:
    """A function with several results, or a complex one."""
    function, operands = getattr(special, name), reals(*args)
    if name == "lambertw":
        return Complex(*[call_elementwise(_pick, (_lambertw, x), *operands) for x in ("real", "imag")])
    return tuple(call_elementwise(_pick, (function, part), *operands) for part in range(function.nout))


def _lambertw(z: Any, k: Any = 0) -> Any:
    return special.lambertw(z, np.asarray(k).astype(int))


for _name in ("lambertw", "sici", "shichi", "fresnel", "airy", "ellipj"):
    implements(f"scipy.special.{_name}" if _name == "lambertw" else _name)(partial(_call_in_parts, _name))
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


def _smooth(name: str, input: Any, sigma: Any, *args: Any, **options: Any) -> Any:
    """With a width that depends on parameters, for a vector. The kernel may reach as far as the vector is long."""
    if find_traced(sigma) is None:
        return call_linear(name, {0}, input, sigma, *args, **options)
    (x, sigma), truncate = reals(input, sigma), options.pop("truncate", 4.0)
    mode, sigma = PADDING[options.pop("mode", "reflect")], sigma.reshape(())
    if args or options:
        raise NotImplementedError
    lags, radius = np.arange(-(reach := min(len(_vector(x)), WIDEST)), reach + 1), np.floor(truncate * sigma + 0.5)
    x.fall_back_if(~((sigma > 1e-15) & (radius <= reach)) | ~np.isfinite(np.sum(x)))
    weights = np.where(abs(lags) <= radius, np.exp(-0.5 * (lags / sigma) ** 2), 0.0)
    return np.convolve(np.pad(x, reach, mode), weights / np.sum(weights), "valid")


for _name in ("scipy.ndimage.gaussian_filter", "scipy.ndimage.gaussian_filter1d"):
    implements(_name)(partial(_smooth, _name))


def _distances(first: Any, second: Any, metric: str = "euclidean") -> Any:
    first, second = reals(first, second)
    if (
        first.ndim != 2
        or first.shape[1:] != second.shape[1:]
        or metric not in ("euclidean", "sqeuclidean", "cityblock")
    ):
        raise NotImplementedError
    gaps = first[:, None] - second
    if metric == "cityblock":
        return np.sum(abs(gaps), axis=-1)
    squares = np.sum(gaps**2, axis=-1)  # whose root has no derivative at 0, where the distance stays
    return squares if metric == "sqeuclidean" else np.where(squares == 0, 0.0, np.sqrt(squares))


implements("scipy.spatial.cdist")(_distances)
implements("scipy.spatial.pdist")(lambda X, metric="euclidean": _distances(X, X, metric)[np.triu_indices(len(X), 1)])


@implements("scipy.spatial.squareform")
def squareform(X: Any) -> Any:
    return select_elements([_vector(X)], lambda parts: sys.modules["scipy.spatial.distance"].squareform(parts[0]))


def _density_estimate(method: str, estimate: Any, x: Any) -> Any:
    """A mixture of normal densities, one for each of its points."""
    x = np.atleast_2d(reals(x)[0])
    x = x if len(x) == estimate.d else x.reshape(estimate.d, 1)
    x.fall_back_if(~np.isfinite(x))
    whiten = np.linalg.inv(np.linalg.cholesky(estimate.covariance))
    squares = np.sum(((whiten @ x)[..., None] - (whiten @ estimate.dataset)[:, None]) ** 2, axis=0)
    heights = np.log(estimate.weights * np.linalg.det(whiten / np.sqrt(2 * np.pi)))
    logs = np.logaddexp.reduce(heights - squares / 2, axis=1)
    return logs if method == "logpdf" else np.exp(logs)


for _name in ("logpdf", "pdf", "evaluate", "__call__"):
    implements(f"scipy.stats.gaussian_kde.{_name}")(partial(_density_estimate, _name))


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
