"""With defaults, the posteriordb models agree with their references."""

import os

import numpy as np
import pytest

import mcmc_infer as mi
from benchmarks import densities
from benchmarks.posteriordb import AGREEMENT, NAMES, compare, effective_draws, reference, scalars
from benchmarks.posteriors import build

pytestmark = pytest.mark.skipif("POSTERIORDB" not in os.environ, reason="POSTERIORDB is not set")

QUICK = {"kidiq", "ark", "schools", "wells", "radon"}


def cases(names):
    return [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in names]


@pytest.mark.filterwarnings("ignore::scipy.integrate.ODEintWarning")
@pytest.mark.parametrize("name", cases(NAMES))
def test_defaults_agree_with_the_reference(name):
    fit = mi.sample(build(name), seed=1)
    errors = compare(name, fit.draws)
    assert set(scalars(fit.draws)) <= set(reference(name))
    assert max(map(abs, errors.values())) < AGREEMENT, errors
    assert effective_draws(fit.draws) > 0.99 * 2000


def test_the_comparison_catches_a_spread_that_is_a_fifth_too_wide():
    draws = dict(mi.sample(build("wells"), seed=1).draws)
    draws["alpha"] = draws["alpha"] + 0.2 * (draws["alpha"] - draws["alpha"].mean())
    assert compare("wells", draws)["sd(alpha)"] > AGREEMENT


def test_the_comparison_catches_a_bias_of_a_fifth_of_a_standard_deviation():
    draws = dict(mi.sample(build("kidiq"), seed=1).draws)
    draws["sigma"] = draws["sigma"] + 0.2 * draws["sigma"].std()
    assert compare("kidiq", draws)["sigma"] > AGREEMENT


@pytest.mark.parametrize("name", NAMES)
def test_models_match_their_independent_numpy_densities(name):
    """The two differ by a constant, once the Jacobian of the peers' coordinates is allowed for."""
    model, density = build(name), densities.build(name)
    size = len(density.guess)
    points = density.guess + 0.02 * np.random.default_rng(0).normal(size=(4, size))
    if name == "gp":
        # A short length scale, at which the covariance is well conditioned.
        points[:, 0] -= 1

    def flat(points):
        return np.column_stack(list(density.prior(points)[0].values()))

    steps = 1e-6 * np.eye(size)
    differences = []
    for point in points:
        values = {key: value[0] for key, value in density.prior(point[None])[0].items()}
        log_jacobian = np.linalg.slogdet((flat(point + steps) - flat(point - steps)) / 2e-6)[1]
        differences.append(model.log_density(**values) + log_jacobian - density(point[None])[0])
    # The two solve the ODE differently.
    assert np.ptp(differences) < (0.05 if name == "lynx" else 1e-5)
