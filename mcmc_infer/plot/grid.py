"""The panels of a corner plot, and the room for what is written around them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_infer.errors import ModelError
from mcmc_infer.plot.canvas import ORANGE, blank_figure, given_axes, written

PAD, GAP = 0.12, 0.08  # inches around the figure, and the share of a panel between two


class Grid:
    """`panels[row, column]` on and below the diagonal: the user's, or else our own, each `side` inches wide."""

    def __init__(self, ax: Any, count: int) -> None:
        self.count, self.side = count, float(np.clip(8 / count, 1.35, 2.6))
        self.inches = self.side * count
        figure = blank_figure(ax, (self.inches, self.inches), "none")
        self.own, self.titles = figure is not None, list[Any]()
        places = [(row, column) for row in range(count) for column in range(row + 1)]
        if figure is not None:
            figure.subplots_adjust(0, 0, 1, 1, GAP, GAP)
            cells = figure.add_gridspec(count, count)
            axes = [figure.add_subplot(cells[place]) for place in places]
        elif len(axes := given_axes(ax, len(places))) != len(places):
            if len(axes) != count**2:
                raise ModelError(f"ax must be a {count} by {count} grid of axes, or a corner plot of the same names.")
            for row, column in zip(*np.triu_indices(count, 1), strict=True):
                axes[row * count + column].set_axis_off()
            axes = [axes[row * count + column] for row, column in places]
        self.panels = dict(zip(places, axes, strict=True))
        self.figure = axes[0].figure.figure

    def add_titles(self, at: int, lines: Sequence[tuple[str, Any]]) -> None:
        """Coloured lines above a diagonal panel and any earlier title. Long ones run on into the empty right."""
        axes, texts = self.panels[at, at], list[Any]()
        for line, colour in reversed(lines):
            if not axes.get_title():
                text = axes.set_title("", y=1, pad=4, va="bottom")
            else:
                below = [axes.title, *(one for one in axes.texts if one.get_gid() == "title")][-1]
                text = axes.annotate("", (0.5, 1), (0, 1), (axes, below), "offset points", va="bottom", gid="title")
            text.set(
                **written(line, 44),
                color=colour or text.get_color(),
                ha="center",
                size="small" if self.count > 3 else "medium",
            )
            texts.append(text)
        if any(text.get_window_extent().width > axes.bbox.width for text in texts):
            for text in texts:
                text.set(ha="left", **({"x": 0} if text is axes.title else {}))
                text.xy = 0, 1
        self.titles += texts

    def finish(self, keys: Sequence[tuple[Any, str]], notes: Sequence[str], remarks: Sequence[str]) -> Any:
        """The figure, with a legend of `keys`, `notes` and, in orange, `remarks`."""
        from matplotlib.patches import Patch

        first, blank = self.panels[0, 0], Patch(visible=False)
        entries = [*keys, *((blank, text) for text in [*notes, *remarks])]
        if not entries:
            return self.figure
        # A legend drops a text that starts with an underscore, so the texts go in afterwards.
        handles = [handle for handle, _ in entries]
        style: dict[str, Any] = {"frameon": False, "borderaxespad": 0, "borderpad": 0}
        size = "medium" if self.count > 4 else "small"
        earlier = [one.get_window_extent().y0 for one in first.figure.legends if one.get_gid() == "corner"]
        legend = first.figure.legend(handles, ["-"] * len(entries), loc="upper left", fontsize=size, **style)
        legend.set_gid("corner")
        for text, (_, key) in zip(legend.get_texts(), entries, strict=True):
            text.set(**written(key, 36), **({"color": ORANGE} if key in remarks else {}))
        box, pad = legend.get_window_extent(), PAD * self.figure.dpi
        left = max(self.panels[self.count - 1, self.count - 1].bbox.x1 - box.width, first.bbox.x1 + pad)
        top = min([first.bbox.y1, *earlier])
        for title in reversed(self.titles):
            other = title.get_window_extent()
            if other.x1 > left and other.y0 < top and other.y1 > top - box.height:
                top = other.y1 + box.height + pad
        legend.set_bbox_to_anchor(tuple(first.transAxes.inverted().transform((left, top))), first.transAxes)
        if self.own:
            self._make_room([legend, *self.titles])
        return self.figure

    def _make_room(self, texts: list[Any]) -> None:
        """Margins from the outer labels alone. A layout engine would measure every panel, at twice the cost."""
        bottom = [self.panels[self.count - 1, at] for at in range(self.count)]
        first = [self.panels[at, 0] for at in range(1, self.count)]
        self.figure.align_xlabels(bottom)
        self.figure.align_ylabels(first)
        boxes = [axes.xaxis.get_tightbbox() for axes in bottom] + [axes.yaxis.get_tightbbox() for axes in first]
        boxes += [text.get_window_extent() for text in texts] + [self.figure.bbox]
        corners = np.concatenate([box.get_points() for box in boxes if box]) / self.figure.dpi
        (left, below), (right, above) = PAD - corners.min(axis=0), corners.max(axis=0) - self.inches + PAD
        height = below + self.inches + above
        width = max(left + self.inches + right, height)
        self.figure.set_size_inches(width, height)
        self.figure.subplots_adjust(left / width, below / height, 1 - right / width, 1 - above / height)
