"""A fit's summaries beside the exact posterior's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from mcmc_infer.errors import ModelError
from mcmc_infer.exact.audit import audit_priors
from mcmc_infer.exact.marginal import Curve, Marginal
from mcmc_infer.exact.posterior import ExactPosterior
from mcmc_infer.exact.solve import exact_posterior
from mcmc_infer.model.model import Model
from mcmc_infer.optimize.maximum import MapEstimate
from mcmc_infer.run.fit import Fit
from mcmc_infer.run.matching import compare_with_draws
from mcmc_infer.summary.circular import nearest_turn
from mcmc_infer.summary.digits import MISSING, rounding
from mcmc_infer.summary.figure import Figure
from mcmc_infer.summary.marginal import check_prob
from mcmc_infer.summary.render import Table, Tabular

FALSE_ALARMS = 0.002  # of right runs, shared among the rows
ERROR_DEGREES = 30  # Monte Carlo errors are estimates themselves, so their ratios have a Student t's tails
MAP_TOLERANCE = 0.001  # posterior standard deviations
HEAVY_KURTOSIS = 25.0  # above it, the error of a sampled sd is far from normal
REASONS = {
    "bound": "it lies on a bound",
    "gap": "it lies in a gap between modes",
    "flat": "the density is level there, so the region is not unique",
    "no variance": "the tails are too heavy for it to have a Monte Carlo error",
    "no mean": "the tails are too heavy for it to have a Monte Carlo error",
    "no direction": "the angle has no mean direction to measure from",
    "pieces": "the sampled and the exact region differ in their number of pieces",
    "tie": "the maximum is reached at more than one point",
}


class Comparison(NamedTuple):
    """One figure. For MAP, `error` is the tolerance. With a `flag` the figure does not count towards the verdict."""

    name: str
    statistic: str
    sampled: float
    exact: float
    error: float
    flag: str | None = None

    @property
    def deviation(self) -> float:
        """Sampled minus exact, in units of `error`."""
        difference = self.sampled - self.exact
        return difference / self.error if self.error > 0 else difference and difference * math.inf


@dataclass(frozen=True, repr=False)
class Check(Tabular):
    """The result of `check`: `.passed`, the `.rows` that were compared, and the `.exact` posterior."""

    rows: list[Comparison]
    faults: list[str]
    exact: ExactPosterior
    prob: float

    @property
    def threshold(self) -> float:
        """The most Monte Carlo errors by which a figure may differ. It grows slowly with the number of figures."""
        count = sum(not row.flag and row.statistic != "MAP" for row in self.rows)
        return -float(special.stdtrit(ERROR_DEGREES, FALSE_ALARMS / (2 * max(count, 1))))

    @property
    def failures(self) -> list[Comparison]:
        """The rows that differ by more than they may."""
        limits, threshold = {"MAP": 1.0}, self.threshold
        return [r for r in self.rows if not r.flag and not abs(r.deviation) <= limits.get(r.statistic, threshold)]

    @property
    def passed(self) -> bool:
        """Whether the fit agrees with the exact posterior, with nothing else amiss."""
        return not self.failures and not self.faults

    def table(self) -> Table:
        """The comparison as text cells, which also render as HTML, Markdown and LaTeX."""
        failures, cells = self.failures, []
        for row in self.rows:
            style = rounding(max(abs(row.sampled), abs(row.exact) if math.isfinite(row.exact) else 0), row.error)
            is_map = row.statistic == "MAP"
            off = f"{row.deviation * MAP_TOLERANCE:+.1e} sd" if is_map else f"{row.deviation:+.1f}"
            numbers = style.text(row.sampled), style.text(row.exact), MISSING if is_map else style.text(row.error)
            verdict = "left out" if row.flag else "FAILS" if row in failures else "ok"
            label = self.exact.labels.show(row.name)
            cells.append([label, row.statistic, *numbers, MISSING if row.flag else off, verdict])
        counted = sum(not row.flag for row in self.rows)
        title = (
            f"Check passed: all {counted} figures agree with the exact posterior."
            if self.passed
            else f"Check FAILED: {len(failures)} of {counted} figures differ from the exact posterior."
        )
        notes = [
            self.exact.description,
            f"Intervals hold {100 * self.prob:g}%. A figure may be off by {self.threshold:.1f} Monte Carlo errors, "
            f"and MAP by {MAP_TOLERANCE} posterior sd.",
        ]
        for flag in dict.fromkeys(row.flag for row in self.rows if row.flag):
            left_out = ", ".join(f"{row.statistic} of {row.name}" for row in self.rows if row.flag == flag)
            notes.append(f"Left out because {REASONS[flag]}: {left_out}.")
        if self.exact.map.status in ("flat", "unbounded"):
            notes.append(f"There is no MAP to compare: the density's maximum is {self.exact.map.status}.")
        header = ["", "", "sampled", "exact", "MC error", "off by", ""]
        return Table(header, cells, "\n".join([title, *self.faults]), notes, left=2)

    def __bool__(self) -> bool:
        return self.passed


def check(fit: Fit, prob: float = 0.9) -> Check:
    """Compare a fit with `exact_posterior(fit.model)`.

    Each sampled mean, median, sd and interval end is set beside its exact value, in units of its Monte Carlo
    error, and the two joint MAPs are compared to 0.001 posterior sd. `.passed` is the verdict.
    """
    prob = check_prob(prob)
    if not isinstance(fit, Fit) or (model := fit.model) is None:
        raise ModelError("check needs a fit that has its model: the result of sample(model), or load(path, model).")
    mismatch = []
    if model is fit.original_model:
        fit.require_model("check")
    # A model that the user put in its place is there to be compared, so a difference is a finding and no error.
    elif difference := compare_with_draws(model, fit, fit.statistics, fit.record).difference:
        mismatch = [f"This model did not make the draws: {difference}."]
    exact = exact_posterior(model)
    exact.labels = fit.labels
    rows = [row for name in exact.element_names for row in _compare(fit, name, exact.marginal(name), prob)]
    maps, faults = _compare_maps(model, fit.map, exact) if fit.map else ([], [])
    return Check(rows + maps, mismatch + faults + audit_priors(model.priors), exact, prob)


def _compare(fit: Fit, name: str, exact: Marginal, prob: float) -> Iterator[Comparison]:
    """One scalar's rows. The exact posterior sets a floor to each error, which a run underrates in a long tail."""
    sampled, support = fit.marginal(name), fit.support(name)
    (mean, sd), kurtosis = exact.moments, _kurtosis(exact)
    sampled_mean, sampled_sd = sampled.mean(), sampled.sd()
    root_ess = math.sqrt(np.nan_to_num(max(sampled.diagnostics()[:2]), nan=math.inf))
    undirected = "no direction" if sampled_mean.flag == "no direction" else None
    heavy = "no variance" if math.isinf(sd) or kurtosis > HEAVY_KURTOSIS else None

    def row(statistic: str, figure: Figure, value: float, floor: float = 0, flag: str | None = None) -> Comparison:
        if statistic != "sd":
            value = float(nearest_turn(value, figure.value, exact.period))
        if support.integer and statistic not in ("mean", "sd"):
            floor = max(floor, 0.5)  # either of two neighbours may be right
        error = max(figure.error, floor if math.isfinite(floor) else 0, 4 * math.ulp(figure.value))
        return Comparison(name, statistic, figure.value, value, error, undirected or flag or figure.flag)

    def quantile(statistic: str, level: float) -> Comparison:
        margin = min(math.sqrt(level * (1 - level)) / root_ess, level / 2, (1 - level) / 2)
        below, value, above = exact.quantile(level + np.array([-margin, 0, margin])).tolist()
        return row(statistic, sampled.quantile(level), value, min(above - value, value - below))

    yield row("mean", sampled_mean, mean, sd / root_ess, "no variance" if math.isinf(sd) else None)
    yield quantile("median", 0.5)
    yield row("sd", sampled_sd, sd, 0 if heavy else sd * math.sqrt(max(kurtosis - 1, 0)) / 2 / root_ess, heavy)
    yield quantile("equal-tail low", (1 - prob) / 2)
    yield quantile("equal-tail high", (1 + prob) / 2)

    found, pieces = sampled.hpd(prob), exact.hpd(prob)
    flag = "flat" if not exact.has_one_hpd(prob) else "pieces" if len(found) != len(pieces) else None
    if flag == "pieces":
        found, pieces = [(found[0][0], found[-1][1])], [(pieces[0][0], pieces[-1][1])]
    elif period := exact.period:
        first = int(np.argmax([math.cos(math.tau * (piece[0] - found[0][0].value) / period) for piece in pieces]))
        pieces = pieces[first:] + pieces[:first]
    for index, (figures, values) in enumerate(zip(found, pieces, strict=False), start=1):
        for end, figure, value in zip(("low", "high"), figures, values, strict=True):
            on_bound = "bound" if value in (exact.ends if isinstance(exact, Curve) else support[:2]) else None
            density = float(exact.pdf(np.array([value]))[0]) if heavy and not on_bound else 0.0
            floor = math.sqrt(prob * (1 - prob)) / 2 / root_ess / density if density else 0.0
            label = f"HPD {index} {end}" if len(found) > 1 else f"HPD {end}"
            yield row(label, figure, value, floor, flag or on_bound)


