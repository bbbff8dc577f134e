"""The close look: the marginal density along one axis, by Laplace's method, out to where floats give up."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.differences import fit_steps
from mcmc_infer.explore.propriety.chart import MARGIN, Chart
from mcmc_infer.explore.propriety.rays import NEAR, Sign, Suspect, unit
from mcmc_infer.optimize.gradient import ascend_by_gradient
from mcmc_infer.optimize.lockstep import Task, run
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.newton import Effort, ascend

FARTHEST = 1e90
WIDEST = 1e95  # a width above this, or below its inverse, is no longer measured
FARTHEST_INTEGER = 1e10  # beyond it, differences of log factorials are rounding error
STRIDE = 3.0  # in log distance
HALVINGS = 5
CAREFUL_DISTANCE = 45.0  # in log distance; rounding shows before it or not at all, so strides then double
BLUR = 0.05  # the change in log density, over a few floats, that makes a value worthless
# The fall below the peak that clears a suspect.
DEPTHS = {Sign.LEVEL: 1e9, Sign.RIDGE: 20.0, Sign.RECOVERABLE: 1e6, Sign.SLOW: 1e6, Sign.NARROW: 3.0}
TETHER = 1e4  # conditional standard deviations
MOST_BY_DIFFERENCES = 25
MOST_MEASURED = 200
EFFORT = Effort(tolerance=3e-3, iterations=15)

Ending = Literal["decay", "far", "blur", "wall"]


class Trail(NamedTuple):
    """The stops of a profile."""

    suspect: Suspect
    distances: Array  # the log of the distance from the peak, or the distance itself on a logarithmic axis
    masses: Array  # the log of the mass for each unit of `distances`
    points: Array
    ending: Ending
    beyond: Array  # the point that could not be used


def measure_widths(chart: Chart, point: Array, value: float, guess: Array) -> Task[Array]:
    """The conditional standard deviation along each axis. Of very many axes, a sample stands for the rest."""
    guess = np.clip(np.nan_to_num(guess, nan=1.0), 1e-14 * np.abs(point) + 1e-300, WIDEST)
    widths = np.where(chart.target.integer, 1.0, guess)
    axes = np.flatnonzero(~chart.target.integer)
    blocks = [axes]
    if len(axes) > MOST_MEASURED:
        names = np.array([coordinate.parameter for coordinate in chart.target.space.coordinates])[axes]
        blocks = [axes[names == name] for name in np.unique(names)] if len(set(names)) < 25 else blocks
        axes = np.concatenate([block[:: -(-len(block) // 8)] for block in blocks])
    if len(axes):
        factors = yield from _span(point, value, np.array([guess[axis] * unit(len(point), axis) for axis in axes]))
        for block in blocks:
            widths[block] *= np.exp(np.log(factors[np.isin(axes, block)]).mean())
        widths[axes] = guess[axes] * factors
    return widths


def measure_blur(point: Array, value: float, integer: Array, spread: Array | float = 0.0) -> Task[float]:
    """How much the log density changes when each coordinate moves by a few floats, as large as its `spread` allows."""
    signs = np.where(np.arange(len(point)) * 0.618 % 1 < 0.5, 1.0, -1.0)
    nudges = np.array([signs, -signs, np.ones(len(point))]) * 2e-15 * ~integer
    changes = np.abs((yield point + nudges * (np.abs(point) + spread)) - value)
    return float(changes[np.isfinite(changes)].max(initial=0.0))


def follow(chart: Chart, anchor: Mode, widths: Array, suspect: Suspect) -> Task[Trail]:
    """Walk out along the suspect's axis. `widths` are the conditional ones at the `anchor`."""
    axis = suspect.axis
    position, distance, farthest = _lay_out(chart, anchor, widths[axis], suspect)
    logarithmic = chart.logarithmic[axis]
    section = _Section(chart, axis, anchor, widths)
    distances: list[float] = []
    masses: list[float] = []
    points: list[Array] = []
    # A linear axis with a steep fall may be a logarithm in the user's code, along which floats soon run out.
    stride = distance if logarithmic else 0.5 if suspect.sign == Sign.RECOVERABLE else 1.5
    halvings, last = 0, distance - STRIDE
    ending: Ending = "far"
    beyond = anchor.point
    while True:
        guesses = _guess(chart, [anchor.point, *points], suspect, position(distance))
        heights = yield guesses
        fault = "wall"
        if heights.max() > -np.inf:
            top, mass = yield from section.integrate(guesses[heights.argmax()], heights.max(), distance)
            mass += 0.0 if logarithmic else distance
            blur = yield from section.measure_blur(top)
            change = abs(mass - masses[-1]) if masses else 0.0
            fault = "" if np.isfinite(mass) and blur < max(BLUR, 1e-9 * change) else "blur"
        if fault:
            ending, halvings, beyond = "wall" if fault == "wall" else "blur", halvings + 1, guesses[-1]
            stride = (distance - last) / 2
        else:
            section.accept(top)
            distances, masses, points, last = [*distances, distance], [*masses, mass], [*points, top.point], distance
            if _has_decayed(suspect.sign, distances, masses, anchor.log_density - top.log_density):
                ending = "decay"
                break
            if distance >= farthest:
                ending = "far"
                break
            if halvings:
                halvings, stride = halvings + 1, stride / 2
            else:
                stride = 2 * stride if distance > CAREFUL_DISTANCE else min(1.5 * stride, STRIDE)
        if halvings > HALVINGS or (fault == "blur" and not masses):
            break
        distance = min(last + stride, farthest)
    return Trail(suspect, np.array(distances), np.array(masses), np.array(points), ending, beyond)


