"""SciPy's ODE solvers inside a model."""

import random

import numpy as np
import pytest
import scipy.integrate
from scipy import integrate, stats
from scipy.integrate import odeint, solve_ivp

import mcmc_infer as mi
from mcmc_infer.compiler.solver_settings import SolverSettings
from mcmc_infer.model.solvers import call_with
from mcmc_infer.target.inspection import inspect_trace
from mcmc_infer.target.traced import compile_space, replay_space
from mcmc_infer.target.verification import TraceError
from tests.agreement import assert_agrees
from tests.compiler.test_branches import define, expand
from tests.compiler.toy import points

TIMES = np.linspace(0, 8, 17)
MIXING = np.array([[-0.5, 0.2], [0.4, -0.3]])


def pendulum(t, y, a, b):
    return np.array([y[1], -np.exp(a) * np.sin(y[0]) - 0.1 * y[1] + b * np.cos(t)])


def filled(y, t, a, b):
    rates = np.zeros(2)
    rates[0] = np.where(t < 3, b, 0.0) - y[0] ** 2 * np.exp(a) / (1 + y[0] ** 2)
    rates[1] = (MIXING @ y)[1]
    return rates


def forced(t, y, a, b):
    return [np.interp(t, TIMES[2:], np.sin(TIMES[2:])) * b - max(y[0], 0.5) * np.exp(a) + (t % 3.3) + t // 5.1]


def dosed(a, b):
    """Three subjects, each given a dose at known times."""
    levels = []
    for subject, doses in enumerate([[0, 2, 5, 8], [0, 3, 8], [1, 8]]):
        state = np.zeros(2)
        for start, end in zip(doses, doses[1:], strict=False):
            state[0] += 1 + subject
            seen = TIMES[(start < TIMES) & (end >= TIMES)]
            path = odeint(filled, state, np.append(start, seen), (a + 0.1 * subject, b))
            levels, state = [*levels, *path[1:, 1]], path[-1]
    return np.array(levels[:17]) + np.array(levels[-17:])


def last_steps(a, b):
    first = solve_ivp(pendulum, (0, 2 + b), [1, 0], args=(a, b))
    second = solve_ivp(pendulum, (first.t[-1], 8), first.y[:, -1] + [1, 0], args=(a, b))
    return second.y[0][-1] * TIMES + second.y[1, -1]


def robertson(t, y, a, b):
    """Reactions whose rates differ by nine orders of magnitude."""
    slow, medium, fast = 0.04 * np.exp(a) * y[0], 1e4 * np.exp(b) * y[1] * y[2], 3e7 * y[1] ** 2
    return [medium - slow, slow - medium - fast, fast]


def checked(a, b):
    solution = solve_ivp(pendulum, (0, 8), [1, b], t_eval=TIMES, args=(a, b))
    return solution["y"][0] + solution.t if solution.success and "success" in solution.message else None


def in_two_parts(a, b, kept=False):
    rates = np.zeros(2)

    def fill(y, t):
        rates[0], rates[1] = y[1], -np.exp(a) * y[0]
        return rates

    first = odeint(fill, [1, b], TIMES[:9])
    return np.append(first[:, 0], odeint(fill, first[-1], TIMES[8:])[1:, 0]) + (rates[0] if kept else 0)


SAME_METHOD = [
    checked,
    last_steps,
    lambda a, b: solve_ivp(pendulum, (0, 8), [1, b], args=(a, b), dense_output=True).sol(TIMES)[0],
    # Ten steps of 0.1 fall short of the end by one rounding.
    lambda a, b: solve_ivp(lambda t, y: a * y, (0, 1), [b], t_eval=TIMES / 8, max_step=0.1, first_step=0.1).y[0],
    lambda a, b: solve_ivp(pendulum, (0, 8), [1, b], t_eval=TIMES, args=(a, b)).y[0],
    lambda a, b: integrate.solve_ivp(lambda t, y: -np.exp(a) * y, [-1, 9], [b], t_eval=TIMES, rtol=1e-8).y[0],
    lambda a, b: solve_ivp(pendulum, (0, 8), (0.5, 0), "RK45", TIMES, args=(a, b), max_step=0.1, atol=[1, 1e-9]).y[1],
    lambda a, b: solve_ivp(pendulum, (0, 99), [1, 0], t_eval=TIMES * np.exp(b), args=(a, b), first_step=0.01).y[0],
]
OTHER_METHOD = [
    in_two_parts,
    dosed,
    lambda a, b: odeint(lambda y, t: np.exp(14 + a) * (np.cos(b * t) - y), b, TIMES)[:, 0],
    lambda a, b: solve_ivp(robertson, (0, 800), [1, 0, 0], "BDF", 100 * TIMES, args=(a, b), rtol=1e-6, atol=1e-9).y[0],
    lambda a, b: odeint(lambda y, t: (a if t < 1 else b if t < 3 or y[0] > 9 else 0) - y, 0, TIMES)[:, 0],
    lambda a, b: odeint(filled, [2, 1], TIMES, (a, b))[:, 1],
    lambda a, b: scipy.integrate.odeint(pendulum, [b, 0], TIMES, args=(a, b), tfirst=True, full_output=True)[0][:, 0],
    lambda a, b: odeint(lambda y, t: b - np.exp(a) * y, 1.0, TIMES).ravel(),
    lambda a, b: solve_ivp(pendulum, (0, 8), [1, 0], "LSODA", TIMES, args=(a, b), rtol=1e-9, atol=1e-9).y[0],
]
# Jumps in the rates magnify rounding.
JUMPING = (lambda a, b: solve_ivp(forced, (0, 8), [1], t_eval=TIMES, args=(a, b)).y[0], 1e-7)


def space_of(curve):
    priors = {"a": mi.Normal(0, 1), "b": mi.Normal(0, 1)}
    return mi.Model(priors, likelihood=lambda a, b: mi.Normal(curve(a, b), 1), data=np.cos(TIMES)).space


@pytest.mark.parametrize(
    ("curve", "tolerance"),
    [*[(curve, 1e-9) for curve in SAME_METHOD], *[(curve, 1e-4) for curve in OTHER_METHOD], JUMPING],
)
def test_the_trace_follows_scipy(curve, tolerance):
    space, at = space_of(curve), 0.3 * points(21, 2)
    evaluator = compile_space(space, at[:2], {}, gradient=False)
    np.testing.assert_allclose(evaluator._terms(at, {}), space.evaluate(at, {}).terms, rtol=tolerance)
    assert curve.__globals__["odeint"] is scipy.integrate.odeint


@pytest.mark.parametrize("start", [0.0, 12.3])
def test_a_dose_needs_no_plain_solve_however_fast_it_is_absorbed(start):
    def level(a, b):
        return odeint(lambda y, t: [-np.exp(a) * y[0], np.exp(a) * y[0] - b * y[1]], [200, 0], start + TIMES)[:, 1]

    space, at = space_of(level), np.array([[0, 0.1], [7, 0.1], [20, 0.1], [100, 0.1]])
    terms = compile_space(space, at[:1], {}, gradient=False)._terms(at, {})
    np.testing.assert_allclose(terms, space.evaluate(at, {}).terms, rtol=1e-5, equal_nan=False)


def test_a_scale_that_scipy_rejects_needs_no_plain_solve():
    def log_likelihood(a, b):
        return stats.lognorm.logpdf(1 + TIMES, 0.2, scale=odeint(lambda y, t: a, b, TIMES)[:, 0]).sum()

    space = mi.Model({"a": mi.Normal(0, 1), "b": mi.Normal(0, 1)}, log_likelihood=log_likelihood).space
    at = np.array([[1.0, 1.0], [-1.0, 1.0]])
    terms = compile_space(space, at[:1], {}, gradient=False)._terms(at, {})
    np.testing.assert_allclose(terms, space.evaluate(at, {}).terms, rtol=1e-6)  # NaN only in the likelihood's term


def assert_gradient_follows_scipy(space, at, tightening=1.0, message=""):
    """Against differences of plain calls, whose solver is so tight that its error does not count."""
    tight, direction = SolverSettings(1e-4), np.array([0.6, -0.8])
    evaluator = call_with(SolverSettings(tightening), compile_space, space, at[:1], {}, gradient=False)
    joined = evaluator._compilation.gradient(at, {}, 1.0)
    up, down = (call_with(tight, space.evaluate, at + h * direction, {}).terms.sum(axis=1) for h in (1e-3, -1e-3))
    np.testing.assert_allclose(joined[:, :3].sum(axis=1), (up + down) / 2, 1e-4, 1e-4, err_msg=message)
    np.testing.assert_allclose(joined[:, 3:] @ direction, (up - down) / 2e-3, 2e-3, 2e-3, err_msg=message)


@pytest.mark.parametrize("curve", [last_steps, SAME_METHOD[-1], *OTHER_METHOD[1:4]])
def test_the_gradient_follows_scipy(curve):
    assert_gradient_follows_scipy(space_of(curve), 0.3 * points(3, 2), 1e-4 if curve in SAME_METHOD else 1.0)


RANDOM_ODE = """def function(a, b):
    def rates(t, y):
        return [$n - $k * y[0], $n - y[1]]

    return $o.sum(axis=0)
"""
RATES = {
    "n": ["np.<sin|tanh>($v * $v) * $p", "$p / (1 + $v**2)", "($n <+|-> $n)", "<max|min>(np.sin($v), $p)", "$p"],
    "k": ["<1|2|3000>"],
    "v": ["<y[0]|y[1]|t|a|b>"],
    "p": ["<a|b|0.5|np.exp(a)|a * b>"],
    "o": [
        "odeint(rates, [$p, $p], TIMES, tfirst=True).T",
        "solve_ivp(rates, (0, 8), [$p, $p], '<LSODA|BDF>', TIMES, rtol=1e-5).y",
    ],
}


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 60), marks=pytest.mark.slow)], ids=["3", "57"])
def test_random_equations_agree_with_plain_calls(seeds):
    for seed in seeds:
        text = expand(RANDOM_ODE, random.Random(seed), RATES)
        curve = define(text, odeint=odeint, solve_ivp=solve_ivp, TIMES=TIMES)
        assert_gradient_follows_scipy(space_of(curve), 0.5 * points(2, 2, seed), message=text)


