import multiprocessing
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import psutil
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

import mcmc_infer as mi
from mcmc_infer.model.functions import take
from mcmc_infer.run.parallel import workers
from tests.run.long_runs import SAMPLERS, SHORT, X, Y, assert_same_run, line, line_for, schools, start_script

SPAWN = multiprocessing.get_context("spawn")
DESIGN = np.random.default_rng(0).normal(size=(300, 5))
COVARIANCE = np.eye(9) + 0.5


def every_form():
    normal, vector = {"a": mi.Normal(0, 1)}, {"b": mi.Normal(0, 1, shape=5)}
    return {
        "function": line(),
        "hierarchy": schools(),
        "terms": mi.Model(vector, log_likelihood=lambda b: -((DESIGN @ b) ** 2)),
        "vectorized": mi.Model(vector, log_likelihood=lambda b: -((b @ DESIGN.T) ** 2).sum(axis=-1), vectorized=True),
        "inputs": mi.Model(
            vector, likelihood=lambda b, x: mi.Normal(x @ b, 1), inputs={"x": DESIGN}, data=DESIGN[:, 0]
        ),
        "correlated": mi.Model(normal, likelihood=lambda a: mi.MultivariateNormal(a * X, cov=COVARIANCE), data=Y),
        "scipy": mi.Model({"a": scipy.stats.norm(1, 2)}, log_prior=lambda a: -abs(a), log_likelihood=lambda a: -a * a),
        "emcee": mi.Model.from_log_density(lambda theta, x: -np.sum((x - theta[0]) ** 2), initial=[0.0], args=(X,)),
        "jeffreys": mi.Model({"r": mi.Jeffreys(lower=0)}, likelihood=lambda r: mi.Poisson(r**2), data=[2, 4, 3]),
    }


@pytest.fixture(autouse=True)
def own_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def always_away(monkeypatch):
    """Cheap batches would otherwise stay in this process."""
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", np.inf)


