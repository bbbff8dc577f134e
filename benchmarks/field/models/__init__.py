"""The models. Each is a function of its data set, and is never respelled to suit the library.

Each imports the parts of SciPy that it uses, so that a timed process pays for no other model's.
"""

import importlib

import mcmc_infer as mi
from benchmarks.field.sources import load_data

KINDS = {
    "hierarchies": ["surgical", "glmm", "pilots", "radon_all", "dogs"],
    "ecology": ["mth", "mtbh", "butterfly"],
    "item_response": ["bones", "sat", "science"],
    "mixtures": ["survey", "collapse", "mixture5", "hmm", "drive"],
    "dynamics": ["sir", "soil", "covid"],
    "regression": ["splines", "prophet", "prostate"],
    "gaussian_processes": ["votes", "kronecker"],
}


def definition(name: str):
    """The function that builds the model. Only its own file is imported."""
    kind = next(kind for kind, names in KINDS.items() if name in names)
    return getattr(importlib.import_module(f"{__name__}.{kind}"), name)


def build(name: str) -> mi.Model:
    return definition(name)(load_data(name))
