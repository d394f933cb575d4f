"""Validates Python arguments by encoding them as JSON and decoding the HTTP API's input types."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal, NotRequired, TypedDict
from uuid import UUID

import msgspec
from msgspec import Meta, Struct

from counterfoil.commands import fields
from counterfoil.commands.accounting.entries import Entry
from counterfoil.commands.accounting.wallets import Limit, parse_limit
from counterfoil.commands.validation import convert_validation_error
from counterfoil.commands.write_path.idempotency import MAX_KEY_LENGTH
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.errors import InvalidInputError, NotFoundError, join_path
from counterfoil.domain.hold import HoldStatus
from counterfoil.domain.movement import UNLIMITED, Condition, Movement, WalletReference
from counterfoil.domain.transfer import Kind
from counterfoil.domain.wallet import normalize_wallet_reference

type Amount = Decimal | int | str
"""In major units."""
type Timestamp = datetime | date | str
"""A `datetime` must have a time zone. A date is a day in UTC."""


class EntryInput(TypedDict):
    wallet_id: str
    type: Literal["DEBIT", "CREDIT"]
    amount: Amount
    currency: NotRequired[str | None]


type Entries = Sequence[EntryInput | Entry]
type Movements = Sequence[Mapping[str, object] | Movement]
"""Each mapping has `currency`, `amount`, `from` and `to`."""
type Conditions = Sequence[Mapping[str, object] | Condition]
type Parameters = Mapping[str, Decimal | int | str]
"""A template's parameters, by name."""


class TransactionInput(TypedDict):
    """Needs one of `entries`, `movements` and `template`, and a key unless it is in a dry run."""

    entries: NotRequired[Entries | None]
    movements: NotRequired[Movements | None]
    template: NotRequired[str | None]
    parameters: NotRequired[Parameters | None]
    conditions: NotRequired[Conditions | None]
    idempotency_key: NotRequired[str]
    description: NotRequired[str | None]
    reference: NotRequired[str | None]
    metadata: NotRequired[Mapping[str, str] | None]
    effective_at: NotRequired[datetime | str | None]


class Arguments(Input, kw_only=True):
    """The optional arguments that are no field of a command, such as the filters of a list."""

    wallet_id: WalletReference | None = None
    owner_id: fields.Uuid | None = None
    linked_id: fields.Uuid | None = None
    name: fields.Name | None = None
    prefix: fields.Name | None = None
    pattern: fields.Name | None = None
    reference: fields.Name | None = None
    reason: fields.Text | None = None
    currency: fields.Currency | None = None
    overdraft_limit: Limit = 0
    metadata: fields.Metadata | None = None
    type: Kind | None = None
    status: HoldStatus | None = None
    as_of: str | None = None
    start: str | None = None
    end: str | None = None
    after: Annotated[int, Meta(ge=0)] = 0
    topics: list[str] | None = None
    idempotency_key: Annotated[str, Meta(min_length=1, max_length=MAX_KEY_LENGTH)] | None = None

    def __post_init__(self) -> None:
        self.wallet_id = self.wallet_id and normalize_wallet_reference(self.wallet_id, "walletId")
        self.currency = None if self.currency is None else fields.currency(self.currency)
        self.overdraft_limit = parse_limit(self.overdraft_limit)


def parse_arguments[T](input_type: type[T], /, **arguments: object) -> T:
    """Validate snake_case `arguments` as the HTTP API validates a body of `input_type`."""
    return parse_value(input_type, arguments)


def parse_value[T](input_type: type[T], value: object) -> T:
    """Return `value` as `input_type`, or raise `InvalidInputError`."""
    try:
        document = msgspec.json.encode(_convert_to_json_value(value, ""))
        return msgspec.json.decode(document, type=input_type)
    except msgspec.ValidationError as error:
        raise convert_validation_error(error, input_type) from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"an argument cannot be encoded as JSON: {error}") from None


def parse_id(value: object, name: str) -> str:
    """Return the canonical form of a UUID. Anything else raises `NotFoundError`."""
    if not isinstance(value, str | UUID) or not fields.is_uuid(str(value)):
        raise NotFoundError(f"{name} is not a UUID, so nothing has it")
    return str(value).lower()


def parse_wallet_reference(value: object) -> str:
    """Return the canonical form of a wallet's id or name. Anything else raises `NotFoundError`."""
    if isinstance(value, str | UUID):
        with suppress(InvalidInputError):
            return parse_arguments(Arguments, wallet_id=value).wallet_id or ""
    raise NotFoundError("wallet_id is neither a UUID nor a valid wallet name")


def parse_currency(value: str) -> str:
    """Return the canonical form of a required currency code."""
    if (currency := parse_arguments(Arguments, currency=value).currency) is None:
        raise InvalidInputError.for_field("currency", "is required")
    return currency


def format_limit(limit: Amount) -> Amount:
    """Accept the `Decimal("Infinity")` that `Wallet.overdraft_limit` has for no limit."""
    return UNLIMITED if isinstance(limit, Decimal) and str(limit) == "Infinity" else limit


def _convert_to_json_value(value: object, path: str) -> object:
    """Rename fields to camelCase, and refuse a value that JSON would change or make ambiguous."""
    match value:
        case float():
            _reject_floats(value, path)
        case datetime() if value.utcoffset() is None:
            raise InvalidInputError.for_field(path, "must have a time zone")
        case date():
            return value.isoformat()
        case None | str() | int() | Decimal() | UUID():
            return value
        case Struct():  # It declares its own JSON names.
            _reject_floats(encoded_fields := msgspec.to_builtins(value), path)
            return encoded_fields
        case Mapping():
            return _convert_mapping(value, path)
        case list() | tuple():
            return [
                _convert_to_json_value(item, f"{path}[{index}]") for index, item in enumerate(value)
            ]
    raise InvalidInputError.for_field(path, f"must not be of type {type(value).__name__}")


def _reject_floats(value: object, path: str) -> None:
    match value:
        case float():
            raise InvalidInputError.for_field(path, "must not be a float: use Decimal, int or str")
        case dict():
            for key, item in value.items():
                _reject_floats(item, join_path(path, str(key)))
        case list() | tuple():
            for index, item in enumerate(value):
                _reject_floats(item, f"{path}[{index}]")


def _convert_mapping(mapping: Mapping[object, object], path: str) -> dict[str, object]:
    """Convert values to JSON and keys to camelCase, except metadata and parameter keys."""
    converted = {}
    for key, value in mapping.items():
        if not isinstance(key, str):
            raise InvalidInputError.for_field(path, "must have keys of type str")
        if path in ("metadata", "parameters"):  # Its keys are the caller's data, not field names.
            converted[key] = _convert_to_json_value(value, path)
            continue
        first_word, *other_words = words = key.split("_")
        if not all(word.islower() for word in words):
            raise InvalidInputError.for_field(join_path(path, key), "is not a snake_case name")
        name = first_word + "".join(map(str.title, other_words))
        converted[name] = _convert_to_json_value(value, join_path(path, name))
    return converted
