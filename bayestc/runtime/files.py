"""Atomic file writes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` only if the block exits without an exception."""
    target_path = Path(path)
    directory = target_path.parent
    if not directory.is_dir():
        raise FileNotFoundError(
            f"Cannot write {target_path}: the directory {directory} does not exist. "
            "Create it, or choose another path."
        )
    # A file in a temporary directory keeps its suffix and gets the default permissions, whereas
    # `tempfile.mkstemp` creates a file that only its owner can read.
    with tempfile.TemporaryDirectory(dir=directory, prefix=".bayestc-") as temporary_directory:
        temporary_path = Path(temporary_directory, target_path.name)
        yield temporary_path
        # Without fsync, a power failure after the rename could leave an empty file at `path`.
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
