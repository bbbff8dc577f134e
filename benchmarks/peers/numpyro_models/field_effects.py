"""The field set's hierarchies, capture-recapture, item response and regressions."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.nn import log_sigmoid, sigmoid
from jax.scipy.special import logit
from numpyro import factor, sample

from benchmarks.peers.numpyro_models.common import flat, normals


def half_t(df, scale):
    return dist.FoldedDistribution(dist.StudentT(df, 0, scale))


def surgical(d):
    mu, variance = sample("mu", dist.Normal(0, 1000)), sample("sigmasq", dist.InverseGamma(0.001, 0.001))
    b = sample("b", dist.Normal(mu, jnp.sqrt(variance)).expand([d.N]))
    sample("obs", dist.Binomial(d.n, logits=b), obs=d.r)


def glmm(d):
    mu, sd = sample("mu_alpha", dist.Normal(0, 10)), sample("sd_alpha", dist.Uniform(0, 5))
    alpha = sample("alpha", dist.Normal(mu, sd).expand([d.nsite]))
    sample("obs", dist.Poisson(jnp.exp(alpha)[d.obssite - 1]), obs=d.obs)


def pilots(d):
    def effects(name, count):
        mu, sigma = sample(f"mu_{name}", dist.Normal()), sample(f"sigma_{name}", dist.Uniform(0, 100))
        return sample(name, dist.Normal(10 * mu, sigma).expand([count]))

    mean = effects("a", d.n_groups)[d.group_id - 1] + effects("b", d.n_scenarios)[d.scenario_id - 1]
    sample("obs", dist.Normal(mean, sample("sigma_y", dist.Uniform(0, 100))), obs=d.y)


def radon_all(d):
    def by_county(name):
        mu, sigma = sample(f"mu_{name}", dist.Normal(0, 10)), sample(f"sigma_{name}", dist.HalfNormal(1))
        return sample(name, dist.Normal(mu, sigma).expand([d.J]))[d.county_idx - 1]

    mean = by_county("alpha") + by_county("beta") * d.floor_measure
    sample("obs", dist.Normal(mean, sample("sigma_y", dist.HalfNormal(1))), obs=d.log_radon)


def dogs(d):
    shocks = np.cumsum(d.y, axis=1) - d.y
    counts = np.stack([shocks, np.arange(d.n_trials) - shocks], axis=-1)
    mu = sample("mu_logit_ab", dist.Logistic().expand([2]))
    sigma = sample("sigma_logit_ab", dist.HalfNormal(1).expand([2]))
    scale = sigma[:, None] * sample("L_logit_ab", dist.LKJCholesky(2, 2))
    log_ab = log_sigmoid(mu + sample("z", normals(d.n_dogs, 2)) @ scale)
    sample("obs", dist.Bernoulli(jnp.exp((counts * log_ab[:, None]).sum(axis=-1))), obs=d.y)


def captures(d, largest_sd, shift):
    omega, mean_p = sample("omega", dist.Uniform()), sample("mean_p", dist.Uniform().expand([d.T]))
    eps = sample("sigma", dist.Uniform(0, largest_sd)) * sample("eps_raw", normals(d.M))
    present = jnp.log(omega) + dist.Bernoulli(logits=logit(mean_p) + eps[:, None] + shift).log_prob(d.y).sum(axis=1)
    factor("obs", jnp.where(d.y.any(axis=1), present, jnp.logaddexp(present, jnp.log1p(-omega))).sum())


def mth(d):
    captures(d, 5, 0)


def mtbh(d):
    captures(d, 3, sample("gamma", dist.Normal(0, 10)) * np.pad(d.y[:, :-1], [(0, 0), (1, 0)]))


def butterfly(d):
    omega, sigma = sample("Omega", dist.Beta(2, 2)), sample("sigma_uv", dist.HalfCauchy(2.5).expand([2]))
    rho = sample("rho_uv", dist.Uniform(-1, 1))
    factor("rho_prior", dist.Beta(2, 2).log_prob((rho + 1) / 2))
    u = sample("uv1", dist.Normal(0, sigma[0]).expand([d.S]))
    v = sample("uv2", dist.Normal(rho * sigma[1] / sigma[0] * u, sigma[1] * jnp.sqrt(1 - rho**2)))
    psi, theta = sample("alpha", dist.Cauchy(0, 2.5)) + u, sample("beta", dist.Cauchy(0, 2.5)) + v

    missed = jnp.logaddexp(log_sigmoid(psi) + d.K * log_sigmoid(-theta), log_sigmoid(-psi))
    seen = log_sigmoid(psi[: d.n, None]) + dist.Binomial(d.K, logits=theta[: d.n, None]).log_prob(d.X)
    factor("listed", d.n * jnp.log(omega) + jnp.where(d.X > 0, seen, missed[: d.n, None]).sum())
    factor("unlisted", jnp.logaddexp(jnp.log1p(-omega), jnp.log(omega) + d.J * missed[d.n :]).sum())


def bones(d):
    child, indicator = np.nonzero(d.grade != -1)
    grade = d.grade[child, indicator]
    theta = sample("theta", dist.Normal(0, 36).expand([d.nChild]))[child]

    def above(k):
        return sigmoid(d.delta[indicator] * (theta - d.gamma[indicator, np.clip(k - 1, 0, 3)]))

    p = jnp.where(grade == 1, 1, above(grade - 1)) - jnp.where(grade == d.ncat[indicator], 0, above(grade))
    factor("obs", jnp.log(p).sum())


def sat(d):
    mu, tau = sample("mu", dist.Normal(0, np.array([1.0, 5]))), sample("tau", dist.Exponential(0.1).expand([2]))
    scale = tau[:, None] * sample("L_Omega", dist.LKJCholesky(2, 4))
    xi1 = sample("xi1", dist.Normal(mu[0], scale[0, 0]).expand([d.I]))
    xi2 = sample("xi2", dist.Normal(mu[1] + scale[1, 0] / scale[0, 0] * (xi1 - mu[0]), scale[1, 1]))
    logits = jnp.exp(xi1)[d.ii - 1] * (sample("theta", normals(d.J))[d.jj - 1] - xi2[d.ii - 1])
    sample("obs", dist.Bernoulli(logits=logits), obs=d.y)


def science(d):
    def summing_to_zero(name, count):
        free = sample(f"{name}_free", dist.Normal(0, 3).expand([count - 1]))
        factor(f"{name}_last", dist.Normal(0, 3).log_prob(-free.sum()))
        return jnp.append(free, -free.sum())

    steps = int(d.y.max())
    alpha = sample("alpha", dist.LogNormal(1, 1).expand([d.I]))
    beta, kappa = summing_to_zero("beta", d.I), summing_to_zero("kappa", steps)
    theta = sample("theta", dist.Normal(d.W @ sample("lambda_adj", dist.StudentT(3).expand([d.K])), 1))
    gain = alpha[d.ii - 1] * theta[d.jj - 1] - beta[d.ii - 1]
    logits = gain[:, None] * np.arange(steps + 1) - jnp.append(0, jnp.cumsum(kappa))
    sample("obs", dist.Categorical(logits=logits), obs=d.y)


def splines(d):
    def smooth(suffix, intercept, linear, basis):
        line = sample(f"Intercept{suffix}", intercept) + linear @ sample(f"bs{suffix}", flat(linear.shape[1]))
        weights = sample(f"sds{suffix}_1_1", half_t(3, 36)) * sample(f"zs{suffix}_1_1", normals(basis.shape[1]))
        return line + basis @ weights

    mean = smooth("", dist.StudentT(3, -13, 36), d.Xs, d.Zs_1_1)
    log_sd = smooth("_sigma", dist.StudentT(3, 0, 10), d.Xs_sigma, d.Zs_sigma_1_1)
    sample("obs", dist.Normal(mean, jnp.exp(log_sd)), obs=d.Y)


def prophet(d):
    since_change = np.maximum(d.t[:, None] - d.t_change, 0)
    line = sample("k", dist.Normal(0, 5)) * d.t + sample("m", dist.Normal(0, 5))
    trend = line + since_change @ sample("delta", dist.Laplace(0, d.tau).expand([d.S]))
    beta = sample("beta", dist.Normal(0, d.sigmas.astype(float)))
    mean = trend * (1 + d.X @ (beta * d.s_m)) + d.X @ (beta * d.s_a)
    sample("obs", dist.Normal(mean, sample("sigma_obs", dist.HalfNormal(0.5))), obs=d.y)


def prostate(d):
    # Both of the data set's degrees of freedom are 1.
    local = sample("lambda", dist.HalfCauchy(1).expand([d.d]))
    unbounded = sample("tau", dist.HalfCauchy(2 * d.scale_global)) * local
    slab = d.slab_scale**2 * sample("caux", dist.InverseGamma(d.slab_df / 2, d.slab_df / 2))
    beta = sample("z", normals(d.d)) * unbounded * jnp.sqrt(slab / (slab + unbounded**2))
    sample("obs", dist.Bernoulli(logits=sample("beta0", dist.Normal(0, d.scale_icept)) + d.x @ beta), obs=d.y)
