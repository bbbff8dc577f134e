"""What every step after a fit starts with: a fit that can be built on, and a random stream of its own."""

import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from mcmc_infer.errors import ConvergenceError, ModelError
from mcmc_infer.model.functions import take
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import LIKELIHOOD, Values
from mcmc_infer.model.target import Target
from mcmc_infer.run.fit import Fit
from mcmc_infer.run.parallel import place_calls
from mcmc_infer.run.settings import resolve_seed
from mcmc_infer.run.storage.journal import Journal, JournalledCalls

SPOT_CHECKS = 3


def stream(purpose: str, seed: Any, fit: Fit | None = None) -> np.random.Generator:
    """Random numbers fixed by `seed`, or else by the fit's, that never repeat those which made the draws."""
    seed = fit.seed if seed is None and fit is not None else resolve_seed(seed)
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def model_of(fit: Fit, purpose: str) -> Model:
    if not isinstance(fit, Fit):
        raise ModelError(f"{purpose} takes a fit, not {type(fit).__name__}. Make one with fit = sample(model).")
    return fit.require_model(purpose)


def require_converged(fit: Fit, purpose: str) -> None:
    if not fit.converged:
        raise ConvergenceError(
            f"{purpose} needs draws from the posterior, and this fit did not converge: {fit.record.shortfall}.", fit
        )


def require_unchanged(fit: Fit, purpose: str) -> int:
    """Refuse a likelihood that no longer gives the values stored with the draws. Returns the calls that it took."""
    model, stored = model_of(fit, purpose), fit.statistics["log_likelihood"].ravel()
    if not model.has_likelihood:
        return 0
    rows = np.linspace(0, len(stored) - 1, SPOT_CHECKS).astype(int)
    now = model.space.evaluate_values(take(fit.flat_parameters(), rows)).terms[:, LIKELIHOOD]
    # One agreement is enough: a draw closer to a bound than a float can show is not the point that was evaluated.
    if not np.isclose(now, stored[rows], rtol=1e-7, atol=1e-3 + fit.record.solver_error).any():
        raise ModelError(
            f"{purpose} needs the likelihood that was sampled, but the log likelihood of the first draw was "
            f"{stored[0]:.8g} and is now {now[0]:.8g}. A variable that it reads has changed: restore "
            "that, or sample again."
        )
    return len(rows)


@contextmanager
def open_target(model: Model, workers: Any) -> Iterator[Target]:
    """A target whose likelihood is called on `workers`, as `sample` takes them."""
    with closing(place_calls(model.space, workers)) as where:
        target = Target(model.space)
        target.evaluator = JournalledCalls(model.space, where, Journal())
        yield target


def thin(draws: Values, most: int) -> Values:
    """At most about `most` evenly spaced draws, from arrays `(chain, draw, *shape)`."""
    chains, length = next(iter(draws.values())).shape[:2]
    stride = -(-length // max(most // chains, 1))
    return {name: value[:, ::stride] for name, value in draws.items()}


def flatten(draws: Values) -> Values:
    """From `(chain, draw, *shape)` to `(chain * draw, *shape)`."""
    return {name: value.reshape(value.shape[0] * value.shape[1], *value.shape[2:]) for name, value in draws.items()}
