"""More pairs of posteriors, from applied models. They join `KINDS` on import."""

import numpy as np
from scipy import stats
from scipy.special import expit, gammaln, log_ndtr

import mcmc_infer as mi
from tests.explore.propriety.kinds import kind, normal, opaque


@kind
def probit_with_offset_predictor(rng, unit, improper):
    x = unit * (2000 + np.arange(20.0))
    sign = np.where(np.arange(20) < 9, -1, 1)
    sign[[3, 14]] *= 1 if improper else -1
    return opaque(lambda a, b: log_ndtr(sign * (a + b * x)).sum(), 0, 0)


@kind
def softmax_without_a_reference(rng, unit, improper):
    y = rng.permutation(np.arange(40) % 4)
    reference = [] if improper else [0.0]
    priors = {"z": mi.Flat(shape=4 - len(reference))}
    return mi.Model(priors, likelihood=lambda z: mi.Categorical(logit=np.append(z / unit, reference)), data=y)


@kind
def undefeated_team(rng, unit, improper):
    games = np.array([(0, 1), (1, 0), (1, 2), (2, 1), (0, 2), (3, 0), (3, 1), (3, 2), (3, 1) if improper else (1, 3)])

    def log_likelihood(skill):
        skill = np.append(0.0, skill / unit)
        return -np.logaddexp(0, skill[games[:, 1]] - skill[games[:, 0]])

    return mi.Model({"skill": mi.Flat(shape=3)}, log_likelihood=log_likelihood)


@kind
def position_of_a_line(rng, unit, improper):
    x = unit * np.linspace(-5, 5, 40)
    y = 2 * np.exp(-0.5 * (x / unit) ** 2) + 0.2 * rng.standard_normal(40)
    edge = np.inf if improper else 5 * unit

    def log_density(height, centre):
        inside = 0 < height < 10 and abs(centre) < edge
        return normal(y, height * np.exp(-0.5 * ((x - centre) / unit) ** 2), 0.2) if inside else -np.inf

    return opaque(log_density, 1, 0.3 * unit)


@kind
def mixture_with_a_flat_mean(rng, unit, improper):
    y = unit * (rng.standard_normal(40) + 5 * (np.arange(40) % 2))
    priors = {"mu": mi.Flat(shape=2) if improper else mi.Normal(0, 100 * unit, shape=2), "w": mi.Beta(2, 2)}
    return mi.Model(priors, likelihood=lambda mu, w: mi.Mixture([w, 1 - w], [mi.Normal(m, unit) for m in mu]), data=y)


@kind
def two_variances_that_add(rng, unit, improper):
    y = unit * rng.standard_normal(30)
    priors = {"u": mi.LogFlat() if improper else mi.Flat(lower=0), "v": mi.Flat(lower=0)}
    return mi.Model(priors, likelihood=lambda u, v: mi.Normal(0, variance=u + v), data=y)


@kind
def ratio(rng, unit, improper):
    y = unit * (3 + 0.2 * rng.standard_normal(10))
    priors = {
        "distance": mi.LogFlat() if improper else mi.Flat(lower=0),
        "time": mi.LogFlat() if improper else mi.LogUniform(1e-6, 1e6),
    }
    return mi.Model(priors, likelihood=lambda distance, time: mi.Normal(distance / time, 0.2 * unit), data=y)


@kind
def beta_binomial_concentration(rng, unit, improper):
    y = rng.binomial(20, rng.beta(2, 6, 30))

    def log_density(a, b):
        if a <= 0 or b <= 0:
            return -np.inf
        terms = gammaln(a + y) + gammaln(b + 20 - y) - gammaln(a + b + 20) - gammaln(a) - gammaln(b) + gammaln(a + b)
        return terms.sum() - (0 if improper else 2.5 * np.log(a + b))

    return opaque(log_density, 1, 1)


@kind
def correlation_of_collinear_data(rng, unit, improper):
    x = rng.standard_normal(6)
    data = unit * np.column_stack([x, x + (0 if improper else 0.01 * rng.standard_normal(6))])

    def likelihood(rho):
        return mi.MultivariateNormal(np.zeros(2), cov=unit**2 * np.array([[1, rho], [rho, 1]]))

    return mi.Model({"rho": mi.Uniform(-1, 1)}, likelihood=likelihood, data=data)


