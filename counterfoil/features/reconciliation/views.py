"""Views of a reconciliation."""

import datetime
from collections.abc import Mapping

from msgspec import field

from counterfoil.domain.model import Id
from counterfoil.domain.money import Unit
from counterfoil.features.reconciliation.domain import (
    AmbiguityReason,
    Basis,
    ExclusionReason,
    Item,
    Reconciliation,
)
from counterfoil.views.base import View


class ReconciledItem(View):
    date: datetime.date
    amount: str
    row: int | None = None
    transaction_id: Id | None = None
    reference: str | None = None
    description: str | None = None
    fee: bool | None = None
    """True for the amount in a row's fee column."""


class LeftOutRow(View):
    row: int
    reason: ExclusionReason


class StatementColumn(View):
    header: str
    read_as: str | None = None
    reason: str | None = None
    """Why the column was not read."""


class ReconciliationMatch(View):
    by: Basis
    statement: ReconciledItem
    ledger: ReconciledItem


class Ambiguity(View):
    reason: AmbiguityReason
    statement: list[ReconciledItem]
    ledger: list[ReconciledItem]


class ReconciliationView(View):
    currency: str
    first: datetime.date = field(name="from")
    last: datetime.date = field(name="to")
    reconciled: bool
    matched: list[ReconciliationMatch]
    missing_from_ledger: list[ReconciledItem]
    missing_from_statement: list[ReconciledItem]
    ambiguous: list[Ambiguity]
    left_out: list[LeftOutRow]
    columns: list[StatementColumn]
    balance_checked: bool
    """Whether the rows were verified against the statement's own balances."""


def build_reconciliation_view(
    reconciliation: Reconciliation,
    unit: Unit,
    start_date: datetime.date,
    end_date: datetime.date,
    *,
    left_out: Mapping[int, ExclusionReason],
    columns: list[StatementColumn],
    balance_checked: bool,
) -> ReconciliationView:
    def build_item_views(items: list[Item]) -> list[ReconciledItem]:
        return [
            ReconciledItem(
                item.day,
                unit.to_major(item.amount_minor),
                item.row,
                item.transaction,
                item.reference,
                item.description,
                item.is_fee or None,
            )
            for item in items
        ]

    # Transactions from just outside the period can match, but are not reported as missing.
    missing_from_statement = [
        item for item in reconciliation.left.ledger if start_date <= item.day <= end_date
    ]
    return ReconciliationView(
        unit.code,
        start_date,
        end_date,
        reconciled=not (
            reconciliation.ambiguous or reconciliation.left.statement or missing_from_statement
        ),
        matched=[
            ReconciliationMatch(basis, *build_item_views(pair.statement + pair.ledger))
            for basis, pair in reconciliation.matched
        ],
        missing_from_ledger=build_item_views(reconciliation.left.statement),
        missing_from_statement=build_item_views(missing_from_statement),
        ambiguous=[
            Ambiguity(reason, build_item_views(group.statement), build_item_views(group.ledger))
            for reason, group in reconciliation.ambiguous
        ],
        left_out=[LeftOutRow(row, reason) for row, reason in sorted(left_out.items())],
        columns=columns,
        balance_checked=balance_checked,
    )
