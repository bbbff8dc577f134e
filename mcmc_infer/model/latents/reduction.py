"""A model without its discrete latents, where they factor over observations or along chains."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.dependence import patterns
from mcmc_infer.compiler.graph import Node
from mcmc_infer.model.latents.blocks import MOST_SETTINGS, find_blocks
from mcmc_infer.model.latents.summed import Latents, SummedLikelihood
from mcmc_infer.model.model import Model
from mcmc_infer.model.replaying import trace_batch
from mcmc_infer.model.transforms import LARGEST_INTEGER, Rounded
from mcmc_infer.model.unconstrained import ModelSpace

FEW_INTEGERS, FEW_PARAMETERS = 4, 10  # in a model that is sampled as it stands, and has a joint MAP
MOST_TERMS = 2**23  # over all settings


def sum_out(model: Model) -> Model:
    """The model of the remaining parameters, or the model itself if no latents can be summed out."""
    integers = [name for name, supports in model.supports.items() if supports[0].integer]
    small = sum(len(model.supports[name]) for name in integers) <= FEW_INTEGERS
    if not integers or (small and len(model.space.coordinates) <= FEW_PARAMETERS):
        return model
    if model.jeffreys is not None or model.gradient is not None:
        return model
    listed = [name for name in integers if _can_be_listed(model, name)]
    bounded = [name for name in listed if all(one.upper - one.lower < MOST_SETTINGS for one in model.supports[name])]
    arrays = [name for name in listed if model.shapes[name]]
    # A scalar such as a change point links all the others, which may factor without it. So may they without a count.
    choices = [set(bounded + arrays), set(arrays), set(bounded), set(bounded) & set(arrays)]
    for names in dict.fromkeys(tuple(name for name in listed if name in chosen) for chosen in choices):
        if names and (reduced := without(model, names)) is not None:
            return reduced
    return model


def without(model: Model, names: Sequence[str]) -> Model | None:
    """The model with those parameters summed out, if they can be."""
    latents = Latents(model, names)
    if not latents.others or any(set(names) & {*model.parameters[name].parents} for name in latents.others):
        return None
    try:
        with np.errstate(all="ignore"):
            reads = _elements_read(latents)
            blocks = find_blocks(reads, latents.sizes)
            if blocks is None or len(blocks.settings) * sum(map(len, reads)) > MOST_TERMS:
                return None
            likelihood = SummedLikelihood(latents, blocks)
            totals = likelihood.total(model.examples)  # in which the number of terms must not vary
            if np.ptp(totals) < 1e-9:  # as without data. A run would take that for a mistake
                return None
            if latents.cut.any() and not np.isfinite(totals).any():
                return None
    except Exception:  # the latents are then sampled, and that run reports any fault of the model
        return None
    reduced = copy.copy(model)
    for part in ("priors", "parameters", "shapes", "supports", "examples"):
        setattr(reduced, part, {name: one for name, one in getattr(model, part).items() if name not in names})
    reduced.derived = {name: one for name, one in model.derived.items() if set(names).isdisjoint(one.names)}
    reduced.likelihood, reduced.log_prior = likelihood, None if latents.in_log_prior else model.log_prior  # type: ignore[assignment]
    reduced.space = ModelSpace(reduced)
    return reduced


def initial_of(reduced: Model, model: Model, initial: Any) -> Any:
    """The user's start without the latents that were summed out."""
    if reduced is model or not isinstance(initial, Mapping):
        return initial
    summed = model.shapes.keys() - reduced.shapes.keys()
    return {name: value for name, value in initial.items() if name not in summed} or None


def _can_be_listed(model: Model, name: str) -> bool:
    parameter = model.parameters[name]
    has_lowest = all(abs(support.lower) < LARGEST_INTEGER for support in parameter.supports)
    return has_lowest and type(parameter.transform) is Rounded and not parameter.example.ordered


def _elements_read(latents: Latents) -> list[Array]:
    """For each term, the latent elements that it may read at any values of any parameter. Raises if it cannot tell."""
    # The last result is a constant, which shows the flag that a trace adds to all of them.
    program = trace_batch(
        lambda values: [*(terms for group in latents.terms(values) for terms in group), 0.0],
        {name: latents.model.examples[name] for name in latents.names + latents.others},
    )
    if program.tape.gaps or program.tape.approximate:
        raise NotImplementedError
    *results, last = program.results
    coordinates = np.arange(program.point.size)[:, None]
    known: dict[Node, Array | None] = {program.point: np.where(coordinates < len(latents.sizes), coordinates, -1)}
    known |= dict.fromkeys(last.operands)
    return [pattern[0] for pattern in patterns(results, known, MOST_SETTINGS.bit_length())]
