"""Transactions, and how much of one a user may see."""

from collections.abc import Container, Mapping
from typing import Any, Literal

from counterfoil.domain.model import Id, RecordedEvent, Time
from counterfoil.domain.money import Unit
from counterfoil.domain.movement import UNLIMITED
from counterfoil.domain.transfer import (
    CONFIDENTIAL_KINDS,
    PAYMENT_KINDS,
    Kind,
    TransferPosted,
)
from counterfoil.views.base import View
from counterfoil.views.wallets import BalanceView


class EntryView(View):
    wallet_id: Id
    type: Literal["DEBIT", "CREDIT"]
    amount: str
    currency: str


class TransactionView(View):
    id: Id
    type: Kind
    status: str
    entries: list[EntryView]
    position: int
    created_at: Time
    effective_at: Time
    description: str | None = None
    reference: str | None = None
    metadata: dict[str, str] | None = None
    amount: str | None = None
    fee: str | None = None
    currency: str | None = None
    target_amount: str | None = None
    target_currency: str | None = None
    rate: str | None = None
    template: str | None = None
    template_version: int | None = None
    parameters: dict[str, str] | None = None
    overdrafts: dict[Id, str] | None = None
    """By wallet, how far below zero this transaction could take it: an amount or "unlimited"."""
    dry_run: bool | None = None
    balances: list[BalanceView] | None = None
    """Of a dry run, the resulting balances that the caller may read."""
    linked_id: Id | None = None
    """The transaction that a refund undoes, or the hold or quote that was spent."""
    original_type: Kind | None = None
    """The type of the transaction that a refund undoes."""
    refunded_amount: str | None = None
    """The total of its refunds, if it has any. It excludes a transfer's fee."""


class CostView(View):
    amount: str
    fee: str
    total: str
    currency: str


def make_cost_view(transfer: TransferPosted, unit: Unit) -> CostView:
    paid, received, *_ = transfer.postings
    total, amount = -int(paid.amount), int(received.amount)
    to_major = unit.to_major
    return CostView(to_major(amount), to_major(total - amount), to_major(total), unit.code)


def _format_overdrafts(posted: TransferPosted, units: Mapping[str, Unit]) -> dict[Id, str]:
    """Return the overdraft limits that apply to `posted`, in major units, by wallet id."""
    wallet_units = {posting.wallet: units[posting.asset] for posting in posted.postings}
    return {
        wallet_id: UNLIMITED if limit is None else wallet_units[wallet_id].to_major(int(limit))
        for wallet_id, limit in (posted.overdrafts or {}).items()
        if wallet_id in wallet_units
    }


def make_transaction_view(
    record: RecordedEvent[Any], units: Mapping[str, Unit], own_wallets: Container[Id] | None = None
) -> TransactionView:
    """Return the view of `record`. Of a confidential kind, show only entries in `own_wallets`."""
    posted: TransferPosted = record.event
    shows_all = own_wallets is None or posted.shape not in CONFIDENTIAL_KINDS
    entries = []
    for posting in posted.postings:
        if shows_all or posting.wallet in (own_wallets or ()):
            unit, minor = units[posting.asset], int(posting.amount)
            side: Literal["DEBIT", "CREDIT"] = "CREDIT" if minor > 0 else "DEBIT"
            entries.append(EntryView(posting.wallet, side, unit.to_major(abs(minor)), unit.code))
    view = TransactionView(
        record.stream,
        posted.kind,
        "COMPLETED",
        entries,
        record.position,
        record.at,
        posted.effective_at or record.at,
        record.private.get("description") if record.private else None,
        posted.reference,
        posted.metadata if shows_all else None,
    )
    view.linked_id, view.original_type = posted.link, posted.of
    if shows_all and (use := posted.template):
        view.template, view.template_version, view.parameters = (
            use.name,
            use.version,
            use.parameters,
        )
    if shows_all and posted.overdrafts:
        view.overdrafts = _format_overdrafts(posted, units)
    if posted.shape in PAYMENT_KINDS:
        view.amount, view.currency = entries[1].amount, unit.code
        view.fee = entries[2].amount if posted.fee else unit.to_major(0)
    elif posted.kind is Kind.FX:
        paid, *_, received = entries
        view.amount, view.currency = paid.amount, paid.currency
        view.target_amount, view.target_currency = received.amount, received.currency
        view.fee = units[paid.currency].to_major(0)
        view.rate = (posted.metadata or {}).get("rate")
    return view
