"""A model's prior as a model of its own, whose evidence is the constant that normalises that prior."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from mcmc_infer.arrays import flatten
from mcmc_infer.distributions.improper import Flat, LogFlat
from mcmc_infer.errors import ConvergenceError, ImproperPosteriorError, ModelError
from mcmc_infer.failures import tolerating_only
from mcmc_infer.model.model import Model
from mcmc_infer.model.unconstrained import ModelSpace
from mcmc_infer.run.fit import Fit
from mcmc_infer.run.sampling import sample
from mcmc_infer.workflow.common import thin

PRIOR_ESS = 1000
CHECKED_DRAWS = 200


class NoEvidenceError(ModelError):
    """The prior has no finite integral, or none that could be found."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"This model has no evidence, because {self.reason}"


def fit_prior(fit: Fit, model: Model, log_prior: Callable[..., Any] | None, rng: np.random.Generator) -> Fit | None:
    """A fit of the part of the prior that is not known to integrate to one, if there is such a part."""
    if model.initial is None and log_prior is not None:
        raise ModelError("log_prior= is for a model from from_log_density. This model already knows its prior.")
    if model.evidence_refusal() is None:
        return None
    prior = _unnormalised_part(model) if model.initial is None else _included_prior(fit, model, log_prior)
    try:
        return sample(prior, seed=rng, ess=PRIOR_ESS, progress=False)
    except ImproperPosteriorError as error:
        finding = str(error).replace("posterior", "prior").partition(". ")[0].rstrip(".")
        raise NoEvidenceError(f"its prior cannot be normalised. {finding}. Give it a proper one.") from error
    except (ConvergenceError, ModelError) as error:
        raise NoEvidenceError(f"its prior could not be sampled alone, to normalise it: {error}") from error


def _unnormalised_part(model: Model) -> Model:
    """The model of the parameters that unnormalised terms read, and their ancestors. The others integrate to one."""
    parameters = model.parameters
    joint = {*parameters} if model.jeffreys else {*model.log_prior.function.names} if model.log_prior else set()
    kept = joint | {name for name, one in parameters.items() if not one.example.normalised}
    for name in reversed(parameters):
        kept.update(parameters[name].parents if name in kept else ())
    shaped = joint.union(*(parameters[name].parents for name in kept))
    for name, one in parameters.items():
        flat = type(one.example) in (Flat, LogFlat) and not one.example.has_finite_integral()
        if flat and name not in shaped:
            raise NoEvidenceError(f"the {one.example.family} prior of {name} is improper. Give it a proper one.")
    kept = kept or {next(iter(parameters))}  # log_prior is a constant
    prior = copy.copy(model)
    for part in ("priors", "parameters", "shapes", "supports", "examples"):
        setattr(prior, part, {name: one for name, one in getattr(model, part).items() if name in kept})
    prior.likelihood, prior.gradient, prior.derived = None, None, {}
    absent = dict.fromkeys(("likelihood", "log_likelihood", "data", "gradient", "derived"))
    prior.definition = model.definition | absent | {"priors": prior.priors | model.fixed, "blobs": []}
    prior.space = ModelSpace(prior)
    return prior


def _included_prior(fit: Fit, model: Model, log_prior: Callable[..., Any] | None) -> Model:
    if log_prior is None or model.source is None:
        raise NoEvidenceError(
            "a log density does not say which part of it is the prior. Pass the function that it adds for that: "
            "evidence(fit, log_prior=...)."
        )
    same = {name: model.source[1][name] for name in ("initial", "names", "parameter_names", "vectorized")}
    try:
        with tolerating_only():
            prior = Model.from_log_density(log_prior, **same)
            terms = prior.log_terms(flatten(thin(fit.draws, CHECKED_DRAWS, model.shapes)))
    except (ValueError, TypeError, IndexError) as error:
        given = "a batch of points, one in each row" if same["vectorized"] else "one point"
        raise ModelError(f"log_prior must take what the log density takes, which is {given}. It failed.") from error
    if np.isneginf(terms).any():
        raise ModelError("log_prior is -inf at some of the draws, so it is not the prior in this fit's log density.")
    return prior
