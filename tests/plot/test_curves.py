"""`plot.curve` with error bars, residuals and the user's own function."""

import numpy as np
import pytest
from scipy import stats

import mcmc_infer as mi
from tests.plot.drawn import band, labelled, line

pytestmark = pytest.mark.filterwarnings("error")
X, ERRORS = np.array([3.0, 1, 4, 2, 6, 5]), np.array([0.5, 1, 0.5, 2, 1, 1])
Y = 2 * X + np.array([0.3, -0.5, 0.1, 0.9, -0.4, 0.2])
SD = np.sum((X / ERRORS) ** 2) ** -0.5
SLOPE = SD**2 * np.sum(X * Y / ERRORS**2)
CLOSE = 4 * 0.067 * 6 * SD  # at x = 6. The 5% point of 1,000 normal draws has an error of 0.067 sd


def log_likelihood(b):
    return -0.5 * ((Y - b * X) / ERRORS) ** 2


@pytest.fixture(scope="module")
def fit():
    derived = {"line": lambda b: b * X}
    return mi.sample(mi.Model({"b": mi.Flat()}, log_likelihood=log_likelihood, derived=derived), seed=1)


def bars(ax):
    (container,) = labelled(ax, "errors")
    return np.array(container.lines[2][0].get_segments())[:, :, 1].T


def require_the_line(figure, smooth):
    top, below = figure.axes
    assert band(top, "curve", 6) == pytest.approx(stats.norm(6 * SLOPE, 6 * SD).interval(0.9), abs=CLOSE)
    assert band(below, "curve", 6) == pytest.approx(stats.norm(0, 6 * SD).interval(0.9), abs=CLOSE)
    assert line(below, "data")[1] == pytest.approx(Y - SLOPE * X, abs=CLOSE)
    assert np.allclose(bars(top), [Y - ERRORS, Y + ERRORS]) and np.allclose(np.ptp(bars(below), axis=0), 2 * ERRORS)
    at, median = line(top, "median")
    assert (len(at) > 40) == smooth and median / at == pytest.approx(median[0] / at[0])


@pytest.mark.parametrize(
    ("function", "smooth"),
    [
        (lambda t, b: b * t, True),
        (lambda theta, x: theta[0] * x, True),
        (lambda x, **values: values["b"] * x, True),
        (lambda b: b * X, False),
        (lambda b, x: b * x * np.ones(6), False),
        (lambda b, x: b * (x - x.mean() + 3.5), False),
        ("line", False),
    ],
    ids=["lmfit", "emcee", "keywords", "closed over", "fixed length", "centred", "stored"],
)
def test_any_function_matches_the_closed_form(fit, function, smooth):
    require_the_line(mi.plot.curve(fit, list(X), Y, ERRORS, function=function, residuals=True), smooth)


def test_likelihood_with_an_error_for_each_point_has_a_smooth_curve():
    inputs, labels = {"t": X, "dy": ERRORS}, {"t": "$t$ [s]", "y": "$v$"}
    model = mi.Model({"b": mi.Flat()}, lambda b, t, dy: mi.Normal(b * t, dy), Y, inputs, labels=labels)
    fit = mi.sample(model, seed=1)
    require_the_line(figure := mi.plot.curve(fit, yerr="dy", residuals=True), True)
    require_the_line(mi.plot.curve(fit, X, yerr="dy", function=lambda b, t: b * t, residuals=True), True)
    for x, last in (([0, 10], 10), (np.log(X), 6)):  # another range, and other places for the same points
        (ax,) = mi.plot.curve(fit, x, function=lambda b, t: b * t).axes
        assert line(ax, "median")[1][-1] == pytest.approx(last * SLOPE, abs=2 * CLOSE)
    assert (figure.axes[1].get_xlabel(), figure.axes[0].get_ylabel()) == ("$t$ [s]", "$v$")


def test_second_predictor_keeps_the_curve_at_the_data():
    model = mi.Model({"b": mi.Normal(0, 1)}, lambda b, t, dy: mi.Normal(b * t + dy, dy), Y, {"t": X, "dy": ERRORS})
    assert line(mi.plot.curve(model, yerr="dy").axes[0], "median")[0].tolist() == sorted(X)


def test_function_is_called_about_once_a_draw_and_needs_no_model(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    calls, y = [], np.ma.masked_greater(Y, 11)
    (ax,) = mi.plot.curve(
        mi.load(tmp_path / "fit.nc"), X, data=y, yerr=[ERRORS, 2 * ERRORS], draws=50, xlabel=r"$\lambda$",
        function=lambda b, x: calls.append(b) or b * x,
    ).axes  # fmt: skip
    assert 50 <= len(calls) <= 60 and ax.get_xlabel() == r"$\lambda$" and ax.get_ylabel() == ""
    assert np.array_equal(line(ax, "data")[1], y.filled(np.nan), equal_nan=True)


def test_units_are_converted_and_named(fit):
    from astropy import units as u

    figure = mi.plot.curve(
        fit, X * u.s, Y * u.m, 100 * ERRORS * u.cm, function=lambda b, t: b / 1000 * u.km / u.s * t, residuals=True
    )
    require_the_line(figure, True)
    assert figure.axes[1].get_xlabel() == "t [s]" and "[m]" in figure.axes[0].get_ylabel()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"function": None}, "no likelihood= to give a curve"),
        ({"x": lambda b, x: b * x}, "function=f"),
        ({"x": None}, "Give its values as x="),
        ({"function": lambda p, t: p[0] * t}, "vector named theta"),
        ({"function": lambda b, lines: b * lines}, "asks for lines"),
        ({"function": lambda x: x}, "uses no parameter"),
        ({"function": lambda b, x: np.log(b - 2) * x}, "NaN or infinite at"),
        ({"y": Y[:3]}, "y has the shape"),
        ({"yerr": -ERRORS}, "none negative"),
        ({"y": None, "residuals": True}, "Pass them as y="),
        ({"ylabel": "$x"}, "unmatched"),
    ],
)
def test_bad_arguments_are_named(fit, options, message):
    with pytest.raises(mi.ModelError, match=message):
        mi.plot.curve(fit, **{"x": X, "y": Y, "function": lambda b, x: b * x} | options)


def test_constant_is_a_level_line(fit):
    median = line(mi.plot.curve(fit, X, Y, function=lambda b: b).axes[0], "median")[1]
    assert median == pytest.approx(np.full(6, SLOPE), abs=CLOSE / 6)
