"""The joint maximum of a surface, found without the optimiser that `check` is to judge."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.exact.surface import Surface

LEVEL = 1e-9


def find_summit(surface: Surface, covariance: Array) -> tuple[Array, str]:
    """The values at the maximum and its status, by a simplex search from the highest node of the quadrature."""
    from scipy.optimize import minimize

    free = np.flatnonzero([not axis.support.integer for axis in surface.axes])
    cov_factor = np.zeros((len(surface.axes), len(free)))
    widths = np.sqrt(np.diag(covariance))[free]
    correlation = covariance[np.ix_(free, free)] / np.outer(widths, widths)
    cov_factor[free] = widths[:, None] * np.linalg.cholesky(correlation + 1e-14 * np.eye(len(free)))

    def height(positions: Array) -> Array:
        return surface.height(np.clip(positions, *surface.limits))

    for size in (0.5, 0.01) if len(free) else ():  # a restart frees a simplex that has collapsed against a wall
        start = surface.summit
        simplex = size * np.vstack([np.zeros(len(free)), np.eye(len(free))])
        options = {"initial_simplex": simplex, "xatol": 1e-8, "fatol": np.inf, "maxfev": 600}
        with np.errstate(all="ignore"):
            minimize(
                lambda step, start: -height((start + cov_factor @ step)[None])[0],
                simplex[0],
                args=(start,),
                method="Nelder-Mead",
                options=options,
            )

    summit, top = surface.summit, surface.highest
    values, level = surface.values(summit[None])[0], LEVEL + 1e-13 * abs(top)
    status = "interior"
    for index in free.tolist():
        axis, unit = surface.axes[index], np.eye(len(summit))[index]
        if axis.linear:
            continue
        ends = np.where(unit, axis.limits[:, None], summit)
        at_ends = height(ends) >= top - level
        if at_ends.all() and height(np.where(unit, 0.0, summit)[None])[0] >= top - level:
            return values, "flat"
        if at_ends.any() and not axis.period:
            side = int(at_ends.argmax())
            values[index] = (axis.lower, axis.upper)[side]
            if top - height((ends[side] + (1 - 2 * side) * unit)[None])[0] > 1e-4:
                return values, "unbounded"
            status, cov_factor = "boundary", cov_factor * (1 - unit[:, None])
    steps = np.vstack([cov_factor.T, np.diag(np.abs(cov_factor).max(axis=1, initial=0))])
    steps = np.vstack([steps, -steps])
    steps = steps[steps.any(axis=1)]
    if (np.abs(height(summit + 0.05 * steps) - top) <= level / 100).any():
        return values, "flat"
    return values, "boundary" if np.isinf(height(summit + 1e-5 * steps)).any() else status
