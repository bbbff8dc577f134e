"""Log density, support and random draws of each family."""

from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.bounded import Beta, LogUniform, Uniform, VonMises
from mcmc_infer.distributions.compound import Censored, Mixture
from mcmc_infer.distributions.custom import CustomFamily
from mcmc_infer.distributions.discrete import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    Categorical,
    DiscreteUniform,
    Geometric,
    NegativeBinomial,
    Poisson,
)
from mcmc_infer.distributions.elliptical import MultivariateNormal, MultivariateStudentT
from mcmc_infer.distributions.improper import Density, Flat, Jeffreys, LogFlat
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
from mcmc_infer.distributions.matrices import LKJ, FlatCovariance, InverseWishart, Wishart
from mcmc_infer.distributions.multivariate import Dirichlet, Multinomial
from mcmc_infer.distributions.ordinal import OrderedLogistic, OrderedProbit
from mcmc_infer.distributions.positive import Exponential, Gamma, HalfCauchy, HalfNormal, InverseGamma, Pareto, Weibull
from mcmc_infer.distributions.series import AR, GaussianRandomWalk
from mcmc_infer.distributions.zero_sum import ICAR, ZeroSumNormal
from mcmc_infer.distributions.zeros import Hurdle, ZeroInflated

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Censored",
    "CustomFamily",
    "Density",
    "Dirichlet",
    "DiscreteUniform",
    "Distribution",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "InverseGamma",
    "Jeffreys",
    "Laplace",
    "LogFlat",
    "LogNormal",
    "LogUniform",
    "Mixture",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "StudentT",
    "Uniform",
    "VonMises",
    "Weibull",
    "AR",
    "GaussianRandomWalk",
    "ICAR",
    "ZeroSumNormal",
    "LKJ",
    "FlatCovariance",
    "Wishart",
    "InverseWishart",
    "MultivariateStudentT",
    "BetaBinomial",
    "Geometric",
    "Gumbel",
    "Logistic",
    "SkewNormal",
    "Pareto",
    "OrderedLogistic",
    "OrderedProbit",
    "Hurdle",
    "ZeroInflated",
]
