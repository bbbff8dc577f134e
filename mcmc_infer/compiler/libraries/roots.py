"""The root finders of `scipy.optimize`. A root's gradient comes from the implicit function theorem.

Brent's method (1973), Newton's and the secant method take SciPy's steps, so that among several roots they find the
same one. `fsolve` and `root` are Newton's method, with steps halved until the residual falls.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.callbacks import calling_back, trace_callback
from mcmc_infer.compiler.libraries.numerical import reals
from mcmc_infer.compiler.primitives import Primitives
from mcmc_infer.compiler.routines import Routine, join
from mcmc_infer.compiler.subprograms import Repeated
from mcmc_infer.compiler.traced import Traced

LEAST_RTOL = 4 * np.finfo(float).eps
MOST_UNKNOWNS, MOST_NEWTON_STEPS, MOST_HALVINGS = 50, 60, 4  # of a system of equations

# A method's state is a tuple of arrays with a row for each problem. The first holds the root.
State = tuple[Array, ...]


class Root(Repeated):
    """Where the routine is zero. A row starts with one or two guesses. Each element is a problem of its own."""

    calls = 8

    def __init__(self, routine: Routine, absolute: float, relative: float, most: int) -> None:
        super().__init__(routine)
        self.absolute, self.relative, self.most = absolute, relative, most

    def begin(self, function: Callable[[Array], Array], *guesses: Array) -> State:
        return guesses

    def advance(self, function: Callable[[Array], Array], *state: Array) -> tuple[State, Array]:
        """The next state, and which elements have converged."""
        raise NotImplementedError

    def _at(self, fixed: Array, x: Array) -> Array:
        return self.subprogram(np.hstack([x, fixed]))

    def solve(self, rows: Array) -> Array:
        guesses, fixed = rows[:, : -self.fixed], rows[:, -self.fixed :]
        roots, places = np.full((len(rows), self.size), np.nan), np.arange(len(rows))
        state = self.begin(partial(self._at, fixed), *np.hsplit(guesses, guesses.shape[1] // self.size))
        for _ in range(self.most):
            state, converged = self.advance(partial(self._at, fixed), *state)
            finite = np.isfinite(state[0]).all(axis=1)
            if not (going := finite & ~converged.all(axis=1)).all():
                roots[places[finite & ~going]] = state[0][finite & ~going]
                state, fixed, places = tuple(x[going] for x in state), fixed[going], places[going]
                if not len(places):
                    break
        return roots

    def gradient(self, rows: Array, adjoints: Array) -> Array:
        at, total = np.hstack([self.solve(rows), rows[:, -self.fixed :]]), np.zeros(rows.shape)
        total[:, -self.fixed :] = -self._pull_back(at, self._divide(at, adjoints))[:, self.size :]
        return total

    def _pull_back(self, at: Array, adjoints: Array) -> Array:
        """With no adjoint for the derivatives that Newton's method may have been given."""
        spare = self.subprogram.program.output.size - self.size
        return self.subprogram.gradient(at, np.pad(adjoints, [(0, 0), (0, spare)]))

    def _divide(self, at: Array, adjoints: Array) -> Array:
        """By the transposed Jacobian, which here is diagonal."""
        return adjoints / self._pull_back(at, np.ones(adjoints.shape))[:, : self.size]

    def _is_close(self, x: Array, before: Array) -> Array:
        return abs(x - before) <= self.absolute + self.relative * abs(before)


