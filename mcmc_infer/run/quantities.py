"""Functions of the draws, asked for after the run: derived quantities, and the probability of a statement."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcmc_infer.arrays import flatten, layout, unflatten
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import UserFunction, canonical
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import Values
from mcmc_infer.optimize.maximum import MapEstimate
from mcmc_infer.run.memory import require_room_to_derive
from mcmc_infer.run.record import Record
from mcmc_infer.summary.autocorrelation import error_of_average
from mcmc_infer.summary.circular import unwrap
from mcmc_infer.summary.diagnostics import diagnose_one
from mcmc_infer.summary.digits import rounding, significant
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.render import Table, Tabular
from mcmc_infer.support import element_names

RARE = 50  # draws on one side, under which they cannot show their own autocorrelation
MOST_DIAGNOSED = 32  # elements whose ESS stands in for that of a rare event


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


def add_derived(
    functions: Mapping[str, Any], draws: Values, maximum: MapEstimate | None, record: Record, model: Model | None
) -> tuple[Values, MapEstimate | None]:
    """Copies of the draws and of the MAP, with the values of `functions` added by name."""
    _require_draws(draws, record, "derive")
    own = [] if model is None else [*model.constants, *model.derived]
    taken = {canonical(name) for name in (*record.parameters, *record.blobs, *own, "chain", "draw")}
    for name, function in functions.items():
        if not isinstance(name, str) or not name or canonical(name) in taken:
            raise ModelError(f"{name!r} cannot name a derived quantity: it is reserved, or the model's. Use another.")
        call = _by_name(model, function, f"the derived quantity {name!r}", [other for other in draws if other != name])
        require_room_to_derive({name: call}, flat := flatten(draws))
        draws = draws | unflatten({name: call.arrays(flat)}, draws)
        if maximum is not None and set(call.names) <= set(known := maximum.values | maximum.derived):
            peak = call.arrays({key: np.asarray(value)[None] for key, value in known.items()})[0]
            maximum = replace(maximum, derived=maximum.derived | {name: peak if peak.ndim else peak.item()})
    return draws, maximum


def estimate_probability(statement: Any, posterior: Estimates, record: Record, model: Model | None) -> Probability:
    """The share of the draws at which `statement` holds, with its Monte Carlo error."""
    draws = posterior.draws
    _require_draws(draws, record, "probability")
    call = _by_name(model, statement, "the statement", list(draws))
    if failed := [name for name in call.names if draws[name].dtype.kind == "f" and np.isnan(draws[name]).any()]:
        raise ModelError(f"Some draws of {failed[0]} are NaN, so the statement is neither true nor false there.")
    holds = call.arrays(flatten(draws))
    if holds.dtype != bool:
        raise ModelError("The statement must be true or false at every draw, as lambda a, b: a > b is.")
    columns = np.moveaxis(holds.reshape(*layout(draws), -1), 2, 0).astype(float)
    values, count = columns.mean(axis=(1, 2)), columns[0].size
    rare = np.minimum(values, 1 - values) * count < RARE
    ceiling = _least_ess(posterior, record, call.names) if rare.any() else math.inf
    errors = []
    for column, value, few in zip(columns, values, rare, strict=True):
        plain = error_of_average(column)
        ess = min(value * (1 - value) / plain**2 if plain > 0 else count, ceiling if few else math.inf)
        padded = (value * ess + 2) / (ess + 4)  # Agresti and Coull (1998): it covers at small counts too
        errors.append(max(math.sqrt(padded * (1 - padded) / (ess + 4)), min(1.5 / ess, 0.5)))
    if holds.ndim == 1:
        return Probability(float(values[0]), errors[0], record.warning)
    return Probability(values.reshape(holds.shape[1:]), np.reshape(errors, holds.shape[1:]), record.warning)


def _require_draws(draws: Values, record: Record, purpose: str) -> None:
    if not layout(draws)[1]:
        raise ModelError(f"{purpose} needs draws, and this run made none: {record.shortfall}.")


def _by_name(model: Model | None, function: Any, role: str, names: list[str]) -> UserFunction:
    if model is None:
        return UserFunction(function, role, names)
    constants = {name: value for name, value in model.constants_for(function).items() if name not in names}
    return UserFunction(function, role, names, constants, None if model.vectorized else False)


def _least_ess(posterior: Estimates, record: Record, names: list[str]) -> float:
    labels = [label for name in names if name in posterior.real_draws for label in posterior.elements(name)]
    found = []
    for label in labels[:: 1 + len(labels) // MOST_DIAGNOSED]:
        chains = unwrap(np.ascontiguousarray(posterior.element(label), dtype=float), posterior.support(label))
        found += [ess for ess in diagnose_one(chains)[:2] if ess > 0]
    if found or set(names) == set(record.parameters):
        return min(found, default=1.0 if record.shortfall else record.settings["ess"])
    return _least_ess(posterior, record, record.parameters)  # what the statement reads never moved
