import numpy as np
import pytest
from scipy import stats

import mcmc_infer as mi
from mcmc_infer.workflow import replicates
from mcmc_infer.workflow.expectation import expectation
from tests.workflow import problems

X = np.array([1.0, 2, 3, 4])
Y8 = np.array([4.1, 5.3, 6.2, 4.8, 5.9, 3.7, 5.5, 4.5])


@pytest.fixture(scope="module")
def line():
    model = mi.Model({"b": mi.Normal(0, 100)}, lambda b, x: mi.Normal(b * x, 1), 2 * X, {"x": X})
    return mi.sample(model, seed=1)


def assert_follows(draws, exact):
    """The distribution function at each of its own twentieths, for draws worth at least 2,000."""
    points = np.unique(exact.ppf(np.linspace(0.05, 0.95, 19)))
    shares, due = np.mean(np.ravel(draws) <= points[:, None], axis=1), exact.cdf(points)
    assert (np.abs(shares - due) <= 4 * np.sqrt(due * (1 - due) / 2000)).all()


def test_matches_the_beta_binomial_before_and_after_the_data():
    model = mi.Model({"p": mi.Beta(5, 5)}, lambda p, n: mi.Binomial(n, p), 3, {"n": 12})
    assert_follows(mi.predict(model, seed=1).draws["y"], stats.betabinom(12, 5, 5))
    fit = mi.sample(model, seed=1)
    assert_follows(mi.predict(fit).draws["y"], stats.betabinom(12, 8, 14))
    assert_follows(mi.predict(fit, {"n": 100}).draws["y"], stats.betabinom(100, 8, 14))


def test_matches_the_negative_binomial():
    found = mi.predict(mi.sample(problems.counts(mi.Gamma(3, rate=2)), seed=1))
    assert_follows(found.element("y[0]"), stats.nbinom(12, 5 / 6))
    # The counts of one replicate share their rate.
    assert_follows(found.draws["y"].sum(axis=2), stats.nbinom(12, 5 / 8))
    assert_follows(found.expected.element("y[0]"), stats.gamma(12, scale=1 / 5))


def test_matches_the_student_t():
    model = mi.Model({"mu": mi.Flat(), "v": mi.LogFlat()}, lambda mu, v: mi.Normal(mu, variance=v), Y8)
    found = mi.predict(mi.sample(model, seed=1))
    assert_follows(found.element("y[3]"), stats.t(7, 5, Y8.std(ddof=1) * np.sqrt(1 + 1 / 8)))
    with pytest.raises(mi.ModelError, match="Flat prior of mu"):
        mi.predict(model)


def test_gives_the_curve_and_the_noise_at_new_inputs_of_any_length(line):
    found = mi.predict(line, {"x": [0.0, 10.0]})
    assert_follows(found.expected.element("y[1]"), stats.norm(20, 10 / np.sqrt(30)))
    assert_follows(found.element("y[1]"), stats.norm(20, np.sqrt(1 + 100 / 30)))
    assert not found.observed and "y[1]" in str(found)
    assert mi.predict(line, {"x": 7}).draws["y"].shape[2:] == (1,)
    assert mi.predict(line, draws=100).draws["y"].shape[0::2] == (4, 4)


def test_the_seed_is_the_fits_unless_given(line):
    first, again, other = (mi.predict(line, seed=seed).draws["y"] for seed in (None, None, 3))
    assert (first == again).all() and (first != other).all()


def test_handles_several_data_sets_with_gaps_in_data_and_inputs():
    likelihood = {"size": lambda b: mi.Normal(b, 1), "count": lambda b, x: mi.Poisson(log_rate=b * x)}
    data = {"size": [0.2, 0.6], "count": np.ma.masked_invalid([1, np.nan, 3, np.nan])}
    model = mi.Model({"b": mi.Normal(0, 1)}, likelihood, data, {"x": [1, np.nan, 2, 3]})
    found = mi.predict(mi.sample(model, seed=1))
    assert np.isnan(found.draws["count"]).all(axis=(0, 1)).tolist() == [False, True, False, False]
    assert found.statistic(np.sum, "count")[0] == 4
    assert "nan" not in str(found)
    with pytest.raises(mi.ModelError, match="size, count"):
        found.p_value(np.mean)


