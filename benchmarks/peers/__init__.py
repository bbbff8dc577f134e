"""The posteriors in other libraries, under settings that were fixed before any timing.

Each `with_*` module has `run(model, setting, length, seed)`. It warms up, takes `length` draws a chain, and returns a
`Result`. A `setting` is "dense" or "diagonal".
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

CHAINS = 2  # one a core: more would only repeat the warm-up
WARM_UP = 500  # of Stan and NumPyro: half of Stan's default, which saves them time
# A dense metric, or nutpie's low-rank one, where 500 iterations can learn it: at most 30 parameters, but for the
# non-centred schools. Stan's reference run found it needed on prophet too.
DENSE = {"kidiq", "wells", "garch", "mixture", "ark", "lynx", "gp", "diamonds", "prophet"}
DENSE |= {"surgical", "bones", "survey", "drive", "sir", "hmm", "pilots", "collapse", "soil", "mixture5"}
# Starts in the main mode, where a random one can end in a minor mode. Ours gets none.
INITIAL = {
    "lynx": {"theta": [0.55, 0.03, 0.8, 0.025], "z_init": [33, 6], "sigma": [0.5, 0.5]},
    "sir": {"beta": 1, "gamma": 0.2, "xi": 10, "delta": 0.3},
    "hmm": {"mu": [9, 19, 29], "sigma": [1, 3, 2]},
    "mixture5": {"mu": [-10, -3, 2, 3, 5]},
}
STAN_BUILDS = Path(os.environ.get("STAN_BUILDS", Path(__file__).parents[1] / "results/stan"))
STEPS_A_YEAR = 3


class Result(NamedTuple):
    draws: dict  # `(chain, draw, ...)` arrays, under our names or, on the field set, under the Stan program's
    summary: Any  # to be printed
    warming: float  # seconds of warm-up, without compilation
    drawing: float  # seconds of the draws after it


def quantiles(draws: dict) -> dict:
    """The cheapest summary, for a peer that has no table of its own in the process."""
    import numpy as np  # here, so that a timed process imports it after its clock has started

    return {name: np.percentile(x, [5, 50, 95], axis=(0, 1)) for name, x in draws.items()}


def predator_prey_step(u, v, theta):
    """One Runge-Kutta step of the Lotka-Volterra equations, in any array library."""
    h = 1 / STEPS_A_YEAR

    def rates(u, v):
        return (theta[0] - theta[1] * v) * u, (theta[3] * u - theta[2]) * v

    u1, v1 = rates(u, v)
    u2, v2 = rates(u + h / 2 * u1, v + h / 2 * v1)
    u3, v3 = rates(u + h / 2 * u2, v + h / 2 * v2)
    u4, v4 = rates(u + h * u3, v + h * v3)
    return u + h / 6 * (u1 + 2 * (u2 + u3) + u4), v + h / 6 * (v1 + 2 * (v2 + v3) + v4)
