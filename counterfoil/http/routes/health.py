"""Liveness and readiness probes."""

from redis.asyncio import Redis

from counterfoil.http.access import ANYONE
from counterfoil.http.call import RequestContext
from counterfoil.http.routing import Routes
from counterfoil.infra.store.postgres import Database
from counterfoil.views.base import View

routes = Routes("Service")


class Health(View):
    status: str


@routes("GET /health/live", ANYONE)
async def liveness(call: RequestContext) -> Health:
    """Answer 200 while the process runs, even if Postgres or Redis is away."""
    return Health("ok")


@routes("GET /health/ready", ANYONE)
async def readiness(call: RequestContext, *, database: Database, redis: Redis) -> Health:
    """Answer 200 while Postgres and Redis can both be reached."""
    await database.fetch_rows("SELECT")
    await redis.ping()
    return Health("ok")


@routes("GET /health", ANYONE)
async def health(call: RequestContext, *, database: Database, redis: Redis) -> Health:
    """Answer as `/health/ready` does."""
    return await readiness(call, database=database, redis=redis)
