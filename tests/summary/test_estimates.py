import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mcmc_infer.errors import ModelError
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.table import summarize
from mcmc_infer.support import Support
from tests.summary.chains import Posterior, sticky

CIRCLE = Support(-np.pi, np.pi, periodic=True)


@pytest.fixture(scope="module")
def estimates():
    rng = np.random.default_rng(0)
    draws = {"μ": rng.normal(size=(4, 500)), "b": rng.exponential(size=(4, 500, 2, 3)), "k": rng.poisson(3, (4, 500))}
    return Estimates(draws, {"b": [Support()] * 5 + [Support(0)]})


def one(draws, support=None):
    return Estimates({"x": draws}, {"x": [support]} if support else {})


def test_scalars_give_numpy_figures(estimates):
    draws = estimates.draws["μ"]
    assert isinstance(estimates.mean("μ"), float)
    assert estimates.mean("μ") == pytest.approx(draws.mean())
    assert estimates.sd("μ") == pytest.approx(draws.std(ddof=1))
    assert estimates.median("μ") == pytest.approx(np.median(draws))
    assert estimates.equal_tail("μ", 0.5) == pytest.approx(np.quantile(draws, [0.25, 0.75]))
    assert estimates.upper_limit("μ", 0.95) == pytest.approx(np.quantile(draws, 0.95))
    assert estimates.lower_limit("μ", 0.95) == pytest.approx(np.quantile(draws, 0.05))
    assert estimates.mcse("μ") == pytest.approx(2000**-0.5, rel=0.15)
    assert estimates.mcse("μ", "sd") == pytest.approx(4000**-0.5, rel=0.15)


def test_arrays_give_results_of_their_shape(estimates):
    draws = estimates.draws["b"]
    np.testing.assert_allclose(estimates.mean("b"), draws.mean(axis=(0, 1)))
    np.testing.assert_allclose(estimates.equal_tail("b"), np.quantile(draws, [0.05, 0.95], axis=(0, 1)))
    np.testing.assert_allclose(estimates.median("b[1]"), np.median(draws[:, :, 1], axis=(0, 1)))
    assert estimates.hpd("b")[1][2] == estimates.hpd("b[1, 2]")
    assert estimates.mcse("b", "equal_tail")[1][0, 2] == estimates.mcse("b[0, 2]", "equal_tail")[1]


def test_each_element_has_its_own_support(estimates):
    assert estimates.hpd("b[1, 2]")[0][0] == 0 < estimates.hpd("b[1, 1]")[0][0]
    assert estimates.flags("b[1, 2]", "hpd") == [("bound", None)]
    assert estimates.support("k").integer
    assert estimates.equal_tail("k", 0.8) == (1, 5)


def test_names_are_forgiving(estimates):
    assert estimates.element_names[:3] == ["μ", "b[0, 0]", "b[0, 1]"]
    assert estimates.mean("\N{MICRO SIGN}") == estimates.mean("μ")
    for name in ("b[1,2]", "b[ 1 , 2 ]", "b[-1, -1]"):
        np.testing.assert_array_equal(estimates.element(name), estimates.draws["b"][:, :, 1, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.mean("bb"), "Did you mean 'b'"),
        (lambda e: e.mean("b[2, 0]"), r"shape \(2, 3\)"),
        (lambda e: e.mean("k[0]"), "scalar"),
        (lambda e: e.mean(0), "string"),
        (lambda e: e.element("b"), "one element"),
        (lambda e: e.hpd("k", 95), "prob=0.95"),
        (lambda e: e.mcse("k", "mode"), "Choose from"),
        (lambda e: one(np.full((2, 9), np.nan)).median("x"), "NaN"),
    ],
)
def test_bad_requests_are_named(estimates, call, message):
    with pytest.raises(ModelError, match=message):
        call(estimates)


