"""A first warp of each axis, read off a slice through the peak.

A few hundred weighted draws say little about a tail, and a slice shows it directly.
"""

from dataclasses import replace

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.samplers.learning.flow import KNOTS, accumulate_from_middle
from mcmc_infer.samplers.learning.proposal import Proposal
from mcmc_infer.special import normal_levels
from mcmc_infer.target.target import Target

STOPS = np.array([1.0, 2.0, 3.2, 5.0, 9.0, 20.0, 60.0])  # standard deviations from the peak
GRID = np.sinh(np.linspace(-40, 40, 2401))
NEARLY_NORMAL = 0.2  # how far the signed root of the deviance may stray, two standard deviations out


def warp_by_slices(target: Target, peak: Mode, laplace: Proposal) -> Proposal | None:
    """Laplace's approximation with each plainly skewed axis warped, or None where there is none."""
    widths, dimension = peak.widths, target.dimension
    cov_factor = laplace.body.factors[0]
    lines = (cov_factor / widths[:, None]) @ cov_factor.T  # on which the other axes take their most likely values

    def roots(stops: Array, axes: Array) -> Array:
        offsets = np.concatenate([-stops[::-1], stops])
        values = target.log_density((peak.point + offsets[:, None] * lines[axes, None]).reshape(-1, dimension))
        return np.sqrt(2 * np.maximum(peak.log_density - values.reshape(len(axes), -1), 0))

    middle = roots(STOPS[1:2], np.arange(dimension))
    # A slice that falls fast on both sides has only left a curved ridge, and says nothing of the marginal.
    axes = np.flatnonzero(
        (np.abs(middle - 2).max(axis=1) > NEARLY_NORMAL) & (middle.min(axis=1) < 2.5) & (~target.integer | (widths > 2))
    )
    if not len(axes):
        return None
    knots = (
        np.array([_knots(row) for row in roots(STOPS, axes)]) * widths[axes, None, None] + peak.point[axes, None, None]
    )
    distinct = (np.diff(knots, axis=2) > 0).all(axis=(1, 2))
    means = laplace.body.means.copy()
    means[0, axes] = knots[:, 0, len(KNOTS) // 2]
    flow = replace(laplace.flow, warped=axes[distinct], knots=knots[distinct])
    return replace(laplace, flow=flow, body=replace(laplace.body, means=means))


def _knots(roots: Array) -> Array:
    """The slice's quantiles at the knots' normal scores, in standard deviations from the peak."""
    density = np.zeros(len(GRID))
    for side, own in ((GRID <= 0, roots[: len(STOPS)][::-1]), (GRID >= 0, roots[len(STOPS) :])):
        walled = np.isinf(np.maximum.accumulate(own))
        open_roots = np.concatenate([[0.0], np.maximum.accumulate(own)[~walled]])
        distance = np.abs(GRID[side])
        density[side] = np.exp(-0.5 * np.interp(distance, np.append(0.0, STOPS[~walled]), open_roots) ** 2)
        if not walled.any():  # a power law goes on beyond the last stop
            power = 0.5 * np.diff(open_roots[-2:] ** 2) / np.log(STOPS[-1] / STOPS[-2])
            density[side] *= np.maximum(distance / STOPS[-1], 1) ** -np.maximum(power, 1.3)
        else:  # somewhere between two stops
            wall = np.append(0.0, STOPS)[walled.argmax() : walled.argmax() + 2]
            density[side] *= np.interp(distance, wall * [1, 1 if wall[0] else 0.3], [1, 0])
    mass = np.cumsum(np.append(0.0, (density[1:] + density[:-1]) * np.diff(GRID)))
    quantiles = np.interp(normal_levels(KNOTS[1:-1]), mass / mass[-1], GRID)
    half, slopes = len(quantiles) // 2, np.maximum(np.diff(quantiles) / np.diff(KNOTS[1:-1]), 0.03)
    rises = np.concatenate([slopes[:1], slopes, slopes[-1:]]) * np.diff(KNOTS)
    return quantiles[half] + np.array([KNOTS, accumulate_from_middle(rises)])
