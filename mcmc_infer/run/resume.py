"""Whether a checkpoint belongs to a run, and keeping the work of a run that an error ends."""

import time
from pathlib import Path
from typing import Any

from mcmc_infer.errors import ModelError, WorkerError
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import Evaluator
from mcmc_infer.run.identity import KnownDensity, require_same_density, require_same_parameters
from mcmc_infer.storage.checkpoint import Checkpoint, Contents
from mcmc_infer.storage.packing import unpack_supports
from mcmc_infer.target.ledger import CallLimitError

WORTH_RESCUING_SECONDS = 10.0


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
        if asked[name] != value:
            raise ModelError(
                f"The checkpoint {path} was made with {name}={value!r}, not {asked[name]!r}. It is untouched. "
                f"Repeat its {name} to resume it, read its draws with load(), or name another file."
            )
    return references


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
