"""Learning a proposal: by importance weighting where that works, and by a tempered population where not."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.base import Plan
from mcmc_infer.samplers.learning.mixture import StudentMixture
from mcmc_infer.samplers.learning.population import OUTPOST_SHARE, Learned, population_size, scout, settle, temper
from mcmc_infer.samplers.learning.rounds import MOST_TRACED_DIMENSIONS, WORKABLE_COST, Rounds
from mcmc_infer.samplers.learning.walkers import Walkers
from mcmc_infer.samplers.weights import resample
from mcmc_infer.target.target import Target

MOST_ROUNDS = 30
EASY_COST = 2.3  # calls per effective draw, above which, in dozens of dimensions, HMC is the safer bet
ROUGH_COST = 1.8
POOR_COST = 5.0
BEST_COST = 1.25
WARMUP_SCALE = 4000  # sets the calls spent on a fit against those that a better one could still save
REFIT_SECONDS, DRAW_SECONDS = 0.01, 1.5e-6  # of our own work, which counts where calls are cheap
THIN = np.log(12.0)  # a log of posterior over proposal at which a place counts as not covered
UNCOVERED_MASS = 0.003
RIDGE_SHARE = 0.15


def learn(target: Target, modes: Sequence[Mode], plan: Plan, walkers: int, rng: np.random.Generator) -> Learned:
    """A proposal worth its warm-up on a run to `plan`, and that many walkers."""
    learned = learn_by_weighting(target, modes, plan, walkers, rng)
    if learned.independent_cost <= WORKABLE_COST:
        return learned
    with np.errstate(all="ignore"):
        learned = settle(
            target, *temper(target, learned.proposal, population_size(target.dimension, walkers), rng), rng
        )
    return learned._replace(walkers=learned.walkers.take(np.arange(walkers)))


@np.errstate(all="ignore")
def learn_by_weighting(
    target: Target, modes: Sequence[Mode], plan: Plan, walkers: int, rng: np.random.Generator, patient: bool = True
) -> Learned:
    """Rounds of drawing and refitting, until a better fit would not pay and scouts find no mass that it misses."""
    rounds = Rounds(target, modes, walkers, rng)
    rounds.begin()
    if patient and rounds.cost > ROUGH_COST:
        rounds.follow_funnel()
    warmup = _Warmup(rounds, plan, patient)
    if all(warmup.advance(played) for played in range(MOST_ROUNDS)):
        rounds.cost = np.inf
    return warmup.finish(walkers)


class _Warmup:
    """Decides what each round does. Methods that return a truth value say whether to go on."""

    def __init__(self, rounds: Rounds, plan: Plan, patient: bool) -> None:
        self.rounds, self.ess, self.call_cost, self.patient = rounds, max(plan.ess, 1000), plan.call_cost, patient
        self.outposts: Walkers | None = None
        self.clean_scoutings = 0

    def advance(self, played: int) -> bool:
        rounds = self.rounds
        if not self.patient and rounds.cost > (EASY_COST if played else 8 * EASY_COST):
            return False
        if rounds.cost > WORKABLE_COST and (rounds.stalled >= 4 or rounds.pool.calls > 10 * self.ess):
            return rounds.follow_ridge()
        if rounds.cost > WORKABLE_COST or self._refit_pays:
            rounds.play(rounds.proposal)
            return True
        if self._may_be_ridge and not rounds.followed and rounds.follow_ridge():
            return True
        return not self._is_covered and self._scout()

    def finish(self, walkers: int) -> Learned:
        rounds, proposal, pool = self.rounds, self.rounds.proposal, self.rounds.pool
        # Tail ESS suffers most from the few long waits, so an imperfect fit gains by spending more on its tails.
        if rounds.cost > 1.35 and len(proposal.body.weights) <= 4:
            proposal = proposal.padded(min(rounds.cost - BEST_COST, 0.25))
        # In more dimensions, each outpost costs more than it covers.
        if self.outposts is not None and rounds.target.dimension <= MOST_TRACED_DIMENSIONS:
            proposal = proposal.reaching(self.outposts.points, OUTPOST_SHARE / 4)
        if rounds.chains:  # a fit may drop the faint ends of a ridge, so the guard keeps the whole of it
            guard = StudentMixture.blend([proposal.guard, *rounds.chains], [0.3] + [1.0] * len(rounds.chains))
            proposal = replace(proposal, guard=guard, guard_share=RIDGE_SHARE)
        return Learned(proposal, pool.walkers.take(resample(pool.weights, walkers, rounds.rng)), rounds.cost, 0.6)

    @property
    def _refit_pays(self) -> bool:
        rounds = self.rounds
        refits = len(rounds.pool.rounds) * REFIT_SECONDS / (self.call_cost + DRAW_SECONDS)
        saving = (rounds.cost - BEST_COST) * math.sqrt(WARMUP_SCALE * self.ess)
        return rounds.stalled < 3 and rounds.pool.calls + refits < saving

    @property
    def _is_plain(self) -> bool:
        return len(self.rounds.proposal.body.weights) <= len(self.rounds.modes) + 1

    @property
    def _may_be_ridge(self) -> bool:
        rounds = self.rounds
        return not self._is_plain or rounds.cost > POOR_COST or rounds.proposal.flow.curving_axis is not None

    @property
    def _is_covered(self) -> bool:
        if not self._is_plain:
            return self.clean_scoutings >= 2
        return self.clean_scoutings >= 1 or (not self.rounds.proposal.flow.size and self.rounds.thinnest < THIN / 2)

    def _scout(self) -> bool:
        """Look for mass that the fit misses, and play a round that reaches it."""
        rounds, pool = self.rounds, self.rounds.pool
        proposal, cost, plain = rounds.proposal, rounds.cost, self._is_plain
        scouts = scout(rounds.target, proposal, pool.walkers, pool.weights, rounds.rng)
        if (scouts.log_density - pool.log_evidence - proposal.log_density(scouts.points)).max() < THIN:
            return False
        if not self.patient and rounds.stalled >= 4:  # mass is still missed, and refitting has stopped helping
            rounds.cost = np.inf
            return False
        self.outposts = scouts
        rounds.play(proposal.reaching(scouts.points, 2 * OUTPOST_SHARE))
        # The weights of any rough fit have a long tail, which is not the same as a part left out.
        uncovered = pool.weights @ (pool.log_ratios(proposal) > THIN + 2 * np.log(cost / BEST_COST))
        self.clean_scoutings = self.clean_scoutings + 1 if uncovered < UNCOVERED_MASS else 0
        if uncovered > 3 * UNCOVERED_MASS or not plain:
            rounds.follow_ridge(scouts.points)
        return True
