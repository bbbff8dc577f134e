"""Models from a function of one vector: an emcee user's log density, or a likelihood with a prior transform.

Each is a model of flat priors, which give the names and shapes, with its likelihood and its space put in afterwards.
`given` holds the arguments of the constructor, and `cls` is `Model`.
"""

from typing import Any

import numpy as np

from mcmc_infer.arrays import from_columns
from mcmc_infer.distributions.improper import Flat
from mcmc_infer.model import categories
from mcmc_infer.model.blobs import Blobs
from mcmc_infer.model.cube_space import CubeSpace, cube_priors
from mcmc_infer.model.guards import guarded_priors
from mcmc_infer.model.prior_transform import read_transform
from mcmc_infer.model.unconstrained import ModelSpace
from mcmc_infer.model.vector_form import LogDensity, read_start, vector_gradient


def log_density_model(cls: Any, **given: Any) -> Any:
    start, shapes, order = read_start(given["initial"], given["names"], given["parameter_names"])
    function, args, kwargs = call = [given["log_density"], *_arguments(given["args"], given["kwargs"])]
    by_name = given["parameter_names"] is not None
    density = LogDensity(function, shapes, args, kwargs, given["vectorized"], _blobs(given), by_name)
    model = _assemble(cls, guarded_priors(density, start), density, call, given)
    model.gradient = given["gradient"] and vector_gradient(given["gradient"], density, order, args, kwargs)
    model.initial, model.source, model.space = start, ("from_log_density", given), ModelSpace(model)
    uneven = start + 1e-6 * (np.abs(start) + 1e-3) * np.linspace(0, 1, len(start))  # so that no two groups tie
    point = from_columns(uneven[None], shapes)
    categories.refuse_missing_index(dict(enumerate(args)) | kwargs, function, point, model.log_terms, "args")
    return model


def prior_transform_model(cls: Any, **given: Any) -> Any:
    own = [given[name] for name in ("prior_transform", "ndim", "names", "periodic", "vectorized")]
    transform = read_transform(*own, *_arguments(given["ptform_args"], given["ptform_kwargs"]))  # type: ignore[call-arg]
    function, args, kwargs = call = [given["log_likelihood"], *_arguments(given["logl_args"], given["logl_kwargs"])]
    shapes, role = transform.shapes, "the log likelihood"
    density = LogDensity(function, shapes, args, kwargs, given["vectorized"], _blobs(given), transform.by_name, role)
    model = _assemble(cls, {name: Flat(shape=shape or None) for name, shape in shapes.items()}, density, call, given)
    model.prior_transform, model.source = transform, ("from_prior_transform", given)
    model.supports, model.examples = transform.supports, from_columns(transform.examples, shapes)
    model.space = CubeSpace(model, transform, cls(cube_priors(transform)))
    return model


def _arguments(args: Any, kwargs: Any) -> tuple[Any, Any]:
    return () if args is None else tuple(args), dict(kwargs or {})


def _blobs(given: dict[str, Any]) -> Blobs:
    return Blobs(given["blobs"], given["blobs_dtype"], by_rows=True)


def _assemble(cls: Any, priors: dict[str, Flat], density: LogDensity, call: list[Any], given: dict[str, Any]) -> Any:
    shared = {name: given[name] for name in ("derived", "vectorized", "labels")}
    model = cls(priors, blobs=_blobs(given).names, **shared)
    model.likelihood, model.definition["log_likelihood"] = density, call
    return model
