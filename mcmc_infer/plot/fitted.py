"""The draws of a curve, from a model's likelihood or from a function of its parameters, beside the data."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, flatten, layout
from mcmc_infer.distributions import units
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import find_name, take
from mcmc_infer.model.likelihood import Observations
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import Values
from mcmc_infer.plot.arguments import numbers, require
from mcmc_infer.plot.function import CurveFunction, in_unit
from mcmc_infer.run.fit import Fit
from mcmc_infer.summary.circular import circular_mean, nearest_turn
from mcmc_infer.tex import Label, Part
from mcmc_infer.workflow.prediction import Prediction, predict

DRAWS, FUNCTION_DRAWS, VALUES = 4000, 1000, 4_000_000
NODES, TRIED = 120, 4  # points between the observations, and the draws at which adding them is tried
MOST_FOR_SMOOTH_CURVE = 1000  # observations, above which they are as fine as any grid
MOST_BATCHES = 8
INDEX = Label.read("observation")
Drawn = tuple[Array, Array, Array | None]  # points, with the means and the new data there


@dataclass
class Curves:
    """`means` and `replicates` are `(draw, point)`, at the sorted points `at`.

    The `data` lie at `places`, and `columns` says which of the points is each one's.
    """

    kind: str
    xlabel: str
    ylabel: str
    at: Array
    means: Array
    replicates: Array | None
    places: Array
    data: Array | None
    errors: Array | None
    groups: list[str] = field(default_factory=list)
    integer: bool = False

    def __post_init__(self) -> None:
        order = np.argsort(self.at, kind="stable")[: np.isfinite(self.at).sum()]
        ranks = np.full(len(self.at), -1)
        ranks[order] = np.arange(len(order))
        on_grid = len(self.at) != len(self.places)
        self.at, self.means = self.at[order], self.means[:, order]
        self.replicates = None if self.replicates is None else self.replicates[:, order]
        self.columns = np.searchsorted(self.at, self.places) if on_grid else ranks


def as_prediction(source: Any, draws: int | None = None, most: int = DRAWS) -> Prediction:
    require(source, (Fit, Model, Prediction), "a fit, a model or a prediction")
    if isinstance(source, Prediction):
        return source
    # `predict` checks a model that is there.
    model = source if isinstance(source, Model) else source.model or source.require_model("A figure of predictions")
    return predict(source, draws=draws or _affordable(sum(data.size for data in model.data.values()), most), seed=0)


def columns(draws: Array) -> Array:
    return draws.reshape(draws.shape[0] * draws.shape[1], -1).astype(float, copy=False)


def named(source: Fit | Model | Prediction, name: str, unit: Any = None) -> str:
    """The label of an input or a data set. Without one, its name and any unit that it has."""
    if isinstance(source, Prediction):
        return named(source.fit or source.model, name, source.model.units.get(name, unit))
    label = source.labels.show(name)
    return label if isinstance(label, Label) or unit is None else Label((Part(name),), (Part(str(unit)),))


def from_likelihood(source: Any, x: Any, y: Any, yerr: Any, name: str | None, draws: int | None) -> Curves:
    """The mean of the observations at each draw, and new data."""
    model = source if isinstance(source, Model) else source.model
    if model is None or not isinstance(model.likelihood, Observations):
        cause = "A fit from a file has no model" if model is None else "This model has no likelihood= to give a curve"
        mend = "Use load(path, model), or pass" if model is None else "Pass"
        raise ModelError(f"{cause}. {mend} one, as in curve(fit, x, y, yerr, function=lambda a, b, x: a + b * x).")
    prediction = as_prediction(source, draws, DRAWS if yerr is None else FUNCTION_DRAWS)
    name, inputs = _data_set(name, prediction.draws), prediction.inputs
    shape, support = prediction.draws[name].shape[2:], prediction.supports[name][0]
    x = _only_input(inputs, shape, model, y, yerr) if x is None else x
    inputs = inputs if prediction.at_new_inputs else _inputs(model, inputs, x, y, yerr)
    key, values = _read(x, inputs, "x")
    places, groups = _places(values, shape), _groups(prediction.model, key)
    ylabel = named(prediction, y if isinstance(y, str) else name)
    if y is None and prediction.recorded.get(name) is prediction.draws[name]:
        y = prediction.observed[name]
    data, errors = _observations(y, yerr, inputs, shape, model.units[name])
    drawn: Drawn = places, columns(prediction.expected.draws[name]), columns(prediction.draws[name])
    if source is not prediction and key in prediction.inputs and len(shape) == 1 and not (support.periodic or groups):
        drawn = _predict_between(prediction, name, key, places, errors is None) or drawn
    xlabel = INDEX if x is None else named(prediction, key, units.split(values)[1])
    found = Curves(prediction.kind, xlabel, ylabel, *drawn, places, data, errors)
    found.groups, found.integer = groups, support.integer
    if support.periodic:  # everything goes within half a turn of the curve, which does not jump at the cut
        period = support.period
        centres = np.unwrap([circular_mean(one, support) for one in found.means.T], period=period)
        found.means, found.replicates = (nearest_turn(one, centres, period) for one in (found.means, found.replicates))
        found.data = None if data is None else nearest_turn(data, np.interp(places, found.at, centres), period)
    return found


def from_function(source: Any, function: Any, x: Any, y: Any, yerr: Any, name: str | None, draws: int | None) -> Curves:
    """The function's value at each draw, or the draws of the quantity that it names."""
    require(source, (Fit, Model), "a fit or a model when it is given a function")
    model, prior = (source, True) if isinstance(source, Model) else (source.model, False)
    inputs = {} if model is None else _inputs(model, model.constants_for(function), x, y, yerr)
    if observed := y is None and (source.data if prior else source.observed_data):
        ykey = _data_set(name, observed)
        y, unit = observed[ykey], None if model is None else model.units.get(ykey)
    else:
        ykey, values = _read(y, inputs, "y")
        unit = units.split(values)[1]
    count = draws or _affordable(np.size(x if y is None else y), FUNCTION_DRAWS)
    parameters = list(source.shapes) if prior else source.parameter_names
    call = CurveFunction(function, _draws(source, count), parameters, inputs, unit)
    if x is None and call.free:
        raise ModelError(f"The function asks for {call.free!r}, which is no quantity or input. Give its values as x=.")
    if x is None:
        x = _only_input({key: inputs[key] for key in call.inputs or inputs}, call(count=1).shape[1:], model, y, yerr)
    xkey, given = _read(x, inputs, "x")
    call.along(xkey or "x", given)
    first, xunit = call(given, TRIED), units.split(given)[1]
    at = places = _places(given, first.shape[1:])
    y = None if observed and np.shape(y) != first.shape[1:] else y  # the model's data do not lie at this x
    data, errors = _observations(y, yerr, inputs, first.shape[1:], call.unit)
    groups = _groups(model, xkey)
    if call.free and not groups and first.ndim == 2 and (grid := _grid(places)) is not None:
        fine = np.union1d(grid, places)
        if _unchanged(first, lambda: call(units.attach(fine, xunit), TRIED)[:, np.searchsorted(fine, places)]):
            at, given = fine, units.attach(fine, xunit)
    means = call(given).reshape(-1, len(at))
    if not (finite := np.isfinite(means[:, np.isin(at, places)]).all(axis=1)).all():
        raise ModelError(f"The function is NaN or infinite at {(~finite).sum()} of {len(means)} draws. Mend it there.")
    xlabel = INDEX if x is None else named(source, xkey or call.free, xunit)
    ylabel = named(source, ykey or (function if isinstance(function, str) else ""), call.unit)
    return Curves("prior" if prior else "posterior", xlabel, ylabel, at, means, None, places, data, errors, groups)


