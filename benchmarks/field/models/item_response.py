"""Item response theory."""

import numpy as np

import mcmc_infer as mi


def bones(d):
    """The ages of 13 children from 34 graded indicators, whose thresholds are known. A missing grade is -1."""
    from scipy.special import expit

    def log_likelihood(theta):
        total = 0.0
        for j in range(d.nInd):
            above = expit(d.delta[j] * (theta[:, None] - d.gamma[j, : d.ncat[j] - 1]))
            p = -np.diff(np.column_stack([np.ones(d.nChild), above, np.zeros(d.nChild)]), axis=1)
            graded = d.grade[:, j] != -1
            total += np.log(p[graded, d.grade[graded, j] - 1]).sum()
        return total

    return mi.Model({"theta": mi.Normal(0, 36, shape=d.nChild)}, log_likelihood=log_likelihood)


def sat(d):
    """A two-parameter logistic model, in which an item's log discrimination and difficulty are correlated."""
    from scipy import stats

    item, person = d.ii - 1, d.jj - 1

    def items(mu, tau, rho):
        covariance = np.diag(tau) @ np.array([[1, rho], [rho, 1]]) @ np.diag(tau)
        return mi.MultivariateNormal(mu, cov=covariance, shape=(d.I, 2))

    def likelihood(theta, xi):
        discrimination, difficulty = np.exp(xi[:, 0]), xi[:, 1]
        return mi.Bernoulli(logit=discrimination[item] * (theta[person] - difficulty[item]))

    priors = {
        "theta": mi.Normal(0, 1, shape=d.J),
        "mu": mi.Normal(0, np.array([1, 5])),
        "tau": mi.Exponential(rate=0.1, shape=2),
        "rho": stats.beta(4, 4, loc=-1, scale=2),  # LKJ(4)
        "xi": items,
    }
    return mi.Model(priors, likelihood=likelihood, data=d.y)


def science(d):
    """A generalised rating scale model with a latent regression. Difficulties and steps each sum to zero."""
    from scipy import stats

    item, person = d.ii - 1, d.jj - 1

    def likelihood(alpha, beta_free, kappa_free, theta):
        beta, kappa = np.append(beta_free, -beta_free.sum()), np.append(kappa_free, -kappa_free.sum())
        steps = (alpha[item] * theta[person] - beta[item])[:, None] - kappa
        return mi.Categorical(logit=np.column_stack([np.zeros(d.N), np.cumsum(steps, axis=1)]))

    def last_elements(beta_free, kappa_free):
        return stats.norm.logpdf(-beta_free.sum(), 0, 3) + stats.norm.logpdf(-kappa_free.sum(), 0, 3)

    priors = {
        "alpha": mi.LogNormal(1, 1, shape=d.I),
        "beta_free": mi.Normal(0, 3, shape=d.I - 1),
        "kappa_free": mi.Normal(0, 3, shape=d.y.max() - 1),
        "lambda_adj": mi.StudentT(3, 0, 1, shape=d.K),
        "theta": lambda lambda_adj: mi.Normal(d.W @ lambda_adj, 1),  # W is one constant column, so needs no scaling
    }
    return mi.Model(priors, likelihood=likelihood, data=d.y, log_prior=last_elements)
