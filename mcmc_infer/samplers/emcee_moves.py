"""emcee's moves: the default, and a user's, corrected or refused where they would bias the draws or their errors.

A chain is an ensemble's walkers laid end to end. Its ESS is true only if, at equilibrium, the walkers are independent.
A checkpoint holds arrays alone, so a move may remember nothing from one step to the next.
"""

import copy
from collections.abc import Callable
from numbers import Real
from typing import Any

import emcee
import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.samplers.learning.proposal import Proposal

TRIAL_STEPS = 127  # a prime, so that a counter does not return to its first value
COUPLING_THRESHOLD = 6.0  # standard errors
KNOWN_SOUND = (emcee.moves.StretchMove, emcee.moves.DEMove, emcee.moves.WalkMove, emcee.moves.KDEMove)

WeightedMoves = list[tuple[Any, float]]


def default_moves(proposal: Proposal, rng: np.random.Generator) -> WeightedMoves:
    """Differential evolution (ter Braak 2006), mixed with independence moves from the learned proposal."""
    independence = emcee.moves.MHMove(lambda points, _: proposal.independence_move(points, rng))
    return [(emcee.moves.DEMove(), 0.7), (independence, 0.3)]


def weighted_moves(moves: Any) -> WeightedMoves:
    """(move, weight) pairs, from one move or a list of moves or of pairs. They are copies, free to be changed."""
    pairs = []
    for entry in moves if isinstance(moves, list | tuple) and moves else [moves]:
        move, weight = entry if isinstance(entry, list | tuple) and len(entry) == 2 else (entry, 1.0)
        if not isinstance(move, emcee.moves.Move):
            raise ModelError(
                f"moves takes an emcee move, or a list of moves or of (move, weight) pairs, not {entry!r}."
            )
        if not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
            raise ModelError(f"The weight of {_name(move)} must be a number, zero or more, not {weight!r}.")
        snooker = getattr(type(move), "get_proposal", None) is emcee.moves.DESnookerMove.get_proposal
        if snooker and emcee.__version__ == "3.1.6":
            raise ModelError(
                "DESnookerMove samples the wrong distribution in emcee 3.1.6 (a unit Gaussian gets variance 0.7). "
                "Use emcee.moves.DEMove(), or leave moves unset."
            )
        if weight:
            pairs.append((_corrected(copy.deepcopy(move)), float(weight)))
    if not pairs:
        raise ModelError("Every move has a weight of zero. Give one a positive weight, or leave moves unset.")
    return pairs


def _corrected(move: Any) -> Any:
    """The move, changed in place if it is a GaussianMove that shares a displacement or keeps a counter."""
    if not isinstance(move, emcee.moves.GaussianMove):
        return move
    proposal = move.get_proposal
    if getattr(proposal, "mode", None) == "sequential":
        proposal.mode = "random"
    if np.ndim(getattr(proposal, "scale", 0)) == 2:
        cov, get_factor = proposal.scale, proposal.get_factor
        proposal.get_updated_vector = lambda random, points: (
            points + get_factor(random) * random.multivariate_normal(np.zeros(len(cov)), cov, len(points))
        )
    return move


def require_sound(move: Any, points: Array, walkers: int, rng: np.random.Generator) -> None:
    """Raise `ModelError` unless the move passes a trial on a normal of the size of `points`, which costs no calls."""
    if type(move) in KNOWN_SOUND:
        return
    if getattr(move, "ndim", None) not in (None, dimension := points.shape[1]):
        raise ModelError(f"{_name(move)} is for {move.ndim} dimensions, and this model has {dimension}.")
    centre, scale, seed = points.mean(axis=0), points.std(axis=0) + 1e-300, rng.integers(2**32, size=4)
    starts = centre + scale * rng.standard_normal((TRIAL_STEPS, walkers, dimension))

    def log_density(points: Array) -> Array:
        return -0.5 * np.square((points - centre) / scale).sum(axis=-1)

    ends = _step_from_each(move, starts, log_density, np.random.RandomState(seed))
    if not np.array_equal(ends, _step_from_each(move, starts, log_density, np.random.RandomState(seed))):
        raise ModelError(
            f"{_name(move)} gives other steps from the same walkers and seed, so a run could not be repeated or "
            "resumed, and might be biased. Keep no counter or adapted scale in it, and draw only from the generator "
            "that emcee passes to it, not from np.random."
        )
    if _move_together(ends - starts) or _depends_on_others(move, starts[0], starts[1], seed):
        raise ModelError(
            f"{_name(move)} couples the walkers, so the draws or their Monte Carlo errors would be wrong. Draw each "
            "walker's step separately. To build it from other walkers' positions, subclass emcee.moves.RedBlueMove."
        )


def _step_from_each(move: Any, starts: Array, log_density: Callable[[Array], Array], random: Any) -> Array:
    """The `(steps, walkers, d)` positions after one step from each ensemble in `starts`."""
    model = emcee.model.Model(log_density, lambda points: (log_density(points), np.array(points)), map, random)
    ends = []
    for start in starts:
        state = move.propose(model, emcee.State(start.copy(), log_density(start), start.copy()))[0]
        if not np.array_equal(state.coords, state.blobs):
            raise ModelError(
                f"{_name(move)} changes the walkers' coordinates without their densities. Do not write to the array "
                "that it is given: return a new one, and accept points with Move.update, which also carries the blobs."
            )
        ends.append(state.coords)
    return np.array(ends)


def _move_together(steps: Array) -> bool:
    """Whether the squared sum of the walkers' steps differs from the sum of their squares, on some axis.

    For independent, symmetric steps the ratio has a mean of 1 and a variance of under 2.
    """
    squares = np.square(steps).sum(axis=1)
    excess = np.divide(np.square(steps.sum(axis=1)) - squares, squares, out=np.zeros_like(squares), where=squares > 0)
    return bool((np.abs(excess.sum(axis=0)) > COUPLING_THRESHOLD * np.sqrt(2 * len(steps))).any())


def _depends_on_others(move: Any, points: Array, others: Array, seed: Array) -> bool:
    """Whether a move of all walkers at once proposes another point for the first when the others are moved."""
    if type(move).propose is not emcee.moves.MHMove.propose:
        return False
    proposed, next_draws = [], []
    for ensemble in points.copy(), np.vstack([points[:1], others[1:]]):
        random = np.random.RandomState(seed)
        proposed.append(move.get_proposal(ensemble, random)[0][0])
        next_draws.append(random.rand())
    # A proposal that uses more random numbers in some places gives the first walker different ones.
    return next_draws[0] == next_draws[1] and not np.array_equal(proposed[0], proposed[1], equal_nan=True)


def _name(move: Any) -> str:
    function = getattr(vars(move).get("get_proposal"), "__name__", "")
    return type(move).__name__ + (f"({function})" if function else "")
