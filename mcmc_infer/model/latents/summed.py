"""The likelihood with the latents summed out."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, from_columns
from mcmc_infer.distributions.numerics import Variate, keep
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import any_traced, batch_size, take
from mcmc_infer.model.latents import elimination
from mcmc_infer.model.latents.blocks import MOST_SETTINGS, Blocks
from mcmc_infer.model.latents.elimination import IMPOSSIBLE
from mcmc_infer.model.model import Model
from mcmc_infer.model.replaying import replayed
from mcmc_infer.model.space import Values

NEGLIGIBLE = -1e6  # stands in for -inf where a term is to be subtracted again, which IMPOSSIBLE leaves no digits for
NUMBERS_AT_ONCE = 2**19
NEAR_CUT = 0.75


class CutSumError(ModelError):
    """The values that a sum leaves out may matter."""


class Latents:
    """Some integer parameters of a model, as one vector of elements, and the terms that may read them."""

    def __init__(self, model: Model, names: Sequence[str]) -> None:
        self.model, self.names = model, list(names)
        self.others = [name for name in model.shapes if name not in names]
        lower, upper = np.array([support[:2] for name in names for support in model.supports[name]]).T
        self.cut = upper - lower >= MOST_SETTINGS  # the elements whose sum stops short of their bound
        self.lowest, self.sizes = lower.astype(np.int64), np.minimum(upper - lower + 1, MOST_SETTINGS).astype(np.int64)
        self.in_log_prior = model.log_prior is not None and not set(names).isdisjoint(model.log_prior.function.names)

    def terms(self, values: Values) -> tuple[list[Any], list[Any]]:
        """The arrays `(n, terms)` of the latents' log prior, and those of the log likelihood."""
        model, count, priors = self.model, batch_size(values), []
        for name in self.names:
            own = model.parameters[name].prior_at(values).log_density_at(Variate(values[name] + 0.0))
            priors.append(np.reshape(own, (count, -1)))
        if model.log_prior is not None and self.in_log_prior:
            priors += model.log_prior.terms(values)
        return priors, [] if model.likelihood is None else model.likelihood.terms(values)

    def split(self, elements: Array) -> Values:
        return from_columns(elements, {name: self.model.shapes[name] for name in self.names})


