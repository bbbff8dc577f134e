import numpy as np
import pytest
from scipy import stats

import mcmc_infer as mi
from tests.workflow import problems


@pytest.mark.parametrize(
    ("prior", "decided_by", "conflict"),
    [
        (mi.Normal(0, 10), "data", False),
        (mi.Flat(), "data", False),
        (mi.Normal(5, 0.5), "both", False),
        (mi.Normal(0, 0.5), "both", True),
        (mi.Density(lambda mu: -2 * mu**2), "both", True),
        (mi.Normal(5, 0.05), "prior", False),
        (mi.Uniform(0, 1e6), "data", False),
    ],
)
def test_says_who_decides_and_whether_they_conflict(prior, decided_by, conflict):
    found = mi.sensitivity(mi.sample(problems.normal_mean(prior), seed=1))["mu"]
    assert (found.decided_by, found.conflict) == (decided_by, conflict)


def test_matches_the_normal_closed_form():
    scaling = mi.sensitivity(mi.sample(problems.normal_mean(mi.Normal(4, 1)), seed=1))
    found = scaling["mu"]
    figures = found.prior_shift, found.prior_share, found.likelihood_shift, found.likelihood_share
    for figure, exact in zip(figures, (-0.45, 0.25, 0.45, 0.75), strict=True):
        assert abs(figure.value - exact) < 4 * figure.error
    doubled = scaling.posterior(prior=2)
    assert abs(doubled.mean("mu") - (8 + 15.6) / 5) < 4 * doubled.mcse("mu")
    with pytest.raises(mi.ModelError, match="nearer to 1"):
        scaling.posterior(prior=100)


def test_sees_an_unread_parameter_and_a_bound():
    priors = {"mu": mi.Uniform(0, 4), "unread": mi.Uniform(0, 1)}
    found = mi.sensitivity(mi.sample(mi.Model(priors, lambda mu: mi.Normal(mu, 1), problems.Y3), seed=1))
    assert found["unread"].decided_by == "prior"
    assert found["mu"].at_bound and found["mu"].decided_by != "data" and "press against a bound" in str(found)


def test_leaves_the_lower_levels_of_a_hierarchy_alone():
    fit = mi.sample(problems.schools()[0], seed=1)
    found = mi.sensitivity(fit)
    expected = stats.norm(0, 10).logpdf(fit.draws["mu"]) + stats.halfcauchy(scale=5).logpdf(fit.draws["tau"])
    assert found.scaled == ["mu", "tau"]
    assert found.log_prior == pytest.approx(expected, abs=1e-4)


def test_many_groups_decide_their_mean_though_sharper_data_would_not_narrow_it():
    priors = {"mu": mi.Normal(0, 10), "theta": lambda mu: mi.Normal(mu, 1, shape=10)}
    model = mi.Model(priors, lambda theta: mi.Normal(theta, 0.05), np.linspace(0, 3, 10))
    found = mi.sensitivity(mi.sample(model, seed=1))["mu"]
    assert abs(found.likelihood_share.value) < 4 * found.likelihood_share.error
    assert found.decided_by == "data"


def scale_rate(prior, counts):
    return mi.sensitivity(mi.sample(mi.Model({"rate": prior}, lambda rate: mi.Poisson(rate), counts), seed=1))


@pytest.mark.parametrize("counts", [[1, 2, 0, 0, 0, 0], [100]])
@pytest.mark.parametrize(
    "prior",
    [
        mi.Gamma(0.001, rate=0.001),
        mi.Gamma(0.5, rate=0.001),
        mi.Gamma(1.01, rate=0.001),
        mi.Gamma(0.001, rate=0.001, lower=1e-4),
        stats.gamma(0.01, scale=1000),
        mi.InverseGamma(0.001, scale=0.001),
        mi.LogNormal(0, 10),
        mi.LogUniform(1e-4, 1e4),
        mi.LogFlat(),
        mi.Jeffreys(),
    ],
)
def test_a_vague_prior_with_a_pole_leaves_it_to_the_data(prior, counts):
    found = scale_rate(prior, counts)["rate"]
    assert (found.decided_by, found.conflict) == ("data", False)
    assert abs(found.prior_share.value) < 0.03


@pytest.mark.parametrize(
    ("prior", "counts", "decided_by", "conflict"),
    [
        (mi.Gamma(0.001, rate=0.001), [0] * 10, "prior", False),
        (mi.Gamma(0.1, rate=0.1), [0] * 10, "both", False),
        (mi.Gamma(0.1, rate=10), [5] * 10, "both", True),
    ],
)
def test_a_prior_with_a_pole_can_still_decide(prior, counts, decided_by, conflict):
    found = scale_rate(prior, counts)["rate"]
    assert (found.decided_by, found.conflict) == (decided_by, conflict)
    assert 0 <= found.prior_share.value < 1


def test_a_power_of_a_gamma_prior_with_a_pole_scales_its_rate_alone():
    doubled = scale_rate(mi.Gamma(0.2, rate=2), [1, 0, 0, 0]).posterior(prior=2)
    assert abs(doubled.mean("rate") - 1.2 / 8) < 4 * doubled.mcse("rate")


def test_poles_of_shares_are_not_scaled():
    coin = mi.Model({"p": mi.Beta(0.1, 0.1)}, lambda p: mi.Binomial(30, p), 27)
    die = mi.Model({"p": mi.Dirichlet([0.1, 0.1, 0.1])}, lambda p: mi.Multinomial(30, p), [3, 24, 3])
    for model in (coin, die):
        assert {one.decided_by for one in mi.sensitivity(mi.sample(model, seed=1)).influences.values()} == {"data"}


def test_scales_the_joint_term_too():
    model = mi.Model({"mu": mi.Flat()}, lambda mu: mi.Normal(mu, 1), [0.5, -0.5], log_prior=lambda mu: -(mu**2))
    share = mi.sensitivity(mi.sample(model, seed=1))["mu"].prior_share
    assert abs(share.value - 0.5) < 4 * share.error


def test_groups_at_a_pole_do_not_hide_that_the_data_decide_another():
    priors = {"shape": mi.Exponential(rate=1), "rate": lambda shape: mi.Gamma(shape, rate=1, shape=10)}
    model = mi.Model(priors, lambda rate: mi.Poisson(30 * rate), [22, 14] + [0] * 8)
    assert mi.sensitivity(mi.sample(model, seed=1))["rate[0]"].decided_by == "data"
