"""Field types shared by commands: their limits and their canonical forms."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Annotated

from msgspec import Meta

from counterfoil.domain.errors import InvalidValueError

MAX_EMAIL_LENGTH = 320
MAX_METADATA_PAIRS = 64
MAX_METADATA_BYTES = 8 * 1024

_END = r"$(?!\n)"  # In Python, `$` alone also matches before a final line feed.
ONE_LINE = r"^[^\x00-\x1f\x7f]*" + _END
_NO_NUL = r"^[^\x00]*$"
_ORIGIN = r"^[!-*,-~]+" + _END
UUID_PATTERN = "^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
_CHAIN = r"^[a-z0-9][a-z0-9:_-]*" + _END
_TEMPLATE_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]*" + _END

PATTERN_NAMES = {
    _TEMPLATE_NAME: "a name in letters, digits, dots, hyphens and underscores",
    _CHAIN: "a name in lower-case letters, digits, colons, hyphens and underscores",
    ONE_LINE: "text without control characters",
    _NO_NUL: "text without NUL characters",
    UUID_PATTERN: "a UUID",
}
"""The description of each pattern in validation errors."""

is_uuid = re.compile(UUID_PATTERN).fullmatch

Uuid = Annotated[
    str, Meta(pattern=UUID_PATTERN, max_length=36, extra_json_schema={"format": "uuid"})
]
Amount = Annotated[Decimal, Meta(description="In major units, read exactly.", examples=["100.00"])]
Chain = Annotated[str, Meta(max_length=64, pattern=_CHAIN)]
TemplateName = Annotated[str, Meta(max_length=64, pattern=_TEMPLATE_NAME)]
TemplateNames = Annotated[tuple[TemplateName, ...], Meta(min_length=1, max_length=100)]
Moment = Annotated[datetime, Meta(tz=True)]
Currency = Annotated[str, Meta(max_length=64, examples=["USD"])]
Email = Annotated[str, Meta(max_length=MAX_EMAIL_LENGTH, examples=["someone@example.com"])]
Name = Annotated[str, Meta(min_length=1, max_length=255, pattern=ONE_LINE)]
Text = Annotated[str, Meta(max_length=4096, pattern=_NO_NUL)]
Origin = Annotated[str, Meta(max_length=255, pattern=_ORIGIN)]
Metadata = Annotated[dict[Name, Text], Meta(max_length=MAX_METADATA_PAIRS)]

_CURRENCY = re.compile(r"[A-Z0-9][A-Z0-9._-]{1,31}").fullmatch
_EMAIL = re.compile(
    r"[^@\s\x00-\x1f\x7f]+@[^@\s\x00-\x1f\x7f.]+(?:\.[^@\s\x00-\x1f\x7f.]+)+"
).fullmatch

# These run in `__post_init__`, where msgspec reports a ValueError with the path to the field.


def currency(raw_value: str, field: str = "currency") -> str:
    """Return `raw_value` as an upper-case currency code, or raise an error for `field`."""
    code = raw_value.strip().upper()
    if not _CURRENCY(code):
        raise InvalidValueError.for_field(
            field, "must be a code such as USD: 2 to 32 letters, digits, . _ or -"
        )
    return code


def email(raw_value: str, field: str = "email") -> str:
    """Return `raw_value` as a lower-case email address, or raise an error for `field`."""
    address = raw_value.strip().lower()
    if len(address) > MAX_EMAIL_LENGTH or not _EMAIL(address):
        raise InvalidValueError.for_field(field, "must be an email address")
    return address


def name(raw_value: str, field: str) -> str:
    """Return `raw_value` trimmed, or raise an error for `field` if it is blank."""
    if not (trimmed := raw_value.strip()):
        raise InvalidValueError.for_field(field, "must not be blank")
    return trimmed


def strip_segments(value: str, field: str) -> list[str]:
    """Return the trimmed segments of the colon-separated `value`. None may be blank."""
    segments = [segment.strip() for segment in value.split(":")]
    if not all(segments):
        raise InvalidValueError(f"each part of {field} must not be blank", field=field)
    return segments


def check_metadata(metadata: dict[str, str]) -> None:
    """Raise if the keys and values of `metadata` exceed `MAX_METADATA_BYTES` in UTF-8."""
    size_bytes = sum(len(key.encode()) + len(value.encode()) for key, value in metadata.items())
    if size_bytes > MAX_METADATA_BYTES:
        raise InvalidValueError.for_field(
            "metadata",
            f"is over the limit of 8 KiB ({MAX_METADATA_BYTES} bytes)",
            {"limitBytes": MAX_METADATA_BYTES},
        )
