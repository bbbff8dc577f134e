"""Run the field set under default settings, and judge each run. See docs/field-set.md."""

import argparse
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from benchmarks import posteriordb, records
from benchmarks.field import runner, tables
from benchmarks.field.sources import NAMES


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"all by default: {', '.join(NAMES)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="the seeds themselves (default: 1)")
    parser.add_argument("--seconds", type=float, default=120, help="of CPU time for one run (default: 120)")
    parser.add_argument("--gigabytes", type=float, default=6, help="of memory for one run (default: 6)")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time (default: 1)")
    parser.add_argument("--records", type=Path, default=records.FOLDER / "field.jsonl", help="JSON lines, added to")
    parser.add_argument("--label", default="mcmc_infer", help="under which these runs are recorded")
    parser.add_argument("--against", metavar="LABEL", help="also compare verdicts and draws with that label's")
    parser.add_argument("--table", action="store_true", help="run nothing, and print what is recorded")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.models if name not in NAMES]:
        parser.error(f"no model is named {', '.join(unknown)}. Choose from {', '.join(NAMES)}")
    if min(options.seconds, options.gigabytes, options.jobs) <= 0:
        parser.error("--seconds, --gigabytes and --jobs must be positive")
    posteriordb.database()
    names = options.models or NAMES

    def recorded(label: str) -> list[dict]:
        found = [r for r in records.select(records.load(options.records), contender=label) if r["model"] in names]
        return found or parser.error(f"{options.records} has no such runs under the label {label}")

    before = recorded(options.against) if options.against else []
    results = recorded(options.label) if options.table else run_all(names, options)
    tables.print_results(options.label, results)
    if before:
        tables.print_changes(before, results)
    for library in sorted({record["library"] for record in results if "library" in record}):
        print(f"Measured {library}")


def run_all(names: list[str], options: argparse.Namespace) -> list[dict]:
    """Each record is saved and printed as it arrives."""
    pool, results = ThreadPoolExecutor(options.jobs), []
    limits = options.seconds, options.gigabytes
    try:
        for job in as_completed([pool.submit(runner.run, n, seed, *limits) for seed in options.seeds for n in names]):
            results.append({"contender": options.label, **job.result()})
            records.append(options.records, results[-1])
            print(tables.line(results[-1]), flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return results


if __name__ == "__main__":
    main()
