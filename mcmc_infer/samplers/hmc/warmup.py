"""HMC's warm-up: step-size, metric and trajectory-length adaptation, in windows that lengthen until they converge."""

import math
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import total
from mcmc_infer.samplers.base import Plan, State
from mcmc_infer.samplers.hmc.coordinates import Coordinates, Sample, best_coordinates
from mcmc_infer.samplers.hmc.kernel import Walkers
from mcmc_infer.samplers.hmc.length import JumpDistances, draw_cost, draw_steps
from mcmc_infer.samplers.hmc.metric import metric_change
from mcmc_infer.samplers.hmc.trajectory import Position, Trajectory, integrate
from mcmc_infer.target.target import Target

ADAPTING, FINAL_WINDOW, SAMPLING = range(3)
WINDOWS = [min(round(6 * 2 ** (number / 2)), 100) for number in range(14)]  # transitions in each
FINAL_TRANSITIONS = 12
UNSETTLED = 6  # transitions at the start of a window, or a third of it, from which nothing is learned
MEASURED = 12  # transitions of a window, about, that are run long to compare lengths
QUARTER_TURN = math.pi / 2  # the trajectory length that gives an independent draw from a unit normal
MAX_STEP_SIZE = 1.65  # jittered, about a quarter turn
MAX_STEP_TRIALS = 40  # before each window
LENGTH_GROWTH = 1.4  # how far past the best length so far a window looks
AUTOCORRELATION_TIMES = (10, 30)  # that each walker must have run: more, the longer the run that it prepares
MOST_VALUES = 2**22  # of draws that a window remembers
MAX_WIDENING = 30.0  # of the metric beyond the spread of the draws, on the word of the gradients
MANY_GRADIENTS = 30_000  # foreseen for the draws, above which other coordinates are tried


class Window(NamedTuple):
    """A run of warm-up transitions, less the first few. Arrays are (transitions, walkers, ...), thinned if large."""

    position: Position
    step_size: float
    transitions: int
    points: Array
    gradients: Array
    log_densities: Array
    new: Array  # whether the walker had completed a transition, and was not in a retry
    hit_boundary: bool


def adapt_window(
    target: Target, state: State, acceptance: float, max_steps: int, plan: Plan, rng: np.random.Generator
) -> tuple[Target, State]:
    """The target and state after one window, with a new metric and trajectory length, and perhaps new coordinates."""
    number, old = int(state["window"]), Coordinates.from_state(target, state)
    step_size = _find_step_size(old, float(state["step_size"]), acceptance, rng)
    wanted = LENGTH_GROWTH * max(float(state["length"]), QUARTER_TURN) / step_size
    steps = min(math.ceil(wanted), max_steps, 4 * 2**number)  # short while the metric is poor
    esjd = JumpDistances(steps, old.regions.metrics[0].scale)  # expected squared jump distances
    window = adapt_step_size(old, step_size, WINDOWS[number], steps, acceptance, esjd, rng)

    outliers = _outliers(window, old.regions.draw_labels(window.position.points, rng))
    old, used = old._replace(position=_restart(window.position, outliers, rng)), (window.new & ~outliers).T
    used[:, -1] = ~outliers
    points, gradients = (part.swapaxes(0, 1)[used] for part in (window.points, window.gradients))
    max_ratio = 1.0 if window.hit_boundary else MAX_WIDENING  # at a hard boundary gradients say nothing of the width
    sample = Sample(points, gradients, old.regions.draw_labels(points, rng), max_ratio)
    longest, efficiency = esjd.best(draw_cost(plan, target.dimension))

    # Capped, as the first few transitions look ideal on any posterior until they have met its tails.
    relaxations = state["relaxations"] + min(efficiency, 0.5) * window.transitions
    progress = relaxations / np.clip(math.sqrt(plan.ess / 20), *AUTOCORRELATION_TIMES)
    last = number + 1 == len(WINDOWS)
    gradients_needed = plan.ess * max(longest, QUARTER_TURN / window.step_size) / min(efficiency, 1.0)
    due = number % 2 or (progress >= 1 and gradients_needed > 4 * MANY_GRADIENTS)
    if due and gradients_needed > MANY_GRADIENTS and progress < 2 and not last:
        new, changed = best_coordinates(old, sample)
    else:
        new, changed = old.adapted(sample), False
    converged = (
        progress >= 1
        and not (changed or outliers.any() or _drifting(window))
        # The length was measured under the old metric. In a long warm-up, what still changes is noise.
        and max(map(metric_change, old.regions.metrics, new.regions.metrics)) < 0.5 * progress**2
        and (longest < steps or steps == max_steps or efficiency > 0.3)  # a longer one might be better still
    )
    return new.target, new.into(state) | {
        "stage": np.array(FINAL_WINDOW if converged or last else ADAPTING),
        "window": np.array(number + 1),
        "step_size": np.array(window.step_size),
        "length": np.array(longest * window.step_size),
        "relaxations": np.array(relaxations),
    }


