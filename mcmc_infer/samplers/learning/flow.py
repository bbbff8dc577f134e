"""A small invertible map that straightens a posterior: bends first, then a warp of each axis.

A bend lets one axis set the position (quadratically) and log scale (linearly) of the others, which undoes bananas
and funnels, and carries on doing so beyond the draws that it was fitted to. A warp undoes skew, heavy tails and
walls. Both are fitted by regression, and leave the middle of the posterior roughly where it was.
"""

from dataclasses import dataclass, replace

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.special import normal_levels

MOST_BENDS = 6
STRONG_CURVE = 0.3
DRIVERS_TRIED = 3
BEND_RANGE = 7.0  # standard deviations of the driving axis, beyond which a bend grows no more
SCORES = np.linspace(-2.1, 2.1, 7)  # the normal scores of the quantiles that a warp is fitted to
FITTED_RANGE = 2.6  # beyond it a warp may go on widening a tail, but narrows it no further
HANKEL = np.add.outer(range(3), range(3))  # where each moment stands in the normal equations of a quadratic
KNOTS = np.concatenate([[-1e15], np.linspace(-4.5, 4.5, 31), [1e15]])


@dataclass(frozen=True)
class Flow:
    drivers: Array  # (bends,) the driving axis of each
    frames: Array  # (bends, 2, d, d) to whitened coordinates in which the driver is its own axis, and back
    shapes: Array  # (bends, 5, d) the centre; each whitened axis's three coefficients; and the slope of its log scale
    warped: Array  # (warps,) axes
    knots: Array  # (warps, 2, knots) matching positions in latent space and out of it

    @classmethod
    def identity(cls, dimension: int) -> "Flow":
        none = np.empty(0, dtype=int)
        return cls(
            none,
            np.empty((0, 2, dimension, dimension)),
            np.empty((0, 5, dimension)),
            none,
            np.empty((0, 2, len(KNOTS))),
        )

    @property
    def size(self) -> int:
        """How many numbers were fitted."""
        return int(np.count_nonzero(self.shapes[:, 3:]) + 2 * len(self.warped))

    @property
    def curving_axis(self) -> int | None:
        """The driver of a bend that explains much of another axis's variance: the mark of a thin, curved ridge."""
        curvatures = np.linalg.norm(self.shapes[:, 3], axis=1)
        return int(self.drivers[curvatures.argmax()]) if curvatures.max(initial=0) > STRONG_CURVE else None

    def to_latent(self, points: Array) -> tuple[Array, Array | float]:
        """The latent points, and the log Jacobian of the map back."""
        log_slope: Array | float = 0.0
        values = self._own_columns(points)
        for driver, (whiten, colour), shape in zip(self.drivers, self.frames, self.shapes[..., None], strict=True):
            white = whiten.T @ (values - shape[0])
            lead = np.clip(white[driver], -BEND_RANGE, BEND_RANGE)
            white -= _ridge(lead, shape)
            for axis in np.flatnonzero(shape[4]):
                white[axis] *= np.exp(-shape[4, axis] * lead)
            values, log_slope = shape[0] + colour.T @ white, log_slope + shape[4].sum() * lead
        for axis, (inner, outer) in zip(self.warped, self.knots, strict=True):
            values[axis], log_slopes = _piecewise(values[axis], outer, inner)
            log_slope = log_slope - log_slopes
        return values.T, log_slope

    def from_latent(self, points: Array) -> Array:
        values = self._own_columns(points)
        for axis, (inner, outer) in zip(self.warped, self.knots, strict=True):
            values[axis] = _piecewise(values[axis], inner, outer)[0]
        bends = zip(self.drivers, self.frames, self.shapes[..., None], strict=True)
        for driver, (whiten, colour), shape in reversed(list(bends)):
            white = whiten.T @ (values - shape[0])
            lead = np.clip(white[driver], -BEND_RANGE, BEND_RANGE)
            for axis in np.flatnonzero(shape[4]):
                white[axis] *= np.exp(shape[4, axis] * lead)
            values = shape[0] + colour.T @ (white + _ridge(lead, shape))
        return values.T

    def _own_columns(self, points: Array) -> Array:
        """`(d, n)`, and a copy if a warp may write to it."""
        return np.array(points.T, order="C", copy=True if len(self.warped) else None)


