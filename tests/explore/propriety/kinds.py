"""Pairs of posteriors that differ in one detail: `kind(rng, unit, improper)` builds either one."""

import contextlib
from dataclasses import replace

import numpy as np
from scipy.special import expit, gammaln

import mcmc_infer as mi
from mcmc_infer.explore.failures import check_likelihood
from mcmc_infer.explore.propriety.probe import probe
from mcmc_infer.explore.search import find_modes
from mcmc_infer.target.target import Target

KINDS = {}


def kind(function):
    KINDS[function.__name__] = function
    return function


def build(name, seed, improper):
    rng = np.random.default_rng([seed, *name.encode()])
    return KINDS[name](rng, 10 ** rng.uniform(-6, 6) if seed else 1.0, improper)


class Passed(Exception):
    pass


def run_probe(model, seed, differentiate=None):
    """The first climbs and the probe, without the rest of the search. Returns the probe's calls."""
    rng, target = np.random.default_rng(seed), Target.of(model.space)
    starts = model.space.start_points(None, target.parametrisation, rng)
    target = replace(target, differentiate=differentiate).within_priors(starts)
    usable = check_likelihood(target, starts, model.has_likelihood, rng)
    if len(usable):
        model.space.check(usable, target.parametrisation)  # which finds out whether the likelihood is bounded

    spent = []

    def check(peak, origin):
        before = target.ledger.calls
        probe(target, peak, origin, rng)
        spent.append(target.ledger.calls - before)
        raise Passed

    with contextlib.suppress(Passed):
        find_modes(target, starts, rng, check)
    return spent[0]


def opaque(log_density, *initial):
    return mi.Model.from_log_density(lambda theta: log_density(*theta), initial=list(initial))


def normal(x, mu, sigma):
    return np.sum(-0.5 * ((x - mu) / sigma) ** 2 - np.log(sigma))


@kind
def separation(rng, unit, improper):
    x, y = np.array([-2, -1, 1, 2]) / unit, [0, 0, 1, 1] if improper else [0, 1, 0, 1]
    return mi.Model({"b": mi.Flat()}, likelihood=lambda b: mi.Bernoulli(logit=b * x), data=y)


@kind
def separation_under_a_wide_prior(rng, unit, improper):
    x = np.array([-2, -1, 1, 2]) / unit
    penalty = 0 if improper else 0.5 / (1e6 * unit) ** 2
    return opaque(lambda b: -np.logaddexp(0, -b * np.abs(x)).sum() - penalty * b * b, unit)


@kind
def separation_in_code_that_gives_nan(rng, unit, improper):
    x, y = np.array([-2, -1, 1, 2]) / unit, np.array([0, 0, 1, 1] if improper else [0, 1, 0, 1])
    return opaque(lambda b: np.sum(y * np.log(expit(b * x)) + (1 - y) * np.log(1 - expit(b * x))), 0.1 * unit)


@kind
def complete_separation(rng, unit, improper):
    x = np.column_stack([np.ones(60), rng.standard_normal((60, 3))])
    y = x @ [0.3, 1, -1, 0.5] + (0 if improper else 2 * rng.logistic(size=60)) > 0
    x = x / [1, unit, 1, unit]
    return mi.Model({"b": mi.Flat(shape=4)}, likelihood=lambda b: mi.Bernoulli(logit=x @ b), data=y)


@kind
def quasi_separation(rng, unit, improper):
    group, x, y = np.arange(60) % 3, rng.standard_normal(60) / unit, np.arange(60) % 2
    y[group == 0] = 0
    y[0] = not improper
    design = np.column_stack([np.ones(60), group == 1, group == 2, x])
    return mi.Model({"b": mi.Flat(shape=4)}, likelihood=lambda b: mi.Bernoulli(logit=design @ b), data=y)


@kind
def group_of_zero_counts(rng, unit, improper):
    group = np.arange(30) % 3
    y = np.where(group == 2, 0, 1 + rng.poisson(3, 30))
    y[2] = not improper
    return mi.Model({"a": mi.Flat(shape=3)}, likelihood=lambda a: mi.Poisson(log_rate=a[group] + np.log(unit)), data=y)


def effects(rng, unit):
    return unit * (np.array([-6.0, -2, 0, 4, 8]) + 0.3 * rng.standard_normal(5))


