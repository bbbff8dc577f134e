"""When a run is long enough, and when it never will be."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.coords import Coords
from mcmc_infer.storage.columns import Columns
from mcmc_infer.summary.circular import unwrap
from mcmc_infer.summary.diagnostics import diagnose_one
from mcmc_infer.support import Support
from mcmc_infer.threads import allowed_threads, share

LARGEST_RHAT = 1.01
WATCHED = 8
MOST_DRAWS_PER_EFFECTIVE = 500
MOST_VALUES = 2**28  # 2 GiB of draws
VALUES_AT_ONCE = 2**19
LONG_SERIES = 2**14  # draws, from which NumPy lets go of the GIL for long enough to share the work


class Precision(NamedTuple):
    """The worst figures over the elements looked at."""

    ess: float
    least_sampled: str
    rhat: float
    least_mixed: str
    watched: Array  # the elements to look at first next time

    def reaches(self, ess: float) -> bool:
        return self.ess >= ess and self.rhat <= LARGEST_RHAT

    def describe(self) -> str:
        return f"least ESS {self.ess:,.0f} ({self.least_sampled}), greatest R-hat {self.rhat:.3f} ({self.least_mixed})"


class Gauge:
    """Measures a run's precision. A full pass is expensive, so it first looks at the elements that were worst."""

    def __init__(
        self,
        shapes: Mapping[str, tuple[int, ...]],
        supports: Mapping[str, Sequence[Support]],
        coords: Coords | None = None,
    ) -> None:
        self.labels = [label for name, shape in shapes.items() for label in (coords or Coords()).elements(name, shape)]
        self.supports = [support for name in shapes for support in supports[name]]
        sizes = [len(supports[name]) for name in shapes]
        self.offsets = dict(zip(shapes, np.cumsum([0, *sizes]), strict=False))
        self.owners = [name for name in shapes for _ in supports[name]]
        # Until a full pass says better: scalars, which in a hierarchy mix worst, then the first of each array.
        rank = np.concatenate([np.arange(size) + (size > 1) for size in sizes])
        self.first_watched = np.sort(np.argsort(rank, kind="stable")[:WATCHED])

    def measure(self, values: Columns, chains: int, goal: float, draws: int | None, watched: Array | None) -> Precision:
        watched = self.first_watched if watched is None else watched
        figures = np.empty((2, len(self.labels)))
        figures[:, watched] = self._figures(values, chains, draws, watched)
        precision = self._worst(figures, watched, watched)
        rest = np.delete(np.arange(len(self.labels)), watched)
        if not len(rest) or (draws is None and not precision.reaches(goal)):
            return precision
        figures[:, rest] = self._figures(values, chains, draws, rest)
        shortfall = np.maximum(goal / figures[0], (figures[1] - 1) / (LARGEST_RHAT - 1))
        watched = np.sort(np.argsort(-shortfall)[: max(WATCHED, len(rest) // 20)])
        return self._worst(figures, np.arange(len(self.labels)), watched)

    def _figures(self, values: Columns, chains: int, draws: int | None, elements: Array) -> Array:
        """The ESS and R-hat of each of the sorted `elements`."""
        length = values.steps * next(iter(values.blocks.values()))[0].shape[1]
        size = max(VALUES_AT_ONCE // length, 8)
        owned = (np.array(list(group)) for _, group in itertools.groupby(elements.tolist(), self.owners.__getitem__))
        parts = [part for members in owned for part in np.split(members, range(size, len(members), size))]
        figures = np.empty((len(self.labels), 2))

        def judge(index: int) -> None:
            part, name = parts[index], self.owners[parts[index][0]]
            series = values.by_element(name, chains, part - self.offsets[name])[:, :, :draws]
            figures[part] = list(map(_judge, series, [self.supports[element] for element in part]))

        share(judge, len(parts), min(allowed_threads(), 2) if length >= LONG_SERIES and len(elements) > size else 1)
        return figures[elements].T

    def _worst(self, figures: Array, elements: Array, watched: Array) -> Precision:
        fewest, widest = elements[figures[0, elements].argmin()], elements[figures[1, elements].argmax()]
        return Precision(
            float(figures[0, fewest]), self.labels[fewest], float(figures[1, widest]), self.labels[widest], watched
        )


def _judge(chains: Array, support: Support) -> tuple[float, float]:
    bulk, tail, rhat = diagnose_one(np.ascontiguousarray(unwrap(chains, support)))
    if math.isnan(rhat):  # a constant: a correlation matrix's diagonal, an integer that the data pin down, or stuck
        return (chains.size if support.integer or support.lower == support.upper else 1e-3), 1.0
    return max(min(bulk, tail), 1e-3), rhat


def next_length(length: int, precision: Precision, goal: float) -> int:
    """The number of draws at which the goal should just be met."""
    needed = max(1.04 * goal / precision.ess, min((precision.rhat - 1) / (LARGEST_RHAT - 1), 1.2))
    return int(length * np.clip(needed, 1.06, 2.0)) + 1


def is_hopeless(history: Array, goal: float, values_per_draw: int) -> bool:
    """From the `(length, ESS)` of each check so far: is the run out of room, or has its ESS stopped growing?"""
    length, ess = history[-1]
    goal = max(goal, 400)
    if length > MOST_DRAWS_PER_EFFECTIVE * goal or length * values_per_draw > max(
        MOST_VALUES, 8 * goal * values_per_draw
    ):
        return True
    earlier = history[history[:, 0] <= length / 16, 1]
    return bool(length > 40 * goal and len(earlier) and ess < 2 * earlier[-1] and ess < goal / 10)
