"""Varying intercepts and slopes."""

import numpy as np

import mcmc_infer as mi


def surgical(d):
    """Mortality in 12 hospitals, with the vague priors of BUGS."""
    priors = {
        "mu": mi.Normal(0, 1000),
        "sigmasq": mi.InverseGamma(0.001, scale=0.001),
        "b": lambda mu, sigmasq: mi.Normal(mu, np.sqrt(sigmasq), shape=d.N),
    }
    return mi.Model(priors, likelihood=lambda b: mi.Binomial(d.n, logit=b), data=d.r)


def glmm(d):
    """Counts at 235 sites over nine years."""
    priors = {
        "mu_alpha": mi.Normal(0, 10),
        "sd_alpha": mi.Uniform(0, 5),
        "alpha": lambda mu_alpha, sd_alpha: mi.Normal(mu_alpha, sd_alpha, shape=d.nsite),
    }
    return mi.Model(priors, likelihood=lambda alpha: mi.Poisson(np.exp(alpha[d.obssite - 1])), data=d.obs)


def pilots(d):
    """Two crossed factors, each with a mean of its own, of which the data hold only the sum."""
    priors = {
        "mu_a": mi.Normal(0, 1),
        "mu_b": mi.Normal(0, 1),
        "sigma_a": mi.Uniform(0, 100),
        "sigma_b": mi.Uniform(0, 100),
        "sigma_y": mi.Uniform(0, 100),
        "a": lambda mu_a, sigma_a: mi.Normal(10 * mu_a, sigma_a, shape=d.n_groups),
        "b": lambda mu_b, sigma_b: mi.Normal(10 * mu_b, sigma_b, shape=d.n_scenarios),
    }

    def likelihood(a, b, sigma_y):
        return mi.Normal(a[d.group_id - 1] + b[d.scenario_id - 1], sigma_y)

    return mi.Model(priors, likelihood=likelihood, data=d.y)


def radon_all(d):
    """An intercept and a slope for each of 386 counties."""
    county = d.county_idx - 1
    priors = {
        "mu_alpha": mi.Normal(0, 10),
        "mu_beta": mi.Normal(0, 10),
        "sigma_alpha": mi.HalfNormal(1),
        "sigma_beta": mi.HalfNormal(1),
        "sigma_y": mi.HalfNormal(1),
        "alpha": lambda mu_alpha, sigma_alpha: mi.Normal(mu_alpha, sigma_alpha, shape=d.J),
        "beta": lambda mu_beta, sigma_beta: mi.Normal(mu_beta, sigma_beta, shape=d.J),
    }

    def likelihood(alpha, beta, sigma_y):
        return mi.Normal(alpha[county] + beta[county] * d.floor_measure, sigma_y)

    return mi.Model(priors, likelihood=likelihood, data=d.log_radon)


def dogs(d):
    """Avoidance learning: each shock multiplies a dog's chance of the next by a, and each escape by b."""
    from scipy import stats
    from scipy.special import expit

    shocks = np.cumsum(d.y, axis=1) - d.y
    escapes = np.arange(d.n_trials) - shocks

    def population(mu, sigma, rho):
        factor = np.diag(sigma) @ np.array([[1, 0], [rho, np.sqrt(1 - rho**2)]])
        # The Stan program multiplies by the factor on the right, so its covariance is not factor @ factor.T.
        return mi.MultivariateNormal(mu, cov=factor.T @ factor, shape=(d.n_dogs, 2))

    def likelihood(logit_ab):
        a, b = expit(logit_ab).T
        return mi.Bernoulli(a[:, None] ** shocks * b[:, None] ** escapes)

    priors = {
        "mu": stats.logistic(np.zeros(2), 1),
        "sigma": mi.HalfNormal(1, shape=2),
        "rho": stats.beta(2, 2, loc=-1, scale=2),  # LKJ(2)
        "logit_ab": population,
    }
    return mi.Model(priors, likelihood=likelihood, data=d.y)
