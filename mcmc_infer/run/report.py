"""The written record of a run."""

import math
import textwrap

from mcmc_infer.arrays import Array
from mcmc_infer.run.citations import PAPERS, methods_used
from mcmc_infer.run.record import Record
from mcmc_infer.summary.render import WIDTH, escape_html, printable
from mcmc_infer.summary.table import Summary
from mcmc_infer.tex import Label

Entries = list[tuple[str, str]]
WIDEST_LABEL = 28
TITLE = "Report of an mcmc_infer run"


class Report(str):
    """The report as text. It shows as HTML in a notebook."""

    summary: Summary
    sections: dict[str, Entries]

    def html(self, figures: str = "") -> str:
        """An HTML fragment, with the fragment `figures` after the summary."""
        parts = [f"<h2>{TITLE}</h2>", f'<div style="overflow-x:auto">{self.summary.table().html()}</div>', figures]
        cell = 'style="text-align:left;vertical-align:top;white-space:pre-wrap;padding:0.2em 0.6em"'
        for heading, entries in self.sections.items():
            rows = (
                f"<tr><th {cell}>{escape_html(printable(label))}</th><td {cell}>{escape_html(text)}</td></tr>"
                for label, text in entries
            )
            parts += [f"<h3>{heading}</h3>", '<table class="entries">', *rows, "</table>"]
        return "\n".join(parts)

    def _repr_html_(self) -> str:
        return self.html()

    def __repr__(self) -> str:
        return str(self)


def write_report(record: Record, summary: Summary, layout: tuple[int, ...], statistics: dict[str, Array]) -> Report:
    """The report of a run that made `layout` chains and draws."""
    described = {part: list(entries.items()) for part, entries in record.model.items()}
    sections: dict[str, Entries] = {
        "Priors": described.get("priors", []),
        "Labels": [(name, Label.read(text)) for name, text in summary.labels.items()],
        "Model": described.get("functions", []),
        "Data and inputs": described.get("data", []),
        "Run": _run(record),
        "Diagnostics": _diagnostics(record, summary, layout, statistics),
        "Versions": list(record.versions.items()),
        "Methods to cite": [(method, PAPERS[method]) for method in methods_used(record)],
    }
    sections = {heading: entries for heading, entries in sections.items() if entries}
    blocks = [f"{heading}\n{_aligned(entries, heading == 'Methods to cite')}" for heading, entries in sections.items()]
    report = Report("\n\n".join([TITLE, str(summary), *blocks]))
    report.summary, report.sections = summary, sections
    return report


def _run(record: Record) -> Entries:
    settings, options = record.settings, dict(record.sampler)
    name, automatic = options.pop("name"), settings.get("automatic")
    summed = settings.get("summed_out")
    chosen = ", ".join(f"{key}={value!r}" for key, value in options.items())
    # Naming the sampler that "auto" chose is not the same run: the choice itself draws random numbers.
    arguments = ["model", *[f"<{name}, as above>"] * (not automatic), f"seed={record.seed}"]
    arguments.append(f"ess={settings['ess']:.15g}")
    arguments += [f"{key}={settings[key]!r}" for key in ("draws", "chains", "search", "max_calls") if settings.get(key)]
    arguments += ["initial=<the start above>"] * bool(record.initial and "log density" not in record.model["functions"])
    return [
        ("Sampler", f"{name} ({chosen})" + ", chosen automatically" * bool(automatic)),
        ("Start", record.initial or "none given"),
        ("Seed", str(record.seed)),
        ("Call", f"sample({', '.join(arguments)})"),
        ("Evaluation", record.evaluation),
        *(
            [("Summed out", f"{', '.join(summed)}, then drawn given each draw. The MAP is without them")]
            if summed
            else []
        ),
        ("Search for modes", record.search or "not finished"),
    ]


def _diagnostics(record: Record, summary: Summary, layout: tuple[int, ...], statistics: dict[str, Array]) -> Entries:
    chains, draws = layout
    entries = [
        ("Converged", f"NO: {record.shortfall}" if record.shortfall else "yes"),
        ("Draws", f"{chains} chains of {draws:,}, after warm-up"),
    ]
    for label, field, worst, digits in (
        ("Least bulk ESS", "ess_bulk", min, 0),
        ("Least tail ESS", "ess_tail", min, 0),
        ("Greatest R-hat", "rhat", max, 3),
    ):
        if known := [(value, row.name) for row in summary if not math.isnan(value := getattr(row, field))]:
            value, name = worst(known)
            entries.append((label, f"{value:,.{digits}f}, for {printable(name)}"))
    if draws and "acceptance_rate" in statistics:
        entries.append(("Acceptance rate", f"{statistics['acceptance_rate'].mean():.2f}"))
    if "diverging" in statistics:
        entries.append(("Divergences", f"{int(statistics['diverging'].sum()):,}"))
    entries.append(("Likelihood calls", f"{record.calls:,}, of which {record.failures:,} failed and were rejected"))
    return entries + ([("MAP", summary.map_status)] if summary.map_status else [])


def _aligned(entries: Entries, wrap: bool) -> str:
    """The entries in two columns. Only our own prose is wrapped, so that the rest can be searched and copied."""
    width = min(max(len(printable(label)) for label, _ in entries), WIDEST_LABEL)
    lines = []
    for label, text in entries:
        pieces = textwrap.wrap(text, WIDTH - width - 4) if wrap else map(printable, text.split("\n"))
        lines.append(f"  {printable(label):{width}}  " + ("\n" + " " * (width + 4)).join(pieces))
    return "\n".join(lines)
