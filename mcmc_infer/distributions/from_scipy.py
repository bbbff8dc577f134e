"""The distributions of `scipy.stats`, frozen or of its newer kind, recognised without importing that slow module."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import ArgumentError, as_floats
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.bounded import Beta, LogUniform, Uniform, VonMises
from mcmc_infer.distributions.discrete import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    DiscreteUniform,
    Geometric,
    NegativeBinomial,
    Poisson,
)
from mcmc_infer.distributions.elliptical import MultivariateNormal, MultivariateStudentT
from mcmc_infer.distributions.family import show
from mcmc_infer.distributions.location_scale import (
    Cauchy,
    Gumbel,
    Laplace,
    Logistic,
    LogNormal,
    Normal,
    SkewNormal,
    StudentT,
)
from mcmc_infer.distributions.matrices import InverseWishart, Wishart
from mcmc_infer.distributions.multivariate import Dirichlet
from mcmc_infer.distributions.numerics import Variate, is_traced, surely
from mcmc_infer.distributions.positive import Exponential, Gamma, HalfCauchy, HalfNormal, InverseGamma, Pareto, Weibull
from mcmc_infer.errors import ModelError

# Our own families are faster, can be compiled, and keep their mass at the edges.
ANYWHERE: dict[str, Callable[..., Distribution]] = {
    "norm": lambda loc, scale: Normal(loc, scale),
    "t": lambda df, loc, scale: StudentT(df, loc, scale),
    "cauchy": lambda loc, scale: Cauchy(loc, scale),
    "laplace": lambda loc, scale: Laplace(loc, scale),
    "logistic": lambda loc, scale: Logistic(loc, scale),
    "gumbel_r": lambda loc, scale: Gumbel(loc, scale),
    "skewnorm": lambda a, loc, scale: SkewNormal(loc, scale, a),
    "uniform": lambda loc, scale: Uniform(loc, loc + scale),
    "truncnorm": lambda a, b, loc, scale: Normal(
        loc, scale, lower=_shifted(a, loc, scale), upper=_shifted(b, loc, scale)
    ),
    "randint": lambda low, high, loc: DiscreteUniform(low + loc, high + loc - 1),
}
UNSHIFTED: dict[str, Callable[..., Distribution]] = {
    "halfnorm": lambda scale: HalfNormal(scale),
    "halfcauchy": lambda scale: HalfCauchy(scale),
    "lognorm": lambda s, scale: LogNormal(np.log(scale), s),
    "expon": lambda scale: Exponential(scale=scale),
    "gamma": lambda a, scale: Gamma(a, scale=scale),
    "chi2": lambda df, scale: Gamma(df / 2, scale=2 * scale),
    "invgamma": lambda a, scale: InverseGamma(a, scale=scale),
    "weibull_min": lambda c, scale: Weibull(c, scale=scale),
    "pareto": lambda b, scale: Pareto(b, scale=scale),
    "loguniform": lambda a, b, scale: LogUniform(a * scale, b * scale),
    "reciprocal": lambda a, b, scale: LogUniform(a * scale, b * scale),
    "bernoulli": lambda p: Bernoulli(p),
    "binom": lambda n, p: Binomial(n, p),
    "betabinom": lambda n, a, b: BetaBinomial(n, a, b),
    "geom": lambda p: Geometric(p),
    "poisson": lambda mu: Poisson(mu),
    "nbinom": lambda n, p: NegativeBinomial(mu=n * (1 - p) / p, alpha=n),
}
VARIABLES: dict[str, Callable[[Any], Distribution]] = {
    "Normal": lambda x: Normal(x.mu, x.sigma),
    "StandardNormal": lambda x: Normal(0, 1),
    "Uniform": lambda x: Uniform(x.a, x.b),
    "Logistic": lambda x: Logistic(0, 1),
    "Binomial": lambda x: Binomial(x.n, x.p),
}
TABULATED = ("rv_histogram", "rv_sample")


def as_distribution(candidate: Any) -> Distribution | None:
    """One of our distributions, or None for anything that is neither ours nor a frozen one of SciPy's."""
    if isinstance(candidate, Distribution):
        return candidate
    kind = type(candidate).__name__
    if any(base.__name__ == "_ProbabilityDistribution" for base in type(candidate).__mro__):
        ours = type(candidate).__module__ == "scipy.stats._new_distributions" and VARIABLES.get(kind)
        return ours(candidate) if ours else SciPyVariable(candidate)
    if kind == "multivariate_normal_frozen":
        return MultivariateNormal(candidate.mean, cov=candidate.cov)
    if kind == "multivariate_t_frozen" and candidate.df < math.inf:
        return MultivariateStudentT(candidate.df, candidate.loc, scale=candidate.shape)
    if kind in ("wishart_frozen", "invwishart_frozen"):
        return (Wishart if kind == "wishart_frozen" else InverseWishart)(candidate.df, candidate.scale)
    if kind == "dirichlet_frozen":
        return Dirichlet(candidate.alpha)
    if kind in TABULATED:  # these have no arguments to be frozen with
        candidate = candidate()
    if not all(hasattr(candidate, name) for name in ("dist", "args", "kwds")):
        return None
    generator = candidate.dist
    given = named_arguments(generator, candidate.args, candidate.kwds)
    return as_family(
        generator, {name: as_floats(x, f"scipy.stats.{generator.name}: {name}")[()] for name, x in given.items()}
    )