@kind
def hierarchy(rng, unit, improper):
    priors = {
        "mu": mi.Flat(),
        "tau": mi.LogFlat() if improper else mi.Flat(lower=0),
        "theta": lambda mu, tau: mi.Normal(mu, tau, shape=5),
    }
    return mi.Model(priors, likelihood=lambda theta: mi.Normal(theta, unit), data=effects(rng, unit))


@kind
def hierarchy_of_too_few_groups(rng, unit, improper):
    y = effects(rng, unit)[: 2 if improper else 3]
    priors = {"mu": mi.Flat(), "tau": mi.Flat(lower=0), "theta": lambda mu, tau: mi.Normal(mu, tau, shape=len(y))}
    return mi.Model(priors, likelihood=lambda theta: mi.Normal(theta, unit), data=y)


@kind
def centred_hierarchy(rng, unit, improper):
    y = effects(rng, unit)
    return mi.Model(
        {"mu": mi.Flat(), "tau": mi.LogFlat() if improper else mi.HalfCauchy(5 * unit), "theta": mi.Flat(shape=5)},
        log_likelihood=lambda mu, tau, theta: normal(y, theta, unit) + normal(theta, mu, tau),
    )


@kind
def centred_hierarchy_behind_a_wall(rng, unit, improper):
    y = effects(rng, unit)

    def log_density(mu, tau, *theta):
        if tau <= 0:
            return -np.inf
        return normal(y, np.array(theta), unit) + normal(np.array(theta), mu, tau) - improper * np.log(tau)

    return opaque(log_density, 0, 3 * unit, *y)


@kind
def centred_hierarchy_on_a_log_scale(rng, unit, improper):
    y = effects(rng, unit)

    def log_density(mu, log_tau, *theta):
        return (
            normal(y, np.array(theta), unit) + normal(np.array(theta), mu, np.exp(log_tau)) + (1 - improper) * log_tau
        )

    return opaque(log_density, 0, np.log(3 * unit), *y)


@kind
def signal_over_background(rng, unit, improper):
    priors = {"s": mi.LogFlat() if improper else mi.Flat(lower=0), "b": mi.Flat(lower=0)}
    data = [rng.choice([4, 40]), 15]
    return mi.Model(priors, likelihood=lambda s, b: mi.Poisson(np.array([s + b, 5 * b]) / unit), data=data)


@kind
def coin_without_successes(rng, unit, improper):
    power = 1 if improper else 0.5
    prior = mi.Density(lambda p: -power * np.log(p * (1 - p)), lower=0, upper=1)
    return mi.Model({"p": prior}, likelihood=lambda p: mi.Binomial(12, p), data=0)


@kind
def coin_without_failures_behind_walls(rng, unit, improper):
    power, n = 1 if improper else 0.5, rng.integers(2, 30)
    return opaque(lambda p: n * np.log(p) - power * np.log(p * (1 - p)) if 0 < p < 1 else -np.inf, 0.5)


@kind
def unread_parameter(rng, unit, improper):
    priors = {"mu": mi.Flat(), "spare": mi.Flat() if improper else mi.Normal(0, 1e6 * unit)}
    return mi.Model(priors, likelihood=lambda mu, spare: mi.Normal(mu, unit), data=effects(rng, unit))


@kind
def sum_of_two(rng, unit, improper):
    priors = {"a": mi.Flat(), "b": mi.Flat() if improper else mi.Normal(0, 1e6 * unit)}
    return mi.Model(priors, likelihood=lambda a, b: mi.Normal(a + b, unit), data=effects(rng, unit))


@kind
def sum_of_three(rng, unit, improper):
    y, penalty = effects(rng, unit), 0 if improper else 0.5 / (1e6 * unit) ** 2
    return opaque(lambda a, b, c: normal(y, a + 3 * b - c, unit) - penalty * (a * a + b * b + c * c), unit, unit, 0)


@kind
def product(rng, unit, improper):
    x = np.arange(1.0, 9)
    y = unit * (2 * x + rng.standard_normal(8))
    priors = {"a": mi.Flat(), "b": mi.Flat() if improper else mi.LogNormal(0, 1)}
    return mi.Model(priors, likelihood=lambda a, b: mi.Normal(a * b * x, unit), data=y)


