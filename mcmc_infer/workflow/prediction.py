"""Data that the model expects, before it has seen any or after."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from mcmc_infer.arrays import Array, flatten, layout, unflatten
from mcmc_infer.coords import Coords
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.improper import Flat
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import find_name, take
from mcmc_infer.model.inputs import arguments_of
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import Values
from mcmc_infer.run import matching
from mcmc_infer.run.fit import Fit
from mcmc_infer.run.groups import constant_data
from mcmc_infer.samplers.base import require_count
from mcmc_infer.storage.export import Groups, to_inference_data
from mcmc_infer.summary.autocorrelation import error_of_average
from mcmc_infer.summary.circular import around_data
from mcmc_infer.summary.digits import rounding, significant
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.figure import Figure
from mcmc_infer.summary.render import Table, Tabular, list_some
from mcmc_infer.summary.table import Summary, summarize
from mcmc_infer.support import Support, element_names
from mcmc_infer.workflow.common import model_of, stream, thin
from mcmc_infer.workflow.expectation import expectation, has_closed_form
from mcmc_infer.workflow.new_levels import NewLevels
from mcmc_infer.workflow.replicates import as_recorded, distributions_at, has_hidden_limits, replicate

PRIOR_DRAWS = 4000
USUAL_VALUES = 2**24  # draws times observations, above which fewer draws are used by default
MOST_VALUES = 2**28
FEWEST_DRAWS = 100
VALUES_AT_ONCE = 2**21
ROWS_SHOWN = 12
NEW_INPUTS, NEW_LEVELS = "predictions_constant_data", "predictions_parameters"  # groups of the export
STATISTICS: dict[str, Callable[..., Any]] = {"mean": np.mean, "sd": np.std, "least": np.min, "greatest": np.max}


class Prediction(Tabular, Estimates):
    """Simulated data sets, with the estimates and intervals of a fit: `prediction.equal_tail("y")` is the band.

    `draws[name]` holds the noisy replicates, `(chain, draw, *shape)`; a single data set is named "y". `expected` holds
    the curve that they scatter about. `parameters` are the draws behind them. `observed` holds the data, NaN where
    masked, and `recorded` the replicates that they are checked against; both are empty at new `inputs`. Those are the
    `draws`, censored like the data if these have `left=` or `right=` marks. `kind` is "posterior" or "prior".
    """

    def __init__(
        self, model: Model, fit: Fit | None, parameters: Values, changed: Mapping[str, Any], rng: np.random.Generator
    ) -> None:
        self.model, self.fit, self.parameters = model, fit, parameters
        self.kind: Literal["posterior", "prior"] = "prior" if fit is None else "posterior"
        self.inputs, self.at_new_inputs = model.inputs | dict(changed), bool(changed)
        self.inputs |= model.read_new_inputs({name: changed[name] for name in model.factors if name in changed})
        self._layout, flat = layout(parameters), flatten(parameters)
        first = distributions_at(model, take(flat, slice(1)), changed)
        # A covariance matrix for each draw is the largest thing held at once.
        numbers = sum(math.prod(one.value_shape() + one.event_shape()) for one in first.values())
        size, count = max(VALUES_AT_ONCE // numbers, 1), math.prod(self._layout)
        parts: dict[str, list[Array]] = {name: [] for name in first}
        # Means with no closed form are expensive, so those wait until they are asked for.
        self._curves: dict[str, list[Array | Callable[[], Array]]] = {name: [] for name in first}
        for start in range(0, count, size):
            values = take(flat, slice(start, start + size))
            for name, batch in distributions_at(model, values, changed).items():
                drawn = batch.arguments["distribution"] if has_hidden_limits(batch) else batch
                parts[name].append(replicate(drawn, values, name, None if changed else model.observed[name], rng))
                mean = partial(expectation, batch, parts[name][-1].shape)
                self._curves[name].append(mean() if has_closed_form(batch) else mean)
        draws = {name: self._join(own) for name, own in parts.items()}
        super().__init__(draws, {name: _supports(first[name], draws[name]) for name in draws})
        self.labels = (fit or model).labels
        self.observed = {} if changed else dict(model.data)
        self.recorded = {
            name: as_recorded(first[name], data, draws[name], rng) if has_hidden_limits(first[name]) else draws[name]
            for name, data in self.observed.items()
        }
        # Only an export needs all of the prior's derived quantities. A few show by then whether they have changed.
        self._first_derived: Values = {}
        if fit is None:
            with suppress(Exception):  # the export raises it
                self._first_derived = model.derive(take(flat, slice(matching.DRAWS_COMPARED)))

    @cached_property
    def expected(self) -> Estimates:
        """The mean of each observation at each draw: the fitted curve, without the noise.

        It is the median for a family that has no mean, and is taken before any censoring.
        """
        curves = {}
        for name, parts in self._curves.items():
            means = [part() if callable(part) else part for part in parts]
            curves[name] = self._join(means).astype(float, copy=False)
        return Estimates(curves, {name: own for name, own in self.supports.items() if own[0].periodic})

    def summary(self, prob: float = 0.9) -> Summary:
        """The table of a fit, for every predicted observation."""
        return summarize(self, prob, verdict=self._warning())

    def statistic(self, function: Callable[[Array], float], name: str | None = None) -> tuple[float, Array]:
        """A function of one data set, on the observed data and on every replicate. Masked entries are left out."""
        if not self.observed:
            raise ModelError("There are no observations to check these against. Predict at the fitted inputs.")
        if name is None and len(self.observed) > 1:
            raise ModelError(f"Name one of the data sets: {', '.join(self.observed)}.")
        name = find_name(name or next(iter(self.observed)), self.observed, "The check asks for the data set")
        seen = self.model.observed[name]
        where = ... if seen.all() else seen
        replicates = [float(function(one[where].copy())) for one in flatten(self.recorded)[name]]
        return float(function(self.observed[name][where].copy())), np.reshape(replicates, self._layout)

    def p_value(self, function: Callable[[Array], float], name: str | None = None) -> Figure:
        """The chance that a replicate's statistic exceeds the observed one, ties counting half. Near 0 or 1 is bad."""
        return _p_value(*self.statistic(function, name))

    def to_arviz(self, *others: "Prediction", log_likelihood: bool = False) -> Any:
        """These and `others`, such as the prior's, in ArviZ's groups, with the fit that they came from."""
        groups: Groups = {"observed_data": self.model.data}
        coords, factors = dict[str, Coords](), dict[str, Array]()
        fits = [one for one in (self, *others) if one.fit is not None]
        if fits and (fit := fits[0].fit) is not None:
            if any(one.fit is not fit or one._layout != fits[0]._layout for one in fits):
                raise ModelError("To be exported together, predictions must come from one fit, with the same draws=.")
            coords |= fit.coords_by_group
            for group, arrays in fit.groups(log_likelihood).items():
                groups[group] = arrays if "data" in group or not arrays else thin(arrays, math.prod(fits[0]._layout))
        for one in (self, *others):
            own = one._groups()
            if repeated := groups.keys() & own.keys():
                raise ModelError(f"Two of these predictions belong in the group {repeated.pop()}. Export them apart.")
            groups |= own
            coords |= dict.fromkeys(own.keys() & {"prior", NEW_INPUTS, NEW_LEVELS}, one.model.coords)
            if "predictions" in own:
                read = arguments_of(one.model.definition["likelihood"]).intersection(one.model.factors)
                factors = {
                    dim: one.model.coords[dim][one.inputs[dim]] for dim in sorted(read) if np.ndim(one.inputs[dim])
                }
        return to_inference_data(groups, coords, factors)

    def table(self) -> Table:
        """A check of a few statistics against the data or, at new inputs, the first predictions."""
        rows, notes = [], []
        if self.observed:
            header = ["", "statistic", "observed", "predicted median", "90% equal-tail", "p-value"]
            for name, data in self.observed.items():
                seen = self.model.observed[name]
                data, replicates = around_data(data[seen], self.recorded[name][:, :, seen], self.supports[name][0])
                for label, function in list(STATISTICS.items())[: 1 if seen.sum() == 1 else None]:
                    observed, predicted = float(function(data)), function(replicates, axis=2)
                    cells = [*_cells(predicted, observed), f"{_p_value(observed, predicted).value:.3f}"]
                    rows.append([self.labels.show(name) if label == "mean" else "", label, *cells])
            notes.append("A p-value near 0 or 1 marks a feature of the data that the model does not reproduce.")
        else:
            header = ["", "expected, median", "90% equal-tail", "new data, median", "90% equal-tail"]
            for name, draws in self.draws.items():
                labels = element_names(name, draws.shape[2:])
                for label in labels[:ROWS_SHOWN]:
                    cells = [*_cells(self.expected.element(label)), *_cells(self.element(label))]
                    rows.append([self.labels.show(label), *cells])
                if len(labels) > ROWS_SHOWN:
                    notes.append(f"{name} has {len(labels):,} elements: summary() lists them all.")
        for dim, fitted in self.fit.coords.items() if self.fit is not None else ():
            if dim in self.model.coords and (new := self.model.coords.axes[dim].texts[len(fitted) :]):
                notes.append(f"New levels of {dim}, drawn from the priors of its parameters: {list_some(new)}.")
        title = f"{self.kind.capitalize()} predictive draws: {math.prod(self._layout):,} data sets"
        return Table(header, rows, "\n".join(filter(None, [self._warning(), title])), notes, 1 + bool(self.observed))

    def _warning(self) -> str | None:
        return None if self.fit is None else self.fit.record.warning

    def _join(self, parts: list[Array]) -> Array:
        """The parts as one array `(chain, draw, *shape)`. It empties `parts`, so that no draws are held twice."""
        stop = sum(map(len, parts))
        whole = np.empty((stop, *parts[0].shape[1:]), np.result_type(*{part.dtype for part in parts}))
        while parts:
            start = stop - len(parts[-1])
            whole[start:stop], stop = parts.pop(), start
        return whole.reshape(*self._layout, *whole.shape[1:])

    def _groups(self) -> Groups:
        if self.fit is None:
            flat, stored = flatten(self.parameters), self._first_derived
            first = take(flat, slice(matching.DRAWS_COMPARED))
            if stored and (difference := matching.compare_derived(self.model.derive, first, stored)):
                raise matching.changed("to_arviz", difference)
            prior = self.parameters | unflatten(self.model.derive(flat), self.parameters)
            return {"prior": prior, "prior_predictive": self.recorded or self.draws}
        if not self.at_new_inputs:
            return {"posterior_predictive": self.recorded}
        inputs = {name: np.asarray(x) if np.ndim(x) else x for name, x in self.inputs.items()}
        groups: Groups = {"predictions": self.draws, NEW_INPUTS: constant_data(self.model, inputs)}
        grown = {name: x for name, x in self.parameters.items() if x.shape[2:] != self.fit.draws[name].shape[2:]}
        return groups | ({NEW_LEVELS: grown} if grown else {})


