"""Models on simulated data, beyond those of posteriordb. Every entry of DEFINITIONS joins `benchmarks.choice`."""

import numpy as np

import mcmc_infer as mi


def grouped_regression(parameters: int = 30, observations: int = 600) -> dict:
    """An intercept for each group and three shared slopes."""
    rng = np.random.default_rng(0)
    groups = parameters - 6
    group = rng.integers(groups, size=observations)
    x = rng.normal(size=(observations, 3))
    y = rng.normal(1, 0.7, groups)[group] + x @ [0.5, -1, 0.2] + rng.normal(size=observations)
    return {
        "priors": {
            "mu": mi.Normal(0, 10),
            "tau": mi.HalfNormal(2),
            "sigma": mi.HalfNormal(2),
            "beta": mi.Normal(0, 5, shape=3),
            "alpha": lambda mu, tau: mi.Normal(mu, tau, shape=groups),
        },
        "likelihood": lambda alpha, beta, sigma: mi.Normal(alpha[group] + x @ beta, sigma),
        "data": y,
    }


def dose_response() -> dict:
    """Two parameters: deaths among 20 animals at each of six doses."""
    rng = np.random.default_rng(1)
    log_dose = np.linspace(-2, 2, 6)
    return {
        "priors": {"median": mi.Normal(0, 3), "slope": mi.LogNormal(0, 1)},
        "likelihood": lambda median, slope: mi.Binomial(20, logit=slope * (log_dose - median)),
        "data": rng.binomial(20, 1 / (1 + np.exp(-1.8 * (log_dose - 0.3)))),
    }


def spectral_lines() -> dict:
    """Eleven parameters: photon counts from three overlapping lines on a falling background."""
    rng = np.random.default_rng(2)
    energy = np.linspace(0, 10, 200)

    def rate(background, decay, height, centre, width):
        lines = height * np.exp(-0.5 * ((energy[:, None] - centre) / width) ** 2)
        return background * np.exp(-decay * energy) + lines.sum(axis=1)

    centres = np.array([3.0, 4.2, 7.0])
    return {
        "priors": {
            "background": mi.LogNormal(3, 1),
            "decay": mi.HalfNormal(0.5),
            "height": mi.LogNormal(3, 1, shape=3),
            "centre": mi.Normal(centres, 0.2),
            "width": mi.LogNormal(-1, 0.4, shape=3),
        },
        "likelihood": lambda background, decay, height, centre, width: mi.Poisson(
            rate(background, decay, height, centre, width)
        ),
        "data": rng.poisson(rate(25, 0.15, np.array([40, 25, 15]), centres + 0.1, np.array([0.4, 0.5, 0.3]))),
    }


def censored_survival() -> dict:
    """Twenty-five parameters: Weibull lifetimes with correlated predictors, as a log likelihood."""
    rng = np.random.default_rng(3)
    x = rng.normal(size=(500, 23)) + 0.7 * rng.normal(size=(500, 1))
    lifetime = rng.weibull(1.5, 500) * np.exp(-x @ rng.normal(0, 0.2, 23))
    died, log_time = lifetime < 1.5, np.log(np.minimum(lifetime, 1.5))

    def log_likelihood(power, level, beta):
        log_cumulative_hazard = power * log_time + level + x @ beta
        return died * (np.log(power) + log_cumulative_hazard - log_time) - np.exp(log_cumulative_hazard)

    priors = {"power": mi.LogNormal(0, 1), "level": mi.Normal(0, 3), "beta": mi.Normal(0, 1, shape=23)}
    return {"priors": priors, "log_likelihood": log_likelihood}


def paired_contests() -> dict:
    """Sixty-two parameters: the strengths of 60 teams from 900 wins and losses."""
    rng = np.random.default_rng(4)
    home = rng.integers(60, size=900)
    away = (home + rng.integers(1, 60, size=900)) % 60
    strength = rng.normal(0, 0.8, 60)
    return {
        "priors": {
            "advantage": mi.Normal(0, 1),
            "spread": mi.HalfNormal(1),
            "strength": lambda spread: mi.Normal(0, spread, shape=60),
        },
        "likelihood": lambda advantage, strength: mi.Bernoulli(logit=advantage + strength[home] - strength[away]),
        "data": rng.logistic(size=900) < 0.3 + strength[home] - strength[away],
    }


def drifting_counts() -> dict:
    """Two hundred parameters: counts whose log rate takes a random walk."""
    rng = np.random.default_rng(5)
    return {
        "priors": {"start": mi.Normal(0, 3), "pace": mi.HalfNormal(0.3), "steps": mi.Normal(0, 1, shape=198)},
        "likelihood": lambda start, pace, steps: mi.Poisson(log_rate=start + pace * np.cumsum(steps)),
        "data": rng.poisson(np.exp(1.5 + np.cumsum(rng.normal(0, 0.08, 198)))),
    }


