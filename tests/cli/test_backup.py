"""Tests backups taken under load, and restoring from them."""

import shutil
from types import SimpleNamespace

import pytest

from counterfoil.domain.errors import ConflictError
from counterfoil.infra.backup import check, manifest
from counterfoil.infra.backup.restore import restore_from_backup
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.settings import Settings
from counterfoil.infra.store import migrate
from tests.support.catalogs import CATALOG
from tests.support.harness import ROOT_PASSWORD, get_response_data
from tests.support.load import run_deposit_load

SECRET = "the secret that is kept beside the backup"
TEXT = '👩🏽‍💻 שלום \u202eبيت\u202c a\u2028b\u2029cd \\ \\n \\N \\. \\\\x00 "e\u0301" end'
MULTILINE_TEXT = TEXT + "\r\n\t."
LOG_QUERY = "SELECT * FROM counterfoil_events WHERE notification_id <= %s ORDER BY notification_id"
TABLES_QUERY = "SELECT tablename FROM pg_tables WHERE tablename ^@ 'counterfoil_'"


def post_payment(service, bank, wallet):
    text_fields = {"description": MULTILINE_TEXT, "reference": TEXT, "metadata": {TEXT: TEXT}}
    return service.journal((bank, "-7.00"), (wallet, "7.00"), key="once", **text_fields)


@pytest.fixture(scope="module")
def backup(new_module_ledger):
    """A backup in `directory`, taken under load, with its source ledger and test data."""
    ledger = new_module_ledger(COUNTERFOIL_SECRET=SECRET).start("--demo", workers=1)
    service = ledger.service
    bank, wallet = service.wallet(type="ASSET"), service.wallet()
    transaction = get_response_data(post_payment(service, bank, wallet))
    credentials = {"email": "text@example.com", "password": ROOT_PASSWORD}
    get_response_data(
        ledger.client().post(
            "/auth/register", json=credentials | {"firstName": TEXT, "lastName": "X"}
        )
    )
    (ledger.folder / "data/files/ab").mkdir(parents=True)
    (ledger.folder / "data/files/ab/upload").write_bytes(b"\x00\xff")
    (ledger.folder / "data/files/ab/listed-and-then-gone").symlink_to("nowhere")
    directory = ledger.folder / "backup"
    with run_deposit_load(service) as load:
        stdout = ledger.cli("backup", directory).stdout
    ledger.stop()
    position = manifest.read_manifest(directory, Keyring(SECRET)).position
    return SimpleNamespace(**locals())


@pytest.fixture
def empty_ledger(new_ledger):
    return new_ledger(COUNTERFOIL_SECRET=SECRET)


@pytest.fixture
def backup_copy(backup, tmp_path):
    return shutil.copytree(backup.directory, tmp_path / "copy")


def test_a_restored_ledger_is_the_one_that_was_backed_up(backup, empty_ledger, tmp_path):
    assert "paused until" in empty_ledger.cli("restore", backup.directory).stdout

    assert empty_ledger.head() == backup.position < backup.ledger.head()
    assert empty_ledger.sql(LOG_QUERY, [backup.position]) == backup.ledger.sql(
        LOG_QUERY, [backup.position]
    )
    assert empty_ledger.sql("SELECT max(last) FROM counterfoil_idempotency") == [(backup.position,)]
    assert (empty_ledger.folder / "data/files/ab/upload").read_bytes() == b"\x00\xff"
    service = empty_ledger.start("--demo", workers=1).client(backup.service.token)
    assert "outside effects are paused" in empty_ledger.log_path.read_text()
    replayed = post_payment(service, backup.bank, backup.wallet)
    assert (get_response_data(replayed), replayed.headers["Idempotent-Replayed"]) == (
        backup.transaction,
        "true",
    )
    assert (backup.transaction["reference"], backup.transaction["description"]) == (
        TEXT,
        MULTILINE_TEXT,
    )
    assert service.balance(backup.wallet) == "7.00"
    restored_count = sum(position <= backup.position for position in backup.load.positions)
    assert service.balance(backup.load.wallet) == f"{restored_count}.00"
    assert empty_ledger.login(**backup.credentials).user["firstName"] == TEXT

    service.fund(backup.wallet, "1.00")

    assert service.balance(backup.wallet) == "8.00"
    empty_ledger.cli("audit", "verify")
    empty_ledger.cli("audit", "export", tmp_path / "export")
    key = backup.ledger.cli("audit", "key").stdout.strip()
    since = backup.directory / "checkpoint"
    empty_ledger.cli("audit", "verify", tmp_path / "export", "--key", key, "--since", since)
    assert f"restore to record {backup.position:,}" in empty_ledger.cli("resume").stdout
    assert empty_ledger.sql("SELECT * FROM counterfoil_effects_pause") == []


