"""Renaming a wallet, setting its metadata, and closing it."""

from typing import Any, ClassVar

from msgspec.structs import replace

from counterfoil.domain.asset import format_fee_wallet_alias, get_unit
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Event, LedgerState, RecordedEvent
from counterfoil.domain.wallet import Wallet, check_name_available, check_wallet_open

_SYSTEM_PARENT_NAMES = frozenset(
    {
        "assets:custody",
        "equity:fx",
        "equity:gas",
        "expenses:network",
        "income:fees",
        "liabilities:quarantine",
    }
)
"""They are reserved whichever features are loaded, since a feature may be loaded later."""


def is_system_name(name: str, wallet: Wallet) -> bool:
    """Return whether the system would look `wallet` up by `name`, such as `income:fees:usd`."""
    parent_name, _, last_segment = name.rpartition(":")
    is_reserved = parent_name in _SYSTEM_PARENT_NAMES or parent_name == f"users:{wallet.owner}"
    return is_reserved and last_segment == wallet.asset.lower()


def make_change_error(wallet: Wallet, action: str, cause: str, **details: str) -> ConflictError:
    return ConflictError(
        f"wallet {wallet.name} cannot be {action}: {cause}",
        details={"walletId": wallet.id, **details},
    )


def _check_wallet_unused(ledger_state: LedgerState, wallet: Wallet, action: str) -> None:
    """Raise if the system, a controller, a freeze or a pending hold depends on `wallet`."""
    if wallet.controller or is_system_name(wallet.name, wallet):
        raise make_change_error(wallet, action, "it is a system wallet")
    if wallet.frozen:
        raise make_change_error(wallet, action, "it is frozen", status="FROZEN")
    if wallet.held_minor:
        held = get_unit(ledger_state, wallet.asset).to_major(wallet.held_minor)
        raise make_change_error(wallet, action, f"{held} {wallet.asset} is held", held=held)


class WalletChange(Event, frozen=True):
    name: str
    """The wallet's name after the event."""


class WalletRenamed(WalletChange, frozen=True):
    topic: ClassVar[str] = "wallet.renamed"
    announced: ClassVar[bool] = True
    previous_name: str

    def evolve(self, before: Wallet, record: RecordedEvent[Any]) -> Wallet:
        return replace(before, name=self.name, original_name=before.original_name or before.name)

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Rename the wallet. Raise if it is in use, or `name` is reserved or taken."""
        wallet = ledger_state.get(Wallet, record.stream)
        _check_wallet_unused(ledger_state, wallet, "renamed")
        if is_system_name(self.name, wallet):
            raise make_change_error(wallet, "renamed", f"{self.name} is a system wallet's name")
        check_name_available(ledger_state, self.name)
        Event.apply(self, ledger_state, record)


class WalletMetadataSet(WalletChange, frozen=True):
    topic: ClassVar[str] = "wallet.metadata_set"
    routine: ClassVar[bool] = True
    metadata: dict[str, str]
    """All of the wallet's metadata after the event."""

    def evolve(self, before: Wallet, record: RecordedEvent[Any]) -> Wallet:
        return replace(before, metadata=self.metadata or None)


class WalletClosed(WalletChange, frozen=True):
    """Escrows, payrolls and deposits pay only main, fee and system wallets, which stay open."""

    topic: ClassVar[str] = "wallet.closed"
    announced: ClassVar[bool] = True

    def evolve(self, before: Wallet, record: RecordedEvent[Any]) -> Wallet:
        return replace(before, closed=True)

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Close the wallet. Raise if it is in use, has a balance, or is a main or fee one."""
        wallet = ledger_state.get(Wallet, record.stream)
        check_wallet_open(wallet)
        _check_wallet_unused(ledger_state, wallet, "closed")
        if wallet.main:
            raise make_change_error(wallet, "closed", "it is its owner's main wallet")
        if ledger_state.states[format_fee_wallet_alias(wallet.id)]:
            raise make_change_error(wallet, "closed", "it is or was a fee wallet")
        if wallet.balance_minor:
            balance = get_unit(ledger_state, wallet.asset).to_major(wallet.balance_minor)
            cause = f"its balance is {balance} {wallet.asset}"
            raise make_change_error(wallet, "closed", cause, balance=balance)
        Event.apply(self, ledger_state, record)
