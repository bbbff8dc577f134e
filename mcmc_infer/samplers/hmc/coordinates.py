"""The coordinates that HMC moves in: a hierarchy's centring, a flow, and each mode's metric, and the choice among them.

Every choice is judged as the metric is, by the Fisher divergence of the draws from a unit normal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.base import State
from mcmc_infer.samplers.hmc.flow_fit import fit_flow
from mcmc_infer.samplers.hmc.metric import Metric, adapt_metric
from mcmc_infer.samplers.hmc.regions import Regions
from mcmc_infer.samplers.hmc.trajectory import Position
from mcmc_infer.target.flow import Flow, through
from mcmc_infer.target.reparametrisation import refit_to_draws
from mcmc_infer.target.target import Target

MIN_METRIC_DRAWS, MAX_METRIC_DRAWS = 16, 1024  # the most at low rank, where the cost goes as their square
MIN_FLOW_DRAWS, MAX_CENTRING_DRAWS = 128, 160
MAX_FLOW_DIMENSION = 2000
REACH = 4.0  # the widths along a flow's axes within which every mode must lie
CHANGE_COST, FLOW_COST = 1.15, 1.15  # factors on the divergence, which new coordinates and a flow must repay


class Sample(NamedTuple):
    """`(n, d)` draws and their gradients, walker by walker, so that the two halves are independent."""

    points: Array
    gradients: Array
    labels: Array
    max_ratio: float  # of the metric's lengths to the spread of the draws


class Coordinates(NamedTuple):
    """The `regions` and the walkers' `position` are in the inner coordinates of any `flow`."""

    target: Target
    flow: Flow | None
    regions: Regions
    position: Position

    @classmethod
    def from_state(cls, target: Target, state: State) -> "Coordinates":
        flow = Flow(*(state[f"flow_{name}"] for name in Flow._fields)) if "flow_axes" in state else None
        return cls(target, flow, Regions.from_state(state), Position.from_state(state))

    def into(self, state: State) -> State:
        """A copy of the `state`, in these coordinates."""
        flow = {f"flow_{name}": part for name, part in self.flow._asdict().items()} if self.flow else {}
        rest = {name: part for name, part in state.items() if not name.startswith("flow_")}
        return rest | self.position._asdict() | self.regions.to_state() | flow

    @property
    def inner(self) -> Target:
        return through(self.target, self.flow)

    def outer(self, points: Array) -> Array:
        return self.flow.forward(points).points if self.flow else points

    def adapted(self, sample: Sample) -> "Coordinates":
        """With each mode's centre and metric adapted to its own draws."""
        centres, metrics = self.regions.centres.copy(), list(self.regions.metrics)
        for label, old in enumerate(self.regions.metrics):
            members = np.flatnonzero(sample.labels == label)
            if len(members) >= MIN_METRIC_DRAWS:
                centres[label] = sample.points[members].mean(axis=0)
                members = members[:: 1 if old.dense else -(-len(members) // MAX_METRIC_DRAWS)]
                metrics[label] = adapt_metric(old, sample.points[members], sample.gradients[members], sample.max_ratio)
        return self._replace(regions=Regions(centres, metrics, self.regions.log_weights))

    def divergence(self, sample: Sample) -> float:
        """The Fisher divergence of the draws from each mode's normal, or inf if a walker cannot move on from here."""
        metric = self.regions.metric(sample.labels)
        misfit = metric.whiten(sample.points - self.regions.centres[sample.labels])
        divergence = np.mean(np.sum((misfit + metric.whiten_gradient(sample.gradients)) ** 2, axis=1))
        return float(divergence) if _finite(divergence, *self.position) else np.inf


def best_coordinates(old: Coordinates, sample: Sample) -> tuple[Coordinates, bool]:
    """The best adaptation to the sample, and whether it has another centring or flow than the `old`."""
    kept = old.adapted(sample)
    options = [(kept.divergence(sample) / CHANGE_COST, kept)]
    plain = [(options[0][0] * CHANGE_COST, old, sample)] if old.flow is None else []

    def consider(coordinates: Coordinates, carried: Sample) -> None:
        if _finite(carried.points, carried.gradients, *(metric.scale for metric in coordinates.regions.metrics)):
            adapted = coordinates.adapted(carried)
            options.append((adapted.divergence(carried) * (FLOW_COST if adapted.flow else 1), adapted))
            if adapted.flow is None:
                plain.append((options[-1][0], coordinates, carried))

    if old.flow:
        consider(*_carry(old, sample, old.target, old.outer))
    if old.target.parametrisation:
        fullest = old.outer(sample.points[sample.labels == np.bincount(sample.labels).argmax()])
        target, recentre = refit_to_draws(old.target, fullest[:: -(-len(fullest) // MAX_CENTRING_DRAWS)])
        if target is not old.target:
            consider(*_carry(old, sample, target, lambda points: recentre(old.outer(points))))
    count, dimension = sample.points.shape
    if plain and count >= MIN_FLOW_DRAWS and dimension <= MAX_FLOW_DIMENSION:
        _, base, drawn = min(plain, key=lambda option: option[0])
        flow = fit_flow(drawn.points, drawn.gradients, _may_scale(base.target))
        # Far from the draws a flow could so distort a light mode that no jump would reach it.
        if flow and np.all(
            np.abs(flow.inverse(base.regions.centres) - flow.centre)[:, flow.axes] < REACH * flow.shapes[0]
        ):
            consider(*_carry(base, drawn, base.target, flow.inverse, flow))
    best = min(options, key=lambda option: option[0])[1]
    return best, best is not kept


def _carry(
    old: Coordinates, sample: Sample, target: Target, move: Callable[[Array], Array], flow: Flow | None = None
) -> tuple[Coordinates, Sample]:
    """The walkers, regions and draws in the coordinates of a `target` and `flow`, to which `move` takes points."""
    inner, points, walkers = through(target, flow), move(sample.points), move(old.position.points)
    gradients = flow.pull_back(flow.forward(points), sample.gradients) if flow else target.gradient(points)[1]
    centres, ratio = move(old.regions.centres), points.std(axis=0) / sample.points.std(axis=0)
    ratios = 1 / flow.forward(centres).diagonal if flow else [ratio] * len(centres)
    pairs = zip(old.regions.metrics, ratios, strict=True)
    metrics = [Metric(metric.scale * ratio, metric.basis, metric.stretch) for metric, ratio in pairs]
    regions = Regions(centres, metrics, old.regions.log_weights)
    carried = Coordinates(target, flow, regions, Position(walkers, *inner.gradient(walkers)))
    return carried, sample._replace(points=points, gradients=gradients)


def _may_scale(target: Target) -> Array:
    """The coordinates that could be the scale of others: those outside the largest parameter, if one is largest."""
    _, owners, sizes = np.unique(
        [coordinate.parameter for coordinate in target.space.coordinates], return_inverse=True, return_counts=True
    )
    return np.flatnonzero(sizes[owners] < sizes.max() + (sizes.min() == sizes.max()))


def _finite(*parts: Array) -> bool:
    return all(np.isfinite(part).all() for part in parts)
