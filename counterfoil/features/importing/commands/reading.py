"""Parses the rows of a file into transactions, without reading ledger state."""

from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

import msgspec

from counterfoil.commands import fields
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.movement import MAX_LEGS
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.transfer import Kind
from counterfoil.domain.wallet import WalletType, format_wallet_alias
from counterfoil.features.importing.commands.columns import AMOUNT_JOURNAL, TRANSFERS
from counterfoil.features.importing.commands.options import ImportOptions
from counterfoil.features.importing.commands.running_balance import RunningBalance
from counterfoil.features.importing.commands.transaction import (
    ImportTransaction,
    Line,
    parse_wallet_key,
)
from counterfoil.features.importing.commands.wallet_types import WalletTypeRules, parse_wallet_type
from counterfoil.infra.tabular import Content, Table
from counterfoil.infra.tabular.categories import check_status_columns

_CACHE_SIZE = 2**16
_ZERO = Decimal()
_NUMBER_INDEX = [column.name for column in AMOUNT_JOURNAL].index("transaction")
_POSITIVE_HINT = "give the option positive=debit or positive=credit"

type _Row = tuple[int, list[Any]]


def _build_validator(field_type: Any, error_message: str) -> Callable[[str], str]:
    """Return a validator that raises `error_message` for text that is not a `field_type`."""
    decode = msgspec.msgpack.Decoder(field_type).decode  # Many times quicker than `convert`.

    def validate_text(text: str) -> str:
        try:
            decode(msgspec.msgpack.encode(text))
        except ValueError:
            raise InvalidInputError(error_message) from None
        return text

    return validate_text


_validate_name = _build_validator(fields.Name, "it must be one line of at most 255 characters")
_validate_text = _build_validator(fields.Text, "it must have at most 4,096 characters, and no NUL")


def _format_past_time(timestamp: datetime, now: datetime) -> str:
    if timestamp > now:
        raise InvalidInputError("it is in the future")
    return format_timestamp(timestamp)


