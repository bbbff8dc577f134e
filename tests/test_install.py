"""The package builds, installs into clean environments and works there.

These need uv, git, a package index, and Python 3.11 and 3.14 on the PATH. The git install takes the last commit.
"""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")]

ROOT = Path(__file__).parent.parent
PYTHONS = ["3.11", "3.14"]

# The likelihood is slow enough to be sent to the workers, and marks each process that calls it.
SLOW_JOB = """
import os, pathlib, time
import mcmc_infer as mi

folder = pathlib.Path("callers").resolve()
folder.mkdir()

def log_likelihood(mu):
    (folder / str(os.getpid())).touch()
    time.sleep(0.004)
    return -0.5 * (float(mu) - 3) ** 2

model = mi.Model({"mu": mi.Normal(0, 1)}, log_likelihood=log_likelihood)
fit = mi.sample(model, seed=1, workers=2, progress=PROGRESS)
assert abs(fit.mean("mu") - 1.5) < 4 * fit.mcse("mu")
print("workers:", len({path.name for path in folder.iterdir()} - {str(os.getpid())}))
"""

NOTEBOOK = """
import sys
from jupyter_client.manager import run_kernel

with run_kernel() as client:
    for cell in sys.argv[1:]:
        if client.execute_interactive(cell, timeout=300)["content"]["status"] != "ok":
            sys.exit(1)
"""


def run(*command, cwd):
    clean = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, encoding="utf-8", timeout=3600)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done


def install(folder, version, *arguments):
    """The Python of a new environment, after `uv pip install` with these arguments."""
    run("uv", "venv", "--no-python-downloads", "--python", version, "venv", cwd=folder)
    python = folder / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
    run("uv", "pip", "install", "--python", python, *arguments, cwd=folder)
    return python


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run("uv", "build", "--out-dir", folder, cwd=ROOT)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz")), "git": f"git+{ROOT.as_uri()}"}


def test_the_wheel_holds_the_typed_package_and_nothing_else(sources):
    with zipfile.ZipFile(sources["wheel"]) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    modules = {path.relative_to(ROOT).as_posix() for path in (ROOT / "mcmc_infer").rglob("*.py")}
    assert shipped == modules | {"mcmc_infer/py.typed"}


@pytest.mark.parametrize("version", PYTHONS)
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_a_clean_install_runs_the_readme(sources, source, version, tmp_path):
    python = install(tmp_path, version, sources[source])
    example = re.search(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(encoding="utf-8"), re.S | re.M)[1]
    follow_up = """
import importlib.util
assert abs(fit.mean("b") - 0.095) < 4 * fit.mcse("b")
assert "site-packages" in mi.__file__ and not importlib.util.find_spec("jax")
fit.save("fit.nc")
assert mi.load("fit.nc").mean("a[F]") == fit.mean("a[F]")
"""
    done = run(python, "-c", example + follow_up, cwd=tmp_path)
    assert "HPD" in done.stdout and done.stderr == ""
    run(python, shutil.copy(ROOT / "examples" / "horse_kicks.py", tmp_path), cwd=tmp_path)
    assert list(tmp_path.glob("*.png"))


@pytest.mark.parametrize("version", PYTHONS)
def test_a_script_with_no_main_guard_has_workers_and_a_bar(sources, version, tmp_path):
    python = install(tmp_path, version, sources["wheel"])
    (tmp_path / "job.py").write_text(SLOW_JOB.replace("PROGRESS", "True"))
    done = run(python, "job.py", cwd=tmp_path)
    assert done.stdout == "workers: 2\n"
    assert "100%|" in done.stderr and "Warning" not in done.stderr


@pytest.mark.parametrize("version", PYTHONS)
def test_a_jupyter_kernel_has_workers_and_an_unasked_bar(sources, version, tmp_path):
    python = install(tmp_path, version, sources["wheel"], "ipykernel")
    done = run(python, "-c", NOTEBOOK, SLOW_JOB.replace("PROGRESS", "None"), "fit.summary()", cwd=tmp_path)
    assert "workers: 2\n" in done.stdout and "HPD" in done.stdout
    assert "100%|" in done.stderr and "Warning" not in done.stderr


def test_the_lowest_versions_allowed_pass_the_tests(tmp_path):
    python = install(tmp_path, PYTHONS[0], "--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml")
    # The test tools may be as new as those versions permit.
    (tmp_path / "lowest.txt").write_text(run("uv", "pip", "freeze", "--python", python, cwd=tmp_path).stdout)
    run("uv", "pip", "install", "--python", python, "-c", "lowest.txt", f"{ROOT}[test]", cwd=tmp_path)
    run(python, "-m", "pytest", "-q", cwd=ROOT)
