"""The result of a run."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from mcmc_infer.aliases import aliases
from mcmc_infer.arrays import Array, flatten, layout, unflatten
from mcmc_infer.coords import Coords
from mcmc_infer.errors import ConvergenceError, ModelError
from mcmc_infer.model.blobs import by_name
from mcmc_infer.model.latents.reduction import without
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import Parametrisation
from mcmc_infer.optimize.maximum import MapEstimate
from mcmc_infer.run.groups import constant_data, log_prior_terms
from mcmc_infer.run.matching import changed, compare_with_draws
from mcmc_infer.run.next_fit import as_priors
from mcmc_infer.run.quantities import Probability, add_derived, estimate_probability
from mcmc_infer.run.record import Record
from mcmc_infer.run.report import Report, write_report
from mcmc_infer.samplers.base import State
from mcmc_infer.storage import netcdf
from mcmc_infer.storage.export import Groups, to_inference_data
from mcmc_infer.storage.packing import as_path, pack_supports
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.table import Summary, summarize
from mcmc_infer.support import Support

SUMMED = "log_summed_likelihood"  # the statistic of a run whose latents were summed out


class Fit(Estimates):
    """Draws from a posterior, their summaries, and the record of the run.

    `draws[name]` is `(chain, draw, *shape)`, for parameters, blobs and derived quantities, without warm-up.
    `statistics` holds each draw's "log_prior" and "log_likelihood", and what the sampler reports. `map` is the
    `MapEstimate`.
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
        super().__init__(draws, supports, Coords.unpack(record.coords), record.labels)
        self.statistics, self.map, self.record, self.model = statistics, maximum, record, model
        self.original_model = model  # to tell when `model` has been replaced by hand
        self.sampler_state: State = {}  # as the run left it, in the coordinates of `parametrisation`
        self.parametrisation: Parametrisation = {}
        self.observed_data: dict[str, Array] = {} if model is None else model.data
        self.stored_groups: Groups = {}  # what a file holds of those that otherwise come from the model
        self.compile_seconds = 0.0
        self.added: list[Mapping[str, Callable[..., Any]]] = []  # what each call of `derive` was given

    @property
    def converged(self) -> bool:
        """Whether the run reached its precision, with nothing amiss."""
        return not self.record.shortfall

    @property
    def calls(self) -> int:
        """Every evaluation of the likelihood in the run: search, checks, warm-up and sampling."""
        return self.record.calls

    @property
    def seed(self) -> int:
        """The seed that repeats the run, whether or not one was given."""
        return self.record.seed

    @property
    def element_names(self) -> list[str]:
        """The name of every scalar that a summary shows by default. Of the blobs, those that are one real number."""
        left_out = {name for name in self.record.blobs if name in self.draws and self.draws[name].ndim > 2}
        return [element for name in self.real_draws if name not in left_out for element in self.elements(name)]

    def take_blobs(self, blobs: Array | None) -> None:
        """Add to `draws` the blobs in a `(chain, draw)` array of lists, if there is one."""
        if blobs is not None:
            found = by_name(blobs, self.record.blobs, [*self.draws, *(self.model.derived if self.model else ())])
            self.draws, self.record = self.draws | found, dataclasses.replace(self.record, blobs=list(found))

    @property
    def parameter_names(self) -> list[str]:
        return self.record.parameters

    @aliases(var_names="names")
    def summary(self, first: Any = None, /, names: Any = None, *, prob: float = 0.9, labels: Any = None) -> Summary:
        """Mean, median, MAP, intervals of probability `prob`, Monte Carlo errors, ESS and R-hat, as a table.

        `names` (or `var_names`) chooses the rows and their order. Either it or `prob` may come `first`, unnamed.
        `labels` go over the fit's own.
        """
        if names is None and isinstance(first, Iterable):
            names = first
        elif first is not None:
            prob = first
        values, status = (self.map.values | self.map.derived, self.map.status) if self.map else (None, None)
        return summarize(self, prob, values, status, self.record.warning, names, labels)

    def report(self, prob: float = 0.9) -> Report:
        """Every choice that another researcher needs to repeat the run, as text. See also `plot.save_report`."""
        return write_report(self.record, self.summary(prob), layout(self.draws), self.statistics)

    def derive(self, functions: Mapping[str, Callable[..., Any]] | None = None, /, **named: Any) -> "Fit":
        """Add derived quantities, as in `fit.derive(ratio=lambda a, b: a / b)`, and return the fit."""
        if not isinstance(functions, Mapping | None):
            raise ModelError("Name each derived quantity, as in derive(fit, ratio=lambda a, b: a / b).")
        wanted = {**(functions or {}), **named}
        self.draws, self.map = add_derived(wanted, self.draws, self.map, self.record, self.model)
        self.added = [*self.added, wanted]
        return self

    def probability(self, statement: Callable[..., Any]) -> Probability:
        """The probability of a statement such as `lambda a, b: a > b`, with its Monte Carlo error."""
        return estimate_probability(statement, self, self.record, self.model)

    def as_prior(self, names: str | Sequence[str] | None = None) -> dict[str, Any]:
        """The posterior of the parameters, or of `names`, as `priors` for the next model.

        It keeps their bounds and correlations, but is approximate: a mixture of normals, fitted to the draws.
        """
        if not self.converged:
            raise ConvergenceError(f"as_prior needs a fit that converged: {self.record.shortfall}.", self)
        return as_priors(
            self, self.record.parameters if names is None else [names] if isinstance(names, str) else names
        )

    def to_arviz(self, log_likelihood: bool = False) -> Any:
        """The fit in ArviZ's groups. Only `log_likelihood=True`, which adds the pointwise terms, calls the model."""
        groups = self.groups(log_likelihood)
        groups["sample_stats"] = {**groups["sample_stats"], **self._other_blobs}
        return to_inference_data(groups, self.coords_by_group)

    def save(self, path: str | os.PathLike[str], log_likelihood: bool = False) -> None:
        """Write one netCDF file, which `load` and ArviZ open. Only `log_likelihood=True` calls the model."""
        extras = {
            "record": dataclasses.asdict(self.record) | {"labels": self._labels},
            "map": self.map and vars(self.map),
            "supports": pack_supports(self.supports),
            "densities": {name: array for name, array in self.statistics.items() if name.startswith("log_")},
            "sampler_state": self.sampler_state,
            "objects": self._other_blobs,
            "tuning": self.parametrisation,
        }
        netcdf.write(as_path(path, "save"), self.groups(log_likelihood), self.coords_by_group, extras)

    def groups(self, log_likelihood: bool = False) -> Groups:
        """The arrays of each ArviZ group."""
        statistics = dict(self.statistics)
        if statistics:
            statistics["lp"] = statistics.pop("log_prior") + statistics.pop("log_likelihood")
        groups: Groups = {"posterior": self.real_draws, "sample_stats": statistics}
        if log_likelihood:
            sampled = as_sampled(self, self.require_model("The pointwise log likelihood"))
            terms = sampled.pointwise_log_likelihood(self.flat_parameters())
            groups["log_likelihood"] = unflatten(terms, self.draws)
        groups["observed_data"] = self.observed_data
        if (model := self.original_model) is not None:
            groups["constant_data"] = constant_data(model, model.inputs | model.fixed)
        if statistics:
            groups["log_prior"] = log_prior_terms(model, self.draws, self.statistics["log_prior"])
        return groups if model is not None else groups | self.stored_groups

    @property
    def coords_by_group(self) -> dict[str, Coords]:
        return dict.fromkeys(("posterior", "constant_data"), self.coords)

    def flat_parameters(self) -> dict[str, Array]:
        """Each parameter's draws as `(chain * draw, *shape)`, without the derived quantities."""
        return flatten({name: self.draws[name] for name in self.record.parameters})

    def require_model(self, purpose: str) -> Model:
        """The model, once it is seen to match the draws. Whatever calls the model after a run gets it here."""
        return require_unchanged(self, purpose)[0]

    def _labelled(self) -> dict[str, tuple[int, ...] | None]:
        others = [*self._labels, *self.observed_data, *(self.model.labels.shapes if self.model else ())]
        return dict.fromkeys([name for name in others if "[" not in name]) | super()._labelled()

    @property
    def _other_blobs(self) -> dict[str, Array]:
        return {name: self.draws[name] for name in self.record.blobs if name in self.draws.keys() - self.real_draws}

    def __repr__(self) -> str:
        chains, draws = layout(self.draws)
        state = "converged" if self.converged else "NOT converged"
        return f"<Fit of {', '.join(self.record.parameters)}: {chains} chains of {draws:,} draws, {state}>"


def require_unchanged(fit: Fit, purpose: str) -> tuple[Model, int]:
    """The fit's model, and the likelihood calls made to check it. Raises `ModelError` if it is missing or changed."""
    if fit.model is None:
        raise ModelError(f"{purpose} needs the model, which a file does not hold. Use load(path, model).")
    difference, calls = compare_with_draws(fit.model, fit, fit.statistics, fit.record)
    if difference:
        raise changed(purpose, difference)
    return fit.model, calls


def as_sampled(fit: Fit, model: Model) -> Model:
    """The fit's model without the latents that its run summed out."""
    if not (names := fit.record.settings.get("summed_out")):
        return model
    if (reduced := without(model, names)) is None:
        raise ModelError(f"The run summed out {', '.join(names)}, which this model does not allow. Sample again.")
    return reduced
