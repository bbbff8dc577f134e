import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import stats

import mcmc_infer as mi
from tests.agreement import assert_agrees

X, Y = np.array([100, 200, 250, 30]), np.array([200, 250, 240, 70])
SLOPE = {"b": mi.Flat()}


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


ARRAYS = {
    "column": lambda v: v[:, None],
    "row": lambda v: v[None],
    "uint8": lambda v: v.astype(np.uint8),
    "float32": lambda v: v.astype(np.float32),
    "big_endian": lambda v: v.astype(">f8"),
    "objects": lambda v: v.astype(object),
    "read_only": read_only,
    "masked": lambda v: np.ma.array(v, mask=False),
    "series": lambda v: pd.Series(v, index=[7, 3, 5, 1]),
    "nullable": lambda v: pd.Series(v, dtype="Int64"),
    "frame": lambda v: pd.DataFrame({"v": v}),
    "polars": pl.Series,
    "polars_uint8": lambda v: pl.Series(v, dtype=pl.UInt8),
    "polars_frame": lambda v: pl.DataFrame({"v": v}),
    "xarray": lambda v: xr.DataArray(v, coords={"time": [4, 3, 2, 1]}),
}
HOLDERS = ARRAYS | {
    "list": lambda v: v.tolist(),
    "tuple": lambda v: tuple(v.tolist()),
    "generator": lambda v: (item for item in v),
    "categorical": lambda v: pd.Series(v, dtype="category"),
    "decimals": lambda v: [decimal.Decimal(int(item)) for item in v],
}


def line(b, x):
    return mi.Normal(b * x, 1)


def assert_clean(model):
    expected = stats.norm(1.1 * X).logpdf(Y).sum()
    assert [model.log_density(b=1.1) for _ in range(2)] == pytest.approx([expected] * 2, rel=1e-12)


@pytest.mark.parametrize("name", HOLDERS)
def test_data_and_inputs_in_any_holder_give_the_clean_density(name):
    hold = HOLDERS[name]
    for x, y in ((X, hold(Y)), (hold(X), Y), (hold(X), hold(Y))):
        assert_clean(mi.Model(SLOPE, line, y, {"x": x}))


@pytest.mark.parametrize("name", ARRAYS)
def test_closed_over_predictors_in_any_holder_give_the_clean_posterior(name):
    x = ARRAYS[name](X)
    model = mi.Model(SLOPE, lambda b: line(b, x), ARRAYS[name](Y))
    assert_clean(model)
    fit = mi.sample(model, seed=1, ess=400)
    assert_agrees(fit, "b", X @ Y / (X @ X))
    assert_agrees(fit, "b", (X @ X) ** -0.5, "sd")


def test_a_closed_over_narrow_array_does_not_narrow_a_parameter():
    times, counts = np.float32([2460000, 2460001]), np.uint8([200, 250])
    priors = {"t": mi.Flat(), "k": mi.Poisson(1)}
    model = mi.Model(priors, log_likelihood=lambda t, k: np.sum(t - times) + np.sum(k * counts))
    assert model.log_density(t=2460000.01, k=2) == pytest.approx(-0.98 + 900 + stats.poisson(1).logpmf(2), abs=1e-8)


def test_narrow_inputs_are_widened_before_the_function_sees_them():
    model = mi.Model(SLOPE, lambda b, x: mi.Normal(b * (x * x / x), 1), Y, {"x": X.astype(np.uint8)})
    assert_clean(model)


def test_a_table_as_an_input_keeps_its_columns():
    assert_clean(mi.Model(SLOPE, lambda b, table: line(b, table["x"]), Y, {"table": pd.DataFrame({"x": X, "z": Y})}))


@pytest.mark.parametrize("data", [[True, False, True], pd.Series([True, False, True], dtype="boolean"), [1.0, 0, 1]])
def test_booleans_are_outcomes(data):
    assert mi.Model({"p": mi.Beta(1, 1)}, lambda p: mi.Bernoulli(p), data).log_density(p=0.5) == pytest.approx(
        np.log(1 / 8)
    )


@pytest.mark.parametrize("data", [3, np.array(3), [3], np.ma.array([3, 9], mask=[0, 1]), [3, np.ma.masked]], ids=repr)
def test_one_observation(data):
    model = mi.Model({"p": mi.Beta(1, 1)}, lambda p: mi.Binomial(12, p), data)
    assert_agrees(mi.sample(model.with_priors({"p": mi.Beta(2, 2)}), seed=2, ess=400), "p", 5 / 16)


