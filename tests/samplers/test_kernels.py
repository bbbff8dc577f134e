"""Each kernel keeps exact draws exact, and deliberately broken ones are caught by the same test.

The posterior is curved, in four dimensions. The proposal's flow shifts, scales and transforms marginals, and was fitted
to something else, so that no term of a Hastings ratio is constant or cancels.
"""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
from emcee import moves
from scipy import special, stats

import mcmc_infer as mi
from mcmc_infer.model.space import Evaluation, total
from mcmc_infer.run.loop import advance
from mcmc_infer.samplers import user_proposal
from mcmc_infer.samplers.base import Plan
from mcmc_infer.samplers.hmc import kernel as hmc_kernel
from mcmc_infer.samplers.hmc.metric import Metric
from mcmc_infer.samplers.hmc.regions import Regions
from mcmc_infer.samplers.hmc.warmup import SAMPLING
from mcmc_infer.samplers.learning import walkers as walkers_module
from mcmc_infer.samplers.learning.flow import Flow, fit_couplings, fit_marginals
from mcmc_infer.samplers.learning.mixture import StudentMixture
from mcmc_infer.samplers.learning.proposal import Proposal, defensive_component
from mcmc_infer.samplers.learning.smc import independence_steps
from mcmc_infer.samplers.learning.surrogate import ScreenedProposal
from mcmc_infer.samplers.learning.walkers import Walkers, pcn_steps
from mcmc_infer.target.boundaries import Boundaries
from mcmc_infer.target.target import Target

SOUND, BROKEN = 1e-4, 1e-8  # p-values
PLAN = Plan(100)
WALLS = np.array([[-np.inf, np.inf], [0, np.inf], [-np.inf, np.inf], [0, 1]])


def from_scores(z):
    a = z[:, 0]
    b, c = np.exp(0.3 * a + 0.6 * z[:, 1]), 0.4 * a**2 + np.exp(0.3 * a) * z[:, 2]
    return {"a": a, "b": b, "c": c, "p": special.expit(0.3 * c + z[:, 3])}


def to_scores(a, b, c, p):
    """Independent unit normals, under the posterior."""
    return np.array([a, (np.log(b) - 0.3 * a) / 0.6, (c - 0.4 * a**2) * np.exp(-0.3 * a), special.logit(p) - 0.3 * c])


def log_likelihood(a, b, c, p):
    height = -0.5 * (to_scores(a, b, c, p) ** 2).sum(axis=0) - 0.3 * a - np.log(b * p * (1 - p))
    return np.where((b > 0) & (p > 0) & (p < 1), height, -np.inf)


def make_target(declared=True):
    """With the bounds `declared` in the priors, or known only to the likelihood."""
    bounds = WALLS if declared else np.tile(WALLS[0], (4, 1))
    priors = {name: mi.Flat(*ends) for name, ends in zip("abcp", bounds.tolist(), strict=True)}
    return Target.of(mi.Model(priors, log_likelihood=log_likelihood, vectorized=True).space)


@functools.cache
def curved_proposal():
    rng, weights = np.random.default_rng(0), np.full(4000, 1 / 4000)
    a, skewed, c, d = rng.normal(size=4000), np.log(rng.gamma(2, size=4000)), *rng.normal(size=(2, 4000))
    points = np.column_stack([a, 0.7 * skewed, 0.3 * a**2 + np.exp(0.5 * a) * c, 0.3 * skewed**2 + d])
    unfitted = replace(Flow.identity(4), tails=np.array([[0, 1, 0.5], [1, -1, 0.0], [1, 1, 0.0]]))
    flow = fit_marginals(fit_couplings(unfitted, points, weights, 4000), points, weights, 4000)
    assert len(flow.conditioners) > 1 and len(flow.marginal_axes) and flow.coefficients[:, 4].any()
    mixture = StudentMixture(
        weights=np.array([0.7, 0.3]),
        means=flow.to_latent(points)[0].mean(axis=0) + np.array([[0.3, 0, 0.2, -0.3], [-0.8, -0.4, 0, 0.5]]),
        factors=np.array([1.1, 0.7])[:, None, None] * (np.eye(4) + 0.1 * rng.normal(size=(2, 4, 4))),
        degrees=np.array([8.0, 4.0]),
    )
    return Proposal(flow, mixture, defensive_component(mixture), defensive_weight=0.5)


def advanced(sampler, steps=12, **settings):
    """Moves points as the driver does, with these settings in the sampler's state."""

    def move(target, points, rng):
        state = curved_proposal().to_state() | {name: np.array(value) for name, value in settings.items()}
        if "walls" in state:
            target = target.with_boundaries(WALLS)
            points = target.boundaries.inverse(points)
        block = advance(sampler, target, state | {"points": points, "terms": target.evaluate(points)}, steps, PLAN, rng)
        return Walkers(block.points[-1], block.terms[-1])

    return move


