"""The moves of the warm-up by importance weighting: draw and refit, or trace a ridge and refit."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.learning.fitting import LONGEST_WAIT, refit
from mcmc_infer.samplers.learning.flow import Flow
from mcmc_infer.samplers.learning.mixture import StudentMixture
from mcmc_infer.samplers.learning.pool import Pool
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.learning.ridge import funnel_axis, trace_ridges
from mcmc_infer.samplers.learning.slices import warp_by_slices
from mcmc_infer.samplers.weights import calls_per_draw, effective_count, resample
from mcmc_infer.target.target import Target

MOST_TRACED_DIMENSIONS = 20
MOST_FUNNEL_DIMENSIONS = 64
MOST_TRACED_MODES = 6
FAR_ALONG = 8.0  # widths of the peak
WORKABLE_COST = 15.0  # calls per effective draw, above which importance weights are not to be trusted


class Rounds:
    """The present fit, and what it would cost by the evidence of every draw so far."""

    def __init__(self, target: Target, modes: Sequence[Mode], batch: int, rng: np.random.Generator) -> None:
        self.target, self.modes, self.peak, self.batch, self.rng = target, modes, modes[0], batch, rng
        self.pool, self.proposal = Pool(target), Proposal.from_modes(modes)
        self.size = 256 + 24 * target.dimension + 64 * (len(modes) - 1)
        self.cost = self.best_cost = self.thinnest = np.inf
        self.stalled = 0
        self.followed: list[int] = []
        self.chains: list[StudentMixture] = []

    def begin(self) -> None:
        one_mode = len(self.proposal.body.weights) == 1
        warped = warp_by_slices(self.target, self.peak, self.proposal) if one_mode else None
        for _ in range(12):
            starts = [self.proposal] if warped is None else [self.proposal, warped]
            for start in starts:
                self._draw(start, 1 / len(starts) ** 0.5)
            if len(self.pool.walkers.points) >= 2 * self.target.dimension + 8:
                return self._refit(starts)
            self.proposal = replace(
                self.proposal, body=replace(self.proposal.body, factors=self.proposal.body.factors / 4)
            )
        raise ModelError(
            f"The density is zero almost everywhere around {self.target.describe(self.peak.point)}, so the posterior "
            "has no volume to sample. If parameters must satisfy an equation, keep the free ones and derive the rest."
        )

    def play(self, offered: Proposal) -> None:
        self.size = min(int(1.4 * self.size), 1500 + 100 * self.target.dimension)
        self._draw(offered)
        self._refit([self.proposal])

    def follow_ridge(self, outposts: Array | None = None) -> bool:
        """Trace the profile of the axis that bends the others, or has spread the most. Says whether it could."""
        if not self._can_trace():
            return False
        axis = self.proposal.flow.curving_axis
        if axis is None or axis in self.followed:
            if outposts is None:
                outposts = self.pool.walkers.points[resample(self.pool.sample()[0].weights, 64, self.rng)]
            axis = int(self._spread(outposts).argmax())
        self._trace(axis)
        return True

    def follow_funnel(self) -> None:
        """A funnel's neck is too narrow for any draw or scout to find, so its axis is looked for directly."""
        if self._can_trace(MOST_FUNNEL_DIMENSIONS) and (axis := funnel_axis(self.target, self.peak)) is not None:
            self._trace(axis)

    def _can_trace(self, most: int = MOST_TRACED_DIMENSIONS) -> bool:
        target = self.target
        return 1 < target.dimension <= most and not target.integer.any() and len(self.followed) < 2

    def _spread(self, points: Array) -> Array:
        """How far the points reach along each axis not yet followed, in widths of the nearest peak."""
        reaches = np.array([np.abs(points - mode.point) / mode.widths for mode in self.modes])
        spread = reaches[reaches.max(axis=2).argmin(axis=0), np.arange(len(points))].max(axis=0)
        spread[self.followed] = -1
        return spread

    def _trace(self, axis: int) -> None:
        """A ridge that folds back along one axis shows only one of its arms there, so a second axis may follow."""
        chains = self._chain(axis)
        if chains and self._can_trace() and (spread := self._spread(chains[0].means)).max() > FAR_ALONG:
            chains += self._chain(int(spread.argmax()))
        if chains:
            body = StudentMixture.blend(chains, [1.0] * len(chains))
            traced = Proposal(Flow.identity(self.target.dimension), body, self.proposal.guard)
            self.size = max(self.size, 20 * len(body.weights))
            self._draw(traced)
            self._refit([self.proposal, traced])
            self.chains += chains

    def _chain(self, axis: int) -> list[StudentMixture]:
        """One mixture along the ridges of all the modes, or none."""
        self.followed.append(axis)
        chains = trace_ridges(self.target, self.modes[:MOST_TRACED_MODES], axis)
        if not any(chains):
            return []
        parts = [chain or Proposal.from_modes([mode]).body for mode, chain in itertools.zip_longest(self.modes, chains)]
        return [StudentMixture.blend(parts, Proposal.from_modes(self.modes).body.weights.tolist())]

    def _draw(self, offered: Proposal, share: float = 1.0) -> None:
        self.pool.add(offered, math.ceil(share * self.size / self.batch) * self.batch, self.rng)

    def _refit(self, starts: list[Proposal]) -> None:
        (sample, tempered), weights = self.pool.sample(), self.pool.weights
        self.proposal = refit(starts[0], sample, self.rng, *starts[1:])
        log_ratios, worth = self.pool.log_ratios(self.proposal), effective_count(weights)
        self.cost = calls_per_draw(weights, np.minimum(log_ratios, LONGEST_WAIT)) * np.exp(
            min(self.proposal.fitted / worth, 10)
        )
        if tempered:  # too few points carry the weight for the fit to be judged on them
            self.cost = max(self.cost, self.pool.calls / worth, WORKABLE_COST + 1)
        self.stalled = self.stalled + 1 if self.cost > 0.9 * self.best_cost else 0
        self.best_cost, self.thinnest = min(self.best_cost, self.cost), float(log_ratios.max())
