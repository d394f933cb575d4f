"""Parses an attestation request and its records from JSON."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw

from counterfoil.commands import fields
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.errors import BadFileError, Fault
from counterfoil.features.attestations.domain.revenue import (
    MAX_FAULTS,
    Entry,
    RevenueType,
    check_record_count,
)


class GivenRecord(Input):
    id: str
    date: Annotated[str, Meta(examples=["2026-11-03", "2026-11-03T14:00:00Z"])]
    amount: fields.Amount
    currency: str
    type: RevenueType = "payment"


class AttestationTerms(Input, kw_only=True):
    period: Annotated[str, Meta(examples=["2026-11", "2026-W47"])]
    source: Literal["ledger", "supplied"] = "supplied"
    supersedes: fields.Uuid | None = None
    dry_run: bool = False


class AttestationRequest(AttestationTerms, kw_only=True):
    records: list[GivenRecord] | None = None


class RawAttestationRequest(AttestationTerms, kw_only=True):
    """Records stay raw: decoding each separately gives errors a row, and lets other threads run."""

    records: list[Raw] | None = None


_decode = msgspec.json.Decoder(GivenRecord).decode


def read_records(records: Sequence[Raw]) -> list[Entry]:
    """Decode `records`, or raise `BadFileError` with the first `MAX_FAULTS` invalid ones."""
    check_record_count(len(records))
    entries, faults = [], []
    for row, text in enumerate(records, 1):
        try:
            record = _decode(text)
            currency = record.currency.strip().upper()
            entries.append(
                Entry(
                    row,
                    record.id.strip(),
                    _parse_date(record.date),
                    record.type,
                    currency,
                    record.amount,
                )
            )
        except (msgspec.DecodeError, ValueError, ArithmeticError, RecursionError) as error:
            faults.append(Fault(row, None, str(error).replace("`$.", "`")[:300]))
            if len(faults) == MAX_FAULTS:
                break
    if faults:
        raise BadFileError(faults)
    return entries


def _parse_date(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError("date must be like 2026-11-03 or 2026-11-03T14:00:00Z") from None
