"""Random programs with Python's `if`, `while` and early returns, against plain calls."""

import random
import re
from collections import Counter

import numpy as np
import pytest

from mcmc_infer.compiler.guards import guarded_bounds
from mcmc_infer.compiler.hooks import STAND_IN
from mcmc_infer.compiler.native.compiler import NativeCompilation
from mcmc_infer.compiler.recording import record
from mcmc_infer.compiler.replay import Replay
from mcmc_infer.compiler.simplify import simplify
from tests.compiler.toy import points

# `$n` is a number, `$c` a condition, `$s` a statement, and `<p|q>` one of the choices.
GRAMMAR = {
    "n": [
        "<a|b|x[0]|x[1]|x[2]|v[0]|v[-1]>", "<a|b|x[0]|x[1]|x[2]|v[1]>", "<a|b|x[2]>", "<0.5|-1|0|2|count|len(kept)>",
        "($n <+|-|*> $n)", "np.<sin|tanh>($n)", "(v @ V)", "<max|min>($n, $n)", "($n if $c else $n)", "kept[-1]",
        "(np.log(a) if a > 0.1 else $n)", "sorted([a, b])[0]", "1.0 * (a > 0 and b)",
    ],
    "c": [
        "$n > $n", "$n < 0.3", "-0.7 < $n <= 0.9", "not $c", "($c <and|or> $c)", "np.<all|any>(v > $n)", "count % 2",
        "<all|any>(e > -1 for e in v)", "np.isfinite(np.sqrt(x[0] + 1))", "np.sqrt(b) > 0.7",
    ],
    "s": [
        "<a|b> <=|+=> $n", "<a|b> = $n", "v[<0|1|2|1:>] <=|*=> $n", "v = v[::-1] * np.cos($n) + <V|0|1>", "count += 1",
        "kept.append($n)", "if $c:\n    $s", "if $c:\n    $s\nelse:\n    $s", "if $c:\n    $s\nelif $c:\n    $s",
        "if $c: return <-np.inf|$n>", "if $c: raise ValueError", "while abs(a) > 0.4:\n    a = 0.5 * a\n    count += 1",
        "for k in range(3):\n    if $c: <break|continue>\n    b = b + k * $n",
    ],
}  # fmt: skip
FUNCTION = """def function(x):
    a, b, v, count, kept = x[0], x[1], x * V, 0, [x[2]]
    $s
    $s
    $s
    return np.sum((a * V - v) ** 2) + np.sin(b) * count + kept[-1]
"""


def expand(text, rng, grammar):
    while match := re.search(r"\$(\w)", text):
        line = text[: match.start()].rpartition("\n")[2]
        choices = grammar[match[1]] if len(text) < 600 else grammar[match[1]][:1] + ["0.5"] * (match[1] == "n")
        chosen = re.sub(r"<([^<> ]*\|[^<>]*)>", lambda found: rng.choice(found[1].split("|")), rng.choice(choices))
        text = text[: match.start()] + chosen.replace("\n", "\n" + " " * len(line)) + text[match.end() :]
    return text


def define(text, **names):
    scope = {"__name__": "model", "np": np, "V": np.array([0.5, -1.0, 2.0]), **names}
    exec(text, scope)
    return scope["function"]


def plain(function, point):
    try:
        return float(function(point.copy()))
    except ValueError:
        return np.nan


def trace(function, point):
    return record(lambda x, _: [STAND_IN.get()(function)(x)], point, {}, stand_ins=True, loops=True)


def compare(function, program, at, tally, text):
    """Each back end's values, and the gradient along a direction wherever differences of two sizes agree."""
    wanted = np.array([plain(function, point) for point in at])
    joined = NativeCompilation(program).gradient(at, {}, 1.0)
    for found in (Replay(program)(at, {})[:, 0], joined[:, 0]):
        traced = ~np.isnan(found)
        np.testing.assert_allclose(found[traced], wanted[traced], rtol=1e-9, atol=1e-9, err_msg=text)
    tally.update(points=len(at), traced=int(traced.sum()), failing=int(np.isnan(wanted).sum()))
    direction = np.array([0.6, -1.0, 0.8])
    for point, gradient in zip(at[np.isfinite(found)], joined[np.isfinite(found), 1:], strict=True):
        near, far = (
            (plain(function, point + step * direction) - plain(function, point - step * direction)) / (2 * step)
            for step in (1e-6, 1e-5)
        )
        if abs(near - far) < 1e-5 * (1 + abs(near)):
            assert gradient @ direction == pytest.approx(near, rel=1e-4, abs=1e-4), text
            tally["gradients"] += 1


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 325), marks=pytest.mark.slow)], ids=["25", "300"])
def test_branching_programs_agree_with_plain_calls(seeds):
    tally = Counter()
    with np.errstate(all="ignore"):
        for seed in seeds:
            text, at = expand(FUNCTION, random.Random(seed), GRAMMAR), points(24, 3, seed)
            function = define(text)
            if starts := [point for point in at if np.isfinite(plain(function, point))]:
                program = simplify(trace(function, starts[0]))
                tally["branching"] += program.tape.forks > 0
                compare(function, program, at, tally, text)
    print(dict(tally))
    assert tally["branching"] > len(seeds) / 2 and tally["gradients"] > tally["points"] / 2
    assert tally["traced"] > 0.95 * (tally["points"] - tally["failing"])


