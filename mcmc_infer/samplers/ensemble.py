"""The adapter to emcee (Foreman-Mackey, Hogg, Lang and Goodman 2013)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.space import total
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.base import DEFAULT_CHAINS, Block, Plan, Start, State, require_count
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.learning.walkers import Walkers, walk
from mcmc_infer.samplers.learning.warmup import LearningSampler, learn_proposal
from mcmc_infer.target.target import Target

BURN_IN_STEPS = 8  # walkers start close to the posterior, but some of them as copies of each other


@dataclass(frozen=True)
class Emcee(LearningSampler):
    """emcee's ensemble sampler. Each chain is an independent ensemble, its walkers laid end to end.

    `moves` is what emcee takes, and acts on unconstrained coordinates. A move that couples walkers or remembers earlier
    steps is refused. The default is differential evolution, mixed with draws from the learned proposal, which carry
    walkers between modes. `walkers` is the size of each ensemble.
    """

    name: ClassVar[str] = "emcee"
    moves: Any = None
    walkers: int | None = None

    def __post_init__(self) -> None:
        require_count("walkers", self.walkers)
        if self.moves is not None:
            from mcmc_infer.samplers.emcee_moves import weighted_moves

            weighted_moves(self.moves)

    def start(self, target: Target, modes: Sequence[Mode], plan: Plan, rng: np.random.Generator) -> Start:
        fewest = max(2 * target.dimension, 4)
        chains, walkers = plan.chains or DEFAULT_CHAINS, self.walkers or max(fewest + 2, 24)
        if walkers < fewest:
            raise ModelError(
                f"emcee needs at least {fewest} walkers for this model, not {walkers}. Leave walkers unset."
            )
        warmup = learn_proposal(target, modes, plan, chains * walkers, rng)
        if self.moves is not None:
            from mcmc_infer.samplers.emcee_moves import require_sound, weighted_moves

            for move, _ in weighted_moves(self.moves):
                require_sound(move, warmup.walkers.points, walkers, rng)
        state = warmup.proposal.to_state() | warmup.to_state()
        state |= {"chains": np.array(chains), "thin": np.array(1 + target.dimension // 2)}
        state = self.advance(target, state, BURN_IN_STEPS, plan, rng).state
        return Start(state, state["points"], chains)

    def advance(self, target: Target, state: State, steps: int, plan: Plan, rng: np.random.Generator) -> Block:
        import emcee

        from mcmc_infer.samplers.emcee_moves import default_moves, weighted_moves

        class Ensemble(emcee.EnsembleSampler):
            def compute_log_prob(self, coords: Array) -> tuple[Array, Array]:
                terms = target.evaluate(coords)
                return total(terms), terms

        chains, proposal, runs = int(state["chains"]), Proposal.from_state(state), []
        for points, terms in zip(np.split(state["points"], chains), np.split(state["terms"], chains), strict=True):
            moves = default_moves(proposal, rng) if self.moves is None else weighted_moves(self.moves)
            # Without a state of its own, emcee would copy NumPy's global one.
            seeded = np.random.RandomState(rng.integers(2**32, size=4)).get_state()
            start = emcee.State(points.copy(), total(terms), terms.copy(), random_state=seeded)
            ensemble = Ensemble(len(points), target.dimension, target.log_density, moves=moves)
            runs.append(ensemble.sample(start, iterations=None, store=False, skip_initial_state_check=True))

        def step(walkers: Walkers) -> tuple[Walkers, Array]:
            states = [next(run) for run in runs]
            points = np.concatenate([ensemble.coords for ensemble in states])
            terms = np.concatenate([ensemble.blobs for ensemble in states])
            return Walkers(points, terms), (points != walkers.points).any(axis=1)

        with np.errstate(all="ignore"):
            return walk(state, steps, step)
