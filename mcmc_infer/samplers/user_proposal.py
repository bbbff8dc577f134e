"""Metropolis-Hastings with a proposal that the user writes in their own parameters."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.space import LIKELIHOOD, PRIOR, Values
from mcmc_infer.samplers.learning.walkers import Walkers, accept
from mcmc_infer.target.target import Target

UserProposal = Callable[[dict[str, Any], np.random.Generator], tuple[Mapping[str, Any], float]]


def step(target: Target, walkers: Walkers, propose: UserProposal, rng: np.random.Generator) -> tuple[Walkers, Array]:
    values, log_hastings = _propose_for_each(propose, target.constrain(walkers.points), rng)
    points = target.unconstrain(values)
    inside = np.isfinite(points).all(axis=1) & _within_supports(target, values, points)
    terms = np.full_like(walkers.terms, -np.inf)
    if inside.any():
        terms[inside] = target.evaluate(points[inside])
    # The user's Hastings ratio is in their own parameters, so the densities are too, with no Jacobian.
    change = terms - walkers.terms
    return accept(walkers, Walkers(points, terms), change[:, PRIOR] + change[:, LIKELIHOOD] + log_hastings, rng)


def _propose_for_each(propose: UserProposal, current: Values, rng: np.random.Generator) -> tuple[Values, Array]:
    proposed = {name: value.astype(float) for name, value in current.items()}
    log_hastings = np.empty(len(next(iter(current.values()))))
    for walker in range(len(log_hastings)):
        own = {
            name: value[walker].item() if value.ndim == 1 else value[walker].copy() for name, value in current.items()
        }
        result = propose(own, rng)
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[0], Mapping)):
            raise ModelError(
                "A proposal returns a dict of new values and log q(old|new) - log q(new|old), which is 0.0 for a "
                f"symmetric one. This one returned {result!r}."
            )
        for name, value in result[0].items():
            if name not in current or np.shape(value) != current[name].shape[1:]:
                shapes = ", ".join(f"{known} {array.shape[1:]}" for known, array in current.items())
                raise ModelError(
                    f"The proposal returned {name!r} with shape {np.shape(value)}. The model has {shapes}."
                )
            if current[name].dtype.kind == "i" and np.any(np.round(value) != value):
                raise ModelError(f"The proposal gave the integer parameter {name} the value {value}. Take whole steps.")
            proposed[name][walker] = value
        log_hastings[walker] = result[1]
    if np.isnan(log_hastings).any():
        raise ModelError("The proposal returned NaN as its log q(old|new) - log q(new|old).")
    return proposed, log_hastings


def _within_supports(target: Target, values: Values, points: Array) -> Array:
    """Which values lie in their supports, as only those survive unconstraining and constraining again."""
    periodic = {coordinate.parameter for coordinate in target.space.coordinates if coordinate.support.periodic}
    back = target.constrain(np.nan_to_num(points, posinf=0, neginf=0))
    inside = np.ones(len(points), dtype=bool)
    for name in values.keys() - periodic:
        size = np.abs(np.where(np.isfinite(values[name]), values[name], 0)).max(axis=0)
        inside &= (np.abs(back[name] - values[name]) <= 1e-9 * size).reshape(len(points), -1).all(axis=1)
    return inside
