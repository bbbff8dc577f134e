"""Gaussian vectors that sum to zero, along the last axis. Their densities are those on that plane."""

import functools
from typing import Any, NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.distributions.arguments import POSITIVE
from mcmc_infer.distributions.base import Distribution
from mcmc_infer.distributions.location_scale import Normal
from mcmc_infer.distributions.numerics import LOG_ROOT_TWO_PI, Variate
from mcmc_infer.errors import ModelError

MOST_REGIONS = 6000  # the basis is a dense matrix
ROUNDING = 1e-6  # of a sum, beside the size of its terms


class ZeroSumNormal(Distribution):
    """Independent `Normal(0, sigma)` elements less their mean: group effects that an intercept cannot absorb.

    `shape=` or `dims=` gives the length n. Each element has the variance sigma² (1 - 1/n), as in PyMC.
    """

    domains = {"sigma": POSITIVE}
    event_axes = 1
    any_length = True
    constraint = "numbers that sum to 0"

    def __init__(self, sigma: Any = 1.0, **options: Any) -> None:
        self._bind({"sigma": sigma}, options)

    def event_shape(self) -> tuple[int, ...]:
        return (1,)

    def contains(self, x: Variate) -> Any:
        return np.abs(np.sum(x.value, axis=-1)) <= ROUNDING * np.sum(np.abs(x.value), axis=-1)

    def standard_log_density(self, z: Any) -> Any:
        """The log density at sigma × z."""
        return -(z.shape[-1] - 1) * (LOG_ROOT_TWO_PI + np.log(self.arguments["sigma"])) - 0.5 * np.sum(z * z, axis=-1)

    def _log_density(self, x: Variate) -> Any:
        return self.standard_log_density(x.value / np.expand_dims(self.arguments["sigma"], -1))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        z = rng.standard_normal(shape)
        return np.expand_dims(self.arguments["sigma"], -1) * (z - z.mean(axis=-1, keepdims=True))


class Graph(NamedTuple):
    """An adjacency matrix, in a form that can be hashed."""

    size: int
    places: bytes  # the flat positions of the entries that are not 0
    weights: bytes
    scaled: bool


class ICAR(Distribution):
    """The intrinsic conditional autoregression (Besag 1974), with log density -Σ W[i, j] (x[i] - x[j])² / (2 `sigma`²).

    The sum is over pairs of neighbours. `W` is a symmetric adjacency matrix, dense or sparse. Each connected set of
    regions sums to zero, and a region with no neighbour is `Normal(0, sigma)`. With `scaled=True`, as for BYM2, the
    standard deviations in each set have the geometric mean `sigma` (Sørbye and Rue 2014).
    """

    domains = {"sigma": POSITIVE}
    event_axes = 1
    constraint = "numbers that sum to 0 over each connected set of regions"

    def __init__(self, W: Any, sigma: Any = 1.0, *, scaled: bool = False, **options: Any) -> None:
        self.graph = self.form = _read_graph(W, bool(scaled))
        self.labelled = (W,) if hasattr(type(W), "loc") else ()
        self._bind({"sigma": sigma}, options)

    def __repr__(self) -> str:
        graph = f"W of {self.graph.size:,} regions, {'scaled=True, ' * self.graph.scaled}"
        return super().__repr__().replace("(", f"({graph}", 1)

    def event_shape(self) -> tuple[int, ...]:
        return (self.graph.size,)

    def check_arguments(self) -> None:
        super().check_arguments()
        _spectrum(self.graph)

    @property
    def basis(self) -> Array:
        """Orthonormal columns, along which the values are independent."""
        return _spectrum(self.graph)[0]

    @property
    def coefficients(self) -> Normal:
        """Their distribution in the `basis`."""
        return Normal(0.0, np.expand_dims(self.arguments["sigma"], -1) * _spectrum(self.graph)[1])

    def contains(self, x: Variate) -> Any:
        outside = x.value - x.value @ self.basis @ self.basis.T
        return np.sum(np.abs(outside), axis=-1) <= ROUNDING * np.sum(np.abs(x.value), axis=-1)

    def _log_density(self, x: Variate) -> Any:
        return np.sum(self.coefficients.log_density_at(Variate(x.value @ self.basis)), axis=-1)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return (self.coefficients.sigma * rng.standard_normal((*shape[:-1], self.basis.shape[1]))) @ self.basis.T


def _read_graph(adjacency: Any, scaled: bool) -> Graph:
    sparse = hasattr(adjacency, "tocoo")
    matrix: Any = adjacency.tocoo() if sparse else np.asarray(adjacency)
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "fiub":
        raise ModelError(
            f"ICAR: W must be a square matrix of numbers, not of shape {matrix.shape}. From lists of neighbours i and "
            "j, make it with W = np.zeros((n, n)); W[i, j] = W[j, i] = 1."
        )
    if (size := matrix.shape[0]) > MOST_REGIONS:
        raise ModelError(f"ICAR takes {MOST_REGIONS:,} regions at most, not {size:,}.")
    places = np.ravel_multi_index((matrix.row, matrix.col), matrix.shape) if sparse else np.flatnonzero(matrix != 0)
    weights = matrix.data if sparse else matrix.flat[places]
    return Graph(size, places.astype(np.int64).tobytes(), weights.astype(float).tobytes(), scaled)


@functools.lru_cache(maxsize=4)
def _spectrum(graph: Graph) -> tuple[Array, Array]:
    """The eigenvectors of the graph's Laplacian that are not constant, and the standard deviation along each."""
    from scipy.sparse import csgraph, csr_array

    places = np.divmod(np.frombuffer(graph.places, np.int64), graph.size)
    adjacency = csr_array((np.frombuffer(graph.weights), places), shape=(graph.size, graph.size))
    adjacency.eliminate_zeros()
    valid = np.all((adjacency.data > 0) & (adjacency.data < np.inf)) and not adjacency.diagonal().any()
    if not valid or abs(adjacency - adjacency.T).max() > 1e-9 * adjacency.max():
        raise ModelError("ICAR: W must be symmetric, finite and at least 0, with zeros on its diagonal.")
    count, sets = csgraph.connected_components(adjacency)
    laplacian, bases, scales = csgraph.laplacian(adjacency).tocsr(), [], []
    for members in (np.flatnonzero(sets == index) for index in range(count)):
        values, vectors = np.linalg.eigh(laplacian[members][:, members].toarray())
        variances, vectors = (1 / values[1:], vectors[:, 1:]) if len(members) > 1 else (np.ones(1), vectors)
        bases.append(np.zeros((graph.size, len(variances))))
        bases[-1][members] = vectors
        scales.append(np.sqrt(variances / (np.exp(np.log(vectors**2 @ variances).mean()) if graph.scaled else 1)))
    return np.hstack(bases), np.concatenate(scales)
