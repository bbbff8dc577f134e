"""Functions that a library calls many times, such as an integrand, traced once and on all their paths."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcmc_infer.compiler.branches import trace_paths
from mcmc_infer.compiler.graph import Node
from mcmc_infer.compiler.hooks import STAND_IN
from mcmc_infer.compiler.rows import over_rows
from mcmc_infer.compiler.traced import IMPLEMENTATIONS, Traced

# The stand-ins that take a traced array first, for its tape, since only their callbacks may hold parameters.
CALLING_BACK: set[Any] = set()


def calling_back(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(stand_in: Callable[..., Any]) -> Callable[..., Any]:
        IMPLEMENTATIONS[name] = stand_in
        CALLING_BACK.add(stand_in)
        return stand_in

    return register


def trace_inputs(function: Callable[..., list[Any]], *examples: Traced) -> tuple[list[Node], list[Node]]:
    """New inputs like the examples; and the function's results on them, then a flag that is NaN for a plain call."""
    tape = examples[0].tape
    inputs, tape.has_callbacks = [tape.input(x.node.value[..., 0]) for x in examples], True

    def call() -> list[Node]:
        return [examples[0].lift(result).node for result in function(*[Traced(tape, x) for x in inputs])]

    try:
        return inputs, trace_paths(tape, call)
    except Exception as error:  # the user's code may catch it, although at other arguments it need not arise
        raised = f"a function that a library calls raises {type(error).__name__}", "return a number there"
        raise tape.refusal or tape.refuse(*raised) from error


def trace_callback(function: Callable[..., Any], *examples: Traced, shape: Any = -1) -> tuple[Node, ...]:
    """New inputs like the examples, and then the floats that the function makes of them, or NaN for a plain call."""
    tape, lift = examples[0].tape, examples[0].lift
    inputs, (result, flag) = trace_inputs(lambda *x: [lift(function(*x)).astype(float).reshape(shape)], *examples)
    return *inputs, tape.map(np.add, result, flag) if not flag.constant or flag.value.any() else result


@calling_back("numpy.vectorize.__call__")
def call_vectorized(traced: Traced, vectorized: Any, *args: Any, **named: Any) -> Any:
    """One trace stands for all the elements."""
    if vectorized.signature or vectorized.otypes not in (None, "d", ["d"]):
        raise NotImplementedError
    given, function = dict(enumerate(args)) | named, STAND_IN.get()(vectorized.pyfunc)
    mapped = [key for key, x in given.items() if key not in vectorized.excluded and np.ndim(x)]
    arrays = np.broadcast_arrays(*[traced.lift(given[key]).unlabelled() for key in mapped] or [traced])
    columns: list[Any] = [x.ravel() for x in arrays]

    def one(*elements: Any) -> list[Any]:
        """The result, and whether it is a float. The first result sets the type of all."""
        now = given | dict(zip(mapped, elements, strict=False))
        result = traced.lift(function(*[now[key] for key in range(len(args))], **{key: now[key] for key in named}))
        return [result.astype(float).reshape(()), bool(vectorized.otypes) or result.dtype.kind == "f"]

    inputs, outputs = trace_inputs(one, *[x[0] for x in columns])
    values, floats, flags = over_rows(outputs, dict(zip(inputs, columns, strict=True)))
    traced.fall_back_if(np.isnan(flags) | ~floats[0])
    return traced.new_array(values.reshape(arrays[0].shape).node, row_major=True)
