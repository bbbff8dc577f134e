"""Priors times a likelihood, as a density on an unconstrained space."""

from mcmc_infer.model.model import Model

__all__ = ["Model"]
