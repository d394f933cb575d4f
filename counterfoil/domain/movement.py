"""Movements and conditions: the data that says how a transaction splits, and its validation."""

from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import lru_cache
from re import compile as compile_pattern
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr

from counterfoil.domain.errors import InvalidInputError, InvalidValueError
from counterfoil.domain.money import MAX_DIGITS
from counterfoil.domain.wallet import normalize_wallet_reference

MAX_MOVEMENTS = 100
MAX_LEGS = 1_000
"""The most sources and targets in all the movements of one transaction."""
MAX_CONDITIONS = 100

ALL = "all"
UNLIMITED = "unlimited"
PLACEHOLDER = compile_pattern(r"\{([A-Za-z_][A-Za-z0-9_]{0,63})\}")

Quantity = Annotated[
    Any,
    Meta(
        description="An amount in major units. In a template, it may be `{parameter}`.",
        extra_json_schema={"type": ["string", "number", "null"]},
    ),
]
"""After `parse_quantity`: a `Decimal`, a keyword such as `ALL`, or a placeholder."""

WalletReference = Annotated[
    str, Meta(min_length=1, max_length=255, description="A wallet's id or name.")
]

_SHARE = compile_pattern(
    r"([0-9]{1,3}(?:\.[0-9]{1,9})?) ?%|([0-9]{1,40}) ?/ ?([1-9][0-9]{0,39})"
).fullmatch


def parse_amount(raw_value: object, field_name: str) -> Decimal:
    """Parse `raw_value`, a number or its text, exactly. A `float` is refused."""
    try:
        amount = Decimal(raw_value) if type(raw_value) in (str, int, Decimal) else None  # type: ignore[arg-type]
    except InvalidOperation:
        amount = None
    if amount is None or not amount.is_finite():
        raise InvalidValueError.for_field(field_name, 'must be an amount, such as "12.50"')
    if abs(amount.adjusted()) > MAX_DIGITS or len(str(amount)) > 3 * MAX_DIGITS:
        raise InvalidValueError.for_field(
            field_name, f"is over the limit of {MAX_DIGITS} digits", {"maxDigits": MAX_DIGITS}
        )
    return amount


def parse_quantity(raw_value: object, field_name: str, keyword: str | None = None) -> Any:
    """Parse `raw_value` as None, `keyword`, a placeholder or an amount."""
    if isinstance(raw_value, str):
        if (text := raw_value.strip()).lower() == keyword:
            return keyword
        if PLACEHOLDER.fullmatch(text):
            return text
    return None if raw_value is None else parse_amount(raw_value, field_name)


@lru_cache(maxsize=4096)
def parse_share(text: str) -> tuple[int, int]:
    """Return the numerator and denominator of `text`, such as `12.5%` or `1/3`."""
    if match := _SHARE(text.strip()):
        share = Fraction(match[1]) / 100 if match[1] else Fraction(int(match[2]), int(match[3]))
        if 0 < share <= 1:
            return share.as_integer_ratio()
    raise InvalidValueError.for_field(
        "share", 'must be over 0% and at most 100%, written like "12.5%" or "1/3"'
    )


class Definition(
    Struct, frozen=True, gc=False, rename="camel", omit_defaults=True, forbid_unknown_fields=True
):
    """Client input that is also stored in records, so its validation may never become stricter."""

    def normalize_wallet(self, reference: str) -> None:
        """Set the frozen field `wallet` to the canonical form of `reference`."""
        force_setattr(self, "wallet", normalize_wallet_reference(reference, "wallet"))

    def normalize_quantity(self, name: str, keyword: str | None = None) -> None:
        """Replace the frozen field `name` with its parsed value, which may be `keyword`."""
        force_setattr(self, name, parse_quantity(getattr(self, name), name, keyword))


class MovementSource(Definition, frozen=True):
    """A wallet to debit, up to its available funds and `max`.

    `overdraft`, an amount or "unlimited", is how far below zero this transaction may take it.
    """

    wallet: WalletReference
    max: Quantity = None
    overdraft: Quantity = None

    def __post_init__(self) -> None:
        self.normalize_wallet(self.wallet)
        self.normalize_quantity("max")
        self.normalize_quantity("overdraft", UNLIMITED)


