"""Refusing a run whose draws cannot fit."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from mcmc_infer.arrays import Array, flatten, layout, unflatten
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import UserFunction, batch_size, take
from mcmc_infer.model.model import Model
from mcmc_infer.model.space import Values
from mcmc_infer.run.settings import Settings

STATISTICS = 4  # stored with each draw
PEAK = 2.0  # times the size of the draws, which leaves room for the diagnostics and for one copy
ALWAYS_FITS = 2**28  # bytes
DERIVE_LESS = "Or derive fewer values, and compute the others afterwards from some of fit.draws."


def require_room(model: Model, settings: Settings) -> None:
    """Raise `ModelError` if the fewest draws that the run could end with do not fit."""
    argument, draws = "ess", settings.plan.ess
    if settings.draws is not None:
        argument, draws = "draws", settings.draws * (settings.plan.chains or 1)
    widths = {name: len(supports) for name, supports in model.supports.items()}
    advice = "2,000 effective draws fix a mean to about 2% of a standard deviation."
    _require(draws, widths, argument, advice)
    if model.derived:
        _require(draws, widths | _derived_widths(model.derived, _typical_point(model)), argument, DERIVE_LESS)


def require_room_for_latents(model: Model, draws: int) -> None:
    widths = {name: len(supports) for name, supports in model.supports.items()}
    _require(draws, widths, "ess", "Or sum the latents out yourself, with Mixture, so that none are kept.")


def require_room_for_blobs(size: int, points: float) -> None:
    _require(points, {"the blobs": size // 8}, "ess", "Or return smaller blobs.")


def require_room_to_derive(functions: Mapping[str, UserFunction], values: Values) -> None:
    """Raise `ModelError` if these derived quantities do not fit, at every one of `values`."""
    widths = {name: value[:1].size for name, value in values.items()}
    widths |= _derived_widths(functions, take(values, slice(1)))
    _require(batch_size(values), widths, "the number of draws", DERIVE_LESS)


def _require(draws: float, widths: Mapping[str, int], argument: str, advice: str) -> None:
    needed = PEAK * 8 * draws * (sum(widths.values()) + STATISTICS)
    if needed > ALWAYS_FITS and needed > (limit := memory_limit()):
        widest = max(widths, key=widths.__getitem__)
        raise ModelError(
            f"This run keeps at least {draws:,.0f} draws of {sum(widths.values()):,} values ({widths[widest]:,} in "
            f"{widest}), which need {needed / 2**30:,.1f} GiB of memory; there are {limit / 2**30:,.1f} GiB. Divide "
            f"{argument} by {needed / limit + 0.1:,.1f} or more, or ask for more memory. {advice}"
        )


def _derived_widths(functions: Mapping[str, UserFunction], point: Values) -> dict[str, int]:
    widths = dict.fromkeys(functions, 1)
    for name, function in functions.items():
        # A function need not work at a point of our choosing. If it fails at the draws, that is reported then.
        with suppress(Exception):
            widths[name] = function.arrays(point).size
    return widths


def _typical_point(model: Model) -> Values:
    """A log density's start, or else the most central of the model's examples from the prior."""
    if model.initial is not None:
        return model.space.constrain(model.space.start_points(None, {}, np.random.default_rng(0)), {})
    table = np.hstack([value.reshape(len(value), -1) for value in model.examples.values()])
    ranks = table.argsort(axis=0).argsort(axis=0)
    return take(model.examples, [np.abs(ranks - (len(table) - 1) / 2).sum(axis=1).argmin()])


def memory_limit() -> int:
    """The machine's memory, or less where `ulimit`, a container or a batch system says so."""
    import psutil

    limits = [psutil.virtual_memory().total]
    if psutil.LINUX:
        limits += [psutil.Process().rlimit(psutil.RLIMIT_AS)[0], *_control_group_limits(Path("/"))]
    return min(limit for limit in limits if limit > 0)


def _control_group_limits(root: Path) -> list[int]:
    membership, limits = root / "proc/self/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # in versions 1 and 2
        for level in (Path(group), *Path(group).parents):
            file = root / "sys/fs/cgroup" / controllers / level.relative_to("/") / name
            if file.exists() and (text := file.read_text().strip()).isdigit():
                limits.append(int(text))
    return limits


def with_derived(draws: dict[str, Array], model: Model) -> dict[str, Array]:
    """The draws together with the model's derived quantities, if those fit."""
    if not model.derived or not layout(draws)[1]:
        return draws
    require_room_to_derive(model.derived, values := flatten({name: draws[name] for name in model.shapes}))
    return draws | unflatten(model.derive(values), draws)
