"""The Merkle tree of revenue records, and offline verification of bundles."""

import json
from datetime import datetime
from decimal import Decimal
from hashlib import sha256

import msgspec
import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from counterfoil.audit import merkle, record
from counterfoil.audit.checkpoint import Checkpoint
from counterfoil.audit.note import VerificationError, format_verifier_key
from counterfoil.audit.receipt import Receipt
from counterfoil.domain.errors import BadFileError
from counterfoil.domain.model import OPERATOR, RecordedEvent
from counterfoil.domain.money import Unit
from counterfoil.domain.time import LATEST
from counterfoil.features.attestations.audit.bundle import Bundle, verify_bundle
from counterfoil.features.attestations.audit.revenue_tree import (
    build_revenue_tree,
    disclose_all_records,
    disclose_records,
)
from counterfoil.features.attestations.cli import attestation
from counterfoil.features.attestations.domain.attestation import AttestationMade, Total
from counterfoil.features.attestations.domain.calendar import get_period_bounds
from counterfoil.features.attestations.domain.revenue import (
    Entry,
    Revenue,
    compute_totals,
    normalise_entries,
)

SIGNER = Ed25519PrivateKey.from_private_bytes(bytes(32))
KEYS = [format_verifier_key("example", SIGNER.public_key())]
UNITS = {"USD": Unit("USD", 2), "JPY": Unit("JPY", 0)}


def build_sale(index, amount="100", date="2026-11-02T00:00:00+00:00"):
    return Revenue(f"r{index}", date, "refund" if index % 3 == 2 else "payment", "USD", amount)


def build_tree(records):
    return build_revenue_tree(records, lambda content: sha256(b"secret" + content).digest())


def build_bundle(records, disclosed_ids=None, **overrides):
    """Build a signed bundle. `overrides` falsifies attested fields, as a dishonest server could."""
    crown, chunks = build_tree(records)
    event = AttestationMade(
        OPERATOR,
        OPERATOR,
        "2026-11",
        "UTC",
        *get_period_bounds("2026-11", "UTC"),
        "supplied",
        crown.root.hex(),
        len(records),
        compute_totals(records, UNITS),
        1,
    )
    recorded_event = RecordedEvent(
        1, OPERATOR, 1, LATEST, OPERATOR, replace(event, **overrides), {"name": "Shop"}
    )
    line, private_part = record.encode_record(recorded_event, record.NO_HASH, False)
    note = Checkpoint("example", 1, record.hash_record(line)).sign_note(SIGNER)
    receipt = Receipt(
        record=line.decode(), private=private_part.decode(), proof=[], checkpoint=note
    )
    if disclosed_ids is None:
        disclosures = disclose_all_records(chunks)
    else:
        required_chunks = {n: chunks[n] for n in map(crown.find_chunk_index, disclosed_ids)}
        disclosures = disclose_records(crown, required_chunks, set(disclosed_ids)).values()
    return json.loads(msgspec.json.encode(Bundle(receipt, list(disclosures))))


def verify_document(document):
    return verify_bundle(json.dumps(document).encode(), KEYS)


def test_offline_result_states_its_as_of_time(tmp_path):
    (path := tmp_path / "bundle.json").write_text(json.dumps(build_bundle([build_sale(0)])))
    arguments = ["verify", str(path), "--key", KEYS[0]]
    text = CliRunner().invoke(attestation, arguments).stdout
    assert f"This holds as of {LATEST}" in text
    assert "may have been revoked or superseded since" in text
    report = json.loads(CliRunner().invoke(attestation, [*arguments, "--json"]).stdout)
    assert (report["ok"], report["asOf"]) == (True, LATEST)


@pytest.mark.parametrize("record_count", [0, 1, 2, 255, 256, 257, 768, 1300])
def test_chunks_form_one_rfc_6962_tree_that_includes_every_record(record_count):
    records = [build_sale(n) for n in range(record_count)]
    crown, chunks = build_tree(records)
    hashes = [sha256(b"\0" + item.leaf.encode()).digest() for item in disclose_all_records(chunks)]
    assert crown.root == merkle.compute_root(hashes)
    ids = [item.id for item in records]
    for disclosed_ids in None, ids:
        result = verify_document(build_bundle(records, disclosed_ids))
        assert result.complete
        assert sorted(leaf.id for leaf in result.records) == sorted(ids)
    for record_id in ids[::50]:
        assert [
            leaf.id for leaf in verify_document(build_bundle(records, [record_id])).records
        ] == [record_id]


