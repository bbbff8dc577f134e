"""Every summary of one scalar quantity, each with its Monte Carlo error, from one sort of its draws."""

import math
import numbers
from functools import cached_property

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.summary.autocorrelation import error_of_average
from mcmc_infer.summary.circular import circular_mean, unwrap
from mcmc_infer.summary.diagnostics import diagnose_one, error_of_mean, standardise
from mcmc_infer.summary.discrete import discrete_region, has_few_values, lattice_step, trim
from mcmc_infer.summary.figure import Figure, Flag, Interval
from mcmc_infer.summary.ranks import Ranking, rank
from mcmc_infer.summary.region import continuous_region
from mcmc_infer.summary.tails import missing_moment
from mcmc_infer.summary.valleys import Quantiles, ess_for_shape
from mcmc_infer.support import Support


def check_prob(prob: float) -> float:
    """`prob` as a float, if it is a probability that an interval can hold."""
    if isinstance(prob, numbers.Real) and 0 < prob < 1:
        return float(prob)
    percent = isinstance(prob, numbers.Real) and 1 < prob < 100
    fix = f"For {prob:g}%, write prob={prob / 100:g}." if percent else "For 90%, write prob=0.9."
    raise ModelError(f"prob must be a number strictly between 0 and 1, not {prob!r}. {fix}")


