"""The starts, warm-up and blocks of `Gibbs`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.space import LIKELIHOOD, total
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.base import DEFAULT_CHAINS, Block, Draws, Plan, Sampler, Start, State
from mcmc_infer.samplers.gibbs.jumps import MOST_CONTINUOUS, Approximations, JumpSweep
from mcmc_infer.samplers.gibbs.sweep import Sweep
from mcmc_infer.target.reparametrisation import reparametrise
from mcmc_infer.target.target import Target

MOST_INTEGERS, MOST_PARAMETERS = 500, 2000  # each integer costs a call a sweep
CANDIDATES = 512  # for the starts
FIRST_WINDOW, LAST_WINDOW = 32, 4096  # sweeps. The first is annealed, and each is twice as long as the one before
MIXED = 0.25  # the share of an element's variance that lies between the walkers' means, at which warm-up ends
ACCEPTANCE, TRAJECTORY_ACCEPTANCE = 0.4, 0.75
MOVES_PER_BLOCK = 2048
JOINT_COMPONENTS = 3  # principal components that move the integers too
LEAST_EFFORT = 0.05  # the share of calls for jumps, below which none are made after warm-up
SWEEPS, CALLS, CHANGES, ACCEPTED = range(4)  # the columns of a window's tallies. Its rows are plain sweeps, then jumps
NO_JUMPS = {"jump_share": np.array(0.0), "tallies": np.zeros((2, 4))}


@dataclass(frozen=True)
class Gibbs(Sampler):
    """Metropolis within Gibbs, for integer parameters that cannot be summed out.

    It updates one integer at a time, and between those the continuous parameters, by HMC if there is a gradient. Where
    it pays, a reversible jump moves both at once. There is no search for modes: the walkers start from the priors,
    which must all be proper.
    """

    name: ClassVar[str] = "gibbs"

    def start(self, target: Target, modes: Sequence[Mode], plan: Plan, rng: np.random.Generator) -> Start:
        chains = plan.chains or DEFAULT_CHAINS
        walkers = chains * -(-int(np.clip(plan.ess // 30, 16, 64)) // chains)
        points = np.array([mode.point for mode in modes])[np.arange(walkers) % len(modes)]
        terms = target.evaluate(points)
        state = {"points": points, "terms": terms, "thin": np.array(0), "heat": 1 + np.ptp(terms[:, LIKELIHOOD])}
        state["scattered"] = np.array(len(np.unique(points[:, target.integer], axis=0)) > 1)
        state |= {"scales": 1.0 * ~target.integer, "log_leapfrog": np.array(-1.0)}
        state |= _window(FIRST_WINDOW, points) | _directions(target, np.eye(target.dimension))
        return Start(state, points, chains)

    @np.errstate(all="ignore")
    def advance(self, target: Target, state: State, steps: int, plan: Plan, rng: np.random.Generator) -> Block:
        state = {name: np.array(value) for name, value in (NO_JUMPS | state).items()}
        walkers, dimension = state["points"].shape
        sweeps = max(MOVES_PER_BLOCK // (dimension + 20), 1)
        jumps = JumpSweep(Approximations(target, state), state, rng)
        if not (thin := int(state["thin"])):
            for _ in range(min(sweeps, state["window"] - state["done"])):
                _tallied_sweep(jumps, state, rng)
            target = _end_window(target, state, rng) if state["done"] == state["window"] else target
            return Block(state, np.empty((0, walkers, dimension)), np.empty((0, walkers, 3)), {}, target=target)
        sweep, kept = Sweep(target, state, rng), []
        for _ in range(min(steps, max(sweeps // thin, 1))):
            for _ in range(thin):
                accepted = (jumps if rng.random() < state["jump_share"] else sweep).run()
            kept.append((sweep.points.copy(), sweep.terms.copy(), np.nanmean(accepted, axis=0)))
        points, terms, rates = map(np.array, zip(*kept, strict=True))
        return Block(state, points, terms, {"acceptance_rate": rates})

    def misgivings(self, target: Target, state: State, draws: Draws) -> str:
        names = {axis.parameter for axis in target.space.coordinates if axis.support.integer}
        if state["scattered"] or not names or any(np.ptp(draws.of_parameter(name), axis=0).any() for name in names):
            return ""
        return (
            "the integers never moved from the one start that was found, so other values may be out of reach. If "
            "they can take no others, fix them by giving their values as priors"
        )


@np.errstate(all="ignore")
def scattered_starts(target: Target, starts: Array, rng: np.random.Generator) -> Array:
    """Points of finite density: the user's `starts`, then the better half of some from the priors, in no order.

    Data often rule out low values, as a sighting rules out an absence. So a start that fails has its integers raised.
    """
    integer, axes = target.integer, target.space.coordinates
    if improper := [axis.label for axis in axes if not axis.proper]:
        raise ModelError(f"Gibbs starts from the priors, so it needs a proper one for {improper[0]}.")
    if integer.sum() > MOST_INTEGERS or len(axes) > MOST_PARAMETERS:
        raise ModelError(
            f"The model has {integer.sum():,} integers among {len(axes):,} parameters, and Gibbs takes {MOST_INTEGERS} "
            f"among {MOST_PARAMETERS:,}. Any number can be summed out if each has few values, is no "
            "parent of a continuous parameter, and shares each unsummed term with at most its neighbours in a chain."
        )
    points, highest = target.draw_starts(CANDIDATES, rng), np.array([axis.support.upper for axis in axes])
    points[1::2, ~integer] = rng.uniform(-2, 2, points[1::2, ~integer].shape)  # in case the priors are vague
    heights = target.log_density(points)
    for power in range(14 * integer.any()):
        if (failed := heights == -np.inf).mean() < 0.5:
            break
        raised = np.where(integer, np.minimum(points[failed] + 2**power, highest), points[failed])
        points[failed], heights[failed] = raised, target.within_priors(raised).log_density(raised)
    if (finite := heights > -np.inf).any():
        return np.concatenate([starts, points[heights >= np.median(heights[finite])]])
    if not len(starts):
        finding = f"No start from the priors has a finite density. One is {target.describe(points[0])}."
        target.refuse(points[0], finding, "Pass one that has, as initial=.")
    return starts


def _tallied_sweep(jumps: JumpSweep, state: State, rng: np.random.Generator) -> None:
    """A sweep of warm-up, of the kind that is behind on its share of the calls. It adds to the window's sums."""
    target, tallies = jumps.target, state["tallies"]
    state["done"] += 1
    may_jump = jumps.has_gradient and state["window"] > FIRST_WINDOW and len(jumps.free) <= MOST_CONTINUOUS
    jumping = may_jump and target.integer.any() and tallies[1, CALLS] < _jump_effort(tallies) * tallies[:, CALLS].sum()
    before, calls, accepted = state["points"][:, target.integer], target.ledger.calls, 0.0
    if jumping:
        accepted = jumps.run()[0].mean()
    else:
        _adapting_sweep(target, state, rng)
    changes = np.count_nonzero(state["points"][:, target.integer] != before)
    tallies[int(jumping)] += [1, target.ledger.calls - calls, changes, accepted]
    state["sums"] += (offsets := state["points"] - state["origin"])
    state["products"] += offsets.T @ offsets


