"""The eleven, and the pharmacokinetic model. A name that starts with _ is left out of the draws."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import deterministic, sample

from benchmarks import pharmacokinetics as pk
from benchmarks.peers import STEPS_A_YEAR, predator_prey_step
from benchmarks.peers.numpyro_models.common import flat, runge_kutta_step

STEPS_AN_HOUR = 3


def standard(name, size):
    return sample(f"_{name}", dist.Normal().expand([size]))


def kidiq(x, y):
    beta = sample("beta", flat(2))
    sample("y", dist.Normal(beta[0] + beta[1] * x[:, 0], sample("sigma", dist.HalfCauchy(2.5))), obs=y)


def wells(x, y):
    sample("y", dist.Bernoulli(logits=sample("alpha", flat()) + x @ sample("beta", flat(3))), obs=y)


def ark(x, y):
    mean = sample("alpha", dist.Normal(0, 10)) + x @ sample("beta", dist.Normal(0, 10).expand([5]))
    sample("y", dist.Normal(mean, sample("sigma", dist.HalfCauchy(2.5))), obs=y)


def diamonds(x, y):
    mean = sample("Intercept", dist.StudentT(3, 8, 10)) + x @ sample("b", dist.Normal().expand([x.shape[1]]))
    sample("y", dist.Normal(mean, sample("sigma", dist.FoldedDistribution(dist.StudentT(3, 0, 10)))), obs=y)


def garch(d):
    mu = sample("mu", flat())
    alpha0 = sample("alpha0", flat(support=dist.constraints.positive))
    # Beta(1, 2) is the marginal of a flat prior on the triangle.
    alpha1 = sample("alpha1", dist.Beta(1, 2))
    beta1 = deterministic("beta1", (1 - alpha1) * sample("_share", dist.Uniform()))
    shocks = alpha0 + alpha1 * (d.y - mu) ** 2
    _, variance = jax.lax.scan(lambda last, shock: (shock + beta1 * last, last), d.sigma1**2, shocks)
    sample("y", dist.Normal(mu, jnp.sqrt(variance)), obs=d.y)


def mixture(d):
    mu = sample("mu", flat(2, support=dist.constraints.ordered_vector))
    numpyro.factor("mu_prior", dist.Normal(0, 2).log_prob(mu).sum())
    sigma = sample("sigma", dist.HalfNormal(2).expand([2]))
    theta = sample("theta", dist.Beta(5, 5))
    first, second = (dist.Normal(mu[k], sigma[k]).log_prob(d.y) for k in range(2))
    numpyro.factor("y", jnp.logaddexp(jnp.log(theta) + first, jnp.log1p(-theta) + second).sum())


def lynx(d):
    theta = sample("theta", dist.TruncatedNormal(np.array([1, 0.05] * 2), np.array([0.5, 0.05] * 2), low=0))
    z_init = sample("z_init", dist.LogNormal(np.log(10), 1).expand([2]))
    sigma = sample("sigma", dist.LogNormal(-1, 1).expand([2]))

    def step(z, _):
        return predator_prey_step(*z, theta), jnp.stack(z)

    _, path = jax.lax.scan(step, tuple(z_init), length=STEPS_A_YEAR * d.N + 1)
    sample("y", dist.Normal(jnp.log(path[::STEPS_A_YEAR]), sigma), obs=np.log(np.vstack([d.y_init, d.y])))


def pharmacokinetics(d):
    typical, spread = (
        sample("typical", dist.Normal(pk.TYPICAL, 0.5)),
        sample("spread", dist.HalfNormal(np.full(3, 0.5))),
    )
    own = jnp.exp(sample("individual", dist.Normal(typical, spread).expand([pk.SUBJECTS, 3]))).T
    half_saturation, h = sample("half_saturation", dist.LogNormal(2, 0.5)), 1 / STEPS_AN_HOUR

    def rates(amounts):
        return jnp.stack(pk.rates(amounts, 0, *own, half_saturation))

    def step(y, dose):
        y = runge_kutta_step(rates, y.at[0].add(dose), h)
        return y, y[1]

    seen = (STEPS_AN_HOUR * pk.HOURS[1:]).astype(int) - 1
    doses = np.kron(d.doses.T, np.eye(seen[-1] + 1, 1))
    blood = jax.lax.scan(step, jnp.zeros((2, pk.SUBJECTS)), doses)[1].T.reshape(pk.SUBJECTS, pk.DOSES, -1)
    expected = jnp.log(blood[..., seen] / own[1, :, None, None])
    sample("y", dist.LogNormal(expected, sample("sigma", dist.HalfNormal(0.5))), obs=d.levels)


def schools(d):
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    sample("y", dist.Normal(deterministic("theta", mu + tau * standard("theta", d.J)), d.sigma), obs=d.y)


def gp(d):
    rho, alpha = sample("rho", dist.Gamma(25, 4)), sample("alpha", dist.HalfNormal(2))
    covariance = alpha**2 * jnp.exp(-((d.x[:, None] - d.x) ** 2) / (2 * rho**2)) + 1e-10 * np.eye(d.N)
    f = deterministic("f", jnp.linalg.cholesky(covariance) @ standard("f", d.N))
    sample("k", dist.Poisson(jnp.exp(f)), obs=d.k)


def radon(d):
    mu, beta = sample("mu", dist.Normal(0, 10)), sample("beta", dist.Normal(0, 10))
    sigma_alpha, sigma_y = sample("sigma_alpha", dist.HalfNormal(1)), sample("sigma_y", dist.HalfNormal(1))
    alpha = deterministic("alpha", mu + sigma_alpha * standard("alpha", d.J))
    sample("y", dist.Normal(alpha[d.county_idx - 1] + beta * d.floor_measure, sigma_y), obs=d.log_radon)


def irt(d):
    sigma_theta, sigma_a, sigma_b = (sample(f"sigma_{of}", dist.HalfCauchy(2)) for of in ("theta", "a", "b"))
    theta = sample("theta", dist.Normal(0, sigma_theta).expand([d.J]))
    a = sample("a", dist.LogNormal(0, sigma_a).expand([d.I]))
    b = sample("b", dist.Normal(sample("mu_b", dist.Normal(0, 5)), sigma_b).expand([d.I]))
    sample("y", dist.Bernoulli(logits=a[:, None] * (theta - b[:, None])), obs=d.y)
