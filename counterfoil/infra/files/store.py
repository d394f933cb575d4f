"""The async file store interface, built on four blocking operations that each backend defines."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import closing
from pathlib import Path
from typing import Protocol

from counterfoil.domain.errors import NotFoundError

_CHUNK_BYTES = 2**18
_is_key = re.compile(r"[\w-]+(/[\w-]+)+", re.ASCII).fullmatch


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...

    def close(self) -> None: ...


class FileStore(ABC):
    """Keys have the form `users/<id>/<sha256>`. Deleting a missing key is a no-op."""

    async def put(self, key: str, source: Path) -> None:
        """Store the file `source` under `key`, atomically and durably."""
        await asyncio.to_thread(self._put_file, _validate_key(key), source)

    async def get(self, key: str) -> AsyncIterator[bytes]:
        """Yield the content of `key` in chunks, or raise `NotFoundError`."""
        if (file := await asyncio.to_thread(self._open_file, _validate_key(key))) is None:
            raise NotFoundError("the file is no longer in the store")
        with closing(file):
            while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                yield chunk

    async def delete(self, key: str) -> None:
        await asyncio.to_thread(self._delete_file, _validate_key(key))

    async def delete_prefix(self, prefix: str) -> None:
        """Delete every file under `prefix`, such as `users/<id>/`."""
        valid_prefix = _validate_key(prefix.removesuffix("/")) + "/"
        await asyncio.to_thread(self._delete_prefix, valid_prefix)

    @abstractmethod
    def _put_file(self, key: str, source: Path) -> None: ...

    @abstractmethod
    def _open_file(self, key: str) -> Readable | None:
        """Open `key` for reading, or return None if it does not exist."""

    @abstractmethod
    def _delete_file(self, key: str) -> None: ...

    @abstractmethod
    def _delete_prefix(self, prefix: str) -> None: ...


def _validate_key(key: str) -> str:
    """Return `key`, or raise `ValueError` if it could escape the store or name all of `users`."""
    if not _is_key(key):
        raise ValueError(f"{key!r} is not a valid file key")
    return key