class SummedLikelihood:
    """log Σ p(latents | others) p(data | latents, others), for a model of the other parameters."""

    function = None  # none of the user's

    def __init__(self, latents: Latents, blocks: Blocks) -> None:
        self.latents, self.blocks = latents, blocks
        numbers = len(blocks.settings) * sum(map(len, blocks.of_terms)) * (blocks.states if blocks.chained else 1)
        self.chunk = max(1, NUMBERS_AT_ONCE // numbers)

    def total(self, values: Values) -> Any:
        totals = [elimination.log_total(sum(self.tables(part)), self.blocks) for part in self._chunks(values)]
        found = np.concatenate(totals) if len(totals) > 1 else totals[0]
        return keep(np.logical_not(found < IMPOSSIBLE / 2), found, -np.inf)

    def tables(self, values: Values) -> list[Any]:
        """The latents' log prior and the log likelihood, each `(n, settings, blocks)`."""
        return self._tables(self._each_setting(values, IMPOSSIBLE))

    def draw(self, values: Values, rng: np.random.Generator) -> tuple[Values, Array]:
        """The latents given each of the `values`, and `(n, 2)`: their log prior and the log likelihood with them."""
        latents, blocks, start = self.latents, self.blocks, 0
        drawn = np.empty((batch_size(values), len(latents.sizes)), dtype=np.int64)
        terms, tables_at = np.empty((len(drawn), 2)), replayed(self.tables, {x: values[x] for x in latents.others})
        for part in self._chunks(values):
            if (tables := tables_at(part)) is None:
                tables = np.stack(self.tables(part), axis=1)
            tables = tables.reshape(-1, 2, *blocks.unused.shape)
            chosen, rows = elimination.draw_settings(tables[:, 0] + tables[:, 1], blocks, rng), len(tables)
            drawn[start : start + rows] = blocks.settings[chosen[:, blocks.of_element], np.arange(drawn.shape[1])]
            terms[start : start + rows] = np.take_along_axis(tables, chosen[:, None, None], axis=2).sum(axis=(2, 3))
            start += rows
        if (drawn.max(axis=0)[latents.cut] >= NEAR_CUT * MOST_SETTINGS).any():
            raise CutSumError(
                f"Some of {', '.join(latents.names)} come near the {MOST_SETTINGS} values that are summed."
            )
        drawn += latents.lowest
        return latents.split(drawn), terms

    def pointwise(self, values: Values) -> dict[str, Array]:
        """Each observation's log density given all the others, without the latents, as leave-one-out needs."""
        likelihood, found = self.latents.model.likelihood, []
        assert likelihood is not None
        for part in self._chunks(values):
            settings = self._each_setting(part, NEGLIGIBLE)
            weights = elimination.log_marginals(np.add(*self._tables(settings)), self.blocks)
            own = [np.stack(column, axis=1) for column in zip(*(terms for _, terms in settings), strict=True)]
            pairs = zip(own, self.blocks.of_terms[-len(own) :], strict=True)
            found.append([-elimination.log_sum_exp(weights[..., owners] - terms, 1) for terms, owners in pairs])
        first = likelihood.pointwise(take(values, slice(1)) | self._at(self.blocks.settings[0], 1))  # for the layout
        arranged = {}
        for (name, one), parts in zip(first.items(), zip(*found, strict=True), strict=True):
            terms = np.concatenate(parts)
            if terms.shape[1] > one.size:  # some are masked
                terms = terms[:, self.latents.model.observed[name].reshape(terms.shape[1], -1)[:, 0]]
            arranged[name] = terms.reshape(-1, *one.shape[1:])
        return arranged

    def explain(self, values: Values) -> str:
        model, latents = self.latents.model, self.latents
        for setting in self.blocks.settings:
            whole = values | self._at(setting, 1)
            for part in filter(None, (model.log_prior, model.likelihood)):
                if np.isnan(part.total(whole)).any():
                    return part.explain(whole)
        return f"No values of {', '.join(latents.names)} make the data possible there."

    def _at(self, settings: Array, count: int) -> Values:
        return self.latents.split(np.repeat(self.latents.lowest + np.atleast_2d(settings), count, axis=0))

    def _chunks(self, values: Values) -> Iterator[Values]:
        count, own = batch_size(values), {name: values[name] for name in self.latents.others}
        for start in range(0, count, self.chunk):
            yield own if count <= self.chunk else take(own, slice(start, start + self.chunk))

    def _each_setting(self, values: Values, floor: float) -> list[list[list[Any]]]:
        """The terms, with a finite `floor` for -inf. A trace then also drops the gradient of what is impossible."""
        settings, count = self.blocks.settings, batch_size(values)

        def floored(whole: Values) -> list[list[Any]]:
            return [[np.where(x == -np.inf, floor, x) for x in group] for group in self.latents.terms(whole)]

        if any_traced(values):
            return [floored(values | self._at(setting, 1)) for setting in settings]
        groups = floored(take(values, np.tile(np.arange(count), len(settings))) | self._at(settings, count))
        return [[[x[at * count : (at + 1) * count] for x in group] for group in groups] for at in range(len(settings))]

    def _tables(self, settings: list[list[list[Any]]]) -> list[Any]:
        owners, count = iter(self.blocks.of_terms), len(settings[0][0][0])
        tables: list[Any] = [np.where(self.blocks.unused, IMPOSSIBLE, 0.0) + np.zeros((count, 1, 1)), 0.0]
        for kind, first in enumerate(settings[0]):
            for at in range(len(first)):
                own = next(owners)  # where every call has failed, there is one NaN for all of these terms
                terms = np.stack([np.broadcast_to(groups[kind][at], (count, len(own))) for groups in settings], axis=1)
                tables[kind] = tables[kind] + _sum_by_block(terms, own, self.blocks.length)
        return tables if settings[0][1] else [tables[0], np.zeros(tables[0].shape)]


def _sum_by_block(terms: Any, owners: Array, count: int) -> Any:
    """`(n, settings, terms)` to `(n, settings, blocks)`. A term that reads no latent counts for the first block."""
    if len(owners) == count and (owners == np.arange(count)).all():
        return terms
    rows = math.prod(terms.shape[:2])
    groups = (np.arange(rows)[:, None] * count + np.maximum(owners, 0)).ravel()
    return np.reshape(np.bincount(groups, np.ravel(terms), rows * count), (*terms.shape[:2], count))
