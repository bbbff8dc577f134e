"""Each analysis twice, with the same priors. A PyMC version is handed `pm` and `pt`, so that this imports neither.

Our docstring gives the source of the model, and after a colon what it needs. The models after the Stan User's Guide
have data and weak priors of our choosing.
"""

import numpy as np
from scipy.special import expit

import mcmc_infer as mi


def frogs(d):
    """Statistical Rethinking, m13.2: labels."""
    priors = {"a_bar": mi.Normal(0, 1.5), "sigma": mi.Exponential(rate=1)}
    priors["a"] = lambda a_bar, sigma: mi.Normal(a_bar, sigma, dims="tank")
    return mi.Model(priors, lambda a, tank, density: mi.Binomial(density, logit=a[tank]), d.survived, d)


def frogs_in_pymc(d, pm, pt):
    with pm.Model(coords={"tank": d.tank}) as model:
        a_bar, sigma = pm.Normal("a_bar", 0, 1.5), pm.Exponential("sigma", 1)
        a = pm.Normal("a", a_bar, sigma, dims="tank")
        pm.Binomial("y", d.density, logit_p=a, observed=d.survived)
    return model


def admissions(d):
    """Statistical Rethinking, m12.1: `BetaBinomial`, labels."""

    def likelihood(a, phi, gender, applied):
        return mi.BetaBinomial(applied, expit(a[gender]) * (phi + 2), expit(-a[gender]) * (phi + 2))

    priors = {"a": mi.Normal(0, 1.5, dims="gender"), "phi": mi.Exponential(rate=1)}
    return mi.Model(priors, likelihood, d.admitted, d)


def admissions_in_pymc(d, pm, pt):
    gender, genders = d.gender.factorize(sort=True)
    with pm.Model(coords={"gender": genders}) as model:
        a, phi = pm.Normal("a", 0, 1.5, dims="gender"), pm.Exponential("phi", 1)
        p = pt.sigmoid(a[gender])
        pm.BetaBinomial("y", p * (phi + 2), (1 - p) * (phi + 2), d.applied, observed=d.admitted)
    return model


def monks(d):
    """Statistical Rethinking, m12.3: `ZeroInflated`."""
    priors = {"ap": mi.Normal(-1.5, 1), "al": mi.Normal(1, 0.5)}
    return mi.Model(priors, lambda ap, al: mi.ZeroInflated(mi.Poisson(log_rate=al), logit_psi=-ap), d.manuscripts)


def monks_in_pymc(d, pm, pt):
    with pm.Model() as model:
        ap, al = pm.Normal("ap", -1.5, 1), pm.Normal("al", 1, 0.5)
        pm.ZeroInflatedPoisson("y", pt.sigmoid(-ap), pt.exp(al), observed=d.manuscripts)
    return model


def housing(d):
    """Statistical Rethinking, m12.6, on other data: `OrderedLogistic`, with an ordered predictor."""

    def likelihood(cut, b, steps, influence, contact):
        return mi.OrderedLogistic(b[0] * np.append(0, np.cumsum(steps))[influence] + b[1] * contact, cut)

    priors = {"cut": mi.Normal(0, 1.5, shape=2, ordered=True), "b": mi.Normal(0, 1, shape=2)}
    return mi.Model(priors | {"steps": mi.Dirichlet([2, 2])}, likelihood, d.satisfaction, d)


