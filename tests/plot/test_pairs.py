import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.path import Path

import mcmc_infer as mi
from mcmc_infer.support import Support
from tests.plot.drawn import estimates, labelled

pytestmark = pytest.mark.filterwarnings("error")
COUNT = 8000
PAIRS = {
    "round": lambda x, y: (x, y),
    "ridge": lambda x, y: (x, x + 0.03 * y),
    "banana": lambda x, y: (x, x**2 + 0.5 * y),
    "modes": lambda x, y: (x + 20 * np.sign(y), y),
    "walled": lambda x, y: (np.abs(x), y),
    "far and tiny": lambda x, y: (2460000.25 + 0.005 * x, 3e-12 + 1e-13 * y),
    "integer": lambda x, y: (np.round(2 * x).astype(int), x + y),
}


def inside(region, points):
    """By the even-odd rule, since a band between two levels has holes."""
    rings = np.split(region.vertices, np.flatnonzero(region.codes == Path.MOVETO)[1:])
    return sum(Path(ring).contains_points(points) for ring in rings) % 2 == 1


@pytest.mark.parametrize("make", PAIRS.values(), ids=PAIRS)
def test_contours_hold_their_share_of_fresh_draws(make):
    rng = np.random.default_rng(0)
    x, y = make(*rng.normal(size=(2, COUNT)))
    outer, inner = mi.plot.corner(estimates(x=x, y=y)).axes[1].collections[0].get_paths()
    fresh = np.column_stack(make(*rng.normal(size=(2, 10 * COUNT))))
    shares = inside(inner, fresh).mean(), (inside(inner, fresh) | inside(outer, fresh)).mean()
    assert shares == pytest.approx([0.5, 0.9], abs=4 * 0.5 / COUNT**0.5)


def test_contour_of_a_normal_is_the_smallest_region():
    x, y = np.random.default_rng(0).normal(size=(2, COUNT))
    (region,) = mi.plot.corner(estimates(x=x, y=y), probs=[0.9]).axes[1].collections[0].get_paths()
    assert np.hypot(*region.vertices.T) == pytest.approx(np.sqrt(-2 * np.log(0.1)), rel=0.1)


def test_labels_lie_within_the_figure():
    x, y, z = np.random.default_rng(0).normal(size=(3, 400))
    figure = mi.plot.corner(estimates(t0=2460000.25 + 0.005 * x, depth=3e-12 + 1e-13 * y, **{"a long name " * 6: z}))
    box = figure.get_tightbbox()
    assert min(box.x0, box.y0) >= 0 and max(box.x1, box.y1) <= figure.get_figwidth()


def test_second_fit_goes_over_the_first_and_both_stay_in_view():
    x, y = np.random.default_rng(0).normal(size=(2, 400))
    figure = mi.plot.corner(estimates(x=x, y=y))
    assert mi.plot.corner(estimates(x=x + 10, y=y - 10), color="red", ax=figure) is figure
    pair = figure.axes[1]
    assert len(pair.collections) == 2
    assert pair.get_xlim()[0] < -2 and pair.get_xlim()[1] > 12 and pair.get_ylim()[0] < -12 < 2 < pair.get_ylim()[1]


def test_users_grid_is_filled_below_its_diagonal():
    x, y = np.random.default_rng(0).normal(size=(2, 400))
    _, grid = pyplot.subplots(2, 2)
    mi.plot.corner(estimates(x=x, y=y), labels={"y": r"$\gamma$"}, ax=grid)
    assert grid[1, 0].get_ylabel() == r"$\gamma$" and not grid[0, 1].axison
    with pytest.raises(mi.ModelError, match="2 by 2"):
        mi.plot.corner(estimates(x=x, y=y), ax=pyplot.subplots(2, 3)[1])


def truths_in(ax):
    return [(one.get_xdata()[0], one.get_ydata()[0]) for one in labelled(ax, "truth")]


def titles_in(ax):
    return [text.get_text() for text in reversed(ax.texts) if text.get_gid() == "title"] + [ax.get_title()]


def legend_of(figure):
    return [text.get_text() for legend in figure.legends for text in legend.get_texts()]


def test_truths_by_name_or_in_the_order_shown():
    x, *v = np.random.default_rng(0).normal(size=(3, 400))
    fit = estimates(x=x, v=np.transpose(v))
    for truths in ({"v": [0.5, 1.5], "x": -1}, [1.5, -1], np.array([-1, 0.5, 1.5]), {"v[-1]": 1.5, "x": -1}):
        first, pair, second = mi.plot.corner(fit, var_names=["v[1]", "x"], truths=truths).axes
        assert (truths_in(first), truths_in(pair)[-1], truths_in(second)) == ([(1.5, 0)], (1.5, -1), [(-1, 0)])
    assert truths_in(mi.plot.corner(fit, "v", truths={"v": [None, np.nan]}).axes[1]) == []


