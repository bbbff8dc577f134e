"""MAP: the maximum of prior times likelihood in the user's own parameters, and what kind of maximum it is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.differences import central_points
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import Values
from mcmc_infer.optimize.climb import Objective, climb, measure_noise
from mcmc_infer.optimize.lockstep import Task, run, together
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.newton import Effort, clear_of
from mcmc_infer.optimize.status import FARTHEST_EDGE, FINE, RESHAPED, TIE, Edges, Status, classify, rounding
from mcmc_infer.target.target import Target

COARSE = Effort(tolerance=1e-3)
MOST_CANDIDATES = 8
ACCURACY = 1e-4  # in standard deviations
OVERFLOWING = 1e30  # a log density that only growth without limit can reach


@dataclass(frozen=True)
class MapEstimate:
    """The joint maximum of prior times likelihood.

    `status` is "interior"; "boundary", where it lies on a bound; "flat", where `values` is one of many equal
    points; or "unbounded", where the density grows without limit towards `values`, which is then no estimate.
    `derived` holds the derived quantities at that point.
    """

    values: dict[str, Any]
    status: Status
    log_density: float
    derived: dict[str, Any] = field(default_factory=dict)


@np.errstate(all="ignore")
def locate_maximum(model: Model, target: Target, peaks: Sequence[Mode]) -> MapEstimate:
    """The MAP estimate, from optimising without the Jacobian, starting at the densest of the posterior's `peaks`."""
    objective = Objective(target, jacobian=False)
    if len(peaks) > 1:
        heights = objective(np.array([peak.point for peak in peaks]))
        order = [index for index in np.argsort(-heights)[:MOST_CANDIDATES] if heights[index] >= heights.max() - 20]
        peaks = [peaks[index]._replace(log_density=heights[index]) for index in order]
    edges = Edges.around(objective, peaks[0], peaks[0])
    starts = [peaks[0]._replace(log_density=edges.centre), *peaks[1:]]
    if edges.centre > OVERFLOWING:
        return _in_user_terms(model, target, np.array([starts[0].point] * 2), "unbounded", np.inf)
    if edges.rising.any():
        point = edges.point(starts[0], edges.rising.argmax())
        return _in_user_terms(model, target, np.array([point, starts[0].point]), "unbounded", np.inf)
    if smooth := _smooth_maximum(objective, starts, edges):
        return _in_user_terms(model, target, np.array([smooth.point] * 2), "interior", smooth.log_density)
    start, top = max(zip(starts, climb(objective, starts, COARSE), strict=True), key=lambda pair: pair[1].log_density)
    point, status = classify(objective, start, _finish(objective, start, top))
    log_density = np.inf if status == "unbounded" else float(objective(point[None])[0])
    return _in_user_terms(model, target, np.array([point, start.point]), status, log_density)


def _smooth_maximum(objective: Objective, peaks: list[Mode], edges: Edges) -> Mode | None:
    """The usual case in a few batches: a maximum shaped like its peak, and higher than the `edges` of the first."""
    if objective.differentiable or objective.target.integer.any() or peaks[0].cov_factor.ndim == 1:
        return None
    tops = list(filter(None, run(together(map(_newton, peaks)), objective)))
    if len(tops) < len(peaks):
        return None
    best = int(np.argmax([top.log_density for top in tops]))
    close = edges.heights > edges.centre - FARTHEST_EDGE  # so short a move cannot raise an edge that lay far below
    edges = Edges.around(objective, peaks[best], tops[best], close | (best > 0))
    least = max(edges.heights.max(initial=-np.inf) + TIE, tops[best].log_density - TIE - rounding(edges.centre))
    return tops[best]._replace(log_density=edges.centre) if edges.centre > least and not edges.rising.any() else None


def _newton(peak: Mode) -> Task[Mode | None]:
    """Whole Newton steps from a peak, one batch each, or None once they meet a wall, a kink, a ridge or jitter.

    The log density returned is most of what the last step promises, for the caller to check.
    """
    point, value, cov_factor = peak
    size, rank = max(FINE.step, clear_of(rounding(value))), len(point)
    steps, (rows, columns) = size * cov_factor.T, np.triu_indices(rank, 1)
    curvature, previous, stale = np.eye(rank), 1.0, True
    for _ in range(FINE.iterations):
        corners = point + steps[rows] + steps[columns] if stale else np.empty((0, rank))
        found = yield np.vstack([point, central_points(point, steps), corners])
        if not (np.isfinite(found).all() and found[0] > value - TIE - rounding(value)):
            break
        value, (up, down, mixed) = found[0], np.split(found[1:] - found[0], [rank, 2 * rank])
        np.fill_diagonal(curvature, -(up + down) / size**2)
        if stale:
            curvature[rows, columns] = curvature[columns, rows] = (up[rows] + up[columns] - mixed) / size**2
        least, most = np.linalg.eigvalsh(curvature)[[0, -1]]
        if not 1 / RESHAPED**2 < least <= most < RESHAPED**2:
            break
        move = np.linalg.solve(curvature, (up - down) / (2 * size))
        point, length = point + cov_factor @ move, float(np.linalg.norm(move))
        if length**2 < ACCURACY * previous:  # the next step would shrink by as much again
            return Mode(point, value + 0.4 * move @ curvature @ move, cov_factor)
        previous, stale = length, length > least / RESHAPED
    return None