def test_masked_entries_are_left_out_even_where_a_predictor_is_missing():
    x, y = np.append(X, np.nan), np.ma.masked_invalid(np.append(Y, np.nan))
    for model in (
        mi.Model(SLOPE, line, y, {"x": x}),
        mi.Model(SLOPE, data=y, log_likelihood=lambda b, data: -0.5 * (data - b * x) ** 2 - 0.5 * np.log(2 * np.pi)),
        mi.Model(SLOPE, inputs={"y": y}, log_likelihood=lambda b, y: -0.5 * ((y - b * x) ** 2 + np.log(2 * np.pi))),
    ):
        assert_clean(model)
        assert_agrees(mi.sample(model, seed=3, ess=400), "b", X @ Y / (X @ X))


def test_arithmetic_that_fails_under_a_mask_is_still_a_failure():
    y = np.ma.array([1.0, 2, 3], mask=[0, 1, 0])
    terms, total = (mi.Model(SLOPE, log_likelihood=f) for f in (lambda b: np.log(y - b), lambda b: np.log(y - b).sum()))
    assert [terms.log_density(b=b) for b in (0, 2, 4)] == pytest.approx([np.log(3), np.nan, np.nan], nan_ok=True)
    assert np.isnan(total.log_density(b=4))


def test_rows_keep_their_masks_inside_a_list():
    rows = [np.ma.array([1, 99], mask=[0, 1]), np.ma.array([2, 3])]
    found = mi.Model(SLOPE, lambda b: mi.Normal(b, 1), rows).log_density(b=0)
    assert found == pytest.approx(stats.norm.logpdf([1, 2, 3]).sum())


def test_later_edits_of_the_data_change_nothing():
    x, y = X.astype(float), Y.astype(float)
    model = mi.Model(SLOPE, line, y, {"x": x})
    x[:], y[:] = 0, 0
    assert_clean(model)
    assert_clean(model.with_priors(SLOPE))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([1, np.nan, 3], r"data\[1\] is NaN"),
        ([1, 2, None], r"data\[2\] is NaN"),
        (pd.Series([1, pd.NA], dtype="Int64"), r"data\[1\] is NaN"),
        (pd.Series([True, pd.NA], dtype="boolean"), r"data\[1\] is NaN"),
        (pl.Series([1, None]), r"data\[1\] is NaN"),
        ([[1, 2], [3, np.inf]], r"data\[1, 1\] is infinite"),
        ([], "empty"),
        (np.ma.masked_all(3), "wholly masked"),
        (["a", "b"], "real numbers"),
        (pd.Series(["a", "b"]), "number any categories"),
        (pd.to_datetime(["2020-01-01"]), "elapsed time"),
        ([1j], "real numbers"),
        ([[1, 2], [3]], "unequal length"),
    ],
)
def test_unusable_data_are_named(data, message):
    with pytest.raises(mi.ModelError, match=message):
        mi.Model(SLOPE, lambda b: mi.Normal(b, 1), data)


@pytest.mark.parametrize(
    ("likelihood", "data", "message"),
    [
        (lambda p: mi.Poisson(p), [1, 1.9, 2.9], r"data\[1\] is 1.9, but Poisson describes whole numbers"),
        (lambda p: mi.Bernoulli(p), [1, 2], r"data\[1\] is 2"),
        (lambda p: mi.LogNormal(p, 1), [1, 0], r"data\[1\] is 0"),
        (lambda p: mi.Binomial(10, p), [3, 12], r"data\[1\] = 12 lies outside \[0, 10\]"),
        (lambda p: mi.Categorical([p, 1 - p]), [0, 2], r"data\[1\] = 2 lies outside \[0, 1\]"),
        (lambda p: mi.Categorical([p, 1 - p]), [1, 2], "numbered from 1, subtract 1"),
        (lambda p: mi.Normal(p, 1, lower=0), [1, -2], r"data\[1\] = -2 lies outside \[0, inf\]"),
        (lambda p: mi.Multinomial(5, [p, 1 - p]), [[2, 3], [2, 2]], r"data\[1\] = \[2 2\] sums to 4"),
        (lambda p: mi.Normal(p * X, 1), [1, 2, 3], "does not broadcast"),
        (lambda p: mi.Normal(p * X, 1), 1, "never the reverse"),
        (lambda p: mi.Normal(p * X + X[:, None], 1), Y, "column against a row"),
        (lambda p: mi.Normal(p * X, 1), pd.DataFrame({"x": X, "y": Y}), "does not broadcast"),
        (lambda p: mi.Normal(p, 1, shape=3), Y, "shape="),
        (lambda p: mi.Normal(p * np.array([1, np.nan]), 1), [1, 2], r"mu\[1\] must be"),
        (lambda p: mi.Flat(lower=p), Y, "not normalised"),
        (lambda p: p, Y, "must return a distribution"),
    ],
)
def test_data_that_the_likelihood_cannot_describe_are_named(likelihood, data, message):
    with pytest.raises(mi.ModelError, match=message):
        mi.sample(mi.Model({"p": mi.Beta(2, 2)}, likelihood, data), seed=4)


