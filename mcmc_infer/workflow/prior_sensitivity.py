"""How far the answer depends on the prior."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from mcmc_infer.errors import ModelError
from mcmc_infer.run.fit import Fit
from mcmc_infer.summary.circular import nearest_turn
from mcmc_infer.summary.digits import MISSING, rounding, significant
from mcmc_infer.summary.marginal import check_prob
from mcmc_infer.summary.render import Table, Tabular, list_some
from mcmc_infer.summary.rows import Row, make_row
from mcmc_infer.workflow.alternatives import FITTED, Alternative, evaluate_alternatives
from mcmc_infer.workflow.common import model_of, require_converged, stream
from mcmc_infer.workflow.power_scaling import PowerScaling, scale_powers

EXAMPLE = 'priors={"narrow": {"mu": Normal(0, 1)}, "wide": {"mu": Normal(0, 100)}}'


@dataclass(frozen=True, repr=False)
class Sensitivity(Tabular):
    """The posterior under each choice of priors, by name. The first is the fit's own, "as fitted"."""

    alternatives: dict[str, Alternative]
    prob: float = 0.9

    def __getitem__(self, name: str) -> Alternative:
        if name not in self.alternatives:
            raise KeyError(f"There are no priors named {name!r}. The names are {list_some(list(self.alternatives))}.")
        return self.alternatives[name]

    @property
    def calls(self) -> int:
        """The likelihood calls that the alternatives added."""
        return sum(one.calls for one in self.alternatives.values())

    def table(self) -> Table:
        percent = f"{100 * self.prob:g}%"
        header = ["", "priors", "mean", "median", f"{percent} equal-tail", f"{percent} HPD"]
        header += ["error of mean", "of others", "shift"]
        # A file keeps the draws of a quantity derived after the fit, but not its function, so a fresh fit lacks it.
        rows, known = [], {name: set(one.element_names) for name, one in self.alternatives.items()}
        labels = self[FITTED].labels
        for element in self[FITTED].element_names:
            found = {name: make_row(element, self[name], self.prob, None) for name in known if element in known[name]}
            for name, row in found.items():
                cells, further_pieces = _cells(row, found[FITTED])
                rows.append([labels.show(element) if name == FITTED else "", name, *cells])
                rows += [[""] * 5 + [piece] + [""] * 3 for piece in further_pieces]
        notes = [f"{name}: {_describe(one)}." for name, one in self.alternatives.items() if name != FITTED]
        notes.append("Errors are Monte Carlo errors. Shift is the change of the median, in units of the fitted sd.")
        if any("*" in row[2] for row in rows):
            notes.append("* This mean is unreliable: see that alternative's summary().")
        return Table(header, rows, "Sensitivity to the priors", notes, left=2)


@overload
def sensitivity(
    fit: Fit, priors: None = None, *, prob: float = 0.9, workers: Any = None, seed: Any = None
) -> PowerScaling: ...
@overload
def sensitivity(
    fit: Fit, priors: Mapping[str, Any], *, prob: float = 0.9, workers: Any = None, seed: Any = None
) -> Sensitivity: ...
def sensitivity(
    fit: Fit, priors: Mapping[str, Any] | None = None, *, prob: float = 0.9, workers: Any = None, seed: Any = None
) -> Sensitivity | PowerScaling:
    """How far a fit depends on its priors.

    `priors` names alternatives, each a dict of the priors that it replaces; one such dict alone will do too. The
    draws are reweighted where that can be trusted, and the model is sampled afresh where not. An alternative that
    makes the posterior improper raises `ImproperPosteriorError`. `workers` is as in `sample`.

    Without `priors`, prior and likelihood are each scaled by a power, which says for every scalar which of them
    decides it, and whether they conflict.
    """
    model, prob = model_of(fit, "sensitivity"), check_prob(prob)
    require_converged(fit, "sensitivity")
    rng = stream("sensitivity", seed, fit)
    if model.initial is not None:
        raise ModelError("A log density mixes prior and likelihood. Write it as Model(priors, log_likelihood=...).")
    if model.prior_transform is not None:
        raise ModelError(
            "A prior transform cannot be scaled or changed in part. Fit again with another, or declare priors."
        )
    if priors is None:
        return scale_powers(fit, model, rng)
    return Sensitivity(evaluate_alternatives(fit, model, _name_choices(priors), workers, rng), prob)


def _name_choices(priors: Any) -> dict[str, Mapping[str, Any]]:
    if isinstance(priors, Mapping) and priors:
        nested = [isinstance(choice, Mapping) for choice in priors.values()]
        if not any(nested):
            return {"alternative": priors}
        if all(nested) and FITTED not in priors:
            return {str(name): choice for name, choice in priors.items()}
    raise ModelError(f"priors maps names other than {FITTED!r} to the priors that they replace, as in {EXAMPLE}.")


def _describe(one: Alternative) -> str:
    if one.method == "sampled":
        return f"sampled afresh in {one.calls:,} calls, because {one.reason}"
    tail = f"Pareto k {one.pareto_k:.2f}" if np.isfinite(one.pareto_k) else "bounded weights"
    return f"reweighted in {one.calls:,} calls, keeping {one.share:.0%} of the effective draws ({tail})"


def _cells(row: Row, fitted: Row) -> tuple[list[str], list[str]]:
    if np.isnan(row.median):
        return [MISSING] * 7, []
    width = min((high - low for low, high in [row.equal_tail, *row.hpd] if high > low), default=0.0)
    style = rounding(max(map(abs, row.equal_tail)), width / 10)

    def point(value: float) -> str:
        return f"{value:.0f}" if row.support.integer else style.text(value)

    def interval(ends: tuple[float, float]) -> str:
        return f"[{point(ends[0])}, {point(ends[1])}]"

    change, unit = nearest_turn(row.median - fitted.median, 0, row.support.period), fitted.sd
    if fitted.flags["mean"]:  # the sd of a normal with the same equal-tail interval stands in
        unit = min(unit, (fitted.equal_tail[1] - fitted.equal_tail[0]) / 3.29)
    mean = significant(row.mean) + "*" if row.flags["mean"] else style.text(row.mean)
    others = [row.mcse["median"], *row.mcse["equal_tail"], *(end for piece in row.mcse["hpd"] for end in piece)]
    shift = "" if row is fitted else f"{change / unit:+.2f}" if unit > 0 else MISSING
    cells = [mean, point(row.median), interval(row.equal_tail), interval(row.hpd[0])]
    cells += [significant(row.mcse["mean"], 1), significant(max(others), 1), shift]
    return cells, [interval(piece) for piece in row.hpd[1:]]
