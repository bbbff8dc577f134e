"""The sampling loop: it advances any sampler block by block, keeps the draws, and decides when to stop."""

from dataclasses import dataclass

import numpy as np

from mcmc_infer.explore.failures import judge_failures
from mcmc_infer.model.cube_space import FromCube
from mcmc_infer.model.prior_transform import UNIT_CUBE
from mcmc_infer.model.space import JACOBIAN, LIKELIHOOD, PRIOR
from mcmc_infer.run.blobs import BLOBS
from mcmc_infer.run.choice import Choice
from mcmc_infer.run.parallel.local import Local
from mcmc_infer.run.progress import Progress
from mcmc_infer.run.settings import Settings
from mcmc_infer.run.state import RunState
from mcmc_infer.run.stopping import Gauge, Precision, is_hopeless, next_length
from mcmc_infer.samplers.base import Block, Draws, Plan, Sampler, Start, State
from mcmc_infer.storage.checkpoint import Checkpoint
from mcmc_infer.storage.columns import Columns
from mcmc_infer.target.ledger import Ledger
from mcmc_infer.target.target import Target
from mcmc_infer.threads import one_blas_thread

BLOCK_VALUES = 2**20  # a block is copied several times on its way to being kept
FIRST_CHECK = 1.25  # draws per effective draw wanted
ENOUGH_FOR_FIXED_LENGTH = 400  # effective draws under which a run of fixed length is called unconverged
JUDGED_DRAWS, JUDGED_STEPS = 2**16, 256  # of such a run, at least


