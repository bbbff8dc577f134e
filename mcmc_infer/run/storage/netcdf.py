"""A fit as one netCDF file: ArviZ's own groups, and one more for what else a fit holds."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError
from mcmc_infer.run.export import Groups, to_tree, variable_names
from mcmc_infer.run.storage.atomic import write_atomically
from mcmc_infer.run.storage.packing import join, require_known_format, split

FORMAT = 1
OURS = "mcmc_infer"  # names the extra group, and the attribute that describes it
VERSION = "mcmc_infer_format"


def write(path: Path, groups: Groups, attributes: dict[str, str], extras: dict[str, Any]) -> None:
    """Replace `path` whole or not at all."""
    import xarray as xr

    masked = {name: data for name, data in groups["observed_data"].items() if np.isnan(data).any()}
    text, arrays = split(
        extras | {"masked": masked, "names": {group: list(arrays) for group, arrays in groups.items()}}
    )
    tree = to_tree(groups, attributes)
    # End to end in one variable, since each costs HDF5 milliseconds.
    packed = io.BytesIO()
    for array in arrays:
        np.save(packed, array, allow_pickle=False)
    tree[OURS] = xr.Dataset(
        {"arrays": ("byte", np.frombuffer(packed.getbuffer(), np.uint8))}, attrs={"count": len(arrays)}
    )
    tree.attrs |= attributes | {VERSION: FORMAT, OURS: text}
    # In memory first: HDF5 does not recover from a full disk, and its locks fail on many clusters.
    image = io.BytesIO()
    tree.to_netcdf(image, engine="h5netcdf")
    write_atomically(path, [image.getbuffer()], "The fit")


def read(path: Path) -> tuple[Groups, dict[str, Any]]:
    """The groups and extras that were written. The file is closed afterwards."""
    import xarray as xr

    with path.open("rb") as file:
        try:
            with xr.open_datatree(file, engine="h5netcdf", decode_times=False, decode_timedelta=False) as tree:
                if VERSION not in tree.attrs:
                    raise ModelError(f"{path} was not saved by mcmc_infer. Try arviz.from_netcdf.")
                require_known_format(path, int(tree.attrs[VERSION]), FORMAT)
                extras = join(tree.attrs[OURS], _unpack(tree[OURS].dataset))
                exported = variable_names(extras["names"])
                groups: Groups = {
                    group: {name: tree[group].variables[exported[name]].values for name in names}
                    for group, names in extras["names"].items()
                }
                return groups | {"observed_data": {**groups["observed_data"], **extras.get("masked", {})}}, extras
        except ModelError:
            raise
        except (OSError, ValueError, KeyError, RuntimeError, EOFError) as error:
            raise ModelError(f"{path} is not a saved fit or a checkpoint, or it is cut off or damaged.") from error


def _unpack(ours: Any) -> list[Array]:
    packed = io.BytesIO(ours["arrays"].values.tobytes())
    return [np.load(packed, allow_pickle=False) for _ in range(ours.attrs["count"])]
