"""Arguments that are linear in the marked parameters, as a regression's are: their slopes are found once."""

from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.numerics import EPSILON

MISMATCH = 1e-10  # of the part of an argument that the parameters contribute


class LinearForm(NamedTuple):
    """`arguments = offset + point @ slopes`. It is held against the user's function at every point."""

    offset: Array
    slopes: Array  # (scalars, length)
    blur: Array  # how far rounding may have moved each slope

    def holds(self, points: Array, vectors: Array) -> Array:
        mismatch = points @ self.slopes
        mismatch += self.offset
        mismatch -= vectors
        return (np.abs(mismatch, out=mismatch) <= MISMATCH * np.abs(points) @ np.abs(self.slopes)).all(axis=1)

    def error(self, scales: Array) -> Array:
        """At each point, the largest relative error in the norm of a scalar's slopes times the `scales`."""
        weights = np.square(scales)
        return np.sqrt((weights @ np.square(self.blur).T) / (weights @ np.square(self.slopes).T)).max(axis=1)


def fit_linear_form(probes: Array, vectors: Array) -> LinearForm | None:
    """From points that are each followed by itself with one scalar changed at a time, if all of them lie on it."""
    usable: Any = np.isfinite(vectors).all(axis=2)
    if not usable.all(axis=1).any():
        return None
    first = int(usable.all(axis=1).argmax())
    point, vector, moved = probes[first, 0], vectors[first, 0], vectors[first, 1:]
    steps = (np.diagonal(probes[first, 1:]) - point)[:, None]
    slopes = (moved - vector) / steps
    rounding = EPSILON * (np.abs(moved) + np.abs(probes[first, 1:]) @ np.abs(slopes))
    form = LinearForm(vector - point @ slopes, slopes, rounding / np.abs(steps))
    return form if form.holds(probes[usable], vectors[usable]).all() else None
