"""Runs pip-audit with this script's arguments, and lets pass only what the allowlist names."""

import os
import sys
import tomllib
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

ALLOWLIST = Path(__file__).with_name("allowlist.toml")
LONGEST = timedelta(days=90)


class Entry(Struct, forbid_unknown_fields=True):
    id: Annotated[str, Meta(pattern=r"^[A-Z]+-[\w-]+\Z")]
    reason: Annotated[str, Meta(pattern=r"\S")]
    expires: date
    """The last day on which it holds."""


class Allowlist(Struct, forbid_unknown_fields=True):
    allow: tuple[Entry, ...] = ()


def allowed(text: str, today: date) -> list[str]:
    """An expired entry is reported and left out, so that its advisory fails the audit again."""
    ids = []
    for entry in msgspec.convert(tomllib.loads(text), Allowlist).allow:
        if entry.expires > today + LONGEST:
            raise ValueError(f"{entry.id} must expire within {LONGEST.days} days")
        if entry.expires < today:
            print(f"The entry for {entry.id} expired on {entry.expires}.", file=sys.stderr)
        else:
            ids.append(entry.id)
    return ids


def main() -> None:
    try:
        ids = allowed(ALLOWLIST.read_text(), datetime.now(UTC).date())
    except ValueError as error:
        sys.exit(f"{ALLOWLIST.name} is not valid: {error}")
    ignored = [f"--ignore-vuln={each}" for each in ids]
    os.execv(sys.executable, [sys.executable, "-m", "pip_audit", *ignored, *sys.argv[1:]])


if __name__ == "__main__":
    main()
