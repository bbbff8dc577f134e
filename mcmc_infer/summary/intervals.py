"""Intervals for one quantity's draws from anywhere."""

import math
import numbers
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.summary.marginal import Marginal, check_prob
from mcmc_infer.support import Support


def equal_tail(draws: Any, prob: float = 0.9) -> tuple[float, float]:
    """The interval `(low, high)` that leaves `(1 - prob) / 2` of the draws on each side.

    `draws` are one quantity's, as a sequence or as `(chain, draw)`. Masked entries are left out.
    """
    prob = check_prob(prob)
    chains = _as_chains(draws)
    low, high = Marginal(chains, Support(integer=chains.dtype.kind != "f"), errors=False).equal_tail(prob)
    return low.value, high.value


def hpd(
    draws: Any, prob: float = 0.9, bounds: tuple[float | None, float | None] | None = None, period: float | None = None
) -> list[tuple[float, float]]:
    """The highest-posterior-density region: a sorted list of `(low, high)`, one for each mode that reaches into it.

    `draws` are one quantity's, as a sequence or as `(chain, draw)`. Keep them in the order in which they were made:
    their autocorrelation tells a mode from noise. Masked entries are left out.

    `bounds=(lower, upper)`, with None for an open side, lets an end lie on a bound where the density is high there.
    `period` makes the quantity periodic. An arc has low < high, and may pass the cut.
    """
    prob = check_prob(prob)
    chains = _as_chains(draws)
    pieces = Marginal(chains, _support(chains, bounds, period), errors=False).hpd(prob)
    return [(low.value, high.value) for low, high in pieces]


def _as_chains(draws: Any) -> Array:
    if set(getattr(draws, "dims", ())) == {"chain", "draw"}:
        draws = draws.transpose("chain", "draw")
    try:
        array = draws.compressed() if np.ma.is_masked(draws) else np.asarray(draws)
        if array.dtype.kind == "O":
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"The draws must be numbers, in chains of one length: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ModelError(f"The draws must be real numbers, not {array.dtype}.")
    if array.size == 0:
        raise ModelError("There are no draws: the array is empty.")
    shape = np.shape(draws)
    if len(shape) == 2 and shape[1] == 1:
        array = array.ravel()
    elif len(shape) not in (1, 2) or (len(shape) == 2 and shape[1] < 20 and shape[0] > 20 * shape[1]):
        raise ModelError(
            f"The draws have shape {shape}, but must be one quantity's, as (draw,) or (chain, draw). "
            "Pass one quantity at a time, such as draws[..., 0], or transpose them if the columns are chains."
        )
    check_finite(array, "The draws")
    return np.atleast_2d(array)


def check_finite(draws: Array, what: str) -> None:
    """Refuse NaN and infinite draws, naming the first."""
    finite = np.isfinite(draws)
    if not finite.all():
        where = [int(index) for index in np.unravel_index(finite.argmin(), draws.shape)]
        raise ModelError(
            f"{what} hold {draws.size - finite.sum()} NaN or infinite values, the first at {where}. "
            "Find what made them: leaving them out would change the posterior."
        )


def _support(chains: Array, bounds: Any, period: float | None) -> Support:
    try:
        lower, upper = (None, None) if bounds is None else bounds
        lower, upper = -math.inf if lower is None else float(lower), math.inf if upper is None else float(upper)
    except (TypeError, ValueError):
        raise ModelError(f"bounds must be (lower, upper), with None for an open side, not {bounds!r}.") from None
    if not lower < upper:
        raise ModelError(f"bounds must have lower < upper, not {bounds!r}.")
    least, most = chains.min(), chains.max()
    integer = chains.dtype.kind != "f"
    if period is None:
        if least < lower or most > upper:
            raise ModelError(f"The draws run from {least} to {most}, outside bounds={bounds!r}. Widen the bounds.")
        return Support(lower, upper, integer=integer)
    if not (isinstance(period, numbers.Real) and 0 < period < math.inf):
        raise ModelError(f"period must be a positive number, such as 2 * pi or 360, not {period!r}.")
    if math.isfinite(upper - lower) and not math.isclose(upper - lower, period, rel_tol=1e-6):
        raise ModelError(f"bounds={bounds!r} must span one period, {period}. Leave out the bounds, or fix them.")
    if not math.isfinite(lower):
        # The usual ranges start at a multiple of half the period.
        lower = upper - period if math.isfinite(upper) else math.floor(least / period) * period
        if bounds is None and most > lower + period:
            lower = lower + period / 2 if least >= lower + period / 2 else float(least)
    return Support(lower, lower + period, periodic=True, integer=integer)
