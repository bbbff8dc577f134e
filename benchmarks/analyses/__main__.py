"""Our posterior means and sds beside PyMC's, and the length of each model's code.

Ours has its defaults. PyMC's answers are recorded in `pymc.json`. The difference is the largest over all parameters, in
Monte Carlo errors of the two together. Lines leave out blanks, docstrings, the `def` and PyMC's `return model`.
"""

import argparse
import inspect
import json
import re

import numpy as np

import mcmc_infer as mi
from benchmarks import records
from benchmarks.analyses import data, models

NAMES = [name.removesuffix("_in_pymc") for name in vars(models) if name.endswith("_in_pymc")]
RECORDED = data.FOLDER / "pymc.json"
OUR_NAMES = {"chol_stds": "sd", "chol_corr": "R"}
AGREEMENT = 4.5


def code(function) -> list[str]:
    lines = [line.strip() for line in inspect.getsource(function).splitlines()[1:]]
    return [line for line in lines if line and line != "return model" and not line.startswith('"""')]


def record(name: str) -> dict:
    """Each parameter's means, their errors, its sds and their errors, by PyMC."""
    import arviz as az
    import pymc as pm
    import pytensor.tensor as pt

    with getattr(models, f"{name}_in_pymc")(data.load(name), pm, pt) as model:
        options = {"draws": 10_000} if model.discrete_value_vars else {"draws": 2500, "nuts_sampler": "numpyro"}
        trace = pm.sample(chains=2, cores=1, random_seed=1, progressbar=False, **options).posterior
    trace = trace.drop_vars("chol", errors="ignore")
    mean, sd = trace.mean(("chain", "draw")), trace.std(("chain", "draw"))
    tables = [mean, az.mcse(trace), sd, az.mcse((trace - mean) ** 2) / (2 * sd)]
    found = {
        OUR_NAMES.get(one, one): [[float(f"{x:.6g}") for x in np.nan_to_num(t[one].values.ravel())] for t in tables]
        for one in trace
    }
    return {"version": pm.__version__, "parameters": found}


def difference(name: str, seed: int = 1) -> float:
    fit, errors = mi.sample(getattr(models, name)(data.load(name)), seed=seed), []
    for parameter, columns in json.loads(RECORDED.read_text())[name]["parameters"].items():
        for statistic, (value, error) in zip(["mean", "sd"], np.reshape(columns, (2, 2, -1)), strict=True):
            own, own_error = np.ravel(getattr(fit, statistic)(parameter)), np.ravel(fit.mcse(parameter, statistic))
            errors += list(np.abs(own - value) / (np.hypot(np.nan_to_num(own_error), error) + 1e-9))
    return float(np.max(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--record", action="store_true", help="only run PyMC, and keep its answers")
    options = parser.parse_args()
    rows = [["Analysis", "Model from", "Needs", "Difference", "Lines (PyMC)", "Tokens (PyMC)"]]
    for name in options.models:
        if options.record:
            known = (json.loads(RECORDED.read_text()) if RECORDED.exists() else {}) | {name: record(name)}
            RECORDED.write_text("{\n" + ",\n".join(f'"{key}": {json.dumps(known[key])}' for key in known) + "\n}\n")
            continue
        ours, theirs = (code(getattr(models, name + end)) for end in ("", "_in_pymc"))
        tokens = [len(re.findall(r"[\w.]+|\S", " ".join(lines))) for lines in (ours, theirs)]
        source = getattr(models, name).__doc__.removesuffix(".").split(": ")
        rows.append(
            [name, *source, f"{difference(name):.1f}", f"{len(ours)} ({len(theirs)})", "{} ({})".format(*tokens)]
        )
    if not options.record:
        records.print_table(__doc__.strip(), rows)


if __name__ == "__main__":
    main()
