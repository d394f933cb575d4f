import logging
from threading import Event, Thread

import pytest
from msgspec.structs import replace

from counterfoil.audit import merkle, receipt, record
from counterfoil.audit.checkpoint import parse_checkpoint, verify_checkpoint
from counterfoil.audit.note import VerificationError
from counterfoil.audit.record import LogIntegrityError
from counterfoil.bootstrap import make_sync_container
from counterfoil.commands.ledger import RotateKey
from counterfoil.commands.principals.users import SetRegistration
from counterfoil.domain.errors import UnavailableError
from counterfoil.infra.background import leader_election
from counterfoil.infra.sealing import sealer, seals
from tests.support.direct import SECRET
from tests.support.harness import LedgerServer, make_unique_name, wait_until


@pytest.fixture
def new_host(direct, tmp_path):
    """A factory of `SyncContainer`s, each with a separate data directory."""

    def create(**overrides):
        settings = replace(
            direct.settings, data_dir=str(tmp_path / make_unique_name()), **overrides
        )
        return direct.enter_context(make_sync_container(settings))

    return create


@pytest.fixture
def host(new_host):
    return new_host()


def extend_log(direct, size, is_open=True):
    """Append events until the log has `size` records."""
    while direct.head() < size:
        direct.execute(SetRegistration(is_open))


def compute_merkle_root(direct):
    rows = direct.sql("SELECT state FROM counterfoil_events ORDER BY notification_id")
    return merkle.compute_root([record.hash_record(line) for (line,) in rows])


def delete_checkpoints(direct):
    direct.sql("DELETE FROM counterfoil_tree; DELETE FROM counterfoil_checkpoint")


def back_up_log(direct):
    """Return a function that restores the log to its current state."""
    name, size = make_unique_name("copy_"), direct.head()
    direct.sql(f"CREATE TABLE {name} AS TABLE counterfoil_snapshots")
    direct.sql(f"CREATE TABLE {name}_head AS TABLE counterfoil_log_head")

    def restore():
        direct.sql(
            "SET session_replication_role = replica;"
            f"DELETE FROM counterfoil_events WHERE notification_id > {size};"
            "TRUNCATE counterfoil_snapshots, counterfoil_log_head;"
            f"INSERT INTO counterfoil_snapshots TABLE {name};"
            f"INSERT INTO counterfoil_log_head TABLE {name}_head"
        )

    return restore


def corrupt_record(direct, position):
    direct.sql(
        "SET session_replication_role = replica; UPDATE counterfoil_events"
        f" SET state = state || ' ' WHERE notification_id = {position}"
    )


def test_tree_is_identical_when_extended_repaired_or_rebuilt(direct, host):
    keys = host.checkpoint_signer.replay_ledger().verifier_keys
    for size in (3, 16, 17, 35):
        extend_log(direct, size)
        note = host.checkpoint_signer.seal_head()
        signed = verify_checkpoint(note, keys)
        assert (signed.size, signed.root) == (size, compute_merkle_root(direct))
    assert (
        note
        == host.checkpoint_signer.fetch_latest_checkpoint()
        == host.checkpoint_signer.load_checkpoint()
    )
    stored = direct.sql("SELECT level, index FROM counterfoil_tree ORDER BY 1, 2")
    assert stored == [(4, 0), (4, 1), (5, 0)]

    direct.sql("UPDATE counterfoil_tree SET hash = sha256(hash)")
    assert host.checkpoint_signer.seal_head() == note
    delete_checkpoints(direct)
    assert host.checkpoint_signer.seal_head() == note
    for position in range(1, 36):
        issued_receipt = direct.run(direct.engine.proofs.fetch_receipt(position))
        assert receipt.verify_receipt(issued_receipt, keys)[0].position == position


