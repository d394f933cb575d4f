"""Tampering with an export or the database, and how verification reports it."""

import json
from types import SimpleNamespace

import psycopg
import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from counterfoil.audit import export, record
from counterfoil.audit.checkpoint import verify_checkpoint
from counterfoil.audit.note import format_verifier_key
from counterfoil.audit.record import LogIntegrityError
from counterfoil.audit.verify import verify_log
from counterfoil.cli.main import main
from counterfoil.domain.ledger import LEDGER_ID
from tests.support.catalogs import CATALOG
from tests.support.harness import get_response_data, make_unique_name

FORGED_STREAM = "00000000-0000-0000-0000-00000000beef"


@pytest.fixture(scope="module")
def exported(new_module_ledger):
    """A stopped demo ledger, exported after Alice pays Bob 100 and again after 3 more payments."""
    ledger = new_module_ledger().start("--demo", workers=1)
    alice = ledger.login("alice@example.com")
    payment = get_response_data(alice.transfer(None, "bob@example.com", 100, description="Rent"))
    ledger.cli("audit", "export", "earlier")
    for _ in range(3):
        get_response_data(alice.transfer(None, "bob@example.com", 1))
    alice.all("/transactions/history")
    ledger.cli("audit", "export", "later")
    ledger.stop()
    later_export = export.Export(ledger.folder / "later")
    return SimpleNamespace(
        ledger=ledger,
        payment=payment,
        position=payment["position"],
        key=ledger.cli("audit", "key").stdout.strip(),
        lines=[line for page in later_export.iterate_pages() for line in page],
        note=later_export.note,
    )


def run_verify(*arguments, env=None):
    """Run `audit verify --json` with `arguments`, check its exit code, and return the report."""
    result = CliRunner().invoke(main, ["audit", "verify", "--json", *map(str, arguments)], env=env)
    report = json.loads(result.stdout)
    assert result.exit_code == (0 if report["ok"] else 1)
    return report


def rebuild_chain(lines):
    """Return `lines` with consecutive positions and recomputed `prev` hashes."""
    result, prev = [], record.NO_HASH
    for position, line in enumerate(lines, 1):
        fields = json.loads(line) | {"position": position, "prev": prev.hex()}
        result.append(json.dumps(fields, separators=(",", ":")).encode())
        prev = record.hash_record(result[-1])
    return result


def edit_record(lines, position, *changes):
    """Return `lines` with each `(old, new)` of `changes` applied to the record at `position`."""
    line = lines[position - 1]
    for old, new in changes:
        assert old in line
        line = line.replace(old, new)
    return [*lines[: position - 1], line, *lines[position:]]


def halve_payment(lines, position):
    return edit_record(lines, position, (b'"-10200"', b'"-5200"'), (b'"10000"', b'"5000"'))


def append_forged_record(lines, _):
    stream = json.loads(lines[-1])["stream"].encode()
    return rebuild_chain([*lines, lines[-1].replace(stream, FORGED_STREAM.encode())])


def overdraw_sender(lines, position):
    return rebuild_chain(
        edit_record(lines, position, (b'"-10200"', b'"-910200"'), (b'"10000"', b'"910000"'))
    )


# Each value: tampering function, error offset from Alice's first payment, expected reason.
ATTACKS = {
    "edited amount": (halve_payment, 0, "its hash is not the one that the chain holds"),
    "deleted record": (
        lambda lines, position: lines[: position - 1] + lines[position:],
        0,
        "at this position",
    ),
    "inserted record": (
        lambda lines, position: lines[:position] + lines[position - 1 :],
        1,
        "at this position",
    ),
    "reordered records": (
        lambda lines, position: [
            *lines[: position - 1],
            lines[position],
            lines[position - 1],
            *lines[position + 1 :],
        ],
        0,
        "at this position",
    ),
    "cut-off tail": (lambda lines, position: lines[: position + 1], 2, "it is missing"),
    "full rewrite": (
        lambda lines, position: rebuild_chain(halve_payment(lines, position)),
        3,
        "has been rewritten",
    ),
    "money from nothing": (
        lambda lines, position: rebuild_chain(
            edit_record(lines, position, (b'"10000"', b'"90000"'))
        ),
        0,
        "the credits exceed the debits by 800.00 USD",
    ),
    "overdraft": (overdraw_sender, 0, "is 8102.00 USD short"),
    "skipped version": (
        lambda lines, position: rebuild_chain(
            edit_record(lines, position, (b'"version":1', b'"version":2'))
        ),
        0,
        "its stream version is 2, expected 1",
    ),
    "appended record": (append_forged_record, 4, "does not cover it|the server did not write it"),
}


def assert_failure(report, position, reasons):
    """Assert that `report` fails at `position` with one of the `|`-separated `reasons`."""
    assert (report["ok"], report["position"]) == (False, position), report
    assert any(reason in report["reason"] for reason in reasons.split("|")), report


