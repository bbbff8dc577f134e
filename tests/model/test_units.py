"""Quantities of astropy and pint are converted to one unit, or refused by name."""

import math

import astropy.units as u
import numpy as np
import pint
import pytest
import xarray as xr
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.masked import Masked
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mcmc_infer as mi

PINT = pint.UnitRegistry()
Y = np.array([1.2, 0.7, 1.9])
FLAT = {"t": mi.Flat()}


@pytest.fixture(params=["astropy", "pint"])
def q(request):
    return u.Quantity if request.param == "astropy" else PINT.Quantity


def density(likelihood, data, t=1.3, **options):
    return mi.Model(FLAT, likelihood, data=data, **options).log_density(t=t)


# `at(value, power)` is a value in metres to that power, however it is spelled.
FAMILIES = [
    lambda t, at: mi.Normal(at(t), at(0.5)),
    lambda t, at: mi.Normal(at(t), variance=at(0.5, 2)),
    lambda t, at: mi.Normal(at(t), at(0.5), lower=0, upper=at(2.5)),
    lambda t, at: mi.StudentT(3, at(t), at(0.5)),
    lambda t, at: mi.HalfCauchy(at(t)),
    lambda t, at: mi.Exponential(rate=at(t, -1)),
    lambda t, at: mi.Gamma(2, rate=at(t, -1)),
    lambda t, at: mi.InverseGamma(2, scale=at(t)),
    lambda t, at: mi.Weibull(2, scale=at(t)),
    lambda t, at: mi.Uniform(at(0.1), at(2 * t)),
    lambda t, at: mi.LogUniform(at(0.1), at(2 * t)),
    lambda t, at: mi.MultivariateNormal([at(t), at(1), at(2)], cov=at(np.eye(3) + 0.3, 2)),
    lambda t, at: mi.Mixture([0.3, 0.7], [mi.Normal(at(t), at(0.5)), mi.Exponential(scale=at(2))]),
    lambda t, at: mi.Censored(mi.Normal(at(t), at(0.5)), upper=at(5), right=[False, True, False]),
]


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(FAMILIES), st.sampled_from([u.Quantity, PINT.Quantity]), st.randoms(use_true_random=False))
def test_the_density_does_not_depend_on_the_units_of_the_arguments(family, q, random):
    def at(value, power=1):
        return (q(1.0, "m") ** power * value).to(f"{random.choice(['mm', 'cm', 'm', 'km'])}**{power}")

    expected = density(lambda t: family(t, lambda value, power=1: value), Y)
    assert density(lambda t: family(t, at), q(Y, "m")) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("likelihood", "unit", "message"),
    [
        (lambda t, q: mi.Normal(t, 1), "m", "mu has no unit"),
        (lambda t, q: mi.Normal(t, 5), "percent", "mu has no unit"),
        (lambda t, q: mi.Normal(q(t, "m"), 1), "m", "mu has the unit"),
        (lambda t, q: mi.Normal(q(t, "m"), q(1, "m"), lower=0.5), "m", "has the unit"),
        (lambda t, q: mi.Normal(q(t, "m"), q(1, "m")), None, "data has no unit"),
        (lambda t, q: mi.Normal(q(t, "m"), q(1, "s")), "m", "sigma has the unit"),
        (lambda t, q: mi.Normal(q(t, "s"), q(1, "s")), "m", "mu has the unit"),
        (lambda t, q: mi.Normal(q(t, "m"), variance=q(1, "m")), "m", "variance has the unit"),
        (lambda t, q: mi.Exponential(rate=q(t, "m")), "m", "rate has the unit"),
        (lambda t, q: mi.StudentT(q(3, "m"), q(t, "m"), q(1, "m")), "m", "nu has the unit"),
        (lambda t, q: mi.Normal([q(t, "m"), 1, 1], q(1, "m")), "m", "unit"),
        (lambda t, q: mi.LogNormal(t, 1), "m", "LogNormal describes plain numbers"),
        (lambda t, q: mi.Poisson(q(t, "1/s")), None, "rate has the unit"),
        (lambda t, q: stats.norm(t, 1), "m", "has no unit"),
        (lambda t, q: stats.skewnorm(t), "m", "unit"),
    ],
)
def test_what_cannot_be_converted_is_named(q, likelihood, unit, message):
    with pytest.raises(mi.ModelError, match=message):
        density(lambda t: likelihood(t, q), q(Y, unit) if unit else Y)


