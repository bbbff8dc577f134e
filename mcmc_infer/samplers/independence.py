"""The default kernel: independence Metropolis-Hastings (Tierney 1994), alternating with pCN moves.

Independence proposals do not depend on the state, so a whole block of them is evaluated in one batch. Alone they stick
wherever the proposal's density is too low, and the pCN moves let a walker leave such a place in small steps.
"""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import total
from mcmc_infer.samplers.base import STEPS_PER_BLOCK, Block, Plan, State
from mcmc_infer.samplers.learning.fitting import WeightedSample, refit, renyi_divergence
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.learning.smc import WarmupResult, equilibrate, population_size
from mcmc_infer.samplers.learning.walkers import Walkers, jitter_step_size
from mcmc_infer.target.target import Target

MAX_FORCED_REFITS = 6  # for a stuck walker; the state counts them as "alarms"
MAX_VALUES = 2**22  # coordinates proposed in one block
RESERVOIR_SIZE = 4000  # draws kept, to refit the proposal from


def initial_state(warmup: WarmupResult, plan: Plan) -> State:
    """The kernel's frozen settings. The worse the proposal fits, the more of the moves are pCN moves."""
    cost = warmup.independent_cost
    pcn_share = float(np.interp(np.log(cost), np.log([2, 5, 20, 100]), [1 / 16, 1 / 5, 1 / 2, 7 / 8]))
    expected_cost = 1 / ((1 - pcn_share) / cost + pcn_share * warmup.step_size**2 / 12)
    dimension = warmup.walkers.points.shape[1]
    return warmup.proposal.to_state() | {
        "local_share": np.array(pcn_share),  # the fraction of moves that are pCN moves
        "reach": np.array(warmup.step_size),  # the pCN step size
        "expected_cost": np.array(expected_cost),
        "thin": np.array(int(np.clip(expected_cost / 16, 1, 200))),
        "moves": np.array(0),
        "review_at": np.array(max(plan.ess, 500) * np.clip(3 * expected_cost, 8, 30)),  # the calls before a refit
        "recent_points": np.empty((0, dimension)),
        "recent_terms": np.empty((0, 3)),
    }


