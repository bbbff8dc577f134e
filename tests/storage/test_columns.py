import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcmc_infer.storage.columns import Columns


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.integers(1, 12))
def test_thinning_takes_no_notice_of_blocks(lengths, stride):
    steps, columns = np.arange(2.0 * sum(lengths)).reshape(-1, 2), Columns()
    for block in np.split(steps, np.cumsum(lengths)[:-1]):
        columns.append({"x": block})
    np.testing.assert_array_equal(columns.thinned(stride).by_element("x", 2, np.array([0]))[0], steps[::stride].T)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's peak from /proc")
def test_laying_out_by_chain_holds_no_draw_twice():
    script = """
import numpy as np
from mcmc_infer.storage.columns import Columns

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

np.empty(2**21 + 2**20)  # after which the C library keeps freed blocks for itself
columns, others, before = Columns(), [], peak()
for step in range(0, 800, 10):
    columns.append({"x": np.ones((10, 4, 8192)) * np.arange(step, step + 10)[:, None, None]})
    others.append(np.ones(1000))
draws = columns.drain(2, None)["x"]
assert (draws[:, :, -1] == np.tile(np.arange(800), 2)).all()
print((peak() - before) / draws.nbytes)
"""
    assert 0.9 < float(subprocess.check_output([sys.executable, "-c", script])) < 1.4
