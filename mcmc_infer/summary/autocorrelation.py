"""Effective sample size of a series, by Geyer's (1992) initial monotone sequence over split chains.

The estimator is that of Vehtari et al. (2021), as in Stan and ArviZ. Most series decorrelate within a few lags, so
autocovariances are computed only as far as needed: by dot products at first, by FFT once that is cheaper.
"""

import math
from collections.abc import Iterator

import numpy as np

from mcmc_infer.arrays import Array

MIN_DRAWS = 4
_DIRECT_LAGS = ((0, 10), (10, 32), (32, 96), (96, 256))


def split_chains(draws: Array) -> Array:
    """Each chain's two halves as chains of their own, without the middle draw of an odd length."""
    half = draws.shape[1] // 2
    if draws.shape[1] % 2:
        draws = np.delete(draws, half, axis=1)
    return draws.reshape(2 * len(draws), half)


def _autocovariances(padded: Array, length: int) -> Iterator[float]:
    """Autocovariances at lags 0, 1, 2... of centred chains followed by zeros, averaged over the chains."""
    chains, width = padded.shape
    size, item = chains * length, padded.itemsize
    for first, last in _DIRECT_LAGS:
        shape, strides = (chains, last - first, length), (width * item, item, item)
        shifted = np.ndarray(shape, padded.dtype, padded, first * item, strides)
        yield from (np.vecdot(padded[:, None, :length], shifted).sum(axis=0, dtype=float) / size).tolist()
    points = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(padded[:, :length], points)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=0, dtype=float)
    yield from np.fft.irfft(power, points)[last:length] / size


def ess_and_variance(halves: Array) -> tuple[float, float]:
    """Effective size and variance of split chains `(chain, draw)` of values near 1 in size. A constant has no ESS."""
    chains, length = halves.shape
    # Single precision halves the time, and is good to five digits until the sums grow very long.
    padded: Array = np.zeros((chains, length + _DIRECT_LAGS[-1][1]), np.float32 if length < 2**17 else np.float64)
    centred = padded[:, :length]
    centred[...] = halves
    means = centred.sum(axis=1) / length
    centred -= means[:, None]
    lags = _autocovariances(padded, length)
    at_zero = next(lags)
    spread = means - means.sum() / chains
    variance = at_zero + float(spread @ spread) / (chains - 1)
    if not variance > 0:
        return math.nan, 0.0
    offset = 1 - at_zero * length / (length - 1) / variance
    even, pair = 1.0, 1 + offset + next(lags) / variance
    total, ceiling, lag = 0.0, math.inf, 1
    while lag < length - 3 and pair > 0:
        ceiling = min(ceiling, pair)
        total += ceiling
        even = offset + next(lags) / variance
        pair = even + offset + next(lags) / variance
        lag += 2
    time = 2 * total - 1 + (even if even > 0 or pair >= 0 else 0.0)
    size = chains * length
    return size / max(time, 1 / math.log10(size)), variance


def error_of_average(series: Array) -> float:
    """Monte Carlo error of the average of a series `(chain, draw)` of values near 1 in size."""
    if series.shape[1] < MIN_DRAWS:
        return math.nan
    ess, variance = ess_and_variance(split_chains(series))
    return math.sqrt(variance / ess) if variance else 0.0