class Marginal:
    """One quantity's finite draws `(chain, draw)`. Periodic ones are laid out around their circular mean.

    Errors and flags cost more than the figures do: with `errors=False` they are not to be read.
    """

    def __init__(self, chains: Array, support: Support, errors: bool = True) -> None:
        self.support, self.errors = support, errors
        self.chains = unwrap(np.ascontiguousarray(chains, dtype=float), support)

    @cached_property
    def _ranking(self) -> Ranking:
        return rank(self.chains)

    @cached_property
    def _sorted(self) -> Array:
        return self._ranking.values if self.errors else np.sort(self.chains, axis=None)

    @cached_property
    def _ess(self) -> float:
        return ess_for_shape(self._ranking, self.chains.shape)

    @cached_property
    def _step(self) -> float:
        return lattice_step(self._ranking, self.support.integer)

    @cached_property
    def _quantiles(self) -> Quantiles:
        return Quantiles(self._ranking, self._ess, self._step)

    @cached_property
    def _standardised(self) -> tuple[Array, float, float]:
        return standardise(self.chains)

    @cached_property
    def _missing_moment(self) -> Flag | None:
        if not self.errors or self.constant:
            return None
        return missing_moment(self._ranking.values, self.support, self._ess, lambda: self._quantiles.valleys)

    @cached_property
    def _directions(self) -> tuple[float, Array, Array, float]:
        """The circular mean, the cosines and sines of the angles from it, and the length of a radian."""
        centre = circular_mean(self.chains, self.support)
        radian = self.support.period / math.tau
        angles = (self.chains - centre) / radian
        return centre, np.cos(angles), np.sin(angles), radian

    @property
    def constant(self) -> bool:
        """Whether every draw is the same."""
        return len(self._ranking.edges) == 2

    def diagnostics(self) -> tuple[float, float, float]:
        """Bulk ESS, tail ESS and R-hat."""
        return diagnose_one(self.chains, self._ranking)

    def mean(self) -> Figure:
        """The mean, or the circular mean."""
        if self.support.periodic and not self.constant:
            centre, cosines, sines, radian = self._directions
            length, (deviations, _, sd) = max(float(cosines.mean()), 1e-300), standardise(sines)
            error = min(error_of_mean(deviations, sd) / length, math.pi / 2)
            undirected = error > 0.25 or length < 4 * error_of_average(cosines)
            return Figure(centre, radian * error, "no direction" if undirected else None)
        deviations, mean, sd = self._standardised
        return Figure(mean, error_of_mean(deviations, sd) if self.errors else math.nan, self._missing_moment)

    def sd(self, with_error: bool = True) -> Figure:
        """The standard deviation. For a periodic quantity, that of the draws laid out around their circular mean."""
        deviations, _, sd = self._standardised
        error = sd * error_of_average(deviations**2) / 2 if with_error and self.errors else math.nan
        return Figure(sd, error, self._missing_moment and "no variance")

    def quantile(self, prob: float) -> Figure:
        """The point with `prob` of the draws below it. That of an integer is one of the values drawn."""
        values = self._sorted
        size = len(values)
        if self.support.integer:
            value = float(values[max(math.ceil(prob * size - 1e-9) - 1, 0)])
        else:
            value = _interpolate(values, prob)
        if not self.errors:
            return Figure(value, math.nan)
        # The error of the share of draws below the point, carried back through the quantile function.
        below = self.chains <= value if value < values[-1] else self.chains < value
        periodic = self.support.periodic and not self.constant
        share = self._cdf_error_on_circle(below) if periodic else error_of_average(below)
        if not share > 0:
            return Figure(value, share)
        points = [_interpolate(values, prob + sds * share) for sds in (-4, -2, 0, 2, 4)]
        steps = np.diff(points)
        if self.support.integer:
            return Figure(value, max(steps[1], steps[2]) / 2)
        if steps.max() > 4 * steps.min() and self._near_valley(prob, 4 * share):
            return Figure(value, max(points[2] - points[0], points[4] - points[2]) / 2, "gap")
        span = min(prob + 2 * share, 1) - max(prob - 2 * share, 0)
        return Figure(value, (points[3] - points[1]) * share / span, self.mean().flag if periodic else None)

    def _near_valley(self, prob: float, margin: float) -> bool:
        return any(abs(valley / self.chains.size - prob) < margin for valley in self._quantiles.valleys)

    def _cdf_error_on_circle(self, below: Array) -> float:
        """Shares are counted from the point opposite the mean, which has an error of its own."""
        _, cosines, sines, _ = self._directions
        per_radian = float((cosines < -math.cos(math.pi / 8)).mean()) / (math.pi / 4)
        return error_of_average(below - sines * min(per_radian / max(float(cosines.mean()), 1e-300), 1e3))

    def equal_tail(self, prob: float) -> Interval:
        """The interval that leaves (1 - prob) / 2 on each side."""
        return self.quantile((1 - prob) / 2), self.quantile((1 + prob) / 2)

    def hpd(self, prob: float) -> list[Interval]:
        """The pieces of the highest-density region, in order."""
        values = self._ranking.values
        if self.constant:
            return [(Figure(float(values[0]), 0.0),) * 2]
        if self.support.periodic:
            return self._arcs(prob)
        if has_few_values(self._ranking, prob, self._step):
            return discrete_region(self._ranking, prob, self._step, self._ess)
        pieces = continuous_region(self._quantiles, prob, self.support, self._error_of_sum if self.errors else None)
        return trim(pieces, values, prob) if self._step else pieces

    def _error_of_sum(self, by_rank: Array) -> float:
        return len(by_rank) * error_of_average(self._ranking.in_chain_order(by_rank, self.chains.shape))

    def _arcs(self, prob: float) -> list[Interval]:
        """Cut the circle where it is emptiest, and find the region on that line."""
        lower, upper = self.support[:2]
        period, values = upper - lower, self._ranking.values
        two_turns = Quantiles(rank(np.concatenate([values, values + period])), 2 * self._ess, self._step)
        cut = values[round(two_turns.sparsest()) % len(values)]
        line = np.where(self.chains < cut, self.chains + period, self.chains)
        pieces = Marginal(line, Support(integer=self.support.integer), self.errors).hpd(prob)
        if len(pieces) > 1 and pieces[0][0].value + period - pieces[-1][1].value <= self._step:
            (_, high), (low, _) = pieces.pop(0), pieces.pop()
            pieces.append((low, high._replace(value=high.value + period)))
        arcs = []
        for low, high in pieces:
            shift = period * math.floor((low.value - lower) / period)
            if high.value - shift > upper and self._directions[0] < lower + period / 2:
                shift += period  # An arc through the cut is given on the side of the mean.
            arcs.append((low._replace(value=low.value - shift), high._replace(value=high.value - shift)))
        return sorted(arcs, key=lambda arc: arc[0].value)


def _interpolate(values: Array, prob: float) -> float:
    position = min(max(prob, 0.0), 1.0) * (len(values) - 1)
    low, high = float(values[math.floor(position)]), float(values[math.ceil(position)])
    return low + (high - low) * (position % 1)
