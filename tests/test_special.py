"""Our own special functions agree with SciPy's, and small models do without that module."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special as reference

import mcmc_infer as mi
from mcmc_infer import special

AWKWARD = np.array([-1, 0, 1e-300, 0.001, 0.5, 1, 2, 2.25, 7.5, 2048, 2048.5, 1e15, 1e308, np.inf, np.nan])


@settings(derandomize=True, deadline=None)
@given(st.floats(1e-8, 1e4), st.floats(1e-8, 1e4), st.floats(-60, 30))
def test_python_numbers_agree_with_scipy(a, b, z):
    for name, arguments in [("gammaln", [a]), ("betaln", [a, b]), ("digamma", [a]), ("stdtr", [a, 0.0])]:
        assert getattr(special, name)(*arguments) == pytest.approx(getattr(reference, name)(*arguments), abs=3e-11)
    assert special.log_ndtr(z) == pytest.approx(reference.log_ndtr(z), rel=1e-12, abs=0)
    assert special.normal_levels(np.array([z / 2])) == pytest.approx(reference.ndtr([z / 2]), rel=1e-12, abs=0)


def test_arrays_agree_with_scipy_and_no_bit_depends_on_the_batch():
    with np.errstate(all="ignore"):
        whole = special.betaln(AWKWARD[:, None], AWKWARD)
        np.testing.assert_allclose(whole, reference.betaln(AWKWARD[:, None], AWKWARD), rtol=1e-13, atol=3e-11)
        np.testing.assert_array_equal(whole, [[special.betaln(a, b) for b in AWKWARD] for a in AWKWARD])
        np.testing.assert_allclose(special.gammaln(AWKWARD), reference.gammaln(AWKWARD), rtol=1e-13, atol=1e-15)
        np.testing.assert_array_equal(special.gammaln(AWKWARD), [special.gammaln(x) for x in AWKWARD])


def test_small_models_load_neither_scipy_nor_the_later_layers():
    code = """
import sys, numpy as np, mcmc_infer as mi
priors = {"p": mi.Beta(2.2, 3), "rate": mi.Gamma(0.01, rate=1), "s": mi.StudentT(3, 0, 1, lower=0)}
priors |= {"m": mi.Normal(1, 2, lower=0), "w": mi.Dirichlet([1, 2, 3])}
def likelihood(p, rate, s, m):
    return {"a": mi.Binomial(9, p), "b": mi.Poisson(rate), "c": mi.StudentT(4, m, s)}
model = mi.Model(priors, likelihood, {"a": 3, "b": [0, 400], "c": [0.1, 2.0]})
assert np.isfinite(model.log_density(p=0.5, rate=3, s=1, m=1, w=[0.2, 0.3, 0.5]))
print(*{"scipy", "mcmc_infer.exact", "mcmc_infer.workflow", "mcmc_infer.plot"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_names_that_load_on_first_use_are_listed_and_misspellings_are_not():
    assert {"Model", "ModelError", "check", "evidence", "plot"} <= set(mi.__all__) <= set(dir(mi))
    assert all(getattr(mi, name) for name in mi.__all__)
    with pytest.raises(AttributeError, match="evidnce"):
        mi.evidnce  # noqa: B018
