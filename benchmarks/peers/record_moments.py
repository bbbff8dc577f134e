"""Record long NumPyro runs of the models for which posteriordb has no reference.

python -m benchmarks.peers.record_moments
"""

import json
import re

import numpyro

from benchmarks.peers import CHAINS, DENSE, WARM_UP
from benchmarks.peers.with_numpyro import fit, kept
from benchmarks.posteriordb import PEER, PEER_MOMENTS, SOURCES, effective_draws, moments

DRAWS, SEED = 8000, 1


def record(model: str) -> dict:
    from arviz_stats.base import array_stats

    mcmc = fit(model, "dense" if model in DENSE else "diagonal", DRAWS, SEED)
    draws = kept(mcmc.get_samples(group_by_chain=True))
    return {
        "least_ess": round(effective_draws(draws)),
        "largest_r_hat": round(max(float(array_stats.rhat(x, 0, 1).max()) for x in draws.values()), 4),
        "divergences": int(mcmc.get_extra_fields()["diverging"].sum()),
        "moments": {label: [float(f"{x:.7g}"), float(f"{error:.3g}")] for label, (x, error) in moments(draws).items()},
    }


def main() -> None:
    method = (
        f"NumPyro {numpyro.__version__}, NUTS in float64, {CHAINS} chains of {DRAWS} draws after {WARM_UP} of warm-up, "
        f"seed {SEED}, by benchmarks/peers/record_moments.py. Each entry is an estimate and its Monte Carlo error, by "
        "arviz-stats. The data sets are posteriordb's (github.com/stan-dev/posteriordb)."
    )
    models = {model: record(model) for model, (_, posterior) in SOURCES.items() if posterior == PEER}
    text = json.dumps({"method": method, **models}, indent=1)
    PEER_MOMENTS.write_text(re.sub(r"\[\s+(\S+)\s+(\S+)\s+\]", r"[\1 \2]", text) + "\n")


if __name__ == "__main__":
    main()
