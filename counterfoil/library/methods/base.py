"""What the methods of every subject share."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial

from counterfoil.commands.write_path import idempotency
from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain import wallet
from counterfoil.domain.errors import IdempotencyKeyRequiredError
from counterfoil.domain.model import OPERATOR, Aggregate
from counterfoil.domain.user import Actor, Role
from counterfoil.library.arguments import (
    Arguments,
    parse_arguments,
    parse_id,
)
from counterfoil.library.runtime import Runtime
from counterfoil.projections.directory import DIRECTORY
from counterfoil.projections.projection import Projection
from counterfoil.queries.aggregates import AggregateQueries
from counterfoil.queries.holds import HoldQueries
from counterfoil.queries.results import ResultQueries
from counterfoil.queries.transactions import (
    TransactionQueries,
)
from counterfoil.queries.wallets import WalletQueries

PAGE_SIZE = 500
_MAX_POSITION = 2**63 - 1
ACTOR = Actor(OPERATOR, Role.SERVICE)
KEY_OWNER = "library"
"""Stored in the digest of each idempotency key, as is the operation name of its fingerprint."""


class BaseLedger:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._begin_call = runtime.begin_call
        self._aggregates = runtime.container.get(AggregateQueries)
        self._holds = runtime.container.get(HoldQueries)
        self._results = runtime.container.get(ResultQueries)
        self._transactions = runtime.container.get(TransactionQueries)
        self._wallets = runtime.container.get(WalletQueries)

    async def _execute(
        self, command: Command, key: str | None, *request: object, is_dry_run: bool = False
    ) -> CommandResult:
        """Bind `key` to `request`: the operation's name and its arguments."""
        container, claim = self._runtime.container, None
        if key is not None:
            key = parse_arguments(Arguments, idempotency_key=key).idempotency_key or ""
            claim = idempotency.build_idempotency_key(
                container.keyring, KEY_OWNER, key, request, expires=False
            )
        return await container.bus.execute(ACTOR, command, claim, is_dry_run=is_dry_run)

    async def _fetch_wallet(self, wallet_id: str) -> wallet.Wallet:
        return await self._aggregates.fetch_state(wallet.Wallet, parse_id(wallet_id, "wallet_id"))

    async def _iterate_pages[T](
        self,
        fetch_page: Callable[[int, int], Awaitable[Mapping[int, T]]],
        projection: Projection,
    ) -> AsyncIterator[T]:
        """Yield all items, newest first, from `fetch_page(before_position, limit)`."""
        before_position = _MAX_POSITION
        while True:
            async with self._begin_call(projection):
                page = await fetch_page(before_position, PAGE_SIZE)
            for position in sorted(page, reverse=True):
                yield page[position]
            if len(page) < PAGE_SIZE:
                return
            before_position = min(page)

    def _iterate_aggregates[A: Aggregate](
        self, aggregate_type: type[A], *tags: str | None
    ) -> AsyncIterator[A]:
        return self._iterate_pages(
            partial(self._aggregates.fetch_page, aggregate_type, tags), DIRECTORY
        )


def require_key(key: str | None, dry_run: bool = False) -> None:
    """Raise unless there is a `key`, or `dry_run` is true."""
    if not (key or dry_run):
        raise IdempotencyKeyRequiredError(
            "a call that moves or holds money needs an idempotency_key", field="idempotencyKey"
        )
