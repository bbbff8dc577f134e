"""Loops that go on until something has converged, against plain calls."""

import math
import random
from collections import Counter

import numpy as np
import pytest
from scipy import integrate, optimize

import mcmc_infer as mi
from mcmc_infer.compiler.replay import Replay
from mcmc_infer.compiler.simplify import simplify
from mcmc_infer.compiler.subprograms import Iteration
from mcmc_infer.target.inspection import inspect_trace
from tests.agreement import assert_agrees
from tests.compiler.test_branches import compare, define, expand, trace
from tests.compiler.toy import points

PHASE = np.linspace(0.1, 6, 7)


def kepler_with_a_break(x):
    anomaly = PHASE.copy()
    for _ in range(100):
        step = (anomaly - 0.9 * np.tanh(x[0]) * np.sin(anomaly) - PHASE - x[1]) / (
            1 - 0.5 * np.cos(anomaly) * np.tanh(x[0])
        )
        anomaly -= step
        if np.max(np.abs(step)) < 1e-11:
            break
    return np.sum(np.cos(anomaly)) * x[2]


def value_iteration(x):
    values, change, turns = np.zeros(3), 1.0, 0
    while change > 1e-10 and turns < 5000:
        choices = np.outer(x, [1, -1]) + 0.95 * values[[[1, 0], [2, 0], [2, 0]]]
        new = np.logaddexp.reduce(choices, axis=1)
        change, values = np.linalg.norm(new - values), new
        turns += 1
    return choices[0, 0] - values[2]


def series(x):
    term = total = 1.0
    for n in range(1, 200):
        term *= x[0] / n
        total += term
        if abs(term) < 1e-14:
            return total + n * x[1]
    raise ValueError


def bisection(x):
    low, high = 0, 9
    while high - low > 1e-13:
        middle = (low + high) / 2
        if middle**3 + middle > math.exp(x[0]):
            high = middle
        else:
            low = middle
    return low * x[1] if x[2] > 9 else np.floor(1e3 * low)


def flagged(x):
    root, converged = 1.0, False
    while not converged:
        root, last = (root + math.exp(x[0]) / root) / 2, root
        if abs(root - last) < 1e-12:
            converged = True
    return root


def walrus(x):
    y = x.copy()
    while np.abs(step := np.cos(y) / 2 + x - y).max() > 1e-11:
        y += step
    return y.prod()


def endless(x):
    root = 1.0
    while True:
        slope = 3 * root**2 + 1
        if slope > 1e9:
            return -np.inf
        new = root - (root**3 + root - x[0]) / slope
        if abs(new - root) < 1e-12:
            break
        root = new
    return new


def twice_for_each(x):
    total = 0.0
    for shift in [0.1, 0.2]:
        y, change = 0.0, 1.0
        while change > 1e-11:
            y, last = np.cos(y + shift) / 2 + x[0], y
            change = abs(y - last)
        total += y
    return total


def with_an_integral(x):
    y, change = 0.0, 1.0
    while change > 1e-10:
        y, last = x[0] + integrate.quad(lambda t, y=y: math.cos(t * y), 0, 0.5)[0], y
        change = abs(y - last)
    return y


def vectorised(x):
    def solve(phase):
        y, change = phase, 1.0
        while change > 1e-11:
            y, last = phase + np.tanh(x[0]) / 2 * math.sin(y), y
            change = abs(y - last)
        return y

    return np.vectorize(solve)(PHASE + x[1]) @ PHASE


def chained(x):
    y = x[0] / 9
    while -2 < y < 2:
        y = 2 * y + 0.5 * np.sign(y)
    return y


def logged(x):
    path = [x[0]]
    while abs(path[-1]) > 0.1:
        path.append(path[-1] / 3)
    return sum(path)


def shared_afterwards(x):
    y, change = x, 1.0
    while change > 0.1:
        new = y / 3
        change, y = np.abs(new - y).max(), new
    y += 1
    return new @ x


def sharing_another(x, other=None):
    y, change, other = x * 1, np.exp(x[0]), x * 2 if other is None else other
    while True:
        change = change / 2
        if change < 0.1:
            break
        y = other
    other[0] += 1
    return y @ x


def sharing_data(x):
    return sharing_another(x, np.ones(3))


def left_unseen(x):
    y, first = 2 + x[0] ** 2, True
    for scale in [0.5, 0.25]:
        while True:
            y = y * scale
            if abs(y) < 0.05:
                break
            if first:
                break
    return y


