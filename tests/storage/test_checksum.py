"""Damage to a saved fit is an error, never other draws or a hang."""

import h5py
import numpy as np
import pytest
import xarray as xr

import mcmc_infer as mi
from mcmc_infer.storage.checksum import TRAILER, require_plausible
from tests.run.long_runs import SHORT, assert_same_run, line
from tests.storage.test_formats import FIXTURES

SECTOR = 512


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    mi.sample(line(), **SHORT).save(path)
    return path.read_bytes()


def replaced(content, start, new):
    return (content[:start] + new + content[start + len(new) :])[: len(content)]


def zeroed(content):
    changed = (replaced(content, start, bytes(SECTOR)) for start in range(0, len(content), SECTOR))
    return [one for one in changed if one != content]


def flipped(content):
    rng = np.random.default_rng(0)
    places = [*range(64), *rng.integers(len(content), size=300), *range(len(content) - 64, len(content))]
    return [replaced(content, at, bytes([content[at] ^ 1 << int(rng.integers(8))])) for at in places]


def cut_or_extended(content):
    lengths = [*range(0, len(content), 211), *range(len(content) - 2 * TRAILER.size, len(content))]
    return [content + b"\0", content + content, *(content[:length] for length in lengths)]


def zeroed_and_without_a_checksum(content):
    return [one[: -TRAILER.size] for one in zeroed(content)]


@pytest.mark.parametrize("damage", [zeroed, flipped, cut_or_extended, zeroed_and_without_a_checksum])
def test_damage_anywhere_is_found_before_hdf5_reads_it(whole, damage, tmp_path, monkeypatch):
    monkeypatch.setattr(h5py, "File", lambda *args, **kwargs: pytest.fail("HDF5 was given a damaged file"))
    for content in damage(whole):
        (tmp_path / "fit.nc").write_bytes(content)
        with pytest.raises(mi.ModelError, match="damaged"):
            mi.load(tmp_path / "fit.nc")


def test_a_lost_sector_in_the_first_format_never_gives_other_parameters(tmp_path):
    expected, refused = mi.load(FIXTURES / "fit-1.nc"), 0
    for content in (contents := zeroed((FIXTURES / "fit-1.nc").read_bytes())):
        (tmp_path / "fit.nc").write_bytes(content)
        try:
            found = mi.load(tmp_path / "fit.nc")
        except mi.ModelError as error:
            refused += "damaged" in str(error)
        else:
            np.testing.assert_equal(found.flat_parameters(), expected.flat_parameters())
    assert refused > 0.8 * len(contents)


def test_zeros_that_a_run_can_make_are_not_damage(tmp_path):
    underflowing = np.concatenate([np.zeros(90), np.logspace(-300, 0, 10)]).reshape(2, 50)
    unmoved = np.concatenate([np.zeros((2, 50, 20)), np.ones((2, 50, 1))], axis=2)
    require_plausible(tmp_path, {"rate": underflowing, "v": unmoved, "k": np.eye(2, 50, dtype=int)}, None, {})
    with pytest.raises(mi.ModelError, match="draws of rate have been zeroed"):
        require_plausible(tmp_path, {"rate": underflowing.round(3)}, None, {})


def test_xarray_opens_the_file_as_it_is(whole, tmp_path):
    (path := tmp_path / "fit.nc").write_bytes(whole)
    with xr.open_datatree(path) as tree:
        np.testing.assert_array_equal(tree["posterior"]["a"], mi.load(path).draws["a"])
    assert_same_run(mi.load(path), mi.sample(line(), **SHORT))
