"""Finite mixtures and hidden Markov models, with the discrete states summed out."""

import numpy as np

import mcmc_infer as mi


def survey(d):
    """A return rate, when the number of questionnaires sent is unknown too."""
    from scipy import stats
    from scipy.special import logsumexp

    sent = np.arange(d.k.max(), d.nmax + 1)

    def log_likelihood(theta):
        return logsumexp(stats.binom.logpmf(d.k, sent[:, None], theta).sum(axis=1)) - np.log(d.nmax)

    return mi.Model({"theta": mi.Uniform(0, 1)}, log_likelihood=log_likelihood)


def collapse(d):
    """Two normal components that overlap heavily, with nothing to tell their labels apart."""

    def likelihood(mu, sigma, theta):
        return mi.Mixture([theta, 1 - theta], [mi.Normal(mu[0], sigma[0]), mi.Normal(mu[1], sigma[1])])

    priors = {"mu": mi.Normal(0, 2, shape=2), "sigma": mi.HalfNormal(2, shape=2), "theta": mi.Beta(5, 5)}
    return mi.Model(priors, likelihood=likelihood, data=d.y)


def mixture5(d):
    """Five normal components in no order, so that every mode has 120 copies."""

    def likelihood(theta, mu, sigma):
        return mi.Mixture(theta, [mi.Normal(mu[k], sigma[k]) for k in range(d.K)])

    priors = {
        "theta": mi.Dirichlet(np.ones(d.K)),
        "mu": mi.Normal(0, 10, shape=d.K),
        "sigma": mi.Uniform(0, 10, shape=d.K),
    }
    return mi.Model(priors, likelihood=likelihood, data=d.y)


def forward(log_alpha, transitions, log_emissions):
    """The log likelihood by the forward algorithm, from the first step's `log_alpha` and the later emissions."""
    from scipy.special import logsumexp

    log_transitions = np.log(transitions)
    for log_emission in log_emissions:
        log_alpha = logsumexp(log_alpha[:, None] + log_transitions, axis=0) + log_emission
    return logsumexp(log_alpha)


def hmm(d):
    """Three states with normal emissions, and flat priors."""
    from scipy import stats

    def log_likelihood(pi1, A, mu, sigma):
        emissions = stats.norm.logpdf(d.y[:, None], mu, sigma)
        # The Stan program scores the first observation under all the states at once.
        return forward(np.log(pi1) + emissions[0].sum(), A, emissions[1:])

    priors = {
        "pi1": mi.Dirichlet(np.ones(d.K)),
        "A": mi.Dirichlet(np.ones((d.K, d.K))),
        "mu": mi.Flat(shape=d.K, ordered=True),
        "sigma": mi.Flat(lower=0, shape=d.K),
    }
    return mi.Model(priors, log_likelihood=log_likelihood)


def drive(d):
    """Whether a basketball player is driving to the hoop, from speed and distance."""
    from scipy import stats

    def log_likelihood(theta1, theta2, phi, lam):
        emissions = stats.norm.logpdf(d.u[:, None], phi, d.tau) + stats.norm.logpdf(d.v[:, None], lam, d.rho)
        return forward(emissions[0], np.array([theta1, theta2]), emissions[1:])

    priors = {
        "theta1": mi.Dirichlet(d.alpha[0]),
        "theta2": mi.Dirichlet(d.alpha[1]),
        "phi": mi.Normal([0, 3], 1, ordered=True),
        "lam": mi.Normal([0, 3], 1, ordered=True),
    }
    return mi.Model(priors, log_likelihood=log_likelihood)
