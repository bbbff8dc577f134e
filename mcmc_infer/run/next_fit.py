"""A fit as the start or the prior of the next one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array, flatten, layout, to_columns
from mcmc_infer.distributions.from_draws import Conditional, FromDraws, NormalMixture, to_line
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import find_name
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import Values
from mcmc_infer.samplers.weights import log_sum_exp, normalise
from mcmc_infer.summary.estimates import Estimates

MOST_SCALARS, MOST_DRAWS = 100, 8000
SIZES = (1, 2, 3, 4, 6, 8, 12)  # of the mixtures tried
ITERATIONS = 40
LEAST_GAIN = 0.005  # in the mean log density of held-out draws, for which a larger mixture is taken
MOST_BEYOND = 0.25  # of the new draws, that may lie where the earlier ones hardly went


def as_priors(posterior: Estimates, names: Sequence[str]) -> dict[str, Any]:
    """Priors whose product is a normal mixture fitted to the draws, once their bounds are moved to infinity."""
    names = list(dict.fromkeys(find_name(name, posterior.draws, "as_prior got") for name in names))
    shapes = {name: posterior.draws[name].shape[2:] for name in names}
    labels = [label for name in names for label in posterior.elements(name)]
    if not 0 < len(labels) <= MOST_SCALARS:
        raise ModelError(
            f"as_prior takes 1 to {MOST_SCALARS} scalars, not {len(labels):,}. Choose those that the next model shares."
        )
    supports = [posterior.support(label) for label in labels]
    if whole := [label for label, support in zip(labels, supports, strict=True) if support.integer]:
        raise ModelError(f"as_prior cannot describe {whole[0]}, which is an integer. Name the other parameters.")
    chains, length = layout(posterior.draws)
    stride = -(-chains * length // MOST_DRAWS)
    table = np.column_stack([posterior.element(label)[:, ::stride].ravel() for label in labels]).astype(float)
    spread = np.ptp(table, axis=0)
    if not (np.isfinite(spread) & (spread > 0)).all() or np.linalg.cond((table - table.mean(axis=0)) / spread) > 1e7:
        raise ModelError(
            "as_prior needs quantities that vary freely, but some of these are constant, not finite or tied together, "
            "as in a simplex or a symmetric matrix. Name the others."
        )
    bounds = np.array([support[:2] for support in supports])
    mixture = _fit_mixture(to_line(table, bounds)[0])
    parts = {
        name: Conditional(mixture, bounds, dict([*shapes.items()][: at + 1]), table) for at, name in enumerate(names)
    }
    return {name: part if part.asks_for else part() for name, part in parts.items()}


def _fit_mixture(points: Array) -> NormalMixture:
    """The mixture of the size that best predicts held-out stretches of the chains."""
    held = np.arange(len(points)) * 16 // len(points) % 4 == 0
    rng, best, chosen = np.random.default_rng(0), -np.inf, np.ones((1, len(points)))
    whitened = (points - points.mean(axis=0)) / points.std(axis=0)
    for size in SIZES:
        if size > 2 * len(chosen) + 2:
            break
        centres = whitened[rng.choice(len(points), 1)]
        while len(distances := np.square(whitened - centres[:, None]).sum(axis=2)) < size:  # k-means++
            nearest = distances.min(axis=0)
            centres = np.vstack([centres, whitened[rng.choice(len(points), p=nearest / nearest.sum())]])
        terms = _expectation_maximisation(points[~held], normalise(-10 * distances[:, ~held])).terms(points).T
        if (score := log_sum_exp(terms[:, held]).mean()) > best + LEAST_GAIN:
            best, chosen = score, normalise(terms)
    return _expectation_maximisation(points, chosen)


def _expectation_maximisation(points: Array, shares: Array) -> NormalMixture:
    """From `(k, n)` responsibilities. A few imagined points at the components' pooled covariance keep each regular."""
    imagined = points.shape[1] + 2
    for _ in range(ITERATIONS if len(shares) > 1 else 1):
        counts = shares.sum(axis=1) + 1e-9
        means = shares @ points / counts[:, None]
        scatters = np.array(
            [(share * (points - mean).T) @ (points - mean) for share, mean in zip(shares, means, strict=True)]
        )
        covariances = (scatters + imagined * scatters.sum(axis=0) / len(points)) / (counts + imagined)[:, None, None]
        mixture = NormalMixture(counts / counts.sum(), means, np.linalg.cholesky(covariances))
        shares = normalise(mixture.terms(points).T)
    return mixture


def require_within_earlier_draws(model: Model, draws: Callable[[], Values]) -> None:
    """Raise `ModelError` if the posterior lies where a prior from `as_prior` is only an extrapolation."""
    for name, parameter in model.parameters.items():
        if isinstance(parameter.example, FromDraws):
            prior: Any = parameter.prior_at(values := draws())
            if (share := prior.is_beyond_draws(values[name]).mean()) > MOST_BEYOND:
                raise ModelError(
                    f"The prior of {name} is an earlier fit's posterior, but {share:.0%} of the new draws lie where "
                    "that fit's hardly went, so its density there is a guess. The two data sets are in tension: fit "
                    "both in one model."
                )


def start_from(earlier: Estimates, statistics: Mapping[str, Array], model: Model) -> dict[str, Any]:
    """The densest draw that lies within the model's bounds, for the parameters that the two share."""
    shapes = {name: shape for name, shape in model.shapes.items() if name in earlier.draws}
    if not shapes or not statistics:
        raise ModelError(f"initial is a fit with no draws of any of {', '.join(model.shapes)}. Give a dict by name.")
    values = flatten({name: earlier.draws[name] for name in shapes})
    for name, shape in shapes.items():
        if values[name].shape[1:] != shape:
            raise ModelError(f"initial is a fit whose {name} has the shape {values[name].shape[1:]}, not {shape}.")
    table = to_columns(values, shapes)
    lower, upper = np.array([support[:2] for name in shapes for support in model.supports[name]]).T
    heights = (statistics["log_prior"] + statistics["log_likelihood"]).ravel()
    best = np.lexsort((heights, ((table >= lower) & (table <= upper)).all(axis=1)))[-1]
    return {name: value[best] for name, value in values.items()}
