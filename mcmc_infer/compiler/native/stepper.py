"""Kernels that solve an ODE, each lane with its own steps, and that take the gradient back through those steps.

The gradient is the discrete adjoint, with the step sizes held fixed (Sandu 2006).
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.compiler import ode_methods
from mcmc_infer.compiler.graph import Node
from mcmc_infer.compiler.native.code import LANES
from mcmc_infer.compiler.native.kernel import Kernel
from mcmc_infer.compiler.native.workspace import Workspace, instructions
from mcmc_infer.compiler.program import work
from mcmc_infer.compiler.routines import Routine, join, pull_back

MOST_TRIES, TRIES_PER_TIME = 3_000, 10  # attempted steps, after which a method gives up
FIRST_TRIES, TOO_SLOW = 200, 10  # or after FIRST_TRIES, if at that pace it would need TOO_SLOW times the limit
LAYER_TRIES = 1_000  # in place of FIRST_TRIES for the implicit method, whose pace in an initial layer says nothing
GROWING, BLOWN_UP = 1.01, 1e100  # factors of growth: in one step, and in all before a solve that fails is hopeless
STIFF_STEPS = 500  # still to go, from which the implicit method repays a new start
MOST_STIFF = 24  # equations, for the implicit method
TYPICAL_STEPS = 100


class Stepper:
    """Solves stacks of one ODE, whose `rates` are a function of time, y, its parameters and its data.

    Each solve has `given`: the start, the end, y there, and the parameters. Its `settings` are the longest step, the
    first (or 0), rtol and atol for each equation, and the data. Its `times` are in order, and end in NaN.
    The result is `(solves, times, equations)`, NaN where none of the `methods` reaches the end, and +inf where the
    solution blows up.
    """

    solves_ode = True

    def __init__(self, rates: Routine, methods: tuple[str, ...]) -> None:
        self.rates, self.size = rates, rates.inputs[1].size
        self.methods = methods if self.size <= MOST_STIFF else ("explicit",)
        self._kernels: dict[tuple[str, int, bool], Kernel] = {}
        self._work = TYPICAL_STEPS * (60 * self.size + 6 * sum(map(work, instructions(rates.expanded))))

    def work(self, node: Node) -> int:
        return node.shape[0] * self._work

    def __call__(self, *operands: Array) -> Array:
        """With the result's adjoint as a fourth operand, the gradient for `given` and `times`: 0 if the solve fails."""
        solves, count, backward = len(operands[0]), max(x.shape[-1] for x in operands), len(operands) == 4
        columns = [np.broadcast_to(np.moveaxis(x, 0, -2), (*x.shape[1:-1], solves, count)) for x in operands]
        columns = [x.reshape(-1, solves * count) for x in columns]
        results, failed = None, np.arange(solves * count)
        for method in self.methods:
            if (key := (method, len(columns[2]), backward)) not in self._kernels:
                self._kernels[key] = _Solve(self, *key).kernel
            status, *found = self._kernels[key](
                columns if results is None else [x[:, failed] for x in columns], len(failed)
            )
            if results is None:
                results = np.concatenate(found) if backward else found[0]
            else:
                results[..., failed] = np.concatenate(found)
            results[..., failed[status < 0]] = 0.0 if backward else np.inf
            if not len(failed := failed[np.isnan(status)]):
                break
        assert results is not None
        results[..., failed] = 0.0 if backward else np.nan
        return np.moveaxis(results.reshape(*results.shape[:-1], solves, count), -2, 0)

    def pull_back(self, adjoint: Any, given: Any, settings: Any, times: Any) -> Iterator[tuple[Any, Any]]:
        both = given.apply("step", (self,), given, settings, times, adjoint)
        yield from ((given, both[:, : given.shape[1]]), (times, both[:, given.shape[1] :]))

    @cached_property
    def jacobian(self) -> Routine:
        """Of the rates, with respect to y and then time."""
        (time, y, *_), rates = self.rates.inputs, self.rates.output
        rows = [pull_back(rates, unit, variable) for unit in np.eye(self.size) for variable in (y, time)]
        return Routine(self.rates.inputs, join(y.tape, rows).reshape(self.size, -1))


