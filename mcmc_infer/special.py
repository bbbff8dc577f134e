"""`scipy.special`, imported only when it is needed, since that takes longer than a whole small run.

Any of its names may be read from here. The few below do without it for the arguments that small models have: a
prior's constants, and counts. The method is chosen by type and element by element, so no result depends on the batch
or on what has been imported.
"""

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array

LARGEST = 2048  # argument of our own log gamma; beyond it, a difference of three would lose digits


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _scipy(name)


def gammaln(x: Any) -> Any:
    return _from_log_gamma("gammaln", lambda log_gamma, x: log_gamma(x), x)


def betaln(a: Any, b: Any) -> Any:
    return _from_log_gamma("betaln", lambda log_gamma, a, b: log_gamma(a) + log_gamma(b) - log_gamma(a + b), a, b)


def digamma(x: Any) -> Any:
    if not _is_python_number(x) or not x > 0:
        return _scipy("digamma")(x)
    shift = math.ceil(max(20 - x, 0))  # to where the asymptotic series is exact
    far, square = x + shift, (x + shift) ** -2
    series = square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square * (1 / 240 - square / 132))))
    return np.float64(math.log(far) - 0.5 / far - series - math.fsum(1 / (x + step) for step in range(shift)))


def log_ndtr(z: Any) -> Any:
    if not _is_python_number(z) or not z > -30:
        return _scipy("log_ndtr")(z)
    tail = 0.5 * math.erfc(abs(z) / math.sqrt(2))
    return np.log1p(-tail) if z > 0 else np.log(tail)


def stdtr(nu: Any, z: Any) -> Any:
    halved = _is_python_number(nu) and _is_python_number(z) and nu > 0 and z == 0  # as for a half-t prior
    return np.float64(0.5) if halved else _scipy("stdtr")(nu, z)


def normal_levels(scores: Array) -> Array:
    """`ndtr` for a short, fixed list of scores."""
    return np.array([0.5 * math.erfc(-score / math.sqrt(2)) for score in scores.tolist()])


@functools.cache
def _scipy(name: str) -> Any:
    return getattr(importlib.import_module("scipy.special"), name)


def _is_python_number(value: Any) -> bool:
    """A constant as the user wrote it. Whatever comes from a batch is NumPy's, even in a batch of one."""
    return type(value) in (int, float)


def _from_log_gamma(name: str, formula: Callable[..., Any], *arguments: Any) -> Any:
    """By `math` for Python's numbers, from a table for multiples of a half, and otherwise by SciPy's `name`."""
    if all(_is_python_number(x) and 0 < x <= LARGEST for x in arguments):
        return np.float64(formula(_log_gamma, *arguments))
    if not all(type(x) in (int, float, np.float64, np.ndarray) for x in arguments):
        return _scipy(name)(*arguments)
    tabulated: Any = True
    for x in arguments:
        tabulated = tabulated & (x > 0) & (x <= LARGEST) & (np.rint(2 * x) == 2 * x)
        if not tabulated.any():
            return _scipy(name)(*arguments)
    found = formula(lambda x: _table()[np.where(tabulated, 2 * x, 2).astype(int)], *arguments)
    return found if tabulated.all() else np.where(tabulated, found, _scipy(name)(*arguments))


def _log_gamma(x: float) -> float:
    return math.log(math.gamma(x)) if 1e-9 < x < 20 else math.lgamma(x)  # lgamma loses a digit near its zeros


@functools.cache
def _table() -> Array:
    """The log gamma function at half of each index."""
    return np.array([math.inf, *map(_log_gamma, (np.arange(1, 4 * LARGEST + 1) / 2).tolist())])
