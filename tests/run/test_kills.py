"""Real signals to real processes."""

import os
import signal
import time

import psutil
import pytest

import mcmc_infer as mi
from tests.run.long_runs import SAMPLERS, SHORT, assert_same_run, line, line_for, start_script, wait_until

# Each run is forked from one process that has done the imports, so that a kill costs little.
KILLER = """
    import os, signal, sys, time
    import emcee, filelock, numpy as np
    import mcmc_infer as mi
    from mcmc_infer.run.parallel import local
    from mcmc_infer.storage import checkpoint
    from tests.run.long_runs import SAMPLERS, SHORT, line_for

    # Writing takes up much of the run, so that many kills land in a write.
    checkpoint.INTERVAL = local.PIECE_SECONDS = 0.002

    def attempt(sampler, path, seconds):
        child = os.fork()
        if not child:
            mi.sample(line_for(sampler), SAMPLERS[sampler], checkpoint=path, **SHORT)
            os._exit(0)
        if seconds is not None:
            time.sleep(seconds)
            os.kill(child, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, -signal.SIGKILL), code
        return code != 0

    rng, runs = np.random.default_rng(0), 0
    for sampler in SAMPLERS:
        began, kills = time.monotonic(), 0
        attempt(sampler, f"{sampler}-whole.checkpoint", None)
        length = time.monotonic() - began
        while kills < int(sys.argv[1]):
            path, runs = f"{sampler}-{runs}.checkpoint", runs + 1
            for _ in range(min(2, int(sys.argv[1]) - kills)):
                kills += attempt(sampler, path, rng.uniform(0, length))
            attempt(sampler, path, None)
"""

# No __main__ guard, and a lambda.
WITH_WORKERS = """
    import os, pathlib, sys, time
    import mcmc_infer as mi
    from tests.run.long_runs import SHORT, line

    hook = lambda: (pathlib.Path(f"{os.getpid()}.pid").touch(), time.sleep(0.005))
    mi.sample(line(hook), "metropolis", workers=2, checkpoint=sys.argv[1] or None, **SHORT)
"""


@pytest.mark.parametrize("kills", [2, pytest.param(40, marks=pytest.mark.slow)])
def test_killed_runs_resume_to_the_same_bits(tmp_path, kills):
    killer = start_script(tmp_path, KILLER, kills)
    _, errors = killer.communicate(timeout=1800)
    assert killer.returncode == 0, errors
    for name, sampler in SAMPLERS.items():
        expected, paths = mi.sample(line_for(name), sampler, **SHORT), list(tmp_path.glob(f"{name}-*.checkpoint"))
        assert len(paths) > kills / 2
        for path in paths:
            assert_same_run(mi.load(path, line()), expected)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("stop", "path"), [("ctrl-c", "run.checkpoint"), ("ctrl-c", ""), ("kill", "run.checkpoint")])
def test_a_stopped_script_leaves_its_work_and_no_workers(tmp_path, stop, path):
    script = start_script(tmp_path, WITH_WORKERS, path)
    try:
        wait_until(lambda: len({int(file.stem) for file in tmp_path.glob("*.pid")} - {script.pid}) == 2)
        family = [child.pid for child in psutil.Process(script.pid).children(recursive=True)]
        if path:
            wait_until(lambda: mi.load(tmp_path / path).calls > 0)
        else:
            time.sleep(0.5)
        if stop == "ctrl-c":
            os.killpg(script.pid, signal.SIGINT)  # as a terminal does
        else:
            script.kill()
        _, errors = script.communicate(timeout=30)
    finally:
        script.kill()
    wait_until(lambda: not any(map(alive, family)), 10)
    assert not list(tmp_path.glob("mcmc_infer-model-*"))
    (kept,) = tmp_path.glob("*.checkpoint")
    if stop == "ctrl-c":
        assert errors.count("Traceback") == 1
        assert str(kept) in errors
    assert mi.load(kept).calls > 0
    expected = mi.sample(line(), "metropolis", **SHORT)
    assert_same_run(mi.sample(line(), "metropolis", checkpoint=kept, **SHORT), expected)
