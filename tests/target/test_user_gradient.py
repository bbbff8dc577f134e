"""A gradient that the user supplies."""

import math

import numpy as np
import pytest

import mcmc_infer as mi
from mcmc_infer.target.traced import compile_space
from mcmc_infer.target.user_gradient import UserGradient
from tests.compiler.toy import points


def user_gradient(space, at, parametrisation):
    return UserGradient(space, at, parametrisation, space)


def space_of(size, log=math.log, spoil=lambda given: given):
    y = np.arange(size) / size

    def gradient(a, s):
        return spoil({"a": (y - a) / s**2, "s": np.sum((y - a) ** 2) / s**3 - size / s})

    priors = {"t": mi.HalfNormal(1), "a": lambda t: mi.Normal(0, t, shape=size), "s": mi.Gamma(2, rate=1)}
    return mi.Model(
        priors, log_likelihood=lambda a, s: -0.5 * np.sum((y - a) ** 2) / s**2 - size * log(s), gradient=gradient
    ).space


@pytest.mark.parametrize("size", [2, 30])
def test_the_chain_rule_gives_the_traced_gradient(size):
    space, at = space_of(size), points(4, size + 2)
    parametrisation = space.default_parametrisation()
    own, traced = user_gradient(space, at, parametrisation), compile_space(space_of(size, np.log), at, parametrisation)
    assert (own._compilation is not None) == (size == 30)
    for weight in (0.0, 1.0):
        np.testing.assert_allclose(
            own.gradient(at, parametrisation, weight)[1], traced.gradient(at, parametrisation, weight)[1], rtol=1e-6
        )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda given: given | {"s": given["s"] * 1.05}, "disagrees .* for s,"),
        (lambda given: given | {"s": np.nan}, "not finite"),
        (lambda given: {"a": given["a"]}, "nothing for 's'"),
        (lambda given: given | {"a": 1.0}, r"shape \(\) for 'a'"),
        (lambda given: list(given.values()), "a dict by parameter name"),
    ],
)
def test_a_wrong_gradient_is_refused(spoil, message):
    space = space_of(2, spoil=spoil)
    with pytest.raises(mi.ModelError, match=message):
        user_gradient(space, points(4, 4), space.default_parametrisation())


@pytest.mark.parametrize("names", [None, ["m", "b"]])
def test_the_check_does_not_depend_on_units(names):
    scales = np.array([1e-9, 1e7])

    def check(error):
        model = mi.Model.from_log_density(
            lambda theta, scales: -0.5 * np.sum((theta / scales) ** 2),
            initial=scales,
            names=names,
            args=(scales,),
            gradient=lambda theta, scales: -theta / scales**2 * error,
        )
        at = model.space.unconstrain({"theta": own} if names is None else dict(zip(names, own.T, strict=True)), {})
        return user_gradient(model.space, at, {}).setup_calls

    own = points(4, 2) * scales
    assert check(1.0) < 40
    for error in ([1.1, 1.0], [1.0, 1.1]):
        with pytest.raises(mi.ModelError, match="disagrees"):
            check(np.array(error))


@pytest.mark.parametrize("scale", [1e-12, 1e-6, 1.0])
def test_the_priors_are_differenced_in_their_own_units(scale):
    model = mi.Model(
        {"x": mi.Flat()},
        log_prior=lambda x: -math.log1p((x / scale) ** 2),
        log_likelihood=lambda x: -0.5 * (x / scale) ** 2,
        gradient=lambda x: {"x": -x / scale**2},
    )
    z = np.array([[-1.3], [0.2], [2.0]])
    found = user_gradient(model.space, z * scale, {}).gradient(z * scale, {})[1]
    np.testing.assert_allclose(found * scale, -z - 2 * z / (1 + z**2), rtol=1e-4)


def test_an_exception_in_the_gradient_arrives_as_itself():
    space = space_of(2, spoil=lambda given: given["typo"])
    with pytest.raises(KeyError, match="typo"):
        user_gradient(space, points(4, 4), space.default_parametrisation())
