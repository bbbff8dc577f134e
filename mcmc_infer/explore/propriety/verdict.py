"""Whether a tail diverges. Two routes must agree: the volumes of its slices, and a population carried between them."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.profile import Slice
from mcmc_infer.explore.propriety.rays import STOPS
from mcmc_infer.explore.propriety.tails import FARTHEST, SHALLOW, STEADY, Tail
from mcmc_infer.model.space import LIKELIHOOD
from mcmc_infer.optimize.maximum import OVERFLOWING
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.target.boundaries import CLIFF

# The slowest falls in log mass, for each unit of log distance, that count as decay. Towards a bound the library's
# own priors stay exact past the last float, so far slower ones can be sampled.
SLOWEST_TAIL = 0.02
SLOWEST_EDGE = 2e-4
UNRESOLVED = -1e12  # a log mass whose rounding error alone ends a tail
PARTICLES, MOVES = 32, 24
BISECTIONS = 60


def diverges(tail: Tail, rng: np.random.Generator) -> bool:
    """Whether, by both routes, the mass had not begun to fall at the end of a tail that no true boundary cut off."""
    density, distances, masses, (_, axis, side, _, _) = tail.density, tail.distances, tail.masses, tail.suspect
    if tail.ending == "decay" or len(distances) <= 2 or np.ptp(distances) < 1 or masses[-1] < UNRESOLVED:
        return False
    steps = np.diff(masses)
    if np.count_nonzero(np.diff(np.sign(steps[np.abs(steps) > SHALLOW]))) > 2:
        return False  # masses that leap up and down show an optimiser's luck, not a ridge
    # Rounding sets in unseen before it ends a tail.
    end = max(_before(distances, -1, 1), 2) if tail.ending == "rounding" else len(distances) - 1
    distances, masses = distances[: end + 1], masses[: end + 1]
    start = _before(distances, end, max(np.ptp(distances) / 4, 0.5))
    stretch, near, far = distances[end] - distances[start], tail.slices[start], tail.slices[end]
    allowed = stretch * (SLOWEST_EDGE if tail.logarithmic else SLOWEST_TAIL) + density.rounding(far.point, axis, side)
    error = 0.0 if tail.straight else 0.5  # of a Laplace volume
    if masses[start:].max() - masses[end] > allowed + error or (tail.ending == "boundary" and not _overflowed(tail)):
        return False
    if density.is_bounded(axis, side) and _is_levelling_off(distances, masses):
        return False
    if density.known[axis] and density.known[tail.escaping()].all():  # only a likelihood without bound could do it
        before, after = density.target.evaluate(np.array([near.point, far.point]))[:, LIKELIHOOD]
        if not after > before + 1:
            return False
    growth = _log_mass_ratio(tail, near, far, rng) + (0.0 if tail.logarithmic else stretch)
    return bool(growth > -allowed) and not _is_beyond_a_cliff(tail)


def _before(distances: Array, index: int, gap: float) -> int:
    """The last slice that lies more than `gap` before another, or else the first."""
    return max(int(np.searchsorted(distances, distances[index] - gap)) - 1, 0)


def _is_levelling_off(distances: Array, masses: Array) -> bool:
    """Whether the rise is still slowing fast at the end. Towards a pole it settles to one rate.

    A steep density that is finite at a bound may rise for as long as floats last, if those are coarse there.
    """
    middle = _before(distances, -1, 1)
    stops = [_before(distances, middle, 1), middle, -1]
    before, last = np.diff(masses[stops]) / np.diff(distances[stops])
    return bool(before - last > max(last, 0.5))


def _log_mass_ratio(tail: Tail, near: Slice, far: Slice, rng: np.random.Generator) -> float:
    """The log ratio of the masses of two slices, by targeted free energy perturbation (Jarzynski 2002).

    Metropolis chains sample the near slice, and an affine map carries them to the far one. If half of them gain a
    factor r on the way, that slice holds at least r / 2 times the mass, however wrong the map is. The result is their
    median gain, raised by as much as the gains differ, up to 1.
    """
    density, rank = tail.density, int(near.free.sum())
    if not rank:
        return far.log_density - near.log_density
    one, other = _triangular(near), _triangular(far)
    offsets = rng.standard_normal((PARTICLES, rank))
    values = density(near.embed(one.spread(offsets)))
    for _ in range(MOVES):
        proposed = offsets + rng.standard_normal(offsets.shape) * rng.exponential(size=(PARTICLES, 1)) / np.sqrt(rank)
        found = density(near.embed(one.spread(proposed)))
        accepted = found - values > -rng.exponential(size=PARTICLES)
        offsets[accepted], values[accepted] = proposed[accepted], found[accepted]
    inside = values > -np.inf
    if not inside.any():
        return -np.inf
    gains = density(far.embed(other.spread(offsets[inside]))) - values[inside]
    low, middle, high = np.quantile(gains, [0.25, 0.5, 0.75], method="nearest")
    return (
        min(middle + high - low + STEADY, middle + 1)
        + (far.mode.log_mass - far.log_density)
        - (near.mode.log_mass - near.log_density)
    )


def _triangular(found: Slice) -> Mode:
    """The slice's normal approximation with the Cholesky factor, which makes slices of one shape correspond."""
    mode = found.mode
    if mode.cov_factor.ndim == 1:
        return mode
    upper = np.linalg.qr(mode.cov_factor.T).R
    return mode._replace(cov_factor=upper.T * np.sign(upper.diagonal()))


def _overflowed(tail: Tail) -> bool:
    """Whether overflow or rounding, and not the model, made the density zero where the tail ended."""
    density, (_, axis, side, _, start), last = tail.density, tail.suspect, tail.last
    if side * last.point[axis] > (np.log(FARTHEST) if tail.logarithmic else FARTHEST) or last.log_density > OVERFLOWING:
        return True
    # NaN after a plateau is rounding: log(1 - p) where p has reached 1.
    level = abs(density((start + last.point)[None] / 2)[0] - last.log_density) < 1
    return bool(level or np.ptp(tail.distances) > STOPS[-2]) and density.fails_at(tail.beyond[None])


def _is_beyond_a_cliff(tail: Tail) -> bool:
    """Whether the density drops to the tail by a jump, as it does where code adds a penalty for the impossible."""
    points = np.vstack([tail.anchor.point, tail.points])
    values = np.array([tail.anchor.log_density, *(found.log_density for found in tail.slices)])
    step = int(np.diff(values).argmin())
    ends, heights = points[step : step + 2], values[step : step + 2]
    for _ in range(BISECTIONS):
        if not CLIFF < heights[0] - heights[1] < np.inf:
            return False
        middle: Array = ends.mean(axis=0)
        (height,) = tail.density(middle[None])
        side = int(heights[0] - height > height - heights[1])
        ends[side], heights[side] = middle, height
    return True