def learned(local_share, **settings):
    memory = {"moves": 0, "restarts_left": 0, "gap_met": False}
    return advanced(mi.Metropolis(), local_share=local_share, reach=0.6, thin=2, **memory, **settings)


def screened(local_share):
    """With a surrogate of random coefficients, and a wall where the posterior has none."""

    def move(target, points, rng):
        inputs, coefficients = np.random.default_rng(0).normal(0, [[[0.5]], [[0.002]]], (2, 20, 4))
        wall = np.array([[1.0, 0, 0, 1, 1.5]])
        surrogate = ScreenedProposal(
            curved_proposal(), True, np.zeros(4), np.eye(4) / 3, inputs, coefficients[:, 0], -3.0, wall, 3.0
        )
        factors = surrogate.factors(points)[1]
        assert np.quantile(factors, 0.9) > 3 * np.quantile(factors, 0.1)
        return learned(local_share, **surrogate.to_state())(target, points, rng)

    return move


def hamiltonian(rank):
    """Two ill-placed regions with jumps between them. Any force keeps HMC exact, so differences will do."""

    def move(target, points, rng):
        plain = target

        def differentiate(points, parametrisation, jacobian):
            terms = plain.evaluate(points)
            ahead = np.array([plain.log_density(points + step) for step in 1e-6 * np.eye(4)])
            return Evaluation(terms, len(points)), (ahead - total(terms)).T / 1e-6

        target = replace(target, differentiate=differentiate)
        bases, stretch = np.linalg.qr(rng.normal(size=(2, 4, rank)))[0], np.array([1.5, 0.7, 1.2, 0.9])[:rank]
        metrics = [Metric(np.full(4, scale), basis, stretch) for scale, basis in zip((1, 0.6), bases, strict=True)]
        regions = Regions(np.array([[0.7, 0, 1, 0], [-0.7, 0, 0, 0.3]]), metrics, np.log([0.4, 0.6]))
        settings = {"stage": SAMPLING, "step_size": 1.0, "length": 2.0, "diverged_at": np.empty((0, 4))}
        gradient = target.gradient(points)[1]
        return advanced(mi.HMC(), 5, gradient=gradient, **settings, **regions.to_state())(target, points, rng)

    return move


def in_warm_up(step):
    def move(target, points, rng):
        return step(target, Walkers(points, target.evaluate(points)), rng)[0]

    return move


def multiply(values, rng):
    factor, (a, c, p) = np.exp(rng.normal(0, 0.6)), rng.normal(0, [0.5, 0.5, 0.1])
    return {"a": values["a"] + a, "b": values["b"] * factor, "c": values["c"] + c, "p": values["p"] + p}, np.log(factor)


# Name: the move, and the number of walkers.
KERNELS = {
    "independent": (learned(0.0), 8000),
    "pCN": (learned(1.0), 8000),
    "both": (learned(0.5), 8000),
    "screened": (screened(0.3), 4000),
    "beside poles": (learned(0.5, walls=WALLS), 3000),
    "warm-up's pCN": (
        in_warm_up(lambda t, w, rng: pcn_steps(t, w, curved_proposal(), 0.6, rng, steps=20)),
        8000,
    ),
    "warm-up's independent": (in_warm_up(lambda t, w, rng: independence_steps(t, w, curved_proposal(), 12, rng)), 8000),
    "random walk": (advanced(mi.Metropolis("random_walk"), factor=0.6 * np.tri(4), thin=2), 8000),
    "user's": (advanced(mi.Metropolis(multiply), 10), 1500),
    "emcee": (advanced(mi.Emcee(), chains=16), 3200),
    "emcee, stretch": (advanced(mi.Emcee(moves.StretchMove()), chains=16), 3200),
    "emcee, matrix": (advanced(mi.Emcee(moves.GaussianMove(0.3 + 0.3 * np.eye(4), factor=2)), chains=2), 3200),
    "HMC": (hamiltonian(rank=4), 3000),
    "HMC at low rank": (hamiltonian(rank=2), 3000),
}


@np.errstate(all="ignore")
def p_value(move, walkers, declared=True):
    """The least p-value, corrected for their number, of the scores, their sums in pairs and their length."""
    rng, target = np.random.default_rng(1), make_target(declared)
    start = target.unconstrain(from_scores(rng.standard_normal((walkers, 4))))
    points, terms = move(target, start, rng)
    assert (~np.isclose(points, start)).any(axis=1).mean() > 0.5
    np.testing.assert_allclose(terms, target.evaluate(points), atol=1e-9)
    scores = to_scores(**target.constrain(points))
    sums = [(one + other) / np.sqrt(2) for one, other in itertools.combinations(scores, 2)]
    levels = [*special.ndtr([*scores, *sums]), stats.chi2(4).cdf((scores**2).sum(axis=0))]
    return len(levels) * min(stats.kstest(level, "uniform", method="asymp").pvalue for level in levels)


