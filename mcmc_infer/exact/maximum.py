"""The joint maximum of a surface, found without the optimiser that `check` is to judge."""

import numpy as np
import scipy

from mcmc_infer.arrays import Array
from mcmc_infer.exact.surface import Surface

LEVEL = 1e-9


def find_maximum(surface: Surface, covariance: Array) -> tuple[Array, str]:
    """The values at the maximum and its status, by Nelder and Mead (1965) from the quadrature's best node."""
    free = np.flatnonzero([not axis.support.integer for axis in surface.axes])
    cov_factor = np.zeros((len(surface.axes), len(free)))
    widths = np.sqrt(np.diag(covariance))[free]
    correlation = covariance[np.ix_(free, free)] / np.outer(widths, widths)
    cov_factor[free] = widths[:, None] * np.linalg.cholesky(correlation + 1e-14 * np.eye(len(free)))

    def log_pdf(positions: Array) -> Array:
        return surface.log_pdf(np.clip(positions, *surface.limits))

    for size in (0.5, 0.01) if len(free) else ():  # a restart frees a simplex that has collapsed at a bound
        start = surface.maximum
        simplex = size * np.vstack([np.zeros(len(free)), np.eye(len(free))])
        options = {"initial_simplex": simplex, "xatol": 1e-8, "fatol": np.inf, "maxfev": 600}
        with np.errstate(all="ignore"):
            scipy.optimize.minimize(
                lambda step, start: -log_pdf((start + cov_factor @ step)[None])[0],
                simplex[0],
                args=(start,),
                method="Nelder-Mead",
                options=options,
            )

    maximum, top = surface.maximum, surface.highest_log_pdf
    values, level = surface.values(maximum[None])[0], LEVEL + 1e-13 * abs(top)
    status = "interior"
    for index in free.tolist():
        axis, unit = surface.axes[index], np.eye(len(maximum))[index]
        if axis.linear:
            continue
        ends = np.where(unit, axis.limits[:, None], maximum)
        at_ends = log_pdf(ends) >= top - level
        if at_ends.all() and log_pdf(np.where(unit, 0.0, maximum)[None])[0] >= top - level:
            return values, "flat"
        if at_ends.any() and not axis.period:
            side = int(at_ends.argmax())
            values[index] = (axis.lower, axis.upper)[side]
            if top - log_pdf((ends[side] + (1 - 2 * side) * unit)[None])[0] > 1e-4:
                return values, "unbounded"
            status, cov_factor = "boundary", cov_factor * (1 - unit[:, None])
    steps = np.vstack([cov_factor.T, np.diag(np.abs(cov_factor).max(axis=1, initial=0))])
    steps = np.vstack([steps, -steps])
    steps = steps[steps.any(axis=1)]
    if (np.abs(log_pdf(maximum + 0.05 * steps) - top) <= level / 100).any():
        return values, "flat"
    return values, "boundary" if np.isinf(log_pdf(maximum + 1e-5 * steps)).any() else status
