"""Check that each NumPyro model of the field set is ours: `python -m benchmarks.peers.same_posterior [MODEL ...]`.

At a few points, our log density plus the log Jacobian of the centring must be NumPyro's plus a constant.
"""

import sys

import jax
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import init_to_feasible
from numpyro.infer.util import log_density

from benchmarks.field.models import build
from benchmarks.field.same_posterior import POINTS, report
from benchmarks.field.sources import NAMES
from benchmarks.field.translation import from_stan
from benchmarks.peers import with_numpyro
from benchmarks.peers.numpyro_models import definition

# The points lie about the origin of the unconstrained space, or close to the mass where two ODE solvers must agree.
RADIUS, CLOSE = 0.3, 0.05
CENTRES = with_numpyro.INITIAL | {"soil": {"k1": 0.2, "k2": 0.5, "alpha21": 0.8, "alpha12": 0.5, "sigma": 0.4}}


def differences(name: str) -> tuple[float, float]:
    """The range of NumPyro's log density over the points, and the range of ours minus NumPyro's."""
    peer, model = definition(name), build(name)
    centre = {key: np.array(x, dtype=float) for key, x in CENTRES.get(name, {}).items()}
    radius = CLOSE if centre else RADIUS

    @jax.jit
    def evaluate(number):
        sites = handlers.trace(handlers.substitute(handlers.seed(peer, 0), substitute_fn=init_to_feasible)).get_trace()
        free = {k: site for k, site in sites.items() if site["type"] == "sample" and not site["is_observed"]}
        point, rng = {}, np.random.default_rng(1)
        for label, site in free.items():
            transform = biject_to(site["fn"].support)
            middle = transform.inv(centre.get(label, site["value"]))
            frequencies = rng.uniform(1, 100, np.shape(middle))  # scatters the points, and compiles quickly
            point[label] = transform(middle + radius * jax.numpy.sin(number * frequencies))
        return point, log_density(peer, (), {}, point)[0]

    theirs, ours = [], []
    for number in range(1, POINTS + 1):
        point, density = jax.device_get(evaluate(float(number)))
        values, log_jacobian = from_stan(name, point)
        theirs.append(density)
        ours.append(model.log_density(**values) + log_jacobian)
    return float(np.ptp(theirs)), float(np.ptp(np.subtract(ours, theirs)))


if __name__ == "__main__":
    verdicts = [report(name, *differences(name)) for name in sys.argv[1:] or NAMES]
    raise SystemExit(not all(verdicts))