def test_unmodified_ledger_verifies_and_reports_what_was_checked(exported):
    directory = exported.ledger.folder
    since_option = "--since", directory / "earlier" / "checkpoint"

    offline_report = run_verify(directory / "later", "--key", exported.key, *since_option)
    live_output = exported.ledger.cli("audit", "verify").stdout

    assert (offline_report["position"], offline_report["since"]) == (
        exported.position + 3,
        exported.position,
    )
    assert f"Verified up to record {exported.position + 3}" in live_output
    assert "snapshots, balances, history" in live_output
    assert b"Rent" not in b"".join(exported.lines)


@pytest.mark.parametrize("attack", ATTACKS)
def test_tampered_export_is_detected(exported, tmp_path, attack):
    tamper, offset, reason = ATTACKS[attack]
    export.write_export(tmp_path, [tamper(exported.lines, exported.position)], exported.note)

    assert_failure(run_verify(tmp_path, "--key", exported.key), exported.position + offset, reason)


def test_duplicated_transfer_is_detected(exported, tmp_path):
    export.write_export(
        tmp_path, [rebuild_chain([*exported.lines, exported.lines[-1]])], exported.note
    )

    report = run_verify(tmp_path, "--key", exported.key)

    assert_failure(
        report, exported.position + 4, f"had already begun at record {exported.position + 3}"
    )


def append_events(lines, *events):
    """Return `lines` plus each `(stream, topic, data)` of `events`, at its next version."""
    records = [json.loads(line) for line in lines]
    for stream, topic, fields in events:
        version = 1 + sum(existing["stream"] == stream for existing in records)
        overrides = {"stream": stream, "version": version, "topic": topic, "data": fields}
        records.append(records[-1] | overrides)
    return rebuild_chain(map(json.dumps, records))


def test_events_that_violate_a_domain_rule_fail_verification(exported):
    alice, transfer_data = (
        exported.payment["entries"][0]["walletId"],
        json.loads(exported.lines[-1])["data"],
    )
    wallet_data = {"name": "again", "asset": "USD", "type": "LIABILITY", "overdraft": None}
    negative_hold = {"wallet": alice, "asset": "USD", "amount": "-100000000"}
    close_event = LEDGER_ID, "ledger.period_closed", {"through": "2020-12-31T23:59:59.999999Z"}
    backdated_data = transfer_data | {"effectiveAt": "2020-06-01T00:00:00.000000Z"}
    refund_event = (
        FORGED_STREAM,
        "refund.made",
        {"original": alice, "amount": "1", "complete": True},
    )

    for events, reason in [
        ([(alice, "wallet.opened", wallet_data)], "wallet.opened cannot continue the stream"),
        (
            [(alice, "transfer.posted", transfer_data)],
            "transfer.posted cannot continue the stream",
        ),
        ([(FORGED_STREAM, "hold.placed", negative_hold)], "cannot be negative"),
        ([close_event, (FORGED_STREAM, "transfer.posted", backdated_data)], "the books are closed"),
        ([close_event, close_event], "cannot reopen"),
        ([refund_event, refund_event], "already been reversed"),
    ]:
        lines = append_events(exported.lines, *events)
        with pytest.raises(LogIntegrityError, match=f"record {len(lines)}: .*{reason}"):
            verify_log(lambda lines=lines: [lines], [], catalog=CATALOG)


def test_missing_or_invalid_file_is_reported(exported, tmp_path):
    later_directory = exported.ledger.folder / "later"

    assert_failure(run_verify(tmp_path, "--key", exported.key), None, "has no file `checkpoint`")
    report = run_verify(
        later_directory, "--key", exported.key, "--since", later_directory / "events.jsonl"
    )
    assert_failure(report, None, "--since: the checkpoint is unsigned")


def test_empty_export_is_detected(exported, tmp_path):
    export.write_export(tmp_path, [], exported.note)

    assert_failure(run_verify(tmp_path, "--key", exported.key), 1, "the log is empty")


def test_a_checkpoint_must_be_signed_by_the_auditors_key(exported, tmp_path):
    other_key = format_verifier_key(
        exported.key.split("+")[0], Ed25519PrivateKey.generate().public_key()
    )
    export.write_export(tmp_path, [exported.lines], exported.note.split("\n\n")[0] + "\n")

    assert_failure(run_verify(exported.ledger.folder / "later", "--key", other_key), None, "key")
    assert_failure(run_verify(tmp_path, "--key", exported.key), None, "sign")


def test_rollback_is_detected_with_a_saved_checkpoint(exported):
    earlier_directory, saved_checkpoint = (
        exported.ledger.folder / "earlier",
        exported.ledger.folder / "later" / "checkpoint",
    )

    assert run_verify(earlier_directory, "--key", exported.key)["ok"]
    assert_failure(
        run_verify(earlier_directory, "--key", exported.key, "--since", saved_checkpoint),
        exported.position + 1,
        "missing",
    )


