"""A missing category is named, and what only looks like one is left alone."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mcmc_infer as mi

Y = np.array([1, 5, 1.2, 5.2, 40, 4.8])
NAMES = ["n", "s", "n", "s", None, "s"]
GROUP = pd.Series(NAMES, dtype="category")
CODES = pd.factorize(GROUP)[0]
FRAME = pd.DataFrame({"g": GROUP, "x": np.arange(6.0)})
TWO = {"a": mi.Flat(shape=2)}


def build(mean, g, data=Y, priors=TWO):
    return mi.Model(priors, lambda a, g: mi.Normal(mean(a, g), 0.5), data=data, inputs={"g": g})


@pytest.mark.parametrize(
    ("mean", "g"),
    [
        (lambda a, g: a[g.cat.codes], GROUP),
        (lambda a, g: a[g.codes], pd.Categorical(NAMES)),
        (lambda a, g: a[g.cat.codes], pd.Series([3, 7, 3, 7, None, 7], dtype="category")),
        (lambda a, g: np.where(g == "s", a[1], a[0]), pd.Series(NAMES)),
        (lambda a, g: np.where(g == "s", a[1], a[0]), pd.Series(NAMES, dtype="string")),
        (lambda a, g: [a[int(name == "s")] for name in g], NAMES),
        (lambda a, g: a[g.to_physical()], pl.Series(NAMES, dtype=pl.Enum(["n", "s"]))),
        (lambda a, g: a[g["g"].cat.codes], FRAME),
        (lambda a, g: a[0] + a[1] * (g["site"] == "s").to_numpy(), pl.DataFrame({"site": NAMES})),
        (lambda a, g: a[g], CODES),
        (lambda a, g: a[g], CODES.tolist()),
        (lambda a, g: (1 + 2 * a)[..., g], GROUP.cat.codes),
        (lambda a, g: np.take(a, g), CODES),
        (lambda a, g: np.append(0, a[1:])[g], CODES),
        (lambda a, g: a[g["code"]], pd.DataFrame({"code": CODES})),
    ],
)
def test_a_missing_category_in_an_input_is_named(mean, g):
    with pytest.raises(mi.ModelError, match=r"inputs\['g'\].*\[4\] is .*missing"):
        build(mean, g)


@pytest.mark.parametrize(
    "definition",
    [
        {"likelihood": lambda a: mi.Normal(a[GROUP.cat.codes], 1), "data": Y},
        {"likelihood": lambda a: mi.Normal(a[FRAME.g.cat.codes], 1), "data": Y},
        {"likelihood": lambda a: mi.Normal(a[:, CODES], 1), "data": Y, "vectorized": True},
        {"log_likelihood": lambda a: -np.sum((Y - a[CODES]) ** 2)},
        {"priors": TWO | {"b": lambda a: mi.Normal(a[CODES], 1)}},
    ],
)
def test_a_missing_category_that_is_closed_over_is_named(definition):
    with pytest.raises(mi.ModelError, match=r"(GROUP|FRAME|CODES).*\[4\] is .*missing"):
        mi.Model(**{"priors": TWO} | definition)


@pytest.mark.parametrize(
    ("mean", "g", "expected"),
    [
        (lambda a, g: a[0] + a[1] * g, [-1, 1, -1, 1, 0, 1], [-1, 5, -1, 5, 2, 5]),
        (lambda a, g: a[(g + 1) // 2], [-1, 1, -1, 1, 0, 1], [2, 3, 2, 3, 2, 3]),
        (lambda a, g: np.where(g >= 0, a[g], 0), CODES, [2, 3, 2, 3, 0, 3]),
        (lambda a, g: a[g] * (g >= 0), CODES, [2, 3, 2, 3, 0, 3]),
        (lambda a, g: np.append(a, 9)[g], CODES, [2, 3, 2, 3, 9, 3]),
        (lambda a, g: a[g], [-1, 0] * 3, [3, 2] * 3),
        (lambda a, g: a[g.fillna("n").cat.codes], GROUP, [2, 3, 2, 3, 2, 3]),
        (lambda a, g: a[0] * g["x"], FRAME.rename(columns={"g": "note"}), 2 * np.arange(6)),
        (lambda a, g: a[g.cat.codes], pd.Series([30, 70] * 3, dtype="category"), [2, 3] * 3),
    ],
)
def test_look_alikes_give_the_clean_density(mean, g, expected):
    assert build(mean, g).log_density(a=[2, 3]) == pytest.approx(mi.Normal(expected, 0.5).log_density(Y).sum())


@pytest.mark.parametrize(("mean", "g"), [(lambda a, g: a[g.cat.codes], GROUP), (lambda a, g: a[g], CODES)])
def test_only_a_mask_on_its_own_row_excuses_a_missing_category(mean, g):
    kept = np.arange(6) != 4
    clean = build(lambda a, g: a[g], CODES[kept], Y[kept]).log_density(a=[2, 3])
    assert build(mean, g, np.ma.array(Y, mask=~kept)).log_density(a=[2, 3]) == pytest.approx(clean)
    with pytest.raises(mi.ModelError, match="missing"):
        build(mean, g, np.ma.array(Y, mask=np.arange(6) == 0))


@pytest.mark.parametrize("names", [None, ["n", "s", "spread"]])
def test_a_missing_category_in_an_emcee_function_is_named(names):
    def log_density(theta, g):
        return -np.sum((Y - theta[:2][g]) ** 2) - theta[2] ** 2

    with pytest.raises(mi.ModelError, match=r"args\[0\]\[4\] is -1"):
        mi.Model.from_log_density(log_density, np.zeros(3), names, args=(CODES,))


def test_new_inputs_take_the_fitted_categories():
    values = {"a": np.array([[2.0, 3.0]] * 2)}
    model = build(lambda a, g: a[g.cat.codes], GROUP.fillna("n"))
    assert model.observation_distributions(values, {"g": pd.Series(["s"], dtype="category")})["y"].mu == 3
    with pytest.raises(mi.ModelError, match="category 'w'"):
        model.observation_distributions(values, {"g": pd.Series(["w"], dtype="category")})
    with pytest.raises(mi.ModelError, match="missing"):
        model.observation_distributions(values, {"g": GROUP})
    with pytest.raises(mi.ModelError, match="missing"):
        build(lambda a, g: a[g], abs(CODES)).observation_distributions(values, {"g": CODES})
