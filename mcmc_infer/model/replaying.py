"""A function of a batch of values, traced once and then run on many, in place of a call for each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, from_columns, to_columns
from mcmc_infer.compiler.costs import compile_seconds, replay_seconds
from mcmc_infer.compiler.graph import UntraceableError
from mcmc_infer.compiler.program import Program
from mcmc_infer.compiler.recording import record
from mcmc_infer.compiler.replay import Replay
from mcmc_infer.model.functions import batch_size, take
from mcmc_infer.model.space import Values

Function = Callable[[Values], Sequence[Any]]


def trace_batch(function: Function, values: Values, branches: bool = True) -> Program:
    """The program of a function of a batch of one, recorded at the first of the `values`. Its point is their row.

    With `branches`, the function may be called once for each path through it.
    """
    shapes = {name: value.shape[1:] for name, value in values.items()}

    def of_point(point: Any, _: Any) -> Sequence[Any]:
        parts = from_columns(np.reshape(point, (1, -1)), shapes)
        return function(
            {name: x.astype(np.int64) if values[name].dtype.kind == "i" else x for name, x in parts.items()}
        )

    point = to_columns(take(values, slice(1)), shapes)[0]
    try:
        return record(of_point, point, {})
    except UntraceableError:
        if not branches:
            raise
        return record(of_point, point, {}, stand_ins=True)


def replayed(function: Function, values: Values, branches: bool = True) -> Callable[[Values], Array | None]:
    """From any part of the `values` to the joined results `(n, m)`, or to None where plain calls must give them."""
    shapes, run = {name: value.shape[1:] for name, value in values.items()}, None
    with suppress(Exception):  # plain calls report any fault
        program = trace_batch(function, values, branches)
        if not program.tape.approximate:
            run = _runner(program, batch_size(values))

    def results(part: Values) -> Array | None:
        return None if run is None or np.isnan(found := run(to_columns(part, shapes), {})).any() else found

    return results


def _runner(program: Program, calls: int) -> Callable[[Array, Any], Array]:
    if replay_seconds(program, calls) > compile_seconds(program, "LLVM"):
        with suppress(ImportError):
            from mcmc_infer.compiler.native.compiler import NativeCompilation

            return NativeCompilation(program).values
    return Replay(program)
