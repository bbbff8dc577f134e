"""Data simulated from the model, against the observed."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.model import Model
from mcmc_infer.plot.arguments import limited, warning
from mcmc_infer.plot.canvas import BLUE, Panels, label_axis, number_axis
from mcmc_infer.plot.fitted import as_prediction, columns, named
from mcmc_infer.plot.smoothing import MOST_BARS
from mcmc_infer.run.fit import Fit
from mcmc_infer.summary.circular import around_data
from mcmc_infer.summary.marginal import check_prob
from mcmc_infer.support import Support
from mcmc_infer.tex import prefixed
from mcmc_infer.workflow.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def predictive(
    source: Fit | Model | Prediction,
    statistic: Callable[[Array], float] | None = None,
    *,
    prob: float = 0.9,
    ax: Any = None,
) -> "Figure":
    """Each data set's histogram, over the range of the histograms of data simulated from the model.

    With a `statistic` such as `np.std`, its value on the data, over its distribution in the simulations.
    """
    prob, prediction = check_prob(prob), as_prediction(source)
    if not prediction.observed:
        raise ModelError("There are no observations to check against: the inputs are new.")
    panels = Panels(ax, len(limited(list(prediction.observed))))
    for axes, (name, data) in zip(panels.axes, prediction.observed.items(), strict=True):
        label = named(prediction, name)
        if statistic is None:
            seen, support = prediction.model.observed[name].ravel(), prediction.supports[name][0]
            replicates = columns(prediction.recorded[name])[:, seen]
            whole = support.integer
            _histograms(axes, panels.keys, data.ravel()[seen].astype(float), replicates, support, prob)
        else:
            observed, simulated = prediction.statistic(statistic, name)
            chance = prediction.p_value(statistic, name).value
            whole = bool((np.append(simulated[np.isfinite(simulated)], observed) % 1 == 0).all())
            edges = _edges(np.array([observed]), simulated, whole, 40)
            counts = np.histogram(simulated, edges)[0] / simulated.size
            panels.keys["simulated"] = axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.4, label="simulated")
            panels.keys["observed"] = axes.axvline(observed, color="black", label="observed")
            axes.set_title(f"p = {chance:.3f}", fontsize="medium")
            axes.set_ylabel("share of simulations")
            called = getattr(statistic, "__name__", "<lambda>")
            label = prefixed(f"{'statistic' if called == '<lambda>' else called} of ", label)
        label_axis(axes.xaxis, label)
        number_axis(axes.xaxis, integer=whole)
    return panels.finish(warning(prediction.fit))


def _edges(data: Array, simulated: Array, whole: bool, count: int) -> Array:
    """Bins over all of the data and most of the simulations."""
    low, high = np.quantile(simulated[np.isfinite(simulated)], [0.002, 0.998], method="inverted_cdf")
    if margin := 2 * np.ptp(data):
        low, high = max(low, data.min() - margin), min(high, data.max() + margin)
    low, high = min(low, data.min()), max(high, data.max())
    if whole:
        step = 1 if high - low < MOST_BARS / 2 else np.ceil((high - low + 1) / count)
        return np.arange(low - 0.5, high + step, step)
    return np.linspace(low, high, count + 1) if high > low else low + (abs(low) or 1) * np.array([-0.01, 0.01])


def _histograms(axes: Any, keys: dict[str, Any], data: Array, replicates: Array, support: Support, prob: float) -> None:
    data, replicates = around_data(data, replicates, support)
    edges = _edges(data, replicates, support.integer, int(np.clip(2.5 * len(data) ** 0.4, 8, 40)))
    closed = np.append(edges[:-1], np.nextafter(edges[-1], np.inf))  # as the last bin of np.histogram is
    counts = np.diff([one.searchsorted(closed) for one in np.sort(replicates)])
    low, middle, high = np.quantile(counts, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0, method="inverted_cdf")
    centres = edges[:-1] + np.diff(edges) / 2
    (keys["observed"],) = axes.plot(centres, np.histogram(data, edges)[0], "ko", markersize=4, label="observed")
    keys["simulated, median"] = axes.stairs(middle, edges, baseline=None, color=BLUE, label="median")
    keys[f"simulated, {100 * prob:g}%"] = axes.stairs(high, edges, baseline=low, fill=True, color=BLUE, alpha=0.25)
    axes.set_ylabel("observations")
    axes.set_ylim(bottom=-0.03 * axes.get_ylim()[1])
    number_axis(axes.yaxis, integer=True)
