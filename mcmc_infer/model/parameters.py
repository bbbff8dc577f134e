"""A model's parameters: their order, shapes, supports and transforms."""

import graphlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.coords import Coords
from mcmc_infer.distributions import units
from mcmc_infer.distributions.arguments import ArgumentError
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.batch import align, alike, merge, same
from mcmc_infer.distributions.elliptical import Elliptical
from mcmc_infer.distributions.from_scipy import SciPyFamily, as_distribution
from mcmc_infer.distributions.improper import Flat, Jeffreys
from mcmc_infer.distributions.location_scale import LocationScale
from mcmc_infer.distributions.matrices import FlatCovariance
from mcmc_infer.distributions.numerics import is_traced
from mcmc_infer.distributions.series import Series
from mcmc_infer.distributions.zero_sum import ICAR, ZeroSumNormal
from mcmc_infer.errors import ModelError
from mcmc_infer.model.batches import distribution_batches, one_distribution
from mcmc_infer.model.centring import Centred, CentredBounded, CentredVector
from mcmc_infer.model.functions import UserFunction, batch_size, take
from mcmc_infer.model.inputs import Dimensions
from mcmc_infer.model.matrix_transforms import Correlation, Covariance
from mcmc_infer.model.space import Coordinate, Values
from mcmc_infer.model.structured_centring import CentredField, CentredSeries, CentredZeroSum
from mcmc_infer.model.transforms import Bounded, Listed, Ordered, Rounded, Simplex, Transform, Wrapped
from mcmc_infer.support import Support

MOST_SCALARS = 100_000
EXAMPLES = 8  # the last two lie far out, to show bounds that move only there


