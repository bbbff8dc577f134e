"""The settings of Hamiltonian Monte Carlo, its start, and its draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import ClassVar

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.space import JACOBIAN, total
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.base import Block, Draws, Plan, Sampler, Start, State
from mcmc_infer.samplers.hmc import warmup
from mcmc_infer.samplers.hmc.coordinates import Coordinates
from mcmc_infer.samplers.hmc.kernel import STATISTICS, Walkers
from mcmc_infer.samplers.hmc.length import DRAW_COSTS, draw_cost, draw_far_steps
from mcmc_infer.samplers.hmc.metric import Metric
from mcmc_infer.samplers.hmc.regions import Regions
from mcmc_infer.samplers.hmc.trajectory import Position
from mcmc_infer.target.target import Target

MAX_DIVERGENCES = 10  # divergences after which the run has failed anyway, and only the cheapest retry is made
CHEAP_CALL = 1e-5  # seconds
TAIL = 0.05  # the share of draws beyond a divergence, up to which a prior could rule it out
MIN_ESS_PER_WALKER = 16  # or the joins between the walkers of a chain could pass for mixing
BLOCK_STEPS = 4096  # leapfrog steps after which a call returns, so that progress and checkpoints keep up


@dataclass(frozen=True)
class HMC(Sampler):
    """Hamiltonian Monte Carlo with an adapted metric, step size and trajectory length. It needs a gradient.

    Attributes:
        walkers: Trajectories run side by side in one batch, rounded up to a multiple of the chains. By default 8 to
            64, from the ESS asked for, the dimension and the cost of a call.
        target_accept: The mean acceptance that the step size is tuned to. Higher means smaller steps.
        max_steps: The most leapfrog steps in a trajectory, before any retry with smaller steps.
    """

    name: ClassVar[str] = "hmc"
    needs_gradient: ClassVar[bool] = True
    walkers: int | None = None
    target_accept: float = 0.87
    max_steps: int = 256

    def __post_init__(self) -> None:
        if self.walkers is not None and not (isinstance(self.walkers, Integral) and self.walkers >= 4):
            raise ModelError(f"walkers must be a whole number, at least 4, or None to choose it; got {self.walkers!r}.")
        if not (isinstance(self.target_accept, Real) and 0 < self.target_accept < 1):
            raise ModelError(f"target_accept must lie between 0 and 1, such as 0.9; got {self.target_accept!r}.")
        if not (isinstance(self.max_steps, Integral) and self.max_steps >= 1):
            raise ModelError(f"max_steps must be a whole number, at least 1; got {self.max_steps!r}.")

    @np.errstate(all="ignore")
    def start(self, target: Target, modes: Sequence[Mode], plan: Plan, rng: np.random.Generator) -> Start:
        """Walkers spread over the modes, each with its Laplace approximation as a first metric."""
        if target.integer.any():
            label = target.space.coordinates[int(np.argmax(target.integer))].label
            raise ModelError(f'{label} is an integer, so HMC has no gradient to follow. Use sampler="metropolis".')
        heaviest = max(mode.log_mass for mode in modes)
        chains, walkers = self._batch(plan, target.dimension, len(modes))
        regions = Regions(
            np.array([mode.point for mode in modes]),
            [Metric.from_cov_factor(mode.cov_factor) for mode in modes],
            np.array([mode.log_mass - heaviest for mode in modes]),
        )
        position = _initialise(target, regions, walkers, rng)
        state = position._asdict() | regions.to_state()
        state |= {
            "stage": np.array(warmup.ADAPTING),
            "window": np.array(0),
            "step_size": np.array(warmup.MAX_STEP_SIZE / 2),
            "length": np.array(warmup.QUARTER_TURN),
            "relaxations": np.array(0.0),  # the autocorrelation times that warm-up has run
            "call_cost": np.array(plan.call_cost),  # which only the first plan knows
            "diverged_at": np.empty((0, target.dimension)),
        }
        return Start(state, position.points, chains)

    @np.errstate(all="ignore")
    def advance(self, target: Target, state: State, steps: int, plan: Plan, rng: np.random.Generator) -> Block:
        """One window of warm-up, or up to `steps` draws of every walker."""
        plan = plan._replace(call_cost=float(state.get("call_cost", plan.call_cost)))
        if state["stage"] == warmup.ADAPTING:
            target, state = warmup.adapt_window(target, state, self.target_accept, self.max_steps, plan, rng)
            return _no_draws(state)._replace(target=target)
        if state["stage"] == warmup.FINAL_WINDOW:
            return _no_draws(warmup.final_window(target, state, self.target_accept, self.max_steps, rng))
        return self._draw(target, state, steps, plan, rng)

    def misgivings(self, target: Target, state: State, draws: Draws) -> str:
        """A report of any divergences, which names the element in whose tail they lie farthest; or ""."""
        if not len(state["diverged_at"]):
            return ""
        diverging, locations = draws.of_statistic("diverging"), []
        for name, at in target.constrain(Coordinates.from_state(target, state).outer(state["diverged_at"])).items():
            columns = draws.of_parameter(name).reshape(len(diverging), -1).T
            labels = target.space.coords.elements(name, at.shape[1:])
            elements = zip(labels, columns, np.median(at, axis=0).ravel(), strict=True)
            locations += [(label, float(np.mean(column < middle)), float(middle)) for label, column, middle in elements]
        label, share, middle = max(locations, key=lambda place: abs(place[1] - 0.5))
        advice = ['If the density jumps there, use sampler="metropolis"']
        if min(share, 1 - share) < TAIL:
            advice.append(f"Otherwise give it a prior that rules out values so {'low' if share < 0.5 else 'high'}")
        if not target.parametrisation:
            advice.append("If it is the scale of other parameters, say so in their priors, which are then non-centred")
        return (
            f"{diverging.sum():,} of {len(diverging):,} trajectories diverged even with smaller steps, typically near "
            f"{label} = {middle:.4g} (above {share:.1%} of its draws), so the posterior there was not explored. "
            + ". ".join(advice)
        )

    def _draw(self, target: Target, state: State, steps: int, plan: Plan, rng: np.random.Generator) -> Block:
        coordinates = Coordinates.from_state(target, state)
        walkers = Walkers(coordinates.inner, coordinates.position, coordinates.regions, 0)
        step_size, longest = float(state["step_size"]), warmup.longest_trajectory(state, self.max_steps)
        steps, position = min(steps, max(BLOCK_STEPS // longest, 1)), walkers.position
        points, terms = np.empty((steps, *position.points.shape)), np.empty((steps, *position.terms.shape))
        statistics: dict[str, Array] = {name: np.empty(points.shape[:2], kind) for name, kind in STATISTICS.items()}
        walkers.diverged_at, done = list(state["diverged_at"]), np.zeros(len(position.points), dtype=int)
        # Each divergence stands for the mass of a few effective draws. This many are well within Monte Carlo error.
        allowed, cost = int(math.sqrt(plan.ess) / 15), draw_cost(plan, target.dimension)
        excused = int(state.get("excused", 0))
        walkers.excuses = excuses = max(allowed - excused, 0)
        while len(rows := np.flatnonzero(done < steps)):
            walkers.retry_steps = _retry_steps(len(walkers.diverged_at), plan)
            length = min(draw_far_steps(longest, cost, rng), self.max_steps)
            finished = walkers.advance(rows, step_size, length, rng).finished
            slots = done[finished], finished
            points[slots], terms[slots] = position.points[finished], position.terms[finished]
            for name, latest in walkers.statistics.items():
                statistics[name][slots] = latest[finished]
            done[finished] += 1
        if coordinates.flow:
            image = coordinates.flow.forward(points.reshape(-1, target.dimension))
            points = image.points.reshape(points.shape)
            terms[..., JACOBIAN] -= image.log_jacobian.reshape(terms.shape[:2])
        diverged_at = np.reshape(walkers.diverged_at[:MAX_DIVERGENCES], (-1, target.dimension))
        divergences = {"diverged_at": diverged_at, "excused": np.array(excused + excuses - walkers.excuses)}
        return Block(state | position._asdict() | divergences, points, terms, statistics)

    def _batch(self, plan: Plan, dimension: int, modes: int) -> tuple[int, int]:
        """The numbers of chains and walkers. More walkers share the cost of a call, but each must be warmed up."""
        most = max(int(plan.ess / MIN_ESS_PER_WALKER), plan.chains or 0, 16)
        if self.walkers and self.walkers > most:
            raise ModelError(
                f"With {self.walkers} walkers each would be too short to show whether it has converged. "
                f"Use at most {most}, or raise ess."
            )
        cheap = draw_cost(plan, dimension) > DRAW_COSTS[1] / 2
        wanted = max(min(math.sqrt(plan.ess) / 2.5 * (1 + cheap), 2**18 / dimension), min(2 * modes, most / 2))
        walkers = self.walkers or 2 ** int(np.clip(round(math.log2(wanted)), 3, 6))
        # R-hat passes 1.01 only once each chain holds a few hundred effective draws.
        chains = plan.chains or min(2 ** int(math.log2(max(plan.ess / 500, 4))), walkers)
        return chains, chains * math.ceil(walkers / chains)


def _retry_steps(divergences: int, plan: Plan) -> int:
    """How far to refine a trajectory: further if calls are cheap, and less once the run has failed anyway."""
    if divergences:
        return 2**10 * (divergences < MAX_DIVERGENCES)
    return 2**19 if plan.call_cost < CHEAP_CALL else 2**12


def _initialise(target: Target, regions: Regions, walkers: int, rng: np.random.Generator) -> Position:
    """Draws from the Laplace approximations, each pulled in until its density is of the order that they predict.

    Modes beyond the number of walkers, which are the lightest, are reached by jumps.
    """
    labels = np.arange(walkers) * min(len(regions.centres), walkers) // walkers
    floor = total(target.gradient(regions.centres[labels])[0]) - 2 * target.dimension - 10
    position, placed = None, np.zeros(walkers, dtype=bool)
    for radius in 0.5 ** np.arange(60):
        offsets = regions.metric(labels).unwhiten(rng.standard_normal((walkers, target.dimension)))
        points = regions.centres[labels] + radius * offsets
        tried = Position(points, *target.gradient(points))
        position = tried if position is None else position.where(placed, tried)
        placed = (total(position.terms) > floor) & np.isfinite(position.gradient).all(axis=1)
        if placed.all():
            return position
    raise ModelError(
        f"HMC found no point with a finite gradient near {target.describe(regions.centres[labels[placed.argmin()]])}. "
        'Check the gradient there, or use sampler="metropolis".'
    )


def _no_draws(state: State) -> Block:
    return Block(state, np.empty((0, *state["points"].shape)), np.empty((0, *state["terms"].shape)), {})