@kind
def weibull_of_tied_times(rng, unit, improper):
    t = unit * (np.full(4, 2.0) if improper else np.array([1.5, 2, 2, 2.6]))
    priors = {"k": mi.HalfCauchy(2), "scale": mi.LogNormal(np.log(unit), 2)}
    return mi.Model(priors, log_likelihood=lambda k, scale: stats.weibull_min.logpdf(t, k, scale=scale))


@kind
def identical_values_under_laplace_errors(rng, unit, improper):
    y = unit * (np.full(5, 1.7) + (0 if improper else 0.01 * rng.standard_normal(5)))
    priors = {"mu": mi.Normal(0, 10 * unit), "b": mi.Exponential(scale=unit)}
    return mi.Model(priors, likelihood=lambda mu, b: mi.Laplace(mu, b), data=y)


@kind
def length_scale_of_a_process(rng, unit, improper):
    x = unit * np.linspace(0, 6, 12)
    y, squares = np.sin(x / unit) + 0.2 * rng.standard_normal(12), (x[:, None] - x) ** 2

    def likelihood(length):
        return mi.MultivariateNormal(np.zeros(12), cov=np.exp(-squares / (2 * length**2)) + 0.04 * np.eye(12))

    return mi.Model(
        {"length": mi.LogFlat() if improper else mi.InverseGamma(2, scale=unit)}, likelihood=likelihood, data=y
    )


@kind
def random_intercepts_for_counts(rng, unit, improper):
    group = np.arange(36) % 6
    y = rng.poisson(np.exp(1.5 + rng.standard_normal(6))[group])
    priors = {
        "mu": mi.Flat(),
        "variance": mi.LogFlat() if improper else mi.InverseGamma(0.001, scale=0.001),
        "a": lambda mu, variance: mi.Normal(mu, variance=variance, shape=6),
    }
    return mi.Model(priors, likelihood=lambda a: mi.Poisson(log_rate=a[group] + np.log(unit)), data=y)


@kind
def random_walk_without_a_level(rng, unit, improper):
    changes = unit * rng.standard_normal(14)

    def log_prior(level):
        return normal(np.diff(level), 0, unit) + (0 if improper else normal(level[0], 0, 1e3 * unit))

    priors = {"level": mi.Flat(shape=15)}
    return mi.Model(priors, log_prior=log_prior, likelihood=lambda level: mi.Normal(np.diff(level), unit), data=changes)


@kind
def ordered_cut_points_with_an_empty_class(rng, unit, improper):
    counts = np.array([7, 12, 9, 0 if improper else 2])

    def likelihood(cuts):
        return mi.Multinomial(counts.sum(), np.diff(expit(cuts / unit), prepend=0, append=1))

    return mi.Model({"cuts": mi.Flat(shape=3, ordered=True)}, likelihood=likelihood, data=counts)


@kind
def amplitude_and_phase(rng, unit, improper):
    t = np.linspace(0, 10, 25)
    y = unit * (2 * np.sin(t + 1) + rng.standard_normal(25))
    priors = {
        "amplitude": mi.LogFlat() if improper else mi.Flat(lower=0),
        "phase": mi.Uniform(0, 2 * np.pi, periodic=True),
    }
    return mi.Model(priors, likelihood=lambda amplitude, phase: mi.Normal(amplitude * np.sin(t + phase), unit), data=y)


@kind
def too_few_observations_on_a_log_scale(rng, unit, improper):
    y = unit * rng.standard_normal(2 if improper else 3)
    return opaque(lambda mu, log_sigma: normal(y, mu, np.exp(log_sigma)) + log_sigma, 0, np.log(unit))


@kind
def very_wide_lognormal(rng, unit, improper):
    spread = np.inf if improper else 30
    return opaque(lambda x: -0.5 * (np.log(x / unit) / spread) ** 2 - np.log(x) if x > 0 else -np.inf, unit)