def _lay_out(
    chart: Chart, anchor: Mode, width: float, suspect: Suspect
) -> tuple[Callable[[float], float], float, float]:
    """The position on the axis at each distance, and the first and last distances."""
    sign, axis, side, _ = suspect
    origin = anchor.point[axis]
    if chart.logarithmic[axis]:
        limit = np.clip(chart.limits[axis, int(side > 0)], -700, 700) - side * MARGIN
        origin = side * min(side * origin, side * limit - 25)
        first = STRIDE if sign == Sign.RECOVERABLE else np.clip(NEAR * anchor.widths[axis], 0.5, 1.5)
        return (
            lambda distance: origin + side * distance,
            first,
            min(side * (limit - origin), max(np.log(FARTHEST) - side * origin, 90)),
        )
    first = np.log(np.clip(NEAR * anchor.widths[axis] / width, 2.0, 1e3))
    if chart.target.integer[axis]:
        return lambda distance: np.round(origin + side * np.exp(distance)), min(first, 2.0), np.log(FARTHEST_INTEGER)
    width = width if width < WIDEST else max(abs(origin), 1.0)  # the axis has no scale at all
    return lambda distance: origin + side * width * np.exp(distance), first, np.clip(np.log(FARTHEST / width), 40, 400)


def _has_decayed(sign: Sign, distances: list[float], masses: list[float], fall: float) -> bool:
    """Whether the mass is too far down to follow, or has settled into a steady fall."""
    if max(fall, max(masses) - masses[-1]) > DEPTHS[sign] and (len(masses) < 2 or masses[-1] < masses[-2]):
        return True
    if len(masses) < 3 or (sign == Sign.LEVEL and distances[-1] < 20):
        return False
    earlier, later = np.diff(masses[-3:]) / np.diff(distances[-3:])
    return bool(later < -0.3 and abs(later - earlier) < 0.05 * abs(later))


def _guess(chart: Chart, points: list[Array], suspect: Suspect, position: float) -> Array:
    """Where the other coordinates may peak at the next stop: on a line, on a power law, to scale, or unmoved."""
    axis, last = suspect.axis, points[-1]
    move = position - last[axis]
    guesses = [last + move * suspect.direction]
    if len(points) > 1:
        before = points[-2]
        ratio = move / (last[axis] - before[axis])
        guesses = [last + ratio * (last - before)]
        if not chart.logarithmic[axis]:
            ratio = np.log(position / last[axis]) / np.log(last[axis] / before[axis])
        guesses.append(np.where(chart.logarithmic, last + ratio * (last - before), last * (last / before) ** ratio))
    factor = np.exp(move) if chart.logarithmic[axis] else position / last[axis]
    guesses += [np.where(chart.logarithmic | chart.proper, last, last * factor**power) for power in (1, -1)] + [last]
    table = np.where(np.isfinite(guesses), guesses, last)
    table[:, axis] = position
    table[:, chart.target.integer] = np.round(table[:, chart.target.integer])
    return table if len(last) > 1 else table[-1:]


def _span(point: Array, value: float, steps: Array) -> Task[Array]:
    """The factors that make each of the `steps` one standard deviation long."""
    scale, up, down = yield from fit_steps(point, value, steps, 1.0, slack=2.0)
    spanned = np.sqrt(np.abs(up + down))
    return scale / np.where((spanned > 0.5) & (spanned < 2), spanned, 1.0)