def _ridge(lead: Array, shape: Array) -> Array:
    return shape[1:4, :, 0].T @ np.array([np.ones_like(lead), lead, lead * lead])


def _piecewise(values: Array, source: Array, image: Array) -> tuple[Array, Array]:
    """A piecewise linear map and its log slope. The outermost knots only set the slopes of the tails."""
    # Counting beats a binary search, whose branches the processor cannot foresee.
    piece = (source[1:-1, None] < values).sum(axis=0, dtype=np.uint8).astype(np.intp)
    slopes, anchor = (image[1:] - image[:-1]) / (source[1:] - source[:-1]), np.maximum(piece, 1)
    return image[anchor] + slopes[piece] * (values - source[anchor]), np.log(slopes)[piece]


def accumulate_from_middle(rises: Array) -> Array:
    """Knots with these gaps, the middle one at zero. The outermost gaps are so wide that they must come last."""
    half = len(rises) // 2
    return np.concatenate([-np.cumsum(rises[:half][::-1])[::-1], [0], np.cumsum(rises[half:])])


def fit_bends(points: Array, weights: Array, worth: float) -> Flow:
    """Greedily, for as long as one gains more likelihood than chance would."""
    flow = Flow.identity(points.shape[1])
    for _ in range(MOST_BENDS if points.shape[1] > 1 else 0):
        centre = weights @ points
        scales = np.sqrt(weights @ np.square(points - centre))
        standard = (points - centre) / scales
        correlation = (standard.T * weights) @ standard
        if not np.isfinite(correlation).all() or np.linalg.eigvalsh(correlation)[0] < 1e-13:
            break
        drivers = _likely_drivers(standard, weights, correlation)
        gain, driver, whiten, shape = max(
            (_fit_bend(standard, weights, worth, correlation, driver) for driver in drivers), key=lambda bend: bend[0]
        )
        if not gain > 0:
            break
        frames = np.array([whiten / scales[:, None], np.linalg.inv(whiten) * scales])
        bend = replace(flow, drivers=np.array([driver]), frames=frames[None], shapes=np.array([[centre, *shape[1:]]]))
        points = bend.to_latent(points)[0]
        parts = {
            name: np.concatenate([getattr(flow, name), getattr(bend, name)]) for name in ("drivers", "frames", "shapes")
        }
        flow = replace(flow, **parts)
    return flow


def _inverse_root(matrix: Array) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T


def _likely_drivers(standard: Array, weights: Array, correlation: Array) -> Array:
    """The axes whose square foretells the position of the others, or whose value foretells their spread."""
    root = _inverse_root(correlation)
    white, own = (root.T @ standard.T).T, correlation @ root
    lead = np.clip(standard, -3, 3).T
    curved = ((lead**2 - 1) * weights) @ white
    curved -= (curved * own).sum(axis=1, keepdims=True) * own
    spread = np.sqrt(np.abs(white))
    flared = (lead * weights) @ (spread - weights @ spread) * (1 - own**2)
    return np.argsort(-(np.square(curved).sum(axis=1) / 2 + 8 * np.square(flared).sum(axis=1)))[:DRIVERS_TRIED]


