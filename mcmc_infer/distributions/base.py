"""What all families share: arguments, shapes, support, truncation and ordering."""

import math
import operator
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions import measured, restriction, units
from mcmc_infer.distributions.arguments import BOUND, REAL, ArgumentError, Domain, as_floats, first_position
from mcmc_infer.distributions.numerics import Variate, keep, log_one_minus_exp, shape_of
from mcmc_infer.errors import ModelError

FLOAT64 = np.dtype(float)


class Distribution:
    """A probability distribution, for use as a prior or in a likelihood.

    Every family takes `shape=`. Scalar families also take `lower=` and `upper=`, which truncate and
    renormalise, and `ordered=True` for an increasing vector.

    `arguments` maps the keywords that were given, bounds included, to numbers, arrays or inner distributions.

    A family states its `domains` and `limits`, and defines `_log_density`, `_draw`, `_log_cdf` and `_log_sf`.
    Densities use NumPy functions alone and never branch on a value, so that they can be traced.
    """

    arguments: dict[str, Any]
    domains: Mapping[str, Domain] = {}
    limits: tuple[float, float] = (-math.inf, math.inf)  # of the support, whatever the arguments
    open_limits = False  # whether an observation exactly on a limit is a mistake
    bounds_truncate = True  # false where `lower` and `upper` are the family's own arguments
    event_axes = 0  # 1 where one draw is a vector
    discrete = False
    normalised = True
    exact_at_edges = True  # whether the density stays right closer to a bound than a float can show
    exact_past_overflow = False  # and beyond the largest float, where a vague prior may have much of its mass
    shape: tuple[int, ...] | None = None
    ordered = False
    periodic = False
    labelled: tuple[Any, ...] = ()  # the pandas and xarray objects among the arguments, as they were given
    takes_units = False  # whether its values may be quantities; if not, they and its arguments are pure numbers
    shifts = False  # whether it stays in the family when the zero of its unit moves, as from °C to K
    pure_units: tuple[str, ...] = ()  # those that it takes for pure numbers
    quantities: Mapping[str, tuple[Any, Any]] = {}  # the numbers and unit of each argument that has one, as given
    unit: Any = None  # of its values, and so of `arguments`
    form: Any = None  # what two members of a family must share, beside argument names, to be stacked

    def _bind(self, arguments: dict[str, Any], options: dict[str, Any]) -> None:
        """Store the arguments. This runs once for every call of a likelihood, so arrays are checked later."""
        if options:
            self._set_options(arguments, **options)
        for name, value in arguments.items():
            if isinstance(value, float) or type(value) is int:
                domain = self.domains.get(name, BOUND)
                if not domain.low <= value <= domain.high or domain.axes:
                    raise ArgumentError(f"{self.family}: {name} must be {domain.description}, not {value}.")
            elif type(value) is np.ndarray and value.dtype is FLOAT64:
                arguments[name] = value.copy()
            elif not isinstance(value, Distribution):
                if hasattr(type(value), "loc"):
                    self.labelled = (*self.labelled, value)
                arguments[name] = self._read_argument(name, value)
            elif name in self.domains or name in ("lower", "upper"):
                raise ModelError(
                    f"{self.family}: {name} cannot be a distribution. Give it a prior of its own, and make this "
                    f"prior a function of it: lambda {name}: {self.family}(...)."
                )
            else:
                self.labelled += value.labelled
                if value.quantities:
                    self.quantities = {**self.quantities, name: (value, value.unit)}
        self.arguments = arguments
        if self.quantities:
            self.unit = measured.own_unit(self)
            self.arguments = measured.arguments_in(self, self.unit)

    def _read_argument(self, name: str, value: Any) -> Any:
        numbers, unit = units.split(value)
        try:
            numbers = as_floats(numbers, f"{self.family}: {name}")
        except ArgumentError:
            raise
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"{self.family}: {name} must be a number or an array of numbers, not {value!r}."
            ) from error
        if unit is not None:
            self.quantities = {**self.quantities, name: (numbers, unit)}
        return numbers

    def in_unit(self, unit: Any) -> "Distribution":
        """The same distribution over plain numbers, which are values in `unit`. None is for pure numbers."""
        if unit is not None and not self.takes_units:
            from mcmc_infer.distributions.compound import rescaled  # which is built on this module

            return rescaled(self, unit)
        other = self.replace(measured.arguments_in(self, unit), self.shape)
        other.quantities, other.unit = {}, None
        return other

    def _beside(self, value: Any) -> tuple["Distribution", Any]:
        """This distribution and a user's values, in one unit."""
        numbers, unit = units.split(value)
        return self if unit is None and self.unit is None else self.in_unit(unit), as_floats(numbers)

    def _set_options(
        self,
        arguments: dict[str, Any],
        /,
        shape: Any = None,
        lower: Any = None,
        upper: Any = None,
        ordered: bool = False,
        **unknown: Any,
    ) -> None:
        if unknown:
            known = ", ".join([*self.domains, "shape", "lower", "upper", "ordered"])
            raise ModelError(f"{self.family} has no argument {next(iter(unknown))!r}. It takes {known}.")
        if self.event_axes and (ordered or lower is not None or upper is not None):
            raise ModelError(f"{self.family} is not a scalar family, so it takes no lower=, upper= or ordered=.")
        if lower is not None:
            arguments["lower"] = lower
        if upper is not None:
            arguments["upper"] = upper
        if shape is not None:
            self.shape = (shape,) if type(shape) is int and shape > 0 else self._parse_shape(shape)
        self.ordered = bool(ordered)
        self.form = (self.form, self.shape, self.ordered)

    def _parse_shape(self, shape: Any) -> tuple[int, ...]:
        try:
            lengths = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
        except TypeError:
            lengths = (0,)
        if min(lengths, default=1) < 1:
            raise ModelError(f"{self.family}: shape must be a positive integer or a tuple of them, not {shape!r}.")
        return lengths

    def replace(self, arguments: dict[str, Any], shape: tuple[int, ...] | None) -> Self:
        """The same family and options with other arguments, which are taken as they are."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, arguments=arguments, shape=shape)
        for cached in self._cached_names():
            other.__dict__.pop(cached, None)
        return other

    @classmethod
    @cache
    def _cached_names(cls) -> list[str]:
        return [name for name in dir(cls) if isinstance(getattr(cls, name, None), cached_property)]

    @property
    def family(self) -> str:
        return type(self).__name__

    @property
    def truncated(self) -> bool:
        return self.bounds_truncate and ("lower" in self.arguments or "upper" in self.arguments)

    def argument_axes(self, name: str) -> int:
        return self.domains.get(name, BOUND).axes

    def event_shape(self) -> tuple[int, ...]:
        """The shape of one draw when no argument is an array of them."""
        return ()

    def value_shape(self) -> tuple[int, ...]:
        """The shape of one draw: `shape`, or else what the arguments broadcast to."""
        if self.shape is not None:
            return self.shape
        shapes = {}
        for name, value in self.arguments.items():
            inner = isinstance(value, Distribution)
            shape = value.value_shape() if inner else shape_of(value)
            shapes[name] = shape[: len(shape) - (value.event_axes if inner else self.argument_axes(name))]
        try:
            return np.broadcast_shapes(*shapes.values()) + self.event_shape()
        except ValueError:
            raise ModelError(f"{self.family}: the shapes of its arguments do not broadcast: {shapes}.") from None

    def natural_support(self) -> tuple[Any, Any]:
        """The bounds before truncation."""
        return self.limits

    def support(self) -> tuple[Any, Any]:
        """The lower and upper bounds of each element."""
        lower, upper = self.natural_support()
        if "lower" in self.arguments:
            lower = np.maximum(lower, np.ceil(self.arguments["lower"]) if self.discrete else self.arguments["lower"])
        if "upper" in self.arguments:
            upper = np.minimum(upper, np.floor(self.arguments["upper"]) if self.discrete else self.arguments["upper"])
        return lower, upper

    def has_finite_integral(self) -> bool:
        return self.normalised

    def log_scale(self) -> Any:
        """The logarithm of the argument that stretches the density about 0, or 0 where there is none."""
        return 0.0

    def check_arguments(self) -> None:
        """Raise `ModelError` for the first argument that is outside its domain."""
        for name, value in self.arguments.items():
            if isinstance(value, Distribution):
                value.check_arguments()
            elif name in self.domains or name in ("lower", "upper"):
                domain = self.domains.get(name, BOUND)
                if np.ndim(value) < domain.axes or np.size(value) == 0:
                    raise ArgumentError(f"{self.family}: {name} must be {domain.description}, not {value}.")
                wrong = np.logical_not(domain.holds(value)) | (np.isinf(value) & (domain is REAL))
                if wrong.any():
                    index, position = first_position(wrong)
                    found = value if domain.axes else f"{np.asarray(value)[index]}"
                    label = name if domain.axes else name + position
                    raise ArgumentError(f"{self.family}: {label} must be {domain.description}, not {found}.")
        if not np.all(self.has_room()):
            raise ArgumentError(f"{self!r} allows no value: its lower bound must lie below its upper bound.")

    def has_room(self) -> Any:
        lower, upper = self.support()
        return lower <= upper if self.discrete else lower < upper

    def log_density(self, value: Any) -> Any:
        """The log density or log probability of each element (of each vector, in a multivariate family).

        It is -inf outside the support, and NaN where an argument is invalid.
        """
        distribution, value = self._beside(value)
        with np.errstate(all="ignore"):
            return np.asarray(distribution.log_density_at(Variate(value)))[()]

    def log_density_at(self, x: Variate, inside: bool = False) -> Any:
        """`log_density` for the model layer. `inside` promises that `x` is in the support."""
        terms = self._log_density(x)
        if self.truncated:
            terms = terms - self.log_mass
        if self.ordered and self.normalised:
            terms = terms - self.log_order_probability / x.value.shape[-1]
        if not inside:
            terms = keep(self.contains(x), terms, -np.inf)
        return self.unless_invalid(terms)

    def unless_invalid(self, terms: Any) -> Any:
        """NaN in place of the terms that have an invalid argument."""
        for name, value in self.arguments.items():
            domain = self.domains.get(name, REAL)
            if domain.low > -math.inf:  # NaN in any other spreads by itself
                valid = domain.holds(value)
                terms = keep(np.all(valid, axis=-1) if domain.axes else valid, terms, np.nan)
        return terms

    def contains(self, x: Variate) -> Any:
        """Whether each element is in the support. NaN counts as inside, so that it stays NaN."""
        inside: Any = x.whole if self.discrete else True
        lower, upper = self.support()
        if lower is not self.limits[0] or upper is not self.limits[1] or self.limits != Distribution.limits:
            inside = inside & np.logical_not((x.value < lower) | (x.value > upper))
        if self.ordered:
            inside = inside & np.all(x.value[..., 1:] > x.value[..., :-1], axis=-1, keepdims=True)
        return inside

    @cached_property
    def log_mass(self) -> Any:
        """The log probability that truncation keeps."""
        return restriction.log_mass(self, self.arguments.get("lower"), self.arguments.get("upper"))

    @cached_property
    def log_order_probability(self) -> Any:
        """The log probability that independent elements come out in increasing order."""
        return restriction.log_order_probability(self)

    def log_cdf(self, value: Any) -> Any:
        """log P(X <= value) for each element, after truncation."""
        return restriction.log_tail(*self._beside(value), upper=False)

    def log_sf(self, value: Any) -> Any:
        """log P(X > value) for each element, after truncation."""
        return restriction.log_tail(*self._beside(value), upper=True)

    def draw(self, rng: np.random.Generator, count: int | None = None) -> Array:
        """One random value, or `count` of them along a new first axis.

        A batch of distributions, such as `Model.observation_distributions` gives, takes its length as `count`.
        """
        shape = self.value_shape() if count is None else (count, *self.value_shape())
        with np.errstate(all="ignore"):
            return restriction.draw_ordered(self, rng, shape) if self.ordered else restriction.draw(self, rng, shape)

    def _log_density(self, x: Variate) -> Any:
        raise NotImplementedError

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        raise ModelError(f"{self!r} is not a normalised distribution, so nothing can be drawn from it.")

    def _log_cdf(self, x: Any) -> Any:
        """Called only strictly inside the natural support, as is `_log_sf`. A family defines one or both."""
        if type(self)._log_sf is Distribution._log_sf:
            raise ModelError(f"{self.family} has no distribution function, which tails, truncation and censoring need.")
        return log_one_minus_exp(self._log_sf(x))

    def _log_sf(self, x: Any) -> Any:
        return log_one_minus_exp(self._log_cdf(x))

    def __repr__(self) -> str:
        parts = [f"{name}={show(value)}" for name, value in self.arguments.items()]
        parts += [f"{name}={getattr(self, name)}" for name in ("shape", "ordered") if getattr(self, name)]
        if self.periodic and not type(self).periodic:
            parts.append("periodic=True")
        return f"{self.family}({', '.join(parts)})"


def show(value: Any) -> str:
    """An argument on one short line."""
    if isinstance(value, float | int):
        return f"{value:.12g}"
    if isinstance(value, np.ndarray) and value.dtype is FLOAT64:
        text = np.array2string(value, threshold=8, edgeitems=2, separator=", ", formatter={"float_kind": show})
        return " ".join(text.split())
    return repr(value)
