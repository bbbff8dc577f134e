"""Finding damage in a saved fit before HDF5, which can loop for ever on it, reads anything.

From format 2 a file ends in a checksum of all that comes before. HDF5 reads no further than its own end, so other
programs open the file as usual. Format 1 has none, and is checked as far as its content allows.
"""

import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mcmc_infer.arrays import Array
from mcmc_infer.errors import ModelError

MARK = b"\nmcmc_infer CRC-32\n"
TRAILER = struct.Struct(f"<{len(MARK)}sI")
HAS_CHECKSUM = "mcmc_infer_checksum"  # an attribute: a file that has lost its end must not pass for one of format 1
VERSION = "mcmc_infer_format"
BYTES_AT_ONCE = 2**18
# From the HDF5 File Format Specification, II.A and III.E.
SIGNATURE = b"\x89HDF\r\n\x1a\n"
END_ADDRESS = {0: 40, 1: 44, 2: 28, 3: 28}  # where each version of the superblock states the file's length
HEAP = struct.Struct("<8sQ")  # a global heap's signature and size
HEAP_OBJECT = struct.Struct("<H6xQ")  # an object's index and size
HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
ZEROS_IN_A_ROW = 8
HALF_ZEROED = 1e-300  # a float that has lost its high bytes is smaller


def trailer(content: bytes | memoryview) -> bytes:
    """The bytes that follow `content` in a file."""
    return TRAILER.pack(MARK, zlib.crc32(content))


def require_intact(path: Path, file: BinaryIO) -> bool:
    """Raise `ModelError` unless HDF5 may read the file. Returns whether it has a checksum."""
    remaining = file.seek(0, 2) - TRAILER.size
    file.seek(max(remaining, 0))
    mark, stated = TRAILER.unpack(file.read().ljust(TRAILER.size))
    file.seek(0)
    if mark != MARK:
        _require_first_format(path, file.read())
        return False
    found = 0
    for start in range(0, remaining, BYTES_AT_ONCE):
        found = zlib.crc32(file.read(min(BYTES_AT_ONCE, remaining - start)), found)
    if found != stated:
        raise damaged(path, "its checksum does not match")
    return True


def require_plausible(path: Path, parameters: dict[str, Array], lp: Array | None, densities: dict[str, Array]) -> None:
    """Without a checksum, a lost sector still shows: as a sum that is wrong, or a row of draws that are exactly 0."""
    if lp is not None and not np.array_equal(lp, densities["log_prior"] + densities["log_likelihood"], equal_nan=True):
        raise damaged(path, "its log densities do not add up")
    for name, draws in parameters.items():
        if lp is not None and draws.shape[:2] != lp.shape:
            raise damaged(path, f"the draws of {name} are missing")
        if draws.dtype.kind == "f" and (lost := np.abs(draws) < HALF_ZEROED).any():
            # An element may really be 0 if it never moves, or if it comes near to underflowing.
            least = np.abs(draws).min(axis=(0, 1), where=~lost, initial=np.inf)
            zeros = np.flatnonzero(lost & (least > 1e-100) & (least < np.inf))
            at_an_end = np.isin([0, draws.size - 1], zeros).any()  # where most of the sector held something else
            if at_an_end or (zeros[ZEROS_IN_A_ROW:] - zeros[:-ZEROS_IN_A_ROW] == ZEROS_IN_A_ROW).any():
                raise damaged(path, f"some draws of {name} have been zeroed")


def damaged(path: Path, reason: str) -> ModelError:
    """The error for a file that is not as it was written."""
    return ModelError(
        f"{path} is damaged, or another program has altered it: {reason}. If it is a copy, copy it again. Otherwise "
        "load the run's checkpoint, or sample again."
    )


def _require_first_format(path: Path, content: bytes) -> None:
    if HAS_CHECKSUM.encode() in content:
        raise damaged(path, "the checksum at its end is cut off or overwritten")
    if VERSION.encode() not in content:
        raise ModelError(
            f"{path} was not saved by mcmc_infer, or it is cut off or damaged. For another program's file, try "
            "arviz.from_netcdf."
        )
    version = content[len(SIGNATURE)]
    at = END_ADDRESS.get(version)
    if not content.startswith(SIGNATURE) or not at or int.from_bytes(content[at : at + 8], "little") > len(content):
        raise damaged(path, "it is cut off, or its start is broken")
    # HDF5 checksums the rest of its structure, but not the heaps of text, where an object of no size stalls it.
    start = content.find(HEAP_SIGNATURE)
    while start >= 0:
        if not _is_whole_heap(content, start):
            raise damaged(path, "its text is broken")
        start = content.find(HEAP_SIGNATURE, start + 1)


def _is_whole_heap(content: bytes, start: int) -> bool:
    end = start + HEAP.unpack(content[start : start + HEAP.size].ljust(HEAP.size))[1]
    at = start + HEAP.size
    while at + HEAP_OBJECT.size <= end <= len(content):
        index, size = HEAP_OBJECT.unpack_from(content, at)
        if not index:  # the free space, which comes last and counts its own header
            return at + size == end
        at += HEAP_OBJECT.size + -(-size // 8) * 8
    return at <= end <= len(content)
