"""Models that keep state, catch exceptions or share arrays: a trace agrees with them, and leaves nothing in them."""

import contextlib
import copy
import dataclasses
import functools
import itertools
import math
import types
from collections import OrderedDict, defaultdict, deque, namedtuple

import numpy as np
import pytest
from scipy import integrate, interpolate, optimize

import mcmc_infer as mi
from mcmc_infer.compiler.replay import Replay
from mcmc_infer.model.side_effects import _is_of_a_trace, has_side_effects, reached_from
from mcmc_infer.target.inspection import inspect_trace
from tests.compiler.toy import points

DATA = np.linspace(0.1, 2, 20)
MAKERS = []


def case(maker):
    MAKERS.append(maker)
    return maker


class Box:
    def __init__(self, value=None):
        self.value = value


@case
def an_object_in_an_attribute():
    box = Box()

    def score(x):
        box.value = Box({"x": math.exp(x[0]) * 1j})
        return abs(box.value.value["x"]) if x[1] > 0 else x[2]

    return score


@case
def slots():
    @dataclasses.dataclass(slots=True)
    class State:
        last: object = None

    state = State()

    def score(x):
        state.last = x[0]
        return math.sin(state.last)

    return score


@case
def a_class_attribute():
    class Last:
        def score(self, x):
            Last.seen = x[0]
            return math.sin(self.seen)

    return Last().score


@case
def other_containers():
    recent, ordered, space = deque(maxlen=2), OrderedDict(), types.SimpleNamespace()

    def score(x):
        recent.append(x[0])
        ordered["x"] = space.x = x[1]
        return math.sin(recent[-1]) + ordered["x"] * space.x

    return score


@case
def a_closure_that_is_kept():
    box = Box()

    def score(x):
        box.value = lambda t: t * x[0]
        return math.sin(box.value(2.0))

    return score


@case
def a_spline_that_is_kept():
    box = Box()

    def score(x):
        box.value = interpolate.CubicSpline(DATA, DATA * x[0])
        box.table = interpolate.interp1d(DATA, DATA * x[1])
        return box.value(1.0) + box.table(1.0)

    return score


@case
def a_plain_array_that_is_stored():
    box = Box(np.zeros(20))

    def score(x):
        box.value = np.zeros(20)
        box.value[3] = x[0]
        return math.sin(box.value.sum())

    return score


@case
def the_last_arguments():
    class Model:
        x = np.zeros(3)

        def __call__(self, x):
            if not np.all(x == self.x):
                self.x, self.curve = x.copy(), np.sin(DATA * x[0])
            return self.curve.sum() if x[1] > 0 else x[2]

    return Model()


@case
def a_flag_set_on_a_branch():
    box = Box(1.0)

    def score(x):
        box.value = 1.0
        if x[0] > 0:
            box.value = 2.0
        return box.value * x[1]

    return score


@case
def a_cache_of_data():
    @functools.lru_cache
    def grid(n):
        return np.linspace(0, 1, n)

    class Table:
        @functools.cached_property
        def weights(self):
            return grid(20) * 2

    table = Table()
    return lambda x: math.sin(x[0]) * table.weights @ grid(20)


@case
def a_property_cached_from_parameters():
    class Curve:
        def __init__(self, x):
            self.x = x

        @functools.cached_property
        def values(self):
            return np.cos(DATA * self.x[0]) * (1 if self.x[1] > 0 else 2)

    return lambda x: Curve(x).values.sum()


@case
def generators():
    def steps(x):
        level = x[0]
        for t in DATA:
            level = np.sin(level + t) if level > 0 or t > 0.3 else -level
            yield level

    return lambda x: sum(itertools.islice(steps(x), 3)) + max(itertools.accumulate(x))


@case
def a_generator_that_is_advanced_in_a_loop():
    def score(x):
        feed, level, change = (math.sin(k) / 2**k for k in range(1, 999)), 0.0, math.exp(x[0])
        while change > 0.1:
            level, change = level + next(feed) * x[1], change / 2
        return level

    return score


@case
def a_finder_that_raises():
    def score(x):
        try:
            return optimize.brentq(lambda t: t - x[0], -0.5, 0.5)
        except ValueError:
            return x[1]

    return score


