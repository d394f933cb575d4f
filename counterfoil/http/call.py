"""The context passed to a route handler: the container, the principal, and I/O methods."""

from datetime import datetime
from enum import Enum

from falcon.asgi import Request, Response
from msgspec import Struct

from counterfoil.commands.write_path import idempotency
from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.idempotency import IdempotencyKey
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import UnavailableError
from counterfoil.domain.model import Aggregate, Id
from counterfoil.domain.service import Scope
from counterfoil.domain.user import OPERATORS, User
from counterfoil.domain.wallet import Wallet
from counterfoil.http.access import Principal
from counterfoil.http.paging import Listing, Read
from counterfoil.projections.directory import DIRECTORY
from counterfoil.projections.projection import Projection
from counterfoil.queries.aggregates import AggregateQueries


class Key(Enum):
    """A route's policy for the `Idempotency-Key` header."""

    IGNORED = 0
    ACCEPTED = 1
    REQUIRED = 2


class RequestContext(Struct, gc=False):
    container: AsyncContainer
    caller: Principal
    request: Request
    response: Response
    key: str | None
    fingerprint_inputs: tuple[object, ...]
    """The inputs of the idempotency fingerprint: the route, path parameters, query and body."""
    database_started_at: datetime | None = None
    """The database server's start time when `catch_up` finished waiting."""
    on_replica: bool = False

    @property
    def user(self) -> User:
        assert self.caller.user, "only for routes that are closed to services"
        return self.caller.user

    @property
    def session_id(self) -> Id:
        assert self.caller.session_id, "only for routes that are closed to services"
        return self.caller.session_id

    @property
    def viewer(self) -> Id | None:
        """The id of the user to whom results are restricted, or None for an operator."""
        actor = self.caller.actor
        return None if actor.role in OPERATORS else actor.id

    @property
    def prefix(self) -> str | None:
        """The wallet name prefix to which the service key is restricted, if any."""
        return self.caller.actor.prefix

    def may_see(self, wallet: Wallet) -> bool:
        """Return whether the caller's ownership and key prefix allow reading `wallet`."""
        return self.viewer in (None, wallet.owner) and wallet.name.startswith(self.prefix or "")

    def may_read_balance(self, wallet: Wallet) -> bool:
        """Like `may_see`, for a route that a service key can call without the scope `read`."""
        limits = self.caller.limits
        return self.may_see(wallet) and (limits is None or Scope.READ in limits.scopes)

    def build_idempotency_key(self, owner: str | None = None) -> IdempotencyKey | None:
        """Return the request's idempotency key, scoped to `owner` (default: the caller)."""
        if self.key is None:
            return None
        owner = owner or self.caller.actor.id
        return idempotency.build_idempotency_key(
            self.container.keyring, owner, self.key, self.fingerprint_inputs, expires=True
        )

    async def execute(self, command: Command, key_owner: str | None = None) -> CommandResult:
        """Execute `command` as the caller, under the request's idempotency key."""
        result = await self.container.bus.execute(
            self.caller.actor, command, self.build_idempotency_key(key_owner)
        )
        if result.replayed:
            self.mark_replayed()
        return result

    async def execute_dry_run(self, command: Command) -> CommandResult:
        """Return what `execute` would, without writing anything."""
        idempotency_key = self.build_idempotency_key()
        return await self.container.bus.execute_dry_run(self.caller.actor, command, idempotency_key)

    def mark_replayed(self) -> None:
        self.response.set_header("Idempotent-Replayed", "true")

    async def switch_to_replica(self, query: Read) -> bool:
        """Use the replica's read models if they include every acknowledged write, and say so."""
        engine = self.container
        if engine.replica and await engine.replica.is_caught_up():
            self.container, self.on_replica = engine.on_replica, True
            if query.consistency == "strong":
                self.database_started_at = engine.database.started_at
        return self.on_replica

    async def catch_up(self, query: Read, *projections: Projection) -> None:
        """Wait until `projections` include every write acknowledged before this request."""
        if self.on_replica or query.consistency != "strong":
            return
        database, progress = self.container.database, self.container.projection_waiter
        previous_start_time = database.started_at
        await progress.wait_for_head(projections)
        if database.started_at != previous_start_time:
            await progress.wait_for_head(projections)
        if self.request.method == "GET":
            self.database_started_at = self.database_started_at or database.started_at

    def check_database_not_restarted(self) -> None:
        """Raise `UnavailableError` if a restart or failover since `catch_up` may have lost rows."""
        if self.database_started_at != self.container.database.started_at:
            raise UnavailableError("the database restarted during this read")

    async def list_aggregates[A: Aggregate](
        self, query: Listing, aggregate_type: type[A], *tags: str | None
    ) -> dict[int, A]:
        """Return one page of aggregates, by position, that have every non-empty tag in `tags`."""
        await self.catch_up(query, DIRECTORY)
        aggregates = self.container.get(AggregateQueries)
        return await aggregates.fetch_page(aggregate_type, tags, query.before, query.fetch)

    async def get_aggregate[A: Aggregate](self, aggregate_type: type[A], aggregate_id: Id) -> A:
        return await self.container.get(AggregateQueries).fetch_state(aggregate_type, aggregate_id)
