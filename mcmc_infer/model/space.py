"""What a model offers to the layers above it: a density on an unconstrained space."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.support import Support

# Columns of an array of terms. The first two are in the user's own parameters, so their sum is what MAP
# maximises. The sum of all three is the log density that samplers see.
PRIOR, LIKELIHOOD, JACOBIAN = range(3)

# The adjustable part of the map from points to values: how far each hierarchical parameter is centred, and where
# each circle is cut. Any choice gives the same posterior; a good one makes it easier to sample.
Parametrisation = dict[str, Array]

Values = dict[str, Array]


class Coordinate(NamedTuple):
    """One axis of the unconstrained space."""

    label: str  # the element that it moves, such as "theta[0]"
    parameter: str
    support: Support  # of that element: the axis runs from its lower end to its upper end
    proper: bool  # whether its prior is known to have a finite integral
    # Beyond this range of the axis the value rounds to its bound, or overflows.
    resolved: tuple[float, float] = (-np.inf, np.inf)
    keeps_edges: bool = True  # whether its prior stays exact beyond that range; if not, it is -inf there

    @property
    def bounded(self) -> tuple[bool, bool]:
        """Whether each end of the axis is a bound of the parameter, which the value nears as under a logit."""
        # A bound that depends on other parameters shows only in how soon a float rounds to it.
        low, high = (
            bool(np.isfinite(end) and (np.isfinite(bound) or abs(end) < 100) and not self.support.integer)
            for bound, end in zip(self.support[:2], self.resolved, strict=True)
        )
        return low, high


class Evaluation(NamedTuple):
    terms: Array  # (n, 3); a row holds NaN where the evaluation failed
    calls: int  # of the likelihood, one for each point that it saw


class Evaluator(Protocol):
    """A way of evaluating a space: plain calls, a compiled trace, a pool of workers."""

    def evaluate(self, points: Array, parametrisation: Parametrisation) -> Evaluation:
        """The terms at `(n, d)` points."""

    def constrain(self, points: Array, parametrisation: Parametrisation) -> Values:
        """The user's parameters, each `(n, *shape)`. Never calls the likelihood."""


Task = Callable[[Any, Values], Evaluation]  # of a space and a batch. Importable by name, so that a worker can run it


class PlainCalls(Evaluator, Protocol):
    """An evaluator that calls the user's own functions."""

    def share(self, task: Task, values: Values) -> Evaluation:
        """Run a task, row by row, wherever those calls are made."""


# (points, parametrisation, jacobian) -> the evaluation, and the (n, d) gradient of the sum of its terms, in which
# the Jacobian has the weight given: 1 for sampling, 0 for MAP.
Gradient = Callable[[Array, Parametrisation, float], tuple[Evaluation, Array]]


def total(terms: Array) -> Array:
    """The log density that samplers see, from `(..., 3)` terms."""
    return terms[..., 0] + terms[..., 1] + terms[..., 2]


def describe_values(values: Mapping[str, Any]) -> str:
    """One point's values, for an error message."""
    exact = {"float_kind": lambda value: repr(float(value))}
    return ", ".join(
        f"{name}={np.array2string(np.asarray(value), threshold=12, separator=', ', formatter=exact)}"  # type: ignore
        for name, value in values.items()
    )
