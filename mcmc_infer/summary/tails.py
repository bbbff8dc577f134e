"""Whether the draws' tails fall so slowly that the variance, or even the mean, does not exist.

A tail that falls as x**(-1/index) has a variance if the index is under 1/2, and a mean if it is under 1. Hill's (1975)
estimate of the index is also large for a wide lognormal, which has every moment. So a tail is flagged only if it is
heavier than that of the shifted lognormal that fits the body of the draws.
"""

import math
from collections.abc import Callable

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.summary.figure import Flag
from mcmc_infer.support import Support

_MIN_ESS = 100


def missing_moment(values: Array, support: Support, ess: float, valleys: Callable[[], list[float]]) -> Flag | None:
    """The flag for the heavier unbounded tail of sorted draws, or None. `valleys` is called only for a heavy one."""
    found = []
    for bound, sign in ((support.lower, -1), (support.upper, 1)):
        if math.isinf(bound) and (flag := _tail_flag(values[::sign], sign, ess)):
            if cuts := valleys():  # A small distant mode is no tail: judge the outermost mode alone.
                mode = values[round(cuts[-1]) :] if sign > 0 else values[: round(cuts[0])]
                flag = _tail_flag(mode[::sign], sign, ess * len(mode) / len(values))
            found.append(flag)
    return "no mean" if "no mean" in found else "no variance" if "no variance" in found else None


def _tail_flag(values: Array, sign: int, ess: float) -> Flag | None:
    """The flag, if any, for the tail at the end of `values`, which increase once multiplied by `sign`."""
    if ess < _MIN_ESS:
        return None
    size, effective = len(values), 1.8 * math.sqrt(ess)
    share = effective / ess
    low, median, high = (sign * float(values[int(at * size)]) for at in (0.1, 0.5, 0.9))
    tail = sign * values[size - int(share * size) - 1 :]
    if not low < median < min(high, tail[0]):
        return None
    skew = max((high - median) / (median - low), 1.001)
    # Measuring a skewed tail from near the mode, not the median, removes most of Hill's bias.
    back = 1 - 1 / skew
    logs = np.log(tail - median + back * (median - low))
    index, far = _hill(logs), _hill(logs[-max(len(logs) // 4, 2) :])
    noise = 1 / math.sqrt(effective)
    if index < 0.5 * (1 - noise / 2) or far < 0.33:
        return None
    from statistics import NormalDist

    normal_quantile = NormalDist().inv_cdf
    sigma = min(math.log(skew) / normal_quantile(0.9), 50)
    scores = -np.array([normal_quantile(share * at) for at in [1, *np.arange(0.5, 100) / 100]])
    lognormal = _hill(np.log(np.expm1(sigma * scores) + back**2))
    if index < lognormal * (1 + 2 * noise):
        return None
    return "no mean" if index > 1 - 1.8 * noise else "no variance"


def _hill(logs: Array) -> float:
    """The mean excess of logarithms over the first."""
    return float(logs[1:].mean() - logs[0])
