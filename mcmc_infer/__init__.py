"""Bayesian inference by MCMC: plain NumPy in, no tuning, an answer of known precision out."""

import importlib as _importlib
import typing as _typing

from mcmc_infer.distributions import *
from mcmc_infer.errors import *
from mcmc_infer.explore import *
from mcmc_infer.model import *
from mcmc_infer.optimize import *
from mcmc_infer.run import *
from mcmc_infer.samplers import *
from mcmc_infer.summary import *
from mcmc_infer.version import __version__ as __version__

_AT_ONCE = ("distributions", "errors", "explore", "model", "optimize", "run", "samplers", "summary")
_ON_FIRST_USE = ("workflow", "exact")  # and `plot`: a script that only samples does not wait for them

if _typing.TYPE_CHECKING:
    from mcmc_infer import plot as plot
    from mcmc_infer.exact import *
    from mcmc_infer.workflow import *
else:

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return ["plot", *(public for layer in _AT_ONCE + _ON_FIRST_USE for public in _load(layer).__all__)]
        if name in (*_ON_FIRST_USE, "plot"):
            return _load(name)
        for layer in () if name.startswith("_") else _ON_FIRST_USE:
            if name in _load(layer).__all__:
                return getattr(_load(layer), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})

    def _load(module: str) -> object:
        return _importlib.import_module(f"{__name__}.{module}")
