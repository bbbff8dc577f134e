"""The default kernel: independence Metropolis-Hastings (Tierney 1994), alternating with pCN moves.

Independence proposals do not depend on the state, so a whole block of them is evaluated in one batch. Alone they stick
wherever the proposal's density is too low, and the pCN moves let a walker leave such a place in small steps.
"""

from collections.abc import Sequence

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import total
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.base import STEPS_PER_BLOCK, Block, Plan, State
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.learning.smc import WarmupResult
from mcmc_infer.samplers.learning.surrogate import ScreenedProposal
from mcmc_infer.samplers.learning.walkers import Walkers, jitter_step_size
from mcmc_infer.samplers.learning.warmup import learn_proposal
from mcmc_infer.target.target import Target

GAP_SHARE = 0.01  # of a run's importance weight, in one point
MOST_RESTARTS = 3  # after which a run goes on, and its ESS counts the time spent stuck
USUAL_PCN_SHARE = 1 / 16
KEPT_WEIGHTS = 8192
CONSTANT_DRAWS = 30_000  # that normalise a screened proposal
MAX_VALUES = 2**22  # coordinates proposed in one block


def initial_state(warmup: WarmupResult, modes: Sequence[Mode]) -> State:
    """The kernel's frozen settings. The worse the proposal fits, the more of the moves are pCN moves."""
    cost = warmup.independent_cost
    pcn_share = float(
        np.interp(np.log(cost), np.log([1.1, 2, 5, 20, 100]), [1 / 128, USUAL_PCN_SHARE, 1 / 5, 1 / 2, 7 / 8])
    )
    expected_cost = 1 / ((1 - pcn_share) / cost + pcn_share * warmup.step_size**2 / 12)
    dimension = warmup.walkers.points.shape[1]
    surrogate = warmup.screened.to_state() if warmup.screened else {}
    return (
        warmup.proposal.to_state()
        | surrogate
        | {
            "local_share": np.array(pcn_share),  # the fraction of moves that are pCN moves
            "reach": np.array(warmup.step_size),  # the pCN step size
            "thin": np.array(int(np.clip(expected_cost / 16, 1, 200))),
            "moves": np.array(0),
            "log_weights": np.empty(0),  # of the first independence proposals, which are an importance sample
            "restarts_left": np.array(MOST_RESTARTS),
            "gaps": np.empty((0, dimension)),  # the points at which runs have found the proposal too thin
            "gap_met": np.array(False),  # by this one
            "mode_points": np.array([mode.point for mode in modes]),
            "mode_heights": np.array([mode.log_density for mode in modes]),
            "mode_factors": np.array([mode.cov_factor for mode in modes]),
        }
    )


