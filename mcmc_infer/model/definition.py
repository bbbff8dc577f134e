"""Reading the arguments of `Model` into names, data sets, inputs and a likelihood."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.distributions import units
from mcmc_infer.distributions.from_scipy import as_distribution
from mcmc_infer.errors import ModelError
from mcmc_infer.model.blobs import Blobs
from mcmc_infer.model.categories import is_ordinal_outcome
from mcmc_infer.model.data import DataSet, labels_of, read_input, refuse_misaligned
from mcmc_infer.model.functions import UserFunction, canonical, own_copy
from mcmc_infer.model.likelihood import ONE_DATA_SET, LogTerms, Observations


def check_names(**groups: Any) -> None:
    seen: dict[str, str] = {}
    for group, members in groups.items():
        if not isinstance(members, Mapping) or (group == "priors" and not members):
            raise ModelError(f"{group} must be a dict by name, such as {{'mu': ...}}, not {members!r}.")
        for name in members:
            if not isinstance(name, str) or not name or name in ("chain", "draw"):
                raise ModelError(f"{name!r} cannot be a name in {group}: use a string other than 'chain' and 'draw'.")
            if canonical(name) in seen:
                raise ModelError(f"{name!r} in {group} is already a name in {seen[canonical(name)]}. Rename one.")
            seen[canonical(name)] = group


def read_data(data: Any, likelihood: Any) -> dict[str, DataSet]:
    def read(part: Any, label: str) -> DataSet:
        return DataSet.read(part, label, is_ordinal_outcome(part, likelihood))

    if isinstance(data, Mapping):
        return {name: read(part, f"data[{name!r}]") for name, part in data.items()}
    return {} if data is None else {ONE_DATA_SET: read(data, "data")}


def read_inputs(
    inputs: Mapping[str, Any], sets: Mapping[str, DataSet], keep_masks: bool, keep_categories: bool
) -> dict[str, Any]:
    labelled = [(f"inputs[{name!r}]", labels_of(value)) for name, value in inputs.items()]
    for data_set in [[(one.label, one.labels)] for one in sets.values()] or [[]]:
        refuse_misaligned(data_set + labelled)
    gaps = not all(one.observed.all() for one in sets.values())
    return {
        name: read_input(value, f"inputs[{name!r}]", gaps, keep_masks, keep_categories)
        for name, value in inputs.items()
    }


def own_data(data: Any, sets: Mapping[str, DataSet]) -> Any:
    """The data in the form given, but safe from later edits."""
    own = {name: one.values if one.observed.all() else np.ma.masked_invalid(one.values) for name, one in sets.items()}
    several = isinstance(data, Mapping)
    for name, one in sets.items():
        given = data[name] if several else data
        if one.unit is not None:  # astropy has masked arrays of its own
            masked = hasattr(given, "unmasked")
            own[name] = given.copy() if masked else units.attach(own[name].copy(), one.unit)
    return own if several else own.get(ONE_DATA_SET)


def observer(
    definition: Mapping[str, Any], parameters: Collection[str], inputs: Mapping[str, Any], sets: Mapping[str, DataSet]
) -> UserFunction:
    """`likelihood` as one function, whose distributions are in the units of their data."""
    function = _joined(definition["likelihood"], parameters, inputs, definition["vectorized"])
    function.blobs = _blobs(definition)
    if wanted := {name: one.unit for name, one in sets.items() if one.unit is not None}:
        function.call = partial(_in_units, wanted, function.call)
    return function


def _in_units(wanted: Mapping[str, Any], call: Callable[..., Any], *arguments: Any) -> Any:
    """The call's distributions in their data's units. Anything else is left for `Observations` to refuse."""

    def converted(name: str, candidate: Any) -> Any:
        if isinstance(candidate, Mapping):
            return {key: converted(key, part) for key, part in candidate.items()}
        if isinstance(candidate, tuple) and candidate:  # with blobs
            return converted(name, candidate[0]), *candidate[1:]
        distribution = as_distribution(candidate) if name in wanted else None
        return candidate if distribution is None else distribution.in_unit(wanted[name])

    return converted(ONE_DATA_SET, call(*arguments))


def _blobs(definition: Mapping[str, Any]) -> Blobs | None:
    return Blobs(definition["blobs"]) if definition["blobs"] else None


def derived_quantity(
    name: str, function: Any, parameters: Collection[str], inputs: Mapping[str, Any], vectorized: bool
) -> UserFunction:
    """A function whose results are plain numbers, as draws are."""
    role = f"derived[{name!r}]"
    derived = UserFunction(function, role, parameters, inputs, None if vectorized else False)
    derived.call = partial(_plain_result, role, derived.call)
    return derived


def _plain_result(role: str, call: Callable[..., Any], *arguments: Any) -> Any:
    return units.plain(call(*arguments), role)


def _joined(likelihood: Any, parameters: Collection[str], inputs: Mapping[str, Any], vectorized: bool) -> UserFunction:
    if not isinstance(likelihood, Mapping):
        return UserFunction(likelihood, "the likelihood", parameters, inputs, vectorized)
    parts = {key: UserFunction(part, f"likelihood[{key!r}]", parameters, inputs) for key, part in likelihood.items()}

    def all_parts(**values: Any) -> dict[str, Any]:
        return {key: part.call(*(own_copy(values[name]) for name in part.names)) for key, part in parts.items()}

    return UserFunction(all_parts, "the likelihood", parameters, vectorized=vectorized)


def read_likelihood(
    definition: Mapping[str, Any], parameters: Collection[str], inputs: Mapping[str, Any], sets: Mapping[str, DataSet]
) -> LogTerms | Observations | None:
    likelihood, log_likelihood, data = definition["likelihood"], definition["log_likelihood"], definition["data"]
    if likelihood is not None and log_likelihood is not None:
        raise ModelError("Give likelihood= or log_likelihood=, not both. An extra term can go in log_prior=.")
    if likelihood is not None:
        if not sets:
            raise ModelError("likelihood= needs data=. To sample the prior, leave the likelihood out.")
        return Observations(observer(definition, parameters, inputs, sets), sets, isinstance(data, Mapping))
    function = None
    if log_likelihood is not None:
        offered = dict(inputs) | ({"data": data} if sets else {})
        function = UserFunction(
            log_likelihood, "log_likelihood", parameters, offered, definition["vectorized"], _blobs(definition)
        )
    if sets and (function is None or "data" not in function.input_names):
        raise ModelError("Nothing reads data=. Give a likelihood=, or a log_likelihood with an argument `data`.")
    return None if function is None else LogTerms(function)