class _Section:
    """The integral over all real axes but one, carried from stop to stop.

    A wide normal tether holds the other coordinates, so that a second flat direction cannot carry them off. It
    can only lower the integral, so it never makes a proper posterior look improper.
    """

    def __init__(self, chart: Chart, axis: int, anchor: Mode, widths: Array) -> None:
        self.chart, self.first_widths, self.widths = chart, widths, widths
        self.free = ~chart.target.integer & (np.arange(len(widths)) != axis)
        self.by_gradient = chart.differentiable and len(widths) > MOST_BY_DIFFERENCES
        self.cov_factor = widths[self.free] if self.by_gradient else np.diag(widths[self.free])

    def accept(self, top: Mode) -> None:
        self.cov_factor = top.cov_factor

    def measure_blur(self, top: Mode) -> Task[float]:
        spread = np.zeros(len(top.point))
        spread[self.free] = top.widths if self.free.any() else 0.0
        return (yield from measure_blur(top.point, top.log_density, self.chart.target.integer, spread))

    def integrate(self, point: Array, value: float, distance: float) -> Task[tuple[Mode, float]]:
        """The section's peak, with a frame in the free coordinates alone, and the log of its integral."""
        if not self.free.any():
            return Mode(point, value, self.cov_factor), value
        point = point.copy()
        top = Mode(point[self.free], value, self.cov_factor)
        widths = yield from measure_widths(self.chart, point, value, self.widths)
        self.widths = np.where(self.free, widths, self.widths)
        extreme = (np.abs(np.log(widths)) > np.log(WIDEST)) & (np.abs(np.log(widths / self.first_widths)) > 50)
        if (extreme | (widths < 1e-14 * np.abs(point)))[self.free].any():
            self.widths = self.first_widths
            return top._replace(point=point), np.nan
        slack = np.maximum(TETHER * widths, 30 * self.first_widths * np.exp(distance))
        slack = np.minimum(slack, np.where(self.chart.logarithmic, 30.0, 100 * WIDEST))[self.free]
        for _ in range(6):
            before, start = top, top._replace(cov_factor=_reined(top.cov_factor, slack))
            top = yield from self._climb(point, start, slack)
            pull = 0.5 * np.square((top.point - start.point) / slack).sum()
            top = top._replace(log_density=top.log_density + pull)
            point[self.free] = top.point
            if top.cov_factor.ndim == 1:
                self.widths = yield from measure_widths(self.chart, point, top.log_density, self.widths)
                top = top._replace(cov_factor=self.widths[self.free])
            swelling = top.log_mass - top.log_density - (before.log_mass - before.log_density)
            if pull < 0.02 and (self.by_gradient or not abs(swelling) > 0.5):
                break
            if pull < 0.02 and (yield from self.measure_blur(top._replace(point=point))) > BLUR:
                break
        return top._replace(point=point), top.log_mass

    def _climb(self, point: Array, start: Mode, slack: Array) -> Task[Mode]:
        def embed(inner: Array) -> tuple[Array, Array]:
            points = np.tile(point, (len(inner), 1))
            points[:, self.free] = inner
            return points, (inner - start.point) / slack

        def with_gradient(inner: Array) -> Array:
            points, offsets = embed(inner)
            found = self.chart.with_gradient(points)
            values = found[:, 0] - 0.5 * np.square(offsets).sum(axis=1)
            return np.column_stack([values, found[:, 1:][:, self.free] - offsets / slack])

        if self.by_gradient:
            return run(ascend_by_gradient(start, EFFORT), with_gradient, (1 + len(start.point),))
        task = _ascend_and_span(start)
        try:
            inner = next(task)
            while True:
                points, offsets = embed(inner)
                inner = task.send((yield points) - 0.5 * np.square(offsets).sum(axis=1))
        except StopIteration as stop:
            return stop.value


def _ascend_and_span(start: Mode) -> Task[Mode]:
    try:
        top = yield from ascend(start, EFFORT)
    except np.linalg.LinAlgError:  # far out, curvatures can span more than the floats do
        return start._replace(log_density=np.nan)
    return top._replace(cov_factor=top.cov_factor * (yield from _span(top.point, top.log_density, top.cov_factor.T)))


def _reined(cov_factor: Array, slack: Array) -> Array:
    """A frame that reaches no farther than the tether."""
    if cov_factor.ndim == 1:
        return np.minimum(cov_factor, slack)
    return cov_factor / np.maximum(np.abs(cov_factor / slack[:, None]).max(axis=0), 1.0)
