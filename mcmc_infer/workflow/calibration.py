"""Simulation-based calibration (Talts et al., arXiv:1804.06788; Modrák et al., arXiv:2211.02383)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from mcmc_infer.arrays import Array, flatten
from mcmc_infer.errors import ConvergenceError, ModelError
from mcmc_infer.model.functions import UserFunction, take
from mcmc_infer.model.likelihood import Observations
from mcmc_infer.model.model import Model
from mcmc_infer.model.naming import Labels
from mcmc_infer.model.space import Values, describe_values
from mcmc_infer.run.choice import resolve_sampler
from mcmc_infer.run.fit import Fit
from mcmc_infer.run.sampling import sample
from mcmc_infer.run.settings import Settings, resolve_seed
from mcmc_infer.samplers.base import Sampler, require_count
from mcmc_infer.summary.digits import significant
from mcmc_infer.summary.render import Table, Tabular, list_some
from mcmc_infer.workflow.common import stream
from mcmc_infer.workflow.replicates import distributions_at, replicate

FALSE_ALARMS = 0.01
TOLERATED_FAILURES = 0.05
FEWEST_SIMULATIONS = 10
LOG_LIKELIHOOD = "log likelihood"
ROWS_SHOWN = 30


@dataclass(frozen=True, repr=False)
class Calibration(Tabular):
    """Whether the posteriors of simulated data sets hold the true values as often as they should.

    `ranks[name]` counts, for each simulation, how many of `draws` posterior draws lie below the truth: uniform on 0 to
    `draws` if all is right. `p_values` test that, `faults` names what is wrong with those that fail, and `failures`
    holds the error of each fit that failed, by the number of its simulation.
    """

    ranks: dict[str, Array]
    draws: int
    simulations: int
    p_values: dict[str, float]
    faults: dict[str, str]
    failures: dict[int, str]
    calls: int
    seed: int
    labels: Labels = field(default_factory=Labels)

    @property
    def passed(self) -> bool:
        """No rank is at fault, and at most 5% of the fits failed. A right sampler fails once in 100 times at most."""
        return not self.faults and len(self.failures) <= TOLERATED_FAILURES * self.simulations

    def table(self) -> Table:
        rows = []
        shown = set(sorted(self.p_values, key=self.p_values.__getitem__)[:ROWS_SHOWN])
        for name in filter(shown.__contains__, self.ranks):
            centrality = np.abs((self.ranks[name] + 0.5) / (self.draws + 1) - 0.5)
            coverages = [f"{np.mean(centrality < prob / 2):.0%}" for prob in (0.5, 0.9)]
            verdict = [self.faults.get(name, "right"), significant(self.p_values[name], 2)]
            rows.append([self.labels.show(name), *verdict, *coverages])
        findings = [f"the posterior is wrong for {list_some(list(self.faults))}"] if self.faults else []
        findings += [f"{len(self.failures)} of the fits failed"] if self.failures else []
        title = f"Calibration {'passed' if self.passed else 'FAILED'} on {self.simulations} simulated data sets"
        notes = [f"Simulation {number} failed at {error}" for number, error in list(self.failures.items())[:3]]
        if self.p_values:
            notes.append(f"A quantity fails at a p-value under {FALSE_ALARMS / len(self.p_values):.2g}.")
        if len(self.p_values) > ROWS_SHOWN:
            notes.append(f"These are the {ROWS_SHOWN} worst of {len(self.p_values):,} quantities.")
        header = ["", "posterior", "p-value", "truth in 50% interval", "in 90% interval"]
        return Table(header, rows, title + (": " + ", and ".join(findings) if findings else "") + ".", notes, left=2)


def calibrate(
    model: Model,
    sampler: str | Sampler = "auto",
    *,
    simulations: int = 100,
    simulate: Callable[..., Any] | None = None,
    ess: float = 400,
    seed: Any = None,
) -> Calibration:
    """Test a model and a sampler together: draw parameters from the prior, simulate data, fit, and rank the truth.

    `simulate` receives by name the parameters and inputs that it asks for, and `rng`. It returns new data, a dict of
    new inputs if the model has no `data`, or a whole `Model`. A model with `log_likelihood` needs it; any other draws
    from its own likelihood by default. Each fit runs to `ess`.
    """
    seed = resolve_seed(seed)
    _check_request(model, sampler, simulations, simulate, ess)
    rng, count = stream("calibrate", seed), max(int(ess) // 4 - 1, 9)  # few enough to be all but independent
    truths = model.draw_prior(simulations, rng)
    ranks: dict[str, list[int]] = {}
    failures, calls = {}, 0
    for number, own in enumerate(rng.spawn(simulations)):
        truth = take(truths, slice(number, number + 1))
        simulated = _simulate(model, truth, simulate, own)
        try:
            fit = sample(simulated, sampler, seed=own, ess=ess, progress=False)
        except (ConvergenceError, ModelError) as error:
            fit, failures[number] = error.fit, f"{describe_values(take(truth, 0))}: {error}"
        # A fit that failed is still ranked if it has draws: leaving out the hard data sets would hide their faults.
        if fit is not None:
            calls += fit.calls
            if fit.statistics and fit.statistics["log_likelihood"].size >= count:
                for name, rank in _rank(fit, simulated, truth, count, own).items():
                    ranks.setdefault(name, []).append(rank)
    arrays = {name: np.array(own) for name, own in ranks.items() if len(own) > 1}
    tests = {name: judge_uniformity((own + rng.random(len(own))) / (count + 1)) for name, own in arrays.items()}
    faults = {name: fault for name, (p_value, fault) in tests.items() if p_value < FALSE_ALARMS / len(tests)}
    p_values = {name: p_value for name, (p_value, _) in tests.items()}
    return Calibration(arrays, count, simulations, p_values, faults, failures, calls, seed, model.labels)


def _check_request(model: Model, sampler: str | Sampler, simulations: int, simulate: Any, ess: float) -> None:
    """Raise `ModelError` for a mistake in the call, which would otherwise be counted as failed fits."""
    if not isinstance(model, Model):
        raise ModelError(f"calibrate takes a Model, not {type(model).__name__}. For a fit, pass fit.model.")
    resolve_sampler(sampler)
    Settings(0, ess, None, None, None)
    require_count("simulations", simulations)
    if not simulations or simulations < FEWEST_SIMULATIONS:
        raise ModelError(f"It takes {FEWEST_SIMULATIONS} simulations or more to see a fault, not {simulations}.")
    if simulate is None and model.has_likelihood and not isinstance(model.likelihood, Observations):
        model.draw_prior(1, np.random.default_rng(0))
        raise ModelError(
            "A log_likelihood does not say how to make data. Pass simulate=, a function of the parameters and rng "
            "that returns the Model of a simulated data set."
        )


def _simulate(model: Model, truth: Values, simulate: Any, rng: np.random.Generator) -> Model:
    if simulate is None:
        if not model.has_likelihood:
            return model
        data = {}
        for name, batch in distributions_at(model, truth, {}).items():
            drawn = replicate(batch, truth, name, model.observed[name], rng)[0]
            data[name] = np.ma.masked_array(drawn, ~model.observed[name])
        assert isinstance(model.likelihood, Observations)
        return model.with_data(data if model.likelihood.several else next(iter(data.values())))
    made = UserFunction(simulate, "simulate", model.shapes, model.constants_for(simulate) | {"rng": rng}).single(truth)
    if isinstance(made, Model):
        if made.shapes != model.shapes:
            raise ModelError(f"simulate must return a Model with the parameters {model.shapes}, not {made.shapes}.")
        return made
    if made is not None and model.data:
        return model.with_data(made)
    if isinstance(made, Mapping) and made:
        return model.with_data(inputs=made)
    raise ModelError(
        "simulate must return new data, a dict of new inputs or, where the likelihood closes over its data, a Model."
    )


def _rank(fit: Fit, model: Model, truth: Values, count: int, rng: np.random.Generator) -> dict[str, int]:
    """How many of `count` spaced draws lie below the truth, with ties broken at random."""
    draws = flatten(fit.draws | {LOG_LIKELIHOOD: fit.statistics["log_likelihood"]})
    draws = take(draws, np.linspace(0, len(draws[LOG_LIKELIHOOD]), count, endpoint=False).astype(int))
    truth = truth | model.derive(truth)
    if model.has_likelihood:
        # It moves with data and parameters together, so it shows faults that no single parameter does, such as data
        # that are ignored. Truth and draws are evaluated in one way, so that equal points tie.
        both = {name: np.concatenate([truth[name], draws[name]]) for name in model.shapes}
        log_likelihoods = model.space.evaluate_values(both).terms[:, 1]
        truth[LOG_LIKELIHOOD], draws[LOG_LIKELIHOOD] = log_likelihoods[:1], log_likelihoods[1:]
    ranks: dict[str, int] = {}
    for name, value in truth.items():
        own, true = draws[name].reshape(count, -1), value.reshape(-1)
        below = (own < true).sum(axis=0) + rng.integers((own == true).sum(axis=0) + 1)
        defined = ~(np.isnan(own).any(axis=0) | np.isnan(true))
        labels = model.coords.elements(name, value.shape[1:])
        ranks |= {label: int(rank) for label, rank, known in zip(labels, below, defined, strict=True) if known}
    return ranks


def judge_uniformity(levels: Array) -> tuple[float, str]:
    """A p-value for independent `levels` being uniform on (0, 1), and what the posterior gets wrong if they are not.

    A level is the posterior probability below the true value. The mean and the spread of their normal scores catch
    a shifted posterior and one of the wrong width; Kolmogorov's distance catches any other fault.
    """
    count, scores = len(levels), special.ndtri(levels)
    shift, spread = scores.sum() / math.sqrt(count), np.square(scores - scores.mean()).sum()
    gaps = np.sort(levels) - np.arange(count) / count
    distance = max(gaps.max(), 1 / count - gaps.min())
    one_sided = {
        "too low": special.ndtr(-shift),
        "too high": special.ndtr(shift),
        "too narrow": special.chdtrc(count - 1, spread),
        "too wide": special.chdtr(count - 1, spread),
        "misshapen": special.smirnov(count, distance),
    }
    p_value = min(6 * float(min(one_sided.values())), 1.0)
    # Kolmogorov's distance sees a plain fault too, but cannot name it.
    plain = min(list(one_sided)[:4], key=one_sided.__getitem__)
    return p_value, plain if one_sided[plain] < max(1e-3, 6 * one_sided["misshapen"]) else "misshapen"