def test_circular_summaries_ignore_the_cut():
    angles = np.random.default_rng(1).vonmises(0, 20, (4, 1000))
    centred, across = one(angles, CIRCLE), one(angles % (2 * np.pi) - np.pi, CIRCLE)
    shift = across.mean("x") - centred.mean("x")
    assert abs(shift) == pytest.approx(np.pi)
    assert abs(centred.mean("x")) < 4 * centred.mcse("x")
    for statistic in ("median", "equal_tail", "hpd"):
        here, there = (np.ravel(getattr(estimates, statistic)("x")) for estimates in (centred, across))
        np.testing.assert_allclose(there - shift, here, atol=1e-9)
        np.testing.assert_allclose(across.mcse("x", statistic), centred.mcse("x", statistic), rtol=1e-3)


def test_uniform_angle_has_no_direction():
    estimates = one(np.random.default_rng(2).uniform(-np.pi, np.pi, (4, 1000)), CIRCLE)
    assert estimates.flags("x") == estimates.flags("x", "median") == "no direction"


def test_quantile_in_a_gap_is_flagged_with_an_error_that_spans_it():
    rng = np.random.default_rng(3)
    estimates = one(rng.normal(size=(4, 1000)) + rng.choice([-10, 10], (4, 1000)))
    assert estimates.flags("x", "median") == "gap"
    assert abs(estimates.median("x")) < 2 * estimates.mcse("x", "median")
    assert estimates.flags("x", "equal_tail") == (None, None)


@pytest.mark.parametrize(
    ("distribution", "flag"),
    [
        (stats.cauchy(), "no mean"),
        (stats.halfcauchy(), "no mean"),
        (stats.t(2), "no variance"),
        (stats.t(5), None),
        (stats.invgamma(3.5), None),
        (stats.lognorm(1), None),
        (stats.lognorm(2), None),
        (stats.laplace(), None),
        (stats.gamma(0.1), None),
    ],
    ids=["cauchy", "half-cauchy", "t2", "t5", "inverse-gamma", "lognormal", "wide-lognormal", "laplace", "gamma"],
)
def test_missing_moments_are_flagged(distribution, flag):
    posterior = Posterior(distribution)
    flags = [one(posterior.ppf(sticky(np.random.default_rng(seed), 2000))).flags("x") for seed in range(40)]
    assert flags.count(flag) >= 34


def test_bounded_tails_and_distant_modes_are_not_missing_moments():
    rng = np.random.default_rng(4)
    assert one(rng.standard_cauchy((4, 1000)), Support(-1e9, 1e9)).flags("x") is None
    assert one(rng.normal(size=(4, 1000)) + 1e3 * (rng.random((4, 1000)) < 0.005)).flags("x") is None


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-1e100, 1e100) | st.floats(-3, 3) | st.integers(-3, 3), min_size=1, max_size=60),
    st.integers(1, 4),
    st.integers(1, 400),
    st.sampled_from([Support(), Support(-1e100, 1e100), CIRCLE]),
)
def test_any_draws_can_be_summarised_without_a_warning(values, chains, length, support):
    draws = np.random.default_rng(length).choice(values, (chains, length))
    with np.errstate(all="raise", under="ignore"):
        summary = summarize(one(draws, support))
    row = summary["x"]
    assert row.equal_tail[0] <= row.median <= row.equal_tail[1]
    assert all(low <= high for low, high in row.hpd)
    assert all("nan" not in text for text in (str(summary), summary.to_latex()))


def test_means_of_an_array_survive_offsets_constants_and_overflow():
    noise = np.random.default_rng(0).normal(size=(4, 5000))
    columns = [noise, 2460000 + 1e-7 * noise, np.full_like(noise, 0.1), 1e307 * (5 + noise)]
    estimates = Estimates({"x": np.stack(columns, axis=-1).reshape(4, -1, 2, 2)})
    one_by_one = [estimates.mean(name) for name in estimates.element_names]
    assert estimates.mean("x").ravel()[1:].tolist() == one_by_one[1:]
    assert estimates.mean("x[0]") == pytest.approx(one_by_one[:2], rel=1e-12)
    estimates.draws["x"][1, 7, 0, 1] = np.nan
    with pytest.raises(ValueError, match=r"x\[0, 1\] hold 1 NaN"):
        estimates.mean("x")
