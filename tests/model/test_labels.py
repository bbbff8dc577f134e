import datetime
import functools
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmc_infer as mi
from mcmc_infer.coords import Coords
from mcmc_infer.summary.estimates import Estimates
from tests.agreement import assert_agrees, assert_mean

ODD = r"<b>$x_1$, 50% \ [é]"
FRAME = pd.DataFrame(
    {
        "county": ["Zed", "Aitkin", ODD, "Zed", "Aitkin", "Zed"],
        "radon": [3.0, -2.0, 0.5, 3.4, -2.2, 2.9],
        "floor": [0, 1, 0, 1, 0, 1],
        "notes": [None, "x", np.nan, 3, "y", None],
    }
)
PRIORS = {"mu": mi.Normal(0, 5), "a": lambda mu: mi.Normal(mu, 2, dims="county")}


def by_county(inputs=FRAME, data=FRAME["radon"], priors=PRIORS, **options):
    return mi.Model(priors, lambda a, county: mi.Normal(a[county], 0.5), data=data, inputs=inputs, **options)


@functools.cache
def fitted():
    model = by_county(derived={"gap": lambda a, mu: a - mu}, dims={"gap": "county"})
    return mi.sample(model, seed=1)


DAYS = [datetime.date(2021, 3, 1), datetime.date(2020, 12, 31), datetime.date(2021, 3, 1)]


@pytest.mark.parametrize(
    ("column", "labels", "codes"),
    [
        (["b", "a", "b"], ["a", "b"], [1, 0, 1]),
        (np.array([b"b", b"a", b"b"]), ["a", "b"], [1, 0, 1]),
        (iter(["b", "a", "b"]), ["a", "b"], [1, 0, 1]),
        (pd.Series(["b", "a", "b"], dtype="string"), ["a", "b"], [1, 0, 1]),
        (pd.Categorical(["b", "a", "b"], ["c", "b", "a"]), ["c", "b", "a"], [1, 2, 1]),
        (pd.Series([10, 2, 10], dtype="category"), ["2", "10"], [1, 0, 1]),
        (pd.cut([5, 1, 5], [0, 2, 10]), ["(0, 2]", "(2, 10]"], [1, 0, 1]),
        (pl.Series(["b", "a", "b"], dtype=pl.Enum(["b", "a"])), ["b", "a"], [0, 1, 0]),
        (pl.Series(["b", "a", "b"], dtype=pl.Categorical), ["a", "b"], [1, 0, 1]),
        ([10, 2, 10], ["2", "10"], [1, 0, 1]),
        ([1, -1, 1], ["-1", "1"], [1, 0, 1]),
        (np.array([10.0, 2, 10]), ["2", "10"], [1, 0, 1]),
        (np.float32([0.3, 0.1, 0.3]), ["0.1", "0.3"], [1, 0, 1]),
        ([True, False, True], ["False", "True"], [1, 0, 1]),
        (DAYS, ["2020-12-31", "2021-03-01"], [1, 0, 1]),
        (pl.Series(DAYS), ["2020-12-31", "2021-03-01"], [1, 0, 1]),
        (pd.to_datetime(DAYS), ["2020-12-31", "2021-03-01"], [1, 0, 1]),
        (pd.to_datetime(DAYS).to_period("M"), ["2020-12", "2021-03"], [1, 0, 1]),
    ],
)
def test_each_kind_of_column_gives_levels_and_codes(column, labels, codes):
    model = by_county({"county": column}, [0.0, 1, 2])
    assert model.coords.elements("a", model.shapes["a"]) == [f"a[{label}]" for label in labels]
    assert model.inputs["county"].tolist() == codes
    assert model.with_data(data=[1.0, 1, 1]).coords == model.coords
    stored = Coords.unpack(json.loads(json.dumps(model.coords.pack())))
    np.testing.assert_array_equal(stored["county"], model.coords["county"], strict=True)


