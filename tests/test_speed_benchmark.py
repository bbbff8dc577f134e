"""The rules by which `benchmarks.speed` runs peers, credits them and counts gains."""

import math
import os
import sys

import numpy as np
import pytest
from scipy.signal import lfilter

pytest.importorskip("resource")

from benchmarks import posteriordb, quality, records, speed, standings, timing

needs_data = pytest.mark.skipif("POSTERIORDB" not in os.environ, reason="needs POSTERIORDB")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")

FINISHED = {"outcome": "finished", "length": 1000, "limit": 30, "wall": 5.0, "warming": 1.0, "drawing": 2.0}
FINISHED |= {"ess": 1000, "r_hat": 1.0, "off": 0.5, "megabytes": 100}
STOPPED = {"outcome": "stopped", "megabytes": 100}


def run(contender, measure="script", **changes):
    ours = {"wall": 1.0, "warming": 0, "drawing": 0.5, "ess": 2000} if contender == "ours" else {}
    return FINISHED | ours | {"model": "kidiq", "contender": contender, "seed": 1, "measure": measure} | changes


def gain(*runs, measure="script"):
    return standings.gain(standings.runs_for(runs, "kidiq", measure), measure)


def test_a_peer_is_credited_at_the_length_that_it_needs_and_stan_pays_for_its_build():
    assert standings.credit(run("numpyro"), "script") == (7, "")
    assert standings.credit(run("numpyro", ess=4000), "script") == (4, "")
    assert standings.credit(run("stan", built=10), "script") == (17, "")
    assert standings.credit(run("stan", built=10), "throughput") == (41, "")


def test_ours_pays_for_a_shortfall_and_gets_nothing_for_a_surplus():
    assert standings.credit(run("ours", ess=1000), "script").seconds == 2
    assert standings.credit(run("ours", ess=4000), "script").seconds == 1


def test_only_the_fastest_peer_counts():
    assert gain(run("ours"), run("numpyro"), run("nutpie", wall=20), run("stan", **STOPPED, limit=8)) == (7, "")


@pytest.mark.parametrize("doubt", [{"r_hat": 1.2}, {"off": 1.5}, {"ess": 50, "drawing": 0}, STOPPED | {"limit": 7}])
def test_a_peer_that_did_not_converge_gives_only_a_bound(doubt):
    assert gain(run("ours"), run("numpyro", **doubt), run("nutpie", wall=50)).mark == "bound"


def test_a_bound_counts_for_ten_at_most_and_a_time_in_full():
    assert gain(run("ours"), run("numpyro", ess=2)) == (10, "bound")
    assert gain(run("ours"), run("numpyro", wall=48)) == (50, "")


@pytest.mark.parametrize("fault", [{"off": 1.1}, STOPPED, {"outcome": "failed"}])
def test_one_bad_seed_of_ours_is_a_loss_with_or_without_a_peer(fault):
    ours = [run("ours"), run("ours", seed=2, **fault), run("ours", seed=3)]
    assert gain(*ours, run("numpyro")) == gain(*ours) == (0.1, "failed")


def test_without_a_reference_ours_must_agree_with_a_converged_peer():
    def unjudged(contender, mean, **changes):
        record = run(contender, moments={"x": [mean, 0.03, 1, 0.02, 3]}, **changes)
        return {key: value for key, value in record.items() if key != "off"}

    assert gain(unjudged("ours", 0.05), unjudged("numpyro", 0)) == (7, "")
    assert gain(unjudged("ours", 0.5), unjudged("numpyro", 0)).mark == "failed"
    assert gain(unjudged("ours", 0.5), unjudged("numpyro", 0, r_hat=2)).mark == "bound"


def test_the_headline_counts_failures_as_losses():
    gains = {"a": standings.Gain(10, "bound"), "b": standings.Gain(8), "c": standings.Gain(0.1, "failed")}
    assert standings.headline("All", gains) == ["All", "3", "2", "8", "loss (c)", "2", "1", "1", "1"]


def autocorrelated(rng, correlation, size):
    return lfilter([math.sqrt(1 - correlation**2)], [1, -correlation], rng.standard_normal(size), axis=1)


@pytest.mark.parametrize("seed", range(3))
def test_the_slowest_of_many_scalars_is_among_those_examined(seed):
    rng = np.random.default_rng(seed)
    x, slow = autocorrelated(rng, 0.2, (2, 1000, 2000)), rng.integers(2000)
    x[..., slow] = autocorrelated(rng, 0.7, (2, 1000))
    assert any(np.array_equal(found, x[..., slow]) for found in quality.slowest({"x": x}))


def test_a_stuck_scalar_has_not_converged():
    x = np.random.default_rng(1).standard_normal((2, 500, 120))
    x[..., 7] = 1.0
    with np.errstate(invalid="ignore", divide="ignore"):
        found = quality.assess("simulated", {"x": x}, is_ours=False)
    assert not standings.has_converged({"outcome": "finished"} | found)


