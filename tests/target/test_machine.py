"""Machines that deny executable memory, and machines with a GPU, which is mocked."""

import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcmc_infer.compiler import jax_compiler, machine
from mcmc_infer.target.traced import compile_space
from tests.compiler.toy import points
from tests.target.toy import ToySpace

HARDENED = """
import ctypes, sys
import numpy as np
from scipy.integrate import odeint
import mcmc_infer as mi
from mcmc_infer.target.traced import compile_space
from mcmc_infer.target.inspection import inspect_trace

PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))):
    sys.exit(77)
x = np.linspace(-2, 2, 3000)
model = mi.Model({"b": mi.Normal(0, 1, shape=2)}, lambda b: mi.Bernoulli(logit=b[0] + b[1] * x), data=np.sin(9 * x) < x)
print(mi.sample(model, seed=1).record.evaluation)
for compiler in ("LLVM", "JAX"):
    try:
        compile_space(model.space, np.zeros((2, 2)), {}, compiler=compiler)
    except mi.ModelError as error:
        print(error)
decay = lambda k: mi.Normal(odeint(lambda y, t: -k * y, [1.0], [0, 1])[1], 1)
print(inspect_trace(mi.Model({"k": mi.Uniform(0, 1)}, decay, data=[0.5]).space, np.zeros(1), {}).obstacle)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")
def test_without_executable_memory_a_trace_is_replayed():
    run = subprocess.run([sys.executable, "-c", HARDENED], capture_output=True, text=True, timeout=120)
    if run.returncode == 77:
        pytest.skip("needs Linux 6.3")
    assert run.returncode == 0, run.stderr
    way, *refusals = run.stdout.splitlines()
    assert "replayed in NumPy" in way
    assert ["denies executable memory" in line for line in refusals] == [True] * 3


@pytest.fixture
def gpu(monkeypatch):
    """The default device is a GPU. The list holds what JAX would have read on starting it."""
    cpu, read = jax.devices("cpu"), []

    def devices(platform=None):
        read.extend([] if read else [os.environ.get(machine.PREALLOCATE)])
        return cpu if platform == "cpu" else [SimpleNamespace(platform="gpu")]

    monkeypatch.setattr(jax, "devices", devices)
    monkeypatch.setattr(jax_compiler, "has_accelerator", lambda: True)
    monkeypatch.setattr(machine, "_start_jax", machine._start_jax.__wrapped__)
    monkeypatch.delenv(machine.PREALLOCATE, raising=False)
    return read


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_small_model_stays_on_the_cpu_and_reserves_nothing(gpu, xp):
    compiled = compile_space(ToySpace(lambda x: xp.sin(x[0]), 2), points(4, 2), {}, compiler="JAX")
    assert compiled._compilation.name == "JAX" and compiled._compilation._device.platform == "cpu"
    assert gpu == ["false"] and machine.PREALLOCATE not in os.environ


def test_the_users_own_setting_stands(gpu, monkeypatch):
    monkeypatch.setenv(machine.PREALLOCATE, "true")
    assert machine.jax_device(accelerate=True).platform == "gpu"
    assert gpu == ["true"] and os.environ[machine.PREALLOCATE] == "true"


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_large_model_asks_for_the_gpu(gpu, xp, monkeypatch):
    asked, data = [], np.linspace(0, 1, 1_500_000)
    monkeypatch.setattr(jax_compiler, "jax_device", lambda accelerate: asked.append(accelerate) or 1 / 0)
    with pytest.raises(Exception, match="division by zero"):
        compile_space(ToySpace(lambda x: xp.sin(x[0] * data).sum(), 1), points(1, 1), {}, compiler="JAX")
    assert asked == [True]
