"""Deletes the sessions of a user who is erased."""

from counterfoil.commands.principals.policies import ErasurePolicy
from counterfoil.domain.model import Id
from counterfoil.features.identity.infra.sessions import Sessions
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.settings import Settings
lazy from counterfoil.infra import redis_client


class DeleteSessionsPolicy(ErasurePolicy):
    """It opens its own connection, because a process without Redis cannot inject `Sessions`."""

    def __init__(self, settings: Settings, keyring: Keyring) -> None:
        self._redis_url = settings.redis_url
        self._keyring = keyring

    async def delete_user_data(self, user_id: Id) -> None:
        """Delete every session of `user_id` from Redis, if Redis is configured."""
        if self._redis_url:
            async with redis_client.connect(self._redis_url) as redis:
                await Sessions(redis, self._keyring).end_all(user_id)
