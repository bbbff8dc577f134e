"""Where a search begins: points spread over the prior, and the user's own start."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import as_floats, first_position
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.numerics import Variate
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import find_name
from mcmc_infer.model.parameters import Parameter
from mcmc_infer.model.space import Parametrisation, Values

if TYPE_CHECKING:
    from mcmc_infer.model.unconstrained import ModelSpace


def draw(space: "ModelSpace", count: int, parametrisation: Parametrisation, rng: np.random.Generator) -> Array:
    if space.model.initial is not None:
        return _around(space.model.initial, count, rng)
    points = np.empty((count, len(space.coordinates)))
    values: Values = {}
    for parameter in space.parameters:
        prior, share = parameter.prior_at(values), parametrisation.get(parameter.name)
        free = parameter.draw_free(prior, count, share, rng)
        free = np.where(np.abs(free) < 1e100, free, rng.standard_normal(free.shape))
        values[parameter.name] = parameter.transform.forward(prior, free, share).value
        points[:, space.spans[parameter.name]] = free.reshape(count, -1)
    return points


def _around(centre: Array, count: int, rng: np.random.Generator) -> Array:
    """With no prior to go by: many scales, and often only some axes, as hidden walls would refuse the rest."""
    unit = np.where((centre == 0) | (rng.random((count, 1)) < 0.3), 1.0, np.abs(centre))
    decades = np.where(rng.random((count, 1)) < 0.15, rng.uniform(-8, 6, (count, 1)), rng.uniform(-1, 1.5, (count, 1)))
    moves = rng.random((count, len(centre))) < rng.choice([1.0, 0.5, 0.0], (count, 1))
    moves[np.arange(count), rng.integers(len(centre), size=count)] = True
    return centre + moves * unit * 10.0**decades * rng.standard_normal(moves.shape)


def place(space: "ModelSpace", initial: Any, parametrisation: Parametrisation, rng: np.random.Generator) -> Array:
    """The user's start as a point. What it leaves out, or puts exactly on a bound, is taken from the prior's middle."""
    model = space.model
    initial = model.initial if initial is None else initial
    if initial is None:
        return np.empty((0, len(space.coordinates)))
    if not isinstance(initial, Mapping):
        initial = _split(np.ravel(as_floats(initial, "initial")), model.shapes)
    given = {find_name(name, model.shapes, "initial sets"): value for name, value in initial.items()}
    point = np.median(draw(space, 15, parametrisation, rng), axis=0)[None]
    values: Values = {}
    for parameter in space.parameters:
        prior, share, free = (
            parameter.prior_at(values),
            parametrisation.get(parameter.name),
            space.free(parameter, point),
        )
        if parameter.name in given:
            value = read_value(parameter, given[parameter.name], "initial")
            _refuse_outside(parameter, prior, value)
            asked = parameter.transform.inverse(prior, value, share)
            free = np.where(np.isfinite(asked), asked, free)
        values[parameter.name] = parameter.transform.forward(prior, free, share).value
        point[:, space.spans[parameter.name]] = free.reshape(1, -1)
    return point


def read_value(parameter: Parameter, value: Any, context: str) -> Array:
    """One value of a parameter, as a batch of one."""
    try:
        return np.array(np.broadcast_to(as_floats(value, f"{context}: {parameter.name}"), parameter.shape))[None]
    except ModelError:
        raise
    except (TypeError, ValueError):
        raise ModelError(
            f"{context}: {parameter.name} must be numbers of shape {parameter.shape}, not {value!r}."
        ) from None


def _split(vector: Array, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
    sizes = [int(np.prod(shape)) for shape in shapes.values()]
    if len(vector) != sum(sizes):
        raise ModelError(f"initial has {len(vector)} numbers, and the model {sum(sizes)}. Give a dict by name.")
    parts = np.split(vector, np.cumsum(sizes)[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


def _refuse_outside(parameter: Parameter, prior: Distribution, value: Array) -> None:
    lower, upper = (np.broadcast_to(bound, value.shape)[0] for bound in prior.support())
    checks = [(~np.isfinite(value[0]), "is not a finite number", lower)]
    if not prior.periodic:
        checks += [
            (value[0] < lower, "is below its lower bound, {:g}", lower),
            (value[0] > upper, "is above its upper bound, {:g}", upper),
        ]
    for wrong, complaint, bound in checks:
        if wrong.any():
            index, position = first_position(wrong)
            raise ModelError(
                f"The start {parameter.name}{position} = {value[0][index]:g} {complaint.format(bound[index])}. "
                "Move it inside, or give no start."
            )
    if not np.all(prior.contains(Variate(value))):
        need = "whole" if prior.discrete else "increasing" if prior.ordered else "shares that sum to 1"
        raise ModelError(
            f"The start {parameter.name} = {value[0]} must be {need}, as its prior is {parameter.example!r}."
        )
