from collections import namedtuple

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from mcmc_infer.summary.circular import unwrap
from mcmc_infer.summary.diagnostics import diagnose_one
from mcmc_infer.summary.marginal import Marginal
from mcmc_infer.summary.ranks import rank
from mcmc_infer.support import Support
from tests.summary.chains import sticky, wandering

Diagnostics = namedtuple("Diagnostics", "ess_bulk ess_tail rhat")


def diagnose(draws):
    """Each diagnostic of draws `(quantity, chain, draw)`, as an array."""
    return Diagnostics(*np.transpose([diagnose_one(np.ascontiguousarray(chains, dtype=float)) for chains in draws]))


def mcse_mean(draws):
    return np.array([Marginal(chains, Support()).mean().error for chains in draws])


def assert_matches_arviz(draws):
    ours = diagnose(draws)
    np.testing.assert_allclose(ours.ess_bulk, array_stats.ess(draws, method="bulk"), rtol=1e-4)
    np.testing.assert_allclose(ours.ess_tail, array_stats.ess(draws, method="tail", prob=(0.05, 0.95)), rtol=1e-4)
    np.testing.assert_allclose(ours.rhat, array_stats.rhat(draws), rtol=1e-5)
    np.testing.assert_allclose(mcse_mean(draws), array_stats.mcse(draws, method="mean"), rtol=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.normal(size=(4, 1000)),
        lambda rng: rng.standard_cauchy((3, 1001)),
        lambda rng: sticky(rng, 2000),
        lambda rng: sticky(rng, 300, repeats=0.9),
        lambda rng: wandering(rng, 2000),
        lambda rng: wandering(rng, 30, correlation=0.998),
        lambda rng: wandering(rng, 20000, correlation=-0.7),
        lambda rng: rng.normal(size=(4, 700)) + np.arange(4)[:, None],
        lambda rng: rng.normal(size=(4, 700)) * np.arange(1, 5)[:, None],
        lambda rng: rng.poisson(4, (4, 500)).astype(float),
        lambda rng: rng.normal(size=(64, 20)),
    ],
    ids=[
        "independent",
        "odd",
        "repeats",
        "sticky",
        "correlated",
        "slow",
        "antithetic",
        "apart",
        "unequal",
        "counts",
        "many",
    ],
)
def test_diagnostics_equal_arviz(make):
    rng = np.random.default_rng(1)
    assert_matches_arviz(np.array([make(rng) for _ in range(3)]))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(2, 5), st.integers(2, 40), st.integers(0, 2**32))
def test_short_chains_equal_arviz(chains, half, seed):
    assert_matches_arviz(np.random.default_rng(seed).normal(size=(1, chains, 2 * half)).cumsum(axis=2))


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-21), (2460000.25, 0.005), (0, 1e200), (0, 1e-300)])
def test_units_and_offsets_change_nothing(offset, scale):
    draws = special.ndtri(wandering(np.random.default_rng(2), 500))[None]
    moved = offset + scale * draws
    np.testing.assert_allclose(diagnose(moved), diagnose(draws), rtol=1e-3)
    np.testing.assert_allclose(mcse_mean(moved) / scale, mcse_mean(draws), rtol=1e-4)


def test_one_stuck_chain_among_many_is_caught():
    draws = np.random.default_rng(3).normal(size=(1, 128, 500))
    draws[0, 5] = 0.3
    assert array_stats.rhat(draws) < 1.01
    assert diagnose(draws).rhat == np.inf


def test_chains_stuck_apart_have_not_converged():
    result = diagnose(np.arange(4.0).repeat(100).reshape(1, 4, 100))
    assert result.rhat == np.inf
    assert result.ess_bulk < 10


def test_constant_has_no_diagnostics():
    assert np.isnan(diagnose(np.full((1, 4, 100), 0.1))).all()
    assert mcse_mean(np.full((1, 4, 100), 0.1)) == 0


def test_chain_that_misses_a_rare_value_is_not_stuck():
    draws = np.zeros((1, 4, 1000))
    draws[0, :3, [100, 700]] = 1
    assert diagnose(draws).rhat < 1.01


def test_slow_two_valued_quantity_has_few_effective_draws_in_its_tail():
    result = diagnose((wandering(np.random.default_rng(4), 200, correlation=0.98) > 0.02)[None])
    assert result.ess_tail == pytest.approx(result.ess_bulk, rel=1e-3)
    assert result.ess_tail < 2000


def test_one_chain_is_compared_with_itself():
    draws = np.random.default_rng(5).normal(size=(1, 1, 2000))
    assert diagnose(draws).rhat < 1.01
    assert diagnose(draws).ess_bulk == pytest.approx(array_stats.ess(draws), rel=1e-4)
    assert diagnose(draws + np.linspace(0, 2, 2000)).rhat > 1.1


@pytest.mark.parametrize("draws", [np.ones((1, 4, 0)), np.arange(12.0).reshape(1, 4, 3), np.full((1, 4, 9), np.nan)])
def test_too_few_or_broken_draws_never_pass(draws):
    assert np.ravel(diagnose(draws)).tolist() == [0, 0, np.inf]


def test_diagnostics_of_an_angle_ignore_the_cut():
    angles = 0.3 * special.ndtri(wandering(np.random.default_rng(6), 500))
    across = unwrap(angles % (2 * np.pi), Support(0, 2 * np.pi, periodic=True))
    np.testing.assert_allclose(diagnose(across[None]), diagnose(angles[None]), rtol=1e-3)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=40))
def test_ranking_sorts_any_floats(values):
    ranking = rank(np.array(values))
    assert ranking.values.tolist() == sorted(values)
    assert sorted(ranking.order) == list(range(len(values)))
    assert len(ranking.edges) - 1 == len(set(values))
