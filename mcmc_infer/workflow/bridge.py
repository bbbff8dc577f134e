"""The optimal bridge estimate of a normalising constant (Meng and Wong 1996), as a function of arrays."""

import math

import numpy as np
from scipy.special import expit

from mcmc_infer.arrays import Array
from mcmc_infer.summary.autocorrelation import error_of_average
from mcmc_infer.summary.diagnostics import diagnose_one
from mcmc_infer.summary.figure import Figure

BISECTIONS = 64


def bridge(at_draws: Array, at_proposals: Array) -> Figure:
    """The log constant and its error, from log(density / proposal) at posterior `(chain, draw)` and at proposals.

    Unlike importance weights, its terms are bounded, so its error holds however light the proposal's tails are.
    To leave a region out of the bridge, set `at_draws` to +inf there and `at_proposals` to -inf.
    """
    finite = np.concatenate([at_draws[np.isfinite(at_draws)], at_proposals[np.isfinite(at_proposals)]])
    if not (np.isfinite(at_draws).any() and np.isfinite(at_proposals).any()):
        return Figure(math.nan, math.inf)
    # The two samples are balanced by their effective sizes. Any balance is consistent, and this one is best.
    ess = diagnose_one(np.minimum(at_draws, finite.max()))[0]
    balance = math.log((ess if ess >= 1 else at_draws.size) / len(at_proposals))

    def terms(log_value: float) -> tuple[Array, Array]:
        return expit(log_value - balance - at_draws), expit(at_proposals + balance - log_value)

    low, high = finite.min() - 50, finite.max() + 50
    low = max(low, np.median(at_draws[np.isfinite(at_draws)]) - 1e4)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        from_posterior, from_proposal = terms(middle)
        if from_posterior.mean() * math.exp(balance) < from_proposal.mean():
            low = middle
        else:
            high = middle
    if not from_posterior.mean() > 0 or not from_proposal.mean() > 0:
        return Figure(math.nan, math.inf)
    error = math.hypot(
        error_of_average(from_posterior / from_posterior.mean()),
        (from_proposal / from_proposal.mean()).std(ddof=1) / math.sqrt(len(at_proposals)),
    )
    return Figure(float(middle), error)
