"""From a model to its exact posterior."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.exact.conjugate import recognise
from mcmc_infer.exact.derived import Transformed
from mcmc_infer.exact.families import ClosedForm
from mcmc_infer.exact.marginal import Marginal
from mcmc_infer.exact.posterior import ExactPosterior
from mcmc_infer.exact.quadrature import Peak, Quadrature
from mcmc_infer.exact.regression import solve_regression
from mcmc_infer.exact.replayed import ReplayedDensity
from mcmc_infer.exact.scalars import Maximum, Scalars
from mcmc_infer.exact.tabulated import Tabulated
from mcmc_infer.explore.survey import survey
from mcmc_infer.model.matrix_transforms import Covariance
from mcmc_infer.model.model import Model
from mcmc_infer.support import Support
from mcmc_infer.target.acceleration import Accelerator
from mcmc_infer.target.target import Target

STARTS = 32
MOST_PEAKS = 12
MOST_SCALARS = 500


def exact_posterior(model: Model) -> ExactPosterior:
    """The posterior in closed form if the model is conjugate, and otherwise by quadrature.

    Quadrature takes one or two scalar parameters, or one scale beside coefficients that are normal given it. An
    improper posterior raises `ImproperPosteriorError`.
    """
    if not isinstance(model, Model):
        raise ModelError(f"exact_posterior takes a Model, not a {type(model).__name__}. For a fit, pass fit.model.")
    return solve(model)


def solve(model: Model, quadrature: bool = True) -> ExactPosterior:
    """As `exact_posterior`. Without `quadrature`, a model of no recognised form raises `ModelError`."""
    scalars, target, rng = Scalars(model), Target.of(model.space), np.random.default_rng(0)
    if target.dimension >= MOST_SCALARS:
        raise _too_many(target.dimension)
    matrix = _matrix_columns(scalars)
    one_simplex = matrix is None and len(model.shapes) == 1 and len(scalars.supports) == target.dimension + 1
    points = target.draw_starts(STARTS + (0 if matrix is None else 2 * target.dimension), rng)
    for name, parameter in model.parameters.items():
        if parameter.example.event_axes == 2 and not parameter.example.normalised:  # its starts may be all but singular
            points[:, model.space.spans[name]] = np.tanh(points[:, model.space.spans[name]] / 3)
    if model.jeffreys:
        model.jeffreys.check(target.constrain(points))
    starts = scalars.join(target.constrain(points))
    solution = recognise(scalars.log_density, scalars.supports, one_simplex, starts, matrix)
    if solution is None and (target.dimension > 2 or list(scalars.supports.values()) == [Support()] * 2):
        solution = solve_regression(scalars.log_density, scalars.supports, np.median(starts, axis=0))
    if solution:
        method, maximum = "conjugate", (solution.maximum, solution.status)
        if solution.joint is None and not all(isinstance(one, ClosedForm) for one in solution.marginals):
            method = "quadrature"
        return _assemble(method, scalars, solution.marginals, solution.log_integral, lambda: maximum, solution.joint)
    if target.dimension > 2 or any(parameter.example.event_axes == 2 for parameter in model.parameters.values()):
        raise _too_many(target.dimension)

    if not quadrature:
        raise ModelError("The posterior has no recognised form.")
    scalars.drop_last_simplex_elements()
    found = _integrate(scalars, _find_peaks(scalars, target, points, rng))
    return _assemble("quadrature", scalars, found.marginals.values(), found.log_integral, found.maximum)


def _matrix_columns(scalars: Scalars) -> Array | None:
    """Those of a covariance or precision matrix, if the model has one and beside it at most a mean."""
    model, columns = scalars.model, np.arange(len(scalars.supports))
    for name, parameter in model.parameters.items():
        if isinstance(parameter.transform, Covariance) and len(parameter.shape) == 2:
            labels = list(scalars.supports)
            matrix = np.array([labels.index(one) for one in model.coords.elements(name, parameter.shape)])
            others = [scalars.supports[labels[column]] for column in np.delete(columns, matrix)]
            if others in ([], [Support()] * parameter.shape[0]):
                return matrix.reshape(parameter.shape)
    return None


def _find_peaks(scalars: Scalars, target: Target, points: Array, rng: np.random.Generator) -> list[Peak]:
    points = points[:4][np.isfinite(target.log_density(points[:4]))]
    if len(points):
        target = Accelerator(scalars.model).equip(target, points, calls=0)
    search = survey(target, target.space.start_points(None, target.parametrisation, rng), rng)
    peaks = []
    for mode in search.modes[:MOST_PEAKS]:
        around = scalars.join(search.target.constrain(np.vstack([mode.point, mode.point + mode.cov_factor.T])))
        peaks.append(Peak(around[0], around[1:]))
    return peaks


def _integrate(scalars: Scalars, peaks: list[Peak]) -> Quadrature:
    density = ReplayedDensity(scalars, peaks[0].point)
    try:
        quadrature = Quadrature(density, scalars.supports, peaks)
    except ModelError:
        if not density.discredited:
            raise
    return Quadrature(density, scalars.supports, peaks) if density.discredited else quadrature


def _assemble(
    method: str,
    scalars: Scalars,
    found: Iterable[Marginal],
    log_integral: float,
    maximum: Callable[[], Maximum],
    joint: Callable[[Array], Any] | None = None,
) -> ExactPosterior:
    model, marginals = scalars.model, dict(zip(scalars.supports, found, strict=True))
    levels = np.array([0.5, 0.02, 0.3, 0.8, 0.99])
    few = len(marginals) <= 2
    points = np.column_stack([one.quantile(levels) for one in marginals.values()]) if few else maximum()[0][None]
    with np.errstate(all="ignore"):
        shapes = {name: value.shape[1:] for name, value in model.derive(scalars.constrain(points[:1])).items()}
        derived = _derived_marginals(scalars, marginals, points) if shapes and few else {}
    no_evidence, find_map = model.evidence_refusal(), partial(scalars.estimate, maximum)
    shapes, marginals = model.shapes | shapes, marginals | derived
    return ExactPosterior(
        method, shapes, marginals, log_integral, no_evidence, find_map, model.coords, joint, model.labels
    )


def _derived_marginals(scalars: Scalars, marginals: dict[str, Marginal], points: Array) -> dict[str, Marginal]:
    """The marginals of the derived scalars that are monotone in one parameter and ignore any other."""

    def along(index: int, held: Array, values: Array) -> dict[str, Array]:
        line = np.where(np.arange(len(held)) == index, values.reshape(-1, 1), held)
        derived = scalars.model.derive(scalars.constrain(line))
        return {name: value.astype(float) for name, value in derived.items() if value.ndim == 1}

    def function(name: str, index: int, values: Array) -> Array:
        return along(index, points[0], values)[name].reshape(values.shape) if values.size else values

    found: dict[str, Marginal] = {}
    for index, marginal in enumerate(marginals.values()):
        curve = marginal.curve if isinstance(marginal, ClosedForm) else marginal
        if not isinstance(curve, Tabulated) or curve.period:
            continue
        first, *others = (along(index, held, points[:, index]) for held in points)
        for name, values in first.items():
            if np.ptp(values) > 0 and all(np.array_equal(values, other[name]) for other in others):
                transformed = Transformed(curve, partial(function, name, index))
                if transformed.is_monotone:
                    found[name] = transformed
    return found


def _too_many(count: int) -> ModelError:
    return ModelError(
        f"There is no exact posterior for this model: it has {count} scalar parameters, and quadrature takes one or "
        "two. More must be normal given one scale, as in a linear regression of full rank, or have a conjugate form. "
        "Use sample(), and calibrate() to test the fit, or check a version with all but two parameters fixed."
    )
