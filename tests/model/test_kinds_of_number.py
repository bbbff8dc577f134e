"""Complex values where real ones are meant, and the supports of SciPy's discrete families."""

import numpy as np
import pytest
from scipy import stats

import mcmc_infer as mi


@pytest.mark.parametrize(
    "make",
    [
        lambda: mi.Normal(1j, 1),
        lambda: mi.Normal(0, np.ones(2) + 0j),
        lambda: mi.Poisson([1, 2j]),
        lambda: mi.Normal(np.array([1, 2j], dtype=object), 1),
        lambda: mi.Model({"x": stats.norm(1j, 1)}),
    ],
)
def test_a_complex_argument_is_a_failed_evaluation_that_says_so(make):
    with pytest.raises(mi.ModelError, match="is complex") as caught:
        make()
    assert isinstance(caught.value, ArithmeticError)


def test_complex_data_and_a_mean_that_is_always_complex_are_named():
    with pytest.raises(mi.ModelError, match="data is complex"):
        mi.Model({"r": mi.Flat()}, lambda r: mi.Normal(r, 1), data=[1 + 1j])
    with pytest.raises(mi.ModelError, match="mu is complex"):
        mi.sample(mi.Model({"r": mi.Flat()}, lambda r: mi.Normal(r * (1 + 1j), 1), data=[1.0]), seed=1)


def test_a_mean_that_is_complex_only_far_away_is_sampled():
    fit = mi.sample(mi.Model({"r": mi.Flat()}, lambda r: mi.Normal(float(r) ** 0.5, 0.1), data=[3.0]), seed=1, ess=400)
    assert abs(fit.mean("r") - 9.03) < 4 * fit.mcse("r")


@pytest.mark.parametrize(
    "family",
    [
        stats.rv_discrete(values=([0, 0.5, 1], [0.2, 0.4, 0.4])),
        stats.rv_discrete(values=([0, 1], [0.5, 0.5]))(loc=0.5),
        stats.poisson(3, loc=0.5),
        stats.randint(0, 3, loc=0.5),
    ],
)
def test_atoms_between_integers_are_refused(family):
    with pytest.raises(mi.ModelError, match="whole numbers"):
        mi.Model({"v": family})
    with pytest.raises(mi.ModelError, match="whole numbers"):
        mi.Model({"m": mi.Normal(0, 1)}, lambda m: family, data=[1]).log_density(m=0)


def test_atoms_far_apart_all_get_their_mass():
    atoms, prior = np.array([-4000, 0, 3, 17, 10**6]), np.array([0.1, 0.3, 0.0, 0.2, 0.4])
    family = stats.rv_discrete(values=(atoms, prior))(loc=2)
    model = mi.Model({"v": family}, lambda v: mi.Bernoulli(0.75 if v > 10 else 0.25), data=[1])
    posterior = prior * np.where(atoms > 10, 0.75, 0.25)
    draws = mi.sample(model, seed=1, ess=1000, initial={"v": 19}).draws["v"]
    shares = [np.mean(draws == atom + 2) for atom in atoms]
    assert sum(shares) == pytest.approx(1)
    assert shares == pytest.approx(posterior / posterior.sum(), abs=4 * 0.5 / np.sqrt(1000))
