"""log √det I at a batch of points, where I = Σ Jᵀ F J."""

from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.differences import differentiate
from mcmc_infer.distributions import linalg
from mcmc_infer.distributions.numerics import EPSILON
from mcmc_infer.model.jeffreys.arguments import Arguments
from mcmc_infer.model.jeffreys.linear import LinearForm

TOLERANCE = 1e-8
WELL_CONDITIONED = 0.01  # the least fraction of a column that the others may leave unexplained
SQUARABLE = 0.003  # the least such fraction at which forming AᵀA loses no digit that matters
NUMBERS_AT_ONCE = 250_000  # few enough to stay in the cache


class Directions(NamedTuple):
    """The free scalars. A simplex's element moves against its `partner`, the last one; others have partner -1."""

    moved: Array
    partner: Array
    lower: Array  # of every scalar
    upper: Array


class Volume(NamedTuple):
    """log √det I at each point."""

    log_value: Array
    error: Array  # a rough bound; near 1 or above, the information cannot be told from zero
    pivots: Array  # (n, directions): the fraction of each that is not explained by those before it


def log_volume(arguments: Arguments, directions: Directions, points: Array) -> Volume:
    size = max(NUMBERS_AT_ONCE // (arguments.cost * len(directions.moved) + 1), 1)
    parts = [_volume(arguments, directions, points[start : start + size]) for start in range(0, len(points), size)]
    return Volume(*map(np.concatenate, zip(*parts, strict=True)))


def _volume(arguments: Arguments, directions: Directions, points: Array) -> Volume:
    indirect = arguments.indirect.any()
    base = arguments.call(points) if indirect else arguments.assume(points)

    def redo(chosen: Array, tolerance: Array) -> None:
        if chosen.any():
            better = _by_differences(arguments, directions, points[chosen], base[chosen], tolerance[chosen])
            for whole, part in zip(volume, better, strict=True):
                whole[chosen] = part

    usual = np.full(len(points), TOLERANCE)
    if arguments.linear is None or len(directions.moved) < points.shape[1]:
        volume = _by_differences(arguments, directions, points, base, usual)
    else:
        volume = _by_linear_form(arguments, arguments.linear, base)
        redo(~(arguments.linear.holds(points, base) & (volume.error < TOLERANCE)), usual)
    if indirect:
        # Nearly parallel columns magnify the error of the differences, so there they are taken again more finely.
        least = volume.pivots.min(axis=1)
        redo((least < WELL_CONDITIONED) & (volume.error > 10 * TOLERANCE), np.maximum(TOLERANCE * least, 1e-14))
    return volume


def _by_linear_form(arguments: Arguments, linear: LinearForm, base: Array) -> Volume:
    scales, whiten = arguments.information(base)
    jacobian = np.broadcast_to(linear.jacobian[:, None], (len(linear.jacobian), *base.shape))
    return _log_root_determinant(whiten(jacobian), linear.error(scales))


def _by_differences(
    arguments: Arguments, directions: Directions, points: Array, base: Array, tolerance: Array
) -> Volume:
    scales, whiten = arguments.information(base)
    sources = arguments.sources
    jacobian = np.empty((len(directions.moved), *base.shape))
    error = np.full(len(points), 4 * EPSILON)
    # A branch that the probes never took shows as an argument that is not the scalar expected there.
    unexpected = ((base != points[:, sources]) & (sources >= 0)).any(axis=1)
    for column, moved, partner in zip(jacobian, directions.moved, directions.partner, strict=True):
        column[:] = 1.0 * (sources == moved) - ((sources == partner) & (partner >= 0))
        indirect = arguments.indirect[moved] or (partner >= 0 and arguments.indirect[partner])
        rows = np.flatnonzero(unexpected | indirect)
        if len(rows):
            column[rows], found = _difference(
                arguments, directions, (moved, partner), points[rows], base[rows], scales[rows], tolerance[rows]
            )
            error[rows] = np.maximum(error[rows], np.minimum(found, 1))
    return _log_root_determinant(whiten(jacobian), error)


def _difference(
    arguments: Arguments,
    directions: Directions,
    pair: tuple[int, int],
    points: Array,
    base: Array,
    scales: Array,
    tolerance: Array,
) -> tuple[Array, Array]:
    moved, partner = pair

    def shifted(rows: Array, steps: Array) -> Array:
        others = points[rows]
        others[:, moved] += steps
        if partner >= 0:
            others[:, partner] -= steps
        return arguments.call(others)

    value = points[:, moved]
    above = points[:, partner] if partner >= 0 else directions.upper[moved] - value
    return differentiate(shifted, value, (value - directions.lower[moved], above), base, scales, tolerance)


def _log_root_determinant(columns: Array, error: Array) -> Volume:
    """√det(AᵀA) from the `(k, n, rows)` columns of A and their relative `error`."""
    columns = np.moveaxis(columns, 0, 1)
    gram = np.vecdot(columns[:, :, None], columns[:, None]) if columns.shape[1] <= 4 else columns @ columns.mT
    norms = np.sqrt(linalg.diagonal(gram))
    pivots = linalg.diagonal(linalg.cholesky(gram / norms[:, :, None] / norms[:, None])).copy()
    log_value = np.log(norms * pivots).sum(axis=1)
    ill_conditioned = ~((pivots > SQUARABLE) & (np.abs(np.log10(norms)) < 100)).all(axis=1)
    if ill_conditioned.any():
        log_value[ill_conditioned], pivots[ill_conditioned] = _by_householder(columns[ill_conditioned])
    return Volume(log_value, error / pivots.min(axis=1), pivots)


def _by_householder(columns: Array) -> tuple[Array, Array]:
    """log √det(AᵀA) and the pivots without forming AᵀA, which squares both the range and the condition number."""
    count, width, height = columns.shape
    failed = ~np.isfinite(columns).all(axis=(1, 2))
    largest = np.abs(columns).max(axis=2, keepdims=True)
    columns = np.nan_to_num(columns / largest)
    norms = np.linalg.norm(columns, axis=2, keepdims=True)
    pivots = np.zeros((count, width))
    if width == 1:
        pivots[:] = norms[:, 0] > 0
    else:
        # Householder's method keeps the digits of rows with tiny weights only if the heavy rows come first.
        columns = np.nan_to_num(columns / norms)
        order = np.argsort(-np.abs(columns).max(axis=1, keepdims=True), axis=2)
        factor = np.linalg.qr(np.take_along_axis(columns, order, axis=2).mT, mode="r")
        pivots[:, :height] = np.abs(np.diagonal(factor, axis1=1, axis2=2))
    log_value = (np.log(largest[..., 0]) + np.log(norms[..., 0]) + np.log(pivots)).sum(axis=1)
    return np.where(failed, np.nan, log_value), pivots