def _affordable(observations: int, most: int) -> int:
    return int(np.clip(VALUES // max(observations, 1), 100, most))


def _draws(source: Fit | Model, count: int) -> Values:
    if isinstance(source, Model):
        values = source.draw_prior(count, np.random.default_rng(0))
        return values | source.derive(values)
    if not (total := int(np.prod(layout(source.draws)))):
        raise ModelError(f"A curve needs draws, and this run made none: {source.record.shortfall}.")
    return take(flatten(source.draws), np.linspace(0, total - 1, min(count, total)).astype(int))


def _data_set(name: str | None, sets: Mapping[str, Any]) -> str:
    if name is None and len(sets) > 1:
        raise ModelError(f"Choose a data set with name=: {', '.join(sets)}.")
    return find_name(name or next(iter(sets)), sets, "name= asks for the data set")


def _inputs(model: Model, known: dict[str, Any], *arguments: Any) -> dict[str, Any]:
    """The `known` inputs, and any other column of a data frame that an argument names."""
    table = model.definition["inputs"]
    return {name: table[name] for name in arguments if isinstance(name, str) and name in table} | known


def _only_input(inputs: Mapping[str, Any], shape: tuple[int, ...], model: Model | None, *others: Any) -> str | None:
    taken = [name for name in others if isinstance(name, str)]
    fitting = [key for key, value in inputs.items() if key not in taken and _is_vector(value, shape)]
    fitting = [key for key in fitting if not _groups(model, key)] or fitting
    if len(fitting) > 1:
        raise ModelError(f"Say which input goes along the axis, as in x={fitting[0]!r}: {', '.join(fitting)}.")
    return fitting[0] if fitting else None


def _groups(model: Model | None, key: str) -> list[str]:
    return model.coords.axes[key].texts if model is not None and key in model.factors else []


def _read(given: Any, inputs: Mapping[str, Any], argument: str) -> tuple[str, Any]:
    """The name of the input that an argument asks for, if it does, and its values."""
    if not isinstance(given, str):
        return "", given
    key = find_name(given, inputs, f"{argument}= asks for the input")
    return key, inputs[key]


def _is_vector(value: Any, shape: tuple[int, ...]) -> bool:
    plain = units.split(value)[0]
    return np.shape(plain) == shape and np.asarray(plain).dtype.kind in "fiub"


def _places(x: Any, shape: tuple[int, ...]) -> Array:
    if x is None:
        return np.arange(np.prod(shape), dtype=float)
    if not _is_vector(x, shape):
        raise ModelError(f"x must hold one number for each prediction, in shape {shape}, or name such an input.")
    return numbers(units.split(x)[0], "x").ravel()


def _observations(y: Any, yerr: Any, inputs: Mapping[str, Any], shape: tuple[int, ...], unit: Any) -> tuple[Any, Any]:
    """The data in one row, and their errors below and above in two. Either may be None."""
    if y is None:
        if yerr is not None:
            raise ModelError("yerr needs the observations. Pass them as y=.")
        return None, None
    data = numbers(in_unit(_read(y, inputs, "y")[1], unit, "y"), "y")
    if data.shape != shape:
        raise ModelError(f"y has the shape {data.shape}, but the curve has {shape}.")
    if yerr is None:
        return data.ravel(), None
    errors = numbers(in_unit(_read(yerr, inputs, "yerr")[1], unit, "yerr", 1), "yerr")
    if errors.shape not in ((), shape, (2, *shape)) or (errors < 0).any():
        raise ModelError(f"yerr must be a number, or have the shape {shape} or {(2, *shape)}, with none negative.")
    return data.ravel(), np.broadcast_to(errors, (2, *shape)).reshape(2, -1)


def _grid(x: Array) -> Array | None:
    """Points among the observations. They are lopsided, so that they upset a function that centres x."""
    if len(x) > MOST_FOR_SMOOTH_CURVE or not np.isfinite(x).all() or not np.ptp(x):
        return None
    shares = np.linspace(0, 1, NODES) ** 1.05
    return np.concatenate([x.min() + np.ptp(x) * shares[:-1], np.quantile(x, shares[1::2])])


def _unchanged(before: Array, after: Callable[[], Array]) -> bool:
    """Whether a finer grid leaves the curve as it was at the observations."""
    try:
        return bool((np.abs(after() - before) <= 0.01 * before.std(axis=0) + 1e-12 * np.abs(before)).all())
    except Exception:  # the function holds other arrays of the data's length, or uses x as an index
        return False


def _predict_between(fitted: Prediction, name: str, key: str, x: Array, new_data: bool) -> Drawn | None:
    """Predictions between the observations too, unless adding those changes what is predicted at the observations."""
    if (grid := _grid(x)) is None:
        return None
    before, unit = columns(fitted.expected.draws[name]), units.split(fitted.inputs[key])[1]

    @functools.cache
    def predicted(*at: float) -> tuple[Array, Array]:
        inputs = {key: units.attach(np.array(at), unit)}
        fine = Prediction(fitted.model, fitted.fit, fitted.parameters, inputs, np.random.default_rng(0))
        return columns(fine.expected.draws[name]), columns(fine.draws[name])

    at = np.concatenate([grid, x])  # the grid goes first, which upsets a likelihood that runs along x
    if _unchanged(before, lambda: predicted(*at)[0][:, len(grid) :]):
        return at, *predicted(*at)
    # Errors of the data's length hold x to that length. The mean can still be had, if it depends on x alone.
    rows = np.arange(len(x))[::-1] // 2
    if new_data or len(x) > NODES or not _unchanged(before[:, rows], lambda: predicted(*x[rows])[0]):
        return None
    batches = np.quantile(grid, np.linspace(0, 1, min(-(-NODES // len(x)), MOST_BATCHES) * len(x))).reshape(-1, len(x))
    return np.append(batches, x), np.hstack([*(predicted(*batch)[0] for batch in batches), before]), None
