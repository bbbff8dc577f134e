import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import mcmc_infer as mi
from mcmc_infer.support import Support
from tests.plot.drawn import NAMES, estimates, labelled, line, shaded

pytestmark = pytest.mark.filterwarnings("error")
DATA = [2.1, 3.0, 2.6]
# A kernel estimate from 2,000 effective draws has an error of about 3% of the peak.
SMOOTHING = 0.12


@pytest.fixture(scope="module")
def fit():
    return mi.sample(mi.Model({"mu": mi.Normal(0, 0.5)}, lambda mu: mi.Normal(mu, 1), DATA), seed=1)


def assert_curve(ax, label, truth, tolerance=1e-6, scaled=False):
    x, height = line(ax, label)
    known = np.isfinite(height)
    expected = truth(x[known]) * (height[known].max() / truth(x[known]).max() if scaled else 1)
    assert known.sum() > 20
    assert np.abs(height[known] - expected).max() <= tolerance * expected.max()


def test_every_curve_and_interval_of_a_conjugate_model(fit):
    (ax,) = mi.plot.posterior(fit, prob=0.8).axes
    exact = stats.norm(sum(DATA) / 7, 7**-0.5).pdf
    assert_curve(ax, "prior", stats.norm(0, 0.5).pdf)
    assert_curve(ax, "likelihood (scaled)", stats.norm(np.mean(DATA), 3**-0.5).pdf, scaled=True)
    assert_curve(ax, "exact", exact)
    assert_curve(ax, "posterior", exact, SMOOTHING)
    assert shaded(ax) == fit.hpd("mu", 0.8)
    assert tuple(line(ax, "equal-tail")[0]) == fit.equal_tail("mu", 0.8)
    assert ax.get_xlim()[0] < -1 and ax.get_xlim()[1] > 3.5


def test_likelihood_of_one_among_several_has_the_others_integrated_out():
    model = mi.Model({"a": mi.Normal(0, 2), "b": mi.Normal(0, 1)}, lambda a, b: mi.Normal(a + b, 0.5), [1.5])
    (ax,) = mi.plot.posterior(mi.sample(model, seed=1, ess=8000), "a", exact=False).axes
    assert_curve(ax, "likelihood (scaled)", stats.norm(1.5, 1.25**0.5).pdf, SMOOTHING, scaled=True)
    assert not labelled(ax, "exact")


def test_dependent_prior_is_marginal_and_many_scalars_are_remarked_on():
    fit = mi.sample(mi.Model({"z": lambda mu: mi.Normal(mu, 1, shape=13), "mu": mi.Normal(0, 1)}), seed=1, ess=200)
    figure = mi.plot.posterior(fit)
    assert [ax.get_xlabel() for ax in figure.axes[:2]] == ["mu", "z[0]"]
    assert "12 of 14" in figure.get_suptitle()
    assert_curve(figure.axes[1], "prior", stats.norm(0, 2**0.5).pdf, SMOOTHING)
    assert not labelled(figure.axes[0], "likelihood (scaled)")


@pytest.mark.parametrize("support", [Support(0), Support()], ids=["declared", "undeclared"])
def test_density_does_not_sag_or_spill_at_a_wall(support):
    (ax,) = mi.plot.posterior(estimates({"x": [support]}, x=np.random.default_rng(0).exponential(size=8000))).axes
    x, height = line(ax, "posterior")
    assert not height[x < 0].any()
    assert height[x < 0.01].max() == pytest.approx(1, abs=SMOOTHING)


def test_arc_through_the_cut_is_shaded_at_both_ends():
    angles = np.random.default_rng(0).vonmises(3, 1.5, 8000)
    source = estimates({"x": [Support(-np.pi, np.pi, periodic=True)]}, x=angles)
    (ax,) = mi.plot.posterior(source).axes
    ((low, high),) = source.hpd("x")
    assert np.ravel(shaded(ax)) == pytest.approx([-np.pi, high - 2 * np.pi, low, np.pi])
    assert_curve(ax, "posterior", stats.vonmises(1.5, 3).pdf, SMOOTHING)


def test_integers_are_bars_of_probability():
    source = estimates(k=np.repeat([0, 1, 3], [600, 380, 20]))
    (ax,) = mi.plot.posterior(source).axes
    bars = {bar.get_center()[0].round(9): bar.get_height() for bar in labelled(ax, "posterior")[0]}
    assert bars == pytest.approx({0: 0.6, 1: 0.38, 3: 0.02})
    assert len(labelled(ax, "HPD")[0]) == 2


def test_narrow_distant_modes_keep_their_heights():
    rng = np.random.default_rng(0)
    draws = rng.permutation(np.concatenate([rng.normal(-100, 0.01, 4000), rng.normal(100, 1, 4000)]))
    x, height = line(mi.plot.posterior(estimates(x=draws)).axes[0], "posterior")
    assert [height[x < 0].max(), height[x > 0].max()] == pytest.approx([19.95, 0.1995], rel=SMOOTHING)


