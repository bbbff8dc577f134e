"""Estimates and intervals by name, from a dictionary of draws."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.coords import Coords
from mcmc_infer.errors import ModelError
from mcmc_infer.model.naming import Index, Labels, locate
from mcmc_infer.summary.figure import pick
from mcmc_infer.summary.intervals import check_finite
from mcmc_infer.summary.marginal import Marginal, check_prob
from mcmc_infer.support import Support

_STATISTICS: dict[str, Callable[[Marginal, float], Any]] = {
    "mean": lambda marginal, prob: marginal.mean(),
    "median": lambda marginal, prob: marginal.quantile(0.5),
    "sd": lambda marginal, prob: marginal.sd(),
    "equal_tail": Marginal.equal_tail,
    "hpd": Marginal.hpd,
    "upper_limit": Marginal.quantile,
    "lower_limit": lambda marginal, prob: marginal.quantile(1 - prob),
}


class Estimates:
    """Summaries of named draws, each `(chain, draw, *shape)`.

    A name is a whole quantity, or one element such as "theta[0]", "b[1, 2]" or "a[Aitkin]". A scalar gives floats,
    and an array gives arrays of its shape. `supports` lists each quantity's elements in C order; the default is the
    real line. `coords` holds each dimension's levels.
    """

    def __init__(
        self,
        draws: dict[str, Array],
        supports: Mapping[str, Sequence[Support]] | None = None,
        coords: Coords | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        self.draws, self.coords = draws, coords or Coords()
        self.supports, self._labels = dict(supports or {}), dict(labels or {})

    @property
    def labels(self) -> Labels:
        """How tables and figures show each quantity, as a dict that can be set or edited. It is saved with a fit."""
        return Labels(self._labels, self._labelled(), self.coords, self.parameter_names)

    @labels.setter
    def labels(self, labels: Any) -> None:
        self._labels = self.labels.read(labels)

    @property
    def parameter_names(self) -> list[str]:
        """The quantities that figures show by default: of a fit, those that were sampled."""
        return list(self.draws)

    @property
    def element_names(self) -> list[str]:
        """The name of every scalar, in order."""
        return [element for name in self.real_draws for element in self.elements(name)]

    @property
    def real_draws(self) -> dict[str, Array]:
        """`draws`, without any blobs that are not real numbers."""
        return {name: array for name, array in self.draws.items() if array.dtype.kind in "fiub"}

    def elements(self, name: str) -> list[str]:
        """The names of the scalars that a name covers."""
        key, index = self.locate(name)
        return self.coords.elements(key, self.draws[key].shape[2:], index)

    def select(self, names: str | Iterable[str]) -> list[str]:
        """The scalars that `names` cover, in order. As in ArviZ, "~name" leaves one out, of the rest or of all."""
        chosen: list[str] = []
        dropped: set[str] = set()
        for name in names if np.iterable(names) and not isinstance(names, str) else [names]:
            if self.excludes(name):
                dropped.update(self.elements(name[1:]))
            else:
                chosen += self.elements(name)
        if dropped and not chosen:
            chosen = self.element_names
        return [name for name in dict.fromkeys(chosen) if name not in dropped]

    def excludes(self, name: Any) -> bool:
        return isinstance(name, str) and name.startswith("~") and not self.has(name)

    def has(self, name: str) -> bool:
        try:
            return bool(self.locate(name))
        except ModelError:
            return False

    def element(self, name: str) -> Array:
        """One scalar's draws, `(chain, draw)`."""
        return self._element(*self._scalar(name))

    def support(self, name: str) -> Support:
        """One scalar's support."""
        return self._support(*self._scalar(name))

    def marginal(self, name: str) -> Marginal:
        """One scalar's summaries, for a caller that wants several of them from one sort."""
        return self._marginal(*self._scalar(name))

    def mean(self, name: str) -> Any:
        """The posterior mean. That of a periodic quantity is its circular mean."""
        key, index = self.locate(name)
        draws = self._element(key, index)
        if draws.ndim == 2 or not draws.size or any(support.periodic for support in self.supports.get(key) or ()):
            return self._read(name, "mean")
        columns = draws.reshape(*draws.shape[:2], -1)
        with np.errstate(all="ignore"):
            means = (np.ones(draws.shape[1]) @ columns).sum(axis=0) / (draws.shape[0] * draws.shape[1])
            # A plain sum serves unless it overflows, or its rounding shows beside the spread of the draws.
            plain = np.abs(columns[:, -1] - means).max(axis=0) > 1e-3 * np.abs(means)
        for at in () if plain.all() else np.flatnonzero(~plain):
            rest = tuple(map(int, np.unravel_index(at, draws.shape[2:])))
            means[at] = self._marginal(key, index + rest, errors=False).mean().value
        return means.reshape(draws.shape[2:])

    def median(self, name: str) -> Any:
        """The posterior median."""
        return self._read(name, "median")

    def sd(self, name: str) -> Any:
        """The posterior standard deviation."""
        return self._read(name, "sd")

    def equal_tail(self, name: str, prob: float = 0.9) -> Any:
        """`(low, high)`, leaving `(1 - prob) / 2` on each side. For an array, both are arrays."""
        return self._read(name, "equal_tail", prob)

    def hpd(self, name: str, prob: float = 0.9) -> Any:
        """The highest-density region, a sorted list of `(low, high)`. For an array, nested lists of such regions."""
        return self._read(name, "hpd", prob)

    def upper_limit(self, name: str, prob: float = 0.9) -> Any:
        """The value that the quantity lies below with probability `prob`."""
        return self._read(name, "upper_limit", prob)

    def lower_limit(self, name: str, prob: float = 0.9) -> Any:
        """The value that the quantity lies above with probability `prob`."""
        return self._read(name, "lower_limit", prob)

    def mcse(self, name: str, statistic: str = "mean", prob: float = 0.9) -> Any:
        """The Monte Carlo standard error of the method named `statistic`, laid out as that method's result is."""
        return self._read(name, statistic, prob, "error")

    def flags(self, name: str, statistic: str = "mean", prob: float = 0.9) -> Any:
        """Why a figure's error cannot be read as usual, or None, laid out as the result of the method `statistic`.

        The reasons are "no mean", "no variance", "no direction", "gap", "bound" and "flat".
        """
        return self._read(name, statistic, prob, "flag")

    def locate(self, name: str) -> tuple[str, Index]:
        """The quantity that a name belongs to, and the index into its leading axes."""
        return locate(name, self.draws, lambda key: self.draws[key].shape[2:], self.coords)

    def _labelled(self) -> dict[str, Index | None]:
        """The shape of everything that can have a label."""
        return {name: draws.shape[2:] for name, draws in self.draws.items()}

    def _read(self, name: str, statistic: str, prob: float = 0.9, field: str = "value") -> Any:
        if statistic not in _STATISTICS:
            raise ModelError(f"There is no statistic {statistic!r}. Choose from {', '.join(_STATISTICS)}.")
        prob = check_prob(prob)
        key, index = self.locate(name)
        shape = self.draws[key].shape[2 + len(index) :]
        results = [
            pick(_STATISTICS[statistic](self._marginal(key, index + rest, field != "value"), prob), field)
            for rest in np.ndindex(shape)
        ]
        if not shape:
            return results[0]
        if statistic == "hpd":
            return np.fromiter(results, object, len(results)).reshape(shape).tolist()
        array = np.array(results, object if field == "flag" else float)
        return tuple(array.reshape(-1, 2).T.reshape(2, *shape)) if statistic == "equal_tail" else array.reshape(shape)

    def _element(self, key: str, index: Index) -> Array:
        if self.draws[key].dtype.kind not in "fiub":
            raise ModelError(f"{key!r} is not real numbers, so it has no summary. Read it from draws[{key!r}].")
        where: Any = (slice(None), slice(None), *index)
        return self.draws[key][where]

    def _support(self, key: str, index: Index) -> Support:
        draws, supports = self.draws[key], self.supports.get(key)
        flat = sum(position * math.prod(draws.shape[3 + axis :]) for axis, position in enumerate(index))
        support = supports[flat] if supports else Support()
        return support._replace(integer=True) if draws.dtype.kind in "biu" else support

    def _marginal(self, key: str, index: Index, errors: bool = True) -> Marginal:
        chains = np.ascontiguousarray(self._element(key, index), dtype=float)
        if chains.size == 0:
            raise ModelError(f"There are no draws of {key!r} to summarise.")
        check_finite(chains, f"The draws of {key}{list(index) or ''}")
        return Marginal(chains, self._support(key, index), errors)

    def _scalar(self, name: str) -> tuple[str, Index]:
        key, index = self.locate(name)
        shape = self.draws[key].shape[2:]
        if len(index) < len(shape):
            raise ModelError(f'{key!r} has shape {shape}. Name one element, such as "{self.elements(key)[0]}".')
        return key, index