def test_a_rolled_back_log_is_not_signed_even_once_it_has_grown_again(direct, host):
    restore = back_up_log(direct)
    extend_log(direct, 16)
    note = host.checkpoint_signer.seal_head()
    restore()
    with pytest.raises(LogIntegrityError, match="record 3: it is missing: 16 records were signed"):
        host.checkpoint_signer.seal_head()

    direct.engine = direct.new_engine()  # The old writer would detect the truncation.
    extend_log(direct, 20, is_open=False)
    with pytest.raises(LogIntegrityError, match="record 16: the log up to here is not the one"):
        host.checkpoint_signer.seal_head()
    delete_checkpoints(direct)
    with pytest.raises(LogIntegrityError, match="record 16: the log up to here is not the one"):
        host.checkpoint_signer.seal_head()
    assert (
        host.checkpoint_signer.fetch_latest_checkpoint(),
        host.checkpoint_signer.load_checkpoint(),
    ) == (None, note)


def test_edited_record_gets_no_signature_or_receipt(direct, host):
    note = host.checkpoint_signer.seal_head()
    extend_log(direct, 6)
    corrupt_record(direct, 4)
    with pytest.raises(LogIntegrityError, match="record 4"):
        host.checkpoint_signer.seal_head()
    assert host.checkpoint_signer.fetch_latest_checkpoint() == note
    corrupt_record(direct, 2)
    with pytest.raises(UnavailableError, match="record 2 cannot be proved"):
        direct.run(direct.engine.proofs.fetch_receipt(2))


def test_edit_of_a_signed_key_record_is_detected(direct, host):
    extend_log(direct, 35)
    host.checkpoint_signer.seal_head()
    corrupt_record(direct, 1)
    with pytest.raises(LogIntegrityError, match=r"record 1: .* has changed since it was signed"):
        host.checkpoint_signer.seal_head()


def test_validly_chained_record_inserted_by_sql_is_not_signed(direct, host):
    extend_log(direct, 3)
    last_record = direct.chain()[-1]
    recorded_event = replace(
        record.decode_record(last_record), position=4, version=last_record.version + 1
    )
    line, _ = record.encode_record(recorded_event, host.tail.fetch_head().hash, more=False)
    row = [4, recorded_event.version, recorded_event.stream, last_record.topic, line]
    direct.sql("INSERT INTO counterfoil_events VALUES (%s, %s, %s, %s, %s)", row)
    assert parse_checkpoint(host.checkpoint_signer.seal_head()).size == 3

    direct.sql("UPDATE counterfoil_log_head SET position = 4")
    with pytest.raises(LogIntegrityError, match="does not end where the server last committed"):
        host.checkpoint_signer.seal_head()


def test_only_a_host_with_the_rotated_key_signs(direct, host, new_host, monkeypatch):
    monkeypatch.setattr(seals, "WAIT_S", 0)
    host.checkpoint_signer.seal_head()
    old_receipt = direct.run(direct.engine.proofs.fetch_receipt(2))
    before = host.checkpoint_signer.replay_ledger()
    new_key = host.checkpoint_signer.safe.generate_key(before.origin)
    direct.execute(RotateKey(new_key))
    with pytest.raises(UnavailableError, match="does not have the current signing key"):
        new_host().checkpoint_signer.seal_head()

    note = host.checkpoint_signer.seal_head()
    assert verify_checkpoint(note, [new_key]).size == 3
    with pytest.raises(VerificationError, match="another key"):
        verify_checkpoint(note, before.verifier_keys)
    receipt.verify_receipt(old_receipt, host.checkpoint_signer.replay_ledger().verifier_keys)
    secret = host.checkpoint_signer.safe.get_key_path(new_key).read_text().strip()
    assert new_host(signing_secret=secret).checkpoint_signer.seal() == note


