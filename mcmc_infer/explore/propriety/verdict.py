"""Whether a tail diverges, and the error message that says so in the user's terms."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.propriety.density import ProbeDensity
from mcmc_infer.explore.propriety.tails import Tail
from mcmc_infer.support import element_names

# The slowest falls in log mass, for each unit of log distance, that count as decay. Towards a bound the library's
# own priors stay exact past the last float, so far slower ones can be sampled.
SLOWEST_TAIL = 0.02
SLOWEST_EDGE = 2e-4
NOISIEST = 0.1
SETTLED = 25.0  # the distance by which a tail no longer depends on the shape of the peak
OVERFLOWS = np.array([354.89, 372.57, 709.78, 745.13])  # where exp, or its square, leaves the floats
WIDEST_BOX = 1e80  # a boundary beyond this is put down to overflow
MOST_NAMED = 4


def diverges(tail: Tail) -> bool:
    """Whether the mass had not begun to fall over the last quarter of a tail that no true boundary ended."""
    distances, masses = tail.distances, tail.masses
    if tail.ending == "decay" or len(distances) < 3 or np.ptp(distances) < 1.5:
        return False
    if tail.ending == "rounding" and np.ptp(distances) > 12:
        # Near the limit a fall may be the optimiser's failure, the more so where it comes and goes.
        doubted = 8.0 if (np.diff(masses[distances > distances[-1] - 8]) > 3).any() else 3.5
        end = max(3, 1 + int(np.where(distances > distances[-1] - doubted, masses, -np.inf).argmax()))
        distances, masses = distances[:end], masses[:end]
    start = int(np.searchsorted(distances, distances[-1] - max(np.ptp(distances) / 4, 0.7))) - 1
    start = max(min(len(distances) - 3, start), 0)
    stretch = distances[-1] - distances[start]
    slope = (masses[-1] - masses[start]) / stretch
    # The error of the Laplace volumes shows as scatter about a smooth curve.
    settled = min(start, int(np.searchsorted(distances, SETTLED)))
    scatter = _scatter(distances[settled:], masses[settled:])
    noise = min(NOISIEST, (3 * scatter + 0.03) / stretch) if len(tail.anchor.point) > 1 else 0.0
    slowest = max(noise, SLOWEST_EDGE if tail.logarithmic else SLOWEST_TAIL)
    if not (slope > -slowest and masses[-1] - masses[-2] > -1 - slowest * (distances[-1] - distances[-2])):
        return False
    return tail.ending != "boundary" or _boundary_is_overflow(tail)


def _scatter(distances: Array, masses: Array) -> float:
    """The largest residual from a line or parabola."""
    powers = np.vander(distances - distances.mean(), 3 if len(distances) > 5 else 2)
    return float(np.abs(masses - powers @ np.linalg.lstsq(powers, masses)[0]).max())


def _boundary_is_overflow(tail: Tail) -> bool:
    """Whether overflow or rounding, and not the model, made the density zero where the tail ended."""
    density, axis, side, last = tail.density, tail.suspect.axis, tail.suspect.side, tail.points[-1]
    if side * last[axis] > (np.log(WIDEST_BOX) if density.logarithmic[axis] else WIDEST_BOX):
        return True
    if density.fails_at(tail.beyond):
        # NaN after a long plateau, or one as high as the peak, is rounding: log(1 - p) where p has reached 1.
        earlier, value = density(tail.points[-2:])
        rise = value - tail.anchor.log_density
        return bool(np.ptp(tail.distances) > 10 or rise > 100 or (abs(value - earlier) < 0.05 and rise > -10))
    points = np.tile(last, (2 * len(OVERFLOWS), 1))
    points[:, axis] = side * np.concatenate([OVERFLOWS - 0.02, OVERFLOWS + 0.02])
    before, beyond = np.split(density(points), 2)
    return not density.logarithmic[axis] and bool(((before > -np.inf) & (beyond == -np.inf)).any())


def explain(tail: Tail) -> str:
    """The error message: which parameter diverges, towards what, and a prior that would fix it."""
    density, widths, axis, side = tail.density, tail.first_widths, tail.suspect.axis, tail.suspect.side
    coordinates = density.target.space.coordinates
    label, bound = coordinates[axis].label, density.bounds[axis, int(side > 0)]
    here, earlier, last = _values(density, np.array([tail.anchor.point, *tail.points[[len(tail.points) // 2, -1]]]))
    moved = np.abs(tail.points[-1] - tail.points[len(tail.points) // 2])
    running = np.where(density.logarithmic, moved > 2, np.abs(last) > 5 * np.abs(earlier) + 30 * widths)
    running |= ~density.logarithmic & (np.abs(last) < 1e-3 * np.abs(earlier)) & (np.abs(earlier) < 0.01 * np.abs(here))
    others = [int(other) for other in np.flatnonzero(running) if other != axis]
    along = [f"{coordinates[other].label} = {last[other]:.3g}" for other in others[:MOST_NAMED]]
    if len(others) > MOST_NAMED:
        along.append(f"{len(others) - MOST_NAMED:,} more")
    reached = f"{label} = {last[axis]:.3g}" if not 0 < abs(bound) < np.inf else f"{abs(last[axis] - bound):.0e} from it"
    closing = density.logarithmic[axis] and side < 0 and not np.isfinite(density.bounds[axis]).any()
    end = "closes on the element before it" if closing else f"goes to {bound:g}"
    text = f"The posterior is improper: its mass does not fall off as {label} {end}. It was followed to {reached}"
    text += f", with {', '.join(along)}. " if along else ". "
    improper = [one for one in [axis, *others] if not density.proper[one]]
    if not improper or (np.isfinite(bound) and np.diff(tail.masses[-3:]).min() > 0.5):
        text += "The density grows without limit there, as it does when a model can fit the data exactly. "
        prior = _suggest_prior(density, axis, here[axis], side)
        return text + f"Give {label} a prior that vanishes at that end, such as {prior}."
    first, *rest = improper
    prior = _suggest_prior(density, first, 10 * (abs(here[first]) + widths[first] * (not density.logarithmic[first])))
    text += f"Give {coordinates[first].label} a proper prior in place of its present one, such as {prior}"
    if rest:
        text += "; so too " + ", ".join(coordinates[one].label for one in rest[:MOST_NAMED])
    return text + ". Choose the scale from what you know: the answer will depend on it."


def _values(density: ProbeDensity, points: Array) -> Array:
    """The element that each axis moves, in the user's own units, at each point."""
    columns: dict[str, Array] = {}
    for name, value in density.target.constrain(points).items():
        columns.update(zip(element_names(name, value.shape[1:]), value.reshape(len(points), -1).T, strict=True))
    return np.array([columns[coordinate.label] for coordinate in density.target.space.coordinates], dtype=np.float64).T