COMPILED = [
    kepler_with_a_break, value_iteration, series, bisection, flagged, walrus, endless, twice_for_each, with_an_integral,
    vectorised,
]  # fmt: skip


def iterates(program):
    return any(type(kernel) is Iteration for kernel in program.tape.kernels.values())


@pytest.mark.parametrize(
    "function", [*COMPILED, chained, logged, shared_afterwards, sharing_another, sharing_data, left_unseen]
)
def test_loops_agree_with_plain_calls(function):
    at, tally = points(11, 3), Counter()
    program = simplify(trace(function, at[0]))
    compare(function, program, at, tally, "")
    if function in COMPILED:
        assert iterates(program) and tally["traced"] == 11 and len(program.steps) < 150
    assert tally["gradients"] >= 6


def test_a_point_that_runs_out_of_turns_is_left_to_a_plain_call():
    found = Replay(trace(series, np.ones(3)))(np.array([[1.0, 0, 0], [90, 0, 0]]), {})
    np.testing.assert_allclose(found[:, 0], [math.e, np.nan])


GRAMMAR = {
    "n": ["<a|b|x[0]|x[1]|e>", "<v[0]|u[1]|h[1]|k[1]|count|0.5>", "($n <+|-|*> $n)", "($n if $c else $n)", "(v @ V)"],
    "c": ["<a|b> > 0.2", "x[2] < 0", "count > 2", "count % 2", "-0.5 < a < 0.9"],
    "s": [
        "<a|b> = np.sin($n)", "<a|b|h[0]|h[1]|v[0]|k[1]> <=|+=> np.tanh($n)", "<h|v>[1:] <=|*=> np.cos($n)",
        "v = np.sin(v[::-1] + a)", "count += 1", "a, b = b, a", "if $c:\n    $s", "if $c:\n    $s\nelse:\n    $s",
        "if $c: <continue|break|return a>", "<v|u> = <h|v|u>", "<v|u> *= np.cos($n)", "k = [np.sin($n), k[0]]",
    ],
    "t": ["<v|u|h>[0] += 1", "pass"],
    "w": [
        "while e > 0.1:\n    e = e / 2\n    $s\n    $s", "while e > 0.1 and count < 9:\n    e /= 2\n    $s\n    $s",
        "while True:\n    e = e / 2\n    $s\n    if e < 0.1: break\n    $s",
        "for t in range(3, 60, 2):\n    e = e * 2 / t\n    $s\n    if e < 0.1: break\n    $s",
    ],
}  # fmt: skip
FUNCTION = """def function(x):
    a, b, v, u, count, k, h, e = x[0], 0.0, x * V, x * 1, 0, [x[1], 1.0], V.copy(), np.exp(x[2])
    $w
    $t
    return a + 2 * b + (v + 2 * u + 3 * h) @ V + count + k[0] - k[1] + e
"""


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 200), marks=pytest.mark.slow)], ids=["12", "188"])
def test_random_loops_agree_with_plain_calls(seeds):
    tally = Counter()
    with np.errstate(all="ignore"):
        for seed in seeds:
            text, at = expand(FUNCTION, random.Random(seed), GRAMMAR), points(6, 3, seed)
            function = define(text)
            program = simplify(trace(function, at[0]))
            tally["compiled"] += iterates(program)
            compare(function, program, at, tally, text)
    print(dict(tally))
    assert tally["compiled"] > len(seeds) / 3 and tally["gradients"] > tally["points"] / 2


def test_tracing_a_solver_prints_nothing(capfd):
    model = mi.Model({"a": mi.Normal(0, 1)}, log_likelihood=lambda a: optimize.fsolve(lambda t: t**3 + t - a, 1.0)[0])
    assert inspect_trace(model.space, np.ones(1), {}).program and capfd.readouterr() == ("", "")


def test_a_fit_through_a_root_and_an_integral_matches_the_closed_form():
    def score(mean):
        area = lambda end: integrate.quad(math.exp, -np.inf, end)[0]  # noqa: E731
        return -0.5 * (optimize.brentq(lambda end: area(end) - math.exp(mean), -30, 30) - 2) ** 2

    fit = mi.sample(mi.Model({"mean": mi.Normal(0, 1)}, log_likelihood=score), seed=1, ess=400, search="local")
    assert fit.record.evaluation.startswith("a trace")
    assert_agrees(fit, "mean", 1.0)