def test_an_operator_rotates_the_key_and_starts_a_new_origin_after_a_restore(direct, tmp_path):
    url = direct.settings.database_url
    operator = LedgerServer(tmp_path, DATABASE_URL=url, COUNTERFOIL_SECRET=SECRET)
    settings = replace(direct.settings, data_dir=operator.env["COUNTERFOIL_DATA_DIR"])
    host = direct.enter_context(make_sync_container(settings))
    first = host.checkpoint_signer.replay_ledger()
    restore = back_up_log(direct)
    rotated = operator.cli("audit", "rotate-key").stdout.strip()
    assert verify_checkpoint(host.checkpoint_signer.fetch_latest_checkpoint(), [rotated]).size == 3
    restore()
    delete_checkpoints(direct)
    with pytest.raises(LogIntegrityError, match="audit new-origin"):
        host.checkpoint_signer.seal_head()

    reused = operator.cli("audit", "new-origin", "--origin", first.origin, status=1)
    assert "has been used before" in reused.stderr
    new_key = operator.cli("audit", "new-origin", "--origin", "example.com/second").stdout.strip()
    signed = verify_checkpoint(host.checkpoint_signer.fetch_latest_checkpoint(), [new_key])
    assert (signed.origin, signed.size, signed.root) == (
        "example.com/second",
        3,
        compute_merkle_root(direct),
    )
    origin_event = record.decode_record(direct.chain()[-1]).event
    assert (origin_event.abandoned_origin, origin_event.abandoned_size) == (first.origin, 3)
    assert operator.cli("audit", "key", "--all").stdout.split() == [*first.verifier_keys, new_key]

    restore()  # Going back to the abandoned origin is one more rollback.
    delete_checkpoints(direct)
    with pytest.raises(LogIntegrityError, match="3 records were signed"):
        host.checkpoint_signer.seal_head()


def test_one_of_two_sealers_leads_until_it_lacks_the_key(direct, new_host, monkeypatch, caplog):
    monkeypatch.setattr(sealer, "INTERVAL_S", 0.02)
    monkeypatch.setattr(sealer, "RETRY_S", 0.02)
    caplog.set_level(logging.INFO)

    def start_sealer(host):
        thread = Thread(target=host.checkpoint_worker.run, args=[direct.settings.database_url])
        thread.start()
        direct.callback(thread.join)
        direct.callback(host.checkpoint_worker.stop)
        return host

    def is_head_signed_by(host):
        note = host.checkpoint_signer.load_checkpoint()
        return (
            note
            and note == host.checkpoint_signer.fetch_latest_checkpoint()
            and parse_checkpoint(note).size == direct.head()
        )

    first = start_sealer(new_host())
    wait_until(lambda: is_head_signed_by(first))
    second = start_sealer(new_host())
    extend_log(direct, 5)
    wait_until(lambda: is_head_signed_by(first))
    assert second.checkpoint_signer.load_checkpoint() is None

    restore = back_up_log(direct)
    direct.execute(
        RotateKey(
            second.checkpoint_signer.safe.generate_key(
                second.checkpoint_signer.replay_ledger().origin
            )
        )
    )
    assert parse_checkpoint(first.checkpoint_signer.seal_head()).size == 6
    wait_until(lambda: is_head_signed_by(second) and "not eligible as sealer" in caplog.text)

    restore()
    wait_until(lambda: "refusing to sign: record 6: it is missing" in caplog.text)


def test_sealer_holds_leadership_until_its_idle_timeout(direct, host, monkeypatch):
    monkeypatch.setattr(leader_election, "SILENCE_S", 0.5)
    monkeypatch.setattr(sealer, "INTERVAL_S", 0.02)
    thread = Thread(target=host.checkpoint_worker.run, args=[direct.settings.database_url])
    thread.start()
    direct.callback(thread.join)
    direct.callback(host.checkpoint_worker.stop)
    long_held_lock_query = """
    SELECT pid FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE locktype = 'advisory' AND datname = current_database()
        AND backend_start < now() - interval '0.8 seconds'
    """
    wait_until(lambda: direct.sql(long_held_lock_query))

    resume, head = Event(), host.tail.fetch_head()
    direct.callback(resume.set)
    monkeypatch.setattr(host.tail, "fetch_head", lambda: resume.wait() and head)
    wait_until(lambda: not direct.fetch_advisory_locks())
