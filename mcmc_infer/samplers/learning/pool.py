"""Every draw of the warm-up so far, as one weighted sample."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.learning.fitting import Sample
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.samplers.learning.walkers import Walkers
from mcmc_infer.samplers.weights import effective_count, log_sum_exp, normalise, tempering_power
from mcmc_infer.target.target import Target


class Pool:
    """Adaptive multiple importance sampling (Cornuet et al., 2012): all rounds count as draws from their mixture."""

    def __init__(self, target: Target) -> None:
        self.target, self.calls = target, 0
        self.rounds: list[tuple[int, Proposal]] = []
        self.walkers = Walkers(np.empty((0, target.dimension)), np.empty((0, 3)))
        self.log_mixture = np.empty(0)  # log of the sum over rounds of size times proposal

    def add(self, proposal: Proposal, size: int, rng: np.random.Generator) -> None:
        points = proposal.draw(size, rng)
        fresh = Walkers(points, self.target.evaluate(points))
        fresh = fresh.take(np.flatnonzero(fresh.log_density > -np.inf))
        self.rounds.append((size, proposal))
        self.calls += size
        if len(self.log_mixture):
            self.log_mixture = np.logaddexp(self.log_mixture, np.log(size) + proposal.log_density(self.walkers.points))
        shares = np.array([np.log(count) + used.log_density(fresh.points) for count, used in self.rounds])
        self.log_mixture = np.concatenate([self.log_mixture, log_sum_exp(shares)])
        self.walkers = Walkers(*map(np.concatenate, zip(self.walkers, fresh, strict=True)))

    @property
    def log_weights(self) -> Array:
        return self.walkers.log_density - self.log_mixture

    @property
    def weights(self) -> Array:
        return normalise(self.log_weights)

    @property
    def log_evidence(self) -> float:
        return float(log_sum_exp(self.log_weights))

    def log_ratios(self, proposal: Proposal) -> Array:
        """Of the normalised posterior to a proposal."""
        return self.walkers.log_density - self.log_evidence - proposal.log_density(self.walkers.points)

    def sample(self) -> tuple[Sample, bool]:
        """A sample to fit to, and whether its weights had to be tempered to give enough of one."""
        log_weights = self.log_weights
        power = tempering_power(log_weights, max(30.0 + 3 * self.target.dimension, 0.01 * len(log_weights)))
        weights = normalise(power * log_weights)
        blend = self.log_mixture + power * log_weights
        return Sample(self.walkers.points, blend, weights, effective_count(weights)), power < 1
