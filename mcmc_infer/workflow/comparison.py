"""Rival models of the same data: Bayes factors, and PSIS-LOO (Vehtari, Gelman and Gabry 2017) by ArviZ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, flatten, layout
from mcmc_infer.errors import ConvergenceError, ModelError
from mcmc_infer.model.functions import take
from mcmc_infer.model.model import Model
from mcmc_infer.quiet import ignoring_warnings
from mcmc_infer.run.fit import Fit, as_sampled
from mcmc_infer.samplers.weights import normalise
from mcmc_infer.summary.diagnostics import diagnose_one
from mcmc_infer.summary.digits import MISSING, with_error
from mcmc_infer.summary.figure import Figure
from mcmc_infer.summary.render import Table, Tabular, list_some
from mcmc_infer.workflow.common import model_of, require_converged, thin
from mcmc_infer.workflow.marginal_likelihood import Evidence, evidence
from mcmc_infer.workflow.prior_constant import NoEvidenceError

GOOD_K = 0.7
MOST_TERMS = 2**26  # draws times observations: 512 MiB
DRAWS = (1000, 8000)  # the fewest and the most that leave-one-out uses


@dataclass(frozen=True)
class LeaveOneOut:
    """The expected log predictive density, with its standard error over data sets.

    `pointwise` and `pareto_k` have one entry for each observation. Above a k of 0.7 that entry is unreliable.
    """

    elpd: float
    error: float
    effective_parameters: float
    pointwise: Array
    pareto_k: Array


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """The `evidence` and the `loo` of each fit by name. Where one is missing, `notes` says why."""

    names: list[str]
    evidence: dict[str, Evidence]
    loo: dict[str, LeaveOneOut]
    notes: list[str]

    def log_bayes_factor(self, first: str, second: str) -> Figure:
        """The log evidence of `first` less that of `second`, with its Monte Carlo error."""
        one, other = self._pair(self.evidence, "evidence", first, second)
        return Figure(one.log_value - other.log_value, math.hypot(one.error, other.error) * (first != second))

    def elpd_difference(self, first: str, second: str) -> Figure:
        """The leave-one-out score of `first` less that of `second`, with its standard error over data sets."""
        one, other = self._pair(self.loo, "leave-one-out score", first, second)
        differences = one.pointwise - other.pointwise
        return Figure(float(differences.sum()), math.sqrt(len(differences) * differences.var()))

    @property
    def probabilities(self) -> dict[str, float]:
        """Each model's posterior probability, from equal prior odds. Empty unless every fit has its evidence."""
        if len(self.evidence) < len(self.names):
            return {}
        shares = normalise(np.array([found.log_value for found in self.evidence.values()]))
        return dict(zip(self.evidence, shares.tolist(), strict=True))

    def table(self) -> Table:
        likeliest = max(self.evidence, key=lambda name: self.evidence[name].log_value, default="")
        best_loo = max(self.loo, key=lambda name: self.loo[name].elpd, default="")
        rows = []
        for name in self.names:
            row = [name, *[MISSING] * 6]
            if found := self.evidence.get(name):
                row[1] = with_error(found.log_value, found.error)
                row[2] = "best" if name == likeliest else with_error(*self.log_bayes_factor(name, likeliest)[:2])
                row[3] = f"{self.probabilities[name]:.3g}" if self.probabilities else MISSING
            if score := self.loo.get(name):
                row[4], row[6] = with_error(score.elpd, score.error), f"{score.effective_parameters:.1f}"
                row[5] = "best" if name == best_loo else with_error(*self.elpd_difference(name, best_loo)[:2])
            rows.append(row)
        header = ["", "log evidence", "log Bayes factor", "probability", "LOO elpd", "elpd difference", "LOO p"]
        legend = "Errors are Monte Carlo errors for the evidence, and over data sets for LOO. Prior odds are equal."
        return Table(header, rows, "Comparison of models", [*self.notes, legend])

    def _pair(self, results: Mapping[str, Any], kind: str, *names: str) -> list[Any]:
        for name in names:
            if name not in self.names:
                raise ModelError(f"No fit is named {name!r}. The names are {list_some(self.names)}.")
            if name not in results:
                raise ModelError(" ".join([f"The fit {name!r} has no {kind}.", *self.notes]))
        return [results[name] for name in names]


