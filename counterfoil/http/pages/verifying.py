"""The public page that verifies a receipt or a feature's document, using the offline verifier."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw

from counterfoil.audit import receipt as receipts
from counterfoil.audit import record
from counterfoil.audit.note import VerificationError
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.ledger import LEDGER_ID, Ledger
from counterfoil.domain.model import Event, RecordedEvent
from counterfoil.domain.transfer import TransferPosted
from counterfoil.http.access import ANYONE
from counterfoil.http.decoding import MAX_COMMAS, check_comma_count
from counterfoil.http.pages.forms import MAX_FORM_BYTES
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.injection import Policies
from counterfoil.queries.documents import DocumentVerifier
from counterfoil.views import findings

pages = Pages()

_decode_fields = msgspec.json.Decoder(dict[str, Raw] | None).decode


@dataclass(frozen=True)
class UploadVerifier:
    snapshots: SnapshotRepository
    catalog: Catalog
    policies: Policies[DocumentVerifier]

    async def fetch_keys(self) -> Sequence[str]:
        """Return the ledger's public verifier keys."""
        ledger = await self.snapshots.find(Ledger, LEDGER_ID)
        assert ledger
        return ledger.verifier_keys

    async def verify_document(self, document: bytes) -> dict[str, Any]:
        """Return the template variables for `document`, or raise `VerificationError`."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            field_names = await asyncio.to_thread(_read_field_names, document)
            for policy in self.policies:
                if policy.identifying_field in field_names:
                    return await policy.verify_document(document, await self.fetch_keys())
            if "record" in field_names:
                return await self._verify_receipt(document)
        names = " nor ".join(["a receipt", *(policy.document_name for policy in self.policies)])
        negation = "neither" if self.policies else "not"
        raise VerificationError(f"this is {negation} {names}: choose the JSON file as it was given")

    async def _verify_receipt(self, document: bytes) -> dict[str, Any]:
        """Verify `document`, also against each policy, and return the template variables."""
        recorded_event, variables = await asyncio.to_thread(
            _verify_receipt_offline, document, await self.fetch_keys(), self.catalog
        )
        for policy in self.policies:
            variables |= await policy.check_receipt_event(recorded_event)
        if isinstance(transfer := recorded_event.event, TransferPosted):
            variables |= {"transfer": transfer, "entries": []}
            for posting in transfer.postings:
                amount = (await self.snapshots.fetch_unit(posting.asset)).to_major(
                    int(posting.amount)
                )
                variables["entries"].append((posting.wallet, amount, posting.asset))
        return variables


def _read_field_names(document: bytes) -> set[str]:
    """Return the top-level JSON field names of `document`, inside the API envelope if any."""
    check_comma_count(document, 2 * MAX_COMMAS)
    fields = _decode_fields(document) or {}
    return set(_decode_fields(fields.get("data", b"null")) or fields)


def _verify_receipt_offline(
    document: bytes, keys: Sequence[str], catalog: Catalog
) -> tuple[RecordedEvent[Event], dict[str, Any]]:
    """Verify a receipt against `keys`. Return its event and the template variables."""
    receipt = receipts.parse_receipt(document)
    verified_record, checkpoint = receipts.verify_receipt(receipt, keys)
    private = receipt.decode_private_fields()
    is_withheld = verified_record.private and private is None
    return record.decode_record(verified_record, None, catalog), {
        "verdict": findings.describe_verified_receipt(verified_record, checkpoint),
        "record": verified_record,
        "signed": msgspec.json.format(receipt.record),
        "private": {name: value for name, value in (private or {}).items() if name != "salt"},
        "withheld": findings.NO_PRIVATE_PART if is_withheld else None,
    }


async def _render_verify_page(
    context: PageContext, verifier: UploadVerifier, **result: object
) -> None:
    keys, limit_mib = await verifier.fetch_keys(), MAX_FORM_BYTES // 2**20
    await context.render("verifying/verify.html", keys=keys, limit_mib=limit_mib, **result)


@pages("GET /verify", ANYONE)
async def show_verify_form(context: PageContext, *, verifier: UploadVerifier) -> None:
    await _render_verify_page(context, verifier)


@pages("POST /verify", ANYONE, form_handler=show_verify_form)
async def verify_upload(context: PageContext, *, verifier: UploadVerifier) -> None:
    file = context.form.get_file("upload")
    try:
        result = await verifier.verify_document(file.content)
    except VerificationError as error:
        result = {"failure": str(error)}
    await _render_verify_page(context, verifier, name=file.name, **result)
