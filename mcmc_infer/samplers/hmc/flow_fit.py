"""Fitting the flow of `target/flow.py` to draws. Each has two halves from different walkers, which reveal its noise."""

import itertools

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.target.flow import Flow, reshape_tails

EXPONENTS = np.array(list(itertools.product([1.0, 0.4, 0.7, 1.4, 2.0, 2.7, 3.5, 4.5], repeat=2)))
NORMAL_SCORES = np.array([-2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2])
LEVELS = np.array([0.02275, 0.06681, 0.15866, 0.30854, 0.69146, 0.84134, 0.93319, 0.97725])  # below those scores
MOST_RESHAPED, MOST_SCALING = 24, 8  # axes
LEAST_GAIN = 0.9  # the factor by which reshaping must lower an axis's misfit
LEAST_SIGNAL = 0.04  # of an axis that scales others: the sum of its squared correlations with their log spreads
SCORING_STEPS = 12


def fit_flow(points: Array, gradients: Array, candidates: Array) -> Flow | None:
    """A flow for `(n, d)` draws, or None if they show no use for one. Only `candidates` may scale other coordinates."""
    dimension, centre = points.shape[1], np.median(points, axis=0)
    scaling, scaled = _choose_scaling(points, gradients, candidates)
    shapes, reshaped = _fit_tails(points - centre, gradients, scaled)
    axes = np.union1d(reshaped, scaling)
    if not len(axes):
        return None
    slopes = np.zeros((len(axes), dimension))
    flow = Flow(axes, np.ascontiguousarray(shapes[:, axes]), centre, np.zeros(dimension), slopes)
    if len(scaling) and len(others := np.delete(np.arange(dimension), axes)):
        standard = ((flow.inverse(points) - centre) / shapes[0])[:, scaling]
        block = np.ix_(np.searchsorted(axes, scaling), others)
        slopes[block], flow.bend[others] = _fit_scales(standard, (points - centre)[:, others], gradients[:, others])
    return flow


def _fit_tails(offsets: Array, gradients: Array, barred: Array) -> tuple[Array, Array]:
    """Every coordinate's shape, by its quantiles, and the axes that gain most from theirs, of those not `barred`.

    The misfit is the product of the sds of a coordinate and its gradient, which is 1 for an independent normal. That of
    a coordinate on a ridge does not fall, so no ridge is bent.
    """
    curves = reshape_tails(np.arcsinh(NORMAL_SCORES), *EXPONENTS.T[..., None])[0]
    ratios = np.log(np.quantile(offsets, LEVELS, axis=0).T[:, None] / curves)  # (d, shapes, levels)
    best = np.nan_to_num(ratios.var(axis=2), nan=np.inf).argmin(axis=1)
    spread, every = offsets.std(axis=0), np.arange(len(barred))
    shapes = np.vstack([np.exp(ratios[every, best].mean(axis=1)), EXPONENTS[best].T])
    gains, changed = np.ones(len(barred)), np.flatnonzero((best > 0) & ~barred)
    for axes in np.array_split(changed, len(changed) // 64 + 1):
        zeros = np.zeros(len(axes))
        flow = Flow(np.arange(len(axes)), shapes[:, axes], zeros, zeros, np.diag(zeros))
        inner = flow.inverse(offsets[:, axes])
        after = inner.std(axis=0) * flow.pull_back(flow.forward(inner), gradients[:, axes]).std(axis=0)
        gains[axes] = after / (spread[axes] * gradients[:, axes].std(axis=0))
    reshaped = np.argsort(gains)[:MOST_RESHAPED]
    reshaped = reshaped[gains[reshaped] < LEAST_GAIN]
    return np.where(np.isin(every, reshaped), shapes, np.vstack([spread, np.ones((2, len(every)))])), reshaped


def _choose_scaling(points: Array, gradients: Array, candidates: Array) -> tuple[Array, Array]:
    """By forward selection, the candidates that predict the sizes of other gradients, and a mask of those others."""
    sizes = np.log(np.abs(gradients) + 0.1 * np.median(np.abs(gradients), axis=0))
    sizes, predictors = (np.nan_to_num((x - x.mean(axis=0)) / x.std(axis=0)) for x in (sizes, points[:, candidates]))
    chosen: list[int] = []
    scaled = np.zeros(points.shape[1], dtype=bool)
    half, own = len(points) // 2, np.arange(len(candidates))
    while len(chosen) < min(MOST_SCALING, len(candidates)):
        unit = predictors / np.maximum(predictors.std(axis=0), 0.1)
        first, second = (unit[rows].T @ sizes[rows] / half for rows in (np.s_[:half], np.s_[half:]))
        first[own, candidates] = second[own, candidates] = 0
        noise = np.mean((first - second) ** 2, axis=1) / 2 * np.sqrt(points.shape[1])
        signal = np.vecdot(first, second) - 3 * noise
        if not signal.max() > LEAST_SIGNAL:
            break
        chosen.append(candidates[signal.argmax()])
        scaled |= (first * second)[signal.argmax()] > LEAST_SIGNAL
        taken = unit[:, signal.argmax()] / np.linalg.norm(unit[:, signal.argmax()])
        predictors, sizes[:, chosen[-1]] = predictors - np.outer(taken, taken @ predictors), 0
    scaled[chosen] = False
    return np.sort(np.array(chosen, dtype=int)), scaled


def _fit_scales(standard: Array, offsets: Array, gradients: Array) -> tuple[Array, Array]:
    """The slopes and bends that bring each coordinate, given the `standard` axes, nearest to one normal.

    This is Fisher scoring of a likelihood, with the gradient as a control variate. The fit to a true funnel, whose neck
    is unforgiving, is then exact. On a ridge a gradient says little of its coordinate, and gets little weight.
    """
    design = np.column_stack([standard, np.ones(len(standard))])
    solver, slopes = np.linalg.pinv(design), np.zeros((standard.shape[1], offsets.shape[1]))

    def imbalance(slopes: Array) -> tuple[Array, Array]:
        """Each draw's estimate of the error in its log scale, and the best bends."""
        shrink = np.exp(-standard @ slopes)
        plain, curved, scores = (x - design @ (solver @ x) for x in (offsets * shrink, shrink, gradients / shrink))
        scores, left = scores / scores.std(axis=0), plain
        for _ in range(3):
            control = -np.mean(left * scores, axis=0) * scores
            bend = -np.mean((plain + control) * curved, axis=0) / (np.mean(curved**2, axis=0) + 1e-5)
            left = plain + bend * curved
        left /= left.std(axis=0)
        weight = np.mean(left * scores, axis=0) ** 4
        return (left**2 - 1 - weight * (scores**2 - 1)) / (2 + 2 * weight), bend

    for _ in range(SCORING_STEPS):
        errors = imbalance(slopes)[0]
        slopes += np.clip(solver[:-1] @ errors, -0.3, 0.3)
    # The halves' shares of the last step cancel, and each shows the noise. A garrotte removes slopes within it.
    noise = np.mean((2 * solver[:-1, : len(design) // 2] @ errors[: len(design) // 2]) ** 2, axis=1, keepdims=True)
    slopes *= np.where(slopes**2 > 2 * noise, 1 - 2 * noise / slopes**2, 0)
    return slopes, imbalance(slopes)[1]
