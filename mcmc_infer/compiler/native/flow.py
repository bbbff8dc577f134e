"""`forward` and `pull_back` of the flow in `target/flow.py`, as instructions for the leapfrog integrator."""

from collections.abc import Sequence

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.native.code import Value
from mcmc_infer.compiler.native.elementary import exp, log
from mcmc_infer.compiler.native.matrices import Matrix, multiply

VECTORS = 6  # of room to work, none longer than a point
FLOW_OPERANDS = ["ptr"] * 5 + ["i64"]


def flow_tables(flow: Sequence[Array], dimension: int) -> list[Array]:
    """A flow's arrays laid out for machine code, which cannot check their sizes itself."""
    axes, *rest = flow
    shapes = [(3, len(axes)), (dimension,), (dimension,), (len(axes), dimension)]
    if [part.shape for part in rest] != shapes or not (
        0 < len(axes) <= dimension and 0 <= min(axes) <= max(axes) < dimension
    ):
        raise ValueError(f"A trajectory was given a flow that is not of {dimension} dimensions.")
    return [np.ascontiguousarray(axes, np.int64), *(np.ascontiguousarray(part, float) for part in rest)]


class FlowCode:
    """The `operands` are the addresses of a flow's arrays, and then its number of axes."""

    def __init__(self, operands: Sequence[Value], dimension: Value, room: Matrix) -> None:
        self.axes, shapes, centre, bend, slopes, self.count = operands
        self.code, self.dimension = dimension.code, dimension
        self.centre, self.bend = Matrix(centre, 1, 0, "double"), Matrix(bend, 1, 0, "double")
        self.shapes, self.slopes = Matrix(shapes, self.count, 1, "double"), Matrix(slopes, dimension, 1, "double")
        self.standard, self.log_scale, self.diagonal, self.by_log_scale, self.by_axis, self.gradient = (
            room.at(dimension * index) for index in range(VECTORS)
        )

    def forward(self, inner: Matrix, outer: Matrix) -> Value:
        """Writes the `outer` point, and returns the log Jacobian."""
        code = self.code
        with code.count(self.count) as (index, _):
            axis = code.load("i64", self.axes, index)
            self.standard.store((inner.load(axis) - self.centre.load(axis)) / self.shapes.load(0, index), index)
        multiply(self.log_scale, self.slopes.T, self.standard, self.dimension, self.count)
        with code.count(self.dimension, [code.literal(0.0)]) as (index, sums):
            log_scale, centre, bend = (part.load(index) for part in (self.log_scale, self.centre, self.bend))
            scale = code.share(exp, log_scale)
            arm = (inner.load(index) - centre - bend * log_scale) * scale
            outer.store(centre + arm + bend * (scale - 1.0), index)
            self.diagonal.store(scale, index)
            self.by_log_scale.store(arm, index)
            sums[0] += log_scale
        with code.count(self.count, sums) as (index, sums):
            axis, standard = code.load("i64", self.axes, index), self.standard.load(index)
            width, upper, lower = (self.shapes.load(row, index) for row in range(3))
            root = (standard * standard + 1.0).intrinsic("sqrt")
            angle = code.share(log, root + standard.intrinsic("fabs")).intrinsic("copysign", standard)
            rising, falling = code.share(exp, upper * angle), code.share(exp, -lower * angle)
            outer.store(self.centre.load(axis) + width * ((rising - 1.0) / upper - (falling - 1.0) / lower) * 0.5, axis)
            self.diagonal.store(slope := (rising + falling) * 0.5 / root, axis)
            self.by_axis.store(
                ((upper * rising - lower * falling) / (rising + falling) - standard / root) / root, index
            )
            sums[0] += code.share(log, slope)
        return sums[0]

    def pull_back(self, outer: Matrix) -> Matrix:
        """The inner gradient, from the `outer` one at the latest point."""
        with self.code.count(self.dimension) as (index, _):
            self.gradient.store(outer.load(index) * self.diagonal.load(index), index)
            self.by_log_scale.store(outer.load(index) * self.by_log_scale.load(index) + 1.0, index)
        multiply(self.standard, self.slopes, self.by_log_scale, self.count, self.dimension)
        with self.code.count(self.count) as (index, _):
            axis = self.code.load("i64", self.axes, index)
            extra = (self.standard.load(index) + self.by_axis.load(index)) / self.shapes.load(0, index)
            self.gradient.store(self.gradient.load(axis) + extra, axis)
        return self.gradient
