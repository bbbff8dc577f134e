"""Choosing again between centred and non-centred parametrisations during warm-up, from the draws."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.hmc.metric import Metric
from mcmc_infer.samplers.hmc.regions import Regions
from mcmc_infer.samplers.hmc.trajectory import Position
from mcmc_infer.target.reparametrisation import reparametrise
from mcmc_infer.target.target import Target

NONCENTRED_RATIO = 0.6  # the ratio of funnel strengths below which a parameter is better left non-centred
MIN_ELEMENTS = 8
DRAWS_PER_REGRESSOR = 10


def recentre(target: Target, position: Position, regions: Regions, draws: Array) -> tuple[Target, Position, Regions]:
    """The target reparametrised for its `(n, d)` draws, with the walkers and the one region carried over."""
    (metric,), walkers = regions.metrics, len(position.points)
    values = target.constrain(np.concatenate([position.points, draws]))
    centred, _ = reparametrise(target, regions.centres)
    noncentred = target.reparametrised(target.space.default_parametrisation())
    owners = np.array([coordinate.parameter for coordinate in target.space.coordinates])
    both = (one.unconstrain(values)[walkers:] for one in (centred, noncentred))
    names = _better_noncentred(owners, list(centred.parametrisation), *both)
    mixed = target.reparametrised(centred.parametrisation | {name: noncentred.parametrisation[name] for name in names})

    points, new_draws = np.split(mixed.unconstrain(values), [walkers])
    ratio = np.nan_to_num(new_draws.std(axis=0) / draws.std(axis=0), nan=1.0, posinf=1.0)
    carried = Position(points, *mixed.gradient(points))
    if not (all(np.isfinite(part).all() for part in (*carried, new_draws)) and ratio.all()):
        return target, position, regions
    metric = Metric(metric.scale * ratio, metric.basis, metric.stretch)
    return mixed, carried, Regions(new_draws.mean(axis=0)[None], [metric], regions.log_weights)


def _better_noncentred(owners: Array, names: list[str], centred: Array, noncentred: Array) -> list[str]:
    """The parameters that the draws show to be more of a funnel when centred.

    That happens where the data constrain only a product of two scales, and the elements grow with their own.
    """
    _, block, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    scalars = np.flatnonzero(sizes[block] == 1)[: len(centred) // DRAWS_PER_REGRESSOR]
    if not (len(scalars) and np.isfinite(centred).all() and np.isfinite(noncentred).all()):
        return []
    return [
        name
        for name in names
        if (members := owners == name).sum() >= MIN_ELEMENTS
        and _funnel_strength(noncentred[:, members], noncentred[:, scalars])
        < NONCENTRED_RATIO * _funnel_strength(centred[:, members], centred[:, scalars])
    ]


def _funnel_strength(elements: Array, scalars: Array) -> float:
    """How much the elements' common spread varies from draw to draw, beyond what a linear metric takes out."""
    elements, scalars = elements - elements.mean(axis=0), scalars - scalars.mean(axis=0)
    scalars = scalars / (scalars.std(axis=0) + np.finfo(float).tiny)
    squares = np.square(elements - scalars @ np.linalg.lstsq(scalars, elements)[0])
    return float(np.log(np.mean(squares / squares.mean(axis=0), axis=1)).var())
