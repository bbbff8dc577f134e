"""A file that only grows, by whole records.

A header says how many bytes count. A writer appends beyond them, syncs, and only then rewrites the header. So a kill
or a full disk leaves the last state whole, a reader needs no lock, and a file that was cut short is known to be so.
Nothing relies on shared memory or on the order of unsynced writes, which network file systems do not offer.
"""

import json
import math
import os
import struct
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from mcmc_infer.errors import ModelError
from mcmc_infer.storage.lock import another_writer
from mcmc_infer.storage.packing import join, require_known_format, split

MAGIC = b"mcmc_infer checkpoint\n"
FORMAT = 4
HEADER = struct.Struct(f"<{len(MAGIC)}sIQQ")  # magic, format, the length that counts, and its bitwise complement
FRAME = struct.Struct("<QQI")  # bytes of description, bytes of arrays, and their checksum
COMPLEMENT = 2**64 - 1
HEADER_READS = 3  # a reader may meet a header that is half rewritten


class Log:
    """The records at `path`: trees of JSON values and arrays. An absent or empty file has none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.version = FORMAT  # of the last record
        self.length = 0

    def read(self) -> Iterator[Any]:
        if not self.path.exists() or not self.path.stat().st_size:
            return
        self.length = self._committed_length()
        # Opened after the header was read, so that a network file system shows all that the header counts.
        with self.path.open("rb") as file:
            if os.fstat(file.fileno()).st_size < self.length:
                raise self._damage("it is cut off")
            file.seek(HEADER.size)
            while file.tell() < self.length:
                yield self._read_record(file)

    def append(self, tree: Any) -> None:
        """Add one record after those read, or leave the file's content as it was."""
        text, arrays = split(tree)
        description = f"{json.dumps([[array.dtype.str, array.shape] for array in arrays])}\n{text}".encode()
        buffers = [np.ascontiguousarray(array).reshape(-1).view(np.uint8).data for array in arrays]
        checksum = zlib.crc32(description)
        for buffer in buffers:
            checksum = zlib.crc32(buffer, checksum)
        self.path.touch()
        # Some file systems lock for one node only, and a suspended run can lose its lease.
        if self.length != (self._committed_length() if self.path.stat().st_size else 0):
            raise another_writer(self.path)
        with self.path.open("r+b") as file:
            if not self.length:
                self._commit(file, HEADER.size)
            file.seek(self.length)
            file.write(FRAME.pack(len(description), sum(map(len, buffers)), checksum) + description)
            file.writelines(buffers)
            file.truncate()
            file.flush()
            os.fsync(file.fileno())
            self._commit(file, file.tell())

    def _commit(self, file: BinaryIO, length: int) -> None:
        self.length = length
        file.seek(0)
        file.write(HEADER.pack(MAGIC, FORMAT, length, length ^ COMPLEMENT))
        file.flush()

    def _committed_length(self) -> int:
        for _ in range(HEADER_READS):
            with self.path.open("rb") as file:
                header = file.read(HEADER.size)
            if not MAGIC.startswith(header[: len(MAGIC)]):
                raise ModelError(f"{self.path} exists and is not a checkpoint. It is untouched: name another file.")
            if len(header) < HEADER.size:
                raise self._damage("it is cut off")
            _, self.version, length, complement = HEADER.unpack(header)
            require_known_format(self.path, self.version, FORMAT)
            if length ^ complement == COMPLEMENT:
                return length
            time.sleep(0.01)
        raise self._damage("its header is broken")

    def _read_record(self, file: BinaryIO) -> Any:
        start = file.tell()
        described, size, checksum = FRAME.unpack(file.read(FRAME.size).ljust(FRAME.size))
        if not described or file.tell() + described + size > self.length:
            raise self._damage(f"the record at byte {start:,} is broken")
        description, data = file.read(described), np.fromfile(file, np.uint8, size)
        if zlib.crc32(data.data, zlib.crc32(description)) != checksum:
            raise self._damage(f"the record at byte {start:,} fails its checksum")
        layout, text = description.split(b"\n", 1)
        arrays, offset = [], 0
        for dtype, shape in json.loads(layout):
            # The copy is aligned, and does not keep the rest of the record alive.
            arrays.append(np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape).copy())
            offset += arrays[-1].nbytes
        return join(text, arrays)

    def _damage(self, reason: str) -> ModelError:
        return ModelError(
            f"The checkpoint {self.path} is damaged: {reason}. It is untouched. If it is a copy, copy it again; "
            "or name another file to start afresh."
        )


def is_log(path: Path) -> bool:
    with path.open("rb") as file:
        return MAGIC.startswith(file.read(len(MAGIC)))
