"""Differential equations, and a renewal equation."""

import numpy as np

import mcmc_infer as mi


def sir(d):
    """An epidemic that spreads through water, seen in new cases and in counts of bacteria."""
    from scipy import stats
    from scipy.integrate import odeint

    half_saturation = 1e6

    def rates(state, t, beta, gamma, xi, delta):
        susceptible, infected, _, bacteria = state
        infections = beta * bacteria / (bacteria + half_saturation) * susceptible
        return [-infections, infections - gamma * infected, gamma * infected, xi * infected - delta * bacteria]

    def log_likelihood(beta, gamma, xi, delta):
        path = odeint(rates, d.y0, np.append(0, d.t), args=(beta, gamma, xi, delta))
        cases = stats.poisson.logpmf(d.stoi_hat, -np.diff(path[:, 0]))
        bacteria = stats.lognorm.logpdf(d.B_hat, 0.15, scale=path[1:, 3])
        return cases.sum() + bacteria.sum()

    priors = {"beta": mi.HalfCauchy(2.5), "gamma": mi.HalfCauchy(1), "xi": mi.HalfCauchy(25), "delta": mi.HalfCauchy(1)}
    return mi.Model(priors, log_likelihood=log_likelihood)


def soil(d):
    """Carbon that leaves two pools, each of which feeds the other."""
    from scipy.integrate import solve_ivp

    def likelihood(k1, k2, alpha21, alpha12, gamma, sigma):
        def rates(t, carbon):
            return [-k1 * carbon[0] + alpha12 * k2 * carbon[1], alpha21 * k1 * carbon[0] - k2 * carbon[1]]

        start = [gamma * d.totalC_t0, (1 - gamma) * d.totalC_t0]
        pools = solve_ivp(rates, (d.t0, d.ts[-1]), start, t_eval=d.ts, rtol=1e-6, atol=1e-6).y  # Stan's tolerances
        return mi.Normal(d.totalC_t0 - pools.sum(axis=0), sigma)

    priors = {
        "k1": mi.HalfNormal(1),
        "k2": mi.HalfNormal(1),
        "alpha21": mi.HalfNormal(1),
        "alpha12": mi.HalfNormal(1),
        "gamma": mi.Beta(10, 1),
        "sigma": mi.HalfCauchy(1),
    }
    return mi.Model(priors, likelihood=likelihood, data=d.eCO2mean)


def covid(d):
    """Deaths in 14 countries, from infections whose reproduction number falls with each of six interventions."""
    from scipy import stats

    first = d.EpidemicStart - 1
    deaths = np.concatenate([d.deaths[first[m] : d.N[m], m] for m in range(d.M)])

    def likelihood(mu, alpha_hier, y, phi, ifr_noise):
        alpha = alpha_hier - np.log(1.05) / 6
        expected = []
        for m in range(d.M):
            reproduction = mu[m] * np.exp(-d.X[m] @ alpha)
            infections = np.zeros(d.N[m])
            infections[: d.N0] = y[m]
            for t in range(d.N0, d.N[m]):
                susceptible = 1 - infections[:t].sum() / d.pop[m]
                infections[t] = susceptible * reproduction[t] * np.dot(infections[:t], d.SI[:t][::-1])
            next_day = ifr_noise[m] * np.convolve(infections, d.f[:, m])
            expected.append(next_day[first[m] - 1 : d.N[m] - 1])
        return mi.NegativeBinomial(mu=np.concatenate(expected), alpha=phi)

    def not_renormalised(kappa):
        """The Stan program cuts the prior of mu at zero, and does not divide by the mass that is left."""
        return d.M * stats.norm.logcdf(3.28 / kappa)

    priors = {
        "tau": mi.Exponential(rate=0.03),
        "y": lambda tau: mi.Exponential(scale=tau, shape=d.M),
        "kappa": mi.HalfNormal(0.5),
        "mu": lambda kappa: mi.Normal(3.28, kappa, lower=0, shape=d.M),
        "alpha_hier": mi.Gamma(0.1667, rate=1, shape=d.P),
        "ifr_noise": mi.Normal(1, 0.1, lower=0, shape=d.M),
        "phi": mi.HalfNormal(5),
    }
    return mi.Model(priors, likelihood=likelihood, data=deaths, log_prior=not_renormalised)
