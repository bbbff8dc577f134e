"""Linear dynamics: the eigenvalues of any square matrix, and the responses of `scipy.signal`'s systems."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler.complex_numbers import Complex
from mcmc_infer.compiler.composite import Composite
from mcmc_infer.compiler.libraries.linalg import expm
from mcmc_infer.compiler.libraries.numerical import reals
from mcmc_infer.compiler.traced import find_traced, implements


class Eigenvalues:
    """The operation on a stack of matrices, which gives real parts above imaginary ones, in LAPACK's order."""

    solves_ode, stacks = False, True

    def __call__(self, stack: Array, adjoint: Array | None = None) -> Array:
        """With an adjoint, the gradient: each eigenvalue moves by its diagonal element of V⁻¹ dA V."""
        matrices = np.moveaxis(np.where(np.isfinite(stack), stack, 0.0), -1, 0)
        if adjoint is None:
            values = np.linalg.eigvals(matrices)
            return np.moveaxis(np.stack([values.real, values.imag], axis=-2), 0, -1)
        vectors, weights = np.linalg.eig(matrices)[1], np.moveaxis(adjoint[:, :1] - 1j * adjoint[:, 1:], -1, 0)
        return np.moveaxis(((vectors * weights) @ np.linalg.pinv(vectors)).mT.real, 0, -1)

    def pull_back(self, adjoint: Any, stack: Any) -> Iterator[tuple[Any, Any]]:
        yield stack, stack.apply("step", (self,), stack, adjoint)

    def work(self, node: Any) -> int:
        return 3_000 * node.operands[0].size


EIGENVALUES = Eigenvalues()


@implements("numpy.linalg.eigvals", "scipy.linalg.eigvals")
def eigvals(a: Any) -> Any:
    """Always complex, as SciPy's are."""
    (a,) = reals(a)
    if a.ndim != 2:
        raise NotImplementedError
    a.fall_back_if(~np.isfinite(a))
    return Complex(*a.apply("step", (EIGENVALUES,), a[None])[0].copy())


class System(Composite):
    """A transfer function, as x' = Ax + Bu and y = Cx + Du in the controllable canonical form."""

    plain_type = object
    obstacle = "a system of scipy.signal is used other than in step, impulse or lsim", "solve it with odeint"

    def __init__(self, numerator: Any, denominator: Any) -> None:
        above, below = (
            np.atleast_1d(x) for x in reals(numerator, denominator, find_traced((numerator, denominator)))[:2]
        )
        if above.ndim != 1 or below.ndim != 1 or len(below) < max(len(above), 2):
            raise NotImplementedError
        above, below = np.pad(above, (len(below) - len(above), 0)) / below[0], below[1:] / below[0]
        self.A, self.C, self.D = np.vstack([-below, np.eye(len(below))[:-1]]), above[1:] - above[0] * below, above[0]
        self.parts = (self.A,)

    def respond(self, inputs: Any, times: Any, start: Any) -> tuple[Any, Any]:
        """To inputs that are linear between equally spaced times from 0. Each round of the sum doubles its lag."""
        times, size = np.array(times, float), len(self.A)
        if times[0] or not np.allclose(np.diff(times), times[1]):
            raise NotImplementedError
        whole = np.pad(self.A * times[1], (0, 2)) + 0.0
        whole[0, size], whole[size, size + 1] = times[1], 1.0
        move, held, ramp = np.split(expm(whole)[:size], [size, size + 1], axis=1)
        inputs = np.broadcast_to(inputs, times.shape)
        states = np.hstack([np.broadcast_to(start, size)[:, None], held * inputs[:-1] + ramp * np.diff(inputs)])
        for lag in (2**doubling for doubling in range((len(times) - 1).bit_length())):
            states, move = states + np.pad(move @ states[:, :-lag], [(0, 0), (lag, 0)]), move @ move
        outputs = self.C @ states + self.D * inputs
        outputs.fall_back_if(~np.isfinite(np.sum(outputs)))
        return times, outputs


def _system(system: Any) -> System:
    return system if type(system) is System else System(*system)


def _test_signal(is_step: bool, system: Any, *, T: Any) -> Any:
    system = _system(system)
    return system.respond(float(is_step), T, 0.0 if is_step else np.eye(len(system.A))[0])


implements("scipy.signal.TransferFunction", "scipy.signal.lti")(System)
implements("scipy.signal.step")(partial(_test_signal, True))
implements("scipy.signal.impulse")(partial(_test_signal, False))
implements("scipy.signal.lsim")(
    lambda system, U, T: (*_system(system).respond(U, T, 0.0), _system(system))
)  # no states
