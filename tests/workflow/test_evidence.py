import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import mcmc_infer as mi
from benchmarks.evidence import PROBLEMS
from mcmc_infer.run.matching import DRAWS_COMPARED
from mcmc_infer.workflow.bridge import bridge
from tests.workflow import problems


@pytest.fixture(scope="module")
def fit():
    return mi.sample(problems.normal_mean(mi.Normal(0, 10)), seed=1)


@pytest.mark.parametrize("name", problems.KNOWN)
def test_matches_the_exact_value_with_a_learned_or_a_fitted_proposal(name):
    model, exact = problems.KNOWN[name]()
    fit = mi.sample(model, seed=1)
    learned = mi.evidence(fit)
    fit.sampler_state = {}
    for found in (learned, mi.evidence(fit)):
        assert abs(found.log_value - exact) < 4 * found.error
        assert found.error < (0.06 if name == "mass at the edge" else 0.0125)


@pytest.mark.parametrize("sampler", ["emcee", "hmc", mi.Metropolis(proposal="random_walk")])
def test_follows_any_sampler(sampler):
    model, exact = problems.regression(3)
    found = mi.evidence(mi.sample(model, sampler, seed=2, ess=800))
    assert abs(found.log_value - exact) < 4 * found.error < 0.05


def errors_in_stated_units(name, seeds, keep_proposal=True):
    model, exact = problems.KNOWN[name]()
    misses = []
    for seed in seeds:
        fit = mi.sample(model, seed=seed)
        fit.sampler_state = fit.sampler_state if keep_proposal else {}
        found = mi.evidence(fit)
        misses.append((found.log_value - exact, found.error))
    misses, errors = np.transpose(misses)
    return misses, misses / errors


def test_errors_are_neither_small_nor_padded():
    _, scores = errors_in_stated_units("counts", range(20))
    assert 0.001 < stats.chi2(20).cdf(np.square(scores).sum()) < 0.999


@pytest.mark.slow
@pytest.mark.parametrize("name", problems.TEXTBOOK)
def test_is_within_a_twentieth_and_two_errors_cover_over_a_hundred_seeds(name):
    misses, scores = errors_in_stated_units(name, range(100))
    print(f"{name}: worst miss {np.abs(misses).max():.3f}, covered {np.mean(np.abs(scores) < 2):.0%}")
    assert np.abs(misses).max() < 0.05
    assert np.mean(np.abs(scores) < 2) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", [*problems.AWKWARD, "two modes", "regression of 30"])
def test_a_proposal_fitted_to_the_draws_leaves_no_bias(name):
    _, scores = errors_in_stated_units(name, range(25), keep_proposal=False)
    print(f"{name}: mean score {scores.mean():.2f}, sd {scores.std():.2f}")
    assert abs(scores.mean()) < 3.5 / 5
    assert np.square(scores).sum() < stats.chi2(25).ppf(0.9995)


def test_bridge_error_counts_autocorrelation_even_under_a_proposal_that_is_too_narrow():
    rng, scores = np.random.default_rng(1), []
    for _ in range(100):
        chains = signal.lfilter([math.sqrt(1 - 0.9**2)], [1, -0.9], rng.standard_normal((4, 1100)))[:, 100:]
        held, offered = (-(x**2) / 2 + x**2 / (2 * 0.4**2) + math.log(0.4) for x in (chains, rng.normal(0, 0.4, 4000)))
        found = bridge(held, offered)
        scores.append(found.value / found.error)
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.25


@given(st.floats(-1e6, 1e6))
def test_bridge_moves_with_the_constant(offset):
    rng = np.random.default_rng(0)
    held, offered = rng.normal(0.125, 0.5, (2, 200)), rng.normal(-0.125, 0.5, 300)
    moved, plain = bridge(held + offset, offered + offset), bridge(held, offered)
    assert moved[:2] == pytest.approx((plain.value + offset, plain.error), abs=1e-5)


def test_counts_its_calls_and_spends_them_as_asked():
    calls = []

    def log_likelihood(mu):
        calls.append(mu)
        return -(float(mu) ** 2)

    fit = mi.sample(mi.Model({"mu": mi.Normal(0, 1)}, log_likelihood=log_likelihood), seed=1)
    calls.clear()
    assert mi.evidence(fit).calls == len(calls) < fit.calls / 2
    assert mi.evidence(fit, error=1e-4, max_calls=300).calls == 300
    fine = mi.evidence(fit, error=0.002, max_calls=1e5)
    assert fine.error <= 0.002
    assert abs(fine.log_value + math.log(3) / 2) < 4 * fine.error


