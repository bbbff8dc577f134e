"""Recorded runs as Markdown. They are judged afresh, against the references as they now stand."""

import statistics
from collections import Counter

from benchmarks.field import references
from benchmarks.field.judge import judge
from benchmarks.field.sources import NAMES
from benchmarks.records import figure, print_table, select

WORDS = ["wrong", "crashed", "refused", "timed out", "no reference", "right"]  # the worst first
DETAIL_LENGTH = 110


def line(record: dict) -> str:
    verdict = judge(record, references.load(record["model"]))
    calls = "unknown" if record["calls"] is None else f"{record['calls']:,}"
    cost = f"{calls} calls, {figure(record['seconds'])} s"
    return f"{record['model']}, seed {record['seed']}: {verdict.word}, {cost}. {verdict.detail}".strip()


def tally(words: list[str]) -> str:
    counts = Counter(words)
    return ", ".join(f"{counts[word]} {word}" for word in reversed(WORDS) if counts[word])


def median(records: list[dict], key: str) -> str:
    values = [record[key] for record in records if record[key] is not None]
    return figure(statistics.median(values)) if values else ""


def print_results(label: str, records: list[dict]) -> None:
    """A row for each model, with medians over its seeds, and the detail of its worst verdict."""
    rows, words = [["Model", "Verdicts", "Calls", "CPU s", "Detail"]], []
    for name in NAMES:
        if runs := select(records, model=name):
            reference = references.load(name)
            verdicts = [judge(record, reference) for record in runs]
            detail = min(verdicts, key=lambda verdict: WORDS.index(verdict.word)).detail
            detail = " ".join(detail.replace("|", "/").split())
            detail = detail if len(detail) <= DETAIL_LENGTH else detail[: DETAIL_LENGTH - 3] + "..."
            found = [verdict.word for verdict in verdicts]
            rows.append([name, tally(found), median(runs, "calls"), median(runs, "seconds"), detail])
            words += found
    limits = " or ".join(f"{limit:g}" for limit in sorted({record["limit_seconds"] for record in records}))
    print_table(f"{label}, within {limits} CPU seconds: {tally(words)}", rows)


def print_changes(before: list[dict], after: list[dict]) -> None:
    """Every model and seed that both have run: the two verdicts, and whether the draws are the same bits."""
    rows = [["Model", "Seed", "Before", "After", "Draws"]]
    for new in sorted(after, key=lambda record: (NAMES.index(record["model"]), record["seed"])):
        for old in select(before, model=new["model"], seed=new["seed"]):
            reference = references.load(new["model"])
            draws = "" if not ("hash" in old and "hash" in new) else "same" if old["hash"] == new["hash"] else "changed"
            rows.append([new["model"], str(new["seed"]), judge(old, reference).word, judge(new, reference).word, draws])
    print_table("Before and after", rows)
