import emcee
import numpy as np
import pytest

import mcmc_infer as mi


def log_prob(p, centre, scale=1.0):
    if not 0 < p["s"] < 5:
        return -np.inf
    return -np.sum((p["v"] - centre) ** 2) / scale - p["s"]


@pytest.mark.parametrize(
    ("names", "point"),
    [(["s", "v"], {"s": 1.0, "v": 2.0}), ({"v": [2, 0], "s": 1}, {"v": [3.0, 1.0], "s": 2.0})],
)
def test_a_function_of_a_dict_gets_what_emcee_gives_it(names, point):
    start = np.arange(1.0, 1 + sum(map(np.size, point.values())))
    given = {"args": [0.5], "kwargs": {"scale": 3.0}, "parameter_names": names}
    expected = emcee.EnsembleSampler(8, len(start), log_prob, **given).compute_log_prob(start[None])[0][0]
    for initial in (start, point):
        model = mi.Model.from_log_density(log_prob, initial, **given)
        assert model.log_density(**point) == pytest.approx(expected)
        assert model.supports["s"][0][:2] == (0, 5)


def test_it_is_sampled_with_its_own_gradient():
    model = mi.Model.from_log_density(
        log_prob,
        [1, 1, 1],
        args=[np.array([1.0, -2.0])],
        parameter_names={"v": [2, 0], "s": 1},
        gradient=lambda p, centre: {"v": 2 * (centre - p["v"]), "s": -1.0},
    )
    fit = mi.sample(model, seed=1, ess=400)
    assert np.all(np.abs(fit.mean("v") - [1, -2]) < 4 * fit.mcse("v"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"initial": [1, 1], "parameter_names": {"s": 0, "v": 0}}, "exactly one name"),
        ({"initial": [1, 1], "parameter_names": ["s", "v"], "names": ["s", "v"]}, "not both"),
        ({"initial": {"s": 1, "v": 1}}, "parameter_names=, if it takes a dict"),
    ],
)
def test_names_that_do_not_fit_are_refused(options, words):
    with pytest.raises(mi.ModelError, match=words):
        mi.Model.from_log_density(log_prob, **options)
