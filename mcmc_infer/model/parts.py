"""What a model is made of, and what the layers above ask of those parts."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.coords import Coords
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.numerics import Variate, row_sums
from mcmc_infer.errors import ModelError
from mcmc_infer.failures import tolerating_only
from mcmc_infer.model import categories
from mcmc_infer.model.batches import one_distribution
from mcmc_infer.model.blobs import Blobs
from mcmc_infer.model.data import DataSet, in_place_of, read_input
from mcmc_infer.model.definition import (
    observer,
    read_inputs,
)
from mcmc_infer.model.factors import encode
from mcmc_infer.model.functions import Fixed, UserFunction, batch_size, take
from mcmc_infer.model.inputs import (
    Table,
    arguments_of,
    as_mapping,
    columns_asked_for,
    match_inputs,
)
from mcmc_infer.model.likelihood import LogTerms, Observations
from mcmc_infer.model.parameters import Parameter
from mcmc_infer.model.prior_transform import PriorTransform
from mcmc_infer.model.solvers import SolverError
from mcmc_infer.model.space import Values


class ModelParts:
    """The side of `Model` that serves the library. Every batch of `values` is `(n, *shape)` by name."""

    definition: dict[str, Any]  # the arguments that make this model again
    priors: dict[str, Any]
    fixed: dict[str, Any]
    parameters: dict[str, Parameter]  # parents first
    shapes: dict[str, tuple[int, ...]]  # in the user's order
    examples: Values
    coords: Coords
    inputs: dict[str, Any]
    observed: dict[str, Array]
    likelihood: LogTerms | Observations | None
    log_prior: LogTerms | None
    jeffreys: Any
    derived: dict[str, UserFunction]
    gradient: Callable[..., Any] | None
    initial: Array | None  # of a log density, which has no prior to start from
    prior_transform: PriorTransform | None  # if it has one, `priors` hold only the shapes
    source: tuple[str, dict[str, Any]] | None  # the other constructor that made it, and its arguments
    vectorized: bool
    _sets: dict[str, DataSet]

    @property
    def has_likelihood(self) -> bool:
        return self.likelihood is not None

    @property
    def blobs(self) -> Blobs | None:
        """How the likelihood's blobs are read, if it may return any."""
        return getattr(getattr(self.likelihood, "function", None), "blobs", None)

    @property
    def has_density(self) -> bool:
        """Whether the parameters have a known density, and so a MAP."""
        return self.prior_transform is None or self.prior_transform.has_density

    @property
    def constants(self) -> dict[str, Any]:
        """What functions may ask for beside the free parameters."""
        return self.inputs | {name: Fixed(value) for name, value in self.fixed.items()}

    @property
    def factors(self) -> list[str]:
        """The inputs that hold codes into the labels of `coords`."""
        return [name for name in self.inputs if name in self.coords]

    def constants_for(self, function: Any) -> dict[str, Any]:
        """`constants`, with any other columns of a data frame that a later function asks for."""
        table = self.definition["inputs"]
        if not isinstance(table, Table):
            return self.constants
        further = self._read_inputs(table, [function])
        return further | self._coded({name: table[name] for name in further if name in self.coords}) | self.constants

    def functions(self) -> list[Any]:
        """The user's own functions that the density calls, and what they are given."""
        parts = [self.definition[name] for name in ("likelihood", "log_likelihood", "log_prior")]
        parts += [self.source[1]["prior_transform"]] if self.source and self.prior_transform else []
        return [*parts, *self.priors.values(), *self.inputs.values()]

    def log_prior_of(self, values: Values, names: Iterable[str] | None = None) -> Array:
        """The sum of the parameters' own log priors over a batch, without `log_prior` or a Jeffreys factor."""
        if self.prior_transform is not None:
            return self.prior_transform.log_density_of(values)
        total = np.zeros(batch_size(values))
        with np.errstate(all="ignore"):
            for name, parameter in self.parameters.items():
                if (names is None or name in names) and (live := total > -np.inf).any():
                    inside = {own: values[own][live] for own in (name, *parameter.parents)}
                    total[live] += row_sums(parameter.prior_at(inside).log_density_at(Variate(inside[name] + 0.0)))
        return total

    def derive(self, values: Values) -> Values:
        """The derived quantities of a batch."""
        found = {name: function.arrays(values) for name, function in self.derived.items()}
        for name in found.keys() & self.coords.dims.keys():
            if found[name].shape[1:] != (shape := self.coords.shape(name)):
                raise ModelError(f"derived[{name!r}] has the shape {found[name].shape[1:]}, but its dims give {shape}.")
        return found

    def pointwise_log_likelihood(self, values: Values) -> dict[str, Array]:
        """`(n, observations)` terms for each data set."""
        if self.likelihood is None:
            raise ModelError("This model has no likelihood.")
        with np.errstate(all="ignore"), tolerating_only(ArithmeticError):
            return self.likelihood.pointwise(values)

    def observation_distributions(
        self, values: Values, inputs: Mapping[str, Any] | None = None
    ) -> dict[str, Distribution]:
        """The batch of distributions of each data set. At other `inputs`, their shapes are what those imply."""
        likelihood = self.likelihood
        if not isinstance(likelihood, Observations):
            raise ModelError("This needs a model written with likelihood= and data=, not with a log likelihood.")
        with np.errstate(all="ignore"), tolerating_only(ArithmeticError, np.linalg.LinAlgError, SolverError):
            if not inputs:
                return likelihood.distributions(values)
            given = self.read_new_inputs(inputs)
            categories.refuse_missing(given, self.definition["likelihood"], [])
            function = observer(self.definition, self.priors, self.constants | given, likelihood.data)
            first = one_distribution(function, take(values, slice(1)), likelihood.read)
            shapes = {name: one.value_shape() or likelihood.shapes[name] for name, one in first.items()}
            distributions = partial(
                Observations(function, likelihood.data, likelihood.several).distributions, shapes=shapes
            )

            def drawn(values: Values) -> Array:
                rng, count = np.random.default_rng(0), batch_size(values)
                return np.concatenate([one.draw(rng, count).ravel() for one in distributions(values).values()])

            categories.refuse_missing_index(given, [], take(values, slice(8)), drawn)
            return distributions(values)

    def require_density(self, purpose: str) -> None:
        if not self.has_density:
            raise ModelError(
                f"{purpose} needs the prior's density, and this prior transform gives none: some of its values are "
                "discrete, or tied together. Declare the priors instead, with Model(priors, log_likelihood=...)."
            )

    def evidence_refusal(self) -> str | None:
        """Why the prior is not known to integrate to one, if it is not."""
        if self.prior_transform is not None:
            return None
        if self.initial is not None:
            return "a log density has no normalised prior. Write it as Model(priors, log_likelihood=...)."
        if self.log_prior is not None:
            return "log_prior is not normalised. Express it through the priors themselves."
        for name, parameter in self.parameters.items():
            if not parameter.example.normalised:
                family = parameter.example.family
                return f"the {family} prior of {name} is improper or not normalised. Give it a proper one."
        return None

    def replacements(self, inputs: Any, needed: Collection[str] = ()) -> dict[str, Any]:
        """New inputs, under the model's names and in its units. Columns that are `needed` change length together."""
        named = match_inputs(as_mapping(inputs), self.definition["inputs"], needed)
        return {name: in_place_of(self.inputs.get(name), value, f"inputs[{name!r}]") for name, value in named.items()}

    def read_new_inputs(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """New inputs as the functions receive them. A factor's codes mean what they did."""
        return self._coded(self.replacements(inputs))

    def _read_inputs(self, given: Mapping[str, Any], functions: list[Any]) -> dict[str, Any]:
        if isinstance(given, Table):
            taken = [*self.definition["priors"], *(self.definition["derived"] or ())]
            given = columns_asked_for(given, arguments_of(functions), taken)
        coded = categories.asks_for_codes(given, functions)
        return read_inputs(given, self._sets, self.definition["likelihood"] is None, coded)

    def _coded(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        read = {}
        for name, value in inputs.items():
            old, label = self.inputs.get(name), f"inputs[{name!r}]"
            if name in self.coords:
                read[name] = encode(value, self.coords.axes[name], label)
            else:
                value = read_input(value, label, False, keep_categories=categories.is_categorical(old))
                read[name] = categories.with_categories_of(old, value, label)
        return read
