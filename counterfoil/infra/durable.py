"""Atomic, crash-safe writes of files that only their owner can read."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO


def write_once(path: Path, text: str) -> None:
    """Create `path` atomically unless it exists. Of concurrent writers, the first wins."""
    with (
        _write_temporary_file(path, BytesIO(text.encode())) as temporary_path,
        suppress(FileExistsError),
    ):
        path.hardlink_to(temporary_path)


def overwrite_file(path: Path, text: str) -> None:
    """Replace the content of `path` with `text` atomically."""
    with _write_temporary_file(path, BytesIO(text.encode())) as temporary_path:
        temporary_path.replace(path)


def copy_file(source: Path, path: Path) -> None:
    """Copy `source` to `path` atomically."""
    with source.open("rb") as content, _write_temporary_file(path, content) as temporary_path:
        temporary_path.replace(path)


def fsync_paths(*paths: Path) -> None:
    """Call fsync on each path. For a directory, that persists its entries."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _write_temporary_file(path: Path, content: BinaryIO) -> Iterator[Path]:
    """Yield a synced temporary file beside `path`. On exit, unlink it and sync the directory."""
    _create_directory(path.parent)
    descriptor, name = mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            shutil.copyfileobj(content, file)
        fsync_paths(Path(name))
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
    fsync_paths(path.parent)


def _create_directory(directory: Path) -> None:
    """Create `directory` and its missing parents with mode 0700, and sync each new entry."""
    if not directory.is_dir():
        _create_directory(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)
        fsync_paths(directory.parent)