class Target(Definition, frozen=True):
    """A wallet to credit with a `fixed` amount, a `share` of the rest, or the `remainder`."""

    wallet: WalletReference
    fixed: Quantity = None
    share: Annotated[str, Meta(max_length=90, examples=["12.5%", "1/3"])] | None = None
    remainder: bool = False

    def __post_init__(self) -> None:
        self.normalize_wallet(self.wallet)
        self.normalize_quantity("fixed")
        if self.share is not None:
            parse_share(self.share)
        if self.count_rules() > 1:
            raise ValueError("give only one of fixed, share and remainder")

    def count_rules(self) -> int:
        """Return how many of `fixed`, `share` and `remainder` are set."""
        return (self.fixed is not None) + (self.share is not None) + self.remainder


class Movement(Definition, frozen=True):
    """Moves `amount`, or "all" that the sources have available, from sources to targets."""

    currency: Annotated[str, Meta(min_length=2, max_length=70, examples=["EUR"])]
    amount: Quantity
    sources: Annotated[list[MovementSource], Meta(min_length=1, max_length=MAX_LEGS)] = field(
        name="from"
    )
    targets: Annotated[list[Target], Meta(min_length=1, max_length=MAX_LEGS)] = field(name="to")

    def __post_init__(self) -> None:
        if not PLACEHOLDER.fullmatch(self.currency):
            force_setattr(self, "currency", self.currency.strip().upper())
        self.normalize_quantity("amount", ALL)
        if self.amount is None:
            raise InvalidValueError.for_field("amount", f'must be an amount or "{ALL}"')
        if self.amount == ALL and any(source.overdraft is not None for source in self.sources):
            raise InvalidValueError.for_field("from", f'cannot have an overdraft with "{ALL}"')
        _check_targets(self.targets)


class Condition(Definition, frozen=True):
    """Bounds on a wallet's `balance` or `available` funds after the transaction."""

    wallet: WalletReference
    field: Literal["balance", "available"]
    gte: Quantity = None
    lte: Quantity = None
    eq: Quantity = None

    def __post_init__(self) -> None:
        self.normalize_wallet(self.wallet)
        for name in "gte", "lte", "eq":
            self.normalize_quantity(name)
        if self.gte is None and self.lte is None and self.eq is None:
            raise ValueError("give gte, lte or eq")


Movements = Annotated[list[Movement], Meta(min_length=1, max_length=MAX_MOVEMENTS)]
Conditions = Annotated[list[Condition], Meta(max_length=MAX_CONDITIONS)]


def _check_targets(targets: Sequence[Target]) -> None:
    """Raise unless the rules of `targets` are unambiguous and any shares cover 100%."""
    if len(targets) > 1 and not all(target.count_rules() for target in targets):
        raise InvalidValueError.for_field("to", "needs fixed, share or remainder on each target")
    remainder_count = sum(target.remainder for target in targets)
    if remainder_count > 1:
        raise InvalidValueError.for_field("to", "can have only one remainder")
    if shares := [Fraction(*parse_share(target.share)) for target in targets if target.share]:
        if (total_share := sum(shares)) > 1:
            raise InvalidValueError.for_field("to", "has shares that add up to more than 100%")
        if total_share < 1 and not remainder_count:
            raise InvalidValueError.for_field(
                "to", "needs a remainder, or shares that add up to 100%"
            )


def check_leg_count(movements: Sequence[Movement]) -> None:
    if sum(len(movement.sources) + len(movement.targets) for movement in movements) > MAX_LEGS:
        raise InvalidValueError.for_field(
            "movements",
            f"are over the limit of {MAX_LEGS} sources and targets",
            {"limit": MAX_LEGS},
        )


def iterate_values(
    movements: Sequence[Movement], conditions: Sequence[Condition]
) -> Iterator[tuple[str, str, Any]]:
    """Yield the path, field name and value of each wallet, currency and quantity that is set."""
    parts: list[tuple[str, Definition]] = []
    for index, movement in enumerate(movements):
        path = f"movements[{index}]"
        parts.append((path, movement))
        parts += [(f"{path}.from[{i}]", source) for i, source in enumerate(movement.sources)]
        parts += [(f"{path}.to[{i}]", target) for i, target in enumerate(movement.targets)]
    parts += [(f"conditions[{index}]", condition) for index, condition in enumerate(conditions)]
    for path, part in parts:
        for name in "wallet", "currency", "amount", "max", "overdraft", "fixed", "gte", "lte", "eq":
            if (value := getattr(part, name, None)) is not None:
                yield f"{path}.{name}", name, value


def make_placeholder_error(field_name: str) -> InvalidInputError:
    return InvalidInputError.for_field(field_name, "can be a parameter only in a template")
