"""Adaptive importance sampling: rounds that draw from the proposal, or along a traced ridge, and refit it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.base import Plan
from mcmc_infer.samplers.learning.fitting import MAX_LOG_WEIGHT, MAX_SAMPLE, WeightedSample, refit
from mcmc_infer.samplers.learning.mixture import StudentMixture
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.learning.ridge import funnel_axis, trace_ridges
from mcmc_infer.samplers.learning.slices import marginals_from_slices
from mcmc_infer.samplers.learning.walkers import Walkers
from mcmc_infer.samplers.weights import chain_cost, kish_ess, log_sum_exp, normalise, resample, tempering_power
from mcmc_infer.target.target import Target

MAX_TRACED_MODES = 6
LEAST_PROGRESS = 0.1  # relative
FAR_ALONG = 8.0  # standard deviations from the mode
WORKABLE_COST = 15.0  # calls per effective draw, above which importance weights are not to be trusted


class PooledSample:
    """All rounds' draws, weighted by the mixture of their proposals: AMIS (Cornuet, Marin, Mira and Robert 2012)."""

    def __init__(self, target: Target) -> None:
        self.target, self.calls = target, 0
        self.rounds: list[tuple[int, Proposal]] = []
        self.walkers = Walkers(np.empty((0, target.dimension)), np.empty((0, 3)))
        self.outside = self.walkers.points  # the draws of zero density
        self.log_pooled = np.empty(0)  # log of the sum over rounds of size times proposal

    def add(self, proposal: Proposal, size: int, rng: np.random.Generator) -> None:
        points = proposal.draw(size, rng)
        fresh = Walkers(points, self.target.evaluate(points))
        self.outside = np.concatenate([self.outside, points[fresh.log_density == -np.inf]])
        fresh = fresh.take(np.flatnonzero(fresh.log_density > -np.inf))
        self.rounds.append((size, proposal))
        self.calls += size
        if len(self.log_pooled):
            self.log_pooled = np.logaddexp(self.log_pooled, np.log(size) + proposal.log_density(self.walkers.points))
        shares = np.array([np.log(count) + used.log_density(fresh.points) for count, used in self.rounds])
        self.log_pooled = np.concatenate([self.log_pooled, log_sum_exp(shares)])
        self.walkers = Walkers.concatenate([self.walkers, fresh])

    @property
    def log_weights(self) -> Array:
        return self.walkers.log_density - self.log_pooled

    @property
    def weights(self) -> Array:
        return normalise(self.log_weights)

    @property
    def log_evidence(self) -> float:
        return float(log_sum_exp(self.log_weights))

    def log_ratios(self, proposal: Proposal) -> Array:
        """log(normalised posterior / proposal) at each draw."""
        return self.walkers.log_density - self.log_evidence - proposal.log_density(self.walkers.points)

    def for_fitting(self) -> tuple[WeightedSample, bool]:
        """A weighted sample, and whether its weights had to be tempered to give enough effective draws."""
        log_weights = self.log_weights
        power = tempering_power(log_weights, max(30.0 + 3 * self.target.dimension, 0.01 * len(log_weights)))
        weights = normalise(power * log_weights)
        blend = self.log_pooled + power * log_weights
        return WeightedSample(self.walkers.points, blend, weights, kish_ess(weights)), power < 1


