"""The model: priors times a likelihood."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, from_columns
from mcmc_infer.compiler.solver_settings import SolverSettings
from mcmc_infer.distributions import units
from mcmc_infer.distributions.family import show
from mcmc_infer.distributions.improper import Jeffreys
from mcmc_infer.errors import ModelError
from mcmc_infer.failures import tolerating_only
from mcmc_infer.model import categories
from mcmc_infer.model.blobs import Blobs
from mcmc_infer.model.definition import (
    check_names,
    derived_quantity,
    own_data,
    read_data,
    read_likelihood,
)
from mcmc_infer.model.functions import UserFunction, batch_size, find_name, take
from mcmc_infer.model.inputs import (
    Dimensions,
    NewFactorError,
    Table,
    arguments_of,
    as_mapping,
    fixed_values,
    is_value,
    like_parameter,
)
from mcmc_infer.model.likelihood import ONE_DATA_SET, LogTerms
from mcmc_infer.model.naming import Labels
from mcmc_infer.model.parameters import Parameter, build_parameters
from mcmc_infer.model.parts import ModelParts
from mcmc_infer.model.solvers import call_with
from mcmc_infer.model.space import Values
from mcmc_infer.model.starts import read_value
from mcmc_infer.model.unconstrained import ModelSpace
from mcmc_infer.model.vector_models import log_density_model, prior_transform_model

Function = Callable[..., Any]


class Model(ModelParts):
    """An unnormalised posterior: priors times a likelihood.

    `priors` maps each parameter's name to a distribution, to a function of other parameters that returns one, or to
    a number or array that fixes it. The likelihood is either `likelihood`, a function that returns the distribution
    of `data` (both may be dicts with the same keys), or `log_likelihood`, any function that returns a number or one
    term per observation. With neither, the prior is sampled. `log_prior` is an extra joint term, and `derived` maps
    names to functions.

    Functions receive, by name, the parameters and `inputs` that they ask for. With `vectorized`, the likelihood and
    `log_prior` get a leading batch axis on every parameter. `gradient` returns that of `log_likelihood`, by name.

    `inputs` is a dict or a data frame. A prior's `dims=` names its axes, whose labels come from `coords`, or else from
    the input of that name, which then arrives as integer codes. `dims` does the same for derived quantities.
    `blobs` names what the likelihood returns after its value, in a tuple. Each is kept with its draw.
    `labels` says how tables and figures show each name, as in `{"h": r"$H_0$ [km/s/Mpc]"}`.
    """

    def __init__(
        self,
        priors: Mapping[str, Any],
        likelihood: Function | Mapping[str, Function] | None = None,
        data: Any = None,
        inputs: Any = None,
        log_likelihood: Function | None = None,
        log_prior: Function | None = None,
        derived: Mapping[str, Function] | None = None,
        vectorized: bool = False,
        gradient: Function | None = None,
        coords: Mapping[str, Any] | None = None,
        dims: Mapping[str, str | Sequence[str]] | None = None,
        labels: Any = None,
        blobs: Sequence[str] | None = None,
    ) -> None:
        self.definition = {name: value for name, value in locals().items() if name != "self"}
        self.vectorized, self.gradient, derived = vectorized, gradient, derived or {}
        self.initial = self.prior_transform = self.source = None
        given = as_mapping({} if inputs is None else inputs)
        self.definition["blobs"] = blobs = Blobs(blobs).names
        named = {"inputs": {} if isinstance(given, Table) else given, "derived": derived, "blobs": dict.fromkeys(blobs)}
        check_names(priors=priors, **named)
        given = (
            given
            if isinstance(given, Table)
            else {k: list(v) if isinstance(v, Iterator) else v for k, v in given.items()}
        )
        self.priors = {name: prior for name, prior in priors.items() if not is_value(prior)}
        self._sets = sets = read_data(data, likelihood)
        self.data = {name: data_set.values for name, data_set in sets.items()}
        self.units = {name: data_set.unit for name, data_set in sets.items()}
        self.observed = {name: data_set.observed for name, data_set in sets.items()}
        functions = [likelihood, log_likelihood, log_prior, *self.priors.values()]
        dimensions = Dimensions(coords, dims, given, [*priors, *derived])
        self.coords, self.fixed = dimensions.coords, dict(fixed_values(priors, dimensions))
        self.inputs = self._read_inputs(given, [*functions, derived, gradient])
        categories.refuse_missing(self.inputs, [*functions, derived], self.observed.values())
        self.parameters, self.examples = self._build_parameters(dimensions)
        self.shapes = {name: self.parameters[name].shape for name in self.priors}
        dimensions.require_clear_order(arguments_of(functions), arguments_of(self.priors), data)
        own = {name: given[name] if name in self.coords else value for name, value in self.inputs.items()}
        self.definition |= {name: dict(one) for name, one in self.definition.items() if type(one) is dict}
        self.definition |= {
            "priors": {**priors, **{name: deepcopy(priors[name]) for name in self.fixed}},
            "inputs": given if isinstance(given, Table) else own | deepcopy({dim: own[dim] for dim in self.factors}),
            "data": own_data(data, sets),
            "coords": {dim: axis.labels for dim, axis in dimensions.listed.items()},
            "dims": dimensions.declared,
        }
        self.likelihood = read_likelihood(self.definition, self.priors, self.constants, sets)
        self.log_prior = None
        if log_prior is not None:
            self.log_prior = LogTerms(UserFunction(log_prior, "log_prior", self.priors, self.constants, vectorized))
        self.derived = {
            name: derived_quantity(name, one, self.priors, self.constants, vectorized) for name, one in derived.items()
        }
        for name, function in self.derived.items():
            dimensions.label_derived(name, partial(function.arrays, self.examples))
        self.labels = labels
        self.jeffreys = None
        if any(isinstance(prior, Jeffreys) for prior in priors.values()):
            from mcmc_infer.model.jeffreys.prior import JeffreysPrior

            self.jeffreys = JeffreysPrior(self)
            self.parameters, self.examples = self._build_parameters(dimensions, self.jeffreys)
        self.supports = {name: self.parameters[name].supports for name in self.priors}
        self.space = ModelSpace(self)
        if any(self.shapes.values()):
            categories.refuse_missing_index(self.inputs, functions, self.examples, self.log_terms)

    def _build_parameters(self, dimensions: Dimensions, jeffreys: Any = None) -> tuple[dict[str, Parameter], Values]:
        """Only a call of a prior's function shows its `dims`, so each new factor starts the priors afresh."""
        while True:
            self.inputs |= {dim: codes for dim, codes in dimensions.codes.items() if dim in self.inputs}
            try:
                return build_parameters(self.priors, self.constants, dimensions, self.vectorized, jeffreys)
            except NewFactorError as found:
                dimensions.add_factor(*found.args)

    @classmethod
    def from_log_density(
        cls,
        log_density: Function,
        initial: Any,
        names: Sequence[str] | None = None,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        vectorized: bool = False,
        derived: Mapping[str, Function] | None = None,
        gradient: Function | None = None,
        labels: Any = None,
        *,
        parameter_names: Sequence[str] | Mapping[str, Any] | None = None,
        blobs: Sequence[str] | None = None,
        blobs_dtype: Any = None,
    ) -> "Model":
        """A model from an emcee user's `log_density(theta, *args, **kwargs)`, unchanged.

        `initial` is one point of finite density, or emcee's array of walkers. Without `names` there is one vector
        parameter, "theta". With emcee's `parameter_names` instead, the function gets a dict. What it returns after
        the density is kept with the draws, under the names in `blobs` or `blobs_dtype`, or else as blob_0 and so on.
        """
        return log_density_model(**locals())

    @classmethod
    def from_prior_transform(
        cls,
        log_likelihood: Function,
        prior_transform: Any,
        ndim: int | None = None,
        names: Sequence[str] | None = None,
        *,
        logl_args: Sequence[Any] | None = None,
        logl_kwargs: Mapping[str, Any] | None = None,
        ptform_args: Sequence[Any] | None = None,
        ptform_kwargs: Mapping[str, Any] | None = None,
        periodic: Sequence[Any] | None = None,
        vectorized: bool = False,
        derived: Mapping[str, Function] | None = None,
        blobs: Sequence[str] | None = None,
        blobs_dtype: Any = None,
        labels: Any = None,
    ) -> "Model":
        """A model from the two functions of a user of dynesty, nautilus or UltraNest, unchanged.

        `prior_transform` takes a point of the unit cube of `ndim` dimensions to the parameters, as a vector or a dict,
        or is a nautilus `Prior`. `log_likelihood` gets what it returns. A vector is named by `names`, or else is
        "theta". `periodic` lists the axes that wrap round. Blobs are as in `from_log_density`.
        """
        return prior_transform_model(**locals())

    @property
    def labels(self) -> Labels:
        """How tables and figures show each name, as a dict that can be set or edited. A fit starts with a copy."""
        return self.definition["labels"]

    @labels.setter
    def labels(self, labels: Any) -> None:
        others = dict.fromkeys(
            [*self.fixed, *self.derived, *self.data, *self.definition["inputs"], *self.definition["blobs"]]
        )
        self.definition["labels"] = Labels({}, others | self.shapes, self.coords, list(self.shapes)).replaced(labels)

    def log_density(self, /, **values: Any) -> float:
        """Log prior plus log likelihood, in the model's own parameters. It is -inf outside the support."""
        self.require_density("log_density")
        if fixed := self.fixed.keys() & values.keys():
            raise ModelError(f"log_density takes no value for {', '.join(fixed)}, which the model fixes.")
        given = {find_name(name, self.shapes, "log_density got"): value for name, value in values.items()}
        if missing := [name for name in self.shapes if name not in given]:
            raise ModelError(f"log_density needs a value for {', '.join(missing)}.")
        point = {name: read_value(self.parameters[name], given[name], "log_density") for name in self.shapes}
        on_bound = any(
            value in (support.lower, support.upper)
            for name, supports in self.supports.items()
            for value, support in zip(point[name].flat, supports, strict=True)
        )
        with tolerating_only(ArithmeticError, *[ValueError] * on_bound):
            terms = call_with(SolverSettings(max_evaluations=sys.maxsize), self.log_terms, point)
        if np.isfinite(terms).all():
            return float(terms.sum())
        return -np.inf if np.isneginf(terms).any() or (on_bound and np.isnan(terms).any()) else float(terms.sum())

    def with_data(self, data: Any = None, inputs: Any = None, coords: Mapping[str, Any] | None = None) -> "Model":
        """The same model on other data, inputs or `coords`. Those that are not given stay as they are.

        A new factor brings its own levels, unless `coords` lists them. Plain numbers that replace a quantity are in
        its unit, as the draws of `predict` are.
        """
        old, new = self.definition["inputs"], {} if inputs is None else inputs
        changes: dict[str, Any] = {"inputs": type(old)(old | self.replacements(new, self.inputs))}
        changes["coords"] = self.definition["coords"] | dict(coords or {})
        if isinstance(data, Mapping):
            changes["data"] = {name: self._with_unit(name, part) for name, part in data.items()}
        elif data is not None:
            changes["data"] = self._with_unit(ONE_DATA_SET, data)
        return self._changed(**changes)

    def with_priors(self, priors: Mapping[str, Any]) -> "Model":
        """The same model with some of its priors replaced. A number or an array fixes a parameter."""
        old, dims, coords = self.definition["priors"], dict(self.definition["dims"]), dict(self.definition["coords"])
        new = {find_name(name, old, "priors sets"): prior for name, prior in priors.items()}
        for name, prior in new.items():
            if name in self.coords.dims:  # or its factors would stop being factors
                dims[name] = self.coords.dims[name]
                listed = is_value(prior) and np.ndim(prior)  # and so bound to today's levels
                coords |= {
                    dim: self.coords[dim] for dim in dims[name] if listed or dim not in self.definition["inputs"]
                }
            if is_value(prior):
                new[name] = like_parameter(
                    name, prior, self.fixed[name] if name in self.fixed else self.examples[name][0], name in dims
                )
        return self._changed(priors=old | new, dims=dims, coords=coords)

    def log_terms(self, values: Values) -> Array:
        """`(n, 2)`: the log prior and log likelihood of a batch. Outside the support, the likelihood is not called."""
        terms = np.zeros((batch_size(values), 2))
        terms[:, 0] = self.log_prior_of(values)
        if (live := terms[:, 0] > -np.inf).any():
            integers = [name for name, parameter in self.parameters.items() if parameter.example.discrete]
            inside = take(values, live)
            inside |= {name: inside[name].astype(np.int64) for name in integers}
            terms[live] += self.space.evaluate_values(inside).terms[:, :2]
        return terms

    def draw_prior(self, count: int, rng: np.random.Generator) -> Values:
        """A batch of values drawn from the prior."""
        if reason := self.evidence_refusal():
            raise ModelError(f"The prior cannot be drawn from, because {reason}")
        if self.prior_transform is not None:
            return from_columns(self.prior_transform(rng.random((count, self.prior_transform.ndim))), self.shapes)
        values: Values = {}
        with np.errstate(all="ignore"):  # a vague prior's draws can overflow, which the caller reports
            for name, parameter in self.parameters.items():
                values[name] = parameter.prior_at(values).draw(rng, count)
        return {name: values[name] for name in self.shapes}

    def __repr__(self) -> str:
        lines = [f"  {name} ~ {self.describe_prior(name)}" for name in self.priors]
        lines += [f"  {name} = {show(value)}" for name, value in self.fixed.items()]
        return "\n".join(["Model with priors", *lines])

    def describe_prior(self, name: str) -> str:
        """One prior, in a line."""
        parameter = self.parameters[name]
        if self.prior_transform is not None:
            return "given by the prior transform"
        if parameter.parents:
            return f"{parameter.example.family}, as a function of {', '.join(parameter.parents)}"
        return repr(self.priors[name] if parameter.example.family == "Jeffreys" else parameter.example)

    def _with_unit(self, name: str, data: Any) -> Any:
        unit = self.units.get(name)
        return data if unit is None or units.split(data)[1] is not None else units.attach(np.asanyarray(data), unit)

    def _changed(self, **changes: Any) -> "Model":
        if self.source is not None:
            raise ModelError(
                f"This model's functions hold its data and prior. Call {self.source[0]} again with others."
            )
        return Model(**(self.definition | changes))