def named_arguments(generator: Any, args: tuple[Any, ...], kwds: dict[str, Any]) -> dict[str, Any]:
    """A family's shapes, then `loc`, then `scale` if it has one."""
    defaults = {"loc": 0.0} if hasattr(generator, "logpmf") else {"loc": 0.0, "scale": 1.0}
    names = [*(generator.shapes or "").replace(",", " ").split(), *defaults]
    given = {**defaults, **dict(zip(names, args, strict=False)), **kwds}
    return {name: given[name] for name in names}


def as_family(generator: Any, arguments: dict[str, Any]) -> Distribution:
    """The family of ours that equals SciPy's with these arguments, or else SciPy's own."""
    name = generator.name if type(generator).__module__.startswith("scipy.") else None  # a subclass may take any name
    if "scale" not in arguments:
        _require_whole(generator, arguments)
    if name in ANYWHERE:
        return ANYWHERE[name](**arguments)
    unshifted, unscaled = surely(arguments["loc"] == 0), surely(arguments.get("scale") == 1)
    if name in UNSHIFTED and unshifted:
        return UNSHIFTED[name](**{key: value for key, value in arguments.items() if key != "loc"})
    if name == "beta" and unshifted and unscaled:
        return Beta(arguments["a"], arguments["b"])
    if name == "vonmises" and unscaled:  # SciPy's repeats along the whole line
        return VonMises(arguments["loc"], arguments["kappa"])
    return SciPyFamily(generator, arguments)


def _shifted(z: Any, loc: Any, scale: Any) -> Any:
    """An infinite bound stays a constant, whose derivative would otherwise be NaN."""
    return z if not is_traced(z) and np.ndim(z) == 0 and np.isinf(z) else loc + z * scale


def _require_whole(generator: Any, arguments: dict[str, Any]) -> None:
    """SciPy lets a discrete family put its mass anywhere, and ours is on whole numbers."""
    if is_traced(arguments["loc"]):
        return
    atoms = np.add.outer(arguments["loc"], _listed(generator) if hasattr(generator, "xk") else 0.0)
    if (between := np.abs(atoms - np.rint(atoms)) > 0).any():
        raise ModelError(
            f"A discrete distribution must be over whole numbers, but this one of SciPy's is at {atoms[between][0]:g}. "
            "Number its values 0, 1, ..., as Categorical(p) does, and look them up or shift them in your function."
        )


def _listed(generator: Any) -> Array:
    return generator.xk[generator.pk > 0]


def _tracing() -> Any:
    from mcmc_infer.compiler.libraries import distributions  # which only a trace needs

    return distributions


