"""Prior and likelihood, each raised to a power (Kallioinen et al. 2023)."""

from dataclasses import dataclass, replace

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.model.model import Model
from mcmc_infer.run.fit import Fit
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.render import Table, Tabular, list_some
from mcmc_infer.workflow.influence import Factors, Influence, influence_on
from mcmc_infer.workflow.poles import ScaledPrior
from mcmc_infer.workflow.reweighting import judge_weights, reweight

PRIOR_DRAWS = 4000


@dataclass(frozen=True, repr=False)
class PowerScaling(Tabular):
    """The `Influence` on every scalar, by name.

    `log_prior` holds each draw's terms of the priors named in `scaled`, without their poles.
    """

    influences: dict[str, Influence]
    scaled: list[str]
    log_prior: Array
    fit: Fit

    def __getitem__(self, name: str) -> Influence:
        if (name := self.fit.coords.spell(name)) not in self.influences:
            raise KeyError(f"There is no scalar named {name!r}. The names are {list_some(list(self.influences))}.")
        return self.influences[name]

    def posterior(self, prior: float = 1.0, likelihood: float = 1.0) -> Estimates:
        """The draws reweighted to these powers. Raises `ModelError` if they are too far from 1 for that."""
        log_weights = (prior - 1) * self.log_prior + (likelihood - 1) * self.fit.statistics["log_likelihood"]
        if reason := judge_weights(log_weights.ravel()).reason:
            raise ModelError(f"The draws cannot be carried to these powers: {reason}. Choose powers nearer to 1.")
        draws = reweight(self.fit.draws, log_weights, np.random.default_rng(0))
        return Estimates(draws, self.fit.supports, self.fit.coords, self.fit.labels)

    def table(self) -> Table:
        header = ["", "decided by", "conflict", "prior shift", "prior share", "likelihood shift", "likelihood share"]
        rows, labels = [], self.fit.labels
        for name, one in self.influences.items():
            figures = (one.prior_shift, one.prior_share, one.likelihood_shift, one.likelihood_share)
            conflict = "YES" if one.conflict else "no" if np.isfinite(one.tension) else "-"
            cells = [f"{round(figure.value, 2) + 0.0:.2f} ± {figure.error:.2f}" for figure in figures]
            rows.append([labels.show(name), one.decided_by, conflict, *cells])
        notes = [
            "As a factor's power grows, shift is how the centre moves, in posterior sd, and share is the part of the "
            "precision that the factor brings."
        ]
        if len(self.scaled) < len(self.fit.record.parameters):
            notes.append(
                f"Only the top-level priors were scaled: {list_some(self.scaled)}. The data reach them through the "
                "lower levels, which therefore count on the data's side in the verdict."
            )
        if pressed := [name for name, one in self.influences.items() if one.at_bound]:
            notes.append(f"{list_some(pressed)}: the draws press against a bound, which no power moves. Try priors=.")
        if unclear := [name for name, one in self.influences.items() if one.decided_by == "unclear"]:
            notes.append(f"{list_some(unclear)}: the errors are too large for a verdict. Sample with a larger ess=.")
        return Table(header, rows, "Sensitivity to the power of prior and likelihood", notes, left=3)


def scale_powers(fit: Fit, model: Model, rng: np.random.Generator) -> PowerScaling:
    # The prior of a group's members is part of the model's structure: its power would only rescale the group.
    scaled = [name for name in model.shapes if not model.parameters[name].parents]
    values, log_likelihood = fit.flat_parameters(), fit.statistics["log_likelihood"]
    priors = {name: ScaledPrior(model.parameters[name].example, values[name]) for name in scaled}
    terms = {name: prior.terms(values[name]) for name, prior in priors.items()}
    # A Jeffreys factor is left out, as a pole is: it is what counts as no information.
    joint = 0 if model.log_prior is None else model.log_prior.total(values)
    log_prior = np.reshape(sum(own.sum(axis=1) for own in terms.values()) + joint, log_likelihood.shape)
    rest = log_likelihood
    if len(scaled) < len(model.shapes):
        rest = rest + model.log_prior_of(values, model.shapes.keys() - scaled).reshape(rest.shape)
    if not np.isfinite(log_prior + rest).all():
        raise ModelError("Some draws lie too close to a bound for their prior to be scaled. Name others with priors=.")
    influences, factors = {}, Factors(log_prior, log_likelihood, rest)
    for name in fit.real_draws:
        from_prior = _draw_own_prior(model, name, rng) if name in scaled else None
        level = None if from_prior is None else priors[name].is_level(from_prior, values[name])
        for index, label in enumerate(fit.elements(name)):
            chains, support = np.ascontiguousarray(fit.element(label), dtype=float), fit.support(label)
            if np.isfinite(chains).all():
                own = None if from_prior is None or support.periodic else from_prior.reshape(PRIOR_DRAWS, -1)[:, index]
                influence = influence_on(chains, support, factors, own, name in scaled)
                excused = level is not None and level[index]
                influences[label] = replace(influence, conflict=False) if excused else influence
    return PowerScaling(influences, scaled, log_prior, fit)


def _draw_own_prior(model: Model, name: str, rng: np.random.Generator) -> Array | None:
    """`(n, *shape)`, if this parameter's prior is known apart from the others'."""
    prior = model.parameters[name].example
    return prior.draw(rng, PRIOR_DRAWS) if prior.normalised and model.log_prior is None else None