def _fit_bend(
    standard: Array, weights: Array, worth: float, correlation: Array, driver: int
) -> tuple[float, int, Array, Array]:
    """The bend's gain in log likelihood beyond what its coefficients cost, and the bend."""
    dimension, along = len(correlation), correlation[driver]
    others = np.arange(dimension) != driver
    regress = np.eye(dimension)
    regress[driver, others] = -along[others]
    whiten = regress @ _inverse_root(correlation - np.outer(along, along) + np.diag(~others))
    white, lead = whiten.T @ standard.T, np.clip(standard[:, driver], -BEND_RANGE, BEND_RANGE)
    powers = np.array([np.ones_like(lead), lead, squares := lead * lead, squares * lead, squares * squares])
    flare, narrowing = np.zeros(dimension), np.ones((dimension, 1))
    for _ in range(3):
        trust = weights * narrowing**2
        inverse = np.linalg.inv((trust @ powers.T)[:, HANKEL] + 1e-12 * np.eye(3))
        coefficients = (inverse @ ((trust * white) @ powers[:3].T)[:, :, None])[:, :, 0]
        residuals = ((white - coefficients @ powers[:3]) * narrowing) ** 2
        variance = residuals @ weights
        # A regression of log squares, which no outlier can sway.
        floor = 1e-3 * np.exp(np.log(residuals + 1e-300) @ weights)
        flare = flare + np.log(residuals + floor[:, None]) @ (weights * lead) / 2
        flare = np.where(others, np.clip(flare, -3, 3), 0.0)
        narrowing = np.exp(-flare[:, None] * lead)
    curved = worth * coefficients[:, 2] ** 2 > 6 * variance * inverse[:, 2, 2]
    flared = worth * flare**2 > 6
    # Where the curve is dropped, the line is the one that fits best without it.
    coefficients -= ~curved[:, None] * inverse[:, :, 2] * (coefficients[:, 2] / inverse[:, 2, 2])[:, None]
    coefficients[~curved, 2] = 0.0
    shape = np.array([np.zeros(dimension), *coefficients.T, flare * flared]) * (others & (curved | flared))
    straight = (white - shape[1:4].T @ powers[:3]) * np.exp(-shape[4, :, None] * lead)
    straight -= (straight @ weights)[:, None]
    gain = -0.5 * worth * np.linalg.slogdet((straight * weights) @ straight.T)[1] - 4 - 3 * np.count_nonzero(shape[3:])
    return (gain if np.isfinite(gain) else -np.inf), driver, whiten, shape


def fit_warps(flow: Flow, points: Array, weights: Array, worth: float) -> Flow:
    """Warp each axis whose quantiles are plainly not a normal's. Its log slope is a quadratic in the normal score."""
    latent, levels = flow.to_latent(points)[0].T, normal_levels(SCORES)
    ranked = zip(latent, np.argsort(latent), strict=True)
    quantiles = np.transpose([axis[order[np.cumsum(weights[order]).searchsorted(levels)]] for axis, order in ranked])
    log_slopes = np.log(np.diff(quantiles, axis=0) / np.diff(SCORES)[:, None])
    shares, powers = np.diff(levels), ((SCORES[1:] + SCORES[:-1]) / 2)[:, None] ** np.arange(3)
    fitted = np.linalg.solve((powers.T * shares) @ powers, (powers.T * shares) @ log_slopes)
    shape = powers[:, 1:] @ fitted[1:]
    evidence = worth * shares @ np.square(shape - shares @ shape / shares.sum())  # about χ² on 2 degrees, if normal
    warped = np.flatnonzero(evidence > 9)
    middles = np.clip((KNOTS[1:] + KNOTS[:-1]) / 2, KNOTS[1], KNOTS[-2])
    knots = np.empty((len(warped), 2, len(KNOTS)))
    for row, axis in enumerate(warped):
        tilt, bow = fitted[1:, axis] * (1 - 2 / evidence[axis])
        within = np.clip(middles, -FITTED_RANGE, FITTED_RANGE)
        onwards = np.maximum((tilt + 2 * bow * within) * (middles - within), 0.1 * np.abs(middles - within))
        rises = np.exp(np.clip(tilt * within + bow * within**2 + onwards, -4, 8)) * np.diff(KNOTS)
        image = accumulate_from_middle(rises)
        knots[row] = quantiles[len(SCORES) // 2, axis] + np.exp(fitted[0, axis]) * np.array([KNOTS, image])
    distinct = (np.diff(knots, axis=2) > 0).all(axis=(1, 2))
    return replace(flow, warped=warped[distinct], knots=knots[distinct])