def _suggest_prior(density: ProbeDensity, axis: int, size: float, vanishing_side: int = 0) -> str:
    """A prior of about that `size` on the axis's range, which vanishes fast towards `vanishing_side` if given."""
    lower, upper = density.bounds[axis]
    size = 10.0 ** np.ceil(np.log10(abs(size))) if 1e-6 < abs(size) < 1e6 else 1.0  # else a climb had diverged
    if density.target.integer[axis]:
        low = lower if np.isfinite(lower) else -100 * size
        return f"mi.DiscreteUniform({low:.0f}, {upper if np.isfinite(upper) else max(low, 0) + 100 * size:.0f})"
    if (lower, upper) == (0, 1):
        return "mi.Beta(2, 2)"
    if np.isfinite(upper - lower):
        margin = 0.001 * (upper - lower) * bool(vanishing_side)
        return f"mi.Uniform({lower + margin:.15g}, {upper - margin:.15g})"
    if lower == 0 and vanishing_side:
        return f"mi.InverseGamma(2, scale={size:g})" if vanishing_side < 0 else f"mi.Uniform(0, {100 * size:g})"
    if lower == 0:
        return f"mi.HalfNormal({size:g})"
    if vanishing_side and not np.isfinite(density.bounds[axis]).any():
        return f"mi.Uniform({-10 * size:g}, {10 * size:g})"
    margin = 0.001 * size * bool(vanishing_side)
    if np.isfinite(lower):
        return f"mi.Normal({lower:.15g}, {size:g}, lower={lower + margin:.15g})"
    if np.isfinite(upper):
        return f"mi.Normal({upper:.15g}, {size:g}, upper={upper - margin:.15g})"
    return f"mi.Normal(0, {size:g})"