def test_scaled_pure_numbers_are_converted(q):
    expected = density(lambda t: mi.Normal(t, 0.05), Y)
    assert density(lambda t: mi.Normal(t, q(5, "percent")), Y) == pytest.approx(expected)
    assert density(lambda t: mi.Normal(q(t, "m/km") * 1000, q(50, "m/km")), Y) == pytest.approx(expected)
    assert density(lambda t: mi.Normal(t, 0.05), q(Y / 1000, "km/m")) == pytest.approx(expected)
    assert mi.Bernoulli(q(30, "percent")).log_density(1) == pytest.approx(math.log(0.3))
    counts = density(lambda t: mi.Poisson(q(t, "count/s") * q(2, "min")), q([150, 160], "count"))
    assert counts == pytest.approx(stats.poisson(156).logpmf([150, 160]).sum())


def test_degrees_and_percent_under_families_of_pure_numbers(q):
    angles = q(np.degrees(Y), "deg")
    expected = stats.vonmises(2, loc=1.3).logpdf(Y).sum() + 3 * math.log(math.pi / 180)
    assert density(lambda t: mi.VonMises(t, 2), angles) == pytest.approx(expected)
    assert density(lambda t: mi.VonMises(q(t, "deg"), 2), angles, t=np.degrees(1.3)) == pytest.approx(expected)
    model = mi.Model(FLAT, lambda t: mi.VonMises(t, 1e4), data=angles)
    drawn = model.observation_distributions({"t": np.ones(5)})["y"].draw(np.random.default_rng(0), 5)
    assert drawn == pytest.approx(np.degrees(1), abs=3)
    shares = density(lambda t: mi.Beta(t, 2), q([20.0, 70.0], "percent"))
    assert shares == pytest.approx(stats.beta(1.3, 2, scale=100).logpdf([20, 70]).sum())


def test_a_width_does_not_move_with_the_zero_of_its_unit():
    q, expected = PINT.Quantity, density(lambda t: mi.Normal(t, 0.5), Y)
    for width in (q(0.5, "K"), q(0.5, "delta_degC"), q(0.9, "delta_degF"), q(0.5, "degC")):
        assert density(lambda t, w=width: mi.Normal(q(t + 273.15, "K"), w), q(Y, "degC")) == pytest.approx(expected)
    with pytest.raises(mi.ModelError, match="unit"):
        density(lambda t: mi.Gamma(2, scale=q(t, "K"), lower=q(1, "K")), q(Y, "degC"))
    with pytest.raises(mi.ModelError, match="unit"):
        density(lambda t: mi.Gamma(2, scale=q(t, "K")), q(Y, "degC"))
    with pytest.raises(mi.ModelError, match="unit"):
        density(lambda t: mi.Normal(t * u.K, 1 * u.K), Y * u.deg_C)


def test_magnitudes_are_not_fluxes():
    expected = density(lambda t: mi.Normal(t, 0.5), Y)
    assert density(lambda t: mi.Normal(t * u.ABmag, 0.5 * u.mag), Y * u.ABmag) == pytest.approx(expected)
    assert density(lambda t: mi.Normal(t * u.mag, 500 * u.mmag), Y * u.mag) == pytest.approx(expected)
    with pytest.raises(mi.ModelError, match="unit"):
        density(lambda t: mi.Normal(t * u.Jy, 0.5 * u.Jy), Y * u.ABmag)


MASK = [False, False, False, True]


@pytest.mark.parametrize(
    "data",
    [
        Column(Y, unit="m"),
        [1.2 * u.m, 70 * u.cm, 1900 * u.mm],
        (value for value in Y * u.m),
        MaskedColumn([*Y, 9], unit="m", mask=MASK),
        Masked([*Y, 9] * u.m, mask=MASK),
        np.ma.masked_invalid([*Y, np.nan] * u.m),
        xr.DataArray(PINT.Quantity(Y, "m")),
        [PINT.Quantity(1.2, "m"), PINT.Quantity(70, "cm"), PINT.Quantity(1900, "mm")],
    ],
    ids=["column", "list", "generator", "masked column", "Masked", "np.ma", "xarray", "pint list"],
)
def test_every_holder_keeps_its_unit_and_mask(data):
    cm = PINT.cm if "meter" in repr(data) else u.cm
    model = mi.Model(FLAT, lambda t: mi.Normal(100 * t * cm, 50 * cm), data=data)
    expected = density(lambda t: mi.Normal(t, 0.5), Y)
    assert model.log_density(t=1.3) == pytest.approx(expected)
    assert model.with_priors(FLAT).log_density(t=1.3) == pytest.approx(expected)


