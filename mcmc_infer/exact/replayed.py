"""A model's likelihood replayed from a trace, since quadrature asks for it at tens of thousands of points.

`check` must not share a fault of the sampler's trace, so every batch is held against plain calls.
"""

import contextlib
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.recording import record
from mcmc_infer.compiler.replay import Replay
from mcmc_infer.compiler.simplify import simplify
from mcmc_infer.exact.scalars import Scalars
from mcmc_infer.model.side_effects import has_side_effects
from mcmc_infer.target.verification import HOPELESS

CHECKED_BATCH = 16  # smaller ones only refine what a larger one has seen
ABSOLUTE, RELATIVE = 1e-9, 1e-11  # the agreement asked of a log density


class ReplayedDensity:
    """`scalars.log_density`, by a trace recorded at one point if there can be one.

    Once the trace is `discredited` plain calls take over, and nothing that it gave before should be kept.
    """

    def __init__(self, scalars: Scalars, example: Array) -> None:
        self._scalars, self._model, self._plain = scalars, scalars.model, scalars.log_density
        self._replay: Replay | None = None
        self.discredited = False
        model = self._model
        if model.has_likelihood and not model.jeffreys:
            # Whatever stops a trace, plain calls will either pass it or report it.
            with np.errstate(all="ignore"), contextlib.suppress(Exception):
                if not has_side_effects(model.functions(), lambda: self._plain(example[None])):
                    self._replay = Replay(simplify(record(self._trace, example, {})))

    def __call__(self, points: Array) -> Array:
        if self._replay is None or self.discredited:
            return self._plain(points)
        heights = self._model.log_prior_of(self._scalars.split(points))
        live = np.flatnonzero(heights > -np.inf)
        heights[live] += self._replay(points[live], {}).sum(axis=1)
        if not (sound := heights < np.inf).all():
            heights[~sound] = self._plain(points[~sound])
        if len(live) >= CHECKED_BATCH:
            rows = live[[int(np.nan_to_num(heights[live], nan=-np.inf).argmax()), len(live) // 3]]
            found, wanted = np.maximum(heights[rows], HOPELESS), np.maximum(self._plain(points[rows]), HOPELESS)
            self.discredited = not np.allclose(found, wanted, RELATIVE, ABSOLUTE, equal_nan=True)
        return self._plain(points) if self.discredited else heights

    def _trace(self, point: Any, parametrisation: Any) -> list[Any]:
        values, parts = self._scalars.split(np.reshape(point, (1, -1))), (self._model.likelihood, self._model.log_prior)
        return [np.sum(part.total(values)) for part in parts if part is not None]
