"""Where a run watches the model's functions, and the errors that it raises."""

import numpy as np

from mcmc_infer.arrays import Array, farthest_points
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import UserFunction, take
from mcmc_infer.model.model import Model
from mcmc_infer.model.vector_form import LogDensity
from mcmc_infer.model.watch.logs import describe_underflow
from mcmc_infer.model.watch.skipped import failed_terms
from mcmc_infer.model.watch.watching import Watch
from mcmc_infer.target.target import Target

FIRST_DRAWS, MOST_DRAWS = 2, 24  # the rest are watched only if the first show that a slip could hide among them
CANDIDATES = 4096  # the most draws to choose them from
NEAR_UNDERFLOW = 70.0  # the headroom, in nats, under which a cut is looked for. float32 has 87 in all
BEYOND = 1.5  # times a draw's distance from the centre, at which it is looked for
BISECTIONS = 6


class SlipCheck:
    """Raises `ModelError` for a slip in any function of the model. Calls of the likelihood count in the target's."""

    def __init__(self, model: Model, target: Target) -> None:
        self.target, self.likelihood = target, model.likelihood
        parts = [*model.parameters.values(), model.log_prior, model.likelihood]
        self.functions = [part.function for part in parts if part and part.function]

    def at_start(self, point: Array) -> None:
        """At one point of finite density, which may be far from the mass."""
        for function in self.functions:
            self._watch(function, point[None])

    def at_draws(self, draws: Array) -> None:
        """At a few of the `(n, d)` draws, for the slips that matter only where the posterior has mass."""
        if not len(draws) or not self.functions:
            return
        points = _spread_out(draws, FIRST_DRAWS)
        for function in self.functions:
            seen = self._watch(function, points[:FIRST_DRAWS])
            if not any(one.skipped.could_skip or one.logs.headroom < NEAR_UNDERFLOW for one in seen):
                continue
            points = _spread_out(draws, MOST_DRAWS)
            seen += self._watch(function, points[FIRST_DRAWS:])
            if not all(one.returned for one in seen):
                continue
            if found := failed_terms([one.skipped for one in seen]):
                raise ModelError(
                    f"In {function.role}, at the draw {self.target.describe(points[found[0]])}, {found[1]}"
                )
            headrooms = [one.logs.headroom for one in seen]
            if min(headrooms) < NEAR_UNDERFLOW:
                self._refuse_false_boundary(function, points, points[np.argmin(headrooms)], draws.mean(axis=0))

    def _watch(self, function: UserFunction, points: Array) -> list[Watch]:
        target, likelihood = self.target, self.likelihood
        values = target.space.constrain(points, target.parametrisation)
        if likelihood and function is likelihood.function:
            target.ledger.reserve(len(points))
            target.ledger.calls += len(points)
            values = likelihood.vector(values) if isinstance(likelihood, LogDensity) else values
        seen = [Watch(function, take(values, slice(row, row + 1))) for row in range(len(points))]
        for watch in seen:
            if watch.slip:
                raise ModelError(f"In {function.role}, {watch.slip}")
        return seen

    def _refuse_false_boundary(self, function: UserFunction, draws: Array, inside: Array, centre: Array) -> None:
        """Look past the draw that is nearest to underflow, for a place where the density drops from that of a draw."""
        target, outside = self.target, centre + BEYOND * (inside - centre)
        if target.log_density(outside[None])[0] > -np.inf:
            return
        for _ in range(BISECTIONS):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if target.log_density(middle[None])[0] > -np.inf else (inside, middle)
        heights = target.log_density(np.vstack([inside, draws]))
        if heights[0] < heights[1:].min() - 1:
            return
        before, beyond = (one.logs for one in self._watch(function, np.array([inside, outside])))
        if place := beyond.zero_place or (before.least_place if before.headroom < 0 else ""):
            raise ModelError(
                f"A false boundary of -inf cuts the posterior at {target.describe(outside)}. In {function.role}, "
                f"{describe_underflow(place)}"
            )


def _spread_out(draws: Array, count: int) -> Array:
    """Draws from all round the edge of the posterior."""
    draws = draws[:: -(-len(draws) // CANDIDATES)]
    scaled = (draws - draws.mean(axis=0)) / (draws.std(axis=0) + 1e-300)
    return draws[farthest_points(scaled, count, np.square(scaled).sum(axis=1))]
