"""Numbers rounded to their uncertainty."""

import math
from collections.abc import Sequence
from typing import NamedTuple

MISSING = "-"


class Rounding(NamedTuple):
    """How a group of numbers is written: in units of 10**`power`, down to the digit in place 10**`last`."""

    power: int
    last: int

    def digits(self, value: float) -> str:
        """A finite number without its power of ten."""
        scaled = value / 10.0**self.power if self.power else value
        decimals = self.power - self.last
        text = f"{round(scaled, decimals):.{max(decimals, 0)}f}"
        return text if float(text) else text.lstrip("-")

    def text(self, value: float | None) -> str:
        """A number as in "2460000.250" or "3.00e-12"."""
        if value is None or math.isnan(value):
            return MISSING
        if math.isinf(value):
            return str(value)
        return self.digits(value) + (f"e{self.power}" if self.power else "")

    def scaled(self, tex: str, bracket: bool = False) -> str:
        """TeX that was written with `digits`, times the power of ten."""
        return (f"({tex})" if bracket else tex) + rf" \times 10^{{{self.power}}}" if self.power else tex

    def estimate(self, low: float, value: float, high: float) -> str:
        """TeX for a value with its distances to the ends of an interval."""
        middle, down, up = map(self.digits, (value, value - low, high - value))
        return self.scaled(rf"{middle} \pm {up}" if up == down else f"{middle}^{{+{up}}}_{{-{down}}}", up == down)


def rounding(size: float, uncertainty: float, digits: int = 2) -> Rounding:
    """For numbers near `size`, keep `digits` significant digits of `uncertainty`, or without one six of `size`."""
    leading = _exponent(size) if math.isfinite(size) and size else 0
    if math.isfinite(uncertainty) and uncertainty > 0:
        last = max(_exponent(uncertainty, digits) - digits + 1, leading - 16)
    else:
        mantissa = f"{abs(size):.11e}".partition("e")[0].rstrip("0") if math.isfinite(size) else ""
        last = leading - min(max(len(mantissa) - 2, 0), 5 if len(mantissa) > 12 else 11)
        last = min(last, 0) if leading < 7 else last
    leading = max(leading, last)
    plain = leading >= -3 and (last <= 0 or leading < 5)
    return Rounding(0 if plain else max(leading, -307), last)


def rounding_for(ends: Sequence[float], widths: Sequence[float], digits: int, integer: bool) -> Rounding:
    """For an estimate in print: so many `digits` of the least of `widths`, and no decimals for an integer."""
    style = rounding(max(map(abs, ends)), min((width for width in widths if width > 0), default=0.0), digits)
    return Rounding(0, 0) if integer and style.last < 0 else style


def _exponent(value: float, digits: int = 15) -> int:
    return int(f"{abs(value):.{digits - 1}e}".partition("e")[2])


def significant(value: float | None, digits: int = 3) -> str:
    """A number to so many significant digits."""
    return MISSING if value is None else rounding(value, abs(value), digits).text(value)


def with_error(value: float, error: float, digits: int = 2) -> str:
    """A number and its error as in "2460000.2500 ± 0.0048"."""
    style = rounding(value, error, digits)
    return f"{style.text(value)} ± {style.text(error)}"
