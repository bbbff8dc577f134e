"""Script time and Throughput on 35 models, beside emcee, NumPyro, Stan, nutpie and walnutpie. See docs/benchmarks.md.

Script: seconds from the first import to a printed summary with 2,000 effective draws, compilation included.
Throughput: effective draws a second on a run to 20,000, warm-up included, tracing and compilation excluded.

Each run is a fresh process, and is recorded at once, so the same command goes on from where it was stopped. The first
seed runs every peer. Later seeds run ours, and the peers that were near the fastest.
"""

import argparse
import math
import time

from benchmarks import records, standings, timing
from benchmarks.peers import DENSE
from benchmarks.standings import BEHIND, GROUPS, TARGETS
from benchmarks.timed_run import SCRIPT_ESS, THROUGHPUT_ESS

MODELS = GROUPS["eleven"] + GROUPS["field"]
# Where each peer runs. The likely fastest come first, since their times limit the others.
PEERS = {
    "emcee": [model for model in GROUPS["eleven"] if model not in ("radon", "irt")],
    "numpyro": [*MODELS, "pharmacokinetics"],
    "stan": [*MODELS, "pharmacokinetics"],
    "nutpie": GROUPS["eleven"] + GROUPS["largest"],
    "walnutpie": GROUPS["largest"],
}
METRICS = [f"{library}-{metric}" for library in ("numpyro", "stan", "nutpie") for metric in ("dense", "diagonal")]
FIRST_LENGTH = 1_000  # two such chains of NUTS fall short of 2,000 effective draws, so a stopped run gives a bound
STEADY_ESS = 400  # below it, the least of many estimates of ESS is too low, and so unfair to a peer
NEAR = 1.5  # times the fastest peer's time, within which another is not stopped, and gets a longer run and more seeds
MORE_TIME = 1.25  # a stopped run is repeated only under a limit this much higher
MOST_GROWTH = 50


class OutOfTime(Exception):
    pass


class Race:
    """Decides which runs a measure still needs, and records them."""

    def __init__(self, options: argparse.Namespace, measure: str, minutes: float = math.inf) -> None:
        self.options, self.measure = options, measure
        self.deadline = time.monotonic() + 60 * minutes

    def runs(self, model: str, **fields: object) -> list[dict]:
        return records.select(standings.runs_for(records.load(self.options.results), model, self.measure), **fields)

    def time(self, model: str, contender: str, seed: int, length: int, limit: float) -> dict:
        if time.monotonic() > self.deadline:
            raise OutOfTime
        library, _, setting = contender.partition("-")
        setting = setting or ("auto" if library == "ours" else "dense" if model in DENSE else "diagonal")
        record = {"model": model, "contender": contender, "seed": seed}
        return record | timing.run(model, library, setting, length, seed, limit)

    def keep(self, run: dict, measure: str | None = None) -> dict:
        run = run | {"measure": measure or self.measure}
        records.append(self.options.results, run)
        print(*(f"{key}={value}" for key, value in run.items() if key != "moments"), flush=True)
        return run

    def run_ours(self, model: str, contender: str, seed: int, limit: float) -> None:
        recorded = records.select(records.load(self.options.results), model=model, contender=contender)
        script, done = (records.select(recorded, seed=seed, measure=measure) for measure in ("script", self.measure))
        limit = max([limit, *(run["limit"] for run in records.select(recorded, measure="script"))])  # as on other seeds
        if not self.options.again:
            if done and not is_worth_repeating(done[0], limit):
                return
            stopped = [run for run in recorded if run["outcome"] == "stopped" and run["measure"] == "script"]
            if not script and any(not is_worth_repeating(run, limit) for run in stopped):
                return  # it is a loss whatever this seed would show
        if self.measure == "script" or not script or is_worth_repeating(script[0], limit):
            script = [self.keep(self.time(model, contender, seed, SCRIPT_ESS, limit), "script")]
        if self.measure == "throughput":
            run = script[0]
            growth = self.options.longer / run["drawing"] if run["outcome"] == "finished" else 0
            if growth >= 2:
                ess = min(THROUGHPUT_ESS, int(growth * SCRIPT_ESS))
                run = self.time(model, contender, seed, ess, limit + 3 * self.options.longer)
            self.keep(run)

    def is_near(self, model: str, peer: str) -> bool:
        times = standings.peer_times(self.runs(model), self.measure)
        return peer in times and times[peer].doubt != "stopped" and times[peer].seconds <= NEAR * min(times.values())[0]

    def run_peer(self, model: str, peer: str, seed: int) -> None:
        runs, length, limit = self.runs(model), FIRST_LENGTH, self.options.cap
        ours = standings.median_time(records.select(runs, contender="ours"), self.measure)
        own = records.select(runs, contender=peer)
        if ours and ours.doubt and self.options.skip_losses:
            return
        if earlier := [run for run in own if run["seed"] < seed]:
            if not (self.is_near(model, peer) and standings.has_converged(earlier[0])):
                return
            length, limit = earlier[0]["length"], max(limit, 2 * earlier[0]["wall"] + earlier[0].get("built", 0))
        elif self.measure == "script":
            others = standings.peer_times([run for run in runs if run["contender"] != peer], "script").values()
            near = [NEAR * found.seconds for found in others if not found.doubt]
            limit = min([limit, *near, BEHIND * ours.seconds if ours else math.inf])
        built = {"built": build_stan(model)} if peer.startswith("stan") else {}
        if self.measure == "script":
            limit = max(0, math.ceil(100 * (limit - built.get("built", 0)) + 0.5) / 100)  # up, so that it loses a tie
        done = records.select(own, seed=seed)
        is_short = done and done[0]["outcome"] == "finished" and done[0]["length"] < length
        if not done or is_short or is_worth_repeating(done[0], limit):
            self.keep(self.time(model, peer, seed, length, limit) | built | ({"longer": True} if earlier else {}))

    def lengthen(self, model: str, peer: str, seed: int) -> None:
        """Give a peer near the fastest one longer run, where its short one may do it an injustice."""
        for run in self.runs(model, contender=peer, seed=seed, outcome="finished"):
            enough = self.measure == "script" and standings.has_converged(run) and run["ess"] >= STEADY_ESS
            if enough or (run.get("longer") and run["measure"] == self.measure) or not self.is_near(model, peer):
                return
            affordable = (self.options.longer - run["warming"]) / max(run["drawing"], 1e-3)
            growth = min(TARGETS[self.measure] / run["ess"], affordable, MOST_GROWTH)
            if growth >= 2:
                longer = self.time(
                    model, peer, seed, int(growth * run["length"]), run["wall"] + 2 * self.options.longer
                )
                kept = {key: run[key] for key in ["built"] if key in run}
                self.keep((longer | kept if longer["outcome"] == "finished" else run) | {"longer": True})

    def run_seed(self, models: list[str], contenders: list[str], seed: int) -> None:
        for model in models if "ours" in contenders else []:
            self.run_ours(model, "ours", seed, self.options.cap)
        peers = [peer for peer in contenders if peer != "ours"]
        pairs = [(model, peer) for peer in peers for model in models if model in PEERS[peer.partition("-")[0]]]
        for step in (self.run_peer, self.lengthen):
            for model, peer in pairs:
                step(model, peer, seed)


