"""`scipy.integrate.quad`, by the rules and the bisection of QUADPACK (Piessens et al. 1983).

In place of its extrapolation towards a singular end, that end is bisected until its error is negligible.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.callbacks import calling_back, trace_callback
from mcmc_infer.compiler.libraries.numerical import reals
from mcmc_infer.compiler.routines import Routine, join
from mcmc_infer.compiler.rows import over_rows
from mcmc_infer.compiler.subprograms import Repeated, Subprogram
from mcmc_infer.compiler.traced import Traced, find_traced

NARROW, END_WEIGHT = 2.0**-8, 1e3  # the error of so narrow a panel at an end counts this many times
MOST_ROUNDS = 250


@cache
def _rule(infinite: bool) -> tuple[Array, Array, Array]:
    """Nodes in (0, 1), and their Kronrod and Gauss weights. SciPy shows the nodes, which fix the weights."""
    from scipy.integrate import quad

    seen: list[float] = []
    quad(lambda x: seen.append(1 / (1 + x) if infinite else x) or 0.0, 0, np.inf if infinite else 1)  # type: ignore[func-returns-value]
    nodes, gauss = np.sort(seen), np.zeros(len(seen))
    gauss[1::2] = legendre.leggauss(len(nodes) // 2)[1] / 2
    return nodes, np.linalg.solve(legendre.legvander(2 * nodes - 1, len(nodes) - 1).T, np.eye(len(nodes))[0]), gauss


class Quadrature(Repeated):
    """The integral of the routine over (0, 1), and its error. A row starts with a panel's start and width."""

    calls = 2

    def __init__(self, routine: Routine, infinite: bool, epsabs: float, epsrel: float, limit: int) -> None:
        super().__init__(routine)
        self.rule, self.epsabs, self.epsrel, self.limit = _rule(infinite), epsabs, epsrel, limit
        self.subprogram = Subprogram(self._panel, 2, self.fixed)

    def _panel(self, panel: Any, fixed: Any) -> Any:
        """Its integral; the error, as QUADPACK estimates it; and the most that this estimate could be."""
        (start, width), (nodes, kronrod, gauss), tape = panel, self.rule, panel.tape
        place = Traced(tape, tape.input(np.ones(())))
        (values,) = over_rows([self.function(place, fixed).node], {place.node: start + width * nodes})
        mean = values @ kronrod
        spread, gap = abs(values - mean) @ kronrod, 200 * abs(values @ (kronrod - gauss))
        error = np.where(gap < spread, gap * np.sqrt(gap / spread), np.where(spread == 0, gap / 200, spread))
        error = np.maximum(error, 50 * np.finfo(float).eps * (abs(values) @ kronrod))
        return join(tape, [mean, error, spread]) * width

    def solve(self, rows: Array, panels: list[Any] | None = None) -> Array:
        """Adds to `panels` the owners, starts and widths of those that each integral ends with."""
        first = self.subprogram(rows)
        results, errors = first[:, :2], first[:, 1]
        rough = (errors > self._tolerance(first[:, 0])) | ((errors == first[:, 2]) & (errors != 0))
        panels = [] if panels is None else panels
        panels.append((np.flatnonzero(~rough), rows[~rough, :2]))
        places = np.flatnonzero(rough)
        table, results[places] = np.hstack([rows[places, :2], results[places]])[:, None], np.nan
        for _ in range(MOST_ROUNDS):  # the table has each problem's panels: start, width, integral and error
            if not len(places):
                break
            worst = np.arange(len(places)), _weighted(table)[0].argmax(axis=1)
            halves = np.stack([rows[places]] * 2)
            halves[..., :2] = table[worst][:, :2] * [1, 0.5]
            halves[1, :, 0] += halves[1, :, 1]
            found = self.subprogram(np.concatenate(halves)).reshape(2, -1, 3)
            table[worst], right = np.concatenate([halves[..., :2], found[..., :2]], axis=-1)
            table = np.hstack([table, right[:, None]])
            totals, (weighted, count) = table[..., 2:].sum(axis=1), _weighted(table)
            done = weighted.sum(axis=1) <= self._tolerance(totals[:, 0])
            results[places[done]] = totals[done]
            panels.append((places[done].repeat(table.shape[1]), table[done, :, :2].reshape(-1, 2)))
            going = ~done & np.isfinite(totals[:, 0]) & (count < self.limit)
            places, table = places[going], table[going]
        return np.where(np.isfinite(results).all(axis=1, keepdims=True), results, np.nan)

    def _tolerance(self, integrals: Array) -> Array:
        return np.maximum(self.epsabs, self.epsrel * abs(integrals))

    def gradient(self, rows: Array, adjoints: Array) -> Array:
        panels: list[Any] = []
        self.solve(rows, panels)
        (owners, ends), total = map(np.concatenate, zip(*panels, strict=True)), np.zeros(rows.shape)
        parts = np.hstack([ends, rows[owners, 2:]])
        np.add.at(total, owners, self.subprogram.gradient(parts, adjoints[owners, :1] * [1.0, 0.0, 0.0]))
        return total