@case
def an_integrand_that_counts():
    def score(x):
        count = 0

        def integrand(t):
            nonlocal count
            count += 1
            return t * x[0]

        return integrate.quad(integrand, 0, 1)[0] * count

    return score


@case
def an_element_that_remembers():
    def score(x):
        total = [0.0]

        def add(t):
            total[0] += t
            return total[0] * x[0]

        return np.vectorize(add, otypes=[float])(DATA).sum()

    return score


@case
def arithmetic_errors():
    def score(x):
        try:
            return math.log(x[0]) + 1 / float(x[1] > 0)
        except (ValueError, ZeroDivisionError):
            return x[2]
        finally:
            x = None

    return score


@case
def a_root_of_a_negative_float():
    return lambda x: abs(float(x[0]) ** 0.5) + (float(x[1]) ** 0.5 != float(x[1]) ** 0.5)


@case
def a_comparison_with_the_reciprocal_of_zero():
    def score(x):
        try:
            return min(1 / max(float(x[0]), 0.0), 5.0)
        except ZeroDivisionError:
            return x[1]

    return score


@case
def errors_made_to_raise():
    def score(x):
        with np.errstate(invalid="raise"), contextlib.suppress(FloatingPointError):
            return np.fmax(np.log(x[0]), -3)
        return x[1]

    return score


@case
def sums_of_comparisons():
    return lambda x: (float(x[0]) > 0) + (float(x[1]) > 0) + x[0]


@case
def questions_of_type():
    def score(x):
        exact = type(math.exp(x[0])) is float and issubclass(x.dtype.type, np.floating) and type(x) is np.ndarray
        return x[1] if exact else x[2]

    return score


@case
def copies():
    template, Pair = {"v": np.zeros(3)}, namedtuple("Pair", "a b")

    def score(x):
        deep = copy.deepcopy(template)
        pair = Pair(deep["v"], deep["v"][1:])
        pair.a[1] = x[0]
        other = copy.copy(pair.a)
        other[1] += 1
        table = defaultdict(float)
        table["x"] += pair.b[0]
        return table["x"] * other[1] + math.sin(x[1])

    return score


@case
def a_default_argument():
    def score(x, work=[0.0]):  # noqa: B006
        work[0] = math.sin(x[0])
        return work[0]

    return score


@case
def a_loop_with_else():
    def score(x):
        level = x[0]
        for _ in range(16):
            level = level * 0.7
            if abs(level) < 0.002:
                break
        else:
            return x[1]
        return level

    return score


@case
def a_loop_left_by_an_exception():
    def step(level):
        if level > 3:
            raise OverflowError
        return level * 1.5 + 0.1

    def score(x):
        level = abs(x[0])
        try:
            while level < 9 * abs(x[1]):
                level = step(level)
        except OverflowError:
            return x[2]
        return level

    return score


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("start", [[0.2, 0.1, 0.3], [-0.8, -0.6, -0.4]])
def test_a_trace_is_the_function_and_leaves_nothing_behind(maker, start):
    function, at = maker(), points(24, 3)
    space, fresh = (mi.Model({"x": mi.Normal(0, 1, shape=3)}, log_likelihood=f).space for f in (function, maker()))
    program = inspect_trace(space, np.array(start), {}).program
    assert not any(map(_is_of_a_trace, reached_from([function])))
    wanted = fresh.evaluate(at, {}).terms
    np.testing.assert_array_equal(space.evaluate(at, {}).terms, wanted)
    if program:
        traced = ~np.isnan(found := Replay(program)(at, {})).any(axis=1)
        np.testing.assert_allclose(found[traced], wanted[traced], atol=1e-9)


def test_counts_are_seen_in_classes_slots_and_long_containers():
    class Counted:
        __slots__ = ("own",)
        shared, table = 0, dict.fromkeys(range(500), 0)

        def in_class(self):
            Counted.shared += 1

        def in_slot(self):
            self.own = getattr(self, "own", 0) + 1

        def in_table(self):
            self.table[499] += 1

    for method in (Counted().in_class, Counted().in_slot, Counted().in_table):
        assert has_side_effects([method], method)
    assert not has_side_effects([method], lambda: None)
