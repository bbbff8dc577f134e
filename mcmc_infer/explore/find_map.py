"""`find_map`: the search for modes, and a climb from the densest, without sampling."""

from contextlib import suppress
from typing import Any

import numpy as np

from mcmc_infer.compiler.solver_settings import DEFAULT_SETTINGS, SolverSettings
from mcmc_infer.explore.boundaries import NEAR
from mcmc_infer.explore.failures import STARTS, check_likelihood
from mcmc_infer.explore.search import find_modes
from mcmc_infer.model.latents.reduction import initial_of, sum_out
from mcmc_infer.model.latents.summed import CutSumError, SummedLikelihood
from mcmc_infer.model.model import Model
from mcmc_infer.optimize.maximum import MapEstimate, locate_maximum
from mcmc_infer.target.acceleration import Accelerator
from mcmc_infer.target.ode_accuracy import refining, require_accuracy, with_solver_settings
from mcmc_infer.target.target import Target
from mcmc_infer.target.verification import TraceError
from mcmc_infer.threads import one_blas_thread


@one_blas_thread()
def find_map(model: Model, initial: Any = None) -> MapEstimate:
    """The joint maximum of prior times likelihood, in the model's own parameters. `initial` adds a start.

    Discrete latents that `sample` would sum out are summed out here too, and have no value in the result.
    """
    model.require_density("find_map")
    if isinstance(summed := (reduced := sum_out(model)).likelihood, SummedLikelihood):
        with suppress(CutSumError), np.errstate(all="ignore"):
            found = _find_map(reduced, initial_of(reduced, model, initial), DEFAULT_SETTINGS)
            if summed.latents.cut.any():  # draws show whether the sums are long enough
                summed.draw({name: np.array([x] * 100) for name, x in found.values.items()}, np.random.default_rng(0))
            return found
    return refining(lambda solver: _find_map(with_solver_settings(model, solver), initial, solver), DEFAULT_SETTINGS)


def _find_map(model: Model, initial: Any, solver: SolverSettings, untraced: str = "") -> MapEstimate:
    target, accelerator, rng = Target.of(model.space), Accelerator(model, untraced), np.random.default_rng(0)
    starts = target.space.start_points(initial, target.parametrisation, rng)
    target = target.within_priors(starts)
    if len(usable := check_likelihood(target, starts, False, rng)):  # a constant likelihood still has a maximum
        target = accelerator.equip(target, usable, calls=3000)
    search = find_modes(target, starts, rng, lambda peak, _: require_accuracy(model, target, solver, peak.point[None]))
    target, peaks = search.target, search.peaks
    around = peaks[0].spread(rng.standard_normal((STARTS, target.dimension)))
    require_accuracy(model, target, solver, around)
    try:
        accelerator.verify(target, around)
    except TraceError as error:
        return _find_map(model, initial, solver, str(error))
    estimate = locate_maximum(model, target, peaks)
    if estimate.status == "boundary" and target.ledger.failed_points:  # the edge of a table is no bound of the model
        failed = np.array(target.ledger.failed_points)
        distances = np.nan_to_num(np.linalg.norm(peaks[0].standardise(failed), axis=1), nan=np.inf)
        if distances.min() < NEAR:
            target.raise_exception_at(failed[distances.argmin()])
    return estimate