def test_a_plain_call_decides_where_the_steps_run_out():
    space = space_of(lambda a, b: odeint(lambda y, t: np.cos(np.exp(a) * t) * 99 - y, b, TIMES)[:, 0])
    at = np.array([[0.0, 1.0], [5.7, 1.0]])
    evaluator = replay_space(space, at[:1], {})
    assert np.isnan(evaluator._terms(at, {})[:, 1]).tolist() == [False, True]
    np.testing.assert_allclose(evaluator.evaluate(at, {}).terms, space.evaluate(at, {}).terms, rtol=1e-6)


def test_a_jump_in_the_rates_has_a_gradient_only_if_its_time_is_known():
    known = space_of(lambda a, b: odeint(lambda y, t: (3 + a if t < 2.2 else 0) - y, b, TIMES)[:, 0])
    assert_gradient_follows_scipy(known, at := 0.3 * points(4, 2))
    assert compile_space(known, at, {}).differentiable
    unknown = space_of(lambda a, b: odeint(lambda y, t: (3 if t > 2 + a else 0) - y, b, TIMES)[:, 0])
    with pytest.raises(TraceError, match="disagrees with differences of the log density"):
        compile_space(unknown, at, {})


def test_a_rough_solver_is_not_stood_in_for():
    space = space_of(lambda a, b: 30 * odeint(pendulum, [1, b], TIMES, (a, b), tfirst=True, rtol=0.003)[:, 0])
    at = 0.3 * points(16, 2)
    with pytest.raises(TraceError, match="lower its rtol"):
        replay_space(space, at, {}).verify(at, {})


