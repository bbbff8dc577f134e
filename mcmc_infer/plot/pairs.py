"""The corner plot."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mcmc_infer.aliases import aliases
from mcmc_infer.errors import ModelError
from mcmc_infer.plot.arguments import Names, choose, require, warning
from mcmc_infer.plot.canvas import COLOURS
from mcmc_infer.plot.densities import draw_density
from mcmc_infer.plot.grid import Grid
from mcmc_infer.plot.smoothing import Scalar, joint_density, thinned
from mcmc_infer.plot.spans import Span, read_limits, read_truths
from mcmc_infer.summary.circular import nearest_turn
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.marginal import check_prob
from mcmc_infer.tex import Label, check_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DOTS = 400
TITLE_QUANTILES = 0.16, 0.5, 0.84


@aliases(var_names="names", levels="probs", colors="color", fig="ax")
def corner(
    fit: Estimates | Sequence[Estimates] | Mapping[str, Estimates],
    names: Names = None,
    *,
    probs: Sequence[float] = (0.5, 0.9),
    labels: Any = None,
    truths: Any = None,
    show_titles: bool = False,
    quantiles: Sequence[float] | None = None,
    title_fmt: str | None = None,
    range: Any = None,
    color: Any = None,
    truth_color: Any = "black",
    ax: Any = None,
) -> "Figure":
    """Every pair of scalars, with contours round the densest regions that hold `probs` of the draws.

    `fit` is one fit, or several to overlay: a list, or a dict by their labels in the legend, with a `color` each.
    `labels`, `truths` and `range`, of `(low, high)`, are dicts by name or lists in the order shown. The diagonal shades
    each HPD region at the largest of `probs`, and marks `quantiles`. `show_titles` writes the estimates above it: from
    `quantiles` if they are three, or else the 16%, 50% and 84% points, rounded to their errors or by `title_fmt`.
    `ax` is a square grid of axes, or an earlier corner plot to draw over. `var_names`, `levels`, `colors` and `fig` are
    other names for `names`, `probs`, `color` and `ax`.
    """
    keys, fits = _read_fits(fit)
    colours = _read_colours(color, len(fits))
    levels, marked = _read_probs(probs)[::-1], _read_probs(() if quantiles is None else quantiles)
    if not levels:
        raise ModelError("probs must hold at least one probability, as in probs=(0.5, 0.9).")
    if show_titles and title_fmt is not None:
        _check_format(title_fmt)
    shown, omitted = choose(fits, names, labels)
    true, limits = read_truths(fits, truths, list(shown)), read_limits(fits, range, list(shown))
    grid = Grid(ax, len(shown))
    spans = [
        Span(name, label, fits, grid.panels[at, at], true.get(name), limits.get(name))
        for at, (name, label) in enumerate(shown.items())
    ]
    for (row, column), axes in grid.panels.items():
        across, up = spans[column], spans[row]
        if row == column:
            _diagonal(axes, across, levels[0], marked, colours)
            across.point_to_truth(axes, truth_color)
        else:
            for at in sorted(across.scalars.keys() & up.scalars.keys()):
                _contours(axes, across.scalars[at], up.scalars[at], levels, colours[at], len(fits) == 1)
            up.format_axis(axes.yaxis, column == 0, grid.side)
        across.format_axis(axes.xaxis, row == len(spans) - 1, grid.side)
        _truths(axes, across, None if row == column else up, truth_color)
    notes = [f"HPD regions: {_percents(levels[::-1])}" if len(spans) > 1 else f"HPD region: {_percents(levels[:1])}"]
    if show_titles:
        notes += _titles(grid, spans, marked if len(marked) == 3 else TITLE_QUANTILES, title_fmt, colours)
    warnings = [f"{key}: " * bool(key) + warning(one) for key, one in zip(keys, fits, strict=True) if warning(one)]
    legend = _legend(keys, colours, truth_color if true.keys() & shown.keys() else None)
    return grid.finish(legend, notes if grid.own else [], [*warnings, *[omitted] * bool(omitted)])


def _read_fits(given: Any) -> tuple[list[str], list[Estimates]]:
    if isinstance(given, Mapping):
        keys: list[str] = [Label.read(check_label(str(key), "a fit")) for key in given]
        fits = list(given.values())
    else:
        fits = list(given) if isinstance(given, list | tuple) else [given]
        keys = [f"fit {at + 1}" for at in range(len(fits))] if len(fits) > 1 else [""]
    for fit in fits or [None]:
        require(fit, Estimates, "a fit, or a list or a dict of fits")
    return keys, fits


def _read_colours(given: Any, count: int) -> list[Any]:
    from matplotlib.colors import is_color_like

    colours = COLOURS if given is None else [given] if is_color_like(given) or not np.iterable(given) else list(given)
    if len(colours) < count or not all(map(is_color_like, colours)):
        raise ModelError(f"color must give a matplotlib colour for each fit, of which there are {count}.")
    return list(colours[:count])


def _read_probs(probs: Any) -> list[float]:
    return sorted(set(map(check_prob, np.ravel(probs).tolist())))


def _check_format(form: str) -> None:
    try:
        float(format(1.0, form))
    except (TypeError, ValueError):
        raise ModelError(f'title_fmt must be the format of a number, such as ".2f", not {form!r}.') from None


def _percents(probs: Sequence[float]) -> str:
    return ", ".join(f"{100 * prob:.4g}%" for prob in probs)


def _diagonal(axes: Any, span: Span, prob: float, quantiles: list[float], colours: list[Any]) -> None:
    top = 0 if axes.get_autoscaley_on() else axes.get_ylim()[1]
    for at, scalar in span.scalars.items():
        curve = scalar.density()
        draw_density(axes, scalar, curve, prob, colours[at])
        top = max(top, 1.08 * curve[1].max())
        for level in quantiles:
            x = nearest_turn(scalar.marginal.quantile(level).value, sum(scalar.view) / 2, scalar.period)
            axes.axvline(x, color=colours[at], linestyle="--", linewidth=0.8, label="quantile")
    axes.set(ylim=(0, top), yticks=[])


def _contours(axes: Any, across: Scalar, up: Scalar, probs: list[float], colour: Any, alone: bool) -> None:
    """Where several fits overlap, the fills are lighter and the outlying draws are left out."""
    from matplotlib.colors import to_rgba

    (x, y), density, heights = joint_density(across, up)
    # Levels come from the draws and not from the smoothed mass, so each contour holds its share however it is smoothed.
    levels = np.unique(np.maximum(np.quantile(heights, 1 - np.array(probs), method="lower"), 1e-9)) * (1 - 1e-9)
    fills = [to_rgba(colour, alpha) for alpha in np.linspace(0.25, 0.65, len(levels)) * (1 if alone else 0.7)]
    top = 2 * max(density.max(), levels[-1])
    regions = axes.contourf(across.back(x), up.back(y), density.T, [*levels, top], colors=fills)
    regions.set(edgecolor=colour, linewidth=0.6 if alone else 0.9, antialiased=True)
    if alone:
        outside = np.flatnonzero(heights < levels[0])
        outside = outside[:: len(outside) // MOST_DOTS + 1]
        dots = (one.back(thinned(one.values)[outside]) for one in (across, up))
        axes.plot(*dots, ".", color=colour, markersize=1.5, markeredgewidth=0, alpha=0.6)


def _truths(axes: Any, across: Span, up: Span | None, colour: Any) -> None:
    style = {"color": colour, "linewidth": 0.8, "zorder": 2.5, "label": "truth"}
    if across.truth_in_view:
        axes.axvline(across.truth, **style)
    if up is not None and up.truth_in_view:
        axes.axhline(up.truth, **style)
        if across.truth_in_view:
            axes.plot(across.truth, up.truth, "s", markersize=3, **style)


def _titles(grid: Grid, spans: list[Span], probs: Sequence[float], form: str | None, colours: list[Any]) -> list[str]:
    """Write the titles, and return the notes that explain them."""
    starred, plain = False, len(colours) == 1 and grid.own
    for at, span in enumerate(spans):
        titles = span.titles(probs, form)
        grid.add_titles(at, [(title, None if plain else colours[fit]) for fit, title in titles.items()])
        starred |= any(title.endswith(" *") for title in titles.values())
    return [f"Titles: {_percents(probs)} points", *["* Misleading: quote the HPD region"] * starred]


def _legend(keys: list[str], colours: list[Any], truth_colour: Any) -> list[tuple[Any, str]]:
    from matplotlib.colors import to_rgba
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    patches = [Patch(facecolor=to_rgba(colour, 0.45), edgecolor=colour) for colour in colours]
    entries: list[tuple[Any, str]] = [(patch, key) for patch, key in zip(patches, keys, strict=True) if key]
    if truth_colour is not None:
        entries.append((Line2D([], [], color=truth_colour, linewidth=0.8), "true value"))
    return entries
