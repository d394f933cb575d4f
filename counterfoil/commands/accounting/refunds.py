"""Reversing a transaction, whole or in part."""

from decimal import Decimal
from typing import ClassVar

from counterfoil.commands import fields
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Input, UnitOfWork
from counterfoil.domain.asset import Asset, derive_asset_id, get_unit
from counterfoil.domain.errors import IdempotencyKeyRequiredError
from counterfoil.domain.model import Id
from counterfoil.domain.refund import (
    OriginalTransaction,
    RefundMade,
    Refunds,
    build_refund,
    derive_refunds_id,
)
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.wallet import Wallet


class Reversal(Input):
    reason: fields.Text
    amount: fields.Amount | None = None
    refund_fee: bool = False
    reference: fields.Name | None = None
    metadata: fields.Metadata | None = None

    def __post_init__(self) -> None:
        self.reason = fields.name(self.reason, "reason")
        self.metadata = self.metadata or None
        if self.metadata:
            fields.check_metadata(self.metadata)

    def build_command(self, original: OriginalTransaction, is_dry_run: bool = False) -> Reverse:
        return (_PreviewReverse if is_dry_run else Reverse)(
            original,
            self.amount,
            self.refund_fee,
            self.reference,
            self.metadata,
            reason=self.reason,
        )

    def check_idempotency_key(self, key: str | None) -> None:
        """A partial refund can be applied more than once, so it requires `key`."""
        if self.amount is not None and key is None:
            raise IdempotencyKeyRequiredError("a refund of a part needs an Idempotency-Key")


class Reverse(Privileged):
    action: ClassVar[str] = "transaction.reverse"
    original: OriginalTransaction
    """Read from the log beforehand, which is safe because a record never changes."""
    amount: Decimal | None = None
    refund_fee: bool = False
    reference: str | None = None
    metadata: dict[str, str] | None = None

    def requires_approval(self, unit_of_work: UnitOfWork) -> bool:
        """Compare the cumulative refund with the threshold, so that splitting cannot evade it."""
        prior_refunds, refund_event, _ = self._plan_refund(unit_of_work)
        cumulative_minor = prior_refunds.refunded_minor + int(refund_event.amount)
        if prior_refunds.fee_refunded or refund_event.with_fee:
            cumulative_minor += sum(int(fee.amount) for fee in self.original.postings[2:])
        totals_by_asset = self.original.compute_totals()
        totals_by_asset[self.original.postings[0].asset] = cumulative_minor
        return any(
            unit_of_work.get(Asset, derive_asset_id(code)).requires_approval(total_minor)
            for code, total_minor in totals_by_asset.items()
        )

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        prior_refunds, refund_event, amounts = self._plan_refund(unit_of_work)
        legs = [
            (unit_of_work.get(Wallet, wallet), amount_minor) for wallet, amount_minor in amounts
        ]
        unit_of_work.extend(prior_refunds.id, refund_event, build_reason_data(self.reason))
        unit_of_work.start(
            build_transfer(
                unit_of_work,
                Kind.REFUND,
                legs,
                self.reference,
                self.metadata,
                link=self.original.id,
                of=self.original.kind,
            )
        )

    def _plan_refund(
        self, unit_of_work: UnitOfWork
    ) -> tuple[Refunds, RefundMade, list[tuple[Id, int]]]:
        """Return the prior refunds, the new refund event, and its amounts by wallet id."""
        stream = derive_refunds_id(self.original.id)
        prior_refunds = unit_of_work.find(Refunds, stream) or Refunds(id=stream)
        unit = get_unit(unit_of_work, self.original.postings[0].asset)
        partial_minor = None if self.amount is None else unit.to_minor(self.amount)
        return prior_refunds, *build_refund(
            self.original, prior_refunds, partial_minor, self.refund_fee, unit.describe
        )


class _PreviewReverse(Reverse):
    """Only for a dry run, which shows the refund even if the request would need approval."""

    def requires_approval(self, unit_of_work: UnitOfWork) -> bool:
        return False
