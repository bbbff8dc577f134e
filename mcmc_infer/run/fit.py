"""The result of a run."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any

from mcmc_infer.arrays import Array
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import Parametrisation
from mcmc_infer.optimize.maximum import MapEstimate
from mcmc_infer.run import quantities
from mcmc_infer.run.export import Groups, to_inference_data
from mcmc_infer.run.matching import require_unchanged
from mcmc_infer.run.record import Record
from mcmc_infer.run.report import Report, write_report
from mcmc_infer.samplers.base import State
from mcmc_infer.storage import netcdf
from mcmc_infer.storage.packing import as_path, pack_supports
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.table import Summary, summarize
from mcmc_infer.support import Support
from mcmc_infer.version import __version__


class Fit(Estimates):
    """Draws from a posterior, their summaries, and the record of the run.

    `draws[name]` is `(chain, draw, *shape)`, for parameters and derived quantities, without warm-up. `statistics`
    holds each draw's "log_prior" and "log_likelihood", and what the sampler reports. `map` is the `MapEstimate`.
    """

    def __init__(
        self,
        draws: dict[str, Array],
        supports: dict[str, list[Support]],
        statistics: dict[str, Array],
        maximum: MapEstimate | None,
        record: Record,
        model: Model | None,
    ) -> None:
        super().__init__(draws, supports)
        self.statistics, self.map, self.record, self.model = statistics, maximum, record, model
        self.original_model = model  # to tell when `model` has been replaced by hand
        self.sampler_state: State = {}  # as the run left it, in the coordinates that `tuning` sets
        self.parametrisation: Parametrisation = {}
        self.observed_data: dict[str, Array] = {} if model is None else model.data
        self.compile_seconds = 0.0
        self.added: list[Mapping[str, Callable[..., Any]]] = []  # what each call of `derive` was given

    @property
    def converged(self) -> bool:
        """Whether the run reached its precision, with nothing amiss."""
        return not self.record.shortfall

    @property
    def warning(self) -> str | None:
        """The line that leads every table made from a run that did not converge."""
        return None if self.converged else f"NOT CONVERGED: {self.record.shortfall}."

    @property
    def calls(self) -> int:
        """Every evaluation of the likelihood in the run: search, checks, warm-up and sampling."""
        return self.record.calls

    @property
    def seed(self) -> int:
        """The seed that repeats the run, whether or not one was given."""
        return self.record.seed

    def summary(self, prob: float = 0.9) -> Summary:
        """Mean, median, MAP, intervals of probability `prob`, Monte Carlo errors, ESS and R-hat, as a table."""
        if self.map is None:
            return summarize(self, prob, verdict=self.warning)
        return summarize(self, prob, self.map.values | self.map.derived, self.map.status, self.warning)

    def report(self, prob: float = 0.9) -> Report:
        """Every choice that another researcher needs to repeat the run, as text. See also `plot.save_report`."""
        return write_report(self, prob)

    def derive(self, functions: Mapping[str, Callable[..., Any]] | None = None, /, **named: Any) -> "Fit":
        """Add derived quantities, as in `fit.derive(ratio=lambda a, b: a / b)`, and return the fit."""
        return quantities.derive(self, functions, **named)

    def probability(self, statement: Callable[..., Any]) -> quantities.Probability:
        """The probability of a statement such as `lambda a, b: a > b`, with its Monte Carlo error."""
        return quantities.probability(self, statement)

    def to_arviz(self, log_likelihood: bool = False) -> Any:
        """The fit in ArviZ's groups. Only `log_likelihood=True`, which adds the pointwise terms, calls the model."""
        return to_inference_data(self.groups(log_likelihood), self.attributes())

    def save(self, path: str | os.PathLike[str], log_likelihood: bool = False) -> None:
        """Write one netCDF file, which `load` and ArviZ open. Only `log_likelihood=True` calls the model."""
        extras = {
            "record": dataclasses.asdict(self.record),
            "map": self.map and vars(self.map),
            "supports": pack_supports(self.supports),
            "densities": {name: array for name, array in self.statistics.items() if name.startswith("log_")},
            "sampler_state": self.sampler_state,
            "tuning": self.parametrisation,
        }
        netcdf.write(as_path(path, "save"), self.groups(log_likelihood), self.attributes(), extras)

    def groups(self, log_likelihood: bool = False) -> Groups:
        """The arrays of each ArviZ group."""
        statistics = dict(self.statistics)
        if statistics:
            statistics["lp"] = statistics.pop("log_prior") + statistics.pop("log_likelihood")
        groups: Groups = {"posterior": self.draws, "sample_stats": statistics}
        if log_likelihood:
            layout = next(iter(self.draws.values())).shape[:2]
            terms = self.require_model("The pointwise log likelihood").pointwise_log_likelihood(self.flat_parameters())
            groups["log_likelihood"] = {name: array.reshape(*layout, *array.shape[1:]) for name, array in terms.items()}
        return groups | {"observed_data": self.observed_data}

    def attributes(self) -> dict[str, str]:
        """What each exported group says of its origin."""
        return {"inference_library": "mcmc_infer", "inference_library_version": __version__}

    def flat_parameters(self) -> dict[str, Array]:
        """Each parameter's draws as `(chain * draw, *shape)`, without the derived quantities."""
        return {name: self.draws[name].reshape(-1, *self.draws[name].shape[2:]) for name in self.record.parameters}

    def require_model(self, purpose: str) -> Model:
        """The model, once it is seen to match the draws. Whatever calls the model after a run gets it here."""
        require_unchanged(self, purpose)
        assert self.model is not None
        return self.model

    def __repr__(self) -> str:
        chains, draws = next(iter(self.draws.values())).shape[:2]
        state = "converged" if self.converged else "NOT converged"
        return f"<Fit of {', '.join(self.record.parameters)}: {chains} chains of {draws:,} draws, {state}>"
