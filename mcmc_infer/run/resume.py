"""Whether a checkpoint belongs to a run, and keeping the work of a run that an error ends."""

import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError, WorkerError
from mcmc_infer.model.centring import CentredBounded
from mcmc_infer.model.functions import take
from mcmc_infer.model.model import Model
from mcmc_infer.model.noise import ROLES
from mcmc_infer.model.space import PRIOR, Evaluator, Parametrisation, Values, describe_values, total
from mcmc_infer.run.matching import compare_terms, other_model, require_same_parameters
from mcmc_infer.run.state import RunState
from mcmc_infer.storage.checkpoint import Checkpoint, Contents
from mcmc_infer.storage.packing import unpack_supports
from mcmc_infer.target.ledger import CallLimitError

WORTH_RESCUING_SECONDS = 10.0
POINTS_PER_BATCH = 3
BATCHES_KEPT = 4
DRAWS_COMPARED = 4


class KnownDensity(NamedTuple):
    """Points at which the density is known."""

    points: Array
    terms: Array
    parametrisation: Parametrisation


class ReferencePoints:
    """A few of the best points of a run's first batch and of later ones, which lie where the posterior does."""

    def __init__(self) -> None:
        self.kept: list[KnownDensity] = []
        self.batches = 0

    def offer(self, points: Array, terms: Array, parametrisation: Parametrisation) -> None:
        self.batches += 1
        if self.batches.bit_count() == 1 and len(points):
            best = np.argsort(-total(terms))[:POINTS_PER_BATCH]
            later = [*self.kept[1:], KnownDensity(points[best], terms[best], parametrisation)]
            # Far out in the tails, another processor's rounding could pass for another model.
            self.kept = self.kept[:1] + sorted(later, key=lambda one: -total(one.terms)[0])[: BATCHES_KEPT - 1]


def require_same_run(
    path: Path, contents: Contents, model: Model, plain: Evaluator, request: dict[str, Any], chains: int | None
) -> list[KnownDensity]:
    """Refuse a checkpoint of another model, seed, sampler or number of `chains`. Returns its reference points."""
    status = contents.status
    require_same_parameters(path, model, status["shapes"], unpack_supports(status["supports"]))
    references = [KnownDensity(*known) for known in status["witnesses"]]
    require_same_density(path, model, plain, references)
    stored, asked = dict(status["request"]), dict(request)
    if contents.snapshot:
        stored["chains"] = contents.snapshot["chains"]
        asked["chains"] = chains or stored["chains"]
    for name, value in stored.items():
        if asked[name] not in (value, contents.equivalents.get(name, value)):
            raise ModelError(
                f"The checkpoint {path} was made with {name}={value!r}, not {asked[name]!r}. It is untouched. "
                f"Repeat its {name} to resume it, read its draws with load(), or name another file."
            )
    return references


def require_same_draws(path: Path, model: Model, state: RunState) -> None:
    """Refuse a checkpoint whose latest draws have another density under this model."""
    target, (points, terms) = state.target, (part[-DRAWS_COMPARED:] for part in state.recent)
    latest = [KnownDensity(points, terms, target.parametrisation)] if state.values.steps else []
    try:
        require_same_density(path, model, target.trace or target.plain, latest)
    except ModelError:  # each trace freezes a function's noise at another value, and plain calls show it
        if target.trace is None:
            raise
        require_same_density(path, model, target.plain, latest)


def require_same_density(path: Path, model: Model, evaluator: Evaluator, references: list[KnownDensity]) -> None:
    def terms_at(parametrisation: Parametrisation, at: Values) -> Array:
        terms = evaluator.evaluate(at["points"], parametrisation).terms
        return np.where(np.isfinite(terms).all(axis=1, keepdims=True), terms, -np.inf)

    default = {name: array.ndim for name, array in model.space.default_parametrisation().items()}
    optional = {
        one.name: default[one.name] for one in model.space.parameters if isinstance(one.transform, CentredBounded)
    }
    for points, stored, parametrisation in references:
        if optional | {name: array.ndim for name, array in parametrisation.items()} != default:
            raise other_model(path, "its priors depend on each other in another way")
        if found := compare_terms(partial(terms_at, parametrisation), {"points": points}, stored):
            row, column, now = found
            place = describe_values(take(evaluator.constrain(points, parametrisation), row))
            part = f"{ROLES.get(column, ROLES[PRIOR])} is {stored[row, column]:.12g}"
            raise other_model(path, f"at {place} its {part}, and this model's is {now:.12g}")


def salvage(checkpoint: Checkpoint, error: BaseException, began: float) -> str:
    """Keep the work of a run that `error` ends. Returns a sentence on how to go on, if there is a way."""
    long = time.monotonic() - began > WORTH_RESCUING_SECONDS
    stopped = isinstance(error, KeyboardInterrupt | WorkerError) or (long and isinstance(error, CallLimitError))
    if checkpoint.log is None and not (stopped and checkpoint.has_work):
        return ""
    try:
        path = checkpoint.rescue()
    except OSError as failure:
        return "" if isinstance(error, OSError) and error.errno == failure.errno else str(failure)
    if isinstance(error, ModelError):
        return f"The work so far is in {path}. A changed model needs a new checkpoint."
    return f"The work so far is kept. To go on, repeat the call with checkpoint={str(path)!r}."
