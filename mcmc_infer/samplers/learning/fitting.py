"""Fitting a proposal to a weighted sample of the posterior."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.samplers.learning.flow import Flow, fit_bends, fit_warps
from mcmc_infer.samplers.learning.mixture import StudentMixture, conditioned, log_student, squared_lengths
from mcmc_infer.samplers.learning.proposal import GUARD_SHARE, GUARD_WIDTH, Proposal, guard_over
from mcmc_infer.samplers.weights import effective_count, log_sum_exp, resample
from mcmc_infer.special import digamma

LARGEST_SAMPLE = 3000
MOST_COMPONENTS = 20
CLOSE_FIT = 0.06  # a variance of log importance weights that leaves nothing worth gaining
DEGREES = (0.5, 1.0, 2.0, 4.0, 7.0, 12.0, 25.0, 60.0, 200.0)
# The order, less one, of the Rényi divergence that is minimised. At 0 (likelihood) a fit would ignore the rare
# points where its tails are too light, which are just those where a chain sticks.
TAIL_AVERSION = 0.8
# The log of a wait that no run outlasts. Without this cap, one scout's find of no mass could decide a whole fit.
LONGEST_WAIT = 6.5


class Sample(NamedTuple):
    points: Array
    log_density: Array
    weights: Array  # they sum to one
    worth: float  # in independent draws


def refit(previous: Proposal, sample: Sample, rng: np.random.Generator, *rivals: Proposal) -> Proposal:
    """The best of a few candidates: each start with other tails and fitted anew, new flows, a larger mixture."""
    sample = _condense(sample, rng)
    dimension = sample.points.shape[1]
    previous = replace(previous, guard_share=GUARD_SHARE)
    if (
        previous.flow.size and len(previous.guard.weights) == 1
    ):  # the guard lies outside the flow, so it is fitted without it
        plain = _fit(Proposal(Flow.identity(dimension), _within(previous.guard), previous.guard), sample)
        previous = replace(previous, guard=plain[1].guard)
    starts = [previous, *(replace(rival, guard=previous.guard, guard_share=GUARD_SHARE) for rival in rivals)]
    scored = [improve(start, sample) for start in starts for improve in (_tune_tails, _fit)]

    def best() -> Proposal:
        return min(scored, key=lambda candidate: candidate[0])[1]

    log_ratios = sample.log_density - best().log_density(sample.points)
    close = CLOSE_FIT * min(len(best().body.weights), 5)  # a larger mixture is dearer to improve, and gains less
    if sample.weights @ np.square(log_ratios - sample.weights @ log_ratios) < close:
        return best()
    if len(best().body.weights) > MOST_COMPONENTS:  # a traced ridge, which no flow from one component would beat
        return best()
    whole = replace(_within(best().guard).merged(), degrees=best().body.degrees[:1])
    bent = fit_bends(sample.points, sample.weights, sample.worth)
    for flow in [Flow.identity(dimension), bent][: 1 + bool(bent.size)]:
        warped = fit_warps(flow, sample.points, sample.weights, sample.worth)
        for candidate in [flow, warped][: 1 + bool(len(warped.warped))]:
            if candidate.size or previous.flow.size or len(previous.body.weights) > 1:
                scored.append(_fit(replace(previous, flow=candidate, body=whole), sample))
    # A new flow starts from one component, so it gets its own chance to grow.
    for start in {id(start): start for start in (best(), scored[-1][1])}.values():
        score = np.inf
        while (count := len(start.body.weights)) < MOST_COMPONENTS and sample.worth > (count + 1) * (
            dimension + 2
        ) ** 2:
            scored.append(_fit(_grow(start, sample, rng), sample))
            if not (
                len(scored[-1][1].body.weights) > count and scored[-1][0] < min(score, divergence(start, sample)) - 0.1
            ):
                break
            score, start = scored[-1]
    return best()


def divergence(proposal: Proposal, sample: Sample) -> float:
    """How badly the proposal covers the posterior, up to a constant, with Akaike's charge for what was fitted."""
    return _renyi(proposal.log_density(sample.points), sample) + proposal.fitted / sample.worth


