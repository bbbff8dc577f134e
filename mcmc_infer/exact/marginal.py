"""Estimates and intervals of one quantity whose density is known."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import softmax

from mcmc_infer.arrays import Array

Intervals = list[tuple[float, float]]

SECTIONS = np.linspace(0, 1, 17)
LEVEL_TOLERANCE = 1e-7  # log densities closer than this count as equal
PLATEAU_TILT = 1e-4


class Marginal(ABC):
    """The exact posterior of one scalar. A mean or sd that diverges is infinite, or NaN if it has no sign."""

    period = 0.0  # as in `Support`

    @property
    @abstractmethod
    def moments(self) -> tuple[float, float]:
        """The mean and standard deviation."""

    @property
    @abstractmethod
    def mode(self) -> float: ...

    @abstractmethod
    def quantile(self, probability: Array) -> Array: ...

    @abstractmethod
    def pdf(self, value: Array) -> Array: ...

    @abstractmethod
    def hpd(self, prob: float) -> Intervals: ...

    @abstractmethod
    def has_one_hpd(self, prob: float) -> bool:
        """False where the density is level at the region's edge, so that other regions would do as well."""


class Curve(Marginal):
    """A continuous marginal, traced by a position along which its value increases."""

    knots: Array  # positions between which the density is smooth, and turns at most once
    ends: tuple[float, float]  # the values that lie beyond the first and the last knot

    @abstractmethod
    def value_at(self, position: Array) -> Array: ...

    @abstractmethod
    def log_pdf_at(self, position: Array) -> Array: ...

    @abstractmethod
    def cdf_at(self, position: Array) -> Array: ...

    def quantile(self, probability: Array) -> Array:
        return self.value_at(invert(self.cdf_at, self.knots, probability))

    @property
    def mode(self) -> float:
        knots, heights, _ = self._nodes
        top = heights >= heights.max() - LEVEL_TOLERANCE
        if self._mass_of(top) > 0.01:
            return float(self.value_at(knots[top][[0, -1]]).mean())
        if top[0] or top[-1]:
            return self.ends[0 if top[0] else 1]
        return float(self.value_at(knots[int(heights.argmax()), None])[0])

    def hpd(self, prob: float) -> Intervals:
        if self.has_one_hpd(prob):
            return self._region(self.log_pdf_at, prob)
        return self._region(lambda at: self.log_pdf_at(at) - PLATEAU_TILT * np.abs(self.cdf_at(at) - 0.5), prob)

    def has_one_hpd(self, prob: float) -> bool:
        _, heights, cdf = self._nodes
        order = np.argsort(-heights)
        level = heights[order][np.searchsorted(np.cumsum(np.gradient(cdf)[order])[:-1], prob)]
        return self._mass_of(np.abs(heights - level) < LEVEL_TOLERANCE) < 0.01

    @cached_property
    def _nodes(self) -> tuple[Array, Array, Array]:
        """The knots, with every turning point of the density among them, and the log density and the CDF at each."""
        knots = self.knots
        with np.errstate(all="ignore"):
            rise = np.diff(self.log_pdf_at(knots))
            turn = np.flatnonzero((rise[:-1] * rise[1:] <= 0) & np.isfinite(rise[:-1] + rise[1:]))
        low, high = knots[turn], knots[turn + 2]
        step = 3e-4 * (high - low)[:, None]
        turns = find_roots(lambda at: self.log_pdf_at(at + step) - self.log_pdf_at(at - step), low, high)
        knots = np.unique(np.concatenate([knots, turns]))
        return knots, self.log_pdf_at(knots), self.cdf_at(knots)

    def _mass_of(self, chosen: Array) -> float:
        """The mass between neighbouring knots that are both chosen."""
        return float(np.diff(self._nodes[2])[chosen[1:] & chosen[:-1]].sum())

    def _region(self, height_at: Callable[[Array], Array], prob: float) -> Intervals:
        knots = self._nodes[0]
        heights = height_at(knots)
        candidates = np.unique(heights[np.isfinite(heights)])
        candidates = np.concatenate([[candidates[0] - 1], candidates])

        def crossings(levels: Array) -> tuple[Array, Array, Array]:
            above = heights > levels[:, None]
            row, cell = np.nonzero(above[:, 1:] != above[:, :-1])
            found = find_roots(lambda at: height_at(at) - levels[row, None], knots[cell], knots[cell + 1])
            return row, found, np.where(above[row, cell], 1.0, -1.0)

        def excess(indices: Array) -> Array:
            levels = np.interp(indices[0], np.arange(len(candidates)), candidates)
            row, found, sign = crossings(levels)
            return (np.bincount(row, sign * self.cdf_at(found), len(levels)) + (heights[-1] > levels) - prob)[None]

        index = find_roots(excess, np.zeros(1), np.array([len(candidates) - 1.0]), rounds=6)
        level = np.interp(index, np.arange(len(candidates)), candidates)
        first, last = heights[[0, -1]] > level
        edges = [*self.ends[:1] * int(first), *self.value_at(crossings(level)[1]).tolist(), *self.ends[1:] * int(last)]
        pieces = list(zip(edges[::2], edges[1::2], strict=True))
        if self.period and first and last and len(pieces) > 1:
            pieces = [*pieces[1:-1], (pieces[-1][0], pieces[0][1] + self.period)]
        return pieces