@settings(max_examples=50)
@given(st.lists(st.integers(1, 10**37), min_size=1, max_size=12), st.randoms(), st.data())
def test_any_change_except_reordering_changes_every_hash(amounts, random, data):
    records = [build_sale(n, str(amount)) for n, amount in enumerate(amounts)]
    crown, chunks = build_tree(records)
    assert build_tree(random.sample(records, len(records))) == (crown, chunks)
    first_record, *rest = random.sample(records, len(records))
    changes = {
        "id": "x",
        "date": "2026-11-03",
        "currency": "JPY",
        "amount": first_record.amount + "0",
    }
    changes["type"] = "payment" if first_record.type == "refund" else "refund"
    variants = [rest, [*records, build_sale(99)]]
    variants += [[replace(first_record, **{name: value}), *rest] for name, value in changes.items()]
    other_crown, other_chunks = build_tree(data.draw(st.sampled_from(variants)))
    assert other_crown.root != crown.root
    assert not set(chunks[0].split(b"\n")) & set(b"".join(other_chunks).split(b"\n"))


def replace_in_field(document, field, old, new):
    assert old in document[field]
    document[field] = document[field].replace(old, new)


@pytest.mark.parametrize(
    ("disclosed_ids", "alter", "reason"),
    [
        (
            None,
            lambda b: replace_in_field(b["records"][0], "leaf", '"100"', '"900"'),
            "attested root",
        ),
        (None, lambda b: b["records"].pop(), "added or dropped"),
        (None, lambda b: b["records"].append(b["records"][0] | {"index": 5}), "added or dropped"),
        (None, lambda b: b["records"].append(b["records"][0]), "twice"),
        (None, lambda b: b["records"][0].update(index=-1), "added or dropped"),
        (
            ["r1"],
            lambda b: replace_in_field(b["records"][0], "leaf", '"100"', '"900"'),
            "not attested",
        ),
        (["r1"], lambda b: b["records"][0].update(index=b["records"][0]["index"] ^ 1), "not att"),
        (["r1"], lambda b: b["records"][0]["proof"].append("A" * 43 + "="), "not attested"),
        (
            [],
            lambda b: replace_in_field(b["attestation"], "record", '"400"', '"900"'),
            "signed log",
        ),
        (
            [],
            lambda b: replace_in_field(b["attestation"], "record", "supplied", "ledger"),
            "signed log",
        ),
        (
            [],
            lambda b: replace_in_field(b["attestation"], "private", "Shop", "Bank"),
            "private part",
        ),
        (
            [],
            lambda b: replace_in_field(b["attestation"], "checkpoint", "\n1\n", "\n2\n"),
            "altered since",
        ),
        ([], lambda b: b.update(ending=b["attestation"]), "does not end"),
        ([], lambda b: b.update(totals=[]), "malformed"),
    ],
)
def test_an_altered_bundle_fails_with_the_reason(disclosed_ids, alter, reason):
    document = build_bundle([build_sale(n) for n in range(5)], disclosed_ids)
    assert verify_document(document).name == "Shop"
    alter(document)
    with pytest.raises(VerificationError, match=reason):
        verify_document(document)


def test_signed_bundle_with_wrong_totals_or_dates_fails():
    with pytest.raises(VerificationError, match="totals"):
        verify_document(build_bundle([build_sale(0)], totals=(Total("USD", 2, "101", "0"),)))
    with pytest.raises(VerificationError, match="outside the period"):
        verify_document(build_bundle([build_sale(0, date="2026-12-01T00:00:00+00:00")]))
    with pytest.raises(VerificationError, match="amount"):
        verify_document(build_bundle([build_sale(2, amount="-5")]))


def test_records_use_the_business_timezone_and_errors_name_the_row():
    def normalise_rows(*rows):
        entries = [
            Entry(row, name, datetime.fromisoformat(date), "payment", currency, Decimal(amount))
            for row, (name, date, amount, currency) in enumerate(rows, 1)
        ]
        return normalise_entries(entries, UNITS, "2026-11", "America/New_York", LATEST)

    valid_rows = ("a", "2026-11-01", "1.5", "USD"), ("b", "2026-12-01T04:59:59Z", "3", "JPY")
    assert [(revenue.date, revenue.amount) for revenue in normalise_rows(*valid_rows)] == [
        ("2026-11-01T00:00:00-04:00", "150"),
        ("2026-11-30T23:59:59-05:00", "3"),
    ]
    invalid_rows = {
        "duplicate of row 1": valid_rows[0],
        "11-01T03:59:59+00:00 is outside": ("c", "2026-11-01T03:59:59Z", "1", "USD"),
        "12-01T00:00:00 is outside": ("d", "2026-12-01", "1", "USD"),
        "9999-12-31T23:00:00 is outside": ("e", "9999-12-31T23:00", "1", "USD"),
        "too precise": ("f", "2026-11-02", "1.5", "JPY"),
        "more than zero": ("g", "2026-11-02", "-1", "USD"),
        "currency": ("h", "2026-11-02", "1", "ZZZ"),
        "printable": ("a\nb", "2026-11-02", "1", "USD"),
    }
    with pytest.raises(BadFileError) as raised:
        normalise_rows(*valid_rows, *invalid_rows.values())
    for (row, expected_message), fault in zip(
        enumerate(invalid_rows, 3), raised.value.faults, strict=True
    ):
        assert fault.row == row
        assert expected_message in fault.message
