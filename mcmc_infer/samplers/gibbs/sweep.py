"""One sweep of Metropolis within Gibbs (Tierney 1994). All walkers make the same kind of move at once."""

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.model.space import LIKELIHOOD, total
from mcmc_infer.samplers.base import State
from mcmc_infer.target.target import Target

MOST_LISTED = 16  # values, up to which an integer may jump to any other
LEAPFROG_STEPS = (8, 32)


class Sweep:
    """Moves the walkers of `state` in place, with the likelihood raised to `power`."""

    def __init__(self, target: Target, state: State, rng: np.random.Generator, power: float = 1.0) -> None:
        self.target, self.state, self.rng = target, state, rng
        self.points, self.terms = state["points"], state["terms"]
        self.weights = np.where(np.arange(3) == LIKELIHOOD, power, 1.0)
        self.has_gradient = target.differentiate is not None and power == 1

    def run(self) -> Array:
        """Every kind of move. Returns `(moves, walkers)` acceptances, or NaN."""
        accepted = self.along_directions()
        self.exchange()
        return np.vstack([accepted, self.trajectory()[0]]) if self.has_gradient else accepted

    def along_directions(self) -> Array:
        """A step along each axis, then each other direction. Returns `(directions, walkers)` acceptances, or NaN."""
        rng, directions, integer = self.rng, self.state["directions"], self.target.integer
        shape = (len(directions), len(self.points))
        # An element's scale may depend on the integers, so steps vary widely, and some are as wide as the posterior.
        sizes = np.exp(self.state["log_steps"][:, None] + rng.standard_normal(shape))
        steps, accepted = (
            np.where(rng.random(shape) < 0.2, 1.0, sizes) * rng.standard_normal(shape),
            np.full(shape, np.nan),
        )
        share = np.ones(len(directions))
        if self.has_gradient:  # continuous steps then serve only the directions that a trajectory moves slowly along
            travel = np.exp(self.state["log_leapfrog"]) * np.mean(LEAPFROG_STEPS) * self.state["scales"][~integer]
            share = np.clip(np.square(directions[:, ~integer] / travel).sum(axis=1), 0.05, 1.0)
            share *= min(integer.sum() / max((~integer).sum(), 1), 1.0)
        moves_integers = np.count_nonzero(directions[:, integer], axis=1) > 0
        for at in np.flatnonzero(moves_integers | (rng.random(len(directions)) < share)).tolist():
            proposed = self.points + steps[at, :, None] * directions[at]
            if at < len(integer) and integer[at]:
                proposed[:, at] = self._other_integers(at, steps[at] * directions[at, at])
            elif moves_integers[at]:  # rounding at random keeps the proposal symmetric
                proposed[:, integer] = np.floor(proposed[:, integer] + rng.random((shape[1], integer.sum())))
            accepted[at] = self._attempt(proposed)
        return accepted

    def exchange(self, most: int | None = None) -> None:
        """Swap unequal pairs within each integer array, which keeps a total, or trades one predictor for its like."""
        rng, rows = self.rng, np.arange(len(self.points))
        for span in self.target.space.spans.values():
            length = (span.stop - span.start) * int(self.target.integer[span].all())
            for _ in range(length // 2)[:most]:
                proposed, one = self.points.copy(), rng.integers(length, size=len(rows))
                own = proposed[:, span]
                other = np.argmax(rng.random(own.shape) * (own != own[rows, one, None]), axis=1)
                own[rows, one], own[rows, other] = own[rows, other], own[rows, one]
                self._attempt(proposed)

    def trajectory(self) -> tuple[Array, Array]:
        """HMC (Duane et al. 1987) with the integers held. Returns the acceptances, and the gradients at the start."""
        rng, points = self.rng, self.points.copy()
        size = np.exp(self.state["log_leapfrog"]) * rng.uniform(0.5, 1.5, (len(points), 1)) * self.state["scales"]
        momentum = rng.standard_normal(points.shape)
        energy = 0.5 * np.square(momentum).sum(axis=1) - total(self.terms)
        terms, first = self.target.gradient(points)
        terms, kick, live = np.array(terms), size * first / 2, np.ones(len(points), dtype=bool)
        for _ in range(rng.integers(*LEAPFROG_STEPS)):
            momentum += kick
            points += size * momentum
            # These look alike from both ends of a trajectory, so stopping on them keeps it reversible.
            live &= np.isfinite(points).all(axis=1) & np.isfinite(total(terms))
            if not live.any():
                break
            rows = slice(None) if live.all() else live
            terms[rows], gradient = self.target.gradient(points[rows])
            kick[rows] = size[rows] * gradient / 2
            momentum += kick
        gain = energy - 0.5 * np.square(momentum).sum(axis=1) + total(terms)
        accepted = live & (gain > -rng.standard_exponential(len(points)))
        self.points[accepted], self.terms[accepted] = points[accepted], terms[accepted]
        return accepted, first

    def _other_integers(self, axis: int, steps: Array) -> Array:
        low, high = self.target.space.coordinates[axis].support[:2]
        if high - low >= MOST_LISTED:
            return self.points[:, axis] + np.sign(steps) * np.ceil(np.abs(steps))
        # It sometimes stays, or two equally likely values would alternate.
        jumps = self.rng.integers(1, int(max(high - low, 1)) + 1, len(steps)) * (self.rng.random(len(steps)) < 0.9)
        return low + (self.points[:, axis] - low + jumps) % (high - low + 1)

    def _attempt(self, proposed: Array) -> Array:
        """Metropolis' rule, for a symmetric proposal."""
        moved = (proposed != self.points).any(axis=1)
        return self._accept(proposed, moved, 0.0) | ~moved

    def _accept(self, proposed: Array, rows: Array, log_ratio: Array | float) -> Array:
        """Which of the chosen `rows` move to their proposals, whose Hastings ratio is given."""
        if not rows.any():
            return rows
        terms = self.terms.copy()
        terms[rows] = self.target.evaluate(proposed[rows])
        accepted = rows & ((terms - self.terms) @ self.weights + log_ratio > -self.rng.standard_exponential(len(rows)))
        np.copyto(self.points, proposed, where=accepted[:, None])
        np.copyto(self.terms, terms, where=accepted[:, None])
        return accepted