def test_a_check_exposes_a_misfit_and_only_that():
    fit = mi.sample(problems.normal_mean(mi.Normal(0, 10), 3 * Y8), seed=1)
    found = mi.predict(fit)
    centre = found.p_value(np.mean)
    assert found.p_value(np.std).value < 0.01
    assert abs(centre.value - stats.norm.sf(15 / 801 / 0.5)) < 4 * centre.error


def test_a_check_of_angles_does_not_depend_on_their_turn():
    angles = np.array([3.0, 3.1, 3.3, 3.4])
    tables = [
        mi.predict(mi.sample(problems.direction(angles + turn, 20.0)[0], seed=1)).table().rows
        for turn in (0, 2 * np.pi * np.array([0, 1, -1, 2]))
    ]
    assert [row[2] for row in tables[0]] == [row[2] for row in tables[1]]
    assert all(0.05 < float(row[-1]) < 0.95 for row in tables[1])


def test_predicts_the_true_values_behind_censored_data():
    model = mi.Model(
        {"rate": mi.Gamma(2, rate=1)}, lambda rate: mi.Censored(mi.Exponential(rate=rate), right=[0, 1]), [1.0, 2.0]
    )
    found = mi.predict(mi.sample(model, seed=1))
    assert_follows(found.element("y[1]"), stats.lomax(3, scale=4))
    assert (found.recorded["y"][..., 1] == np.minimum(found.draws["y"][..., 1], 2)).all()


@pytest.mark.parametrize(("side", "sign"), [("right", 1), ("left", -1)])
def test_checks_censor_the_replicates_as_the_data_were(side, sign):
    rng = np.random.default_rng(3)
    true, limits = rng.normal(size=400), rng.uniform(-1.5, 1, 400)
    data, marks = sign * np.minimum(true, limits), {side: true > limits}

    def predicted(mu):
        model = mi.Model({"mu": mi.Normal(mu, 1e-3)}, lambda mu: mi.Censored(mi.Normal(mu, 1), **marks), data)
        return mi.predict(model, draws=300, seed=1)

    right, wrong = predicted(0), predicted(-0.5 * sign)
    assert all(0.005 < right.p_value(statistic).value < 0.995 for statistic in (np.mean, np.std))
    assert abs(wrong.p_value(np.mean).value - 0.5) > 0.495
    assert np.array_equal(right.to_arviz().prior_predictive["y"], right.recorded["y"])


def test_exports_arviz_groups_that_line_up_with_the_posterior(line):
    posterior = mi.predict(line, draws=400)
    tree = posterior.to_arviz(mi.predict(line.model, seed=1), mi.predict(line, {"x": [9.0]}, draws=400))
    assert tree["posterior_predictive"]["y"].dims == ("chain", "draw", *tree["observed_data"]["y"].dims)
    assert (tree["posterior"]["b"].values * 4 == posterior.expected.element("y[3]")).all()
    assert tree["prior"]["b"].shape == tree["prior_predictive"]["y"].shape[:2] == (1, 4000)
    assert tree["predictions"]["y"].shape == (*tree["sample_stats"]["lp"].shape, 1)
    assert tree["predictions_constant_data"]["x"].values.tolist() == [9]


def test_bad_requests_name_the_mend(line):
    with pytest.raises(mi.ModelError, match="'z'"):
        mi.predict(line, {"z": [1]})
    with pytest.raises(mi.ModelError, match="must name them"):
        mi.predict(problems.normal_mean(mi.Normal(0, 1)), {"x": [1]})
    with pytest.raises(mi.ModelError, match="likelihood= and data="):
        mi.predict(problems.two_modes(mi.Normal(0, 1)))
    with pytest.raises(mi.ModelError, match="Lower draws="):
        mi.predict(line.model, draws=10**9)


@pytest.mark.parametrize("family", [mi.Poisson, lambda scale: mi.Normal(0, scale)])
def test_refuses_inputs_at_which_the_likelihood_is_undefined(family):
    model = mi.Model({"b": mi.HalfNormal(1)}, lambda b, x: family(b * x), [1, 2], {"x": [1, 2]})
    with pytest.raises(mi.ModelError, match=r"y\[1\] cannot be drawn at b="):
        mi.predict(model, {"x": [1, -1]}, seed=1)


