import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mcmc_infer as mi
from mcmc_infer.explore.propriety.probe import probe, probe_draws
from mcmc_infer.explore.survey import survey
from mcmc_infer.model.space import Evaluation
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.target import Target
from tests.agreement import assert_mean
from tests.explore.propriety import more_kinds  # noqa: F401
from tests.explore.propriety.kinds import KINDS, build, normal, opaque, run_probe

EFFECTS = [-6, -2, 0, 4, 8]


def refusal(model):
    with pytest.raises(mi.ImproperPosteriorError) as caught:
        mi.sample(model, seed=1)
    return str(caught.value)


def separated(prior):
    x = np.array([-2, -1, 1, 2])
    return mi.Model({"b": prior}, likelihood=lambda b: mi.Bernoulli(logit=b * x), data=[0, 0, 1, 1])


def hierarchy(prior):
    priors = {"mu": mi.Flat(), "tau": prior, "theta": lambda mu, tau: mi.Normal(mu, tau, shape=5)}
    return mi.Model(priors, likelihood=lambda theta: mi.Normal(theta, 1), data=EFFECTS)


def signal(prior):
    priors = {"s": prior, "b": mi.Flat(lower=0)}
    return mi.Model(priors, likelihood=lambda s, b: mi.Poisson(np.array([s + b, 5 * b])), data=[4, 15])


def no_successes(prior):
    return mi.Model({"p": prior}, likelihood=lambda p: mi.Binomial(12, p), data=0)


def unread(prior):
    return mi.Model({"mu": mi.Flat(), "spare": prior}, likelihood=lambda mu: mi.Normal(mu, 1), data=EFFECTS)


def exact_fit(prior):
    x = np.arange(1.0, 5)
    return mi.Model(
        {"b": mi.Normal(0, 10), "sigma": prior}, likelihood=lambda b, sigma: mi.Normal(b * x, sigma), data=2 * x
    )


def own_beta(shape):
    return mi.Density(lambda p: (shape - 1) * np.log(p * (1 - p)), lower=0, upper=1)


@pytest.mark.parametrize(
    ("model", "prior", "direction"),
    [
        (separated, mi.Flat(), "b goes to inf"),
        (hierarchy, mi.LogFlat(), "tau goes to 0"),
        (signal, mi.LogFlat(), "s goes to 0"),
        (no_successes, own_beta(0), "p goes to 0"),
        (unread, mi.Flat(), "spare goes to"),
        (exact_fit, mi.HalfCauchy(1), "sigma goes to 0"),
    ],
)
def test_a_refusal_names_the_direction_and_a_prior_that_fixes_it(model, prior, direction):
    message = refusal(model(prior))
    assert direction in message
    fixed = eval(re.search(r"mi\.\w+\(.*?\)", message).group())
    assert mi.sample(model(fixed), seed=1, ess=400).converged


@pytest.mark.parametrize("combine", [np.add, np.multiply])
def test_parameters_that_enter_only_together_are_named_together(combine):
    priors = {"first": mi.Flat(), "other": mi.Flat(), "second": mi.Flat()}
    model = mi.Model(
        priors, likelihood=lambda first, other, second: mi.Normal([combine(first, second), other], 1), data=[9, 1]
    )
    message = refusal(model)
    assert "first" in message and "second" in message and "other" not in message


