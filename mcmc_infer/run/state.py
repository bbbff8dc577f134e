"""The state of a run between two blocks: all that it needs to go on, and so all that a checkpoint holds."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.optimize.maximum import MapEstimate
from mcmc_infer.samplers.base import State
from mcmc_infer.storage.checkpoint import Contents
from mcmc_infer.storage.columns import Columns
from mcmc_infer.storage.packing import rebuild
from mcmc_infer.target.target import Target

SAVED_APART = {"saved_apart": True}


@dataclass
class RunState:
    """A field is numbers, text or arrays, and is checkpointed as it is, unless it is marked `SAVED_APART`."""

    target: Target = field(metadata=SAVED_APART)
    rng: np.random.Generator = field(metadata=SAVED_APART)
    map: MapEstimate | None = field(default=None, metadata=SAVED_APART)
    values: Columns = field(default_factory=Columns, metadata=SAVED_APART)
    statistics: Columns = field(default_factory=Columns, metadata=SAVED_APART)

    search: str = ""  # how far the search for modes went
    unexplored: bool = False  # whether it left modes unfound
    sampler_state: State = field(default_factory=dict)
    chains: int = 1
    walkers: int = 0  # none until the sampler has started
    bounds: Array | None = None  # hidden boundaries, which the sampler's coordinates move out to infinity
    watched: Array | None = None  # the elements whose precision was worst

    blobs: Any = None  # the keys and blobs of the walkers' points, if the run keeps blobs
    recent: Any = ()  # the points and terms of the latest full block
    highest: Any = ()  # the densest draw, and its log density
    checks: Any = ()  # the length and ESS at each look
    length: int = 0  # in draws, at which to look next
    foreseen_length: float = 0.0
    judged: Any = (0, 0)  # the failures and calls before the present draws

    def snapshot(self) -> dict[str, Any]:
        target = self.target
        return (
            target.ledger.snapshot()
            | {name: getattr(self, name) for name in _PLAIN}
            | {
                "tuning": target.parametrisation,
                "prior_box": target.ledger.prior_box.state(target.parametrisation) if target.confined else None,
                "generator": self.rng.bit_generator.state,
                "map": self.map and vars(self.map),
            }
        )

    def restored(self, contents: Contents) -> "RunState":
        """The state that a checkpoint holds, on this one's target and generator."""
        snapshot, values, statistics = contents.snapshot, contents.values, contents.statistics
        target = replace(self.target, parametrisation=snapshot["tuning"], confined=bool(snapshot["prior_box"]))
        target.ledger.restore(snapshot)
        if target.confined:
            target.ledger.prior_box.restore(snapshot["prior_box"], target.parametrisation)
        self.rng.bit_generator.state = snapshot["generator"]
        maximum = snapshot["map"] and rebuild(MapEstimate, snapshot["map"])
        return RunState(target, self.rng, maximum, values, statistics, **{name: snapshot[name] for name in _PLAIN})


_PLAIN = [entry.name for entry in fields(RunState) if not entry.metadata]