def housing_in_pymc(d, pm, pt):
    with pm.Model() as model:
        cut = pm.Normal("cut", 0, 1.5, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        b, steps = pm.Normal("b", 0, 1, shape=2), pm.Dirichlet("steps", [2, 2])
        eta = b[0] * pt.concatenate([[0], steps.cumsum()])[d.influence.values] + b[1] * d.contact.values
        pm.OrderedLogistic("y", eta, cut, observed=d.satisfaction.cat.codes, compute_p=False)
    return model


def cafes(d):
    """Statistical Rethinking, m14.1: `LKJ`, varying slopes, labels."""
    priors = {"mu": mi.Normal([5, -1], [2, 0.5], dims="effect"), "sigma": mi.Exponential(rate=1)}
    priors |= {"sd": mi.Exponential(rate=1, dims="effect"), "R": mi.LKJ(2, eta=2)}
    priors["b"] = lambda mu, sd, R: mi.MultivariateNormal(mu, cov=np.outer(sd, sd) * R, dims=("cafe", "effect"))

    def likelihood(b, sigma, cafe, afternoon):
        return mi.Normal(b[cafe, 0] + b[cafe, 1] * afternoon, sigma)

    return mi.Model(priors, likelihood, d.wait, d, coords={"effect": ["intercept", "slope"]})


def cafes_in_pymc(d, pm, pt):
    cafe, names = d.cafe.factorize(sort=True)
    with pm.Model(coords={"cafe": names, "effect": ["intercept", "slope"]}) as model:
        mu, sigma = pm.Normal("mu", [5, -1], [2, 0.5], dims="effect"), pm.Exponential("sigma", 1)
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
        b = pm.MvNormal("b", mu, chol=chol, dims=("cafe", "effect"))
        pm.Normal("y", b[cafe, 0] + b[cafe, 1] * d.afternoon.values, sigma, observed=d.wait)
    return model


def rats(d):
    """Bayesian Data Analysis, section 5.3: `BetaBinomial`."""
    priors = {"a": mi.Flat(lower=0), "b": mi.Flat(lower=0)}
    hyperprior = {"log_prior": lambda a, b: -2.5 * np.log(a + b)}
    return mi.Model(priors, lambda a, b: mi.BetaBinomial(d.rats, a, b), d.tumours, **hyperprior)


def rats_in_pymc(d, pm, pt):
    with pm.Model() as model:
        a, b = pm.HalfFlat("a"), pm.HalfFlat("b")
        pm.Potential("hyperprior", -2.5 * pt.log(a + b))
        pm.BetaBinomial("y", a, b, d.rats, observed=d.tumours)
    return model


def coal(d):
    """Stan User's Guide, change point models: a discrete latent."""
    priors = {"early": mi.Exponential(rate=1), "late": mi.Exponential(rate=1), "s": mi.DiscreteUniform(1851, 1962)}
    return mi.Model(priors, lambda early, late, s, year: mi.Poisson(np.where(year < s, early, late)), d.disasters, d)


def coal_in_pymc(d, pm, pt):
    with pm.Model() as model:
        early, late, s = pm.Exponential("early", 1), pm.Exponential("late", 1), pm.DiscreteUniform("s", 1851, 1962)
        pm.Poisson("y", pt.where(d.year.values < s, early, late), observed=d.disasters)
    return model


def geyser(d):
    """Stan User's Guide, finite mixtures: a latent for each point."""
    priors = {"w": mi.Dirichlet([1, 1]), "mu": mi.Normal(70, 20, shape=2, ordered=True)}
    priors |= {"sigma": mi.LogNormal(2, 0.5, shape=2), "z": lambda w: mi.Categorical(w, shape=len(d))}
    return mi.Model(priors, lambda mu, sigma, z: mi.Normal(mu[z], sigma[z]), d.waiting)


def geyser_in_pymc(d, pm, pt):
    with pm.Model() as model:
        mu = pm.Normal("mu", 70, 20, shape=2, transform=pm.distributions.transforms.ordered, initval=[50, 80])
        w, sigma = pm.Dirichlet("w", [1, 1]), pm.LogNormal("sigma", 2, 0.5, shape=2)
        pm.NormalMixture("y", w, mu, sigma, observed=d.waiting)
    return model


def lake(d):
    """Stan User's Guide, autoregressive models: `AR`."""
    priors = {"rho": mi.Normal(0, 1, shape=2), "sigma": mi.HalfNormal(2)}
    return mi.Model(priors, lambda rho, sigma: mi.AR(rho, sigma, init_dist=mi.Normal(0, 5)), d.level - 579)


def lake_in_pymc(d, pm, pt):
    with pm.Model() as model:
        rho, sigma = pm.Normal("rho", 0, 1, shape=2), pm.HalfNormal("sigma", 2)
        pm.AR("y", rho, sigma, init_dist=pm.Normal.dist(0, 5), observed=d.level - 579)
    return model


def firms(d):
    """Stan User's Guide, seemingly unrelated regressions: `LKJ`."""

    def likelihood(b, sd, R):
        return mi.MultivariateNormal(b * d["value"].values, cov=np.outer(sd, sd) * R)

    priors = {"b": mi.Normal(0, 2, shape=2), "sd": mi.HalfCauchy(2.5, shape=2), "R": mi.LKJ(2, eta=4)}
    return mi.Model(priors, likelihood, d["invest"].values)


def firms_in_pymc(d, pm, pt):
    with pm.Model() as model:
        b = pm.Normal("b", 0, 2, shape=2)
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=4, sd_dist=pm.HalfCauchy.dist(2.5, shape=2))
        pm.MvNormal("y", b * d["value"].values, chol=chol, observed=d["invest"].values)
    return model


def sprays(d):
    """Stan User's Guide, parameterizing centered vectors: `ZeroSumNormal`, labels."""
    priors = {"a": mi.Normal(0, 5), "b": mi.ZeroSumNormal(1, dims="spray")}
    return mi.Model(priors, lambda a, b, spray: mi.Poisson(log_rate=a + b[spray]), d.insects, d)


def sprays_in_pymc(d, pm, pt):
    spray, names = d.spray.factorize(sort=True)
    with pm.Model(coords={"spray": names}) as model:
        a, b = pm.Normal("a", 0, 5), pm.ZeroSumNormal("b", 1, dims="spray")
        pm.Poisson("y", pt.exp(a + b[spray]), observed=d.insects)
    return model


def triangle(d):
    """Stan User's Guide, custom probability functions: `CustomFamily`."""
    family = mi.CustomFamily(lambda y, mu, w: np.log((w - abs(y - mu)) / w**2), support=lambda mu, w: (mu - w, mu + w))
    return mi.Model({"mu": mi.Normal(0, 5), "w": mi.HalfNormal(5)}, lambda mu, w: family(mu, w), d.y)


def triangle_in_pymc(d, pm, pt):
    with pm.Model() as model:
        mu, w = pm.Normal("mu", 0, 5, initval=1), pm.HalfNormal("w", 5, initval=10)
        pm.CustomDist("y", mu, w, logp=lambda y, mu, w: pt.log(pt.maximum(w - abs(y - mu), 0) / w**2), observed=d.y)
    return model
