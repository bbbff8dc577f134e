"""A small normalising flow, which straightens funnels and evens out tails (as in NeuTra: Hoffman et al. 2019).

A few `axes` are each reshaped by a sinh-arcsinh map with an exponent for either tail (Jones and Pewsey 2009). They also
set the log scale of every other coordinate, about a pivot that lies `bend` below its centre. At the centre the flow is
the identity to first order, so a metric carries over to it. `compiler/native/flow.py` has it in machine code.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import JACOBIAN
from mcmc_infer.target.target import Target

NEWTON_STEPS = 12


class Image(NamedTuple):
    """Points mapped by a flow, with what the chain rule needs."""

    points: Array
    log_jacobian: Array
    diagonal: Array  # of the Jacobian
    by_log_scale: Array  # the derivative of each coordinate by its log scale
    by_axis: Array  # that of the log of the diagonal by each standardised axis


class Flow(NamedTuple):
    """From the sampler's coordinates to the target's."""

    axes: Array  # (k,)
    shapes: Array  # (3, k): each axis's width, and the exponents of its upper and lower tails
    centre: Array  # (d,)
    bend: Array  # (d,)
    slopes: Array  # (k, d): of the log scales on the standardised axes. The axes' own are 0

    def forward(self, inner: Array) -> Image:
        (width, *exponents), offset = self.shapes, inner - self.centre
        standard = offset[:, self.axes] / width
        log_scale, root = standard @ self.slopes, np.hypot(1, standard)
        diagonal, arm = np.exp(log_scale), offset - self.bend * log_scale
        outer = self.centre + arm * diagonal + self.bend * (diagonal - 1)
        shaped, slope, curvature = reshape_tails(np.arcsinh(standard), *exponents)
        outer[:, self.axes], diagonal[:, self.axes] = self.centre[self.axes] + width * shaped, slope / root
        log_jacobian = log_scale.sum(axis=1) + np.log(slope / root).sum(axis=1)
        return Image(outer, log_jacobian, diagonal, arm * diagonal, (curvature / slope - standard / root) / root)

    def inverse(self, outer: Array) -> Array:
        (width, upper, lower), offset = self.shapes, outer - self.centre
        shaped = offset[:, self.axes] / width
        exponent = np.where(shaped > 0, upper, lower)
        angle = np.sign(shaped) * np.log1p(2 * exponent * np.abs(shaped)) / exponent  # just beyond the root
        for _ in range(NEWTON_STEPS):
            value, slope, _ = reshape_tails(angle, upper, lower)
            angle = angle - (value - shaped) / slope
        log_scale = np.sinh(angle) @ self.slopes
        offset = (offset + self.bend) * np.exp(-log_scale) - self.bend * (1 - log_scale)
        offset[:, self.axes] = width * np.sinh(angle)
        return self.centre + offset

    def pull_back(self, image: Image, gradient: Array) -> Array:
        """The gradient of the log density with the flow's Jacobian, from the target's `gradient` at the `image`."""
        inner = gradient * image.diagonal
        inner[:, self.axes] += ((gradient * image.by_log_scale + 1) @ self.slopes.T + image.by_axis) / self.shapes[0]
        return inner


def reshape_tails(angle: Array, upper: Array, lower: Array) -> tuple[Array, Array, Array]:
    """A sinh whose two exponentials have their own rates, and its first two derivatives."""
    rising, falling = np.exp(upper * angle), np.exp(-lower * angle)
    value = (rising - 1) / upper - (falling - 1) / lower
    return value / 2, (rising + falling) / 2, (upper * rising - lower * falling) / 2


@dataclass(frozen=True, eq=False)
class _Flowed(Target):
    flow: Flow = None  # type: ignore[assignment]

    def gradient(self, points: Array, jacobian: float = 1.0) -> tuple[Array, Array]:
        image = self.flow.forward(points)
        terms, gradient = super().gradient(image.points)
        terms = terms.copy()
        terms[:, JACOBIAN] += np.where(np.isfinite(image.log_jacobian), image.log_jacobian, -np.inf)
        return terms, self.flow.pull_back(image, gradient)


def through(target: Target, flow: Flow | None) -> Target:
    """A target for an integrator alone: its `gradient` and `leapfrog` are in the inner coordinates of the `flow`."""
    parts = {each.name: getattr(target, each.name) for each in fields(target)}
    return target if flow is None else _Flowed(**parts, flow=flow)
