"""Regressions with shrinkage priors."""

import numpy as np

import mcmc_infer as mi


def splines(d):
    """Acceleration in a motorcycle crash, with one penalised spline for the mean and one for the log sd."""
    priors = {
        "Intercept": mi.StudentT(3, -13, 36),
        "bs": mi.Flat(shape=d.Ks),
        "sds": mi.StudentT(3, 0, 36, lower=0),
        "s": lambda sds: mi.Normal(0, sds, shape=d.knots_1),
        "Intercept_sigma": mi.StudentT(3, 0, 10),
        "bs_sigma": mi.Flat(shape=d.Ks_sigma),
        "sds_sigma": mi.StudentT(3, 0, 36, lower=0),
        "s_sigma": lambda sds_sigma: mi.Normal(0, sds_sigma, shape=d.knots_sigma_1),
    }

    def likelihood(Intercept, bs, s, Intercept_sigma, bs_sigma, s_sigma):
        mean = Intercept + d.Xs @ bs + d.Zs_1_1 @ s
        return mi.Normal(mean, np.exp(Intercept_sigma + d.Xs_sigma @ bs_sigma + d.Zs_sigma_1_1 @ s_sigma))

    return mi.Model(priors, likelihood=likelihood, data=d.Y)


def prophet(d):
    """Daily downloads: a linear trend with 25 change points, and seasonal terms."""
    changed = d.t[:, None] >= d.t_change
    priors = {
        "k": mi.Normal(0, 5),
        "m": mi.Normal(0, 5),
        "delta": mi.Laplace(0, d.tau, shape=d.S),
        "beta": mi.Normal(0, d.sigmas),
        "sigma_obs": mi.HalfNormal(0.5),
    }

    def likelihood(k, m, delta, beta, sigma_obs):
        trend = (k + changed @ delta) * d.t + m - changed @ (d.t_change * delta)
        return mi.Normal(trend * (1 + d.X @ (beta * d.s_m)) + d.X @ (beta * d.s_a), sigma_obs)

    return mi.Model(priors, likelihood=likelihood, data=d.y)


def prostate(d):
    """Logistic regression of 102 patients on 5,966 genes, under the regularised horseshoe."""

    def coefficients(tau, lam, caux):
        slab_variance = d.slab_scale**2 * caux
        return mi.Normal(0, tau * np.sqrt(slab_variance * lam**2 / (slab_variance + tau**2 * lam**2)))

    priors = {
        "beta0": mi.Normal(0, d.scale_icept),
        "tau": mi.StudentT(d.nu_global, 0, 2 * d.scale_global, lower=0),
        "lam": mi.StudentT(d.nu_local, 0, 1, lower=0, shape=d.d),
        "caux": mi.InverseGamma(d.slab_df / 2, scale=d.slab_df / 2),
        "beta": coefficients,
    }
    return mi.Model(priors, likelihood=lambda beta0, beta: mi.Bernoulli(logit=beta0 + d.x @ beta), data=d.y)