def test_a_flat_prior_on_the_group_scale_is_sampled():
    assert_mean(mi.sample(hierarchy(mi.Flat(lower=0)), seed=1, ess=400).draws["tau"] < 6.923136, 0.5)


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_is_refused_and_its_proper_twin_is_not(name):
    with pytest.raises(mi.ImproperPosteriorError):
        run_probe(build(name, 1, improper=True), 1)
    run_probe(build(name, 1, improper=False), 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("seed", range(10))
def test_each_kind_in_random_units_through_the_whole_survey(name, seed):
    with pytest.raises(mi.ImproperPosteriorError):
        mi.sample(build(name, seed, improper=True), seed=seed)
    target, rng = Target.of(build(name, seed, improper=False).space), np.random.default_rng(seed)
    assert survey(target, target.space.start_points(None, target.parametrisation, rng), rng).modes


@given(st.floats(0.01, 1) | st.floats(1.1, 5), st.floats(-12, 12), st.floats(-1e3, 1e3))
def test_a_power_tail_is_refused_exactly_when_it_has_no_integral(power, decade, offset):
    unit = 10**decade
    model = opaque(lambda x: -0.5 * power * np.log1p((x / unit - offset) ** 2), (offset + 1) * unit)
    if power > 1:
        run_probe(model, 1)
    else:
        with pytest.raises(mi.ImproperPosteriorError):
            run_probe(model, 1)


def test_a_density_that_peaks_below_the_smallest_float_is_not_refused():
    run_probe(opaque(lambda x: -0.5 * (np.log(x) / 30) ** 2 - np.log(x) if x > 0 else -np.inf, 1), 1)


def test_an_integer_whose_tail_does_not_decay_is_refused():
    def model(power):
        prior = mi.Poisson(3)
        return mi.Model({"n": prior}, log_prior=lambda n: -prior.log_density(n) - power * np.log1p(n))

    assert "n goes to inf" in refusal(model(1))
    run_probe(model(2), 1)


@pytest.mark.parametrize(
    "model",
    [
        mi.Model({"p": own_beta(0.01)}),
        mi.Model({"p": stats.powerlaw(0.003)}),
        mi.Model({"p": mi.Beta(1, 1)}, log_likelihood=lambda p: -0.95 * np.log1p(-p)),
        mi.Model({"x": mi.Exponential(rate=1)}, log_prior=lambda x: -0.998 * np.log(x)),
        opaque(lambda x: -0.95 * np.log(x - 1) - x if x > 1 else -np.inf, 2),
    ],
)
def test_mass_that_the_users_code_cannot_resolve_is_an_error(model):
    with pytest.raises(mi.ModelError, match="than a float can show"):
        mi.sample(model, seed=1)


@pytest.mark.parametrize(
    "model",
    [
        no_successes(mi.Jeffreys()),
        no_successes(mi.Beta(0.01, 0.01)),
        no_successes(own_beta(0.5)),
        mi.Model({"p": mi.Beta(0.01, 0.01)}, log_likelihood=lambda p: 12 * np.log(p)),
        mi.Model({"rate": mi.Gamma(0.001, rate=0.001)}, likelihood=lambda rate: mi.Poisson(rate), data=[0, 0, 0]),
        mi.Model({"rate": mi.Gamma(0.001, rate=0.001)}, log_likelihood=lambda rate: -3 * rate),
    ],
)
def test_mass_that_a_built_in_prior_keeps_is_no_error(model):
    run_probe(model, 1)


def test_overflow_that_only_the_probe_meets_is_counted_but_not_held_against_the_function():
    target = Target.of(opaque(lambda x: -0.5 * x * x if abs(x) < 25 else np.inf, 1).space)
    probe(target, Mode(np.zeros(1), 0.0, np.ones((1, 1))), np.ones(1), np.random.default_rng(1))
    assert target.ledger.failures and not target.ledger.infinite_points


def test_a_solver_is_not_sent_to_huge_values_where_the_density_falls_fast():
    seen = []

    def log_density(rate, shift):
        seen.append(max(abs(rate), abs(shift)))
        return 20 * np.log(rate) - 20 * rate - 50 * shift**2 if rate > 0 else -np.inf

    target, start = Target.of(opaque(log_density, 1, 0).space), np.array([1.0, 0.0])
    probe(target, Mode(start, -20.0, np.diag([0.22, 0.1])), start, np.random.default_rng(1))
    assert max(seen) < 1e4


@pytest.mark.parametrize("size", [2, 8, 24])
def test_an_easy_regression_costs_a_few_calls_for_each_parameter(size):
    rng = np.random.default_rng(size)
    x = rng.standard_normal((200, size))
    priors = {"b": mi.Flat(shape=size), "sigma": mi.LogFlat()}
    model = mi.Model(
        priors, likelihood=lambda b, sigma: mi.Normal(x @ b, sigma), data=x.sum(axis=1) + rng.standard_normal(200)
    )
    assert run_probe(model, 1) < 25 * (size + 1)


def curve_fit(style, rng):
    """Nonlinear least squares with a scale of noise, as users write it."""
    x = np.linspace(0, 10, 50)
    y = 5 * np.exp(-0.5 * x) + 1 + 0.2 * rng.standard_normal(50)

    def fit(*theta):
        a, k, c, sigma = np.frombuffer(np.array(theta).tobytes())
        return normal(y, a * np.exp(-k * x) + c, sigma)

    def boxed(a, k, c, sigma):
        return fit(a, k, c, sigma) if 0 < a < 20 and 0 < k < 5 and -5 < c < 5 and 0 < sigma < 3 else -np.inf

    def logarithms(a, k, c, sigma):
        inside = -3 < a < 3 and -3 < k < 2 and -50 < c < 50 and -10 < sigma < 3
        return fit(10**a, 10**k, c, np.exp(sigma)) if inside else -np.inf

    def half_open(a, k, c, sigma):
        return fit(a, k, c, sigma) + normal(np.log([a, k]), 0, 2) if min(a, k, sigma) > 0 else -np.inf

    if style == "priors":
        priors = {"a": mi.LogNormal(1, 1), "k": mi.LogNormal(0, 1), "c": mi.Normal(0, 5), "sigma": mi.HalfNormal(2)}
        return mi.Model(priors, log_likelihood=lambda a, k, c, sigma: fit(a, k, c, sigma))
    if style == "logarithms":
        return opaque(logarithms, 0.6, -0.4, 1, -1)
    return opaque(boxed if style == "boxed" else half_open, 4, 0.4, 1, 0.3)


@pytest.mark.parametrize("style", ["boxed", "logarithms", "half open", "priors"])
@pytest.mark.parametrize("seed", range(3))
def test_guards_and_a_scale_of_noise_make_no_suspects(style, seed):
    assert run_probe(curve_fit(style, np.random.default_rng(seed)), seed) < 35 * 4


def test_proper_priors_and_a_bounded_likelihood_cost_nothing():
    assert run_probe(separated(mi.Normal(0, 2.5)), 1) == 0


def many_groups(size, fault):
    """Group means beside an intercept, with a gradient written by hand."""
    y, weights = np.random.default_rng(0).standard_normal(size), np.ones(size)
    anchor = 0.0 if fault == "trap" else 1.0
    weights[size // 3] = fault != "empty"

    def differentiate(points, parametrisation, jacobian):
        residuals = weights * (y - points[:, :1] - points[:, 1:])
        terms = np.zeros((len(points), 3))
        terms[:, 1] = -0.5 * (residuals**2).sum(axis=1) - 0.5 * anchor * points[:, 0] ** 2
        return Evaluation(terms, len(points)), np.column_stack(
            [residuals.sum(axis=1) - anchor * points[:, 0], residuals]
        )

    model = mi.Model(
        {"intercept": mi.Flat(), "a": mi.Flat(shape=size)},
        log_likelihood=lambda intercept, a: (
            -0.5 * (weights * (y - intercept - a) ** 2).sum() - 0.5 * anchor * intercept**2
        ),
    )
    return model, differentiate


@pytest.mark.parametrize("size", [60, 5000])
def test_many_parameters_are_probed_by_the_gradient(size):
    for fault, culprit in [("trap", "intercept"), ("empty", f"a[{size // 3}]")]:
        model, differentiate = many_groups(size, fault)
        with pytest.raises(mi.ImproperPosteriorError, match=re.escape(culprit)):
            run_probe(model, 1, differentiate)
    model, differentiate = many_groups(size, None)
    assert run_probe(model, 1, differentiate) < 5000


def test_a_second_look_from_the_draws_finds_what_no_ray_from_the_peak_meets():
    def log_density(x, y):
        return np.logaddexp(normal(np.array([x, y]), 0, 1), -8 + normal(y, 0.37 * x + 60, 1))

    target, rng = Target.of(opaque(log_density, 0, 0).space), np.random.default_rng(1)
    draws = rng.standard_normal((200, 2))
    probe_draws(target, draws, rng)
    with pytest.raises(mi.ImproperPosteriorError):
        probe_draws(target, np.vstack([draws, [100, 97]]), rng)


@given(st.sampled_from([(2.0, np.inf), (-np.inf, -3.0), (-1.0, 4.0)]), st.floats(-10, 10))
def test_moving_boundaries_to_infinity_inverts_and_carries_its_jacobian(bounds, position):
    target = Target.of(opaque(lambda x: 0.0, 1).space).with_boundaries(np.array([bounds]))
    point = np.array([[position]])
    assert target.unconstrain(target.constrain(point)) == pytest.approx(position, abs=1e-8)
    derivative = (target.constrain(point + 1e-4)["theta"] - target.constrain(point - 1e-4)["theta"]) / 2e-4
    assert target.log_density(point)[0] == pytest.approx(np.log(derivative.item()), abs=1e-5)


def test_a_chi_square_of_the_wrong_sign_is_refused():
    assert "improper" in refusal(opaque(lambda a, b: 30 * (a - 1) ** 2 + 70 * (a + b) ** 2, 1, 0.5))
