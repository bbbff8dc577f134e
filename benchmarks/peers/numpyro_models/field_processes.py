"""The field set's mixtures, hidden Markov models, dynamics and Gaussian processes."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import logsumexp
from numpyro import factor, sample

from benchmarks.peers.numpyro_models.common import flat, normals, runge_kutta_step

ORDERED, POSITIVE = dist.constraints.ordered_vector, dist.constraints.positive
SOIL_STEP = 0.25  # days, at most. sir takes one step a day


def survey(d):
    sent = np.arange(d.k.max(), d.nmax + 1)
    factor("obs", logsumexp(dist.Binomial(sent[:, None], sample("theta", dist.Uniform())).log_prob(d.k).sum(axis=1)))


def collapse(d):
    mu, sigma = sample("mu", dist.Normal(0, 2).expand([2])), sample("sigma", dist.HalfNormal(2).expand([2]))
    theta = sample("theta", dist.Beta(5, 5))
    first, second = (dist.Normal(mu[k], sigma[k]).log_prob(d.y) for k in range(2))
    factor("obs", jnp.logaddexp(jnp.log(theta) + first, jnp.log1p(-theta) + second).sum())


def mixture5(d):
    weights = dist.Categorical(sample("theta", dist.Dirichlet(np.ones(d.K))))
    mu, sigma = sample("mu", dist.Normal(0, 10).expand([d.K])), sample("sigma", dist.Uniform(0, 10).expand([d.K]))
    sample("obs", dist.MixtureSameFamily(weights, dist.Normal(mu, sigma)), obs=d.y)


def forward(first, transitions, emissions):
    """The forward algorithm on logs, from the first step's log probabilities and the later emissions."""
    log_transitions = jnp.log(transitions)

    def step(last, emission):
        return logsumexp(last[:, None] + log_transitions, axis=0) + emission, None

    factor("obs", logsumexp(jax.lax.scan(step, first, emissions)[0]))


def hmm(d):
    start, transitions = sample("pi1", dist.Dirichlet(np.ones(d.K))), sample("A", dist.Dirichlet(np.ones((d.K, d.K))))
    states = dist.Normal(sample("mu", flat(d.K, support=ORDERED)), sample("sigma", flat(d.K, support=POSITIVE)))
    emissions = states.log_prob(d.y[:, None])
    forward(jnp.log(start) + emissions[0].sum(), transitions, emissions[1:])


def drive(d):
    def emissions(name, seen, sd):
        means = sample(name, flat(d.K, support=ORDERED))
        factor(f"{name}_prior", dist.Normal(np.array([0, 3]), 1).log_prob(means).sum())
        return dist.Normal(means, sd).log_prob(seen[:, None])

    rows = [sample(f"theta{k + 1}", dist.Dirichlet(d.alpha[k].astype(float))) for k in range(d.K)]
    both = emissions("phi", d.u, d.tau) + emissions("lambda", d.v, d.rho)
    forward(both[0], jnp.stack(rows), both[1:])


def solve(rates, start, times, longest_step):
    """The states at `times[1:]`, from `start` at `times[0]`."""
    counts = np.ceil(np.diff(times) / longest_step).astype(int)

    def step(y, h):
        return (runge_kutta_step(rates, y, h),) * 2

    return jax.lax.scan(step, start, np.repeat(np.diff(times) / counts, counts))[1][np.cumsum(counts) - 1]


def sir(d):
    scales = {"beta": 2.5, "gamma": 1, "xi": 25, "delta": 1}
    beta, gamma, xi, delta = (sample(name, dist.HalfCauchy(scale)) for name, scale in scales.items())

    def rates(y):
        susceptible, infected, bacteria = y  # the recovered affect nothing
        new = beta * susceptible * bacteria / (bacteria + 1e6)
        return jnp.stack([-new, new - gamma * infected, xi * infected - delta * bacteria])

    path = solve(rates, d.y0[[0, 1, 3]].astype(float), np.append(0, d.t), 1)
    sample("cases", dist.Poisson(-jnp.diff(path[:, 0], prepend=d.y0[0])), obs=d.stoi_hat)
    sample("bacteria", dist.LogNormal(jnp.log(path[:, 2]), 0.15), obs=d.B_hat)