@pytest.mark.parametrize("form", every_form())
def test_every_form_of_model_travels_and_can_be_cut_anywhere(form):
    space = every_form()[form].space
    copy, parametrisation = cloudpickle.loads(cloudpickle.dumps(space)), space.default_parametrisation()
    points = np.random.default_rng(0).normal(size=(40 if space.granule == 1 else 500, len(space.coordinates)))
    whole = space.evaluate(points, parametrisation)

    @given(st.sets(st.integers(1, len(points) // space.granule - 1)))
    def check(cuts):
        def in_pieces(values):
            edges = [0, *sorted(space.granule * cut for cut in cuts), len(points)]
            pieces = [copy.evaluate_values(take(values, slice(*ends))) for ends in zip(edges, edges[1:], strict=False)]
            return whole._make([np.concatenate([piece.terms for piece in pieces]), sum(p.calls for p in pieces)])

        np.testing.assert_equal(space.evaluate(points, parametrisation, in_pieces), whole)

    check()


@pytest.fixture(scope="module")
def executor():
    with ProcessPoolExecutor(2, SPAWN) as pool:
        yield pool


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_workers_change_no_bit(sampler, executor, always_away):
    expected = mi.sample(line_for(sampler), SAMPLERS[sampler], **SHORT)
    assert_same_run(mi.sample(line_for(sampler), SAMPLERS[sampler], workers=executor, **SHORT), expected)


def test_workers_change_no_bit_of_a_compiled_run(executor):
    assert_same_run(mi.sample(schools(), "hmc", workers=executor, **SHORT), mi.sample(schools(), "hmc", **SHORT))


def test_a_multiprocessing_pool_serves_and_stays_open(always_away):
    with SPAWN.Pool(2) as pool:
        assert_same_run(mi.sample(line(), workers=pool, **SHORT), mi.sample(line(), **SHORT))
        assert pool.map(abs, [-1]) == [1]


def test_threads_need_no_copy_of_the_model(always_away):
    lock, threads = threading.Lock(), set()
    with ThreadPoolExecutor(3) as pool:
        fit = mi.sample(line(lambda: (lock, threads.add(threading.get_ident()))), workers=pool, **SHORT)
    assert len(threads) > 2
    assert_same_run(fit, mi.sample(line(), **SHORT))


class OnlyMap:
    def __init__(self, pool=None):
        self.pool, self.jobs = pool, []

    def map(self, function, jobs):
        self.jobs += jobs
        return list(map(function, jobs) if self.pool is None else self.pool.map(function, jobs))


def test_nearly_every_call_of_every_stage_goes_to_the_pool(always_away):
    pool = OnlyMap()
    fit = mi.sample(line(), workers=pool, **SHORT)
    assert sum(len(job.values["a"]) for job in pool.jobs) > fit.calls - 20


def test_the_users_gradient_goes_to_the_pool(always_away):
    threads = []

    def gradient(a):
        threads.append(threading.get_ident())
        return -2 * a

    model = mi.Model({"a": mi.Normal(0, 1)}, log_likelihood=lambda a: -a * a, gradient=gradient)
    with ThreadPoolExecutor(2) as pool:
        mi.sample(model, "hmc", workers=pool, **SHORT)
    assert len(threads) > 300
    assert threading.get_ident() not in threads


def test_cheap_batches_come_to_stay_at_home():
    class Distant(OnlyMap):
        def map(self, function, jobs):
            time.sleep(0.02)
            return super().map(function, jobs)

    pool = Distant()
    fit = mi.sample(line(), "emcee", workers=pool, **SHORT)
    assert sum(len(job.values["a"]) for job in pool.jobs) < fit.calls / 2


def test_a_large_model_reaches_each_process_once_and_each_has_one_blas_thread(tmp_path, monkeypatch, always_away):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")

    def arrive(ballast):
        with open(tmp_path / "arrivals", "a") as file:
            print(os.getpid(), max(library["num_threads"] for library in threadpool_info()), file=file)
        return lambda: ballast

    class Heavy:
        def __call__(self):
            pass

        def __reduce__(self):
            return arrive, (np.zeros(50 * 2**20, np.uint8),)

    before = set(psutil.Process().children())
    assert_same_run(mi.sample(line(Heavy()), workers=2, **SHORT), mi.sample(line(), **SHORT))
    pids, threads = np.loadtxt(tmp_path / "arrivals", ndmin=2).T
    assert len(set(pids)) == len(pids) <= 2
    assert (threads == 1).all()
    assert not {child.pid for child in set(psutil.Process().children()) - before} & set(pids)


def test_a_borrowed_pool_is_not_sent_the_model_with_every_job(executor, always_away):
    pool = OnlyMap(executor)
    mi.sample(line(), workers=pool, **SHORT)
    assert 1 <= sum(job.model is not None for job in pool.jobs) <= 3 < len(pool.jobs) / 10


@pytest.mark.parametrize("kind", ["number", "executor", "multiprocessing"])
def test_a_dead_worker_is_an_error_that_loses_nothing(tmp_path, kind, always_away):
    parent, calls, path = os.getpid(), [], tmp_path / "run.checkpoint"

    def crash():
        calls.append(os.getpid())
        if calls.count(os.getpid()) == 150 and os.getpid() != parent:
            os._exit(3)

    pools = {
        "number": lambda: 1,
        "executor": lambda: ProcessPoolExecutor(1, SPAWN),
        "multiprocessing": lambda: SPAWN.Pool(1),
    }
    pool = pools[kind]()
    with pytest.raises(mi.WorkerError, match="A worker died"):
        mi.sample(line(crash), workers=pool, checkpoint=path, **SHORT)
    if kind != "number":
        pool.__exit__(None, None, None)
    assert mi.load(path).calls > 20
    assert_same_run(mi.sample(line(), checkpoint=path, **SHORT), mi.sample(line(), **SHORT))


def test_an_exception_arrives_with_its_point_and_traceback(executor):
    parent = os.getpid()

    class Awkward(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} {second}")

    for error in (lambda: KeyError("no such table"), lambda: Awkward("no such", "table")):

        def look_up(error=error):
            if os.getpid() != parent:
                raise error()

        with pytest.raises(Exception, match="(?s)no such table.*") as caught:
            mi.sample(line(look_up), workers=executor, **SHORT)
        shown = "\n".join([str(caught.value), *caught.value.__notes__])
        assert "in look_up" in shown
        assert "sigma=" in shown


def test_a_model_that_cannot_travel_is_named():
    lock = threading.Lock()
    with pytest.raises(mi.ModelError, match="cannot be sent to workers.*lock"):
        mi.sample(line(lambda: lock), workers=2)


@pytest.mark.parametrize("bad", [0, -2, 2.5, True, "all", 10**6, ThreadPoolExecutor])
def test_bad_workers_are_refused(bad):
    with pytest.raises(mi.ModelError, match="workers"):
        mi.sample(line(), workers=bad)


def test_a_dask_cluster_serves():
    from distributed import Client

    expected = mi.sample(line(), **SHORT)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **loopback) as client:
        for pool in (client.get_executor(), client):
            assert_same_run(mi.sample(line(), workers=pool, **SHORT), expected)
        assert any(client.run(lambda: len(sys.modules["mcmc_infer.run.parallel.worker"]._received) > 0).values())


def test_mpi_serves(tmp_path, monkeypatch):
    source = """
        import pathlib
        from mpi4py.futures import MPIPoolExecutor
        import mcmc_infer as mi
        from tests.run.long_runs import SHORT, line

        def sign():
            from mpi4py import MPI
            pathlib.Path(f"rank{MPI.COMM_WORLD.rank}").touch()

        if __name__ == "__main__":
            with MPIPoolExecutor() as pool:
                mi.sample(line(sign), workers=pool, checkpoint="run.checkpoint", **SHORT)
    """
    # Shared memory, and the launcher that opens no port: the default one listens on every interface.
    for name, value in {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sm", "UCX_NET_DEVICES": "lo"}.items():
        monkeypatch.setenv(name, value)
    mpiexec = [Path(sys.executable).with_name("mpiexec.gforker"), "-n", "3"]
    job = start_script(tmp_path, source, launcher=[*mpiexec, sys.executable, "-m", "mpi4py.futures"])
    _, errors = job.communicate(timeout=120)
    assert job.returncode == 0, errors
    assert {"rank1", "rank2"} <= {file.name for file in tmp_path.iterdir()}
    assert_same_run(mi.load(tmp_path / "run.checkpoint", line()), mi.sample(line(), **SHORT))
