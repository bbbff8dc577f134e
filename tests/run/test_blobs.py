import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mcmc_infer as mi
from mcmc_infer.run import blobs as cache
from mcmc_infer.storage.packing import join, split

QUICK = {"seed": 1, "draws": 30, "search": "local"}


@dataclass
class Orbit:
    period: float


class Simulator:
    """An opaque log density that counts its calls."""

    def __init__(self, extra=None, stop_at=math.inf):
        self.extra, self.calls, self.stop_at = extra, 0, stop_at

    def __call__(self, theta):
        self.calls += 1
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        x, y = np.frombuffer(theta.tobytes())
        if x < -1:
            return -np.inf
        density = -(x * x + y * y) / 2
        return density if self.extra is None else (density, *self.extra(x, y))

    def model(self, **options):
        return mi.Model.from_log_density(self, [0.1, 0.2], ["x", "y"], **options)


def of_every_kind(x, y):
    return (
        x + y,
        np.array([x, 2 * y]),
        "up" if y > 0 else "down",
        {"x": x, 3: (y, None)},
        np.arange(1 + int(y > 0)),
        x if y > 0 else None,
        complex(x, y),
        int(y > 0),
        Orbit(x),
    )


def assert_belong_to_their_draws(fit):
    x, y = fit.draws["x"], fit.draws["y"]
    found = [fit.draws[f"blob_{at}"] for at in range(9)]
    assert_allclose(found[0], x + y, atol=1e-12)
    assert_allclose(found[1], np.stack([x, 2 * y], axis=-1), atol=1e-12)
    assert_array_equal(found[2], np.where(y > 0, "up", "down"))
    assert_allclose([[one["x"], one[3][0]] for one in found[3].flat], np.c_[x.ravel(), y.ravel()], atol=1e-12)
    assert [len(one) for one in found[4].flat] == list(1 + (y.ravel() > 0))
    assert_allclose(found[5], np.where(y > 0, x, np.nan), atol=1e-12)
    assert_allclose(found[6], x + 1j * y, atol=1e-12)
    assert found[7].dtype.kind == "i"
    assert_allclose([one.period for one in found[8].flat], x.ravel(), atol=1e-12)


@pytest.mark.parametrize("sampler", ["auto", "emcee", mi.Metropolis(proposal="random_walk")])
def test_blobs_stay_with_their_draws_and_cost_no_call(sampler):
    plain, rich = Simulator(), Simulator(of_every_kind)
    without, fit = (mi.sample(one.model(), sampler, **QUICK) for one in (plain, rich))
    assert_belong_to_their_draws(fit)
    assert_array_equal(fit.draws["x"], without.draws["x"])
    assert rich.calls == plain.calls and fit.calls == without.calls


def test_a_fit_with_blobs_is_summarised_exported_and_saved(tmp_path):
    model = Simulator(of_every_kind).model()
    fit = mi.sample(model, **QUICK)
    assert [row.name for row in fit.summary()] == ["x", "y", "blob_0", "blob_5", "blob_7"]
    assert fit.mean("blob_1[0]") == pytest.approx(fit.mean("x"))
    assert fit.probability(lambda blob_2: blob_2 == "up").value == np.mean(fit.draws["y"] > 0)
    with pytest.raises(mi.ModelError, match="not real numbers"):
        fit.mean("blob_2")
    assert_array_equal(fit.to_arviz().sample_stats["blob_2"], fit.draws["blob_2"])
    fit.save(tmp_path / "fit.nc")
    for loaded in mi.load(tmp_path / "fit.nc"), mi.load(tmp_path / "fit.nc", model):
        assert_belong_to_their_draws(loaded)
        assert str(loaded.summary()) == str(fit.summary())


@pytest.mark.parametrize("share", [0.3, 0.97])
def test_a_resumed_run_keeps_the_blobs_that_it_has_paid_for(tmp_path, share):
    path, whole = tmp_path / "run", Simulator(of_every_kind)
    expected = mi.sample(whole.model(), **QUICK)
    first, second = Simulator(of_every_kind, int(share * whole.calls)), Simulator(of_every_kind)
    with pytest.raises(KeyboardInterrupt):
        mi.sample(first.model(), checkpoint=path, **QUICK)
    fit = mi.sample(second.model(), checkpoint=path, **QUICK)
    assert fit.calls == expected.calls
    assert_belong_to_their_draws(fit)
    assert_belong_to_their_draws(mi.load(path))
    longer = mi.sample(second.model(), checkpoint=path, **QUICK | {"draws": 60})
    assert_belong_to_their_draws(longer)


def test_blobs_come_back_from_workers():
    with ThreadPoolExecutor(2) as pool:
        assert_belong_to_their_draws(mi.sample(Simulator(of_every_kind).model(), workers=pool, **QUICK))


def test_the_cache_is_bounded_and_what_it_forgets_is_called_again(monkeypatch):
    monkeypatch.setattr(cache, "BUDGET", 0)
    sizes, add = [], cache.BlobCache.add
    monkeypatch.setattr(cache.BlobCache, "add", lambda own, *new: (add(own, *new), sizes.append(len(own.entries))))
    assert_belong_to_their_draws(mi.sample(Simulator(of_every_kind).model(), "emcee", **QUICK))
    assert max(sizes) == 120


