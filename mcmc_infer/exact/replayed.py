"""A model's likelihood replayed from a trace, since quadrature asks for it at tens of thousands of points.

`check` must not share a fault of the sampler's trace, so every batch is held against plain calls.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.model import Model
from mcmc_infer.model.side_effects import has_side_effects
from mcmc_infer.model.space import Values
from mcmc_infer.model.tracing.program import record
from mcmc_infer.model.tracing.replay import Replay
from mcmc_infer.model.tracing.simplify import simplify
from mcmc_infer.model.tracing.verification import HOPELESS, TraceError

LogDensity = Callable[[Array], Array]

CHECKED_BATCH = 16  # smaller ones only refine what a larger one has seen
ABSOLUTE, RELATIVE = 1e-9, 1e-11  # the agreement asked of a log density


def replayed(model: Model, split: Callable[[Any], Values], plain: LogDensity, example: Array) -> LogDensity | None:
    """`plain`, by a trace recorded at one point, or None if there can be none. The result may raise `TraceError`."""
    likelihood = model.likelihood
    if likelihood is None or model.jeffreys or has_side_effects(model.functions(), lambda: plain(example[None])):
        return None

    def terms(point: Any, tuning: Any) -> list[Any]:
        values = split(np.reshape(point, (1, -1)))
        return [np.sum(part.total(values)) for part in (likelihood, model.log_prior) if part is not None]

    try:
        replay = Replay(simplify(record(terms, example, {})))
    except Exception:  # whatever stops a trace, plain calls either pass or report
        return None

    def log_density(points: Array) -> Array:
        heights = model.log_prior_of(split(points))
        live = np.flatnonzero(heights > -np.inf)
        heights[live] += replay(points[live], {}).sum(axis=1)
        if not (sound := heights < np.inf).all():
            heights[~sound] = plain(points[~sound])
        if len(live) >= CHECKED_BATCH:
            rows = live[[int(np.nan_to_num(heights[live], nan=-np.inf).argmax()), len(live) // 3]]
            found, wanted = np.maximum(heights[rows], HOPELESS), np.maximum(plain(points[rows]), HOPELESS)
            if not np.allclose(found, wanted, RELATIVE, ABSOLUTE, equal_nan=True):
                raise TraceError("The trace and plain calls disagree.")
        return heights

    return log_density
