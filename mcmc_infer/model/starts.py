"""Where a search begins: points spread over the prior, and the user's own start."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, from_columns
from mcmc_infer.distributions.arguments import as_floats, first_position
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.numerics import Variate
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import find_name, take
from mcmc_infer.model.parameters import Parameter
from mcmc_infer.model.space import Parametrisation, Values

JOINT_DRAWS = 256  # of a prior that depends on other parameters, each of which costs a call of the user's function


def draw(
    parameters: Sequence[Parameter],
    centre: Array | None,
    count: int,
    parametrisation: Parametrisation,
    rng: np.random.Generator,
) -> Array:
    """`(count, d)` finite points from the prior, or around the `centre` of a log density, which has no prior."""
    if centre is not None:
        return _within_bounds(parameters, _around(centre, count, rng), rng)
    columns, joint = [], min(count, JOINT_DRAWS)
    values: Values = {}
    for parameter in parameters:
        prior, own = parameter.prior_at(values), parametrisation.get(parameter.name)
        free = parameter.draw_free(prior, joint if parameter.parents else count, own, rng)
        free = np.where(np.abs(free) < 1e100, free, rng.standard_normal(free.shape))
        values[parameter.name] = parameter.transform.forward(prior, free[:joint], own).value
        columns.append(_extend(free.reshape(len(free), -1), count, rng))
    return np.hstack(columns)


def _within_bounds(parameters: Sequence[Parameter], values: Array, rng: np.random.Generator) -> Array:
    """The coordinates of a log density's values. Half of the points, and any value out of bounds, are the prior's."""
    bounds = np.array([support[:2] for parameter in parameters for support in parameter.supports])
    if not np.isfinite(bounds).any():
        return values
    named = from_columns(values, {p.name: p.shape for p in parameters})
    free = np.hstack(
        [p.transform.inverse(p.prior_at({}), named[p.name], None).reshape(len(values), -1) for p in parameters]
    )
    spread = (rng.random((len(values), 1)) < 0.5) & np.isfinite(bounds).all(axis=1)
    return np.where(spread | ~np.isfinite(free), draw(parameters, None, len(values), {}, rng), free)


def _extend(draws: Array, count: int, rng: np.random.Generator) -> Array:
    """The draws, and as many more as make `count`, from each column's interpolated quantiles."""
    if len(draws) == count:
        return draws
    ranks, ordered = np.arange(len(draws)), np.sort(draws, axis=0).T
    more = [np.interp(rng.uniform(0, ranks[-1], count - len(draws)), ranks, column) for column in ordered]
    return np.vstack([draws, np.transpose(more)])


def _around(centre: Array, count: int, rng: np.random.Generator) -> Array:
    """Points at many scales, often moved along only some axes, since unknown bounds would reject most others."""
    unit = np.where((centre == 0) | (rng.random((count, 1)) < 0.3), 1.0, np.abs(centre))
    decades = np.where(rng.random((count, 1)) < 0.15, rng.uniform(-8, 6, (count, 1)), rng.uniform(-1, 1.5, (count, 1)))
    moves = rng.random((count, len(centre))) < rng.choice([1.0, 0.5, 0.0], (count, 1))
    moves[np.arange(count), rng.integers(len(centre), size=count)] = True
    return centre + moves * unit * 10.0**decades * rng.standard_normal(moves.shape)


def place(
    initial: Any,
    defaults: Mapping[Parameter, Array],
    shapes: Mapping[str, tuple[int, ...]],
    parametrisation: Parametrisation,
) -> Array:
    """The user's start as a `(1, d)` point. What it leaves out, or puts on a bound, keeps its default coordinates."""
    given = by_name(initial, shapes)
    columns = []
    values: Values = {}
    for parameter, free in defaults.items():
        prior, own = parameter.prior_at(values), parametrisation.get(parameter.name)
        if parameter.name in given:
            value = read_value(parameter, given[parameter.name], "initial")
            _refuse_outside(parameter, prior, value)
            asked = parameter.transform.inverse(prior, value, own)
            free = np.where(np.isfinite(asked), asked, free)
        values[parameter.name] = parameter.transform.forward(prior, free, own).value
        columns.append(free.reshape(1, -1))
    return np.hstack(columns)


def by_name(initial: Any, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    """A start that is a dict, or a vector of all the parameters, under the model's names."""
    if not isinstance(initial, Mapping):
        vector, size = np.ravel(as_floats(initial, "initial")), sum(int(np.prod(shape)) for shape in shapes.values())
        if len(vector) != size:
            raise ModelError(f"initial has {len(vector)} numbers, and the model {size}. Give a dict by name.")
        initial = take(from_columns(vector[None], shapes), 0)
    return {find_name(name, shapes, "initial sets"): value for name, value in initial.items()}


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
        need = "whole" if prior.discrete else "increasing" if prior.ordered else prior.constraint
        raise ModelError(
            f"The start {parameter.name} = {value[0]} must be {need}, as its prior is {parameter.example!r}."
        )
