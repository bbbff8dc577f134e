"""What all figures share: panels, labels that stay text, and tick labels that need no offset."""

import re
import textwrap
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mcmc_infer.errors import ModelError
from mcmc_infer.summary.render import escape_latex, printable
from mcmc_infer.tex import Label, Part, check_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Told apart with any common colour blindness. Line styles differ too, for print in grey.
BLUE, ORANGE, GREEN, *_ = COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def blank_figure(ax: Any, size: tuple[float, float], layout: Literal["constrained", "none"]) -> "Figure | None":
    """A new figure, or the empty one given as `ax`. None if `ax` is axes."""
    from matplotlib.figure import Figure

    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout=layout)
    if not isinstance(ax, Figure) or ax.axes:
        return None
    ax.set_size_inches(size)
    ax.set_layout_engine(layout)
    return ax


def given_axes(ax: Any, count: int) -> list[Any]:
    """The user's axes, or those of their figure."""
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    axes = ax.axes if isinstance(ax, Figure) else list(np.ravel(np.array(ax, dtype=object)))
    if len(axes) < count or not all(isinstance(one, Axes) for one in axes):
        raise ModelError(f"ax must hold {count} matplotlib axes, one for each panel. Or choose fewer with names=.")
    return axes


class Panels:
    """A grid of `count` axes: the user's, or else our own. With `heights`, one column that shares its x axis."""

    def __init__(self, ax: Any, count: int, heights: tuple[float, ...] | None = None) -> None:
        columns = 1 if heights else 2 if count == 4 else min(count, 3)
        rows = -(-count // columns)
        size = (5.6, 2.9 + 0.9 * count) if columns == 1 else (3.3 * columns, 2.4 * rows + 0.5)
        figure = blank_figure(ax, size, "constrained")
        self.own = figure is not None
        if figure is None:
            self.axes = given_axes(ax, count)[:count]
        else:
            cells = figure.add_gridspec(rows, columns, height_ratios=heights)
            self.axes = [figure.add_subplot(cells[at]) for at in range(count)]
            for upper in self.axes[:-1] if heights else ():
                upper.sharex(self.axes[-1])
                upper.tick_params(which="both", labelbottom=False)
            for one in self.axes:
                one.spines[["top", "right"]].set_visible(False)
        self.figure: Figure = self.axes[0].figure.figure
        self.keys: dict[str, Any] = {}  # the legend's texts and what they stand for

    def finish(self, *remarks: str) -> "Figure":
        # A legend drops or warns of a text that starts with an underscore, so the texts go in afterwards.
        entries = list(self.keys.values()), ["-"] * len(self.keys)
        if self.own:
            room = int(self.figure.get_figwidth() / (0.45 + 0.055 * min(max(map(len, self.keys)), 30)))
            legend = self.figure.legend(
                *entries, loc="outside lower center", ncols=max(room, 1), frameon=False, fontsize="small"
            )
        else:
            legend = self.axes[0].legend(*entries, frameon=False, fontsize="small")
        for text, key in zip(legend.get_texts(), self.keys, strict=True):
            text.set(**written(key))
        if remark := " ".join(filter(None, remarks)):
            write = self.figure.suptitle if self.own else self.axes[0].set_title
            write(remark, color=ORANGE, fontsize="small", **PLAIN)
        return self.figure

    def fix_margins(self) -> None:
        """Measure our own figure's margins once. Under a layout engine, every rendering draws it twice."""
        if not self.own:
            return
        figure, (rows, columns) = self.figure, self.axes[0].get_gridspec().get_geometry()
        figure.set_layout_engine(None)
        (width, height), pad = figure.bbox.size, 0.08 * figure.dpi
        line = 1.5 * self.axes[0].title.get_size() / 72 * figure.dpi  # for a title that the user may add
        spills = []
        for axes in self.axes:
            across, up, box = axes.xaxis.get_tightbbox(), axes.yaxis.get_tightbbox(), axes.bbox
            spills.append([box.x0 - up.x0, box.y0 - across.y0, max(across.x1 - box.x1, pad), line])
        left, below, right, above = np.max(spills, axis=0) + pad
        foot = figure.legends[0].get_window_extent().y1
        head = line * bool(figure.get_suptitle())
        across, up = width / columns - left - right, (height - foot - head) / rows - below - above
        if min(across, up) < 0.5 * figure.dpi:  # very large labels, which the engine shares out better
            figure.set_layout_engine("constrained")
            return
        edges = left / width, (foot + below) / height, 1 - right / width, 1 - (head + above) / height
        figure.subplots_adjust(*edges, (left + right) / across, (below + above) / up)


def written(text: str, width: int = 30) -> dict[str, Any]:
    """The properties of a matplotlib text, in lines of about `width`. Only a label's mathematics is typeset."""
    from matplotlib import rcParams

    if not isinstance(text, Label) or not any(part.is_maths for part in text.parts):
        lines = text.typeset(str, str).split("\n") if isinstance(text, Label) else [text]
        return {"text": "\n".join(textwrap.fill(printable(line), width) for line in lines), **PLAIN}
    usetex, lines, used = rcParams["text.usetex"], [""], 0
    for word in _words(text):
        gap = word.parts[0]
        breaks = gap == Part("\n") or (gap == Part(" ") and used + len(word) > width)
        if breaks:
            lines, used = [*lines, ""], 0
        for source, is_maths in word.parts[breaks:]:
            if is_maths:
                check_label(f"${source}$", text)  # it may come from a file, or from a session with other settings
            plain = escape_latex(source) if usetex else printable(source).replace("$", r"\$")
            lines[-1] += f"${source}$" if is_maths else plain
        used += len(word)
    return {"text": "\n".join(lines), "parse_math": True}


def _words(label: Label) -> list[Label]:
    """The label, cut before each space or line break that is outside mathematics."""
    words: list[list[Part]] = [[]]
    for part in label.parts:
        for piece in [part.source] if part.is_maths else filter(None, re.split("([ \n])", part.source)):
            words += [[]] * (not part.is_maths and piece in " \n")
            words[-1].append(Part(piece, part.is_maths))
    return [Label(tuple(word)) for word in words if word]


def label_axis(axis: Any, text: str, width: int = 30) -> None:
    axis.label.set(**written(text, width))


def number_axis(axis: Any, ticks: int = 5, integer: bool = False) -> None:
    """Every tick is the whole number: an offset in a corner or a label is too easily lost. Set the limits first."""
    from matplotlib import ticker

    from mcmc_infer.plot.ticks import WholeValues, power_of_ten

    if axis.get_scale() == "log":
        axis.set_major_locator(ticker.LogLocator(numticks=ticks))
        axis.set_minor_locator(ticker.NullLocator())
        return
    low, high = axis.get_view_interval()
    long = max(abs(low), abs(high)) > 1e3 * abs(high - low) or power_of_ten(low, high)
    count = min(ticks, 3) if long else ticks
    axis.set_major_locator(ticker.MaxNLocator(count, steps=[1, 2, 4, 5, 10], integer=integer, min_n_ticks=2 - integer))
    axis.set_major_formatter(WholeValues())