def test_truth_out_of_range_widens_the_view_or_is_pointed_to():
    x, y, z = np.random.default_rng(0).normal(size=(3, 400))
    fit = estimates(x=x, y=y, z=np.exp(3 * z))
    axes = mi.plot.corner(fit, truths=[9, 2e6, 0]).axes
    assert axes[0].get_xlim()[1] > 9 and not axes[0].texts
    assert axes[2].get_xlim()[1] < 5 and axes[2].texts[0].get_text() == r"true: $2000000$ $\rightarrow$"
    assert axes[5].get_xscale() == "log" and axes[5].texts[0].get_text() == r"$\leftarrow$ true: $0$"
    (ax,) = mi.plot.corner(fit, "z", truths=[0], range=[(-1, 5)]).axes
    assert ax.get_xlim() == (-1, 5) and truths_in(ax) == [(0, 0)]


def test_periodic_truth_lies_on_the_turn_that_is_shown():
    angles = np.random.default_rng(0).normal(0.1, 0.1, 400) % (2 * np.pi)
    (ax,) = mi.plot.corner(estimates({"a": [Support(0, 2 * np.pi, True)]}, a=angles), truths=[6.2]).axes
    assert truths_in(ax)[0][0] == pytest.approx(6.2 - 2 * np.pi)


def test_titles_give_the_quantiles_with_label_and_unit():
    even = np.random.default_rng(0).permutation(np.linspace(0, 1, 4000))
    fit = estimates(h=60 + 10 * even, tiny=1e-12 * even**2, two=even + 50 * (even > 0.5))
    figure = mi.plot.corner(fit, labels={"h": "$H_0$ [km/s]"}, show_titles=True)
    assert figure.axes[0].get_title() == r"$H_0$ = $65.0 \pm 3.4$ km/s"
    assert figure.axes[2].get_title() == r"tiny = $2.5^{+4.6}_{-2.2} \times 10^{-13}$"
    assert figure.axes[5].get_title().endswith("*") and "Titles: 16%, 50%, 84% points" in legend_of(figure)
    (ax,) = mi.plot.corner(fit, "h", show_titles=True, quantiles=[0.05, 0.5, 0.95], title_fmt=".2f").axes
    assert ax.get_title() == "h = ${65.00}^{+4.50}_{-4.50}$"
    assert [one.get_xdata()[0] for one in labelled(ax, "quantile")] == pytest.approx([60.5, 65, 69.5], abs=0.01)


def test_fits_with_different_parameters_share_what_they_can():
    x, y, z = np.random.default_rng(0).normal(size=(3, 400))
    fits = {r"$\Lambda$CDM": estimates(x=np.exp(3 * x), y=y), "_other": estimates(x=x, z=z)}
    figure = mi.plot.corner(fits, labels={"z": "$z$"}, truths={"z": 1}, show_titles=True)
    xx, xy, _, xz, yz, zz = figure.axes
    assert [len(ax.collections) for ax in (xy, xz, yz)] == [1, 1, 0]
    assert len(labelled(xx, "posterior")) == len(titles_in(xx)) == 2 and len(titles_in(zz)) == 1
    assert xx.get_xscale() == "linear" and xx.get_xlim()[0] < -2 and zz.get_xlabel() == "$z$"
    assert legend_of(figure)[:3] == [*fits, "true value"]
    assert len(mi.plot.corner(list(fits.values()), "~y").axes) == 3


@pytest.mark.parametrize("count", [1, 2, 6])
def test_titles_and_legend_neither_overlap_nor_leave_the_figure(count):
    rng = np.random.default_rng(count)
    fits = [estimates(**{f"p{at}": 2460000.25 + 0.005 * rng.normal(size=200) for at in range(count)}) for _ in "abc"]
    labels = ["Time of the transit $t_0$, at its middle [BJD]"] * count
    figure = mi.plot.corner(fits, labels=labels, show_titles=True)
    box = figure.get_tightbbox()
    assert min(box.x0, box.y0) >= 0 and box.x1 <= figure.get_figwidth() and box.y1 <= figure.get_figheight()
    texts = [text for ax in figure.axes for text in [ax.title, *ax.texts] if text.get_text()]
    boxes = [one.get_window_extent() for one in [*texts, *figure.legends, *figure.axes]]
    assert len(texts) == 3 * count and [one.count_overlaps(boxes) for one in boxes] == [1] * len(boxes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truths": [1]}, "list 2 items, not 1"),
        ({"truths": {"xx": 1}}, "Did you mean 'x'"),
        ({"truths": {"x": [1, 2]}}, "one item for each"),
        ({"truths": {"x": "high"}}, "truths"),
        ({"range": [0.99, 0.99]}, r"\(low, high\)"),
        ({"color": "no colour"}, "colour for each fit"),
        ({"show_titles": True, "title_fmt": "%.2f"}, "title_fmt"),
        ({"labels": ["x", r"$\Omeg$"]}, "Unknown symbol"),
        ({"levels": [0.5], "probs": [0.9]}, "only one"),
    ],
)
def test_bad_arguments_are_refused_before_a_figure_opens(options, message):
    x, y = np.random.default_rng(0).normal(size=(2, 400))
    with pytest.raises(mi.ModelError, match=message):
        mi.plot.corner(estimates(x=x, y=y), **options)
    assert not pyplot.get_fignums()