@pytest.mark.parametrize(
    ("curve", "reason"),
    [
        (lambda a, b: solve_ivp(pendulum, (0, 8), [1, b], args=(a, b)).y[0, -2], "t_eval=None"),
        (lambda a, b: odeint(lambda y, t: a * np.sort(y), [b, b], TIMES)[:, 0], "a long table, a sort"),
    ],
)
def test_what_cannot_be_followed_is_named(curve, reason):
    obstacle = inspect_trace(space_of(curve), np.ones(2), {}).obstacle
    assert reason in obstacle.reason and obstacle.file == __file__


def test_a_value_left_behind_by_the_rates_is_refused():
    obstacle = inspect_trace(space_of(lambda a, b: in_two_parts(a, b, kept=True)), np.ones(2), {}).obstacle
    assert "leave a value behind" in obstacle.reason


def test_a_fit_matches_the_closed_form():
    y = 2 * np.exp(-0.5 * TIMES) + 0.1 * points(1, 17)[0]
    solved = mi.Model(
        {"start": mi.Flat()},
        likelihood=lambda start: mi.Normal(odeint(lambda z, t: -0.5 * z, start, TIMES)[:, 0], 0.1),
        data=y,
    )
    fit, decay = mi.sample(solved, seed=1), np.exp(-0.5 * TIMES)
    assert fit.record.evaluation.startswith("a trace")
    assert_agrees(fit, "start", decay @ y / (decay @ decay))
    assert_agrees(mi.sample(solved, "hmc", seed=1), "start", decay @ y / (decay @ decay))


