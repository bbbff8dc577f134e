"""How near "auto" comes to our own best sampler, on the measures of `benchmarks.speed`.

A sampler that takes much longer than "auto" did is stopped. `benchmarks.scaling` measures the largest model.
"""

from benchmarks import further, records, speed, standings, timing
from benchmarks.posteriordb import NAMES

CONTENDERS = {"ours": "auto", "ours-metropolis": "metropolis", "ours-hmc": "hmc"}
PATIENCE = 1.5  # times what "auto" took
COMPILING = 3  # seconds more, since throughput leaves compilation out


def print_tables(recorded: list[dict], models: list[str]) -> None:
    for measure, title in standings.TITLES.items():
        rows = [["model", *CONTENDERS.values(), "best / auto"]]
        for model in models:
            runs = [records.select(recorded, model=model, contender=name, measure=measure) for name in CONTENDERS]
            auto, *others = (standings.median_time(own, measure) for own in runs)
            best = min((time.seconds for time in others if time and not time.doubt), default=None)
            ratio = f"{auto.seconds / best:.2f}" if auto and best else ""
            rows.append([model, *(standings.cell(own, measure) for own in runs), ratio])
        records.print_table(title, rows)


def main() -> None:
    parser = timing.parser(__doc__, [*NAMES, *further.DEFINITIONS], "choice.jsonl")
    speed.add_limits(parser)
    parser.set_defaults(seeds=[1])
    options = parser.parse_args()
    timing.compile_bytecode()
    races = [speed.Race(options, measure) for measure in standings.TARGETS]
    for seed in options.seeds:
        for model in options.models:
            for contender in CONTENDERS:
                auto = races[0].runs(model, contender="ours", seed=seed, outcome="finished")
                limit = COMPILING + PATIENCE * auto[0]["wall"] if auto and contender != "ours" else options.cap
                for race in races:
                    race.run_ours(model, contender, seed, limit)
    print_tables(records.load(options.results), options.models)


if __name__ == "__main__":
    main()