class SciPyFamily(Distribution):
    """Any other univariate family of SciPy's, called as it is."""

    exact_at_edges = False

    def __init__(self, generator: Any, arguments: dict[str, Any]) -> None:
        self.generator = generator
        tabulated = type(generator).__name__ in TABULATED
        self.form = (type(generator), generator.a, generator.b, generator if tabulated else None)
        self.discrete = hasattr(generator, "logpmf")
        self._bind(arguments, {})

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={show(value)}" for name, value in self.arguments.items())
        return f"scipy.stats.{self.generator.name}({arguments})"

    def atoms(self) -> Array | None:
        """The values of an `rv_discrete(values=...)`, before `loc` shifts them."""
        return _listed(self.generator) if hasattr(self.generator, "xk") else None

    def natural_support(self) -> tuple[Any, Any]:
        if any(map(is_traced, self.arguments.values())):
            return _tracing().support(self.generator, self.arguments)
        lower, upper = self.generator.support(**self.arguments)
        return lower + 0.0, upper + 0.0

    def check_arguments(self) -> None:
        if math.isnan(np.min(self.natural_support()[0])):
            raise ArgumentError(f"{self!r} has an argument that SciPy does not allow.")

    @cached_property
    def standard(self) -> Distribution | None:
        """The family of ours of which this is a shifted and scaled copy."""
        standard = as_family(
            self.generator, self.arguments | ({"loc": 0.0} if self.discrete else {"loc": 0.0, "scale": 1.0})
        )
        return None if isinstance(standard, SciPyFamily) else standard

    def _log_density(self, x: Variate) -> Any:
        if not self._is_traced(x.value) or self.standard is None:
            return self._call("logpmf" if self.discrete else "logpdf", x.value)
        scale = self.arguments.get("scale", 1.0)
        return self.standard.log_density_at(Variate((x.value - self.arguments["loc"]) / scale)) - np.log(scale)

    def _log_cdf(self, x: Any) -> Any:
        return self._call("logcdf", x)

    def _log_sf(self, x: Any) -> Any:
        return self._call("logsf", x)

    def _is_traced(self, x: Any) -> bool:
        return any(map(is_traced, (x, *self.arguments.values())))

    def _call(self, method: str, x: Any) -> Any:
        if self._is_traced(x):
            return _tracing().call_method(self.generator, method, x, self.arguments)
        return getattr(self.generator, method)(x, **self.arguments)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        arguments = self.arguments
        if self.discrete:  # some of these generators take their counts only as integers
            arguments = {name: np.int64(v) if np.all(v == np.floor(v)) else v for name, v in arguments.items()}
        if hasattr(self.generator, "xk"):  # its own would truncate the values to integers before shifting them
            return np.rint(rng.choice(self.generator.xk, shape, p=self.generator.pk) + arguments["loc"]).astype(int)
        return self.generator.rvs(**arguments, size=shape, random_state=rng)


class SciPyVariable(Distribution):
    """Any other of SciPy's newer objects, as from `make_distribution`, `truncate`, `Mixture` or arithmetic."""

    exact_at_edges = False
    bounds_truncate = False

    def __init__(self, variable: Any) -> None:
        self.discrete = self.form = any(base.__name__ == "DiscreteDistribution" for base in type(variable).__mro__)
        self._bind(dict(zip(("lower", "upper"), variable.support(), strict=True)), {})
        # As for Density, a batch holds each point's function.
        self.arguments = {"log_pdf": variable.logpmf if self.discrete else variable.logpdf, **self.arguments}

    def __repr__(self) -> str:
        return "scipy.stats: " + " ".join(str(np.ravel(self.arguments["log_pdf"])[0].__self__).split())

    def _log_density(self, x: Variate) -> Any:
        return self._call("logpmf" if self.discrete else "logpdf", x.value)

    def _log_cdf(self, x: Any) -> Any:
        return self._call("logcdf", x)

    def _log_sf(self, x: Any) -> Any:
        return self._call("logccdf", x)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        values = self._call("icdf", rng.random(shape))
        return values.astype(int) if self.discrete else values

    def _call(self, method: str, x: Any) -> Array:
        functions = np.asarray(self.arguments["log_pdf"], dtype=object)
        x = np.broadcast_to(np.asarray(x, dtype=float), np.broadcast_shapes(np.shape(x), functions.shape))
        rows = zip(functions.flat, x if functions.size > 1 else [x], strict=True)
        found = [getattr(own.__self__, method)(row) if callable(own) else row * np.nan for own, row in rows]
        return np.array(found if functions.size > 1 else found[0])
