"""Fisher information by numerical expectation, for truncated, censored and mixed families and SciPy's own."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mcmc_infer import special
from mcmc_infer.arrays import Array
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.batch import Path, leaves, with_argument
from mcmc_infer.distributions.compound import Censored, Mixture
from mcmc_infer.distributions.location_scale import LocationScale, LogNormal
from mcmc_infer.distributions.numerics import Variate
from mcmc_infer.distributions.restriction import quantile
from mcmc_infer.distributions.zeros import ZeroInflated
from mcmc_infer.errors import ModelError

EDGES = special.normal_levels(np.linspace(-7, 7, 21))
NODES, WEIGHTS = np.polynomial.legendre.leggauss(8)
MOST_TERMS = 2048
STEP = 1e-4
WEIGHT_STEP = 1e-7  # a mixture's weights must still sum to 1, nearly


def refuse_irregular(batch: Distribution, moving: Collection[Path]) -> None:
    """Raise where a family has no Fisher information that we can compute."""
    fix = "Give the parameters explicit priors, such as LogFlat() for a scale."
    for path, holder in leaves(batch):
        name = path[-1]
        if name in ("left", "right"):
            raise ModelError(
                "A Jeffreys prior averages over all possible data, and Censored with left= or right= does not say "
                "where other data would be cut off. Give each observation's limit with lower= or upper= instead."
            )
        if holder.ordered or ((holder.event_axes or holder.has_atoms) and holder is not batch):
            raise ModelError(f"A Jeffreys prior cannot be derived for ordered data or an inner {holder.family}. {fix}")
        if holder.event_axes and holder.family not in ("Dirichlet", "Multinomial", "MultivariateNormal"):
            raise ModelError(f"A Jeffreys prior cannot be derived for {holder.family}. {fix}")
        if path not in moving:
            continue
        if holder.argument_axes(name) and name != "weights" and (holder is not batch or holder.truncated):
            raise ModelError(f"A Jeffreys prior cannot be derived for an inner or truncated {holder.family}. {fix}")
        irregular = name in ("lower", "upper", "n")
        if not irregular:
            moved = with_argument(holder, (name,), holder.arguments[name] * 1.001 + 0.001)
            irregular = (np.abs(np.subtract(moved.support()[0], holder.support()[0])) > 0).any()
            irregular |= (np.abs(np.subtract(moved.support()[1], holder.support()[1])) > 0).any()
        if irregular:
            raise ModelError(
                f"There is no Jeffreys prior here: {name} of {holder.family} sets which data are possible, so the "
                f"Fisher information about it is not defined. {fix}"
            )


def expected_root(batch: Distribution, moving: Collection[Path]) -> list[dict[Path, Array]]:
    """The rows of R, from the scores at quadrature nodes or whole numbers along a new first axis."""
    holders = dict(leaves(batch))
    shapes = [np.shape(holder.arguments[path[-1]]) for path, holder in holders.items()]
    axes = [holder.argument_axes(path[-1]) for path, holder in holders.items()]
    layout = np.broadcast_shapes(*(shape[: len(shape) - own] for shape, own in zip(shapes, axes, strict=True)))
    outcomes, widths = (_whole_numbers if batch.discrete else _nodes)(batch, layout)
    outcome = Variate(outcomes)
    log_density = batch.log_density_at(outcome)
    masses = np.nan_to_num(np.exp(log_density) * widths, posinf=0.0)
    root_mass = np.sqrt(masses / masses.sum(axis=0))

    def score(path: Path, value: Array, direction: Array, step: Array) -> Array:
        up, down = (with_argument(batch, path, value + sign * direction).log_density_at(outcome) for sign in (1, -1))
        shown = np.isfinite(up - down) & (np.abs(up - down) > 1e-14 * (1 + np.abs(log_density)))
        return root_mass * np.where(shown, (up - down) / (2 * step), 0.0)

    columns: list[Array] = []
    spans: dict[Path, int | slice] = {}
    for path in moving:
        value = holders[path].arguments[path[-1]]
        if holders[path].argument_axes(path[-1]):
            spans[path] = slice(len(columns), len(columns) + value.shape[-1])
            step = WEIGHT_STEP * np.maximum(value if path[-1] == "weights" else np.ones(value.shape), 1e-300)
            columns += [score(path, value, step * unit, step @ unit) for unit in np.eye(value.shape[-1])]
        else:
            spans[path] = len(columns)
            step = (value + STEP * _unit(holders[path], path[-1])) - value
            columns.append(score(path, value, step, step))
    root: Any = np.linalg.qr(np.moveaxis(np.stack(columns, axis=-1), 0, -2), mode="r")
    return [{path: row[..., span] for path, span in spans.items()} for row in np.moveaxis(root, -2, 0)]


def _unit(holder: Distribution, name: str) -> Any:
    """A change of the argument that alters the distribution noticeably."""
    value = holder.arguments[name]
    if name in ("p", "psi"):
        return np.minimum(value, 1 - value)
    if name == "loc" or (name == "mu" and isinstance(holder, LocationScale)):
        return holder.sigma if isinstance(holder, LocationScale) else holder.arguments.get("scale", 1.0)
    if name in holder.domains and holder.domains[name].low < 0:
        return 1.0
    return np.where(value == 0, 1.0, np.abs(value))


def _quantiles(distribution: Distribution, levels: Array, layout: tuple[int, ...]) -> Array:
    """Along a new first axis. A mixture gives those of each component, so that a narrow one is not stepped over."""
    parts = []
    if isinstance(distribution, Censored) or (isinstance(distribution, ZeroInflated) and distribution.has_atoms):
        parts = [_quantiles(distribution.arguments["distribution"], levels, layout)]
    elif isinstance(distribution, Mixture):
        parts = [_quantiles(part, levels, layout) for part in distribution.components]
    if parts and not distribution.truncated:
        return np.clip(np.sort(np.concatenate(parts), axis=0), *distribution.support())
    column = levels.reshape(-1, *[1] * len(layout))
    if (
        isinstance(distribution, LocationScale)
        and not distribution.truncated
        and not isinstance(distribution, LogNormal)
    ):
        shapes = {name: value for name, value in distribution.arguments.items() if name in ("nu", "alpha")}
        standard = distribution.replace({**shapes, "mu": 0.0, "sigma": 1.0, "beta": 1.0}, distribution.shape)
        own = distribution.mu + distribution.sigma * quantile(standard, column + 0 * sum(shapes.values()))
    else:
        own = quantile(distribution, column + np.zeros(layout))
    parts.append(np.broadcast_to(own, (len(levels), *layout)))
    return np.clip(np.sort(np.concatenate(parts), axis=0), *distribution.support())


def _nodes(batch: Distribution, layout: tuple[int, ...]) -> tuple[Array, Array]:
    edges = _quantiles(batch, EDGES, layout)
    half, shape = np.diff(edges, axis=0) / 2, (-1, *[1] * edges.ndim)
    outcomes = (edges[:-1] + half * (1 + NODES.reshape(shape))).reshape(-1, *layout)
    widths = (half * WEIGHTS.reshape(shape)).reshape(-1, *layout)
    if not batch.has_atoms:
        return outcomes, widths
    places = [batch.arguments[side] for side in ("lower", "upper") if side in batch.arguments] or [0.0]
    atoms = np.array([np.broadcast_to(place, layout) for place in places])
    return np.concatenate([outcomes, atoms]), np.concatenate([widths, np.isfinite(atoms)])


def _whole_numbers(batch: Distribution, layout: tuple[int, ...]) -> tuple[Array, Array]:
    """Every likely outcome; past `MOST_TERMS`, the middles of blocks that widen towards the upper tail."""
    edges = _quantiles(batch, EDGES[[0, -1]], layout)
    # The outcomes next to a certain one carry all of its information.
    first = np.maximum(np.floor(edges[0]) - 1, batch.support()[0])
    span = np.nan_to_num(edges[-1] - first + 2, nan=1.0, posinf=1.0)
    index = np.arange(int(min(span.max(), MOST_TERMS)) + 1).reshape(-1, *[1] * len(layout))
    starts = np.round(np.minimum(index, span) + np.maximum(span - MOST_TERMS, 0) * (index / MOST_TERMS) ** 3)
    widths = np.diff(starts, axis=0)
    return first + np.round(starts[:-1] + (widths - 1) / 2), widths
