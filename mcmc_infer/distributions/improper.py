"""Priors that are never normalised."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mcmc_infer.distributions.arguments import as_floats, refuse_boolean
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.numerics import Variate, is_traced
from mcmc_infer.errors import ModelError
from mcmc_infer.failures import is_failure


class Unnormalised(Distribution):
    normalised = False
    exact_at_edges = False
    bounds_truncate = False
    takes_units = True

    def __init__(self, lower: Any = None, upper: Any = None, **options: Any) -> None:
        self._bind({}, {"lower": lower, "upper": upper, **options})


class Flat(Unnormalised):
    """A constant density between `lower` and `upper`, by default on the whole real line."""

    def has_finite_integral(self) -> bool:
        return all(np.isfinite(bound).all() for bound in self.support())

    def _log_density(self, x: Variate) -> Any:
        return np.zeros(np.shape(x.value))


class LogFlat(Unnormalised):
    """The density 1/x on x > 0, which is flat in log x: the usual improper prior for a scale or a variance."""

    limits = (0.0, math.inf)
    open_limits = True

    def has_finite_integral(self) -> bool:
        return all(np.all((bound > 0) & (bound < math.inf)) for bound in self.support())

    def _log_density(self, x: Variate) -> Any:
        return -x.log


class Jeffreys(Unnormalised):
    """The prior √det I, derived from the model's `likelihood`. Parameters marked so share one joint prior.

    A parameter that goes straight into a distribution takes its bounds from there. Any other lies on the real
    line, unless `lower=` or `upper=` says otherwise.
    """

    def _log_density(self, x: Variate) -> Any:
        raise ModelError(
            "Jeffreys has a density only as one of a Model's priors, given directly and not by a function."
        )


class Density(Unnormalised):
    """Any unnormalised prior. `log_pdf` gets the parameter's value and returns a number, or terms that are summed."""

    def __init__(self, log_pdf: Callable[[Any], Any], lower: Any = None, upper: Any = None, **options: Any) -> None:
        if not callable(log_pdf):
            raise ModelError(f"Density needs a function that returns the log density, not {log_pdf!r}.")
        super().__init__(lower, upper, **options)
        self.arguments = {"log_pdf": log_pdf, **self.arguments}

    def _log_density(self, x: Variate) -> Any:
        """Each value's total, shared equally among its elements."""
        shape, functions = self.value_shape(), self.arguments["log_pdf"]
        rows = np.reshape(x.value, (-1, *shape))
        if is_traced(rows):
            totals = np.sum(functions(rows[0]))
        else:
            inside: Any = np.broadcast_to(self.contains(x), np.shape(x.value)).reshape(len(rows), -1).all(axis=1)
            each = np.broadcast_to(np.ravel(functions), len(rows))
            totals = np.array(
                [_total(f, value) if ok else -math.inf for f, value, ok in zip(each, rows.copy(), inside, strict=True)]
            )
        shares = np.reshape(totals, (-1, 1)) / np.full(math.prod(shape), math.prod(shape))
        return np.reshape(shares, np.shape(x.value))


def _total(log_pdf: Any, value: Any) -> float:
    if not callable(log_pdf):  # the function that makes this prior failed
        return math.nan
    try:
        result = log_pdf(value)
        if isinstance(result, float):
            return result
        refuse_boolean(result, "The log_pdf of a Density")
        return float(np.sum(as_floats(result)))
    except Exception as error:
        if is_failure(error):
            return math.nan
        error.add_note(f"Raised by the log_pdf of a Density at {value!r}")
        raise