def test_a_fit_by_another_solver_can_be_built_on_and_loaded(tmp_path):
    def level(rate):
        return odeint(lambda z, t: -rate * z, 50.0, TIMES, rtol=1e-4)[:, 0]

    y = 50 * np.exp(-0.5 * TIMES) + 0.1 * points(1, 17)[0]
    model = mi.Model({"rate": mi.Gamma(2, rate=2)}, likelihood=lambda rate: mi.Normal(level(rate), 0.1), data=y)
    fit = mi.sample(model, seed=1)
    assert "closer ODE solver" in fit.report()
    fit.save(tmp_path / "fit.nc")
    closed = mi.Model(
        {"rate": mi.Gamma(2, rate=2)}, likelihood=lambda rate: mi.Normal(50 * np.exp(-rate * TIMES), 0.1), data=y
    )
    found = mi.evidence(mi.load(tmp_path / "fit.nc", model))
    assert found.log_value == pytest.approx(mi.exact_posterior(closed).log_evidence, abs=0.1)


def test_a_stopped_run_resumes_to_the_same_draws(tmp_path):
    priors = {"a": mi.Normal(0, 1), "b": mi.Normal(0, 1)}
    curve = OTHER_METHOD[0]
    model = mi.Model(priors, likelihood=lambda a, b: mi.Normal(curve(a, b), 1), data=np.cos(TIMES))
    whole = mi.sample(model, seed=1, search="local")
    with pytest.raises(mi.ConvergenceError):
        mi.sample(model, seed=1, search="local", max_calls=2500, checkpoint=tmp_path / "run")
    resumed = mi.sample(model, seed=1, search="local", checkpoint=tmp_path / "run")
    assert resumed.record.evaluation.startswith("a trace")
    np.testing.assert_array_equal(resumed.draws["a"], whole.draws["a"])


def test_a_solution_that_blows_up_is_a_failure_without_a_plain_call(monkeypatch):
    def curve(a, b):
        path = solve_ivp(lambda t, y: a * y, (0, 8), [b], t_eval=TIMES, rtol=1e-6).y[0]
        return np.where(path < 1e300, np.log(path), 0.0)  # which would hide an infinite one

    space, at = space_of(curve), np.array([[0.3, 1.0], [40.0, 1.0], [200.0, 1.0], [5e4, 1.0]])
    evaluator, expected = compile_space(space, at[:1], {}), space.evaluate(at[:2], {}).terms
    monkeypatch.setattr(type(space), "evaluate", None)
    for terms in evaluator.evaluate(at, {}).terms, evaluator.gradient(at, {})[0].terms:
        np.testing.assert_allclose(terms[:2], expected, rtol=1e-8)
        assert np.isnan(terms[2:]).all()


def test_rates_may_hold_special_functions_and_larger_matrices():
    coupling = points(9, 9) / 4

    def rates(t, y, a, b):
        return (a * coupling) @ y - coupling.T @ y + b * scipy.special.erf(y)

    def curve(a, b):
        return solve_ivp(rates, (0, 8), np.ones(9), t_eval=TIMES, args=(a, b), rtol=1e-8, atol=1e-8).y[0]

    space, at = space_of(curve), 0.2 * points(3, 2)
    evaluator = compile_space(space, at, {})  # which verifies the gradient
    np.testing.assert_allclose(evaluator._terms(at, {}), space.evaluate(at, {}).terms, rtol=1e-8)
