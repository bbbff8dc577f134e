import resource

import numpy as np
import pytest

import mcmc_infer as mi
from mcmc_infer.storage import netcdf
from tests.run.long_runs import SHORT, Tripwire, Y, assert_same_arrays, assert_same_run, line, schools


@pytest.fixture(scope="module")
def fit():
    return mi.sample(line(), **SHORT)


@pytest.fixture
def path(tmp_path, fit):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def awkward():
    priors = {"a/Rs": mi.HalfNormal(1), "<σ>": mi.VonMises(3, 5), "x_1%": mi.Normal(0, 1, shape=(2, 2))}
    priors |= {"k": mi.Poisson(3)}
    return mi.Model(
        priors,
        likelihood={"y/1": lambda **p: mi.Normal(p["a/Rs"] + p["k"], 1)},
        data={"y/1": np.ma.masked_invalid([3.0, np.nan, 4.0])},
        derived={"k > 2": lambda k: k > 2},
    )


@pytest.mark.parametrize(("make", "sampler"), [(line, "emcee"), (schools, "hmc"), (awkward, "metropolis")])
def test_a_fit_comes_back_whole_without_its_model(tmp_path, make, sampler):
    fit = mi.sample(make(), sampler, **SHORT | {"seed": 2**100})
    fit.save(tmp_path / "new" / "fit.nc")
    mi.load(tmp_path / "new" / "fit.nc").save(tmp_path / "again.nc")
    loaded = mi.load(tmp_path / "again.nc")
    assert_same_run(loaded, fit)
    assert_same_arrays(loaded.sampler_state, fit.sampler_state)
    assert_same_arrays(loaded.parametrisation, fit.parametrisation)
    assert (loaded.record, loaded.supports) == (fit.record, fit.supports)
    assert loaded.report() == fit.report()
    np.testing.assert_equal(loaded.groups(), fit.groups())
    assert mi.load(tmp_path / "again.nc", make()).model is not None


def test_arviz_opens_the_file(path, fit):
    import arviz as az

    opened = az.from_netcdf(path)
    np.testing.assert_array_equal(opened["posterior"]["a"], fit.draws["a"])
    assert opened["sample_stats"]["lp"].dims == ("chain", "draw")
    assert len(az.summary(opened)) == 3


def test_saving_never_calls_the_likelihood(tmp_path):
    counter = Tripwire()
    fit = mi.sample(line(counter), **SHORT)
    before = counter.calls
    fit.save(tmp_path / "fit.nc")
    assert counter.calls == before


def test_a_fit_with_no_draws_can_be_saved(tmp_path):
    with pytest.raises(mi.ConvergenceError) as caught:
        mi.sample(line(), max_calls=50)
    caught.value.fit.save(tmp_path / "fit.nc")
    assert mi.load(tmp_path / "fit.nc", line()).draws["a"].size == 0


@pytest.mark.parametrize("model", [line(y=Y + 0.01), line(width=6), schools(), "model"])
def test_another_model_is_refused(path, model):
    with pytest.raises(mi.ModelError, match="another model|takes the Model"):
        mi.load(path, model)


def test_a_newer_format_is_refused(path, fit, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(netcdf, "FORMAT", netcdf.FORMAT + 1)
        fit.save(path)
    with pytest.raises(mi.ModelError, match="newer mcmc_infer"):
        mi.load(path)


def test_other_files_are_refused(path, fit):
    fit.to_arviz().to_netcdf(path)
    with pytest.raises(mi.ModelError, match="not saved by mcmc_infer"):
        mi.load(path)
    for content in (path.read_bytes()[:3000], b"a,b\n1,2\n", b""):
        path.write_bytes(content)
        with pytest.raises(mi.ModelError, match="cut off|empty"):
            mi.load(path)


@pytest.mark.parametrize("save", [mi.Fit.save, mi.plot.save_report])
def test_a_full_disk_leaves_the_earlier_file(path, fit, save):
    save(fit, path)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="could not be saved"):
            save(fit, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
