"""Giving a model's ODE solvers more accuracy or more time, where the posterior's mass shows that they need it."""

from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from typing import Any, TypeVar

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.solver_settings import DEFAULT_SETTINGS, SolverSettings
from mcmc_infer.model.model import Model
from mcmc_infer.model.solvers import SolverError, SolverLimitError, call_with
from mcmc_infer.model.space import Evaluation, Values, total
from mcmc_infer.target.target import Target
from mcmc_infer.target.verification import spaced

Result = TypeVar("Result")

TIGHTENING, TIGHTEST = 1e-3, 1e-9  # of the user's tolerances: at each turn, and in all
LONGER, MOST_EVALUATIONS = 30, 3_000_000
# Of the log density, in root mean square. An error of this spread moves a mean by at most as many posterior sds.
ACCURACY = 0.05
CHECKED_POINTS = 6


class RoughSolverError(Exception):
    """The density is not accurate where the posterior has its mass. Its argument is the settings that would do."""


def refining(attempt: Callable[[SolverSettings], Result], settings: SolverSettings) -> Result:
    """The result of the first attempt whose solvers are good enough, each under more generous settings."""
    while True:
        try:
            return attempt(settings)
        except RoughSolverError as error:
            (settings,) = error.args
        except SolverLimitError:
            if settings.max_evaluations >= MOST_EVALUATIONS:
                raise
            settings = settings._replace(max_evaluations=settings.max_evaluations * LONGER)


def with_solver_settings(model: Model, settings: SolverSettings) -> Model:
    """The same model, whose functions solve their ODEs under `settings`."""
    if settings == DEFAULT_SETTINGS:
        return model

    def bind(function: Any) -> Any:
        if isinstance(function, Mapping):
            return {name: bind(part) for name, part in function.items()}
        return function and update_wrapper(partial(call_with, settings, function), function, updated=())

    given = model.definition
    if model.source is None:
        return Model(
            **given | {name: bind(given[name]) for name in ("likelihood", "log_likelihood", "log_prior", "derived")}
        )
    constructor, given = model.source
    functions = given.keys() & {"log_density", "log_likelihood", "derived"}
    return getattr(Model, constructor)(
        **given | {name: bind(given[name]) for name in functions} | {"labels": model.labels}
    )


def require_accuracy(model: Model, target: Target, settings: SolverSettings, points: Array) -> None:
    """Raise `RoughSolverError` if tighter tolerances change the density at some of the `(n, d)` typical points."""
    watches = [part.function.solver_watch for part in (model.likelihood, model.log_prior) if part and part.function]
    if any(watch.solves_ode is None for watch in watches):  # a resumed run may have made all its calls on workers
        model.space.evaluate(points[:1], target.parametrisation)
    if not any(watch.solves_ode for watch in watches):
        return
    points = spaced(points, CHECKED_POINTS)

    def log_density(tightening: float) -> Array:
        target.ledger.reserve(len(points))
        task = partial(_evaluate_under, SolverSettings(tightening, settings.max_evaluations * LONGER))
        evaluation = target.plain.share(task, target.constrain(points))
        target.ledger.calls += evaluation.calls
        return total(evaluation.terms)

    tightening, rough = settings.tightening, log_density(settings.tightening)
    while (gap := _gap(rough, rough := log_density(tightening * TIGHTENING))) > ACCURACY:
        if tightening < 2 * TIGHTEST:
            raise SolverError(
                f"The ODE solver is too rough, even at {tightening:g} times its rtol and atol: tighter tolerances "
                f"change the log density by {gap:.2g}, as at {target.describe(points[0])}. Solve separately between "
                "any jumps in the rates, or shorten the span if the system is chaotic."
            )
        tightening *= TIGHTENING
    if tightening < settings.tightening:
        raise RoughSolverError(settings._replace(tightening=tightening))


def _gap(rough: Array, accurate: Array) -> float:
    known = np.isfinite(rough) & np.isfinite(accurate)
    gaps = np.maximum(np.abs(rough[known] - accurate[known]) - 1e-9 * np.abs(accurate[known]), 0)
    return float(np.sqrt(np.mean(gaps**2))) if known.any() else 0.0


def _evaluate_under(settings: SolverSettings, space: Any, values: Values) -> Evaluation:
    return call_with(settings, space.evaluate_values, values)
