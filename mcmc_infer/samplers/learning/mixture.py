"""A mixture of multivariate Student-t distributions.

Batches are `(n, d)`, but lie in memory axis by axis: NumPy is several times slower along rows of a few numbers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.weights import log_sum_exp

FEW_DIMENSIONS = 20  # up to which whitening by every component at once beats a loop
CACHED_ELEMENTS = 2**15
MAX_GROUP_DISTANCE = 1e6  # squared distance within which expanding a square loses no digit that matters


@dataclass(frozen=True)
class StudentMixture:
    weights: Array  # (k,)
    means: Array  # (k, d)
    factors: Array  # (k, d, d) square roots of the scale matrices
    degrees: Array  # (k,) of freedom

    @classmethod
    def blend(cls, parts: Sequence["StudentMixture"], shares: Sequence[float]) -> "StudentMixture":
        weights = np.concatenate([share * part.weights for part, share in zip(parts, shares, strict=True)])
        others = (np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)[1:])
        return cls(weights / weights.sum(), *others)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        component = np.searchsorted(np.cumsum(self.weights)[:-1], rng.random(count))
        degrees = self.degrees[component]
        offsets = rng.standard_normal((self.means.shape[1], count))
        offsets *= np.sqrt(degrees / np.maximum(rng.chisquare(degrees), 1e-100))
        return self._place(component, offsets)

    def log_density(self, points: Array) -> Array:
        terms = self.component_terms(self._sq_radii(points))
        return terms[0] if len(terms) == 1 else log_sum_exp(terms)

    def pcn_move(self, points: Array, step_size: Array, rng: np.random.Generator) -> Array:
        """Points proposed by a preconditioned Crank-Nicolson (pCN) move, which is reversible for this mixture.

        This is pCN (Cotter, Roberts, Stuart and White 2013) in its Student-t form (Grumitt, Karamanis and Seljak 2024),
        within a component drawn by its responsibility for the point. At a step size of 1 the new offset from that
        component's mean keeps only the scale of the old one.
        """
        count, dimension = points.shape
        offsets = self.standardise(points)
        sq_radii = squared_lengths(offsets)
        component = (self.component_terms(sq_radii) + rng.gumbel(size=sq_radii.shape)).argmax(axis=0)
        rows, degrees = np.arange(count), self.degrees[component]
        spread = step_size * np.sqrt((degrees + sq_radii[component, rows]) / rng.chisquare(degrees + dimension))
        noise = rng.standard_normal((dimension, count))
        return self._place(component, np.sqrt(1 - step_size**2) * offsets[component, :, rows].T + spread * noise)

    def components_at(self, points: Array) -> "StudentMixture":
        """Equal components on `points`, each shaped like the most responsible one, and wider if far from it."""
        sq_radii = squared_lengths(self.standardise(points))
        parents = self.component_terms(sq_radii).argmax(axis=0)
        distances = np.sqrt(sq_radii[parents, np.arange(len(points))])
        widening = np.clip(distances / (6 + 2 * np.sqrt(points.shape[1])), 1, 1e100)
        factors = self.factors[parents] * widening[:, None, None]
        return StudentMixture(np.full(len(points), 1 / len(points)), points, factors, self.degrees[parents])

    def merged(self) -> "StudentMixture":
        """One component with the mean and spread of the whole mixture."""
        centre = self.weights @ self.means
        spans = np.concatenate([self.factors, (self.means - centre)[:, :, None]], axis=2)
        stacked = np.concatenate(spans * np.sqrt(self.weights)[:, None, None], axis=1)
        factor = np.transpose(np.linalg.qr(stacked.T, mode="r"))
        return StudentMixture(np.ones(1), centre[None], factor[None], self.degrees[:1])

    def standardise(self, points: Array) -> Array:
        """`(k, d, n)` offsets from each component's mean, whitened by its factor."""
        return self._inverses @ (np.ascontiguousarray(points.T) - self.means[:, :, None])

    def component_terms(self, sq_radii: Array) -> Array:
        """Log weight times density of each component, from `(k, n)` squared distances."""
        degrees = self.degrees[:, None]
        return self._log_constants - (degrees + self.means.shape[1]) / 2 * np.log(1 + sq_radii / degrees)

    def _sq_radii(self, points: Array) -> Array:
        """`(k, n)` squared Mahalanobis distances. Components with equal factors share the work of whitening."""
        if points.shape[1] <= FEW_DIMENSIONS:
            size = max(CACHED_ELEMENTS // self.means.size, 256)
            chunks = (points[at : at + size] for at in range(0, len(points) or 1, size))
            return np.concatenate([squared_lengths(self.standardise(chunk)) for chunk in chunks], axis=1)
        sq_radii = np.empty((len(self.weights), len(points)))
        for group, centres in self._groups:
            offsets = self._inverses[group[0]] @ (points - self.means[group[0]]).T
            sq_radii[group] = squared_lengths(offsets) - 2 * centres.T @ offsets + squared_lengths(centres)[:, None]
        return np.abs(sq_radii)

    @cached_property
    def _groups(self) -> list[tuple[Array, Array]]:
        """The indices of nearby components with equal factors, and their means whitened by the first."""
        groups, left = [], np.arange(len(self.weights))
        while len(left):
            centres = self._inverses[left[0]] @ (self.means[left] - self.means[left[0]]).T
            group = (self.factors[left] == self.factors[left[0]]).all(axis=(1, 2))
            group &= squared_lengths(centres) < MAX_GROUP_DISTANCE
            group[0] = True
            groups.append((left[group], centres[:, group]))
            left = left[~group]
        return groups

    def _place(self, component: Array, offsets: Array) -> Array:
        """The points at `(d, n)` offsets from their components."""
        if len(self.weights) == 1:
            return (self.means.T + self.factors[0] @ offsets).T
        # Most belong to the heaviest, and placing all there costs less than picking them out.
        heaviest = int(self.weights.argmax())
        points = self.means[heaviest, :, None] + self.factors[heaviest] @ offsets
        for index in np.flatnonzero(np.bincount(component, minlength=1)):
            if index != heaviest:
                chosen = np.flatnonzero(component == index)
                points[:, chosen] = self.means[index, :, None] + self.factors[index] @ offsets[:, chosen]
        return points.T

    @cached_property
    def _inverses(self) -> Array:
        rows = np.abs(self.factors).max(axis=2)[:, :, None]  # axes may differ in scale by more than a float's digits
        return np.linalg.inv(self.factors / rows) / rows.mT

    @cached_property
    def _log_constants(self) -> Array:
        constants = [_log_student_constant(degrees, self.means.shape[1]) for degrees in self.degrees.tolist()]
        return (np.log(self.weights) - self.log_volumes + constants)[:, None]

    @cached_property
    def log_volumes(self) -> Array:
        rows = np.abs(self.factors).max(axis=2)
        return np.linalg.slogdet(self.factors / rows[:, :, None])[1] + np.log(rows).sum(axis=1)


def conditioned(factors: Array) -> Array:
    """The `(k, d, d)` factors, with their singular values raised where they could not otherwise be inverted."""
    rows = np.abs(factors).max(axis=2)[:, :, None] + 1e-300
    left, widths, _ = np.linalg.svd(factors / rows)
    return factors if widths.min() > 1e-13 else rows * left * np.maximum(widths, 1e-13)[:, None]


def squared_lengths(offsets: Array) -> Array:
    """The squared length of each column."""
    return np.einsum("...in,...in->...n", offsets, offsets)


def log_student(sq_radii: Array, degrees: float, dimension: int) -> Array:
    """The log density of a standard multivariate t, from squared distances."""
    return _log_student_constant(degrees, dimension) - (degrees + dimension) / 2 * np.log(1 + sq_radii / degrees)


def _log_student_constant(degrees: float, dimension: int) -> float:
    gammas = math.lgamma((degrees + dimension) / 2) - math.lgamma(degrees / 2)
    return gammas - dimension / 2 * math.log(math.pi * degrees)
