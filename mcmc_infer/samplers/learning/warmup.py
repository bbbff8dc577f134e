"""Learning a proposal: by adaptive importance sampling where that works, and by SMC tempering where it does not."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.base import Draws, Plan, Sampler, State
from mcmc_infer.samplers.learning.adaptive_importance import WORKABLE_COST, AdaptiveImportance
from mcmc_infer.samplers.learning.coverage import GAP_WEIGHT, KEPT_GAP_WEIGHT, find_gaps, sample_gaps
from mcmc_infer.samplers.learning.mixture import FEW_DIMENSIONS, StudentMixture
from mcmc_infer.samplers.learning.proposal import DEFENSIVE_WEIGHT, Proposal
from mcmc_infer.samplers.learning.smc import WarmupResult, equilibrate, population_size, run_smc
from mcmc_infer.samplers.learning.surrogate import ScreenedProposal, screen
from mcmc_infer.samplers.learning.walkers import FIRST_STEP_SIZE
from mcmc_infer.samplers.weights import resample
from mcmc_infer.target.target import Target

MAX_ROUNDS = 30
PATIENCE = 3  # rounds without a better fit
EASY_COST = 2.3  # calls per effective draw, above which, in dozens of dimensions, HMC is the safer bet
ROUGH_COST = 1.8
POOR_COST = 5.0
BEST_COST = 1.25
WARMUP_SCALE = 4000  # sets the calls spent on a fit against those that a better one could still save
REFIT_SECONDS, DRAW_SECONDS = 0.01, 1.5e-6  # of our own work, which counts where calls are cheap
SCREENING_SECONDS = 1e-4  # a call, above which a surrogate costs less than the calls that it saves
LONGEST_SCREENED = 10_000  # effective draws. Nobody asks more of an expensive likelihood
GAP_LOG_WEIGHT = np.log(12.0)  # the log(posterior / proposal) above which a point counts as not covered
UNCOVERED_MASS = 0.003
RIDGE_WEIGHT = 0.15


class LearningSampler(Sampler):
    """A sampler whose state includes that of a `WarmupResult`."""

    def misgivings(self, target: Target, state: State, draws: Draws) -> str:
        if not state["unsettled"]:
            return ""
        return (
            "the walkers were still spreading when warm-up had to end, so part of the posterior may be missing. Look "
            "for a long narrow ridge in a pair plot, and reparametrise along it or tighten a prior"
        )


@np.errstate(all="ignore")
def learn_proposal(
    target: Target,
    modes: Sequence[Mode],
    plan: Plan,
    walkers: int,
    rng: np.random.Generator,
    gaps: Array | None = None,
) -> WarmupResult:
    """A proposal, fitted for as long as that pays on a run to `plan`, and that many walkers to start from.

    `gaps` are points at which an earlier proposal proved too thin.
    """
    result = learn_by_importance_sampling(target, modes, plan, walkers, rng, gaps=gaps)
    if result.independent_cost <= WORKABLE_COST:
        return result
    size = population_size(target.dimension, walkers)
    return equilibrate(target, *run_smc(target, result.proposal, size, rng), walkers, rng)


@np.errstate(all="ignore")
def learn_by_importance_sampling(
    target: Target,
    modes: Sequence[Mode],
    plan: Plan,
    walkers: int,
    rng: np.random.Generator,
    patient: bool = True,
    gaps: Array | None = None,
    most_calls: float = np.inf,
) -> WarmupResult:
    """The result of adaptive importance sampling, run until refitting no longer pays and no mass is found missing.

    It gives up on a poor fit after `most_calls` or, unless `patient`, at once.
    """
    sampler, limit = AdaptiveImportance(target, modes, walkers, plan, rng), target.ledger.calls + most_calls
    sampler.first_round()
    if patient and sampler.cost > ROUGH_COST:
        sampler.trace_funnel()
    schedule = _Schedule(sampler, plan, patient, gaps)
    for number in range(MAX_ROUNDS):
        if number == MAX_ROUNDS - 1 or (target.ledger.calls > limit and sampler.cost > WORKABLE_COST):
            sampler.cost = np.inf
            break
        if not schedule.advance(number):
            break
    starts = sampler.pooled.walkers.take(resample(sampler.pooled.weights, walkers, rng))
    screened, cost = schedule.screened
    return WarmupResult(schedule.proposal, starts, cost, FIRST_STEP_SIZE, screened=screened)


class _Schedule:
    """Decides what each round does. `advance` and `_cover_gaps` return whether to go on."""

    def __init__(self, sampler: AdaptiveImportance, plan: Plan, patient: bool, gaps: Array | None) -> None:
        self.sampler, self.ess, self.patient = sampler, max(plan.ess, 1000), patient
        self.gaps, self.surprised, self.clean_searches = gaps, gaps is not None, 0
        self.plan = plan
        self.screens = plan.call_cost > SCREENING_SECONDS and plan.ess <= LONGEST_SCREENED
        self._screened: tuple[int, ScreenedProposal, float] | None = None  # and the calls that it was fitted to
        self.audit_rng = np.random.default_rng(sampler.rng.bit_generator.random_raw(2))  # so its size moves no draw

    def advance(self, number: int) -> bool:
        sampler = self.sampler
        if not self.patient and sampler.cost > (EASY_COST if number else WORKABLE_COST):
            return False
        self.surprised |= sampler.cost > WORKABLE_COST > sampler.best_cost  # a fit that looked good had missed mass
        if sampler.cost > WORKABLE_COST and (sampler.stalled > PATIENCE or sampler.pooled.calls > 10 * self.ess):
            return len(sampler.traced_axes) < 2 and sampler.trace_ridge(self.gaps)
        if sampler.cost > WORKABLE_COST or self._refit_pays:
            sampler.run_round(sampler.proposal)
            return True
        if self._may_be_ridge and not sampler.traced_axes and sampler.trace_ridge(self.gaps):
            return True
        return (not self._is_covered and self._cover_gaps()) or self._audit_fails()

    @property
    def proposal(self) -> Proposal:
        """The fit, and what guards its tails: a fit neglects any part that its sample shows only faintly."""
        sampler, proposal = self.sampler, self.sampler.proposal
        # Tail ESS suffers most from long runs of rejections, so an imperfect fit gains from wider tails.
        if sampler.cost > 1.35 and len(proposal.mixture.weights) <= 4:
            proposal = proposal.with_wider_tails(min(sampler.cost - BEST_COST, 0.25))
        # In more dimensions, a component at each gap costs more than it covers.
        if self.gaps is not None and sampler.target.dimension <= FEW_DIMENSIONS:
            proposal = proposal.with_components_at(self.gaps, KEPT_GAP_WEIGHT)
        if sampler.ridges:
            ridges = StudentMixture.blend(sampler.ridges, [1.0] * len(sampler.ridges))
            defensive = StudentMixture.blend([proposal.defensive, ridges], [DEFENSIVE_WEIGHT, RIDGE_WEIGHT])
            proposal = replace(proposal, defensive=defensive, defensive_weight=DEFENSIVE_WEIGHT + RIDGE_WEIGHT)
        return proposal

    @property
    def screened(self) -> tuple[ScreenedProposal | None, float]:
        """The proposal as a surrogate screens it, if that saves calls, and the cost of the better of the two."""
        sampler, pooled = self.sampler, self.sampler.pooled
        if not self.screens or sampler.cost > WORKABLE_COST:
            return None, sampler.cost
        if self._screened is None or self._screened[0] != pooled.calls:
            fitted = screen(self.proposal, pooled, self.plan.noise)
            self._screened = pooled.calls, *fitted
        _, screened, cost = self._screened
        cost = max(cost / sampler.least_cost, 1.0)
        # The sampler's own cost leaves out what guards the tails.
        guarded = sampler.cost / (1 - screened.proposal.defensive_weight + DEFENSIVE_WEIGHT) ** 2
        return (screened, cost) if cost < guarded else (None, sampler.cost)

    @property
    def _refit_pays(self) -> bool:
        sampler = self.sampler
        refits = len(sampler.pooled.rounds) * REFIT_SECONDS / (self.plan.call_cost + DRAW_SECONDS)
        saving = (self.screened[1] - BEST_COST) * math.sqrt(WARMUP_SCALE * self.ess) * self.plan.effort
        return sampler.stalled < PATIENCE and sampler.pooled.calls + refits < saving

    @property
    def _is_simple(self) -> bool:
        sampler = self.sampler
        if sampler.spike:  # components come and go by chance
            return sampler.cost < ROUGH_COST
        return not self.surprised and len(sampler.proposal.mixture.weights) <= len(sampler.modes) + 1

    @property
    def _may_be_ridge(self) -> bool:
        sampler = self.sampler
        return not self._is_simple or sampler.cost > POOR_COST or sampler.proposal.flow.curved_axis is not None

    @property
    def _is_covered(self) -> bool:
        if not self._is_simple:
            return self.clean_searches >= 2
        even_weights = not self.sampler.proposal.flow.size and self.sampler.max_log_weight < GAP_LOG_WEIGHT / 2
        return self.clean_searches >= 1 or even_weights

    def _audit_fails(self) -> bool:
        """Where calls are cheap, a simple fit must also cover what thousands of heavy-tailed draws can find."""
        sampler, pooled = self.sampler, self.sampler.pooled
        count = int(min(REFIT_SECONDS / (self.plan.call_cost + DRAW_SECONDS), self.plan.spare_calls))
        if count < sampler.size or not self._is_simple or self.gaps is not None or sampler.cost > WORKABLE_COST:
            return False
        threshold = pooled.log_evidence + GAP_LOG_WEIGHT + sampler.spike
        log_mass, gaps = sample_gaps(sampler.target, self.proposal, threshold, count, self.audit_rng)
        if not log_mass > pooled.log_evidence + np.log(UNCOVERED_MASS / 2):
            return False
        self.gaps, self.surprised = gaps, True
        sampler.run_round(sampler.proposal.with_components_at(gaps, 2 * GAP_WEIGHT))
        return True

    def _cover_gaps(self) -> bool:
        """Search for mass that the proposal misses, draw there, and trace the ridge that it may lie on."""
        sampler, pooled = self.sampler, self.sampler.pooled
        proposal, cost, simple = self.proposal, sampler.cost, self._is_simple
        gaps = find_gaps(sampler.target, proposal, pooled.walkers, pooled.weights, sampler.rng, self.plan.effort)
        log_weights = gaps.log_density - pooled.log_evidence - (self.screened[0] or proposal).log_density(gaps.points)
        if log_weights.max() < GAP_LOG_WEIGHT + sampler.spike:
            return False
        if not self.patient and sampler.stalled > PATIENCE:  # mass is still missed, and refitting has stopped helping
            sampler.cost = np.inf
            return False
        self.gaps = gaps.points if self.gaps is None else np.concatenate([self.gaps, gaps.points])
        sampler.run_round(sampler.proposal.with_components_at(gaps.points, 2 * GAP_WEIGHT))

        def uncovered() -> float:
            """The weights of any rough fit have a long tail, which is not the same as a part left out."""
            return pooled.weights @ (pooled.log_ratios(proposal) > GAP_LOG_WEIGHT + 2 * np.log(cost / BEST_COST))

        if uncovered() > UNCOVERED_MASS or not simple:
            sampler.trace_ridge(gaps.points)
        self.clean_searches = self.clean_searches + 1 if uncovered() < UNCOVERED_MASS else 0
        return True
