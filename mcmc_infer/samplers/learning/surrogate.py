"""A surrogate of the log density, which screens a proposal's draws before any call is spent on them.

Importance weights teach little, but the log density's own values, regressed by a Gaussian process, predict it closely.
Rejection sampling against that prediction leaves a proposal whose density is known up to a constant. So the chain is
exact however wrong the surrogate is, as under delayed acceptance (Christen and Fox 2005), and it repeats fewer draws.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.learning.adaptive_importance import PooledSample
from mcmc_infer.samplers.learning.fitting import MAX_LOG_WEIGHT
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.weights import chain_cost

LEAST_FACTOR, GREATEST_FACTOR = 0.1, 4.0  # by which screening may change the proposal's density
MOST_POINTS = 1200  # that are regressed on
DEEPEST = 8.0  # standard deviations of the log density below the typical set. Lower points would only bend the fit
LENGTH_SCALE, AMPLITUDE = 3.0, 200.0  # of the squared exponential kernel, over the typical radius; and its variance
NUGGET = 0.03  # the error allowed in the typical set
HEADROOM = 1.5  # above the greatest factor seen
FEWEST_OUTSIDE = 5  # points that show a wall
CLOSE_COST = 1.1
ROWS_AT_ONCE = 64  # so that the kernel's matrix stays in cache


@dataclass(frozen=True)
class ScreenedProposal:
    """A proposal times a bounded factor, which is the surrogate's ratio to it where the bounds allow."""

    proposal: Proposal
    fitted_flow: Any  # whether the regression is in the flow's latent space, or only after its first layer
    centre: Array  # (d,) of the posterior there
    whitener: Array  # (d, d) which scales it to a typical radius of 1
    inputs: Array  # (n, d) whitened
    coefficients: Array  # (n,)
    offset: Any  # the constant that normalises the surrogate
    walls: Array  # beyond which it is zero
    ceiling: Any  # of the factor, and so the candidates for each draw

    @classmethod
    def from_state(cls, state: Mapping[str, Array]) -> "ScreenedProposal":
        return cls(Proposal.from_state(state), *(state[f"surrogate_{field.name}"] for field in fields(cls)[1:]))

    def to_state(self) -> dict[str, Array]:
        return {f"surrogate_{field.name}": np.array(getattr(self, field.name), order="C") for field in fields(self)[1:]}

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws, and their unnormalised log density."""
        kept = np.empty((0, len(self.centre) + 1))
        while len(kept) < count:
            points = self.proposal.draw(int(self.ceiling * (count - len(kept))) + ROWS_AT_ONCE, rng)
            log_proposal, factors = self.factors(points)
            passed = rng.random(len(points)) * self.ceiling < factors
            kept = np.vstack([kept, np.column_stack([points, log_proposal + np.log(factors)])[passed]])
        return kept[:count, :-1], kept[:count, -1]

    def log_density(self, points: Array) -> Array:
        """Unnormalised: the constant is the mean of `factors` under the proposal."""
        log_proposal, factors = self.factors(points)
        return log_proposal + np.log(factors)

    def factors(self, points: Array, errors: Array | float = 0.0) -> tuple[Array, Array]:
        """The proposal's log density, and the factor on it. It leaves the defensive component its usual share."""
        proposal = self.proposal
        latent, log_jacobian = proposal.flow.to_latent(points)
        log_defensive = proposal.defensive.log_density(points)
        log_proposal = proposal.with_defensive(proposal.mixture.log_density(latent) - log_jacobian, log_defensive)
        if not self.fitted_flow:
            latent, log_jacobian = proposal.flow.unfitted.to_latent(points)
        white = (latent - self.centre) @ self.whitener
        parts = np.array_split(white, 1 + len(white) // ROWS_AT_ONCE)
        predicted = np.concatenate([_kernel(part, self.inputs) @ self.coefficients for part in parts])
        ratios = np.exp(predicted + _standard_normal(white) + self.offset - log_jacobian + errors - log_proposal)
        ratios[(points @ self.walls[:, :-1].T >= self.walls[:, -1]).any(axis=1)] = 0
        floor = np.fmax(
            min(proposal.defensive_weight, LEAST_FACTOR) * np.exp(log_defensive - log_proposal), LEAST_FACTOR
        )
        return log_proposal, np.fmin(np.fmax(ratios, floor), self.ceiling)


def screen(proposal: Proposal, sample: PooledSample, noise: float) -> tuple[ScreenedProposal, float]:
    """The proposal screened by a regression on the sample, and its calls per effective draw by leave-one-out."""
    plain = _regress(proposal, sample, noise, fitted_flow=False)
    # The flow straightens a funnel, but its kinks are hard to regress on.
    if plain[1] < CLOSE_COST or not proposal.flow.size:
        return plain
    return min(plain, _regress(proposal, sample, noise, fitted_flow=True), key=lambda fit: fit[1])


def _regress(
    proposal: Proposal, sample: PooledSample, noise: float, fitted_flow: bool
) -> tuple[ScreenedProposal, float]:
    draws, weights = sample.walkers, sample.weights
    latent, log_jacobian = (proposal.flow if fitted_flow else proposal.flow.unfitted).to_latent(draws.points)
    values, dimension = draws.log_density + log_jacobian, latent.shape[1]
    centre = weights @ latent
    spans = np.linalg.qr((latent - centre) * np.sqrt(dimension * weights)[:, None], mode="r")
    whitener = Mode(centre, 0.0, np.transpose(spans)).whitener.T
    depths = np.maximum(weights @ values - values, 0) / np.sqrt(dimension / 2 + 2)
    rows = np.flatnonzero(depths < DEEPEST)[-MOST_POINTS:]
    inputs = (latent[rows] - centre) @ whitener
    residuals = values[rows] - _standard_normal(inputs)
    level = np.median(residuals)
    precision = np.linalg.inv(_kernel(inputs, inputs) + np.diag((NUGGET * (1 + depths[rows] ** 2)) ** 2 + noise**2))
    coefficients, offset = precision @ (residuals - level), level - sample.log_evidence
    walls = _find_walls(draws.points, sample.outside)
    screened = ScreenedProposal(
        proposal, fitted_flow, centre, whitener, inputs, coefficients, offset, walls, GREATEST_FACTOR
    )
    # What each point's prediction would be without it (Rasmussen and Williams 2006, section 5.4.2).
    errors = np.zeros(len(values))
    errors[rows] = -coefficients / np.diag(precision)
    log_proposal, factors = screened.factors(draws.points, errors)
    constant = factors @ np.exp(log_proposal - sample.log_pooled)
    constant += screened.factors(sample.outside)[1].sum() / sample.calls if len(sample.outside) else 0.0
    log_ratios = draws.log_density - sample.log_evidence - log_proposal - np.log(factors / constant)
    ceiling = np.clip(HEADROOM * factors.max(), 1, GREATEST_FACTOR)
    return replace(screened, ceiling=ceiling), chain_cost(weights, np.minimum(log_ratios, MAX_LOG_WEIGHT))


def _find_walls(inside: Array, outside: Array) -> Array:
    """`(k, d + 1)` normals and offsets of the constraints that users' code hides: on a value, a sum or a difference."""
    axes, walls = np.eye(inside.shape[1]), []
    first, second = axes[np.array(np.triu_indices(len(axes), 1))]
    normals = np.vstack([axes, first + second, first - second])
    normals = np.vstack([normals, -normals])
    reaches = (inside @ normals.T).max(axis=0) if len(outside) else np.inf
    while (counts := (outside @ normals.T > reaches).sum(axis=0)).max() >= FEWEST_OUTSIDE:
        normal = normals[counts.argmax()]
        beyond = outside @ normal > np.max(inside @ normal)
        walls.append([*normal, np.min(outside[beyond] @ normal)])
        outside = outside[~beyond]
    return np.reshape(walls, (-1, len(axes) + 1))


def _standard_normal(white: Array) -> Array:
    return -0.5 * white.shape[1] * np.einsum("nd,nd->n", white, white)


def _kernel(first: Array, second: Array) -> Array:
    """A quadratic plus a squared exponential."""
    products, dimension = first @ second.T, first.shape[1]
    kernel = products - 0.5 * np.einsum("nd,nd->n", second, second)
    kernel -= 0.5 * np.einsum("nd,nd->n", first, first)[:, None]
    kernel = np.exp(kernel / LENGTH_SCALE**2, out=kernel)
    kernel *= AMPLITUDE
    kernel += np.square(dimension * products + 1, out=products)
    return kernel
