"""What each way of running a trace costs. The seconds are estimates from counts alone, good to a factor of three."""

from typing import Literal

from mcmc_infer.compiler.machine import has_accelerator
from mcmc_infer.compiler.program import Program, work

Compiler = Literal["LLVM", "JAX"]

MOST_JAX_OPERATIONS = 3_000  # XLA's time grows faster than the length of a trace
GPU_ELEMENTS = 3_000_000  # per point, from which a GPU is worth the four seconds that it takes to start
BATCHES = 200  # in a run, most of them small ones of the search


def call_seconds(program: Program, compiled: bool) -> float:
    """The time per point of a large batch."""
    return (0.1e-9 if compiled else 0.35e-9) * program.elements


def plain_seconds(program: Program) -> float:
    """The time of a plain call at a point where the trace fails. SciPy's solvers take long to fail too."""
    return 1e-2 if program.solves_ode else 1e-5 + 1e-6 * len(program.steps) + 1e-8 * _in_loops(program)


def _in_loops(program: Program) -> int:
    return sum(work(node) for node in program.steps if node.operation == "step")


def replay_seconds(program: Program, calls: float) -> float:
    return BATCHES * (15e-6 + 0.6e-6 * len(program.steps)) + calls * call_seconds(program, compiled=False)


def compile_seconds(program: Program, compiler: Compiler) -> float:
    """The time to import the compiler and run it."""
    operations = len(program.steps)
    if compiler == "LLVM":
        return 0.04 + 50e-6 * operations
    return 0.55 + 3.5e-3 * operations * (1 + operations / 2_000)


def choose_compiler(program: Program | None) -> Compiler:
    """LLVM where possible: it starts ten times sooner and is faster. JAX can use a GPU."""
    return "JAX" if program is None or (suits_gpu(program) and has_accelerator()) else "LLVM"


def suits_gpu(program: Program) -> bool:
    """Whether a GPU is worth its start-up time."""
    suited = len(program.steps) <= MOST_JAX_OPERATIONS and all(node.operation != "step" for node in program.steps)
    return suited and program.elements >= GPU_ELEMENTS
