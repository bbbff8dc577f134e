"""A simulator with its priors and data, in the form that each contender takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

# By our name for each family: its log density less a constant, and SciPy's equal.
FAMILIES = {
    "Uniform": (lambda x, a, b: 0.0, lambda a, b: stats.uniform(a, b - a)),
    "LogUniform": (lambda x, a, b: -np.log(x), stats.loguniform),
    "Normal": (lambda x, a, b: -0.5 * ((x - a) / b) ** 2, stats.norm),
    "LogNormal": (
        lambda x, a, b: -0.5 * ((np.log(x) - a) / b) ** 2 - np.log(x),
        lambda a, b: stats.lognorm(b, 0, np.exp(a)),
    ),
}


@dataclass
class Problem:
    """`simulate` takes numbers, or columns for a batch, and returns the mean of the data along its last axis.

    `parameters` maps each name to (true value, family, its two arguments). `noise` is an sd, "poisson", or "fitted" if
    the last parameter is the sd. A problem with a `guess` reaches us as an emcee function, and any other with priors.
    """

    simulate: Callable
    parameters: dict[str, tuple]
    noise: float | str
    seed: int
    guess: list[float] | None = None
    calls: int = 0

    @cached_property
    def truth(self) -> np.ndarray:
        return np.array([value for value, *_ in self.parameters.values()], float)

    @cached_property
    def priors(self) -> list:
        return [FAMILIES[family][1](a, b) for _, family, a, b in self.parameters.values()]

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.array([prior.support() for prior in self.priors]).T

    @cached_property
    def data(self) -> np.ndarray:
        rng, (mean, sd) = np.random.default_rng(self.seed), self.predict(self.truth)
        return rng.poisson(mean) if self.noise == "poisson" else rng.normal(mean, sd)

    def predict(self, theta):
        return (
            (self.simulate(*theta[:-1]), theta[-1]) if self.noise == "fitted" else (self.simulate(*theta), self.noise)
        )

    def log_likelihood(self, theta):
        mean, sd = self.predict(theta)
        if self.noise == "poisson":
            return (self.data * np.log(mean) - mean).sum(-1)
        return (-0.5 * ((self.data - mean) / sd) ** 2 - np.log(sd)).sum(-1)

    def log_prior(self, theta):
        return sum(FAMILIES[f][0](x, a, b) for x, (_, f, a, b) in zip(theta, self.parameters.values(), strict=True))

    def batch(self, points: np.ndarray) -> np.ndarray:
        """The log density of each row, for the peers. Rows outside the priors' bounds are not counted as calls."""
        inside = ((self.bounds[0] < points) & (points < self.bounds[1])).all(1)
        self.calls += int(inside.sum())
        density = np.full(len(points), -np.inf)
        density[inside] = self.log_prior(points[inside].T) + self.log_likelihood(points[inside].T[..., None])
        return density

    def model(self):
        """Our model. Every call is counted, even one that the guard turns away."""
        import mcmc_infer as mi  # PyVBMC may run in an environment without it.

        def opaque(x):
            theta = np.frombuffer(x.tobytes())
            self.calls += 1
            return theta

        def log_likelihood(**values):
            return self.log_likelihood(opaque(np.array([values[name] for name in self.parameters])))

        def log_probability(x):
            theta = opaque(x)
            if not ((self.bounds[0] < theta) & (theta < self.bounds[1])).all():
                return -np.inf
            return self.log_prior(theta) + self.log_likelihood(theta)

        if self.guess:
            return mi.Model.from_log_density(log_probability, self.guess, names=list(self.parameters))
        priors = {name: getattr(mi, family)(a, b) for name, (_, family, a, b) in self.parameters.items()}
        return mi.Model(priors, log_likelihood=log_likelihood)
