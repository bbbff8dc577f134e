"""The metric (mass matrix), as a linear map that whitens the posterior, and metric adaptation.

The estimate minimises the Fisher divergence from a unit normal, as in nutpie (Seyboldt, Carlson and Carpenter 2026).
It uses gradients beside draws, so on a normal posterior it is exact long before the draws have mixed.
"""

from collections.abc import Sequence

import numpy as np

from mcmc_infer.arrays import Array

DENSE_LIMIT = 200  # dimensions
LOW_RANK = 32  # directions kept above that limit
MIN_STRETCH = 0.1  # a direction stretched by less than this, in logs, is dropped at low rank
REGULARISATION = 1e-6


class Metric:
    """The map z -> scale * (S z), a square root of the inverse mass matrix.

    S stretches the orthonormal columns of `basis` by `stretch`, and leaves other directions alone.
    """

    def __init__(self, scale: Array, basis: Array, stretch: Array) -> None:
        self.scale, self.basis, self.stretch = scale, basis, stretch
        self.dense = len(stretch) == len(scale)
        if self.dense:
            self._matrix = (basis * stretch) @ basis.T * scale
            self._transpose = np.ascontiguousarray(self._matrix.T)
        else:
            self._active = np.ascontiguousarray(basis[:, stretch != 1])
            self._excess = np.ascontiguousarray((self._active * (stretch[stretch != 1] - 1)).T)

    @classmethod
    def from_cov_factor(cls, cov_factor: Array) -> "Metric":
        """From a square root of the covariance, or from `(d,)` standard deviations."""
        dimension = len(cov_factor)
        rank = dimension if dimension <= DENSE_LIMIT else LOW_RANK
        if cov_factor.ndim == 1:
            return cls(cov_factor, np.eye(dimension, rank), np.ones(rank))
        scale = np.linalg.norm(cov_factor, axis=1)
        basis, stretch, _ = np.linalg.svd(cov_factor / scale[:, None])
        kept = np.argsort(-np.abs(np.log(stretch)))[:rank]
        return cls(scale, basis[:, kept], stretch[kept])

    @property
    def log_volume(self) -> float:
        return float(np.log(self.scale).sum() + np.log(self.stretch).sum())

    def unwhiten(self, whitened: Array) -> Array:
        """Whitened displacements, in the target's coordinates."""
        if self.dense:
            return whitened @ self._matrix
        return (whitened + whitened @ self._active @ self._excess) * self.scale

    def whiten_gradient(self, gradient: Array) -> Array:
        """The target's gradients, in whitened coordinates."""
        if self.dense:
            return gradient @ self._transpose
        scaled = gradient * self.scale
        return scaled + scaled @ self._active @ self._excess

    def whiten(self, displacement: Array) -> Array:
        """The inverse of `unwhiten`."""
        scaled = displacement / self.scale
        return scaled + (scaled @ self.basis * (1 / self.stretch - 1)) @ self.basis.T


class LabelledMetric:
    """Applies to each row the metric of its label."""

    def __init__(self, metrics: Sequence[Metric], labels: Array) -> None:
        self.groups = [(metrics[label], np.flatnonzero(labels == label)) for label in np.unique(labels)]

    def unwhiten(self, whitened: Array) -> Array:
        return self._apply("unwhiten", whitened)

    def whiten_gradient(self, gradient: Array) -> Array:
        return self._apply("whiten_gradient", gradient)

    def whiten(self, displacement: Array) -> Array:
        return self._apply("whiten", displacement)

    def _apply(self, method: str, rows: Array) -> Array:
        result = np.empty_like(rows)
        for metric, members in self.groups:
            result[members] = getattr(metric, method)(rows[members])
        return result


