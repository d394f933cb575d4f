"""Classifies an unread column by its cells, to decide whether it could change the result."""

import re
from collections.abc import Collection
from enum import StrEnum

from msgspec import Struct

from counterfoil.infra.tabular import cells as parse
from counterfoil.infra.tabular.keywords import DIRECTIONS, STATUSES, normalize_keyword

MAX_SAMPLE_SIZE = 200
_MAX_KEYWORD_COUNT = 12
_REVERSALS = frozenset({"refund", "reversal", "chargeback", "deduction"})
_UNSETTLED = frozenset({"refunded", "reversed", "returned", "hold", "draft", "terminated"})
_EXCLUSION_WORDS = frozenset(
    {"refunded", "reversed", *(word for word, status in STATUSES.items() if status == "cancelled")}
)
_NEGATIONS = frozenset({"no", "n", "false", "-"})
CURRENCY_CODE = re.compile(
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|SEK|NOK|DKK|PLN|CZK|HUF|RON|TRY|BRL|MXN|ZAR"
    "|THB|IDR|MYR|PHP|VND|TWD|PKR|BDT|SAR|QAR|EGP|GHS|UAH|RUB|BGN|ISK|ARS|CLP|COP|PEN"
    "|NGN|KES|KRW|AED|ILS|BTC|ETH|USDC|USDT",
    re.IGNORECASE,
)
_IDENTIFIER_HEADER = re.compile(
    r"(id|idx)\b|\b(no|nr|num|number|code|ref|reference|index|row|line|zip|postcode|phone|year"
    r"|month|period|account|iban|card|check|cheque|invoice|department|dept|cent(er|re))\b"
)
_MONEY_HEADER = re.compile(
    r"\b(amount|net(to)?|gross|fees?|tax|total|balance|salary|pay|refunded)\b"
)
_TEXT_HEADER = re.compile(
    r"\b(name|payee|payer|customer|counterparty|memo|notes?|description|comment|department|initial"
    r"|grade)\b"
)
_SHORT_PHRASE = re.compile(r"(\d{1,4} )?[^\d\s@]+( [^\d\s@]+){0,2}|\d").fullmatch
_CODE_AFFIX = re.compile(r"^[A-Z]{3} | ?[A-Z]{3}$")


class Content(StrEnum):
    EMPTY = "no values"
    TEXT = "text"
    AMOUNTS = "amounts"
    DIRECTIONS = "directions"
    STATUSES = "statuses"
    CURRENCIES = "currency codes"


class UnreadColumn(Struct, frozen=True):
    index: int
    header: str
    content: Content
    samples: tuple[str, ...]
    """The first `MAX_SAMPLE_SIZE` distinct non-empty cells."""

    @property
    def is_categorical(self) -> bool:
        """Whether the cells are a few short words, which may be keywords of another language."""
        header = normalize_keyword(self.header)
        return (
            self.content in (Content.TEXT, Content.DIRECTIONS)
            and len(self.samples) <= _MAX_KEYWORD_COUNT
            and not (_TEXT_HEADER.search(header) or "account" in header)
            and all(_SHORT_PHRASE(text) for text in self.samples)
            and not all(normalize_keyword(text) in STATUSES for text in self.samples)
        )


def classify_column(header: str, samples: Collection[str], has_integer_amounts: bool) -> Content:
    """Classify `samples`. `has_integer_amounts` means a read amount has no decimal mark."""
    if not samples:
        return Content.EMPTY
    header = normalize_keyword(header.replace("#", " no "))
    numbers = [text for text in samples if is_number(text)]
    if numbers and 2 * len(numbers) >= len(samples):
        return _classify_numbers(header, numbers, has_integer_amounts)
    if all(len(text) <= 4 for text in samples) and any(map(CURRENCY_CODE.fullmatch, samples)):
        return Content.CURRENCIES
    if all(map(parse.CURRENCY_SIGN.fullmatch, samples)):
        return Content.CURRENCIES
    words = set(map(normalize_keyword, samples))
    # Such as `Cancelled at` or `Refunded`, where any value but a negation marks the row.
    if _EXCLUSION_WORDS.intersection(header.split()) and not words <= _NEGATIONS:
        return Content.STATUSES
    return _classify_words(header, words)


def is_number(text: str) -> bool:
    """Return True if `text` is an amount with either decimal mark, ignoring a currency or Dr/Cr."""
    text = _CODE_AFFIX.sub("", parse.split_marker(text)[0])
    return (
        parse.parse_amount(text, "point") is not None
        or parse.parse_amount(text, "comma") is not None
    )


def _classify_numbers(header: str, numbers: list[str], has_integer_amounts: bool) -> Content:
    """Return EMPTY if all `numbers` are zero, AMOUNTS if they may be money, or else TEXT."""
    if not any(digit in text for text in numbers for digit in "123456789"):
        return Content.EMPTY
    is_money_header = _MONEY_HEADER.search(header)
    if _IDENTIFIER_HEADER.search(header) and not (
        is_money_header and ("." in "".join(numbers) or _ends_with_money_word(header))
    ):
        return Content.TEXT
    if is_money_header or not all(text.isdecimal() for text in numbers):
        return Content.AMOUNTS
    is_identifier = any(len(text) >= 8 or (text[0] == "0" and len(text) > 1) for text in numbers)
    is_sequence = numbers == [str(number) for number in range(1, len(numbers) + 1)]
    is_amount = has_integer_amounts and not is_identifier and not is_sequence
    return Content.AMOUNTS if is_amount else Content.TEXT


def _ends_with_money_word(header: str) -> bool:
    """The last word is the noun: `Period Net` is an amount, and `Tax Code` is not."""
    return bool(_MONEY_HEADER.fullmatch(header.rpartition(" ")[2]))


def _classify_words(header: str, words: set[str]) -> Content:
    """Return DIRECTIONS, STATUSES or TEXT for `words`. Statuses that are all settled are TEXT."""
    directions = {word for word in words if word in DIRECTIONS or word in _REVERSALS}
    statuses = {word for word in words if word in STATUSES or word in _UNSETTLED}
    if directions == words and len(words) > 1:
        return Content.DIRECTIONS
    if _TEXT_HEADER.search(header) or len(words) > _MAX_KEYWORD_COUNT:
        return Content.TEXT
    if statuses or ("status" in header and len(words) > 1):
        is_all_settled = all(STATUSES.get(word) == "settled" for word in words)
        return Content.TEXT if is_all_settled else Content.STATUSES
    # A short keyword among other values is usually a code or a placeholder, such as IN or `-`.
    if (directions == words and words != {"-"}) or any(len(word) > 2 for word in directions):
        return Content.DIRECTIONS
    return Content.TEXT
