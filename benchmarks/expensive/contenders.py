"""One run of each contender, and the reference, as the fields of a record."""

import time

import numpy as np
from scipy import special, stats
from scipy.cluster import vq

from benchmarks.expensive.problem import Problem


def describe(draws: np.ndarray) -> dict:
    """Effective draws, moments and their errors by arviz-stats, of draws shaped (parameter, chain, draw)."""
    from arviz_stats.base import array_stats

    ess = min(
        array_stats.ess(draws, method="bulk").min(), array_stats.ess(draws, method="tail", prob=(0.05, 0.95)).min()
    )
    return {
        "ess": float(ess),
        "mean": draws.mean((1, 2)).tolist(),
        "sd": draws.std((1, 2)).tolist(),
        "mean_error": array_stats.mcse(draws, method="mean").tolist(),
        "sd_error": array_stats.mcse(draws, method="sd").tolist(),
    }


def ours(problem: Problem, seed: int, **options) -> dict:
    import mcmc_infer as mi
    from benchmarks.stages import sample_in_stages

    problem.calls = 0
    try:
        fit, stages = sample_in_stages(problem.model(), lambda: problem.calls, seed=seed, **options)
    except (mi.ModelError, mi.ConvergenceError, mi.ImproperPosteriorError) as error:
        return {"calls": problem.calls, "failure": repr(error)}
    return describe(np.array([fit.draws[name] for name in problem.parameters])) | {
        "calls": problem.calls,
        "stages": stages,
        "stated_error": [fit.mcse(name) for name in problem.parameters],
    }


def ensemble(problem: Problem, seed: int, differential: bool) -> dict:
    """emcee, from a small ball round the truth. Burn-in is free."""
    import emcee

    from benchmarks.peers.with_emcee import seeded_state, walker_count

    size = len(problem.truth)
    steps = (2000 + 700 * size) // (2 if differential else 1)
    ball = problem.truth * np.random.default_rng(seed).normal(1, 1e-4, (walker_count(size), size))
    move = emcee.moves.DEMove() if differential else None
    sampler = emcee.EnsembleSampler(*ball.shape, problem.batch, moves=move, vectorize=True)
    state = sampler.run_mcmc(seeded_state(ball, seed), steps // 4, store=False)
    problem.calls = 0
    for _ in range(4):
        state = sampler.run_mcmc(state, steps)
        # The autocorrelation time is several times the dimension, so this thinning loses next to nothing.
        draws = sampler.get_chain(thin=max(1, size // 2)).T
        found = describe(draws)
        if found["ess"] >= 50 * len(ball):
            break
    covariance = np.cov(draws.reshape(size, -1)).tolist()
    return found | {"calls": problem.calls, "walkers": len(ball), "covariance": covariance}


def reference(problem: Problem, pilot: dict) -> dict:
    """Importance sampling from a Student-t with the pilot run's moments, and then from a mixture fitted to that sample.

    Errors are by the delta method.
    """
    rng, scale = np.random.default_rng(0), np.array(pilot["sd"])

    def weigh(parts, count):
        standard = np.concatenate([part.rvs(count, rng) for part in parts])
        log_weights = np.concatenate([problem.batch(pilot["mean"] + scale * x) for x in np.split(standard, 1000)])
        log_weights -= special.logsumexp([part.logpdf(standard) for part in parts], axis=0)
        return standard, special.softmax(log_weights)

    whole = stats.multivariate_t(shape=pilot["covariance"] / np.outer(scale, scale), df=3)
    standard, weights = weigh([whole], 100_000)
    sample = rng.choice(standard, 20_000, p=weights)
    labels = vq.kmeans2(sample, 9, minit="++", seed=rng)[1]
    clusters = [sample[labels == label] for label in np.unique(labels)]
    parts = [stats.multivariate_t(x.mean(0), np.cov(x.T) + 1e-3 * whole.shape, df=3) for x in clusters]
    standard, weights = weigh([whole, *parts], 20_000)
    points = pilot["mean"] + scale * standard
    mean = weights @ points
    squares = (points - mean) ** 2
    variance = weights @ squares
    return {
        "ess": 1 / (weights @ weights),
        "mean": mean.tolist(),
        "sd": np.sqrt(variance).tolist(),
        "mean_error": np.sqrt(weights**2 @ squares).tolist(),
        "sd_error": np.sqrt(weights**2 @ (squares - variance) ** 2 / (4 * variance)).tolist(),
    }


def vbmc(problem: Problem, seed: int) -> dict:
    """PyVBMC's defaults, from the guess or the priors' medians, with their central 68% as the plausible box."""
    from pyvbmc import VBMC

    low, middle, high = np.array([prior.ppf([0.16, 0.5, 0.84]) for prior in problem.priors]).T
    lower, upper = problem.bounds
    # It takes no half-bounded variable, so those with a logarithmic prior are given as logarithms.
    logged = np.array([family.startswith("Log") for _, family, *_ in problem.parameters.values()])
    with np.errstate(divide="ignore", invalid="ignore"):
        box = [np.where(logged, np.log(x), x)[None] for x in (problem.guess or middle, lower, upper, low, high)]

    def natural(points):
        points = np.array(points, ndmin=2)
        points[:, logged] = np.exp(points[:, logged])
        return points

    np.random.seed(seed)  # noqa: NPY002
    problem.calls, began = 0, time.process_time()
    run = VBMC(lambda x: problem.batch(natural(x))[0] + np.ravel(x)[logged].sum(), *box, options={"display": "off"})
    posterior, result = run.optimize()
    draws = natural(posterior.sample(200_000)[0])
    return {
        "calls": problem.calls,
        "mean": draws.mean(0).tolist(),
        "sd": draws.std(0).tolist(),
        "converged": bool(result["success_flag"]),
        "seconds": time.process_time() - began,
    }
