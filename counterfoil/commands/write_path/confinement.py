"""Write restrictions for API keys with a wallet-name prefix. Unlisted event types are rejected."""

from collections.abc import Sequence

from counterfoil.commands.write_path.unit_of_work import Cache, CacheMissError, UnitOfWork
from counterfoil.domain.asset import Asset, AssetRegistered, derive_asset_id
from counterfoil.domain.errors import ForbiddenError
from counterfoil.domain.hold import Hold, HoldEvent
from counterfoil.domain.hold_wallets import is_hold_in_prefix
from counterfoil.domain.model import (
    Aggregate,
    Event,
    Id,
    LedgerState,
    Private,
    make_not_found_error,
)
from counterfoil.domain.transfer import Kind, TransferPosted
from counterfoil.domain.wallet import Wallet, WalletOpened, format_wallet_alias
from counterfoil.domain.wallet_changes import WalletChange, WalletRenamed
from counterfoil.infra.store.snapshots import SnapshotRepository


def get_wallet_ids(event: Event) -> Sequence[Id]:
    """Return the wallet ids in `event`, except the fee wallet, which the caller does not choose."""
    match event:
        case TransferPosted(kind=Kind.TRANSFER):
            return [posting.wallet for posting in event.postings if posting is not event.fee]
        case TransferPosted():
            return [posting.wallet for posting in event.postings]
        case HoldEvent():
            return list(event.held_changes_minor)
    return ()


def check_event_allowed(ledger_state: LedgerState, prefix: str, event: Event) -> None:
    """Raise `ForbiddenError` unless an API key restricted to `prefix` may record `event`."""
    match event:
        case WalletOpened(owner=str()):  # It could become where that user's money is sent.
            raise ForbiddenError("a key with a prefix cannot give a wallet an owner")
        case WalletRenamed():
            names = [event.previous_name, event.name]
        case WalletOpened() | WalletChange():
            names = [event.name]
        case TransferPosted() | HoldEvent():
            names = [ledger_state.get(Wallet, wallet).name for wallet in get_wallet_ids(event)]
        case AssetRegistered():  # A built-in currency enters the log with its first wallet.
            names = []
        case Event(allowed_with_prefix=True):
            names = []
        case _:
            raise ForbiddenError(f"a key with a prefix cannot record {event.topic}")
    for name in names:
        _check_wallet_prefix(name, prefix)


async def is_hold_visible(snapshots: SnapshotRepository, hold: Hold, prefix: str) -> bool:
    """Evaluate `is_hold_in_prefix` outside the writer, loading the states that it reads."""
    cache = Cache()
    while True:
        try:
            return is_hold_in_prefix(LedgerState(cache), hold, prefix)
        except CacheMissError as miss:
            cache.take(keys := {miss.key, *hold.reserved_minor}, await snapshots.fetch(keys))


def _check_wallet_prefix(name: str, prefix: str) -> None:
    if not name.startswith(prefix):
        raise ForbiddenError(f"this key is for wallets whose names begin with {prefix}")


class PrefixedUnitOfWork(UnitOfWork):
    """Checks each event against the actor's prefix, and hides other wallets and their holds.

    Otherwise an error such as insufficient funds would disclose their balances.
    """

    @property
    def _prefix(self) -> str:
        assert self.actor.prefix
        return self.actor.prefix

    def find[A: Aggregate](self, aggregate_type: type[A], key: str) -> A | None:
        """Like `LedgerState.find`, but raise for a wallet name outside the prefix."""
        if key.startswith(format_wallet_alias("")):
            _check_wallet_prefix(key.removeprefix(format_wallet_alias("")), self._prefix)
        return super().find(aggregate_type, key)

    def get[A: Aggregate](self, aggregate_type: type[A], key: str) -> A:
        """Report a hold or wallet outside the prefix as missing, except the fee wallet."""
        state = super().get(aggregate_type, key)
        if isinstance(state, Hold) and not is_hold_in_prefix(
            LedgerState(self.states), state, self._prefix
        ):
            raise make_not_found_error(aggregate_type, key)
        if isinstance(state, Wallet) and not state.name.startswith(self._prefix):
            fee = super().get(Asset, derive_asset_id(state.asset)).fee
            if not (fee and fee.wallet == key):
                raise make_not_found_error(aggregate_type, key)
        return state

    def _add(self, stream: Id, version: int, event: Event, private: Private | None) -> None:
        """Record `event`, or raise `ForbiddenError` if the prefix does not allow it."""
        check_event_allowed(self, self._prefix, event)
        super()._add(stream, version, event, private)
