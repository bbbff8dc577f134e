"""Writing a file whole or not at all."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: Path, parts: Iterable[bytes | memoryview], what: str) -> None:
    """Replace `path` by `parts`, keeping its permissions. `what` names the content in an error."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        message = f"{what} could not be saved as {path}: {error.strerror}. Any earlier file is untouched."
        raise OSError(error.errno, message) from None
    finally:
        if partial.exists():
            partial.unlink()
