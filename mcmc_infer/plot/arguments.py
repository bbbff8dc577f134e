"""The arguments that all figures take: what to draw from, which scalars, and their labels."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import as_floats
from mcmc_infer.errors import ModelError
from mcmc_infer.run.fit import Fit
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.tex import Label

USUAL_PANELS, MOST_PANELS = 12, 40
Names = str | Sequence[str] | None


def require(source: Any, kinds: Any, wanted: str) -> None:
    if not isinstance(source, kinds):
        raise ModelError(f"This figure takes {wanted}, not {type(source).__name__}.")


def choose(fits: Sequence[Estimates], names: Names, labels: Any = None) -> tuple[dict[str, str], str]:
    """The scalars to draw, from any of the fits, with their labels. Also a remark, if the default left some out."""
    groups = list(dict.fromkeys(tuple(_distinct(fit, name)) for fit in fits for name in fit.parameter_names))
    shown, remark = list(dict.fromkeys(itertools.chain(*groups))), ""
    if names is not None:
        listed = list(names) if np.iterable(names) and not isinstance(names, str) else [names]
        wanted = [name for name in listed if not fits[0].excludes(name)]
        dropped = set(_elements(fits, [name[1:] for name in listed if name not in wanted]))
        shown = [name for name in (shown if dropped and not wanted else _elements(fits, wanted)) if name not in dropped]
    elif len(shown) > USUAL_PANELS:
        remark = f"{USUAL_PANELS} of {len(shown):,} scalars. Choose others with names=."
        shown = list(dict.fromkeys(itertools.chain(*sorted(groups, key=len))))[:USUAL_PANELS]
    given = fits[0].labels.paired({} if labels is None else labels, "labels", limited(shown))
    own = [{name: text for name, text in given.items() if fit in owners(fits, name)} for fit in fits]
    choices = [fit.labels.replaced(texts) for fit, texts in zip(fits, own, strict=True)]
    found = {name: [one.show(name) for one in choices] for name in shown}
    return {name: next((text for text in found[name] if isinstance(text, Label)), name) for name in shown}, remark


def owners(fits: Sequence[Estimates], name: str) -> list[Estimates]:
    """The fits that have draws under this name. If none has, the first, which will say so when it is asked."""
    return [fit for fit in fits if fit.has(name)] or [fits[0]]


def _elements(fits: Sequence[Estimates], names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(one for name in names for fit in owners(fits, name) for one in fit.elements(name)))


def _distinct(source: Estimates, name: str) -> list[str]:
    """A quantity's elements. Of a symmetric matrix, those that vary in its upper triangle."""
    draws, elements = source.draws[name], source.elements(name)
    if draws.ndim < 4 or not np.array_equal(draws, draws.mT) or not (varies := np.ptp(draws, axis=(0, 1)) > 0).any():
        return elements
    return list(itertools.compress(elements, np.triu(varies).flat))


def numbers(value: Any, argument: str) -> Array:
    """An argument as floats, with NaN where it is masked."""
    try:
        return as_floats(value, argument)
    except ModelError:
        raise
    except (TypeError, ValueError):
        raise ModelError(f"{argument} must hold numbers, not {value!r:.60}.") from None


def limited(names: list[str]) -> list[str]:
    if not 0 < len(names) <= MOST_PANELS:
        raise ModelError(f"A figure holds 1 to {MOST_PANELS} scalars, not {len(names):,}. Choose some with names=.")
    return names


def warning(source: Any) -> str:
    return "NOT CONVERGED: see the summary." if isinstance(source, Fit) and not source.converged else ""