def test_backup_is_private_excludes_the_secret_and_names_its_setting(backup):
    assert backup.directory.stat().st_mode & 0o777 == 0o700
    assert not any(SECRET.encode() in path.read_bytes() for path in backup.directory.glob("*.*"))
    assert "COUNTERFOIL_SECRET" in backup.stdout
    assert "is not empty" in backup.ledger.cli("backup", backup.directory, status=1).stderr


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("events.jsonl", b'"700"', b'"900"'),
        ("counterfoil_credentials.tsv", b"$2b$", b"$2a$"),
        ("counterfoil_idempotency.tsv", b"\t", b"\t1"),
        ("files/ab/upload", b"\xff", b""),
        ("manifest.json", b'"counterfoil_idempotency"', b'"counterfoil_credentials"'),
    ],
)
def test_modified_file_is_rejected_by_name(backup_copy, name, before, after):
    (backup_copy / name).write_bytes((backup_copy / name).read_bytes().replace(before, after, 1))

    with pytest.raises(ConflictError, match=f"{name} has been changed"):
        manifest.read_manifest(backup_copy, Keyring(SECRET))


def test_failed_restore_leaves_the_database_unchanged(backup, backup_copy, empty_ledger):
    def run_failing_restore(directory, status=1, **env):
        return empty_ledger.cli("restore", directory, status=status, env=env).stderr

    (backup_copy / "manifest.json").unlink()
    assert "was never finished" in run_failing_restore(backup_copy)
    assert "another secret" in run_failing_restore(
        backup.directory, COUNTERFOIL_SECRET=SECRET.upper()
    )
    assert "needs the secret" in run_failing_restore(
        backup.directory, status=2, COUNTERFOIL_SECRET=""
    )
    (empty_ledger.folder / "data").mkdir()
    (empty_ledger.folder / "data/files").write_text("in the way of the very last step")
    assert "files" in run_failing_restore(backup.directory)
    empty_ledger.sql("CREATE TABLE invoices ()")
    assert "not empty: it has the table invoices" in run_failing_restore(backup.directory)

    assert empty_ledger.sql(TABLES_QUERY) == []


def test_backup_of_a_corrupt_log_fails(backup, empty_ledger):
    empty_ledger.cli("restore", backup.directory)
    position = backup.transaction["position"]
    empty_ledger.sql(
        "UPDATE counterfoil_private_parts SET part = '{}' WHERE position = %s", [position]
    )

    assert f"record {position}" in empty_ledger.cli("backup", "next", status=1).stderr
    assert not (empty_ledger.folder / "next/manifest.json").exists()


def test_a_rotated_signing_key_is_restored_or_else_named(backup, empty_ledger, new_ledger):
    empty_ledger.cli("restore", backup.directory)
    empty_ledger.cli("audit", "rotate-key")
    [key_path] = (empty_ledger.folder / "data").glob("signing-secret-*")
    signing_secret = key_path.read_text().strip()
    empty_ledger.cli("backup", "with-key")
    assert (
        signing_secret.encode()
        not in (empty_ledger.folder / "with-key/keys" / key_path.name).read_bytes()
    )
    restored = new_ledger(COUNTERFOIL_SECRET=SECRET)
    assert (
        "cannot be signed" not in restored.cli("restore", empty_ledger.folder / "with-key").stderr
    )

    key_path.unlink()
    env = {"COUNTERFOIL_SIGNING_SECRET": signing_secret}
    assert key_path.name in empty_ledger.cli("backup", "without-key", env=env).stdout
    restored = new_ledger(COUNTERFOIL_SECRET=SECRET)
    assert (
        "cannot be signed yet"
        in restored.cli("restore", empty_ledger.folder / "without-key").stderr
    )
    assert restored.head() == backup.position + 1


def test_a_new_table_is_copied_and_an_older_backup_is_migrated(
    backup, empty_ledger, monkeypatch, tmp_path
):
    create_table_sql = (
        "CREATE TABLE counterfoil_notes (id bigint GENERATED ALWAYS AS IDENTITY, words text);"
    )
    backup.ledger.sql(create_table_sql)
    backup.ledger.sql("INSERT INTO counterfoil_notes (words) VALUES (%s), (NULL)", [TEXT])
    backup.ledger.cli("backup", tmp_path / "backup")
    scripts = shutil.copytree(
        migrate.files("counterfoil.infra.store") / "migrations", tmp_path / "migrations"
    )
    with (scripts / "0001_log.sql").open("a") as first_migration:
        first_migration.write(create_table_sql)
    (scripts / "9999_later.sql").write_text("ALTER TABLE counterfoil_notes RENAME words TO body")
    monkeypatch.setattr(migrate, "files", lambda _: tmp_path)
    backup_manifest = manifest.read_manifest(tmp_path / "backup", Keyring(SECRET))
    states = check.verify_backup_log(
        tmp_path / "backup", backup_manifest.verifier_keys, print, CATALOG
    ).ledger_state.states
    settings = Settings(
        database_url=empty_ledger.env["DATABASE_URL"], data_dir=str(tmp_path / "data")
    )

    restore_from_backup(tmp_path / "backup", backup_manifest, states, settings, print)

    empty_ledger.sql("INSERT INTO counterfoil_notes (body) VALUES ('next')")
    rows = empty_ledger.sql("SELECT id, body FROM counterfoil_notes ORDER BY id")
    assert rows == [(1, TEXT), (2, None), (3, "next")]
