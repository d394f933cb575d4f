"""Direction and status keywords. A missing keyword causes a refusal, never a default."""

import re

_WORD = re.compile(r"[^\W_]+")


def normalize_keyword(text: str) -> str:
    """Return `text` without case and punctuation. Text with no word, such as `-`, is unchanged."""
    return " ".join(_WORD.findall(text.casefold())) or text.strip()


def _build_keywords(meanings: dict[str, str]) -> dict[str, str]:
    """Invert `meanings`, whose values are space-separated words, to a meaning by word."""
    return {word: meaning for meaning, words in meanings.items() for word in words.split()}


DIRECTIONS = _build_keywords(
    {
        "in": "in credit cr c crdt + deposit incoming bij haben h",
        "out": "out debit dr d db dbit - withdrawal outgoing af soll s",
    }
)
"""From the point of view of a bank account's holder."""
STATUSES = _build_keywords(
    {
        "settled": "settled completed complete posted booked cleared paid succeeded successful"
        " success processed executed reconciled available",
        "pending": "pending processing scheduled unpaid held",
        "cancelled": "cancelled canceled reverted declined denied failed rejected void voided"
        " expired",
    }
)
