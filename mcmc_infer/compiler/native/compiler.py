"""Compile a recorded function, and its gradient, for batches of any size. Importing this module loads LLVM."""

import time
from functools import cached_property

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.autodiff import WEIGHT, differentiate
from mcmc_infer.compiler.machine import require_executable_memory
from mcmc_infer.compiler.native.batching import batch_operations
from mcmc_infer.compiler.native.columns import split_columns
from mcmc_infer.compiler.native.expand import expand_functions, expand_powers, expand_products
from mcmc_infer.compiler.native.kernel import Kernel
from mcmc_infer.compiler.native.leapfrog import Leapfrog
from mcmc_infer.compiler.native.runner import Runner
from mcmc_infer.compiler.native.softplus import multiply_softplus
from mcmc_infer.compiler.program import Arguments, Program


def _checking_sparse_products(program: Program) -> Program:
    """A kernel may skip a matrix's zeros, where NumPy would get NaN from 0 × inf. A failed ODE has its own rule."""
    tape, steps = program.tape, [] if program.solves_ode else program.steps
    vectors = [node.operands[0] for node in steps if node.operation == "project" and not node.settings[0].all()]
    with np.errstate(all="ignore"):
        return program.falling_back_if(
            [tape.map(np.logical_not, tape.map(np.isfinite, tape.total(x))) for x in vectors]
        )


class NativeCompilation:
    """Each of the two functions compiles when it is first used."""

    name = "LLVM"

    def __init__(self, program: Program) -> None:
        require_executable_memory()
        self.program = program
        self.seconds = 0.0  # spent compiling; for reports only
        self._runners: dict[bool, Runner] = {}

    def values(self, points: Array, arguments: Arguments) -> Array:
        """The `(n, m)` joined results."""
        return self._runner(False)(points, arguments)

    def gradient(self, points: Array, arguments: Arguments, weight: float) -> Array:
        """`(n, m + d)`: the `m` scalar results, then the gradient of their sum, with `weight` on the last."""
        return self._runner(True)(points, arguments | {WEIGHT: np.array(weight)})

    @cached_property
    def leapfrog(self) -> Leapfrog | None:
        """An integrator in machine code, unless the gradient needs NumPy."""
        runner = self._runner(True)
        kernel = runner.stages[0] if len(runner.stages) == 1 else None
        whole = isinstance(kernel, Kernel) and runner.program.point in kernel.inputs
        return Leapfrog(runner.program, kernel) if whole else None  # type: ignore[arg-type]

    def _runner(self, with_gradient: bool) -> Runner:
        if with_gradient not in self._runners:
            start = time.perf_counter()
            program = split_columns(_checking_sparse_products(self.program)).rewritten(expand_products)
            program = batch_operations(program)
            program = differentiate(program) if with_gradient else program
            program = multiply_softplus(program, program.results[: len(self.program.results)])
            self._runners[with_gradient] = Runner(expand_powers(program).rewritten(expand_functions))
            self.seconds += time.perf_counter() - start
        return self._runners[with_gradient]
