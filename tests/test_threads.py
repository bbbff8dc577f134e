"""A run limits BLAS threads only for itself, and fits in several threads do not disturb each other."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import mcmc_infer as mi
from mcmc_infer import threads
from mcmc_infer.threads import _libraries, one_blas_thread, users_blas_threads


def counts():
    return {library.get_num_threads() for library in _libraries()}


def test_the_model_keeps_the_users_threads_and_they_are_restored_after_an_error():
    seen = []

    def log_likelihood(x):
        seen.append(counts())
        if len(seen) > 300:
            raise KeyboardInterrupt
        return -(x**2)

    with threadpool_limits(2):
        with pytest.raises(KeyboardInterrupt):
            mi.sample(mi.Model({"x": mi.Normal(0, 1)}, log_likelihood=log_likelihood), seed=1)
        assert seen[-1] == counts() == {2}


def test_overlapping_runs_restore_the_setting_in_any_order():
    with threadpool_limits(2):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}


@pytest.mark.parametrize("seed", range(3))
def test_each_thread_has_the_setting_that_it_asked_for(seed, monkeypatch):
    monkeypatch.setattr(threads, "IDLE_SECONDS", 60)

    def nest(rng, depth):
        section, wanted = [(one_blas_thread, {1}), (users_blas_threads, {2})][rng.integers(2)]
        with section():
            for _ in range(6):
                if depth:
                    nest(rng, depth - 1)
                threading.Event().wait(1e-5)
                assert counts() == wanted and threads.allowed_threads() == 2

    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        list(pool.map(nest, np.random.default_rng(seed).spawn(4), [2] * 4))
        assert counts() == {2}


def regression(kind, rows, columns):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(rows, columns)), rng.random(rows) < 0.5
    priors = {"b": mi.Normal(0, 1, shape=columns)}
    if kind != "plain":
        return mi.Model(priors, likelihood=lambda b: mi.Bernoulli(logit=x @ b), data=y)

    def log_likelihood(b):
        residuals = y - x @ np.frombuffer(b.tobytes())  # which no trace can follow
        return -0.5 * residuals @ residuals

    return mi.Model(priors, log_likelihood=log_likelihood)


@pytest.mark.parametrize(
    ("kind", "rows", "columns"),
    [
        *((kind, 50, 3) for kind in ("plain", "traced", "hmc")),
        ("plain", 400, 40),
        # From these sizes, OpenBLAS shares out the model's own products.
        pytest.param("plain", 12_000, 2, marks=pytest.mark.slow),
        pytest.param("traced", 12_000, 20, marks=pytest.mark.slow),
        pytest.param("hmc", 2000, 120, marks=pytest.mark.slow),
    ],
)
def test_fits_in_two_threads_give_the_bits_of_serial_ones(kind, rows, columns):
    model = regression(kind, rows, columns)

    def run(seed):
        return mi.sample(model, "hmc" if kind == "hmc" else "metropolis", seed=seed, draws=100)

    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        for alone, together in zip([run(1), run(2)], list(pool.map(run, [1, 2])), strict=True):
            assert together.record.evaluation.startswith("plain") == (kind == "plain")
            np.testing.assert_array_equal(together.draws["b"], alone.draws["b"])
            np.testing.assert_array_equal(together.statistics["log_likelihood"], alone.statistics["log_likelihood"])
        assert counts() == {2}


def test_a_model_may_wait_for_a_fit_in_another_thread():
    inner = mi.Model({"x": mi.Normal(3, 1)})
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        with one_blas_thread(), users_blas_threads():
            assert pool.submit(mi.find_map, inner).result(timeout=100).values["x"] == pytest.approx(3)
            assert counts() == {2}
        assert counts() == {2}
