"""Functions of the draws, asked for after the run: derived quantities, and the probability of a statement."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import UserFunction, canonical
from mcmc_infer.model.space import Values
from mcmc_infer.run.memory import require_room_to_derive
from mcmc_infer.summary.autocorrelation import error_of_average
from mcmc_infer.summary.circular import unwrap
from mcmc_infer.summary.diagnostics import diagnose_one
from mcmc_infer.summary.digits import rounding, significant
from mcmc_infer.summary.render import Table, Tabular
from mcmc_infer.support import element_names

if TYPE_CHECKING:
    from mcmc_infer.run.fit import Fit

RARE = 50  # draws on one side, under which they cannot show their own autocorrelation
MOST_GAUGED = 32


@dataclass(frozen=True, repr=False)
class Probability(Tabular):
    """The share of draws for which a statement holds, and its Monte Carlo standard error. Arrays, if it is an array.

    The error is never zero. Where no draw or every draw satisfies the statement, two errors are how far the
    probability could be from 0 or 1 and still have gone unseen.
    """

    value: Any
    error: Any
    warning: str | None = None

    def __float__(self) -> float:
        return float(self.value)

    def table(self) -> Table:
        rows = []
        names = element_names("probability", np.shape(self.value))
        for name, value, error in zip(names, np.ravel(self.value), np.ravel(self.error), strict=True):
            style = rounding(1.0, error)
            bounds = {0.0: f"< {style.text(2 * error)}", 1.0: f"> {style.text(1 - 2 * error)}"}
            rows.append([name, bounds.get(value, style.text(value)), significant(error, 2)])
        one_sided = np.isin(self.value, (0, 1)).any()
        notes = ["Where all the draws agree, the value is a bound at 95% confidence."] if one_sided else []
        return Table(["", "value", "Monte Carlo error"], rows, self.warning, notes)


def derive(fit: "Fit", functions: Mapping[str, Callable[..., Any]] | None = None, /, **named: Any) -> "Fit":
    """Add derived quantities to a fit, and return it. They get the same summaries as its parameters.

    Each function receives by name the parameters, earlier derived quantities and inputs that it asks for. A name that
    is no Python identifier goes in a dict: `derive(fit, {"a/b": lambda a, b: a / b})`. Deriving a name again
    replaces it.
    """
    _require_draws(fit, "derive")
    if not isinstance(functions, Mapping | None):
        raise ModelError("Name each derived quantity, as in derive(fit, ratio=lambda a, b: a / b).")
    wanted = {**(functions or {}), **named}
    own = [] if fit.model is None else [*fit.model.inputs, *fit.model.derived]
    taken = {canonical(name) for name in (*fit.record.parameters, *own, "chain", "draw")}
    draws, maximum = dict(fit.draws), fit.map
    for name, function in wanted.items():
        if not isinstance(name, str) or not name or canonical(name) in taken:
            raise ModelError(f"{name!r} cannot name a derived quantity: it is reserved, or the model's. Use another.")
        call = _by_name(fit, function, f"the derived quantity {name!r}", [other for other in draws if other != name])
        require_room_to_derive({name: call}, _flatten(draws))
        draws[name] = _over_draws(call, draws)
        if maximum is not None and set(call.names) <= set(known := maximum.values | maximum.derived):
            peak = call.arrays({key: np.asarray(value)[None] for key, value in known.items()})[0]
            maximum = replace(maximum, derived=maximum.derived | {name: peak if peak.ndim else peak.item()})
    fit.draws, fit.map, fit.added = draws, maximum, [*fit.added, wanted]
    return fit


def probability(fit: "Fit", statement: Callable[..., Any]) -> Probability:
    """The posterior probability of a statement, such as `lambda a, b: a > b`, with its Monte Carlo error."""
    _require_draws(fit, "probability")
    call = _by_name(fit, statement, "the statement", list(fit.draws))
    if failed := [name for name in call.names if np.isnan(fit.draws[name]).any()]:
        raise ModelError(f"Some draws of {failed[0]} are NaN, so the statement is neither true nor false there.")
    holds = _over_draws(call, fit.draws)
    if holds.dtype != bool:
        raise ModelError("The statement must be true or false at every draw, as lambda a, b: a > b is.")
    columns = np.moveaxis(holds.reshape(*holds.shape[:2], -1), 2, 0).astype(float)
    values, count = columns.mean(axis=(1, 2)), columns[0].size
    rare = np.minimum(values, 1 - values) * count < RARE
    ceiling = _least_ess(fit, call.names) if rare.any() else math.inf
    errors = []
    for column, value, few in zip(columns, values, rare, strict=True):
        plain = error_of_average(column)
        ess = min(value * (1 - value) / plain**2 if plain > 0 else count, ceiling if few else math.inf)
        padded = (value * ess + 2) / (ess + 4)  # Agresti and Coull's, which covers for small counts too
        errors.append(max(math.sqrt(padded * (1 - padded) / (ess + 4)), min(1.5 / ess, 0.5)))
    if holds.ndim == 2:
        return Probability(float(values[0]), errors[0], fit.warning)
    return Probability(values.reshape(holds.shape[2:]), np.reshape(errors, holds.shape[2:]), fit.warning)


def _require_draws(fit: Any, purpose: str) -> None:
    if not hasattr(fit, "record"):
        raise ModelError(f"{purpose} takes a fit, not {type(fit).__name__}. Make one with fit = sample(model).")
    if not next(iter(fit.draws.values())).shape[1]:
        raise ModelError(f"{purpose} needs draws, and this run made none: {fit.record.shortfall}.")


def _by_name(fit: "Fit", function: Any, role: str, names: list[str]) -> UserFunction:
    if fit.model is None:
        return UserFunction(function, role, names)
    return UserFunction(function, role, names, fit.model.inputs, None if fit.model.vectorized else False)


def _flatten(draws: Values) -> Values:
    return {name: value.reshape(math.prod(value.shape[:2]), *value.shape[2:]) for name, value in draws.items()}


def _over_draws(call: UserFunction, draws: Values) -> Array:
    results = call.arrays(_flatten(draws))
    return results.reshape(*next(iter(draws.values())).shape[:2], *results.shape[1:])


def _least_ess(fit: "Fit", names: list[str]) -> float:
    labels = [label for name in names for label in element_names(name, fit.draws[name].shape[2:])]
    found = []
    for label in labels[:: 1 + len(labels) // MOST_GAUGED]:
        chains = unwrap(np.ascontiguousarray(fit.element(label), dtype=float), fit.support(label))
        found += [ess for ess in diagnose_one(chains)[:2] if ess > 0]
    if found or set(names) == set(fit.record.parameters):
        return min(found, default=1.0 if not fit.converged else fit.record.settings["ess"])
    return _least_ess(fit, fit.record.parameters)  # what the statement reads never moved
