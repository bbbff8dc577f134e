"""A fitted curve over the data, with their error bars and residuals."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from mcmc_infer.aliases import aliases
from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.model import Model
from mcmc_infer.plot.arguments import require, warning
from mcmc_infer.plot.canvas import BLUE, PLAIN, Panels, label_axis, number_axis
from mcmc_infer.plot.fitted import INDEX, Curves, from_function, from_likelihood
from mcmc_infer.run.fit import Fit
from mcmc_infer.samplers.base import require_count
from mcmc_infer.summary.marginal import check_prob
from mcmc_infer.summary.render import printable
from mcmc_infer.tex import Label, check_label
from mcmc_infer.workflow.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SMOOTHED = 21
MOST_LABELS = 30  # along an axis
MANY = 300  # observations, above which they are drawn small and behind the bands


@aliases(data="y", func="function", fig="ax")
def curve(
    source: Fit | Model | Prediction,
    x: Any = None,
    y: Any = None,
    yerr: Any = None,
    *,
    function: Callable[..., Any] | str | None = None,
    residuals: bool = False,
    name: str | None = None,
    prob: float = 0.9,
    draws: int | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: Any = None,
) -> "Figure":
    """The fitted curve over the data, with its equal-tail band. `residuals` adds a panel of the data less the curve.

    `source` is a fit, a model (for its prior) or what `predict` returned. The curve is the mean of its `likelihood`,
    for the data set `name`, with a wider band for new data unless there is a `yerr`. Or it is `function`, for any
    model. That receives quantities and inputs by name, all parameters as `theta`, and `x` as its one other argument.
    It is called at `draws` draws, by default 1,000. A string names a derived quantity or a blob, and costs no call.

    `x`, `y` and the error bars `yerr` are arrays, or names of inputs. `x` defaults to the only input of the right
    shape, and `y` (or `data`) to the model's data. `yerr` may be one number, or two rows for below and above.
    """
    require(source, (Fit, Model, Prediction), "a fit, a model or a prediction")
    prob = check_prob(prob)
    require_count("draws", draws)
    if callable(x):
        raise ModelError("Pass the function by name, as in curve(fit, x, y, yerr, function=f).")
    given = [text and Label.read(check_label(text, key)) for key, text in (("xlabel", xlabel), ("ylabel", ylabel))]
    if function is None:
        found = from_likelihood(source, x, y, yerr, name, draws)
    else:
        found = from_function(source, function, x, y, yerr, name, draws)
    if residuals and found.data is None:
        raise ModelError("Residuals need the observations. Pass them as y=.")
    levels = [(1 - prob) / 2, 0.5, (1 + prob) / 2]
    inner = np.quantile(found.means, levels, axis=0, method="inverted_cdf")
    # Points in no order, or several predictions at one x, do not make a line.
    tied = np.diff(found.at) == 0
    joined = found.xlabel is not INDEX and not found.groups
    joined = joined and np.allclose(inner[1, 1:][tied], inner[1, :-1][tied], atol=0)
    bands = {"curve": [inner[0], inner[2]]}
    if found.replicates is not None and found.errors is None:
        bands["new data"] = _band(found, inner[1], levels, joined and not found.integer)
    panels = Panels(ax, 1 + bool(residuals), heights=(3, 1) if residuals else None)
    for axes, relative in zip(panels.axes, (False, True), strict=False):
        keys = _draw(axes, found, inner[1], bands, joined, relative)
        panels.keys = {key + f", {100 * prob:g}%" * (key in bands): artist for key, artist in keys.items()}
    xlabel, ylabel = (own if one is None else one for one, own in zip(given, (found.xlabel, found.ylabel), strict=True))
    label_axis(panels.axes[0].yaxis, ylabel, 40)
    label_axis(panels.axes[-1].xaxis, xlabel, 70)
    _format_x(panels.axes[-1], found)
    if residuals:
        label_axis(panels.axes[1].yaxis, "residual")
        panels.figure.align_ylabels(panels.axes)
    return panels.finish(warning(source.fit if isinstance(source, Prediction) else source))


def _draw(
    axes: Any, found: Curves, median: Array, bands: dict[str, list[Array]], joined: bool, relative: bool
) -> dict[str, Any]:
    """One panel: of the values or, if `relative`, of their distances from the median curve."""
    keys = {}
    if found.data is not None:
        many = len(found.data) > MANY
        data = found.data - np.append(median, np.nan)[found.columns] if relative else found.data
        style: dict[str, Any] = {"markersize": 2 if many else 5, "zorder": 1.5 if many else 3}
        (keys["data"],) = axes.plot(found.places, data, "k.", label="data", **style)
        if found.errors is not None:
            style |= {"color": "0.6" if many else "black", "elinewidth": 0.4 if many else 0.8}
            bars = axes.errorbar(found.places, data, found.errors, fmt="none", label="errors", **style)
            keys["data"] = keys["data"], bars
    line = "-" if joined else "_"
    (keys[f"{found.kind} median"],) = axes.plot(found.at, median * (not relative), line, color=BLUE, label="median")
    for what, edges in bands.items():
        style = {"color": BLUE, "alpha": 0.4 if what == "curve" else 0.15, "label": what}
        at, (low, high) = found.at, (edge - median if relative else edge for edge in edges)
        keys[what] = (
            axes.fill_between(at, low, high, linewidth=0, zorder=1.7, **style)
            if joined
            else axes.vlines(at, low, high, linewidth=min(240 / len(at), 8), **style)
        )
    number_axis(axes.yaxis, 4 if relative else 6)
    return keys


def _format_x(axes: Any, found: Curves) -> None:
    number_axis(axes.xaxis, 6, bool((found.at % 1 == 0).all()))
    if found.groups:
        ticks = np.unique(found.at).astype(int)
        ticks = ticks[:: -(-len(ticks) // MOST_LABELS)]
        texts = [printable(found.groups[tick]) for tick in ticks]
        axes.set_xticks(ticks, texts, rotation=90, fontsize="small", **PLAIN)


def _band(found: Curves, centre: Array, levels: list[float], smooth: bool) -> list[Array]:
    """The lower and upper edge of new data."""
    assert found.replicates is not None
    if smooth:
        return [centre + _smoothed_quantile(found.at, found.replicates, centre, level) for level in levels[::2]]
    return list(np.quantile(found.replicates, levels[::2], axis=0, method="inverted_cdf"))


def _smoothed_quantile(at: Array, draws: Array, centre: Array, level: float) -> Array:
    """A quantile of `(draw, place)` less `centre`, smoothed along the curve within its Monte Carlo error."""
    levels = np.clip(level + 3 * np.sqrt(level * (1 - level) / len(draws)) * np.array([-1, 0, 1]), 0, 1)
    low, rough, high = np.quantile(draws, levels, axis=0, method="inverted_cdf") - centre
    if len(rough) < 2 * SMOOTHED or not np.isfinite(rough).all():
        return rough
    # A Savitzky-Golay filter of degree 1, by hand, since importing scipy.signal takes most of a second.
    even, steps, half = np.linspace(at[0], at[-1], len(at)), np.arange(SMOOTHED), SMOOTHED // 2
    spaced = np.interp(even, at, rough)
    first, last = (np.polyval(np.polyfit(steps, end, 1), steps) for end in (spaced[:SMOOTHED], spaced[-SMOOTHED:]))
    smooth = np.concatenate([first[:half], np.convolve(spaced, np.ones(SMOOTHED) / SMOOTHED, "valid"), last[-half:]])
    return np.clip(np.interp(at, even, smooth), low, high)
