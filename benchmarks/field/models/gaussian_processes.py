"""Gaussian processes."""

import numpy as np

import mcmc_infer as mi


def votes(d):
    """Vote shares by state and election. Regions and states each follow a slow and a fast process."""
    year, state, region = d.year_ind - 1, d.state_ind - 1, d.region_ind - 1
    lag = np.subtract.outer(np.arange(d.N_years), np.arange(d.N_years))

    def variances(tot_var, prop_var):
        """Of years, regions, the states of each of ten regions, four processes, and the noise."""
        return 17 * tot_var * prop_var

    def processes(count, long_variance, long_length, short_variance, short_length):
        covariance = long_variance * np.exp(-0.5 * (lag / long_length) ** 2)
        covariance += short_variance * np.exp(-0.5 * (lag / short_length) ** 2) + 1e-6 * np.eye(d.N_years)
        return mi.MultivariateNormal(np.zeros(d.N_years), cov=covariance, shape=(count, d.N_years))

    def year_re(tot_var, prop_var):
        return mi.Normal(0, np.sqrt(variances(tot_var, prop_var)[0]), shape=d.N_years_obs)

    def region_re(tot_var, prop_var):
        return mi.Normal(0, np.sqrt(variances(tot_var, prop_var)[1]), shape=d.N_regions)

    def state_re(tot_var, prop_var):
        return mi.Normal(0, np.sqrt(variances(tot_var, prop_var)[2:12][d.state_region_ind - 1]))

    def gp_region(tot_var, prop_var, length_GP_region_long, length_GP_region_short):
        v = variances(tot_var, prop_var)
        return processes(d.N_regions, v[12], length_GP_region_long, v[14], length_GP_region_short)

    def gp_state(tot_var, prop_var, length_GP_state_long, length_GP_state_short):
        v = variances(tot_var, prop_var)
        return processes(d.N_states, v[13], length_GP_state_long, v[15], length_GP_state_short)

    def likelihood(mu, year_re, region_re, state_re, GP_region, GP_state, tot_var, prop_var):
        level = mu + year_re[year] + region_re[region] + state_re[state]
        noise = np.sqrt(variances(tot_var, prop_var)[16])
        return mi.Normal(level + GP_region[region, year] + GP_state[state, year], noise)

    priors = {
        "mu": mi.Normal(0.5, 0.5),
        "tot_var": mi.Gamma(3, rate=3),
        "prop_var": mi.Dirichlet(np.full(17, 2)),
        "length_GP_region_long": mi.Weibull(30, scale=8),
        "length_GP_state_long": mi.Weibull(30, scale=8),
        "length_GP_region_short": mi.Weibull(30, scale=3),
        "length_GP_state_short": mi.Weibull(30, scale=3),
        "year_re": year_re,
        "region_re": region_re,
        "state_re": state_re,
        "GP_region": gp_region,
        "GP_state": gp_state,
    }
    return mi.Model(priors, likelihood=likelihood, data=d.y)


def kronecker(d):
    """A 30 by 30 grid, whose covariance is a free correlation matrix times a squared-exponential kernel."""
    rows, columns = np.tril_indices(d.n2, -1)
    squared_distance = (d.x1[:, None] - d.x1) ** 2

    def correlation(cpc):
        """From the canonical partial correlations, each mapped to (0, 1)."""
        partial = np.eye(d.n2)
        partial[rows, columns] = 2 * cpc - 1
        factor, left = np.zeros((d.n2, d.n2)), np.ones(d.n2)
        for j in range(d.n2):
            factor[j:, j] = partial[j:, j] * np.sqrt(left[j:])
            left = left * (1 - partial[:, j] ** 2)
        return factor @ factor.T

    def log_likelihood(var1, bw1, sigma1, cpc):
        values1, vectors1 = np.linalg.eigh(var1 * np.exp(-bw1 * squared_distance) + 1e-5 * np.eye(d.n1))
        values2, vectors2 = np.linalg.eigh(correlation(cpc))
        variances = np.outer(values2, values1) + sigma1
        return -0.5 * np.sum((vectors2.T @ d.y @ vectors1) ** 2 / variances + np.log(variances))

    concentration = 2 + (d.n2 - 2 - columns) / 2  # which makes the matrix LKJ(2)
    priors = {
        "var1": mi.LogNormal(0, 1),
        "bw1": mi.HalfCauchy(2.5),
        "sigma1": mi.LogNormal(0, 1, lower=1e-5),
        "cpc": mi.Beta(concentration, concentration),
    }
    return mi.Model(priors, log_likelihood=log_likelihood)
