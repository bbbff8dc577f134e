"""Compile a recorded function, and its gradient, for batches of one size. Importing this module imports JAX."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.costs import GPU_ELEMENTS, suits_gpu
from mcmc_infer.compiler.graph import Node
from mcmc_infer.compiler.jax_primitives import JaxPrimitives, without_nan_gradient
from mcmc_infer.compiler.machine import has_accelerator, jax_device, require_executable_memory
from mcmc_infer.compiler.program import Arguments, Program
from mcmc_infer.compiler.recording import Function, record

LARGEST_INLINED = 2**12  # larger data are arguments: XLA would spend its time folding them as constants
# Each function is compiled for one batch size: about that at which the work outweighs the cost of the call.
CPU_BATCHES = {False: (500_000, (4, 16, 64, 256)), True: (100_000, (4, 8, 16, 32))}  # (work, sizes), by `differentiate`
UNKNOWN_WORK = 10_000  # elements for each point, where only JAX can follow the function
GPU_BATCHES = {False: 256, True: 16}  # for values and gradients; smaller batches take as long
OPTIONS: dict[str, Any] = {
    # Not xla_cpu_prefer_vector_width=512, with which jaxlib 0.10.2 gives wrong values of arctan.
    "xla_gpu_deterministic_ops": True,  # or sums by group change their bits from call to call
    "xla_gpu_enable_triton_gemm": False,  # which fails to compile some products in float64
}


class JaxCompilation:
    """A function of one point, as compiled functions of batches.

    With a `program`, its operations are compiled. Without one, JAX itself traces `function`, which may then
    call jax.numpy.
    """

    def __init__(self, function: Function, program: Program | None) -> None:
        require_executable_memory()
        self.function, self.program = function, program
        self.name = "JAX"
        self.seconds = 0.0  # spent compiling; for reports only
        self._executables: dict[bool, Callable[..., Any]] = {}
        self._settings: tuple[Any, Any] = (None, None)
        elements = program.elements if program else UNKNOWN_WORK
        self._batches = {
            differentiate: max(size for size in sizes if size == sizes[0] or size * elements <= work)
            for differentiate, (work, sizes) in CPU_BATCHES.items()
        }
        self._device: Any = None
        self._data_keys: list[int] = []
        self._data: list[Any] = []
        if program is not None:
            self._take_device(suits_gpu(program))
            arrays = [x for node in program.nodes for x in _arrays(node) if x.size > LARGEST_INLINED]
            self._data_keys = [id(array) for array in arrays]
            with jax.enable_x64(True):
                self._data = jax.device_put(arrays, self._device)

    def _take_device(self, large: bool) -> None:
        self._device = jax_device(accelerate=large)
        if self._device.platform != "cpu":
            self.name, self._batches = f"JAX for the {self._device.platform.upper()}", GPU_BATCHES

    def _traced_elements(self, points: Array, arguments: Arguments) -> int:
        """The work for each point, of a function that only JAX can follow."""
        with jax.enable_x64(True):
            traced = jax.make_jaxpr(lambda column: self._evaluate(column, arguments, ()))(
                np.zeros((points.shape[1], 1))
            )
        return _elements(traced.jaxpr)

    def values(self, points: Array, arguments: Arguments) -> Array:
        """The `(n, m)` joined results."""
        return self._in_batches(False, points, arguments, 1.0)

    def gradient(self, points: Array, arguments: Arguments, weight: float) -> Array:
        """`(n, m + d)`: the `m` scalar results, then the gradient of their sum, with `weight` on the last."""
        return self._in_batches(True, points, arguments, weight)

    def _in_batches(self, differentiate: bool, points: Array, arguments: Arguments, weight: float) -> Array:
        """Points are padded or cut to the one compiled size, so their bits do not depend on the rest of the batch."""
        if self._device is None:
            self._take_device(has_accelerator() and self._traced_elements(points, arguments) >= GPU_ELEMENTS)
        count, batch = len(points), self._batches[differentiate]
        if count % batch or not count:
            filler = points[-1:] if count else np.zeros((1, points.shape[1]))
            points = np.concatenate([points, filler.repeat(batch - count % batch, axis=0)])
        points = np.asarray(points, dtype=float)
        with jax.enable_x64(True), jax.default_device(self._device):
            key = (weight, *[value.tobytes() for value in arguments.values()])
            if key != self._settings[0]:
                copies = {name: np.array(value) for name, value in arguments.items()}
                self._settings = key, jax.device_put((copies, np.float64(weight)))
            operands = (*self._settings[1], *self._data)
            run = self._executables.get(differentiate) or self._compile(differentiate, points[:batch], operands)
            if count <= batch:
                return np.array(run(points, *operands))[:count]
            parts = [run(points[start : start + batch], *operands) for start in range(0, count, batch)]
            return np.concatenate(parts)[:count]

    def _compile(self, differentiate: bool, points: Array, operands: tuple[Any, ...]) -> Callable[..., Any]:
        def values(points: Any, arguments: Any, weight: Any, *data: Any) -> Any:
            return self._evaluate(points.T, arguments, data).T

        def gradient(points: Any, arguments: Any, weight: Any, *data: Any) -> Any:
            results, pull_back = jax.vjp(lambda columns: self._evaluate(columns, arguments, data), points.T)
            weights = jnp.ones_like(results).at[-1].set(weight)
            return jnp.concatenate([results, *pull_back(weights)]).T

        start = time.perf_counter()
        whole = gradient if differentiate else values
        lowered = jax.jit(whole).lower(points, *operands)
        if self.program is None and "@lapack_" in lowered.as_text():  # see JaxPrimitives._stacked
            lowered = jax.jit(lambda rows, *rest: jax.lax.map(lambda row: whole(row[None], *rest)[0], rows)).lower(
                points, *operands
            )
        executable = lowered.compile(OPTIONS)
        self.seconds += time.perf_counter() - start
        self._executables[differentiate] = executable
        return executable

    def _evaluate(self, columns: Any, arguments: Any, data: Any) -> Any:
        primitives = JaxPrimitives()
        if self.program is None:
            single = lambda point: record(self.function, point, arguments, primitives).output.value[:, 0]  # noqa: E731
            return jax.vmap(single, in_axes=1, out_axes=1)(columns)
        passed = dict(zip(self._data_keys, data, strict=True))
        values = {node: passed.get(id(node.value), node.value) for node in self.program.nodes if node.constant}
        values |= self.program.argument_values(arguments) | {self.program.point: columns}
        in_branches = self.program.in_branches()
        for node in self.program.steps:
            operands = [values[operand] for operand in node.operands]
            if node in in_branches:
                shape = np.broadcast_shapes(*[operand.shape for operand in operands])
                operands = [
                    x if operand.constant or x.dtype.kind != "f" else without_nan_gradient(jnp.broadcast_to(x, shape))
                    for operand, x in zip(node.operands, operands, strict=True)
                ]
            settings = [passed.get(id(setting), setting) for setting in node.settings]
            values[node] = getattr(primitives, node.operation)(*settings, *operands)
        return jnp.broadcast_to(values[self.program.output], (self.program.output.size, columns.shape[1]))


def _elements(jaxpr: Any) -> int:
    """The number that its operations make. A loop's body counts once, since its iterations cannot run in parallel."""
    made = sum(getattr(result.aval, "size", 0) for equation in jaxpr.eqns for result in equation.outvars)
    return made + sum(_elements(inner) for equation in jaxpr.eqns for inner in jaxprs_in_params(equation.params))


def _arrays(node: Node) -> list[Array]:
    return [node.value] if node.constant else [x for x in node.settings if isinstance(x, np.ndarray)]
