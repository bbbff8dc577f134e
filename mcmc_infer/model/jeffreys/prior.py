"""The joint prior √det I of the parameters marked `Jeffreys()`, derived from the model's own likelihood."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, from_columns, to_columns
from mcmc_infer.distributions.arguments import ArgumentError
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.improper import Jeffreys
from mcmc_infer.distributions.numerics import HUGE
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import any_traced
from mcmc_infer.model.jeffreys.arguments import Arguments
from mcmc_infer.model.jeffreys.volume import Directions, log_volume
from mcmc_infer.model.likelihood import Observations
from mcmc_infer.model.parts import ModelParts
from mcmc_infer.model.space import Values

MOST_SCALARS = 500
CHECKED_POINTS = 8
NARROW_PROBES = 3
CLEAR_PIVOT = 1e-3
TRUSTED_ERROR = 0.01  # of log √det I, above which the information cannot be told from zero
COUPLING = 2e-3  # the change of log √det I that shows a dependence on other parameters


class JeffreysPrior:
    """`bounds` maps each marked name to `(lower, upper)`, and `simplex` holds the names that sum to 1.

    `matrices` holds the size of each covariance or precision matrix, whose free scalars are its lower triangle.

    The unmarked parameters are held at one fixed point. That drops their factor of √det I, and `check` makes sure
    that it is a factor.
    """

    def __init__(self, model: ModelParts) -> None:
        marked = {name: prior for name, prior in model.priors.items() if isinstance(prior, Jeffreys)}
        if not isinstance(model.likelihood, Observations):
            raise ModelError(
                f"The Jeffreys prior of {', '.join(marked)} averages over all the data that could have been seen, so "
                "it needs likelihood=, a function that returns a distribution, and data=. With a log likelihood, "
                "write the prior's formula as a Density."
            )
        self._model, self._shapes = model, {name: model.shapes[name] for name in marked}
        self._others = {name: value[0] for name, value in model.examples.items() if name not in marked}
        self._labels = [label for name, shape in self._shapes.items() for label in model.coords.elements(name, shape)]
        if len(self._labels) > MOST_SCALARS:
            raise ModelError(
                f"A joint Jeffreys prior takes {MOST_SCALARS} scalars at most, not {len(self._labels)}. Its cost grows "
                "as their cube, and in so many dimensions it is far from vague. Use a hierarchical or a proper prior."
            )
        self._indices = from_columns(np.arange(len(self._labels))[None], self._shapes)
        lower, upper = np.hstack(
            [[np.broadcast_to(end, self._shapes[name]).ravel() for end in marked[name].support()] for name in marked],
            dtype=float,
        )
        self._directions = Directions(np.arange(len(lower)), np.full(len(lower), -1), lower, upper)
        self.simplex, self.matrices = set[str](), dict[str, int]()
        self._adopt_domains(self._arguments_at(self._others, self._probes(wide=False)))
        ends = from_columns(np.array([self._directions.lower, self._directions.upper]), self._shapes)
        self.bounds = {name: (_simplest(low), _simplest(high)) for name, (low, high) in ends.items()}
        self._probed = np.concatenate([self._probes(wide=False), self._probes(wide=True)])
        self._arguments = self._arguments_at(self._others, self._probed)
        if not self._arguments.blocks:
            self._refuse_failure(model.likelihood)
            self._refuse_zero(np.zeros((1, 1)))

    def log_density(self, values: Values) -> tuple[Array, int]:
        """log √det I at a batch of values inside the bounds, and the number of likelihood calls that it took."""
        arguments = self._arguments.recounted()
        with np.errstate(all="ignore"):
            return log_volume(arguments, self._directions, to_columns(values, self._shapes)).log_value, arguments.calls

    def trace(self, values: Values) -> Any:
        """log √det I at a batch of one, which may be traced."""
        if not any_traced(values):
            return self.log_density(values)[0][0]
        from mcmc_infer.model.jeffreys.traced import traced_log_volume

        point = np.concatenate([np.reshape(values[name], (1, -1)) for name in self._shapes], axis=1)
        return traced_log_volume(self._arguments.recounted(), self._directions, point)

    def check(self, values: Values) -> int:
        """Refuse information that is zero, or that ties marked to unmarked parameters. Returns the calls made."""
        points = np.concatenate([self._probed[:, 0], to_columns(values, self._shapes)[:CHECKED_POINTS]])
        used = [self._arguments.recounted()]

        def is_coupled(others: Values) -> bool:
            used.append(self._arguments_at(others, self._probed))
            if not used[-1].blocks:
                return False
            volume = log_volume(used[-1], self._directions, points[trusted])
            change, slack = volume.log_value - held.log_value[trusted], 10 * (volume.error + held.error[trusted])
            sure = np.isfinite(change) & (volume.error < TRUSTED_ERROR)
            return bool(sure.any() and (change - slack)[sure].max() - (change + slack)[sure].min() > COUPLING)

        with np.errstate(all="ignore"):
            held = log_volume(used[0], self._directions, points)
            trusted = np.isfinite(held.log_value) & (held.error < TRUSTED_ERROR)
            # At extreme values, rounding inside the user's function can pass for a small independent part.
            trusted[NARROW_PROBES:] &= held.pivots[NARROW_PROBES:].min(axis=1) > CLEAR_PIVOT
            if not trusted.any():
                self._refuse_zero(held.pivots)
            for source, row in ((values, 0), (self._model.examples, 1), (self._model.examples, 2)):
                others = {name: source[name][row] for name in self._others}
                if others and is_coupled(others):
                    alone = [name for name in others if is_coupled({**self._others, name: others[name]})]
                    self._refuse_coupling(", ".join(alone or others))
        return sum(arguments.calls for arguments in used)

    def _refuse_coupling(self, culprits: str) -> None:
        marked = ", ".join(self._shapes)
        raise ModelError(
            f"The Jeffreys prior of {marked} depends on {culprits} in a way that does not factor out, so it would "
            f"alter the prior of {culprits}. Mark {culprits} as Jeffreys() too, or give {marked} an explicit prior."
        )

    def _refuse_failure(self, likelihood: Observations) -> None:
        values = {name: value[None] for name, value in self._others.items()} | from_columns(
            self._probed[:1, 0], self._shapes
        )
        try:
            with np.errstate(all="ignore"):
                likelihood.function.single(values)
        except ArgumentError as error:
            raise ModelError(
                f"The likelihood failed wherever the Jeffreys prior tried it: {str(error).rstrip('.')}. Say where it "
                "works with Jeffreys(lower=, upper=), and give a vector its Jeffreys(shape=)."
            ) from error

    def _refuse_zero(self, pivots: Array) -> None:
        name = self._labels[self._directions.moved[pivots.max(axis=0).argmin()]]
        raise ModelError(
            f"The Fisher information about {name} is zero at every point tried, so it has no Jeffreys prior. Either "
            f"the likelihood does not read {name}, or it does so only in combination with other marked parameters. "
            "Remove or merge such parameters, or give them proper priors. If the likelihood works only in a narrow "
            "range, state it with Jeffreys(lower=, upper=)."
        )

    def _arguments_at(self, others: Values, probes: Array) -> Arguments:
        def likelihood(points: Array) -> Mapping[Any, Distribution]:
            held = {name: np.broadcast_to(value, (len(points), *np.shape(value))) for name, value in others.items()}
            values = from_columns(points, self._shapes)
            for name, size in self.matrices.items():
                rows, columns = np.indices((size, size))
                values[name] = values[name][..., np.maximum(rows, columns), np.minimum(rows, columns)]
            return self._model.observation_distributions(held | values)

        with np.errstate(all="ignore"):
            return Arguments(likelihood, self._model.observed, probes)

    def _probes(self, wide: bool) -> Array:
        """Three points within the bounds, each followed by itself with one scalar changed at a time.

        Narrow ones lie between 0 and 1 where they may, since that suits every argument. Wide ones expose functions
        that only look like the identity there.
        """
        rng, (_, _, lower, upper) = np.random.default_rng(int(wide)), self._directions
        size = len(lower)
        fractions = rng.uniform(0.15, 0.85, (2, NARROW_PROBES, size))
        low, high = np.maximum(lower, 0), np.minimum(upper, 1)
        with np.errstate(all="ignore"):
            preferred = fractions * np.array([-1e3, 1e3, -1e-3])[:, None] if wide else low + (high - low) * fractions
            distance = np.abs(preferred) if wide else fractions
            outward = np.where(
                np.isinf(upper), lower + distance * (1 + abs(lower)), upper - distance * (1 + abs(upper))
            )
            inside = (fractions / 8 + np.array([0, 7 / 8, 0.4])[:, None]) if wide else fractions
            fallback = np.where(np.isinf(upper - lower), outward, lower + (upper - lower) * inside)
        first, second = np.where((preferred > lower) & (preferred < upper), preferred, fallback)
        for name in self.simplex:
            first[:, self._indices[name][0]] /= first[:, self._indices[name][0]].sum(axis=-1, keepdims=True)
        for name, rows in self.matrices.items():  # a dominant diagonal keeps them positive definite
            diagonal, others = (self._indices[name][0][..., np.eye(rows) == on].ravel() for on in (1, 0))
            least = np.minimum(first, second)[:, diagonal].min(axis=1, keepdims=True)
            first[:, others], second[:, others] = fractions[..., others] * least / rows
        return np.where(np.eye(size + 1, size, -1, dtype=bool), second[:, None], first[:, None])

    def _adopt_domains(self, arguments: Arguments) -> None:
        """Narrow each scalar to the arguments that it is passed directly to."""
        _, partner, lower, upper = self._directions
        for block in arguments.blocks:
            sources = arguments.sources[block.span]
            direct, (low, high) = sources[sources >= 0], block.domain[:2]
            lower[direct] = np.maximum(lower[direct], 0.0 if low >= 0 else -math.inf)
            upper[direct] = np.minimum(upper[direct], high if high < HUGE else math.inf)
            for name, indices in self._indices.items() if block.domain.sums_to_one else ():
                rows = indices.reshape(-1, indices.shape[-1])
                used = {frozenset(row) for row in sources.reshape(-1, block.shape[-1]).tolist()}
                if indices.ndim > 1 and all(frozenset(row) in used for row in rows.tolist()):
                    self.simplex.add(name)
                    partner[rows] = rows[:, -1:]
            for name, indices in self._indices.items() if block.domain.axes == 2 and block.path[-1] != "chol" else ():
                if indices.shape[-2:] == block.shape[-2:] and set(indices.flat) == set(sources.flat):
                    self.matrices[name] = indices.shape[-1]
                    above = indices[..., *np.triu_indices(indices.shape[-1], 1)]
                    if np.isfinite(upper[indices]).any() or (np.isfinite(lower[above])).any():
                        raise ModelError(f"{name} is a covariance or precision, so its Jeffreys takes no bounds.")
                    partner[above], lower[np.diagonal(indices, axis1=-2, axis2=-1)] = above, 0.0
        if (lower >= upper).any():
            name = self._labels[(lower >= upper).argmax()]
            raise ModelError(f"The bounds of {name} leave no value that its distribution accepts. Widen or omit them.")
        moved = np.flatnonzero(partner != np.arange(len(partner)))
        self._directions = Directions(moved, partner[moved], lower, upper)


def _simplest(bounds: Array) -> Any:
    return float(bounds.flat[0]) if (bounds == bounds.flat[0]).all() else bounds
