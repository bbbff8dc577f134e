"""The support of a scalar, and the names of an array's elements."""

import itertools
import math
from typing import NamedTuple


class Support(NamedTuple):
    """Bounds of a scalar. A periodic one wraps from `upper` round to `lower`."""

    lower: float = -math.inf
    upper: float = math.inf
    periodic: bool = False
    integer: bool = False

    @property
    def period(self) -> float:
        """The length of one turn, or 0 if the scalar is not periodic."""
        return self.upper - self.lower if self.periodic else 0.0


def element_names(name: str, shape: tuple[int, ...], index: tuple[int, ...] = ()) -> list[str]:
    """The names of an array's elements in C order, such as "beta[1, 2]": all, or those that begin with `index`."""
    elements = itertools.product(*map(range, shape[len(index) :]))
    return [f"{name}[{', '.join(map(str, index + rest))}]" for rest in elements] if shape else [name]
