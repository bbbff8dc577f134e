import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmc_infer.summary.digits import rounding, significant, with_error


def test_numbers_are_written_as_in_a_paper():
    assert with_error(2460000.25, 0.005, 1) == "2460000.250 ± 0.005"
    assert with_error(12345.6, 230) == "12350 ± 230"
    assert with_error(-0.001, 0.996) == "0.0 ± 1.0"
    assert [significant(value, 2) for value in (0, 0.01234, 1.26e-9, np.nan)] == ["0", "0.012", "1.3e-9", "-"]


@settings(max_examples=200, derandomize=True)
@given(st.floats(-1e12, 1e12), st.floats(1, 10), st.integers(-280, 280))
def test_rounding_loses_under_a_tenth_of_the_uncertainty(ratio, mantissa, power):
    error = mantissa * 10.0**power
    value = ratio * error
    assert abs(float(rounding(value, error).text(value)) - value) <= error / 10