def test_blobs_that_cannot_fit_are_refused_at_the_first_calls(monkeypatch):
    monkeypatch.setattr("mcmc_infer.run.memory.memory_limit", lambda: 2**30)
    simulator = Simulator(lambda x, y: (np.zeros(10**5),))
    with pytest.raises(mi.ModelError, match="smaller blobs"):
        mi.sample(simulator.model(), seed=1)
    assert simulator.calls < 5


def test_a_penalty_needs_no_blobs():
    model = mi.Model.from_log_density(
        lambda t: (-(x**2), 2 * x) if (x := np.frombuffer(t.tobytes())[0]) > 0 else -1e6, [1.0], ["x"], blobs=["b"]
    )
    fit = mi.sample(model, **QUICK)
    assert_allclose(fit.draws["b"], 2 * fit.draws["x"])


BUFFER = np.zeros(2)


def refilled(x, y):
    BUFFER[:] = x, y
    return (BUFFER,)


@pytest.mark.parametrize(
    ("extra", "options"),
    [
        (lambda x, y: (x, y), {"blobs": ["a", "b"]}),
        (lambda x, y: (x, y), {"blobs_dtype": [("a", float), ("b", "f4")]}),
        (lambda x, y: ({"b": y, "a": x},), {"blobs": ["a", "b"]}),
        (refilled, {"blobs": ["a", "b"]}),
    ],
)
def test_named_blobs(extra, options):
    fit = mi.sample(Simulator(extra).model(**options), **QUICK)
    assert_allclose([fit.draws["a"], fit.draws["b"]], [fit.draws["x"], fit.draws["y"]], rtol=1e-6)
    assert fit.draws["b"].dtype == ("f4" if "blobs_dtype" in options else float)


@pytest.mark.parametrize(
    "result",
    [
        lambda lp, x: (lp, x, "same"),
        lambda lp, x: np.column_stack([lp, x]),
        lambda lp, x: [(one, other) if one > -3 else (-np.inf, None) for one, other in zip(lp, x, strict=True)],
    ],
)
def test_vectorised_blobs(result):
    def log_prob(theta):
        x = np.frombuffer(theta.tobytes())
        return result(-(x**2), 2 * x)

    fit = mi.sample(mi.Model.from_log_density(log_prob, [0.0], ["x"], vectorized=True), **QUICK)
    assert_allclose(fit.draws["blob_0"], 2 * fit.draws["x"])


@pytest.mark.parametrize(
    ("sampler", "likelihood"),
    [
        ("hmc", {"log_likelihood": lambda a, k: (-((a - 1) ** 2), a * a + k)}),
        ("auto", {"likelihood": lambda a, k: (mi.Normal(a, 1), a * a + k), "data": [1.0, 2.0]}),
        ("auto", {"likelihood": {"y": lambda a, k: (mi.Normal(a, 1), a * a + k)}, "data": {"y": 1.0}}),
    ],
)
def test_blobs_of_a_compiled_model(sampler, likelihood):
    fit = mi.sample(mi.Model({"a": mi.Normal(0, 1), "k": 2.0}, blobs=["b"], **likelihood), sampler, **QUICK)
    assert "trace" in fit.record.evaluation
    assert_allclose(fit.draws["b"], fit.draws["a"] ** 2 + 2)


def test_blobs_that_are_not_numbers_are_left_out_of_what_follows_a_fit():
    model = mi.Model({"a": mi.Normal(0, 3)}, lambda a: (mi.Normal(a, 1), 2 * a, "text"), data=1.0, blobs=["b", "c"])
    fit = mi.sample(model, seed=1, ess=400)
    assert mi.sensitivity(fit)["b"].decided_by == "data"
    narrower = mi.sensitivity(fit, priors={"narrower": {"a": mi.Normal(0, 2)}})
    assert "narrower" in str(narrower)
    assert narrower["narrower"].mean("b") == pytest.approx(2 * narrower["narrower"].mean("a"))


def test_blobs_that_read_summed_latents():
    priors = {"m": mi.Normal(0, 1), "z": mi.Bernoulli(0.5, shape=6)}
    model = mi.Model(priors, lambda m, z: (mi.Normal(m + z, 1), z.sum()), data=np.arange(6.0) / 3, blobs=["count"])
    fit = mi.sample(model, **QUICK)
    assert fit.record.settings["summed_out"] == ["z"]
    assert_array_equal(fit.draws["count"], fit.draws["z"].sum(axis=-1))


@pytest.mark.parametrize(
    ("options", "words"),
    [({"blobs": ["a", "b", "c"]}, "names 3, but .* returned 2"), ({"blobs": ["x"]}, "already a name")],
)
def test_names_that_do_not_fit_are_refused(options, words):
    with pytest.raises(mi.ModelError, match=words):
        mi.sample(Simulator(lambda x, y: (x, y)).model(**options), **QUICK)


def stored(value):
    return join(*split(np.fromiter([value], object, 1)))[0]


LEAVES = st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()


@given(st.recursive(LEAVES, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(LEAVES, x), max_leaves=6))
def test_plain_data_are_stored_exactly(value):
    assert repr(stored(value)) == repr(value)


def test_other_objects_are_stored_as_their_attributes_or_their_text():
    loop = [1]
    loop.append(loop)
    assert [*map(stored, (Orbit(2.0), Fraction(1, 3), loop))] == [
        SimpleNamespace(period=2.0),
        "Fraction(1, 3)",
        [1, "<list>"],
    ]
    table = np.array([(1, [2.0, 3.0])], [("a", "i4"), ("b", "f8", 2)])
    assert repr(stored(table)) == repr(table) and repr(stored(table[0])) == repr(table[0])