@pytest.fixture
def race(tmp_path, monkeypatch):
    """Runs the command on kidiq, with made-up processes. Returns their libraries, lengths, seeds and limits."""
    started, usual = [], {"ours": {"wall": 1.0}, "emcee": {"wall": 30}, "numpyro": {"wall": 5.0}, "nutpie": {"wall": 9}}

    def made_up(model, library, setting, length, seed, limit):
        started.append((library, length, seed, round(limit, 1)))
        scale = 1 if library == "ours" else length / 1000
        record = FINISHED | {"length": length, "limit": limit, "ess": length, "drawing": 0.5 * scale}
        record |= usual.get(library, {"wall": 2.0})
        return record if record["wall"] <= limit else STOPPED | {"length": length, "limit": limit}

    monkeypatch.setattr(timing, "run", made_up)
    monkeypatch.setattr(timing, "compile_bytecode", lambda: None)
    monkeypatch.setattr(speed, "build_stan", lambda model: 4.0)

    def command(*arguments, **changes):
        started.clear()
        usual.update(changes)
        speed.main(["--models", "kidiq", "--results", str(tmp_path / "runs.jsonl"), *arguments])
        return list(started)

    return command


def test_peers_are_stopped_behind_us_or_the_fastest_and_only_those_near_it_get_more_seeds(race, capsys):
    first = [("ours", 2000, 1, 30), ("emcee", 1000, 1, 10), ("numpyro", 1000, 1, 10)]
    first += [("stan", 1000, 1, 4.3), ("nutpie", 1000, 1, 8.3)]
    second = [("ours", 2000, 2, 30), ("numpyro", 1000, 2, 30), ("stan", 1000, 2, 26)]
    assert race("--seeds", "1", "2") == first + second
    assert "| kidiq | 1 (2) | > 10 | 5.5 (2) | 6.5 (2) | > 8.26 | 5.5 |" in " ".join(capsys.readouterr().out.split())
    assert race("--seeds", "1", "2") == []


def test_throughput_reuses_finished_peers_and_lengthens_those_near_the_fastest(race):
    race("--seeds", "1", "--contenders", "ours", "numpyro")
    command = ["--seeds", "1", "--contenders", "ours", "numpyro", "--measure", "throughput"]
    assert [job[:2] for job in race(*command)] == [("ours", 20_000), ("numpyro", 14_000)]
    assert race(*command) == []


def test_an_unconverged_leader_gets_one_longer_run(race):
    jobs = race("--seeds", "1", "--contenders", "ours", "numpyro", numpyro={"wall": 5.0, "ess": 50})
    assert [job[:2] for job in jobs] == [("ours", 2000), ("numpyro", 1000), ("numpyro", 14_000)]
    assert race("--seeds", "1", "--contenders", "ours", "numpyro") == []


def test_a_time_out_is_repeated_only_under_a_higher_cap(race):
    assert race("--skip-losses", ours={"wall": 50}) == [("ours", 2000, 1, 30)]
    assert race("--skip-losses") == []
    assert race("--seeds", "1", "--contenders", "ours", "--cap", "60") == [("ours", 2000, 1, 60)]
    assert race("--seeds", "2", "--contenders", "ours") == [("ours", 2000, 2, 60)]


@linux_only
def test_a_process_is_stopped_or_its_error_is_kept_without_paths(tmp_path):
    def watch(code, limit):
        return timing.watch([sys.executable, "-c", code], tmp_path / "sign", limit)

    assert watch("import time; time.sleep(600)", 0.1)["outcome"] == "stopped"
    assert watch("open('/no/such/file')", 600)["message"].endswith("directory: 'file'")
    (tmp_path / "sign").touch()
    assert watch("import time; time.sleep(0.3)", 0.1) is None


@needs_data
@linux_only
def test_a_run_of_ours_is_timed_and_judged(tmp_path):
    path = tmp_path / "runs.jsonl"
    speed.main(["--models", "kidiq", "--contenders", "ours", "--seeds", "1", "--cap", "600", "--results", str(path)])
    [record] = records.load(path)
    assert standings.has_converged(record)
    assert 0 < record["drawing"] < record["wall"]
    assert record["megabytes"] > 10


@needs_data
def test_draws_that_miss_the_reference_are_off():
    expected, noise = posteriordb.reference("kidiq"), np.random.default_rng(1).standard_normal((2, 1000, 3))
    means, squares = (np.array([expected[k + end][0] for k in ("beta[1]", "beta[2]", "sigma")]) for end in ("", "^2"))

    def off(shift):
        x = means + np.sqrt(squares - means**2) * (noise + shift)
        return quality.assess("kidiq", {"beta": x[..., :2], "sigma": x[..., 2]}, is_ours=True)["off"]

    assert off(0) < 1 < off(0.3)
