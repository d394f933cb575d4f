"""What the Python API returns: the HTTP API's objects, with `Decimal` and `datetime` values."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.chart import Account
from counterfoil.domain.errors import DomainError
from counterfoil.domain.hold import HoldStatus
from counterfoil.domain.movement import UNLIMITED, Condition, Movement
from counterfoil.domain.transfer import Kind
from counterfoil.domain.wallet import WalletType
from counterfoil.views.transactions import TransactionView


class _Result(Struct, frozen=True, rename="camel"):
    pass


def convert_view[T](view: object, result_type: type[T]) -> T:
    """Convert `view`, an object that the HTTP API would send, to `result_type`."""
    if isinstance(view, TransactionView) and view.overdrafts:
        limits = {
            key: limit.replace(UNLIMITED, "Infinity") for key, limit in view.overdrafts.items()
        }
        view = replace(view, overdrafts=limits)
    return msgspec.json.decode(msgspec.json.encode(view), type=result_type)


class Fee(_Result, frozen=True):
    currency: str
    flat: Decimal
    basis_points: int
    wallet_id: str


class Asset(_Result, frozen=True):
    code: str
    decimals: int
    chain: str | None
    fee: Fee | None


class Chart(_Result, frozen=True):
    version: int
    accounts: list[Account]
    stored_at: datetime | None


class Template(_Result, frozen=True):
    name: str
    version: int
    parameters: dict[str, Literal["amount", "segment"]]
    movements: list[Movement]
    conditions: list[Condition]
    stored_at: datetime


class Wallet(_Result, frozen=True):
    id: str
    name: str
    currency: str
    type: WalletType
    status: Literal["ACTIVE", "FROZEN"]
    owner_id: str | None
    created_at: datetime
    balance: Decimal
    overdraft_limit: Decimal
    """`Decimal("Infinity")` if it is unlimited."""


class Balance(_Result, frozen=True):
    wallet_id: str
    currency: str
    balance: Decimal
    held: Decimal
    available: Decimal


class TransactionEntry(_Result, frozen=True):
    wallet_id: str
    type: Literal["DEBIT", "CREDIT"]
    amount: Decimal
    currency: str


class Transaction(_Result, frozen=True):
    id: str
    type: Kind
    status: Literal["COMPLETED", "PARTIALLY_REVERSED", "REVERSED"]
    entries: list[TransactionEntry]
    position: int
    created_at: datetime
    effective_at: datetime
    description: str | None = None
    reference: str | None = None
    metadata: dict[str, str] | None = None
    amount: Decimal | None = None
    """Set for a payment between two wallets, as are `fee` and `currency`."""
    fee: Decimal | None = None
    currency: str | None = None
    target_amount: Decimal | None = None
    target_currency: str | None = None
    rate: Decimal | None = None
    template: str | None = None
    template_version: int | None = None
    parameters: dict[str, str] | None = None
    overdrafts: dict[str, Decimal] | None = None
    """By wallet id, how far below zero it could go. `Decimal("Infinity")` is unlimited."""
    dry_run: bool = False
    balances: list[Balance] | None = None
    """Of a dry run, the resulting balances."""
    linked_id: str | None = None
    """The transaction that a refund reverses, or the hold or quote that was spent."""
    original_type: Kind | None = None
    refunded_amount: Decimal | None = None
    """The total of its refunds, if it has any. It excludes a transfer's fee."""


class BatchResult(_Result, frozen=True):
    """The `id` and `position` of one transaction of a batch, or else its `error`."""

    success: bool
    id: str | None = None
    position: int | None = None
    error: DomainError | None = None
    entries: list[TransactionEntry] | None = None
    """Set by a dry run, as are the `balances` after this transaction."""
    balances: list[Balance] | None = None


class TransferCost(_Result, frozen=True):
    amount: Decimal
    fee: Decimal
    total: Decimal
    currency: str


class HoldSource(_Result, frozen=True):
    wallet_id: str
    remaining_amount: Decimal


class Hold(_Result, frozen=True):
    id: str
    wallet_id: str
    currency: str
    amount: Decimal
    captured_amount: Decimal
    remaining_amount: Decimal
    sources: list[HoldSource]
    status: HoldStatus
    expires_at: datetime | None
    created_at: datetime
    reference: str | None = None
    transaction_id: str | None = None
    """The latest capture."""
    metadata: dict[str, str] | None = None
    template: str | None = None
    template_version: int | None = None
    parameters: dict[str, str] | None = None
    dry_run: bool = False
    entries: list[TransactionEntry] | None = None
    """Of a capture's dry run, what it would post."""
    balances: list[Balance] | None = None
    """Of a dry run, the resulting balances."""


class TrialBalanceLine(_Result, frozen=True):
    wallet_id: str
    name: str
    currency: str
    type: WalletType
    debit: Decimal
    credit: Decimal


class TrialBalanceSum(_Result, frozen=True):
    prefix: str
    currency: str
    debit: Decimal
    credit: Decimal


class TrialBalance(_Result, frozen=True):
    balanced: bool
    totals: list[TrialBalanceSum]
    roll_ups: list[TrialBalanceSum]
    wallets: list[TrialBalanceLine]


class StatementLine(_Result, frozen=True):
    effective_at: datetime
    type: Kind
    amount: Decimal
    balance: Decimal
    reference: str | None
    description: str | None
    transaction_id: str
    position: int


class Statement(_Result, frozen=True):
    wallet_id: str
    name: str
    currency: str
    opening_balance: Decimal
    closing_balance: Decimal
    lines: list[StatementLine]


class Event(_Result, frozen=True):
    position: int
    type: str
    subject_id: str
    created_at: datetime
    data: dict[str, Any]
    """The JSON that webhooks and `GET /events` deliver: camelCase keys, amounts as text."""


class Verification(_Result, frozen=True):
    ok: bool
    position: int
    """The last record verified, which was written `at`."""
    at: datetime
    sealed: int
    """How many records a signed checkpoint covers."""
    since: int | None
    """The size of the earlier checkpoint that the log extends."""
    compared: list[str]