@given(st.lists(st.lists(st.text("ab 1,[]é", max_size=4), min_size=1, max_size=3, unique=True), min_size=1, max_size=2))
def test_every_name_finds_its_own_element(axes):
    coords = {f"d{at}": labels for at, labels in enumerate(axes)}
    try:
        model = mi.Model({"a": mi.Normal(0, 1, dims=list(coords))}, coords=coords)
    except mi.ModelError as error:
        assert "commas" in str(error)
        return
    values = np.arange(np.prod(model.shapes["a"]), dtype=float).reshape(1, 1, *model.shapes["a"])
    found = Estimates({"a": values}, coords=model.coords)
    assert [found.element(name).item() for name in found.element_names] == values.ravel().tolist()


def test_labelled_model_is_the_one_coded_by_hand():
    codes, point = np.array([2, 1, 0, 2, 1, 2]), {"mu": 0.3, "a": [0.1, -1.0, 2.0]}
    plain = mi.Model(
        {"mu": mi.Normal(0, 5), "a": lambda mu: mi.Normal(mu, 2, shape=3)},
        lambda a: mi.Normal(a[codes], 0.5),
        data=FRAME["radon"],
    )
    table = pl.DataFrame({"county": FRAME["county"].tolist(), "unused": [None] * 6})
    listed = by_county({"county": codes}, coords={"county": ["x", "y", "z"]})
    for model in (by_county(), by_county(table), by_county(table.lazy()), by_county(FRAME.set_index("county")), listed):
        assert model.log_density(**point) == plain.log_density(**point)


def test_factors_nest_and_axes_take_their_length_from_arguments():
    priors = {
        "b": lambda r, region: mi.MultivariateNormal(r[region], cov=np.eye(2), dims=("county", "effect")),
        "r": mi.Normal(0, [1, 2], dims=("region", "effect")),
    }
    inputs = {"county": [7, 8, 9, 7], "region": ["south", "north", "south"]}
    model = mi.Model(priors, lambda b, county: mi.Normal(b[county, 0], 1), data=np.zeros(4), inputs=inputs)
    assert model.shapes == {"b": (3, 2), "r": (2, 2)}
    assert model.coords.elements("b", (3, 2))[-1] == "b[9, 1]"
    assert model.inputs["region"].tolist() == [1, 0, 1]


def test_positions_work_unless_the_labels_are_integers():
    fit = fitted()
    assert fit.mean("a[Zed]") == fit.mean("a[2]") == fit.mean("a[-1]") == pytest.approx(3.05, abs=0.1)
    assert fit.summary()["a[1]"].name == "a[Aitkin]"
    assert fit.summary()["gap[Zed]"].map == pytest.approx(fit.map.derived["gap"][2])
    with pytest.raises(mi.ModelError, match=r"Did you mean 'a\[Aitkin\]'"):
        fit.mean("a[Aitken]")
    years = Estimates({"a": np.array([[[5.0, 6]]])}, coords=by_county({"county": [2, 1]}, [0, 0]).coords)
    assert years.mean("a[1]") == 5
    with pytest.raises(mi.ModelError, match="no element"):
        years.mean("a[0]")


def test_labels_stay_text():
    from matplotlib.figure import Figure

    fit = fitted()
    assert f"a[{ODD}]" in str(fit.report())
    assert "<b>" not in fit.report().html() and r"\$x\_1\$, 50\%" in fit.summary().to_latex()
    assert f"a[{ODD}]" in mi.sensitivity(fit).influences
    figure = mi.plot.posterior(fit, "a", labels={"a[2]": "last"}, ax=Figure())
    assert [axes.get_xlabel() for axes in figure.axes] == [f"a[{ODD}]", "a[Aitkin]", "last"]
    ticks = mi.plot.curve(fit, ax=Figure()).axes[0].get_xticklabels()
    assert [(tick.get_text(), tick.get_parse_math()) for tick in ticks][:2] == [(ODD, False), ("Aitkin", False)]