def ordinal_ratings() -> dict:
    """Nine parameters: ratings on five levels, by a cumulative logit."""
    rng = np.random.default_rng(6)
    x = rng.normal(size=(400, 5))
    ratings = np.searchsorted([-2, -0.5, 0.5, 2], x @ rng.normal(0, 0.7, 5) + rng.logistic(size=400))

    def log_likelihood(cuts, slopes):
        edges, centre = np.concatenate([[-50], cuts, [50]]), x @ slopes
        return np.log(1 / (1 + np.exp(centre - edges[ratings + 1])) - 1 / (1 + np.exp(centre - edges[ratings])))

    priors = {"cuts": mi.Normal(0, 3, shape=4, ordered=True), "slopes": mi.Normal(0, 1, shape=5)}
    return {"priors": priors, "log_likelihood": log_likelihood}


def switching_levels() -> dict:
    """Five parameters: a hidden Markov chain of two states, by the forward recursion."""
    rng = np.random.default_rng(7)
    y = rng.normal(2.5 * (np.cumsum(rng.random(150) < 0.1) % 2), 1)

    def log_likelihood(levels, sigma, stay):
        densities = np.exp(-0.5 * ((y[:, None] - levels) / sigma) ** 2) / sigma
        first, total = 0.5, 0.0
        for low, high in densities:
            density = first * low + (1 - first) * high
            seen = first * low / density
            first, total = seen * stay[0] + (1 - seen) * (1 - stay[1]), total + np.log(density)
        return total

    priors = {
        "levels": mi.Normal(1, 3, shape=2, ordered=True),
        "sigma": mi.HalfNormal(2),
        "stay": mi.Beta(4, 1, shape=2),
    }
    return {"priors": priors, "log_likelihood": log_likelihood}


def smoothed_rates() -> dict:
    """Sixteen parameters: counts on a curve of 14 bumps, whose heights share a scale."""
    rng = np.random.default_rng(8)
    time = np.linspace(0, 1, 300)
    bumps = np.exp(-0.5 * ((time[:, None] - np.linspace(0, 1, 14)) / 0.08) ** 2)
    return {
        "priors": {
            "level": mi.Normal(0, 3),
            "tau": mi.HalfNormal(1),
            "heights": lambda tau: mi.Normal(0, tau, shape=14),
        },
        "likelihood": lambda level, heights: mi.Poisson(log_rate=level + bumps @ heights),
        "data": rng.poisson(np.exp(1 + np.sin(7 * time))),
    }


def league_scores() -> dict:
    """Eighteen parameters: goals in a season, by the attack and defence of seven teams."""
    rng = np.random.default_rng(11)
    scorer, conceder = np.nonzero(np.tile(1 - np.eye(7), 2))
    conceder, at_home = conceder % 7, conceder // 7
    strengths = rng.normal(0, 0.3, (2, 7))
    return {
        "priors": {
            "base": mi.Normal(0, 1, shape=2),
            "spreads": mi.HalfNormal(1, shape=2),
            "teams": lambda spreads: mi.Normal(0, spreads, shape=(7, 2)),
        },
        "likelihood": lambda base, teams: mi.Poisson(log_rate=base[at_home] + teams[scorer, 0] - teams[conceder, 1]),
        "data": rng.poisson(np.exp(0.1 + 0.3 * at_home + strengths[0, scorer] - strengths[1, conceder])),
    }


def growth_curves() -> dict:
    """Forty-five parameters: a line for each of 20 subjects, with heavy-tailed errors."""
    rng = np.random.default_rng(9)
    age = np.linspace(-1, 1, 8)
    return {
        "priors": {
            "means": mi.Normal(0, 10, shape=2),
            "spreads": mi.HalfNormal(2, shape=2),
            "sigma": mi.HalfNormal(2),
            "lines": lambda means, spreads: mi.Normal(means, spreads, shape=(20, 2)),
        },
        "likelihood": lambda lines, sigma: mi.StudentT(4, lines[:, :1] + lines[:, 1:] * age, sigma),
        "data": rng.normal(3, 1, (20, 1)) + rng.normal(1, 0.5, (20, 1)) * age + 0.4 * rng.standard_t(4, (20, 8)),
    }


def changing_volatility() -> dict:
    """A hundred and three parameters: returns whose log variance follows an autoregression."""
    rng = np.random.default_rng(10)

    def log_variances(persistence, shocks):
        path = [shocks[0] / np.sqrt(1 - persistence**2)]
        for shock in shocks[1:]:
            path.append(persistence * path[-1] + shock)
        return np.stack(path)

    def likelihood(level, persistence, pace, shocks):
        return mi.Normal(0, np.exp((level + pace * log_variances(persistence, shocks)) / 2))

    priors = {"level": mi.Normal(0, 2), "persistence": mi.Beta(10, 2), "pace": mi.HalfNormal(0.5)}
    data = rng.normal(0, np.exp(0.2 * log_variances(0.9, rng.normal(size=100))))
    return {"priors": priors | {"shocks": mi.Normal(0, 1, shape=100)}, "likelihood": likelihood, "data": data}


# Name: a function that returns the arguments of mi.Model.
DEFINITIONS = {
    f.__name__: f
    for f in (
        dose_response,
        spectral_lines,
        censored_survival,
        grouped_regression,
        paired_contests,
        drifting_counts,
        ordinal_ratings,
        switching_levels,
        smoothed_rates,
        league_scores,
        growth_curves,
        changing_volatility,
    )
}
