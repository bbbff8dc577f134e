"""Carrying a run into its checkpoint, and out of it again."""

import dataclasses
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcmc_infer.errors import ModelError, WorkerError
from mcmc_infer.model.reach import Reach
from mcmc_infer.model.target import CallLimitError
from mcmc_infer.optimize.maximum import MapEstimate
from mcmc_infer.run.record import describe_sampler
from mcmc_infer.run.storage.checkpoint import Checkpoint, Contents
from mcmc_infer.run.storage.identity import Witness, Witnesses, require_same_density, require_same_parameters
from mcmc_infer.run.storage.loading import rebuild
from mcmc_infer.run.storage.packing import pack_supports, unpack_supports
from mcmc_infer.version import __version__

if TYPE_CHECKING:
    from mcmc_infer.run.driver import Run

# The plain attributes of a Run that outlive a block: numbers, text, arrays, and tuples of them.
CARRIED = ("search", "recent", "highest", "checks", "length", "foreseen_length", "judged")
DRAWS_COMPARED = 4
WORTH_RESCUING_SECONDS = 10.0
UNFINISHED = "the run had not finished"


class Keeper:
    """Keeps a run's work in a checkpoint."""

    def __init__(self, run: "Run", checkpoint: Checkpoint) -> None:
        self.run, self.checkpoint = run, checkpoint
        self.witnesses = Witnesses()
        self.shortfall = UNFINISHED
        self.earlier_calls = 0  # of attempts under other solver settings
        self.began = time.monotonic()
        sampler = "auto" if run.choice.automatic else describe_sampler(run.choice.sampler)
        # Another version may read a sampler's state differently.
        self.request = {"seed": run.settings.seed, "sampler": sampler, "version": __version__}

    def begin(self, contents: Contents) -> None:
        """Refuse a checkpoint of another run; otherwise go on from it."""
        run, log = self.run, self.checkpoint.log
        if log is not None and contents.status:
            self._require_same_run(log.path, contents)
            run.target.calls = self.earlier_calls = contents.status.get("earlier_calls", 0)
            if contents.snapshot:
                self._restore(contents)
                latest = Witness(run.recent[0][-DRAWS_COMPARED:], run.recent[1][-DRAWS_COMPARED:], run.target.tuning)
                require_same_density(log.path, run.model, run.target.evaluator, [latest] if run.values.steps else [])
        self.checkpoint.journal.unwritten.clear()
        run.target.on_plain_terms = self.witnesses.offer
        run.target.recall = self.checkpoint.journal.remember
        self.checkpoint.begin(contents, self._status)

    def begin_after(self, abandoned: "Run") -> None:
        """Take over the checkpoint from a run of which nothing stands but its count of calls."""
        self.run.target.calls = self.earlier_calls = abandoned.target.calls
        self.checkpoint.mark({}, self.run.values, self.run.statistics)
        self.begin(Contents())

    def mark(self) -> None:
        """The run is between blocks."""
        run, target = self.run, self.run.target
        snapshot = {name: getattr(run, name) for name in CARRIED} | {
            "sampler_state": run.state,
            "tuning": target.tuning,
            "generator": run.rng.bit_generator.state,
            "counts": [target.calls, target.failures],
            "failed_points": np.array(target.failed_points),
            "infinite_points": np.array(target.infinite_points),
            "reach": target.reach and target.reach.state(target.tuning),
            "watched": run.gauge.watched,
            "map": run.map and vars(run.map),
            "choice": run.choice.state(),
        }
        self.checkpoint.mark(snapshot, run.values, run.statistics)

    def finish(self, shortfall: str) -> None:
        self.shortfall = shortfall
        self.checkpoint.write()

    def salvage(self, error: BaseException) -> str:
        """Keep the work of a run that `error` ends. Returns a sentence on how to go on, if there is a way."""
        given = self.checkpoint.log is not None
        long = time.monotonic() - self.began > WORTH_RESCUING_SECONDS
        stopped = isinstance(error, KeyboardInterrupt | WorkerError) or (long and isinstance(error, CallLimitError))
        if not given and not (stopped and self.checkpoint.has_work):
            return ""
        try:
            path = self.checkpoint.rescue()
        except OSError as failure:
            return "" if isinstance(error, OSError) and error.errno == failure.errno else str(failure)
        if isinstance(error, ModelError):
            return f"The work so far is in {path}. A changed model needs a new checkpoint."
        return f"The work so far is kept. To go on, repeat the call with checkpoint={str(path)!r}."

    def _status(self) -> dict[str, Any]:
        run = self.run
        return {
            "request": self.request,
            "shapes": dict(run.model.shapes),
            "supports": pack_supports(run.model.supports),
            "witnesses": self.witnesses.kept,
            "draws": run.settings.draws,
            "earlier_calls": self.earlier_calls,
            "map": run.map and vars(run.map),
            "record": dataclasses.asdict(run.record(self.shortfall)),
        }

    def _require_same_run(self, path: Path, contents: Contents) -> None:
        run, status = self.run, contents.status
        require_same_parameters(path, run.model, status["shapes"], unpack_supports(status["supports"]))
        stored, asked = dict(status["request"]), dict(self.request)
        self.witnesses.kept = [Witness(*witness) for witness in status["witnesses"]]
        require_same_density(path, run.model, run.target.plain_calls, self.witnesses.kept)
        if contents.snapshot:
            stored["chains"] = int(contents.snapshot["sampler_state"]["chains"])
            asked["chains"] = run.settings.chains or stored["chains"]
        for name, value in stored.items():
            if asked[name] != value:
                raise ModelError(
                    f"The checkpoint {path} was made with {name}={value!r}, not {asked[name]!r}. It is untouched. "
                    f"Repeat its {name} to resume it, read its draws with load(), or name another file."
                )

    def _restore(self, contents: Contents) -> None:
        run, target, snapshot = self.run, self.run.target, contents.snapshot
        for name in CARRIED:
            setattr(run, name, tuple(snapshot[name]) if isinstance(getattr(run, name), tuple) else snapshot[name])
        run.state, run.values, run.statistics = snapshot["sampler_state"], contents.values, contents.statistics
        run.map = snapshot["map"] and rebuild(MapEstimate, snapshot["map"])
        run.rng.bit_generator.state = snapshot["generator"]
        run.gauge.watched, target.tuning = snapshot["watched"], snapshot["tuning"]
        run.choice.restore(run.model, target, snapshot["choice"])
        if snapshot.get("reach"):
            target.reach = Reach(target.space)
            target.reach.restore(snapshot["reach"], target.tuning)
        for points, terms, tuning in self.witnesses.kept:
            if np.isfinite(terms[0]).all():
                target.working = target.space.constrain(points[:1], tuning)
        target.calls, target.failures = snapshot["counts"]
        target.failed_points.extend(snapshot["failed_points"])
        target.infinite_points.extend(snapshot["infinite_points"])