@given(data=st.data())
def test_any_changed_log_byte_is_detected(exported, data):
    log = bytearray(b"\n".join(exported.lines))
    log[data.draw(st.integers(0, len(log) - 1))] ^= data.draw(st.integers(1, 255))

    with pytest.raises(LogIntegrityError):
        verify_log(
            lambda: [bytes(log).split(b"\n")],
            [verify_checkpoint(exported.note, [exported.key])],
            catalog=CATALOG,
        )


@pytest.fixture
def ledger_copy(exported, servers):
    """The stopped ledger, on a copy of its database."""
    ledger, database_name = exported.ledger, make_unique_name("copy_")
    original_url = ledger.env["DATABASE_URL"]
    with psycopg.connect(servers.database_url, autocommit=True) as connection:
        connection.execute(
            f"CREATE DATABASE {database_name} TEMPLATE {conninfo_to_dict(original_url)['dbname']}"
        )
    ledger.env["DATABASE_URL"] = make_conninfo(original_url, dbname=database_name)
    yield ledger
    ledger.env["DATABASE_URL"] = original_url


def replace_stored_events(ledger, lines):
    ledger.sql(
        "DELETE FROM counterfoil_events; ALTER TABLE counterfoil_events"
        " DROP CONSTRAINT counterfoil_events_originator_id_originator_version_key"
    )
    records = [json.loads(line) for line in lines]
    columns = [[fields[name] for fields in records] for name in ("version", "stream", "topic")]
    ledger.sql(
        "INSERT INTO counterfoil_events SELECT generate_series(1, %s::int),"
        " unnest(%s::int[]), unnest(%s::uuid[]), unnest(%s::text[]), unnest(%s::bytea[])",
        [len(lines), *columns, lines],
    )


@pytest.mark.parametrize("attack", ATTACKS)
def test_tampered_database_is_detected(exported, ledger_copy, attack):
    tamper, offset, reason = ATTACKS[attack]
    replace_stored_events(ledger_copy, tamper(exported.lines, exported.position))

    assert_failure(run_verify(env=ledger_copy.env), exported.position + offset, reason)


def test_a_database_that_was_emptied_does_not_verify(ledger_copy):
    ledger_copy.sql("DELETE FROM counterfoil_events")

    assert "there is no ledger" in ledger_copy.cli("audit", "verify", status=1).stderr


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        (
            "UPDATE counterfoil_snapshots SET state = replace(state, '88900', '99900')",
            "the snapshot of '{alice}' is missing, or is not what the log makes it",
        ),
        ("DELETE FROM counterfoil_snapshots WHERE key = '{alice}'", "'{alice}' is missing"),
        (
            "UPDATE counterfoil_balances_v2.balances SET credits = 1 WHERE id = '{alice}'",
            'its table balances holds the row {{"id":"{alice}"',
        ),
        ("DELETE FROM counterfoil_history_v2.entries WHERE position = {at}", "entries lacks"),
        ("UPDATE counterfoil_private_parts SET part = '{{}}' WHERE position = {at}", "private"),
        ("UPDATE counterfoil_events SET topic = 'x' WHERE notification_id = {at}", "columns"),
        ("UPDATE counterfoil_log_head SET mac = 'forged'", "where the server last committed"),
        ("DELETE FROM counterfoil_log_head", "the head, which says where"),
        (f"UPDATE counterfoil_snapshots SET state = 'x' WHERE key = '{LEDGER_ID}'", "damaged"),
        ("UPDATE counterfoil_tree SET hash = sha256('x') WHERE index = 1", "from record 17"),
        ("DELETE FROM counterfoil_tree", "the stored tree is not what the log makes it"),
        ("UPDATE counterfoil_tracking SET notification_id = 999", "past the log's end"),
        ("ALTER TABLE counterfoil_balances_v2.balances ADD extra int", "cannot be compared"),
    ],
)
def test_tampered_auxiliary_tables_are_detected(exported, ledger_copy, statement, reason):
    placeholders = {"alice": exported.payment["entries"][0]["walletId"], "at": exported.position}
    ledger_copy.sql(statement.format(**placeholders))

    assert reason.format(**placeholders) in run_verify(env=ledger_copy.env)["reason"]


def test_verification_with_a_key_fails_without_a_checkpoint(exported, ledger_copy):
    ledger_copy.sql("DELETE FROM counterfoil_checkpoint")

    assert_failure(
        run_verify("--key", exported.key, env=ledger_copy.env), None, "holds no checkpoint"
    )


def test_rejected_origin_creates_no_key_file(exported):
    origin = exported.key.split("+")[0]

    exported.ledger.cli("audit", "new-origin", "--origin", origin, status=1)

    assert not list((exported.ledger.folder / "data").glob("signing-secret-*"))
