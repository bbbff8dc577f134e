"""The summary table: every estimate of every scalar, to read, to use in code, or to put in a paper."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mcmc_infer.coords import Coords
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import canonical
from mcmc_infer.model.naming import Labels
from mcmc_infer.summary.digits import MISSING, Rounding, rounding, rounding_for, significant
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.marginal import check_prob
from mcmc_infer.summary.render import Table, Tabular, escape_latex, list_some, tabular
from mcmc_infer.summary.rows import Row, make_row

if TYPE_CHECKING:
    import pandas

_MARK = "*"
_FLAG_NOTES = {
    "no mean": "tails so heavy that the mean may not exist, and it is unreliable. Quote the median.",
    "no variance": "tails so heavy that the variance may not exist. The sd and the mean's error are unreliable.",
    "no direction": "spread so evenly round the circle that the mean, median and equal-tail interval say little.",
    "gap": "a quantile falls in a gap between modes, and could lie anywhere in it. Quote the HPD region.",
    "bound": "the HPD region ends on a bound. Consider a one-sided limit.",
    "flat": "the density is too flat to fix the ends of the HPD region. Other regions are as good.",
}
_MAP_NOTES = {
    "unbounded": "No MAP: the posterior density grows without bound, so it has no maximum. The other columns stand.",
    "boundary": "The MAP lies on a boundary of the parameters' range.",
    "flat": "The posterior's top is flat: the MAP is one of many equally good points.",
}


def summarize(
    estimates: Estimates,
    prob: float = 0.9,
    map_values: Mapping[str, Any] | None = None,
    map_status: str | None = None,
    verdict: str | None = None,
    names: str | Sequence[str] | None = None,
    labels: Any = None,
) -> "Summary":
    """A row for each scalar, or for `names`. `map_values` may leave some out, and is ignored if "unbounded"."""
    prob, shown = check_prob(prob), estimates.element_names if names is None else estimates.select(names)
    if names is not None and not shown:
        raise ModelError("names leaves the summary no rows. List at least one quantity, or leave it out for all.")
    labels = estimates.labels.replaced(labels, shown)
    map_by_element: dict[str, float] = {}
    if map_values is not None and map_status != "unbounded":
        for name, value in map_values.items():
            elements = estimates.coords.elements(name, np.shape(value))
            map_by_element.update(zip(elements, map(float, np.ravel(value)), strict=True))
    rows = [make_row(name, estimates, prob, map_by_element.get(name)) for name in shown]
    return Summary(rows, prob, map_status, verdict, estimates.coords, labels)


@dataclass(frozen=True, repr=False)
class Summary(Tabular):
    """Print it, index it by name for a `Row`, loop over its rows, or convert it."""

    rows: list[Row]
    prob: float
    map_status: str | None = None
    verdict: str | None = None
    coords: Coords = field(default_factory=Coords)
    labels: Labels = field(default_factory=Labels)

    @cached_property
    def _by_name(self) -> dict[str, Row]:
        return {_plain(row.name): row for row in self.rows} | {row.name: row for row in self.rows}

    def __getitem__(self, name: str) -> Row:
        if name not in self:
            raise KeyError(f"The summary has no row {name!r}. Its rows are {list_some([row.name for row in self])}.")
        name = self.coords.spell(name)
        return self._by_name[name if name in self._by_name else _plain(name)]

    def __contains__(self, name: str) -> bool:
        return _plain(self.coords.spell(name)) in self._by_name

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def notes(self) -> list[str]:
        """What the reader must know about the MAP and about each flagged figure."""
        flagged, noted = defaultdict(list), defaultdict(list)
        for row in self.rows:
            shown = self.labels.show(row.name)
            for flag in dict.fromkeys(filter(None, _flat(row.flags))):
                flagged[_FLAG_NOTES[flag]].append(shown)
            if row.problem:
                noted[row.problem].append(shown)
            if row.support.periodic:
                noted["periodic. Summaries are circular, and may pass the cut."].append(shown)
        notes = [f"{_MARK} {list_some(names)}: {note}" for note, names in flagged.items()]
        notes += [f"Note on {list_some(names)}: {note}" for note, names in noted.items()]
        return notes + ([_MAP_NOTES[self.map_status]] if self.map_status in _MAP_NOTES else [])

    def table(self) -> Table:
        """The rounded figures as text cells."""
        percent = f"{100 * self.prob:g}%"
        header = ["", "mean", "sd", "median", "MAP", f"{percent} equal-tail", f"{percent} HPD"]
        header += ["MCSE mean", "MCSE ends", "ESS bulk", "ESS tail", "R-hat"]
        lines = [header, *(line for row in self.rows for line in _cells(row, self.labels.show(row.name)))]
        if all(row.map is None for row in self.rows):
            lines = [line[:4] + line[5:] for line in lines]
        legend = (
            "MCSE is the Monte Carlo standard error: of the mean, and the largest among the median and interval ends."
        )
        return Table(lines[0], lines[1:], self.verdict, [*self.notes, legend])

    def to_markdown(self) -> str:
        """The table in Markdown."""
        return self.table().markdown()

    def to_pandas(self) -> "pandas.DataFrame":
        """Unrounded figures, indexed by name. `hpd` lists the pieces; `hpd_low` and `hpd_high` are NaN if several."""
        import pandas

        frame = pandas.DataFrame([_record(row) for row in self.rows], index=[row.name for row in self.rows])
        if self.labels:
            frame["label"] = [str(self.labels.show(row.name)) for row in self.rows]
        frame.attrs = {"prob": self.prob, "verdict": self.verdict, "map_status": self.map_status}
        return frame

    def to_latex(self, digits: int = 2) -> str:
        """A tabular for a paper: each median with its distances to the equal-tail ends, the MAP and the HPD region.

        The smaller distance keeps `digits` significant digits, and the row is rounded to match.
        """
        if not isinstance(digits, int) or digits < 1:
            raise ModelError(f"digits must be a whole number of at least 1, not {digits!r}.")
        percent = f"{100 * self.prob:g}\\%"
        lines = [["Parameter", f"Median ({percent} equal-tail)", "MAP", f"{percent} HPD"]]
        lines += [[escape_latex(self.labels.show(row.name)), *_latex_cells(row, digits)] for row in self.rows]
        if all(row.map is None for row in self.rows):
            lines = [line[:2] + line[3:] for line in lines]
        return tabular(lines[0], lines[1:], self.verdict, self.notes)


def _plain(name: str) -> str:
    return canonical(str(name)).replace(" ", "")


def _flat(by_statistic: dict[str, Any]) -> list[Any]:
    """The entries of `Row.mcse` or `Row.flags` in one list, the mean's first."""
    ends = [end for piece in by_statistic["hpd"] for end in piece]
    return [by_statistic["mean"], by_statistic["median"], *by_statistic["equal_tail"], *ends]


