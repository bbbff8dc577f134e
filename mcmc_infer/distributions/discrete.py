"""Families of whole numbers. Any of them can be a prior, which makes an integer parameter."""

import math
from typing import Any

import numpy as np

from mcmc_infer import special
from mcmc_infer.arrays import Array
from mcmc_infer.distributions import saddle_point
from mcmc_infer.distributions.arguments import (
    COUNT,
    INTEGER,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITIES,
    PROBABILITY,
    REAL,
    VECTOR,
    one_of,
    refuse_positional,
)
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.bounded import Between
from mcmc_infer.distributions.numerics import (
    Variate,
    log_chances,
    log_sigmoid,
    log_sigmoids,
    log_softmax,
    pick,
    safe_log,
    surely,
    times_log,
)
from mcmc_infer.distributions.positive import log_lower_gamma, log_upper_gamma
from mcmc_infer.distributions.units import COUNTS

LARGEST_DRAWN_RATE = 1e18  # the draw must fit an int64
NORMAL_RATE = 1e12  # from here the skewness is under 1e-6, and NumPy's acceptance test is losing its digits


class Counts(Distribution):
    discrete = True
    limits = (0.0, math.inf)
    pure_units = COUNTS


class Trials(Counts):
    """What `Bernoulli` and `Binomial` share."""

    @property
    def n(self) -> Any:
        return self.arguments.get("n", 1.0)

    @property
    def p(self) -> Any:
        return self.arguments["p"] if "p" in self.arguments else np.exp(log_sigmoid(self.arguments["logit"]))

    def _log_cdf(self, x: Any) -> Any:
        return np.log(special.betaincc(x + 1, self.n - x, self.p))

    def _log_sf(self, x: Any) -> Any:
        return np.log(special.betainc(x + 1, self.n - x, self.p))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.binomial(np.asarray(self.n).astype(np.int64), self.p, shape)


class Bernoulli(Trials):
    """1 with probability `p`, or with log odds `logit=`, and otherwise 0."""

    domains = {"p": PROBABILITY, "logit": REAL}
    limits = (0.0, 1.0)

    def __init__(self, p: Any = None, *, logit: Any = None, **options: Any) -> None:
        plain = logit is None and p is not None
        self._bind({"p": p} if plain else one_of("Bernoulli", p=p, logit=logit), options)

    def _log_density(self, x: Variate) -> Any:
        sign = 2.0 * x.value - 1.0
        if "logit" in self.arguments:
            return log_sigmoid(sign * self.arguments["logit"])
        return np.log((1.0 - x.value) + sign * self.p)


class Binomial(Trials):
    """Successes in `n` trials, each with probability `p` or log odds `logit=`."""

    domains = {"n": COUNT, "p": PROBABILITY, "logit": REAL}

    def __init__(self, n: Any, p: Any = None, *, logit: Any = None, **options: Any) -> None:
        self._bind({"n": n, **one_of("Binomial", p=p, logit=logit)}, options)

    def natural_support(self) -> tuple[Any, Any]:
        return 0.0, self.n

    def _log_density(self, x: Variate) -> Any:
        (log_p, log_q), failures = log_chances(self.arguments), self.n - x.value
        terms = _log_ways(self.n, x.value) + times_log(x.value, log_p) + times_log(failures, log_q)
        return saddle_point.where_huge(
            terms, self.n, lambda: saddle_point.log_binomial(x.value, failures, log_p, log_q)
        )


class BetaBinomial(Counts):
    """Successes in `n` trials that share one probability, drawn from `Beta(alpha, beta)`."""

    domains = {"n": COUNT, "alpha": POSITIVE, "beta": POSITIVE}

    def __init__(self, n: Any, alpha: Any, beta: Any, **options: Any) -> None:
        self._bind({"n": n, "alpha": alpha, "beta": beta}, options)

    def natural_support(self) -> tuple[Any, Any]:
        return 0.0, self.arguments["n"]

    def _log_density(self, x: Variate) -> Any:
        n, alpha, beta = (self.arguments[name] for name in self.domains)
        rising = _log_rising(alpha, x.value) + _log_rising(beta, n - x.value) - _log_rising(alpha + beta, n)
        return _log_ways(n, x.value) + rising

    def _log_cdf(self, x: Any) -> Any:
        return self._log_sum(0.0, x)

    def _log_sf(self, x: Any) -> Any:
        return self._log_sum(x + 1, self.arguments["n"])

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        p = rng.beta(self.arguments["alpha"], self.arguments["beta"], shape)
        return rng.binomial(np.asarray(self.arguments["n"]).astype(np.int64), p, shape)


class Geometric(Counts):
    """The trial of the first success, 1, 2, ..., where each has probability `p` or log odds `logit=`."""

    domains = {"p": PROBABILITY._replace(low=POSITIVE.low, description="above 0 and at most 1"), "logit": REAL}
    limits = (1.0, math.inf)

    def __init__(self, p: Any = None, *, logit: Any = None, **options: Any) -> None:
        self._bind(one_of("Geometric", p=p, logit=logit), options)

    def _log_density(self, x: Variate) -> Any:
        log_p, log_q = log_chances(self.arguments)
        return log_p + times_log(x.value - 1.0, log_q)

    def _log_sf(self, x: Any) -> Any:
        return x * log_chances(self.arguments)[1]

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.geometric(np.exp(log_chances(self.arguments)[0]), shape)


