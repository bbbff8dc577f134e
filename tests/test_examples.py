"""Every script in examples/ runs cleanly in an empty directory, and prints the known answers."""

import os
import re
import subprocess
import sys

import pytest

from benchmarks.programs import EXAMPLES, NUMBER, ROOT, wrong_answers

FILES = {
    "horse_kicks": ["horse_kicks_trace.png"],
    "three_observations": ["three_observations.png"],
    "change_of_parameter": ["change_of_parameter.png"],
    "varying_slopes": ["varying_slopes.png"],
    "capture_recapture": ["capture_recapture.png"],
    "ordinal_regression": ["party_by_leaning.png"],
    "expensive_likelihood": ["supernovae_corner.png", "supernovae_distances.png"],
    "rival_models": ["stopping_distance.png", "stopping_distance.html"],
}
SLOW = {"epidemic_ode", "varying_slopes", "capture_recapture", "ordinal_regression"}
SCRIPTS = [pytest.param(path, id=path.stem, marks=[pytest.mark.slow] if path.stem in SLOW else []) for path in EXAMPLES]
# As in a default install. A None in sys.modules would break SciPy, which looks there.
WITHOUT_JAX = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest, **named: None if name == "jax" else find(name, *rest, **named)
"""


@pytest.mark.parametrize("script", SCRIPTS)
def test_example_runs_and_prints_its_answers(script, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_JAX)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, tmp_path))), "PYTHONUTF8": "1"}
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    assert re.search(NUMBER, done.stdout)
    assert wrong_answers(script.name, done.stdout) == [], done.stdout
    for name in FILES.get(script.stem, []):
        # A blank figure compresses to under 3 kB.
        assert (tmp_path / name).stat().st_size > 10_000
