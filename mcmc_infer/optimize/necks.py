"""Funnels in the user's own code, whose density peaks far down a neck that holds no mass."""

from collections.abc import Sequence

import numpy as np

from mcmc_infer.optimize.climb import Objective, climb, widen
from mcmc_infer.optimize.mode import Mode
from mcmc_infer.optimize.newton import Effort

NECK = 1e-5  # a width, relative to the values, that marks either a neck or a very precise measurement
STAGE = Effort(iterations=2)
MAX_STAGES = 25
PAST_THE_MASS = 4.0  # a fall in log mass that shows the typical set has been passed


def is_narrow(top: Mode) -> bool:
    """Whether the mode's relative width is below `NECK` in some direction."""
    if top.cov_factor.ndim == 1 or not np.isfinite(top.cov_factor).all():
        return False
    sizes = np.maximum(np.abs(top.point), top.widths) + 1e-300
    return bool(np.linalg.svd(top.cov_factor / sizes[:, None], compute_uv=False)[-1] < NECK)


def find_neck(objective: Objective, starts: Sequence[Mode], tops: Sequence[Mode | None]) -> Mode | None:
    """The highest narrow mode, if the optimiser's path to it passed far more mass than it holds itself."""
    narrow = [(top, start) for start, top in zip(starts, tops, strict=True) if top is not None and is_narrow(top)]
    if not narrow:
        return None
    top, start = max(narrow, key=lambda pair: pair[0].log_density)
    (passed,), (widened,) = climb_by_mass(objective, [start]), widen(objective, [top])
    is_neck = passed.log_mass > widened.log_mass + PAST_THE_MASS and passed.log_density < top.log_density - 10
    return top if is_neck else None


def climb_by_mass(objective: Objective, starts: Sequence[Mode]) -> list[Mode]:
    """For each start, the point on the optimiser's path with the most Laplace mass, not the densest."""
    best: dict[int, Mode] = {}
    going = dict(enumerate(starts))
    for _ in range(MAX_STAGES):
        before = dict(going)
        for index, top in zip(before, widen(objective, climb(objective, list(before.values()), STAGE)), strict=True):
            going[index] = top
            if index not in best or top.log_mass > best[index].log_mass:
                best[index] = top
            if (
                top.log_mass < best[index].log_mass - PAST_THE_MASS
                or top.log_density < before[index].log_density + 0.01
            ):
                del going[index]
        if not going:
            break
    return list(best.values())
