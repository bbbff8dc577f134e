import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import mcmc_infer as mi

Y, SD = np.array([1.0, 2.5]), 0.5


def log_likelihood(theta):
    return np.sum(-(((theta - Y) / SD) ** 2) / 2 - math.log(SD * math.sqrt(2 * math.pi)))


def opaque(theta):
    return log_likelihood(np.frombuffer(theta.tobytes()))


def by_index(u):
    x = np.array(u)
    x[0] = stats.norm.ppf(u[0], 0, 1)
    x[1] = 10 ** (3 * u[1] - 1)
    return x


def in_place(u):
    u[0] = special.ndtri(u[0])
    u[1] = math.exp(math.log(0.1) + u[1] * math.log(1000))


DECLARED = mi.Model({"a": mi.Normal(0, 1), "b": mi.LogUniform(0.1, 100)}, lambda a, b: mi.Normal([a, b], SD), data=Y)
FORMS = {
    "by index": (opaque, by_index, {}),
    "in place": (log_likelihood, in_place, {}),
    "a tuple": (opaque, lambda u: (special.ndtri(u[0]), 10 ** (3 * u[1] - 1)), {}),
    "reversed": (opaque, lambda u: by_index(1 - u[::-1]), {}),
    "a dict": (lambda p: opaque(np.array([p["a"], p["b"]])), lambda u: dict(zip("ab", by_index(u), strict=True)), {}),
    "arguments": (
        lambda theta, y, sd: log_likelihood(theta) + y + sd,
        lambda u, one, zero: one * by_index(u) + zero,
        {"logl_args": [1], "logl_kwargs": {"sd": -1}, "ptform_args": [1], "ptform_kwargs": {"zero": 0}},
    ),
    "vectorised": (
        lambda theta: stats.norm.logpdf(theta, Y, SD).sum(axis=1),
        lambda u: by_index(u.T).T,
        {"vectorized": True},
    ),
}


def build(form):
    likelihood, transform, options = FORMS[form]
    return mi.Model.from_prior_transform(likelihood, transform, names=["a", "b"], **options)


@pytest.mark.parametrize("form", FORMS)
def test_the_density_and_bounds_are_those_of_the_declared_priors(form):
    model = build(form)
    for a, b in [(0.3, 2.0), (-4.0, 0.1001), (5.0, 99.0)]:
        assert model.log_density(a=a, b=b) == pytest.approx(DECLARED.log_density(a=a, b=b), abs=1e-4)
    assert model.log_density(a=0, b=101) == -np.inf
    assert_allclose([model.supports[name][0] for name in "ab"], [DECLARED.supports[name][0] for name in "ab"])


@pytest.fixture(scope="module")
def exact():
    return mi.exact_posterior(DECLARED)


@pytest.mark.parametrize(("form", "traced"), [("by index", False), ("in place", True)])
def test_draws_map_and_evidence_are_in_the_users_parameters(form, traced, exact):
    fit = mi.sample(build(form), seed=1, ess=600, initial={"b": 2.0})
    assert ("a trace" in fit.record.evaluation) == traced
    assert list(fit.draws) == [row.name for row in fit.summary()] == ["a", "b"]
    for name in "ab":
        assert abs(fit.mean(name) - exact.mean(name)) < 4 * fit.mcse(name)
        assert fit.map.values[name] == pytest.approx(exact.map.values[name], abs=1e-3)
    found = mi.evidence(fit)
    assert abs(found.log_value - exact.log_evidence) < 4 * found.error < 0.05
    lp = fit.to_arviz().sample_stats["lp"][0, 0]
    assert lp == pytest.approx(DECLARED.log_density(**{name: fit.draws[name][0, 0] for name in "ab"}), abs=1e-4)


def test_a_fit_goes_through_workers_and_files_and_notices_another_transform(tmp_path):
    scale = [1.0]
    model = mi.Model.from_prior_transform(lambda x: (opaque(x), x.sum()), lambda u: 9 * scale[0] * u, 2)
    with ThreadPoolExecutor(2) as pool:
        fit = mi.sample(model, seed=1, ess=400, workers=pool, checkpoint=tmp_path / "run")
    fit.save(tmp_path / "fit.nc")
    for name in ("fit.nc", "run"):
        loaded = mi.load(tmp_path / name, model)
        assert_allclose(loaded.draws["theta"], 9 * loaded.statistics["unit_cube"])
        assert_allclose(loaded.draws["blob_0"], fit.draws["theta"].sum(axis=-1))
    assert "9 * scale[0] * u" in fit.report()
    scale[0] = 1.1
    with pytest.raises(mi.ModelError, match="has changed.*parameter 'theta'"):
        mi.evidence(fit)


def test_a_joint_transform_has_its_joint_density():
    def hierarchy(u):
        tau = 1 + u[0]
        return [tau, tau * special.ndtri(u[1]), tau + 1, 7.0]

    model = mi.Model.from_prior_transform(lambda x: -(x[1] ** 2), hierarchy, 2, ["tau", "x", "derived", "fixed"])
    assert model.log_density(tau=1.5, x=2, derived=2.5, fixed=7) == pytest.approx(
        stats.norm(0, 1.5).logpdf(2) - 4, abs=1e-4
    )
    fit = mi.sample(model, seed=1, ess=400)
    assert fit.map.values["tau"] == pytest.approx(1, abs=1e-4)  # the likelihood alone does not fix it


