"""The field set's models, references, judge and runner. Its table comes from `python -m benchmarks.field`."""

import json
import os

import numpy as np
import pytest
from scipy.signal import lfilter

pytest.importorskip("resource")

from benchmarks.field import references, runner
from benchmarks.field.__main__ import main
from benchmarks.field.judge import judge
from benchmarks.field.models import build
from benchmarks.field.quantities import Moments, compared, moments
from benchmarks.field.references import Reference
from benchmarks.field.sources import NAMES
from benchmarks.field.worker import digest

needs_data = pytest.mark.skipif("POSTERIORDB" not in os.environ, reason="needs POSTERIORDB")
linux_only = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="the runner's limits are Linux's")

# Where 0.3 for every element has no density.
POSSIBLE = {
    "mixture5": {"theta": np.full(5, 1 / 5)},
    "hmm": {"pi1": np.full(3, 1 / 3), "A": np.full((3, 3), 1 / 3), "mu": [10, 20, 30]},
    "drive": {"theta1": [0.9, 0.1], "theta2": [0.1, 0.9], "phi": [-2, -1], "lam": [2, 3]},
    "sir": {"beta": 1, "gamma": 0.2, "xi": 10},
    "votes": {"prop_var": np.full(17, 1 / 17)},
}


@needs_data
@pytest.mark.parametrize("name", NAMES)
def test_a_model_has_a_finite_density_and_the_quantities_of_its_reference(name):
    model = build(name)
    point = {key: np.full(shape, 0.3) for key, shape in model.shapes.items()} | POSSIBLE.get(name, {})
    assert np.isfinite(model.log_density(**point))
    if expected := references.load(name).moments:
        assert set(compared(name, {key: np.array([[x]]) for key, x in point.items()})) == set(expected)


def normal_run(seed, shift=0.0, scale=1.0):
    """The record of 4,000 exact draws of 30 standard normals, with the last one moved and stretched."""
    x = np.random.default_rng(seed).standard_normal((4, 1000, 30))
    x[..., -1] = shift + scale * x[..., -1]
    return {"model": "bones", "outcome": "returned", "moments": moments("bones", {"x": x})}


@pytest.fixture(scope="module")
def standard():
    return Reference(normal_run(0)["moments"])


@pytest.mark.parametrize("seed", range(1, 6))
def test_exact_draws_are_right(standard, seed):
    assert judge(normal_run(seed), standard).word == "right"


@pytest.mark.parametrize(
    ("fault", "named"), [({"shift": 0.2}, "mean"), ({"scale": 1.15}, "sd"), ({"scale": 0.85}, "sd")]
)
def test_one_faulty_element_is_wrong(standard, fault, named):
    verdict = judge(normal_run(1, **fault), standard)
    assert verdict.word == "wrong"
    assert verdict.detail.startswith(f"{named} of x[30]")


@pytest.mark.parametrize("row", [None, [np.nan, 0.01, 1, 0.01, 3], [0, np.nan, 1, 0.01, 3], [1, 5, 1, 5, 3]])
def test_a_missing_quantity_or_a_huge_error_is_no_excuse(standard, row):
    record = normal_run(1)
    del record["moments"]["x[3]"]
    record["moments"] |= {"x[3]": row} if row else {}
    assert judge(record, standard).word == "wrong"


def test_the_error_of_an_sd_is_calibrated_on_antithetic_draws():
    noise = np.random.default_rng(1).standard_normal((4, 1100, 200))
    x = lfilter([np.sqrt(1 - 0.6**2)], [1, 0.6], noise, axis=1)[:, 100:]
    errors = [(found.sd - 1) / found.mcse_sd for found in moments("bones", {"x": x}).values()]
    assert abs(np.std(errors) - 1) < 4 / np.sqrt(2 * len(errors))


def test_exact_draws_with_a_heavy_tail_are_right():
    def draws(seed, length, count):
        return {"x": np.random.default_rng(seed).lognormal(0, 1, (4, length, count))}

    reference = Reference({"x[1]": moments("bones", draws(0, 25_000, 1))["x[1]"]})
    runs = [{"outcome": "returned", "moments": {"x[1]": row}} for row in moments("bones", draws(1, 500, 200)).values()]
    assert sum(judge(run, reference).word == "wrong" for run in runs) <= 1  # 0.2 are expected