def _size(row: Row) -> float:
    return max(abs(row.median), *map(abs, row.equal_tail))


def _spread(row: Row) -> float:
    """The row's uncertainty: the width of its narrowest part, which heavy tails and distant modes do not inflate."""
    widths = [(high - low) / 2 for low, high in [row.equal_tail, *row.hpd]]
    return min((width for width in [row.sd, *widths] if width > 0), default=0.0)


def _cells(row: Row, label: str) -> list[list[str]]:
    """The row's line, and one more for each further piece of its HPD region."""
    spread = _spread(row)
    # Down to the first digit of the Monte Carlo error, but between two and four digits of the spread.
    error = min((error for error in _flat(row.mcse)[:2] if error > 0), default=spread)
    style = rounding(_size(row), min(max(10 * error, spread / 100), spread))

    def point(value: float | None, flag: str | None = None, whole: bool = row.support.integer) -> str:
        exact = whole and value is not None and abs(value) < 1e15
        return (f"{value:.0f}" if exact else _fitted(style, value)) + (_MARK if flag else "")

    def interval(ends: tuple[float, float], flags: tuple[str | None, str | None]) -> str:
        return f"[{point(ends[0], flags[0])}, {point(ends[1], flags[1])}]"

    pieces = [interval(*piece) for piece in zip(row.hpd, row.flags["hpd"], strict=True)]
    errors = [error for error, flag in zip(_flat(row.mcse)[1:], _flat(row.flags)[1:], strict=True) if not flag]
    heavy = row.flags["mean"] if row.flags["mean"] != "no direction" else None
    sd = point(row.sd, heavy, False) if _size(row) < 1e4 * row.sd or not row.sd else significant(row.sd, 2)
    line = [label, point(row.mean, row.flags["mean"], False), sd, point(row.median, row.flags["median"])]
    line += [point(row.map), interval(row.equal_tail, row.flags["equal_tail"]), pieces[0]]
    line += [significant(row.mcse["mean"], 1), significant(max(errors, default=None), 1)]
    line += [MISSING if math.isnan(ess) else f"{ess:.0f}" for ess in (row.ess_bulk, row.ess_tail)]
    line.append(MISSING if math.isnan(row.rhat) else f"{row.rhat:.3f}")
    return [line, *([""] * 6 + [piece] + [""] * 5 for piece in pieces[1:])]


def _fitted(style: Rounding, value: float | None) -> str:
    """A heavy tail can put the mean and the sd far beyond the rest of the row, or spread it over many decades."""
    text, decimals = style.text(value), max(style.power - style.last, 0)
    return significant(value) if decimals >= 16 or len(text) > decimals + (10 if style.power else 16) else text


def _record(row: Row) -> dict[str, Any]:
    def ends(label: str, pair: Sequence[float]) -> dict[str, float]:
        return {f"{label}_low": pair[0], f"{label}_high": pair[1]}

    def single(pieces: Sequence[Sequence[float]]) -> Sequence[float]:
        return pieces[0] if len(pieces) == 1 else (math.nan, math.nan)

    return {
        "mean": row.mean,
        "sd": row.sd,
        "median": row.median,
        "map": math.nan if row.map is None else row.map,
        **ends("equal_tail", row.equal_tail),
        **ends("hpd", single(row.hpd)),
        "hpd": row.hpd,
        "mcse_mean": row.mcse["mean"],
        "mcse_median": row.mcse["median"],
        **ends("mcse_equal_tail", row.mcse["equal_tail"]),
        **ends("mcse_hpd", single(row.mcse["hpd"])),
        "mcse_hpd": row.mcse["hpd"],
        "ess_bulk": row.ess_bulk,
        "ess_tail": row.ess_tail,
        "rhat": row.rhat,
        "flags": ", ".join(dict.fromkeys(filter(None, _flat(row.flags)))),
    }


def _latex_cells(row: Row, digits: int) -> list[str]:
    if math.isnan(row.median):
        return ["--", "--", "--"]
    low, high = row.equal_tail
    widths = [row.median - low, high - row.median, *(stop - start for start, stop in row.hpd)]
    style = rounding_for([low, row.median, high], widths, digits, row.support.integer)
    region = r" \cup ".join(f"[{style.digits(start)}, {style.digits(stop)}]" for start, stop in row.hpd)
    peak = "--" if row.map is None or not math.isfinite(row.map) else f"${style.scaled(style.digits(row.map))}$"
    return [f"${style.estimate(low, row.median, high)}$", peak, f"${style.scaled(region, len(row.hpd) > 1)}$"]
