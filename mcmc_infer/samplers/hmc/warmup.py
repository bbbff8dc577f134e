"""Warm-up, in windows that lengthen until the metric, the trajectory length and the walkers have settled."""

import math
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import total
from mcmc_infer.samplers.base import Plan, State
from mcmc_infer.samplers.hmc.kernel import transition
from mcmc_infer.samplers.hmc.length import JumpMeter, draw_steps
from mcmc_infer.samplers.hmc.metric import learn_metric, metric_change
from mcmc_infer.samplers.hmc.recentring import recentre
from mcmc_infer.samplers.hmc.regions import Regions, jump
from mcmc_infer.samplers.hmc.trajectory import Position, Trajectory
from mcmc_infer.target.target import Target

LEARNING, FINISHING, SAMPLING = range(3)
WINDOWS = (6, 6, 8, 10, 14, 20, 28, 40, 56, 80, 100, 100, 100, 100)  # transitions in each
FINISH = 16  # transitions that fit the step size to the last metric
LARGEST_STEP = 1.65  # jittered, about a quarter turn: an independent draw from a unit normal
RELAXATIONS = 8  # autocorrelation times that each walker must have run
MOST_METRIC_DRAWS = 1024  # at low rank, where the cost goes as their square
MOST_STEP_TRIALS = 20  # before each window
RETUNED_WINDOWS = (1, 3, 5, 8)  # after which a hierarchy that is dear to sample is centred afresh


class Window(NamedTuple):
    """What a run of warm-up transitions saw. Arrays are (transitions, walkers, ...)."""

    position: Position
    step_size: float
    points: Array
    gradients: Array
    log_densities: Array
    acceptance: Array
    walled: bool


