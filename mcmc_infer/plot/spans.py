"""One scalar's row and column of a corner plot: the scale that its fits share, its limits, its truth and its title."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mcmc_infer.errors import ModelError
from mcmc_infer.plot.arguments import numbers, owners
from mcmc_infer.plot.canvas import label_axis, number_axis, written
from mcmc_infer.plot.densities import on_one_scale
from mcmc_infer.summary.circular import nearest_turn
from mcmc_infer.summary.digits import rounding, rounding_for
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.tex import Label, Part, as_label

FARTHEST_TRUTH = 3  # widths of the view. To show one beyond that would squeeze the posterior into a line


def read_truths(fits: Sequence[Estimates], truths: Any, shown: list[str]) -> dict[str, float]:
    found: dict[str, Any] = {}
    for name, value in fits[0].labels.paired({} if truths is None else truths, "truths", shown).items():
        if value is not None:
            found |= owners(fits, name)[0].labels.by_name({name: value}, "truths")
    floats = {name: float(numbers(one, f"truths[{name!r}]")) for name, one in found.items() if one is not None}
    return {name: number for name, number in floats.items() if math.isfinite(number)}


def read_limits(fits: Sequence[Estimates], limits: Any, shown: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, pair in fits[0].labels.paired({} if limits is None else limits, "range", shown).items():
        if pair is not None:
            ends = numbers(pair, f"range[{name!r}]")
            if ends.shape != (2,) or not (np.isfinite(ends).all() and ends[0] < ends[1]):
                raise ModelError(f"The range of {name!r} must be (low, high), or None for the default, not {pair!r}.")
            found |= {element: ends for fit in owners(fits, name) for element in fit.elements(name)}
    return found


class Span:
    """`scalars` holds the draws of each fit that has this name, by the fit's position. `axes` is its diagonal panel."""

    def __init__(
        self, name: str, label: str, fits: Sequence[Estimates], axes: Any, truth: float | None, limits: Any
    ) -> None:
        self.label = label
        self.marginals = {at: fit.marginal(name) for at, fit in enumerate(fits) if fit.has(name)}
        scalars = on_one_scale(axes, list(self.marginals.values()), limits is None or limits[0] > 0)
        self.scalars, self.scale = dict(zip(self.marginals, scalars, strict=True)), scalars[0]
        self.integer = all(one.marginal.support.integer for one in scalars)
        ends = [end for one in scalars for end in one.view]
        if not axes.get_autoscalex_on():  # an earlier plot stays in view
            ends += list(self.scale.forward(np.array(axes.get_xlim())))
        low, high = min(ends), max(ends)
        self.truth = truth if truth is None else float(nearest_turn(truth, (low + high) / 2, self.scale.period))
        if self.truth is not None and (self.truth > 0 or not self.scale.log):
            at, width = float(self.scale.forward(np.array(self.truth))), high - low
            if low - FARTHEST_TRUTH * width < at < high + FARTHEST_TRUTH * width:
                margin = 0.05 * (max(high, at) - min(low, at))
                low, high = min(low, at - margin), max(high, at + margin)
        self.limits = self.scale.back(np.array([low, high])) if limits is None else limits
        self.truth_in_view = self.truth is not None and self.limits[0] <= self.truth <= self.limits[1]

    def format_axis(self, axis: Any, outer: bool, side: float) -> None:
        """Scale and ticks on an axis `side` inches long. Only an `outer` one is labelled."""
        which, scale = axis.axis_name, self.scale
        axis.axes.set(**({f"{which}scale": "log"} if scale.log else {}), **{f"{which}lim": self.limits})
        number_axis(axis, 4 + (side > 2), self.integer)
        # A label at the very end of a panel would run into the first one of the next.
        start, stop = scale.forward(self.limits)
        ticks = [at for at in axis.get_majorticklocs() if start <= scale.forward(at) <= stop - 0.06 * (stop - start)]
        if len(ticks) > 1:
            axis.set_ticks(ticks)
        if not outer:
            axis.set_tick_params(label1On=False, direction="in")
            return
        label_axis(axis, self.label, int(11 * side))
        axis.set_tick_params(labelsize="small", labelrotation=90 * (which == "x" and _crowded(axis, side)))

    def point_to_truth(self, axes: Any, colour: Any) -> None:
        """On the diagonal, an arrow with the value of a truth that is out of view."""
        if self.truth is None or self.truth_in_view:
            return
        style, above = rounding(self.truth, 0), self.truth > self.limits[1]
        value = style.scaled(style.digits(self.truth))
        box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
        text = written(Label.read(rf"true: ${value}$ $\rightarrow$" if above else rf"$\leftarrow$ true: ${value}$"))
        x, side = (0.97, "right") if above else (0.03, "left")
        axes.text(x, 0.96, "", transform=axes.transAxes, ha=side, va="top", size="small", bbox=box).set(
            **text, c=colour
        )

    def titles(self, quantiles: Sequence[float], form: str | None) -> Mapping[int, Label]:
        """Each fit's estimate, with a star if the summary would flag it."""
        label, titles = as_label(self.label), {}
        for at, marginal in self.marginals.items():
            figures = [marginal.quantile(prob) for prob in quantiles]
            low, middle, high = ends = [figure.value for figure in figures]
            if form is None:
                style = rounding_for(ends, [middle - low, high - middle], 2, marginal.support.integer)
                estimate = style.estimate(*ends)
            else:
                estimate = f"{{{middle:{form}}}}^{{+{high - middle:{form}}}}_{{-{middle - low:{form}}}}"
            unit = (Part(" "), *label.unit) if label.unit else ()
            star = (Part(" *"),) * any(figure.flag for figure in figures)
            titles[at] = Label((*label.symbol, Part(" = "), Part(estimate, True), *unit, *star))
        return titles


def _crowded(axis: Any, side: float) -> bool:
    low, high = axis.get_view_interval()
    texts = axis.get_major_formatter().format_ticks([at for at in axis.get_majorticklocs() if low <= at <= high])
    return len(texts) * (min(max(map(len, texts), default=0), 12) + 2) > 14 * side
