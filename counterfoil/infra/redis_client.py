"""The Redis client. It connects on first use, and reconnects after an outage."""

import redis
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, NoPermissionError

_TIMEOUT_S = 2


def connect(url: str) -> Redis:
    """Return a client for `url` that decodes responses. It opens no connection yet."""
    return Redis.from_url(
        url,
        decode_responses=True,
        socket_timeout=_TIMEOUT_S,
        socket_connect_timeout=_TIMEOUT_S,
        retry=Retry(NoBackoff(), 1),  # Once, for a connection that a restart has closed.
    )


def is_cluster(client: redis.Redis) -> bool:
    """Probe with keys in two hash slots. Unlike INFO, that also detects a cluster's proxy."""
    try:
        client.exists("counterfoil:probe:a", "counterfoil:probe:b")
    except ClusterCrossSlotError, ClusterDownError:
        return True
    except NoPermissionError:  # The user's ACL excludes EXISTS or those keys.
        return False
    return False