@dataclass
class Loop:
    """Whatever outlives a block is in `state` or in `choice`, or a resumed run would go another way."""

    state: RunState
    choice: Choice
    settings: Settings
    gauge: Gauge
    progress: Progress
    file: Checkpoint
    where: Local

    @property
    def ledger(self) -> Ledger:
        return self.state.target.ledger

    def begin(self, start: Start) -> None:
        state = self.state
        state.sampler_state, state.chains, state.walkers = start.state, start.chains, len(start.points)
        state.blobs = () if self.where.blobs and self.where.blobs.entries else None
        self._discard_draws()
        self._mark()

    def sample(self) -> str:
        """Advance until the run is done. Returns what it falls short by, or nothing."""
        settings, state = self.settings, self.state
        while True:
            steps = -(-(state.length if settings.draws is None else settings.draws * state.chains) // state.walkers)
            if state.values.steps < steps:
                target = state.target if state.bounds is None else state.target.with_boundaries(state.bounds)
                steps = min(steps - state.values.steps, -(-BLOCK_VALUES // (state.walkers * target.dimension)))
                self._keep(advance(self.choice.sampler, target, state.sampler_state, steps, settings.plan, state.rng))
                self.progress.done = max(self.progress.done, state.values.steps * state.walkers / state.foreseen_length)
                self._mark()
                continue
            self._judge_failures()
            precision = self.measure()
            if settings.draws is not None:
                enough = precision.reaches(min(settings.ess, ENOUGH_FOR_FIXED_LENGTH))
                return self._misgivings() or ("" if enough else f"{precision.describe()}. Draw more, or omit draws=")
            if precision.reaches(settings.ess):
                return self._misgivings()
            length = state.values.steps * state.walkers
            state.checks = np.vstack([state.checks, [length, precision.ess]])
            if is_hopeless(state.checks, settings.ess, len(self.gauge.labels)):
                return self._misgivings() or (
                    f"after {length:,} draws, {precision.describe()}. Look at the trace of that parameter: it may "
                    "need a tighter prior or another parametrisation"
                )
            state.length = next_length(length, precision, settings.ess)
            state.foreseen_length = max(state.length, length * settings.ess / precision.ess)
            self.progress.done = length / state.foreseen_length

    def measure(self) -> Precision:
        state, values = self.state, self.state.values
        if self.settings.draws is not None:
            # Diagnostics take many times the memory of what they read, and a thinned run answers this question too.
            values = values.thinned(max(values.steps // max(JUDGED_DRAWS // state.walkers, JUDGED_STEPS), 1))
        precision = self.gauge.measure(values, state.chains, self.settings.ess, self.settings.draws, state.watched)
        state.watched = precision.watched
        return precision

    def _keep(self, block: Block) -> None:
        state = self.state
        state.sampler_state, state.target = block.state, block.target or state.target
        if block.restarted:
            self._discard_draws()
        steps, walkers, dimension = block.points.shape
        if not steps:
            return
        self.progress.stage = "sampling"
        points, terms = block.points.reshape(-1, dimension), block.terms.reshape(-1, 3)
        values = state.target.constrain(points)
        if state.target.confined:
            self.ledger.prior_box.include(points, state.target.parametrisation)
        statistics = dict(block.statistics)
        if isinstance(values, FromCube):
            statistics[UNIT_CUBE] = values.cube.reshape(block.points.shape[:2] + values.cube.shape[1:])
        if state.blobs is not None:
            statistics[BLOBS] = self.where.blobs_at(values, terms[:, LIKELIHOOD], self.ledger).reshape(steps, walkers)
        state.values.append({name: value.reshape(steps, walkers, *value.shape[1:]) for name, value in values.items()})
        densities = {"log_prior": block.terms[..., PRIOR].copy(), "log_likelihood": block.terms[..., LIKELIHOOD].copy()}
        state.statistics.append(statistics | densities)
        if len(points) >= len(state.recent[0]):
            state.recent = points, terms
        heights = terms[:, PRIOR] + terms[:, LIKELIHOOD]
        if heights.max() > state.highest[1]:
            state.highest = points[heights.argmax()].copy(), float(heights.max())

    def _discard_draws(self) -> None:
        state, ess = self.state, self.settings.plan.ess
        state.values, state.statistics = Columns(), Columns()
        state.recent = np.empty((0, state.target.dimension)), np.empty((0, 3))
        state.highest, state.checks = (np.empty(0), -np.inf), np.empty((0, 2))
        state.length, state.foreseen_length = max(int(FIRST_CHECK * ess), 500), 2 * ess
        state.judged = self.ledger.failures, self.ledger.calls

    def _mark(self) -> None:
        """The run is between blocks, and could go on from here."""
        state, cache = self.state, self.where.blobs
        if cache and state.blobs is not None and {"points", "terms"} <= state.sampler_state.keys():
            target = state.target if state.bounds is None else state.target.with_boundaries(state.bounds)
            points, terms = state.sampler_state["points"], state.sampler_state["terms"]
            keys = cache.keys(target.constrain(points), terms[:, LIKELIHOOD])
            state.blobs = keys, cache.find(keys)
        self.file.mark(
            self.state.snapshot() | {"choice": self.choice.state()}, self.state.values, self.state.statistics
        )

    def _judge_failures(self) -> None:
        state, ledger = self.state, self.ledger
        failures, calls = ledger.failures - state.judged[0], ledger.calls - state.judged[1]
        before, failed_points = ledger.failures, list(ledger.failed_points)
        points, terms = state.recent
        judge_failures(state.target, points, terms, failures, max(calls, state.values.steps * state.walkers))
        # The failures that the judging itself met say nothing about the proposals.
        state.judged = state.judged[0] + ledger.failures - before, state.judged[1]
        ledger.failed_points.extend(failed_points)

    def _misgivings(self) -> str:
        """What spoils the draws, however precise they look."""
        state = self.state
        if state.unexplored:
            return (
                f"modes are missing: {state.search}. If labels can be swapped, use ordered=True; otherwise narrow the "
                "priors to the modes that matter"
            )
        draws = Draws(state.values.flattened, state.statistics.flattened)
        return self.choice.sampler.misgivings(state.target, state.sampler_state, draws)


@one_blas_thread()  # anew for each block, which lets a fit in another thread have a turn
def advance(sampler: Sampler, target: Target, state: State, steps: int, plan: Plan, rng: np.random.Generator) -> Block:
    """The sampler's next block, with its draws mapped back through the target's `boundaries`, if it has any."""
    block = sampler.advance(target, state, steps, plan, rng)
    if target.boundaries is None:
        return block
    points, log_jacobian, _ = target.boundaries.forward(block.points.reshape(-1, target.dimension))
    terms = block.terms.copy()
    terms[..., JACOBIAN] -= log_jacobian.sum(axis=1).reshape(terms.shape[:2])
    return block._replace(points=points.reshape(block.points.shape), terms=terms)