def test_the_seed_is_the_fits_unless_given(fit):
    assert mi.evidence(fit, error=1e-3) == mi.evidence(fit, error=1e-3) != mi.evidence(fit, error=1e-3, seed=5)
    assert "log evidence  -6.8" in str(mi.evidence(fit))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (problems.normal_mean(mi.Flat()), "Flat prior of mu"),
        (problems.counts(mi.LogFlat()), "LogFlat prior of rate"),
        (problems.counts(mi.Jeffreys()), "cannot be normalised"),
        (problems.counts(mi.Density(lambda x: -np.log1p(x), lower=0)), "cannot be normalised"),
        (
            mi.Model({"x": mi.Flat(0)}, lambda x: mi.Normal(x, 1), 1.0, log_prior=lambda x: x / 9),
            "cannot be normalised",
        ),
        (mi.Model.from_log_density(lambda x: -x @ x, [0.0]), "log_prior="),
    ],
)
def test_refuses_a_prior_that_is_improper_or_unknown(model, reason):
    with pytest.raises(mi.ModelError, match=reason):
        mi.evidence(mi.sample(model, seed=1, draws=20))


def inclination(prior):
    return mi.Model({"i": prior, "other": mi.Normal(0, 1)}, lambda i: mi.Normal(np.cos(i), 0.2), data=0.3)


UNNORMALISED = {
    "sine": (
        inclination(mi.Density(lambda i: np.log(np.sin(i)), 0, np.pi)),
        math.log(np.diff(stats.norm(0.3, 0.2).cdf([-1, 1]))[0] / 2),
    ),
    "bounded flat": (mi.Model({"x": mi.Flat(0, 10)}, lambda x: mi.Normal(x, 0.5), data=5.0), -math.log(10)),
    "Jeffreys": (
        mi.Model({"p": mi.Jeffreys()}, lambda p: mi.Binomial(10, p), data=3),
        stats.betabinom.logpmf(3, 10, 0.5, 0.5),
    ),
    "constraint": (
        mi.Model(
            {"a": mi.Uniform(0, 1), "b": mi.Uniform(0, 1)},
            log_likelihood=lambda a, b: np.log(b),
            log_prior=lambda a, b: 0.0 if a < b else -np.inf,
        ),
        math.log(2 / 3),
    ),
    "hierarchy": (
        mi.Model(
            {"m": mi.Normal(0, 1), "x": lambda m: mi.Density(lambda x: 7 - (x - m) ** 2 / 2)},
            lambda x: mi.Normal(x, 1),
            data=1.0,
        ),
        stats.norm(0, 3**0.5).logpdf(1),
    ),
}


@pytest.mark.parametrize("name", UNNORMALISED)
def test_normalises_a_proper_prior(name):
    model, exact = UNNORMALISED[name]
    found = mi.evidence(mi.sample(model, seed=1, ess=1000))
    assert abs(found.log_value - exact) < 4 * found.error < 0.06


def test_normalises_the_prior_inside_a_log_density():
    def log_prior(theta):
        return 0.0 if -5 < theta[0] < 5 and 0 < theta[1] < 2 else -np.inf

    model = mi.Model.from_log_density(lambda t: log_prior(t) - 2 * t[0] ** 2, [0.0, 1.0], ["a", "b"])
    fit = mi.sample(model, seed=1, ess=1000)
    found = mi.evidence(fit, log_prior=log_prior)
    assert abs(found.log_value - math.log(math.sqrt(math.pi / 2) / 10)) < 4 * found.error < 0.05
    with pytest.raises(mi.ModelError, match="not the prior in this fit"):
        mi.evidence(fit, log_prior=lambda theta: log_prior(theta + 1))
    with pytest.raises(mi.ModelError, match="no evidence"):
        mi.evidence(fit, log_prior=lambda theta: 0.0 if 0 < theta[1] < 2 else -np.inf)


@pytest.mark.slow
@pytest.mark.parametrize("ess", [400, 2000])
@pytest.mark.parametrize("name", ["logistic-2", "banana-2", "regression-4"])
def test_errors_cover_for_an_opaque_likelihood(name, ess):
    problem, scores = PROBLEMS[name](), []
    model = mi.Model({"x": mi.Normal(0, problem.width, shape=problem.dimension)}, log_likelihood=problem.log_likelihood)
    for seed in range(15):
        found = mi.evidence(mi.sample(model, seed=seed, ess=ess))
        scores.append((found.log_value - problem.exact) / found.error)
    print(
        f"{name}, ess {ess}: mean {np.mean(scores):.2f}, sd {np.std(scores):.2f}, beyond 2: {sum(np.abs(scores) > 2)}"
    )
    assert np.square(scores).sum() < stats.chi2(15).ppf(0.9995)


