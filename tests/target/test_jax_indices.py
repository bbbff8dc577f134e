"""JAX clamps an index that is out of range. No fit may rest on that."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcmc_infer as mi
from mcmc_infer.target.inspection import check_indices, inspect_trace
from mcmc_infer.target.traced import compile_space
from mcmc_infer.target.verification import TraceError
from tests.compiler.toy import points
from tests.target.toy import ToySpace

AT = points(4, 3)
CODES = np.array([1, 1, 2, 3, 3])


def branching(a, group):
    return jnp.asarray(a)[group] if a[0] < 100 else -np.inf


INDEXERS = {
    "array": lambda a, group: jnp.asarray(a)[group],
    "number": lambda a, group: jnp.exp(a)[int(group[-1])],
    "take": lambda a, group: jnp.nan_to_num(jnp.take(a, group)),
    "sums": lambda a, group: a * jax.ops.segment_sum(jnp.ones(5), group, 3),
    "compiled": jax.jit(lambda a, group: a[group]),
    "scan": lambda a, group: jax.lax.scan(lambda total, g: (total + jnp.asarray(a)[g], None), 0.0, group)[0],
    "vmap": lambda a, group: jax.vmap(lambda g: jnp.asarray(a)[g])(group),
    "data": lambda a, group: (jnp.ones(3) * a[0])[group],
    "branching": branching,
}


@pytest.mark.parametrize("index", INDEXERS.values(), ids=INDEXERS)
def test_codes_that_start_at_one_are_named(index):
    with pytest.raises(mi.ModelError, match=r"test_jax_indices.py, line .* index 3 .* size 3") as caught:
        inspect_trace(ToySpace(lambda a: jnp.sum(index(a, CODES)), 3), AT[0], {})
    assert not isinstance(caught.value, TraceError)
    inspect_trace(ToySpace(lambda a: jnp.sum(index(a, CODES - 1)), 3), AT[0], {})


def test_sample_gives_no_fit():
    model = mi.Model({"a": mi.Normal(0, 1, shape=3)}, lambda a: mi.Normal(jnp.asarray(a)[CODES], 1), data=np.ones(5))
    with pytest.raises(mi.ModelError, match=r"\[CODES\].* index 3 "):
        mi.sample(model, seed=1)


def test_an_index_that_leaves_its_range_only_at_some_draws_gives_no_fit():
    model = mi.Model({"x": mi.Uniform(0, 6)}, log_likelihood=lambda x: -jnp.arange(4.0)[jnp.floor(x).astype(int)] / 3)
    with pytest.raises(mi.ModelError, match="index [45] "):
        mi.sample(model, seed=1, ess=400)


def test_sound_indexing_raises_no_alarm():
    def sound(a):
        a, grid = jnp.asarray(a), jnp.arange(3.0)
        parts = [
            a[-CODES],
            a.at[CODES].get(mode="clip"),
            jnp.take(a, CODES, fill_value=0.0),
            jnp.interp(a * 9, grid, a),
            jnp.repeat(a, np.array([2, 1, 0])),
            jnp.histogram(a * 9, grid)[0],
            jnp.linalg.solve(jnp.outer(a, a) + jnp.eye(3), a),
            jax.nn.softplus(a) + jax.grad(lambda b: b[CODES - 1].sum())(a),
        ]
        return sum(map(jnp.sum, parts))

    assert inspect_trace(ToySpace(sound, 3), AT[0], {}).uses_jax


def test_an_index_that_moves_with_a_parameter_is_checked_at_each_point():
    space = ToySpace(lambda x: jnp.arange(4.0)[jnp.floor(x[0]).astype(int)], 1)
    assert check_indices(space, np.array([[0.5], [3.5]]), {}) == 2
    with pytest.raises(mi.ModelError, match="index 4 "):
        check_indices(space, np.array([[0.5], [4.5]]), {})


@pytest.mark.parametrize("chosen", [4.5, -5.5, np.nan, np.inf])
def test_a_numpy_model_that_jax_compiles_is_not_clamped(chosen):
    space = ToySpace(lambda x: (x[0] * np.arange(4.0))[x[1].astype(int)], 2)
    compiled = compile_space(space, points(4, 2), {}, gradient=False, compiler="JAX")
    assert np.isnan(compiled._compilation.values(np.array([[1.0, chosen]]), {})).all()
