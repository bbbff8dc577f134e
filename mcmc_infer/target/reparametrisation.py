"""The parametrisation that suits a posterior: partial centring for hierarchies, and where each circle is cut."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.centring import Centred, CentredJointly, PartlyCentred, fit_matrix_sites, fit_sites
from mcmc_infer.model.parameters import Parameter
from mcmc_infer.model.space import LIKELIHOOD, Parametrisation, total
from mcmc_infer.model.transforms import Wrapped
from mcmc_infer.target.target import Target

STEP = 0.2  # in conditional standard deviations
SITE_WEIGHTS = (30, 3, *0.5 ** np.arange(6), 0)
MOST_ONE_BY_ONE = 200  # elements, where a gradient can measure them all at once


def reparametrise(target: Target, points: Array) -> tuple[Target, Array]:
    """The target in coordinates that suit the posterior near `points`, best first, and those points in them."""
    values = target.constrain(points)
    with np.errstate(all="ignore"):
        # A small step in one element's value can be a huge one in its correlated prior, and must still be evaluated.
        suited = target.reparametrised(_fit_parametrisation(replace(target, confined=False), points))
    target.ledger.failed_points.clear()  # they were in the old coordinates
    target.ledger.infinite_points.clear()
    return suited, suited.unconstrain(values)


def _fit_parametrisation(target: Target, points: Array) -> Parametrisation:
    space: Any = target.space
    parametrisation, point = target.parametrisation, points[:1]
    tuned, here = dict(parametrisation), target.evaluate(point)
    for parameter, prior, mapped in space.unfold(point, parametrisation):
        transform, name = parameter.transform, parameter.name
        probe = _Probe(target, point, here, space.spans[name])
        if isinstance(transform, Wrapped):
            tuned[name] = transform.centre_on(transform.wrap(space.free(parameter, points)))
        elif isinstance(transform, Centred) and name in tuned:
            tuned[name] = _scalar_sites(transform, prior, space.free(parameter, point), tuned[name], probe)
        elif isinstance(transform, CentredJointly):
            fit = _element_sites if len(tuned[name]) == 2 else _matrix_sites
            tuned[name] = fit(transform, prior, mapped.value, tuned[name], probe)
    return tuned


def refit_to_draws(target: Target, draws: Array) -> tuple[Target, Callable[[Array], Array]]:
    """The target with the sites that its `(n, d)` draws favour, and the map of points to its coordinates.

    A site measures one element with the others held, and overstates the data where elements act together, as the steps
    of a random walk do. So sites fitted at the draws' mean are tried at several weights, beside the present ones. The
    choice brings each parameter's coordinates nearest to a normal in KL divergence.
    """
    space, values, suited = target.space, target.constrain(draws), dict(target.parametrisation)
    fitted = reparametrise(target, draws.mean(axis=0)[None])[0].parametrisation
    scalars = [draws[:, space.spans[parameter.name]] for parameter in space.parameters if parameter.size == 1]
    basis = np.linalg.qr(np.hstack([np.ones((len(draws), 1)), *scalars[: len(draws) // 2]]))[0]

    def divergence(parameter: Parameter, prior: Any, sites: Array) -> float:
        """Up to a constant, from the best normal whose mean is linear in the scalar parameters."""
        free = parameter.transform.inverse(prior, values[parameter.name], sites)
        table, jacobian = free.reshape(len(draws), -1), parameter.transform.forward(prior, free, sites).jacobian
        spread = (table - basis @ (basis.T @ table)).std(axis=0)
        return np.nan_to_num(np.log(spread).sum() + np.mean(jacobian), nan=np.inf, neginf=np.inf)

    moved = np.zeros(target.dimension, dtype=bool)
    for parameter in space.parameters:
        if isinstance(parameter.transform, PartlyCentred) and (name := parameter.name) in suited:
            weakened = [np.concatenate([weight * fitted[name][:-1], fitted[name][-1:]]) for weight in SITE_WEIGHTS]
            score = partial(divergence, parameter, parameter.prior_at(values))
            best = min([suited[name], *weakened], key=score) if parameter.size > 1 else fitted[name]
            suited[name], moved[space.spans[name]] = best, best is not suited[name]
    refitted = target.reparametrised(suited) if moved.any() else target
    return refitted, lambda points: np.where(moved, refitted.unconstrain(target.constrain(points)), points)


class _Probe(NamedTuple):
    """Measures how the terms, which are `here` at the `point`, change with the coordinates in `span`."""

    target: Target
    point: Array
    here: Array
    span: slice

    def each(self, count: int, move: Callable[[Array], Array]) -> Array:
        """The `(count, 3)` changes at the coordinates that `move` makes of each one-hot row."""
        parts, chunk = [], self.target.space.chunk
        for start in range(0, count, chunk):
            one_hot = np.eye(min(chunk, count - start), count, start)
            points = np.repeat(self.point, len(one_hot), axis=0)
            points[:, self.span] = move(one_hot).reshape(len(one_hot), -1)
            parts.append(self.target.evaluate(points) - self.here)
        return np.concatenate(parts)

    def by_group(self, shifts: Array) -> Array:
        """The change in the total as each group of coordinates in turn moves down, and up, by its row of `shifts`."""
        if self.target.differentiate and shifts.size > MOST_ONE_BY_ONE and (found := self._at_once(shifts)) is not None:
            return found
        free = self.point[0, self.span].reshape(shifts.shape)
        below = self.each(len(free), lambda rows: free - shifts * rows[..., None])
        above = self.each(len(free), lambda rows: free + shifts * rows[..., None])
        return np.array([total(below), total(above)])

    def _at_once(self, shifts: Array) -> Array | None:
        """The same from gradients, or None if the groups are entangled.

        All move together, each in a random direction. Other groups' moves then cancel in the mean of several trials.
        """
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (16, len(shifts)))
        points = np.repeat(self.point, 1 + len(signs), axis=0)
        points[1:, self.span] += (signs[..., None] * shifts).reshape(len(signs), -1)
        rises = np.sum(self.target.gradient(points)[1][:, self.span].reshape(-1, *shifts.shape) * shifts, axis=-1)
        bends = (rises[1:] - rises[0]) * signs / 2
        if not np.median(bends.std(axis=0) / np.abs(bends.mean(axis=0))) < 1:
            return None
        return bends.mean(axis=0) + np.array([[-1], [1]]) * rises[0]


def _scalar_sites(transform: Any, prior: Any, free: Array, sites: Array, probe: _Probe) -> Array:
    """Children keep their coordinates and so follow, which passes their own sites up the hierarchy."""
    totals = probe.by_group(np.full((free.size, 1), STEP)).reshape(2, *transform.free_shape)
    position, _, width = transform.place(prior, free, sites)
    shifted = (transform.elementwise(prior, free + step, sites) for step in (-STEP, 0, STEP))
    below, own, above = ((mapped.prior + mapped.jacobian)[0] for mapped in shifted)
    return fit_sites(position[0], (STEP * width + 0 * position)[0], totals[0] - below + own, totals[1] - above + own)


def _steps(transform: Any, prior: Any, value: Array, sites: Array) -> Array:
    return STEP / np.sqrt(transform.widths(prior) ** -2.0 + np.sum(sites[:-1] ** 2, axis=0) + 0 * value)[0]


def _element_sites(transform: Any, prior: Any, value: Array, sites: Array, probe: _Probe) -> Array:
    def changes(shift: Array) -> Array:
        found = probe.each(
            shift.size, lambda rows: transform.inverse(prior, value + shift * rows.reshape(-1, *shift.shape), sites)
        )
        return found[:, LIKELIHOOD].reshape(shift.shape)

    step = _steps(transform, prior, value, sites)
    return fit_sites(value[0], step, changes(-step), changes(step))


def _matrix_sites(transform: Any, prior: Any, value: Array, sites: Array, probe: _Probe) -> Array:
    step, free, axes = (
        _steps(transform, prior, value, sites),
        transform.inverse(prior, value, sites),
        np.eye(len(sites) - 1),
    )

    def changes(direction: Array) -> Array:
        shift = transform.inverse(prior, value + step * direction, sites) - free
        below, own, above = (transform.by_vector(prior, free + sign * shift, sites).prior[0] for sign in (-1, 0, 1))
        return probe.by_group(shift.reshape(-1, len(axes))).reshape(2, *own.shape) - np.array([below, above]) + own

    below, above = np.stack([changes(axis) for axis in axes], axis=-1)
    curvature = -(below + above)[..., None] * axes
    for row, column in zip(*np.tril_indices(len(axes), -1), strict=True):
        both = (
            -changes(axes[row] + axes[column]).sum(axis=0) - curvature[..., row, row] - curvature[..., column, column]
        )
        curvature[..., row, column] = curvature[..., column, row] = both / 2
    return fit_matrix_sites(value[0], step, (above - below) / 2, curvature)
