"""Python's `for` loops, compiled as loops, against plain calls."""

import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import special

import mcmc_infer as mi
from mcmc_infer.compiler.loops import statements
from mcmc_infer.compiler.simplify import simplify
from mcmc_infer.target.inspection import inspect_trace
from tests.agreement import assert_agrees
from tests.compiler.test_branches import compare, define, expand, plain, trace
from tests.compiler.toy import points

N = 40
Y, GROUP = points(1, N, 1)[0], np.arange(N) ** 2 % 3
GAPS, LISTED, SERIES = np.where(np.arange(N) % 7 == 4, np.nan, Y), Y.tolist(), pd.Series(Y, np.arange(N)[::-1])


@pytest.fixture(autouse=True)
def however_short(monkeypatch):
    monkeypatch.setattr(statements, "FEWEST_OPERATIONS", 1)


def garch(x, y=Y):
    variance = np.zeros(len(y))
    variance[0] = 1
    for t in range(1, len(y)):
        variance[t] = np.exp(x[0]) + x[1] ** 2 * y[t - 1] ** 2 + np.sin(x[2]) ** 2 * variance[t - 1]
    return -np.sum(y**2 / variance + np.log(variance))


def kalman_with_gaps(x):
    mean, covariance, total = np.zeros(2), np.eye(2), 0
    move, look = np.array([[np.tanh(x[0]), 1], [0, 0.5]]), np.array([[1.0, 0]])
    for y in GAPS:
        mean, covariance = move @ mean, move @ covariance @ move.T + np.exp(x[1]) * np.eye(2)
        if np.isnan(y):
            continue
        spread = look @ covariance @ look.T + np.exp(x[2])
        gain, error = covariance @ look.T @ np.linalg.inv(spread), y - look @ mean
        mean += gain @ error
        covariance -= gain @ look @ covariance
        total -= np.log(np.linalg.det(spread)) + error @ np.linalg.solve(spread, error)
    return total


def forward_in_a_table(x):
    alpha, moves = np.zeros((N, 3)), np.exp(np.outer(x, x))
    for t in range(N):
        for j in range(3):
            alpha[t][j] = (np.dot(alpha[t - 1], moves[:, j]) if t else 1) * np.exp(-((Y[t] - x[j]) ** 2))
        alpha[t] /= alpha[t].sum()
    return np.log(alpha[:, 0]).sum()


def forward_in_logs(x):
    log_alpha = x
    for emission in -((Y[:, None] - x) ** 2):
        log_alpha = special.logsumexp(log_alpha[:, None] + np.outer(x, x), axis=0) + emission
    return special.logsumexp(log_alpha)


def learning(x):
    values, total = np.zeros(3), 0.0
    for trial, (choice, reward) in enumerate(zip(GROUP, LISTED, strict=True), 1):
        chances = np.exp(x[0] * values)
        total += np.log(chances[choice] / chances.sum()) / trial
        values[choice] += special.expit(x[1] if reward > values[choice] else x[2]) * (reward - values[choice])
    return total


def windows(x):
    errors = np.zeros(N)
    for t in reversed(range(N - 3)):
        errors[t] = LISTED[t] - 0.2 * np.tanh(x) @ errors[t + 1 : t + 4] - x[0] * Y[t : t + 2].sum()
    return errors @ errors + t


def appending(x):
    path, squares = [x[0], 0.5], []
    for t, y in enumerate(SERIES):
        path.append(np.tanh(x[1]) * path[-1] + 0.1 * np.sin(x[2] * path[t]) + y)
        squares.append(np.array([path[-1], y]) ** 2)
    return np.array(path).sum() + np.vstack(squares)[:, 0] @ Y + path[7] + len(squares)


class Filter:
    def __init__(self, level):
        self.level, self.sums = level, {"errors": (0.0, 0)}

    def update(self, y, gain):
        self.level += gain * (y - self.level)
        total, count = self.sums["errors"]
        self.sums["errors"] = total + (y - self.level) ** 2, count + 1


def with_objects(x):
    state, time = Filter(x[0]), 0.0

    def tick():
        nonlocal time
        time += 0.1

    for y in Y:
        tick()
        state.update(y + x[2] * time, special.expit(x[1]))
    return state.sums["errors"][0] / state.sums["errors"][1]


def guarded(x):
    level = 1.0
    for t in range(N):
        level = 0.9 * level + 0.1 * (x[0] + 1) + 0.01 * x[1] * Y[t]
        if level < 0:
            return -np.inf
    return np.log(level) * x[2]


def nested(x):
    total = 0
    for length in range(20, 37):
        level = x[0]
        for y in Y[:length]:
            level = np.tanh(x[1] * level + y)
        total += level * x[2]
    return total


def to_convergence(x):
    root = 1.0
    for _ in range(N):
        root, last = (root + np.exp(x[0]) / root) / 2, root
        if abs(root - last) < 1e-12:
            break
    return root


def with_matrices(x):
    state, covariance, total = np.full(8, x[0]), np.eye(8), 0.0
    mixing = np.sin(np.arange(64).reshape(8, 8) * x[1]) / 9
    for y in Y:
        covariance = mixing @ covariance @ mixing.T + np.eye(8)
        state = np.linalg.solve(np.linalg.cholesky(covariance), mixing @ state + special.erf(y * x[2]))
        total -= state @ state
    return total


