import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import mcmc_infer as mi
from mcmc_infer.storage.log import FORMAT, HEADER, MAGIC, Log

arrays = npst.arrays(st.sampled_from(["f8", ">f4", "i8", "u1", "?"]), npst.array_shapes(min_dims=0, min_side=0))
leaves = st.none() | st.booleans() | st.integers(-(2**130), 2**130) | st.floats() | st.text() | arrays
trees = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3))


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path / "log")
    for number in range(2):
        log.append({"number": number, "array": np.arange(3.0)})
    return log


@given(st.lists(trees, max_size=3))
def test_records_come_back_as_written(tmp_path_factory, records):
    path = tmp_path_factory.mktemp("log") / "log"
    log = Log(path)
    for record in records:
        log.append(record)
    np.testing.assert_equal(list(Log(path).read()), records)


def test_a_write_that_stops_at_any_byte_changes_nothing(log):
    before = log.path.read_bytes()
    log.append({"number": 2})
    tail = log.path.read_bytes()[len(before) :]
    for written in range(len(tail) + 1):
        log.path.write_bytes(before + tail[:written])
        resumed = Log(log.path)
        assert [record["number"] for record in resumed.read()] == [0, 1]
        resumed.append({"number": 3})
        assert [record["number"] for record in Log(log.path).read()] == [0, 1, 3]


def test_a_file_cut_at_any_byte_is_refused(log):
    whole = log.path.read_bytes()
    for length in range(1, len(whole)):
        log.path.write_bytes(whole[:length])
        with pytest.raises(mi.ModelError, match="cut off"):
            list(Log(log.path).read())


def test_any_changed_byte_is_noticed(log):
    whole = log.path.read_bytes()
    for position in range(len(whole)):
        log.path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x10]) + whole[position + 1 :])
        with pytest.raises(mi.ModelError):
            list(Log(log.path).read())


def test_a_newer_format_is_refused(log):
    log.path.write_bytes(HEADER.pack(MAGIC, FORMAT + 1, 0, 0))
    with pytest.raises(mi.ModelError, match="newer mcmc_infer"):
        list(log.read())


def test_objects_are_never_stored_as_code(tmp_path):
    log = Log(tmp_path / "log")
    with pytest.raises(TypeError):
        log.append({"a": print})
    log.append({"a": np.array([print], dtype=object)})
    assert next(log.read())["a"].tolist() == [repr(print)]
