"""A run limits BLAS threads only for itself."""

import pytest
from threadpoolctl import threadpool_limits

import mcmc_infer as mi
from mcmc_infer.threads import _libraries, one_blas_thread


def counts():
    return {library.get_num_threads() for library in _libraries()}


def test_the_model_keeps_the_users_threads_and_they_are_restored_after_an_error():
    seen = []

    def log_likelihood(x):
        seen.append(counts())
        if len(seen) > 300:
            raise KeyError
        return -(x**2)

    with threadpool_limits(2):
        with pytest.raises(KeyError):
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
