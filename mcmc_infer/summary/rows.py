"""The figures of the summary table, one row for each scalar."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmc_infer.summary.circular import nearest_turn
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.figure import Figure, Interval
from mcmc_infer.summary.marginal import Marginal
from mcmc_infer.support import Support


@dataclass(frozen=True)
class Row:
    """One scalar's summaries. `mcse` and `flags` are keyed by statistic, and laid out as that statistic is."""

    name: str
    mean: float
    sd: float
    median: float
    map: float | None
    equal_tail: tuple[float, float]
    hpd: list[tuple[float, float]]
    ess_bulk: float
    ess_tail: float
    rhat: float
    mcse: dict[str, Any]
    flags: dict[str, Any]
    support: Support
    problem: str | None = None
    """Why there are no diagnostics, or no figures at all."""


def _parts(interval: Interval, part: str) -> tuple[Any, Any]:
    return getattr(interval[0], part), getattr(interval[1], part)


def make_row(name: str, estimates: Estimates, prob: float, peak: float | None) -> Row:
    """Summarise one scalar, whose MAP is `peak`."""
    chains, support = np.ascontiguousarray(estimates.element(name), dtype=float), estimates.support(name)
    if chains.size and np.isfinite(chains).all():
        marginal = Marginal(chains, support)
        mean, sd, median = marginal.mean(), marginal.sd(with_error=False), marginal.quantile(0.5)
        tails, pieces, diagnostics = marginal.equal_tail(prob), marginal.hpd(prob), marginal.diagnostics()
        problem = "every draw is the same, so there is no ESS or R-hat." if marginal.constant else None
        if support.periodic and peak is not None:
            peak = float(nearest_turn(peak, mean.value, support.upper - support.lower))
    else:  # One derived quantity that failed must not hide the rest of the table.
        mean = sd = median = Figure(math.nan, math.nan)
        tails, pieces, diagnostics = (mean, mean), [(mean, mean)], (math.nan,) * 3
        problem = "some draws are NaN or infinite." if chains.size else "there are no draws."

    def laid_out(part: str) -> dict[str, Any]:
        points = {"mean": getattr(mean, part), "median": getattr(median, part)}
        return points | {"equal_tail": _parts(tails, part), "hpd": [_parts(piece, part) for piece in pieces]}

    bulk, tail, rhat = diagnostics
    return Row(
        name=name,
        sd=sd.value,
        map=peak,
        **laid_out("value"),
        ess_bulk=bulk,
        ess_tail=tail,
        rhat=rhat,
        mcse=laid_out("error"),
        flags=laid_out("flag"),
        support=support,
        problem=problem,
    )