class Brent(Root):
    """Its state is the best point, the one before, the far end of the bracket, their values, and two steps."""

    def begin(self, function: Any, low: Array, high: Array) -> State:  # type: ignore[override]
        f_low, f_high = function(low), function(high)
        high = np.where(np.sign(f_low) * np.sign(f_high) <= 0, high, np.nan)
        return high, low, low, f_high, f_low, f_low, high - low, high - low

    def advance(self, function: Any, *state: Array) -> tuple[State, Array]:
        x, last, far, f, f_last, f_far, step, earlier = state
        crossed = np.sign(f) * np.sign(f_last) < 0
        far, f_far = np.where(crossed, last, far), np.where(crossed, f_last, f_far)
        step, earlier = np.where(crossed, x - last, step), np.where(crossed, x - last, earlier)
        x, last, far, f, f_last, f_far = np.where(
            abs(f_far) < abs(f), (far, x, x, f_far, f, f), (x, last, far, f, f_last, f_far)
        )
        least, half = (self.absolute + self.relative * abs(x)) / 2, (far - x) / 2
        converged = (f == 0) | (abs(half) < least)
        near_slope, far_slope = (f_last - f) / (last - x), (f_far - f) / (far - x)
        quadratic = -f * (f_far * far_slope - f_last * near_slope) / (far_slope * near_slope * (f_far - f_last))
        tried = np.where(last == far, -f / near_slope, quadratic)
        good = (abs(earlier) > least) & (abs(f) < abs(f_last))
        good &= 2 * abs(tried) < np.minimum(abs(earlier), 3 * abs(half) - least)
        step, earlier = np.where(good, tried, half), np.where(good, step, half)
        new = np.where(converged, x, x + np.where(abs(step) > least, step, np.copysign(least, half)))
        value = function(new)
        return (np.where(np.isnan(value), np.nan, new), x, far, value, f, f_far, step, earlier), converged


class Bisection(Root):
    calls = 40

    def begin(self, function: Any, low: Array, high: Array) -> State:  # type: ignore[override]
        sign = np.sign(function(low))
        return low, np.where(sign * function(high) < 0, low, np.nan), high - low, sign

    def advance(self, function: Any, *state: Array) -> tuple[State, Array]:
        _, low, width, sign = state
        value = function(middle := low + width / 2)
        state = middle + 0 * value, np.where(sign * value >= 0, middle, low), width / 2, sign
        return state, (value == 0) | self._is_close(low, middle)


