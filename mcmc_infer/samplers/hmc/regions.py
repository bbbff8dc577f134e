"""One metric for each mode, and jumps between them.

Each walker carries a label, drawn from the share that each mode claims of its point. Moves keep the joint density of
point and label, so the posterior is right whatever the shares are: poor ones only cost acceptances.
"""

from collections.abc import Sequence

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import total
from mcmc_infer.samplers.base import State
from mcmc_infer.samplers.hmc.metric import Metric
from mcmc_infer.samplers.hmc.trajectory import Position, Preconditioner
from mcmc_infer.target.target import Target

DEGREES = 10  # of the Student-t densities that set the shares


class Regions:
    """The centre, metric and log weight of each mode."""

    def __init__(self, centres: Array, metrics: Sequence[Metric], log_weights: Array) -> None:
        self.centres, self.metrics, self.log_weights = centres, metrics, log_weights
        self.log_volumes = np.array([metric.log_volume for metric in metrics])
        self.several = len(metrics) > 1

    @classmethod
    def from_state(cls, state: State) -> "Regions":
        metrics = [Metric(*parts) for parts in zip(state["scale"], state["basis"], state["stretch"], strict=True)]
        return cls(state["centres"], metrics, state["log_weights"])

    def to_state(self) -> State:
        parts = {name: np.array([getattr(m, name) for m in self.metrics]) for name in ("scale", "basis", "stretch")}
        return {"centres": self.centres, "log_weights": self.log_weights, **parts}

    def log_shares(self, points: Array) -> Array:
        """`(n, modes)` log probabilities of the labels."""
        whitened = [metric.whiten(points - centre) for centre, metric in zip(self.centres, self.metrics, strict=True)]
        distances = np.stack([np.vecdot(offset, offset) for offset in whitened], axis=1)
        claims = self.log_weights - self.log_volumes - (DEGREES + points.shape[1]) / 2 * np.log1p(distances / DEGREES)
        return claims - np.logaddexp.reduce(claims, axis=1, keepdims=True)

    def log_share(self, points: Array, labels: Array) -> Array | float:
        return self.log_shares(points)[np.arange(len(points)), labels] if self.several else 0.0

    def draw_labels(self, points: Array, rng: np.random.Generator) -> Array:
        if not self.several:
            return np.zeros(len(points), dtype=int)
        shares = self.log_shares(points)
        return np.argmax(shares + rng.gumbel(size=shares.shape), axis=1)

    def metric(self, labels: Array) -> Preconditioner:
        return LabelledMetric(self.metrics, labels) if self.several else self.metrics[0]


class LabelledMetric:
    """Applies to each row the metric of its label."""

    def __init__(self, metrics: Sequence[Metric], labels: Array) -> None:
        self.groups = [(metrics[label], np.flatnonzero(labels == label)) for label in np.unique(labels)]

    def push(self, whitened: Array) -> Array:
        return self._apply("push", whitened)

    def pull(self, gradient: Array) -> Array:
        return self._apply("pull", gradient)

    def whiten(self, displacement: Array) -> Array:
        return self._apply("whiten", displacement)

    def _apply(self, method: str, rows: Array) -> Array:
        result = np.empty_like(rows)
        for metric, members in self.groups:
            result[members] = getattr(metric, method)(rows[members])
        return result


def jump(target: Target, position: Position, regions: Regions, rng: np.random.Generator) -> Position:
    """Offer each walker the matching point of a mode drawn at random, for one gradient."""
    weights = np.exp(regions.log_weights - regions.log_weights.max())
    chances = 0.75 * weights / weights.sum() + 0.25 / len(weights)  # the weights are only estimates
    old = regions.draw_labels(position.points, rng)
    new = rng.choice(len(chances), size=len(old), p=chances)
    whitened = LabelledMetric(regions.metrics, old).whiten(position.points - regions.centres[old])
    points = regions.centres[new] + LabelledMetric(regions.metrics, new).push(whitened)
    offered = Position(points, *target.gradient(points))

    def log_weight(at: Position, labels: Array) -> Array:
        shift = regions.log_volumes - np.log(chances)
        return total(at.terms) + regions.log_share(at.points, labels) + shift[labels]

    accepted = log_weight(offered, new) - log_weight(position, old) > -rng.standard_exponential(len(old))
    return offered.where(accepted & np.isfinite(offered.gradient).all(axis=1), position)
