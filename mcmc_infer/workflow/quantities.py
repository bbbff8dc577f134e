"""`Fit.derive` and `Fit.probability` as functions."""

from collections.abc import Callable, Mapping
from typing import Any

from mcmc_infer.run.fit import Fit
from mcmc_infer.run.quantities import Probability
from mcmc_infer.workflow.common import require_fit


def derive(fit: Fit, functions: Mapping[str, Callable[..., Any]] | None = None, /, **named: Any) -> Fit:
    """Add derived quantities to a fit, and return it. They get the same summaries as its parameters.

    Each function receives by name the parameters, earlier derived quantities and inputs that it asks for. A name that
    is no Python identifier goes in a dict: `derive(fit, {"a/b": lambda a, b: a / b})`. Deriving a name again
    replaces it.
    """
    require_fit(fit, "derive")
    return fit.derive(functions, **named)


def probability(fit: Fit, statement: Callable[..., Any]) -> Probability:
    """The posterior probability of a statement, such as `lambda a, b: a > b`, with its Monte Carlo error."""
    require_fit(fit, "probability")
    return fit.probability(statement)