def advance(target: Target, state: State, steps: int, plan: Plan, rng: np.random.Generator) -> Block:
    count = len(state["points"])
    if state["gap_met"]:
        state = _learn_again(target, state, plan, rng)
        return Block(state, np.empty((0, *state["points"].shape)), np.empty((0, count, 3)), {}, restarted=True)
    thin = int(state["thin"])
    steps = min(steps, STEPS_PER_BLOCK, max(MAX_VALUES // (thin * state["points"].size), 1))
    moves = state["moves"] + np.arange(steps * thin + 1)
    kernel = _Kernel(target, state, np.diff(np.floor(moves * state["local_share"])) > 0, rng)
    indices = kernel.run()
    kept = kernel.visited.take(indices[thin::thin])
    acceptance = (indices[1:] != indices[:-1]).reshape(steps, thin, count).mean(axis=1)
    state = state | {"moves": np.array(moves[-1]), "points": kept.points[-1], "terms": kept.terms[-1]}
    paid_for = np.concatenate([state.get("log_weights", []), kernel.log_weights[kernel.fresh]])
    state["log_weights"] = paid_for[:KEPT_WEIGHTS]
    log_weights, draws = kernel.log_weights[indices], max(moves[-1] * count, 2 * max(plan.ess, 1000))
    # A fit that warm-up found close is judged by its own draws, since every walker may be stuck in a gap by now.
    usual = kernel.log_weights[kernel.fresh] if state["local_share"] < USUAL_PCN_SHARE else log_weights
    if state["restarts_left"] and np.isfinite(usual).any() and _is_gap(log_weights.max(), usual, draws):
        gap = kernel.visited.points[indices.flat[log_weights.argmax()]]
        state |= {"gaps": np.vstack([state["gaps"], gap]), "gap_met": np.array(True)}
    return Block(state, kept.points, kept.terms, {"acceptance_rate": acceptance})


def draw_log_weights(target: Target, state: State, count: int, rng: np.random.Generator) -> Array:
    """The log importance weights of `count` more independence proposals, like those in `state["log_weights"]`."""
    one_walker = state | {"points": state["points"][:1], "terms": state["terms"][:1]}
    return _Kernel(target, one_walker, np.zeros(count, dtype=bool), rng).log_weights[1:]


def log_normaliser(state: State, rng: np.random.Generator) -> tuple[float, float]:
    """What to add to those log weights so that their mean is the evidence, and its error. It costs no call."""
    if (screened := _screened(state)) is None:
        return 0.0, 0.0
    factors = screened.factors(screened.proposal.draw(CONSTANT_DRAWS, rng))[1]
    return float(np.log(factors.mean())), float(factors.std() / factors.mean() / np.sqrt(len(factors)))


def _screened(state: State) -> ScreenedProposal | None:
    return ScreenedProposal.from_state(state) if "surrogate_inputs" in state else None


class _Kernel:
    """The moves of one block. A walker is an index into a table of the starts and of every point proposed."""

    def __init__(self, target: Target, state: State, is_pcn: Array, rng: np.random.Generator) -> None:
        self.target, self.is_pcn, self.rng, self.step_size = target, is_pcn, rng, float(state["reach"])
        self.proposal, (self.count, dimension) = Proposal.from_state(state), state["points"].shape
        screened = _screened(state)
        self.log_proposal = (screened or self.proposal).log_density
        size = self.count * (len(is_pcn) + 1)
        self.visited, self.log_weights = Walkers(np.empty((size, dimension)), np.empty((size, 3))), np.empty(size)
        self.filled = 0
        self._store(state["points"], state["terms"])
        if fresh := self.count * int(np.sum(~is_pcn)):
            points, log_proposal = screened.draw(fresh, rng) if screened else (self.proposal.draw(fresh, rng), None)
            self._store(points, target.evaluate(points), log_proposal)
        self.fresh = np.arange(self.count, self.filled)  # the independence proposals

    def run(self) -> Array:
        """The `(moves + 1, walkers)` indices of the walkers' states. A NaN ratio is a rejection."""
        indices = [np.arange(self.count)]
        fresh = iter(self.fresh.reshape(-1, self.count))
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

    def _store(self, points: Array, terms: Array, log_proposal: Array | None = None) -> None:
        log_proposal = self.log_proposal(points) if log_proposal is None else log_proposal
        rows = slice(self.filled, self.filled + len(points))
        self.visited.points[rows], self.visited.terms[rows] = points, terms
        self.log_weights[rows], self.filled = total(terms) - log_proposal, rows.stop


def _is_gap(highest: float, usual: Array, draws: float) -> bool:
    """Whether the `highest` log importance weight, beside the `usual` ones, rivals a run of that many `draws`.

    The chain then visits such places too seldom for ESS to be a guide. Weights vary anyway under a rough proposal.
    """
    low, middle = np.quantile(usual[usual > -np.inf], [0.2, 0.5])
    return bool(highest - middle > np.log(GAP_SHARE * draws) + 2 * (middle - low))


def _learn_again(target: Target, state: State, plan: Plan, rng: np.random.Generator) -> State:
    """The state after a new warm-up, which is told of the gaps that the runs so far have met."""
    modes = list(map(Mode, state["mode_points"], state["mode_heights"], state["mode_factors"]))
    warmup = learn_proposal(target, modes, plan, len(state["points"]), rng, state["gaps"])
    remembered = {"gaps": state["gaps"], "restarts_left": np.array(state["restarts_left"] - 1)}
    return warmup.to_state() | initial_state(warmup, modes) | remembered
