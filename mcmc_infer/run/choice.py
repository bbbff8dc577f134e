"""The choice of sampler."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_infer import samplers
from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.acceleration import Accelerator
from mcmc_infer.model.model import Model
from mcmc_infer.model.target import Target
from mcmc_infer.model.watch.checks import SlipCheck
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers import HMC, Metropolis, poles
from mcmc_infer.samplers.base import Plan, Sampler, State
from mcmc_infer.samplers.metropolis import Trial

SAMPLERS: dict[str, Any] = {kind.name: kind for kind in (getattr(samplers, name) for name in samplers.__all__)}
ALWAYS_LEARNED = 10  # parameters up to which the learned proposal is kept however hard the posterior
PATIENTLY_LEARNED = 20  # up to which it is kept if importance weighting works at all
NEVER_LEARNED = 50  # and above which it is not tried, if there is a gradient
CALLS_PER_DRAW = 3
CALLS_BEFORE_SAMPLING = 3000


class Choice:
    """`untraced` is a reason to make plain calls whatever the model allows."""

    def __init__(self, asked: str | Sampler, untraced: str = "") -> None:
        self.automatic = asked == "auto"
        if isinstance(asked, type) or not (hasattr(asked, "advance") or self.automatic or asked in list(SAMPLERS)):
            names = ", ".join(f'"{name}"' for name in ["auto", *SAMPLERS])
            raise ModelError(f"sampler is one of {names}, or a configured sampler such as Metropolis(), not {asked!r}.")
        self.sampler: Sampler = SAMPLERS.get(asked, Metropolis)() if isinstance(asked, str) else asked
        self.untraced = untraced
        self.accelerator: Accelerator | None = None
        self.slips: SlipCheck | None = None
        self.evaluation = "plain calls"

    @property
    def needs_gradient(self) -> bool:
        return not self.automatic and isinstance(self.sampler, HMC)

    @property
    def compile_seconds(self) -> float:
        return self.accelerator.compile_seconds if self.accelerator else 0.0

    def equip(self, model: Model, target: Target, points: Array, plan: Plan) -> None:
        """Check the model at points of finite density, and settle how to evaluate it."""
        target.reserve(5 * len(points))
        target.calls += model.space.check(points, target.tuning)
        self.slips = SlipCheck(model, target)
        self.slips.at_start(points[0])
        self.accelerator = Accelerator(model, target, self.untraced)
        self.accelerator.equip(points, CALLS_PER_DRAW * plan.ess + CALLS_BEFORE_SAMPLING, self.needs_gradient)
        if self.automatic and target.dimension > NEVER_LEARNED:
            self.accelerator.add_gradient(points)  # HMC will want it, so the search may as well use it
        self.evaluation = self.accelerator.describe()

    def start(self, target: Target, modes: Sequence[Mode], plan: Plan, rng: np.random.Generator) -> State:
        accelerator, dimension = self.accelerator, target.dimension
        if self.automatic and accelerator and dimension > ALWAYS_LEARNED and accelerator.may_differentiate:
            # A declared hierarchy hides no funnel from HMC, which is then the quicker way out of a poor fit.
            patient = dimension <= PATIENTLY_LEARNED and not (target.tuning and accelerator.has_cheap_gradient)
            if dimension <= NEVER_LEARNED and (state := poles.start(Trial(patient=patient), target, modes, plan, rng)):
                return state
            if accelerator.add_gradient(modes[0].spread(0.3 * rng.standard_normal((8, dimension)))):
                self.sampler = HMC()
            self.evaluation = accelerator.describe()
        if isinstance(self.sampler, HMC):
            return self.sampler.start(target, modes, plan, rng)
        return poles.start(self.sampler, target, modes, plan, rng)

    def verify(self, points: Array) -> None:
        """Check the model, and the way it was evaluated, at the posterior's draws."""
        if self.accelerator:
            self.accelerator.verify(points)
        if self.slips:
            self.slips.at_draws(points)

    def state(self) -> dict[str, Any]:
        history = self.accelerator.history if self.accelerator else []
        return {"sampler": self.sampler.name, "evaluation": self.evaluation, "history": history}

    def restore(self, model: Model, target: Target, state: dict[str, Any]) -> None:
        if self.automatic:
            self.sampler = SAMPLERS[state["sampler"]]()
        self.slips = SlipCheck(model, target)
        self.accelerator, self.evaluation = Accelerator(model, target), state["evaluation"]
        self.accelerator.repeat(state["history"])