class Poisson(Counts):
    """Counts with mean `rate`, or with `log_rate=`."""

    domains = {"rate": NON_NEGATIVE, "log_rate": REAL}

    def __init__(self, rate: Any = None, *, log_rate: Any = None, **options: Any) -> None:
        plain = log_rate is None and rate is not None
        self._bind({"rate": rate} if plain else one_of("Poisson", rate=rate, log_rate=log_rate), options)

    @property
    def rate(self) -> Any:
        return self.arguments["rate"] if "rate" in self.arguments else np.exp(self.arguments["log_rate"])

    def _log_density(self, x: Variate) -> Any:
        log_rate = self.arguments["log_rate"] if "log_rate" in self.arguments else safe_log(self.rate)
        terms = times_log(x.value, log_rate) - self.rate - x.log_factorial
        return saddle_point.where_huge(terms, x.value, lambda: saddle_point.log_poisson(x.value, self.rate, log_rate))

    def _log_cdf(self, x: Any) -> Any:
        return log_upper_gamma(x + 1, self.rate)

    def _log_sf(self, x: Any) -> Any:
        return log_lower_gamma(x + 1, self.rate)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return _draw_poisson(self.rate, rng, shape)


class NegativeBinomial(Counts):
    """Counts with mean `mu=` (or `log_mu=`) and variance mu + mu² / `alpha`. The keywords are required."""

    domains = {"mu": NON_NEGATIVE, "log_mu": REAL, "alpha": POSITIVE}

    def __init__(self, *positional: Any, mu: Any = None, log_mu: Any = None, alpha: Any = None, **options: Any) -> None:
        refuse_positional("NegativeBinomial", positional, "NegativeBinomial(mu=..., alpha=...)")
        self._bind({**one_of("NegativeBinomial", mu=mu, log_mu=log_mu), "alpha": alpha}, options)

    def _log_odds(self) -> Any:
        log_mu = self.arguments["log_mu"] if "log_mu" in self.arguments else safe_log(self.arguments["mu"])
        return log_mu - np.log(self.arguments["alpha"])

    def _log_density(self, x: Variate) -> Any:
        alpha, (log_p, log_q) = self.arguments["alpha"], log_sigmoids(self._log_odds())
        ways = -np.log(x.value + alpha) - special.betaln(x.value + 1.0, alpha)  # exact as alpha grows without limit
        return saddle_point.where_huge(
            ways + alpha * log_q + times_log(x.value, log_p),
            saddle_point.known_size(x.value, alpha),
            lambda: saddle_point.log_binomial(x.value, alpha, log_p, log_q) - np.log1p(x.value / alpha),
        )

    def _log_cdf(self, x: Any) -> Any:
        return np.log(special.betaincc(x + 1, self.arguments["alpha"], special.expit(self._log_odds())))

    def _log_sf(self, x: Any) -> Any:
        return np.log(special.betainc(x + 1, self.arguments["alpha"], special.expit(self._log_odds())))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        rate = rng.standard_gamma(self.arguments["alpha"], shape) * np.exp(self._log_odds())
        return _draw_poisson(rate, rng, shape)


class DiscreteUniform(Between):
    """Every whole number from `lower` to `upper`, both included, is as likely as any other."""

    domains = {"lower": INTEGER, "upper": INTEGER}
    discrete = True

    def _log_length(self, start: Any, stop: Any) -> Any:
        return np.log(stop - start + 1.0)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        lower, upper = (np.asarray(bound).astype(np.int64) for bound in self.support())
        return rng.integers(lower, upper, shape, endpoint=True)


class Categorical(Counts):
    """One of 0, 1, ..., K - 1, with probabilities `p`, or softmax(`logit=`), along the last axis."""

    domains = {"p": PROBABILITIES, "logit": VECTOR}

    def __init__(self, p: Any = None, *, logit: Any = None, **options: Any) -> None:
        self._bind(one_of("Categorical", p=p, logit=logit), options)

    @property
    def log_p(self) -> Any:
        return safe_log(self.arguments["p"]) if "p" in self.arguments else log_softmax(self.arguments["logit"])

    def _categories(self) -> Array:
        return np.arange(self.arguments["p" if "p" in self.arguments else "logit"].shape[-1])

    def natural_support(self) -> tuple[Any, Any]:
        return 0.0, float(self._categories()[-1])

    def _log_density(self, x: Variate) -> Any:
        return pick(self.log_p, x.value)

    def _log_cdf(self, x: Any) -> Any:
        return np.log(np.sum(np.exp(self.log_p) * (self._categories() <= np.expand_dims(x, -1)), axis=-1))

    def _log_sf(self, x: Any) -> Any:
        return np.log(np.sum(np.exp(self.log_p) * (self._categories() > np.expand_dims(x, -1)), axis=-1))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return draw_categories(np.exp(self.log_p), rng, shape)


def _log_ways(n: Any, successes: Any) -> Any:
    """The log binomial coefficient. It is exactly 0 at the ends, so that a sure outcome has probability 1."""
    failures = n - successes
    return np.where(successes * failures == 0, 0.0, -np.log1p(n) - special.betaln(failures + 1.0, successes + 1.0))


def _log_rising(start: Any, count: Any) -> Any:
    """log Γ(start + count) - log Γ(start), in a form that stays exact as `start` grows without limit."""
    return special.gammaln(count + 1.0) - special.betaln(count + 1.0, start) - np.log(start + count)


def _draw_poisson(rate: Any, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    counts = rng.poisson(np.minimum(rate, NORMAL_RATE), shape)
    if surely(rate < NORMAL_RATE):
        return counts
    rate = np.minimum(rate, LARGEST_DRAWN_RATE)
    return np.where(rate < NORMAL_RATE, counts, np.rint(rng.normal(rate, np.sqrt(rate), shape)).astype(np.int64))


def draw_categories(p: Array, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return np.sum(rng.random((*shape, 1)) >= np.cumsum(p, axis=-1)[..., :-1], axis=-1)
