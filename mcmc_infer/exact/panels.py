"""Log densities along lines, held as Chebyshev interpolants on adjoining panels.

The logarithm is interpolated because it is far smoother than the density: a normal's is a parabola.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.weights import log_sum_exp

DEGREE = 16
NODES = chebyshev.chebpts2(DEGREE + 1)
TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(NODES, DEGREE)).T
GAUSS_NODES, GAUSS_WEIGHTS = legendre.leggauss(32)
GAUSS_RANGE = 25.0  # the rule is exact to rounding while a panel's log density varies by less
TO_GAUSS = TO_COEFFICIENTS @ chebyshev.chebvander(GAUSS_NODES, DEGREE).T
TO_HALVES = TO_COEFFICIENTS @ chebyshev.chebvander(np.concatenate([NODES - 1, NODES + 1]) / 2, DEGREE).T


class Panels(NamedTuple):
    """Sorted by line, then by position."""

    line: Array
    left: Array
    right: Array
    values: Array  # (panels, nodes)

    def take(self, index: Array) -> "Panels":
        return Panels(*(field[index] for field in self))

    def positions(self, nodes: Array = NODES) -> Array:
        return spread(self.left, self.right, nodes)

    def roughness(self) -> Array:
        """An estimate of each interpolant's error; infinite where a node has no density."""
        with np.errstate(all="ignore"):
            heights = self.values - self.values.max(axis=1, keepdims=True)
            error = np.abs(heights @ TO_COEFFICIENTS[:, -2:]).sum(axis=1)
        return np.where(np.isfinite(error), error, np.inf)

    def log_weights(self) -> Array:
        """The log mass at each panel's Gauss nodes."""
        with np.errstate(all="ignore"):
            top = self.values.max(axis=1, keepdims=True)
            heights = np.minimum((self.values - top) @ TO_GAUSS, 1.0) + top
            # An interpolant through a cliff oscillates wildly. Such panels hold next to no mass.
            rough = self.roughness() > 1
            heights[rough] = self.values[rough][:, np.abs(GAUSS_NODES[:, None] - NODES).argmin(axis=1)]
            return heights + np.log(GAUSS_WEIGHTS * (self.right - self.left)[:, None] / 2)


def spread(left: Array, right: Array, nodes: Array = NODES) -> Array:
    """Nodes of [-1, 1] carried to each interval, with the ends kept exactly."""
    width = (right - left)[:, None] / 2
    return np.where(nodes < 0, left[:, None] + width * (1 + nodes), right[:, None] - width * (1 - nodes))


def join(*parts: Panels) -> Panels:
    panels = Panels(*map(np.concatenate, zip(*parts, strict=True)))
    return panels.take(np.lexsort((panels.left, panels.line)))


def log_sum_by_line(line: Array, logs: Array, count: int) -> Array:
    """The log of the sum of `exp(logs)` over all rows of each line."""
    sums = np.full(count, -np.inf)
    with np.errstate(divide="ignore"):
        np.logaddexp.at(sums, line, log_sum_exp(logs.T))
    return sums
