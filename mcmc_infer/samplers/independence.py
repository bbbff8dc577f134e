"""The default kernel: independent draws from the learned proposal, with local moves between them.

Independent draws do not depend on the state, so a whole block of them is evaluated in one batch. Alone they stick
wherever the proposal is too thin; the local moves let a walker creep out of such a place.
"""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import total
from mcmc_infer.samplers.base import STEPS_PER_BLOCK, Block, Plan, State
from mcmc_infer.samplers.learning.fitting import Sample, divergence, refit
from mcmc_infer.samplers.learning.population import Learned, population_size, settle
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.learning.walkers import Walkers, draw_reach
from mcmc_infer.target.target import Target

MOST_ALARMS = 6
MOST_VALUES = 2**22  # offered in one block
MEMORY = 4000  # recent draws kept, to fit again from


def freeze(learned: Learned, plan: Plan) -> State:
    """The kernel's settings: the worse the independent draws, the more of the moves are local."""
    cost = learned.independent_cost
    local_share = float(np.interp(np.log(cost), np.log([2, 5, 20, 100]), [1 / 16, 1 / 5, 1 / 2, 7 / 8]))
    expected_cost = 1 / ((1 - local_share) / cost + local_share * learned.reach**2 / 12)
    dimension = learned.walkers.points.shape[1]
    return learned.proposal.to_state() | {
        "local_share": np.array(local_share),
        "reach": np.array(learned.reach),
        "expected_cost": np.array(expected_cost),
        "thin": np.array(int(np.clip(expected_cost / 16, 1, 200))),
        "moves": np.array(0),
        "review_at": np.array(max(plan.ess, 500) * np.clip(3 * expected_cost, 8, 30)),  # in calls
        "recent_points": np.empty((0, dimension)),
        "recent_terms": np.empty((0, 3)),
    }


