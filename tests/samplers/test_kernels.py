"""Each kernel keeps exact draws exact, and deliberately broken ones are caught by the same test."""

import numpy as np
import pytest
from scipy import stats

import mcmc_infer as mi
from mcmc_infer.model.target import Target
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.base import Plan
from mcmc_infer.samplers.learning.proposal import Proposal

WALKERS = 4000
EXACT = stats.gamma(2)


def multiply(values, rng):
    factor = np.exp(rng.normal(0, 0.8))
    return {"x": values["x"] * factor}, np.log(factor)


def worst_p_value(sampler, **overrides):
    rng = np.random.default_rng(1)
    target = Target(mi.Model({"x": mi.Gamma(2, rate=1)}).space)
    points = target.unconstrain({"x": EXACT.rvs(WALKERS, random_state=rng)})
    poor_fit = Proposal.from_modes([Mode(np.array([1.2]), 0.0, np.array([[0.5]]))])
    state = sampler.start(target, [Mode(np.array([0.7]), -0.6, np.array([[0.7]]))], Plan(100), rng)
    state |= poor_fit.to_state() | {"points": points, "terms": target.evaluate(points), "review_at": np.array(np.inf)}
    block = sampler.advance(target, state | overrides, 8, Plan(100), rng)
    assert (block.points[-1] != points).mean() > 0.5
    assert block.terms[-1] == pytest.approx(target.evaluate(block.points[-1]))
    return stats.kstest(target.constrain(block.points[-1])["x"], EXACT.cdf).pvalue


@pytest.mark.parametrize("local_share", [0.0, 0.5, 1.0])
def test_the_learned_kernel_is_invariant(local_share):
    assert worst_p_value(mi.Metropolis(), local_share=np.array(local_share)) > 1e-4


@pytest.mark.parametrize("sampler", [mi.Metropolis("random_walk"), mi.Metropolis(multiply), mi.Emcee()])
def test_the_other_kernels_are_invariant(sampler):
    assert worst_p_value(sampler) > 1e-4


def test_a_missing_hastings_term_is_caught():
    assert worst_p_value(mi.Metropolis(lambda values, rng: (multiply(values, rng)[0], 0.0))) < 1e-8


def test_ignoring_the_proposal_density_is_caught(monkeypatch):
    monkeypatch.setattr(Proposal, "log_density", lambda self, points: np.zeros(len(points)))
    assert worst_p_value(mi.Metropolis()) < 1e-8
