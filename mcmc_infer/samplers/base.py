"""The contract between the driver and a sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.target import Target

DEFAULT_CHAINS = 4
FULL_EFFORT, LEAST_EFFORT = 1000, 0.4  # effective draws, and a share
STEPS_PER_BLOCK = 32  # what an interruption can cost

# Everything that a sampler remembers between calls, as numeric arrays, so that one checkpoint serves them all. Only
# the sampler reads it.
State = dict[str, Array]


class Plan(NamedTuple):
    """What the run is after, so that a sampler can size its warm-up and its number of chains."""

    ess: float
    chains: int | None = None  # None leaves the choice to the sampler
    call_cost: float = np.inf  # seconds, estimated from a trace's operations. A plain call may cost anything
    noise: float = 0.0  # the standard deviation of any jitter in the log density
    spare_calls: int = 0  # that checks may spend where calls are cheap: as many as the search scattered

    @property
    def effort(self) -> float:
        """The share of their usual calls that the search and warm-up spend: less, if few draws are wanted."""
        return float(np.clip(self.ess / FULL_EFFORT, LEAST_EFFORT, 1))


class Start(NamedTuple):
    """Walkers are a multiple of chains. A chain is a run of consecutive walkers, laid end to end."""

    state: State
    points: Array  # (walkers, d)
    chains: int


class Block(NamedTuple):
    """One call's draws. It has no steps while the sampler warms up."""

    state: State
    points: Array  # (steps, walkers, d)
    terms: Array  # (steps, walkers, 3)
    statistics: dict[str, Array]  # each (steps, walkers), under ArviZ's name for it
    restarted: bool = False  # the sampler adapted again, so every earlier draw counts as warm-up
    target: Target | None = None  # the one to go on with, if warm-up has reparametrised it


class Draws(NamedTuple):
    """All of a run's draws by name, each `(n, *shape)`."""

    of_parameter: Callable[[str], Array]
    of_statistic: Callable[[str], Array]


class Sampler(ABC):
    """A subclass is a frozen dataclass of settings. All else that it knows is in its state, and all chance in `rng`."""

    name: ClassVar[str]
    needs_gradient: ClassVar[bool] = False

    @abstractmethod
    def start(self, target: Target, modes: Sequence[Mode], plan: Plan, rng: np.random.Generator) -> Start:
        """The first state, from the modes that the search found, heaviest first."""

    @abstractmethod
    def advance(self, target: Target, state: State, steps: int, plan: Plan, rng: np.random.Generator) -> Block:
        """A bounded piece of warm-up, or up to `steps` steps of every walker. Leaves `state` as it was."""

    def misgivings(self, target: Target, state: State, draws: Draws) -> str:
        """What spoils the draws that ESS and R-hat cannot show, with its fix. Any text fails the run."""
        return ""


def require_count(name: str, value: object) -> None:
    """Refuse a setting that is neither None nor a positive whole number."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1):
        raise ModelError(f"{name} must be a positive whole number, not {value!r}.")
