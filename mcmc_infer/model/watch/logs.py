"""How near the logarithms in a function come to a density that has underflowed."""

import math
from typing import Any

import numpy as np

from mcmc_infer.model.watch.operation import Operation, is_array, users_line

ARGUMENT = {"log": 0, "log2": 0, "log10": 0, "xlogy": 1}  # the position of the one whose logarithm is taken
SMALLEST_NORMAL = float(np.finfo(float).tiny)
FIX = (
    "Work in logs throughout: write logpdf for log(pdf), a sum of logs for the log of a product, and np.logaddexp or "
    "logsumexp for the log of a sum."
)


class Logs:
    def __init__(self) -> None:
        self.headroom = math.inf  # the log of the least positive argument over the least normal number of its type
        self.least_place = ""
        self.zero_place = ""  # of the first log of zero that followed an underflow
        self._underflowed = False

    def note_underflow(self, *_: Any) -> None:
        self._underflowed = True

    def see(self, operation: Operation) -> None:
        name, args = operation.name, operation.args
        if name == "exp" and type(operation.result) is float:  # `math` raises no flag
            self._underflowed |= operation.result < SMALLEST_NORMAL and math.isfinite(args[0])
        if name not in ARGUMENT or len(args) <= ARGUMENT[name]:
            return
        argument = args[ARGUMENT[name]]
        if not (isinstance(argument, float | np.floating | list) or is_array(argument)):
            return
        if (values := np.asarray(argument)).dtype.kind != "f":
            return
        least = float(np.min(values, where=values > 0, initial=np.inf))
        if (headroom := math.log(least) - math.log(np.finfo(values.dtype).tiny)) < self.headroom:
            self.headroom, self.least_place = headroom, users_line()
        if self._underflowed and not self.zero_place and (values == 0).any():
            self.zero_place = users_line()


def describe_underflow(place: str) -> str:
    return f"a density underflows to 0 before its log is taken ({place}). {FIX}"