class Parameter:
    """One named prior, examined at a few `examples` of the parameters before it."""

    def __init__(
        self,
        name: str,
        prior: Distribution | UserFunction,
        examples: Values,
        dimensions: Dimensions,
        simplex: bool = False,
    ) -> None:
        self.name = name
        self.function = prior if isinstance(prior, UserFunction) and prior.names else None
        seen = [prior] if isinstance(prior, Distribution) else self._at_examples(prior, examples)
        _refuse_unit(name, seen[0])
        try:
            self.example = example = dimensions.sized(name, seen[0])
            example.check_arguments()
            self.shape = example.value_shape()
            if math.prod(self.shape) > MOST_SCALARS:
                raise ModelError(f"it has {math.prod(self.shape):,} elements. A model may have {MOST_SCALARS:,}.")
            self.constant = align(example, self.shape)
        except ModelError as error:
            raise ModelError(f"The prior of {name}: {error}") from None
        if example.has_atoms:
            raise ModelError(f"{example!r} describes data only. As the prior of {name}, use a Mixture of two widths.")
        if example.family == "Multinomial" or (example.ordered and not self.shape):
            raise ModelError(f"{example!r} cannot be the prior of {name}: use a family of the parameter's own shape.")
        self._set_support([align(other, self.shape) for other in seen], simplex)
        self.size = math.prod(self.transform.free_shape)

    def _set_support(self, seen: list[Distribution], simplex: bool) -> None:
        """A bound that differs among those `seen` is set by other parameters, so the family's limit is used."""
        example = self.example
        bounds = np.array([[np.broadcast_to(bound, self.shape) for bound in other.support()] for other in seen])
        self.unbounded = np.isinf(bounds[: EXAMPLES // 2]).any(axis=0)  # far out, a bound may merely overflow
        for other in seen if self.function else ():
            self._require_same_family(other)
        fixed = np.all(bounds == bounds[0], axis=0)
        self.transform = self._choose_transform(simplex, bool(fixed.all()), seen)
        limits = (0.0, 1.0) if simplex else example.limits
        lower, upper = (np.where(fixed[side] & (not simplex), bounds[0, side], limits[side]) for side in (0, 1))
        self.supports = [
            Support(low, high, example.periodic, example.discrete)
            for low, high in zip(lower.ravel().tolist(), upper.ravel().tolist(), strict=True)
        ]

    @property
    def parents(self) -> list[str]:
        return self.function.names if self.function else []

    def prior_at(self, values: Values) -> Distribution:
        """The batch of priors, given the parents' values. Its arguments are NaN where they could not be made."""
        if self.function is None:
            return self.constant
        values = {name: values[name] for name in self.parents}
        groups = distribution_batches(self.function, values, self._read, {self.name: self.shape})
        batches = [(rows, self._require_same_family(named[self.name])) for rows, named in groups]
        return merge(batches or [([], self.constant)], batch_size(values))

    def _require_same_family(self, batch: Distribution) -> Distribution:
        """The batch itself, if it has the family and the pattern of finite bounds that the transform was chosen for."""
        bounds = zip(batch.support(), self.unbounded, strict=True)
        if not alike(batch, self.example) or any(
            free.any() and not is_traced(bound) and np.any(np.isfinite(bound) & free) for bound, free in bounds
        ):
            raise ModelError(
                f"The prior of {self.name} must keep one family, one shape and the same infinite bounds at every "
                f"point, but gave both {self.example!r} and {batch!r}. Vary only its arguments, or use a Mixture."
            )
        return batch

    def coordinates(self, coords: Coords) -> list[Coordinate]:
        free_shape, example = self.transform.free_shape, self.example
        with np.errstate(all="ignore"):
            lows, highs = (
                np.broadcast_to(end, free_shape).ravel().tolist() for end in self.transform.resolved(example)
            )
        proper = example.has_finite_integral() and example.family != "Jeffreys"
        elements, supports = self.transform.elements, self.supports
        labels = coords.elements(self.name, free_shape if elements is None else self.shape)
        if elements is not None:
            labels, supports = [labels[k] for k in elements.flat], [supports[k] for k in elements.flat]
        if isinstance(self.transform, Listed):
            supports = [Support(0.0, len(self.transform.atoms) - 1.0, False, True)] * self.size
        return [
            Coordinate(label, self.name, support, proper, (low, high), example.exact_at_edges)
            for label, support, low, high in zip(labels, supports, lows, highs, strict=False)
        ]

    def draw_free(self, prior: Distribution, count: int, parametrisation: Any, rng: np.random.Generator) -> Array:
        """Coordinates drawn from the prior, or spread widely where it cannot be drawn from. Some may be NaN."""
        shape = (count, *self.transform.free_shape)
        if prior.normalised:
            try:
                return self.transform.inverse(prior, prior.draw(rng, count), parametrisation).astype(float)
            except ValueError:  # NumPy's generators refuse NaN arguments
                return np.full(shape, np.nan)
        lower, upper = (np.isfinite(end) for end in self.transform.resolved(self.example))
        wide = rng.random((count,) + (1,) * (len(shape) - 1)) < 0.25
        decades = np.where(wide, rng.uniform(-8, 10, wide.shape), rng.uniform(-1, 3, wide.shape))
        if self.example.has_finite_integral() or isinstance(self.transform, Simplex):
            return rng.logistic(size=shape) * np.where(wide, 3, 1)
        return rng.standard_normal(shape) * np.where(lower | upper, np.where(wide, 10, 2.5), 10.0**decades)

    def typical_values(self, examples: Values, rng: np.random.Generator) -> Array:
        prior, parametrisation = self.prior_at(examples), self.transform.default_parametrisation()
        free = rng.uniform(-1, 1, (EXAMPLES, *self.transform.free_shape))
        logarithmic = np.isfinite(self.transform.resolved(self.example)[0])
        if prior.normalised:
            # The median of three draws, unless the prior is so vague that that overflows.
            drawn = np.sort([self.draw_free(prior, EXAMPLES, parametrisation, rng) for _ in range(3)], axis=0)[1]
            free = np.where(np.abs(drawn) < np.where(logarithmic, 40, np.inf), drawn, free)
        distance = np.where(logarithmic, 8.0, 10 * (1 + np.ptp(free, axis=0)))
        free[-2:] += [-distance, distance]
        return self.transform.forward(prior, free, parametrisation).value

    def _read(self, result: Any) -> dict[str, Distribution]:
        distribution = result if isinstance(result, Distribution) else as_distribution(result)
        if distribution is None:
            raise ModelError(
                f"The prior of {self.name} is a function, so it must return a distribution, not {result!r}. For a "
                "log density use Density(log_pdf); for a function of the parameters use derived=."
            )
        return {self.name: distribution}

    def _at_examples(self, function: UserFunction, examples: Values) -> list[Distribution]:
        examples = {name: examples[name] for name in function.names}
        function.settle(examples)
        seen: list[Distribution] = []
        failure: Any = None
        for row in range(EXAMPLES if function.names else 1):
            try:
                point = take(examples, slice(row, row + 1))
                distribution = one_distribution(function, point, self._read)[self.name]
                distribution.check_arguments()
                again = distribution if seen else one_distribution(function, point, self._read)[self.name]
            except Exception as error:
                failure = error
                continue
            if not seen and not same(distribution, again):
                raise ModelError(
                    f"The prior of {self.name} is random or keeps state. Make each random number a parameter."
                )
            seen.append(distribution)
        if not seen:
            if not isinstance(failure, ArgumentError):
                failure.add_note(f"Raised by the prior of {self.name}, at every point tried")
                raise failure
            raise ModelError(f"The prior of {self.name} failed at every point tried: {failure}") from failure
        if isinstance(seen[0], Jeffreys):
            raise ModelError(f"Give the prior of {self.name} as Jeffreys() itself, not through a function.")
        return seen

    def _choose_transform(self, simplex: bool, fixed: bool, seen: list[Distribution]) -> Transform:
        example, shape, dependent = self.example, self.shape, bool(self.parents)
        if isinstance(example, SciPyFamily) and (atoms := example.atoms()) is not None:
            return Listed(example, shape, atoms)
        if example.discrete:
            return Rounded(example, shape)
        if example.periodic:
            if example.ordered or not fixed:
                raise ModelError(f"The periodic prior of {self.name} needs fixed bounds, and cannot be ordered.")
            return Wrapped(example, shape)
        if example.event_axes == 2:
            return (Correlation if example.limits == (-1.0, 1.0) else Covariance)(example, shape)
        if simplex or (example.event_axes and example.limits == (0.0, 1.0)):
            return Simplex(example, shape)
        if example.ordered:
            return Ordered(example, shape)
        for family, transform in ((Series, CentredSeries), (ZeroSumNormal, CentredZeroSum), (ICAR, CentredField)):
            if isinstance(example, family):
                return transform(example, shape)
        if dependent and isinstance(example, Elliptical):
            return CentredVector(example, shape)
        if dependent and isinstance(example, LocationScale) and not example.truncated:
            return Centred(example, shape)
        widths = [found[1] for one in seen if not one.truncated and (found := one.laplace_approximation())]
        if any(np.any(width != widths[0]) for width in widths):  # other parameters set its width
            return CentredBounded(example, shape)
        if not any(np.isfinite(bound).any() for bound in example.support()):
            return Transform(example, shape)
        return Bounded(example, shape, dependent)


def build_parameters(
    priors: Mapping[str, Any], inputs: Mapping[str, Any], dimensions: Dimensions, vectorized: bool, jeffreys: Any = None
) -> tuple[dict[str, Parameter], Values]:
    """The parameters with parents before children, and a few typical values of each.

    A Jeffreys prior is joint, and is added later. Here it is flat, within the bounds that `jeffreys` has found.
    """
    read = {name: read_prior(name, prior, priors, inputs, vectorized) for name, prior in priors.items()}
    graph = {name: prior.names if isinstance(prior, UserFunction) else [] for name, prior in read.items()}
    try:
        order = list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        raise ModelError(f"The priors depend on each other in a circle: {' -> '.join(error.args[1])}.") from None
    parameters: dict[str, Parameter] = {}
    examples: Values = {}
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        for name in order:
            prior, marked = read[name], isinstance(read[name], Jeffreys)
            if isinstance(prior, Jeffreys):
                _refuse_unit(name, prior)
                lower, upper = jeffreys.bounds[name] if jeffreys else prior.support()
                prior = _JeffreysSupport(
                    lower, upper, shape=prior.shape, ordered=prior.ordered, dims=prior.dims or None
                )
                if jeffreys and name in jeffreys.matrices:
                    prior = _JeffreysMatrix(jeffreys.matrices[name], shape=prior.shape, dims=prior.dims or None)
            simplex = bool(marked and jeffreys and name in jeffreys.simplex)
            parameters[name] = Parameter(name, prior, examples, dimensions, simplex)
            examples[name] = parameters[name].typical_values(examples, rng)
    if (size := sum(parameter.size for parameter in parameters.values())) > MOST_SCALARS:
        raise ModelError(f"The model has {size:,} scalar parameters, and may have {MOST_SCALARS:,}.")
    return parameters, examples


def _refuse_unit(name: str, prior: Distribution) -> None:
    if prior.unit is not None:
        raise units.UnitError(
            f"The prior of {name} has the unit {units.describe(prior.unit)}, but parameters are plain numbers. Write "
            f"the prior's numbers in one unit, and multiply by it where you use the parameter: {name} * unit."
        )


class _JeffreysSupport(Flat):
    """A flat density on the support of a parameter under a Jeffreys prior."""

    family = "Jeffreys"  # type: ignore[assignment]


class _JeffreysMatrix(FlatCovariance):
    family = "Jeffreys"  # type: ignore[assignment]


def read_prior(
    name: str, prior: Any, priors: Mapping[str, Any], inputs: Mapping[str, Any], vectorized: bool
) -> Distribution | UserFunction:
    if (distribution := as_distribution(prior)) is not None:
        return distribution
    if isinstance(prior, type) or hasattr(prior, "rvs") or hasattr(prior, "logpdf") or not callable(prior):
        raise ModelError(
            f"The prior of {name} must be a distribution with its arguments, such as Normal(0, 1) or "
            f"scipy.stats.norm(0, 1), or a function that returns one, not {prior!r}. Wrap any other log density in "
            "Density(log_pdf). To fix the parameter, give a number, a list or an array."
        )
    others = [other for other in priors if other != name]
    try:
        return UserFunction(prior, f"the prior of {name}", others, inputs, None if vectorized else False)
    except ModelError as error:
        if f"asks for {name!r}" not in str(error):
            raise
        raise ModelError(
            f"The prior of {name} cannot be a function of {name} itself. For a log density, write Density(log_pdf). "
            "For a time series, use GaussianRandomWalk or AR."
        ) from None
