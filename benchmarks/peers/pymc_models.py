"""The eleven in PyMC. Variables named z and share are left out of the draws."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from benchmarks.peers import INITIAL, STEPS_A_YEAR, predator_prey_step


def kidiq(x, y):
    beta = pm.Flat("beta", shape=2)
    pm.Normal("y", beta[0] + beta[1] * x[:, 0], pm.HalfCauchy("sigma", 2.5), observed=y)


def wells(x, y):
    pm.Bernoulli("y", logit_p=pm.Flat("alpha") + x @ pm.Flat("beta", shape=3), observed=y)


def ark(x, y):
    mean = pm.Normal("alpha", 0, 10) + x @ pm.Normal("beta", 0, 10, shape=5)
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=y)


def diamonds(x, y):
    mean = pm.StudentT("Intercept", nu=3, mu=8, sigma=10) + x @ pm.Normal("b", shape=x.shape[1])
    pm.Normal("y", mean, pm.HalfStudentT("sigma", nu=3, sigma=10), observed=y)


def garch(d):
    # Beta(1, 2) is the marginal of a flat prior on the triangle.
    mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Beta("alpha1", 1, 2)
    beta1 = pm.Deterministic("beta1", (1 - alpha1) * pm.Uniform("share"))
    first = pt.as_tensor(np.float64(d.sigma1**2))
    later = pytensor.scan(
        lambda shock, last, beta1: shock + beta1 * last,
        sequences=alpha0 + alpha1 * (d.y[:-1] - mu) ** 2,
        outputs_info=first,
        non_sequences=beta1,
        return_updates=False,
    )
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], later])), observed=d.y)


def mixture(d):
    mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
    first, second = (pm.logp(pm.Normal.dist(mu[k], sigma[k]), d.y) for k in range(2))
    pm.Potential("y", pt.logaddexp(pt.log(theta) + first, pt.log1p(-theta) + second).sum())


def lynx(d):
    start = INITIAL["lynx"]
    theta = pm.TruncatedNormal("theta", [1, 0.05] * 2, [0.5, 0.05] * 2, lower=0, initval=start["theta"])
    z_init = pm.LogNormal("z_init", np.log(10), 1, shape=2, initval=start["z_init"])
    sigma = pm.LogNormal("sigma", -1, 1, shape=2)
    path = pytensor.scan(
        lambda u, v, *theta: predator_prey_step(u, v, theta),
        outputs_info=[z_init[0], z_init[1]],
        non_sequences=[theta[k] for k in range(4)],
        n_steps=STEPS_A_YEAR * d.N,
        return_updates=False,
    )
    yearly = pt.concatenate([z_init[None], pt.stack(path, axis=1)])[::STEPS_A_YEAR]
    pm.Normal("y", pt.log(yearly), sigma, observed=np.log(np.vstack([d.y_init, d.y])))


def schools(d):
    theta = pm.Deterministic("theta", pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=d.J))
    pm.Normal("y", theta, d.sigma, observed=d.y)


def gp(d):
    rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
    covariance = alpha**2 * pt.exp(-((d.x[:, None] - d.x) ** 2) / (2 * rho**2)) + 1e-10 * np.eye(d.N)
    f = pm.Deterministic("f", pt.linalg.cholesky(covariance) @ pm.Normal("z", shape=d.N))
    pm.Poisson("k", pt.exp(f), observed=d.k)


def radon(d):
    spread = pm.HalfNormal("sigma_alpha", 1) * pm.Normal("z", shape=d.J)
    alpha = pm.Deterministic("alpha", pm.Normal("mu", 0, 10) + spread)
    mean = alpha[d.county_idx - 1] + pm.Normal("beta", 0, 10) * d.floor_measure
    pm.Normal("y", mean, pm.HalfNormal("sigma_y", 1), observed=d.log_radon)


def irt(d):
    theta = pm.Normal("theta", 0, pm.HalfCauchy("sigma_theta", 2), shape=d.J)
    a = pm.LogNormal("a", 0, pm.HalfCauchy("sigma_a", 2), shape=d.I)
    b = pm.Normal("b", pm.Normal("mu_b", 0, 5), pm.HalfCauchy("sigma_b", 2), shape=d.I)
    pm.Bernoulli("y", logit_p=a[:, None] * (theta - b[:, None]), observed=d.y)