def _weighted(table: Array) -> tuple[Array, Array]:
    """The panels' errors, and how many panels count towards SciPy's limit."""
    start, width, _, error = np.moveaxis(table, -1, 0)
    gap = np.minimum(start, 1 - start - width)
    narrow = (width < NARROW) & (gap <= width)
    return np.where(narrow & (gap == 0), END_WEIGHT * error, error), (~narrow).sum(axis=1)


@calling_back("scipy.integrate.quad")
def quad(
    traced: Traced,
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: Any = None,
) -> Any:
    args, (low, high) = args if isinstance(args, tuple) else (args,), (x.reshape(()) for x in reals(a, b, traced)[:2])
    below, above = (find_traced(end) is None and bool(np.isinf(end)) for end in (a, b))
    if (below and a > 0) or (above and b < 0) or (points is not None and (below or above)):
        raise NotImplementedError
    traced.fall_back_if((np.isinf(low) != below) | (np.isinf(high) != above))
    if points is not None:
        traced.fall_back_if(~(low < high))
        ends: Any = np.sort(np.clip(join(traced.tape, [low, high, *points]), low, high))
        options: Any = {"epsabs": epsabs / (len(ends) - 1), "epsrel": epsrel, "limit": limit}
        parts = [quad(traced, func, *pair, args, **options) for pair in zip(ends[:-1], ends[1:], strict=True)]
        return tuple(map(sum, zip(*parts, strict=True)))

    def integrand(share: Any) -> Any:
        if not (below or above):
            return at(low + (high - low) * share) * (high - low)
        far = (1 - share) / share
        return (at(far) + at(-far) if below and above else at(low + far if above else high - far)) / share / share

    def at(x: Any) -> Any:
        return traced.lift(func(x, *args)).reshape(())

    variable, value = trace_callback(integrand, traced.lift(0.5), shape=())
    settings = below or above, float(epsabs), float(epsrel), int(limit)
    return tuple(Quadrature.of(variable, value, traced.lift([0.0, 1.0]), *settings))


@calling_back("scipy.integrate.dblquad")
def dblquad(traced: Traced, func: Any, a: Any, b: Any, gfun: Any, hfun: Any, args: Any = (), **options: Any) -> Any:
    """The error is that of the outer integral, where SciPy gives the largest of any."""

    def inner(x: Any) -> Any:
        return quad(traced, func, *[end(x) if callable(end) else end for end in (gfun, hfun)], (x, *args), **options)[0]

    return quad(traced, inner, a, b, **options)


@calling_back("scipy.integrate.fixed_quad")
def fixed_quad(traced: Traced, func: Any, a: Any, b: Any, args: Any = (), n: int = 5) -> Any:
    nodes, weights = legendre.leggauss(n)
    traced.fall_back_if(np.isinf(a) | np.isinf(b))
    return (b - a) / 2 * np.sum(weights * func((b - a) * (nodes + 1) / 2 + a, *args), axis=-1), None