def compare(fits: Mapping[str, Fit], *, seed: Any = None) -> Comparison:
    """Bayes factors and leave-one-out scores for several fits of the same data, given by name.

    Where a fit allows only one of the two, the table says why. Fits of different data are refused.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise ModelError('compare takes two fits or more by name, as in compare({"line": fit, "curve": other_fit}).')
    fits = {str(name): fit for name, fit in fits.items()}
    models = {name: model_of(fit, f"compare, for {name!r},") for name, fit in fits.items()}
    for name, fit in fits.items():
        require_converged(fit, f"compare, for {name!r},")
        if not models[name].has_likelihood:
            raise ModelError(f"The model of {name!r} has no likelihood, so there is nothing to compare it on.")
    counts = {name: _count_terms(fit, models[name]) for name, fit in fits.items()}
    notes = _require_same_data(models, counts)
    evidences, scores = {}, {}
    for name, fit in fits.items():
        try:
            evidences[name] = evidence(fit, seed=seed)
        except NoEvidenceError as error:
            notes.append(f"{name}: no evidence, because {error.reason}")
        except ConvergenceError as error:
            notes.append(f"{name}: {error}")
        if counts[name] == 1:
            notes.append(f"{name}: no LOO, which needs a likelihood with one term for each of several observations.")
        elif counts[name] * DRAWS[0] > MOST_TERMS:
            notes.append(f"{name}: no LOO, which handles up to {MOST_TERMS // DRAWS[0]:,} observations.")
        else:
            scores[name] = _leave_one_out(fit, as_sampled(fit, models[name]), counts[name])
            if bad := int((scores[name].pareto_k > GOOD_K).sum()):
                notes.append(
                    f"{name}: LOO is unreliable and may flatter it, since Pareto k is over {GOOD_K} for {bad} of "
                    f"{counts[name]} observations. Fit again without each of those."
                )
    if not evidences and not scores:
        raise ModelError(" ".join(["These fits have neither an evidence nor a leave-one-out score.", *notes]))
    return Comparison(list(fits), evidences, scores, notes)


def _require_same_data(models: Mapping[str, Model], counts: Mapping[str, int]) -> list[str]:
    """Notes on the models whose data cannot be seen. Raises `ModelError` if the data differ."""
    visible = {name: _observations(model) for name, model in models.items() if model.data}
    pointwise = {name: np.array(count) for name, count in counts.items() if count > 1}
    for known in (visible, pointwise):
        for name, own in list(known.items())[1:]:
            first = next(iter(known))
            if not np.array_equal(own, known[first]):
                raise ModelError(
                    f"{first!r} and {name!r} were fitted to different data, so neither their evidence nor their scores "
                    "compare. Give both the same observations in the same order, and put any change of scale in the "
                    "likelihood, as LogNormal does for a logarithm."
                )
    if hidden := [name for name in models if name not in visible]:
        return [f"{list_some(hidden)}: log_likelihood hides the data. They must be the same, and every constant kept."]
    return []


def _observations(model: Model) -> Array:
    return np.concatenate([model.data[key][model.observed[key]] for key in sorted(model.data)])


def _terms(model: Model, values: dict[str, Array]) -> Array:
    """`(n, observations)`, over all data sets in the order of their names, without the masked entries."""
    terms = model.pointwise_log_likelihood(values)
    return np.hstack([terms[key].reshape(len(terms[key]), -1) for key in sorted(terms)])


def _count_terms(fit: Fit, model: Model) -> int:
    try:
        return _terms(model, take(fit.flat_parameters(), slice(1))).shape[1]
    except ModelError:  # the likelihood sums its own terms
        return 1


def _leave_one_out(fit: Fit, model: Model, observations: int) -> LeaveOneOut:
    from arviz_stats.base import array_stats

    draws = thin(fit.draws, min(MOST_TERMS // observations, DRAWS[1]), fit.record.parameters)
    terms = _terms(model, flatten(draws)).reshape(*layout(draws), -1)
    sums = terms.sum(axis=2)
    efficiency = float(np.nan_to_num(min(diagnose_one(sums)[0] / sums.size, 1.0), nan=1.0))
    # ArviZ cannot fit a tail to a term that no parameter moves, whose score is simply itself.
    moving = np.ptp(terms, axis=(0, 1)) > 1e-9
    pointwise, pareto_k = terms[0, 0].copy(), np.full(observations, -np.inf)
    with ignoring_warnings():  # the table says which terms are unreliable
        pointwise[moving], pareto_k[moving], effective = array_stats.loo(terms[:, :, moving], 0, 1, efficiency)
    error = math.sqrt(observations * pointwise.var())
    return LeaveOneOut(float(pointwise.sum()), error, float(effective.sum()), pointwise, pareto_k)
