"""CmdStan, with stanc's --O1 and precompiled headers. CMDSTAN names the installation.

The eleven have programs of their own, with Stan's GLM functions. The field set has posteriordb's, without their
generated quantities. Each is built once, in STAN_BUILDS, and the CPU time of that build is added to every Script time.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import pharmacokinetics as pk
from benchmarks.field import sources, stan
from benchmarks.peers import CHAINS, INITIAL, STAN_BUILDS, WARM_UP, Result, quantiles
from benchmarks.posteriordb import REGRESSIONS, load_data, regression_data

PROGRAMS = Path(__file__).parent / "stan"
STARTS = INITIAL | {
    "pharmacokinetics": {"typical": pk.TYPICAL, "individual": [pk.TYPICAL] * pk.SUBJECTS, "half_saturation": 7}
}
CHAIN_SECONDS = 3600


def as_json(fields: dict) -> bytes:
    return json.dumps(fields, default=np.ndarray.tolist).encode()


def own_data(model: str) -> dict:
    if model in REGRESSIONS:
        x, y = regression_data(model)
        return {"N": len(y), "K": x.shape[1], "x": x, "y": y}
    if model == "pharmacokinetics":
        data = vars(pk.simulate()) | {"hours": pk.HOURS[1:], "centre": pk.TYPICAL, "tolerance": pk.TOLERANCE}
        return data | dict(zip("SDH", data["levels"].shape, strict=True))
    return vars(load_data(model))


def build(model: str) -> float:
    """Build the program on first need, and return the CPU seconds that this took."""
    if model in sources.NAMES:
        source = re.split(r"^generated quantities", sources.stan_program(model).read_text(), flags=re.MULTILINE)[0]
        data = sources.data_json(model)
    else:
        source, data = (PROGRAMS / f"{model}.stan").read_text(), as_json(own_data(model))
    stan.build(STAN_BUILDS / model, source, data, "--O1")
    return float((STAN_BUILDS / model / "build.seconds").read_text())


def run(model, setting, length, seed):
    program = stan.Program(STAN_BUILDS / model, transformed=model not in sources.NAMES)
    (program.folder / "initial.json").write_bytes(as_json(STARTS.get(model, {})))
    metric = {"diagonal": "diag_e", "dense": "dense_e"}[setting]
    arguments = f"sample num_warmup={WARM_UP} num_samples={length} algorithm=hmc metric={metric} random seed={seed}"

    def chain(number):
        draws, _ = program.run(f"{arguments} id={number} init=initial.json", f"chain{number}", CHAIN_SECONDS)
        log = (program.folder / f"chain{number}.log").read_text()
        return draws, [float(x) for x in re.findall(r"(\S+) seconds \((?:Warm-up|Sampling)\)", log)]

    with ThreadPoolExecutor(CHAINS) as pool:
        chains, seconds = zip(*pool.map(chain, range(1, CHAINS + 1)), strict=True)
    helpers = () if model in sources.NAMES else ("z",)
    names = [name for name in program.parameters if name not in helpers]
    draws = {name: np.stack([one[name] for one in chains]) for name in names}
    return Result(draws, quantiles(draws), *max(seconds, key=sum))
