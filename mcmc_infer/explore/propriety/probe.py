"""The probe from end to end: chart the walls, screen with rays, profile the suspects, and refuse or let pass."""

from dataclasses import replace

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ImproperPosteriorError
from mcmc_infer.explore.boundaries import NEAR, BoundaryFinder, restoring
from mcmc_infer.explore.propriety.chart import MARGIN, Chart
from mcmc_infer.explore.propriety.edges import refuse_hidden_mass
from mcmc_infer.explore.propriety.rays import Sign, Suspect, choose_axes, is_open, screen, unit
from mcmc_infer.explore.propriety.tails import Tail, measure_blur, measure_widths
from mcmc_infer.explore.propriety.verdict import diverges, explain
from mcmc_infer.optimize.climb import climb, widen
from mcmc_infer.optimize.gradient import MAX_DENSE_DIMENSION
from mcmc_infer.optimize.lockstep import run, together
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.target import Target

WAVES = (1, 4, 14)  # the suspects profiled by the end of each wave: the first is usually the culprit
RUN_OFF = 1e60
SOUND_BLUR = 1e-4
MOST_RUN_OFF = 3  # axes followed from the origin of a climb


def probe(
    target: Target, peak: Mode, origin: Array, rng: np.random.Generator, boundaries: BoundaryFinder | None = None
) -> None:
    """Raise if the mass around `peak`, where a climb from `origin` ended, is infinite or out of the floats' reach."""
    # The probe steps on poles on purpose. Those are no evidence against the function.
    with restoring(target.ledger.infinite_points), np.errstate(all="ignore"):
        _probe(target, peak, origin, rng, boundaries or BoundaryFinder())


def _probe(target: Target, peak: Mode, origin: Array, rng: np.random.Generator, boundaries: BoundaryFinder) -> None:
    axes = choose_axes(Chart(target), peak)
    chart = Chart(target, boundaries.near(target, peak, axes))
    origin = chart.inward(origin)
    if len(chart.walled):
        gaps = np.abs(chart.walls - peak.point[:, None]).min(axis=1)
        if (gaps > NEAR * peak.widths)[chart.walled].all():
            peak = chart.redraw(peak)
        else:
            (peak,) = widen(chart, climb(chart, [chart.unscaled(origin, float(chart(origin[None])[0]))]))
    if len(axes):
        sound = _is_sound(chart, peak)
        unsettled = _try(chart, peak, screen(chart, peak, axes, rng)) if sound else []
        if unsettled or not sound:
            _try_from_origin(chart, origin, peak.point, unsettled, axes, rng)
    refuse_hidden_mass(chart, peak, axes)


def _is_sound(chart: Chart, peak: Mode) -> bool:
    """Whether a climb ended where floats still resolve the density with room to spare."""
    point, (low, high) = peak.point, np.clip(chart.limits.T, -300, 300)
    inside = (np.abs(point) < RUN_OFF) & (~chart.logarithmic | (low + MARGIN < point) & (point < high - MARGIN))
    if not (inside.all() and np.isfinite(peak.log_mass) and np.isfinite(1 / peak.widths).all()):
        return False
    return run(measure_blur(point, peak.log_density, chart.target.integer), chart) < SOUND_BLUR


def _try_from_origin(
    chart: Chart, origin: Array, end: Array, unsettled: list[int], axes: Array, rng: np.random.Generator
) -> None:
    """Profile from where a climb began, if it ran off. So it does in a funnel too, so that alone proves nothing."""
    if not _is_sound(chart, chart.unscaled(origin, float(chart(origin[None])[0]))):
        origin = np.where(chart.logarithmic, 0.0, origin)
    value = float(chart(origin[None])[0])
    if value == -np.inf:
        return
    widths = run(measure_widths(chart, origin, value, np.abs(origin) + 1e-3), chart)
    anchor = Mode(origin, value, np.diag(widths) if len(origin) <= MAX_DENSE_DIMENSION else widths)
    moves = np.nan_to_num(end - origin)
    lengths = np.where(chart.logarithmic, np.abs(moves), np.log1p(np.abs(moves) / widths))
    ranked = axes[np.argsort(-lengths[axes])]
    leading = unsettled or ranked[lengths[ranked] > 0.5 * lengths[ranked[0]]].tolist()
    suspects = []
    for axis in leading[:MOST_RUN_OFF]:
        onward = 1 if moves[axis] > 0 else -1
        for side in (onward, -onward):
            sign = Sign.LEVEL if side == onward and chart.logarithmic[axis] else Sign.RECOVERABLE
            suspects += [Suspect(sign, axis, side, unit(len(origin), axis))] * is_open(chart, axis, side)
    suspects += [suspect for suspect in screen(chart, anchor, axes, rng) if suspect.sign == Sign.LEVEL]
    _try(chart, anchor, suspects)


def _try(chart: Chart, anchor: Mode, suspects: list[Suspect]) -> list[int]:
    """Raise for a suspect that diverges. Returns the axes along which the anchor was a poor place to start."""
    if not suspects:
        return []
    widths = run(measure_widths(chart, anchor.point, anchor.log_density, anchor.widths), chart)
    # The likelihood has given a lead, so it is followed however low the prior is on the way.
    chart, unsettled = Chart(replace(chart.target, confined=False), chart.walls), []
    for first, last in zip((0, *WAVES), WAVES, strict=False):
        tails = [Tail(chart, anchor, widths, suspect) for suspect in suspects[first:last]]
        run(together(tail.follow() for tail in tails), chart)
        for tail in tails:
            if diverges(tail):
                raise ImproperPosteriorError(explain(tail))
            falling = len(tail.masses) > 2 and tail.masses[-1] < tail.masses[0] - 5
            cut_short = tail.ending != "decay" and not falling and tail.distances.max(initial=0.0) < 8
            if cut_short or (chart.logarithmic[tail.suspect.axis] and tail.masses.max() > tail.masses[0] + 3):
                unsettled.append(tail.suspect.axis)
    return list(dict.fromkeys(unsettled))
