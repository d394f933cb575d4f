"""Verification results for receipts, as text for the CLI and the public page."""

from typing import Any

from counterfoil.audit.checkpoint import Checkpoint
from counterfoil.audit.record import Record

NO_PRIVATE_PART = "Its private part is not in this receipt."


def describe_verified_receipt(record: Record[Any], checkpoint: Checkpoint) -> str:
    return (
        f"Proved: record {record.position:,} of the {checkpoint.size:,}"
        f" that {checkpoint.origin} has signed."
    )