def stan_run(**changes):
    run = {"warmup": 1000, "draws": 2000, "r_hat": 1.0, "r_hat_as_written": 1.0, "ess": 2000} | changes
    return references.interpret({"run": run, "moments": {"x[1]": [0, 0.02, 1, 0.02, 3]}})


def test_only_a_long_failed_run_of_stan_excuses_an_error_and_only_one_that_names_the_cause():
    named = {"model": "mixture5", "outcome": "refused", "message": "The components' labels switch."}
    failed = {"r_hat": 1.5, "r_hat_as_written": 1.5}
    assert judge(named, stan_run(**failed)).word == "right"
    assert judge(named, stan_run(**failed, draws=100)).word == "refused"
    assert judge(named, stan_run()).word == "refused"
    assert judge(named | {"message": "It needs a gradient."}, stan_run(**failed)).word == "refused"
    assert judge(named | {"outcome": "crashed"}, stan_run(**failed)).word == "crashed"


@pytest.mark.parametrize("doubt", [{"r_hat": 1.2}, {"ess": 50}])
def test_an_unconverged_reference_judges_nothing(doubt):
    assert stan_run().moments == {"x[1]": Moments(0, 0.02, 1, 0.02, 3)}
    assert judge(normal_run(1), stan_run(**doubt)).word == "no reference"


def test_mixtures_are_compared_whatever_their_labels():
    rng = np.random.default_rng(1)
    draws = {"mu": rng.normal(size=(2, 9, 2)), "sigma": rng.random((2, 9, 2)), "theta": rng.random((2, 9))}
    swapped = {"mu": draws["mu"][..., ::-1], "sigma": draws["sigma"][..., ::-1], "theta": 1 - draws["theta"]}
    first, second = compared("collapse", draws), compared("collapse", swapped)
    assert len(first) == 6
    assert all(np.allclose(first[label], second[label]) for label in first)


def test_a_large_model_keeps_its_scalars_and_both_ends_of_an_array():
    labels = list(compared("sat", {"rho": np.zeros((1, 1)), "theta": np.zeros((1, 1, 600))}))
    assert (len(labels), labels[:2], labels[-1]) == (41, ["rho", "theta[1]"], "theta[600]")


def test_the_hash_sees_one_bit_but_not_the_memory_layout():
    x = np.random.default_rng(1).normal(size=(4, 10))
    nudged = x.copy()
    nudged[3, 9] = np.nextafter(x[3, 9], 9)
    assert digest({"x": x}) == digest({"x": np.asfortranarray(x)}) != digest({"x": nudged})


@needs_data
@linux_only
def test_the_command_judges_records_and_reprints_a_run(tmp_path, capsys):
    options = ["bones", "--records", str(tmp_path / "runs.jsonl")]
    main(options)
    printed = capsys.readouterr().out
    assert printed.startswith("bones, seed 1: right")
    assert json.loads((tmp_path / "runs.jsonl").read_text())["calls"] > 0
    main([*options, "--table"])
    assert printed.endswith(capsys.readouterr().out)
    main([*options, "--table", "--against", "mcmc_infer"])
    assert " same |" in capsys.readouterr().out


# A stand-in for the library, which also shows that the one on PYTHONPATH is the one measured.
LIBRARY = """
import os, types
class ModelError(ValueError): pass
class ConvergenceError(RuntimeError): pass
Model = Normal = StudentT = Flat = lambda *args, **kwargs: None
def spin():  # an interrupt can escape a try that opens with the loop itself
    while True: pass
def sample(model, seed):
    try:
        {}
    except KeyboardInterrupt as error:
        error.fit = types.SimpleNamespace(calls=7)
        raise
"""


@needs_data
@linux_only
@pytest.mark.parametrize(
    ("statement", "outcome", "message", "calls"),
    [
        ("raise ModelError('no')", "refused", "ModelError: no", None),
        ("raise ValueError('no')", "crashed", "ValueError: no", None),
        ("os._exit(3)", "crashed", "Exit status 3", None),
        ("bytes(3 * 2**30)", "crashed", "MemoryError", None),
        ("spin()", "timed out", "", 7),
    ],
)
def test_each_way_to_fail_is_told_apart(tmp_path, monkeypatch, statement, outcome, message, calls):
    (tmp_path / "mcmc_infer.py").write_text(LIBRARY.format(statement))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    record = runner.run("splines", seed=1, seconds=0.3, gigabytes=2)
    assert (record["outcome"], record["calls"]) == (outcome, calls)
    assert record["message"].startswith(message)
