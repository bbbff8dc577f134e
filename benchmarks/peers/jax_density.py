"""A NumPyro model as a compiled log density of one vector, for samplers that call Python."""

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer.util import initialize_model

from benchmarks.peers.numpyro_models import definition
from benchmarks.peers.with_numpyro import kept, start

JITTER = 0.1


class Density:
    """Called on an unconstrained point, it gives the log density and its gradient. `point` is NumPyro's start."""

    def __init__(self, model: str, seed: int) -> None:
        found, potential, constrain, _ = initialize_model(
            jax.random.key(seed), definition(model), init_strategy=start(model), validate_grad=False
        )
        point, unravel = ravel_pytree(found.z)
        self.point = np.asarray(point)
        self.evaluate = jax.jit(jax.value_and_grad(lambda x: -potential(unravel(x)))).lower(self.point).compile()
        self.constrain = jax.jit(jax.vmap(jax.vmap(lambda x: constrain(unravel(x)))))

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.evaluate(x)
        return float(value), np.asarray(gradient)

    def near_start(self, seed: int) -> np.ndarray:
        return self.point + np.random.default_rng(seed).uniform(-JITTER, JITTER, self.point.shape)

    def draws(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """From `(chain, draw, coordinate)` points."""
        return kept(self.constrain(points))