def soil(d):
    k1, k2, alpha21, alpha12 = (sample(name, dist.HalfNormal(1)) for name in ("k1", "k2", "alpha21", "alpha12"))
    gamma = sample("gamma", dist.Beta(10, 1))

    def rates(pools):
        first, second = k1 * pools[0], k2 * pools[1]
        return jnp.stack([alpha12 * second - first, alpha21 * first - second])

    left = solve(rates, d.totalC_t0 * jnp.stack([gamma, 1 - gamma]), np.append(d.t0, d.ts), SOIL_STEP).sum(axis=1)
    sample("obs", dist.Normal(d.totalC_t0 - left, sample("sigma", dist.HalfCauchy(1))), obs=d.eCO2mean)


def covid(d):
    days = np.arange(d.N.max())  # later ones are never observed
    lag = days[:, None] - days - 1
    serial, fatal = np.where(lag >= 0, d.SI[lag], 0), np.where(lag >= 0, d.f.T[:, lag], 0)
    country, day = np.nonzero((d.EpidemicStart[:, None] - 1 <= days) & (days < d.N[:, None]))

    seeded = sample("y", dist.Exponential(1 / sample("tau", dist.Exponential(0.03))).expand([d.M]))
    mu = sample("mu", flat(d.M, support=POSITIVE))
    factor("mu_prior", dist.Normal(3.28, sample("kappa", dist.HalfNormal(0.5))).log_prob(mu).sum())
    alpha = sample("alpha_hier", dist.Gamma(0.1667, 1).expand([d.P])) - np.log(1.05) / 6
    # Zero after a country's last observation, where the recursion could overflow.
    reproduction = mu[:, None] * jnp.exp(-d.X[:, days] @ alpha) * (days < d.N[:, None])

    def step(infections, today):
        t, weights, rate = today
        return infections.at[t].set((1 - infections.sum(axis=0) / d.pop) * rate * (weights @ infections)), None

    start = (days < d.N0)[:, None] * seeded
    infections, _ = jax.lax.scan(step, start, (days[d.N0 :], serial[d.N0 :], reproduction.T[d.N0 :]))
    noise = sample("ifr_noise", dist.TruncatedNormal(1, 0.1, low=0).expand([d.M]))
    expected = noise[country] * (fatal[country, day] * infections.T[country]).sum(axis=1)
    phi = sample("phi", dist.HalfNormal(5))
    sample("obs", dist.NegativeBinomialLogits(phi, jnp.log(expected / phi)), obs=d.deaths[day, country])


def votes(d):
    year, state, region = d.year_ind - 1, d.state_ind - 1, d.region_ind - 1
    squared_lag = np.subtract.outer(np.arange(d.N_years), np.arange(d.N_years)) ** 2
    variance = 17 * sample("tot_var", dist.Gamma(3, 3)) * sample("prop_var", dist.Dirichlet(np.full(17, 2.0)))
    sd = jnp.sqrt(variance)

    def processes(of, count, slow, fast):
        covariance = 1e-6 * np.eye(d.N_years)
        for pace, scale, size in [("long", 8, slow), ("short", 3, fast)]:
            length = sample(f"length_GP_{of}_{pace}", dist.Weibull(scale, 30))
            covariance = covariance + size * jnp.exp(-squared_lag / (2 * length**2))
        return jnp.linalg.cholesky(covariance) @ sample(f"GP_{of}_std", normals(d.N_years, count))

    mean = (
        sample("mu", dist.Normal(0.5, 0.5))
        + (sd[0] * sample("year_std", normals(d.N_years_obs)))[year]
        + (sd[1] * sample("region_std", normals(d.N_regions)))[region]
        + (sd[d.state_region_ind + 1] * sample("state_std", normals(d.N_states)))[state]
        + processes("region", d.N_regions, variance[12], variance[14])[year, region]
        + processes("state", d.N_states, variance[13], variance[15])[year, state]
    )
    sample("obs", dist.Normal(mean, sd[16]), obs=d.y)


def kronecker(d):
    shape = jnp.exp(-sample("bw1", dist.HalfCauchy(2.5)) * (d.x1[:, None] - d.x1) ** 2)
    values1, vectors1 = jnp.linalg.eigh(sample("var1", dist.LogNormal()) * shape + 1e-5 * np.eye(d.n1))
    root = sample("L", dist.LKJCholesky(d.n2, 2))
    values2, vectors2 = jnp.linalg.eigh(root @ root.T)
    noise = sample("sigma1", flat(support=dist.constraints.greater_than(1e-5)))
    factor("noise_prior", dist.LogNormal().log_prob(noise))
    sd = jnp.sqrt(jnp.outer(values2, values1) + noise)
    factor("obs", dist.Normal(0, sd).log_prob(vectors2.T @ d.y @ vectors1).sum())
