"""The unconstrained space of a model whose prior is a transform of the unit cube.

Each axis of the cube is the normal distribution function of a coordinate, so the prior is a standard normal there,
whatever the transform. Samplers see that exactly. Differences only say how much of it is prior and how much Jacobian.
Axes that the transform cannot tell apart are kept in order, or each mode would have a copy for every permutation.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, from_columns, to_columns
from mcmc_infer.distributions.bounded import Uniform
from mcmc_infer.distributions.location_scale import Normal
from mcmc_infer.distributions.numerics import clip
from mcmc_infer.errors import ModelError
from mcmc_infer.model import starts
from mcmc_infer.model.parts import ModelParts
from mcmc_infer.model.prior_transform import HIGHEST, LOWEST, PriorTransform
from mcmc_infer.model.space import Parametrisation, Values, describe_values
from mcmc_infer.model.unconstrained import ModelSpace
from mcmc_infer.model.vector_form import named

STRAIGHT, CIRCULAR = "normal axes", "periodic axes"
FACES = (-30.0, 11.0)  # coordinates past which a bounded value is on its bound


class FromCube(dict[str, Array]):
    """Values that remember their points of the cube, since the transform may have no inverse."""

    def __init__(self, values: Mapping[str, Array], cube: Array) -> None:
        super().__init__(values)
        self.cube = cube


def cube_priors(transform: PriorTransform) -> dict[str, Any]:
    """The priors of the cube's axes, in the coordinates that are sampled."""
    return {
        name: Uniform(0, 1, periodic=True, shape=len(axes))
        if name == CIRCULAR
        else Normal(0, 1, shape=len(axes), ordered=name != STRAIGHT)
        for name, axes in _blocks(transform).items()
    }


def _blocks(transform: PriorTransform) -> dict[str, Array]:
    """The axes of the cube that each of those priors is for."""
    others = {f"ordered axes {number}": axes for number, axes in enumerate(transform.exchangeable)}
    others[CIRCULAR] = np.flatnonzero(transform.periodic)
    blocks = {STRAIGHT: np.setdiff1d(np.arange(transform.ndim), np.concatenate([*others.values()]))} | others
    return {name: axes for name, axes in blocks.items() if len(axes)}


class CubeSpace(ModelSpace):
    """Its `parameters` are the cube's `axes`, and its values are the user's."""

    def __init__(self, model: ModelParts, transform: PriorTransform, axes: ModelParts) -> None:
        super().__init__(model, axes.parameters)
        self.transform, self.blocks = transform, _blocks(transform)
        self.order = np.concatenate([*self.blocks.values()])  # the axis of the cube for each coordinate
        self.coordinates = [
            one._replace(label=transform.label(axis), resolved=tuple(np.where(ends, FACES, one.resolved).tolist()))
            for one, axis in zip(self.coordinates, self.order, strict=True)
            for ends in [transform.is_bounded(axis) & (axis in self.blocks.get(STRAIGHT, ()))]
        ]

    def priors(self, points: Any, parametrisation: Parametrisation) -> tuple[Values, Any, Any]:
        cube, log_density = self._cube(points, parametrisation)
        table, prior = self.transform(cube), self.transform.log_density(cube)
        # A point at which the transform fails is a failed evaluation, and one at which it overflows is rejected.
        size = np.sum(np.abs(table), axis=1)
        return named(self.model.shapes, table), np.where(size < np.inf, prior, -size), log_density - prior

    def constrain(self, points: Array, parametrisation: Parametrisation) -> Values:
        with np.errstate(all="ignore"):
            cube = self._cube(points, parametrisation)[0]
            return FromCube(from_columns(self.transform(cube), self.model.shapes), cube)

    def unconstrain(self, values: Values, parametrisation: Parametrisation) -> Array:
        from scipy.special import ndtri

        transform = self.transform
        cube = values.cube if isinstance(values, FromCube) else transform.inverse(to_columns(values, transform.shapes))
        axes = {name: cube[:, own] if name == CIRCULAR else ndtri(cube[:, own]) for name, own in self.blocks.items()}
        axes |= {name: np.sort(x) for name, x in axes.items() if name not in (STRAIGHT, CIRCULAR)}
        return super().unconstrain(axes, parametrisation)

    def start_points(self, initial: Any, parametrisation: Parametrisation, rng: np.random.Generator) -> Array:
        if initial is None:
            return np.empty((0, len(self.coordinates)))
        shapes = self.model.shapes
        given = starts.by_name(initial, shapes)
        values = {name: np.full((1, *shape), np.nan) for name, shape in shapes.items()}
        values |= {name: starts.read_value(self.model.parameters[name], x, "initial") for name, x in given.items()}
        if np.isnan(point := self.unconstrain(values, parametrisation)).any():
            raise ModelError(
                f"No point of the unit cube was found that prior_transform takes to {describe_values(given)}. "
                "Move it inside the prior, or give no start."
            )
        return np.clip(point, -7, 7)

    def explain_failure(self, point: Array, parametrisation: Parametrisation) -> str:
        values = self.constrain(point[None], parametrisation)
        if not np.isfinite(to_columns(values, self.model.shapes)).all():
            return f"prior_transform is not finite at {values.cube[0]}."  # type: ignore[attr-defined]
        return super().explain_failure(point, parametrisation)

    def _cube(self, points: Any, parametrisation: Parametrisation) -> tuple[Any, Any]:
        """The points of the cube, and the log density of the coordinates under the prior."""
        from scipy.special import ndtr

        axes, prior, jacobian = super().priors(points, parametrisation)
        parts = [x if name == CIRCULAR else clip(ndtr(x), LOWEST, HIGHEST) for name, x in axes.items()]
        cube = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)[:, np.argsort(self.order)]
        return cube, prior + jacobian
