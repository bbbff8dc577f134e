import copy

import numpy as np
import pytest
from scipy import stats

import mcmc_infer as mi

MODEL = mi.Model({"a": mi.Normal(1, 1), "b": mi.Normal(0, 1, shape=2)}, inputs={"x": [1.0, 2.0, 3.0]})


@pytest.fixture(scope="module")
def shared():
    return mi.sample(MODEL, seed=1)


@pytest.fixture
def fit(shared):
    return copy.copy(shared)


def test_a_derived_quantity_gets_every_summary(fit):
    mi.derive(fit, {"a/2": lambda a: a / 2}, gap=lambda a, b: a - b[0], curve=lambda gap, x: gap * x)
    row = fit.summary()["curve[1]"]
    assert abs(row.mean - 2) < 4 * row.mcse["mean"]
    assert row.map == pytest.approx(2, abs=1e-3)
    assert (fit.draws["a/2"] == fit.draws["a"] / 2).all()
    assert "gap" in fit.groups()["posterior"]


def test_deriving_again_replaces_and_needs_no_model(fit):
    fit.model = None
    fit.derive(c=lambda a: a).derive(c=lambda a: -a)
    assert fit.mean("c") == pytest.approx(-fit.mean("a"))


def test_a_failed_derivation_leaves_the_fit_as_it_was(fit):
    with pytest.raises(mi.ModelError, match="cannot name"):
        fit.derive(fine=lambda a: a, a=lambda b: b)
    with pytest.raises(mi.ModelError, match="'c'"):
        fit.derive(fine=lambda c: c)
    assert list(fit.draws) == ["a", "b"]


def test_probability_matches_the_closed_form(fit):
    found = mi.probability(fit, lambda a, b: a > b)
    assert (np.abs(found.value - stats.norm.cdf(1 / np.sqrt(2))) < 4 * found.error).all()
    assert float(fit.probability(lambda a: 0 < a < 2)) == np.mean(np.abs(fit.draws["a"] - 1) < 1)


def test_probability_is_not_certain_when_all_draws_agree(fit):
    never, always = fit.probability(lambda a: a > 50), fit.probability(lambda a: a < 50)
    assert (never.value, always.value) == (0, 1)
    assert 2 * never.error == 2 * always.error >= 3 / fit.draws["a"].size
    assert "< 0.00" in str(never) and "> 0.99" in str(always)


def test_errors_of_probabilities_cover_for_common_and_rare_events():
    model, covered = mi.Model({"a": mi.Normal(0, 1)}), []
    for seed in range(30):
        fit = mi.sample(model, mi.Metropolis(proposal="random_walk"), seed=seed, ess=400)
        found = fit.probability(lambda a: a > np.array([0, 2, 3]))
        covered.append(np.abs(found.value - stats.norm.sf([0, 2, 3])) < 2 * found.error)
    assert np.sum(covered, axis=0).min() >= stats.binom(30, 0.95).ppf(0.001)


def test_a_statement_must_be_true_or_false(fit):
    with pytest.raises(mi.ModelError, match="true or false"):
        fit.probability(lambda a: a)
    with pytest.raises(mi.ModelError, match="NaN"):
        fit.derive(log=lambda a: np.log(a)).probability(lambda log: log > 0)


def test_an_unconverged_fit_says_so():
    assert str(mi.sample(MODEL, seed=1, draws=10).probability(lambda a: a > 1)).startswith("NOT CONVERGED")
