"""Whatever calls the model after a run first sees that it has not changed."""

import dataclasses
import types

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import mcmc_infer as mi
from mcmc_infer.run.fit import require_unchanged
from mcmc_infer.run.matching import DRAWS_COMPARED
from mcmc_infer.target.verification import OTHER_SOLVER
from tests.run.long_runs import SHORT, Tripwire, line, schools

X = np.linspace(0.5, 2, 6)
Y = 1.5 * X + np.array([0.2, -0.1, 0.3, -0.3, 0.0, 0.1])


@pytest.fixture(scope="module")
def knobs():
    return types.SimpleNamespace(power=1, x=X.copy(), width=2.0, factor=2.0)


@pytest.fixture(scope="module")
def fit(knobs):
    model = mi.Model(
        {"b": mi.Normal(0, 3), "a": lambda b: mi.Normal(0.1 * b, knobs.width)},
        lambda a, b: mi.Normal(a + b * knobs.x**knobs.power, 0.3),
        data=Y,
        derived={"scaled": lambda b: knobs.factor * b},
    )
    return mi.sample(model, seed=1, ess=400)


def load_with_model(fit, path):
    fit.save(path)
    return mi.load(path, fit.model)


USES = {
    "predict": lambda fit, path: mi.predict(fit),
    "to_arviz": lambda fit, path: fit.to_arviz(log_likelihood=True),
    "save": lambda fit, path: fit.save(path, log_likelihood=True),
    "evidence": lambda fit, path: mi.evidence(fit),
    "power scaling": lambda fit, path: mi.sensitivity(fit),
    "other priors": lambda fit, path: mi.sensitivity(fit, {"b": mi.Normal(0, 2)}),
    "compare": lambda fit, path: mi.compare({"one": fit, "other": fit}),
    "check": lambda fit, path: mi.check(fit),
    "posterior": lambda fit, path: mi.plot.posterior(fit),
    "curve": lambda fit, path: mi.plot.curve(fit),
    "predictive": lambda fit, path: mi.plot.predictive(fit),
    "save_report": mi.plot.save_report,
    "load": load_with_model,
}
CHANGES = {
    "log likelihood": ("power", 1.01),
    "log prior": ("width", 2.1),
    "derived quantity 'scaled'": ("factor", 2.001),
    "now raises": ("x", np.ones(4)),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("part", CHANGES)
def test_every_use_of_a_changed_model_is_refused(fit, knobs, monkeypatch, tmp_path, use, part):
    monkeypatch.setattr(knobs, *CHANGES[part])
    with pytest.raises(mi.ModelError, match=part) as caught:
        USES[use](fit, tmp_path / "file")
    assert "has changed" in str(caught.value)
    assert not plt.get_fignums()


def test_what_needs_no_model_still_works_and_restoring_it_mends_the_rest(fit, knobs, tmp_path):
    prediction = mi.predict(fit)
    knobs.x[3] += 0.01
    try:
        with pytest.raises(mi.ModelError, match="has changed"):
            prediction.to_arviz(log_likelihood=True)
        fit.save(tmp_path / "fit.nc")
        assert "scaled" in fit.report()
        assert "scaled" in fit.to_arviz()["posterior"]
        assert "y" in prediction.to_arviz()["posterior_predictive"]
    finally:
        knobs.x[:] = X
    np.testing.assert_array_equal(mi.predict(fit).draws["y"], prediction.draws["y"])


def test_it_takes_a_few_calls_and_plain_export_none():
    counter = Tripwire()
    fit = mi.sample(line(counter), **SHORT)
    before = counter.calls
    fit.to_arviz()
    assert counter.calls == before
    assert require_unchanged(fit, "test")[1] == counter.calls - before == DRAWS_COMPARED


@pytest.mark.parametrize("role", ["log_prior", "log_likelihood", "derived"])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_change_in_one_tail_is_seen(role, side):
    edge = [10.0]

    def cut(a):
        return -np.inf if side * a > edge[0] else -0.01 * a**2

    model = mi.Model({"a": mi.Normal(0, 1)}, **{role: {"cut": cut} if role == "derived" else cut})
    fit = mi.sample(model, seed=1, ess=500)
    require_unchanged(fit, "test")
    edge[0] = 2.0
    with pytest.raises(mi.ModelError, match="has changed"):
        require_unchanged(fit, "test")


def test_functions_derived_later_are_checked_only_before_they_run_again():
    fit = mi.sample(mi.Model({"a": mi.HalfNormal(1)}, lambda a: mi.Normal(a, 1), data=[1.0]), seed=1, ess=400)
    for power in (2, 3):
        fit.derive({f"a{power}": lambda a: a**power})  # noqa: B023
    assert mi.sensitivity(fit, {"a": mi.HalfNormal(0.9)})["alternative"].method == "reweighted"
    with pytest.raises(mi.ModelError, match="has changed.*'a2'"):
        mi.sensitivity(fit, {"a": mi.Normal(0, 1)})


def test_a_prior_predictions_derived_quantities_are_checked_at_its_export(fit, knobs, monkeypatch):
    prediction = mi.predict(fit.model, draws=50, seed=1)
    np.testing.assert_allclose(prediction.to_arviz()["prior"]["scaled"], 2 * prediction.parameters["b"])
    monkeypatch.setattr(knobs, "factor", 3.0)
    with pytest.raises(mi.ModelError, match="has changed"):
        prediction.to_arviz()


def rounded_to_bounds():
    priors = {"p": mi.Beta(0.01, 0.01), "rate": mi.Gamma(0.001, rate=1, shape=4)}
    return mi.Model(priors, lambda p: mi.Bernoulli(p), data=[1, 1])


def closed_funnel():
    priors = {"tau": mi.LogUniform(1e-18, 1), "theta": lambda tau: mi.Normal(5.0, tau, shape=2)}
    return mi.Model(priors, lambda theta: mi.Normal(theta, 1), data=[5.0, 5.5])


def pole_at_a_moving_bound():
    return mi.Model({"a": mi.Normal(0, 1), "b": mi.LogUniform(1e-20, 1), "c": lambda a, b: mi.Normal(a, b, lower=a)})


def far_from_zero():
    return mi.Model({"t": mi.Normal(2.45e9, 1)}, lambda t: mi.Normal(t, 1e-4), data=2.45e9 + np.array([0, 1e-4]))


def random_derived():
    rng = np.random.default_rng(0)
    derived = {"new": lambda a: rng.normal(a), "rare": lambda a: rng.random() < 0.05, "log": lambda a: np.log(a)}
    return mi.Model({"a": mi.Normal(0, 1)}, derived=derived)


def other_kinds():
    priors = {"k": mi.Poisson(3), "angle": mi.VonMises(3, 2), "w": mi.Dirichlet([0.05, 1, 1])}
    priors |= {"cuts": mi.Normal(0, 1, shape=2, ordered=True)}
    return mi.Model(priors, lambda k, w: mi.Normal(k + w[0], 1), data=[2.0], log_prior=lambda angle: np.cos(angle))


def jeffreys():
    return mi.Model({"mu": mi.Jeffreys(), "s": mi.Jeffreys()}, lambda mu, s: mi.Normal(mu, s), data=Y)


@pytest.mark.parametrize(
    ("make", "sampler"),
    [(make, "auto") for make in (rounded_to_bounds, far_from_zero, random_derived, other_kinds, jeffreys)]
    + [(make, "hmc") for make in (schools, closed_funnel)]
    + [(pole_at_a_moving_bound, "metropolis")],
)
def test_a_sound_model_raises_no_alarm(make, sampler):
    fit = mi.sample(make(), sampler, **SHORT)
    for start in range(0, 150, 10):  # so that other draws are compared each time
        part = {name: array[:, start : start + 10] for name, array in (fit.draws | fit.statistics).items()}
        draws, statistics = ({name: part[name] for name in names} for names in (fit.draws, fit.statistics))
        assert mi.Fit(draws, fit.supports, statistics, None, fit.record, fit.model).require_model("test") is fit.model


def test_a_rough_solver_is_allowed_for_and_a_change_is_still_seen():
    start, times, rtol = [1.0], np.linspace(0.5, 4, 8), [1e-8]

    def likelihood(k):
        solved = solve_ivp(lambda t, y: -k * y, (0, 4), start, t_eval=times, rtol=rtol[0], atol=1e-10)
        return mi.Normal(solved.y[0], 0.01)

    fit = mi.sample(mi.Model({"k": mi.Uniform(0.5, 2)}, likelihood, data=np.exp(-times) + 0.01), **SHORT)
    rtol[0] = 2e-3
    fit.record = dataclasses.replace(fit.record, evaluation="plain calls")
    with pytest.raises(mi.ModelError, match="has changed"):
        mi.predict(fit)
    fit.record = dataclasses.replace(fit.record, evaluation=f"a trace, {OTHER_SOLVER}")
    assert mi.predict(fit, draws=4).draws["y"].shape[-1] == 8
    start[0] = 1.02
    with pytest.raises(mi.ModelError, match="has changed"):
        mi.predict(fit)
