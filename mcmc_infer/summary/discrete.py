"""The HPD region of a quantity that takes few values: its likeliest values, until they hold the probability."""

import heapq
import math

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.summary.figure import Figure, Interval
from mcmc_infer.summary.ranks import Ranking

_FEW_VALUES = 30
_VALLEY_SDS = 4.0
_VOID_DRAWS = 12  # An empty stretch is real if its neighbours predict this many effective draws in it.


def lattice_step(ranking: Ranking, integer: bool) -> float:
    """The spacing of the lattice that the draws lie on, as counts and rounded numbers do, or 0."""
    if not integer and 2 * len(ranking.edges) > len(ranking.values):
        return 0.0
    distinct = ranking.values[ranking.edges[:-1]]
    gaps = np.diff(distinct)
    step = float(gaps.min())
    if len(gaps) > 2 and gaps.max() < 1e9 * step:
        multiples = gaps[gaps < 100 * step] / step
        if len(multiples) > len(gaps) / 2 and np.abs(multiples - multiples.round()).max() < 0.01:
            return step
    return float(integer or (np.abs(distinct).max() < 2**40 and (distinct == distinct.round()).all()))


def has_few_values(ranking: Ranking, prob: float, step: float) -> bool:
    """Whether so few values hold the probability that each can be judged by its own count."""
    if not step:
        return len(ranking.edges) - 1 <= min(_FEW_VALUES, len(ranking.values) / 20)
    return np.sort(np.diff(ranking.edges))[-_FEW_VALUES:].sum() >= max(prob, 0.9) * len(ranking.values)


def _peaks(counts: Array, tau: float, voids: Array) -> list[int]:
    """The local maxima that stand clear of the noise in the counts, or lie beyond a void."""
    heights = np.where(voids, -math.inf, np.sqrt(2 * counts / tau)).tolist()  # A difference of two has an sd of 1.
    peaks, best, low = [], 0, math.inf
    for index, height in enumerate(heights):
        if min(height, heights[best]) - low > _VALLEY_SDS:
            peaks.append(best)
            best, low = index, math.inf
        elif height > heights[best]:
            best, low = index, math.inf
        else:
            low = min(low, height)
    return [*peaks, best]


def discrete_region(ranking: Ranking, prob: float, step: float, ess: float) -> list[Interval]:
    """Runs of neighbouring values, grown from the peaks. An end that another run might well move has an error."""
    values, counts = ranking.values[ranking.edges[:-1]], np.diff(ranking.edges)
    size = len(ranking.values)
    tau, gaps = size / ess, np.diff(values)
    if step:
        missed = gaps / step - 1
        holes = (missed > 0.5).nonzero()[0]
        real = missed[holes] * np.sqrt(counts[holes] * counts[holes + 1].astype(float)) > _VOID_DRAWS * tau
    else:  # Off a lattice, values are neighbours unless they stand well apart or are too few to tell.
        holes = (gaps > (10 * np.median(gaps) if len(gaps) > 2 else 0)).nonzero()[0]
        real = np.ones(len(holes), bool)
    # One empty place stands for each stretch that was never visited.
    voids = np.insert(np.zeros(len(counts), bool), holes + 1, real)
    values, counts = np.insert(values, holes + 1, values[holes] + step), np.insert(counts, holes + 1, 0)
    peaks = _peaks(counts, tau, voids)

    # A void is crossed last of all, and a stray value beyond one is taken only just before that.
    costs = np.where(voids, 2, -counts)
    starts = sorted((-counts[peak] if counts[peak] >= min(4 * tau, counts.max()) else 1, peak) for peak in peaks)

    def grow(target: float) -> Array:
        chosen, held = np.zeros(len(counts), bool), 0
        frontier = list(starts)
        while frontier and held < target * size - 1e-9:
            _, index = heapq.heappop(frontier)
            if not chosen[index]:
                chosen[index] = True
                held += counts[index]
                for neighbour in {max(index - 1, 0), min(index + 1, len(counts) - 1)}:
                    heapq.heappush(frontier, (costs[neighbour], neighbour))
        return chosen

    margin = 2 * math.sqrt(prob * (1 - prob) / ess)
    chosen = grow(prob)
    level, rival = counts[chosen].min(), counts[~chosen].max(initial=0)
    close = np.abs(np.sqrt(counts) - np.sqrt(np.where(chosen, rival, level))) < math.sqrt(2 * tau)
    doubtful = (grow(prob - margin) != grow(prob + margin)) | (close & (rival > 0))
    changes = np.diff(chosen, prepend=False, append=False).nonzero()[0]
    ends = []
    for number, change in enumerate(changes):
        pair = slice(max(change - 1, 0), change + 1)
        spacing = step or float(np.ptp(values[pair]))
        ends.append(Figure(float(values[change - number % 2]), spacing / 2 if doubtful[pair].any() else 0.0))
    return list(zip(ends[::2], ends[1::2], strict=True))


def trim(pieces: list[Interval], values: Array, prob: float) -> list[Interval]:
    """The pieces without the end values that `prob` can spare, since on a lattice an end includes all its draws."""
    ends = [end for piece in pieces for end in piece]
    points = [end.value for end in ends]
    first, last = values.searchsorted(points, "left"), values.searchsorted(points, "right")
    spare = (last[1::2] - first[::2]).sum() - prob * len(values)
    for index in (last - first).argsort(kind="stable"):
        count = last[index] - first[index]
        if count <= spare and ends[index].flag != "bound" and ends[index].value != ends[index ^ 1].value:
            spare -= count
            ends[index] = ends[index]._replace(value=float(values[first[index] - 1 if index % 2 else last[index]]))
    return list(zip(ends[::2], ends[1::2], strict=True))
