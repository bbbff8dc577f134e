"""Capture-recapture and occupancy, by data augmentation, with presence summed out."""

import numpy as np
from scipy import stats
from scipy.special import expit, logit

import mcmc_infer as mi


def capture_histories(y, p, omega):
    """The log probability of each row of `y`. An animal that was never caught may not exist."""
    present = np.log(omega) + stats.bernoulli.logpmf(y, p).sum(axis=1)
    return np.where(y.any(axis=1), present, np.logaddexp(present, np.log(1 - omega)))


def mth(d):
    """Detection varies with the occasion and the individual."""
    priors = {
        "omega": mi.Uniform(0, 1),
        "mean_p": mi.Uniform(0, 1, shape=d.T),
        "sigma": mi.Uniform(0, 5),
        "eps": lambda sigma: mi.Normal(0, sigma, shape=d.M),
    }

    def log_likelihood(omega, mean_p, eps):
        return capture_histories(d.y, expit(logit(mean_p) + eps[:, None]), omega)

    return mi.Model(priors, log_likelihood=log_likelihood)


def mtbh(d):
    """Detection also varies with capture on the occasion before."""
    caught_before = np.column_stack([np.zeros(d.M), d.y[:, :-1]])
    priors = {
        "omega": mi.Uniform(0, 1),
        "mean_p": mi.Uniform(0, 1, shape=d.T),
        "gamma": mi.Normal(0, 10),
        "sigma": mi.Uniform(0, 3),
        "eps": lambda sigma: mi.Normal(0, sigma, shape=d.M),
    }

    def log_likelihood(omega, mean_p, gamma, eps):
        return capture_histories(d.y, expit(logit(mean_p) + eps[:, None] + gamma * caught_before), omega)

    return mi.Model(priors, log_likelihood=log_likelihood)


def butterfly(d):
    """Occupancy and detection of 28 species that were seen, and 22 more that may be there."""
    detections = np.vstack([d.X, np.zeros((d.S - d.n, d.J), dtype=int)])

    def species_effects(sigma_uv, rho_uv):
        covariance = np.outer(sigma_uv, sigma_uv) * np.array([[1, rho_uv], [rho_uv, 1]])
        return mi.MultivariateNormal(np.zeros(2), cov=covariance, shape=(d.S, 2))

    def log_likelihood(alpha, beta, Omega, uv):
        psi, theta = expit(alpha + uv[:, [0]]), expit(beta + uv[:, [1]])
        site = psi * stats.binom.pmf(detections, d.K, theta) + (1 - psi) * (detections == 0)
        species = np.log(Omega) + np.log(site).sum(axis=1)
        return species[: d.n].sum() + np.logaddexp(species[d.n :], np.log(1 - Omega)).sum()

    priors = {
        "alpha": mi.Cauchy(0, 2.5),
        "beta": mi.Cauchy(0, 2.5),
        "Omega": mi.Beta(2, 2),
        "sigma_uv": mi.HalfCauchy(2.5, shape=2),
        "rho_uv": stats.beta(2, 2, loc=-1, scale=2),
        "uv": species_effects,
    }
    return mi.Model(priors, log_likelihood=log_likelihood)
