"""Password hashing in a thread pool that uses at most half of the CPU cores."""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import bcrypt

from counterfoil.domain.errors import UnavailableError
from counterfoil.domain.user import MAX_PASSWORD_BYTES, check_password_length
from counterfoil.features.identity.settings import IdentitySettings

_MAX_PENDING_HASHES = 64
_NICENESS = 10


def _lower_thread_priority() -> None:
    """Lower this thread's priority, so that logins cannot starve transfers.

    Only Linux applies `nice` per thread.
    """
    if sys.platform == "linux":
        os.nice(_NICENESS)


class PasswordHasher:
    def __init__(self, settings: IdentitySettings) -> None:
        self._generate_salt = partial(bcrypt.gensalt, settings.bcrypt_cost)
        self._executor = ThreadPoolExecutor(
            max(1, (os.cpu_count() or 1) // 2), "bcrypt", _lower_thread_priority
        )
        self._pending_count = 0

    async def hash(self, password: str) -> str:
        """Validate the length of `password`, and return its salted bcrypt hash."""
        check_password_length(password)
        return (
            await self._run_in_pool(bcrypt.hashpw, password.encode(), self._generate_salt())
        ).decode()

    async def verify(self, password: str, password_hash: str | None) -> bool:
        """Verify `password`. A None `password_hash` takes as long, to prevent user enumeration."""
        password_bytes = password.encode()
        if password_hash is None or len(password_bytes) > MAX_PASSWORD_BYTES:
            await self._run_in_pool(bcrypt.hashpw, b"", self._generate_salt())
            return False
        return await self._run_in_pool(bcrypt.checkpw, password_bytes, password_hash.encode())

    async def _run_in_pool[T](
        self, bcrypt_function: Callable[[bytes, bytes], T], password: bytes, salt_or_hash: bytes
    ) -> T:
        """Run `bcrypt_function` in a thread. Raise `UnavailableError` if the queue is full."""
        if self._pending_count >= _MAX_PENDING_HASHES:
            raise UnavailableError(
                f"password hashing queue full: {_MAX_PENDING_HASHES} are pending"
            )
        self._pending_count += 1
        try:
            return await asyncio.wrap_future(
                self._executor.submit(bcrypt_function, password, salt_or_hash)
            )
        finally:
            self._pending_count -= 1
