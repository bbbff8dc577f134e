"""A fit as one netCDF file: ArviZ's own groups, one more for what else a fit holds, and a checksum."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.coords import Coords
from mcmc_infer.errors import ModelError
from mcmc_infer.storage.atomic import write_atomically
from mcmc_infer.storage.checksum import HAS_CHECKSUM, VERSION, damaged, require_intact, require_plausible, trailer
from mcmc_infer.storage.export import ATTRIBUTES, LEADING, Groups, to_tree, variable_names
from mcmc_infer.storage.packing import join, require_known_format, split

FORMAT = 4
OURS = "mcmc_infer"  # names the extra group, and the attribute that describes it


def write(path: Path, groups: Groups, coords: Mapping[str, Coords], extras: dict[str, Any]) -> None:
    """Replace `path` whole or not at all."""
    import xarray as xr

    # ArviZ's group leaves the masked entries out.
    masked = {name: data for name, data in groups["observed_data"].items() if np.isnan(data).any()}
    names = {group: list(arrays) for group, arrays in groups.items()}
    text, arrays = split(extras | {"names": names, "masked": masked})
    tree = to_tree(groups, coords)
    # End to end in one variable, since each costs HDF5 milliseconds.
    packed = io.BytesIO()
    for array in arrays:
        np.save(packed, array, allow_pickle=False)
    marker = {HAS_CHECKSUM: "CRC-32, at the end of the file"}  # in two places, so that no one sector holds both
    ours = {"arrays": ("byte", np.frombuffer(packed.getbuffer(), np.uint8))}
    tree[OURS] = xr.Dataset(ours, attrs={"count": len(arrays)} | marker)
    tree.attrs |= ATTRIBUTES | {VERSION: FORMAT, OURS: text} | marker
    # In memory first: HDF5 does not recover from a full disk, and its locks fail on many clusters.
    image = io.BytesIO()
    tree.to_netcdf(image, engine="h5netcdf")
    write_atomically(path, [image.getbuffer(), trailer(image.getbuffer())], "The fit")


def read(path: Path) -> tuple[Groups, dict[str, Any]]:
    """The groups, but for the pointwise log likelihood, and the extras. The file is closed afterwards."""
    with path.open("rb") as file:
        has_checksum = require_intact(path, file)
        file.seek(0)
        try:
            groups, extras = _parse(path, file)
            if not has_checksum:
                parameters = {name: groups["posterior"][name] for name in extras["record"]["parameters"]}
                require_plausible(path, parameters, groups["sample_stats"].get("lp"), extras["densities"])
        except (ModelError, MemoryError, ImportError):
            raise
        except Exception as error:  # each layer of the readers has its own
            raise damaged(path, "it is cut off or cannot be read") from error
    return groups, extras


def _parse(path: Path, file: BinaryIO) -> tuple[Groups, dict[str, Any]]:
    import h5py  # xarray would take longer to open the file than the checksum does

    with h5py.File(file, "r") as root:
        require_known_format(path, version := int(np.squeeze(root.attrs[VERSION])), FORMAT)
        packed = io.BytesIO(root[OURS]["arrays"][...].tobytes())
        arrays = [np.load(packed, allow_pickle=False) for _ in range(int(np.squeeze(root[OURS].attrs["count"])))]
        extras = join(root.attrs[OURS], arrays)
        exported = variable_names(extras["names"])
        if version == 1:
            exported |= {name: name for name in LEADING}
        groups: Groups = {
            group: {name: _values(root[group][exported[name]]) for name in names}
            for group, names in extras["names"].items()
            if group != "log_likelihood"
        }
    return groups | {"observed_data": {**groups["observed_data"], **extras.get("masked", {})}}, extras


def _values(variable: Any) -> Array:
    """netCDF has no booleans, so xarray writes them as bytes, and notes that."""
    return variable[...].astype(bool) if variable.attrs.get("dtype") == "bool" else variable[...]
