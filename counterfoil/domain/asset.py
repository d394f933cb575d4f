"""Assets and their transfer fees."""

from functools import lru_cache
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.model import (
    Aggregate,
    Alias,
    Event,
    Id,
    LedgerState,
    RecordedEvent,
    derive_id,
)
from counterfoil.domain.money import Digits, Unit, divide_half_even

BASIS_POINTS = 10_000


@lru_cache(maxsize=1024)
def derive_asset_id(code: str) -> Id:
    return derive_id("asset", code)


class Fee(Struct, frozen=True, gc=False):
    flat_minor: int
    basis_points: int
    wallet: Id

    def compute_minor(self, amount_minor: int) -> int:
        """Return the fee for a transfer of `amount_minor`, in minor units."""
        return self.flat_minor + divide_half_even(amount_minor * self.basis_points, BASIS_POINTS)


class Asset(Aggregate, frozen=True, kw_only=True):
    unit: Unit
    chain: str | None = None
    """The blockchain of an on-chain asset."""
    fee: Fee | None = None
    threshold_minor: int | None = None
    """The maximum that an administrator may move without approval. If None, all need approval."""
    kyc_threshold_minor: int | None = None
    """The maximum that an unverified user may pay in the KYC window. None means unlimited."""

    def requires_approval(self, amount_minor: int) -> bool:
        return self.threshold_minor is None or amount_minor > self.threshold_minor

    def get_related_keys(self) -> tuple[str, ...]:
        return (self.fee.wallet,) if self.fee else ()


def get_unit(ledger_state: LedgerState, code: str) -> Unit:
    return ledger_state.get(Asset, derive_asset_id(code)).unit


class AssetRegistered(Event, frozen=True):
    topic: ClassVar[str] = "asset.registered"
    code: str
    decimals: int
    chain: str | None = None

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Asset:
        return Asset(id=record.stream, unit=Unit(self.code, self.decimals), chain=self.chain)


def format_fee_wallet_alias(wallet_id: Id) -> str:
    """Return the key that resolves to an asset if `wallet_id` has ever been its fee wallet."""
    return f"fee-wallet:{wallet_id}"


class FeeSet(Event, frozen=True):
    topic: ClassVar[str] = "asset.fee_set"
    flat: Digits
    basis_points: int
    wallet: Id

    def evolve(self, before: Asset, record: RecordedEvent[Any]) -> Asset:
        return replace(before, fee=Fee(int(self.flat), self.basis_points, self.wallet))

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Also mark the fee wallet permanently, since an open escrow may still pay it."""
        Event.apply(self, ledger_state, record)
        ledger_state.put(format_fee_wallet_alias(self.wallet), Alias(record.stream))


class ThresholdSet(Event, frozen=True):
    topic: ClassVar[str] = "asset.threshold_set"
    amount: Digits | None

    def evolve(self, before: Asset, record: RecordedEvent[Any]) -> Asset:
        return replace(before, threshold_minor=None if self.amount is None else int(self.amount))