def advance(target: Target, state: State, steps: int, plan: Plan, rng: np.random.Generator) -> Block:
    count = len(state["points"])
    if state["moves"] * count >= state["review_at"]:
        state, restarted = _review(target, state, plan, rng)
        if restarted:
            return Block(state, np.empty((0, *state["points"].shape)), np.empty((0, count, 3)), {}, restarted=True)
    thin = int(state["thin"])
    steps = min(steps, STEPS_PER_BLOCK, max(MOST_VALUES // (thin * state["points"].size), 1))
    moves = state["moves"] + np.arange(steps * thin + 1)
    kernel = _Kernel(target, state, np.diff(np.floor(moves * state["local_share"])) > 0, rng)
    places = kernel.run()
    kept = kernel.offers.take(places[thin::thin])
    acceptance = (places[1:] != places[:-1]).reshape(steps, thin, count).mean(axis=1)
    block = Block(state, kept.points, kept.terms, {"acceptance_rate": acceptance})
    update = {"moves": np.array(moves[-1]), "points": kept.points[-1], "terms": kept.terms[-1]} | _remember(
        state, block, rng
    )
    if _is_stuck(kernel.log_weights[places[-1]], moves[-1]) and state.get("alarms", 0) < MOST_ALARMS:
        update |= {"review_at": np.array(0.0), "alarms": np.array(state.get("alarms", 0) + 1)}
    return block._replace(state=state | update)


class _Kernel:
    """The moves of one block. A walker is an index into a table of its start and of every point offered."""

    def __init__(self, target: Target, state: State, local: Array, rng: np.random.Generator) -> None:
        self.target, self.local, self.rng, self.reach = target, local, rng, float(state["reach"])
        self.proposal, (self.count, dimension) = Proposal.from_state(state), state["points"].shape
        size = self.count * (len(local) + 1)
        self.offers, self.log_weights = Walkers(np.empty((size, dimension)), np.empty((size, 3))), np.empty(size)
        self.filled = 0
        self._enter(state["points"], state["terms"])
        if fresh := self.count * int(np.sum(~local)):
            points = self.proposal.draw(fresh, rng)
            self._enter(points, target.evaluate(points))

    def run(self) -> Array:
        """The `(moves + 1, walkers)` indices at which they stand. A NaN ratio is a rejection."""
        places = [np.arange(self.count)]
        fresh = iter(np.arange(self.count, self.filled).reshape(-1, self.count))
        for local, luck in zip(self.local, self.rng.standard_exponential((len(self.local), self.count)), strict=True):
            if local:
                offered, log_ratio = self._nudge(places[-1])
            else:
                offered = next(fresh)
                log_ratio = self.log_weights[offered] - self.log_weights[places[-1]]
            places.append(np.where(log_ratio > -luck, offered, places[-1]))
        return np.array(places)

    def _nudge(self, places: Array) -> tuple[Array, Array]:
        current = self.offers.take(places)
        points, hastings = self.proposal.nudge(current.points, draw_reach(self.reach, self.count, self.rng), self.rng)
        terms = self.target.evaluate(points)
        self._enter(points, terms)
        return np.arange(self.filled - self.count, self.filled), total(terms) - current.log_density + hastings

    def _enter(self, points: Array, terms: Array) -> None:
        rows = slice(self.filled, self.filled + len(points))
        self.offers.points[rows], self.offers.terms[rows] = points, terms
        self.log_weights[rows], self.filled = total(terms) - self.proposal.log_density(points), rows.stop


def _is_stuck(log_weights: Array, moves: int) -> bool:
    """Whether a walker has found mass that the proposal all but misses: it would wait there for many runs."""
    ranked = np.sort(log_weights)
    low, middle = ranked[len(ranked) // 5], ranked[len(ranked) // 2]
    return bool(ranked[-1] - middle > np.log(2 * moves + 200) + 3 * (middle - low))


def _remember(state: State, block: Block, rng: np.random.Generator) -> State:
    """A sample of all draws since the last fit, of bounded size."""
    steps, count, dimension = block.points.shape
    size, seen = max(MEMORY, 40 * dimension), (int(state["moves"]) // int(state["thin"]) + steps) * count
    fresh = rng.random(steps * count) < size / seen
    old = rng.random(len(state["recent_points"])) < max(seen - steps * count, size) / max(seen, size)
    return {
        "recent_points": np.concatenate([state["recent_points"][old], block.points.reshape(-1, dimension)[fresh]]),
        "recent_terms": np.concatenate([state["recent_terms"][old], block.terms.reshape(-1, 3)[fresh]]),
    }


def _review(target: Target, state: State, plan: Plan, rng: np.random.Generator) -> tuple[State, bool]:
    """The run is dearer than foreseen. If the draws show a much better proposal, start again with that."""
    walkers, old = Walkers(state["points"], state["terms"]), Proposal.from_state(state)
    recent = Walkers(
        np.concatenate([state["recent_points"], walkers.points]), np.concatenate([state["recent_terms"], walkers.terms])
    )
    size, calls = len(recent.points), float(state["moves"] * len(walkers.points))
    worth = min(size, calls / float(state["expected_cost"]) / 2) + len(walkers.points)
    sample = Sample(recent.points, recent.log_density, np.full(size, 1 / size), worth)
    new = refit(old, sample, rng)
    if divergence(old, sample) - old.fitted / worth - divergence(new, sample) < np.log(1.5):
        return state | {"review_at": np.array(max(2 * calls, 4 * plan.ess))}, False
    rows = np.arange(size)[::-1][: len(walkers.points)], rng.integers(size, size=population_size(target.dimension, 1))
    learned = settle(target, recent.take(np.concatenate(rows)), new, float(state["reach"]), rng)
    learned = learned._replace(walkers=learned.walkers.take(np.arange(len(walkers.points))))
    state = state | learned.to_state() | freeze(learned, plan)
    return state | {"review_at": np.maximum(state["review_at"], 2 * calls)}, True
