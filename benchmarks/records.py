"""Results as JSON lines, so that a benchmark can be run in parts and its table rebuilt."""

import json
import statistics
from collections.abc import Iterable
from pathlib import Path

FOLDER = Path(__file__).parent / "results"


def append(path: Path, record: dict) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(json.dumps(record), file=file)


def load(path: Path) -> list[dict]:
    """The latest record of each model, contender, seed and measure."""
    records = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    return list({(r["model"], r["contender"], r["seed"], r.get("measure")): r for r in records}.values())


def select(records: Iterable[dict], **fields: object) -> list[dict]:
    return [record for record in records if all(record.get(key) == value for key, value in fields.items())]


def geometric_mean(ratios: list[float]) -> str:
    if not ratios:
        return "not measured"
    mean = statistics.geometric_mean(ratios) if min(ratios) > 0 else 0
    return f"{mean:.2f} in geometric mean over {len(ratios)} models, least {min(ratios):.2f}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(title: str, rows: list[list[str]]) -> None:
    """A Markdown table whose first row is its header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}\n")
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("| " + " | ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) + " |")
    print()
