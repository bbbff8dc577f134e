"""The arguments of a likelihood's distributions as one flat vector: a function of the marked parameters alone."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import BOUND, Domain
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.batch import Path, by_point, leaves, with_argument
from mcmc_infer.distributions.numerics import keep
from mcmc_infer.model.jeffreys.expectation import refuse_irregular
from mcmc_infer.model.jeffreys.fisher import has_closed_form, information
from mcmc_infer.model.jeffreys.linear import fit_linear_form

# (n, scalars) marked values -> a batch of distributions for each data set, with NaN arguments where a call failed
Likelihood = Callable[[Array], Mapping[Any, Distribution]]
NODES_PER_EXPECTATION = 1000  # roughly; it sizes batches


class Block(NamedTuple):
    """One argument's place in the vector."""

    key: Any  # of the data set
    path: Path
    shape: tuple[int, ...]
    domain: Domain
    span: slice


class Sharing(NamedTuple):
    """How many observations share each element of an array that broadcasts to the data."""

    seen: Array  # whether any does
    root_count: Array | None  # None where no two do


class Arguments:
    """The vector's structure, found from `probes`: each a point, then that point with each scalar changed in turn.

    Only arguments that were seen to move are in the vector. `sources` gives, for each of its elements, the scalar
    that is passed directly to it, or -1. `indirect` marks the scalars that also reach an argument in some other way.
    `linear` is the vector as a linear function, where it seems to be one.
    """

    def __init__(self, likelihood: Likelihood, observed: Mapping[Any, Array], probes: Array) -> None:
        self._likelihood, self.calls = likelihood, 0
        self._shared: dict[tuple[Any, tuple[int, ...]], Sharing] = {}
        count, size = probes.shape[0] * probes.shape[1], probes.shape[2]
        batches = self._batches(probes.reshape(count, size))
        self._observed = {
            key: observed[key][..., 0] if one.event_axes else observed[key] for key, one in batches.items()
        }
        columns = {
            (key, path): (by_point(batch, holder, path[-1], count), holder.domains.get(path[-1], BOUND))
            for key, batch in batches.items()
            for path, holder in leaves(batch)
        }
        failed = np.all([np.isnan(column).reshape(count, -1).all(axis=1) for column, _ in columns.values()], axis=0)
        first = int(failed.argmin()) if batches else 0
        self._templates = dict(batches)
        self.blocks: list[Block] = []
        self.length = 0
        for (key, path), (column, domain) in columns.items():
            self._templates[key] = with_argument(self._templates[key], path, column[first : first + 1].copy())
            if ((column != column[first]) & ~np.isnan(column)).any():
                span = slice(self.length, self.length + column[0].size)
                self.blocks.append(Block(key, path, column.shape[1:], domain, span))
                self.length = span.stop
        self._moving = {key: [block.path for block in self.blocks if block.key == key] for key in batches}
        self._moving = {key: paths for key, paths in self._moving.items() if paths}
        for key, paths in self._moving.items():
            refuse_irregular(self._templates[key], paths)
        vectors = self._flatten(batches, count)
        self._fixed = vectors[first]
        vectors = vectors.reshape(*probes.shape[:2], self.length)
        self.sources, self.indirect = self._find_sources(probes, vectors)
        self.linear = fit_linear_form(probes, vectors) if self.indirect.any() else None

    @property
    def cost(self) -> int:
        """About how many numbers the information at one point takes, for each scalar."""
        total = self.length
        for key, paths in self._moving.items():
            template = self._templates[key]
            size = max(np.size(holder.arguments[path[-1]]) for path, holder in leaves(template))
            total += size * (1 if has_closed_form(template, paths) else NODES_PER_EXPECTATION)
        return total

    @property
    def has_closed_form(self) -> bool:
        return all(has_closed_form(self._templates[key], paths) for key, paths in self._moving.items())

    def call(self, points: Array) -> Array:
        """The vector at each point, from calls of the likelihood."""
        return self._flatten(self._batches(points), len(points))

    def recounted(self) -> Self:
        """A copy whose `calls` start from zero, so that threads do not share a count."""
        other = copy.copy(self)
        other.calls = 0
        return other

    def assume(self, points: Array) -> Array:
        """The vector without a call. Right only if no scalar is indirect."""
        return np.where(self.sources >= 0, points[:, self.sources], self._fixed)

    def information(self, vectors: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Each element's own root information, and a map from `(k, n, length)` changes to `(k, n, rows)`."""
        batches, count = dict(self._templates), len(vectors)
        valid = np.ones(count, dtype=bool)
        for block in self.blocks:
            value = vectors[:, block.span].reshape(count, *block.shape)
            batches[block.key] = with_argument(batches[block.key], block.path, value)
            allowed = keep(self._sharing(block.key, block.shape).seen, block.domain.holds(value), True)
            valid = valid & allowed.reshape(count, -1).all(axis=1)
        parts = {key: information(batches[key], paths) for key, paths in self._moving.items()}
        scales = np.empty_like(vectors)
        for block in self.blocks:
            scale = parts[block.key].scales[block.path]
            scale = np.broadcast_to(scale, np.broadcast_shapes(np.shape(scale), (count, *block.shape)))
            scale = self._weigh(block.key, scale, 1)
            shared = tuple(axis for axis, length in enumerate(block.shape, start=1) if length == 1)
            scales[:, block.span] = (scale.max(axis=shared) if shared else scale).reshape(count, -1)

        def whiten(changes: Array) -> Array:
            rows = []
            for key, part in parts.items():
                own = {
                    block.path: changes[..., block.span].reshape(len(changes), count, *block.shape)
                    for block in self.blocks
                    if block.key == key
                }
                rows += [self._weigh(key, row, 2).reshape(len(changes), count, -1) for row in part.whiten(own)]
            return keep(valid[:, None], np.concatenate(rows, axis=-1) if rows[1:] else rows[0], np.nan)

        return keep(valid[:, None], scales, 0.0), whiten

    def _batches(self, points: Array) -> Mapping[Any, Distribution]:
        self.calls += len(points)
        try:
            return self._likelihood(points)
        except FloatingPointError:  # every call failed
            return {}

    def _sharing(self, key: Any, shape: tuple[int, ...]) -> Sharing:
        if (key, shape) not in self._shared:
            observed = self._observed[key]
            axes = tuple(axis for axis in range(observed.ndim) if shape[axis] == 1)
            counts = np.asarray(observed.sum(axis=axes, keepdims=True))
            counts = counts.reshape(counts.shape + (1,) * (len(shape) - counts.ndim))
            self._shared[key, shape] = Sharing(counts > 0, np.sqrt(counts) if counts.max() > 1 else None)
        return self._shared[key, shape]

    def _weigh(self, key: Any, roots: Array, batch_axes: int) -> Array:
        seen, root_count = self._sharing(key, roots.shape[batch_axes:])
        return keep(seen, roots if root_count is None else roots * root_count, 0.0)

    def _flatten(self, batches: Mapping[Any, Distribution], count: int) -> Array:
        if not batches:
            return np.full((count, self.length), np.nan)
        columns = [np.empty((count, 0))]
        for block in self.blocks:
            batch = batches[block.key]
            column = by_point(batch, dict(leaves(batch))[block.path], block.path[-1], count)
            column = keep(self._sharing(block.key, block.shape).seen, column, 0.0)
            columns.append(column.reshape(count, math.prod(block.shape)))
        return np.concatenate(columns, axis=1)

    def _find_sources(self, probes: Array, vectors: Array) -> tuple[Array, Array]:
        size = probes.shape[2]
        sources, indirect = np.full(self.length, -1), np.ones(size, dtype=bool)
        for index in range(size):
            before, after = vectors[:, 0], vectors[:, index + 1]
            usable = np.isfinite(before).all(axis=1) & np.isfinite(after).all(axis=1)
            if usable.any():
                old, new = probes[usable, 0, index, None], probes[usable, index + 1, index, None]
                direct = ((before[usable] == old) & (after[usable] == new)).all(axis=0)
                sources[direct] = index
                indirect[index] = not direct.any() or (before[usable] != after[usable])[:, ~direct].any()
        return sources, indirect