@kind
def aliased_interaction(rng, unit, improper):
    row, column = np.arange(36) % 3, np.arange(36) // 3 % 3
    column = np.where((row == 2) & (column == 2) & improper, 1, column)
    design = np.array([np.kron([1, r == 1, r == 2], [1, c == 1, c == 2]) for r, c in zip(row, column, strict=True)])
    design = design @ np.linalg.qr(rng.standard_normal((9, 9)))[0]
    priors = {"b": mi.Flat(shape=9), "sigma": mi.HalfCauchy(unit)}
    y = unit * (3 + rng.standard_normal(36))
    return mi.Model(priors, likelihood=lambda b, sigma: mi.Normal(design @ b, sigma), data=y)


@kind
def amplitude_and_start_of_a_growth_curve(rng, unit, improper):
    t = np.linspace(0, 3, 15)
    y = 2 * np.exp(0.5 * t) + 0.2 * rng.standard_normal(15)
    priors = {"a": mi.Flat(lower=0), "start": mi.Flat() if improper else mi.Normal(0, unit)}
    return mi.Model(priors, likelihood=lambda a, start: mi.Normal(a * np.exp(0.5 * (t - start / unit)), 0.2), data=y)


@kind
def midpoint_of_a_dose_curve(rng, unit, improper):
    x = np.linspace(-3, 3, 20)
    y = expit(2 * x) + 0.05 * rng.standard_normal(20)
    priors = {"mid": mi.Flat() if improper else mi.Cauchy(0, unit), "slope": mi.LogNormal(0, 1)}
    return mi.Model(priors, likelihood=lambda mid, slope: mi.Normal(expit(slope * (x - mid / unit)), 0.05), data=y)


@kind
def upper_end_of_a_uniform(rng, unit, improper):
    y = unit * rng.random(1 if improper else 2)
    return opaque(lambda top: -len(y) * np.log(top) if top > y.max() else -np.inf, 2 * unit)


@kind
def both_ends_of_a_uniform(rng, unit, improper):
    y = unit * (5 + rng.random(2 if improper else 3))

    def log_density(low, high):
        return -len(y) * np.log(high - low) if low < y.min() and high > y.max() else -np.inf

    return opaque(log_density, 4 * unit, 7 * unit)


@kind
def cauchy_data_with_ties(rng, unit, improper):
    y = unit * np.array([1.3, 1.3, 1.3, 1.3, 2.0] if improper else [1.3, 1.3, 0.4, 3.1, 2.0])
    return mi.Model({"mu": mi.Flat(), "s": mi.LogFlat()}, likelihood=lambda mu, s: mi.Cauchy(mu, s), data=y)


@kind
def occupancy_and_detection(rng, unit, improper):
    seen = rng.binomial(4, 0.5, 50) * (rng.random(50) < 0.6)

    def log_likelihood(present, p):
        share = expit(present / unit)
        return np.log(share * stats.binom.pmf(seen, 4, p) + (1 - share) * (seen == 0))

    priors = {"present": mi.Flat() if improper else mi.StudentT(1, 0, unit), "p": mi.Beta(1, 1)}
    return mi.Model(priors, log_likelihood=log_likelihood)


@kind
def instrumental_variable(rng, unit, improper):
    z = rng.standard_normal(30)
    x = z + rng.standard_normal(30)
    y = unit * (0.5 * z + rng.standard_normal(30))
    priors = {"effect": mi.Flat() if improper else mi.Normal(0, 1e3 * unit), "strength": mi.Flat()}
    return mi.Model(
        priors,
        log_likelihood=lambda effect, strength: normal(x, strength * z, 1) + normal(y, effect * strength * z, unit),
    )


@kind
def factor_loadings(rng, unit, improper):
    y = unit * (np.outer([1, 2, -1], [2, 1]) + 0.3 * rng.standard_normal((3, 2)))
    priors = {"u": mi.Flat(shape=3) if improper else mi.Normal(0, 1, shape=3)}
    priors["v"] = mi.Flat(shape=2) if improper else mi.Normal(0, 5 * unit, shape=2)
    return mi.Model(priors, likelihood=lambda u, v: mi.Normal(np.outer(u, v), 0.3 * unit), data=y)


