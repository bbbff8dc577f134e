"""What the records of `benchmarks.speed` come to: each contender's time, our gain, and the tables."""

import math
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from benchmarks import posteriordb, quality
from benchmarks.field import references, sources
from benchmarks.records import figure, print_table, select
from benchmarks.timed_run import SCRIPT_ESS, THROUGHPUT_ESS

TARGETS = {"script": SCRIPT_ESS, "throughput": THROUGHPUT_ESS}
TITLES = {"script": "Script, seconds", "throughput": "Throughput, effective draws a second"}
LIBRARIES = {"emcee": "emcee", "numpyro": "NumPyro", "stan": "Stan", "nutpie": "nutpie", "walnutpie": "walnutpie"}
GROUPS = {
    "eleven": posteriordb.NAMES,
    "field": sources.NAMES,
    "largest": ["butterfly", "mtbh", "glmm", "mth", "science", "kronecker", "sat", "radon_all", "votes", "prostate"],
    "held-out": ["surgical", "drive", "mth", "prophet", "mixture5", "sat"],
}
ROWS = {"eleven": "The eleven", "field": "The field set", "held-out": "Held out from tuning"}
LEAST_ESS = 100  # with R-hat, what it takes for a peer's run to have converged
BEHIND = 10  # a peer is stopped this far behind us, and no bound counts for a greater gain
LOSS = 1 / BEHIND  # the gain that a failure of ours counts as


class Time(NamedTuple):
    """Seconds to a measure's effective draws."""

    seconds: float
    doubt: str = ""  # "stopped" or "unconverged" if it is only a lower bound; for ours, why it is infinite


class Gain(NamedTuple):
    ratio: float
    mark: str = ""  # "bound" or "failed"


def is_ours(run: dict) -> bool:
    return run["contender"].startswith("ours")


def has_converged(run: dict) -> bool:
    settled = run["outcome"] == "finished" and run["ess"] >= LEAST_ESS and run["r_hat"] <= references.WORST_R_HAT
    return settled and run.get("off", 0) <= 1


def credit(run: dict, measure: str) -> Time | None:
    """None where a peer's run says nothing of the measure."""
    if is_ours(run):
        if run["outcome"] != "finished" or run.get("off", 0) > 1:
            return Time(math.inf, {"finished": "wrong", "stopped": "timed out"}.get(run["outcome"], "failed"))
        share = TARGETS[measure] / run["ess"]
        return Time(run["wall"] * max(1, share) if measure == "script" else run["drawing"] * share)
    built = run.get("built", 0)
    if run["outcome"] != "finished":
        return Time(built + run["limit"], "stopped") if (run["outcome"], measure) == ("stopped", "script") else None
    spent = built + run["wall"] if measure == "script" else run["warming"] + run["drawing"]
    return Time(
        spent + run["drawing"] * (TARGETS[measure] / run["ess"] - 1), "" if has_converged(run) else "unconverged"
    )


def runs_for(recorded: Iterable[dict], model: str, measure: str) -> list[dict]:
    """One for each contender and seed. A peer's run for Script serves Throughput until it has one of its own."""
    runs = select(recorded, model=model)
    shared = [run for run in select(runs, measure="script") if not is_ours(run)]
    runs = list({(run["contender"], run["seed"]): run for run in shared + select(runs, measure=measure)}.values())
    # Where there is no reference, the best converged run of a peer stands in.
    good = [
        r for r in runs if "moments" in r and not is_ours(r) and has_converged(r) and r["ess"] >= references.LEAST_ESS
    ]
    if not good:
        return runs
    expected = max(good, key=lambda run: run["ess"])["moments"]
    return [r | {"off": quality.distance(r["moments"], expected)} if is_ours(r) and "moments" in r else r for r in runs]


def median_time(runs: list[dict], measure: str) -> Time | None:
    """Over the seeds of one contender. One failure of ours makes a failure, and one bound a bound."""
    times = [time for run in runs if (time := credit(run, measure))]
    if not times:
        return None
    worst = max(times)
    doubt = max(time.doubt for time in times)
    return worst if worst.seconds == math.inf else Time(statistics.median(time.seconds for time in times), doubt)


def peer_times(runs: list[dict], measure: str) -> dict[str, Time]:
    names = {run["contender"] for run in runs if not is_ours(run)}
    return {name: time for name in names if (time := median_time(select(runs, contender=name), measure))}


