"""Sensitivity to the priors, and calibration."""

import contextlib
import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from mcmc_infer.aliases import aliases
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import find_name
from mcmc_infer.plot.arguments import USUAL_PANELS, Names, choose, limited, require
from mcmc_infer.plot.canvas import BLUE, COLOURS, GREEN, ORANGE, Panels, label_axis, number_axis
from mcmc_infer.plot.densities import draw_interval, format_axes, on_one_scale
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.tex import prefixed
from mcmc_infer.workflow.calibration import Calibration
from mcmc_infer.workflow.power_scaling import PowerScaling
from mcmc_infer.workflow.prior_sensitivity import Sensitivity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POWERS = {0.8: ":", 1.25: "--"}
BAND = 0.99
Series = tuple[Estimates, str, str]  # with its colour and line style


@aliases(var_names="names")
def sensitivity(
    result: Sensitivity | PowerScaling, names: Names = None, *, labels: Any = None, ax: Any = None
) -> "Figure":
    """What `sensitivity` returned: each posterior, with its median and equal-tail interval beneath."""
    require(result, (Sensitivity, PowerScaling), "what sensitivity(fit) returns")
    if isinstance(result, PowerScaling):
        series, prob = _scaled(result), 0.9
        remark = "" if len(series) == 5 else "Powers that the draws cannot be reweighted to are left out."
    else:
        styles = zip(result.alternatives.items(), itertools.cycle(COLOURS), itertools.cycle(["-", "--", "-.", ":"]))
        series, prob, remark = {key: (one, colour, line) for (key, one), colour, line in styles}, result.prob, ""
    fitted: Any = next(iter(series.values()))[0]
    shown, omitted = choose([getattr(fitted, "fit", fitted)], names, labels)
    panels = Panels(ax, len(shown))
    for axes, name in zip(panels.axes, shown, strict=True):
        present = {key: one for key, one in series.items() if name in one[0].element_names}
        _compare(axes, panels.keys, name, present, prob)
        label_axis(axes.xaxis, shown[name])
        if isinstance(result, PowerScaling):
            verdict = {"unclear": "unclear", "both": "decided by both"}.get(decider := result[name].decided_by)
            conflict = ", in conflict" * result[name].conflict
            axes.set_title((verdict or f"decided by the {decider}") + conflict, fontsize="medium")
    return panels.finish(remark, omitted)


def _scaled(result: PowerScaling) -> dict[str, Series]:
    series: dict[str, Series] = {"as fitted": (result.fit, BLUE, "-")}
    for factor, colour in (("prior", GREEN), ("likelihood", ORANGE)):
        for power, line in POWERS.items():
            with contextlib.suppress(ModelError):
                series[f"{factor}, power {power:g}"] = result.posterior(**{factor: power}), colour, line
    return series


def _compare(axes: Any, keys: dict[str, Any], name: str, series: dict[str, Series], prob: float) -> None:
    scalars = on_one_scale(axes, [source.marginal(name) for source, _, _ in series.values()])
    curves = [one.density() for one in scalars]
    top = max(float(height.max()) for _, height in curves)
    for row, (key, (_, colour, line)) in enumerate(series.items()):
        scalar, (x, height) = scalars[row], curves[row]
        style = {"color": colour, "linestyle": line, "marker": "." if scalar.bars else "", "label": key}
        (keys[key],) = axes.plot(scalar.back(x), height, **style)
        draw_interval(axes, scalar, prob, -0.06 * top * (row + 1), colour)
    view = min(one.view[0] for one in scalars), max(one.view[1] for one in scalars)
    format_axes(axes, scalars[0], view, (-0.06 * top * (len(scalars) + 1), 1.06 * top))


@aliases(var_names="names")
def calibration(result: Calibration, names: Names = None, *, ax: Any = None) -> "Figure":
    """The ranks of the true values from `calibrate`. Right ones lie wholly inside the band 99 times in 100, or more.

    A slope means a shifted posterior, a cup one that is too narrow, and a hump one that is too wide.
    """
    require(result, Calibration, "what calibrate(model) returns")
    if not result.p_values:
        raise ModelError("Too few of the fits succeeded for there to be ranks. Print the result to see why.")
    remark, shown = "", list(result.ranks)
    if names is not None:
        shown = []
        for name in [names] if isinstance(names, str) else names:
            elements = [key for key in result.ranks if key.startswith(f"{name}[")]
            shown += elements or [find_name(name, result.ranks, "names= asks for")]
    elif len(shown) > USUAL_PANELS:
        remark = f"The {USUAL_PANELS} worst of {len(shown):,} quantities."
        shown = sorted(result.p_values, key=result.p_values.__getitem__)[:USUAL_PANELS]
    panels, possible = Panels(ax, len(limited(shown))), result.draws + 1
    for axes, name in zip(panels.axes, shown, strict=True):
        ranks = result.ranks[name]
        bins = int(np.clip(len(ranks) // 10, 3, min(20, possible)))
        edges = np.linspace(0, possible, bins + 1).round()
        tail = (1 - BAND) / (2 * bins)
        low, high = scipy.stats.binom.ppf([[tail], [1 - tail]], len(ranks), np.diff(edges) / possible)
        counts, places = np.histogram(ranks, edges - 0.5)[0], edges / possible
        colour = ORANGE if name in result.faults else BLUE
        bars = axes.stairs(counts, places, color=colour, linewidth=1.6, baseline=None, zorder=3, label="ranks")
        panels.keys["ranks, at fault" if name in result.faults else "ranks"] = bars
        band = axes.stairs(high, places, baseline=low, fill=True, color="0.88", label="band")
        panels.keys[f"{BAND:.0%} band of uniform ranks"] = band
        axes.set(xlim=(0, 1), ylim=(0, 1.1 * max(high.max(), counts.max())), ylabel="simulations")
        verdict = result.faults.get(name, "no fault found")
        axes.set_title(f"{verdict}, p = {result.p_values[name]:.2g}", fontsize="medium")
        label_axis(axes.xaxis, prefixed("rank of the true ", result.labels.show(name)), width=36)
        number_axis(axes.yaxis, integer=True)
    return panels.finish(f"{len(result.failures)} of the fits failed." if result.failures else "", remark)