def _jump_effort(tallies: Array) -> float:
    """The share of the calls for jumps: more as they change more integers a call, and serve the rest too."""
    plain, jumps = ((tallies[:, CHANGES] + 1) / (tallies[:, CALLS] + 1)) ** 2
    return jumps / (plain + jumps) * np.clip(tallies[1, ACCEPTED] / max(tallies[1, SWEEPS], 1), 0.5, 0.85)


def _adapting_sweep(target: Target, state: State, rng: np.random.Generator) -> None:
    """A sweep that adapts the steps to their acceptance rates."""
    annealing = state["window"] == FIRST_WINDOW
    sweep = Sweep(target, state, rng, float(state["heat"] ** (state["done"] / FIRST_WINDOW - 1)) if annealing else 1.0)
    gain = 2.0 if annealing else 2 / np.sqrt(1 + state["tallies"][0, SWEEPS])
    change = np.nan_to_num(sweep.along_directions().mean(axis=1) - ACCEPTANCE)
    state["log_steps"] = np.clip(state["log_steps"] + gain * change, -30.0, 20.0)
    sweep.exchange()
    if sweep.has_gradient and not annealing:
        accepted, gradients = sweep.trajectory()
        state["log_leapfrog"] += gain / 2 * (accepted.mean() - TRAJECTORY_ACCEPTANCE)
        state["fourth_powers"] += np.mean(gradients**4, axis=0)


