import tracemalloc

import numpy as np
import pytest

import mcmc_infer as mi
from mcmc_infer.run import memory
from tests.run.long_runs import Tripwire, line


@pytest.mark.parametrize("request_", [{"draws": 10**12}, {"ess": 1e13}, {"draws": 10**4, "chains": 10**9}])
def test_a_request_that_cannot_fit_is_refused_before_any_call(request_):
    counter = Tripwire()
    model = line(counter)
    before = counter.calls
    with pytest.raises(mi.ModelError, match="GiB of memory.*Divide (draws|ess) by"):
        mi.sample(model, **request_)
    assert counter.calls == before


def wide(a):
    return np.full((200, 1000), a)


def wide_near_the_data(a):
    return np.full((200, 1000), a) if a > 50 else 1 / 0


@pytest.fixture
def one_gibibyte(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 2**30)


@pytest.mark.parametrize("form", ["plain", "vectorised", "log density"])
def test_a_wide_derived_quantity_is_refused_before_any_call(one_gibibyte, form):
    def never(a):
        pytest.fail("the likelihood was called")

    if form == "log density":
        model = mi.Model.from_log_density(never, [100.0], ["a"], derived={"map": wide_near_the_data})
    else:
        derived = {"map": wide if form == "plain" else lambda a: a[:, None] * np.ones(200_000)}
        model = mi.Model({"a": mi.Normal(0, 1)}, log_likelihood=never, derived=derived, vectorized=form != "plain")
    with pytest.raises(mi.ModelError, match=r"200,000 in map\).*GiB of memory"):
        mi.sample(model, seed=1)


def test_a_width_that_shows_only_at_the_draws_is_refused_then_and_the_draws_are_kept(one_gibibyte):
    model = mi.Model({"a": mi.Cauchy(0, 1)}, lambda a: mi.Normal(a, 1), data=[100], derived={"map": wide_near_the_data})
    with pytest.raises(mi.ModelError, match="GiB of memory") as caught:
        mi.sample(model, seed=1)
    fit = caught.value.fit
    assert fit.converged
    with pytest.raises(mi.ModelError, match="200,000 in later"):
        fit.derive(later=wide)
    assert list(fit.draws) == ["a"]


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/step/memory.limit_in_bytes")],
)
def test_a_batch_systems_limit_is_seen(tmp_path, membership, file):
    files = {"proc/self/cgroup": membership, f"sys/fs/cgroup/{file}": "1000\n", "sys/fs/cgroup/memory.max": "max\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory._control_group_limits(tmp_path) == [1000]


def test_peak_memory_stays_near_the_size_of_the_draws(tmp_path):
    priors = {"x": mi.Normal(0, 1, shape=20)}
    model = mi.Model(priors, log_likelihood=lambda x: -np.asarray(x * x).sum(axis=-1), vectorized=True)
    mi.sample(model, "metropolis", draws=10, seed=1, checkpoint=tmp_path / "imports")
    tracemalloc.start()
    fit = mi.sample(model, "metropolis", draws=50_001, seed=1, checkpoint=tmp_path / "run")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * fit.draws["x"].nbytes
