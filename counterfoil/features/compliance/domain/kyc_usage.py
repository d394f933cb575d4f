"""Limits the amount of one asset that an unverified user pays within the KYC window."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Any, ClassVar

from counterfoil.domain.asset import Asset
from counterfoil.domain.compliance import PaymentPolicy
from counterfoil.domain.errors import KycRequiredError
from counterfoil.domain.model import (
    Aggregate,
    Event,
    Id,
    LedgerState,
    RecordedEvent,
    Time,
    derive_id,
)
from counterfoil.domain.money import Digits
from counterfoil.domain.user import KycStatus, User
from counterfoil.domain.wallet import Wallet

KYC_WINDOW_DAYS = 30
"""A payment counts for the rest of its UTC day and this many more. Replay depends on the value."""


def derive_usage_id(user_id: Id, asset_code: str) -> Id:
    return derive_id("kyc usage", f"{user_id} {asset_code}")


class KycUsage(Aggregate, frozen=True, kw_only=True):
    paid_minor_by_day: dict[str, int]

    def select_window(self, timestamp: Time) -> dict[str, int]:
        """Return the items of `paid_minor_by_day` that still count at `timestamp`."""
        first_day = str(date.fromisoformat(timestamp[:10]) - timedelta(days=KYC_WINDOW_DAYS))
        return {day: minor for day, minor in self.paid_minor_by_day.items() if day >= first_day}


class PaymentCounted(Event, frozen=True):
    topic: ClassVar[str] = "kyc.payment_counted"
    routine: ClassVar[bool] = True
    allowed_with_prefix: ClassVar[bool] = True  # The wallets of its transfer are checked.
    amount: Digits

    def evolve(self, before: KycUsage | None, record: RecordedEvent[Any]) -> KycUsage:
        """Add `amount` to the day's total, and drop the days outside the KYC window."""
        totals, day = before.select_window(record.at) if before else {}, record.at[:10]
        totals[day] = totals.get(day, 0) + int(self.amount)
        return KycUsage(id=record.stream, paid_minor_by_day=totals)


class KycThresholdPolicy(PaymentPolicy):
    """Counts and limits an unverified user's payments in an asset that has a KYC threshold."""

    def check_amount(self, payer: User, asset: Asset, amount_minor: int) -> None:
        """Raise if `payer` is unverified and `amount_minor` exceeds the window's KYC threshold."""
        limit_minor = asset.kyc_threshold_minor
        if (
            limit_minor is not None
            and amount_minor > limit_minor
            and payer.kyc is not KycStatus.VERIFIED
        ):
            raise KycRequiredError(
                f"paying more than {asset.unit.describe(limit_minor)} in {KYC_WINDOW_DAYS} days"
                f" needs a verified identity, and the payer's KYC status is {payer.kyc}",
                details={
                    "limit": asset.unit.to_major(limit_minor),
                    "currency": asset.unit.code,
                    "windowDays": KYC_WINDOW_DAYS,
                    "kycStatus": payer.kyc,
                },
            )

    def authorize_payment(
        self, ledger_state: LedgerState, payer: User, asset: Asset, amount_minor: int, now: Time
    ) -> Mapping[Id, Event]:
        """Enforce an unverified payer's threshold. Return the usage event by stream id."""
        if asset.kyc_threshold_minor is None or payer.kyc is KycStatus.VERIFIED:
            return {}
        usage_id = derive_usage_id(payer.id, asset.unit.code)
        usage = ledger_state.find(KycUsage, usage_id)
        paid_minor = sum(usage.select_window(now).values()) if usage else 0
        self.check_amount(payer, asset, paid_minor + amount_minor)
        return {usage_id: PaymentCounted(str(amount_minor))}

    def get_prefetch_keys(
        self, ledger_state: LedgerState, asset: Asset, sender_wallet_key: str
    ) -> Iterable[str]:
        if asset.kyc_threshold_minor is not None:
            sender = ledger_state.find(Wallet, sender_wallet_key)
            payer = ledger_state.find(User, sender.owner) if sender and sender.owner else None
            if payer and payer.kyc is not KycStatus.VERIFIED:
                return (derive_usage_id(payer.id, asset.unit.code),)
        return ()
