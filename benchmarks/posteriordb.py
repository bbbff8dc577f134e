"""Data and reference moments from a clone of posteriordb (github.com/stan-dev/posteriordb) at $POSTERIORDB."""

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace

import numpy as np

PEER = "NumPyro"  # stands in where posteriordb has no reference posterior
# Name: (data set, reference posterior).
SOURCES = {
    "kidiq": ("kidiq", "kidiq-kidscore_momiq"),
    "wells": ("wells_data", PEER),
    "garch": ("garch", "garch-garch11"),
    "mixture": ("low_dim_gauss_mix", "low_dim_gauss_mix-low_dim_gauss_mix"),
    "ark": ("arK", "arK-arK"),
    "lynx": ("hudson_lynx_hare", "hudson_lynx_hare-lotka_volterra"),
    "schools": ("eight_schools", "eight_schools-eight_schools_noncentered"),
    "gp": ("gp_pois_regr", "gp_pois_regr-gp_pois_regr"),
    "diamonds": ("diamonds", "diamonds-diamonds"),
    "radon": ("radon_mn", PEER),
    "irt": ("irt_2pl", PEER),
}
NAMES = list(SOURCES)
REGRESSIONS = ["kidiq", "wells", "ark", "diamonds"]
PEER_MOMENTS = Path(__file__).parent / "peers" / "moments.json"

# Among up to 432 correlated comparisons, chance passes this about once in 350 runs.
AGREEMENT = 4.5

Draws = Mapping[str, np.ndarray]
# Label: (estimate, Monte Carlo error).
Moments = dict[str, tuple[float, float]]


def database() -> Path:
    if "POSTERIORDB" not in os.environ:
        raise SystemExit("Set POSTERIORDB to a clone of github.com/stan-dev/posteriordb.")
    return Path(os.environ["POSTERIORDB"], "posterior_database")


def read_data_set(data_set: str) -> bytes:
    with zipfile.ZipFile(database() / "data/data" / f"{data_set}.json.zip") as archive:
        return archive.read(f"{data_set}.json")


def as_arrays(text: bytes) -> SimpleNamespace:
    """A JSON data set, with its lists as arrays."""
    return SimpleNamespace(**{key: np.array(v) if isinstance(v, list) else v for key, v in json.loads(text).items()})


def load_data(name: str) -> SimpleNamespace:
    return as_arrays(read_data_set(SOURCES[name][0]))


def regression_data(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Predictors (without a constant) and response of one of `REGRESSIONS`."""
    d = load_data(name)
    if name == "kidiq":
        return d.mom_iq[:, None], d.kid_score.astype(float)
    if name == "wells":
        return np.column_stack([d.dist / 100, d.arsenic, d.educ / 4]), d.switched
    if name == "ark":
        return np.column_stack([d.y[d.K - lag : -lag] for lag in range(1, d.K + 1)]), d.y[d.K :]
    return d.X[:, 1:] - d.X[:, 1:].mean(axis=0), d.Y


def arguments(name: str) -> tuple:
    """What a peer's model takes: predictors and response for a regression, and otherwise the data set."""
    return regression_data(name) if name in REGRESSIONS else (load_data(name),)


def reference(name: str) -> Moments:
    """posteriordb's means and mean squares or, where it has none, the `moments` of a long run of NumPyro."""
    posterior = SOURCES[name][1]
    if posterior == PEER:
        return json.loads(PEER_MOMENTS.read_text())[name]["moments"]
    result = {}
    for statistic, suffix in [("mean_value", ""), ("mean_squared_value", "^2")]:
        folder = database() / "reference_posteriors/summary_statistics" / statistic / statistic
        table = json.loads((folder / f"{posterior}.json").read_text())
        for label, value, error in zip(table["names"], table[statistic], table["mcse_mean"], strict=True):
            result[label + suffix] = (value, error)
    return result


def scalars(draws: Draws) -> dict[str, np.ndarray]:
    """Each element's `(chain, draw)` array, under posteriordb's 1-based label."""
    result = {}
    for name, values in draws.items():
        for index in np.ndindex(values.shape[2:]):
            label = f"{name}[{','.join(str(i + 1) for i in index)}]" if index else name
            result[label] = np.asarray(values[(..., *index)], dtype=float)
    return result


def effective_draws(draws: Draws) -> float:
    """The least bulk or tail ESS over all scalars, by arviz-stats."""
    from arviz_stats.base import array_stats

    return min(
        float(min(array_stats.ess(x, method="bulk"), array_stats.ess(x, method="tail", prob=(0.05, 0.95))))
        for x in scalars(draws).values()
    )


def moments(draws: Draws) -> Moments:
    """The mean, mean square and sd of every scalar, with Monte Carlo errors by arviz-stats."""
    from arviz_stats.base import array_stats

    result = {}
    for label, x in scalars(draws).items():
        result[label] = float(x.mean()), float(array_stats.mcse(x, method="mean"))
        result[f"{label}^2"] = float(np.mean(x**2)), float(array_stats.mcse(x**2, method="mean"))
        # method="sd" takes the ESS of the draws, not of their squares, and so understates the error under HMC.
        sd, variance_error = float(x.std()), float(array_stats.mcse((x - x.mean()) ** 2, method="mean"))
        result[f"sd({label})"] = sd, variance_error / (2 * sd)
    return result


def discrepancies(found: Moments, expected: Moments) -> dict[str, float]:
    """Found minus expected, for every expected moment, in combined Monte Carlo errors."""
    return {
        label: float((found[label][0] - value) / np.hypot(found[label][1], error))
        for label, (value, error) in expected.items()
    }


def worst_discrepancy(name: str, found: Moments) -> float:
    return float(np.max(np.abs(list(discrepancies(found, reference(name)).values()))))


def compare(name: str, draws: Draws) -> dict[str, float]:
    """`discrepancies` of `fit.draws` from the reference."""
    return discrepancies(moments(draws), reference(name))
