"""The textbook analyses agree with PyMC's recorded answers, in no more lines."""

import pytest

from benchmarks.analyses import models
from benchmarks.analyses.__main__ import AGREEMENT, NAMES, code, difference

QUICK = ("admissions", "monks", "housing", "lake", "sprays")


@pytest.mark.parametrize("name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in NAMES])
def test_the_posterior_is_that_of_pymc(name):
    assert difference(name) < AGREEMENT


@pytest.mark.parametrize("name", NAMES)
def test_the_model_is_no_longer_than_in_pymc(name):
    assert 0 < len(code(getattr(models, name))) <= len(code(getattr(models, f"{name}_in_pymc")))