def adapt_metric(old: Metric, points: Array, gradients: Array, max_ratio: float) -> Metric:
    """A better metric from `(n, d)` draws and their gradients, whose two halves come from different walkers.

    No direction is made longer than `max_ratio` times the spread of the draws along it.
    """
    points, gradients = points - points.mean(axis=0), gradients - gradients.mean(axis=0)
    draws, scores = old.whiten(points), old.whiten_gradient(gradients)
    scale = _fisher_scale(draws, scores, max_ratio)
    if old.dense:
        basis, stretch = _cross_validate(draws / scale, scores * scale, max_ratio)
        return Metric.from_cov_factor(old.unwhiten((basis * stretch).T * scale).T)
    scale = old.scale * scale
    basis, stretch = _cross_validate(points / scale, gradients * scale, max_ratio)
    kept = np.argsort(-np.abs(np.log(stretch)))[:LOW_RANK]
    spare = LOW_RANK - len(kept)
    stretch = np.where(np.abs(np.log(stretch[kept])) > MIN_STRETCH, stretch[kept], 1.0)
    return Metric(scale, np.pad(basis[:, kept], ((0, 0), (0, spare))), np.pad(stretch, (0, spare), constant_values=1))


def metric_change(old: Metric, new: Metric) -> float:
    """The largest factor, in logs, by which the length of an axis or a learned direction has changed."""
    change = np.abs(np.log(new.scale / old.scale)).max() if not new.dense else 0.0
    for first, second in (old, new), (new, old):
        directions = first.basis.T[first.basis.any(axis=0)]
        lengths = np.linalg.norm(second.whiten(first.unwhiten(directions)), axis=1)
        change = max(change, np.abs(np.log(lengths)).max(initial=0.0))
    return float(change)


def _fisher_scale(draws: Array, scores: Array, max_ratio: float) -> Array:
    """Along each column, the geometric mean of the widths that the draws and the scores imply."""
    spread = np.sqrt(np.mean(draws**2, axis=0))
    score_spread = np.sqrt(np.mean(scores**2, axis=0))
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = np.minimum(np.sqrt(spread / score_spread), max_ratio * spread)
    return np.where(scale > 0, scale, 1.0)


def _cross_validate(draws: Array, scores: Array, max_ratio: float) -> tuple[Array, Array]:
    """Directions from each half and their lengths from the other, so that noise is not taken for structure."""
    first, second = slice(len(draws) // 2), slice(len(draws) // 2, None)
    directions, logs = [], []
    for fit, held in (first, second), (second, first):
        axes = _principal_axes(draws[fit], scores[fit])
        directions.append(axes)
        logs.append(np.log(_fisher_scale(draws[held] @ axes, scores[held] @ axes, max_ratio)))
    span, within = np.linalg.qr(np.hstack(directions))
    mean_logs, rotation = np.linalg.eigh(within * np.concatenate(logs) @ within.T / 2)
    return span @ rotation, np.exp(mean_logs)


def _principal_axes(draws: Array, scores: Array) -> Array:
    """The axes of the covariance C that solves C cov(scores) C = cov(draws)."""
    if draws.shape[1] <= DENSE_LIMIT:
        return _balanced_axes(draws, scores)
    # Under a unit normal each score is minus its draw, so their sum lies in the directions that need stretching.
    misfit = draws + scores
    leading = np.linalg.eigh(misfit @ misfit.T)[1][:, -min(LOW_RANK, len(draws) // 4) :]
    span = np.linalg.qr(misfit.T @ leading)[0]
    return span @ _balanced_axes(draws @ span, scores @ span)


def _balanced_axes(draws: Array, scores: Array) -> Array:
    jitter = REGULARISATION * np.mean(draws**2) * np.eye(draws.shape[1]) + np.finfo(float).tiny
    values, vectors = np.linalg.eigh(scores.T @ scores / len(scores) + jitter)
    roots = np.sqrt(np.maximum(values, max(1e-14 * values[-1], 1e-100)))
    inner = (vectors * roots).T @ (draws.T @ draws / len(draws) + jitter) @ (vectors * roots)
    values, rotation = np.linalg.eigh(inner)
    cov_factor = vectors / roots @ rotation * np.abs(values) ** 0.25
    return np.linalg.eigh(cov_factor @ cov_factor.T)[1]
