"""Functions that branch and are called many times, and the state that users' code keeps, against plain calls."""

import math
from collections import Counter

import numpy as np
import pytest

from mcmc_infer.compiler.simplify import simplify
from tests.compiler.test_branches import compare, trace
from tests.compiler.toy import points

TIMES = np.linspace(-2, 2, 20)


def broken(t, x):
    if t < x[0]:
        return 0, t
    return (x[1] * (t - x[0]), 1.0) if t < x[2] else (math.exp(-t), x[1])


def comprehension(x):
    return np.prod([broken(t, x) for t in TIMES], axis=1).sum()


class Kinked:
    def __init__(self, knot):
        self.knot, self.seen = knot, 0

    def at(self, t):
        return np.array([t, self.knot]) * (t if t > self.knot else -1)

    def counting(self, t):
        if t > self.knot:
            self.seen = 1
        return t


def method(x):
    return sum(map(Kinked(x[0]).at, TIMES)) @ x[1:]


def setting_an_attribute(x):
    model = Kinked(x[0])
    return sum(model.counting(t) for t in [-1.0, 0.0, 0.5]) + model.seen * x[1]


def bump(v, t):
    if t > v[0]:
        v[1] = t
    return 1.0


def writing_an_argument(x):
    v = x * 1
    return sum(bump(v, t) for t in [-1.0, 0.0, 0.5]) * v[1]


def note(seen, t, limit):
    if t > limit:
        seen.append(t)
    return t


def appending(x):
    seen = []
    return sum(note(seen, t, x[0]) for t in [-1.0, 0.0, 0.5]) * len(seen) * x[1]


def itself(v, t):
    return v if t > v[0] else 2 * v


def returning_an_argument(x):
    v = x * 1
    for t in [-1.0, 0.0, 0.5]:
        itself(v, t)[1] += 1
    return v @ v


def either(v, t):
    return v if t > 0 else 2 * v


def returning_a_plain_argument(x):
    v = np.ones(3)
    for t in [-1.0, 0.0, 0.5]:
        either(v, t - x[0])[1] += 1
    return v @ x


def root(t):
    if t < 0:
        raise ValueError
    return math.sqrt(t)


def catching(x):
    total = 0.0
    for t in [-1.0, 0.0, 0.5]:
        try:
            total += root(t - x[0])
        except ValueError:
            total += x[1]
    return total


def level(t):
    return "high" if t > 0 else "low"


def naming(x):
    return sum({"high": x[1], "low": x[2]}[level(t - x[0])] for t in [-1.0, 0.0, 0.5])


@pytest.mark.parametrize(
    "function",
    [
        comprehension,
        method,
        setting_an_attribute,
        writing_an_argument,
        appending,
        returning_an_argument,
        returning_a_plain_argument,
        catching,
        naming,
    ],
)
@pytest.mark.parametrize("start", [-1.5, 0.2, 1.0])
def test_calls_agree_with_plain_ones(function, start):
    at, tally = points(20, 3), Counter()
    program = simplify(trace(function, np.array([start, 0.4, 0.9])))
    compare(function, program, at, tally, "")
    assert tally["traced"] == 20 or function is catching
    assert not program.tape.forks > 3 or function not in (comprehension, method)
