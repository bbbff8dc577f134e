"""The learned proposal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.learning.flow import Flow
from mcmc_infer.samplers.learning.mixture import StudentMixture, conditioned
from mcmc_infer.samplers.weights import normalise

GUARD_SHARE = 0.04
GUARD_WIDTH = 1.4
PARTS: dict[str, Any] = {"flow": Flow, "body": StudentMixture, "guard": StudentMixture}


@dataclass(frozen=True)
class Proposal:
    """A fitted mixture seen through a flow, and beside it a wide, heavy-tailed guard over each mode."""

    flow: Flow
    body: StudentMixture  # in the flow's latent space
    guard: StudentMixture
    fitted: float = 0.0  # how many numbers were estimated from draws, by which an in-sample score flatters it
    guard_share: float = GUARD_SHARE

    @classmethod
    def from_modes(cls, modes: Sequence[Mode]) -> "Proposal":
        """Laplace's approximation, with every mode given enough weight to be measured."""
        count, dimension = len(modes), len(modes[0].point)
        body = StudentMixture(
            weights=0.8 * normalise(np.array([mode.log_mass for mode in modes])) + 0.2 / count,
            means=np.array([mode.point for mode in modes]),
            factors=conditioned(
                np.array([m.cov_factor if m.cov_factor.ndim == 2 else np.diag(m.cov_factor) for m in modes])
            ),
            degrees=np.full(count, 6.0 + 3 * dimension),
        )
        return cls(Flow.identity(dimension), body, guard_over(body), guard_share=0.15)

    @classmethod
    def from_state(cls, state: Mapping[str, Array]) -> "Proposal":
        parts = (kind(*(state[f"{part}_{field.name}"] for field in fields(kind))) for part, kind in PARTS.items())
        return cls(*parts, *state["proposal"].tolist())  # type: ignore[call-arg]

    def to_state(self) -> dict[str, Array]:
        return {"proposal": np.array([self.fitted, self.guard_share])} | {
            f"{part}_{field.name}": getattr(getattr(self, part), field.name)
            for part, kind in PARTS.items()
            for field in fields(kind)
        }

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        points = self.flow.from_latent(self.body.draw(count, rng))
        guarded = np.flatnonzero(rng.random(count) < self.guard_share)
        points[guarded] = self.guard.draw(len(guarded), rng)
        return points

    def log_density(self, points: Array) -> Array:
        points = np.asfortranarray(points)
        return self.with_guard(self.log_body(points), self.guard.log_density(points))

    def with_guard(self, log_body: Array, log_guard: Array) -> Array:
        first, second = log_body + np.log1p(-self.guard_share), log_guard + np.log(self.guard_share)
        return np.fmax(first, second) + np.log1p(np.exp(-np.fmin(np.abs(first - second), 50.0)))

    def log_body(self, points: Array) -> Array:
        latent, log_slope = self.flow.to_latent(points)
        return self.body.log_density(latent) - log_slope

    def nudge(self, points: Array, reach: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """A local move, and log q(old | new) - log q(new | old).

        It ignores the guard, so that a walker beyond the fit's edge still steps in the shape of the nearest part.
        """
        latent, log_slope = self.flow.to_latent(points)
        moved = self.flow.from_latent(self.body.nudge(latent, reach, rng))
        return moved, self.body.log_density(latent) - log_slope - self.log_body(moved)

    def reaching(self, points: Array, share: float) -> "Proposal":
        """With a further `share` of the body placed around `points`."""
        outposts = self.body.seeded_at(self.flow.to_latent(points)[0])
        outposts = replace(outposts, degrees=np.minimum(outposts.degrees, 4.0 + points.shape[1]))
        return replace(self, body=StudentMixture.blend([self.body, outposts], [1 - share, share]))

    def padded(self, share: float) -> "Proposal":
        """With a further `share` of the body wider and heavier-tailed."""
        body, dimension = self.body, self.body.means.shape[1]
        wide = replace(
            body, factors=body.factors * (1 + 0.7 / np.sqrt(dimension)), degrees=np.minimum(body.degrees, 4.0)
        )
        return replace(self, body=StudentMixture.blend([body, wide], [1 - share, share]))


def guard_over(mixture: StudentMixture) -> StudentMixture:
    return replace(mixture, factors=GUARD_WIDTH * mixture.factors, degrees=np.full(len(mixture.weights), 2.0))
