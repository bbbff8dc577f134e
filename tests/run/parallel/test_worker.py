"""A worker ends with its parent."""

import subprocess
import sys

import pytest

from tests.run.long_runs import start_script, wait_until

# As on Windows, where the parent's number stays after it has ended.
WORKER = """
    import os, pathlib, sys, time
    from mcmc_infer.run.parallel.worker import initialise

    os.getppid = lambda: int(sys.argv[1])
    initialise("token", pathlib.Path("model"), int(sys.argv[1]))
    pathlib.Path("settled").touch()
    time.sleep(600)
"""


@pytest.mark.parametrize("reaped", [True, False])
def test_a_worker_lives_as_long_as_its_parent(tmp_path, reaped):
    (tmp_path / "model").touch()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        worker = start_script(tmp_path, WORKER, parent.pid)
        try:
            wait_until((tmp_path / "settled").exists)
            with pytest.raises(subprocess.TimeoutExpired):
                worker.wait(0.7)
            parent.kill()
            if reaped:
                parent.wait()
            assert worker.communicate(timeout=30) == ("", "")
        finally:
            parent.kill()
            worker.kill()
    assert not (tmp_path / "model").exists()
