"""The estimates and intervals of a posterior that is known exactly."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_infer.coords import Coords
from mcmc_infer.errors import ModelError
from mcmc_infer.exact.families import ClosedForm
from mcmc_infer.exact.marginal import Marginal
from mcmc_infer.model.naming import Labels, locate
from mcmc_infer.optimize.maximum import MapEstimate
from mcmc_infer.summary.digits import rounding
from mcmc_infer.summary.marginal import check_prob
from mcmc_infer.summary.render import Table, Tabular


@dataclass(repr=False, eq=False)
class ExactPosterior(Tabular):
    """What `exact_posterior` returns. Names and layouts are those of a fit.

    `method` is "conjugate" or "quadrature". A mean or sd that diverges is infinite, or NaN if it has no sign.
    """

    method: str
    _shapes: Mapping[str, tuple[int, ...]]  # of parameters and derived quantities
    _marginals: Mapping[str, Marginal]  # by element, for those that have one
    _log_integral: float
    _no_evidence: str | None
    _find_map: Callable[[], MapEstimate]
    coords: Coords
    _joint: Callable[[Any], Any] | None = None  # the frozen distribution of the elements at some positions
    labels: Labels = field(default_factory=Labels)

    @property
    def element_names(self) -> list[str]:
        """The name of every scalar that has an exact marginal."""
        return list(self._marginals)

    @property
    def description(self) -> str:
        """How the posterior was found, in a sentence or two."""
        forms = [f"{name} ~ {form}" for name, form in self._marginals.items() if isinstance(form, ClosedForm)]
        found = f"Exact posterior: {'; '.join(forms[:6])}{'; ...' * (len(forms) > 6)}."
        missing = [name for name, shape in self._shapes.items() if len(self.elements(name)) < math.prod(shape)]
        return (found if forms else "Exact posterior by quadrature.") + (
            f" No exact marginal for {', '.join(missing)}." if missing else ""
        )

    @cached_property
    def map(self) -> MapEstimate:
        """The joint maximum, laid out as `find_map` gives it, but found without it."""
        return self._find_map()

    @property
    def log_evidence(self) -> float:
        """The log of the integral of prior × likelihood. It is refused unless every prior is normalised."""
        if self._no_evidence:
            raise ModelError(f"There is no evidence, because {self._no_evidence}")
        return self._log_integral

    def mean(self, name: str) -> Any:
        """The posterior mean. That of a periodic parameter is its circular mean."""
        return self._read(name, lambda marginal: marginal.moments[0])

    def sd(self, name: str) -> Any:
        """The posterior standard deviation."""
        return self._read(name, lambda marginal: marginal.moments[1])

    def median(self, name: str) -> Any:
        """The posterior median."""
        return self.upper_limit(name, 0.5)

    def mode(self, name: str) -> Any:
        """The mode of the marginal, which in general is not that element of `map`."""
        return self._read(name, lambda marginal: marginal.mode)

    def equal_tail(self, name: str, prob: float = 0.9) -> Any:
        """`(low, high)`, leaving `(1 - prob) / 2` on each side. For an array, both are arrays."""
        prob = (1 + check_prob(prob)) / 2
        return self.lower_limit(name, prob), self.upper_limit(name, prob)

    def hpd(self, name: str, prob: float = 0.9) -> Any:
        """The highest-density region, a sorted list of `(low, high)`. For an array, nested lists of such regions."""
        marginals, shape = self._locate(name)
        regions = (marginal.hpd(check_prob(prob)) for marginal in marginals)
        return np.fromiter(regions, object, len(marginals)).reshape(shape).tolist()

    def upper_limit(self, name: str, prob: float = 0.9) -> Any:
        """The value that the quantity lies below with probability `prob`."""
        return self._read(name, lambda marginal: marginal.quantile(np.array([check_prob(prob)]))[0])

    def lower_limit(self, name: str, prob: float = 0.9) -> Any:
        """The value that the quantity lies above with probability `prob`."""
        return self.upper_limit(name, 1 - check_prob(prob))

    def pdf(self, name: str, x: Any) -> Any:
        """One scalar's marginal density at `x`, a number or an array. For an integer it is the probability."""
        x = np.asarray(x, dtype=float)
        return self.marginal(name).pdf(x.ravel()).reshape(x.shape)[()]

    def distribution(self, name: str) -> Any:
        """A conjugate marginal as a frozen SciPy distribution: for an array, a multivariate one."""
        elements, frozen = self._elements_at(name)[0], None
        if len(elements) == 1 and isinstance(only := self._marginals[elements[0]], ClosedForm):
            frozen = only.freeze()
        elif len(elements) > 1 and self._joint is not None:
            frozen = self._joint(np.array([self.element_names.index(element) for element in elements]))
        if frozen is None:
            raise ModelError(f"{name!r} has no conjugate closed form. Use pdf({name!r}, x) and the estimates instead.")
        return frozen

    def summary(self, prob: float = 0.9) -> Table:
        """A table of every estimate, for a terminal or a notebook."""
        share = f"{100 * check_prob(prob):g}%"
        rows = [self._row(name, prob) for name in self._marginals]
        notes = [] if self._no_evidence else [f"Log evidence: {self._log_integral:.6f}."]
        header = ["", "mean", "sd", "median", "mode", f"{share} equal-tail", f"{share} HPD"]
        return Table(header, rows, self.description, notes)

    def elements(self, name: str) -> list[str]:
        """The names of those elements of a quantity that have an exact marginal."""
        return [element for element in self.coords.elements(name, self._shapes[name]) if element in self._marginals]

    def marginal(self, name: str) -> Marginal:
        """One scalar's marginal."""
        marginals, shape = self._locate(name)
        if shape:
            first = self.elements(locate(name, self._shapes, self._shapes.__getitem__, self.coords)[0])[0]
            raise ModelError(f"{name!r} has shape {shape}. Name one element, such as {first!r}.")
        return marginals[0]

    def table(self) -> Table:
        """The `summary` at its default probability."""
        return self.summary()

    def _row(self, name: str, prob: float) -> list[str]:
        low, high = self.equal_tail(name, prob)
        style = rounding(max(abs(low), abs(high)), (high - low) / 4, digits=5)
        # A spike with a long tail has no one scale for its row.
        text: Callable[[float], str] = "{:.6g}".format if 100 * (high - low) < self.sd(name) < math.inf else style.text

        def intervals(pieces: Sequence[tuple[float, float]]) -> str:
            return " ".join(f"[{text(start)}, {text(stop)}]" for start, stop in pieces)

        estimates = (text(estimate(name)) for estimate in (self.mean, self.sd, self.median, self.mode))
        return [self.labels.show(name), *estimates, intervals([(low, high)]), intervals(self.hpd(name, prob))]

    def _read(self, name: str, estimate: Callable[[Marginal], float]) -> Any:
        marginals, shape = self._locate(name)
        values = np.array([estimate(marginal) for marginal in marginals], dtype=float)
        return values.reshape(shape) if shape else float(values[0])

    def _locate(self, name: str) -> tuple[list[Marginal], tuple[int, ...]]:
        elements, shape = self._elements_at(name)
        return [self._marginals[element] for element in elements], shape

    def _elements_at(self, name: str) -> tuple[list[str], tuple[int, ...]]:
        key, index = locate(name, self._shapes, self._shapes.__getitem__, self.coords)
        elements, shape = self.coords.elements(key, self._shapes[key], index), self._shapes[key][len(index) :]
        if not all(element in self._marginals for element in elements):
            raise ModelError(
                f"{name!r} has no exact marginal, because it is not a strictly monotone function of one continuous "
                "parameter. Write the model with it as a parameter, or use sample()."
            )
        return elements, shape