@kind
def precision_of_a_hierarchy(rng, unit, improper):
    y = unit * 3 * rng.standard_normal(8)
    priors = {
        "precision": mi.LogFlat() if improper else mi.Gamma(0.001, rate=0.001 * unit**2),
        "theta": lambda precision: mi.Normal(0, variance=1 / precision, shape=8),
    }
    return mi.Model(priors, likelihood=lambda theta: mi.Normal(theta, unit), data=y)


@kind
def observation_noise_beside_latent_values(rng, unit, improper):
    y = unit * 3 * rng.standard_normal(6)
    priors = {"sigma": mi.LogFlat() if improper else mi.HalfNormal(5 * unit), "x": mi.Normal(0, unit, shape=6)}
    return mi.Model(priors, likelihood=lambda x, sigma: mi.Normal(x, sigma), data=y)


@kind
def upper_limits_only(rng, unit, improper):
    limits = unit * rng.uniform(1, 3, 5)
    low = -np.inf if improper else -30
    return opaque(lambda f: log_ndtr(3 * (limits / unit - 10**f / unit)).sum() if f > low else -np.inf, np.log10(unit))


@kind
def concentration_of_one_direction(rng, unit, improper):
    angles = np.array([1.0, 1.0] if improper else [1.0, 1.4])
    priors = {
        "mu": mi.Uniform(-np.pi, np.pi, periodic=True),
        "kappa": mi.Flat(lower=0) if improper else mi.HalfCauchy(1),
    }
    return mi.Model(priors, likelihood=lambda mu, kappa: mi.VonMises(mu, kappa), data=angles)


@kind
def stationary_variance_at_a_unit_root(rng, unit, improper):
    y = unit * np.cumsum(rng.standard_normal(20))
    priors = {"mean": mi.Flat() if improper else mi.Normal(0, 100 * unit), "phi": mi.Uniform(-1, 1)}
    return mi.Model(priors, likelihood=lambda mean, phi: mi.Normal(mean + phi * (y[:-1] - mean), unit), data=y[1:])


@kind
def proportional_hazards_with_monotone_likelihood(rng, unit, improper):
    x = np.column_stack([np.sort(rng.standard_normal(12))[::-1] / unit, rng.standard_normal(12)])
    x = x if improper else rng.permutation(x)

    def log_density(*b):
        risk = np.exp(x @ b)
        return np.sum(np.log(risk / np.cumsum(risk[::-1])[::-1]))

    return opaque(log_density, 0, 0)


@kind
def count_rate_times_the_root_of_a_share(rng, unit, improper):
    y = rng.poisson(30, 6)

    def log_density(a, share):
        if a <= 0 or not 0 < share < 1:
            return -np.inf
        rate = a / unit * np.sqrt(share)
        return np.sum(y * np.log(rate) - rate) + (-0.6 if improper else 2) * np.log(share)

    return opaque(log_density, 40 * unit, 0.5)


@kind
def too_few_observations_in_code_that_underflows(rng, unit, improper):
    y = unit * rng.standard_normal(2 if improper else 4)
    return opaque(lambda mu, s: np.log(np.prod(stats.norm.pdf(y, mu, s) * unit)) if s > 0 else -np.inf, 0, unit)


@kind
def many_predictors_that_separate_two_classes(rng, unit, improper):
    rows = 45 if improper else 400
    x, y = rng.standard_normal((rows, 40)) / unit, rng.integers(0, 2, rows)
    return mi.Model({"b": mi.Flat(shape=40)}, likelihood=lambda b: mi.Bernoulli(logit=x @ b), data=y)


@kind
def more_coefficients_than_rows_with_unknown_noise(rng, unit, improper):
    rows = 8 if improper else 20
    x, y = rng.standard_normal((rows, 12)), unit * rng.standard_normal(rows)
    priors = {"b": mi.Flat(shape=12), "sigma": mi.HalfNormal(unit)}
    return mi.Model(priors, likelihood=lambda b, sigma: mi.Normal(x @ b, sigma), data=y)