def final_window(target: Target, state: State, acceptance: float, max_steps: int, rng: np.random.Generator) -> State:
    """The state to sample from, its step size adapted to the final metric."""
    coordinates, steps = Coordinates.from_state(target, state), longest_trajectory(state, max_steps)
    window = adapt_step_size(coordinates, float(state["step_size"]), FINAL_TRANSITIONS, steps, acceptance, None, rng)
    state = state | window.position._asdict() | {"stage": np.array(SAMPLING), "step_size": np.array(window.step_size)}
    # A whole number of steps should span the length, so a step that has room to spare is shortened.
    return state | {
        "step_size": np.array(min(window.step_size, state["length"] / longest_trajectory(state, max_steps)))
    }


def longest_trajectory(state: State, max_steps: int) -> int:
    return int(np.clip(round(float(state["length"] / state["step_size"])), 1, max_steps))


def _find_step_size(coordinates: Coordinates, step_size: float, acceptance: float, rng: np.random.Generator) -> float:
    """A step size of the right order for a new metric: halved while most steps fail, doubled while none does."""
    target, regions, position = coordinates.inner, coordinates.regions, coordinates.position
    metric, may_grow = regions.metric(regions.draw_labels(position.points, rng)), True
    for _ in range(MAX_STEP_TRIALS):
        momentum, angle = rng.standard_normal(position.points.shape), np.full(len(position.points), step_size)
        accept_prob = _step_acceptance(integrate(target, position, momentum, metric, angle, 2)).mean()
        if accept_prob < acceptance / 2:
            step_size, may_grow = step_size / 2, False
        elif may_grow and accept_prob > max(0.97, acceptance) and 2 * step_size <= MAX_STEP_SIZE:
            step_size *= 2
        else:
            break
    return step_size


def adapt_step_size(
    coordinates: Coordinates,
    step_size: float,
    count: int,
    steps: int,
    acceptance: float,
    esjd: JumpDistances | None,
    rng: np.random.Generator,
) -> Window:
    """A window of `count` transitions, with Robbins-Monro step-size adaptation towards `acceptance`.

    The log step size moves by the error in mean acceptance, with a falling gain. The result averages its later values.
    """
    regions = coordinates.regions
    walkers = Walkers(coordinates.inner, coordinates.position, regions, retry_steps=0)
    position, visited, log_sizes, hit_boundary = walkers.position, [], [], False
    rows, unsettled = np.arange(len(position.points)), min(count // 3, UNSETTLED)
    stride = min(math.ceil(count * position.points.size / MOST_VALUES), (count - unsettled) // 4)
    usual = math.ceil(steps / LENGTH_GROWTH) if esjd else steps
    for number in range(count):
        measured = number >= unsettled and number % max((count - unsettled) // MEASURED, 1) == 0
        length, keep = (steps, esjd.lengths[1:]) if esjd and measured else (draw_steps(usual, rng), ())
        start, tried, fresh, finished = walkers.advance(rows, step_size, length, rng, keep)
        if fresh.any():
            if esjd and measured:
                errors = tried.energies[keep] - tried.energies[0]
                esjd.record(
                    start[fresh], regions.centres[walkers.labels[fresh]], tried.path[:, fresh], errors[:, fresh]
                )
            error = _step_acceptance(tried._replace(energies=tried.energies[: length + 1]))[fresh].mean() - acceptance
            step_size = min(step_size * math.exp(error * 2 / math.sqrt(number + 2)), MAX_STEP_SIZE)
        hit_boundary |= bool(tried.hit_boundary.any())
        if number >= unsettled:
            log_sizes.append(math.log(step_size))
            if (count - 1 - number) % stride == 0:
                visited.append((*map(np.copy, position), np.isin(rows, finished)))
    points, terms, gradients, new = map(np.array, zip(*visited, strict=True))
    step_size = math.exp(np.mean(log_sizes))
    return Window(position, step_size, len(log_sizes), points, gradients, total(terms), new, hit_boundary)


def _step_acceptance(tried: Trajectory) -> Array:
    """Mean acceptance along each trajectory, up to any boundary: reaching one depends on length, not step size."""
    errors = tried.energies[1:] - tried.energies[0]
    counted = np.isfinite(errors) | ~tried.hit_boundary
    return np.exp(-np.maximum(errors, 0)).sum(axis=0) / np.maximum(counted.sum(axis=0), 1)


def _outliers(window: Window, labels: Array) -> Array:
    """Walkers that are stuck while most move, or whose density stays far below that of their mode's others."""
    stuck, latest = (window.points[0] == window.points[-1]).all(axis=1), window.log_densities[-1]
    typical = np.array([np.median(latest[labels == label]) for label in labels])
    spread = max(math.sqrt(window.points.shape[2] / 2), np.median(np.abs(latest - typical)), 2)
    return (stuck & (stuck.mean() < 0.5)) | (window.log_densities.max(axis=0) < typical - 6 * spread)


def _restart(position: Position, outliers: Array, rng: np.random.Generator) -> Position:
    sources = np.arange(len(outliers))
    sources[outliers] = rng.choice(sources[~outliers], outliers.sum())
    return position.take(sources)


def _drifting(window: Window) -> bool:
    """Whether the walkers' densities moved together from the first half of a window to the second."""
    early, late = np.array_split(window.log_densities, 2)
    shift = late.mean(axis=0) - early.mean(axis=0)
    return bool(abs(shift.mean()) > 3 * shift.std(ddof=1) / math.sqrt(len(shift)))
