"""The driver, and the fit that it returns."""

from mcmc_infer.run.fit import Fit
from mcmc_infer.run.loading import load
from mcmc_infer.run.sampling import sample

__all__ = ["Fit", "load", "sample"]
