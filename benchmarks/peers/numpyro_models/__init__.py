"""The models in NumPyro, vectorised, with `scan` for recursions and fixed Runge-Kutta steps for ODEs.

Those of the field set have the parameters of posteriordb's Stan programs, under the same names.
`benchmarks.peers.same_posterior` checks their densities.
"""

from collections.abc import Callable
from functools import partial

from benchmarks import pharmacokinetics, posteriordb
from benchmarks.field import sources
from benchmarks.peers.numpyro_models import eleven, field_effects, field_processes


def definition(name: str) -> Callable[[], None]:
    """The model, with its data bound."""
    if name in sources.NAMES:
        return partial((vars(field_effects) | vars(field_processes))[name], sources.load_data(name))
    data = [pharmacokinetics.simulate()] if name == "pharmacokinetics" else posteriordb.arguments(name)
    return partial(getattr(eleven, name), *data)
