import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import mcmc_infer as mi

DATA = np.array([4.1, 5.3, 6.2, 4.8])
ARVIZ_1 = not hasattr(az, "from_datatree")


@pytest.fixture(scope="module", params=["metropolis", "emcee"])
def fit(request):
    model = mi.Model(
        {"mu": mi.Normal(0, 10, shape=2), "sigma": mi.HalfNormal(2)},
        likelihood=lambda mu, sigma: mi.Normal(mu[[0, 0, 1, 1]], sigma),
        data=DATA,
    )
    return mi.sample(model, request.param, seed=1, ess=400)


def test_the_posterior_holds_the_draws_and_each_lp_is_its_draws_own(fit):
    exported = fit.to_arviz()
    assert exported.posterior["mu"].dims[:2] == ("chain", "draw")
    assert np.array_equal(exported.posterior["mu"], fit.draws["mu"])
    for chain, draw in [(0, 0), (1, 17), (3, -1)]:
        values = {name: draws[chain, draw] for name, draws in fit.draws.items()}
        assert float(exported.sample_stats["lp"][chain, draw]) == pytest.approx(fit.model.log_density(**values))


def test_pointwise_terms_sum_to_the_likelihood(fit):
    (terms,) = fit.to_arviz(log_likelihood=True).log_likelihood.data_vars.values()
    assert terms.shape == (*fit.draws["sigma"].shape, 4)
    assert terms.values.sum(axis=2) == pytest.approx(fit.statistics["log_likelihood"])


def test_arviz_reads_it(fit):
    exported = fit.to_arviz()
    table = az.summary(exported, round_to="none")
    assert float(table.loc["sigma", "mean"]) == pytest.approx(fit.mean("sigma"))
    assert float(table.loc["sigma", "ess_bulk"]) == pytest.approx(fit.summary()["sigma"].ess_bulk, rel=1e-3)
    for plot in (az.plot_trace, az.plot_pair, getattr(az, "plot_posterior", None) or az.plot_dist):
        plot(exported)
        assert any(axes.has_data() for axes in plt.gcf().axes)
        plt.close("all")


def masked(shape, gaps):
    data = np.ma.array(np.random.default_rng(1).normal(1, 1, shape))
    for gap in gaps:
        data[gap] = np.ma.masked
    return data


MASKED = {
    "vector": ({"y": masked(9, [0, 4])}, {"y": (7,)}),
    "matrix": ({"y": masked((4, 3), [(0, 1), (2, 2)])}, {"y": (10,)}),
    "rows": ({"y": masked((4, 3), [1])}, {"y": (3, 3)}),
    "several": ({"y": masked(6, [5]), "z": masked((2, 4), [(1, 1)]), "w": masked(5, [])}, {"y": (5,), "z": (7,)}),
}


@pytest.mark.parametrize(("data", "shapes"), MASKED.values(), ids=MASKED)
def test_masked_data_line_up_with_their_terms_and_replicates(data, shapes, tmp_path):
    model = mi.Model({"mu": mi.Normal(0, 10)}, lambda mu: dict.fromkeys(data, mi.Normal(mu, 1)), data=data)
    fit = mi.sample(model, seed=1)
    prediction = mi.predict(fit)
    exported = prediction.to_arviz(mi.predict(model, draws=20, seed=1), log_likelihood=True)
    fit.save(tmp_path / "fit.nc", log_likelihood=True)
    saved = az.from_netcdf(tmp_path / "fit.nc")
    np.testing.assert_equal(mi.load(tmp_path / "fit.nc").observed_data, model.data)
    everything = np.concatenate([one.compressed() for one in data.values()])
    precision = len(everything) - 1 + 0.01
    for name, shape in shapes.items():
        seen, mask = data[name].compressed(), data[name].mask
        observed, terms = exported["observed_data"][name], exported["log_likelihood"][name]
        np.testing.assert_array_equal(observed, seen.reshape(shape))
        assert observed.equals(saved["observed_data"][name]) and terms.equals(saved["log_likelihood"][name])
        for group in ("log_likelihood", "posterior_predictive", "prior_predictive"):
            xr.align(observed, exported[group][name], join="exact")
            assert exported[group][name].dims[2:] == observed.dims
        np.testing.assert_allclose(terms[1, 5], stats.norm.logpdf(observed, fit.draws["mu"][1, 5]))
        for group, where in (("posterior_predictive", ~mask), ("posterior_predictive_masked", mask)):
            np.testing.assert_array_equal(np.ravel(exported[group][name][1, 5]), prediction.draws[name][1, 5][where])
        # Without one observation, the prediction of it is normal.
        exact = stats.norm((everything.sum() - seen) / precision, np.sqrt(1 + 1 / precision))
        loo = az.loo(exported, var_name=name, pointwise=True)
        error = 4 / np.sqrt(2000)
        np.testing.assert_allclose(np.ravel(loo.elpd_i if ARVIZ_1 else loo.loo_i), exact.logpdf(seen), atol=error)
        pit = az.loo_pit(exported, var_names=name)[name] if ARVIZ_1 else az.loo_pit(exported, y=name)
        np.testing.assert_allclose(np.ravel(pit), exact.cdf(seen), atol=error / 2)


def test_a_masked_vector_has_one_term_a_row():
    data = masked((5, 2), [2])
    model = mi.Model({"mu": mi.Normal(0, 5, shape=2)}, lambda mu: mi.MultivariateNormal(mu, cov=np.eye(2)), data=data)
    exported = mi.sample(model, seed=1, draws=50).to_arviz(log_likelihood=True)
    assert exported["observed_data"]["y"].shape == (4, 2)
    assert exported["log_likelihood"]["y"].shape[2:] == (4,)
    for group in ("observed_data", "log_likelihood"):
        assert exported[group]["y_dim_0"].values.tolist() == [0, 1, 3, 4]


def test_names_that_collide_with_dimensions_or_each_other_survive(tmp_path):
    shapes = {"x": 3, "x_dim_0": (), "x_dim_0_": 2, "a/b": (), "a\N{DIVISION SLASH}b": ()}
    data = {"y": DATA, "y_dim_0": DATA[:2], "draw": DATA[:3]}
    model = mi.Model(
        {name: mi.Normal(0, 1, shape=shape) for name, shape in shapes.items()},
        lambda x_dim_0: dict.fromkeys(data, mi.Normal(x_dim_0, 5)),
        data=data,
    )
    fit = mi.sample(model, seed=1, draws=50)
    exported = mi.predict(fit).to_arviz(log_likelihood=True)
    for name in shapes:
        np.testing.assert_array_equal(exported["posterior"][name.replace("a/b", "a∕b_")], fit.draws[name])
    for group in ("observed_data", "log_likelihood", "posterior_predictive"):
        assert {name: one.shape[-1] for name, one in exported[group].data_vars.items()} == {
            "y": 4,
            "y_dim_0": 2,
            "draw_": 3,
        }
    fit.save(tmp_path / "fit.nc", log_likelihood=True)
    np.testing.assert_equal(mi.load(tmp_path / "fit.nc").groups(), fit.groups())