def test_a_transform_without_a_density_has_evidence_and_no_map():
    model = mi.Model.from_prior_transform(
        lambda x: -((x[0] - 2) ** 2) / 2 + math.log(x[1]), lambda u: [int(4 * u[0]), u[1]], names=["k", "p"]
    )
    assert model.supports["k"][0] == (0, 3, False, True)
    fit = mi.sample(model, seed=1, ess=600)
    weights, found = np.exp(-((np.arange(4) - 2) ** 2) / 2), mi.evidence(fit)
    assert abs(fit.mean("k") - np.average(np.arange(4), weights=weights)) < 4 * fit.mcse("k")
    assert abs(found.log_value - math.log(weights.mean() / 2)) < 4 * found.error
    assert fit.map is None
    with pytest.raises(mi.ModelError, match="discrete, or tied together"):
        mi.find_map(model)


@pytest.mark.parametrize(("lower", "slope", "end"), [(0, -3, 0), (0, 3, 5), (1, -3, 1)])
def test_a_map_on_a_bound_is_called_so(lower, slope, end):
    found = mi.find_map(mi.Model.from_prior_transform(lambda x: slope * x[0], lambda u: lower + 5 * u, names=["x"]))
    assert (found.status, found.values) == ("boundary", {"x": end})


def test_shares_that_sum_to_one_have_no_density():
    assert not mi.Model.from_prior_transform(np.sum, lambda u: np.log(u) / np.log(u).sum(), 3).has_density


@pytest.mark.parametrize("periodic", [[0], ["phase"], [True, False]])
def test_periodic_axes_are_named_as_each_library_does(periodic):
    model = mi.Model.from_prior_transform(opaque, lambda u: 2 * np.pi * u, names=["phase", "x"], periodic=periodic)
    assert [model.supports[name][0].periodic for name in ("phase", "x")] == [True, False]


def test_a_posterior_across_the_cut():
    model = mi.Model.from_prior_transform(
        lambda x: 20 * np.cos(x[0]) + x[1] / 9, lambda u: 2 * np.pi * u, names=["phase", "x"], periodic=[0]
    )
    fit = mi.sample(model, seed=1, ess=600)
    ((low, high),) = fit.hpd("phase")
    assert high - low == pytest.approx(2 * stats.vonmises(20).ppf(0.95), rel=0.12)
    found, rise = mi.evidence(fit), 2 * np.pi / 9
    assert abs(found.log_value - math.log(special.i0(20) * math.expm1(rise) / rise)) < 4 * found.error


def test_a_posterior_beyond_the_cubes_digits_is_refused():
    model = mi.Model.from_prior_transform(lambda x: -(((x[0] - 12) / 0.1) ** 2), special.ndtri, names=["x"])
    with pytest.raises(mi.ModelError, match="face of the cube, along x"):
        mi.sample(model, seed=1, draws=50)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "ndim="),
        ({"ndim": 2, "names": ["a"]}, "2 different names"),
        ({"ndim": 2, "periodic": [2]}, "periodic must"),
        ({"ndim": 1000}, "300 dimensions"),
    ],
)
def test_bad_arguments_name_the_mend(options, words):
    with pytest.raises(mi.ModelError, match=words):
        mi.Model.from_prior_transform(opaque, by_index, **options)


def test_a_start_outside_the_prior_is_refused():
    with pytest.raises(mi.ModelError, match="No point of the unit cube"):
        mi.sample(build("a tuple"), initial={"b": 200})


def test_sorted_axes_are_sampled_in_one_order_and_keep_their_evidence():
    centres = np.array([0.2, 0.4, 0.6, 0.8])
    model = mi.Model.from_prior_transform(
        lambda x: stats.norm.logpdf(np.frombuffer(x.tobytes())[1:], centres, 0.01).sum(),
        lambda u: np.r_[u[2], np.sort(u[[0, 1, 3, 4]])],
        ndim=5,
    )
    assert model.log_density(theta=np.r_[0.5, centres]) == pytest.approx(
        math.log(24) + 4 * stats.norm.logpdf(0, 0, 0.01)
    )
    found = mi.evidence(mi.sample(model, seed=1, ess=400, initial={"theta": np.r_[0.5, centres]}))
    assert abs(found.log_value - math.log(24)) < 4 * found.error


def test_the_evidence_needs_every_copy_of_a_mode_in_the_cube():
    def by_position(u):
        return u.reshape(2, 2)[:, np.argsort(u[:2])].ravel()

    truth = np.array([0.3, 0.7, 0.2, 0.6])
    model = mi.Model.from_prior_transform(lambda x: mi.Normal(truth, 0.02).log_density(x).sum(), by_position, ndim=4)
    with pytest.raises(mi.ModelError, match="one to one"):
        mi.evidence(mi.sample(model, seed=1, initial={"theta": truth}, search="local"))
    found = mi.evidence(mi.sample(model, seed=1))
    assert abs(found.log_value - math.log(2)) < 4 * found.error


def test_a_peak_high_in_a_bounded_range_is_not_taken_for_mass_at_its_end():
    model = mi.Model.from_prior_transform(lambda s: -40 * np.log(s[0]) - 1100 / s[0] ** 2, lambda u: 10 * u, ndim=1)
    exact = mi.exact_posterior(
        mi.Model({"s": mi.Uniform(0, 10)}, log_likelihood=lambda s: -40 * np.log(s) - 1100 / s**2)
    )
    fit = mi.sample(model, seed=1)
    assert abs(fit.mean("theta[0]") - exact.mean("s")) < 4 * fit.mcse("theta[0]")