def predict(source: Fit | Model, inputs: Any = None, *, draws: int | None = None, seed: Any = None) -> Prediction:
    """Simulate data from a fit's posterior, or from a model's prior.

    `inputs`, a dict or a data frame, replaces some of the model's inputs, by arrays of any length. A factor takes
    labels, and the parameters of a new level are drawn from their priors, given each draw of the others. `draws` is
    the most data sets to simulate: by default one for each draw of the fit, or 4,000 from the prior, and fewer where
    the data are very large.
    """
    fit = None if isinstance(source, Model) else source
    model = source if isinstance(source, Model) else model_of(source, "predict")
    require_count("draws", draws)
    rng, changed = stream("predict", seed, fit), _read_inputs(model, inputs)
    if fit is not None and not fit.statistics:
        raise ModelError(f"predict needs draws, and this run made none: {fit.record.shortfall}.")
    model = model if model.shapes else _with_one_parameter(model)
    levels = NewLevels(model, changed)
    if not levels.dims:
        _refuse_inputs_of_priors(model, changed)
    example = levels.draw(_draw_prior(source, 1, rng) if fit is None else take(fit.flat_parameters(), slice(1)), rng)
    size = sum(math.prod(one.value_shape()) for one in distributions_at(levels.model, example, changed).values())
    available = (draws or PRIOR_DRAWS) if fit is None else fit.statistics["log_prior"].size
    count = min(draws or max(USUAL_VALUES // size, FEWEST_DRAWS), available)
    if count * size > MOST_VALUES:
        raise ModelError(
            f"{count:,} data sets of {size:,} values pass the limit of {MOST_VALUES:,} values. Lower draws=, or "
            "predict at fewer inputs."
        )
    if fit is None:
        parameters = {name: value[None] for name, value in _draw_prior(source, count, rng).items()}
    else:
        parameters = thin(fit.draws, count, fit.record.parameters)
    if levels.dims:
        parameters = unflatten(levels.draw(flatten(parameters), rng), parameters)
    return Prediction(levels.model, fit, parameters, changed, rng)


def _with_one_parameter(model: Model) -> Model:
    """A batch needs a parameter, so where all are fixed the first is freed, and `_draw_prior` holds it still."""
    name, value = next(iter(model.fixed.items()))
    return model.with_priors({name: Flat(shape=np.shape(value) or None)})


def _draw_prior(model: Any, count: int, rng: np.random.Generator) -> Values:
    if model.shapes:
        return model.draw_prior(count, rng)
    name, value = next(iter(model.fixed.items()))
    return {name: np.repeat([value], count, axis=0)}


def _read_inputs(model: Model, inputs: Any) -> dict[str, Any]:
    if inputs is None:
        return {}
    named = model.replacements(inputs, arguments_of(model.definition["likelihood"]))
    named = {name: value for name, value in named.items() if name in model.inputs}
    # One number in place of an array means one new observation.
    return {name: [x] if np.isscalar(x) and np.ndim(model.inputs[name]) else x for name, x in named.items()}


def _refuse_inputs_of_priors(model: Model, changed: dict[str, Any]) -> None:
    """Parameters keep their draws, so a new input that only a prior reads would change nothing."""
    unread = arguments_of(model.definition["priors"]) - arguments_of(model.definition["likelihood"]) - set(model.coords)
    for name, value in model.read_new_inputs({name: changed[name] for name in unread & changed.keys()}).items():
        if not np.array_equal(value, model.inputs[name]):
            raise ModelError(
                f"Only a prior reads inputs[{name!r}], and predict reuses the parameters' draws, so new values would "
                "have no effect. To predict for new units, give that prior dims=, index it by a factor in the "
                f"likelihood, and pass new labels with {name} for every level. For prior predictions, use with_data."
            )


def _supports(distribution: Distribution, draws: Array) -> list[Support]:
    lower, upper = distribution.limits
    if distribution.periodic:
        lower, upper = (float(np.ravel(bound)[0]) for bound in distribution.support())
    return [Support(lower, upper, distribution.periodic, distribution.discrete)] * draws[0, 0].size


def _p_value(observed: float, predicted: Array) -> Figure:
    if np.isnan(observed) or np.isnan(predicted).any():
        raise ModelError("The statistic is NaN for the data or for some replicate. Give it a value for every data set.")
    tied = np.abs(predicted - observed) <= 1e-12 * abs(observed)
    beyond = np.where(tied, 0.5, predicted > observed)
    return Figure(float(beyond.mean()), max(error_of_average(beyond), 1.5 / beyond.size))


def _cells(draws: Array, *others: float) -> list[str]:
    low, middle, high = np.quantile(draws.astype(float), [0.05, 0.5, 0.95], method="inverted_cdf")
    style = rounding(max(abs(low), abs(high)), (high - low) / 4)

    def text(value: float) -> str:
        if draws.dtype.kind in "iu":
            return f"{value:.0f}"
        # Under a vague prior the interval is so wide that its rounding would show the data and the median as zero.
        return significant(value) if style.last > 0 and abs(value) < 10.0 ** (style.last + 1) else style.text(value)

    return [*map(text, others), text(middle), f"[{text(low)}, {text(high)}]"]