@pytest.mark.parametrize(
    "distribution",
    [
        mi.StudentT(5, 1, 2),
        mi.LogNormal(0.3, 0.5),
        mi.HalfNormal(2),
        mi.Exponential(rate=3),
        mi.Gamma(3, rate=2),
        mi.InverseGamma(5, scale=2),
        mi.Weibull(2, scale=3),
        mi.Uniform(1, 4),
        mi.LogUniform(1, 40),
        mi.Beta(2, 5),
        mi.Binomial(7, logit=0.4),
        mi.NegativeBinomial(log_mu=1, alpha=2),
        mi.Categorical([0.2, 0.1, 0.7]),
        mi.Dirichlet([1, 2, 3]),
        mi.Multinomial(5, [0.2, 0.8]),
        mi.Mixture([0.3, 0.7], [mi.Normal(-1, 1), stats.gumbel_r(3)]),
        mi.Mixture([0.3, 0.7], [mi.Normal(-1, 1), mi.Normal(3, 1)], lower=0),
        mi.Normal([-3, 0, 30], 1, lower=0),
        mi.StudentT(4, 0, 1, upper=1),
        mi.Poisson([0.5, 3, 5000], lower=1),
    ],
    ids=repr,
)
def test_the_expected_value_is_the_mean_of_the_draws(distribution):
    draws = distribution.draw(np.random.default_rng(1), 5000)
    error = draws.std(axis=0) / np.sqrt(len(draws))
    assert (np.abs(expectation(distribution, draws.shape[1:]) - draws.mean(axis=0)) < 4 * error).all()


def test_the_expected_value_after_truncation_is_accurate_or_else_the_median():
    assert expectation(mi.Normal(1, 2, lower=0), ()) == pytest.approx(stats.truncnorm(-0.5, np.inf, 1, 2).mean(), 1e-3)
    assert expectation(mi.Poisson(2, lower=1), ()) == pytest.approx(2 / (1 - np.exp(-2)), 1e-6)
    assert expectation(mi.Cauchy(0, 3, lower=0), ()) == pytest.approx(3)


def test_a_new_input_that_only_a_prior_reads_is_refused():
    priors = {"b": mi.Normal(0, 1), "level": lambda b, size: mi.Normal(b * size, 1)}
    model = mi.Model(priors, lambda level: mi.Normal(level, 1), inputs={"size": np.arange(3.0)}, data=[0.1, 1, 2])
    fit = mi.sample(model, seed=1, draws=20)
    assert mi.predict(fit, inputs={"size": np.arange(3.0)}).draws["y"].shape[-1] == 3
    with pytest.raises(mi.ModelError, match="Only a prior reads.*dims="):
        mi.predict(fit, inputs={"size": np.ones(3)})


@pytest.mark.parametrize(
    ("likelihood", "traced"),
    [
        (lambda b, s, x: mi.StudentT(5, b[0] + b[1] * x, s), True),
        (lambda b, s, x: mi.Censored(mi.Normal(b[0] * x, s), upper=2), True),
        (lambda b, s, x: mi.MultivariateNormal(b[0] * x, cov=s * np.eye(len(x))), True),
        (lambda b, s, x: mi.Mixture([0.3, 0.7], [mi.Normal(b[0] * x, 1), mi.Normal(b[1], s)]), True),
        (lambda b, s, x: mi.Normal(x if b[0] > 0 else -x, s), False),
        (lambda b, s, x: mi.Normal(np.frombuffer(b.tobytes())[0] * x, s), False),
    ],
)
def test_replayed_predictions_equal_those_of_plain_calls(likelihood, traced, monkeypatch):
    model = mi.Model({"b": mi.Normal(0, 1, shape=2), "s": mi.HalfNormal(1)}, likelihood, np.zeros(3), {"x": [1, 2, 4]})
    values = model.draw_prior(8, np.random.default_rng(0))
    assert bool(replicates._replayed_distributions(model, values, {})) == traced
    found = [mi.predict(model, inputs, draws=300, seed=1) for inputs in (None, {"x": [0.5, 3]})]
    monkeypatch.setattr(replicates, "FEWEST_REPLAYED", np.inf)
    for replayed, inputs in zip(found, (None, {"x": [0.5, 3]}), strict=True):
        plain = mi.predict(model, inputs, draws=300, seed=1)
        np.testing.assert_allclose(replayed.draws["y"], plain.draws["y"], atol=1e-10)
        np.testing.assert_allclose(replayed.expected.draws["y"], plain.expected.draws["y"], atol=1e-10)
