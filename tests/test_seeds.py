"""Every example and every page of the manual gives its stated results on 30 seeds."""

import sys

import numpy as np
import pytest

from benchmarks import seeds
from benchmarks.programs import ANSWERS, EXAMPLES, PROGRAMS, wrong_answers

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the study forks")


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_results_hold_on_every_seed(name):
    assert {seed: run.faults for seed, run in seeds.study(name).items() if run.faults} == {}


def test_seeds_are_injected_and_a_run_that_strays_is_named():
    runs = seeds.study("README.md", [1, 2, 3, 4])
    means = [run.estimates["mean of b in fit 1"][0] for run in runs.values()]
    assert len(np.unique(means)) == 4 and all(run.calls and not run.faults for run in runs.values())
    means[2] += 0.025  # 0.3 posterior sd
    seeds.note_disagreements(runs)
    assert [seed for seed, run in runs.items() if run.faults] == [3]


def test_a_run_is_stopped_at_its_time_limit():
    assert seeds.run("workflow.md", 1, seconds=0).faults == ["stopped after 0 s"]


def test_a_wrong_or_missing_answer_is_named():
    assert {path.name for path in EXAMPLES} <= set(ANSWERS) <= set(PROGRAMS)
    assert wrong_answers("README.md", "a[F]  -2.722\nb  0.096") == []
    assert len(wrong_answers("README.md", "a[F]  -2.822")) == 2
