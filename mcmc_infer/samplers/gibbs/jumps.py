"""Moves of the integers that carry the continuous parameters along: the automatic reversible jump of Green (2003).

The continuous parameters keep their place within a normal approximation given the integers. Where that is exact, as in
a linear regression, the integers move as if the rest were integrated out.
"""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import total
from mcmc_infer.samplers.base import State
from mcmc_infer.samplers.gibbs.sweep import Sweep
from mcmc_infer.target.target import Target

MOST_CONTINUOUS = 64  # each costs a gradient for each Hessian
MOST_JUMPS = 12  # of each kind, in a sweep
NEWTON_STEPS, HALVINGS = 6, 6
SETTLED = 0.25  # the squared length of a Newton step, in sds, at which the peak counts as found
DIFFERENCE_STEP = 1e-4  # sds
NUMBERS_KEPT = 2**22


class Approximations:
    """Laplace approximations given the integers. Each is sought from one point, so it depends on the integers alone."""

    def __init__(self, target: Target, state: State) -> None:
        self.target, self.free = target, np.flatnonzero(~target.integer)
        self.origin, self.scales = state["origin"][self.free], state["scales"][self.free]
        self.known: dict[bytes, Array] = {}

    def at(self, points: Array) -> tuple[Array, Array, Array]:
        """The means, factors of the covariances, and their log determinants. They are NaN where none was found."""
        size = len(self.free)
        if len(self.known) * size * size > NUMBERS_KEPT:
            self.known.clear()
        keys = [row.tobytes() for row in points[:, self.target.integer] + 0.0]
        if new := {key: row for row, key in enumerate(keys) if key not in self.known}:
            self.known.update(zip(new, self._fit(points[list(new.values())]), strict=True))
        found = np.array([self.known[key] for key in keys])
        return found[:, :size], found[:, size:-1].reshape(-1, size, size), found[:, -1]

    def _fit(self, points: Array) -> Array:
        """Newton's method. Each row holds the three parts of one approximation."""
        free, size = self.free, len(self.free)
        points[:, free] = self.origin
        heights, gradients = self._gradient(points)
        found, rows = np.full((len(points), size * (size + 1) + 1), np.nan), np.flatnonzero(np.isfinite(heights))
        for _ in range(NEWTON_STEPS):
            if not len(rows):
                break
            factors, log_volumes = self._factors(points[rows], gradients[rows])
            steps = _times(factors, _times(factors.mT, gradients[rows]))
            waiting = np.flatnonzero(np.isfinite(steps).all(axis=1))
            for halving in range(HALVINGS):
                if not len(waiting):
                    break
                tried = points[rows[waiting]]
                tried[:, free] += steps[waiting] / 2**halving
                height, gradient = self._gradient(tried)
                better = height > heights[rows[waiting]] - SETTLED
                at, waiting = rows[waiting[better]], waiting[~better]
                points[at], heights[at], gradients[at] = tried[better], height[better], gradient[better]
            found[rows] = np.column_stack([points[rows][:, free], factors.reshape(len(rows), -1), log_volumes])
            rows = rows[np.square(_times(factors.mT, gradients[rows])).sum(axis=1) > SETTLED]
        return found

    def _factors(self, points: Array, gradients: Array) -> tuple[Array, Array]:
        """From the symmetric root of the Hessian, which changes little from one setting of the integers to the next."""
        size, near = len(self.free), np.repeat(points[:, None], len(self.free), axis=1)
        near[:, np.arange(size), self.free] += DIFFERENCE_STEP * self.scales
        around = self._gradient(near.reshape(-1, points.shape[1]))[1].reshape(-1, size, size)
        hessians = (around - gradients[:, None]) * self.scales / DIFFERENCE_STEP
        values, vectors = np.linalg.eigh(np.nan_to_num((hessians + hessians.mT) / 2, posinf=0, neginf=0))
        widths = np.clip(np.abs(values), 1e-10, 1e10) ** -0.5
        return self.scales[:, None] * (vectors * widths[:, None]) @ vectors.mT, np.log(widths).sum(axis=1)

    def _gradient(self, points: Array) -> tuple[Array, Array]:
        terms, gradients = self.target.gradient(points)
        return total(terms), gradients[:, self.free]


class JumpSweep(Sweep):
    """A sweep by jumps. A walker stays still if its integers have no approximation."""

    def __init__(self, approximations: Approximations, state: State, rng: np.random.Generator) -> None:
        super().__init__(approximations.target, state, rng)
        self.approximations, self.free = approximations, approximations.free

    def run(self) -> Array:
        """Propose from each walker's approximation, then jump. Returns the acceptances, with that proposal's first."""
        rng, integers = self.rng, np.flatnonzero(self.target.integer)
        means, factors, self.log_volumes = self.approximations.at(self.points)
        self.live = np.isfinite(self.log_volumes) & np.isfinite(factors).all(axis=(1, 2))
        factors[~self.live] = np.eye(len(self.free))
        self.standard = np.linalg.solve(factors, (self.points[:, self.free] - means)[..., None])[..., 0]
        fresh, proposed = rng.standard_normal(means.shape), self.points.copy()
        proposed[:, self.free] = means + _times(factors, fresh)
        log_ratio = (np.square(fresh) - np.square(self.standard)).sum(axis=1) / 2
        accepted = [self._accept(proposed, self.live, log_ratio)]
        self.standard[accepted[0]] = fresh[accepted[0]]
        for axis in rng.permutation(integers)[:MOST_JUMPS].tolist():
            proposed, steps = self.points.copy(), rng.standard_normal(len(fresh)) * self.state["directions"][axis, axis]
            proposed[:, axis] = self._other_integers(axis, steps)
            accepted.append(self._attempt(proposed))
        self.exchange(MOST_JUMPS)
        return np.array(accepted)

    def _attempt(self, proposed: Array) -> Array:
        means, factors, log_volumes = self.approximations.at(proposed)
        moved = (proposed != self.points).any(axis=1)
        proposed[:, self.free] = means + _times(factors, self.standard)
        rows = moved & self.live & np.isfinite(proposed).all(axis=1)
        accepted = self._accept(proposed, rows, log_volumes - self.log_volumes)
        self.log_volumes[accepted] = log_volumes[accepted]
        return accepted


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]