def test_exact_posterior_takes_labels():
    priors, inputs = {"p": mi.Beta(1, 1, dims="arm")}, {"arm": ["treated", "control"]}
    model = mi.Model(priors, lambda p, arm: mi.Binomial(10, p[arm]), data=[7, 2], inputs=inputs)
    assert mi.exact_posterior(model).mean("p[treated]") == pytest.approx(8 / 12)


def test_files_keep_the_labels(tmp_path):
    days = pd.to_datetime(["2021-03-01 00:00", "2021-03-01 12:30"])
    priors = {"a": mi.Normal(0, 1, dims=("county", "day")), "s": 2.0}
    model = mi.Model(
        priors, inputs={"county": [ODD, "b/c"]}, coords={"day": days}, derived={"c": lambda county: county}
    )
    fit = mi.sample(model, seed=1, draws=50, checkpoint=tmp_path / "run")
    fit.save(tmp_path / "fit.nc")
    for name in ("run", "fit.nc"):
        loaded = mi.load(tmp_path / name)
        assert loaded.elements("a") == fit.elements("a")
        assert loaded.mean("a[b/c, 2021-03-01T12:30]") == fit.mean("a[1, 1]")
        chosen = loaded.to_arviz().posterior["a"].sel(county=ODD, day=days[1])
        np.testing.assert_array_equal(chosen, fit.draws["a"][..., 0, 1])
    for group in ("constant_data", "log_prior"):
        assert loaded.to_arviz()[group].equals(fit.to_arviz()[group])
    with pytest.raises(mi.ModelError, match="has the labels"):
        mi.load(tmp_path / "fit.nc", model.with_data(inputs={"county": ["x", "y"]}))


def test_export_holds_each_prior_and_the_inputs():
    fit = fitted()
    exported = fit.to_arviz()
    np.testing.assert_allclose(exported.log_prior["mu"], mi.Normal(0, 5).log_density(fit.draws["mu"]))
    members = -0.5 * (fit.draws["gap"] / 2) ** 2 - np.log(2 * np.sqrt(2 * np.pi))
    np.testing.assert_allclose(exported.log_prior["a"], members.sum(axis=-1))
    constants = exported.constant_data
    assert constants["county"].values[constants["county_idx"]].tolist() == FRAME["county"].tolist()


def test_new_levels_come_from_the_hierarchy():
    fit = fitted()
    prediction = mi.predict(fit, inputs=pd.DataFrame({"county": ["new", "Zed", "new", "other"], "more": 1}))
    means = prediction.expected.draws["y"]
    np.testing.assert_array_equal(means[..., 1], fit.draws["a"][..., 2])
    np.testing.assert_array_equal(means[..., 0], means[..., 2])
    first, second = ((means[..., at] - fit.draws["mu"]) / 2 for at in (0, 3))
    for chains, truth in ((first, 0), (first**2, 1), (first * second, 0)):
        assert_mean(chains, truth)
    assert "New levels of county" in str(prediction) and "new, other" in str(prediction)
    constants = prediction.to_arviz().predictions_constant_data
    assert constants["county"].values[constants["county_idx"]].tolist() == ["new", "Zed", "new", "other"]
    assert fit.model.coords["county"].size == 3


def test_new_level_reads_its_own_predictor():
    priors = {"a": lambda soil: mi.Normal(soil, 1e-3, dims="county")}
    model = by_county({"county": ["x", "y"], "soil": [1.0, 2]}, [1.0, 2], priors)
    assert_agrees(mi.predict(model, {"county": "z", "soil": [1, 2, 7]}, draws=400, seed=1), "y[0]", 7)
    with pytest.raises(mi.ModelError, match="a value for every level"):
        mi.predict(model, {"county": "z"})


