"""Whether a model is still the one that made a fit's draws.

A function can read a closure, a global or an array that has changed since the run, and no hash sees all of those. So
the model is evaluated again at a few draws, and compared with what the fit stored for them.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array, farthest_points, from_columns
from mcmc_infer.errors import ModelError
from mcmc_infer.failures import tolerating_only
from mcmc_infer.model.functions import take
from mcmc_infer.model.model import Model
from mcmc_infer.model.noise import ROLES, ROUNDING
from mcmc_infer.model.prior_transform import UNIT_CUBE
from mcmc_infer.model.space import LIKELIHOOD, PRIOR, Values, describe_values
from mcmc_infer.run.record import Record
from mcmc_infer.summary.estimates import Estimates

DRAWS_COMPARED = 5
CANDIDATES, COLUMNS = 2000, 16  # the draws that those are chosen from, and the elements of a quantity that count
# A change of the log density this small moves no summary.
ABSOLUTE, RELATIVE = 1e-3, 1e-9
NOISE_PROBES, NOISE_MARGIN = 3, 20
REPEATS = 200  # of a derived quantity that differs, before it is known not to be random


class Match(NamedTuple):
    difference: str  # empty if the model matches
    calls: int  # of the likelihood


def changed(purpose: str, difference: str) -> ModelError:
    """The error for a function that no longer gives what it gave."""
    return ModelError(
        f"{purpose} needs the model that made the draws, but it has changed: {difference}. One of its functions reads "
        "a variable or an array that has been altered since. Restore that, or sample again. In a loop, bind the "
        "loop's variable as a default: lambda a, power=power: ..."
    )


def other_model(path: Path, reason: str, advice: str = "") -> ModelError:
    """The error for a file that this model did not make."""
    return ModelError(
        f"{path} belongs to another model or other data: {reason}. It is untouched. Use the model that made it, or "
        f"name another file.{advice}"
    )


def require_same_parameters(path: Path, model: Model, shapes: dict[str, Any], supports: dict[str, Any]) -> None:
    found = [(name, tuple(shape)) for name, shape in shapes.items()]
    if found != list(model.shapes.items()):
        there, here = (
            ", ".join(f"{name}{list(shape) or ''}" for name, shape in each) for each in (found, model.shapes.items())
        )
        raise other_model(path, f"its parameters are {there}, and this model's are {here}")
    for name in shapes:
        if not np.allclose(supports[name], model.supports[name], rtol=1e-11, atol=0):
            raise other_model(path, f"its prior allows other values of {name}")


def compare_with_draws(model: Model, posterior: Estimates, statistics: Values, record: Record) -> Match:
    """The first difference in the log prior, the log likelihood or a derived quantity."""
    if not statistics:
        return Match("", 0)
    draws, stored = spread_draws(posterior, statistics, record.parameters)
    values = {name: draws[name] for name in record.parameters}
    kept = {name: function for name, function in model.derived.items() if name in draws}
    try:
        if (transform := model.prior_transform) is not None and UNIT_CUBE in draws:
            if difference := compare_derived(
                lambda at: from_columns(transform(at[UNIT_CUBE]), model.shapes),
                {UNIT_CUBE: draws[UNIT_CUBE]},
                draws,
                "parameter",
            ):
                return Match(difference, 0)
            stored[:, PRIOR] = 0.0  # the same transform has the same density, and may have no inverse
        difference, calls = _compare_densities(model, values, stored, posterior, record.solver_error)
        difference = difference or compare_derived(
            lambda at: {name: function.arrays(at) for name, function in kept.items()}, values, draws
        )
    except Exception as error:
        return Match(f"at the draws it now raises {type(error).__name__} ({str(error).rstrip('. ')})", 0)
    return Match(difference, calls)


def spread_draws(posterior: Estimates, statistics: Values, parameters: list[str]) -> tuple[Values, Array]:
    """A few draws that lie far apart, off the bounds if possible, and their `(n, 2)` log prior and log likelihood.

    A change may show in one tail only, as that of a threshold does.
    """
    layout = statistics["log_prior"].shape
    count = layout[0] * layout[1]
    chain, draw = np.unravel_index(np.linspace(0, count - 1, min(count, CANDIDATES)).astype(int), layout)
    columns, at_bound = [], np.zeros(len(chain), dtype=bool)
    for name, array in posterior.real_draws.items():
        table = array.reshape(*layout, -1)
        elements = np.arange(table.shape[2])[:: 1 + table.shape[2] // COLUMNS]
        columns.append(table[chain[:, None], draw[:, None], elements].astype(float))
        if name in parameters and array.dtype.kind == "f":
            at_bound |= _is_at_bound(columns[-1], np.array([posterior.supports[name][index][:2] for index in elements]))
    with np.errstate(all="ignore"):
        points = np.hstack(columns)
        points = np.nan_to_num((points - points.mean(axis=0)) / points.std(axis=0), posinf=0, neginf=0)
    rows = farthest_points(points, DRAWS_COMPARED, np.where(at_bound & (not at_bound.all()), -1.0, np.inf))
    chosen = chain[rows], draw[rows]
    stored = np.stack([statistics[name][chosen] for name in ("log_prior", "log_likelihood")], axis=1)
    cube = {UNIT_CUBE: statistics[UNIT_CUBE]} if UNIT_CUBE in statistics else {}
    return {name: array[chosen] for name, array in (posterior.draws | cube).items()}, stored


def compare_derived(
    derive: Callable[[Values], Values], values: Values, stored: Values, kind: str = "derived quantity"
) -> str:
    """How `derive(values)` differs from `stored`, or "". A quantity that is random cannot be compared."""
    for name, now in derive(values).items():
        then = stored[name].astype(float)
        if now.shape != then.shape and not (np.isnan(now).all() and np.isnan(then).all()):
            return f"the {kind} {name!r} had the shape {then.shape[1:]}, and now has {now.shape[1:]}"
        size = np.abs(then[np.isfinite(then)]).max(initial=0)
        # The floor is for a result that is all rounding, such as a residual.
        same = now.shape != then.shape or np.isclose(now, then, rtol=1e-6, atol=1e-9 * size, equal_nan=True)
        if np.all(same):
            continue
        where = tuple(np.argwhere(np.logical_not(same))[0])
        point = take(values, slice(where[0], where[0] + 1))
        # Alone and in a batch, or twice running: if these differ, the function is random or all rounding.
        again = (derive(point)[name][0] for _ in range(REPEATS))
        if all(np.allclose(one, now[where[0]], rtol=1e-6, atol=1e-9 * size, equal_nan=True) for one in again):
            return _difference(take(point, 0), f"{kind} {name!r}", then[where], now[where])
    return ""


def compare_terms(
    evaluate: Callable[[Values], Array],
    points: Values,
    stored: Array,
    tolerance: Array | float = ABSOLUTE,
    excuse: Callable[[Array], Array] = lambda differs: differs,
) -> tuple[int, int, float] | None:
    """The row, column and present value of the first term that is not as `stored`, beyond the noise that it shows.

    `excuse` is told which terms differ, and returns those that count.
    """
    now = evaluate(points)
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.where(now == stored, 0, np.abs(now - stored)), nan=np.inf, posinf=np.inf)
        for row, column in np.argwhere(excuse(gaps > tolerance + RELATIVE * np.abs(np.nan_to_num(stored, neginf=0)))):
            nearby = np.abs(evaluate(_next_to(points, row))[:, column] - now[row, column])
            if gaps[row, column] > NOISE_MARGIN * np.fmax.reduce(nearby, initial=0.0):
                return row, column, now[row, column]
    return None


def _compare_densities(model: Model, values: Values, stored: Array, posterior: Estimates, solver_error: float) -> Match:
    tolerance, calls = ABSOLUTE + ROUNDING * model.vectorized * np.abs(stored), []
    tolerance[:, LIKELIHOOD if model.log_prior is None else slice(None)] += solver_error
    # A draw nearer to its bound than a float can show has lost the digits that fixed its density.
    at_bound = np.zeros(len(stored), dtype=bool)
    for name, value in values.items():
        if value.dtype.kind == "f":
            at_bound |= _is_at_bound(value.reshape(len(value), -1), np.array(posterior.supports[name])[:, :2])

    def evaluate(at: Values) -> Array:
        """Unlike `Model.log_terms`, this evaluates draws on a bound."""
        terms, used = model.space.evaluate_values(at)
        calls.append(used)
        with np.errstate(invalid="ignore"):
            terms[:, PRIOR] += 0.0 if model.prior_transform else model.log_prior_of(at)
        return terms[:, :2]

    def excuse(differs: Array) -> Array:
        differs[at_bound, PRIOR] = False
        if not differs[:, LIKELIHOOD].all():
            differs[at_bound, LIKELIHOOD] = False
        if solver_error and differs[:, LIKELIHOOD].mean() < 0.5:  # a rough solver is bounded only on average
            differs[:, LIKELIHOOD] = False
        return differs

    if not (found := compare_terms(evaluate, values, stored, tolerance, excuse)):
        return Match("", sum(calls))
    row, column, now = found
    if np.isnan(now):
        with tolerating_only():  # if an exception made the NaN, it says more
            evaluate(take(values, [row]))
    rough = " (or its ODE solver is too rough: lower rtol and atol)" if solver_error and column != PRIOR else ""
    return Match(_difference(take(values, row), ROLES[column], stored[row, column], now) + rough, sum(calls))


def _next_to(values: Values, row: int) -> Values:
    """Points a few floats from one draw, towards the others. They show how much of the density there is noise."""
    rng, nearby = np.random.default_rng(0), take(values, [row] * NOISE_PROBES)
    for name, value in nearby.items():
        if value.dtype.kind == "f":
            step = np.abs(np.spacing(value)) * np.sign(values[name].mean(axis=0) - value)
            nearby[name] = value + step * rng.integers(1, 9, value.shape)
    return nearby


def _is_at_bound(elements: Array, bounds: Array) -> Array:
    return np.any(np.isclose(elements[..., None], bounds, rtol=1e-11, atol=1e-300), axis=(1, 2))


def _difference(place: Values, part: str, then: float, now: float) -> str:
    return f"at {describe_values(place)} the {part} was {then:.10g}, and is now {now:.10g}"
