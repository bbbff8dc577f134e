"""The message of a refusal, in the user's terms."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.explore.propriety.density import ProbeDensity
from mcmc_infer.explore.propriety.tails import Tail
from mcmc_infer.optimize.maximum import OVERFLOWING

MOST_NAMED = 4
WIDE = 10.0  # a factor that makes one size much larger than another
MARGIN = 0.001  # of a range, by which a suggested prior stops short of a pole


def explain(tail: Tail) -> str:
    """Which parameter diverges, towards what, and a prior that would fix it."""
    density, widths, (_, axis, side, _, start) = tail.density, tail.first_widths, tail.suspect
    labels = [coordinate.label for coordinate in density.target.space.coordinates]
    label, bound = labels[axis], density.bounds[axis, int(side > 0)]
    here, last = _values(density, np.array([tail.anchor.point, tail.last.point]))
    others = np.flatnonzero(tail.escaping() | (start != tail.anchor.point)).tolist()
    along = [f"{labels[other]} = {last[other]:.3g}" for other in others[:MOST_NAMED]]
    if len(others) > MOST_NAMED:
        along.append(f"{len(others) - MOST_NAMED:,} more")
    reached = f"{label} = {last[axis]:.3g}" if not 0 < abs(bound) < np.inf else f"{abs(last[axis] - bound):.0e} from it"
    closing = density.logarithmic[axis] and side < 0 and not np.isfinite(density.bounds[axis]).any()
    end = "closes on the element before it" if closing else f"goes to {bound:.15g}"
    text = f"The posterior is improper: its mass does not fall off as {label} {end}. It was followed to {reached}"
    text += f", with {', '.join(along)}. " if along else ". "
    if tail.last.log_density > OVERFLOWING:
        return text + "Its log density grows without limit. Check its sign: a chi-square enters as -chi2 / 2."
    improper = [one for one in [axis, *others] if not density.proper[one]]
    if not improper or (np.isfinite(bound) and np.diff(tail.masses)[-2:].min() > 0.5):
        text += "The density grows without limit there, as it does when a model can fit some of the data exactly. "
        prior = _suggest_prior(density, axis, here[axis], side)
        return text + f"Give {label} a prior that vanishes at that end, such as {prior}."
    first, *rest = improper
    prior = _suggest_prior(density, first, WIDE * (abs(here[first]) + widths[first] * (not density.logarithmic[first])))
    text += f"Give {labels[first]} a proper prior in place of its present one, such as {prior}"
    if rest:
        text += "; so too " + ", ".join(labels[one] for one in rest[:MOST_NAMED])
    return text + ". Choose the scale from what you know: the answer will depend on it."


def _values(density: ProbeDensity, points: Array) -> Array:
    """The element that each axis moves, in the user's own units, at each point."""
    columns: dict[str, Array] = {}
    for name, value in density.target.constrain(points).items():
        labels = density.target.space.coords.elements(name, value.shape[1:])
        columns.update(zip(labels, value.reshape(len(points), -1).T, strict=True))
    return np.array([columns[coordinate.label] for coordinate in density.target.space.coordinates], dtype=np.float64).T


def _suggest_prior(density: ProbeDensity, axis: int, size: float, vanishing_side: int = 0) -> str:
    """A prior of about that `size` on the axis's range, which vanishes fast towards `vanishing_side` if given."""
    lower, upper = density.bounds[axis]
    size = WIDE ** np.ceil(np.log10(abs(size))) if abs(np.log10(abs(size))) < 6 else 1.0  # else a climb had diverged
    space = density.target.space
    if (example := space.model.parameters[space.coordinates[axis].parameter].example).event_axes == 2:
        rows = example.event_shape()[0]
        return f"mi.InverseWishart({rows + 2}, {size:g} * np.eye({rows})) for the whole matrix"
    if density.target.integer[axis]:
        low = lower if np.isfinite(lower) else -(WIDE**2) * size
        return f"mi.DiscreteUniform({low:.0f}, {upper if np.isfinite(upper) else max(low, 0) + WIDE**2 * size:.0f})"
    if (lower, upper) == (0, 1) and not vanishing_side:
        return "mi.Beta(2, 2)"
    if np.isfinite(upper - lower):
        margin = MARGIN * (upper - lower) * bool(vanishing_side)
        return f"mi.Uniform({lower + margin:.15g}, {upper - margin:.15g})"
    if lower == 0 and vanishing_side:
        return f"mi.InverseGamma(2, scale={size:g})" if vanishing_side < 0 else f"mi.Uniform(0, {WIDE**2 * size:g})"
    if lower == 0:
        return f"mi.HalfNormal({size:g})"
    if vanishing_side and not np.isfinite(density.bounds[axis]).any():
        return f"mi.Uniform({-WIDE * size:g}, {WIDE * size:g})"
    margin = MARGIN * size * bool(vanishing_side)
    if np.isfinite(lower):
        return f"mi.Normal({lower:.15g}, {size:g}, lower={lower + margin:.15g})"
    if np.isfinite(upper):
        return f"mi.Normal({upper:.15g}, {size:g}, upper={upper - margin:.15g})"
    return f"mi.Normal(0, {size:g})"