def gain(runs: list[dict], measure: str) -> Gain | None:
    """Ours over the fastest peer. A peer that might have been faster, for all its run shows, makes it a bound."""
    ours, peers = median_time(select(runs, contender="ours"), measure), peer_times(runs, measure).values()
    if ours and ours.doubt:
        return Gain(LOSS, "failed")
    if not ours or not peers:
        return None
    fastest = min(peers)
    ratio = fastest.seconds / ours.seconds
    return Gain(min(ratio, BEHIND), "bound") if fastest.doubt else Gain(ratio)


def cell(runs: list[dict], measure: str) -> str:
    """Of one contender on one model."""
    if not (time := median_time(runs, measure)):
        return runs[0]["outcome"] if runs else ""
    if time.seconds == math.inf:
        return time.doubt
    value, bound = (time.seconds, "> ") if measure == "script" else (THROUGHPUT_ESS / time.seconds, "< ")
    marks = "†" * (time.doubt == "unconverged")
    marks += "*" * (measure == "throughput" and any(run.get("ess", math.inf) < THROUGHPUT_ESS / 2 for run in runs))
    marks += "‡" * any(is_ours(run) and "off" not in run for run in runs)
    return f"{bound * bool(time.doubt)}{figure(value)}{marks}" + f" ({len(runs)})" * (len(runs) > 1)


def shown(found: Gain | None) -> str:
    if not found:
        return "no peer"
    return "loss" if found.mark == "failed" else "> " * (found.mark == "bound") + figure(found.ratio)


def headline(title: str, gains: dict[str, Gain]) -> list[str]:
    ratios, marks = zip(*gains.values(), strict=True)
    worst = min(gains, key=gains.__getitem__)
    middles = [figure(statistics.geometric_mean(ratios)), figure(statistics.median(ratios))]
    counts = [sum(x >= 3 for x in ratios), sum(x < 1 for x in ratios), marks.count("failed"), marks.count("bound")]
    return [title, str(len(gains)), *middles, f"{shown(gains[worst])} ({worst})", *map(str, counts)]


def contenders(recorded: list[dict]) -> dict[str, str]:
    """Those that have been run, in order, with their titles."""
    titles = {"ours": "Ours"} | LIBRARIES
    names = sorted({run["contender"] for run in recorded})
    return {name: name.replace(key, title) for key, title in titles.items() for name in names if name.startswith(key)}


def print_measure(recorded: list[dict], models: list[str], measure: str) -> None:
    timed = {run["model"] for run in select(recorded, contender="ours", measure=measure)}
    runs = {model: runs_for(recorded, model, measure) for model in models if model in timed}
    gains = {model: found for model in runs if (found := gain(runs[model], measure))}
    groups = {"All": gains} | {ROWS[key]: {m: gains[m] for m in GROUPS[key] if m in gains} for key in ROWS}
    header = ["Gain on", "Models", "Geometric mean", "Median", "Worst", "3 or more", "Below 1", "Failures", "Bounds"]
    if gains:
        print_table(f"{measure.title()}, in brief", [header, *(headline(*row) for row in groups.items() if row[1])])
    columns = contenders(recorded)
    rows = [
        [model, *(cell(select(own, contender=name), measure) for name in columns), shown(gains.get(model))]
        for model, own in runs.items()
    ]
    if rows:
        print_table(TITLES[measure], [["Model", *columns.values(), "Gain"], *rows])


def print_memory(recorded: list[dict], models: list[str]) -> None:
    def peak(model, name):
        runs = select(recorded, model=model, contender=name, measure="script")
        if not (runs := select(runs, outcome="finished") or [run for run in runs if run.get("megabytes")]):
            return ""
        if name.startswith("stan") and runs[0]["outcome"] == "stopped":  # its chains' memory is known once they end
            return ""
        return "> " * (runs[0]["outcome"] == "stopped") + f"{max(run['megabytes'] for run in runs):,}"

    columns = contenders(recorded)
    rows = [[model, *(peak(model, name) for name in columns)] for model in models if select(recorded, model=model)]
    if rows:
        print_table("Peak memory of the largest process in Script, MB", [["Model", *columns.values()], *rows])


def print_tables(recorded: list[dict], models: list[str]) -> None:
    for measure in TARGETS:
        print_measure(recorded, models, measure)
    print_memory(recorded, models)
    for run in select(recorded, outcome="failed"):
        print(f"{run['contender']} failed on {run['model']}, seed {run['seed']}: {run['message']}")