def advance(target: Target, state: State, steps: int, plan: Plan, rng: np.random.Generator) -> Block:
    count = len(state["points"])
    if state["moves"] * count >= state["review_at"]:
        state, restarted = _refit_if_better(target, state, plan, rng)
        if restarted:
            return Block(state, np.empty((0, *state["points"].shape)), np.empty((0, count, 3)), {}, restarted=True)
    thin = int(state["thin"])
    steps = min(steps, STEPS_PER_BLOCK, max(MAX_VALUES // (thin * state["points"].size), 1))
    moves = state["moves"] + np.arange(steps * thin + 1)
    kernel = _Kernel(target, state, np.diff(np.floor(moves * state["local_share"])) > 0, rng)
    indices = kernel.run()
    kept = kernel.visited.take(indices[thin::thin])
    acceptance = (indices[1:] != indices[:-1]).reshape(steps, thin, count).mean(axis=1)
    block = Block(state, kept.points, kept.terms, {"acceptance_rate": acceptance})
    update = {"moves": np.array(moves[-1]), "points": kept.points[-1], "terms": kept.terms[-1]}
    update |= _update_reservoir(state, block, rng)
    if _is_stuck(kernel.log_weights[indices[-1]], moves[-1]) and state.get("alarms", 0) < MAX_FORCED_REFITS:
        update |= {"review_at": np.array(0.0), "alarms": np.array(state.get("alarms", 0) + 1)}
    return block._replace(state=state | update)


class _Kernel:
    """The moves of one block. A walker is an index into a table of the starts and of every point proposed."""

    def __init__(self, target: Target, state: State, is_pcn: Array, rng: np.random.Generator) -> None:
        self.target, self.is_pcn, self.rng, self.step_size = target, is_pcn, rng, float(state["reach"])
        self.proposal, (self.count, dimension) = Proposal.from_state(state), state["points"].shape
        size = self.count * (len(is_pcn) + 1)
        self.visited, self.log_weights = Walkers(np.empty((size, dimension)), np.empty((size, 3))), np.empty(size)
        self.filled = 0
        self._store(state["points"], state["terms"])
        if fresh := self.count * int(np.sum(~is_pcn)):
            points = self.proposal.draw(fresh, rng)
            self._store(points, target.evaluate(points))

    def run(self) -> Array:
        """The `(moves + 1, walkers)` indices of the walkers' states. A NaN ratio is a rejection."""
        indices = [np.arange(self.count)]
        fresh = iter(np.arange(self.count, self.filled).reshape(-1, self.count))
        thresholds = -self.rng.standard_exponential((len(self.is_pcn), self.count))  # logs of uniform draws
        for is_pcn, threshold in zip(self.is_pcn, thresholds, strict=True):
            if is_pcn:
                proposed, log_ratio = self._pcn_step(indices[-1])
            else:
                # With the Hastings ratio q(old) / q(new), the acceptance ratio is that of the importance weights.
                proposed = next(fresh)
                log_ratio = self.log_weights[proposed] - self.log_weights[indices[-1]]
            indices.append(np.where(log_ratio > threshold, proposed, indices[-1]))
        return np.array(indices)

    def _pcn_step(self, indices: Array) -> tuple[Array, Array]:
        """The indices of pCN proposals, and their log acceptance ratios."""
        current, step_sizes = self.visited.take(indices), jitter_step_size(self.step_size, self.count, self.rng)
        points, log_hastings = self.proposal.pcn_move(current.points, step_sizes, self.rng)
        terms = self.target.evaluate(points)
        self._store(points, terms)
        return np.arange(self.filled - self.count, self.filled), total(terms) - current.log_density + log_hastings

    def _store(self, points: Array, terms: Array) -> None:
        rows = slice(self.filled, self.filled + len(points))
        self.visited.points[rows], self.visited.terms[rows] = points, terms
        self.log_weights[rows], self.filled = total(terms) - self.proposal.log_density(points), rows.stop


def _is_stuck(log_weights: Array, moves: int) -> bool:
    """Whether a walker's importance weight is so large that it would not move for many times the run's length."""
    ranked = np.sort(log_weights)
    low, middle = ranked[len(ranked) // 5], ranked[len(ranked) // 2]
    return bool(ranked[-1] - middle > np.log(2 * moves + 200) + 3 * (middle - low))


def _update_reservoir(state: State, block: Block, rng: np.random.Generator) -> State:
    """A random subsample, of bounded size, of all draws since the last fit."""
    steps, count, dimension = block.points.shape
    size, seen = max(RESERVOIR_SIZE, 40 * dimension), (int(state["moves"]) // int(state["thin"]) + steps) * count
    fresh = rng.random(steps * count) < size / seen
    old = rng.random(len(state["recent_points"])) < max(seen - steps * count, size) / max(seen, size)
    return {
        "recent_points": np.concatenate([state["recent_points"][old], block.points.reshape(-1, dimension)[fresh]]),
        "recent_terms": np.concatenate([state["recent_terms"][old], block.terms.reshape(-1, 3)[fresh]]),
    }


def _refit_if_better(target: Target, state: State, plan: Plan, rng: np.random.Generator) -> tuple[State, bool]:
    """The next state of a slow run, and whether it restarts with a much better proposal, fitted to its draws."""
    walkers, old = Walkers(state["points"], state["terms"]), Proposal.from_state(state)
    recent = Walkers.concatenate([Walkers(state["recent_points"], state["recent_terms"]), walkers])
    size, count = len(recent.points), len(walkers.points)
    calls = float(state["moves"] * count)
    ess = min(size, calls / float(state["expected_cost"]) / 2) + count
    sample = WeightedSample(recent.points, recent.log_density, np.full(size, 1 / size), ess)
    new = refit(old, sample, rng)
    if renyi_divergence(old, sample) - old.n_parameters / ess - renyi_divergence(new, sample) < np.log(1.5):
        return state | {"review_at": np.array(max(2 * calls, 4 * plan.ess))}, False
    rows = np.arange(size)[::-1][:count], rng.integers(size, size=population_size(target.dimension, 1))
    warmup = equilibrate(target, recent.take(np.concatenate(rows)), new, float(state["reach"]), count, rng)
    state = state | warmup.to_state() | initial_state(warmup, plan)
    return state | {"review_at": np.maximum(state["review_at"], 2 * calls)}, True
