"""Reading back what a figure shows."""

import numpy as np

from mcmc_infer.summary.estimates import Estimates

NAMES = ["a/Rs", "<b>", "x_1%", "$x", r"$\frac{$", "_hidden"]


def estimates(supports=None, **draws):
    return Estimates({name: np.reshape(x, (4, -1, *np.shape(x)[1:])) for name, x in draws.items()}, supports)


def labelled(ax, label):
    return [artist for artist in [*ax.get_children(), *ax.containers] if artist.get_label() == label]


def line(ax, label):
    (found,) = labelled(ax, label)
    return np.asarray(found.get_xdata(), float), np.asarray(found.get_ydata(), float)


def shaded(ax):
    spans = [region.get_paths()[0].vertices[:, 0] for region in labelled(ax, "HPD")]
    return sorted((x.min(), x.max()) for x in spans)


def band(ax, label, x):
    vertices = labelled(ax, label)[0].get_paths()[0].vertices
    heights = vertices[np.isclose(vertices[:, 0], x), 1]
    return heights.min(), heights.max()
