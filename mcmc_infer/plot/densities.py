"""One scalar's density and intervals on matplotlib axes, as several figures draw them."""

import math
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.plot.canvas import BLUE, number_axis
from mcmc_infer.plot.smoothing import Scalar
from mcmc_infer.summary.marginal import Marginal


def on_scale_of(axes: Any, scalar: Scalar) -> Scalar:
    """The scalar on the scale that the axes already have, if they have been used."""
    log = axes.get_xscale() == "log"
    if log == scalar.log or not (log or axes.has_data()):
        return scalar
    if log and scalar.marginal.chains.min() <= 0:
        raise ModelError("These axes are logarithmic, and not all of the draws are positive. Use other axes.")
    return Scalar(scalar.marginal, log)


def on_one_scale(axes: Any, marginals: list[Marginal], may_be_log: bool = True) -> list[Scalar]:
    """Several posteriors of one scalar, on the first one's scale if all can be."""
    first = on_scale_of(axes, Scalar(marginals[0]))
    log = first.log and may_be_log and all(one.chains.min() > 0 and not one.support.integer for one in marginals)
    scalars = [first if first.log == log else Scalar(marginals[0], log), *(Scalar(one, log) for one in marginals[1:])]
    for one in scalars[1:]:
        one.turn_towards(scalars[0])
    return scalars


def draw_density(
    axes: Any, scalar: Scalar, curve: tuple[Array, Array], prob: float, colour: str = BLUE
) -> tuple[Any, Any]:
    """The outline of a posterior, and its HPD region shaded."""
    x, height = curve
    pieces = _on_axis(scalar, [(low.value, high.value) for low, high in scalar.marginal.hpd(prob)])
    shade = {"color": colour, "alpha": 0.25, "linewidth": 0, "label": "HPD"}
    if scalar.bars:
        width = 0.8 if scalar.marginal.support.integer else (scalar.view[1] - scalar.view[0]) / 50
        inside = np.any([within(x, piece) for piece in pieces], axis=0)
        outline = axes.bar(x, height, width, fill=False, edgecolor=colour, label="posterior")
        return outline, axes.bar(x[inside], height[inside], width, **shade)
    (outline,) = axes.plot(scalar.back(x), height, color=colour, linewidth=1.8, label="posterior")
    for low, high in pieces:
        at = np.concatenate([[low], x[(x > low) & (x < high)], [high]])
        region = axes.fill_between(scalar.back(at), np.interp(at, x, height), **shade)
    return outline, region


def draw_interval(axes: Any, scalar: Scalar, prob: float, level: float, colour: str) -> Any:
    """The equal-tail interval as a bar, with a dot at the median."""
    low, high = (end.value for end in scalar.marginal.equal_tail(prob))
    for piece in _on_axis(scalar, [(low, high)]):
        (bar,) = axes.plot(scalar.back(np.array(piece)), [level] * 2, color=colour, label="equal-tail")
    median = _on_axis(scalar, [(scalar.marginal.quantile(0.5).value,) * 2])[0][0]
    (dot,) = axes.plot(scalar.back(np.array(median)), level, "o", color=colour, markersize=4, label="median")
    return bar, dot


def _on_axis(scalar: Scalar, pieces: list[Any]) -> list[tuple[float, float]]:
    """Intervals in the axis's coordinates. An arc that leaves the circle at one end comes back at the other."""
    shifts = {0.0, -scalar.period, scalar.period}
    with np.errstate(all="ignore"):
        moved = [scalar.forward(np.array(piece) + shift) for piece in pieces for shift in shifts]
    lower, upper = (
        scalar.bounds if scalar.period else (scalar.values.min(), math.inf) if scalar.log else (-math.inf, math.inf)
    )
    return [(max(low, lower), min(high, upper)) for low, high in moved if low <= upper and high >= lower]


def format_axes(axes: Any, scalar: Scalar, view: tuple[float, float], heights: tuple[float, float]) -> None:
    """Scales, limits and ticks of a panel of densities. What the user's axes already show stays in view."""
    limits: Any = scalar.back(np.array(view))
    if not axes.get_autoscalex_on():
        limits, heights = (
            (min(new[0], old[0]), max(new[1], old[1]))
            for new, old in ((limits, axes.get_xlim()), (heights, axes.get_ylim()))
        )
    if scalar.log:
        axes.set_xscale("log")
    axes.set(xlim=limits, ylim=heights)
    axes.axhline(0, color="0.8", linewidth=0.6, zorder=0)
    axes.set_ylabel("probability" if scalar.bars else "density per decade" if scalar.log else "density")
    number_axis(axes.xaxis, integer=scalar.marginal.support.integer)
    number_axis(axes.yaxis, 4)
    axes.yaxis.set_ticks([tick for tick in axes.get_yticks() if 0 <= tick <= axes.get_ylim()[1]])


def within(x: Array, span: tuple[float, float]) -> Array:
    return (x >= span[0]) & (x <= span[1])
