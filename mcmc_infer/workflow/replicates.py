"""Drawing data from a likelihood."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, from_columns
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.batch import Path, by_point, leaves, with_argument
from mcmc_infer.distributions.numerics import is_traced
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import batch_size, take
from mcmc_infer.model.model import Model
from mcmc_infer.model.replaying import replayed
from mcmc_infer.model.side_effects import leaving_no_trace
from mcmc_infer.model.space import Values, describe_values
from mcmc_infer.support import element_names

FEWEST_REPLAYED, VERIFIED = 200, 4  # draws
ADVICE = "Keep the priors, and any new inputs, to where the likelihood is defined."


def distributions_at(model: Model, values: Values, inputs: Mapping[str, Any]) -> dict[str, Distribution]:
    try:
        if batch_size(values) < FEWEST_REPLAYED or model.vectorized:
            return model.observation_distributions(values, inputs)
        return _replayed_distributions(model, values, inputs) or model.observation_distributions(values, inputs)
    except FloatingPointError:
        raise ModelError(f"The likelihood fails at {describe_values(take(values, 0))}. {ADVICE}") from None


def _replayed_distributions(model: Model, values: Values, inputs: Mapping[str, Any]) -> dict[str, Distribution]:
    """From a trace of their arguments. Empty unless there is one, and plain calls agree with it at a few draws."""
    count, batches, moving = batch_size(values), dict[str, Distribution](), dict[tuple[str, Path], tuple[int, ...]]()

    def arguments(point: Values) -> list[Any]:
        with leaving_no_trace(model.functions()):
            batches.update(model.observation_distributions(point, inputs))
        traced = {key: column for key, column in _arguments(batches, 1).items() if is_traced(column)}
        moving.update({key: column.shape[1:] for key, column in traced.items()})
        return list(traced.values())

    if (table := replayed(arguments, values, branches=False)(values)) is None:
        return {}
    for (name, path), column in from_columns(table, moving).items():
        batches[name] = with_argument(batches[name], path, column)
    rows = np.linspace(0, count - 1, VERIFIED).astype(int)
    plain = _arguments(model.observation_distributions(take(values, rows), inputs), VERIFIED)
    for key, column in _arguments(batches, count).items():
        if key not in plain or not np.allclose(column[rows], plain[key], rtol=1e-8, atol=0, equal_nan=True):
            return {}
    return batches


def _arguments(batches: Mapping[str, Distribution], count: int) -> dict[tuple[str, Path], Any]:
    return {
        (name, path): by_point(batch, holder, path[-1], count)
        for name, batch in batches.items()
        for path, holder in leaves(batch)
    }


def has_hidden_limits(distribution: Distribution) -> bool:
    """Whether data are marked as censored without saying where other data would have been."""
    return "left" in distribution.arguments or "right" in distribution.arguments


def as_recorded(censored: Distribution, data: Array, true_values: Array, rng: np.random.Generator) -> Array:
    """Replicates of data with hidden limits, censored as those were.

    A censored observation keeps its limit. Any other gets one beyond its own value, from the Kaplan-Meier estimate of
    the limits' distribution: the conditional bootstrap of Davison and Hinkley (1997).
    """
    values = np.clip(true_values, *censored.support())
    for side, sign in (("right", 1), ("left", -1)):
        marks = np.broadcast_to(censored.arguments.get(side, 0), (1, *data.shape))[0]
        times, marked = sign * data, (marks != 0) & ~np.isnan(data)
        limits, counts = np.unique(times[marked], return_counts=True)
        ordered = np.sort(times[~np.isnan(times)])
        later = len(ordered) - np.searchsorted(ordered, limits, side="right")
        with np.errstate(divide="ignore"):
            hazard = np.cumsum(np.append(0.0, np.log1p(counts / later)))
        passed = hazard[np.searchsorted(limits, np.nan_to_num(times, nan=-np.inf))]
        drawn = np.append(limits, np.inf)[np.searchsorted(hazard[1:], passed + rng.standard_exponential(values.shape))]
        values = sign * np.minimum(sign * values, np.where(marked, times, drawn))
    return values.astype(true_values.dtype)


def replicate(
    batch: Distribution, values: Values, name: str, observed: Array | None, rng: np.random.Generator
) -> Array:
    """One data set for each of `values`. An entry that is not `observed` is NaN if its inputs are missing too."""
    count = batch_size(values)
    try:
        defined = _is_always_defined(batch)
        drawn = (batch if defined else _without_gaps(batch)).draw(rng, count)
        if defined and np.isfinite(drawn).all():
            return drawn
        undefined = np.isnan(batch.log_density(drawn))
    except ModelError:
        raise
    except ValueError:  # NumPy's generators refuse what is out of range
        with np.errstate(all="ignore"):
            drawn = np.zeros((count, *batch.value_shape()))
            undefined = np.isnan(batch.unless_invalid(drawn.sum(axis=tuple(range(-batch.event_axes, 0)))))
        undefined, observed = undefined if undefined.any() else ~undefined, None
    undefined = np.broadcast_to(undefined[(..., *[None] * batch.event_axes)], drawn.shape)
    wrong = (undefined | ~np.isfinite(drawn)) & (True if observed is None else observed)
    if wrong.any():
        row, entry = np.argwhere(wrong.reshape(count, -1))[0]
        raise ModelError(
            f"{element_names(name, drawn.shape[1:])[entry]} cannot be drawn at {describe_values(take(values, row))}: "
            f"an argument of its {batch.family} is out of range there, or overflows. {ADVICE}"
        )
    return np.where(undefined, np.nan, drawn) if undefined.any() else drawn


def _is_always_defined(batch: Distribution) -> bool:
    """Whether the arguments alone show that every draw is defined, which spares a pass of the density."""
    if batch.truncated or batch.event_axes or batch.arguments.keys() - batch.domains.keys():
        return False
    try:
        batch.check_arguments()
    except ModelError:
        return False
    return True


def _without_gaps(distribution: Distribution) -> Distribution:
    """The same with a valid stand-in for each NaN argument, which some generators refuse."""
    arguments = dict(distribution.arguments)
    for name, value in arguments.items():
        if isinstance(value, Distribution):
            arguments[name] = _without_gaps(value)
        elif isinstance(value, np.ndarray) and value.dtype.kind == "f":
            axes = tuple(range(-distribution.argument_axes(name), 0))
            gaps = np.isnan(value).any(axis=axes)
            if gaps.any() and not gaps.all():
                arguments[name] = np.where(np.expand_dims(gaps, axes), value[~gaps][0], value)
    return distribution.replace(arguments, distribution.shape)