class AdaptiveImportance:
    """The current proposal, and its `cost` in calls per effective draw, estimated from every draw so far.

    The cost leaves out what noise in the log density adds, which no fit can remove.
    """

    def __init__(self, target: Target, modes: Sequence[Mode], batch: int, plan: Plan, rng: np.random.Generator) -> None:
        jitter = plan.noise * np.random.default_rng(0).standard_normal(MAX_SAMPLE) - plan.noise**2 / 2
        self.least_cost, self.spike = chain_cost(normalise(jitter), jitter), float(jitter.max())
        self.target, self.modes, self.mode, self.batch, self.rng = target, modes, modes[0], batch, rng
        self.pooled, laplace = PooledSample(target), Proposal.from_modes(modes)
        self.proposal = self.laplace = replace(
            laplace, flow=replace(laplace.flow, tails=_tails_to_bounds(target, modes))
        )
        self.size = int(256 * plan.effort) + 24 * target.dimension + 64 * (len(modes) - 1)
        self.cost = self.best_cost = self.max_log_weight = self.log_evidence = np.inf
        self.stalled = 0  # rounds since the cost last fell, or more mass was found
        self.traced_axes: list[int] = []
        self.ridges: list[StudentMixture] = []

    def first_round(self) -> None:
        one_mode = len(self.proposal.mixture.weights) == 1
        skewed = marginals_from_slices(self.target, self.mode, self.proposal) if one_mode else None
        for _ in range(12):
            starts = [self.proposal] if skewed is None else [self.proposal, skewed]
            for start in starts:
                self._draw(start, 1 / len(starts) ** 0.5)
            if len(self.pooled.walkers.points) >= 2 * self.target.dimension + 8:
                return self._refit(starts)
            narrower = replace(self.proposal.mixture, factors=self.proposal.mixture.factors / 4)
            self.proposal = replace(self.proposal, mixture=narrower)
        raise ModelError(
            f"The density is zero almost everywhere around {self.target.describe(self.mode.point)}, so the posterior "
            "has no volume to sample. If parameters must satisfy an equation, keep the free ones and derive the rest."
        )

    def run_round(self, proposal: Proposal) -> None:
        self.size = min(int(1.4 * self.size), 1500 + 100 * self.target.dimension)
        self._draw(proposal)
        lost_modes = len(self.proposal.mixture.weights) < len(self.modes) / 2  # as a few heavy draws can bring about
        self._refit([self.proposal] + [self.laplace] * lost_modes)

    def trace_ridge(self, points: Array | None = None) -> bool:
        """Refit to the profile of the axis that curves the others, or has spread most. Returns whether it was tried."""
        if not self._can_trace():
            return False
        axis = self.proposal.flow.curved_axis
        if axis is None or axis in self.traced_axes:
            if points is None:
                points = self.pooled.walkers.points[resample(self.pooled.for_fitting()[0].weights, 64, self.rng)]
            axis = int(self._spread(points).argmax())
        self._trace(axis)
        return True

    def trace_funnel(self) -> None:
        """Refit to the profile of a funnel's axis, if there is one: its neck is too narrow for draws to find."""
        if self._can_trace() and (axis := funnel_axis(self.target, self.mode)) is not None:
            self._trace(axis)

    def _can_trace(self) -> bool:
        shares = normalise(np.array([mode.log_mass for mode in self.modes]))
        few_modes = shares[MAX_TRACED_MODES:].sum() < shares[0] / 2
        return few_modes and max(len(self.traced_axes), 1) < self.target.dimension and not self.target.integer.any()

    def _spread(self, points: Array) -> Array:
        """The points' extent along each axis not yet traced, in standard deviations from the nearest mode."""
        distances = np.array([np.abs(points - mode.point) / mode.widths for mode in self.modes])
        spread = distances[distances.max(axis=2).argmin(axis=0), np.arange(len(points))].max(axis=0)
        spread[self.traced_axes] = -1
        return spread

    def _trace(self, axis: int) -> None:
        """A ridge that folds back along one axis shows only one of its arms there, so a second axis may follow."""
        ridges = self._ridge_mixtures(axis)
        if ridges and self._can_trace() and (spread := self._spread(ridges[0].means)).max() > FAR_ALONG:
            ridges += self._ridge_mixtures(int(spread.argmax()))
        if ridges:
            mixture = StudentMixture.blend(ridges, [1.0] * len(ridges))
            means, slopes = (part.T for part in self.proposal.flow.shorten_tails(mixture.means))
            mixture = replace(mixture, means=means, factors=mixture.factors / slopes[:, :, None])
            traced = Proposal(self.proposal.flow.unfitted, mixture, self.proposal.defensive)
            self.size = max(self.size, 20 * len(mixture.weights))
            self._draw(traced)
            self._refit([self.proposal, traced])
            self.ridges += ridges

    def _ridge_mixtures(self, axis: int) -> list[StudentMixture]:
        """One mixture along the ridges of all the modes, or none."""
        self.traced_axes.append(axis)
        ridges = trace_ridges(self.target, self.modes[:MAX_TRACED_MODES], axis)
        if not any(ridges):
            return []
        pairs = itertools.zip_longest(self.modes, ridges)
        parts = [ridge or Proposal.from_modes([mode]).mixture for mode, ridge in pairs]
        return [StudentMixture.blend(parts, Proposal.from_modes(self.modes).mixture.weights.tolist())]

    def _draw(self, proposal: Proposal, share: float = 1.0) -> None:
        self.pooled.add(proposal, math.ceil(share * self.size / self.batch) * self.batch, self.rng)

    def _refit(self, starts: list[Proposal]) -> None:
        (sample, tempered), weights = self.pooled.for_fitting(), self.pooled.weights
        self.proposal = refit(starts[0], sample, self.rng, *starts[1:])
        log_ratios, ess = self.pooled.log_ratios(self.proposal), kish_ess(weights)
        overfitting = np.exp(min(self.proposal.n_parameters / ess, 10))
        self.cost = chain_cost(weights, np.minimum(log_ratios, MAX_LOG_WEIGHT)) * overfitting / self.least_cost
        if tempered:  # too few points carry the weight for the fit to be judged on them
            self.cost = max(self.cost, self.pooled.calls / ess, WORKABLE_COST + 1)
        before, self.log_evidence = self.log_evidence, self.pooled.log_evidence
        progress = max(np.log(self.best_cost / self.cost), self.log_evidence - before)
        self.stalled = 0 if progress > LEAST_PROGRESS else self.stalled + 1
        self.best_cost, self.max_log_weight = min(self.best_cost, self.cost), float(log_ratios.max()) - self.spike


def _tails_to_bounds(target: Target, modes: Sequence[Mode]) -> Array:
    """The flow's `tails`: from the outermost mode to each end of an axis that is a bound of its parameter."""
    points = np.array([mode.point for mode in modes])
    axes, ends = np.nonzero([coordinate.bounded for coordinate in target.space.coordinates])
    return np.column_stack([axes, 2 * ends - 1, np.where(ends, points.max(axis=0)[axes], points.min(axis=0)[axes])])