def test_the_runs_own_proposals_are_enough(fit):
    assert mi.evidence(fit).calls == DRAWS_COMPARED


def test_refuses_an_unconverged_fit():
    with pytest.raises(mi.ConvergenceError, match="did not converge"):
        mi.evidence(mi.sample(problems.normal_mean(mi.Normal(0, 10)), seed=1, draws=20))


def test_refuses_a_proposal_that_misses_the_posterior(monkeypatch):
    fit = mi.sample(problems.normal_mean(mi.Normal(0, 10)), seed=1)
    monkeypatch.setattr("mcmc_infer.workflow.marginal_likelihood.GOOD_SPREAD", math.inf)
    del fit.sampler_state["log_weights"]
    for key in ("body_means", "guard_means"):
        fit.sampler_state[key] = fit.sampler_state[key] + 300
    with pytest.raises(mi.ConvergenceError, match="barely overlaps"):
        mi.evidence(fit)


def test_refuses_a_likelihood_whose_data_have_changed():
    y = np.array(problems.Y3)
    fit = mi.sample(mi.Model({"mu": mi.Normal(0, 10)}, log_likelihood=lambda mu: -((y - mu) ** 2) / 2), seed=1)
    y[0] = 0.0
    with pytest.raises(mi.ModelError, match="has changed"):
        mi.evidence(fit)


def test_bad_requests_name_the_mend(fit):
    for options, words in [({"error": 0}, "such as 0.01"), ({"max_calls": 5}, "at least 100"), ({"seed": -1}, "seed")]:
        with pytest.raises(mi.ModelError, match=words):
            mi.evidence(fit, **options)
    with pytest.raises(mi.ModelError, match=r"sample\(model\)"):
        mi.evidence(fit.model)


def test_is_the_same_from_a_file_and_on_a_pool(tmp_path):
    model, _ = problems.schools()
    fit = mi.sample(model, seed=1, ess=500)
    fit.save(tmp_path / "fit.nc")
    with ThreadPoolExecutor(2) as pool:
        assert mi.evidence(mi.load(tmp_path / "fit.nc", model), workers=pool) == mi.evidence(fit)
    with pytest.raises(mi.ModelError, match=r"load\(path, model\)"):
        mi.evidence(mi.load(tmp_path / "fit.nc"))


def test_a_beta_hierarchy_whose_draws_round_to_a_bound():
    priors = {"k": mi.LogNormal(-4, 0.1), "p": lambda k: mi.Beta(k, k)}
    fit = mi.sample(mi.Model(priors, lambda p: mi.Binomial(10, p), data=10), seed=1)
    assert np.mean(fit.draws["p"] > 1 - 1e-15) > 0.3
    z = np.linspace(-6, 6, 200)
    exact = np.average(stats.betabinom.pmf(10, 10, *[np.exp(-4 + 0.1 * z)] * 2), weights=stats.norm.pdf(z))
    found = mi.evidence(fit)
    assert abs(found.log_value - np.log(exact)) < 4 * found.error < 0.2


def test_the_whole_circle_counts_when_the_first_peak_proves_a_minor_one():
    def log_likelihood(x, angle):
        minor = mi.Normal(-1, 0.5).log_density(x) + mi.VonMises(3, 4).log_density(angle) - 20
        return np.logaddexp(minor, mi.Normal(1, 0.01).log_density(x) + mi.VonMises(0, 2000).log_density(angle))

    priors = {"x": mi.Uniform(-2, 2), "angle": mi.Uniform(0, 2 * np.pi, periodic=True)}
    model = mi.Model(priors, log_likelihood=log_likelihood)
    for seed in range(5):
        fit = mi.sample(model, seed=seed, initial={"x": -1, "angle": 3})
        found = mi.evidence(fit)
        assert abs(found.log_value + math.log(8 * np.pi)) < 4 * found.error
        assert np.cos(fit.parametrisation["angle"]) > 0.9


def test_a_prior_that_takes_no_batch_is_named():
    model = mi.Model.from_log_density(lambda x: -np.sum(x**2, axis=1), [0.1, 0.1], vectorized=True)
    with pytest.raises(mi.ModelError, match="log_prior must take .* a batch"):
        mi.evidence(mi.sample(model, seed=1, ess=400), log_prior=lambda x: 0.0 if abs(x[0]) < 5 else -np.inf)
