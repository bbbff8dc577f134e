"""Tick labels that need no offset. This imports matplotlib, so it is loaded only when a figure is drawn."""

import math
from typing import Any

from matplotlib import ticker


def power_of_ten(low: float, high: float) -> int:
    """The power to write the ticks of this view in, or 0 where plain digits are no longer."""
    leading = math.floor(math.log10(max(abs(low), abs(high))))
    return leading if leading < -3 or (leading > 4 and abs(high - low) > 1e5) else 0


class WholeValues(ticker.Formatter):
    """Writes each tick in full, to as many digits as tell it from the next."""

    axis: Any

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self._write([x], self.axis.get_majorticklocs())[0]

    def format_ticks(self, values: Any) -> list[str]:
        return self._write(values, values)

    def _write(self, values: Any, ticks: Any) -> list[str]:
        low, high = self.axis.get_view_interval()
        power, step = power_of_ten(low, high), abs(ticks[1] - ticks[0]) if len(ticks) > 1 else abs(high - low)
        decimals = max(power - math.floor(math.log10(step * 1.01)), 0)
        texts = [f"{round(value / 10.0**power, decimals) + 0.0:.{decimals}f}" for value in values]
        if not power:
            return [text.replace("-", "\N{MINUS SIGN}") for text in texts]
        return [rf"${text}{{\times}}10^{{{power}}}$" if float(text) else "0" for text in texts]