class Reader:
    """Yields a table's transactions, and records its faults on the table."""

    def __init__(self, table: Table, now: datetime, options: ImportOptions) -> None:
        self._table = table
        self._options = options
        self._overdraft_limit = (options.overdraft_limit or "") if options.open_wallets else None
        self._running_balances: dict[str | None, RunningBalance] | None = None
        self._checks_balance = table.has("balance")
        self.skipped_row_count = 0
        """Rows with an amount of zero, or with a status that means that no money moved."""
        cache, rules = lru_cache(_CACHE_SIZE), WalletTypeRules(options.wallet_type)
        self._get_wallet_type: Callable[[str], WalletType | None] = cache(
            lambda wallet: rules.get_type(wallet.removeprefix(format_wallet_alias("")))
        )
        self._parsers: dict[str, Callable[[Any], object]] = {
            **dict.fromkeys(
                ("wallet", "from", "to"), cache(lambda text: parse_wallet_key(_validate_name(text)))
            ),
            **dict.fromkeys(("wallet_type", "from_type", "to_type"), parse_wallet_type),
            "currency": cache(fields.currency),
            "date": cache(partial(_format_past_time, now=now)),
            "reference": _validate_name,
            "description": _validate_text,
        }

    def __iter__(self) -> Iterator[ImportTransaction]:
        self._check_amount_columns()
        if not self._table.has("status"):
            check_status_columns(self._table)
        is_transfer_file = self._table.columns is TRANSFERS
        yield from self._read_transfers() if is_transfer_file else self._read_journals()
        self._table.check()

    def _check_amount_columns(self) -> None:
        """If an option maps an amount column, raise for any unread one: it may hold fees."""
        if not self._options.get_templates().keys() & {"amount", "debit", "credit", "balance"}:
            return
        for column in self._table.unread_columns:
            if column.content is Content.AMOUNTS:
                raise InvalidInputError(
                    f"column {column.header!r} holds amounts and is not read:"
                    f" give the option ignore={column.header} if they are not to be posted"
                )

    def _read_rows(self) -> Iterator[_Row]:
        parsers = [
            (index, column.name, self._parsers[column.name])
            for index, column in enumerate(self._table.columns)
            if column.name in self._parsers and self._table.has(column.name)
        ]
        for row, values in self._table:
            for index, name, parse in parsers:
                try:
                    values[index] = values[index] and parse(values[index])
                except (InvalidInputError, ValueError) as error:
                    self._table.record_fault(row, name, str(error))
                    break
            else:
                yield row, values

    def _read_transfers(self) -> Iterator[ImportTransaction]:
        get_type, has_status, row_without_status = self._get_wallet_type, False, None
        for row, values in self._read_rows():
            currency, date, reference, description, status, balance = values[:_NUMBER_INDEX]
            sender, receiver, amount, sender_type, receiver_type = values[_NUMBER_INDEX:]
            if status:
                has_status = True
            else:
                row_without_status = row_without_status or row
            if status == "skip" or not amount:
                self.skipped_row_count += 1
                continue
            if amount < 0:
                message = "a transfer cannot be negative: for a refund, swap from and to"
                self._table.record_fault(row, "amount", message)
                continue
            lines = [
                Line(row, sender, False, amount, currency, None, sender_type or get_type(sender)),
                Line(
                    row, receiver, True, amount, currency, None, receiver_type or get_type(receiver)
                ),
            ]
            if self._checks_balance:
                self._check_balance(lines, balance)
            yield ImportTransaction(
                Kind.TRANSFER,
                lines,
                date,
                reference,
                None,
                description,
                self._overdraft_limit,
            )
        if has_status and row_without_status:
            hint = f"fill it in, or give the option ignore={self._table.get_header('status')}"
            self._table.record_fault(
                row_without_status, "status", f"it is empty, unlike others: {hint}"
            )

    def _read_journals(self) -> Iterator[ImportTransaction]:
        has = self._table.has
        if self._table.columns is not AMOUNT_JOURNAL:
            if not (has("debit") and has("credit")):
                raise InvalidInputError(
                    "journal lines need the columns debit and credit, or amount"
                )
        elif not has("type") and not self._options.positive:
            raise InvalidInputError(
                "no column says which lines are debits: give the option column=type=HEADER,"
                f" or for signed amounts {_POSITIVE_HINT}"
            )
        for number, rows in groupby(self._read_rows(), lambda row: row[1][_NUMBER_INDEX]):
            if transaction := self._read_journal(number, rows):
                yield transaction

    def _read_journal(self, number: str, rows: Iterator[_Row]) -> ImportTransaction | None:
        """Build a transaction from `rows`, or return None if it is skipped or has no lines."""
        fault = self._table.record_fault
        lines: list[Line] = []
        balances: list[Decimal | None] = []
        date = reference = description = status = None
        for row_count, (row, values) in enumerate(rows, 1):
            currency, row_date, row_reference, row_description, row_status, balance, *rest = values
            _, wallet, wallet_type, *amount_values = rest
            if row_count > MAX_LEGS:
                fault(row, "transaction", f"it is over the limit of {MAX_LEGS:,} lines")
            elif credit := self._read_net_credit(row, amount_values):
                wallet_type = wallet_type or self._get_wallet_type(wallet)
                amount = credit.copy_abs()
                lines.append(
                    Line(row, wallet, credit > 0, amount, currency, row_description, wallet_type)
                )
                balances.append(balance)
            if date and row_date and row_date != date:
                fault(row, "date", "the lines of a transaction must have one date")
            if status and row_status and row_status != status:
                fault(row, "status", "the lines of a transaction must have one status")
            date, reference = date or row_date, reference or row_reference
            description, status = description or row_description, status or row_status
        try:
            _validate_name(reference or number)
        except InvalidInputError as error:
            fault(row, "transaction", str(error))
        if status == "skip":
            lines = []
        self.skipped_row_count += row_count - len(lines)
        if not lines:
            return None
        for line, balance in zip(lines, balances, strict=True):
            if self._checks_balance:
                self._check_balance([line], balance)
        return ImportTransaction(
            Kind.JOURNAL, lines, date, reference, number, description, self._overdraft_limit
        )

    def _read_net_credit(self, row: int, amount_values: list[Any]) -> Decimal | None:
        """Return the line's amount, negative for a debit, or None after recording a fault."""
        if self._table.columns is AMOUNT_JOURNAL:
            return self._read_sided_amount(row, *amount_values)
        amount, debit, credit = amount_values
        net_credit: Decimal = credit or (debit or _ZERO).copy_negate()
        if (debit and credit) or (debit is None and credit is None):
            self._table.record_fault(row, "debit", "a line must have either a debit or a credit")
        elif amount is not None and amount.copy_abs() != net_credit.copy_abs():
            hint = f"give the option ignore={self._table.get_header('amount')} to post those"
            self._table.record_fault(row, "amount", f"it differs from the debit or credit: {hint}")
        else:
            return net_credit
        return None

    def _read_sided_amount(self, row: int, amount: Decimal, side: str | None) -> Decimal | None:
        """Return `amount`, negative for a debit, or None after recording a fault."""
        if not amount:
            return amount
        if positive_side := self._options.positive:
            net_credit = amount if positive_side == "credit" else amount.copy_negate()
            if side is None or (side == "credit") == (net_credit > 0):
                return net_credit
            self._table.record_fault(
                row, "type", f"it contradicts the sign, with positive={positive_side}"
            )
        elif side is None:
            self._table.record_fault(row, "type", "it must be DEBIT or CREDIT")
        elif amount < 0:
            message = (
                f"it is negative and has a type: if the sign repeats the type, {_POSITIVE_HINT}"
            )
            self._table.record_fault(row, "amount", message)
        else:
            return amount if side == "credit" else amount.copy_negate()
        return None

    def _check_balance(self, lines: list[Line], balance: Decimal | None) -> None:
        """Record a fault, once, if `balance` fits no candidate wallet's running balance."""
        if self._running_balances is None:
            wallets = [None, *(line.wallet for line in lines)]
            self._running_balances = {wallet: RunningBalance() for wallet in wallets}
        credits_by_wallet = {
            line.wallet: line.amount if line.credit else line.amount.copy_negate() for line in lines
        }
        for fixed_wallet, running_balance in list(self._running_balances.items()):
            wallet = fixed_wallet or lines[0].wallet
            if not running_balance.add_row(wallet, credits_by_wallet.get(wallet, _ZERO), balance):
                del self._running_balances[fixed_wallet]
        if not self._running_balances:
            self._checks_balance = False
            header = self._table.get_header("balance")
            self._table.record_fault(
                lines[0].row,
                "balance",
                "it does not follow from the previous balance and the amounts, so a row may be"
                f" missing: correct the file, or give the option ignore={header}",
            )