def test_inputs_keep_their_units_through_a_fit_and_its_predictions(q):
    times = np.array([1.0, 2, 3])
    model = mi.Model(
        {"v": mi.Flat()},
        lambda v, time: mi.Normal(q(v, "m/s") * time, q(10, "m")),
        data=q(0.6 * times, "km"),
        inputs={"time": q(times, "min")},
        derived={"ratio": lambda v: q(v, "m") / q(1, "km")},
    )
    fit = mi.sample(model, seed=1, ess=400)
    assert abs(fit.mean("v") - 10) < 4 * fit.mcse("v")
    assert fit.mean("ratio") == pytest.approx(fit.mean("v") / 1000)
    assert mi.predict(fit, draws=100).mean("y") == pytest.approx(0.6 * times, abs=0.01)
    for hour in (q([1.0], "h"), [60.0]):
        assert mi.predict(fit, {"time": hour}, draws=100).mean("y") == pytest.approx([36], abs=0.1)
    expected = model.log_density(v=10.1)
    assert model.with_data(0.6 * times).log_density(v=10.1) == pytest.approx(expected)
    assert model.with_data(inputs={"time": q(60 * times, "s")}).log_density(v=10.1) == pytest.approx(expected)
    assert model.with_data(q(600 * times, "m")).log_density(v=10.1) == pytest.approx(expected - 3 * math.log(1000))


def test_a_table_as_an_input_keeps_the_units_of_its_columns():
    table = Table({"y": Y * u.m, "error": [50, 50, 50] * u.cm})
    found = density(lambda t, table: mi.Normal(t * u.m, table["error"]), table["y"], inputs={"table": table})
    assert found == pytest.approx(density(lambda t: mi.Normal(t, 0.5), Y))


def test_each_data_set_has_its_own_unit(q):
    likelihood = {"a": lambda t: mi.Normal(q(t, "m"), q(50, "cm")), "b": lambda t: mi.Normal(t, 0.5)}
    assert density(likelihood, {"a": q(Y, "m"), "b": Y}) == pytest.approx(2 * density(likelihood["b"], Y))


def test_a_log_likelihood_gets_its_data_with_their_unit_and_returns_a_pure_number(q):
    def score(function):
        return mi.Model(FLAT, log_likelihood=function, data=q(Y, "m")).log_density(t=1.3)

    assert score(lambda t, data: -(((data - q(t, "m")) / q(50, "cm")) ** 2)) == pytest.approx(-4 * sum((Y - 1.3) ** 2))
    expected = density(lambda t: mi.Normal(t, 0.5), Y)
    assert score(lambda t, data: mi.Normal(q(100 * t, "cm"), q(50, "cm")).log_density(data)) == pytest.approx(expected)
    with pytest.raises(mi.ModelError, match="log_likelihood|unit"):
        score(lambda t, data: -((data - q(t, "m")) ** 2))


def test_parameters_and_draws_are_plain_numbers(q):
    for prior in (mi.Uniform(0, q(5, "km")), mi.Flat(lower=q(1, "m")), lambda: mi.HalfNormal(q(5, "percent"))):
        with pytest.raises(mi.ModelError, match="prior of d has the unit"):
            mi.Model({"d": prior})
    with pytest.raises(mi.ModelError, match="initial: d has the unit"):
        mi.sample(mi.Model({"d": mi.Normal(0, 1)}), initial={"d": q(1, "km")})
    with pytest.raises(mi.ModelError, match="initial has the unit"):
        mi.Model.from_log_density(lambda theta: 0.0, q([1.0], "km"))
    with pytest.raises(mi.ModelError, match=r"derived\['far'\] has the unit"):
        mi.Model(FLAT, derived={"far": lambda t: q(t, "km")}).derive({"t": np.ones(2)})