def _kurtosis(exact: Marginal) -> float:
    """A rough kurtosis, from the quantiles."""
    scores = np.linspace(-5.5, 5.5, 89)
    values, weights = exact.quantile(special.ndtr(scores)), special.softmax(-(scores**2) / 2)
    with np.errstate(all="ignore"):
        squares = ((values - weights @ values) / np.ptp(values)) ** 2
        return float(np.nan_to_num(weights @ squares**2 / (weights @ squares) ** 2, nan=1.0))


def _compare_maps(model: Model, found: MapEstimate, exact: ExactPosterior) -> tuple[list[Comparison], list[str]]:
    known = exact.map
    if "unbounded" in (found.status, known.status) and found.status != known.status:
        return [], [f'The status of the MAP is "{found.status}" in the fit, but "{known.status}" exactly.']
    if known.status in ("flat", "unbounded"):
        return [], []
    rows = []
    for parameter, values in known.values.items():
        pairs = zip(np.ravel(found.values[parameter]).tolist(), np.ravel(values).tolist(), strict=True)
        for name, (sampled, value) in zip(exact.elements(parameter), pairs, strict=False):
            marginal = exact.marginal(name)
            sd = marginal.moments[1]
            if math.isinf(sd):
                sd = float(np.diff(marginal.quantile(special.ndtr(np.array([-1.0, 1.0]))))[0]) / 2
            value = float(nearest_turn(value, sampled, marginal.period))
            rows.append(Comparison(name, "MAP", sampled, value, MAP_TOLERANCE * sd))
    if any(abs(row.deviation) > 10 for row in rows):
        logp = [model.log_density(**point.values) for point in (found, known)]
        if math.isclose(*logp, rel_tol=1e-13, abs_tol=1e-7):
            rows = [row._replace(flag="tie") for row in rows]
    return rows, []