def growing_sum(x):
    cases = np.ones(N)
    for t in range(1, N):
        cases[t] = np.tanh(x[0] * cases[:t].sum())
    return cases.sum()


def aliased(x):
    now, before = x * 1.0, x * 2.0
    for y in Y:
        now[0] = np.sin(before[1] + y)
        now, before = before, now
    return now @ before


def counted(x):
    total, count, noise = 0, 0, iter(Y)
    for y in Y:
        total, count = np.sin(total + x[0] * y), count + 1
    for _ in range(count):
        total = np.sin(total + next(noise))
    return total


COMPILED = [
    garch, kalman_with_gaps, forward_in_a_table, forward_in_logs, learning, windows, appending, with_objects, guarded,
    nested, growing_sum, to_convergence, with_matrices,
]  # fmt: skip


@pytest.mark.parametrize("function", [*COMPILED, aliased, counted])
def test_loops_agree_with_plain_calls(function):
    at, tally = 0.5 * points(11, 3), Counter()
    program = simplify(trace(function, at[0]))
    assert bool(program.tape.loops) == (function in COMPILED)
    compare(function, program, at, tally, "")
    assert tally["gradients"] >= 9


GRAMMAR = {
    "n": [
        "<a|b|x[0]|x[1]|Y[t]>", "<a|b|v[0]|v[GROUP[t]]|h[t - 1]|h[t]|h[2]|m[t - 2][1]|m[t, GROUP[t]]|Y[t - 3]>",
        "<0.5|t / 9|count|k[1]|h[t - 1]|w[-1]>", "($n <+|-|*> $n)", "($n if $c else $n)", "(v @ m[t - 1])",
        "(x[2] * Y)[t]",
    ],
    "c": ["<a|b> > 0.2", "Y[t] > 0", "t % 3", "t == <0|9|39>", "x[2] < 0", "count > 5"],
    "s": [
        "<a|b> = np.sin($n)", "<a|b|h[t]|h[t - 1]|v[0]|v[GROUP[t]]|m[t, 1]|m[t][2]|k[1]> <=|+=> np.tanh($n)",
        "<h[t]|m[t]|v[1:]|m[t, :2]> <=|*=> np.cos($n)", "v = np.sin(v[::-1] + <a|m[t - 1]>)", "count += 1",
        "a, b = b, a", "if $c:\n    $s", "if $c:\n    $s\nelse:\n    $s", "if $c: <continue|continue|break>",
        "<v|u> = <m[t]|v|u>",
        "v *= np.cos($n)", "k = [np.sin($n), k[0]]", "w.append(np.sin($n + x[0]))", "u[0] = np.sin(v[1] + $n)",
    ],
}  # fmt: skip
FUNCTION = """def function(x):
    a, b, v, u, count, k, w = x[0], 0.0, x * V, x * 1, 0, [x[1], 1.0], [x[2]]
    h, m = x[1] * Y, np.outer(Y, x)
    for t in range(len(Y)):
        $s
        $s
        $s
    return a + 2 * b + (v + 2 * u) @ V + h @ Y + Y @ m @ V + count + k[0] - k[1] + np.sum(np.array(w))
"""


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 200), marks=pytest.mark.slow)], ids=["12", "188"])
def test_random_loops_agree_with_plain_calls(seeds):
    tally = Counter()
    with np.errstate(all="ignore"):
        for seed in seeds:
            text, at = expand(FUNCTION, random.Random(seed), GRAMMAR), points(6, 3, seed)
            function = define(text, Y=Y, GROUP=GROUP)
            assert np.isfinite(plain(function, at[0])), text
            program = simplify(trace(function, at[0]))
            tally["compiled"] += bool(program.tape.loops)
            compare(function, program, at, tally, text)
    print(dict(tally))
    assert tally["compiled"] > len(seeds) / 2 and tally["gradients"] > tally["points"] / 2


def test_the_trace_does_not_grow_with_the_loop():
    short, long = (points(1, length)[0] for length in (100, 100_000))
    few, many = (trace(lambda x, y=y: garch(x, y), np.ones(3)) for y in (short, long))
    assert len(many.tape.log) == len(few.tape.log)
    assert many.results[0].value.item() == pytest.approx(garch(np.ones(3), long), rel=1e-12)


def test_a_loop_that_differs_from_a_plain_call_is_unrolled():
    single = points(1, 600)[0].astype(np.float32)

    def score(a):
        level = a
        for t in range(len(single)):
            level = 0.9 * level + 1e3 * a * float(single[t] / 3)
        return level

    space = mi.Model({"a": mi.Normal(0, 1)}, log_likelihood=score).space
    program = inspect_trace(space, np.ones(1), {}).program
    assert not program.tape.loops and program.results[1].value.item() == pytest.approx(score(1.0), rel=1e-12)


def test_a_fit_of_a_recursion_matches_the_closed_form():
    y = points(1, 3000)[0]

    def score(drift):
        level, total = 0.0, 0.0
        for value in y:
            level = 0.5 * level + drift
            total -= 0.5 * (value - level) ** 2
        return total

    weights = 2 - 0.5 ** np.arange(len(y))
    fit = mi.sample(mi.Model({"drift": mi.Flat()}, log_likelihood=score), "hmc", seed=1)
    assert_agrees(fit, "drift", weights @ y / (weights @ weights))
