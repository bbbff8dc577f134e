"""The ArviZ groups that describe a model. None of the user's functions is called for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, flatten
from mcmc_infer.coords import CODES
from mcmc_infer.distributions.units import split
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import Values


def constant_data(model: Model, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """Those inputs that are numbers. A factor's codes go under a name of their own, since its labels take its name."""
    found = {}
    for name, value in inputs.items():
        numbers = split(value)[0]
        if isinstance(numbers, int | float | np.ndarray | np.generic) and np.asarray(numbers).dtype.kind in "fiub":
            found[name + CODES if name in model.factors else name] = np.asarray(numbers)
    return found


def log_prior_terms(model: Model | None, draws: Values, total: Array) -> dict[str, Array]:
    """Terms that sum to each draw's `total`: one for each top-level prior, and one for all the rest."""
    if model is None or model.source is not None:
        return {"joint": total}
    terms, rest = {}, ["log_prior"] * (model.log_prior is not None)
    for name, parameter in model.parameters.items():
        if parameter.function or parameter.example.family in ("Density", "Jeffreys"):
            rest.append(name)
        else:
            terms[name] = model.log_prior_of(flatten({name: draws[name]}), [name]).reshape(total.shape)
    if rest:
        terms["+".join(rest)] = total - sum(terms.values())
    return terms