@kind
def product_of_positives(rng, unit, improper):
    priors = {"rate": mi.Flat(lower=0), "share": mi.Uniform(0, 1) if improper else mi.Beta(3, 3)}
    return mi.Model(priors, likelihood=lambda rate, share: mi.Poisson(rate * share / unit), data=rng.poisson(20, 4))


@kind
def dummy_trap(rng, unit, improper):
    design = np.column_stack([np.ones(40), np.eye(4)[np.arange(40) % 4][:, 1 - improper :]])
    y = unit * (5 + rng.standard_normal(40))
    priors = {"b": mi.Flat(shape=design.shape[1]), "sigma": mi.LogFlat()}
    return mi.Model(priors, likelihood=lambda b, sigma: mi.Normal(design @ b, sigma), data=y)


@kind
def collinear_logistic(rng, unit, improper):
    x = rng.standard_normal((200, 2))
    third = x @ [0.3, 1.7] + (0 if improper else 1e-4 * rng.standard_normal(200))
    design, y = np.column_stack([x, third / unit]), rng.random(200) < expit(x[:, 0])
    return mi.Model({"b": mi.Flat(shape=3)}, likelihood=lambda b: mi.Bernoulli(logit=design @ b), data=y)


@kind
def exact_fit(rng, unit, improper):
    x = np.arange(1.0, 5)
    y = 2 * unit * x + (0 if improper else 1e-4 * unit * rng.standard_normal(4))
    priors = {"b": mi.Normal(0, 10 * unit), "sigma": mi.HalfCauchy(unit)}
    return mi.Model(priors, likelihood=lambda b, sigma: mi.Normal(b * x, sigma), data=y)


@kind
def exact_fit_against_the_prior(rng, unit, improper):
    x = np.arange(1.0, 5)
    y = 2 * unit * x + (0 if improper else 0.05 * unit * rng.standard_normal(4))
    priors = {"b": mi.Normal(0, 0.1 * unit), "sigma": mi.HalfCauchy(unit)}
    return mi.Model(priors, likelihood=lambda b, sigma: mi.Normal(b * x, sigma), data=y)


@kind
def exact_line_behind_a_wall(rng, unit, improper):
    x = np.arange(10.0)
    y = unit * (0.3 * x + 1.1 + (0 if improper else 0.01 * rng.standard_normal(10)))
    return opaque(lambda a, b, sigma: normal(y, a + b * x, sigma) if sigma > 0 else -np.inf, 0, 0, unit)


@kind
def too_few_observations(rng, unit, improper):
    y = effects(rng, unit)[: 2 if improper else 3]
    return mi.Model(
        {"mu": mi.Flat(), "sigma": mi.Flat(lower=0)}, likelihood=lambda mu, sigma: mi.Normal(mu, sigma), data=y
    )


@kind
def too_few_for_a_regression(rng, unit, improper):
    x = rng.standard_normal((4 if improper else 5, 3))
    y = unit * rng.standard_normal(len(x))
    return opaque(lambda a, b, c, s: normal(y, x @ [a, b, c], s) if s > 0 else -np.inf, 0, 0, 0, unit)


@kind
def power_tail(rng, unit, improper):
    power = rng.choice([0.5, 1.0]) if improper else rng.choice([1.5, 2.0])
    return opaque(lambda x: -0.5 * power * np.log1p((x / unit - 3) ** 2), unit)


@kind
def radial_tail(rng, unit, improper):
    power = 2 if improper else 3
    return mi.Model({"x": mi.Flat(shape=2)}, log_likelihood=lambda x: -0.5 * power * np.log1p(np.sum((x / unit) ** 2)))


@kind
def outlier_floor(rng, unit, improper):
    y = effects(rng, unit)
    prior = mi.Flat() if improper else mi.Flat(-1e3 * unit, 1e3 * unit)
    return mi.Model({"mu": prior}, log_likelihood=lambda mu: np.logaddexp(-0.5 * ((y - mu) / (4 * unit)) ** 2, -12))


@kind
def decay_rate(rng, unit, improper):
    t = np.linspace(0, 4, 20) / unit
    y = 3 * np.exp(-unit * t) + 0.1 * rng.standard_normal(20)
    priors = {"a": mi.Normal(0, 10), "k": mi.Flat(lower=0) if improper else mi.HalfCauchy(unit)}
    return mi.Model(priors, likelihood=lambda a, k: mi.Normal(a * np.exp(-k * t), 0.1), data=y)


