"""Bundles: an attestation and selected records, which a lender verifies offline."""

import re
from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec import Raw, Struct

from counterfoil.audit import merkle, record
from counterfoil.audit import receipt as receipts
from counterfoil.audit.checkpoint import Checkpoint
from counterfoil.audit.note import VerificationError
from counterfoil.audit.receipt import Receipt
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Event, RecordedEvent, Time
from counterfoil.domain.money import Unit
from counterfoil.features.attestations.audit.revenue_tree import Disclosure, Leaf, read_leaf
from counterfoil.features.attestations.domain.attestation import (
    Attestation,
    AttestationMade,
    AttestationRevoked,
    AttestationSuperseded,
)
from counterfoil.features.attestations.domain.revenue import compute_totals

_CATALOG = Catalog([AttestationMade, AttestationRevoked, AttestationSuperseded], [Attestation])
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_is_amount = re.compile(r"[1-9][0-9]{0,37}").fullmatch


class Bundle(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    attestation: Receipt
    records: list[Disclosure]
    ending: Receipt | None = None
    """The receipt of the record that revoked or superseded the attestation."""


class VerifiedBundle(Struct, frozen=True):
    """The result of verifying a bundle."""

    attestation: Attestation
    name: str | None
    checkpoint: Checkpoint
    records: list[Leaf]
    as_of: Time
    """The time of the bundle's latest record. Its checkpoint may be later, but proves no more,
    because the business can omit `ending`.
    """

    @property
    def complete(self) -> bool:
        """Whether every record is disclosed, so that the totals have been checked."""
        return len(self.records) == self.attestation.count

    def list_caveats(self, *, is_offline: bool = True) -> list[str]:
        """List what the bundle does not prove. `is_offline` is False if the ledger was queried."""
        attestation = self.attestation
        caveats = [
            "The figures came from the business's wallets in the ledger. That does not show who"
            " paid, or why."
            if attestation.source == "ledger"
            else "The figures were supplied by the business. Nobody has checked that they are true."
        ]
        if not self.complete:
            caveats.append("Not every record is disclosed, so the totals were not added up again.")
        if attestation.created_at < attestation.ends_at:
            caveats.append("It was made before the period had ended.")
        if is_offline and attestation.standing == "LIVE":
            caveats.append(
                "It may have been revoked or superseded since it was attested."
                " Only the ledger's /verify page can tell."
            )
        if self.name:
            caveats.append("The business chose its own name.")
        return caveats


def verify_bundle(document: bytes, keys: Sequence[str]) -> VerifiedBundle:
    """Verify a bundle, alone or in the API's envelope, or raise `VerificationError`."""
    try:
        fields = msgspec.json.decode(document, type=dict[str, Raw])
        bundle = msgspec.json.decode(fields.get("data", document), type=Bundle)
    except _DECODE_ERRORS as error:
        raise VerificationError(f"the bundle is malformed: {error}") from None
    recorded_event, checkpoint = _verify_and_decode_receipt(bundle.attestation, keys)
    if not isinstance(recorded_event.event, AttestationMade):
        raise VerificationError(
            f"the bundle's record is a {recorded_event.event.topic}, not an attestation"
        )
    attestation = recorded_event.event.evolve(None, recorded_event)
    if bundle.ending:
        recorded_event, _ = _verify_and_decode_receipt(bundle.ending, keys)
        attestation = _apply_ending(attestation, recorded_event)
    name = (bundle.attestation.decode_private_fields() or {}).get("name")
    return VerifiedBundle(
        attestation,
        name,
        checkpoint,
        _verify_disclosures(attestation, bundle.records),
        recorded_event.at,
    )


def _verify_and_decode_receipt(
    receipt: Receipt, keys: Sequence[str]
) -> tuple[RecordedEvent[Event], Checkpoint]:
    parsed_record, checkpoint = receipts.verify_receipt(receipt, keys)
    try:
        return record.decode_record(parsed_record, None, _CATALOG), checkpoint
    except _DECODE_ERRORS as error:
        raise VerificationError(
            f"record {parsed_record.position} cannot be read: {error}"
        ) from None


def _apply_ending(attestation: Attestation, ending: RecordedEvent[Event]) -> Attestation:
    """Return the state of `attestation` after the revoking or superseding event `ending`."""
    if ending.stream == attestation.id and ending.version > 1:
        try:
            next_state = ending.evolve_state(attestation)
        except ConflictError as error:
            raise VerificationError(str(error)) from None
        if isinstance(next_state, Attestation):
            return next_state
    raise VerificationError("the bundle's ending does not end this attestation")


def _verify_disclosures(attestation: Attestation, disclosures: Sequence[Disclosure]) -> list[Leaf]:
    """Verify `disclosures` against the root and totals of `attestation`; return the leaves."""
    root = bytes.fromhex(attestation.root)
    hashes = {
        disclosure.index: record.hash_record(disclosure.leaf.encode()) for disclosure in disclosures
    }
    if len(hashes) < len(disclosures):
        raise VerificationError("a record is disclosed twice")
    is_complete = len(hashes) == attestation.count and all(
        0 <= index < attestation.count for index in hashes
    )
    for disclosure in disclosures:
        if is_complete and not disclosure.proof:
            continue
        if not disclosure.proof:
            raise VerificationError(
                f"the records have no proofs, and are not the {attestation.count:,} that were"
                " attested: one has been added or dropped"
            )
        if not merkle.verify_inclusion(
            root, attestation.count, disclosure.index, hashes[disclosure.index], disclosure.proof
        ):
            raise VerificationError(
                f"the record at index {disclosure.index} was not attested:"
                " it or its proof is altered"
            )
    if (
        is_complete
        and merkle.compute_root([hashes[index] for index in range(attestation.count)]) != root
    ):
        raise VerificationError("the records do not make the attested root: one has been altered")
    leaves = _parse_leaves(attestation, disclosures)
    units = {total.currency: Unit(total.currency, total.decimals) for total in attestation.totals}
    if any(leaf.currency not in units for leaf in leaves) or (
        is_complete and compute_totals(leaves, units) != attestation.totals
    ):
        raise VerificationError("the records do not add up to the attested totals")
    return leaves


def _parse_leaves(attestation: Attestation, disclosures: Sequence[Disclosure]) -> list[Leaf]:
    """Parse and validate the leaves. The server also does, but the verifier does not trust it."""
    start, end = (
        datetime.fromisoformat(attestation.starts_at),
        datetime.fromisoformat(attestation.ends_at),
    )
    leaves: dict[str, Leaf] = {}
    for disclosure in disclosures:
        try:
            leaf = read_leaf(disclosure.leaf)
            is_in_period = start <= datetime.fromisoformat(leaf.date) < end
        except (*_DECODE_ERRORS, ValueError, TypeError) as error:
            raise VerificationError(
                f"the record at index {disclosure.index} is malformed: {error}"
            ) from None
        if not _is_amount(leaf.amount):
            raise VerificationError(f"the record at index {disclosure.index} has no valid amount")
        if not is_in_period:
            raise VerificationError(f"the record at index {disclosure.index} is outside the period")
        if leaves.setdefault(leaf.id, leaf) is not leaf:
            raise VerificationError(f"the record at index {disclosure.index} has the id of another")
    return list(leaves.values())
