"""SciPy's `odeint` and `solve_ivp` in a trace.

`solve_ivp`'s default method is matched to rounding, and any other solver to within its tolerance.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.compiler import advice
from mcmc_infer.compiler.callbacks import trace_callback
from mcmc_infer.compiler.routines import join, outline
from mcmc_infer.compiler.solver_settings import ODEINT_TOLERANCE, SOLVER_SETTINGS
from mcmc_infer.compiler.traced import Traced, find_traced

SOLVED = "Integration successful."
REACHED = "The solver successfully reached the end of the integration interval."
OTHER = "a long table, a sort or a factorisation"
EXPLICIT, EITHER = ("explicit",), ("explicit", "implicit")
METHODS = {"RK45": EXPLICIT, "Radau": EITHER[::-1], "BDF": EITHER[::-1]}


class Accuracy(NamedTuple):
    rtol: Any
    atol: Any
    max_step: float = math.inf
    first_step: float | None = None


def odeint(
    traced: Traced,
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    args: tuple[Any, ...] = (),
    Dfun: Any = None,
    *,
    full_output: Any = False,
    rtol: Any = None,
    atol: Any = None,
    hmax: float = 0.0,
    mxstep: int = 0,
    tfirst: bool = False,
    **others: Any,
) -> Any:
    if others:
        raise traced.tape.refuse(*advice.solver_option(next(iter(others))))
    rtol, atol = (ODEINT_TOLERANCE if tolerance is None else tolerance for tolerance in (rtol, atol))
    accuracy = Accuracy(*SOLVER_SETTINGS.get().tolerances(rtol, atol, traced.lift(y0), True), hmax or math.inf)
    times = traced.lift(t).astype(float).ravel()
    traced.tape.approximate = True

    def rates(time: Any, y: Any) -> Any:
        return func(time, y, *args) if tfirst else func(y, time, *args)

    path = _solve(rates, traced.lift(y0), times[0], times[-1], times, accuracy, EITHER)
    return (path, {"message": SOLVED}) if full_output else path


def solve_ivp(
    traced: Traced,
    fun: Callable[..., Any],
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    *,
    args: Sequence[Any] | None = None,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: float = math.inf,
    first_step: float | None = None,
    jac: Any = None,
    **others: Any,
) -> Any:
    from scipy.optimize import OptimizeResult

    if asked := [name for name, value in others.items() if value]:
        raise traced.tape.refuse(*advice.solver_option(asked[0]))
    methods = METHODS.get(getattr(method, "__name__", method), EITHER)
    traced.tape.approximate |= methods != EXPLICIT
    start, end = (traced.lift(limit).astype(float) for limit in t_span)
    first = traced.lift(y0).copy()

    def solution(t: Any, methods: tuple[str, ...] = methods) -> Any:
        times, tape = traced.lift(t).astype(float), traced.tape
        accuracy = Accuracy(
            *SOLVER_SETTINGS.get().tolerances(rtol, atol, first, methods != EXPLICIT), max_step, first_step
        )
        path = _solve(lambda time, y: fun(time, y, *(args or ())), first, start, end, times.ravel(), accuracy, methods)
        if methods == EXPLICIT and np.isnan(path.node.value).any():  # it is stiff, and plain calls change method too
            tape.approximate, _ = True, tape.fallbacks.pop()
            return solution(t, EITHER)
        return path.T.reshape(first.size, *times.shape)

    result = OptimizeResult(success=True, status=0, message=REACHED, sol=solution if dense_output else None)
    if t_eval is not None:
        result.update(t=np.array(t_eval, float) if find_traced(t_eval) is None else traced.lift(t_eval).copy())
        result.update(y=solution(t_eval))
    else:
        result.update(t=_Steps(traced.lift(0.0) + t_span[1]), y=_Steps(solution(end)))
    return result


class _Steps:
    """Values at a solver's own steps, along a last axis. Their number varies, so only the last can be read."""

    def __init__(self, last: Any) -> None:
        self.last = last

    def __getitem__(self, key: Any) -> Any:
        *leading, step = keys = key if type(key) is tuple else (key,)
        if len(keys) <= self.last.ndim and ... not in keys:
            return _Steps(self.last[key])
        if type(step) is not int or step != -1:
            self.refuse()
        return self.last[tuple(leading)]

    def refuse(self, *_: Any, **__: Any) -> Any:
        raise self.last.tape.refuse(*advice.solver_option("t_eval=None"))

    __len__ = __iter__ = __array__ = __getattr__ = refuse


SOLVERS: dict[str, Callable[..., Any]] = {"odeint": odeint, "solve_ivp": solve_ivp}


def _solve(
    function: Callable[..., Any],
    y0: Any,
    start: Any,
    end: Any,
    times: Any,
    accuracy: Accuracy,
    methods: tuple[str, ...],
) -> Any:
    """The `(times, size)` path. A solution that blows up fails the point. Any other failure gets a plain call."""
    from mcmc_infer.compiler.native.stepper import Stepper

    tape, y0 = y0.tape, y0.astype(float).ravel()
    disorder: Any = ~(np.diff(join(tape, [start, times, end])) >= 0)
    if disorder.node.value.any() and not tape.path.given:
        raise tape.refuse("an ODE is solved at times out of order", "sort them, or change the sign of time")
    y0.fall_back_if(disorder)
    if methods != EXPLICIT:  # a clock that starts at zero can take the shortest steps, as just after a dose
        function = partial(_after, function, start, end)
        start, end, times = y0.lift(0.0), end - start, times - start
    for _ in range(2):  # anything that the rates keep from the first call then shows in the second
        *variables, rates = trace_callback(function, start, y0, shape=y0.shape)
    try:
        stepper, parameters, data = outline(tape, variables, rates, Stepper, methods)
    except NotImplementedError as error:
        (node,) = error.args
        raise tape.refuse(*advice.unsupported_in_ode(node.function.__name__ if node.function else OTHER)) from None
    tolerances = [np.broadcast_to(x, y0.shape) for x in (accuracy.rtol, accuracy.atol)]
    # Solves of a few times each have their times padded alike, and share a kernel.
    rows = times.size + 1 if times.size >= 64 else max(16, 2 ** times.size.bit_length())
    operands = (
        [start, end, y0, join(tape, parameters)],
        [accuracy.max_step, accuracy.first_step or 0.0, *tolerances, join(tape, data)],
        [times, np.full(rows - times.size, np.nan)],
    )
    path = y0.apply("step", (stepper,), *[join(tape, parts)[None] for parts in operands])[0, : times.size]
    tape.fallbacks.append(np.where(path[0, 0] == np.inf, np.inf, np.where(np.isnan(path[0, 0]), np.nan, 0.0)).node)  # type: ignore[attr-defined]
    return path.copy()


def _after(function: Callable[..., Any], start: Any, end: Any, elapsed: Any, y: Any) -> Any:
    """The rates at a time since the start, which rounding must not take past the end."""
    return function(np.where(start + elapsed > end, end, start + elapsed)[()], y)
