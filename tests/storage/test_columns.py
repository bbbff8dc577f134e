import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mcmc_infer.storage.columns import Columns


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.integers(1, 12))
def test_thinning_takes_no_notice_of_blocks(lengths, stride):
    steps, columns = np.arange(2.0 * sum(lengths)).reshape(-1, 2), Columns()
    for block in np.split(steps, np.cumsum(lengths)[:-1]):
        columns.append({"x": block})
    np.testing.assert_array_equal(columns.thinned(stride).by_element("x", 2, np.array([0]))[0], steps[::stride].T)
