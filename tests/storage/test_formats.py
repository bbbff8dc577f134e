"""Files that earlier releases wrote. They are never regenerated: a new format adds new ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mcmc_infer as mi
from tests.agreement import assert_agrees

FIXTURES = Path(__file__).parent / "fixtures"


def coin():
    return mi.Model(
        priors={"p": mi.Beta(2, 2), "a/Rs": mi.Normal(0, 1, shape=2)},
        likelihood=lambda p: mi.Bernoulli(p),
        data=[1, 0, 1, 1, 0, 1, 1, 1],
        derived={"odds": lambda p: p / (1 - p)},
    )


@pytest.mark.parametrize("name", ["fit-1.nc", "fit-2.nc", "run-1.checkpoint"])
def test_every_format_still_opens(name):
    fit = mi.load(FIXTURES / name)
    assert (fit.seed, fit.calls, fit.record.sampler["name"]) == (1, 1246, "metropolis")
    assert fit.draws["a/Rs"].shape == (2, 50, 2)
    assert fit.mean("p") == pytest.approx(0.6421334630134301, abs=1e-12)
    assert fit.map.values["p"] == pytest.approx(0.7, abs=1e-4)
    assert fit.support("p")[:2] == (0, 1)
    assert "NOT CONVERGED" in str(fit.summary())
    assert fit.record.model["priors"]["p"] == "Beta(alpha=2, beta=2)"
    assert "a/Rs[1]" in str(fit.report())
    with_model = mi.load(FIXTURES / name, coin())
    np.testing.assert_allclose(with_model.draws["odds"], fit.draws["p"] / (1 - fit.draws["p"]))
    assert with_model.to_arviz()["observed_data"]["y"].size == 8


@pytest.mark.parametrize("name", ["run-1.checkpoint", "run-2.checkpoint"])
def test_every_format_of_checkpoint_resumes_with_its_draws(name, tmp_path):
    path = shutil.copy(FIXTURES / name, tmp_path)
    before = mi.load(path).draws["p"]
    fit = mi.sample(coin(), "metropolis", checkpoint=path)
    assert before.shape == (2, 50) and np.isin(before, fit.draws["p"]).all()
    assert_agrees(fit, "p", 8 / 12)
    np.testing.assert_array_equal(mi.load(path).draws["p"], fit.draws["p"])


def test_a_beta_hierarchy_that_was_not_centred_resumes_as_it_was(tmp_path):
    model = mi.Model({"a": mi.LogNormal(2, 0.3), "p": lambda a: mi.Beta(a, a)}, lambda p: mi.Binomial(10, p), data=5)
    path = shutil.copy(FIXTURES / "beta-2.checkpoint", tmp_path)
    before = mi.load(path).draws["p"]
    fit = mi.sample(model, "metropolis", checkpoint=path)
    assert np.isin(before, fit.draws["p"]).all()
    assert_agrees(fit, "p", 0.5)


def test_a_vector_with_a_site_for_each_element_resumes_as_it_was(tmp_path):
    priors = {"m": mi.Normal(0, 1), "v": lambda m: mi.MultivariateNormal(m, cov=np.eye(2))}
    model = mi.Model(priors, lambda v: mi.Normal(v, 1), data=[1, 3])
    path = shutil.copy(FIXTURES / "vector-2.checkpoint", tmp_path)
    before = mi.load(path).draws["m"]
    fit = mi.sample(model, "metropolis", checkpoint=path)
    assert np.isin(before, fit.draws["m"]).all()
    assert_agrees(fit, "m", 1.0)


def farms():
    return mi.Model(
        {"p": mi.Beta(2, 2, dims="farm")},
        lambda p, farm: mi.Bernoulli(p[farm]),
        inputs={"farm": ["north", "south", "north"]},
        data=[1, 0, 1],
    )


@pytest.mark.parametrize("name", ["fit-3.nc", "run-3.checkpoint"])
def test_format_3_opens_with_its_labels(name):
    fit = mi.load(FIXTURES / name, farms())
    assert fit.draws["p"].shape == (2, 50, 2)
    assert fit.mean("p[north]") == pytest.approx(0.6555598833139575, abs=1e-12)


def test_format_3_resumes_with_its_draws(tmp_path):
    path = shutil.copy(FIXTURES / "run-3.checkpoint", tmp_path)
    before = mi.load(path).draws["p"]
    fit = mi.sample(farms(), "metropolis", checkpoint=path)
    assert np.isin(before, fit.draws["p"]).all()
    assert_agrees(fit, "p[north]", 4 / 6)


@pytest.mark.parametrize("sampler", ["hmc", mi.HMC(target_accept=0.8)])
def test_hmc_resumes_from_warm_up_under_the_call_that_began_it(sampler, tmp_path):
    path = shutil.copy(FIXTURES / "hmc-1.checkpoint", tmp_path)
    with pytest.raises(mi.ModelError, match="was made with sampler"):
        mi.sample(coin(), mi.HMC(target_accept=0.95), checkpoint=path)
    assert_agrees(mi.sample(coin(), sampler, checkpoint=path), "p", 8 / 12)


def simulator():
    def log_likelihood(x):
        return -0.5 * (x - 2) ** 2, 3 * x, {"side": "left" if x < 1 else "right"}

    return mi.Model(
        {"x": mi.Normal(0, 1)}, log_likelihood=log_likelihood, blobs=["thrice", "note"], labels={"x": "$x$"}
    )


@pytest.mark.parametrize("name", ["fit-4.nc", "run-4.checkpoint"])
def test_format_4_opens_with_its_blobs(name):
    fit = mi.load(FIXTURES / name)
    assert fit.mean("x") == pytest.approx(1.04870743986052, abs=1e-12)
    np.testing.assert_array_equal(fit.draws["thrice"], 3 * fit.draws["x"])
    assert [note["side"] == "left" for note in fit.draws["note"].ravel()] == list(fit.draws["x"].ravel() < 1)


def test_format_4_resumes_with_its_draws(tmp_path):
    path = shutil.copy(FIXTURES / "run-4.checkpoint", tmp_path)
    before = mi.load(path).draws["thrice"]
    fit = mi.sample(simulator(), checkpoint=path)
    assert np.isin(before, fit.draws["thrice"]).all()
    assert_agrees(fit, "x", 1.0)