def _renyi(log_proposal: Array, sample: Sample) -> float:
    log_ratios = sample.log_density - log_proposal
    log_ratios = np.minimum(log_ratios, np.nansum(sample.weights * log_ratios) + LONGEST_WAIT)
    value = log_sum_exp(np.log(sample.weights) + TAIL_AVERSION * log_ratios) / TAIL_AVERSION
    return float(value) if np.isfinite(value) else np.inf


def _condense(sample: Sample, rng: np.random.Generator) -> Sample:
    kept, weights = np.flatnonzero(sample.weights > 1e-4 / len(sample.weights)), sample.weights
    largest = max(LARGEST_SAMPLE, 40 * sample.points.shape[1])
    if len(kept) > largest:
        weights = np.bincount(resample(weights, largest, rng), minlength=len(weights))
        kept = np.flatnonzero(weights)
    weights = weights[kept] / weights[kept].sum()
    points = np.asfortranarray(sample.points[kept])
    return Sample(points, sample.log_density[kept], weights, min(sample.worth, effective_count(weights)))


def _within(guard: StudentMixture) -> StudentMixture:
    return replace(guard, factors=guard.factors / GUARD_WIDTH)


def _grow(proposal: Proposal, sample: Sample, rng: np.random.Generator) -> Proposal:
    """Seed more components where the posterior is covered worst."""
    log_ratios = sample.log_density - proposal.log_density(sample.points)
    need = sample.weights * np.exp(0.5 * (log_ratios - log_ratios.max()))
    return proposal.reaching(sample.points[resample(need, len(proposal.body.weights) // 2 + 1, rng)], 0.3)


def _fit(proposal: Proposal, sample: Sample) -> tuple[float, Proposal]:
    """Weighted EM for a t mixture. Each component is estimated in its starting frame, and shrunk towards it."""
    start, dimension = proposal.body, sample.points.shape[1]
    offsets = start.standardise(proposal.flow.to_latent(sample.points)[0])
    degrees = float(np.clip(start.degrees[0], 3.0, 6.0 + 2 * dimension))
    shares, radii, log_volumes = start.weights, squared_lengths(offsets), start.log_volumes
    worth_ratio = sample.worth / effective_count(sample.weights)
    for _ in range(3 if len(shares) == 1 else 8):
        terms = (np.log(shares) - log_volumes)[:, None] + log_student(radii, degrees, dimension)
        claims = _responsibilities(terms) * sample.weights + 1e-300
        shares = claims.sum(axis=1)
        claims /= shares[:, None]
        worth = np.minimum(worth_ratio / np.square(claims).sum(axis=1), shares * sample.worth * 2 + 1e-9)
        pulls = claims / (degrees + radii)
        pulls /= pulls.sum(axis=1, keepdims=True)
        means = (offsets @ pulls[:, :, None])[:, :, 0]
        centred = offsets - means[:, :, None]
        covariances = (centred * pulls[:, None]) @ centred.mT
        if not np.isfinite(covariances).all():
            return np.inf, proposal
        means, roots, fitted = _shrink(means, covariances, worth)
        radii = squared_lengths(np.linalg.inv(roots) @ (offsets - means[:, :, None]))
        log_volumes = start.log_volumes + np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    if not np.isfinite(shares).all():
        return np.inf, proposal
    kept = (shares * sample.worth > 1.0) | (shares == shares.max())
    body = StudentMixture(
        weights=shares[kept] / shares[kept].sum(),
        means=(start.means + (start.factors @ means[:, :, None])[:, :, 0])[kept],
        factors=conditioned((start.factors @ roots)[kept]),
        degrees=np.full(kept.sum(), degrees),
    )
    # Among several modes, each keeps the guard that it was found with, so that none is ever lost.
    follows = len(proposal.guard.weights) == 1 and not proposal.flow.size
    guard = guard_over(body.merged()) if follows else proposal.guard
    return _tune_tails(Proposal(proposal.flow, body, guard, float(fitted[kept].sum()) + proposal.flow.size), sample)


def _responsibilities(terms: Array) -> Array:
    """Each component's share of each point, from `(k, n)` log terms."""
    if len(terms) == 1:
        return np.ones_like(terms)
    shares = np.exp(terms - terms.max(axis=0))
    return shares / shares.sum(axis=0)


def _shrink(means: Array, covariances: Array, worth: Array) -> tuple[Array, Array, Array]:
    """James-Stein estimates of means, scales and correlations about 0 and I, and how many numbers they keep."""
    dimension = means.shape[1]
    identity, prior = np.eye(dimension), (2 / (2 + worth))[:, None, None]
    # Too few draws for the dimension leave a covariance singular, and the frame's own then stands in.
    typical = np.exp(np.linalg.slogdet(covariances + 1e-12 * identity)[1] / dimension)
    floor = np.where(worth > 2 * dimension + 4, np.minimum(typical, 1), 1)[:, None, None]
    covariances = (1 - prior) * covariances + prior * floor * identity
    scales = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    correlations = covariances / scales[:, :, None] / scales[:, None, :] - identity
    overall = np.log(scales).mean(axis=1, keepdims=True)
    contrasts = np.log(scales) - overall

    def trust(signal: Array, noise: float) -> Array:
        return np.maximum(0, 1 - noise / (worth * np.square(signal).reshape(len(worth), -1).sum(axis=1) + 1e-300))

    pairs = dimension * (dimension - 1)
    in_means, in_scales = trust(means / scales, max(dimension - 2, 0)), trust(contrasts, (dimension - 1) / 2)
    in_correlations = trust(correlations, pairs) * (1 - 1e-9)
    roots = np.linalg.cholesky(identity + in_correlations[:, None, None] * correlations)
    roots *= np.exp(overall + in_scales[:, None] * contrasts)[:, :, None]
    return in_means[:, None] * means, roots, dimension * (in_means + in_scales) + pairs / 2 * in_correlations


def _tune_tails(proposal: Proposal, sample: Sample) -> tuple[float, Proposal]:
    """The degrees of freedom and overall width that cover the sample best, and the divergence that they leave."""
    body, dimension = proposal.body, sample.points.shape[1]
    latent, log_slope = proposal.flow.to_latent(sample.points)
    radii, log_guard = squared_lengths(body.standardise(latent)), proposal.guard.log_density(sample.points)
    typical = float(
        (_responsibilities(body.component_terms(radii)) * np.log(radii + 1e-300)).sum(axis=0) @ sample.weights
    )
    peaks = (np.log(body.weights) - body.log_volumes)[:, None]

    def option(degrees: float, margin: float) -> tuple[float, float, float]:
        # The variance that matches the mean log radius, which exists however heavy the tails are.
        log_variance = typical - np.log(degrees) - digamma(dimension / 2) + digamma(degrees / 2) + margin
        terms = peaks + log_student(radii / np.exp(log_variance), degrees, dimension) - dimension / 2 * log_variance
        log_body = (terms[0] if len(terms) == 1 else log_sum_exp(terms)) - log_slope
        # No sample shows its own far tails, so near a tie the heavier ones win.
        return _renyi(proposal.with_guard(log_body, log_guard), sample) + 0.012 * np.log(degrees), degrees, log_variance

    nearest = int(np.abs(np.log(np.array(DEGREES) / body.degrees[0])).argmin())
    best = option(DEGREES[nearest], 0.0)
    for onwards in (DEGREES[nearest + 1 :], DEGREES[:nearest][::-1]):
        for degrees in onwards:
            if (trial := option(degrees, 0.0)) > best:
                break
            best = trial
    score, degrees, log_variance = min(best, *(option(best[1], margin / np.sqrt(dimension)) for margin in (0.2, 0.5)))
    if not np.isfinite(log_variance):
        return np.inf, proposal
    body = replace(body, factors=body.factors * np.exp(log_variance / 2), degrees=np.full(len(body.weights), degrees))
    return score + proposal.fitted / sample.worth, replace(proposal, body=body)
