"""Arguments that are linear in the marked parameters, as a regression's are: their Jacobian is found once."""

from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.numerics import EPSILON

MISMATCH = 1e-10  # of the part of an argument that the parameters contribute


class LinearForm(NamedTuple):
    """`arguments = offset + point @ jacobian`. It is checked against the user's function at every point."""

    offset: Array
    jacobian: Array  # (scalars, length)
    rounding: Array  # how far rounding may have moved each coefficient

    def holds(self, points: Array, vectors: Array) -> Array:
        """Whether each point gives its vector of arguments."""
        mismatch = points @ self.jacobian
        mismatch += self.offset
        mismatch -= vectors
        return (np.abs(mismatch, out=mismatch) <= MISMATCH * np.abs(points) @ np.abs(self.jacobian)).all(axis=1)

    def error(self, scales: Array) -> Array:
        """At each point, the largest relative error in the norm of a scalar's coefficients times the `scales`."""
        weights = np.square(scales)
        return np.sqrt((weights @ np.square(self.rounding).T) / (weights @ np.square(self.jacobian).T)).max(axis=1)


def fit_linear_form(probes: Array, vectors: Array) -> LinearForm | None:
    """The linear form through all the `probes`, or None. Each is a point, then it with each scalar changed in turn."""
    usable: Any = np.isfinite(vectors).all(axis=2)
    if not usable.all(axis=1).any():
        return None
    first = int(usable.all(axis=1).argmax())
    point, vector, moved = probes[first, 0], vectors[first, 0], vectors[first, 1:]
    steps = (np.diagonal(probes[first, 1:]) - point)[:, None]
    jacobian = (moved - vector) / steps
    rounding = EPSILON * (np.abs(moved) + np.abs(probes[first, 1:]) @ np.abs(jacobian))
    form = LinearForm(vector - point @ jacobian, jacobian, rounding / np.abs(steps))
    return form if form.holds(probes[usable], vectors[usable]).all() else None
