"""Fetches the views of deposit addresses, deposits, payouts and listeners."""

from dataclasses import dataclass

from counterfoil.domain.errors import NotFoundError, UnavailableError
from counterfoil.domain.model import Id
from counterfoil.features.chains import ChainRegistry
from counterfoil.features.custody.domain.deposit import Deposit
from counterfoil.features.custody.domain.payout import Payout
from counterfoil.features.custody.infra.listeners import ListenerStateStore
from counterfoil.features.custody.infra.vault import Vault
from counterfoil.features.custody.views.deposits import (
    AddressView,
    DepositView,
    ListenerView,
    build_listener_view,
    describe_deposit,
)
from counterfoil.features.custody.views.payouts import PayoutView, describe_payout
from counterfoil.infra.store.snapshots import SnapshotRepository


@dataclass(frozen=True)
class CustodyQueries:
    chains: ChainRegistry
    vault: Vault
    listeners: ListenerStateStore
    snapshots: SnapshotRepository

    async def fetch_address_view(self, chain_name: str, owner_id: Id) -> AddressView:
        """Return the deposit address. Raise `UnavailableError` unless the listener is running."""
        chain, checkpoint = (
            self.chains[chain_name],
            await self.listeners.fetch_checkpoint(chain_name),
        )
        if checkpoint.block is None or checkpoint.halted:
            raise UnavailableError(f"deposits on {chain_name} are not open now")
        address = await self.vault.get_or_create_address(chain_name, owner_id)
        return AddressView(
            chain_name, address, [chain.get_unit(token).code for token in chain.tokens]
        )

    async def fetch_target_addresses(
        self, target_id: Id, asset: str, due_minor: int
    ) -> list[AddressView]:
        """Return the address of a deposit target, or an empty list unless `asset` is a token."""
        try:
            chain, token = self.chains.get_token(asset)
        except NotFoundError:
            return []
        view = await self.fetch_address_view(chain.name, target_id)
        view.currencies, view.amount_due = [asset], chain.get_unit(token).to_major(due_minor)
        return [view]

    async def fetch_deposit_view(self, deposit: Deposit, *, operator: bool = False) -> DepositView:
        unit, chain = await self.snapshots.fetch_unit(deposit.asset), self.chains.get(deposit.chain)
        return describe_deposit(deposit.chain, deposit, unit, chain, operator=operator)

    async def fetch_pending_deposits(
        self, chain_name: str | None, owner_ids: set[Id]
    ) -> dict[Id, DepositView]:
        """Return by id the pending deposits that involve all `owner_ids`, on one or all chains."""
        views = [
            describe_deposit(
                name, deposit, await self.snapshots.fetch_unit(deposit.asset), chain, operator=False
            )
            for name, chain in self.chains.items()
            if chain_name in (None, name)
            for deposit in reversed(await self.listeners.list_pending_deposits(name))
            if owner_ids <= {deposit.user, deposit.escrow}
        ]
        return {view.id: view for view in views}

    async def fetch_payout_view(self, payout: Payout, *, operator: bool = False) -> PayoutView:
        unit, chain = await self.snapshots.fetch_unit(payout.asset), self.chains.get(payout.chain)
        return describe_payout(payout, unit, chain, operator=operator)

    async def fetch_listener_views(self) -> list[ListenerView]:
        return [
            build_listener_view(name, await self.listeners.fetch_checkpoint(name))
            for name in self.chains
        ]