@kind
def saturation_curve(rng, unit, improper):
    x = unit * np.linspace(0.2, 5, 12)
    y, top = 2 * x / (unit + x) + 0.1 * rng.standard_normal(12), np.inf if improper else 1e7 * unit
    return opaque(lambda v, k: normal(y, v * x / (k + x), 0.1) if v > 0 and 0 < k < top else -np.inf, 1, unit)


@kind
def unknown_number_of_trials(rng, unit, improper):
    y = rng.binomial(30, 0.6, 5)
    power = 0 if improper else 1

    def log_likelihood(n, p):
        n = np.floor(n)
        if n < y.max():
            return -np.inf
        return np.sum(gammaln(n + 1) - gammaln(n - y + 1) + y * np.log(p) + (n - y) * np.log1p(-p)) - power * np.log(n)

    return mi.Model({"n": mi.Flat(lower=1), "p": mi.Uniform(0, 1)}, log_likelihood=log_likelihood)


@kind
def degrees_of_freedom(rng, unit, improper):
    y = unit * rng.standard_t(3, 60)
    priors = {"nu": mi.Flat(lower=1) if improper else mi.Gamma(2, rate=0.1), "sigma": mi.LogFlat()}
    return mi.Model(priors, likelihood=lambda nu, sigma: mi.StudentT(nu, 0, sigma), data=y)


@kind
def overdispersion(rng, unit, improper):
    y = rng.negative_binomial(4, 0.4, 40)

    def log_density(mu, r):
        if mu <= 0 or r <= 0:
            return -np.inf
        terms = gammaln(y + r) - gammaln(r) + y * np.log(mu / (mu + r)) - r * np.log1p(mu / r)
        return terms.sum() - mu / 100 - (np.log(r) if improper else 2 * np.log1p(r))

    return opaque(log_density, 5, 2)


@kind
def jitter(rng, unit, improper):
    y = effects(rng, unit)
    low = -np.inf if improper else np.log(unit) - 10
    return opaque(
        lambda mu, f: normal(y, mu, np.sqrt(unit**2 + np.exp(2 * f))) if f > low else -np.inf, 0, np.log(unit)
    )


@kind
def pole_at_a_wall(rng, unit, improper):
    wall, power = unit * rng.uniform(1, 3), 1 if improper else 0.5
    return opaque(lambda x: -power * np.log(x - wall) - x / unit if x > wall else -np.inf, wall + unit)


@kind
def pole_far_below_the_peak(rng, unit, improper):
    power = 1 if improper else 0.5
    return opaque(lambda x: -power * np.log(x) - 0.5 * (x / unit - 10) ** 2 if x > 0 else -np.inf, 9 * unit)


@kind
def funnel(rng, unit, improper):
    def log_density(v, *x):
        return normal(np.array(x), 0, unit * np.exp(v / 2)) + (0 if improper else normal(v, 0, 3))

    return opaque(log_density, 0, *(unit * rng.standard_normal(3)))


@kind
def banana(rng, unit, improper):
    return opaque(
        lambda x, y: -100 * (y - (x / unit) ** 2) ** 2 - (0 if improper else (1 - x / unit) ** 2), 0.5 * unit, 0
    )


@kind
def wrong_sign(rng, unit, improper):
    y = effects(rng, unit)
    return opaque(lambda mu: (-1 if improper else 1) * normal(y, mu, unit), unit)


@kind
def penalty_for_a_wall(rng, unit, improper):
    y, top = effects(rng, unit), np.inf if improper else 20 * unit
    return opaque(lambda a, b: normal(y, a - b, unit) if 0 < a < top and 0 < b < top else -1e10, unit, unit)


@kind
def all_censored(rng, unit, improper):
    events = 0 if improper else 1
    return mi.Model({"life": mi.LogFlat()}, log_likelihood=lambda life: -events * np.log(life) - 30 * unit / life)


@kind
def vague_gamma(rng, unit, improper):
    prior = mi.LogFlat() if improper else mi.Gamma(0.001, rate=0.001 / unit)
    return mi.Model({"rate": prior}, likelihood=lambda rate: mi.Poisson(rate / unit), data=[0, 0, 0])