def test_a_missing_predictor_is_named():
    with pytest.raises(mi.ModelError, match=r"inputs\['x'\]\[1\] is NaN"):
        mi.Model(SLOPE, line, [1, 2], {"x": [1, np.nan]})


def test_the_same_labels_in_another_order_are_refused():
    x, y = pd.Series(X), pd.Series(Y).sort_values()
    grid = xr.DataArray([[1, 2], [3, 4]], dims=["site", "year"])
    for make, message in [
        (lambda: mi.Model(SLOPE, line, y, {"x": x}), "same index in different orders"),
        (lambda: mi.Model(SLOPE, lambda b: line(b, x), y), "same index in different orders"),
        (lambda: mi.Model(SLOPE, lambda b: line(b, grid), grid.T), "Transpose"),
    ]:
        with pytest.raises(mi.ModelError, match=message):
            mi.sample(make(), seed=5)


def test_series_with_disjoint_indexes_are_found_out():
    x, y = pd.Series([1.0, 2]), pd.Series([2.0, 4], index=[5, 6])
    with pytest.raises(mi.ModelError, match="ignores the parameters"):
        mi.sample(mi.Model({"b": mi.Normal(0, 1)}, log_likelihood=lambda b: -((y - b * x) ** 2).sum()), seed=6)


def test_terms_broadcast_to_a_square_are_refused():
    with pytest.raises(mi.ModelError, match="4 × 4"):
        mi.sample(mi.Model(SLOPE, log_likelihood=lambda b: -((Y[:, None] - b * X) ** 2)), seed=7)


LEVELS, CODES = ["low", "mid", "high"], [2, 0, 1, 2]
RATINGS = [LEVELS[code] for code in CODES]


def ordinal_density(data, cutpoints=(-1.0, 0.5)):
    return mi.Model({"b": mi.Normal(0, 1)}, lambda b: mi.OrderedLogistic(b, cutpoints), data).log_density(b=0.3)


@pytest.mark.parametrize(
    "data",
    [
        pd.Categorical(RATINGS, LEVELS, ordered=True),
        pd.Series(RATINGS, dtype=pd.CategoricalDtype(LEVELS, ordered=True)),
        pd.Series(pd.Categorical([3, 1, 2, 3], ordered=True)),
        pd.cut([9, 1, 5, 8], [0, 3, 6, 10]),
        pl.Series(RATINGS, dtype=pl.Enum(LEVELS)),
    ],
)
def test_ordered_categories_are_an_ordinal_outcome(data):
    assert ordinal_density(data) == ordinal_density(CODES)
    with pytest.raises(mi.ModelError, match="has 3 categories, but for OrderedLogistic 3 cutpoints give 4"):
        ordinal_density(data, [-1, 0, 1])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.Categorical(RATINGS), "needs categories in an order"),
        (pd.Categorical([*RATINGS, None], LEVELS, ordered=True), r"data\[4\] is NaN or missing"),
        (pl.Series([*RATINGS, None], dtype=pl.Enum(LEVELS)), r"data\[4\] is NaN or missing"),
        ([3, 1, 2, 3], "numbered from 1, subtract 1"),
    ],
)
def test_unclear_ordinal_outcomes_are_refused(data, message):
    with pytest.raises(mi.ModelError, match=message):
        ordinal_density(data)


def test_categories_are_no_measurements():
    with pytest.raises(mi.ModelError, match="holds categories, but Normal describes numbers"):
        mi.Model({"b": mi.Normal(0, 1)}, lambda b: mi.Normal(b, 1), pd.Categorical(RATINGS)).log_density(b=0)


def test_only_an_order_says_which_category_is_a_success():
    def density(**order):
        data = pd.Categorical(["case", "control", "control"], ["control", "case"], **order)
        return mi.Model({"p": mi.Uniform(0, 1)}, lambda p: mi.Bernoulli(p), data).log_density(p=0.2)

    assert density(ordered=True) == pytest.approx(np.log(0.2 * 0.8**2))
    with pytest.raises(mi.ModelError, match="needs categories in an order"):
        density()
