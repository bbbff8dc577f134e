"""A surrogate of the log density, which screens a proposal's draws before any call is spent on them.

Importance weights teach little, but the log density's own values, regressed by a Gaussian process, predict it closely.
Rejection sampling against that prediction leaves a proposal whose density is known up to a constant. So the chain is
exact however wrong the surrogate is, as under delayed acceptance (Christen and Fox 2005), and it repeats fewer draws.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.learning.fitting import MAX_LOG_WEIGHT
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.learning.walkers import Walkers
from mcmc_infer.samplers.weights import chain_cost

LEAST_FACTOR, GREATEST_FACTOR = 0.1, 4.0  # by which screening may change the proposal's density
MOST_POINTS = 1200  # that are regressed on
DEEPEST = 8.0  # standard deviations of the log density below the typical set. Lower points would only bend the fit
LENGTH_SCALE, AMPLITUDE = 3.0, 200.0  # of the squared exponential kernel, over the typical radius; and its variance
NUGGET = 0.03  # the error allowed in the typical set
TRIAL_DRAWS = 512
ROWS_AT_ONCE = 64  # so that the kernel's matrix stays in cache


@dataclass(frozen=True)
class ScreenedProposal:
    """A proposal times a bounded factor, which is the surrogate's ratio to it where the bounds allow."""

    proposal: Proposal
    centre: Array  # (d,) of the posterior in the flow's latent space
    whitener: Array  # (d, d) which scales it to a typical radius of 1
    inputs: Array  # (n, d) whitened
    coefficients: Array  # (n,)
    offset: Array  # the constant that normalises the surrogate
    ceiling: Array  # of the factor, and so the candidates for each draw

    @classmethod
    def from_state(cls, proposal: Proposal, state: Mapping[str, Array]) -> "ScreenedProposal":
        return cls(proposal, *(state[f"surrogate_{field.name}"] for field in fields(cls)[1:]))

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
        """The proposal's log density, and the factor on it. Screening never thins the defensive component."""
        proposal = self.proposal
        latent, log_jacobian = proposal.flow.to_latent(points)
        log_defensive = proposal.defensive.log_density(points)
        log_proposal = proposal.with_defensive(proposal.mixture.log_density(latent) - log_jacobian, log_defensive)
        white = (latent - self.centre) @ self.whitener
        parts = np.array_split(white, 1 + len(white) // ROWS_AT_ONCE)
        predicted = np.concatenate([_kernel(part, self.inputs) @ self.coefficients for part in parts])
        ratios = np.exp(predicted + _standard_normal(white) + self.offset - log_jacobian + errors - log_proposal)
        floor = np.fmax(proposal.defensive_weight * np.exp(log_defensive - log_proposal), LEAST_FACTOR)
        return log_proposal, np.fmin(np.fmax(ratios, floor), self.ceiling)


def screen(
    proposal: Proposal, draws: Walkers, weights: Array, log_evidence: float, noise: float, rng: np.random.Generator
) -> tuple[ScreenedProposal, float]:
    """The proposal screened by a regression on weighted `draws`, and its calls per effective draw by leave-one-out."""
    latent, log_jacobian = proposal.flow.to_latent(draws.points)
    values, dimension = draws.log_density + log_jacobian, latent.shape[1]
    whole = proposal.mixture.merged()
    centre, whitener = whole.means[0], np.transpose(whole.inverses[0]) / np.sqrt(dimension)
    depths = np.maximum(weights @ values - values, 0) / np.sqrt(dimension / 2 + 2)
    rows = np.flatnonzero(depths < DEEPEST)[-MOST_POINTS:]
    inputs = (latent[rows] - centre) @ whitener
    residuals = values[rows] - _standard_normal(inputs)
    level = float(np.median(residuals))
    precision = np.linalg.inv(_kernel(inputs, inputs) + np.diag((NUGGET * (1 + depths[rows] ** 2)) ** 2 + noise**2))
    coefficients = precision @ (residuals - level)
    screened = ScreenedProposal(
        proposal, centre, whitener, inputs, coefficients, np.array(level - log_evidence), np.array(GREATEST_FACTOR)
    )
    # What each point's prediction would be without it (Rasmussen and Williams 2006, section 5.4.2).
    errors = np.zeros(len(values))
    errors[rows] = -coefficients / np.diag(precision)
    log_proposal, factors = screened.factors(draws.points, errors)
    trial = screened.factors(proposal.draw(TRIAL_DRAWS, rng))[1]
    log_ratios = draws.log_density - log_evidence - log_proposal - np.log(factors / trial.mean())
    ceiling = min(1.5 * max(trial.max(), 1.0), GREATEST_FACTOR)
    return replace(screened, ceiling=np.array(ceiling)), chain_cost(weights, np.minimum(log_ratios, MAX_LOG_WEIGHT))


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
