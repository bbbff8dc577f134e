"""A fit as ArviZ's groups."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.coords import CODES, Coords
from mcmc_infer.version import __version__

Groups = dict[str, Mapping[str, Array]]

ATTRIBUTES = {"inference_library": "mcmc_infer", "inference_library_version": __version__}
LEADING = ("chain", "draw")
WITHOUT_DRAWS = ("observed_data", "constant_data", "predictions_constant_data")
REPLICATES = ("posterior_predictive", "prior_predictive")


def variable_names(groups: Mapping[str, Collection[str]]) -> dict[str, str]:
    """The name under which each quantity is exported: its own, unless a tree cannot hold that."""
    names = {name: name for group in groups.values() for name in group}
    for name in names:
        if "/" in name or name in LEADING:
            names[name] = _unused(_without_slash(name), names.values())
    return names


def to_tree(groups: Groups, coords: Mapping[str, Coords]) -> Any:
    """An xarray DataTree. Arrays are `(chain, draw, *shape)`, except in the groups that hold data.

    `coords` holds the labels of each group that has any.
    """
    import xarray as xr

    names, datasets = variable_names(groups), dict[str, dict[str, Any]]()
    coordinates: dict[str, dict[str, Any]] = {}
    for group, name, array, positions in _without_masked(groups):
        leading = () if group in WITHOUT_DRAWS else LEADING
        # A dimension would replace a variable of the same name.
        own = [_unused(f"{names[name]}_dim_{axis}", names.values()) for axis in range(array.ndim - len(leading))]
        known, taken, labels = coords.get(group, Coords()), [names[other] for other in groups.get(group, ())], {}
        for axis, dim in enumerate(known.dims.get(name, ())):
            own[axis] = _unused(_without_slash(dim), [*taken, *own[:axis]])  # a covariance has one dimension twice
            labels[own[axis]] = known[dim]
        if name.endswith(CODES) and (dim := name.removesuffix(CODES)) in known:
            labels[_unused(_without_slash(dim), taken)] = known[dim]
        datasets.setdefault(group, {})[names[name]] = (*leading, *own), array
        labels = {dim: np.arange(size) for dim, size in zip([*leading, *own], array.shape, strict=True)} | labels
        coordinates.setdefault(group, {}).update(labels if positions is None else labels | {own[0]: positions})
    return xr.DataTree.from_dict(
        {group: xr.Dataset(variables, coordinates[group], dict(ATTRIBUTES)) for group, variables in datasets.items()}
    )


def to_inference_data(
    groups: Groups, coords: Mapping[str, Coords] | None = None, factors: Mapping[str, Array] | None = None
) -> Any:
    """What the installed ArviZ takes: the tree itself from version 1, an InferenceData before.

    `factors` holds the labels of the rows of the predictions, by which they can then be selected.
    """
    import arviz as az

    tree = to_tree(groups, coords or {})
    for dim, labels in (factors or {}).items():
        predictions = tree["predictions"].to_dataset()
        rows = [one.dims[2] for one in predictions.values() if one.shape[2:3] == labels.shape]
        if len(rows) == 1:
            name = _unused(_without_slash(dim), predictions.variables)
            tree["predictions"] = predictions.assign_coords({name: (rows[0], labels)}).set_xindex(name)
    return az.from_datatree(tree) if hasattr(az, "from_datatree") else tree


def _without_masked(groups: Groups) -> Iterator[tuple[str, str, Array, Array | None]]:
    """Each array with its group and name, and the positions in the data of its first own axis, if some are masked.

    ArviZ has no masks, and would count a placeholder as an observation. So the data, their replicates and their terms
    keep only what was observed. The replicates of the rest go in a group of their own.
    """
    data = groups.get("observed_data", {})
    masks = {name: _by_rows(mask) for name, values in data.items() if (mask := np.isnan(values)).any()}
    for group, arrays in groups.items():
        for name, array in arrays.items():
            if name not in masks or group not in ("observed_data", "log_likelihood", *REPLICATES):
                yield group, name, array, None
                continue
            masked, row = masks[name]
            seen, unseen, layout = np.flatnonzero(~masked), np.flatnonzero(masked), array.shape[:2]
            if group == "observed_data":
                yield group, name, array.reshape(-1, *row)[seen], seen
            elif group == "log_likelihood":  # flat, and of the observed alone; a vector family has one term a vector
                shape = row if array.shape[2] == len(seen) * np.prod(row) else row[:-1]
                yield group, name, array.reshape(*layout, len(seen), *shape), seen
            elif array.shape[2:] == data[name].shape:
                rows = array.reshape(*layout, len(masked), *row)
                yield group, name, rows[:, :, seen], seen
                yield f"{group}_masked", name, rows[:, :, unseen], unseen
            else:  # from the prior of another model
                yield group, name, array, None


def _by_rows(mask: Array) -> tuple[Array, tuple[int, ...]]:
    """Which rows are masked, and a row's shape: the most trailing axes that are always masked whole."""
    for axes in range(1, mask.ndim + 1):
        rows = mask.reshape(np.prod(mask.shape[:axes]), -1)
        if (rows == rows[:, :1]).all():
            break
    return rows[:, 0], mask.shape[axes:]


def _without_slash(name: str) -> str:
    """A slash would name a subgroup, and the division slash looks the same."""
    return name.replace("/", "\N{DIVISION SLASH}")


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