@pytest.mark.parametrize(
    ("prior", "likelihood", "message"),
    [
        (mi.Normal(0, 1, dims="g"), lambda a, g: mi.Normal((a - a.mean())[g], 1), "change the predictions"),
        (mi.Normal(0, 1, dims="g", ordered=True), lambda a, g: mi.Normal(a[g], 1), "not independent"),
        (mi.Dirichlet([1, 1], dims="g"), lambda a, g: mi.Normal(a[g], 1), "not independent"),
    ],
)
def test_new_levels_that_cannot_be_drawn_are_refused(prior, likelihood, message):
    model = mi.Model({"a": prior}, likelihood, data=[0.0, 1], inputs={"g": ["x", "y"]})
    with pytest.raises(mi.ModelError, match=message):
        mi.predict(model, {"g": ["z"]}, draws=20, seed=1)


def test_other_columns_serve_later_functions():
    fit = fitted()
    assert fit.probability(lambda a, county, floor: a[county] * floor > 1).value.round().tolist() == [0, 0, 0, 1, 0, 1]
    smaller = fit.model.with_data(data=FRAME["radon"][:2], inputs=FRAME[:2])
    assert smaller.coords["county"].tolist() == ["Aitkin", "Zed"]


def slopes():
    return mi.Model(PRIORS, lambda a, county, floor: mi.Normal(a[county] * floor, 1), data=FRAME["radon"], inputs=FRAME)


def unseen_level():
    return by_county({"county": ["near"]}, [0.0], {"a": mi.Flat(dims="county")}, coords={"county": ["near", "far"]})


BY_LABEL = pd.Series([1.0, 2, 3], ["Zed", "Aitkin", ODD])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: by_county({"county": ["a", None]}, [0, 0]), r"county'\]\[1\] is missing"),
        (lambda: by_county({"county": pd.to_datetime(["2020-01-01", None])}, [0, 0]), "is missing"),
        (lambda: by_county({"county": pl.Series([1, None])}, [0, 0]), "missing"),
        (lambda: by_county({"county": [1, "1"]}, [0, 0]), "two types"),
        (lambda: by_county(coords={"county": ["Zed", "Aitkin"]}), "not among the labels"),
        (lambda: by_county(coords={"county": FRAME["county"]}), "more than once"),
        (lambda: by_county(coords={"county": {"Zed", "Aitkin"}}), "must"),
        (lambda: by_county({"county": [1, 2]}, [0, 0], coords={"county": ["a", "b"]}), "neither a label nor"),
        (lambda: by_county(priors={"a": mi.Normal(0, 1, dims="conty")}), "Did you mean 'county'"),
        (lambda: by_county(priors={"a": mi.Normal(np.zeros(6), 1, dims="county")}), "6 values along 'county'"),
        (lambda: by_county(priors={"a": mi.Normal(BY_LABEL, 1, dims="county")}), "not in their order"),
        (lambda: by_county(derived={"b": lambda a: a[1:]}, dims={"b": "county"}), "2 values along"),
        (lambda: mi.Model(PRIORS, lambda a: mi.Normal(a, 1), [0, 0], {"county": ["b", "a"]}), "No function asks"),
        (
            lambda: mi.Model(PRIORS, lambda a: mi.Normal(a, 1), BY_LABEL, coords={"county": sorted(BY_LABEL.index)}),
            "order",
        ),
        (lambda: mi.Model(PRIORS, lambda a, county, flor: 0, FRAME["radon"], FRAME), "Did you mean 'floor'"),
        (lambda: mi.sample(unseen_level(), seed=1), r"a\[far\]"),
        (lambda: mi.predict(slopes(), {"county": ["Zed", "Zed"]}), "need the column 'floor' too"),
        (lambda: mi.predict(by_county(), {"county": [3]}), "neither a label nor"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(mi.ModelError, match=message):
        build()


def test_exported_predictions_carry_their_labels():
    fit = mi.sample(by_county(), seed=1, ess=400)
    prediction = mi.predict(fit, inputs={"county": ["new", "Zed", "new"]})
    exported = prediction.to_arviz()
    y = exported["predictions"]["y"]
    np.testing.assert_array_equal(y.sel(county="Zed"), prediction.draws["y"][..., 1])
    np.testing.assert_array_equal(y.sel(county="new"), prediction.draws["y"][..., ::2])
    new = exported["predictions_parameters"]["a"].sel(county="new")
    np.testing.assert_array_equal(new, prediction.parameters["a"][..., -1])


def walk(times, **options):
    priors = {"x": mi.GaussianRandomWalk(sigma=1, init_dist=mi.Normal(0, 1), dims="time")}
    return mi.Model(priors, lambda x, time: mi.Normal(x[time], 1), np.zeros(3), {"time": times}, **options)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1990, 1991, 1995], "jumps from 1991 to 1995"),
        (pd.to_datetime(["2020-01-01", "2020-02-01", "2020-04-01"]), "jumps from 2020-02-01"),
        (pd.PeriodIndex(["2020-01", "2020-02", "2020-04"], freq="M"), "jumps from 2020-02"),
        (pd.period_range("2020-01-06", periods=4, freq="W").delete(2), "jumps from 2020-01-13"),
        (pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-04"], utc=True), "jumps from 2020-01-02"),
        (["2020Q1", "2020Q2", "2020Q4"], "jumps from 2020Q2"),
        (["Jan", "Feb", "Mar"], "would run 'Feb', 'Jan', 'Mar'"),
        (pd.Categorical(["t9", "t10", "t11"]), "would run 't10', 't11', 't9'"),
    ],
)
def test_a_series_refuses_levels_that_are_not_its_steps(times, message):
    with pytest.raises(mi.ModelError, match=message):
        walk(times)
    assert walk(times, coords={"time": list(times)}).shapes == {"x": (3,)}


