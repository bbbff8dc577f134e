"""The propriety probe: find hidden boundaries, screen along rays, follow the suspects, and raise if one diverges."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ImproperPosteriorError
from mcmc_infer.explore.boundaries import NEAR, BoundaryFinder, restoring
from mcmc_infer.explore.propriety.advice import explain
from mcmc_infer.explore.propriety.density import MARGIN, ProbeDensity
from mcmc_infer.explore.propriety.edges import refuse_hidden_mass
from mcmc_infer.explore.propriety.rays import MOST_EXAMINED, STOPS, Sign, Suspect, screen, unit
from mcmc_infer.explore.propriety.tails import MOST_ROUNDING, Tail, measure_widths
from mcmc_infer.explore.propriety.verdict import diverges
from mcmc_infer.optimize.climb import Objective, climb, measure_rounding, widen
from mcmc_infer.optimize.gradient import MAX_DENSE_DIMENSION
from mcmc_infer.optimize.lockstep import run, together
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.target import Target

ROUNDS = (1, 4, 14)  # the suspects followed by the end of each round: the first is usually the cause
RUNAWAY = 1e60  # a value beyond which a climb has diverged
AXES_EACH = 32  # screened by each ranking, where there are too many for all


def probe(
    target: Target, peak: Mode, origin: Array, rng: np.random.Generator, boundaries: BoundaryFinder | None = None
) -> None:
    """Raise if the mass around `peak`, where a climb from `origin` ended, is infinite or beyond what floats resolve."""
    # The probe steps on poles on purpose. Those are no evidence against the function.
    with restoring(target.ledger.infinite_points), np.errstate(all="ignore"):
        axes = _choose_axes(ProbeDensity(target), peak)
        density = ProbeDensity(target, (boundaries or BoundaryFinder()).near(target, peak, axes))
        origin = density.transform(origin)
        if len(density.hidden):
            gaps = np.abs(density.hidden_bounds - peak.point[:, None]).min(axis=1)
            if (gaps > NEAR * peak.widths)[density.hidden].all():
                peak = density.transform_mode(peak)
            else:
                (peak,) = widen(density, climb(density, [density.unscaled(origin, float(density(origin[None])[0]))]))
        if len(axes):
            resolved = _is_resolved(density, peak) and _rounding(density, peak) < MOST_ROUNDING**2
            unsettled = _follow(density, peak, screen(density, peak, axes, rng), rng) if resolved else []
            # A climb may stall on its way down a neck, at a width that floats could not show where it began.
            if unsettled or not resolved or (peak.widths < np.abs(np.spacing(origin))).any():
                _probe_from_origin(density, origin, peak.point, unsettled, axes, rng)
        if target.space.model.prior_transform is None:  # whose prior is exact up to the cube's faces
            refuse_hidden_mass(density, peak, axes)


def probe_draws(target: Target, draws: Array, rng: np.random.Generator) -> None:
    """For a run that did not converge, probe again from the most outlying of its `(n, d)` points."""
    low, centre, high = np.quantile(draws, [0.25, 0.5, 0.75], axis=0)
    with np.errstate(all="ignore"):
        distances = np.nan_to_num((draws - centre) / (high - low))
    probe_from(
        target,
        draws[np.unique([distances.max(axis=1).argmax(), distances.min(axis=1).argmin()])],
        rng,
        BoundaryFinder(),
    )


def probe_from(target: Target, points: Array, rng: np.random.Generator, boundaries: BoundaryFinder) -> None:
    """Probe in the default parametrisation, where a group scale reaches zero along a straight line."""
    if target.space.bounded_likelihood and all(coordinate.proper for coordinate in target.space.coordinates):
        return
    values = target.constrain(points)
    target = target.reparametrised(target.space.default_parametrisation())
    with restoring(target.ledger.failed_points):
        objective, points = Objective(target), target.unconstrain(values)
        starts = [objective.unscaled(*start) for start in zip(points, objective(points), strict=True)]
        starts = [start for start in starts if start.log_density > -np.inf]
        for start, peak in zip(starts, widen(objective, climb(objective, starts)), strict=True):
            probe(target, peak, start.point, rng, boundaries)


def _choose_axes(density: ProbeDensity, peak: Mode) -> Array:
    """The axes that could lead to infinite mass. Of very many: scalar parameters, then the widest and farthest out."""
    # At the bound of a proper parameter, the data may no longer constrain an improper one.
    suspect = ~density.proper | (density.logarithmic & ~density.proper.all())
    axes = np.flatnonzero((suspect | (not density.target.space.bounded_likelihood)) & ~density.periodic)
    if len(axes) <= MAX_DENSE_DIMENSION:
        return axes
    last = (density.proper & (density.sizes > 1))[axes]
    rankings = density.sizes, -peak.widths, -np.abs(peak.point)
    return np.unique([axes[np.lexsort((key[axes], last))[:AXES_EACH]] for key in rankings])


def _is_resolved(density: ProbeDensity, peak: Mode) -> bool:
    """Whether a climb ended where floats still hold its values and widths, with room to spare."""
    point, (low, high) = peak.point, np.clip(density.limits.T, -np.log(RUNAWAY), np.log(RUNAWAY))
    inside = np.where(density.logarithmic, (low + MARGIN < point) & (point < high - MARGIN), np.abs(point) < RUNAWAY)
    return bool(inside.all() and np.isfinite(peak.log_mass) and np.isfinite(np.log(peak.widths)).all())


def _rounding(density: ProbeDensity, peak: Mode) -> float:
    return run(measure_rounding(peak.point, peak.log_density, density.target.integer), density)


def _probe_from_origin(
    density: ProbeDensity, origin: Array, end: Array, unsettled: list[int], axes: Array, rng: np.random.Generator
) -> None:
    """Probe from where a climb began, if it diverged. That alone proves nothing, as it happens in a funnel too."""
    if not _is_resolved(density, density.unscaled(origin, 0.0)):
        origin = np.where(density.logarithmic, 0.0, origin)
    value = float(density(origin[None])[0])
    if value == -np.inf:
        return
    noise = _rounding(density, density.unscaled(origin, value))
    jagged = noise > max(MOST_ROUNDING, abs(value) / RUNAWAY ** (1 / MARGIN))
    size = 1 + jagged * NEAR * np.sqrt(noise)  # standard deviations, over which the fall stands clear of the noise
    widths = run(measure_widths(density, origin, value, np.abs(origin) + MOST_ROUNDING, size), density)
    anchor = Mode(origin, value, np.diag(widths) if len(origin) <= MAX_DENSE_DIMENSION else widths)
    moves = np.nan_to_num(end - origin)
    lengths = np.where(density.logarithmic, np.abs(moves), np.log1p(np.abs(moves) / widths))
    ranked = axes[np.argsort(-lengths[axes])]
    leading = unsettled or ranked[lengths[ranked] > 0.5 * lengths[ranked[0]]].tolist()
    ends = [(axis, side if moves[axis] > 0 else -side) for axis in leading for side in (1, -1)]
    suspects = [Suspect(Sign.STEEP, *end, unit(len(origin), end[0]), origin) for end in ends if density.is_open(*end)]
    flat = [suspect for suspect in screen(density, anchor, axes, rng) if suspect.sign == Sign.FLAT]
    _follow(density, anchor, flat if jagged else suspects[:MOST_EXAMINED] + flat, rng, jagged * NEAR * noise)


def _follow(
    density: ProbeDensity, anchor: Mode, suspects: list[Suspect], rng: np.random.Generator, noise: float = 0.0
) -> list[int]:
    """Raise for a suspect that diverges. Returns the axes along which the anchor was a poor place to start."""
    if not suspects:
        return []
    widths = anchor.widths
    widths = widths if noise else run(measure_widths(density, anchor.point, anchor.log_density, widths), density)
    density, unsettled, first_call = density.unconfined(), [], density.target.ledger.calls
    flat = [(one, True) for one in suspects if one.sign == Sign.FLAT and len(widths) > 1][: ROUNDS[-1]]
    ends = {one[1:3]: one for one in suspects if one.start is anchor.point}  # of two at one end, the later is flat
    bent = [(one, bool(noise)) for one in ends.values() if not (noise and flat)]
    for group in (flat, *(bent[first:last] for first, last in zip((0, *ROUNDS), ROUNDS, strict=False))):
        tails = [Tail(density, anchor, widths, *choice, noise, first_call) for choice in group]
        run(together(tail.follow() for tail in tails), density)
        for collapsed in [tail for tail in tails if tail.collapsed][:1]:
            calls = density.target.ledger.calls
            tails.append(Tail(density, anchor, widths, collapsed.suspect, False, noise, calls, scales_held=True))
            run(tails[-1].follow(), density)
        for tail in tails:
            if diverges(tail, rng):
                raise ImproperPosteriorError(explain(tail))
            if tail.ending != "decay" and tail.distances.max(initial=0.0) < STOPS[2]:
                unsettled.append(tail.suspect.axis)
    return list(dict.fromkeys(unsettled))