def learn(
    target: Target, state: State, plan: Plan, acceptance: float, max_steps: int, rng: np.random.Generator
) -> tuple[Target, State]:
    """Run one window, and learn from it the metric, the trajectory length and perhaps a new parametrisation."""
    number = int(state["window"])
    regions = Regions.from_state(state)
    state = state | {"step_size": _first_step(target, state, regions, acceptance, rng)}
    steps = min(math.ceil(1.4 * state["length"] / state["step_size"]), max_steps, 4 * 2**number)
    meter = JumpMeter(steps, target.dimension)
    window = _run(target, state, regions, WINDOWS[number], steps, acceptance, meter, rng)

    # Walker by walker, so that the two halves of the draws are independent.
    kept = slice(WINDOWS[number] // 3 if number < 4 else 0, None)
    points = window.points[kept].swapaxes(0, 1).reshape(-1, target.dimension)
    gradients = window.gradients[kept].swapaxes(0, 1).reshape(-1, target.dimension)
    labels = regions.draw_labels(points, rng)
    stragglers = _stragglers(window, regions.draw_labels(window.position.points, rng))
    sound = np.repeat(~stragglers, len(points) // len(stragglers))
    # Against a wall the gradients say nothing of the width.
    learned = _learn_regions(regions, points[sound], gradients[sound], labels[sound], 1.0 if window.walled else 30.0)
    change = max(map(metric_change, regions.metrics, learned.metrics))

    longest, efficiency = meter.best(np.mean((points - learned.centres[labels])[sound] ** 2, axis=0))
    length = longest * window.step_size
    if longest == steps or change > 1:
        length = max(length, math.pi / 2)
    relaxations = state["relaxations"] + efficiency * WINDOWS[number]
    settled = (
        change < 0.5
        and not stragglers.any()
        and relaxations >= RELAXATIONS
        and efficiency * len(points) >= min(plan.ess / 40, 1000)
        and not _drifting(window.log_densities[kept])
        and (longest < steps or steps == max_steps or efficiency > 0.3)
    )
    position = _restart(window.position, stragglers, rng)
    if target.parametrisation and number in RETUNED_WINDOWS and _is_dear(window, longest) and not regions.several:
        (target, position, learned), settled = recentre(target, position, learned, points[sound]), False
    return target, {
        **state,
        **position._asdict(),
        **learned.to_state(),
        "stage": np.array(FINISHING if settled or number + 1 == len(WINDOWS) else LEARNING),
        "window": np.array(number + 1),
        "step_size": np.array(window.step_size),
        "length": np.array(length),
        "relaxations": np.array(relaxations),
    }


def finish(target: Target, state: State, acceptance: float, max_steps: int, rng: np.random.Generator) -> State:
    """Fit the step size to the final metric."""
    steps = longest_trajectory(state, max_steps)
    count = FINISH if steps < 4 else 3 * FINISH  # on a hard posterior, long enough to meet its sharp places
    window = _run(target, state, Regions.from_state(state), count, steps, acceptance, None, rng)
    # A whole number of steps should span the length, so a step that has room to spare is shortened.
    steps = max(math.ceil(state["length"] / window.step_size - 0.25), 1)
    step_size = min(window.step_size, state["length"] / steps)
    return {**state, **window.position._asdict(), "stage": np.array(SAMPLING), "step_size": np.array(step_size)}


def longest_trajectory(state: State, max_steps: int) -> int:
    return int(np.clip(round(float(state["length"] / state["step_size"])), 1, max_steps))


def _is_dear(window: Window, longest: int) -> bool:
    return window.step_size < 0.3 or longest > 5


def _first_step(target: Target, state: State, regions: Regions, acceptance: float, rng: np.random.Generator) -> Array:
    """A new metric may need a step of another order: cut it while nearly all fail, or double it while none does."""
    position = Position(state["points"], state["terms"], state["gradient"])
    step_size, may_grow = float(state["step_size"]), True
    for _ in range(MOST_STEP_TRIALS):
        chance = _step_acceptance(transition(target, position, regions, step_size, 2, rng, ()).first_try).mean()
        if chance < 0.2:
            step_size, may_grow = step_size / 3, False
        elif may_grow and chance > max(0.97, acceptance) and 2 * step_size < LARGEST_STEP:
            step_size *= 2
        else:
            break
    return np.array(step_size)


def _run(
    target: Target,
    state: State,
    regions: Regions,
    count: int,
    steps: int,
    acceptance: float,
    meter: JumpMeter | None,
    rng: np.random.Generator,
) -> Window:
    """Make `count` transitions, steering the step size towards `acceptance`."""
    position = Position(state["points"], state["terms"], state["gradient"])
    step_size, sizes, visited, chances, walls = float(state["step_size"]), [], [], [], 0.0
    for _ in range(count):
        if regions.several:
            position = jump(target, position, regions, rng)
        if meter:
            meter.begin(position.points, regions.centres[regions.draw_labels(position.points, rng)])
        length = steps if meter else draw_steps(steps, rng)
        watch = meter.watch if meter else None
        position, _, tried, _ = transition(target, position, regions, step_size, length, rng, (), watch)
        chance = _step_acceptance(tried)
        sizes.append(step_size)
        visited.append(position)
        chances.append(chance)
        walls += tried.walled.mean()
        # Once sampling, one unstable walker holds up the whole batch while it is refined.
        surplus = (
            chance.mean() - acceptance - (0.1 * min(tried.unstable.sum(), 3) if meter else 0.6 * tried.unstable.any())
        )
        step_size = min(step_size * math.exp(surplus * 2 / math.sqrt(len(visited) + 1)), LARGEST_STEP)
    points, terms, gradients = (np.array(part) for part in zip(*visited, strict=True))
    mean_size = float(np.exp(np.mean(np.log([*sizes[count // 3 :], step_size]))))
    return Window(position, mean_size, points, gradients, total(terms), np.array(chances), walls > 0.02 * count)


def _step_acceptance(tried: Trajectory) -> Array:
    """Mean acceptance along each trajectory, as far as any wall: past the first step, a wall is a matter of length."""
    errors = tried.energies[1:] - tried.energies[0]
    counted = np.isfinite(errors) | ~tried.walled
    return np.exp(-np.maximum(errors, 0)).sum(axis=0) / np.maximum(counted.sum(axis=0), 1)


def _learn_regions(regions: Regions, points: Array, gradients: Array, labels: Array, reach: float) -> Regions:
    centres, metrics = regions.centres.copy(), list(regions.metrics)
    for label, old in enumerate(regions.metrics):
        members = np.flatnonzero(labels == label)
        if len(members) >= 16:
            centres[label] = points[members].mean(axis=0)
            members = members[:: 1 if old.dense else -(-len(members) // MOST_METRIC_DRAWS)]
            metrics[label] = learn_metric(old, points[members], gradients[members], reach)
    return Regions(centres, metrics, regions.log_weights)


def _stragglers(window: Window, labels: Array) -> Array:
    """Walkers that are stuck while the rest move, or whose density stays far below that of their mode's others."""
    late = slice(len(window.acceptance) // 2, None)
    acceptance = window.acceptance[late].mean(axis=0)
    stuck = acceptance < 0.05 * np.median(acceptance)
    level = window.log_densities[late].max(axis=0)
    typical = np.array([np.median(window.log_densities[-1, labels == label]) for label in labels])
    spread = max(math.sqrt(window.points.shape[2] / 2), np.median(np.abs(window.log_densities[-1] - typical)), 2)
    return stuck | (level < typical - 6 * spread)


def _restart(position: Position, stragglers: Array, rng: np.random.Generator) -> Position:
    sources = np.arange(len(stragglers))
    sources[stragglers] = rng.choice(sources[~stragglers], stragglers.sum())
    return position.take(sources)


def _drifting(log_densities: Array) -> bool:
    """Whether the walkers' densities moved together from the first half of a window to the second."""
    early, late = np.array_split(log_densities, 2)
    shift = late.mean(axis=0) - early.mean(axis=0)
    return bool(abs(shift.mean()) > 3 * shift.std(ddof=1) / math.sqrt(len(shift)))