class Newton(Root):
    """The routine gives the function and its derivative, and for Halley's method the second."""

    def advance(self, function: Any, *state: Array) -> tuple[State, Array]:
        (x,), values = state, function(*state)
        f, slope, *second = np.hsplit(values, values.shape[1] // self.size)
        step = np.where(f == 0, 0.0, f / slope)
        for curvature in second:
            bend = step * curvature / slope / 2
            step = np.where((abs(bend) < 1) | (self.size > 1), step / (1 - bend), step)
        return (x - step,), self._is_close(x - step, x)


class Secant(Root):
    """SciPy orders the points of one problem by their values at first, and swaps those of an array at every step."""

    def begin(self, function: Any, first: Array, second: Array) -> State:  # type: ignore[override]
        f_first, f_second = function(first), function(second)
        swap = (abs(f_second) < abs(f_first)) & (self.size == 1)
        return tuple(np.where(swap, (first, second, f_first, f_second), (second, first, f_second, f_first)))

    def advance(self, function: Any, *state: Array) -> tuple[State, Array]:
        x, last, f, f_last = state
        settled = (f == f_last) & self._is_close(x, last) & (self.size > 1)
        new = np.where(settled, x, x - f * (x - last) / (f - f_last))
        return (new, x, function(new), f), self._is_close(new, x)


class System(Root):
    """Its state is the point, its residuals, and how often its step has been halved."""

    def __init__(self, routine: Routine, *settings: Any) -> None:
        super().__init__(routine, *settings)
        self.calls = Root.calls * (2 + self.size)

    def begin(self, function: Any, x: Array) -> State:  # type: ignore[override]
        return x, function(x), np.zeros((len(x), 1))

    def advance(self, function: Any, *state: Array) -> tuple[State, Array]:
        x, f, halvings = state
        step = _solve_each(self._jacobian(np.hstack([x, *function.args])), f)
        value = function(new := x - step / 2**halvings)
        size, residual, before = (np.linalg.norm(y, axis=1, keepdims=True) for y in (step, value, f))
        converged = size <= self.relative * np.linalg.norm(x, axis=1, keepdims=True)
        taken = converged | (residual < before)
        x = np.where(taken, new, np.where(halvings < MOST_HALVINGS, x, np.nan))
        return (x, np.where(taken, value, f), np.where(taken, 0, halvings + 1)), converged

    def _jacobian(self, at: Array) -> Array:
        rows = self.subprogram.gradient(at.repeat(self.size, axis=0), np.tile(np.eye(self.size), (len(at), 1)))
        return rows[:, : self.size].reshape(-1, self.size, self.size)

    def _divide(self, at: Array, adjoints: Array) -> Array:
        return _solve_each(self._jacobian(at).mT, adjoints)


def _solve_each(matrices: Array, vectors: Array) -> Array:
    return Primitives().linalg("solve", None, np.moveaxis(matrices, 0, -1), vectors.T[:, None])[:, 0].T


def _find(kind: type[Root], functions: list[Any], args: Any, guesses: list[Any], *settings: Any) -> Any:
    first, args = guesses[0], args if isinstance(args, tuple) else (args,)

    def values(x: Any) -> Any:
        return join(first.tape, [first.lift(function(x, *args)).reshape(first.size) for function in functions])

    first.tape.branched = True  # so that more points are verified, since which root is found depends on the point
    variable, output = trace_callback(values, first)
    return kind.of(variable, output, join(first.tape, guesses), *settings).reshape(first.shape)[()]


def _bracketed(
    kind: type[Root],
    traced: Traced,
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = LEAST_RTOL,
    maxiter: int = 100,
) -> Any:
    ends = [end.reshape(())[()] for end in reals(a, b, traced)[:2]]
    return _find(kind, [f], args, ends, float(xtol), float(rtol), int(maxiter))


brentq = calling_back("scipy.optimize.brentq")(partial(_bracketed, Brent))
bisect = calling_back("scipy.optimize.bisect")(partial(_bracketed, Bisection))


@calling_back("scipy.optimize.newton")
def newton(
    traced: Traced,
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: float = 0.0,
) -> Any:
    x0, *given = (x[()] for x in reals(x0, *[x1] * (x1 is not None), traced)[:-1])
    settings = float(tol), float(rtol) * (x0.size == 1), int(maxiter)
    if fprime is not None:
        return _find(Newton, [*filter(None, (func, fprime, fprime2))], args, [x0], *settings)
    shift = 1e-4 if x0.size == 1 else np.finfo(float).eps ** 0.33
    second = given[0] if given and x0.size == 1 else x0 * (1 + shift) + np.where(x0 >= 0, shift, -shift)
    return _find(Secant, [func], args, [x0, second], *settings)


@calling_back("scipy.optimize.fsolve")
def fsolve(
    traced: Traced,
    func: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = False,
    *,
    xtol: float = 1.49012e-8,
) -> Any:
    if (x0 := reals(x0, traced)[0].ravel()).size > MOST_UNKNOWNS:
        raise NotImplementedError
    found = _find(System, [func], args, [x0], 0.0, float(xtol), MOST_NEWTON_STEPS)
    return (found, {}, 1, "The solution converged.") if full_output else found


def _result(**members: Any) -> Any:
    """Where the finder fails, a plain call decides. So to the trace it always succeeds."""
    from scipy.optimize import OptimizeResult

    return OptimizeResult(members)


@calling_back("scipy.optimize.root")
def root(traced: Traced, fun: Any, x0: Any, args: Any = (), method: str = "hybr", *, tol: Any = None) -> Any:
    if method not in ("hybr", "lm"):
        raise NotImplementedError
    return _result(x=fsolve(traced, fun, x0, args, **({} if tol is None else {"xtol": tol})), success=True)


@calling_back("scipy.optimize.root_scalar")
def root_scalar(traced: Traced, f: Any, args: Any = (), method: Any = None, bracket: Any = None, **options: Any) -> Any:
    if bracket is not None and method in (None, "brentq", "bisect"):
        found = (bisect if method == "bisect" else brentq)(traced, f, *bracket[:2], args, **options)
    elif method in (None, "newton", "secant") and ("x1" if method == "secant" else "fprime") in options:
        if options.pop("fprime" if method == "secant" else "x1", None) is True or options.get("fprime") is True:
            raise NotImplementedError
        found = newton(traced, f, args=args, tol=options.pop("xtol", 1.48e-8), **options)
    else:
        raise NotImplementedError
    return _result(root=found, converged=True, flag="converged")
