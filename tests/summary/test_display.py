"""Display labels, from a model to every table and figure, and the choice of rows."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

import mcmc_infer as mi
from mcmc_infer.plot.canvas import written
from mcmc_infer.summary.render import escape_html, escape_latex, escape_markdown
from mcmc_infer.tex import Label

LEVELS = ["$x_1", "<b>|"]
LABELS = {"m": r"$\Omega_m$ [km s$^{-1}$]", "a": r"$\alpha$ [%]", "pair": ["$p$", "q"], "y": "$F$"}


def make(labels=LABELS, levels=LEVELS):
    priors = {"m": mi.Normal(0, 1), "a": mi.Normal(0, 1, dims="site")}
    derived, inputs = {"pair": lambda m: [m, 2 * m]}, {"site": levels * 2}
    return mi.Model(
        priors, lambda m, a, site: mi.Normal(m + a[site], 1), [1, 2, 0, 1], inputs, derived=derived, labels=labels
    )


@pytest.fixture(scope="module")
def original():
    return mi.sample(make(), seed=1, ess=400)


@pytest.fixture
def fit(original):
    original.labels = LABELS
    return original


def first_column(table):
    return [row[0] for row in table.rows if row[0]]


SHOWN = ["Ω_m [km s⁻¹]", "α[$x_1] [%]", "α[<b>|] [%]", "p", "q"]


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (r"$\log_{10}(M_\star/M_\odot)$", "log₁₀(M_⋆/M_⊙)"),
        (r"$T_{\rm eff}$ [K]", "T_eff [K]"),
        (r"$\frac{a+b}{c}\sin i$", "(a+b)/c sin i"),
        (r"$\sqrt{e}\,\hat\beta^{1/2}$ [$^\circ$]", "√e β̂^(1/2) [°]"),
        (r"cost in \$, 5\% [Fe/H]", "cost in $, 5% [Fe/H]"),
        ("$x [0, 1]$", "x[0,1]"),
    ],
)
def test_label_reads_in_unicode(source, text):
    assert pickle.loads(pickle.dumps(Label.read(source))) == text


def test_every_format_typesets_the_label_and_leaves_the_level_as_text(original):
    summary = original.summary()
    assert first_column(summary.table()) == SHOWN == summary.to_pandas()["label"].tolist()
    assert summary["m"].name == summary.to_pandas().index[0] == "m"
    for text, parts in (
        (summary.to_latex(), [r"$\Omega_m$ {[}km s$^{-1}${]} &", r"$\alpha${[}\$x\_1{]} {[}\%{]} &"]),
        (summary.to_markdown(), [r"| $\Omega_m$ [km s$^{-1}$] |", r"| $\alpha$[&lt;b&gt;\|] [%] |"]),
        (original.report().html(), ["Ω<sub>m</sub> [km s<sup>-1</sup>]", "α[&lt;b&gt;|] [%]"]),
    ):
        assert all(part in text for part in parts) and "<b>" not in text


def test_mathematics_cannot_break_out_of_a_cell():
    label = Label.read("$|σ|<b>$")
    assert escape_markdown(label) == r"$\vert{}σ\vert{}\lt{}b\gt{}$"
    assert (escape_html(label), escape_latex(label)) == ("|σ|&lt;b&gt;", r"$|{\sigma}|<b>$")


def test_figures_and_later_results_have_the_labels(fit):
    texts = [r"$\Omega_m$ [km s$^{-1}$]", r"$\alpha$[\$x_1] [%]", r"$\alpha$[<b>|] [%]"]
    scaling = mi.sensitivity(fit)
    for figure in (mi.plot.posterior(fit, exact=False, ax=Figure()), mi.plot.sensitivity(scaling, ax=Figure())):
        assert [ax.get_xlabel() for ax in figure.axes] == texts
    assert mi.plot.predictive(fit, np.max, ax=Figure()).axes[0].get_xlabel() == "max of $F$"
    prediction = mi.predict(fit, draws=100)
    assert first_column(prediction.table()) == ["F"] and first_column(prediction.summary().table())[0] == "F[0]"
    other = mi.sensitivity(fit, {"m": mi.Normal(0, 0.9)})
    for table in (scaling.table(), other.table(), other["alternative"].summary().table()):
        assert first_column(table) == SHOWN
    assert set(first_column(mi.check(fit).table())) >= set(SHOWN[:3])
    assert first_column(mi.exact_posterior(fit.model).summary())[0] == SHOWN[0]


def test_edits_are_saved_and_leave_the_model_alone(fit, tmp_path):
    fit.labels["a[0]"], fit.labels["pair"] = "first", "$z$"
    fit.save(tmp_path / "fit.nc")
    for loaded in (mi.load(tmp_path / "fit.nc"), mi.load(tmp_path / "fit.nc", make(None))):
        assert first_column(loaded.summary().table()) == [SHOWN[0], "first", SHOWN[2], "z[0]", "z[1]"]
    assert fit.model.labels == make().labels != fit.labels
    assert first_column(fit.summary("a", labels={"a": "A"}).table()) == [f"A[{level}]" for level in LEVELS]


def test_labels_reach_a_checkpoint_and_summed_latents(tmp_path):
    priors, labels = {"m": mi.Normal(0, 1), "z": mi.Bernoulli(0.5, shape=3)}, {"m": "$m$", "z": "$z$"}
    model = mi.Model(priors, lambda m, z: mi.Normal(m + z, 1), [0, 1, 2], labels=labels)
    fit = mi.sample(model, seed=1, ess=100, checkpoint=tmp_path / "run")
    assert fit.labels == mi.load(tmp_path / "run").labels == labels


def test_items_by_level_are_not_paired_by_position():
    import pandas as pd

    assert make({"a": pd.Series(["second", "first"], LEVELS[::-1])}).labels["a[0]"] == "first"


def test_labels_outlive_changes_of_the_model():
    changed = make({"a[0]": "first", "m": "$m$"}).with_data(inputs={"site": list("uvuv")}).with_priors({"m": 0})
    assert changed.labels["m"] == "$m$" and changed.labels.show("a[u]") == "a[u]"
    vector = mi.Model.from_log_density(lambda theta: -theta @ theta, [0, 0], labels=["$m$", "$b$"])
    assert vector.labels == {"theta[0]": "$m$", "theta[1]": "$b$"}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"m": r"$\Omeg$"}, r"label of 'm'.*Unknown symbol: \\Omeg"),
        ({"m": "$\theta$"}, "raw string"),
        ({"m": r"\Omega_m"}, "between dollars"),
        ({"m": "$x"}, "unmatched"),
        ({"m": "$x_{1$"}, "braces"),
        ({"m": "$x^$"}, "missing argument"),
        ({"m": r"$\input{file}$"}, "Unknown symbol"),
        ({"m": 3}, "must be a string"),
        ({"n": "n"}, "no quantity named 'n'"),
        ({"a": ["one"]}, "each of its 2"),
        (["one"], "list 3 items"),
    ],
)
def test_bad_label_is_refused_where_it_is_given(fit, labels, message):
    for give in (make, lambda labels: setattr(fit, "labels", labels)):
        with pytest.raises(mi.ModelError, match=message):
            give(labels)
    assert first_column(fit.summary("m").table()) == SHOWN[:1]


def test_any_level_can_be_drawn_beside_mathematics():
    rng, figure = np.random.default_rng(0), Figure()
    for _ in range(30):
        level = "".join(rng.choice([*"$\\{}_^% a\n", r"\frac"], rng.integers(1, 8)))
        figure.text(0, 0, "").set(**written(Label.read(r"$\alpha$ [m$^2$]", f"[{level}]"), 6))
    assert all(text.get_window_extent().width > 0 and r"$\alpha$" in text.get_text() for text in figure.texts)


def test_rows_are_chosen_and_ordered(fit):
    def rows(*arguments, **options):
        return [row.name for row in fit.summary(*arguments, **options)]

    assert rows(["pair[1]", "m", "m"]) == rows(0.5, ["pair[1]", "m"]) == ["pair[1]", "m"]
    assert rows(var_names=["~a", "~pair[0]"]) == ["m", "pair[1]"] and rows(["a", "~a[0]"]) == ["a[<b>|]"]
    assert rows(["m"], prob=0.5) == rows(0.5, ["m"]) == ["m"]
    assert fit.summary("m")["m"] == fit.summary()["m"]
    for names, message in (([], "no rows"), ("mm", "Did you mean 'm'"), ([0], "with a string")):
        with pytest.raises(mi.ModelError, match=message):
            fit.summary(names=names)