@pytest.mark.parametrize(
    "times",
    [
        [2000, 1990, 1995],
        pd.to_datetime(["2020-01-01", "2020-02-01", "2020-03-01"]),
        ["2020-03", "2020-01", "2020-02"],
        pd.period_range("2020Q3", periods=3, freq="Q")[::-1],
        pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"),
        pd.Categorical(["Mar", "Jan", "Feb"], ["Jan", "Feb", "Mar"]),
    ],
)
def test_a_series_takes_equal_steps_in_any_order_of_rows(times):
    assert walk(times).shapes == {"x": (3,)}


def test_one_instant_is_one_level_in_any_time_zone():
    days = pd.date_range("2024-01-01", periods=3, tz="UTC")
    assert walk(days.tz_convert("Asia/Tokyo")[::-1], coords={"time": days}).inputs["time"].tolist() == [2, 1, 0]


def test_an_adjacency_table_must_be_in_the_order_of_the_levels():
    W = pd.DataFrame(np.eye(3, k=1) + np.eye(3, k=-1), *[["Zed", "Aitkin", ODD]] * 2)
    with pytest.raises(mi.ModelError, match="not in their order"):
        by_county(priors={"a": mi.ICAR(W, dims="county")})
    order = sorted(W)
    assert by_county(priors={"a": mi.ICAR(W.loc[order, order], dims="county")}).shapes == {"a": (3,)}


def test_a_repeated_column_name_is_refused():
    with pytest.raises(mi.ModelError, match="more than one column named 'county'"):
        by_county(pd.concat([FRAME, FRAME[["county"]]], axis=1))


def test_arviz_scales_the_top_level_priors():
    pytest.importorskip("arviz_base")  # which comes with ArviZ 1
    from arviz_stats import psense

    def sensitivity(prior):
        fit = mi.sample(by_county(priors=PRIORS | {"mu": prior}), seed=1, ess=1000)
        tree = fit.to_arviz(log_likelihood=True)
        tree = tree.to_datatree() if hasattr(tree, "to_datatree") else tree
        return float(psense(tree, group="prior", var_names=["mu"], group_var_names=["mu"])["mu"])

    assert sensitivity(mi.Normal(0, 50)) < 0.05 < sensitivity(mi.Normal(8, 1))
