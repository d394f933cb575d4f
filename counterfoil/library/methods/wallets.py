"""Wallets and their balances."""

from collections.abc import AsyncIterator, Mapping
from functools import partial

from msgspec.structs import replace

from counterfoil.commands.accounting.wallet_changes import CloseWallet, UpdateWallet, WalletPatch
from counterfoil.commands.accounting.wallets import OpenLedgerWallet, SetFrozen, SetLimit
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain import wallet
from counterfoil.domain.movement import UNLIMITED
from counterfoil.library.arguments import (
    Amount,
    Arguments,
    Timestamp,
    format_limit,
    parse_arguments,
    parse_wallet_reference,
)
from counterfoil.library.methods.base import BaseLedger
from counterfoil.library.results import (
    Balance,
    BalanceSum,
    Wallet,
    convert_view,
)
from counterfoil.projections.balance_sums import WalletFilter
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.history import HISTORY
from counterfoil.views.wallets import WalletView


class WalletMethods(BaseLedger):
    async def open_wallet(
        self,
        *,
        name: str,
        currency: str | None = None,
        type: wallet.WalletType | str | None = None,  # noqa: A002
        overdraft_limit: Amount | None = None,
        owner_id: str | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Wallet:
        """Open a wallet with a unique `name`. `overdraft_limit` may be "unlimited".

        An omitted term is that of the chart's account. With no chart, `currency` is required, and
        the wallet is a LIABILITY with no overdraft.
        """
        limit = (
            {} if overdraft_limit is None else {"overdraft_limit": format_limit(overdraft_limit)}
        )
        command = parse_arguments(
            OpenLedgerWallet,
            name=name,
            currency=currency,
            type=type,
            owner_id=owner_id,
            metadata=metadata,
            **limit,
        )
        async with self._begin_call():
            request = command.build_fingerprint_input()
            result = await self._execute(command, idempotency_key, "open_wallet", request)
            return await self._fetch_wallet_result(result.state(wallet.Wallet))

    async def get_wallet(self, wallet_id: str) -> Wallet:
        """Return a wallet with its current balance, or raise `NotFoundError`."""
        async with self._begin_call():
            return await self._fetch_wallet_result(await self._fetch_wallet(wallet_id))

    async def find_wallet(self, name: str) -> Wallet | None:
        """Return the wallet with exactly this `name`, or None."""
        alias = wallet.format_wallet_alias(parse_arguments(Arguments, name=name).name or "")
        async with self._begin_call() as container:
            state = await container.snapshots.find(wallet.Wallet, alias)
            return None if state is None else await self._fetch_wallet_result(state)

    async def list_wallets(
        self,
        *,
        prefix: str | None = None,
        currency: str | None = None,
        owner_id: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> AsyncIterator[Wallet]:
        """Iterate over the wallets whose names start with `prefix`, newest first."""
        filters = parse_arguments(
            Arguments, prefix=prefix, currency=currency, owner_id=owner_id, metadata=metadata
        )

        fetch_page = partial(
            self._wallets.search_wallets,
            prefix=filters.prefix,
            owner_id=filters.owner_id,
            currency=filters.currency,
            metadata=filters.metadata,
        )
        async for view in self._iterate_pages(fetch_page, BALANCES):
            yield _convert_wallet(view)

    async def update_wallet(
        self,
        wallet_id: str,
        *,
        name: str | None = None,
        metadata: Mapping[str, str | None] | None = None,
        idempotency_key: str | None = None,
    ) -> Wallet:
        """Rename a wallet, or merge `metadata` into its own. A value of None removes its key."""
        wallet_id = parse_wallet_reference(wallet_id)
        patch = parse_arguments(WalletPatch, name=name, metadata=metadata)
        return await self._execute_on_wallet(
            UpdateWallet(wallet_id, patch), idempotency_key, "update_wallet", wallet_id, patch
        )

    async def close_wallet(self, wallet_id: str, *, idempotency_key: str | None = None) -> Wallet:
        """Permanently close a wallet that has no balance and no pending hold."""
        wallet_id = parse_wallet_reference(wallet_id)
        return await self._execute_on_wallet(
            CloseWallet(wallet_id), idempotency_key, "close_wallet", wallet_id
        )

    async def freeze_wallet(
        self, wallet_id: str, *, reason: str | None = None, idempotency_key: str | None = None
    ) -> Wallet:
        """Refuse all money into and out of a wallet, until it is unfrozen."""
        return await self._set_frozen(wallet_id, True, reason, idempotency_key)

    async def unfreeze_wallet(
        self, wallet_id: str, *, reason: str | None = None, idempotency_key: str | None = None
    ) -> Wallet:
        """Undo `freeze_wallet`."""
        return await self._set_frozen(wallet_id, False, reason, idempotency_key)

    async def set_overdraft_limit(
        self,
        wallet_id: str,
        overdraft_limit: Amount,
        *,
        reason: str | None = None,
        idempotency_key: str | None = None,
    ) -> Wallet:
        """Set how far below zero a wallet's balance may go: an amount, or "unlimited"."""
        wallet_id = parse_wallet_reference(wallet_id)
        terms = parse_arguments(
            Arguments, overdraft_limit=format_limit(overdraft_limit), reason=reason
        )
        command = SetLimit(wallet_id, terms.overdraft_limit, reason=terms.reason)
        return await self._execute_on_wallet(
            command, idempotency_key, "set_overdraft_limit", wallet_id, terms
        )

    async def get_balance(self, wallet_id: str, *, as_of: Timestamp | None = None) -> Balance:
        """Return a wallet's balance now, or at the effective time `as_of`."""
        timestamp = parse_arguments(Arguments, as_of=as_of).as_of
        async with self._begin_call(*([] if timestamp is None else [HISTORY])):
            state = await self._fetch_wallet(wallet_id)
            return convert_view(await self._wallets.fetch_balance(state, timestamp), Balance)

    async def sum_balances(
        self,
        pattern: str | None = None,
        *,
        metadata: Mapping[str, str] | None = None,
        currency: str | None = None,
        as_of: Timestamp | None = None,
    ) -> list[BalanceSum]:
        """Sum, for each currency, the balances of the wallets that match every filter.

        In `pattern`, `*` matches one segment of a name, and a final `*` matches one or more.
        """
        filters = parse_arguments(
            Arguments, pattern=pattern, metadata=metadata, currency=currency, as_of=as_of
        )
        wallet_filter = WalletFilter(filters.pattern, filters.metadata, filters.currency)
        async with self._begin_call(BALANCES, *([] if filters.as_of is None else [HISTORY])):
            views = await self._wallets.sum_balances(wallet_filter, filters.as_of)
        return convert_view(views, list[BalanceSum])

    async def _set_frozen(
        self, wallet_id: str, is_frozen: bool, reason: str | None, key: str | None
    ) -> Wallet:
        wallet_id = parse_wallet_reference(wallet_id)
        reason = parse_arguments(Arguments, reason=reason).reason
        command = SetFrozen(wallet_id, is_frozen, reason)
        return await self._execute_on_wallet(
            command, key, "set_frozen", wallet_id, is_frozen, reason
        )

    async def _execute_on_wallet(
        self, command: Command, key: str | None, operation: str, wallet_id: str, *arguments: object
    ) -> Wallet:
        """Execute `command`, then read the wallet: a replayed result lacks its balance."""
        async with self._begin_call():
            result = await self._execute(command, key, operation, wallet_id, *arguments)
            state = await self._fetch_wallet(result.state(wallet.Wallet).id)
            return await self._fetch_wallet_result(state)

    async def _fetch_wallet_result(self, state: wallet.Wallet) -> Wallet:
        return _convert_wallet(await self._wallets.fetch_view(state))


def _convert_wallet(view: WalletView) -> Wallet:
    if view.overdraft_limit == UNLIMITED:
        view = replace(view, overdraft_limit="Infinity")
    return convert_view(view, Wallet)
