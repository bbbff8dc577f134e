import subprocess
import sys

import numpy as np
import pytest
from arviz_stats.base import array_stats

import mcmc_infer as mi
from tests.agreement import assert_agrees, prior_only

SAMPLERS = ["metropolis", "emcee"]


def regression():
    x = np.linspace(0, 1, 20)
    return mi.Model(
        {"b": mi.Normal(0, 10, shape=2), "sigma": mi.HalfNormal(1)},
        likelihood=lambda b, sigma: mi.Normal(b[0] + b[1] * x, sigma),
        data=1 + 2 * x + 0.3 * np.sin(40 * x),
        derived={"end": lambda b: b[0] + b[1]},
    )


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_run_stops_soon_after_arviz_would_call_it_precise_enough(sampler):
    fit = mi.sample(regression(), sampler, seed=1, ess=1500)
    chains = np.array([fit.element(name) for name in ("b[0]", "b[1]", "sigma")])
    least = min(array_stats.ess(chains).min(), array_stats.ess(chains, method="tail", prob=(0.05, 0.95)).min())
    assert 1500 <= least < 3000
    assert array_stats.rhat(chains).max() <= 1.01
    assert fit.converged
    assert fit.draws["end"] == pytest.approx(fit.draws["b"].sum(axis=2))


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(("chains", "draws"), [(1, 1001), (3, 7), (4, 1)])
def test_a_fixed_length_is_exact_and_a_short_one_says_so(sampler, chains, draws):
    fit = mi.sample(regression(), sampler, seed=1, chains=chains, draws=draws)
    assert fit.draws["b"].shape == (chains, draws, 2)
    if draws < 100:
        assert not fit.converged
        assert str(fit.summary()).startswith("NOT CONVERGED")


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_seed_fixes_every_bit_and_leaves_global_state_alone(sampler):
    np.random.seed(1)  # noqa: NPY002
    first = mi.sample(regression(), sampler, ess=200)
    assert np.random.random() == np.random.RandomState(1).random()  # noqa: NPY002
    again, other = (mi.sample(regression(), sampler, seed=seed, ess=200) for seed in (first.seed, None))
    assert np.array_equal(first.draws["b"], again.draws["b"])
    assert first.draws["b"][0, 0, 0] != other.draws["b"][0, 0, 0]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_calls_counts_every_evaluation(sampler):
    seen = []

    def log_likelihood(x):
        seen.append(x)
        return 2 * np.log(x) - x

    fit = mi.sample(mi.Model({"x": mi.Flat(lower=0)}, log_likelihood=log_likelihood), sampler, seed=1)
    fit.summary(), fit.to_arviz(), fit.report()
    assert fit.calls == len(seen)
    assert min(x for x in seen if isinstance(x, float)) > 0
    assert_agrees(fit, "x", 3)
    assert_agrees(fit, "x", 2.674060, "median")


@pytest.mark.parametrize(("max_calls", "has_draws"), [(5, False), (300, False), (20_000, True)])
def test_max_calls_is_never_passed_and_keeps_the_draws(max_calls, has_draws):
    with pytest.raises(mi.ConvergenceError, match="max_calls") as caught:
        mi.sample(regression(), seed=1, ess=50_000, max_calls=max_calls)
    fit = caught.value.fit
    assert fit.calls <= max_calls
    assert not fit.converged
    assert (fit.draws["sigma"].size > 0) == has_draws


def test_a_sampler_that_cannot_cross_between_modes_is_not_believed():
    model = prior_only(x=mi.Mixture([0.5, 0.5], [mi.Normal(-100, 1), mi.Normal(100, 1)]))
    with pytest.raises(mi.ConvergenceError, match=r"\(x\)") as caught:
        mi.sample(model, mi.Metropolis("random_walk"), seed=1, ess=400)
    assert caught.value.fit.draws["x"].size


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sampler": "nuts"}, '"metropolis"'),
        ({"ess": 0}, "effective draws"),
        ({"draws": 10.5}, "draws must be"),
        ({"chains": 0}, "chains must be"),
        ({"seed": -1}, "seed is"),
        ({"initial": {"sigma": -1}}, "sigma"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(mi.ModelError, match=message):
        mi.sample(regression(), **arguments)


def test_the_bar_shows_only_when_asked_or_watched(capsys):
    mi.sample(regression(), seed=1, ess=100)
    assert capsys.readouterr() == ("", "")
    fit = mi.sample(regression(), seed=1, ess=100, progress=True)
    last = capsys.readouterr().err.split("\r")[-1]
    assert last.startswith("100%") and f"done, {fit.calls:,} calls" in last


def test_a_small_model_reaches_its_summary_without_heavy_imports():
    script = """
import sys, mcmc_infer as mi
model = mi.Model({"p": mi.Beta(2, 2)}, likelihood=lambda p: mi.Bernoulli(p), data=[1, 0, 1])
str(mi.sample(model, seed=1).summary())
print(*{"arviz", "emcee", "jax", "matplotlib", "pandas", "scipy", "llvmlite", "xarray"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"