def test_draws_over_many_decades_get_a_log_axis():
    (ax,) = mi.plot.posterior(mi.sample(mi.Model({"k": mi.LogUniform(1e-3, 1e3)}), seed=1)).axes
    assert (ax.get_xscale(), ax.get_ylabel()) == ("log", "density per decade")
    assert line(ax, "prior")[1] == pytest.approx(1 / 6)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(-20, 20), st.sampled_from([0, 3, -70, 1e4, 5e8]))
def test_at_any_scale_the_area_is_one_and_ticks_say_where_they_are(decades, offset):
    draws = 10**decades * (offset + np.random.default_rng(0).normal(size=1000))
    (ax,) = mi.plot.posterior(estimates(x=draws), ax=Figure()).axes
    x, height = line(ax, "posterior")
    assert np.trapezoid(height, x) == pytest.approx(1, abs=0.01)
    texts = [
        label.get_text().strip("$}").replace(r"{\times}10^{", "e").replace("−", "-") for label in ax.get_xticklabels()
    ]
    assert list(map(float, texts)) == pytest.approx(ax.get_xticks(), rel=0, abs=1e-3 * 10**decades)


@pytest.mark.parametrize("draw", [mi.plot.posterior, mi.plot.corner])
def test_names_stay_text_and_constants_are_drawn(draw):
    draws = dict(zip(NAMES, np.random.default_rng(0).normal(size=(6, 400)), strict=True))
    figure = draw(estimates(**draws, fixed=np.full(400, 2.5), always=np.ones(400, bool)))
    labels = [ax.xaxis.label for ax in figure.axes if ax.get_xlabel()]
    assert [label.get_text() for label in labels] == [*NAMES, "fixed", "always"]
    assert not any(label.get_parse_math() for label in labels)


def test_loaded_fit_shows_what_it_can(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = mi.load(tmp_path / "fit.nc")
    (ax,) = mi.plot.posterior(loaded).axes
    assert shaded(ax) == fit.hpd("mu") and not labelled(ax, "prior")
    with pytest.raises(mi.ModelError, match=r"load\(path, model\)"):
        mi.plot.predictive(loaded)


def test_unconverged_fit_says_so(fit):
    assert "NOT CONVERGED" in mi.plot.posterior(mi.sample(fit.model, seed=1, draws=20)).get_suptitle()


def test_users_axes_keep_what_they_show_and_no_setting_changes(fit):
    figure, ax = pyplot.subplots()
    before = dict(matplotlib.rcParams)
    mi.plot.posterior(estimates(mu=np.random.default_rng(0).normal(50, 1, 400)), ax=ax)
    assert mi.plot.posterior(fit, ax=ax) is figure
    assert ax.get_xlim()[0] < 0 and ax.get_xlim()[1] > 52
    assert dict(matplotlib.rcParams) == before and pyplot.get_fignums() == [figure.number]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"names": "nu"}, "no quantity"), ({"names": []}, "1 to 40"), ({"prob": 90}, "prob=0.9"), ({"ax": 3}, "axes")],
)
def test_bad_arguments_are_refused_before_a_figure_opens(fit, options, message):
    with pytest.raises(mi.ModelError, match=message):
        mi.plot.posterior(fit, **options)
    assert not pyplot.get_fignums()


def test_matplotlib_is_not_imported_until_a_figure_is_drawn():
    code = "import sys, mcmc_infer as mi; mi.plot.corner; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=mi.__path__[0] + "/..").returncode == 0


@pytest.mark.parametrize("count", [1, 12])
def test_margins_hold_every_label(count):
    rng = np.random.default_rng(count)
    fit = estimates(**{f"p{at}": 10.0 ** (5 * at - 30) * rng.normal(3, 0.01, 400) for at in range(count)})
    figure = mi.plot.posterior(fit, labels=[r"A long label for $\alpha^2_\star$, in two lines [erg s$^{-1}$]"] * count)
    figure.axes[0].set_title("A title")
    boxes = [one.get_tightbbox() for one in [*figure.axes, *figure.legends]]
    assert [one.count_overlaps(boxes) for one in boxes] == [1] * len(boxes)
    assert all(figure.bbox.contains(*corner) for one in boxes for corner in one.get_points())


def test_exact_curve_of_two_parameters_is_by_default_a_closed_form():
    def drawn(prior, **options):
        model = mi.Model({"mu": mi.Flat(), "sigma": prior}, lambda mu, sigma: mi.Normal(mu, sigma), [1, 2, 4, 3, 2, 3])
        return bool(labelled(mi.plot.posterior(mi.sample(model, seed=1, ess=400), "mu", **options).axes[0], "exact"))

    assert drawn(mi.LogFlat()) and drawn(mi.HalfNormal(1), exact=True)


def test_prior_of_a_transform_is_the_transforms():
    model = mi.Model.from_prior_transform(lambda theta: -0.5 * theta[0] ** 2, lambda u: stats.norm.ppf(u, 1), 1)
    (ax,) = mi.plot.posterior(mi.sample(model, seed=1, ess=400)).axes
    assert_curve(ax, "prior", stats.norm(1).pdf, SMOOTHING)
