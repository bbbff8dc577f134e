"""How good a timed run's draws are: their effective number, R-hat, and distance from the reference."""

import numpy as np

from benchmarks import posteriordb
from benchmarks.field import judge, quantities, references, sources
from benchmarks.field.translation import from_stan
from benchmarks.posteriordb import Draws

MOST_EXAMINED = 100
BATCHES = 40


def slowest(draws: Draws) -> list[np.ndarray]:
    """The `(chain, draw)` arrays of all scalars or, of many, those whose mean or variance wanders most by batches."""

    def wandering(x):
        batches = x.ravel()[: x.size - x.size % BATCHES].reshape(BATCHES, -1)
        return max(y.mean(axis=1).var() / y.var() for y in (batches, (batches - batches.mean()) ** 2))

    scalars = list(posteriordb.scalars(draws).values())
    if len(scalars) > MOST_EXAMINED:
        with np.errstate(invalid="ignore"):  # a stuck scalar gives NaN, which sorts last
            scalars = [scalars[i] for i in np.argsort([wandering(x) for x in scalars])[-MOST_EXAMINED:]]
    return scalars


def distance(found: dict, expected: dict) -> float:
    """The worst mean or sd, as a share of the Monte Carlo errors that the field set's judge allows."""
    errors = judge.discrepancies(found, {label: quantities.Moments(*row) for label, row in expected.items()})
    return max(map(abs, errors.values())) / judge.limit(len(errors))


def assess(model: str, draws: Draws, is_ours: bool) -> dict:
    """`ess`, `r_hat` and `off`, which is above 1 if the run disagrees. Without a reference, `moments` replace `off`."""
    from arviz_stats.base import array_stats

    if model in sources.NAMES and not is_ours:
        draws, _ = from_stan(model, dict(draws))
    examined = slowest(quantities.invariants(model, draws))
    # arviz-stats credits a stuck chain with every draw, and gives it an R-hat of NaN.
    r_hat = np.max([array_stats.rhat(x) for x in examined])
    ess = posteriordb.effective_draws({"x": np.stack(examined, axis=-1)}) if np.isfinite(r_hat) else 1.0
    record = {"ess": round(ess, 1), "r_hat": round(float(np.nan_to_num(r_hat, nan=99, posinf=99)), 3)}
    if model in posteriordb.NAMES:
        off = posteriordb.worst_discrepancy(model, posteriordb.moments(draws)) / posteriordb.AGREEMENT
    else:
        found = quantities.moments(model, draws)
        if not (expected := references.load(model).moments):
            return record | {"moments": {label: [float(f"{x:.5g}") for x in row] for label, row in found.items()}}
        off = distance(found, expected)
    return record | {"off": round(float(np.nan_to_num(off, nan=99, posinf=99)), 2)}
