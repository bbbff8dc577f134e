"""The one optimiser: modes and curvature, for both warm-up and MAP."""

from mcmc_infer.optimize.maximum import MapEstimate

__all__ = ["MapEstimate"]