def test_what_follows_a_branch_or_a_loop_is_done_once():
    data, endless = points(1, 5000)[0], iter(range(10**9))

    def straight(x):
        return np.sum(np.cos(x[0] * data + x[1]))

    def branching(x):
        scale = x[0] if x[0] > x[1] else x[1]
        while scale > 0.1:
            scale, _ = scale / 2, next(endless)  # which has it unrolled
        return straight([scale, x[1]])

    one, many = (trace(function, np.array([1.0, 2.0])) for function in (straight, branching))
    assert many.tape.forks > 10 and many.elements < 1.1 * one.elements


@pytest.mark.parametrize("test", ["t < x[0]", "x[0] <= t", "not t > 2 * x[0]", "x[1] > t > x[0]"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_threshold_among_data_has_one_path_for_each_place(test, order):
    times, tally = np.linspace(-2, 2, 30 if "x[1]" not in test else 6)[::order].tolist(), Counter()
    function = define(f"function = lambda x: sum(t * x[2] if {test} else x[1] for t in times)", times=times)
    program = trace(function, np.array([-1.9, 0.5, 1.0]))
    compare(function, program, np.vstack([points(20, 3), [times[3], 1, 1]]), tally, test)
    assert tally["traced"] == 21 and (program.tape.forks <= 30 or "x[1]" in test)


inf = np.inf
GUARDS = {
    "0.0 if -1 < x[0] < 2 and x[1] >= 0 else -inf": [[-1, 0, -inf], [2, inf, inf]],
    "-inf if x[0] < 0 or not 3 > x[2] else x[1]": [[0, -inf, -inf], [inf, inf, 3]],
    "-inf if np.any(x < -V) or (x[1:] > 4).any() else 1": [[-0.5, 1, -2], [inf, 4, 4]],
    "x[0] if np.all((x > -2) & (x < 3)) else -1e300": [[-2] * 3, [3] * 3],
    "x[0] if all(abs(e) < 2 for e in x[:2]) else -inf": [[-2, -2, -inf], [2, 2, inf]],
    "x[1] + (0 if x[0] > 0 else -inf) + np.where(x[2] < 5, x[2], -inf)": [[0, -inf, -inf], [inf, inf, 5]],
    "len({x[1]}) if x[0] > 0 else -inf": [[0, -inf, -inf], [inf] * 3],
    "0 if 0 < x[0] < 2 or 3 < x[0] < 4 else -inf": [[0, -inf, -inf], [4, inf, inf]],
    "0 if x[0] > 0 or x[1] > 0 else -inf": None,
    "0 if x[0] < x[1] and x[0] + x[2] > 0 and abs(x[1]) > 1 else -inf": None,
    "0 if x[0] > 0 else len({x[1]})": None,
    "0 if x[0] > 0 else -1e3": None,
    "0 if np.any(x > 0) else -inf": None,
    "x[1] - (0 if x[0] > 0 else -inf)": None,
}


@pytest.mark.parametrize(("text", "bounds"), GUARDS.items())
def test_guards_give_bounds(text, bounds):
    function = define(f"function = lambda x: {text}", inf=inf)
    found = guarded_bounds(lambda x, _: [STAND_IN.get()(function)(x)], np.array([1.0, 1.5, 1.0]))
    np.testing.assert_array_equal(found, bounds or [[-inf] * 3, [inf] * 3])


def test_no_point_outside_the_bounds_of_a_random_guard_is_accepted():
    grammar = {
        "c": ["x[<0|1|2>] > <-1|0|0.5>", "<1|0> >= x[<0|1|2>]", "not $c", "($c <and|or> $c)", "np.<all|any>(x < V)"]
    }
    bounded = 0
    for seed in range(150):
        text = expand("function = lambda x: -np.inf if $c else x[0] if $c else -np.inf", random.Random(seed), grammar)
        function, at = define(text), points(100, 3, seed)
        lower, upper = guarded_bounds(lambda x, _, function=function: [function(x)], at[0])
        outside = at[((at < lower) | (at > upper)).any(axis=1)]
        assert all(function(point) == -np.inf for point in outside), text
        bounded += len(outside) > 0
    assert bounded > 75
