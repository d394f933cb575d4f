"""`audit verify` on logs that the key's holder edited, rehashed and signed again."""

import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from counterfoil.audit import export, record
from counterfoil.audit.checkpoint import Checkpoint
from counterfoil.audit.merkle import Frontier
from counterfoil.audit.note import format_verifier_key
from counterfoil.commands.accounting.captures import CaptureHold
from counterfoil.commands.accounting.holds import IncreaseHold, PlaceHold
from tests.audit.test_tampering import (
    FORGED_STREAM,
    append_events,
    assert_failure,
    rebuild_chain,
    run_verify,
)
from tests.support.memory import MemoryLedger, make_movement


@pytest.fixture(scope="module")
def ledger():
    """Version 2 of `order` is posted, held, increased and captured. `positions` has each record."""
    ledger = MemoryLedger()
    limits = [{"window": "day", "maxDebits": "1000"}]
    ledger.store_chart({"pattern": "bank", "type": "ASSET"}, {"pattern": "{x}", "limits": limits})
    ledger.post(movements=[make_movement("200", ["bank"], [name]) for name in ("buyer", "other")])
    for floor in "0", "20":
        targets = [{"wallet": "fees", "share": "10%"}, {"wallet": "{seller}", "remainder": True}]
        ledger.store_template(
            "order",
            parameters={"seller": "segment", "amount": "amount"},
            movements=[make_movement("{amount}", ["buyer"], targets)],
            conditions=[{"wallet": "buyer", "field": "available", "gte": floor}],
        )
    order = {"template": "order", "parameters": {"seller": "seller", "amount": "50"}}
    ledger.post(**order)
    positions = {"order": len(ledger.lines)}
    placed = ledger.execute(PlaceHold, **order)[-1]
    ledger.execute(IncreaseHold, hold=placed.stream, terms={"amount": "10"})
    ledger.execute(CaptureHold, hold=placed.stream, terms={"amount": "50"})
    for offset, name in enumerate(["hold", "increase", "release", "capture"]):
        positions[name] = placed.position + offset
    ledger.positions = positions
    return ledger


def sign_and_verify(lines, output_directory):
    lines, key, tree = rebuild_chain(lines), Ed25519PrivateKey.generate(), Frontier()
    tree.extend([record.hash_record(line) for line in lines])
    note = Checkpoint("test", len(lines), tree.compute_root()).sign_note(key)
    export.write_export(output_directory, [lines], note)
    return run_verify(output_directory, "--key", format_verifier_key("test", key.public_key()))


def edit_event(ledger, position, replacements):
    """Return the log with `replacements` in one event, in which wallets are written as `<name>`."""
    fields = json.loads(ledger.lines[position - 1])
    text = json.dumps(fields["data"])
    for old, new in replacements.items():
        for name in "buyer", "seller", "other":
            wallet_id = ledger.find_wallet(name).id
            old, new = old.replace(f"<{name}>", wallet_id), new.replace(f"<{name}>", wallet_id)
        assert old in text
        text = text.replace(old, new)
    line = json.dumps(fields | {"data": json.loads(text)})
    return [*ledger.lines[: position - 1], line, *ledger.lines[position:]]


def test_an_unchanged_log_verifies_under_a_new_signature(ledger, tmp_path):
    assert sign_and_verify(ledger.lines, tmp_path)["ok"]


MISMATCH = "are not those of template order, version 2"
OTHER_SPLIT = {'"500"': '"600"', '"4500"': '"4400"'}
OLD_VERSION = {'"version": 2': '"version": 1'}
OVERDRAFT = '"overdrafts": {"<buyer>": null}, '
FORGERIES = {
    "split": ("order", OTHER_SPLIT, MISMATCH),
    "payee": ("order", {"<seller>": "<other>"}, MISMATCH),
    "version": ("order", OLD_VERSION, "version 1 of template order does not apply"),
    "amount parameter": ("order", {'"50"': '"60"'}, MISMATCH),
    "segment parameter": ("order", {': "seller"': ': "other"'}, MISMATCH),
    "colon in a parameter": ("order", {': "seller"': ': "a:b"'}, "must be one segment"),
    "overdraft": ("order", {'"kind"': f'{OVERDRAFT}"kind"'}, MISMATCH),
    "false condition": (
        "order",
        {'"50"': '"190"', '"-5000"': '"-19000"', '"500"': '"1900"', '"4500"': '"17100"'},
        "available of wallet buyer would be 10.00",
    ),
    "hold version": ("hold", OLD_VERSION, "version 1 of template order does not apply"),
    "hold source": ("hold", {"<buyer>": "<other>"}, MISMATCH),
    "hold overdraft": ("hold", {'"asset"': f'{OVERDRAFT}"asset"'}, MISMATCH),
    "hold condition": ("hold", {'"50"': '"140"', '"5000"': '"14000"'}, "would be 10.00"),
    "increase amount": ("increase", {'"1000"': '"2000"'}, MISMATCH),
    "increase version": ("increase", OLD_VERSION, "cannot change the template or its version"),
    "negative capture": ("release", {'"5000"': '"-5000"'}, "cannot be negative"),
    "capture split": ("capture", OTHER_SPLIT, MISMATCH),
    "capture version": ("capture", OLD_VERSION, "version 1 of template order does not apply"),
    "capture condition": (
        "capture",
        {'"50.00"': '"140"', '"-5000"': '"-14000"', '"500"': '"1400"', '"4500"': '"12600"'},
        "available of wallet buyer would be 10.00",
    ),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_record_that_deviates_from_its_template_is_rejected(ledger, tmp_path, forgery):
    record_name, replacements, reason = FORGERIES[forgery]
    position = ledger.positions[record_name]

    report = sign_and_verify(edit_event(ledger, position, replacements), tmp_path)

    assert_failure(report, position, reason)


def test_captured_funds_cannot_be_held_again_before_they_are_spent(ledger, tmp_path):
    funds = {"wallet": ledger.find_wallet("other").id, "amount": "20000"}
    lines = append_events(
        ledger.lines,
        (FORGED_STREAM, "hold.placed", funds | {"asset": "EUR"}),
        (FORGED_STREAM, "hold.released", funds | {"status": "CAPTURED", "captured": "20000"}),
        (FORGED_STREAM.replace("beef", "feed"), "hold.placed", funds | {"asset": "EUR"}),
    )

    assert_failure(sign_and_verify(lines, tmp_path), len(lines), "is 200.00 EUR short")