class _Solve:
    """Writes one kernel. Its `state` is the clock, y and the rates; its `curve` describes the last step tried."""

    def __init__(self, stepper: Stepper, method: str, rows: int, backward: bool) -> None:
        # Each instruction of a step waits for the last, so a second vector is all but free.
        space = self.space = Workspace(2 * LANES)
        size, (*_, parameters, data) = stepper.size, stepper.rates.inputs
        self.stepper, self.method, self.size = stepper, method, size
        self.most_tries = MOST_TRIES + TRIES_PER_TIME * rows
        self.given, self.settings = space.variable(2 + size + parameters.size), space.variable(2 + 2 * size + data.size)
        self.state, self.curve, self.control = (
            space.variable(1 + 2 * size),
            space.variable(2 + 5 * size),
            space.variable(5),
        )
        # The status is 1 while the solve goes on, then 0, or NaN if it fails, or -1 if it blows up.
        # Each lane is at its own row of the times.
        self.status, self.row, self.time, self.due = (space.variable() for _ in range(4))
        self.sample, self.times, self.samples = space.variable(size), space.table(rows), space.table(rows, size)
        inputs = [self.given.node, self.settings.node, self.times]
        if backward:
            self.gradient, self.time_gradients = space.variable(self.given.size), space.table(rows)
            inputs, outputs = [*inputs, self.samples], [self.gradient.node, self.time_gradients]
        else:
            outputs = [self.samples]
        write = self._backward if backward else self._forward
        self.kernel = space.compile(inputs, [self.status.node, *outputs], write, TYPICAL_STEPS)

    def _rates(self, time: Any, y: Any, routine: Routine | None = None) -> Any:
        return (routine or self.stepper.rates)(time, y, self.given[2 + self.size :], self.settings[2 + 2 * self.size :])

    def _scale(self, y: Any) -> Any:
        rtol, atol = self.settings[2 : 2 + 2 * self.size].reshape(2, -1)
        return atol + y * rtol

    def _first_state(self) -> Any:
        start, y = self.given[0], self.given[2 : 2 + self.size]
        return join(start.tape, [start, y, self._rates(start, y)])

    def _attempt(self) -> tuple[Any, Any, Any, Any, Any]:
        """Whether the next step is taken, the state after it and its curve, and then the control and the status."""
        (step, rejected, tries, *_), (start, end) = self.control, self.given[:2]
        clock, (y, derivative) = self.state[0], self.state[1:].reshape(2, -1)
        later = np.minimum(clock + np.minimum(step, self.settings[0]), end)
        method: Any = partial(ode_methods.dormand_prince, self._rates)
        if self.method == "implicit":
            method = partial(ode_methods.rosenbrock, self._rates, self._rates(clock, y, self.stepper.jacobian))
        tried = method(clock, y, derivative, later - clock)
        error = ode_methods.norm(tried.error / self._scale(np.maximum(abs(y), abs(tried.y))))
        going = self.status > 0
        taken = going & (error < 1)
        factor = np.minimum(np.fmax(0.9 * np.exp(np.log(error) / -tried.order), 0.2), np.where(rejected, 1.0, 10.0))
        slow = TOO_SLOW * self.most_tries * (clock - start) < tries * (end - start)
        if self.method != self.stepper.methods[-1]:
            slow = slow | (tried.stiff & (end - clock > STIFF_STEPS * step))
        size, first_size = np.sum(abs(y)), np.sum(abs(self.given[2 : 2 + self.size]))
        growing = np.sum(abs(tried.y)) > GROWING * size  # then it is followed until it overflows
        slow = slow & ~growing & (tries > (LAYER_TRIES if self.method == "implicit" else FIRST_TRIES))
        failed = ~(step > 1e-14 * abs(clock)) | (tries >= self.most_tries) | slow
        failure = np.where(size > BLOWN_UP * (1 + first_size), -1.0, np.nan)
        status = np.where(going, np.where(taken & (later == end), 0.0, np.where(failed, failure, 1.0)), self.status)
        control = [(later - clock) * factor, ~taken, tries + 1, np.where(taken, later, np.nan), self.row]
        parts = ([later, tried.y, tried.derivative], [clock, later - clock, y, *tried.curve], control)
        return taken, *[join(clock.tape, part) for part in parts], status  # type: ignore[return-value]

    def _interpolated(self) -> Any:
        (clock, step), coefficients = self.curve[:2], self.curve[2:].reshape(5, -1)
        fraction = (self.time - clock) / np.where(step == 0, 1.0, step)
        return np.polyval(coefficients[::-1], fraction)

    def _forward(self, history: Any = ()) -> Any:
        """Returns the number of steps tried. Going backward, each is kept in the `history`, uninterpolated."""
        space, first, (start, end) = self.space, self._first_state(), self.given[:2]
        y, derivative = first[1:].reshape(2, -1)
        step = ode_methods.first_step(self._rates, start, y, derivative, end - start, self._scale(abs(y)))
        control = join(space.tape, [np.where(self.settings[1] > 0, self.settings[1], step), np.zeros(4)])
        space.assign((self.state, first), (self.control, control), (self.status, 1.0), (self.row, 0.0))
        taken, state, curve, control, status = self._attempt()

        def find_due() -> None:
            space.load(self.time, self.times, self.row)
            space.assign((self.due, self.time <= self.control[3]))

        with space.code.repeat([space.code.literal(0, "i64")]) as carried:
            for variable, table in history:
                space.store(variable, table, carried[0])
            moved = np.where(taken, state, self.state)
            space.assign((self.state, moved), (self.curve, curve), (self.control, control), (self.status, status))
            with space.while_any(self.due, find_due):
                if not history:  # a lane that is not due writes to a row that it will write again
                    space.assign((self.sample, self._interpolated()))
                    space.store(self.sample, self.samples, self.row)
                space.assign((self.row, self.row + self.due))
            tries = carried[0] + 1
            carried[:] = [tries, space.any(self.status)]
        return tries

    def _backward(self) -> None:
        space, kept = self.space, (self.state, self.curve, self.control, self.status)
        history = [(variable, space.table(self.most_tries + 2, variable.size)) for variable in kept]
        tries, last = self._forward(history), space.variable()
        of_state, of_curve, of_time, index = (space.variable(*x.shape) for x in (self.state, self.curve, last, last))
        space.assign((last, self.status), (self.gradient, 0.0), (of_state, 0.0), (of_curve, 0.0))
        taken, state, curve, *_ = self._attempt()
        both, adjoints = join(space.tape, [state, curve]), join(space.tape, [of_state, of_curve])

        def find_due() -> None:
            due = self.row > self.control[4]
            space.assign((self.due, due), (index, np.where(due, self.row - 1, self.times.size - 1.0)))

        with space.code.count(tries) as (done, _):
            with space.while_any(self.due, find_due):
                space.load(self.time, self.times, index)
                space.load(self.sample, self.samples, index)
                to_curve, to_time = (pull_back(self._interpolated(), self.sample, x) for x in (self.curve, self.time))
                gathered = np.where(self.due, of_curve + to_curve, of_curve)
                space.assign((of_curve, gathered), (of_time, to_time), (self.row, self.row - self.due))
                space.store(of_time, self.time_gradients, index)
            for variable, table in history:
                space.load(variable, table, tries - done - 1)
            to_state, to_given = (pull_back(both, adjoints, x) for x in (self.state, self.given))
            gradient = np.where(taken, self.gradient + to_given, self.gradient)
            space.assign((of_state, np.where(taken, to_state, of_state)), (self.gradient, gradient), (of_curve, 0.0))
        gradient = self.gradient + pull_back(self._first_state(), of_state, self.given)
        space.assign((self.gradient, gradient), (self.status, last))