class Discrete(Marginal):
    """A quantity that takes the increasing `values` with probabilities in proportion to `exp(log_weights)`."""

    def __init__(self, values: Array, log_weights: Array) -> None:
        self.values, self.weights = values, softmax(log_weights)

    @property
    def moments(self) -> tuple[float, float]:
        mean = float(self.weights @ self.values)
        return mean, float(np.sqrt(self.weights @ (self.values - mean) ** 2))

    @property
    def mode(self) -> float:
        return float(self.values[self.weights.argmax()])

    def quantile(self, probability: Array) -> Array:
        return self.values[np.searchsorted(np.cumsum(self.weights)[:-1], probability - 1e-12)]

    def pdf(self, value: Array) -> Array:
        index = np.searchsorted(self.values[:-1], value)
        return np.where(self.values[index] == value, self.weights[index], 0.0)

    def hpd(self, prob: float) -> Intervals:
        inside = np.zeros(len(self.values) + 2, dtype=int)
        inside[1 + self._likeliest(prob)] = 1
        starts, stops = np.flatnonzero(np.diff(inside)).reshape(-1, 2).T
        return list(zip(self.values[starts].tolist(), self.values[stops - 1].tolist(), strict=True))

    def has_one_hpd(self, prob: float) -> bool:
        chosen = self._likeliest(prob)
        return bool(np.delete(self.weights, chosen).max(initial=0) < self.weights[chosen[-1]] * (1 - LEVEL_TOLERANCE))

    def _likeliest(self, prob: float) -> Array:
        order = np.argsort(-self.weights, kind="stable")
        return order[: np.searchsorted(np.cumsum(self.weights[order]), prob - 1e-12) + 1]


def find_roots(function: Callable[[Array], Array], low: Array, high: Array, rounds: int = 4) -> Array:
    """Where each row of `function` first changes sign, by repeated sixteen-fold section and a last secant.

    SciPy 1.14 has no vectorised bracketing root finder.
    """
    rows = np.arange(len(low))
    with np.errstate(all="ignore"):
        for _ in range(rounds):
            grid = low[:, None] * (1 - SECTIONS) + high[:, None] * SECTIONS
            values = function(grid)
            changes = (values[:, 1:] > 0) != (values[:, :1] > 0)
            cell = np.where(changes.any(axis=1), changes.argmax(axis=1), np.abs(values[:, 1:]).argmin(axis=1))
            low, high = grid[rows, cell], grid[rows, cell + 1]
        fraction = values[rows, cell] / (values[rows, cell] - values[rows, cell + 1])
    return low + np.clip(np.nan_to_num(fraction, nan=0.5), 0, 1) * (high - low)


def invert(increasing: Callable[[Array], Array], knots: Array, targets: Array) -> Array:
    """The positions at which an increasing function reaches `targets`."""
    flat = np.ravel(targets)
    cell = np.clip(np.searchsorted(increasing(knots), flat), 1, len(knots) - 1)
    roots = find_roots(lambda at: increasing(at) - flat[:, None], knots[cell - 1], knots[cell])
    return roots.reshape(np.shape(targets))
