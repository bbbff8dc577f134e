"""Priors checked against a second copy of their formulas.

The exact posterior and the samplers share the model's density, so a fault in that density would pass unseen.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.from_scipy import as_distribution
from mcmc_infer.exact.families import Beta, ClosedForm, PowerGamma, Student


def audit_priors(priors: Mapping[str, Any]) -> list[str]:
    """A sentence for each prior whose density is not what its family and arguments say."""
    faults = []
    for name, given in priors.items():
        prior = as_distribution(given)
        if prior is None or (stated := _as_stated(prior)) is None:
            continue
        points = stated.quantile(np.array([0.2, 0.5, 0.8]))
        points = points[(points > stated.support.lower) & (points < stated.support.upper)]
        if not np.allclose(prior.log_density(points), stated.log_pdf(points), rtol=1e-6, atol=1e-3):
            faults.append(f"The prior density of {name} is not that of {stated}, which the model states.")
    return faults


def _as_stated(prior: Distribution) -> ClosedForm | None:
    if prior.truncated or prior.value_shape():
        return None
    given = prior.arguments
    match prior.family:
        case "Beta":
            return Beta(float(given["alpha"]), float(given["beta"]))
        case "Gamma" | "Exponential":
            rate = given["rate"] if "rate" in given else 1 / given["scale"]
            return PowerGamma(float(given.get("alpha", 1)), float(rate), 1)
        case "InverseGamma":
            return PowerGamma(float(given["alpha"]), float(given["scale"]), -1)
        case "Normal":
            sigma = given["sigma"] if "sigma" in given else math.sqrt(given["variance"])
            return Student(math.inf, float(given["mu"]), float(sigma))
    return None