def _end_window(target: Target, state: State, rng: np.random.Generator) -> Target:
    """End warm-up if the walkers have mixed. Otherwise adapt the directions and scales, and begin a longer window."""
    window, points, heights = int(state["window"]), state["points"], total(state["terms"])
    means, plain = state["sums"] / window, state["tallies"][0, SWEEPS]
    covariance = state["products"] / (window * len(points)) - np.outer(centre := means.mean(axis=0), centre)
    moved = np.diag(covariance) > 0
    between = (means.var(axis=0)[moved] / np.diag(covariance)[moved]).max(initial=0.0)
    # A walker so far below the rest is in a mode of no mass, or still on its way.
    lost = heights < np.median(heights) - 20 - 2 * target.dimension
    donors = rng.choice(np.flatnonzero(~lost), lost.sum())
    points[lost], state["terms"][lost] = points[donors], state["terms"][donors]
    if window >= LAST_WINDOW or (window > 2 * FIRST_WINDOW and between < MIXED and not lost.any()):
        state["thin"] = np.array(int(np.clip(between * window / 4, 1, 64)))
        state["jump_share"] = np.array((1 - plain / window) * (_jump_effort(state["tallies"]) > LEAST_EFFORT))
    elif window == FIRST_WINDOW:
        if target.parametrisation:
            target, state["points"] = reparametrise(target, points[np.argsort(-heights)])
            state["terms"] = target.evaluate(state["points"])
        if target.differentiate is not None:
            state["scales"] = _scales(target, np.median(target.gradient(state["points"])[1] ** 4, axis=0))
    elif not lost.any():
        state |= _directions(target, covariance) | {"scales": _scales(target, state["fourth_powers"] / plain)}
    state |= _window(2 * window, state["points"])
    return target


def _scales(target: Target, fourth_powers: Array) -> Array:
    """A normal's sd from its gradient's fourth moment, which leans to the narrowest that any integers give."""
    scales = (3 / fourth_powers) ** 0.25
    return np.where(np.isfinite(scales) & (scales > 0), scales, 1.0) * ~target.integer


def _window(length: int, points: Array) -> State:
    dimension = points.shape[1]
    sums = {"sums": np.zeros(points.shape), "products": np.zeros((dimension, dimension))}
    counts = {"window": np.array(length), "done": np.array(0), "tallies": np.zeros((2, 4))}
    return sums | counts | {"fourth_powers": np.zeros(dimension), "origin": np.median(points, axis=0)}


def _directions(target: Target, covariance: Array) -> State:
    """The axes, the wide principal components of the continuous parameters, and a few of all. Each is one sd long."""
    variances = np.diag(covariance)
    sd = np.sqrt(np.where(variances > 0, variances, 1.0))
    correlation, found = covariance / np.outer(sd, sd), [np.diag(sd)]
    for chosen, most in ((~target.integer, None), (np.ones_like(target.integer), JOINT_COMPONENTS)):
        values, vectors = np.linalg.eigh(correlation * np.outer(chosen, chosen))
        wide = np.flatnonzero(values > 1.5)[::-1][:most]  # the axes serve for the narrower ones
        found.append((vectors[:, wide] * np.sqrt(values[wide])).T * sd * chosen)
    directions = np.concatenate(found)
    return {"directions": directions, "log_steps": np.zeros(len(directions))}
