"""Entries: the debits and credits of a transaction, given one by one."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.commands.accounting.chart import (
    find_wallet,
    get_or_open_wallet,
    get_unopened_account,
)
from counterfoil.commands.accounting.wallets import require_currency
from counterfoil.commands.write_path.unit_of_work import Input, UnitOfWork
from counterfoil.domain.asset import get_unit
from counterfoil.domain.errors import (
    CurrencyMismatchError,
    DomainError,
    InsufficientFundsError,
    InvalidInputError,
    LimitExceededError,
    NotFoundError,
)
from counterfoil.domain.movement import MAX_LEGS, WalletReference
from counterfoil.domain.wallet import Leg, get_wallet_key, normalize_wallet_reference


class Entry(Input):
    """`currency` is needed only to open a wallet, when the other entries do not determine it."""

    wallet_id: WalletReference
    type: Literal["DEBIT", "CREDIT"]
    amount: fields.Amount
    currency: fields.Currency | None = None

    def __post_init__(self) -> None:
        self.wallet_id = normalize_wallet_reference(self.wallet_id, "walletId")
        if self.currency is not None:
            self.currency = fields.currency(self.currency)


Entries = Annotated[list[Entry], Meta(min_length=1, max_length=MAX_LEGS)]


def build_legs(
    unit_of_work: UnitOfWork, entries: Sequence[Entry], currency: str | None = None
) -> list[Leg]:
    """Return a leg for each of `entries`. `currency` is the default for a wallet that they open."""
    legs: list[Leg] = []
    for entry in entries:
        try:
            key = get_wallet_key(entry.wallet_id)
            if (wallet := find_wallet(unit_of_work, key)) is None:
                currency = currency or _infer_currency(unit_of_work, entries)
                wallet = get_or_open_wallet(unit_of_work, key, entry.currency or currency)
            if entry.currency:
                require_currency(wallet, entry.currency, "currency")
            amount_minor = get_unit(unit_of_work, wallet.asset).to_minor(entry.amount)
        except NotFoundError as error:
            raise error.with_field(f"entries[{len(legs)}].walletId") from None
        except (InvalidInputError, CurrencyMismatchError) as error:
            raise error.prefix_path(f"entries[{len(legs)}]", ".") from None
        legs.append((wallet, amount_minor if entry.type == "CREDIT" else -amount_minor))
    return legs


def _infer_currency(unit_of_work: UnitOfWork, entries: Sequence[Entry]) -> str | None:
    """Return the only currency that `entries`, their wallets and their accounts have, or None."""
    currencies = set()
    for entry in entries:
        with suppress(NotFoundError):
            wallet = find_wallet(unit_of_work, key := get_wallet_key(entry.wallet_id))
            currencies.add(
                wallet.asset
                if wallet
                else entry.currency or get_unopened_account(unit_of_work, key).currency
            )
    currencies.discard(None)
    return currencies.pop() if len(currencies) == 1 else None


def find_entry_field(error: DomainError, legs: Sequence[Leg]) -> str | None:
    """Return the path of the entry, among those of `legs`, that caused a wallet's `error`."""
    wallet_id = error.details.get("walletId")
    indexes = [index for index, (wallet, _) in enumerate(legs) if wallet.id == wallet_id]
    if isinstance(error, InsufficientFundsError | InvalidInputError | LimitExceededError):
        return f"entries[{indexes[0]}].amount" if len(indexes) == 1 else None
    return f"entries[{indexes[0]}].walletId" if indexes else None