def p_value_of(kernel):
    return p_value(*KERNELS[kernel], declared=kernel != "beside poles")


@pytest.mark.parametrize("kernel", KERNELS)
def test_exact_draws_stay_exact(kernel):
    assert p_value_of(kernel) > SOUND


def pcn_with_ratio(log_hastings):
    """`Proposal.pcn_move`, with a Hastings ratio from the latent densities and log Jacobians before and after."""

    def pcn_move(self, points, step_size, rng):
        before, jacobian_before = self.flow.to_latent(points)
        moved = self.flow.from_latent(self.mixture.pcn_move(before, step_size, rng))
        after, jacobian_after = self.flow.to_latent(moved)
        latent = self.mixture.log_density(before) - self.mixture.log_density(after)
        return moved, log_hastings(latent, jacobian_before, jacobian_after)

    return pcn_move


def jacobian_of_only(part):
    """`Flow.to_latent`, counting the Jacobian of the "couplings" or of the "marginals" alone."""
    to_latent = Flow.to_latent

    def broken(self, points):
        latent, whole = to_latent(self, points)
        couplings = to_latent(replace(self, marginal_axes=self.marginal_axes[:0], knots=self.knots[:0]), points)[1]
        return latent, couplings if part == "couplings" else whole - couplings

    return broken


def with_heaviest_component(self, points, step_size, rng, pcn_move=StudentMixture.pcn_move):
    return pcn_move(
        StudentMixture(np.ones(1), self.means[:1], self.factors[:1], self.degrees[:1]), points, step_size, rng
    )


def draw_without_defensive(self, count, rng):
    return self.flow.from_latent(self.mixture.draw(count, rng))


def accept_too_often(current, proposed, log_ratio, rng, accept=walkers_module.accept):
    return accept(current, proposed, 0.7 * log_ratio, rng)


def without_hastings(*arguments, propose=user_proposal._propose_for_each):
    return propose(*arguments)[0], 0.0


NO_JACOBIAN = pcn_with_ratio(lambda latent, before, after: latent)
# Name: the kernel, and the attribute to replace.
FAULTS = {
    "screening left out of a walker's weight": (
        "screened",
        ScreenedProposal,
        "log_density",
        lambda self, points: self.proposal.log_density(points),
    ),
    "pCN move without the flow's Jacobian": ("pCN", Proposal, "pcn_move", NO_JACOBIAN),
    "the same, among independent moves": ("both", Proposal, "pcn_move", NO_JACOBIAN),
    "the same, in warm-up": ("warm-up's pCN", Proposal, "pcn_move", NO_JACOBIAN),
    "Jacobian upside down": ("pCN", Proposal, "pcn_move", pcn_with_ratio(lambda latent, old, new: latent + old - new)),
    "Jacobian of the new point only": (
        "pCN",
        Proposal,
        "pcn_move",
        pcn_with_ratio(lambda latent, old, new: latent + new),
    ),
    "pCN move taken as symmetric": ("pCN", Proposal, "pcn_move", pcn_with_ratio(lambda latent, old, new: new - old)),
    "pCN move in one component": ("pCN", StudentMixture, "pcn_move", with_heaviest_component),
    "no Jacobian of marginals": ("independent", Flow, "to_latent", jacobian_of_only("couplings")),
    "no Jacobian of couplings": ("independent", Flow, "to_latent", jacobian_of_only("marginals")),
    "no Jacobian of couplings, in emcee": ("emcee", Flow, "to_latent", jacobian_of_only("marginals")),
    "defensive component never drawn": ("independent", Proposal, "draw", draw_without_defensive),
    "defensive component not counted": ("independent", Proposal, "log_density", Proposal.log_fitted),
    "random walk that accepts too often": ("random walk", walkers_module, "accept", accept_too_often),
    "user's Hastings ratio dropped": ("user's", user_proposal, "_propose_for_each", without_hastings),
    "no Jacobian beside poles": (
        "beside poles",
        Boundaries,
        "forward",
        lambda self, u, own=Boundaries.forward: (own(self, u)[0], 0 * u, 0),
    ),
    "HMC without its test": ("HMC", hmc_kernel.Walkers, "_label_ratio", lambda self, start, *_: 100 + 0 * start[:, 0]),
    "jumps without volumes": ("HMC", Metric, "log_volume", 0.0),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_kernel_is_caught(fault, monkeypatch):
    kernel, *replacement = FAULTS[fault]
    curved_proposal()  # fitted by the sound code
    monkeypatch.setattr(*replacement)
    assert p_value_of(kernel) < BROKEN


def test_the_stand_in_for_the_pcn_move_is_sound_with_the_right_term(monkeypatch):
    monkeypatch.setattr(Proposal, "pcn_move", pcn_with_ratio(lambda latent, before, after: latent - before + after))
    assert p_value_of("pCN") > SOUND