def is_worth_repeating(run: dict, limit: float) -> bool:
    return run["outcome"] == "stopped" and limit > MORE_TIME * run["limit"]


def build_stan(model: str) -> float:
    from benchmarks.peers import with_stan

    return with_stan.build(model)


def warm(model: str, library: str) -> None:
    setting, length = ("auto", SCRIPT_ESS) if library == "ours" else ("diagonal", 100)
    print(f"{model}: {library} {timing.run(model, library, setting, length, 1, 600)['outcome']}", flush=True)


def prepare(models: list[str]) -> None:
    """What needs no quiet machine: Stan's builds, whose CPU time is kept, and caches of code."""
    for model in models:
        print(f"{model}: Stan took {build_stan(model)} CPU seconds to build", flush=True)
        if model in GROUPS["eleven"]:
            warm(model, "nutpie")  # PyTensor keeps what it compiles
    for library in ("ours", "emcee", "numpyro"):
        warm("schools", library)  # Python keeps the bytecode of what it imports


def add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cap", type=float, default=30, help="seconds after which a process is stopped")
    parser.add_argument("--longer", type=float, default=8, help="seconds of sampling that a longer run may aim at")


def main(arguments: list[str] | None = None) -> None:
    parser = timing.parser(__doc__, [*GROUPS, *MODELS, "pharmacokinetics"], "speed.jsonl")
    parser.set_defaults(models=MODELS, seeds=[1, 2, 3])
    parser.add_argument("--measure", choices=list(TARGETS), default="script")
    add_limits(parser)
    parser.add_argument("--minutes", type=float, default=math.inf, help="after which no more runs are started")
    names = ["ours", *PEERS]
    parser.add_argument("--contenders", nargs="+", choices=names + METRICS, default=names)
    parser.add_argument("--skip-losses", action="store_true", help="run no peer on a model that we have failed on")
    parser.add_argument("--prepare", action="store_true", help="only build Stan's programs and fill caches")
    options = parser.parse_args(arguments)
    models = list(dict.fromkeys(model for name in options.models for model in GROUPS.get(name, [name])))
    if options.prepare:
        prepare(models)
        return
    if options.seeds:
        timing.compile_bytecode()
    race = Race(options, options.measure, options.minutes)
    try:
        for seed in options.seeds:
            race.run_seed(models, options.contenders, seed)
    except OutOfTime:
        print(f"\nOut of time in seed {seed}: these tables are incomplete. The same command goes on from here.")
    standings.print_tables(records.load(options.results), models)


if __name__ == "__main__":
    main()