def _finish(objective: Objective, peak: Mode, top: Mode) -> Mode:
    """`top`, refined. It goes on where Newton steps stop short: on integer ridges, kinks and oblique boundaries."""
    integer = objective.target.integer
    if objective.differentiable:
        return climb(objective, [top], FINE)[0]
    # Jitter, as of an ODE solver, hides any further gain. So close by, smooth curvature cannot pass for it.
    close = top._replace(cov_factor=Effort().step * peak.cov_factor)
    if not integer.any() and measure_noise(objective, close, TIE + rounding(top.log_density)):
        return top
    (top,) = climb(objective, [top], FINE)
    for axis in np.flatnonzero(integer).tolist():
        top = _profile_integer(objective, peak, top, axis)
    return (
        _polish(objective, peak.cov_factor[:, ~integer], top)
        if not integer.all() and _has_kink(objective, peak, top)
        else top
    )


def _profile_integer(objective: Objective, peak: Mode, top: Mode, axis: int) -> Mode:
    """The maximum of the profile along an integer axis, by a pattern search."""
    stride = 1.0
    while stride >= 1:
        points = top.point + np.outer([stride, -stride], np.arange(len(top.point)) == axis)
        starts = [Mode(point, value, peak.cov_factor) for point, value in zip(points, objective(points), strict=True)]
        others = climb(objective, [start for start in starts if start.log_density > -np.inf], FINE)
        other = max(others, key=lambda other: other.log_density, default=top)
        top, stride = (other, 2 * stride) if other.log_density > top.log_density + TIE else (top, stride / 2)
    return top


def _polish(objective: Objective, cov_factor: Array, top: Mode) -> Mode:
    """`top`, refined by Nelder-Mead with the adaptive parameters of Gao and Han (2012). It needs no smoothness."""
    from scipy.optimize import minimize

    def loss(offset: Array, origin: Array) -> float:
        return -objective((origin + cov_factor @ offset)[None])[0]

    rank = cov_factor.shape[1]
    for size in (0.3, 0.01):
        options = {"initial_simplex": size * np.eye(rank + 1, rank, -1), "xatol": TIE, "fatol": TIE, "adaptive": True}
        options["maxfev"] = 400  # in many dimensions it converges too slowly to be waited for
        found = minimize(loss, np.zeros(rank), args=(top.point,), method="Nelder-Mead", options=options)
        top = Mode(top.point + cov_factor @ found.x, -float(found.fun), top.cov_factor)
    return top


def _has_kink(objective: Objective, peak: Mode, top: Mode) -> bool:
    """Whether the density falls from `top` faster than a smooth mode of the posterior's width would."""
    steps = 1e-4 * peak.cov_factor.T[~objective.target.integer]
    up, down = np.split(objective(central_points(top.point, steps)) - top.log_density, 2)
    return bool((up + down < -1e-5 - rounding(top.log_density)).any())


def _in_user_terms(model: Model, target: Target, points: Array, status: Status, log_density: float) -> MapEstimate:
    """The estimate from `points`: the maximum, then the posterior mode. A value all but on a bound is put on it."""
    values = {}
    for name, (top, peak) in target.constrain(points).items():
        for side in ("lower", "upper") if status in ("boundary", "unbounded") and top.dtype.kind == "f" else ():
            bound = np.reshape([getattr(support, side) for support in model.supports[name]], top.shape)
            top = np.where(np.abs(top - bound) < 1e-9 * np.abs(peak - bound), bound, top)
        values[name] = np.asarray(top)[None]
    return estimate_at(model, values, status, log_density)


def estimate_at(model: Model, values: Values, status: Status, log_density: float) -> MapEstimate:
    """The estimate at `values`, a batch of one point, with its derived quantities."""
    derived = {} if status == "unbounded" else model.derive(values)

    def single(batch: Values) -> dict[str, Any]:
        return {name: value[0].item() if value.ndim == 1 else value[0] for name, value in batch.items()}

    return MapEstimate(single(values), status, log_density, single(derived))
